"""Places a reshaped sheet in a stage's layout: finds each row's levels, and from them its cell.

This step knows the design, and nothing of files or reshapes.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..language.needs import Need
from ..protocol.factors import Grid, has_only_numbers
from ..protocol.stage import Stage
from ..stats.ties import Indices, Truths
from .cells import to_indices
from .column import Cells, Coded, are_absent, are_empty, groups_of, repeated, replaced
from .sheet import Sheet
from .stage_arrays import RecordGroup

OTHER_LEVELS = "with other levels"


class RowLevels(NamedTuple):
    """A sheet, with each row's level of each factor."""

    sheet: Sheet
    indices: dict[str, Indices]
    """The index of each among the stage's levels, or -1 for one that the stage does not have."""

    def are_planned(self, factors: Collection[str] | None = None) -> Truths:
        """Whether each row has one of the stage's levels of every one of these factors, or of all."""
        planned = np.ones(self.sheet.size, dtype=bool)
        for name in self.indices if factors is None else factors:
            planned &= self.indices[name] >= 0
        return planned

    def only(self, chosen: Truths, reason: str) -> RowLevels:
        """Returns the chosen rows, and counts the others as left out."""
        if chosen.all():
            return self
        indices = {name: column[chosen] for name, column in self.indices.items()}
        return RowLevels(self.sheet.only(chosen, reason), indices)

    def planned(self) -> RowLevels:
        """Returns the rows that have the stage's levels, and counts the others as left out."""
        return self.only(self.are_planned(), OTHER_LEVELS)


def find_levels(sheet: Sheet, layout: Grid) -> RowLevels:
    """Returns each row's levels. The `numbered` factor counts, from 0, the rows that agree on all the others."""
    numbered = sheet.source.numbered
    indices = {name: to_indices(sheet.cells(name), layout.finders[name]) for name in layout.names if name != numbered}
    if numbered:
        # Levels that the stage lacks count as one.
        numbers = _numbers_within(groups_of([column + 1 for column in indices.values()], sheet.size))
        cells = Coded(list(range(numbers.max(initial=0) + 1)), numbers)
        sheet = sheet._replace(levels={**sheet.levels, numbered: cells})
        indices[numbered] = to_indices(cells, layout.finders[numbered])
    return RowLevels(sheet, indices)


def _numbers_within(groups: Indices) -> Indices:
    """Counts the rows of each group, from 0."""
    order = np.argsort(groups, kind="stable")
    group_starts = np.searchsorted(groups[order], groups[order])
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(groups)) - group_starts
    return numbers


def without_other_keys(rows: RowLevels, stage: Stage) -> RowLevels:
    """Leaves out the rows that were spread from keys which only look like levels, as "total score" or another task.

    A further number of the unit or a replicate stays, to be refused: it is a run beyond the plan.
    """
    source = rows.sheet.source
    is_level = np.ones(rows.sheet.size, dtype=bool)
    for name in source.spread_factors:
        counts_runs = name in stage.design.sampled and has_only_numbers(stage.layout.levels[name])
        if not counts_runs and name not in source.file_factors:
            is_level &= (rows.indices[name] >= 0) | are_empty(rows.sheet.cells(name))
    return rows.only(is_level, OTHER_LEVELS)


def place(planned: RowLevels, layout: Grid, needs: Mapping[str, Need]) -> RecordGroup:
    """Returns rows that all have the stage's levels, as records in its layout."""
    sheet = planned.sheet
    files = np.flatnonzero(np.bincount(sheet.files)).tolist()
    return RecordGroup(
        positions=np.ravel_multi_index(tuple(planned.indices[name] for name in layout.names), layout.shape),
        column=partial(_metric, sheet, needs),
        place=sheet.place,
        as_object=sheet.as_object,
        paths=[sheet.rows.paths[file] for file in files],
        left_out=sheet.tally,
        gap=sheet.gap,
        key=sheet.source.metric_column,
    )


def _metric(sheet: Sheet, needs: Mapping[str, Need], name: str) -> Cells:
    """Returns a metric's cells. Under `finite()`, a nested key that only some rows lack is unknown in those."""
    column = sheet.source.metric_column(name)
    cells = sheet.column(column)
    if "." not in column or name not in needs or not needs[name].asked_if_known:
        return cells
    absent = are_absent(cells)
    # Stops a misspelt key from being unknown everywhere, and `not finite(...)` from holding for that.
    return cells if absent.all() else replaced(cells, absent, repeated(None, sheet.size))
