"""Reads CSV and TSV. No dialect is guessed: the header is the first line that has the needed columns."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from ..errors import UnreadableRecordError
from ..protocol.columns import fold_column_name
from ..protocol.factors import has_only_numbers
from .cells import as_json_value, holds_value
from .column import Cells, Coded, coded, picked
from .decimal_marks import (
    has_commas_in_numbers,
    may_have_thousands_points,
    refuse_thousands_points,
    rewrite_decimal_commas,
)
from .files import FileRows, Wanted, as_text
from .headers import find_columns, lacking_in, missing_columns
from .splitting import Body, Header, csv_reader
from .table_rows import data_rows

SEPARATORS = ",;\t|"
TITLE_ROWS = 1_000  # that may stand above the header
_SAMPLED_ROWS = 50  # that show whether a table has row names


def read_delimited(path: str, data: bytes, wanted: Wanted) -> FileRows:
    """Reads the wanted columns of a table."""
    data = as_text(path, data).encode()
    if not data or data.isspace():
        return FileRows(0, str)
    try:
        header = _with_row_names(data, _find_header(path, data, wanted))
        indices = _column_indices(path, header, wanted)
        blanks = [""] if wanted.is_log else ["", "NA"]
        body = Body(path, data, header, set(indices.values()), _numeric(header, indices, wanted), blanks)
        rows, header_rows = data_rows(body, indices, wanted)
    except csv.Error as error:
        raise UnreadableRecordError(path, f"this is not a table: {error}", "Check its quotation marks.") from None

    def data_column(index: int, is_text: bool = False) -> Cells:
        cells: Cells = body.numbers[index] if index in body.numbers and not is_text else body.column(index)
        return cells if len(rows) == body.size else picked(cells, rows)

    columns = {name: data_column(index) for name, index in indices.items()}
    line_of = body.line_numbers

    def place(row: int) -> str:
        return f"line {line_of[rows[row]]}"

    textual = [name for name, find in wanted.factors.items() if not has_only_numbers(find.levels[:1])]
    names = [name for name in columns if name not in textual]

    def as_texts() -> dict[str, Coded]:
        return {name: coded(data_column(indices[name], is_text=True)) for name in names}

    if may_have_thousands_points(data, header.separator):
        refuse_thousands_points(path, as_texts(), place)
    # Between commas, only a cell in quotation marks can hold one.
    if b"," in data and (header.separator != "," or b'"' in data):
        texts = [coded(columns[name]) for name in names if indices[name] not in body.numbers]
        if has_commas_in_numbers(data, header.separator, texts):
            columns |= rewrite_decimal_commas(path, header.separator, as_texts(), place)
    objects = [] if wanted.schema_names is None else _as_objects(columns)
    names_of_log = map(fold_column_name, header.cells if wanted.is_log else ())
    every_column = {name: partial(data_column, index) for index, name in enumerate(names_of_log)}
    return FileRows(len(rows), place, objects, columns, header_rows, every_column)


def has_header(data: bytes, wanted: Wanted) -> bool:
    """Whether some UTF-8 text has a row with the required columns."""
    return any(not lacking_in(header.cells, wanted) for header in _possible_headers(data))


def _possible_headers(data: bytes) -> Iterator[Header]:
    """Yields each of the first rows as each separator splits it, the split with the most cells first."""
    separators = [separator for separator in SEPARATORS if separator.encode() in data] or [","]
    # R's write.table puts spaces between names in quotation marks. Anywhere else, a space is part of a name.
    if data.startswith(b'"') and b'" "' in data:
        separators.append(" ")
    readers = {separator: csv_reader(data, separator) for separator in separators}
    for _ in range(TITLE_ROWS):
        splits = {separator: next(reader, None) for separator, reader in readers.items()}
        if all(cells is None for cells in splits.values()):
            return
        headers = [Header(readers[mark].line_num, mark, cells) for mark, cells in splits.items() if cells]
        yield from sorted(headers, key=lambda header: -len(header.cells))


def _find_header(path: str, data: bytes, wanted: Wanted) -> Header:
    """Returns the first row that has all the required columns. Failing that, the error names the nearest."""
    needed = set(map(fold_column_name, wanted.required))
    nearest: list[str] = []
    nearest_score = (-math.inf, False)
    for header in _possible_headers(data):
        cells = header.cells
        if fold_column_name(cells[0]) not in needed:
            cells[0] = cells[0].removeprefix("#")  # numpy writes its header as a comment
        lacking = lacking_in(cells, wanted)
        is_split = len(cells) > 1
        if not lacking:
            # In a table of one column, a comma is a decimal mark and must not split the cell.
            return header if is_split else header._replace(separator="\t")
        if (-len(lacking), is_split) > nearest_score:
            nearest = cells
            nearest_score = (-len(lacking), is_split)
    raise missing_columns(path, nearest, wanted)


def _with_row_names(data: bytes, header: Header) -> Header:
    """Returns the header with an unnamed first column, if every row starts with a name that it lacks, as in R."""
    body = header.body_of(data, _SAMPLED_ROWS)
    reader = filter(None, csv_reader(body, header.separator))
    rows = list(islice(reader, 1))
    if not rows or len(rows[0]) != len(header.cells) + 1:
        return header
    rows += reader
    if any(len(cells) != len(header.cells) + 1 for cells in rows) or not any(cells[-1].strip() for cells in rows):
        return header
    # Stops a decimal comma in every row from being taken for this: R quotes its row names, or counts them from 1.
    are_quoted = data.startswith(b'"') and all(line.startswith(b'"') for line in body.splitlines())
    are_counted = all(cells[0] == str(number) for number, cells in enumerate(rows, 1))
    could_be_decimal_commas = header.separator == "," and b"." not in body
    if are_quoted or (are_counted and not could_be_decimal_commas):
        return header._replace(cells=["", *header.cells])
    return header


def _column_indices(path: str, header: Header, wanted: Wanted) -> dict[str, int]:
    """Returns the index of each column to read. There is always one, so that the rows can be counted."""
    indices = find_columns(path, header.cells, wanted) or {"": 0}
    if wanted.schema_names is not None:
        named = set(indices.values())
        for index, cell in enumerate(header.cells):
            if cell.strip() and index not in named:
                indices[cell.strip()] = index
    return indices


def _numeric(header: Header, indices: Mapping[str, int], wanted: Wanted) -> set[int]:
    """Returns the columns whose text need not be kept. If a name is a number, only text can show the header again."""
    if any(map(holds_value, header.cells)):
        return set()
    return set(indices.values()) - {index for name, index in indices.items() if name not in wanted.only_numeric}


def _as_objects(columns: Mapping[str, Cells]) -> list[dict[str, Any]]:
    """Returns the rows as JSON would hold them, for a schema."""
    typed_columns = [map(as_json_value, cells) for cells in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*typed_columns, strict=True)]
