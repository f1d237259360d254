"""Says what a cell means: a number, text, a level or unknown. That never depends on the cells around it."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from ..language.needs import Need
from ..language.values import Value
from ..protocol.factors import EXACT_IN_FLOAT, Finder, as_number, composed, spells_number
from ..stats.ties import Floats, Indices
from .column import ABSENT as ABSENT
from .column import Cells, Coded, Numbers, coded, for_each_row

NOT_UTF8 = "\N{REPLACEMENT CHARACTER}"
"""What stands in a cell for bytes that are not UTF-8."""

_UNKNOWN_AS_TEXT = {
    *("", "na", "n/a", "#n/a", "<na>", "null", "#div/0!", "#num!"),
    *("nan", "inf", "infinity", "∞"),
    *("+nan", "+inf", "+infinity", "+∞"),
    *("-nan", "-inf", "-infinity", "-∞"),
}
_UNKNOWN = {*_UNKNOWN_AS_TEXT, "none"}  # as text, "none" is an ordinary setting or answer
_NAN_WITH_CAUSE = re.compile(r"[-+]?nan\(\w*\)", re.ASCII)  # as C may print it: -nan(ind)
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


def number_in(cell: Any) -> float | None:
    """Returns the number in a cell, NaN if it is unknown, and None if it holds something else."""
    if cell is None:
        return math.nan
    if isinstance(cell, str):
        word = _fold_word(cell).replace("\N{MINUS SIGN}", "-")
        if word in _UNKNOWN or _NAN_WITH_CAUSE.fullmatch(word):
            return math.nan
        if not spells_number(word):
            return _TRUTHS.get(word)
        cell = float(word)
    if not isinstance(cell, int | float):
        return None
    try:
        return float(cell) if math.isfinite(cell) else math.nan
    except OverflowError:
        return math.nan


def holds_value(text: str) -> bool:
    """Whether a table's cell is a known number, with either decimal mark, or true or false."""
    number = number_in(text.replace(",", "."))
    return number is not None and not math.isnan(number)


def as_json_value(cell: Any) -> Any:
    """Returns a table's cell as JSON would hold it, for a schema."""
    if cell is ABSENT:
        return math.nan
    if not isinstance(cell, str):
        return cell
    word = cell.strip().casefold()
    if word in ("true", "false"):
        return word == "true"
    number = None if word in ("yes", "no") else number_in(cell)
    return cell if number is None else number


def key_of(cell: Any) -> Hashable:
    """Returns what makes two cells name the same thing: 7, "7" and "07" do. It is None for a cell that names none."""
    value = plain(cell)
    if isinstance(value, int | float):
        return value if value == value else None
    if value is ABSENT or value is None:
        return None
    text = composed(str(value).strip())
    number = as_number(text)
    if number is not None:
        return number
    return text or None


def _fold_word(word: str) -> str:
    """Returns a cell's text without letter case, and with full-width digits and letters as ordinary ones."""
    if not word.isascii():
        word = composed(word).translate(_FULL_WIDTH)
    return word.strip().casefold()


def _plain_numbers(cells: Sequence[Any] | Numbers) -> Floats | None:
    """Does what `number_in` does at C speed, if every cell is a plain number or spells one. Else returns None."""
    if isinstance(cells, Numbers):
        return cells.values
    with suppress(TypeError, ValueError, OverflowError):
        kinds = set(map(type, cells))
        if kinds <= {float, int, bool, type(None), np.float64, np.int64}:
            return np.fromiter(cells, float, len(cells))
        if kinds != {str}:
            return None
        # Python would also read "1_000" and the digits of other scripts, which no other program means as numbers.
        letters = "".join(cells)
        if letters.isascii() and "_" not in letters:
            texts: Iterable[Any] = map(_BLANKS.get, cells, cells)
            return np.fromiter(map(float, texts), float, len(cells))
    return None


def to_value(cells: Cells, need: Need) -> Value:
    """Converts a metric's cells to what the rules need of it, or raises CellError for the first that will not do."""
    value = _convert_column(cells, need)
    if need.truth:
        # Stops a 2 or a 0.5 from counting as true.
        neither = (value.data != 0) & (value.data != 1) & ~value.unknown
        if neither.any():
            index = int(neither.argmax())
            problem = f"is {plain(cells[index])!r}, and a rule needs true or false there"
            raise CellError(index, problem, "Write true, false, 1 or 0.")
    return value


def is_text(need: Need) -> bool:
    """Whether the rules compare a metric as text, so that its spelling matters."""
    return not need.number and (need.is_text or bool(need.spellings))


def _convert_column(cells: Cells, need: Need) -> Value:
    """Converts each distinct cell only once."""
    if not isinstance(cells, Coded) and not is_text(need):
        value = _plain_value(cells)
        if value is not None:
            return value
    column = coded(cells)
    try:
        return _convert_cells(column.distinct, need).map(lambda array: array[column.which])
    except CellError as error:
        raise CellError(column.first_row_with(error.index), error.problem, error.remedy) from None


def _convert_cells(cells: Sequence[Any], need: Need) -> Value:
    keeps_spelling = is_text(need)
    value = None if keeps_spelling else _plain_value(cells)
    if value is not None:
        return value
    numbers = np.empty(len(cells))
    texts = None if need.number else np.full(len(cells), None)
    spellings = {_fold_word(word): word for word in sorted(need.spellings)}
    for index, raw_cell in enumerate(cells):
        cell = plain(raw_cell)
        number = number_in(cell)
        has_text = isinstance(cell, str) and NOT_UTF8 not in cell and (keeps_spelling or number is None)
        if texts is not None and has_text:
            texts[index] = _text_in(cell, need, spellings)
        elif number is None:
            raise _unusable(index, cell)
        numbers[index] = math.nan if number is None else number
    return Value.exact(numbers, texts)._replace(written_as_truth=any(map(_is_truth, cells)))


def _plain_value(cells: Sequence[Any] | Numbers) -> Value | None:
    numbers = _plain_numbers(cells)
    if numbers is None:
        return None
    could_be_truths = not isinstance(cells, Numbers) and ((numbers == 0) | (numbers == 1)).any()
    return Value.exact(numbers)._replace(written_as_truth=bool(could_be_truths) and bool in set(map(type, cells)))


def _is_truth(cell: Any) -> bool:
    """Whether a cell is written as true or false, and not as 1 or 0."""
    return isinstance(cell, bool | np.bool_) or (isinstance(cell, str) and _fold_word(cell) in _TRUTHS)


def _text_in(cell: str, need: Need, spellings: Mapping[str, str]) -> str | None:
    """Returns a cell's text, spelt as the rules spell it if they compare with it; or None if it is unknown."""
    word = cell.strip()
    if word in need.spellings:
        return word
    otherwise = None if word.casefold() in _UNKNOWN_AS_TEXT else composed(word)
    return spellings.get(_fold_word(word), otherwise)


def _unusable(index: int, cell: Any) -> CellError:
    if cell is ABSENT:
        return CellError(index, "is missing", "Add it. If it has no value, write null or NA.")
    if isinstance(cell, str) and NOT_UTF8 in cell:
        return CellError(index, "is not UTF-8 text", "Save the file as UTF-8.")
    remedy = "Write a plain number, with no unit, % or thousands separator; or NA if it is unknown."
    if isinstance(cell, list | Mapping):
        remedy = (
            'A draft names one entry with `columns`: `{ x = "x.-1" }` is the last, `{ x = "x.mean" }` the one under a '
            'key, and `{ x = "x.{seed}" }` one for each level.'
        )
    return CellError(index, f"is {repr(cell)[:60]}, which is not a number", remedy)


def to_indices(cells: Cells, find: Finder) -> Indices:
    """Returns, for each of a factor's cells, the index of the level that it spells, or -1."""
    levels = find.levels
    if isinstance(levels, range) and max(-levels.start, levels.stop) < EXACT_IN_FLOAT:
        numbers = _plain_numbers(cells.distinct if isinstance(cells, Coded) else cells)
        if numbers is not None:
            is_level = (numbers >= levels.start) & (numbers < levels.stop) & (numbers == np.floor(numbers))
            indices = np.where(is_level, numbers - levels.start, -1).astype(np.intp)
            return indices[cells.which] if isinstance(cells, Coded) else indices
    return for_each_row(cells, lambda cell: find(plain(cell)), np.intp)


def to_cells(value: Value) -> list[Any]:
    """Returns the cells that `to_value` turns into `value` again, with NaN for unknown."""
    numbers: list[Any] = value.data.ravel().tolist()
    if value.written_as_truth:
        numbers = [bool(number) if number in (0, 1) else number for number in numbers]
    if value.text is None:
        return numbers
    return [number if word is None else word for number, word in zip(numbers, value.text.ravel(), strict=True)]
