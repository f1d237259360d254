"""Refuses rows and files that a stage must not have: for undeclared levels, under another's name, or twice.

Most checks stop a way to make more runs than were planned, and to choose afterwards which of them count.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import DuplicateRecordError, GateError, SurplusRecordError, UnreadableRecordError, listed, suggestion
from ..language.context import Presence
from ..language.pairing import pairings
from ..protocol.factors import Finder, Grid, label
from ..protocol.stage import Stage
from ..stats.ties import Indices, Truths
from .cells import NOT_UTF8, as_json_value, key_of, plain, to_indices
from .column import ABSENT, Cells, are_empty, groups_of, numbered_by
from .placing import RowLevels
from .schema import Schema
from .sheet import Sheet
from .stage_arrays import StageArrays, shape_hint

KEEP_ASIDE = (
    "Keep such rows outside the study's folder, or in a file that git ignores: a new tracked file can be "
    "`code-changed`."
)
SET_ASIDE = f"{KEEP_ASIDE} If they were committed, the verdict discloses `retried`, which a demand must `--allow`."
"""What it costs to follow a remedy that takes records out of a stage's files."""

_COPY = "They have the same values, so remove the one that is a copy."
_SECOND_TRY = (
    f"If the run was made twice, hand in the first, move the other aside, and say so with `gate note`. {SET_ASIDE}"
)
_STEPS = (
    'If the rows are steps of one run, a draft picks one with `take = "last"` or `where`; once frozen, hand in only '
    "the planned one."
)
_OTHER_FILE = "If a `*` caught a file of another task, move that aside; a draft narrows the pattern."


def belong_to_others(
    size: int, cells: Callable[[str], Cells], indices: Mapping[str, Indices], others: Sequence[Grid]
) -> Truths:
    """Whether one of the other designs declares each row: it has the row's level of every factor that it shares.

    One of those levels must be one that this stage lacks, or a design could excuse a row that it does not explain.
    """
    declared = np.zeros(size, dtype=bool)
    for other in others:
        shared = [name for name in indices if name in other.listed]
        fits = np.zeros(size, dtype=bool)
        for name in shared:
            fits |= indices[name] < 0
        if not fits.any():
            continue
        for name in shared:
            fits &= to_indices(cells(name), other.finders[name]) >= 0
        declared |= fits
    return declared


def refuse_undeclared(stage: Stage, rows: RowLevels, others: Sequence[Grid]) -> None:
    """Refuses a row that is not this stage's, unless it is another design's. This stops runs beyond the plan."""
    unplanned = np.flatnonzero(~rows.are_planned())
    if len(unplanned) == 0:
        return
    sheet = rows.sheet.at(unplanned)
    indices = {name: column[unplanned] for name, column in rows.indices.items()}
    declared = belong_to_others(sheet.size, sheet.cells, indices, others)
    if sheet.source.numbered:
        # The rows of other designs share one count, so only their other factors can say whose they are.
        uncounted = {name: column for name, column in indices.items() if name != sheet.source.numbered}
        declared |= belong_to_others(sheet.size, sheet.cells, uncounted, others)
    if declared.all():
        return
    first = int(declared.argmin())
    factor = next(name for name, column in indices.items() if column[first] < 0)
    raise _undeclared(stage, sheet, first, factor)


def _undeclared(stage: Stage, sheet: Sheet, row: int, factor: str) -> GateError:
    """Returns the error for a cell that is no level. One that is empty or garbled is a slip, and no violation."""
    place = sheet.place(row)
    column = sheet.source.column_of(factor)
    cell = plain(sheet.cells(factor)[row])
    if cell is ABSENT or cell is None or not str(cell).strip():
        remedy = "Each record is one row that names its levels. Fill it in, or remove the row if it is not a result."
        if cell is ABSENT:
            keys = sheet.as_object(row)
            cause = sheet.gap(row) or suggestion(column, map(str, keys))
            remedy = cause + remedy + shape_hint(column, keys, factor, is_factor=True)
        else:
            remedy += f" A draft can pass over such rows with `where = 'finite({factor})'`."
        return UnreadableRecordError(place, f"the factor `{column}` is missing", remedy)
    if isinstance(cell, list | Mapping):
        remedy = f'A draft reads an entry for each level with `columns`, as in `{{ x = "x.{{{factor}}}" }}`.'
        return UnreadableRecordError(place, f"`{column}` is {repr(cell)[:60]}, which is not one level", remedy)
    if NOT_UTF8 in str(cell):
        return UnreadableRecordError(place, f"`{column}` is not UTF-8 text", "Save the file as UTF-8.")
    if factor not in stage.layout.listed:
        remedy = f"Fill it in. A draft can pass over such rows with `where = 'finite({factor})'`."
        return UnreadableRecordError(place, f"`{column}` is {repr(cell)[:60]}, which names no {factor}", remedy)
    return SurplusRecordError(
        f"{place}: no stage declares a record with {factor} = {repr(cell)[:60]}. "
        f"{stage.ref} has {listed(stage.layout.levels[factor])}.",
        "If it is a slip or not a result (a row of totals, say), correct or remove it; a draft can leave it out with "
        f"`where`. If more runs were made than planned, move them aside and say so with `gate note`. {KEEP_ASIDE}",
    )


def refuse_mislabelled(stage: Stage, planned: RowLevels) -> None:
    """Refuses a row that names another level than its path does. This stops a good run's copy from standing in."""
    sheet = planned.sheet
    for name in sheet.source.file_factors:
        cells = sheet.column(name)
        is_named = ~are_empty(cells)
        if not is_named.any():
            continue
        find = Finder(planned.found[name].levels) if name in planned.found else stage.layout.finders[name]
        by_row = to_indices(cells, find)
        differing = np.flatnonzero(is_named & (by_row != planned.indices[name]))
        pairs = groups_of([planned.indices[name], numbered_by(cells, key_of)], sheet.size)[differing]
        for row in sorted(differing[np.unique(pairs, return_index=True)[1]].tolist()):
            level = find.levels[planned.indices[name][row]]
            if by_row[row] >= 0 or _contradicts(plain(cells[row]), level, name == stage.design.unit.name):
                raise UnreadableRecordError(
                    sheet.place(row),
                    f"`{name}` is {plain(cells[row])!r} in the row, but another level, {level!r}, by the path or `set`",
                    "Put each result in the file of its own level.",
                )


def _contradicts(cell: Any, level: Any, is_unit: bool) -> bool:
    """Whether a cell that is none of the stage's levels names another level than the path's.

    Another number does. Other text may be the long name of an arm, as "org/model-7b" is of "base". But a unit has one
    id, which a longer name still holds, as "sub-01" holds "01".
    """
    written = key_of(cell) if isinstance(cell, str | int | float) else None
    if written is None:
        return False
    planned = key_of(level)
    if isinstance(written, int | float) and isinstance(planned, int | float):
        return not math.isclose(written, planned, rel_tol=1e-6) or (written != planned and isinstance(written, int))
    if not is_unit or not isinstance(planned, str):
        return False
    return planned.casefold() not in str(written).casefold() and str(written).casefold() not in planned.casefold()


def refuse_against_schema(stage: Stage, sheet: Sheet, schema: Schema) -> None:
    """Refuses a row that breaks the record schema. The schema is shown a factor only if it names it.

    It is also shown each metric that it names and that `columns` or a lookup gives, under the protocol's name.
    """
    source = sheet.source
    hidden = set(map(source.column_of, stage.design.names)) - set(schema.names)
    reshaped = {}
    for name in schema.names:
        column = source.metric_column(name)
        if column != name or column in sheet.added:
            reshaped[name] = sheet.column(column)
            hidden.add(column)
    for row in range(sheet.size):
        metrics = {key: cell for key, cell in sheet.as_object(row).items() if key not in hidden}
        metrics |= {name: as_json_value(cells[row]) for name, cells in reshaped.items() if cells[row] is not ABSENT}
        problem = schema.problem(metrics)
        if problem:
            raise UnreadableRecordError(sheet.place(row), problem, "Correct the record.")


def refuse_duplicates(records: StageArrays) -> None:
    """Refuses two records for one combination of levels. This stops a second try from replacing the first."""
    if not records.has_duplicates:
        return
    positions = np.concatenate([group.positions for group in records.groups])
    repeated = int((np.bincount(positions) > 1).argmax())
    places: list[str] = []
    values = []
    for group in records.groups:
        for index in np.flatnonzero(group.positions == repeated)[:2].tolist():
            places.append(group.place(index))
            values.append([key_of(group.column(name)[index]) for name in records.needs])
    message = f"There are two records for {label(records.grid[repeated])}: {places[0]} and {places[1]}."
    is_copy = values[0] == values[1] and any(value is not None for value in values[0])
    raise DuplicateRecordError(message, f"{_COPY if is_copy else _SECOND_TRY} {_STEPS} {_OTHER_FILE}")


def refuse_unit_in_two_groups(records: StageArrays) -> None:
    """Refuses a unit that has records at two levels of a `between` factor. This stops it from counting as two."""
    layout = records.recorded
    for name in records.stage.design.between:
        is_at = Presence(layout.names, layout.mask[None]).along([layout.unit, name])[0]
        twice = np.flatnonzero(is_at.sum(-1) > 1).tolist()
        if twice:
            levels = [layout.levels[name][index] for index in np.flatnonzero(is_at[twice[0]]).tolist()]
            raise DuplicateRecordError(
                f"{layout.unit} {layout.units[twice[0]]} has records with {name} = {listed(levels)}, and `between` "
                "says that each has one.",
                f"Correct the `{name}` that is wrong. If ids start again in each group, give each unit its own.",
            )


def refuse_unusable_nesting(records: StageArrays) -> None:
    """Refuses nested levels that are not what a rule takes them for. This stops pairs from resting on row order."""
    stage = records.stage
    place = listed(records.sources, 3) or "rows"
    for name in stage.design.nested:
        if stage.rules.nested_factors.get(name):
            texts = [level for levels in records.grid.labels[name] for level in levels if isinstance(level, str)]
            if texts:
                problem = f"`{name}` is {texts[0][:60]!r}, and a rule needs a number there"
                raise UnreadableRecordError(place, problem, "Write a plain number.")
        if any(len(group.positions) and group.found[name].is_numbered for group in records.groups):
            _refuse_pairing(stage, name, place)


def _refuse_pairing(stage: Stage, name: str, place: str) -> None:
    from ..protocol.row_order import unpairable  # late, because most stages have no nested factor

    spread = {factor for source in stage.sources for factor in source.spread_factors}
    others = [factor for factor in stage.design.arms.names if factor not in (*stage.design.between, *spread)]
    for pairing in pairings(stage.rules.roots, name, others):
        raise UnreadableRecordError(place, *unpairable(pairing.text, name, stage.design.unit.name))


def refuse_other_candidate(records: StageArrays, selected: Mapping[str, Any]) -> None:
    """Refuses rows that name a setting which an earlier stage selected, if all name a candidate that it rejected.

    This stops the confirmation of one candidate with the runs of another.
    """
    for name, ref in records.stage.selected.items():
        find = records.stage.earlier[ref].layout.finders[name]
        named: set[int] = set()
        for group in records.groups:
            named.update(to_indices(group.column(name), find).tolist())
        named.discard(-1)
        if named and find(selected[name]) not in named:
            raise UnreadableRecordError(
                listed(records.sources, 3),
                f"the rows have {name} = {find.levels[min(named)]!r}, but {ref} selected {selected[name]!r}",
                "Hand in the runs of the selected candidate.",
            )
