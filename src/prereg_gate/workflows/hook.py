"""`gate hook`: verifies the commit that is about to be made, for every study in the repository.

It has no rule of its own. It stops what the audit would accuse, and so it never stops the audit's own remedy.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..codes import CODES
from ..errors import ViolationError, listed
from ..evidence import kinds
from ..evidence.history import History
from ..repo.facts import EVIDENCE_ONLY, gather
from ..repo.git import Git
from ..repo.history import read_history, study_folders
from ..repo.staged import parents, staged_commit
from ..repo.study import Study
from ..repo.trees import CommitTree
from ..verifier.findings import Accusation
from ..verifier.verify import verify

_MOST_PATHS_IN_A_COMMAND = 7
_PROTOCOL = re.compile(r"(.*/)?protocols/[^/]+\.toml")
_EDITS = ("evidence-changed", "protocol-changed", "preserved-changed", "binding-changed")


class _Commit(NamedTuple):
    """A commit, with git's id of each of its files."""

    name: str
    files: Mapping[str, str]


class _Breach(NamedTuple):
    """One file by which the commit would break the record."""

    path: str
    """From the repository's root."""
    what: str
    accusation: Accusation


def hook(start: Path) -> None:
    """Raises if what is staged would add a violation, or alter a file that is part of one already."""
    git = Git(Study(start))
    before = [_read(git, name) for name in parents(git)]
    staged = _read(git, staged_commit(git, [parent.name for parent in before]))
    breaches: dict[str, _Breach] = {}
    for folder in _studies(git, staged, before):
        for breach in _breaches(git.at(folder), staged, before):
            breaches.setdefault(breach.path, breach)
    if breaches:
        files = {path: breach.what for path, breach in breaches.items()}
        message = f"This commit would break the record: {listed(f'{path} ({what})' for path, what in files.items())}."
        raise ViolationError("staged-change", message, _remedy(list(breaches.values()), staged, before), files=files)


def _read(git: Git, commit: str) -> _Commit:
    return _Commit(commit, dict(git.tree(commit, [])))


def _marks(commit: _Commit) -> dict[str, set[str]]:
    """For each folder that is a study, git's ids of the files that show it to be one."""
    marks: dict[str, set[str]] = {}
    for path, blob in commit.files.items():
        split = kinds.split_repository_path(path)
        if split and kinds.marks_a_study(split[1]):
            marks.setdefault(split[0], set()).add(blob)
    return marks


def _with_protocols(commit: _Commit) -> set[str]:
    """The folders that have protocols, frozen or not."""
    matches = map(_PROTOCOL.fullmatch, commit.files)
    return {match[1] or "" for match in matches if match}


def _studies(git: Git, staged: _Commit, before: list[_Commit]) -> list[str]:
    """The folders of the staged studies, and of any that the commit would remove and not merely move."""
    now = _marks(staged)
    folders = set(now)
    # Stops: resetting a freeze away, and then editing what it bound. Only history still has that study's lock.
    if _with_protocols(staged) - folders:
        folders |= _with_protocols(staged) & study_folders(read_history(git, staged.name).changes)
    for parent in before:
        for folder, blobs in _marks(parent).items():
            if all(blobs.isdisjoint(staged_blobs) for staged_blobs in now.values()):
                folders.add(folder)
    return sorted(folders)


def _accusations(git: Git, commit: _Commit, history: History) -> Iterator[tuple[str, Accusation]]:
    """What an audit of one commit would accuse, for each file from the repository's root."""
    tree = CommitTree(git, commit.name)
    for accusation in verify(gather(git, tree, tree.evidence(), history, EVIDENCE_ONLY)).accusations:
        for path in accusation.files:
            yield posixpath.normpath(git.prefix + path), accusation


def _breaches(git: Git, staged: _Commit, before: list[_Commit]) -> Iterator[_Breach]:
    accused = list(_accusations(git, staged, read_history(git, staged.name)))
    if not accused:
        return
    inherited = set()
    # A parent with no file of the study is asked too: a reset may have taken them all away.
    for parent in before:
        for path, accusation in _accusations(git, parent, read_history(git, parent.name)):
            inherited.add((path, accusation.code, parent.files.get(path)))

    for path, accusation in accused:
        if (path, accusation.code, staged.files.get(path)) in inherited:
            continue
        # A merge may bring to light what nobody can mend. It has to go through, so that a note can own up to that.
        if len(before) > 1 and not CODES[accusation.code].mendable:
            continue
        if path not in staged.files:
            what = "removed"
        elif accusation.code in _EDITS:
            what = "changed"
        else:
            what = accusation.code
        yield _Breach(path, what, accusation)


def _remedy(breaches: list[_Breach], staged: _Commit, before: list[_Commit]) -> str:
    """Takes the offending files back to how a parent has them, or out of the commit."""
    paths = [breach.path for breach in breaches]
    commands = []
    for parent in before:
        differing = [path for path in paths if parent.files.get(path, staged.files.get(path)) != staged.files.get(path)]
        if differing:
            commands.append(shlex.join(["git", "checkout", parent.name[:12], "--", *_shortened(differing)]))
        paths = [path for path in paths if path not in parent.files]
    new = [path for path in paths if path in staged.files]
    if new:
        commands.append(shlex.join(["git", "rm", "--cached", "--", *new]))
    if not commands:
        return f"{breaches[0].accusation.message} {breaches[0].accusation.mend}"
    return (
        f"Undo that with `{' && '.join(commands)}` in the repository's root. "
        "To change a rule or a bound file, run `gate amend`, which drafts a successor."
    )


def _shortened(paths: list[str]) -> list[str]:
    if len(paths) <= _MOST_PATHS_IN_A_COMMAND:
        return paths
    return sorted({posixpath.dirname(path) or path for path in paths})
