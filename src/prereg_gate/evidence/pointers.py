"""Git LFS keeps a pointer in history in place of a file. The pointer has the SHA-256 of the content."""

from __future__ import annotations

import hashlib
import re

from ..errors import NotNowError

_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize \d+\s*")
POINTER_SIZES = range(120, 160)
FETCH = "Run `git lfs fetch --all && git lfs pull`."


class NotFetchedError(NotNowError):
    """Content that is needed is in Git LFS, and not on this machine."""

    def __init__(self, what: str) -> None:
        super().__init__("not-fetched", f"Only a Git LFS pointer is here for {what}.", FETCH)


def pointed_at(data: bytes) -> str | None:
    """The SHA-256 that a pointer names, or None if this is no pointer."""
    pointer = _POINTER.fullmatch(data)
    return pointer[1].decode() if pointer else None


def pointer_to(data: bytes) -> bytes:
    """What Git LFS would commit for some content."""
    sha = hashlib.sha256(data).hexdigest().encode()
    return b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize %d\n" % (sha, len(data))
