"""The code that a snapshot holds: which content belongs at which path. It is known by content, never by commit.

A snapshot has the repository's layout as it was at the freeze, so every path here starts at the repository's root.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..errors import InvalidError, NotNowError, listed
from ..evidence.formats import version_of
from ..evidence.kinds import is_evidence
from ..evidence.models import Lock, TrackedFiles
from ..protocol.paths import Pattern
from .git import FILE, LINK, SUBMODULE, Git, GitError, run_git, split_at_nul, tree_listing
from .worktree import first_format_left_out, printable

Entries = dict[str, str]
"""`<mode> <git's id of the content>` for each path. They are plain text, because there may be very many."""

_UNSAFE_PATH = re.compile(r"(?i)\0(\.\.?|\.git|)[/\0]|/(\.\.?|\.git|)[/\0]")


@dataclass(frozen=True)
class Code:
    """The tracked files at one time, and what a protocol binds among and beside them."""

    entries: Entries
    """With the files of submodules in place of the submodules."""
    folder: str
    """The study's folder at that time. It ends in a slash, or is empty."""
    commit: str
    """What git answers inside a snapshot. No content is taken from it."""
    bound: Mapping[str, str]
    """The SHA-256 of each bound file, or "" for a draft's."""
    patterns: Sequence[str]
    """The bound folders and globs, from the study's folder."""
    binary: Collection[str] = ()
    """The files of `bound` that are hashed as they are."""
    filtered: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that git stores in another form, as Git LFS does."""
    ignored_code: Mapping[str, str] | None = None
    """The SHA-256 of the ignored code in bound folders. None if that was not noted."""
    time: str = ""
    """Of the freeze."""
    lost_submodules: Sequence[str] = ()
    """Those whose commit this clone lacks."""
    stand_ins: str = ""
    """The commit whose files stand in for content that this clone lacks. With none, such files are left out."""

    @cached_property
    def folders(self) -> set[str]:
        """Every folder that holds a tracked file, and the study's own. The root is ""."""
        return folders_above(self.entries) | folders_above([self.folder])

    def from_root(self, path: str) -> str:
        """Turns a path from the study's folder into one from the root."""
        return posixpath.normpath(self.folder + path)

    def from_study(self, path: str) -> str:
        """Turns a path from the root into one from the study's folder."""
        if path.startswith(self.folder):
            return path.removeprefix(self.folder)
        return posixpath.relpath(path, self.folder)

    def in_bound_folder(self, path: str) -> bool:
        """Whether a bound pattern covers a path."""
        inside = self.from_study(path)
        for pattern in self.patterns:
            if pattern.startswith("../") == inside.startswith("../") and Pattern(pattern).matches(inside):
                return True
        return False

    def places_now(self, git: Git, path: str) -> list[Path]:
        """Where a path may be in the work tree, the likelier first: the study may have moved since the freeze."""
        if git.prefix != self.folder and f"{path}/".startswith(self.folder):
            return [git.top / git.prefix / path[len(self.folder) :], git.top / path]
        return [git.top / path]

    def place_now(self, git: Git, path: str) -> Path:
        """Where a path is in the work tree, or would be."""
        places = self.places_now(git, path)
        return next((place for place in places if os.path.lexists(place)), places[0])

    def with_files_of(self, git: Git, commit: str, paths: Iterable[str]) -> Code:
        """The same code, with some unbound files as a commit has them. That is how a `code-changed` record was made."""
        unbound = [path for path in paths if path not in self.bound]
        if not unbound or not git.resolve(commit):
            return self
        committed = tree_entries(git, commit)
        entries = dict(self.entries)
        for path in unbound:
            if path in committed:
                entries[path] = committed[path]
            else:
                entries.pop(path, None)
        entries, lost = with_submodules(git, entries)
        filtered = {path: sha for path, sha in self.filtered.items() if entries.get(path) == self.entries.get(path)}
        return replace(self, entries=entries, filtered=filtered, lost_submodules=[*self.lost_submodules, *lost])

    def with_bound_files_of(self, newer: Code) -> Code:
        """The same code, with the bound files as a later freeze has them. Those that it has dropped are gone."""

        def here(path: str) -> str:
            return self.from_root(newer.from_study(path))

        rebound = replace(self, patterns=newer.patterns)
        entries = dict(self.entries)
        for path in self.bound:
            if rebound.in_bound_folder(path):
                entries.pop(path, None)
        filtered = dict(self.filtered)
        for path in newer.bound:
            entries.pop(here(path), None)
            filtered.pop(here(path), None)
            if path in newer.entries:
                entries[here(path)] = newer.entries[path]
            if path in newer.filtered:
                filtered[here(path)] = newer.filtered[path]
        ignored_code = None
        if newer.ignored_code is not None:
            ignored_code = {here(path): sha for path, sha in newer.ignored_code.items()}
        return replace(
            rebound,
            entries=entries,
            bound={here(path): sha for path, sha in newer.bound.items()},
            binary={here(path) for path in newer.binary},
            filtered=filtered,
            ignored_code=ignored_code,
            time=newer.time,
        )


def folders_above(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of these paths, at any depth. The root is ""."""
    folders = {""}
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def frozen_code(git: Git, lock: Lock, tracked: TrackedFiles, nearest_commit: str) -> Code:
    """The code of a freeze. `nearest_commit` is one that holds the lock, for when a rewrite has lost the freeze's."""
    commit = git.resolve(lock.commit) or nearest_commit
    if version_of(tracked) == 1:
        entries = _entries_of_first_format(git, lock, tracked, commit)
    else:
        entries = {path: f"{tracked.modes.get(path, FILE)} {blob}" for path, blob in tracked.files.items()}
        for name, spelling in tracked.raw_names.items():
            entries[os.fsdecode(bytes.fromhex(spelling))] = entries.pop(name)
    for path in tracked.empty_submodules:
        entries.pop(path, None)

    def from_root(path: str) -> str:
        return posixpath.normpath(lock.folder + path)

    bound = {from_root(path): sha for path, sha in lock.bindings.items() if not is_evidence(path)}
    # Stops: a stranger's lock that has a snapshot written outside its own folder.
    if _UNSAFE_PATH.search("\0".join(["", *entries, *bound, f"{lock.folder}gates", ""])):
        message = f"The freeze of `{lock.protocol}` names a path that leaves the repository's files."
        raise InvalidError("path-outside", message, "Do not run this study: `gate` never writes such a lock.")
    entries, lost_submodules = with_submodules(git, entries)
    return Code(
        entries=entries,
        folder=lock.folder,
        commit=commit,
        bound=bound,
        patterns=lock.patterns,
        binary={from_root(path) for path in lock.binary},
        filtered=tracked.filtered,
        ignored_code=tracked.ignored_code,
        time=lock.time,
        lost_submodules=lost_submodules,
    )


def _entries_of_first_format(git: Git, lock: Lock, tracked: TrackedFiles, commit: str) -> Entries:
    """`code/1` has no modes and no documents, so those come from a commit. What it lists still overrules the commit."""
    entries = {}
    unplaced = dict(tracked.files)
    for path, entry in tree_entries(git, commit).items():
        blob = unplaced.pop(printable(path), None)
        if blob is None:
            if first_format_left_out(path) and not path.startswith(f"{lock.folder}gates/"):
                entries[path] = entry
        elif blob.isalnum():
            entries[path] = f"{entry.partition(' ')[0]} {blob}"
        else:
            unplaced[path] = blob
    for path, blob in unplaced.items():
        if blob.isalnum():
            entries[path] = f"{FILE} {blob}"
        else:
            target = blob.removeprefix("link to ").encode()
            entries[path] = f"{LINK} {git('hash-object', '-w', '--stdin', feed=target).decode().strip()}"
    return entries


def tree_entries(git: Git, commit: str, *paths: str) -> Entries:
    """The files of a commit of the repository or of one of its submodules: all, or those under `paths`."""
    words = ("--literal-pathspecs", "ls-tree", "-r", "-z", "--end-of-options", commit, *paths)
    output = run_git(git.top, *words, variables=with_all_objects(git))
    return {path: f"{mode} {blob}" for path, mode, blob in tree_listing(output)}


def with_submodules(git: Git, entries: Entries) -> tuple[Entries, list[str]]:
    """Puts each submodule's files in its place. Also returns the submodules whose commit this clone lacks."""
    waiting = [(path, entry) for path, entry in entries.items() if entry.startswith(SUBMODULE)]
    if not waiting:
        return entries, []
    entries = dict(entries)
    lost = []
    while waiting:
        folder, entry = waiting.pop()
        del entries[folder]
        try:
            files = tree_entries(git, entry.partition(" ")[2])
        except GitError:
            lost.append(folder)
            continue
        for path, inner_entry in files.items():
            entries[f"{folder}/{path}"] = inner_entry
            if inner_entry.startswith(SUBMODULE):
                waiting.append((f"{folder}/{path}", inner_entry))
    return entries, lost


def require_submodules(git: Git, code: Code) -> None:
    """Raises if a submodule was merely not fetched. To run without it would cost an attempt, or a disclosure."""
    places = {path: code.place_now(git, path) for path in code.lost_submodules}
    empty = [code.from_study(path) for path, place in places.items() if place.is_dir() and not os.listdir(place)]
    if empty:
        message = f"The submodule {listed(empty)} was there at the freeze, and is not here."
        raise NotNowError("code-lost", message, "Run `git submodule update --init --recursive`.")


def git_folders(git: Git) -> list[Path]:
    """The git folders of the repository and of its submodules. Those of removed submodules count too."""
    folders = [git.common_dir]
    for modules in dict.fromkeys([git.common_dir / "modules", git.own_dir / "modules"]):
        for parent, names, files in os.walk(modules):
            if "HEAD" in files and "objects" in names:
                folders.append(Path(parent))
                names[:] = [name for name in names if name == "modules"]
    # A repository that was added as a submodule where it lay keeps its own git folder.
    if (git.top / ".gitmodules").is_file():
        words = ("config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$")
        for setting in split_at_nul(git(*words, accept=(0, 1, 128))):
            embedded = git.top / setting.partition("\n")[2] / ".git"
            if embedded.is_dir():
                folders.append(embedded)
    return folders


def with_all_objects(git: Git) -> dict[str, str]:
    """The variables with which git also finds the objects of submodules."""
    stores = [str(folder / "objects") for folder in git_folders(git)[1:]]
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(stores)} if stores else {}
