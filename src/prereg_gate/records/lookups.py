"""Adds to each row the columns of its partner in another file, as `lookup` asks."""

from __future__ import annotations

from collections.abc import Collection, Hashable

import numpy as np

from ..errors import UnreadableRecordError, counted
from ..protocol.sources import Lookup
from ..stats.ties import Indices
from .cells import key_of, plain
from .column import (
    ABSENT,
    Cells,
    Coded,
    are_absent,
    are_empty,
    coded,
    first_rows,
    groups_of,
    joined,
    numbered_by,
    picked,
    repeated,
    replaced,
)
from .files import FileRows, LookupFile, Wanted
from .formats import read_file
from .objects import Columns
from .sheet import Rows, Sheet


class Partners:
    """The files of one `lookup`. Each is read once, however many of the source's files name it."""

    def __init__(self, lookup: Lookup, wanted: Wanted) -> None:
        """`wanted` has every column that the source is asked for."""
        self.lookup = lookup
        self._keys = list(lookup.on.values())
        self._names = [name for name in wanted.names if name not in self._keys]
        self._wanted = Wanted(self._keys, self._names, factors=wanted.factors, numeric=wanted.numeric)
        self.rows = Rows(self._names)
        self._index_of: dict[LookupFile, int] = {}
        self._columns_held: list[frozenset[str]] = []
        self.files: list[LookupFile] = []
        self._partner_files: list[int] = []
        """For each of the source's files, the index of the file that it names."""

    def add(self, file: LookupFile) -> frozenset[str]:
        """Notes the file that the source's next file names, and returns the wanted columns that it has."""
        if file not in self._index_of:
            rows = self._read(file)
            self._index_of[file] = len(self.files)
            self.files.append(file)
            self.rows.add(file.path, rows)
            self._columns_held.append(self._held_by(file, rows))
        self._partner_files.append(self._index_of[file])
        return self._columns_held[self._index_of[file]]

    def _read(self, file: LookupFile) -> FileRows:
        if file.data is None:
            return FileRows(0, str)
        rows = read_file(file.path, file.data, self.lookup.opening, self._wanted)
        if not self._keys and rows.size > 1:
            problem = f"it has {counted(rows.size, 'row')}, and a `lookup` without `on` takes just one"
            raise UnreadableRecordError(file.path, problem, "Keep one row. A draft can name the key with `on`.")
        return rows

    def _held_by(self, file: LookupFile, rows: FileRows) -> frozenset[str]:
        # Any column may belong in a file that is not there. The row that then lacks it says so.
        if file.data is None:
            return frozenset(self._names)
        if rows.columns is not None:
            return frozenset(rows.columns)
        columns = Columns(rows.objects)
        return frozenset(name for name in self._names if any(cell is not ABSENT for cell in columns[name]))

    def join(self, sheet: Sheet, factor_columns: Collection[str]) -> Sheet:
        """Returns the sheet with its partners' columns. Where a row has a column itself, its own cell counts."""
        partners, gaps = self._find(sheet)
        columns = {}
        for name in frozenset().union(*self._columns_held).intersection(self._names):
            ours = sheet.column(name)
            # A row without a partner has -1, which is the cell at the end.
            theirs = picked(joined([coded(self.rows.column(name)), repeated(ABSENT, 1)]), partners)
            if name in factor_columns:
                self._refuse_contradiction(sheet, name, ours, theirs, partners)
            columns[name] = replaced(ours, are_absent(ours), theirs)
        all_gaps = gaps if sheet.gaps is None else replaced(sheet.gaps, partners < 0, gaps)
        return sheet.with_columns(columns)._replace(gaps=all_gaps)

    def _find(self, sheet: Sheet) -> tuple[Indices, Cells]:
        """Returns each row's partner or -1, and a sentence for each row that has none."""
        files = np.array(self._partner_files, dtype=np.intp)[sheet.files]
        key_columns = [sheet.cells(name) for name in self.lookup.on]
        groups = groups_of([files, *(numbered_by(cells, key_of) for cells in key_columns)], sheet.size)
        rows_by_key = self._rows_by_key()
        partners = []
        gaps: list[str | None] = []
        for row in first_rows(groups).tolist():
            cells = [column[row] for column in key_columns]
            key = (int(files[row]), *map(key_of, cells))
            matches = [] if None in key else rows_by_key.get(key, [])
            # Stops a choice between two rows from being made for the user.
            if len(matches) > 1:
                problem = f"{self._describe(cells)} stands twice, here and at {self.rows.place(matches[1])}"
                raise UnreadableRecordError(self.rows.place(matches[0]), problem, "Give each key one row.")
            partners.append(matches[0] if matches else -1)
            gaps.append(None if matches else self._why_none(self.files[files[row]], cells))
        return np.array(partners, dtype=np.intp)[groups], Coded(gaps, groups)

    def _rows_by_key(self) -> dict[Hashable, list[int]]:
        key_columns = [map(key_of, self.rows.column(name)) for name in self._keys]
        rows_by_key: dict[Hashable, list[int]] = {}
        for row, key in enumerate(zip(self.rows.file_of_row.tolist(), *key_columns, strict=True)):
            rows_by_key.setdefault(key, []).append(row)
        return rows_by_key

    def _describe(self, cells: list[object]) -> str:
        values = ["nothing" if cell is ABSENT else repr(plain(cell))[:60] for cell in cells]
        return " and ".join(f"{name} = {value}" for name, value in zip(self._keys, values, strict=True))

    def _why_none(self, file: LookupFile, cells: list[object]) -> str:
        if file.data is None:
            return f"There is no file {file.path}, which `lookup` names."
        index = self._index_of[file]
        if self.rows.files[index].size == 0:
            return f"{file.path} is empty."
        # The two files may spell a key in different ways, as "01" and "sub-01".
        first = [self.rows.column(name)[self.rows.starts[index]] for name in self._keys]
        return f"{file.path} has no row with {self._describe(cells)}. Its first has {self._describe(first)}."

    def _refuse_contradiction(self, sheet: Sheet, name: str, ours: Cells, theirs: Cells, partners: Indices) -> None:
        """Refuses a row whose partner names another level than it does. This stops a run under another's settings."""
        for row in np.flatnonzero(~are_empty(ours) & ~are_empty(theirs)).tolist():
            if str(key_of(ours[row])).casefold() != str(key_of(theirs[row])).casefold():
                partner = self.rows.place(int(partners[row]))
                problem = f"`{name}` is {plain(ours[row])!r} in the row, but {plain(theirs[row])!r} in {partner}"
                raise UnreadableRecordError(sheet.place(row), problem, "Correct the one that is wrong.")
