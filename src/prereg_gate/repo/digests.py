"""Computes the SHA-256 of bound files.

Every byte is read each time. Sizes, times and git's index are not trusted, since an edit can leave all three as they
were. Text is hashed in its LF form, so that a checkout with other line ends is not taken for an edit.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ..evidence.formats import lf
from ..evidence.pointers import pointed_at
from .study import SMALL, OutsideError, Study

CHUNK = 1 << 20  # bytes of a large file that are read at a time


class Digest(NamedTuple):
    """The hash of a file's content, and how it was made."""

    sha: str
    binary: bool
    """The bytes were hashed as they are, with no change of line ends."""
    pointer: bool = False
    """The file is a Git LFS pointer, and `sha` is that of the content that was not fetched."""


def is_binary(start: bytes) -> bool:
    """Tells binary from text as git does: by a NUL in the first 8,000 bytes."""
    return start.find(b"\0", 0, 8000) >= 0


def digest_of(data: bytes, binary: bool | None = None) -> Digest:
    """Hashes content that is in memory. If `binary` is None, the content decides."""
    is_pointer = pointed_at(data) is not None
    if binary is None:
        binary = is_binary(data)
    return Digest(sha_of(data, binary), binary or is_pointer, is_pointer)


def sha_of(data: bytes, binary: bool | None = None) -> str:
    """Returns only the hash. That of a Git LFS pointer is the one that it names."""
    hashed = data
    if b"\r" in data and not (is_binary(data) if binary is None else binary):
        hashed = lf(data)
    return pointed_at(data) or hashlib.sha256(hashed).hexdigest()


def digests(study: Study, paths: Iterable[str], binary: Collection[str] | None) -> Iterator[tuple[str, Digest | None]]:
    """Yields each path with its digest, or with None where there is no file. Large files come last.

    `binary` is the lock's record of the paths that were hashed as binary. It is None at the freeze, where each file's
    content decides.
    """
    large_files: dict[str, bool | None] = {}
    for path in paths:
        as_binary = None if binary is None else path in binary
        try:
            start = study.read_start(path)
        except OutsideError:
            if binary is None:
                raise
            # Since the freeze it has become a link that leads outside. That is an edit, so no hash may match.
            yield path, Digest("", binary=False)
            continue
        if start is None:
            yield path, None
        elif len(start) < SMALL:
            yield path, digest_of(start, as_binary)
        else:
            large_files[path] = as_binary
    if large_files:
        yield from _digest_large_files(study, large_files)


def _digest_large_files(study: Study, as_binary: dict[str, bool | None]) -> Iterator[tuple[str, Digest | None]]:
    """Hashes files side by side in threads, which works because hashlib lets go of the interpreter's lock."""
    from concurrent.futures import ThreadPoolExecutor

    def digest(path: str) -> tuple[str, Digest | None]:
        return path, _digest_in_chunks(study, path, as_binary[path])

    with ThreadPoolExecutor() as pool:
        yield from pool.map(digest, as_binary)


def _digest_in_chunks(study: Study, path: str, binary: bool | None) -> Digest | None:
    """Hashes a file as `digest_of` would, without holding it in memory."""
    file = study.open(path)
    if file is None:
        return None
    sha = hashlib.sha256()
    trailing_cr = b""  # held back from the end of a chunk, since its LF may open the next
    with file:
        while chunk := file.read(CHUNK):
            if binary is None:
                binary = is_binary(chunk)
            if binary:
                sha.update(chunk)
                continue
            text = trailing_cr + chunk
            trailing_cr = b"\r" if text.endswith(b"\r") else b""
            sha.update(lf(text.removesuffix(b"\r")))
    sha.update(trailing_cr)
    return Digest(sha.hexdigest(), bool(binary))
