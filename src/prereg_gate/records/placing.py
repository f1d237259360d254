"""Places a reshaped sheet in a stage's layout: finds each row's levels, and from them its cell.

This step knows the design, and nothing of files or reshapes.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..language.needs import Need
from ..protocol.factors import Finder, has_only_numbers
from ..protocol.stage import Stage
from ..stats.ties import Indices, Truths
from .cells import to_indices
from .column import Cells, Coded, are_absent, are_empty, coded, groups_of, repeated, replaced
from .open_levels import Found, found_in
from .sheet import Sheet
from .stage_arrays import RecordGroup

OTHER_LEVELS = "with other levels"


class RowLevels(NamedTuple):
    """A sheet, with each row's level of each factor."""

    sheet: Sheet
    indices: dict[str, Indices]
    """The index of each among the stage's levels, or -1 for one that the stage does not have."""
    found: Mapping[str, Found]
    """The levels of each open factor, which its indices refer to."""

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
        found = {name: levels._replace(indices=indices[name]) for name, levels in self.found.items()}
        return RowLevels(self.sheet.only(chosen, reason), indices, found)

    def planned(self) -> RowLevels:
        """Returns the rows that have the stage's levels, and counts the others as left out."""
        return self.only(self.are_planned(), OTHER_LEVELS)


def find_levels(sheet: Sheet, stage: Stage) -> RowLevels:
    """Returns each row's levels. The `numbered` factor counts, from 0, the rows that agree on all the others.

    So does a nested factor that has no column.
    """
    layout = stage.layout
    without_column = [name for name in stage.design.nested if are_absent(sheet.cells(name)).all()]
    numbered = sheet.source.numbered or next(reversed(without_column), None)
    indices = {}
    found = {}
    for name in layout.names:
        if name in layout.listed and name != numbered:
            indices[name] = to_indices(sheet.cells(name), layout.finders[name])
        elif name != numbered:
            found[name] = _open_levels(sheet.cells(name), name, stage)
            indices[name] = found[name].indices
    if numbered is None:
        return RowLevels(sheet, indices, found)

    cells = _row_numbers(sheet, stage, numbered, indices)
    if numbered in layout.listed:
        indices[numbered] = to_indices(cells, layout.finders[numbered])
    else:
        found[numbered] = found_in(cells)._replace(is_numbered=True)
        indices[numbered] = found[numbered].indices
    return RowLevels(sheet._replace(levels={**sheet.levels, numbered: cells}), indices, found)


def _open_levels(cells: Cells, name: str, stage: Stage) -> Found:
    """Returns the levels that a column names. An id that `used` lists is none of the stage's."""
    found = found_in(cells)
    if name != stage.design.unit.name or not stage.design.developed:
        return found
    find = Finder(stage.design.developed)
    is_developed = np.array([*(find(level) >= 0 for level in found.levels), True])
    return found._replace(indices=np.where(is_developed[found.indices], -1, found.indices))


def _row_numbers(sheet: Sheet, stage: Stage, numbered: str, indices: Mapping[str, Indices]) -> Coded:
    """Counts the rows that agree on the other factors. Units are counted across groups, since each is in one."""
    is_unit = numbered == stage.design.unit.name
    # Levels that the stage lacks count as one.
    columns = [column + 1 for name, column in indices.items() if not (is_unit and name in stage.design.between)]
    if not (is_unit and stage.design.unit.is_open):
        numbers = _numbers_within(groups_of(columns, sheet.size))
        return Coded(list(range(numbers.max(initial=0) + 1)), numbers)
    # A counted unit without an id is known by its place, so that the rows of a pilot are not taken for it.
    numbers = _numbers_within(groups_of([sheet.files, *columns], sheet.size))
    rows = zip(sheet.files.tolist(), numbers.tolist(), strict=True)
    return coded([f"{number} of {sheet.rows.paths[file]}" for file, number in rows])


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


def place(planned: RowLevels, stage: Stage, needs: Mapping[str, Need]) -> RecordGroup:
    """Returns rows that all have the stage's levels, as records in its layout."""
    sheet = planned.sheet
    files = np.flatnonzero(np.bincount(sheet.files)).tolist()
    layout = stage.layout
    first_stand_in = np.zeros(sheet.size, dtype=np.intp)
    indices = [planned.indices[name] if name in layout.listed else first_stand_in for name in layout.names]
    return RecordGroup(
        positions=np.ravel_multi_index(tuple(indices), layout.shape),
        column=partial(_metric, sheet, needs),
        place=sheet.place,
        as_object=sheet.as_object,
        paths=[sheet.rows.paths[file] for file in files],
        left_out=sheet.tally,
        gap=sheet.gap,
        key=sheet.source.metric_column,
        found=planned.found,
        order=sheet.cells(stage.design.first) if stage.design.first else None,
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
