"""Rows from any number of files, held as columns. Each row can say where it came from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from ..errors import UnreadableRecordError
from ..stats.ties import Indices
from .cells import Cells
from .objects import Columns


class Wanted(NamedTuple):
    """The columns that a reader is to take from a file."""

    required: Collection[str]
    optional: Collection[str]
    textual: Collection[str] = ()
    """Columns in which a comma is never a decimal mark."""
    numeric: Collection[str] = ()
    """Columns of which only the numbers matter, not their spelling."""
    numeric_factors: Collection[str] = ()
    """Those of them that hold factors, and so have a number in every row that is data."""
    schema_names: Collection[str] | None = None
    """With a record schema, the names that it knows. Each row is then also wanted whole."""

    @property
    def names(self) -> list[str]:
        """The required and the optional columns."""
        return [*self.required, *self.optional]


class Sheet(NamedTuple):
    """The rows of one file: as columns, as objects, or (a table under a schema) as both."""

    size: int
    place: Callable[[int], str]
    """Gives a row's place in the file, such as "line 7"."""
    objects: Sequence[Mapping[str, Any]] = ()
    columns: Mapping[str, Cells] | None = None


class Rows:
    """The sheets of several files, one after the other. `names` are the columns that will be asked for."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self.starts: list[int] = []
        """The first row of each file."""
        self.paths: list[str] = []
        self.sheets: list[Sheet] = []
        self.size = 0

    def add(self, path: str, sheet: Sheet) -> None:
        """Appends a file's rows. All files are added before any column is asked for."""
        self.paths.append(path)
        self.sheets.append(sheet)
        self.starts.append(self.size)
        self.size += sheet.size

    @cached_property
    def _blocks(self) -> list[Mapping[str, Cells]]:
        """The columns, in blocks of rows. Neighbouring files of objects make one block, which is far faster."""
        blocks: list[Mapping[str, Cells]] = []
        for has_only_objects, sheets in groupby(self.sheets, lambda sheet: sheet.columns is None):
            if has_only_objects:
                objects = list(chain.from_iterable(sheet.objects for sheet in sheets))
                blocks.append(Columns(objects, self._names))
            else:
                blocks.extend(sheet.columns or {} for sheet in sheets)
        return blocks

    def column(self, name: str) -> Cells:
        """Returns one cell for each row."""
        pieces = [block[name] for block in self._blocks]
        if len(pieces) == 1:
            return pieces[0]
        if all(isinstance(piece, np.ndarray) for piece in pieces):
            return np.concatenate(pieces)
        return list(chain.from_iterable(pieces))

    def files_of(self, rows: Indices) -> list[int]:
        """Returns the index of each file that holds any of the rows."""
        file_of_row = np.searchsorted(self.starts, rows, side="right") - 1
        return list(np.flatnonzero(np.bincount(file_of_row)).tolist())

    def place(self, row: int) -> str:
        """Says where a row is, as in "results.csv, line 7"."""
        file, row_in_file = self._locate(row)
        return place_in(self.paths[file], self.sheets[file].place(row_in_file))

    def as_object(self, row: int) -> Mapping[str, Any]:
        """Returns a row with all its keys. That of a table is empty, unless a schema wanted it."""
        file, row_in_file = self._locate(row)
        objects = self.sheets[file].objects
        return objects[row_in_file] if objects else {}

    def _locate(self, row: int) -> tuple[int, int]:
        file = bisect_right(self.starts, row) - 1
        return file, row - self.starts[file]


def place_in(path: str, place: str) -> str:
    """Joins a file's path and a place inside it, which is "" in a file of one row."""
    return f"{path}, {place}" if place else path


def as_text(path: str, data: bytes) -> str:
    """Decodes a file. Bytes that are not UTF-8 matter only in a cell that a rule uses, and are refused there."""
    text = data.decode("utf-8-sig", "replace")
    if "\0" in text:
        remedy = "Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
        raise UnreadableRecordError(path, "the file is not UTF-8 text", remedy)
    return text
