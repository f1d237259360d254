"""Gathers the facts about bound files: how a tree stands against a lock, and what history did to them."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..evidence.history import Change, History
from ..evidence.kinds import is_evidence
from ..evidence.models import Lock
from ..evidence.store import LockedProtocol
from ..protocol.paths import Pattern
from ..verifier.facts import BoundFiles, BoundHistory, Facts
from .digests import Digest, digest_of
from .filenames import is_respelt
from .git import Git
from .history import changes_of, pathspecs_under, with_merges
from .ignore import ignored_among
from .selection import Listing, files_matching
from .study import OutsideError, Study
from .trees import Names, Tree


def observe(tree: Tree, locked: LockedProtocol, everything: bool) -> BoundFiles:
    """Reads every byte of a protocol's bound files; without `everything`, only of those that are preserved."""
    lock = locked.lock
    preserved = set(lock.preserved)
    untracked = set(lock.untracked)
    paths = [path for path in lock.bindings if (everything or path in preserved) and not is_evidence(path)]
    changed = []
    missing = []
    absent = []
    for path, digest in tree.digests(paths, set(lock.binary)):
        if digest is None and path not in untracked:
            missing.append(path)
        elif digest is not None and not _is_frozen(lock, path, digest):
            changed.append(path)
        elif digest is None or digest.pointer:
            absent.append(path)

    edited_protocol = None
    if locked.protocol.path in changed:
        with suppress(OutsideError):
            edited_protocol = tree.read(locked.protocol.path)
    added = _new_files(tree, locked) if everything else []
    if isinstance(tree, Study):
        # On macOS a file is listed with composed accents, also where the lock has it with decomposed ones.
        added = [path for path in added if not is_respelt(tree.root, path, lock.bindings)]
    return BoundFiles(changed, missing, added, absent, edited_protocol)


def _is_frozen(lock: Lock, path: str, digest: Digest) -> bool:
    return digest.sha in (lock.bindings[path], lock.raw_hashes.get(path))


def _new_files(tree: Listing, locked: LockedProtocol) -> list[str]:
    """Files that match a bound pattern, are not in the lock, and were not ignored at the freeze."""
    lock = locked.lock
    paths: set[str] = set()
    for pattern in lock.patterns:
        with suppress(OutsideError):  # then its files count as changed already
            paths.update(files_matching(tree, locked.protocol, pattern, but=lock.bindings))
    from_top = {path: posixpath.normpath(lock.folder + path) for path in paths}
    ignored = ignored_among(lock.ignore_rules, from_top.values())
    return sorted(path for path in paths if from_top[path] not in ignored)


def gather_bound_history(
    git: Git, tree: Tree, facts: Facts, history: History, locks: Sequence[LockedProtocol]
) -> BoundHistory:
    """Follows every file that these locks bind, and that git holds, through history."""
    evidence = facts.evidence
    changes = _changes(git, history, locks)
    closed = {locked.id: locked.lock for locked in locks if not evidence.is_open(locked.id)}
    moved_on = {name: _moved_on(tree, lock) for name, lock in closed.items()}
    blobs = {path: {change.new for change in changes.get(path, ())} for paths in moved_on.values() for path in paths}
    contents = history.contents(blob for versions in blobs.values() for blob in versions if blob)

    lost: dict[str, list[str]] = defaultdict(list)
    for name, lock in closed.items():
        binary = set(lock.binary)
        for path in moved_on[name]:
            versions = (digest_of(contents[blob], path in binary) for blob in blobs[path] if blob in contents)
            if not any(_is_frozen(lock, path, digest) for digest in versions):
                lost[name].append(path)
    return BoundHistory(changes, lost, departures(facts, history, locks, changes))


def departures(
    facts: Facts, history: History, locks: Sequence[LockedProtocol], changes: Mapping[str, Sequence[Change]]
) -> dict[str, dict[str, list[str]]]:
    """The commits after each freeze that had a bound file otherwise, or that put one back. See `BoundHistory`."""
    states: list[tuple[LockedProtocol, str, str, str]] = []
    for locked in locks:
        if not any(stage.sources for stage in locked.protocol.stages.values()):
            continue
        frozen_in = facts.evidence.custody.commits_that_wrote(locked.path)
        later = {
            path: [each for each in changes[path] if facts.order.is_after(each.commit, frozen_in)] for path in changes
        }
        later = {path: later[path] for path in later if later[path]}
        for path in [*later.keys() & locked.lock.bindings.keys(), *_new_files(Names(later), locked)]:
            for change in later[path]:
                # What a merge took the place of may be from before the freeze.
                was_edited = change.old and len(history.parents[change.commit]) == 1
                blobs = [change.new, change.old] if was_edited else [change.new]
                states += [(locked, path, change.commit, blob) for blob in blobs]

    contents = history.contents(blob for _, path, _, blob in states if blob)
    found: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for locked, path, commit, blob in states:
        lock = locked.lock
        if path in lock.bindings:
            digest = digest_of(contents.get(blob, b""), path in lock.binary)
            differs = not _is_frozen(lock, path, digest) if blob else lock.folder == facts.evidence.custody.folder
        else:
            differs = bool(blob)
        if differs and path not in lock.links:
            found[locked.id].setdefault(path, []).append(commit)
    return found


def _changes(git: Git, history: History, locks: Sequence[LockedProtocol]) -> dict[str, list[Change]]:
    bases: set[str] = set()
    for locked in locks:
        folders = [Pattern(pattern).base for pattern in locked.lock.patterns]
        covered = ("gates/", *(f"{folder}/" for folder in folders))
        bases.update(folders)
        bases.update(path for path in locked.lock.bindings if not path.startswith(covered))
    # A stranger's lock may name any path, and git refuses those outside the repository.
    inside = [base for base in bases if "\0" not in base and not git.from_top(base).startswith(("..", "/"))]
    changes = defaultdict(list)
    own = changes_of(git, history.parents, pathspecs_under(git, inside))
    for change in reversed(with_merges(git, history.parents, own, gone=())):
        changes[git.from_study(change.path)].append(change)
    return changes


def _moved_on(tree: Tree, lock: Lock) -> list[str]:
    """The files that a closed protocol has set free, and that the tree no longer has as frozen."""
    freed = sorted(path for path in lock.bindings.keys() - set(lock.preserved) if not is_evidence(path))
    digests = tree.digests(freed, set(lock.binary))
    return [path for path, digest in digests if not digest or digest.pointer or digest.sha != lock.bindings[path]]
