"""The rows of all of a source's files as one sheet, which is what every reshape takes and gives."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from ..protocol.columns import fold_column_name
from ..protocol.sources import Source
from ..stats.ties import Indices, Truths
from .column import ABSENT, Cells, Coded, coded, joined, picked, repeated
from .files import FileRows, place_in
from .objects import Columns
from .row_kinds import kinds_in_table, kinds_of_objects

Tally = Counter[str]
"""How many rows were left out, by reason. A reason is worded to follow a number, as in "3 by `where`"."""


class Rows:
    """The rows of several files as they were read, one after the other. `names` are the columns that will be asked for.

    All files are added before anything is asked.
    """

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._columns: dict[str, Cells] = {}
        self.starts: list[int] = []
        """The first row of each file."""
        self.paths: list[str] = []
        self.files: list[FileRows] = []
        self.size = 0

    def add(self, path: str, rows: FileRows) -> None:
        """Appends a file's rows."""
        self.paths.append(path)
        self.files.append(rows)
        self.starts.append(self.size)
        self.size += rows.size

    @cached_property
    def _blocks(self) -> list[Columns | FileRows]:
        """The rows in blocks. Neighbouring files of objects make one block, which is far faster."""
        blocks: list[Columns | FileRows] = []
        for has_only_objects, files in groupby(self.files, lambda file: file.columns is None):
            if has_only_objects:
                objects = list(chain.from_iterable(file.objects for file in files))
                blocks.append(Columns(objects, self._names))
            else:
                blocks.extend(files)
        return blocks

    def column(self, name: str) -> Cells:
        """Returns one cell for each row."""
        if name not in self._columns:
            self._columns[name] = joined([_column_of(block, name) for block in self._blocks])
        return self._columns[name]

    def any_column(self, name: str) -> Cells | None:
        """Returns a column of some logs that need not be a wanted one, or None if no row has it."""
        pieces = [_any_column_of(block, name) for block in self._blocks]
        if all(piece is None for piece in pieces):
            return None
        sizes = [len(block.rows) if isinstance(block, Columns) else block.size for block in self._blocks]
        return joined([piece or repeated(ABSENT, size) for piece, size in zip(pieces, sizes, strict=True)])

    @cached_property
    def kinds(self) -> Cells:
        """The kind of each row of some logs."""
        return joined([_kinds_of(block) for block in self._blocks])

    @cached_property
    def file_of_row(self) -> Indices:
        """The index of each row's file."""
        return np.repeat(np.arange(len(self.files)), [file.size for file in self.files])

    def place(self, row: int) -> str:
        """Says where a row is, as in "results.csv, line 7"."""
        file, row_in_file = self._locate(row)
        return place_in(self.paths[file], self.files[file].place(row_in_file))

    def as_object(self, row: int) -> Mapping[str, Any]:
        """Returns a row with all its keys. That of a table has only the wanted ones, unless a schema wanted all."""
        file, row_in_file = self._locate(row)
        rows = self.files[file]
        if rows.objects:
            return rows.objects[row_in_file]
        return {name: cells[row_in_file] for name, cells in (rows.columns or {}).items()}

    def _locate(self, row: int) -> tuple[int, int]:
        file = bisect_right(self.starts, row) - 1
        return file, row - self.starts[file]


def _column_of(block: Columns | FileRows, name: str) -> Cells:
    if isinstance(block, Columns):
        return block[name]
    columns = block.columns or {}
    return columns[name] if name in columns else repeated(ABSENT, block.size)


def _any_column_of(block: Columns | FileRows, name: str) -> Cells | None:
    if isinstance(block, Columns):
        return block[name] if any(name in row for row in block.rows) else None
    column = block.every_column.get(fold_column_name(name))
    return column() if column else None


def _kinds_of(block: Columns | FileRows) -> Cells:
    if isinstance(block, Columns):
        return kinds_of_objects(block.rows)
    return kinds_in_table({name: column() for name, column in block.every_column.items()}, block.size)


class Sheet(NamedTuple):
    """A source's rows, at some point on the way from its files to the stage's layout."""

    source: Source
    rows: Rows
    tally: Tally
    """Shared by all the sheets that are made from one reading."""
    origins: Indices | None = None
    """For each row, the one among `rows` that it comes from. None while they are the same."""
    levels: Mapping[str, Cells] = {}
    """The factors that no column holds: those of the path, of `set`, and of the names of columns."""
    added: Mapping[str, Cells] = {}
    """The columns that reshapes made. They hide those of the files."""
    gaps: Cells | None = None
    """For each row, None, or a sentence that says why a reshape found no cells for it."""

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.rows.size if self.origins is None else len(self.origins)

    @property
    def files(self) -> Indices:
        """The index of each row's file."""
        return self.rows.file_of_row if self.origins is None else self.rows.file_of_row[self.origins]

    def column(self, name: str) -> Cells:
        """Returns a column by the name that the files have for it."""
        if name in self.added:
            return self.added[name]
        cells = self.rows.column(name)
        return cells if self.origins is None else picked(cells, self.origins)

    def any_column(self, name: str) -> Cells | None:
        """Returns a column of some logs that need not be a wanted one, or None if no row has it."""
        cells = self.rows.any_column(name)
        return cells if cells is None or self.origins is None else picked(cells, self.origins)

    def kinds(self) -> Coded:
        """Returns the kind of each row of some logs."""
        return coded(self.rows.kinds if self.origins is None else picked(self.rows.kinds, self.origins))

    def cells(self, name: str) -> Cells:
        """Returns a factor or a column by the name that the protocol has for it."""
        return self.levels[name] if name in self.levels else self.column(self.source.column_of(name))

    def place(self, row: int) -> str:
        """Says where a row comes from."""
        return self.rows.place(self._origin(row))

    def as_object(self, row: int) -> Mapping[str, Any]:
        """Returns the row that one comes from, with the keys that its file gave it."""
        return self.rows.as_object(self._origin(row))

    def gap(self, row: int) -> str:
        """Says why a row may lack cells, with a space after it. Mostly there is nothing to say."""
        return "" if self.gaps is None or self.gaps[row] is None else f"{self.gaps[row]} "

    def _origin(self, row: int) -> int:
        return row if self.origins is None else int(self.origins[row])

    def at(self, rows: Indices) -> Sheet:
        """Returns some rows, each any number of times, and counts nothing. Rows are left out only by `only`."""
        return self._replace(
            origins=rows if self.origins is None else self.origins[rows],
            levels={name: picked(cells, rows) for name, cells in self.levels.items()},
            added={name: picked(cells, rows) for name, cells in self.added.items()},
            gaps=None if self.gaps is None else picked(self.gaps, rows),
        )

    def only(self, chosen: Truths, reason: str) -> Sheet:
        """Returns the chosen rows, and counts the others as left out. This stops a row from leaving in silence."""
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen)
        self.tally[reason] += self.size - len(rows)
        return self.at(rows)

    def with_columns(self, columns: Mapping[str, Cells]) -> Sheet:
        """Returns the sheet with more columns, or with other cells in some."""
        return self._replace(added={**self.added, **columns})
