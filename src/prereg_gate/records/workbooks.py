"""Reads one sheet of an `.xlsx` workbook, through calamine. The sheet is then read as if it had been saved as CSV."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from typing import Any
from xml.parsers import expat

from ..errors import GateError, UnreadableRecordError, listed, suggestion
from .archives import MOST_CELLS, MOST_EXPANDED_BYTES, open_archive, over_the_limit
from .delimited import has_header, read_delimited
from .files import FileRows, Wanted

_CELL_NAME = re.compile(r"([A-Za-z]+)([0-9]+)")


def read_workbook(path: str, data: bytes, sheet: str | None, wanted: Wanted) -> FileRows:
    """Reads the sheet of this name, or else the only one that has the required columns."""
    from python_calamine import CalamineWorkbook

    try:
        _Extent(path).check(open_archive(path, data))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = workbook.sheet_names
        if sheet is not None and sheet not in names:
            remedy = f"{suggestion(sheet, names)}It has {listed(names)}."
            raise UnreadableRecordError(path, f"there is no sheet `{sheet}`", remedy)
        tables = {}
        for name in [sheet] if sheet else names:
            cells = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            tables[name] = _as_csv(cells)
    except (GateError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic inside calamine is no Exception
        remedy = "Save it again as an Excel workbook (.xlsx), with no password."
        raise UnreadableRecordError(path, f"this is not a readable workbook: {error}", remedy) from None
    fitting = [name for name, table in tables.items() if has_header(table, wanted)]
    # Stops a choice between two sets of results from being made for the user.
    if len(fitting) > 1:
        remedy = "Keep the results in one sheet. A draft can name it with `sheet`."
        raise UnreadableRecordError(path, f"the sheets {listed(fitting)} each have the columns", remedy)
    chosen = next(iter(fitting or [name for name, table in tables.items() if table.strip()]), None)
    return read_delimited(path, b"" if chosen is None else tables[chosen], wanted)


def _as_csv(rows: list[list[Any]]) -> bytes:
    """Writes one line for each row, so that a line's number is the row's."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow(map(_as_text, row))
    return text.getvalue().encode()


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")  # a workbook holds every number as a float
    return " ".join(str(cell).splitlines())


class _Extent:
    """Measures what a workbook would take in memory, before calamine takes it.

    calamine fills the whole rectangle of a sheet, and copies a shared text into each cell that has it. So two cells
    that lie far apart, or one long text in many cells, can ask for more memory than any machine has.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._cells = 0
        self._shared_lengths: list[int] = []
        self._shared_uses: dict[str, int] = {}
        self._start_member()

    def _start_member(self) -> None:
        self._row = 0
        self._column = 0
        self._height = 0
        self._width = 0
        self._is_shared_cell = False
        self._letters: list[str] = []

    def check(self, archive: zipfile.ZipFile) -> None:
        """Raises if the workbook is over a limit."""
        for member in archive.infolist():
            with archive.open(member) as file:
                if not file.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):  # type: ignore[attr-defined]
                    continue
                if member.filename.endswith((".vml", ".svg")):
                    continue
                parser = expat.ParserCreate()
                parser.buffer_text = True
                parser.StartElementHandler = self._start
                parser.EndElementHandler = self._end
                parser.CharacterDataHandler = self._letters.append
                parser.ParseFile(file)
            self._cells += self._height * self._width
            self._start_member()
        lengths = self._shared_lengths
        text = sum(lengths[int(index)] * uses for index, uses in self._shared_uses.items())
        if text > MOST_EXPANDED_BYTES:
            raise over_the_limit(self._path, "its text is", f"{MOST_EXPANDED_BYTES // 2**20} MB")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        if name == "row":
            self._row = int(attributes.get("r", self._row + 1))
            self._column = 0
        elif name == "c":
            self._move_to(attributes.get("r", ""))
            self._is_shared_cell = attributes.get("t") == "s"
        elif name in ("v", "si"):
            self._letters.clear()
        elif name == "sst":
            self._require_few(int(attributes.get("uniqueCount", 0)))

    def _move_to(self, cell_name: str) -> None:
        """Notes where a cell stands. One without a name follows the last."""
        place = _CELL_NAME.fullmatch(cell_name)
        if place is None:
            self._column += 1
            return
        self._row = int(place[2])
        self._column = 0
        for letter in place[1].upper():
            self._column = 26 * self._column + ord(letter) - ord("A") + 1

    def _end(self, tag: str) -> None:
        name = tag.rpartition(":")[2]
        if name == "si":
            self._shared_lengths.append(sum(map(len, self._letters)))
        # A cell with no value, but only a colour or a border, takes no room.
        elif name in ("v", "is"):
            self._height = max(self._height, self._row)
            self._width = max(self._width, self._column)
            self._require_few(self._cells + self._height * self._width)
            index = "".join(self._letters)
            if self._is_shared_cell and index:
                self._shared_uses[index] = self._shared_uses.get(index, 0) + 1

    def _require_few(self, cells: int) -> None:
        if cells > MOST_CELLS:
            raise over_the_limit(self._path, "its sheets span an area", f"{MOST_CELLS:,} cells")
