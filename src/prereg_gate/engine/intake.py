"""Decides whether a stage's records are complete. The amount of data is fixed before it is seen.

With counted units that depends on the exclusions, so it is the engine that decides it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..errors import MissingRecordsError, SurplusRecordError, counted
from ..language.values import Value, arrange
from ..protocol.stage import Ref, Stage
from ..records.row_checks import SET_ASIDE
from ..records.stage_arrays import StageArrays, missing_records
from .accounting import count_rows
from .batch import StageBatch
from .earlier import handed_on
from .result import Result, RowCounts

BEYOND = "of units beyond the planned number"


class Intake(NamedTuple):
    """The complete records of a stage."""

    stage: Stage
    """With the layout that they give."""
    columns: dict[str, Value]
    rows: RowCounts


def take_in(records: StageArrays, earlier: Mapping[Ref, Result], final: bool, remedy: Callable[[], str]) -> Intake:
    """Returns the records that are judged, or raises if they are too few or too many.

    `final` declares that no more will come, and counts only if the protocol lets some be missing. `remedy` says where
    to add records.
    """
    design = records.stage.design
    columns = records.columns()
    rows = count_rows(records)
    may_lack = final and design.may_miss is not None and records.recorded.count > 0
    if design.required is None or records.recorded.count == 0:
        if not may_lack and not records.is_complete:
            records.require_complete(_with_way_out(records.stage, remedy()))
        return Intake(records.laid_out, columns, rows)

    batch = enrolled(records.laid_out, columns, earlier)
    stage = batch.stage
    # With too many exclusions the stage is inconclusive, whoever else comes.
    is_settled = not batch.few_excluded[0] and len(stage.layout.units) >= design.required
    if batch.units_missing[0] and not may_lack and not is_settled:
        raise _too_few(batch, _with_way_out(stage, remedy()))
    beyond = records.recorded.count - stage.layout.count
    return Intake(stage, dict(batch.columns), rows.leaving_out(BEYOND, beyond) if beyond else rows)


def _with_way_out(stage: Stage, remedy: str) -> str:
    at_most = stage.design.may_miss
    if at_most is None or not stage.sources:
        return remedy
    limit = f"{counted(at_most, 'unit')} may lack records, and with more the stage is inconclusive"
    return f"{remedy} If no more will come, run `gate check {stage.ref} --final`: {limit}."


def enrolled(stage: Stage, columns: Mapping[str, Value], earlier: Mapping[Ref, Result]) -> StageBatch:
    """Returns the counted units that are judged or replaced. Raises if there are more than the protocol allows."""
    required = stage.design.required
    assert required is not None
    given = handed_on(stage, earlier)
    total = len(stage.layout.units)
    if stage.design.first is None:
        batch = StageBatch(stage, columns, given).after_exclusion()
        # Stops collecting more people, and choosing afterwards which of them count.
        if batch.units_left[0] > required:
            raise _too_many(batch)
        return batch

    # Each replacement is looked at only once it is needed, so later units cannot move an exclusion.
    taken = min(total, required)
    while True:
        batch = StageBatch(*_first_units(stage, columns, taken), given).after_exclusion()
        needed = required - int(batch.units_left[0])
        is_over_limit = not batch.few_excluded[0] or batch.incomplete.sum() > (stage.design.may_miss or 0)
        if needed <= 0 or taken == total or is_over_limit:
            return batch
        taken = min(total, taken + needed)


def _first_units(stage: Stage, columns: Mapping[str, Value], count: int) -> tuple[Stage, dict[str, Value]]:
    layout = stage.layout
    place = 1 + layout.names.index(layout.unit)
    first = stage.design.laid_out(layout.taking({layout.unit: range(count)}))
    cut = {name: value.map(lambda array: array.take(np.arange(count), place)) for name, value in columns.items()}
    return stage.on(first), cut


def _tally(batch: StageBatch) -> str:
    excluded = 0 if batch.dropped is None else int(batch.dropped.sum())
    after = f" after {counted(excluded, 'exclusion')}" if excluded else ""
    units = counted(int(batch.units_left[0]), "complete unit")
    return (
        f"{batch.stage.ref} has {units} ({batch.stage.layout.unit}){after}, and plans {batch.stage.design.required:,}."
    )


def _too_few(batch: StageBatch, remedy: str) -> MissingRecordsError:
    stage = batch.stage
    layout = stage.layout
    if not batch.incomplete.any():
        return MissingRecordsError(_tally(batch), remedy)
    gaps = stage.design.gaps(layout) & arrange(batch.incomplete, [layout.unit], layout.names)[0]
    if stage.design.may_miss is None:
        remedy += " If that unit cannot be completed, move its rows aside, replace it, and say so with `gate note`."
        remedy += f" {SET_ASIDE}"
    return missing_records(stage, layout, gaps, remedy)


def _too_many(batch: StageBatch) -> SurplusRecordError:
    return SurplusRecordError(
        _tally(batch),
        "Look for an id that is spelt in two ways. If more came than were planned, hand in the first, move the others "
        f"aside, and say so with `gate note`. {SET_ASIDE} "
        'A draft takes the first by a column with `first = "started"`.',
    )
