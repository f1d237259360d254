"""Splits the lines under a table's header into columns, with pyarrow, and makes sure that none is swallowed.

Every file takes this one path, whatever its size. pyarrow converts a column only if it holds nothing but plain numbers,
and a test holds it to the meaning that `cells` gives each.
Python's `csv` splits only the lines that pyarrow hands back, and those that the search for the header looks at.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import UnreadableRecordError
from ..protocol.factors import spells_number
from .arrow import numbers_in
from .column import ABSENT, Coded, Numbers, coded, joined, picked

LONGEST_ROW = 2**22  # bytes. pyarrow reads blocks of this size, and a row may span two


class Header(NamedTuple):
    """The row that names a table's columns."""

    line: int
    """The number of its last line."""
    separator: str
    cells: list[str]

    def start_of_body(self, data: bytes) -> int:
        """Returns where the next line starts."""
        return _after_lines(data, 0, self.line)

    def body_of(self, data: bytes, lines: int) -> bytes:
        """Returns the first lines under the header."""
        start = self.start_of_body(data)
        return data[start : _after_lines(data, start, lines)]


def _after_lines(data: bytes, position: int, lines: int) -> int:
    for _ in range(lines):
        position = data.find(b"\n", position) + 1
        if position == 0:
            return len(data)
    return position


def _before_last_line_ends(data: bytes) -> int:
    position = len(data)
    while data.endswith(b"\n", 0, position):
        position -= 1
    return position


def csv_reader(data: bytes, separator: str) -> Any:
    """Returns a reader that splits one row at a time."""
    csv.field_size_limit(2**31 - 1)
    return csv.reader(map(bytes.decode, io.BytesIO(data)), delimiter=separator, skipinitialspace=True)


class Body:
    """All the rows under a header, whether they are data or not.

    `needed` are the columns to split off at once. Of those in `numeric`, only the numbers are wanted, and `blanks` are
    the texts that count as an empty cell there.
    """

    def __init__(
        self,
        path: str,
        data: bytes,
        header: Header,
        needed: Collection[int],
        numeric: Collection[int] = (),
        blanks: Sequence[str] = (),
    ) -> None:
        self.path = path
        self.header = header
        self.width = len(header.cells)
        start = header.start_of_body(data)
        stop = max(start, _before_last_line_ends(data))
        self._data = memoryview(data)[start:stop]  # no copy, since it may be very large
        self._has_spaced_quotes = data.find(b'"', start) >= 0 and data.find(b' "', start) >= 0
        self.irregular: dict[int, list[str]] = {}
        """The cells of each row that has more or fewer than the header, by its index."""
        self.numbers: dict[int, Numbers] = {}
        """The numeric columns, if all rows are regular and have plain numbers in them."""
        self._columns: dict[int, Coded] = {}
        if numeric and self._data:
            self._split_with_numbers(needed, numeric, blanks)
        if not self.numbers:
            self._columns = self._split(needed)
        self.size = len(self.numbers[min(self.numbers)] if self.numbers else self._columns[min(needed)])
        lines = data.count(b"\n", start, stop) + 1 if self._data else 0
        self.line_numbers: Sequence[int] = range(header.line + 1, header.line + 1 + lines)
        """The line on which each row ends."""
        if self.size != lines:
            self.line_numbers = self._check_long_rows()

    def column(self, index: int) -> Coded:
        """Returns a column as text. It is ABSENT in a row that ends before it."""
        if index not in self._columns:
            self._columns |= self._split(set(range(self.width)) - self._columns.keys())
        return self._columns[index]

    def cells(self, row: int) -> list[str]:
        """Returns all the cells of a row."""
        if row in self.irregular:
            return self.irregular[row]
        return [self.column(index)[row] for index in range(self.width)]

    def error(self, row: int, problem: str, remedy: str) -> UnreadableRecordError:
        """Returns the error for one row."""
        return UnreadableRecordError(f"{self.path}, line {self.line_numbers[row]}", problem, remedy)

    def _split_with_numbers(self, needed: Collection[int], numeric: Collection[int], blanks: Sequence[str]) -> None:
        """Splits off the needed columns, unless a row is irregular or a numeric cell is anything but plain."""
        import pyarrow as pa

        try:
            table = self._read_table(needed, numeric, blanks)
        except pa.ArrowException:
            return
        for index, column in zip(needed, table.columns, strict=True):
            if index in numeric:
                self.numbers[index] = numbers_in(column)
            else:
                self._columns[index] = self._texts_in(column)

    def _split(self, indices: Collection[int]) -> dict[int, Coded]:
        """Splits off some columns as text."""
        import pyarrow as pa

        if not self._data:
            return {index: coded([]) for index in indices}
        try:
            table = self._read_table(indices)
        except pa.ArrowException:
            self._check_long_rows()
            problem = f"a row is over the limit of {LONGEST_ROW // 2**20} MB"
            raise UnreadableRecordError(self.path, problem, "Keep long text in another file.") from None
        columns = dict(zip(indices, map(self._texts_in, table.columns), strict=True))
        return self._with_irregular_rows(columns, table.num_rows) if self.irregular else columns

    def _texts_in(self, chunked: Any) -> Coded:
        pieces = []
        for chunk in chunked.chunks:
            cells = chunk.dictionary.to_pylist()
            if self._has_spaced_quotes:
                cells = [self._unquoted(cell) for cell in cells]
            pieces.append(Coded(cells, np.from_dlpack(chunk.indices)))
        column = joined(pieces)
        return column if isinstance(column, Coded) else coded(column)

    def _read_table(self, indices: Collection[int], numeric: Collection[int] = (), blanks: Sequence[str] = ()) -> Any:
        """Returns the regular rows as pyarrow's table. It notes an irregular one, or with `numeric` raises for it."""
        import pyarrow as pa
        import pyarrow.csv

        def note_irregular(row: Any) -> str:
            self.irregular[row.number - 1] = self._cells_in(row.text)
            return "skip"

        # A thread of pyarrow's that lets go of Python's bytes during exit aborts the process. So it gets its own copy.
        pool = pa.system_memory_pool()  # which, unlike pyarrow's own, hands freed memory on to numpy
        copy = pa.allocate_buffer(len(self._data) + 1, memory_pool=pool)
        writer = pa.FixedSizeBufferWriter(copy)
        writer.write(self._data)
        writer.write(b"\n")

        names = [str(index) for index in range(self.width)]
        text = pa.dictionary(pa.int32(), pa.string())
        types = {names[index]: pa.float64() if index in numeric else text for index in indices}
        block_size = min(LONGEST_ROW, len(self._data) + 1)
        return pyarrow.csv.read_csv(
            pa.BufferReader(copy),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block_size, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self.header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=None if numeric else note_irregular,
            ),
            pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types, null_values=blanks),
            memory_pool=pool,
        )

    def _cells_in(self, text: str) -> list[str]:
        return next(csv.reader([text], delimiter=self.header.separator, skipinitialspace=True), [])

    def _unquoted(self, cell: str) -> str:
        """Returns a cell without its quotation marks, where a space before them kept pyarrow from seeing them."""
        if not cell.startswith(" ") or not cell.lstrip().startswith('"'):
            return cell
        return self.header.separator.join(self._cells_in(cell))

    def _with_irregular_rows(self, columns: dict[int, Coded], regular_rows: int) -> dict[int, Coded]:
        """Puts the irregular rows back in their places, each cut or filled to the header's width."""
        is_irregular = np.zeros(regular_rows + len(self.irregular), dtype=bool)
        is_irregular[list(self.irregular)] = True
        order = np.empty(len(is_irregular), dtype=np.intp)
        order[np.argsort(is_irregular, kind="stable")] = np.arange(len(order))
        whole = {}
        for index, column in columns.items():
            cells = [row[index] if index < len(row) else ABSENT for row in self.irregular.values()]
            whole[index] = coded(picked(joined([column, coded(cells)]), order))
        return whole

    def _check_long_rows(self) -> list[int]:
        """Refuses a row of several lines that is really several rows. Returns the line on which each row ends."""
        lines = str(self._data, "utf-8").split("\n")
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=self.header.separator)
        ends = []
        start = 0
        for cells in reader:
            if reader.line_num - start > 1 and self._swallows_rows(lines[start : reader.line_num], cells):
                raise UnreadableRecordError(
                    f"{self.path}, line {self.header.line + start + 1}",
                    f"a quotation mark opens a cell that swallows the rows down to line "
                    f"{self.header.line + reader.line_num}",
                    'Put quotation marks around a cell that holds one, and write the inner mark twice: `"""so"`.',
                )
            start = reader.line_num
            ends.append(self.header.line + start)
        return ends

    def _swallows_rows(self, lines: list[str], cells: list[str]) -> bool:
        """Whether the quotation marks of one row are amiss, or its first line and another would each pass for a row."""
        try:
            next(csv.reader(lines, delimiter=self.header.separator, strict=True))
        except csv.Error:
            return True
        numbers = [index for index, cell in enumerate(cells[: self.width]) if spells_number(cell.strip())]
        like_rows = []
        for line in lines:
            pieces = line.split(self.header.separator)
            like_rows.append(len(pieces) == self.width and all(spells_number(pieces[at].strip()) for at in numbers))
        return like_rows[0] and (any(like_rows[1:]) if numbers else all(like_rows))
