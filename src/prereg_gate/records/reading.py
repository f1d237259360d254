"""One source's files, read as rows: which of them `where` keeps, and which levels each has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from ..errors import listed
from ..language.evaluator import Evaluator
from ..language.nodes import Level
from ..language.values import Value
from ..protocol.sources import Source, format_of
from ..protocol.stage import Stage
from ..stats.ties import Indices
from .cells import ABSENT, CellError, Cells, to_indices, to_value
from .documents import read_json, read_lines
from .parquet import read_parquet
from .rows import Rows, Wanted, unreadable
from .schema import Schema
from .tables import read_table

_READERS = {"json": read_json, "lines": read_lines, "table": read_table, "parquet": read_parquet}


class File(NamedTuple):
    path: str
    levels: Mapping[str, str]
    """What the path says."""
    data: bytes


def take(cells: Cells, rows: Indices) -> Cells:
    if len(rows) == len(cells):
        return cells
    return cells[rows] if isinstance(cells, np.ndarray) else [cells[row] for row in rows.tolist()]


def _fits_a_float(levels: Sequence[Level]) -> bool:
    ends = (levels[0], levels[-1]) if isinstance(levels, range) else levels
    return all(not isinstance(level, str) and abs(level) < 2**53 for level in ends)


def _decided(source: Source, columns: Mapping[str, Value]) -> Value:
    assert source.where is not None
    return Evaluator({name: value.map(lambda array: array[None]) for name, value in columns.items()}).value(
        source.where
    )


def ruled_out(source: Source, levels: Mapping[str, str]) -> bool:
    """Whether `where` is false for a file by its path alone, so that it need not be opened."""
    known = {**source.fixed, **levels}
    if source.where is None or not known.keys() & source.where_needs.keys():
        return False
    try:
        columns = {name: to_value([known.get(name)], need) for name, need in source.where_needs.items()}
    except CellError:
        return False
    return bool(_decided(source, columns).data.item() == 0)


class Reading:
    """One source's rows, on their way to being records."""

    def __init__(self, stage: Stage, source: Source) -> None:
        self.stage, self.source = stage, source
        self.rows = Rows([*map(self.key, stage.layout.names), *stage.rules.needs, *source.where_needs])
        self.levels = list[Mapping[str, Any]]()
        self.outside = {*source.fixed, *(source.template.factors if source.template else ())}
        self._wanted: dict[tuple[Any, ...], Wanted] = {}
        needs = stage.rules.needs.values()
        self._picked = sorted({name for need in needs for picks in need.picks for name, _ in picks} & self.outside)

    def key(self, name: str) -> str:
        return self.source.columns.get(name, name)

    def wanted(self, file: File, metrics: bool, schema: Schema | None) -> Wanted:
        signature = tuple([file.levels.get(name) for name in self._picked]) if self._picked else ()
        if signature not in self._wanted:
            said, grid = {**self.source.fixed, **file.levels}, self.stage.layout
            levels = {name: grid.levels[name][grid.finders[name](said[name])] for name in self._picked}
            needs = self.stage.rules.needs if metrics else {}
            inside = [name for name in (*grid.names, *self.source.where_needs) if name not in self.outside]
            required = [self.key(name) for name in inside if name != self.source.numbered]
            required += [name for name, need in needs.items() if need.applies(levels)]
            words = [self.key(axis.name) for axis in grid.axes if isinstance(axis.levels[0], str)]
            optional = [
                name for name in (*self.stage.rules.needs, *self.outside, *self.stage.selected) if name not in required
            ]
            numeric = self.numeric()
            filled = numeric.intersection(map(self.key, grid.names))
            self._wanted[signature] = Wanted(
                dict.fromkeys(required), optional, words, numeric, filled, schema.names if schema else None
            )
        return self._wanted[signature]

    def numeric(self) -> set[str]:
        needs = [*self.stage.rules.needs.items(), *self.source.where_needs.items()]
        exact = {self.key(axis.name): _fits_a_float(axis.levels) for axis in self.stage.layout.axes}
        spelt = {name for name, need in needs if not need.number} | {name for name in exact if not exact[name]}
        return {*exact, *(name for name, _ in needs)} - spelt

    def read(self, file: File, metrics: bool, schema: Schema | None) -> None:
        kind = format_of(file.path)
        if kind is None:
            raise unreadable(
                file.path, "its ending names no known format", "Use .json, .jsonl, .csv, .tsv or .parquet."
            )
        self.rows.add(
            file.path, _READERS[kind](file.path, file.data, self.source.rows, self.wanted(file, metrics, schema))
        )
        self.levels.append(file.levels)

    def cells(self, name: str) -> Cells:
        if name in self.source.fixed:
            return [self.source.fixed[name]] * self.rows.size
        if name in self.outside:
            if all(sheet.size == 1 for sheet in self.rows.sheets):
                return [said[name] for said in self.levels]
            return [
                said[name] for said, sheet in zip(self.levels, self.rows.sheets, strict=True) for _ in range(sheet.size)
            ]
        return self.rows.column(self.key(name))

    def chosen(self) -> Indices:
        """The rows for which `where` holds."""
        if self.source.where is None:
            return np.arange(self.rows.size)
        columns = {}
        for name, need in self.source.where_needs.items():
            try:
                cells = self.cells(name)
                if not isinstance(cells, np.ndarray) and any(map(is_, cells, repeat(ABSENT))):
                    cells = [None if cell is ABSENT else cell for cell in cells]
                columns[name] = to_value(cells, need)
            except CellError as error:
                raise unreadable(self.rows.place(error.index), f"`{name}` {error.problem}", error.remedy) from None
        decided = _decided(self.source, columns).data[0]
        if np.isnan(decided).any():
            row = int(np.isnan(decided).argmax())
            names = [name for name, value in columns.items() if value.unknown[row]] or list(columns)
            raise unreadable(
                self.rows.place(row),
                f"`where` is unknown, for want of a value of {listed(f'`{name}`' for name in names)}",
                "Fill in the value, or remove the row if it is not a result.",
            )
        return np.flatnonzero(decided)

    def factors(self, rows: Indices) -> tuple[dict[str, Cells], dict[str, Indices]]:
        grid, numbered = self.stage.layout, self.source.numbered
        cells = {name: take(self.cells(name), rows) for name in grid.names if name != numbered}
        indices = {name: to_indices(column, grid.finders[name]) for name, column in cells.items()}
        if numbered:
            group = np.zeros(len(rows), dtype=np.intp)
            for name, index in indices.items():
                group = group * (len(grid.levels[name]) + 1) + index + 1
            order = np.argsort(group, kind="stable")
            counts = np.empty_like(order)
            counts[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
            cells[numbered] = counts.tolist()
            indices[numbered] = to_indices(cells[numbered], grid.finders[numbered])
        return cells, indices
