"""Rows and files that a stage must not have: for undeclared levels, under another's name, or twice."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ViolationError, listed, suggestion
from ..protocol.factors import Grid, label
from ..protocol.stage import Stage
from ..stats.ties import Indices, Truths
from .cells import ABSENT, Cells, plain, to_indices
from .reading import File, Reading, take
from .rows import unreadable
from .table import Table

_COPY = "Remove the one that is a copy. If the run was made twice, keep the first and say so with `gate note`."
_STEPS = "If the rows are steps of one run, a draft picks one with `where`; once frozen, hand in only the planned one."


def foreign_files(stage: Stage, files: Sequence[File], others: Sequence[Grid] | None) -> set[str]:
    """Files whose path gives them to another design. They are not opened, since they may have other columns."""
    cells = {name: [file.levels[name] for file in files] for name in (files[0].levels if files else ())}
    strange = {name: to_indices(column, stage.layout.finders[name]) < 0 for name, column in cells.items()}
    if not any(each.any() for each in strange.values()):
        return set()
    foreign = np.any(list(strange.values()), axis=0) if others is None else _declared(cells, strange, others)
    return {files[at].path for at in np.flatnonzero(foreign).tolist()}


def _declared(cells: Mapping[str, Cells], strange: Mapping[str, Truths], others: Sequence[Grid]) -> Truths:
    """Whether one of the other designs has a row's levels, among them one that is strange to this stage."""
    found = np.zeros_like(next(iter(strange.values())))
    for other in others:
        if shared := [name for name in cells if name in other.names]:
            fits = np.all([to_indices(cells[name], other.finders[name]) >= 0 for name in shared], axis=0)
            found |= fits & np.any([strange[name] for name in shared], axis=0)
    return found


def refuse_strangers(
    reading: Reading, rows: Indices, cells: Mapping[str, Cells], indices: Mapping[str, Indices], others: Sequence[Grid]
) -> None:
    """A row that is not this stage's must be another's."""
    odd = np.flatnonzero(np.any([index < 0 for index in indices.values()], axis=0))
    cells, strange = (
        {name: take(cells[name], odd) for name in indices},
        {name: index[odd] < 0 for name, index in indices.items()},
    )
    declared = _declared(cells, strange, others)
    # The rows of other designs share one count, so only their other factors can say whose they are.
    if uncounted := {name: column for name, column in cells.items() if name != reading.source.numbered}:
        declared |= _declared(uncounted, strange, others)
    if not declared.all():
        at = int(declared.argmin())
        name = next(name for name in strange if strange[name][at])
        raise _stranger(reading, int(rows[odd[at]]), name, plain(cells[name][at]))


def _stranger(reading: Reading, row: int, name: str, cell: Any) -> Exception:
    place, levels = reading.rows.place(row), reading.stage.layout.levels[name]
    if cell is ABSENT or cell is None or not str(cell).strip():
        near = suggestion(reading.key(name), map(str, reading.rows.whole(row))) if cell is ABSENT else ""
        return unreadable(
            place,
            f"the factor `{reading.key(name)}` is missing",
            f"{near}Each record is one row that names its levels. Fill it in, or remove the row if it is not a result.",
        )
    if "\N{REPLACEMENT CHARACTER}" in str(cell):
        return unreadable(place, f"`{reading.key(name)}` is not UTF-8 text", "Save the file as UTF-8.")
    return ViolationError(
        "surplus-record",
        (
            f"{place}: no stage declares a record with {name} = {repr(cell)[:60]}. "
            f"{reading.stage.ref} has {listed(levels)}."
        ),
        "If it is a slip or not a result (a row of totals, say), correct or remove it. If more runs were made than "
        "planned, say so with `gate note` and keep them in another file.",
    )


def refuse_mislabelled(reading: Reading, rows: Indices, indices: Mapping[str, Indices]) -> None:
    """A file copied to another level's name still says inside whose it is."""
    for name in reading.outside:
        cells = take(reading.rows.column(name), rows)
        if any(cell is not ABSENT for cell in cells):
            inside = to_indices(cells, reading.stage.layout.finders[name])
            if (clash := (inside >= 0) & (inside != indices[name])).any():
                at = int(clash.argmax())
                problem = f"`{name}` is {plain(cells[at])!r} in the row, but another level by the path or `set`"
                raise unreadable(reading.rows.place(int(rows[at])), problem, "Put each result in its own file.")


def refuse_second_file(reading: Reading, files: Iterable[int]) -> None:
    first: dict[tuple[int, ...], int] = {}
    for file in files:
        key = tuple(reading.stage.layout.finders[name](level) for name, level in reading.levels[file].items())
        if first.setdefault(key, file) != file:
            raise ViolationError(
                "duplicate-record",
                (
                    f"{reading.rows.paths[first[key]]} and {reading.rows.paths[file]} "
                    "both match a path that stands for one file."
                ),
                _COPY,
            )


def refuse_duplicates(table: Table) -> None:
    if sum(len(batch.positions) for batch in table.batches) > table.present.sum():
        position = int((np.bincount(np.concatenate([batch.positions for batch in table.batches])) > 1).argmax())
        first, second, *_ = (
            batch.place(int(at)) for batch in table.batches for at in np.flatnonzero(batch.positions == position)[:2]
        )
        message = f"There are two records for {label(table.stage.layout[position])}: {first} and {second}."
        raise ViolationError("duplicate-record", message, f"{_COPY} {_STEPS}")


def refuse_other_candidate(table: Table, selected: Mapping[str, Any]) -> None:
    """Rows that name a setting which an earlier stage selected cannot all name a rejected one."""
    for name, ref in table.stage.selected.items():
        find = table.stage.earlier[ref].layout.finders[name]
        named = {index for batch in table.batches for index in to_indices(batch.column(name), find).tolist()} - {-1}
        if named and find(selected[name]) not in named:
            problem = f"the rows have {name} = {find.levels[min(named)]!r}, but {ref} selected {selected[name]!r}"
            raise unreadable(listed(table.sources, 3), problem, "Hand in the runs of the selected candidate.")
