"""A column of cells as a file holds them, and what can be done with one without knowing what the cells mean."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..stats.ties import Floats, Indices, Truths

ABSENT: Any = object()
"""The cell of a row that does not have the key."""
_SPARSEST = 8
"""Numbers below so many times their count are looked up in a table, and others are sorted."""


class Coded:
    """A column as a list of cells, and for each row which of them it has. A cell may be listed twice, or unused.

    A long column mostly has few different cells, so work on it takes one step for each of those, not for each row.
    """

    __slots__ = ("distinct", "which")

    def __init__(self, distinct: list[Any], which: NDArray[Any]) -> None:
        self.distinct = distinct
        self.which = which

    def __len__(self) -> int:
        return len(self.which)

    def __getitem__(self, row: int) -> Any:
        return self.distinct[self.which[row]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.distinct.__getitem__, self.which.tolist())

    def first_row_with(self, index: int) -> int:
        """Returns the first row that has the cell at this index of the list."""
        return int((self.which == index).argmax())


class Numbers:
    """A column in which each cell is a plain number, unknown or empty. It stays an array, and is never gone through."""

    __slots__ = ("is_empty", "values")

    def __init__(self, values: Floats, is_empty: Truths | None = None) -> None:
        self.values = values
        """NaN in an empty cell."""
        self.is_empty = np.zeros(len(values), dtype=bool) if is_empty is None else is_empty

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, row: int) -> float | str:
        return "" if self.is_empty[row] else float(self.values[row])

    def __iter__(self) -> Iterator[float | str]:
        cells = self.values.astype(object)
        cells[self.is_empty] = ""
        return iter(cells)


Cells = Sequence[Any] | Coded | Numbers


def repeated(cell: Any, size: int) -> Coded:
    """Returns a column that has one cell in every row."""
    return Coded([cell], np.zeros(size, dtype=np.int8))


def coded(cells: Cells) -> Coded:
    """Returns a column in coded form, with no cell listed that no row has."""
    if isinstance(cells, Coded):
        used, which = renumbered(cells.which)
        if len(used) == len(cells.distinct):
            return cells
        return Coded([cells.distinct[index] for index in used.tolist()], which)
    kinds = set(map(type, cells))
    # Other kinds cannot be keys, or would be taken for each other, as True and 1 would.
    if not kinds <= {str, int, type(None), type(ABSENT)}:
        return Coded(list(cells), np.arange(len(cells)))
    index_of = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    return Coded(list(index_of), np.fromiter(map(index_of.__getitem__, cells), np.intp, len(cells)))


def picked(cells: Cells, rows: Indices) -> Cells:
    """Returns the cells of some rows."""
    if isinstance(cells, Coded):
        return Coded(cells.distinct, cells.which[rows])
    if isinstance(cells, Numbers):
        return Numbers(cells.values[rows], cells.is_empty[rows])
    return [cells[row] for row in rows.tolist()]


def joined(pieces: Sequence[Cells]) -> Cells:
    """Returns several columns as one, end to end."""
    if len(pieces) == 1:
        return pieces[0]
    arrays = [piece for piece in pieces if isinstance(piece, Numbers)]
    if pieces and len(arrays) == len(pieces):
        values = np.concatenate([piece.values for piece in arrays])
        return Numbers(values, np.concatenate([piece.is_empty for piece in arrays]))
    coded_pieces = [piece for piece in pieces if isinstance(piece, Coded)]
    if not pieces or len(coded_pieces) < len(pieces):
        return list(chain.from_iterable(pieces))
    distinct: list[Any] = []
    offset_of: dict[int, int] = {}  # pieces that were cut from one column share its list
    for piece in coded_pieces:
        if id(piece.distinct) not in offset_of:
            offset_of[id(piece.distinct)] = len(distinct)
            distinct += piece.distinct
    offsets = [offset_of[id(piece.distinct)] for piece in coded_pieces]
    which = np.repeat(offsets, [len(piece) for piece in pieces])
    which += np.concatenate([piece.which for piece in coded_pieces])
    return Coded(distinct, which)


def replaced(cells: Cells, where: Truths, others: Cells) -> Cells:
    """Returns a column that has the cell of `others` in the rows where `where` is true."""
    if not where.any():
        return cells
    if where.all():
        return others
    rows = np.arange(len(cells)) + len(cells) * where
    return picked(joined([coded(cells), coded(others)]), rows)


def for_each_row(cells: Cells, function: Callable[[Any], Any], dtype: DTypeLike) -> NDArray[Any]:
    """Returns what a function makes of each row's cell."""
    column = coded(cells)
    results: NDArray[Any] = np.fromiter(map(function, column.distinct), dtype, len(column.distinct))
    if len(results) == 1:
        return results.repeat(len(column))
    return np.take(results, column.which)


def are_absent(cells: Cells) -> Truths:
    """Whether each row lacks the key."""
    if isinstance(cells, Numbers):
        return np.zeros(len(cells), dtype=bool)
    return for_each_row(cells, lambda cell: cell is ABSENT, bool)


def is_empty(cell: Any) -> bool:
    """Whether a row lacks the key, or has nothing written there. A written null or NaN is something."""
    return cell is ABSENT or (isinstance(cell, str) and not cell.strip())


def are_empty(cells: Cells) -> Truths:
    """Whether each row's cell is empty."""
    if isinstance(cells, Numbers):
        return cells.is_empty
    return for_each_row(cells, is_empty, bool)


def numbered_by(cells: Cells, key: Callable[[Any], Hashable]) -> Indices:
    """Gives each row a number from 0, which is the same just where the keys of the cells are."""
    numbers: dict[Hashable, int] = {}
    return for_each_row(cells, lambda cell: numbers.setdefault(key(cell), len(numbers)), np.intp)


def groups_of(columns: Iterable[Indices], size: int) -> Indices:
    """Gives each row a number from 0, which is the same just where all these columns of numbers from 0 agree."""
    groups = np.zeros(size, dtype=np.intp)
    limit = 1
    for column in columns:
        width = int(column.max(initial=0)) + 1
        if limit * width > _SPARSEST * size:  # numbering them again keeps the products small
            used, groups = renumbered(groups)
            limit = len(used)
        if width > 1:
            groups = groups * width + column
            limit *= width
    return renumbered(groups)[1]


def renumbered(numbers: NDArray[Any]) -> tuple[Indices, Indices]:
    """Returns the distinct ones of some numbers from 0, in rising order, and the place of each number among them."""
    limit = int(numbers.max(initial=-1)) + 1
    if limit > _SPARSEST * len(numbers):
        return np.unique(numbers, return_inverse=True)
    # Numbers that lie close together need no sorting.
    is_used = np.zeros(limit, dtype=bool)
    is_used[numbers] = True
    distinct = np.flatnonzero(is_used)
    if len(distinct) == limit:
        return distinct, numbers
    places = np.empty(limit, dtype=np.intp)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[numbers]


def first_rows(groups: Indices, among: Truths | None = None) -> Indices:
    """Returns the first row of each group, or the first among some. A group without one gets the number of rows."""
    rows = np.arange(len(groups)) if among is None else np.flatnonzero(among)
    first = np.full(groups.max(initial=-1) + 1, len(groups))
    np.minimum.at(first, groups if among is None else groups[rows], rows)
    return first


def last_rows(groups: Indices, among: Truths) -> Indices:
    """Returns the last of each group among some rows. A group without one gets -1."""
    last = np.full(groups.max(initial=-1) + 1, -1)
    np.maximum.at(last, groups[among], np.flatnonzero(among))
    return last
