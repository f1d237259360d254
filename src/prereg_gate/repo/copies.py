"""Finds judged result files that the repository had before the freeze, under any name and however git stored them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping

from ..evidence.formats import lf
from ..evidence.history import History
from ..evidence.pointers import pointed_at, pointer_to
from ..evidence.stages import StageEvidence
from ..protocol.stage import Ref
from ..verifier.facts import Facts, ResultFile, ResultFiles
from .git import Git

_MANY = 1000
"""With more files than this, it pays to leave out work that is seldom needed."""


def with_old_copies(
    git: Git, facts: Facts, history: History, results: dict[Ref, ResultFiles], stashed: Mapping[str, str]
) -> dict[Ref, ResultFiles]:
    """Adds those files to the early contents. `stashed` has the commit on which each of the stash's was made."""
    suspects: dict[Ref, dict[str, ResultFile]] = {}
    tips: set[str] = set()
    for ref, files in results.items():
        stage = facts.evidence.stages[ref]
        if files.other is not None and files.present and facts.evidence.custody.commits_that_wrote(stage.locked.path):
            suspects[ref] = dict(_suspects(git, history, stage, files))
            tips.update(_tips_before(facts, history, stage.locked.path, stashed))

    sightings = _first_sightings(git, tips, {blob for files in suspects.values() for blob in files})
    for ref, files_by_blob in suspects.items():
        copies = []
        for blob in sorted(sightings.keys() & files_by_blob.keys()):
            commit, name = sightings[blob]
            copy = files_by_blob[blob]
            if git.from_study(name) != copy.file.path:
                copies.append(copy._replace(commits=[stashed.get(commit, commit)], former_name=name))
        results[ref] = results[ref]._replace(early=[*results[ref].early, *copies])
    return results


def _tips_before(facts: Facts, history: History, lock: str, stashed: Mapping[str, str]) -> list[str]:
    """Commits whose ancestors are all those that are not shown to come after a freeze."""
    tips = set(history.forks)
    for commit in facts.evidence.custody.commits_that_wrote(lock):
        tips.update(history.parents[commit])
    bases = {commit: commit for commit in tips} | dict(stashed)
    return [commit for commit, base in bases.items() if not facts.is_after(base, lock)]


def _suspects(git: Git, history: History, stage: StageEvidence, files: ResultFiles) -> Iterator[tuple[str, ResultFile]]:
    """The judged files, by each id that git might have given them."""
    if stage.stage.spec.retrospective:
        return
    has_lfs = (git.private.parent / "lfs").exists()
    changed = {result.file.path for result in files.other or () if not result.commits}
    for source, present in files.present or ():
        for file in () if source.known else present:
            if file.path not in changed:
                result = ResultFile(source, file)
                for form in _stored_forms(file.data, in_lfs=has_lfs or len(present) < _MANY):
                    yield history.blob_id(form), result


def _stored_forms(data: bytes, in_lfs: bool) -> set[bytes]:
    """Stops: an old result passing for new because its line ends differ, or because it was kept in Git LFS."""
    if pointed_at(data):
        return {lf(data)}
    forms = {data, lf(data), lf(data).replace(b"\n", b"\r\n")}
    return forms | set(map(pointer_to, forms)) if in_lfs else forms


def _first_sightings(git: Git, tips: Collection[str], blobs: Collection[str]) -> dict[str, tuple[str, str]]:
    """For each of `blobs` that these commits or their ancestors had, the oldest such commit and its name there."""
    if not tips or not blobs:
        return {}
    # Listing every object of a large history is slow, and needless if git has none of these contents.
    if (
        not git.is_partial
        and len(blobs) < _MANY
        and b" blob " not in git("cat-file", "--batch-check", feed=_lines(blobs))
    ):
        return {}
    options = ("--objects", "--in-commit-order", "--topo-order", "--reverse", "--missing=print", "--stdin")
    sightings = {}
    commit = ""
    for line in os.fsdecode(git("rev-list", *options, feed=_lines(tips))).splitlines():
        object_id, is_named, name = line.partition(" ")
        if object_id.removeprefix("?") in blobs and not is_named:
            raise git.partial_clone_error()
        if not is_named:
            commit = object_id
        elif object_id in blobs:
            sightings[object_id] = (commit, name)
    return sightings


def _lines(ids: Collection[str]) -> bytes:
    return "".join(f"{object_id}\n" for object_id in ids).encode()
