"""Refuses rows and files that a stage must not have: for undeclared levels, under another's name, or twice.

Most checks stop a way to make more runs than were planned, and to choose afterwards which of them count.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import DuplicateRecordError, GateError, SurplusRecordError, UnreadableRecordError, listed, suggestion
from ..protocol.factors import Grid, label
from ..stats.ties import Truths
from .cells import ABSENT, NOT_UTF8, plain, take, to_indices
from .reading import RowLevels, SourceReader
from .schema import Schema
from .stage_arrays import StageArrays

_COPY = "Remove the one that is a copy. If the run was made twice, keep the first and say so with `gate note`."
_STEPS = "If the rows are steps of one run, a draft picks one with `where`; once frozen, hand in only the planned one."


def belong_to_others(levels: RowLevels, others: Sequence[Grid], ignoring: str | None = None) -> Truths:
    """Whether one of the other designs declares each row: it has the row's level of every factor that it shares.

    One of those levels must be one that this stage lacks, or a design could excuse a row that it does not explain.
    """
    declared = np.zeros(len(levels.rows), dtype=bool)
    for other in others:
        shared = [name for name in levels.indices if name in other.names and name != ignoring]
        fits = ~levels.are_planned(shared)
        if not fits.any():
            continue
        for name in shared:
            fits &= to_indices(levels.cells(name), other.finders[name]) >= 0
        declared |= fits
    return declared


def refuse_undeclared(reader: SourceReader, unplanned: RowLevels, others: Sequence[Grid]) -> None:
    """Refuses a row that is not this stage's, unless it is another design's. This stops runs beyond the plan."""
    declared = belong_to_others(unplanned, others)
    if reader.source.numbered:
        # The rows of other designs share one count, so only their other factors can say whose they are.
        declared |= belong_to_others(unplanned, others, ignoring=reader.source.numbered)
    if declared.all():
        return
    first = int(declared.argmin())
    factor = next(name for name, indices in unplanned.indices.items() if indices[first] < 0)
    raise _undeclared(reader, int(unplanned.rows[first]), factor, plain(unplanned.cells(factor)[first]))


def _undeclared(reader: SourceReader, row: int, factor: str, cell: Any) -> GateError:
    """Returns the error for a cell that is no level. One that is empty or garbled is a slip, and no violation."""
    place = reader.rows.place(row)
    column = reader.column_of(factor)
    if cell is ABSENT or cell is None or not str(cell).strip():
        hint = suggestion(column, map(str, reader.rows.as_object(row))) if cell is ABSENT else ""
        return UnreadableRecordError(
            place,
            f"the factor `{column}` is missing",
            f"{hint}Each record is one row that names its levels. Fill it in, or remove the row if it is not a result.",
        )
    if NOT_UTF8 in str(cell):
        return UnreadableRecordError(place, f"`{column}` is not UTF-8 text", "Save the file as UTF-8.")
    return SurplusRecordError(
        f"{place}: no stage declares a record with {factor} = {repr(cell)[:60]}. "
        f"{reader.stage.ref} has {listed(reader.stage.layout.levels[factor])}.",
        "If it is a slip or not a result (a row of totals, say), correct or remove it. If more runs were made than "
        "planned, say so with `gate note` and keep them in another file.",
    )


def refuse_mislabelled(reader: SourceReader, planned: RowLevels) -> None:
    """Refuses a row that names another level than its path does. This stops a good run's copy from standing in."""
    for name in reader.file_factors:
        cells = take(reader.rows.column(name), planned.rows)
        if all(cell is ABSENT for cell in cells):
            continue
        by_row = to_indices(cells, reader.stage.layout.finders[name])
        mismatched = (by_row >= 0) & (by_row != planned.indices[name])
        if mismatched.any():
            first = int(mismatched.argmax())
            raise UnreadableRecordError(
                reader.rows.place(int(planned.rows[first])),
                f"`{name}` is {plain(cells[first])!r} in the row, but another level by the path or `set`",
                "Put each result in its own file.",
            )


def refuse_second_file(reader: SourceReader, planned: RowLevels) -> None:
    """Refuses two files with records where a `*` stands for one. This stops a pick of rows from several tries."""
    template = reader.source.template
    if template is None or "*" not in template.text:
        return
    finders = reader.stage.layout.finders
    paths = reader.rows.paths
    first_files: dict[tuple[int, ...], int] = {}
    for file in reader.rows.files_of(planned.rows):
        levels = tuple(finders[name](level) for name, level in reader.path_levels[file].items())
        first = first_files.setdefault(levels, file)
        if first != file:
            message = f"{paths[first]} and {paths[file]} both match a path that stands for one file."
            raise DuplicateRecordError(message, _COPY)


def refuse_against_schema(reader: SourceReader, planned: RowLevels, schema: Schema) -> None:
    """Refuses a row that breaks the record schema. The schema is shown a factor only if it names it."""
    hidden = set(map(reader.column_of, reader.stage.design.names)) - set(schema.names)
    for row in planned.rows.tolist():
        metrics = {key: cell for key, cell in reader.rows.as_object(row).items() if key not in hidden}
        problem = schema.problem(metrics)
        if problem:
            raise UnreadableRecordError(reader.rows.place(row), problem, "Correct the record.")


def refuse_duplicates(records: StageArrays) -> None:
    """Refuses two records for one combination of levels. This stops a second try from replacing the first."""
    if not records.has_duplicates:
        return
    positions = np.concatenate([group.positions for group in records.groups])
    repeated = int((np.bincount(positions) > 1).argmax())
    places: list[str] = []
    for group in records.groups:
        places.extend(group.place(int(index)) for index in np.flatnonzero(group.positions == repeated)[:2])
    message = f"There are two records for {label(records.stage.layout[repeated])}: {places[0]} and {places[1]}."
    raise DuplicateRecordError(message, f"{_COPY} {_STEPS}")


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
