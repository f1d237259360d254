"""CSV and TSV. No dialect is guessed: the header is the first line that has the needed columns."""

from __future__ import annotations

import csv
import io
import math
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ..errors import counted, listed, suggestion
from ..protocol.columns import fold_column_name
from ..protocol.factors import as_number
from .cells import ABSENT, Cells, number_in
from .rows import Sheet, Wanted, as_text, unreadable

SEPARATORS = ",;\t|"
TITLE_ROWS = 1_000
QUICKLY_ABOVE = 20_000  # bytes
BLOCK = 2_000  # rows that are turned into columns at a time
_COMMA = re.compile(r"\s*[-+\N{MINUS SIGN}]?\d*,\d+(?:[eE][-+]?\d+)?\s*")
_POINT = re.compile(r"\s*[-+]?\d*\.\d+(?:[eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[,.]\d{3}\s*")


def find_columns(path: str, header: Sequence[str], names: Collection[str]) -> dict[str, int]:
    """Where each name stands, whatever its letter case and spacing. An exact spelling wins."""
    places: dict[str, list[int]] = {}
    for index, cell in enumerate(header):
        places.setdefault(fold_column_name(cell), []).append(index)
    found = {}
    for name in names:
        near = places.get(fold_column_name(name), [])
        exact = [index for index in near if header[index].strip() == name] or near
        if len(exact) > 1:
            raise unreadable(path, f"the column `{name}` stands twice", "Rename or remove one of them.")
        if exact:
            found[name] = exact[0]
    return found


def lacking(path: str, header: Sequence[str], required: Collection[str]) -> Exception:
    names = [cell.strip()[:40] for cell in header if cell.strip()]
    missing = [name for name in required if fold_column_name(name) not in map(fold_column_name, header)]
    if not missing:
        return unreadable(path, "the file has no header", "Name the columns in the first line.")
    return unreadable(
        path,
        (
            f"there is no column {listed(f'`{name}`' for name in missing)} "
            f"(the nearest header has {listed(names) or 'nothing'})"
        ),
        suggestion(missing[0], names)
        + "Name the columns as the protocol does, separated by commas, semicolons or tabs.",
    )


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace")


def _reader(data: bytes, separator: str) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(_lines(data), delimiter=separator, skipinitialspace=True)


@dataclass(frozen=True)
class _Header:
    row: int
    separator: str
    cells: list[str]


def _header(path: str, data: bytes, required: Collection[str]) -> _Header:
    needed, nearest, most = {fold_column_name(name) for name in required}, list[str](), (-1, 0)
    separators = [separator for separator in SEPARATORS if separator.encode() in data] or [","]
    readers = [_reader(data, separator) for separator in separators]
    for row in range(TITLE_ROWS):
        lines = [(next(reader, None), separator) for reader, separator in zip(readers, separators, strict=True)]
        for cells, separator in sorted(((c, s) for c, s in lines if c), key=lambda line: -len(line[0])):
            cells = [cells[0].removeprefix("#"), *cells[1:]] if fold_column_name(cells[0]) not in needed else cells
            has = len(needed & set(map(fold_column_name, cells)))
            if has == len(needed):
                return _Header(row, separator if len(cells) > 1 else "\t", cells)
            if (has, len(cells) > 1) > most:
                nearest, most = cells, (has, len(cells) > 1)
        if all(cells is None for cells, _ in lines):
            break
    raise lacking(path, nearest, required)


class _Body:
    """The rows under a header, less those that are empty, comments, or the header again."""

    def __init__(self, path: str, data: bytes, text: str, header: _Header) -> None:
        self.path, self.data, self.text, self.header = path, data, text, header
        self.width, self.title = len(header.cells), header.cells[-1]

    def reader(self) -> Any:
        reader = _reader(self.data, self.header.separator)
        next(islice(reader, self.header.row, None))
        return reader

    def _is_data(self, cells: list[str]) -> bool:
        if not "".join(cells).strip():
            return False
        if cells[0].startswith(("#", "```")) and (len(cells) != self.width or not "".join(cells[1:]).strip()):
            return False
        return [cell.lstrip("\N{ZERO WIDTH NO-BREAK SPACE}#") for cell in cells] != self.header.cells

    @cached_property
    def _least_width(self) -> int:
        """A row may leave off trailing text. If it lacks a number, nobody can say which one."""
        full = (cells for cells in islice(filter(self._is_data, self.reader()), BLOCK) if len(cells) >= self.width)
        return max(
            (
                at + 1
                for cells in full
                for at, cell in enumerate(cells)
                if as_number(cell.strip().replace(",", ".")) is not None
            ),
            default=0,
        )

    def _fitted(self, cells: list[Any], row: int) -> list[Any]:
        if "".join(cells[self.width :]).strip() or (len(cells) < self.width and len(cells) < self._least_width):
            raise unreadable(
                f"{self.path}, {self.place(row)}",
                f"the row has {counted(len(cells), 'cell')} and the header has {self.width}",
                "Give every row a cell for each column, even an empty one, and put quotes around a cell that holds the "
                "separator. Remove a row that is not a result.",
            )
        return cells[: self.width] + [ABSENT] * (self.width - len(cells))

    def blocks(self) -> Iterator[list[tuple[Any, ...]]]:
        """The columns of a block of rows at a time. Only a block with an odd row is looked at row by row."""
        reader, done = self.reader(), 0
        while block := list(islice(reader, BLOCK)):
            columns = list(zip(*block, strict=False)) if set(map(len, block)) == {self.width} else []
            if not columns or "" in columns[-1] or self.title in columns[-1] or any(map(str.isspace, columns[-1])):
                block = [self._fitted(cells, done + at) for at, cells in enumerate(filter(self._is_data, block))]
                columns = list(zip(*block, strict=True))
            if block:
                yield columns
            done += len(block)

    def place(self, row: int) -> str:
        reader = self.reader()
        next(islice(filter(self._is_data, reader), row, None))
        return f"line {reader.line_num}"


def _matching(pattern: re.Pattern[str], mark: str, cells: list[Any]) -> list[int]:
    if ABSENT not in cells and mark not in "".join(cells):
        return []
    return [row for row, cell in enumerate(cells) if cell is not ABSENT and pattern.fullmatch(cell)]


def _decimal_points(body: _Body, columns: dict[str, list[Any]]) -> None:
    """Rewrites decimal commas as points, and refuses a mark that might instead separate thousands."""

    def ambiguous(name: str, row: int, why: str) -> Exception:
        return unreadable(
            f"{body.path}, {body.place(row)}",
            f"`{name}` is {columns[name][row]!r}, where the mark may be decimal or separate thousands{why}",
            "Save the numbers with one kind of decimal mark and no thousands separator.",
        )

    def plainly_decimal(name: str, rows: list[int]) -> bool:
        return any(not _THOUSANDS.fullmatch(columns[name][row]) for row in rows)

    commas = {name: _matching(_COMMA, ",", cells) for name, cells in columns.items()}
    semicolons = body.header.separator == ";"
    if not any(commas.values()) and not (semicolons and re.search(r"[;\n]-?\d+,\d+[;\r\n]", body.text)):
        return
    decimal = semicolons or any(plainly_decimal(name, rows) for name, rows in commas.items())
    for name, rows in commas.items():
        points = _matching(_POINT, ".", columns[name])
        if rows and (points or not decimal):
            raise ambiguous(name, rows[0], f", and {body.place(points[0])} has a decimal point" if points else "")
        if points and decimal and not plainly_decimal(name, points):
            raise ambiguous(name, points[0], ", in a file with decimal commas")
        for row in rows:
            columns[name][row] = columns[name][row].replace(",", ".")


def _typed(cell: Any) -> Any:
    """A cell as JSON would hold it, for a schema."""
    if cell is not ABSENT and cell.strip().casefold() in ("true", "false"):
        return cell.strip().casefold() == "true"
    number = math.nan if cell is ABSENT else None if cell.strip().casefold() in ("yes", "no") else number_in(cell)
    return cell if number is None else number


def _regular(body: _Body, places: dict[str, int], numeric: Collection[str]) -> dict[str, Cells] | None:
    """The columns, if numpy's reader takes every row as it stands. It is several times faster, and refuses the rest."""
    reader, kinds = body.reader(), {at: "f8" for name, at in places.items() if name in numeric}
    kinds |= {at: "O" for name, at in places.items() if name not in numeric}
    if "f8" not in kinds.values() or ' "' in body.text or (body.header.separator == ";" and "," in body.text):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            table = np.loadtxt(
                _lines(body.data),
                dtype=[(str(at), kinds.get(at, "U1")) for at in range(body.width)],
                delimiter=body.header.separator,
                skiprows=reader.line_num,
                comments=None,
                quotechar='"',
                ndmin=1,
            )
    except (ValueError, UserWarning):
        return None
    return {name: table[str(at)] if kinds[at] == "f8" else table[str(at)].tolist() for name, at in places.items()}


def _irregular(body: _Body, places: dict[str, int]) -> dict[str, Cells]:
    columns: dict[str, list[Any]] = {name: [] for name in places}
    for block in body.blocks():
        for name, at in places.items():
            columns[name] += block[at]
    return dict(columns)


def read_table(path: str, data: bytes, rows: str | None, wanted: Wanted) -> Sheet:
    text = as_text(path, data)
    if not text or text.isspace():
        return Sheet(0, str)
    try:
        header = _header(path, data, wanted.required)
        places = find_columns(path, header.cells, [*wanted.names, *(wanted.whole or ())]) or {"": 0}
        if wanted.whole is not None:
            places |= {
                cell.strip(): at for at, cell in enumerate(header.cells) if cell.strip() and at not in places.values()
            }
        body = _Body(path, data, text, header)
        quickly = len(data) > QUICKLY_ABOVE and wanted.whole is None
        tries = (_regular(body, places, numeric) for numeric in (wanted.numeric, wanted.filled) if quickly)
        columns = next(filter(None, tries), None) or _irregular(body, places)
    except csv.Error as error:
        raise unreadable(path, f"this is not a table: {error}", "Check its quotation marks.") from None
    if "," in text and (header.separator != "," or '"' in text):
        texts = {
            name: cells for name, cells in columns.items() if isinstance(cells, list) and name not in wanted.textual
        }
        _decimal_points(body, texts)
    size = len(next(iter(columns.values())))
    whole = [] if wanted.whole is None else zip(*(map(_typed, cells) for cells in columns.values()), strict=True)
    absent = {name: [ABSENT] * size for name in wanted.optional if name not in columns}
    return Sheet(size, body.place, [dict(zip(columns, row, strict=True)) for row in whole], {**columns, **absent})
