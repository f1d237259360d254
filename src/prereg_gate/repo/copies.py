"""Finds judged result files that the repository had before the freeze, under any name and however git stored them."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from ..evidence.formats import lf
from ..evidence.history import History
from ..evidence.pointers import POINTER_SIZES, pointed_at, pointer_to
from ..protocol.stage import Ref
from ..verifier.facts import Facts, ResultFile, ResultFiles
from .git import Git, join_lines

_LARGE = 1_000_000
"""With more bytes of results than this, it is quicker to look at history first, and hash only what might be there."""
_MOST_LOOKALIKES = 50


def with_old_copies(
    git: Git, facts: Facts, history: History, results: dict[Ref, ResultFiles], stashed: Mapping[str, str]
) -> dict[Ref, ResultFiles]:
    """Adds those files to the early contents. `stashed` has the commit on which each of the stash's was made."""
    suspects: dict[Ref, list[ResultFile]] = {}
    tips: set[str] = set()
    for ref, files in results.items():
        stage = facts.evidence.stages[ref]
        is_frozen = bool(facts.evidence.custody.commits_that_wrote(stage.locked.path))
        if is_frozen and files.other is not None and files.present and not stage.stage.spec.retrospective:
            suspects[ref] = list(_judged_files(files))
            tips.update(_tips_before(facts, history, stage.locked.path, stashed))
    if not tips:
        return results

    past = _Past(git, tips)
    is_large = sum(len(result.file.data) for files in suspects.values() for result in files) > _LARGE
    ids: dict[str, list[tuple[Ref, ResultFile]]] = defaultdict(list)
    for ref, judged in suspects.items():
        for result in judged:
            if not is_large or past.may_have(result.file.data):
                for form in _stored_forms(result.file.data):
                    ids[history.blob_id(form)].append((ref, result))

    copies: dict[Ref, list[ResultFile]] = defaultdict(list)
    for blob, (commit, name) in sorted(past.sightings(ids).items()):
        for ref, result in ids[blob]:
            if git.from_study(name) != result.file.path:
                copies[ref].append(result._replace(commits=[stashed.get(commit, commit)], former_name=name))
    for ref, judged in suspects.items():
        unit = facts.evidence.stages[ref].stage.design.unit.name
        tables = [result for result in judged if unit not in result.file.levels]
        lookalikes = list(_lookalikes(git, past, tables, stashed))
        results[ref] = results[ref]._replace(early=[*results[ref].early, *copies[ref]], lookalikes=lookalikes)
    return results


def _lookalikes(
    git: Git, past: _Past, tables: Sequence[ResultFile], stashed: Mapping[str, str]
) -> Iterator[tuple[ResultFile, ResultFile]]:
    """Pairs judged files with the old ones that are nearest in size, as far as the limits allow."""
    pairs = []
    for index, table in enumerate(tables[:_MOST_LOOKALIKES]):
        size = len(table.file.data)
        for blob in past.of_format(posixpath.splitext(table.file.path)[1]):
            if size / 2 <= past.sizes.get(blob, 0) <= min(size * 8, _LARGE):
                pairs.append((abs(past.sizes[blob] - size), index, blob))
    pairs = sorted(pairs)[:_MOST_LOOKALIKES]
    contents = git.blobs(blob for _, _, blob in pairs)
    for _, index, blob in pairs:
        commit, name = past.objects[blob]
        table = tables[index]
        if git.from_study(name) != table.file.path:
            older = table.file._replace(data=contents[blob])
            yield table, ResultFile(table.source, older, [stashed.get(commit, commit)], name)


def _tips_before(facts: Facts, history: History, lock: str, stashed: Mapping[str, str]) -> list[str]:
    """Commits whose ancestors are all those that are not shown to come after a freeze."""
    tips = set(history.forks)
    for commit in facts.evidence.custody.commits_that_wrote(lock):
        tips.update(history.parents[commit])
    bases = {commit: commit for commit in tips} | dict(stashed)
    return [commit for commit, base in bases.items() if not facts.is_after(base, lock)]


def _judged_files(files: ResultFiles) -> Iterator[ResultFile]:
    changed = {result.file.path for result in files.other or () if not result.commits}
    for source, present in files.present or ():
        if not source.known:
            yield from (ResultFile(source, file) for file in present if file.path not in changed)


def _stored_forms(data: bytes) -> set[bytes]:
    """Stops: an old result passing for new because its line ends differ, or because it was kept in Git LFS."""
    if pointed_at(data):
        return {lf(data)}
    forms = {data, lf(data), lf(data).replace(b"\n", b"\r\n")}
    return forms | set(map(pointer_to, forms))


class _Past:
    """The contents that some commits and their ancestors had. Each question is put to git only if it is needed."""

    def __init__(self, git: Git, tips: Collection[str]) -> None:
        self._git = git
        self._tips = tips
        self._by_ending: dict[str, list[str]] = {}

    def of_format(self, ending: str) -> list[str]:
        """The contents whose first name had this ending."""
        if ending not in self._by_ending:
            self._by_ending[ending] = [blob for blob, (_, name) in self.objects.items() if name.endswith(ending)]
        return self._by_ending[ending]

    def sightings(self, blobs: Collection[str]) -> dict[str, tuple[str, str]]:
        """For each of `blobs` that they had, the oldest such commit and its name there."""
        if not blobs:
            return {}
        # Listing every object of a large history is slow, and needless if git has none of these contents.
        if not self._git.is_partial and b" blob " not in self._git("cat-file", "--batch-check", feed=join_lines(blobs)):
            return {}
        if any(f"?{blob}" in self.objects for blob in blobs):
            raise self._git.partial_clone_error()
        return {blob: self.objects[blob] for blob in blobs if blob in self.objects}

    def may_have(self, data: bytes) -> bool:
        """Whether they had a content of the size of one of the stored forms of `data`."""
        if self._all_sizes is None or pointed_at(data):
            return True
        plain = len(lf(data))
        if plain > self._largest:
            return False
        return not self._all_sizes.isdisjoint((len(data), plain, plain + data.count(b"\n")))

    @cached_property
    def objects(self) -> dict[str, tuple[str, str]]:
        """The first commit and name of each object. One that this clone lacks has a `?` before its id."""
        options = ("--objects", "--in-commit-order", "--topo-order", "--reverse", "--missing=print", "--stdin")
        objects = {}
        commit = ""
        for line in os.fsdecode(self._git("rev-list", *options, feed=join_lines(self._tips))).splitlines():
            object_id, is_named, name = line.partition(" ")
            if is_named or object_id.startswith("?"):
                objects[object_id] = (commit, name)
            else:
                commit = object_id
        return objects

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The size of each object that this clone has."""
        here = [object_id for object_id in self.objects if not object_id.startswith("?")]
        answer = self._git("cat-file", "--batch-check=%(objectsize)", "--buffer", feed=join_lines(here))
        return dict(zip(here, map(int, answer.split()), strict=True))

    @cached_property
    def _largest(self) -> int:
        return max(self._all_sizes or (), default=0)

    @cached_property
    def _all_sizes(self) -> set[int] | None:
        """The size of each content, also of those that Git LFS has. None if this clone cannot tell."""
        if any(object_id.startswith("?") for object_id in self.objects):
            return None
        sizes = self.sizes
        small = self._git.blobs(object_id for object_id, size in sizes.items() if size in POINTER_SIZES)
        return {*sizes.values(), *(int(data.split()[-1]) for data in small.values() if pointed_at(data))}
