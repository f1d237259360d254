"""Reads decimal commas, and refuses a mark that might instead separate thousands."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..errors import UnreadableRecordError
from .column import ABSENT, Coded

_WITH_COMMA = re.compile(r"\s*[-+\N{MINUS SIGN}]?\d*,\d+(?:[eE][-+]?\d+)?\s*")
_WITH_POINT = re.compile(r"\s*[-+]?\d*\.\d+(?:[eE][-+]?\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[,.]\d{3}\s*")
_HUNDREDS = re.compile(r"\s*[-+]?[1-9]\d\d\s*")
_THOUSANDS_POINT = re.compile(rb"\.\d{3}(?!\d)")
_COMMA_AMONG_SEMICOLONS = re.compile(rb"[;\n]-?\d+,\d+[;\n]")


def has_commas_in_numbers(data: bytes, separator: str, columns: Iterable[Coded]) -> bool:
    """Whether a number has a comma in one of these columns, or between semicolons anywhere in the file."""
    if any(_matching(_WITH_COMMA, ",", column.distinct) for column in columns):
        return True
    return separator == ";" and _COMMA_AMONG_SEMICOLONS.search(data) is not None


def rewrite_decimal_commas(
    path: str, separator: str, columns: Mapping[str, Coded], place: Callable[[int], str]
) -> dict[str, Coded]:
    """Returns the columns of a file that has commas in numbers, with points in their place.

    `1,200` may be 1.2 or 1200, and a wrong guess could decide a verdict. So a file counts as having decimal commas
    only if its separator is a semicolon, or if some number can be read in no other way.
    """

    def place_of(name: str, index: int) -> str:
        return place(columns[name].first_row_with(index))

    def ambiguous(name: str, index: int, why: str = "") -> UnreadableRecordError:
        return _ambiguous(f"{path}, {place_of(name, index)}", name, columns[name].distinct[index], why)

    with_commas = {name: _matching(_WITH_COMMA, ",", column.distinct) for name, column in columns.items()}
    has_semicolons = separator == ";"
    are_decimal = has_semicolons or any(_must_be_decimal(columns[name].distinct, with_commas[name]) for name in columns)
    rewritten = {}
    for name, column in columns.items():
        cells = list(column.distinct)
        commas = with_commas[name]
        points = _matching(_WITH_POINT, ".", cells)
        if commas and points:
            raise ambiguous(name, commas[0], f", and {place_of(name, points[0])} has a decimal point")
        if commas and not are_decimal:
            raise ambiguous(name, commas[0])
        if points and are_decimal and not _must_be_decimal(cells, points):
            raise ambiguous(name, points[0], ", in a file with decimal commas")
        for index in commas:
            cells[index] = cells[index].replace(",", ".")
        rewritten[name] = Coded(cells, column.which)
    return rewritten


def may_have_thousands_points(data: bytes, separator: str) -> bool:
    """Whether a file is from a land of decimal commas, to judge by its separator, and has a number such as 1.200."""
    return separator == ";" and _THOUSANDS_POINT.search(data) is not None


def refuse_thousands_points(path: str, columns: Mapping[str, Coded], place: Callable[[int], str]) -> None:
    """Refuses a column such as 950 and 1.200. Stops: a time of 1200 being judged as 1.2."""
    for name, column in columns.items():
        points = _matching(_WITH_POINT, ".", column.distinct)
        hundreds = _matching(_HUNDREDS, "", column.distinct)
        if points and hundreds and not _must_be_decimal(column.distinct, points):
            where = f"{path}, {place(column.first_row_with(points[0]))}"
            raise _ambiguous(where, name, column.distinct[points[0]], f", beside {column.distinct[hundreds[0]]}")


def _ambiguous(where: str, name: str, cell: str, why: str) -> UnreadableRecordError:
    return UnreadableRecordError(
        where,
        f"`{name}` is {cell!r}, where the mark may be decimal or separate thousands{why}",
        "Save the numbers with one kind of decimal mark and no thousands separator.",
    )


def _matching(pattern: re.Pattern[str], mark: str, cells: list[Any]) -> list[int]:
    """Returns the index of each cell that matches. A column without the mark is not looked at cell by cell."""
    if ABSENT not in cells and mark not in "".join(cells):
        return []
    return [index for index, cell in enumerate(cells) if cell is not ABSENT and pattern.fullmatch(cell)]


def _must_be_decimal(cells: list[Any], indices: list[int]) -> bool:
    """Whether the mark in any of these cells stands where no thousands separator could."""
    return any(not _MAYBE_THOUSANDS.fullmatch(cells[index]) for index in indices)
