"""Tells a table's data from its other rows: empty ones, comments, the header again, and further header rows of text.

Only a row that is irregular, or has no value in any column, can be anything but data. Only those are looked at one by
one.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ..errors import counted
from ..protocol.columns import fold_column_name
from ..protocol.factors import spells_number
from ..stats.ties import Indices
from .cells import holds_value, number_in
from .column import are_empty, for_each_row, picked
from .files import Wanted
from .splitting import Body

MOST_HEADER_ROWS = 5  # of text, under the header
_SAMPLED_ROWS = 2_000  # that show which columns hold numbers


def data_rows(body: Body, indices: Mapping[str, int], wanted: Wanted) -> tuple[Indices, int]:
    """Returns the rows that are data, and the number of further header rows. `indices` are the columns in use."""
    sorter = _RowSorter(body, indices, wanted)
    without_values = sorter.rows_without_values()
    if not without_values and not body.irregular:
        return np.arange(body.size), 0
    is_data = np.ones(body.size, dtype=bool)
    header_rows = 0
    first_data_row = 0
    for row in sorted({*without_values, *body.irregular}):
        cells = body.cells(row)
        may_be_header = row == first_data_row and header_rows < MOST_HEADER_ROWS
        if sorter.is_filler(cells) or sorter.is_header_again(row, cells, may_be_header):
            is_data[row] = False
        elif may_be_header and sorter.is_header_text(row, cells):
            is_data[row] = False
            header_rows += 1
        else:
            sorter.refuse_slipped_cells(row, cells)
        if row == first_data_row and not is_data[row]:
            first_data_row += 1
    return np.flatnonzero(is_data), header_rows


def _name_in(cell: str) -> str:
    """Returns a cell as the name of a column. Files that were joined end to end each bring their marks along."""
    return fold_column_name(cell.lstrip("\N{ZERO WIDTH NO-BREAK SPACE}#").strip('"'))


def _is_number(cell: str) -> bool:
    return spells_number(cell.strip().replace(",", "."))


class _RowSorter:
    """Asks what kind of row each is."""

    def __init__(self, body: Body, indices: Mapping[str, int], wanted: Wanted) -> None:
        self.body = body
        self.indices = indices
        self.wanted = wanted

    @cached_property
    def _names(self) -> list[str]:
        return [_name_in(cell) for cell in self.body.header.cells]

    def _is_value(self, cell: Any) -> bool:
        """Whether a cell is a known number, or true or false, and not the name of a column."""
        return isinstance(cell, str) and cell not in self.body.header.cells and holds_value(cell)

    def rows_without_values(self) -> list[int]:
        """Returns the rows with no value in any column. The first column that is asked mostly settles it."""
        body = self.body
        rows = np.arange(body.size)
        for numbers in body.numbers.values():
            rows = rows[~np.isfinite(numbers.values[rows])]
        in_use = set(self.indices.values()) - body.numbers.keys()
        shortest_first = sorted(in_use, key=lambda index: len(body.column(index).distinct))
        for index in dict.fromkeys([*shortest_first, *range(body.width)]):
            if len(rows) == 0 or (index in in_use and all(map(self._is_value, body.column(index).distinct))):
                return []
            rows = rows[~for_each_row(picked(body.column(index), rows), self._is_value, bool)]
        return list(rows.tolist())

    def is_filler(self, cells: list[str]) -> bool:
        """Whether a row is empty or a comment."""
        if not "".join(cells).strip():
            return True
        # A full row that starts with # is data all the same: its first cell may be a level such as "#1".
        is_full = len(cells) == self.body.width and bool("".join(cells[1:]).strip())
        return cells[0].lstrip().startswith(("#", "```")) and not is_full

    def is_header_again(self, row: int, cells: list[str], may_be_header_text: bool) -> bool:
        """Whether a row repeats the header. Refuses another header, under which the rows would be misread."""
        if any(map(self._is_value, cells)) or all(map(_is_number, cells)):
            return False
        names = [_name_in(cell) for cell in cells]
        if self._names[0] == "" and len(names) == self.body.width - 1:
            names.insert(0, "")  # R's row names have no name of their own
        in_use = set(self.indices.values())
        shared = (set(names) & set(self._names)) - {""}
        if len(shared) < 2 and not shared >= {self._names[index] for index in in_use}:
            return names == self._names
        changed = [index for index in in_use if names[index : index + 1] != [self._names[index]]]
        if not changed:
            return True
        # A survey's row of questions repeats some of the names, but moves none.
        if may_be_header_text and not any(self._names[index] in names for index in changed):
            return False
        raise self.body.error(
            row,
            f"the header comes again, with `{self.body.header.cells[changed[0]].strip()}` moved or gone",
            "Give all the rows one header and one order of columns, or put each part in a file of its own.",
        )

    def is_header_text(self, row: int, cells: list[str]) -> bool:
        """Whether a row under the header explains the columns, as those of survey tools do.

        It has no value and no level, and it has words where the rows below have numbers.
        """
        if len(cells) != self.body.width or len(cells) < 2 or any(map(self._is_value, cells)):
            return False
        in_use = {name: cells[index] for name, index in self.indices.items()}
        levels = [name for name in in_use if name in self.wanted.factors]
        # Stops a first record whose run failed from passing for a header.
        if any(self.wanted.factors[name](in_use[name]) >= 0 for name in levels):
            return False
        words = {index for index, cell in enumerate(cells) if number_in(cell) is None}
        # Where the protocol takes any text, a row of words may well be data.
        may_be_text = set(self.wanted.names) - {*self.wanted.numeric, *levels}
        is_no_record = any(index in words and name not in may_be_text for name, index in self.indices.items())
        return is_no_record and not words.isdisjoint(self._numeric_columns)

    @cached_property
    def _numeric_columns(self) -> set[int]:
        """The columns in which some full row near the top has a number."""
        numeric: set[int] = set()
        rows = (self.body.cells(row) for row in range(self.body.size))
        full_rows = (cells for cells in rows if len(cells) >= self.body.width and not self.is_filler(cells))
        for cells in islice(full_rows, _SAMPLED_ROWS):
            if cells != self.body.header.cells:
                numeric.update(index for index, cell in enumerate(cells) if _is_number(cell))
        return numeric

    @cached_property
    def _last_column_is_unused(self) -> bool:
        """Whether there are rows of the header's width, and all end in an empty cell."""
        is_regular = np.ones(self.body.size, dtype=bool)
        is_regular[list(self.body.irregular)] = False
        is_empty = are_empty(self.body.column(self.body.width - 1))
        return bool(is_regular.any() and is_empty[is_regular].all())

    def refuse_slipped_cells(self, row: int, cells: list[str]) -> None:
        """Refuses a row whose cells may have slipped out of their columns.

        A row may leave off trailing text. If it lacks a number, nobody can say which one.
        """
        width = self.body.width
        is_too_long = bool("".join(cells[width:]).strip())
        # Stops a stray separator from hiding where every row ends in an empty cell, which is all that it pushes out.
        if len(cells) > width and cells[width - 1].strip():
            is_too_long |= self._last_column_is_unused
        is_too_short = len(cells) < width and len(cells) <= max(self._numeric_columns, default=-1)
        if is_too_long or is_too_short:
            raise self.body.error(
                row,
                f"the row has {counted(len(cells), 'cell')} and the header has {width}",
                "Give every row a cell for each column, even an empty one, and put quotes around a cell that holds the "
                "separator. Remove a row that is not a result.",
            )
