"""Finds an earlier commit whose records were complete already, and would not have passed.

Where the records give the layout, a verdict can be changed without changing any value: by one more trial, or by a unit
that is put ahead of another. No single file shows that, so the files are put together as each commit had them, and
judged.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import NamedTuple

from ..engine.intake import Intake, take_in
from ..errors import InvalidError, MissingRecordsError, SurplusRecordError
from ..evidence.stages import StageEvidence
from ..protocol.stage import Stage
from ..records.importing import find_records, ids_in
from .facts import Facts, ResultFile, ResultFiles


class _Arrival(NamedTuple):
    """A content that a commit brought in. Of two for one path, the later one is the greater."""

    rank: int
    """The commit's place in an order that has parents before their children."""
    version: int
    """The index of the content."""


def commit_with_other_sample(facts: Facts, stage: StageEvidence, results: ResultFiles) -> str | None:
    """Returns a commit before a pass whose complete records are not shown to pass too, or None."""
    design = stage.stage.design
    is_open = design.unit.is_open or bool(design.nested)
    if not is_open or not stage.recorded_pass or stage.stage.spec.retrospective or facts.history is None:
        return None
    others = [result for result in results.other or () if result.commits]
    versions = [result for result in (*others, *results.judged) if not result.source.known]
    if not versions:
        return None
    known = [(source, files) for source, files in results.present or () if source.known]
    present = [file for source, files in results.present or () if not source.known for file in files]
    judged = {file.path: file for file in present if stage.judged_hashes(file.path)}
    is_unchanged = all(result.commits for result in results.other or ())
    headcount = _Headcount(stage.stage)

    for commit, held in _held_by_commit(facts.history.parents, versions):
        if facts.is_after(commit, stage.gate_path):
            continue
        # To judge the judged files again would only cost time.
        if is_unchanged and {result.file.path: result.file for result in held} == judged:
            continue
        if headcount.is_short(held):
            continue
        by_source = [
            (source, [result.file for result in held if result.source is source])
            for source in stage.stage.sources
            if not source.known
        ]
        # Records that `check` would have refused were no result.
        with suppress(InvalidError, MissingRecordsError, SurplusRecordError):
            records = find_records(stage.stage, [*known, *by_source])
            if not _passes_too(stage, take_in(records, stage.earlier_results, final=False, remedy=str)):
                return commit
    return None


def _held_by_commit(
    parents: Mapping[str, Sequence[str]], versions: Sequence[ResultFile]
) -> Iterator[tuple[str, list[ResultFile]]]:
    """Gives each commit that changed the files, with the latest content that it or an ancestor had at each path."""
    brought_in = defaultdict(list)
    for index, version in enumerate(versions):
        for commit in version.commits:
            brought_in[commit].append(index)

    latest: dict[str, dict[str, _Arrival]] = {}
    for rank, commit in enumerate(TopologicalSorter(parents).static_order()):
        inherited = [latest[parent] for parent in parents.get(commit, ())] or [{}]
        if commit not in brought_in and len(inherited) == 1:
            latest[commit] = inherited[0]
            continue
        arrivals = dict(inherited[0])
        for merged in inherited[1:]:
            for path, arrival in merged.items():
                arrivals[path] = max(arrival, arrivals.get(path, arrival))
        for index in brought_in.get(commit, ()):
            arrivals[versions[index].file.path] = _Arrival(rank, index)
        latest[commit] = arrivals
        if arrivals not in inherited:
            yield commit, [versions[arrivals[path].version] for path in sorted(arrivals)]


class _Headcount:
    """Counts units with one reading of each content. This spares reading all the files again for each that came."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._units: dict[tuple[str, Sequence[str]], set[str]] = {}

    def is_short(self, held: Sequence[ResultFile]) -> bool:
        """Whether some files are sure to have fewer units than are planned."""
        design = self._stage.design
        is_in_paths = all(design.unit.name in result.file.levels for result in held)
        if len(held) == 1 or not (is_in_paths or design.unit.is_open):
            return False
        units = set().union(*map(self._units_in, held))
        return len(units) < (design.required or len(self._stage.layout.units))

    def _units_in(self, result: ResultFile) -> set[str]:
        design = self._stage.design
        if design.unit.name in result.file.levels:
            return {result.file.levels[design.unit.name]}
        key = (result.file.path, tuple(result.commits))
        if key not in self._units:
            self._units[key] = ids_in(self._stage, result.source, result.file)
        return self._units[key]


def _passes_too(stage: StageEvidence, earlier: Intake) -> bool:
    """Whether earlier records are shown to pass. No script is run here, so with one they must be the judged cells."""
    layout = earlier.stage.layout
    if stage.stage.analysis:
        return layout.count == stage.layout.count and bool((stage.layout.positions_of(layout) >= 0).all())
    return stage.derive(earlier.columns, earlier.rows, layout).verdict == "pass"
