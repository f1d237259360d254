"""Opens the zip archive that an xlsx or npz file is, unless it would fill the memory."""

from __future__ import annotations

import io
import zipfile

from ..errors import UnreadableRecordError

MOST_EXPANDED_BYTES = 256 * 2**20
MOST_CELLS = 5_000_000


def over_the_limit(path: str, what: str, limit: str) -> UnreadableRecordError:
    """Returns the error for a file that is small on disk and too large in memory."""
    remedy = "Keep only the results in it, or save them as CSV or Parquet."
    return UnreadableRecordError(path, f"{what} over the limit of {limit}", remedy)


def open_archive(path: str, data: bytes) -> zipfile.ZipFile:
    """Returns the archive. `zipfile` never gives more of a member than the size that is checked here."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > MOST_EXPANDED_BYTES:
        raise over_the_limit(path, "it expands to a size", f"{MOST_EXPANDED_BYTES // 2**20} MB")
    return archive
