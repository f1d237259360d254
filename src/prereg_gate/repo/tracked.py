"""The tracked files as they are now: what a rehearsal runs, and what a freeze writes down in code.json."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from ..evidence import kinds
from ..evidence.models import TrackedFiles
from .code import Code, Entries, with_submodules
from .git import FILE, LINK, SUBMODULE, Git, join_with_nul, run_git, split_at_nul
from .selection import Selection
from .visible import Visible
from .worktree import all_but_evidence, digest_at, printable


def present_code(git: Git, selection: Selection) -> Code:
    """The tracked files with their uncommitted changes. The user's index stays as it is."""
    with tempfile.TemporaryDirectory(prefix="gate-index-") as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        with suppress(FileNotFoundError):
            shutil.copy2(git.own_dir / "index", index["GIT_INDEX_FILE"])
        run_git(git.top, "add", "--update", variables=index)
        return _code(git, _index_entries(git, index), selection)


def record_tracked_files(git: Git, selection: Selection) -> tuple[TrackedFiles, Visible]:
    """What a freeze stores of a clean work tree, and what its runs will see beside that."""
    entries = _index_entries(git, {})
    code = _code(git, entries, selection)
    visible = Visible(git, code)
    files = {}
    modes = {}
    raw_names = {}
    for path, entry in entries.items():
        name = printable(path)
        mode, _, blob = entry.partition(" ")
        files[name] = blob
        if mode != FILE:
            modes[name] = mode
        if name != path:
            raw_names[name] = os.fsencode(path).hex()
    tracked = TrackedFiles(
        format=kinds.CODE.format,
        files=files,
        modes=modes,
        raw_names=raw_names,
        empty_submodules=sorted(map(printable, code.lost_submodules)),
        filtered=dict(code.filtered),
        ignored_code={path: sha for path, sha in visible.ignored_code().items() if printable(path) == path},
    )
    return tracked, visible


def _index_entries(git: Git, variables: dict[str, str]) -> Entries:
    entries = {}
    for line in split_at_nul(
        run_git(git.top, "ls-files", "-z", "--stage", *all_but_evidence(git), variables=variables)
    ):
        header, _, path = line.partition("\t")
        entries[path] = header.rpartition(" ")[0]
    return entries


def _code(git: Git, entries: Entries, selection: Selection) -> Code:
    entries, lost_submodules = with_submodules(git, entries)
    return Code(
        entries=entries,
        folder=git.prefix,
        commit=git.resolve("HEAD"),
        bound={git.from_top(path): "" for path in selection.bound | selection.preserved},
        patterns=selection.patterns,
        filtered=_filtered(git, entries),
        lost_submodules=lost_submodules,
    )


def _filtered(git: Git, entries: Entries) -> dict[str, str]:
    """The SHA-256 of each file that passes through one of git's filters, so that no later setting can change it."""
    paths = [path for path, entry in entries.items() if not entry.startswith((LINK, SUBMODULE))]
    fields = split_at_nul(git("check-attr", "-z", "--stdin", "filter", feed=join_with_nul(paths)))
    hashes = {}
    for path, value in zip(fields[0::3], fields[2::3], strict=True):
        if value in ("unspecified", "unset") or printable(path) != path:
            continue
        digest = digest_at(Path(git.top, path), binary=True)
        if digest and not digest.pointer:
            hashes[path] = digest.sha
    return hashes
