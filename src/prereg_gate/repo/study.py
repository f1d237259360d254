"""Reads and writes a study's folder.

No read or write leaves the repository or enters `.git`, whatever its links say. Otherwise a stranger's study could have
an audit show the auditor's own files, or overwrite them. Paths start at the study's folder, and use forward slashes.
"""

from __future__ import annotations

import copy
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Self

from ..errors import InvalidError
from ..evidence.formats import lf
from ..evidence.kinds import is_evidence
from .filenames import as_git_spells, is_link

SMALL = 1 << 15  # a file of fewer bytes than this is read in one call
# A link is followed only after it has been checked, and a named pipe must not make a command wait for ever.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class OutsideError(InvalidError):
    """A path leads out of the repository, or into `.git`."""

    def __init__(self, path: str) -> None:
        super().__init__(
            "path-outside",
            f"`{path}` is a path that leaves the repository's files, which is over the limit.",
            "Copy the file into the repository (git may ignore it), in place of a link or `..`.",
        )


def find_root(start: Path) -> Path | None:
    """Returns the nearest folder, from `start` upwards, that holds a study."""
    folders = [start, *start.parents]
    for folder in folders:
        if (folder / "protocols").is_dir():
            return folder
    # Deleting protocols/ must not hide a study whose locks remain.
    for folder in folders:
        if any(folder.glob("gates/*/lock.json")):
            return folder
    return None


class Study:
    """A study's folder, which is the one that holds protocols/ and gates/."""

    def __init__(self, root: Path, follows_links: bool = False) -> None:
        self.root = root.resolve()
        repositories = (folder for folder in (self.root, *self.root.parents) if os.path.exists(folder / ".git"))
        self.top = next(repositories, self.root)
        """The root of the repository, or the study's own folder if it is in none."""
        self._follows_links = follows_links
        self._real_folders: dict[str, str] = {}  # resolving a folder costs more than reading a small file in it

    @classmethod
    def find(cls, start: Path) -> Study:
        """Returns the study that `start` is in."""
        root = find_root(start.resolve())
        if root is None:
            raise InvalidError(
                "no-study",
                f"There is no protocols/ folder in {start.resolve()} or above it.",
                "Run `gate init` to start a study, or `gate -C DIR` to name one.",
            )
        return cls(root)

    def following_links(self) -> Study:
        """Returns a view in which links may lead out of the repository, as to a cluster's scratch space.

        It is for the user's own result files: never for bound files or evidence, and never for an audit.
        """
        return Study(self.root, follows_links=True)

    def afresh(self) -> Self:
        """Returns a view that has not yet noted where any folder leads, and so sees links that were made since."""
        view = copy.copy(self)
        view._real_folders = {}
        return view

    def real(self, path: str) -> str:
        """Returns the absolute path to which `path` leads through any links, or raises OutsideError."""
        if "\0" in path:
            raise OutsideError(path)
        target = os.path.realpath(os.path.join(self.root, path))
        names = Path(target).parts
        depth = len(self.top.parts)
        if names[:depth] == self.top.parts:
            names = names[depth:]
        elif not self._may_lead_outside(path):
            raise OutsideError(path)
        # In any case of letters, since some file systems take `.GIT` for `.git`.
        if ".git" in map(str.lower, names):
            raise OutsideError(path)
        return target

    def _may_lead_outside(self, path: str) -> bool:
        """Only a link may lead outside, and never a `..` in the path itself."""
        return self._follows_links and Path(os.path.normpath(self.root / path)).is_relative_to(self.top)

    def is_file(self, path: str) -> bool:
        """Tells whether `path` leads to a regular file."""
        return os.path.isfile(self.real(path))

    def open(self, path: str) -> BinaryIO | None:
        """Opens a file for reading. Returns None if there is no regular file."""
        descriptor = self._open_descriptor(path)
        if descriptor is None:
            return None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            return None
        return open(descriptor, "rb", buffering=0)

    def read_start(self, path: str) -> bytes | None:
        """Returns a file's first SMALL bytes, or None if there is no file.

        It takes three system calls, and for most files that is all there is to read.
        """
        descriptor = self._open_descriptor(path)
        if descriptor is None:
            return None
        try:
            return os.read(descriptor, SMALL)
        except (IsADirectoryError, BlockingIOError):
            return None
        finally:
            os.close(descriptor)

    def read(self, path: str) -> bytes | None:
        """Returns a file's content, or None if there is no file."""
        start = self.read_start(path)
        if start is None or len(start) < SMALL:
            return start
        file = self.open(path)
        if file is None:
            return start
        with file:
            return file.read()

    def _open_descriptor(self, path: str) -> int | None:
        """Opens whatever `path` leads to. Returns None if it leads nowhere."""
        folder, _, name = path.rpartition("/")
        if folder not in self._real_folders:
            self._real_folders[folder] = self.real(folder)
        # Windows lacks this flag, and would follow a link out of the repository.
        if hasattr(os, "O_NOFOLLOW"):
            try:
                return os.open(f"{self._real_folders[folder]}/{name}", _READ_FLAGS)
            except (OSError, ValueError):
                pass  # it may be a link, which needs the full check
        try:
            return os.open(self.real(path), _READ_FLAGS)
        except PermissionError:
            raise  # a file that may not be read is not a missing one
        except OSError:
            return None

    def walk(self, base: str, depth: int = 200, enter: Callable[[str], bool] = lambda _: True) -> Iterator[str]:
        """Yields the files at or under `base`, down to `depth` levels, in the folders that `enter` accepts.

        A link that leads outside is listed, so that it is refused when it is read and not passed over in silence.
        """
        real_base = self._real_folders[base] = self.real(base)
        if os.path.isfile(real_base):
            yield base
        if not os.path.isdir(real_base) or not depth:
            return
        base_prefix = "" if base in ("", ".") else f"{base}/"
        # For each folder to list: what its paths start with, and the real folders from `base` down to itself.
        pending: list[tuple[str, tuple[str, ...]]] = [(base_prefix, (real_base,))]
        while pending:
            prefix, trail = pending.pop()
            with os.scandir(trail[-1]) as entries:
                for entry in entries:
                    if entry.name == ".git":
                        continue
                    path = prefix + as_git_spells(trail[-1], entry.name)
                    if not entry.is_dir():
                        yield path
                        continue
                    if len(trail) >= depth or not enter(path):
                        continue
                    try:
                        target = self.real(path) if is_link(entry.path) else entry.path
                    except OutsideError:
                        yield path
                        continue
                    if target not in trail:  # a link to a folder above it would never end
                        pending.append((f"{path}/", (*trail, target)))

    def protocol_ids(self) -> list[str]:
        """Returns the names of the files in protocols/, without `.toml`, in order."""
        ids = []
        for path in self.walk("protocols", depth=1):
            name = path.removeprefix("protocols/")
            if name.endswith(".toml") and not name.startswith("."):
                ids.append(name.removesuffix(".toml"))
        return sorted(ids)

    def evidence(self, depth: int = 6) -> dict[str, bytes]:
        """Returns the evidence under gates/, in LF form.

        A linked folder is not entered: git holds only the link, so what lies behind it has no history.
        """
        if not self._is_not_link("gates"):
            return {}
        files = {}
        for path in self.walk("gates", depth, enter=self._is_not_link):
            if not is_evidence(path):
                continue
            try:
                data = self.read(path)
            except OutsideError:
                data = b""  # so that it counts as changed evidence, and stops no audit
            if data is not None:
                files[path] = lf(data)
        return files

    def _is_not_link(self, path: str) -> bool:
        return not is_link(self.root / path)

    def check_writable(self, path: str) -> None:
        """Raises OutsideError if the way to the folder of `path` passes through any link."""
        folder = path.rpartition("/")[0]
        if self.real(folder) != os.path.normpath(self.root / folder):
            raise OutsideError(folder)

    def write(self, path: str, data: bytes) -> None:
        """Writes a file as `write_whole` does. Ask `check_writable` first."""
        write_whole(self.root / path, data)


def write_whole(path: Path, data: bytes, durable: bool = False) -> None:
    """Writes a file so that it appears complete or not at all. A link in its place is replaced, not followed.

    With `durable`, the content reaches the disk before the file appears.
    """
    if not os.path.isdir(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = f"{path.parent}/.{os.urandom(6).hex()}.part"
    try:
        with open(partial, "xb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise


def remove_partial_files(folder: Path) -> None:
    """Removes what `write_whole` left in a folder when it was killed. Nothing may be writing there."""
    for partial in folder.glob(f".{'[0-9a-f]' * 12}.part"):
        partial.unlink(missing_ok=True)
