"""Reads one source's files as rows, and finds which of them `where` keeps and which levels each has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property
from itertools import repeat
from operator import is_
from typing import NamedTuple

import numpy as np

from ..errors import UnreadableRecordError, listed
from ..language.context import EvalContext
from ..language.needs import Need
from ..language.nodes import Level, Node
from ..language.values import Value
from ..protocol.factors import EXACT_IN_FLOAT
from ..protocol.sources import Source, format_of
from ..protocol.stage import Stage
from ..stats.ties import Floats, Indices, Truths
from .cells import ABSENT, CellError, Cells, take, to_indices, to_value
from .delimited import read_delimited
from .documents import read_json, read_json_lines
from .parquet import read_parquet
from .rows import Rows, Sheet, Wanted
from .schema import Schema


class File(NamedTuple):
    """One of a source's files."""

    path: str
    levels: Mapping[str, str]
    """The levels that the path spells."""
    data: bytes


class RowLevels(NamedTuple):
    """Some of a source's rows, with their level of each factor."""

    rows: Indices
    cells: Callable[[str], Cells]
    """Gives a factor's levels as they are written."""
    indices: dict[str, Indices]
    """The index of each among the stage's levels, or -1 for one that the stage does not have."""

    def are_planned(self, factors: Collection[str]) -> Truths:
        """Whether each row has one of the stage's levels of every one of these factors."""
        planned = np.ones(len(self.rows), dtype=bool)
        for name in factors:
            planned &= self.indices[name] >= 0
        return planned

    def only(self, chosen: Truths) -> RowLevels:
        """Returns the rows for which `chosen` is true."""
        if chosen.all():
            return self
        places = np.flatnonzero(chosen)
        cells = cache(lambda name: take(self.cells(name), places))
        indices = {name: column[places] for name, column in self.indices.items()}
        return RowLevels(self.rows[places], cells, indices)


def ruled_out(source: Source, levels: Mapping[str, str]) -> bool:
    """Whether `where` is false for a file by its path alone, so that it need not be opened."""
    known = {**source.fixed, **levels}
    if source.where is None or not known.keys() & source.where_needs.keys():
        return False
    try:
        columns = {name: to_value([known.get(name)], need) for name, need in source.where_needs.items()}
    except CellError:
        return False
    return bool(_evaluate_by_row(source.where, columns).item() == 0)


def _evaluate_by_row(where: Node, columns: Mapping[str, Value]) -> Floats:
    """Returns 1, 0 or NaN for each row: true, false or unknown."""
    batch_of_one = {name: value.map(lambda array: array[None]) for name, value in columns.items()}
    return np.asarray(EvalContext(batch_of_one).value(where).data[0])


def _fit_a_float(levels: Sequence[Level]) -> bool:
    """Whether the levels are all numbers that stay apart when they are read as floats."""
    extremes = (levels[0], levels[-1]) if isinstance(levels, range) else levels
    return all(not isinstance(level, str) and abs(level) < EXACT_IN_FLOAT for level in extremes)


class SourceReader:
    """Gathers the rows of one source of a stage. `needs` are the metrics to read."""

    def __init__(self, stage: Stage, source: Source, needs: Mapping[str, Need], schema: Schema | None = None) -> None:
        self.stage = stage
        self.source = source
        self.needs = needs
        self.schema = schema
        self.rows = Rows([*map(self.column_of, stage.design.names), *needs, *source.where_needs])
        self.path_levels: list[Mapping[str, str]] = []
        """For each file that was read, the levels that its path spells."""
        self.file_factors = {*source.fixed, *(source.template.factors if source.template else ())}
        """The factors that have one level for a whole file, by its path or by `set`."""
        self._wanted_by_levels: dict[tuple[str | None, ...], Wanted] = {}

    def column_of(self, factor: str) -> str:
        """Returns the name of the column that holds a factor."""
        return self.source.columns.get(factor, factor)

    def read(self, file: File) -> None:
        """Adds a file's rows. A table must have the factors, and the metrics that are asked of its records."""
        picked = tuple(map(file.levels.get, self._picked_factors)) if self._picked_factors else ()
        if picked not in self._wanted_by_levels:
            self._wanted_by_levels[picked] = self._wanted(self._metrics_asked_of(file))
        self._add(file, self._wanted_by_levels[picked])

    def read_levels(self, file: File) -> None:
        """Adds a file's rows, only to learn whose they are. A table need have no metric."""
        self._add(file, self._wanted(required_metrics=()))

    def _add(self, file: File, wanted: Wanted) -> None:
        self.rows.add(file.path, self._sheet(file, wanted))
        self.path_levels.append(file.levels)

    def _sheet(self, file: File, wanted: Wanted) -> Sheet:
        match format_of(file.path):
            case "json":
                return read_json(file.path, file.data, self.source.rows)
            case "lines":
                return read_json_lines(file.path, file.data, self.source.rows)
            case "table":
                return read_delimited(file.path, file.data, wanted)
            case "parquet":
                return read_parquet(file.path, file.data, wanted)
        remedy = "Use .json, .jsonl, .csv, .tsv or .parquet."
        raise UnreadableRecordError(file.path, "its ending names no known format", remedy)

    @cached_property
    def _picked_factors(self) -> list[str]:
        """The factors of a whole file of which some rule picks a level, as in `x[arm == "new"]`."""
        picked: set[str] = set()
        for need in self.needs.values():
            for picks in need.picks:
                picked.update(name for name, _ in picks)
        return sorted(picked & self.file_factors)

    def _metrics_asked_of(self, file: File) -> list[str]:
        """Returns the metrics that a file must have. A baseline's need not have what only the other arm is asked."""
        layout = self.stage.layout
        written = {**self.source.fixed, **file.levels}
        levels = {name: layout.levels[name][layout.finders[name](written[name])] for name in self._picked_factors}
        return [name for name, need in self.needs.items() if need.applies(levels)]

    def _wanted(self, required_metrics: Collection[str]) -> Wanted:
        """Returns what to take from a table."""
        design = self.stage.design
        required = []
        for name in (*design.names, *self.source.where_needs):
            if name not in self.file_factors and name != self.source.numbered:
                required.append(self.column_of(name))
        required.extend(required_metrics)
        # The row checks hold a row against its file's levels and against an earlier selection, if it names them.
        of_interest = (*self.needs, *self.file_factors, *self.stage.selected)
        numeric = self._numeric_columns()
        return Wanted(
            required=dict.fromkeys(required),
            optional=[name for name in of_interest if name not in required],
            textual=[self.column_of(axis.name) for axis in self.stage.layout.axes if isinstance(axis.levels[0], str)],
            numeric=numeric,
            numeric_factors=numeric.intersection(map(self.column_of, design.names)),
            schema_names=self.schema.names if self.schema else None,
        )

    def _numeric_columns(self) -> set[str]:
        """Returns the columns whose spelling matters to none of their uses."""
        uses = [(name, need.number) for name, need in (*self.needs.items(), *self.source.where_needs.items())]
        uses += [(self.column_of(axis.name), _fit_a_float(axis.levels)) for axis in self.stage.layout.axes]
        as_numbers = {name for name, is_number in uses if is_number}
        as_text = {name for name, is_number in uses if not is_number}
        return as_numbers - as_text

    def levels(self) -> RowLevels:
        """Returns the rows that `where` keeps, with their levels."""
        layout = self.stage.layout
        numbered = self.source.numbered
        rows = self._rows_kept()
        cells = {name: take(self._cells(name), rows) for name in layout.names if name != numbered}
        indices = {name: to_indices(column, layout.finders[name]) for name, column in cells.items()}
        if numbered:
            cells[numbered] = self._numbers_within_groups(indices, len(rows)).tolist()
            indices[numbered] = to_indices(cells[numbered], layout.finders[numbered])
        return RowLevels(rows, cells.__getitem__, indices)

    def _numbers_within_groups(self, indices: Mapping[str, Indices], size: int) -> Indices:
        """Counts, from 0, the rows that agree on all these factors. Levels that the stage lacks count as one."""
        groups = np.zeros(size, dtype=np.intp)
        for name, column in indices.items():
            groups = groups * (len(self.stage.layout.levels[name]) + 1) + column + 1
        order = np.argsort(groups, kind="stable")
        group_starts = np.searchsorted(groups[order], groups[order])
        numbers = np.empty_like(order)
        numbers[order] = np.arange(size) - group_starts
        return numbers

    def _cells(self, name: str) -> Cells:
        """Returns each row's cell of a factor or a column, whether `set`, the path or the row gives it."""
        if name in self.source.fixed:
            return [self.source.fixed[name]] * self.rows.size
        if name not in self.file_factors:
            return self.rows.column(self.column_of(name))
        by_file = np.array([levels[name] for levels in self.path_levels], dtype=object)
        sizes = np.diff([*self.rows.starts, self.rows.size])
        return list(by_file.repeat(sizes).tolist())

    def _rows_kept(self) -> Indices:
        """Returns the rows for which `where` holds."""
        if self.source.where is None:
            return np.arange(self.rows.size)
        columns = {name: self._where_column(name, need) for name, need in self.source.where_needs.items()}
        holds = _evaluate_by_row(self.source.where, columns)
        # Stops a row from being left out by emptying a cell.
        if np.isnan(holds).any():
            row = int(np.isnan(holds).argmax())
            names = [name for name, value in columns.items() if value.unknown[row]] or list(columns)
            raise UnreadableRecordError(
                self.rows.place(row),
                f"`where` is unknown, for want of a value of {listed(f'`{name}`' for name in names)}",
                "Fill in the value, or remove the row if it is not a result.",
            )
        return np.flatnonzero(holds)

    def _where_column(self, name: str, need: Need) -> Value:
        """Returns a column that `where` uses. It is unknown in a row that lacks it."""
        cells = self._cells(name)
        if not isinstance(cells, np.ndarray) and any(map(is_, cells, repeat(ABSENT))):
            cells = [None if cell is ABSENT else cell for cell in cells]
        try:
            return to_value(cells, need)
        except CellError as error:
            place = self.rows.place(error.index)
            raise UnreadableRecordError(place, f"`{name}` {error.problem}", error.remedy) from None
