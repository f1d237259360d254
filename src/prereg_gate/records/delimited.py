"""Reads CSV and TSV. No dialect is guessed: the header is the first line that has the needed columns."""

from __future__ import annotations

import csv
import io
import math
import warnings
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..errors import UnreadableRecordError, counted
from ..protocol.columns import fold_column_name
from ..protocol.factors import as_number
from .cells import ABSENT, Cells, number_in
from .decimal_marks import rewrite_decimal_commas
from .headers import find_columns, missing_columns
from .rows import Sheet, Wanted, as_text

SEPARATORS = ",;\t|"
TITLE_ROWS = 1_000  # that may stand above the header
QUICKLY_ABOVE = 20_000  # bytes, from which numpy's reader is tried
BLOCK = 2_000  # rows that are turned into columns at a time


def read_delimited(path: str, data: bytes, wanted: Wanted) -> Sheet:
    """Reads the wanted columns of a table."""
    text = as_text(path, data)
    if not text or text.isspace():
        return Sheet(0, str)
    try:
        header = _find_header(path, data, wanted.required)
        body = _Body(path, data, text, header)
        columns = _read_columns(body, _column_indices(path, header, wanted), wanted)
    except csv.Error as error:
        raise UnreadableRecordError(path, f"this is not a table: {error}", "Check its quotation marks.") from None
    # Between commas, only a cell in quotation marks can hold one.
    if "," in text and (header.separator != "," or '"' in text):
        may_be_numbers = {}
        for name, cells in columns.items():
            if isinstance(cells, list) and name not in wanted.textual:
                may_be_numbers[name] = cells
        rewrite_decimal_commas(path, text, header.separator, may_be_numbers, body.place)
    size = len(next(iter(columns.values())))
    objects = [] if wanted.schema_names is None else _as_objects(columns)
    absent = {name: [ABSENT] * size for name in wanted.optional if name not in columns}
    return Sheet(size, body.place, objects, {**columns, **absent})


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace")


def _csv_reader(data: bytes, separator: str) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(_lines(data), delimiter=separator, skipinitialspace=True)


class _Header(NamedTuple):
    row: int
    separator: str
    cells: list[str]


def _possible_headers(data: bytes) -> Iterator[_Header]:
    """Yields each of the first rows as each separator splits it, the split with the most cells first."""
    separators = [separator for separator in SEPARATORS if separator.encode() in data] or [","]
    readers = {separator: _csv_reader(data, separator) for separator in separators}
    for row in range(TITLE_ROWS):
        splits = {separator: next(reader, None) for separator, reader in readers.items()}
        if all(cells is None for cells in splits.values()):
            return
        headers = [_Header(row, separator, cells) for separator, cells in splits.items() if cells]
        yield from sorted(headers, key=lambda header: -len(header.cells))


def _find_header(path: str, data: bytes, required: Collection[str]) -> _Header:
    """Returns the first row that has all the required columns. Failing that, the error names the nearest."""
    needed = set(map(fold_column_name, required))
    nearest: list[str] = []
    nearest_score = (-1, False)
    for row, separator, cells in _possible_headers(data):
        if fold_column_name(cells[0]) not in needed:
            cells[0] = cells[0].removeprefix("#")  # numpy writes its header as a comment
        matches = len(needed.intersection(map(fold_column_name, cells)))
        is_split = len(cells) > 1
        if matches == len(needed):
            # In a table of one column, a comma is a decimal mark and must not split the cell.
            return _Header(row, separator if is_split else "\t", cells)
        if (matches, is_split) > nearest_score:
            nearest = cells
            nearest_score = (matches, is_split)
    raise missing_columns(path, nearest, required)


def _column_indices(path: str, header: _Header, wanted: Wanted) -> dict[str, int]:
    """Returns the index of each column to read. There is always one, so that the rows can be counted."""
    indices = find_columns(path, header.cells, [*wanted.names, *(wanted.schema_names or ())]) or {"": 0}
    if wanted.schema_names is not None:
        named = set(indices.values())
        for index, cell in enumerate(header.cells):
            if cell.strip() and index not in named:
                indices[cell.strip()] = index
    return indices


class _Body:
    """The rows under a header, less those that are empty, comments, or the header again."""

    def __init__(self, path: str, data: bytes, text: str, header: _Header) -> None:
        self.path = path
        self.data = data
        self.text = text
        self.header = header
        self.width = len(header.cells)

    def reader(self) -> Any:
        """Returns a new CSV reader that stands just after the header."""
        reader = _csv_reader(self.data, self.header.separator)
        next(islice(reader, self.header.row, None))
        return reader

    def place(self, row: int) -> str:
        """Says on which line a row ends. It reads the file again, since only an error needs this."""
        reader = self.reader()
        next(islice(filter(self._is_data, reader), row, None))
        return f"line {reader.line_num}"

    def blocks(self) -> Iterator[list[tuple[Any, ...]]]:
        """Yields the columns of a block of rows at a time. Only an irregular block is looked at row by row."""
        reader = self.reader()
        rows_before = 0
        while block := list(islice(reader, BLOCK)):
            columns = self._columns_if_regular(block)
            if columns is None:
                data_rows = enumerate(filter(self._is_data, block), rows_before)
                block = [self._fitted(cells, row) for row, cells in data_rows]
                columns = list(zip(*block, strict=True))
            if block:
                yield columns
            rows_before += len(block)

    def _columns_if_regular(self, block: list[list[str]]) -> list[tuple[Any, ...]] | None:
        """Returns the block's columns if every row is full and is data. Its last cell shows a row that may not be."""
        if set(map(len, block)) != {self.width}:
            return None
        columns = list(zip(*block, strict=False))
        last = columns[-1]
        if "" in last or self.header.cells[-1] in last or any(map(str.isspace, last)):
            return None
        return columns

    def _is_data(self, cells: list[str]) -> bool:
        if not "".join(cells).strip():
            return False
        # A full row that starts with # is data all the same: its first cell may be a level such as "#1".
        if cells[0].startswith(("#", "```")) and (len(cells) != self.width or not "".join(cells[1:]).strip()):
            return False
        return [cell.lstrip("\N{ZERO WIDTH NO-BREAK SPACE}#") for cell in cells] != self.header.cells

    @cached_property
    def _least_width(self) -> int:
        """The cells up to the last column of numbers.

        A row may leave off trailing text. If it lacks a number, nobody can say which one.
        """
        least = 0
        for cells in islice(filter(self._is_data, self.reader()), BLOCK):
            if len(cells) < self.width:
                continue
            for width, cell in enumerate(cells[least:], least + 1):
                if as_number(cell.strip().replace(",", ".")) is not None:
                    least = width
        return least

    def _fitted(self, cells: list[Any], row: int) -> list[Any]:
        """Returns a row with one cell for each column, unless its cells may have slipped out of their columns."""
        is_too_long = "".join(cells[self.width :]).strip()
        is_too_short = len(cells) < self.width and len(cells) < self._least_width
        if is_too_long or is_too_short:
            raise UnreadableRecordError(
                f"{self.path}, {self.place(row)}",
                f"the row has {counted(len(cells), 'cell')} and the header has {self.width}",
                "Give every row a cell for each column, even an empty one, and put quotes around a cell that holds the "
                "separator. Remove a row that is not a result.",
            )
        return cells[: self.width] + [ABSENT] * (self.width - len(cells))


def _read_columns(body: _Body, indices: Mapping[str, int], wanted: Wanted) -> Mapping[str, Cells]:
    """Reads the columns with the fastest reader that takes the file."""
    if len(body.data) > QUICKLY_ABOVE and wanted.schema_names is None:
        # One empty cell of a metric fails the first try. The factors still have a number in every row.
        for numeric in (wanted.numeric, wanted.numeric_factors):
            columns = _read_with_numpy(body, indices, numeric)
            if columns:
                return columns
    return _read_with_csv(body, indices)


def _read_with_numpy(body: _Body, indices: Mapping[str, int], numeric: Collection[str]) -> dict[str, Cells] | None:
    """Returns the columns if numpy's reader, which is several times faster, takes every row as it stands."""
    # A column that is wanted under two names is read as text if either needs that.
    kinds = {index: "f8" for name, index in indices.items() if name in numeric}
    kinds |= {index: "O" for name, index in indices.items() if name not in numeric}
    # Without a column of numbers, numpy would take a comment or a repeated header for data.
    if "f8" not in kinds.values():
        return None
    # It knows neither a space before a quotation mark nor a decimal comma.
    if ' "' in body.text or (body.header.separator == ";" and "," in body.text):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            table = np.loadtxt(
                _lines(body.data),
                dtype=[(str(index), kinds.get(index, "U1")) for index in range(body.width)],
                delimiter=body.header.separator,
                skiprows=body.reader().line_num,
                comments=None,
                quotechar='"',
                ndmin=1,
            )
    except (ValueError, UserWarning):
        return None
    columns: dict[str, Cells] = {}
    for name, index in indices.items():
        cells = table[str(index)]
        columns[name] = cells if kinds[index] == "f8" else cells.tolist()
    return columns


def _read_with_csv(body: _Body, indices: Mapping[str, int]) -> Mapping[str, Cells]:
    columns: dict[str, list[Any]] = {name: [] for name in indices}
    for block in body.blocks():
        for name, index in indices.items():
            columns[name] += block[index]
    return columns


def _as_objects(columns: Mapping[str, Cells]) -> list[dict[str, Any]]:
    """Returns the rows as JSON would hold them, for a schema."""
    typed_columns = [map(_as_json_value, cells) for cells in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*typed_columns, strict=True)]


def _as_json_value(cell: Any) -> Any:
    if cell is ABSENT:
        return math.nan
    word = cell.strip().casefold()
    if word in ("true", "false"):
        return word == "true"
    number = None if word in ("yes", "no") else number_in(cell)
    return cell if number is None else number
