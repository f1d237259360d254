"""The rule that knows a result by its values, whatever its levels are called now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...errors import InvalidError
from ...evidence import kinds
from ...evidence.formats import UnreadableEvidenceError, parse
from ...evidence.neighbours import Neighbour
from ...evidence.stages import StageEvidence
from ...language.needs import needs_of
from ...protocol.layout import Layout
from ...protocol.stage import Ref
from ...records.cells import number_in
from ...stats import arrays
from ..facts import Facts
from ..findings import Finding, disclose
from ..kin import is_later

FEWEST_DISTINCT = 5
"""With fewer distinct values, as at a ceiling, two honest stages may well agree."""


class _Holder(NamedTuple):
    """A stage that has values, in this study or another."""

    name: str
    size: int
    is_later_than: Callable[[StageEvidence], bool]
    fingerprints: Callable[[], set[bytes]]


def values_are_new(facts: Facts) -> Iterator[Finding]:
    """Stops: handing in an earlier stage's values under new levels, or a runner that maps new seeds to old ones."""
    judged = [stage for stage in facts.evidence.stages.values() if stage.result and not stage.reused]
    custody = facts.evidence.custody
    is_alone = len(facts.evidence.stages) == 1 and not custody.elsewhere and not custody.neighbours
    if not judged or is_alone:
        return
    by_size: dict[int, list[_Holder]] = defaultdict(list)
    for holder in (*_own_holders(facts), *_neighbouring_holders(facts)):
        by_size[holder.size].append(holder)
    for stage in judged:
        # Known baselines differ from one stage to the next, so with those, stages of any size may agree.
        has_baselines = any(source.known for source in stage.stage.sources)
        sizes = by_size if has_baselines else (_layout(stage).count, 0)
        same_try = {str(link.ref) for link in (stage, *stage.chain)}
        others = [holder for size in sizes for holder in by_size.get(size, ()) if holder.name not in same_try]
        checked = _checked_fingerprints(stage) if others else {}
        for metric, fingerprint in checked.items():
            equal = [holder for holder in others if fingerprint in holder.fingerprints()]
            earlier = [holder.name for holder in equal if not holder.is_later_than(stage)]
            if earlier:
                yield disclose("second-look", stage.ref, f"The values of `{metric}` are those of {earlier[0]}.")
                break


def _fingerprint(values: np.ndarray[Any, Any]) -> bytes:
    """The values as a whole, in no order. Adding 0 makes -0 the same as 0."""
    return bytes((np.sort(values[np.isfinite(values)], axis=None) + 0.0).data)


def _layout(stage: StageEvidence) -> Layout:
    """Where a stage's stored values stand."""
    return stage.layout if stage.result else stage.stage.layout


def _is_new(stage: StageEvidence) -> np.ndarray[Any, Any]:
    """Which cells no known source fills."""
    layout = _layout(stage)
    is_new = np.ones(layout.shape, bool)
    for source in stage.stage.sources:
        if source.known and source.fixed:
            indices = {name: layout.finders[name](level) for name, level in source.fixed.items()}
            is_new[tuple(indices.get(name, slice(None)) for name in layout.names)] = False
    return is_new


def _checked_fingerprints(stage: StageEvidence) -> dict[str, bytes]:
    """Those of the checked metrics that are telling: they have enough distinct values, and differ between units."""
    layout = _layout(stage)
    unit_axis = layout.names.index(layout.unit)
    metrics = _own_metrics(stage)
    fingerprints = {}
    for name in needs_of(stage.stage.rules.outcome):
        stored = _as_numbers(metrics.get(name, []))
        if stored.size != layout.count:
            continue
        values = np.full(layout.shape, np.nan)
        values[layout.mask] = stored
        values[~_is_new(stage)] = np.nan
        differs = np.fmax.reduce(values, axis=unit_axis) > np.fmin.reduce(values, axis=unit_axis)
        if differs.any() and arrays.distinct(values[np.isfinite(values)]).size >= FEWEST_DISTINCT:
            fingerprints[name] = _fingerprint(values)
    return fingerprints


def _as_numbers(cells: Sequence[Any]) -> np.ndarray[Any, Any]:
    """NaN stands for each cell that is no number."""
    with suppress(TypeError, ValueError, OverflowError):
        return np.array(cells, float).reshape(len(cells))
    return np.array([number_in(cell) if isinstance(cell, str | float) else None for cell in cells], float)


def _own_metrics(stage: StageEvidence) -> Mapping[str, Sequence[Any]]:
    """Each stored metric, in the order of the layout."""
    if stage.values:
        return stage.values.values
    return _by_metric([stage.runs.records[run] for run in sorted(stage.runs.records)])


def _by_metric(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    metrics = [record["metrics"] for record in records if isinstance(record.get("metrics"), dict)]
    return {name: [each.get(name) for each in metrics] for name in {name for each in metrics for name in each}}


def _fingerprints(metrics: Mapping[str, Sequence[Any]], stage: StageEvidence | None = None) -> set[bytes]:
    """Of every metric, since one that was only reported then may be checked now."""
    fingerprints = set()
    for cells in metrics.values():
        values = _as_numbers(cells)
        if stage and values.size == _layout(stage).count:
            values = values[_is_new(stage)[_layout(stage).mask]]
        fingerprints.add(_fingerprint(values))
    return fingerprints


def _own_holders(facts: Facts) -> Iterator[_Holder]:
    """This study's stages that have values, judged or not, merged or not."""
    evidence = facts.evidence
    for ref, stage in evidence.stages.items():
        if not stage.reused and (stage.values or stage.runs.records):
            size = 0 if any(source.known for source in stage.stage.sources) else _layout(stage).count
            fingerprints = cache(partial(_fingerprints_of_own, stage))
            yield _Holder(str(ref), size, partial(_was_judged_later, facts, ref), fingerprints)

    for ref, paths in _files_of_values(evidence.custody.elsewhere).items():
        contents = {path: evidence.store.others[path][0] for path in paths}
        fingerprints = cache(partial(_fingerprints_of_files, partial(dict, contents)))
        yield _Holder(f"{ref} (not merged here)", _size(paths), partial(_was_judged_later, facts, ref), fingerprints)


def _fingerprints_of_own(stage: StageEvidence) -> set[bytes]:
    return _fingerprints(_own_metrics(stage), stage)


def _was_judged_later(facts: Facts, ref: Ref, stage: StageEvidence) -> bool:
    """Whether another stage's values came after this one's verdict."""
    ledger = facts.evidence.ledger
    other = facts.evidence.stages.get(ref)
    was_open = stage.gate is not None and str(ref) in stage.gate.seen
    # Stops: making the bad try first, and judging it last.
    if ref not in ledger.gates or (other and other.stage.runs):
        return not was_open and (ref not in ledger.opened or str(stage.ref) in ledger.opened[ref].seen)
    return all(stage.gate_path in gate.bindings for gate in ledger.gates[ref])


def _neighbouring_holders(facts: Facts) -> Iterator[_Holder]:
    history = facts.history
    if history is None:
        return
    for neighbour in facts.evidence.custody.neighbours:
        versions = {path: versions for path, versions in neighbour.versions.items() if versions}
        for ref, paths in _files_of_values(versions).items():
            read = partial(_read, history.contents, {path: versions[path][0].new for path in paths})
            is_later_than = partial(_is_later_in, facts, neighbour, paths[0])
            fingerprints = cache(partial(_fingerprints_of_files, read))
            yield _Holder(f"{ref} in {neighbour.folder}", _size(paths), is_later_than, fingerprints)


def _is_later_in(facts: Facts, neighbour: Neighbour, path: str, stage: StageEvidence) -> bool:
    return is_later(facts, neighbour, path, stage.gate_path)


def _read(contents: Callable[[Sequence[str]], Mapping[str, bytes]], blobs: Mapping[str, str]) -> dict[str, bytes]:
    found = contents(list(blobs.values()))
    return {path: found.get(blob, b"") for path, blob in blobs.items()}


def _files_of_values(paths: Mapping[str, object]) -> dict[Ref, list[str]]:
    """The records, or the one copy of imported values, of each stage."""
    files = defaultdict(list)
    for path in sorted(paths):
        place = kinds.place_of(path)
        if place.kind in (kinds.RECORD, kinds.VALUES):
            files[Ref(place.protocol, place.stage)].append(path)
    return files


def _size(paths: Sequence[str]) -> int:
    """The number of records in these files, or 0 if only reading them would tell."""
    return 0 if kinds.place_of(paths[0]).kind is kinds.VALUES else len(paths)


def _fingerprints_of_files(read: Callable[[], Mapping[str, bytes]]) -> set[bytes]:
    documents = []
    for path, data in read().items():
        with suppress(UnreadableEvidenceError, InvalidError):
            documents.append(parse(path, data))
    stored = documents[0].get("values") if documents else None
    if isinstance(stored, dict):
        return _fingerprints({name: cells for name, cells in stored.items() if isinstance(cells, list)})
    return _fingerprints(_by_metric(documents))
