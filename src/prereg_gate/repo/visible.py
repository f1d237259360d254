"""What a run sees of the work tree, beside the frozen files. Each such path is a link in the snapshot.

A path is visible if it is bound, if the frozen `.gitignore` files cover it, or if it is a Python environment. The
frozen rules decide, so a rule that is added later lets nothing in.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path

from ..evidence.formats import lf
from .code import Code, folders_above, with_all_objects
from .filenames import as_git_spells
from .git import Git, GitError, run_git
from .ignore import ignored_among
from .worktree import digest_at, printable

MOST_NAMED = 50
"""Visible paths that a record names."""
_NAMED_IN_ONE_FOLDER = 5
_MODULE = re.compile(r"(?P<name>\w+)(\.py|\.pyw|(\.[\w-]+)?\.(so|pyd))")
_CODE = re.compile(r"(?i)\.(pyw?|pyx|pyd|so|dll|dylib|sh|bash|r|jl|[cm]?js|ts|m|lua|pl|rb|jar|do)$")


def is_bytecode(name: str) -> bool:
    """Whether a name is that of Python's cache, which Python would run in place of the frozen source."""
    return name == "__pycache__" or name.endswith(".pyc")


def names_at(place: Path) -> list[str]:
    """Lists a folder. Whatever is no folder, or may not be read, holds nothing."""
    try:
        return [as_git_spells(place, name) for name in os.listdir(place)]
    except OSError:
        return []


def _entries_at(place: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(place))
    except OSError:
        return []


def _is_environment(place: Path) -> bool:
    return os.path.isfile(place / "pyvenv.cfg") or os.path.isdir(place / "conda-meta")


class Visible:
    """The work tree's untracked paths, sorted into those that runs see and those that they do not."""

    def __init__(self, git: Git, code: Code) -> None:
        self.git = git
        self.code = code
        self.evidence = f"{code.folder}gates"
        self.links: dict[str, Path] = {}
        """Each visible path, and where it is in the work tree."""
        self.hidden: set[str] = set()
        """The others, each as high up as it can be named."""
        self._is_ignored: dict[str, bool] = {}
        self._is_bound: dict[str, bool] = {}
        self._look_in(code.folders)
        self._link_bound_files()

    def add(self, paths: Collection[str]) -> None:
        """Takes in ignored files that a run has just put in the work tree."""
        on_the_way = folders_above(paths)
        self._look_in(on_the_way & self.code.folders, only=on_the_way | set(paths))

    def _look_in(self, folders: Iterable[str], only: Container[str] | None = None) -> None:
        """Sorts what is in these folders. An untracked folder is entered, since it may hold ignored files."""
        untracked = self._untracked_in(folders, only)
        hidden = set(untracked)
        links = dict(self.links)
        while untracked:
            as_git_asks = [f"{path}/" if entry.is_dir() else path for path, entry in untracked.items()]
            ignored = self.ignored_among(as_git_asks)
            entered = []
            for question, (path, entry) in zip(as_git_asks, untracked.items(), strict=True):
                is_folder = question != path
                if question in ignored or (is_folder and _is_environment(Path(entry))):
                    if not self._shadows(path, Path(entry), is_folder):
                        links[path] = Path(entry)
                elif is_folder and self._rules and not entry.is_symlink() and not os.path.lexists(f"{entry.path}/.git"):
                    entered.append(path)
            untracked = self._untracked_in(entered, only)
        self.links = links  # replaced whole, because other threads read it
        self.hidden = (self.hidden | hidden) - links.keys()

    def _untracked_in(self, folders: Iterable[str], only: Container[str] | None) -> dict[str, os.DirEntry[str]]:
        tracked = self.code.entries
        untracked: dict[str, os.DirEntry[str]] = {}
        for folder in folders:
            start = f"{folder}/" if folder else ""
            for place in self.code.places_now(self.git, folder):
                for entry in _entries_at(place):
                    path = start + as_git_spells(place, entry.name)
                    if path in tracked or path in self.code.folders or path in self.links or path == self.evidence:
                        continue
                    if entry.name != ".git" and not is_bytecode(entry.name) and (only is None or path in only):
                        untracked.setdefault(path, entry)
        return untracked

    def _link_bound_files(self) -> None:
        """Links the bound files that git does not hold, unless a linked or tracked path above them leads there."""
        for path in self.code.bound.keys() - self.code.entries.keys():
            is_behind_a_tracked_link = not self.code.entries.keys().isdisjoint(folders_above([path]))
            if not is_behind_a_tracked_link and not self.is_linked(path):
                self.links[path] = self.code.place_now(self.git, path)
        self.hidden -= self.links.keys() | folders_above(self.links)

    def is_linked(self, path: str) -> bool:
        """Whether a run reads a path in the work tree."""
        return path in self.links or not self.links.keys().isdisjoint(folders_above([path]))

    # The frozen rules

    @cached_property
    def _rules(self) -> dict[str, str]:
        """The text of each frozen .gitignore."""
        rules = {}
        for path, entry in self.code.entries.items():
            if path.endswith(".gitignore") and posixpath.basename(path) == ".gitignore":
                rules[path] = entry.partition(" ")[2]
        contents = self.git.blobs(rules.values())
        texts = {}
        for path, blob in rules.items():
            content = contents[blob] if blob in contents else self._rule_from_elsewhere(path, blob)
            texts[path] = lf(content).decode("utf-8-sig", "replace")
        return texts

    def _rule_from_elsewhere(self, path: str, blob: str) -> bytes:
        """A submodule's .gitignore. Or today's, for one that a squash has lost: the run discloses `code-changed`."""
        with suppress(GitError):
            words = ("cat-file", "blob", "--end-of-options", blob)
            return run_git(self.git.top, *words, variables=with_all_objects(self.git))
        place = self.code.place_now(self.git, path)
        return place.read_bytes() if place.is_file() else b""

    def ignored_among(self, paths: Collection[str]) -> set[str]:
        """Those of some paths that the frozen rules cover. A folder's path ends in a slash."""
        unknown = [path for path in paths if path not in self._is_ignored]
        ignored = ignored_among(self._rules, unknown) if unknown and self._rules else set()
        self._is_ignored.update((path, path in ignored) for path in unknown)
        return {path for path in paths if self._is_ignored[path]}

    # Modules

    @cached_property
    def _modules(self) -> tuple[set[str], set[str]]:
        """The tracked modules and packages: the path of each without its ending, and the names at the top level."""
        sources = [path for path in self.code.entries if path.endswith(".py")]
        paths = {path.removesuffix(".py") for path in sources} | folders_above(sources)
        top_level = set()
        for path in paths:
            folder, _, name = path.rpartition("/")
            if not self._is_package(folder):
                top_level.add(name)
        return paths, top_level

    def _is_package(self, folder: str) -> bool:
        return posixpath.join(folder, "__init__.py") in self.code.entries

    def _shadows(self, path: str, place: Path, is_folder: bool) -> bool:
        """Stops: an ignored `lib/__init__.py` or `lib.so`, which Python would import in place of a tracked `lib.py`.

        A folder without an `__init__` never wins over a module, so ignored `data/` stays visible beside `data.py`.
        """
        folder, _, name = path.rpartition("/")
        if not is_folder:
            module = _MODULE.fullmatch(name)
            if module is None:
                return False
            name = module["name"]
        paths, top_level = self._modules
        has_rival = posixpath.join(folder, name) in paths
        if name in top_level and name != "__init__" and not self._is_package(folder):
            has_rival = True
        if has_rival and is_folder:
            return any(inner.startswith("__init__.") for inner in names_at(place))
        return has_rival

    # Ignored code in bound folders

    def is_unbound_code(self, path: str) -> bool:
        """Whether a path is, by its ending, code in a bound folder that the lock does not bind."""
        return bool(_CODE.search(path)) and path not in self.code.bound and self.code.in_bound_folder(path)

    @cached_property
    def code_places(self) -> dict[str, Path]:
        """Where the visible code in bound folders is, as far as a program could import it."""
        places = {}
        bases = [self.code.from_root(pattern).partition("*")[0].rstrip(".") for pattern in self.code.patterns]
        for link, place in self.links.items():
            if any(link.startswith(base) or base.startswith(link) for base in bases):
                places.update({path: file for path, file in _importable(link, place) if self.is_unbound_code(path)})
        return places

    def ignored_code(self) -> dict[str, str]:
        """The SHA-256 of each of those files."""
        digests = {path: digest_at(place, binary=False) for path, place in self.code_places.items()}
        return {path: digest.sha for path, digest in digests.items() if digest}

    def changed_code(self) -> set[str]:
        """Stops: tuning an ignored module beside the runner, which no snapshot holds."""
        now = self.ignored_code()
        frozen = self.code.ignored_code
        if frozen is None:
            # The freeze noted nothing, so only the file system's clock can tell.
            freeze = datetime.fromisoformat(self.code.time).timestamp() + 1 if self.code.time else float("inf")
            return {path for path in now if self.code_places[path].stat().st_ctime > freeze}
        changed = {path for path, sha in frozen.items() if now.get(path) != sha}
        # A script that saves a copy of itself beside its results has changed no code.
        bound = set(self.code.bound.values())
        return changed | {path for path, sha in now.items() if path not in frozen and sha not in bound}

    # For people

    def unbound(self) -> list[str]:
        """Names the visible paths that no hash vouches for. Many in one folder are named by the folder."""
        by_folder: dict[str, list[str]] = {}
        for path, place in self.links.items():
            if path not in self._is_bound:
                self._is_bound[path] = self._is_all_bound(path, place)
            if not self._is_bound[path]:
                by_folder.setdefault(posixpath.dirname(path), []).append(path)
        names = []
        for folder, paths in by_folder.items():
            names += [f"{folder}/*"] if folder and len(paths) > _NAMED_IN_ONE_FOLDER else paths
        names = sorted(printable(self.code.from_study(path)) for path in names)
        if len(names) > MOST_NAMED:
            return [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED:,} more ignored paths"]
        return names

    def _is_all_bound(self, path: str, place: Path) -> bool:
        if path in self.code.bound:
            return True
        if path not in self._bound_folders:
            return False
        return all(self._is_all_bound(f"{path}/{name}", place / name) for name in names_at(place))

    @cached_property
    def _bound_folders(self) -> set[str]:
        return folders_above(self.code.bound)

    def hidden_names(self, log: str = "") -> list[str]:
        """Names the hidden paths, those first that a failed run's log mentions."""

        def rank(path: str) -> tuple[bool, str]:
            stem = posixpath.basename(path).partition(".")[0]
            return not (stem and stem in log), path

        return [printable(self.code.from_study(path)) for path in sorted(self.hidden, key=rank)]


def _importable(path: str, place: Path, depth: int = 12) -> Iterator[tuple[str, Path]]:
    """The files at or under a path, but not in environments, nor in folders that are named for a run or a date."""
    if not place.is_dir():
        yield path, place
    elif depth and not _is_environment(place) and place.name not in ("node_modules", "__pycache__"):
        for entry in _entries_at(place):
            if entry.is_dir() and entry.name.isidentifier():
                yield from _importable(f"{path}/{entry.name}", place / entry.name, depth - 1)
            elif _CODE.search(entry.name):
                yield f"{path}/{entry.name}", place / entry.name
