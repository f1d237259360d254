"""A study's files as the work tree has them, or as a commit does. The verifier's facts come from either."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from ..evidence.formats import lf
from ..evidence.kinds import is_evidence
from .digests import Digest, digest_of, digests
from .git import LINK, SUBMODULE, Git, tree_listing
from .study import OutsideError, Study


class WorkTree(Study):
    """The files on disk."""

    def digests(self, paths: Iterable[str], binary: Collection[str] | None) -> Iterator[tuple[str, Digest | None]]:
        """The hash of each file, or None where there is none. Without `binary`, each file's content decides."""
        return digests(self, paths, binary)


class Names:
    """Some paths, which can be listed as if they were files."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths

    def is_file(self, path: str) -> bool:
        """Whether there is such a path."""
        return path in self._paths

    def walk(self, base: str, *, enter: Callable[[str], bool] = lambda _: True) -> Iterator[str]:
        """The files at or under `base`, in the folders that `enter` accepts."""
        prefix = "" if base in ("", ".") else f"{base}/"
        for path in self._paths:
            if path == base:
                yield path
            elif path.startswith(prefix) and not path.removeprefix(prefix).startswith("../"):
                folders = [path[:end] for end in range(len(prefix), len(path)) if path[end] == "/"]
                if all(map(enter, folders)):
                    yield path


class CommitTree(Names):
    """The files of one commit, with paths that start at the study's folder."""

    def __init__(self, git: Git, commit: str) -> None:
        self._git = git
        self._blobs: dict[str, str] = {}
        super().__init__(self._blobs)
        self._links: set[str] = set()
        for path, mode, blob in tree_listing(git("ls-tree", "-r", "-z", commit)):
            if mode != SUBMODULE:
                self._blobs[git.from_study(path)] = blob
            if mode == LINK:
                self._links.add(git.from_study(path))

    def _blob(self, path: str) -> str:
        """Git's id of a file's content, or "". A link leads where it does in the work tree."""
        if path in self._links:
            with suppress(OutsideError):
                path = os.path.relpath(self._git.study.real(path), self._git.study.root).replace(os.sep, "/")
        return self._blobs.get(path, "")

    def _read_all(self, paths: Iterable[str]) -> dict[str, bytes | None]:
        blobs = {path: self._blob(path) for path in paths}
        contents = self._git.blobs(filter(None, blobs.values()))
        return {path: contents.get(blob) for path, blob in blobs.items()}

    def read(self, path: str) -> bytes | None:
        """A file's content, or None if there is none."""
        return self._read_all([path])[path]

    def digests(self, paths: Iterable[str], binary: Collection[str]) -> Iterator[tuple[str, Digest | None]]:
        """The hash of each file, or None where there is none."""
        for path, data in self._read_all(paths).items():
            yield path, None if data is None else digest_of(data, path in binary)

    def evidence(self) -> dict[str, bytes]:
        """The evidence under gates/, in LF form."""
        return {path: lf(data or b"") for path, data in self._read_all(filter(is_evidence, self._blobs)).items()}


Tree = WorkTree | CommitTree
