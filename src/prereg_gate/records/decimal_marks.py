"""Reads decimal commas, and refuses a mark that might instead separate thousands."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import UnreadableRecordError
from .cells import ABSENT

_WITH_COMMA = re.compile(r"\s*[-+\N{MINUS SIGN}]?\d*,\d+(?:[eE][-+]?\d+)?\s*")
_WITH_POINT = re.compile(r"\s*[-+]?\d*\.\d+(?:[eE][-+]?\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[,.]\d{3}\s*")
_COMMA_AMONG_SEMICOLONS = re.compile(r"[;\n]-?\d+,\d+[;\r\n]")


def rewrite_decimal_commas(
    path: str, text: str, separator: str, columns: Mapping[str, list[Any]], place: Callable[[int], str]
) -> None:
    """Rewrites the decimal commas in some columns of a file as points, in place.

    `1,200` may be 1.2 or 1200, and a wrong guess could decide a verdict. So a file counts as having decimal commas
    only if its separator is a semicolon, or if some number can be read in no other way.
    """

    def ambiguous(name: str, row: int, why: str = "") -> UnreadableRecordError:
        return UnreadableRecordError(
            f"{path}, {place(row)}",
            f"`{name}` is {columns[name][row]!r}, where the mark may be decimal or separate thousands{why}",
            "Save the numbers with one kind of decimal mark and no thousands separator.",
        )

    comma_rows = {name: _rows_matching(_WITH_COMMA, ",", cells) for name, cells in columns.items()}
    has_semicolons = separator == ";"
    if not any(comma_rows.values()) and not (has_semicolons and _COMMA_AMONG_SEMICOLONS.search(text)):
        return
    commas_are_decimal = has_semicolons or any(_must_be_decimal(columns[name], comma_rows[name]) for name in columns)
    for name, cells in columns.items():
        commas = comma_rows[name]
        points = _rows_matching(_WITH_POINT, ".", cells)
        if commas and points:
            raise ambiguous(name, commas[0], f", and {place(points[0])} has a decimal point")
        if commas and not commas_are_decimal:
            raise ambiguous(name, commas[0])
        if points and commas_are_decimal and not _must_be_decimal(cells, points):
            raise ambiguous(name, points[0], ", in a file with decimal commas")
        for row in commas:
            cells[row] = cells[row].replace(",", ".")


def _rows_matching(pattern: re.Pattern[str], mark: str, cells: list[Any]) -> list[int]:
    """Returns the rows whose cell matches. A column without the mark is not looked at cell by cell."""
    if ABSENT not in cells and mark not in "".join(cells):
        return []
    return [row for row, cell in enumerate(cells) if cell is not ABSENT and pattern.fullmatch(cell)]


def _must_be_decimal(cells: list[Any], rows: list[int]) -> bool:
    """Whether the mark in any of these rows stands where no thousands separator could."""
    return any(not _MAYBE_THOUSANDS.fullmatch(cells[row]) for row in rows)
