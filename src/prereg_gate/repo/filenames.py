"""What the file systems of Windows and macOS make of names and links."""

from __future__ import annotations

import os
import stat
import unicodedata
from collections.abc import Container
from pathlib import Path

_JUNCTION = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT, which `stat` has only on Windows


def is_link(place: str | Path) -> bool:
    """Whether a path is a symbolic link, or a junction: a link to a folder on Windows, which `islink` passes over."""
    try:
        status = os.lstat(place)
    except (OSError, ValueError):
        return False
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION


def as_git_spells(folder: str | Path, name: str) -> str:
    """Returns a name from a folder's listing, as git would report it.

    macOS may list `é` as `e` and an accent, and opens the file under either spelling. Git there reports the composed
    one (core.precomposeUnicode), and that is the name in every clone. Elsewhere the two spellings are two files.
    """
    if name.isascii():
        return name
    composed = unicodedata.normalize("NFC", name)
    return composed if composed != name and _is_one_file(folder, name, composed) else name


def is_respelt(folder: Path, path: str, known: Container[str]) -> bool:
    """Whether a path leads to the very file that `known` has with decomposed accents."""
    decomposed = unicodedata.normalize("NFD", path)
    return decomposed in known and _is_one_file(folder, path, decomposed)


def _is_one_file(folder: str | Path, first: str, second: str) -> bool:
    try:
        first_status = os.lstat(os.path.join(folder, first))
        second_status = os.lstat(os.path.join(folder, second))
    except OSError:
        return False
    # Stops: hiding a new file as a hard link, which has the same inode and is a second file all the same.
    is_hard_linked = first_status.st_nlink > 1 and not stat.S_ISDIR(first_status.st_mode)
    return os.path.samestat(first_status, second_status) and not is_hard_linked
