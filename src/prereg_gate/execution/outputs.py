"""Takes the files that a run wrote out of its snapshot, so that none is lost and no other run finds it there.

A new file that the frozen `.gitignore` files cover goes to its place in the work tree, as if the run had been made
there. Any other, and each tracked file that the run changed, goes to a folder of the run's own, beside its log.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ..repo.code import folders_above
from ..repo.snapshot import Changes, Snapshot
from ..repo.visible import Visible
from ..repo.worktree import printable


class Outputs:
    """Moves the files of one command's runs, and remembers where to."""

    def __init__(self, visible: Visible, uses_work_tree: bool) -> None:
        self._visible = visible
        self._uses_work_tree = uses_work_tree
        self.in_work_tree: set[str] = set()
        """The paths, from the study's folder, that runs have added to the work tree."""
        self.folders: set[Path] = set()
        """The runs' own folders that hold something."""

    def places(self) -> list[str]:
        """Everywhere that files have gone."""
        return [printable(place) for place in (*sorted(self.in_work_tree), *sorted(map(str, self.folders)))]

    def set_aside(self, snapshot: Snapshot, changes: Changes, folder: Path) -> None:
        """Moves all that has changed to `folder`."""
        for path in snapshot.files_among(changes):
            _move(snapshot.root / path, folder / path)
        snapshot.clear(changes)

    def collect(self, snapshot: Snapshot, changes: Changes, folder: Path) -> None:
        """Moves what a run wrote to the work tree, or else to `folder`."""
        paths = snapshot.files_among(changes)
        ignored = self._belonging_in_work_tree(snapshot, paths)
        for path in paths:
            if path not in ignored or not self._put_in_work_tree(snapshot.root / path, path, folder):
                _move(snapshot.root / path, folder / path)
        snapshot.clear(changes)
        self._collect_neighbours(snapshot, folder)
        if os.path.isdir(folder):
            self.folders.add(folder)
        if ignored:
            self._visible.add(ignored)
            for path in ignored:
                above = folders_above([path]) - self._visible.code.folders
                self.in_work_tree.add(self._visible.code.from_study(min(above, default=path)))

    def _belonging_in_work_tree(self, snapshot: Snapshot, paths: list[str]) -> set[str]:
        """Leaves out bound files and code in a bound folder: in the work tree, they would count as changes."""
        if not self._uses_work_tree:
            return set()
        code = self._visible.code
        as_git_asks = {}
        for path in paths:
            if path not in code.entries and path not in code.bound and not self._visible.is_unbound_code(path):
                as_git_asks[f"{path}/" if _is_folder(snapshot.root / path) else path] = path
        return {as_git_asks[name] for name in self._visible.ignored_among(as_git_asks)}

    def _put_in_work_tree(self, source: Path, path: str, folder: Path) -> bool:
        """Moves one file there. An older one gives way, and is kept in the run's folder."""
        code = self._visible.code
        place = code.place_now(self._visible.git, path)
        try:
            if os.path.lexists(place) and not place.is_dir():
                _move(place, folder / "_replaced" / path)
            _move(source, place)
        except OSError:
            return False
        return True

    def _collect_neighbours(self, snapshot: Snapshot, folder: Path) -> None:
        """Keeps what a run wrote above the repository's root, as in `../results`."""
        with os.scandir(snapshot.root.parent) as entries:
            names = [entry.name for entry in entries if not entry.is_symlink() and entry.name != snapshot.root.name]
        for name in names:
            (folder / "_above").mkdir(parents=True, exist_ok=True)
            shutil.move(snapshot.root.parent / name, folder / "_above" / name)


def _is_folder(place: Path) -> bool:
    return place.is_dir() and not place.is_symlink()


def _move(source: Path, target: Path) -> None:
    """Moves a file, a link or an empty folder, also to another file system."""
    if _is_folder(source):
        target.mkdir(parents=True, exist_ok=True)
    elif _is_folder(target):
        raise IsADirectoryError(target)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
