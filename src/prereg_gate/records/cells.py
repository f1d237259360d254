"""Turns a column of cells, as files hold them, into an array of values or of level indices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from ..language.needs import Need
from ..language.values import Value
from ..protocol.factors import EXACT_IN_FLOAT, Finder, as_number
from ..stats.ties import Floats, Indices

Cells = Sequence[Any] | Floats
ABSENT: Any = object()
"""The cell of a row that does not have the key."""
NOT_UTF8 = "\N{REPLACEMENT CHARACTER}"
"""What stands in a cell for bytes that are not UTF-8."""

_UNKNOWN = {
    *("", "na", "n/a", "#n/a", "<na>", "null", "none", "#div/0!", "#num!"),
    *("nan", "inf", "infinity", "∞"),
    *("+nan", "+inf", "+infinity", "+∞"),
    *("-nan", "-inf", "-infinity", "-∞"),
}
_BLANKS = {"": "nan", "NA": "nan"}  # the usual ways to write unknown, which must not slow a column down
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


class CellError(Exception):
    """The cell at `index` cannot be used. `problem` follows the column's name, as in "is missing"."""

    def __init__(self, index: int, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.index = index
        self.problem = problem
        self.remedy = remedy


def plain(cell: Any) -> Any:
    """Returns a numpy or pandas scalar as the Python value that it prints as."""
    if isinstance(cell, np.floating | Decimal):
        return float(str(cell))
    if isinstance(cell, np.generic):
        return cell.item()
    return None if type(cell).__name__ == "NAType" else cell


def take(cells: Cells, rows: Indices) -> Cells:
    """Returns the cells of some rows, which must be distinct and in rising order."""
    if len(rows) == len(cells):
        return cells
    if isinstance(cells, np.ndarray):
        return cells[rows]
    return [cells[row] for row in rows.tolist()]


def number_in(cell: Any) -> float | None:
    """Returns the number in a cell, NaN if it is unknown, and None if it holds something else."""
    if cell is None:
        return math.nan
    if isinstance(cell, str):
        word = _fold_word(cell).replace("\N{MINUS SIGN}", "-")
        if word in _UNKNOWN:
            return math.nan
        cell = _TRUTHS.get(word, as_number(word))
    if not isinstance(cell, int | float):
        return None
    return float(cell) if abs(cell) < 2**1023 else math.nan


def _fold_word(word: str) -> str:
    """Returns a cell's text without letter case, and with full-width digits and letters as ordinary ones."""
    if not word.isascii():
        word = word.translate(_FULL_WIDTH)
    return word.strip().casefold()


def _plain_numbers(cells: Cells) -> Floats | None:
    """Converts a column at C speed if every cell is a plain number or spells one, as is usual. Else returns None."""
    if isinstance(cells, np.ndarray):
        return cells
    with suppress(TypeError, ValueError, OverflowError):
        kinds = set(map(type, cells))
        if kinds <= {float, int, bool, type(None)}:
            return np.fromiter(cells, float, len(cells))
        # Python would read "1_000" as a number, which no other program means by it.
        if kinds == {str} and "_" not in "".join(cells):
            texts: Iterable[Any] = map(_BLANKS.get, cells, cells)
            return np.fromiter(map(float, texts), float, len(cells))
    return None


def to_value(cells: Cells, need: Need) -> Value:
    """Converts a metric's cells to what the rules need of it, or raises CellError for the first that will not do."""
    numbers = _plain_numbers(cells) if need.number else None
    value = _convert_distinct_cells(cells, need) if numbers is None else Value.exact(numbers)
    if need.truth:
        # Stops a 2 or a 0.5 from counting as true.
        neither = (value.data != 0) & (value.data != 1) & ~value.unknown
        if neither.any():
            index = int(neither.argmax())
            problem = f"is {plain(cells[index])!r}, and a rule needs true or false there"
            raise CellError(index, problem, "Write true, false, 1 or 0.")
    return value


def _convert_distinct_cells(cells: Cells, need: Need) -> Value:
    """Converts each distinct text only once, since a long column of text has few."""
    if not set(map(type, cells)) <= {str, type(None)}:
        return _convert_cells(cells, need)
    distinct = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    which = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells))
    try:
        return _convert_cells(list(distinct), need).map(lambda array: array[which])
    except CellError as error:
        first_row = int((which == error.index).argmax())
        raise CellError(first_row, error.problem, error.remedy) from None


def _convert_cells(cells: Cells, need: Need) -> Value:
    numbers = np.empty(len(cells))
    texts = None if need.number else np.full(len(cells), None)
    spellings = {_fold_word(word): word for word in sorted(need.spellings)}
    for index, raw_cell in enumerate(cells):
        cell = plain(raw_cell)
        number = number_in(cell)
        if texts is not None and isinstance(cell, str) and NOT_UTF8 not in cell:
            texts[index] = _text_in(cell, need, spellings)
        elif number is None:
            raise _unusable(index, cell)
        numbers[index] = math.nan if number is None else number
    return Value.exact(numbers, texts)


def _text_in(cell: str, need: Need, spellings: Mapping[str, str]) -> str | None:
    """Returns a cell's text, spelt as the rules spell it if they compare with it; or None if it is unknown."""
    word = cell.strip()
    if word in need.spellings:
        return word
    otherwise = None if word.casefold() in _UNKNOWN else word
    return spellings.get(_fold_word(word), otherwise)


def _unusable(index: int, cell: Any) -> CellError:
    if cell is ABSENT:
        return CellError(index, "is missing", "Add it. If it has no value, write null or NA.")
    if isinstance(cell, str) and NOT_UTF8 in cell:
        return CellError(index, "is not UTF-8 text", "Save the file as UTF-8.")
    return CellError(
        index,
        f"is {repr(cell)[:60]}, which is not a number",
        "Write a plain number, with no unit, % or thousands separator; or NA if it is unknown.",
    )


def to_indices(cells: Cells, find: Finder) -> Indices:
    """Returns, for each of a factor's cells, the index of the level that it spells, or -1."""
    levels = find.levels
    if isinstance(levels, range) and max(-levels.start, levels.stop) < EXACT_IN_FLOAT:
        numbers = _plain_numbers(cells)
        if numbers is not None:
            is_level = (numbers >= levels.start) & (numbers < levels.stop) & (numbers == np.floor(numbers))
            return np.where(is_level, numbers - levels.start, -1).astype(np.intp)
    if isinstance(cells, np.ndarray):
        distinct, which = np.unique(cells, return_inverse=True)
        return np.array([find(cell) for cell in distinct.tolist()], dtype=np.intp)[which]
    try:
        index_of = {cell: find(plain(cell)) for cell in set(cells)}
    except TypeError:  # a list or an object, which is no level
        return np.array([find(plain(cell)) for cell in cells], dtype=np.intp)
    return np.fromiter(map(index_of.__getitem__, cells), np.intp, len(cells))


def to_cells(value: Value) -> list[Any]:
    """Returns the cells that `to_value` turns into `value` again, with NaN for unknown."""
    numbers = value.data.ravel().tolist()
    if value.text is None:
        return list(numbers)
    return [number if word is None else word for number, word in zip(numbers, value.text.ravel(), strict=True)]
