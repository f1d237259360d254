"""One folder that holds frozen code, for one run at a time.

Permissions protect nothing from root, and a hard link would carry an edit to every copy. So runs that go side by side
have a folder each, and a folder is inspected before and after every run. Each file has a signature, which holds its
inode and the time of its last change. No program can set that time. A file whose signature has moved is set aside and
written anew. A folder outlasts the command, and is brought to other code by writing only what differs.
"""

from __future__ import annotations

import json
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .checkout import Checkout, remove
from .code import Entries, folders_above
from .filenames import as_git_spells
from .git import LINK
from .study import write_whole
from .visible import is_bytecode, names_at
from .watch import Watch

_WATCH_FROM = 500  # files; with fewer, a look at each costs less than a watch
_FREE = "free"


class Changes(NamedTuple):
    """How a snapshot differs from what was put there."""

    altered: set[str]
    """Files and links that were edited, replaced or removed."""
    added: set[str]
    """New paths, each as high up as it can be named."""


def _signature(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_mode))


def signature_at(place: str, follow: bool = False) -> int | None:
    """A number that changes whenever the file does. None if there is no file."""
    try:
        return _signature(os.stat(place, follow_symlinks=follow))
    except OSError:
        return None


def _statuses_in(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yields each name in a folder, with its status. Links are not followed."""
    if os.stat not in os.supports_dir_fd:  # Windows cannot open a folder
        for name in os.listdir(folder):
            yield name, os.lstat(f"{folder}/{name}")
        return
    # With the folder open, the system looks up one name for each file, and not its whole path.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for name in os.listdir(descriptor):
            yield as_git_spells(folder, name), os.lstat(name, dir_fd=descriptor)
    finally:
        os.close(descriptor)


def _set_time(place: str, moment: float) -> None:
    """Sets the time of a file, and never that of a link's target."""
    if os.utime in os.supports_follow_symlinks:
        os.utime(place, (moment, moment), follow_symlinks=False)
    elif not os.path.islink(place):  # Windows
        os.utime(place, (moment, moment))


class Snapshot:
    """A folder that this process has to itself, from `claim` until `release`."""

    def __init__(self, home: Path, checkout: Checkout) -> None:
        self.home = home
        self.root = home / "files" / (checkout.git.top.name or "root")
        """Stands for the repository's root, and has its name."""
        self._checkout = checkout
        self._watch = Watch(len(checkout.code.entries) >= _WATCH_FROM)
        self._entries: Entries = {}
        """The tracked files that are in place, as `Checkout.recipes` has them."""
        self._links: dict[str, str] = {}
        """The links to visible paths that are in place, with their targets."""
        self._signatures: dict[str, int | None] = {}
        self._shared: dict[str, int | None] = {}
        """For each large file that is a link, the signature of the work tree's file."""
        self._folders = {""}
        self._to_write: set[str] | None = None
        """The tracked files that are not in place. None until they have been compared with the code."""
        self._is_saved = True
        with suppress(OSError, ValueError, TypeError):  # without its notes, every file counts as a stranger's
            notes = json.loads((home / "notes.json").read_bytes())
            self._entries, self._links, self._signatures, self._shared, folders = notes
            self._folders = set(folders)

    @classmethod
    def claim(cls, pool: Path, checkout: Checkout) -> Snapshot:
        """Takes a free folder, or makes one. File locks may not reach across nodes, so this rests on a rename.

        The folder of a process that was killed is never freed: its run may go on, and what it wrote stays there.
        """
        for name in sorted(names_at(pool)):
            taken = pool / name / f"taken-{os.urandom(6).hex()}"
            with suppress(OSError):
                (pool / name / _FREE).rename(taken)
                taken.unlink()
                return cls(pool / name, checkout)
        home = pool / os.urandom(6).hex()
        home.mkdir(parents=True)
        return cls(home, checkout)

    def release(self) -> None:
        """Leaves the folder to the next command."""
        self._watch.close()
        if not self._is_saved:
            notes = [self._entries, self._links, self._signatures, self._shared, list(self._folders)]
            write_whole(self.home / "notes.json", json.dumps(notes).encode())
        (self.home / _FREE).touch()

    # Inspecting

    def changes(self) -> Changes:
        """Finds what has changed since the last look. What it names no longer counts as in place."""
        changes = Changes(set(), set())
        touched = self._watch.touched()
        parents = {path.rpartition("/")[0] for path in touched if path}
        real_parents = set(filter(self._is_real_folder, parents))
        for path in touched:
            parent = path.rpartition("/")[0]
            if not path or (parent in self._folders and parent in real_parents):
                self._inspect(path, changes)
        self._forget(changes.altered)
        return changes

    def _is_real_folder(self, folder: str) -> bool:
        """Whether a folder is there, and no link has taken its place or that of one above it."""
        place = os.path.normpath(f"{self.root}/{folder}")
        return os.path.isdir(place) and os.path.realpath(place) == place

    def _inspect(self, path: str, changes: Changes) -> None:
        place = f"{self.root}/{path}"
        if path in self._signatures:
            if signature_at(place) != self._signatures[path]:
                changes.altered.add(path)
        elif path in self._folders:
            self._inspect_folder(path, changes)
        elif path != ".git" and os.path.lexists(place):
            changes.added.add(path)

    def _inspect_folder(self, top: str, changes: Changes) -> None:
        signatures = self._signatures
        unchanged = set()
        waiting = []
        if self._is_real_folder(top):
            waiting.append(top)
        elif os.path.lexists(self.root / top):
            changes.added.add(top)
        folders = set(waiting)
        while waiting:
            folder = waiting.pop()
            start = f"{folder}/" if folder else ""
            self._watch.add(f"{self.root}/{folder}", folder)
            for name, status in _statuses_in(f"{self.root}/{folder}"):
                path = start + name
                if signatures.get(path) == _signature(status):
                    unchanged.add(path)
                elif path in self._folders and stat.S_ISDIR(status.st_mode):
                    waiting.append(path)
                    folders.add(path)
                elif path not in signatures and path != ".git":
                    changes.added.add(path)
        start = f"{top}/" if top else ""
        changes.altered.update(path for path in signatures.keys() - unchanged if path.startswith(start))
        self._folders -= {path for path in self._folders - folders if f"{path}/".startswith(start)}

    def shared_changes(self) -> list[str]:
        """The large files that have changed in the work tree since they were linked."""
        shared = self._shared.items()
        return [path for path, signature in shared if signature_at(f"{self.root}/{path}", follow=True) != signature]

    def _forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._is_saved = False
            for table in (self._entries, self._links, self._signatures, self._shared):
                table.pop(path, None)
            if self._to_write is not None and path in self._checkout.code.entries:
                self._to_write.add(path)

    # Writing

    def take_out(self, paths: Iterable[str]) -> None:
        """Removes files and links that are as they were put there."""
        present = [path for path in paths if path in self._signatures]
        for path in present:
            remove(self.root / path)
        self._forget(present)

    def clear(self, changes: Changes) -> None:
        """Removes what is left of these changes, once `files_among` them have been moved away."""
        for path in changes.altered | changes.added:
            if not path or self._is_real_folder(path.rpartition("/")[0]):
                remove(self.root / path)

    def files_among(self, changes: Changes) -> list[str]:
        """The files, links and empty folders that were written here, less bytecode."""
        files = []
        for path in sorted(changes.altered | changes.added):
            if path and self._is_real_folder(path.rpartition("/")[0]):
                files += self._files_under(path)
        return files

    def _files_under(self, path: str) -> list[str]:
        place = self.root / path
        if is_bytecode(place.name) or not os.path.lexists(place):
            return []
        names = [] if place.is_symlink() else names_at(place)
        if not names:
            return [path]
        files = []
        for name in names:
            files += self._files_under(f"{path}/{name}")
        return files

    def update(self, links: Mapping[str, str], empty_folders: Collection[str]) -> None:
        """Puts every tracked file, and exactly these links, in place. Call this after `changes` and `clear`."""
        code = self._checkout.code
        self.take_out(self.shared_changes() if self._checkout.shares else list(self._shared))
        if self._to_write is None:
            self._to_write = self._take_out_other_code()
        if self._links != links:
            self.take_out([path for path, target in self._links.items() if links.get(path) != target])
        new_links = links.keys() - self._links.keys()

        folders = code.folders | folders_above(links) | set(empty_folders)
        for folder in sorted(self._folders - folders, reverse=True):
            (self.root / folder).rmdir()
        if not os.path.isdir(self.root):
            self.root.mkdir(parents=True)
        for folder in sorted(folders - self._folders):
            (self.root / folder).mkdir(exist_ok=True)
        if folders != self._folders:
            self._is_saved = False
        self._folders = folders

        for path in new_links:
            (self.root / path).symlink_to(links[path])
            self._links[path] = links[path]
            self._sign(path)
        if self._to_write or not self._checkout.is_current(self.root):
            self._write(self._to_write)
            self._to_write = set()

    def _take_out_other_code(self) -> set[str]:
        """Removes the files of the code that was here before. Returns the paths that are then missing."""
        entries = self._checkout.recipes
        if self._entries == entries:
            return set()
        attributes = {path: entry for path, entry in self._entries.items() if path.endswith(".gitattributes")}
        if attributes != {path: entries[path] for path in self._checkout.attributes}:
            self.take_out(list(self._entries))
        self.take_out([path for path, entry in self._entries.items() if entries.get(path) != entry])
        return entries.keys() - self._entries.keys()

    def _write(self, paths: Collection[str]) -> None:
        self._checkout.write(self.root, paths, self._shared)
        # Some file systems count in whole seconds. With an earlier time on each file, even an instant edit shows.
        earlier = time.time() - 2
        for path in paths:
            place = f"{self.root}/{path}"
            entry = self._checkout.recipes[path]
            try:
                _set_time(place, earlier)
            except FileNotFoundError:
                continue
            self._sign(path)
            # A stand-in is never taken for the frozen file, so the next command looks for that again.
            self._entries[path] = "stand-in" if path in self._checkout.inexact else entry
            if not entry.startswith(LINK) and os.path.islink(place):
                self._shared[path] = signature_at(place, follow=True)

    def _sign(self, path: str) -> None:
        self._signatures[path] = signature_at(f"{self.root}/{path}")
        self._is_saved = False
