"""What every reader is given, and what it gives back."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import UnreadableRecordError
from ..protocol.columns import ColumnPattern
from ..protocol.factors import Finder
from .column import Cells


class LookupFile(NamedTuple):
    """The file that one of a source's `lookup`s names, for one of the source's files."""

    path: str
    data: bytes | None
    """None if there is no such file."""


class File(NamedTuple):
    """One of a source's files, with all that is needed to read it."""

    path: str
    levels: Mapping[str, str]
    """The levels that the path spells."""
    data: bytes
    lookups: tuple[LookupFile, ...] = ()
    """One for each of the source's `lookup`s, as it was when the file had this content."""


class Wanted(NamedTuple):
    """The columns that a reader is to take from a table. An object is kept whole."""

    required: Collection[str]
    optional: Collection[str]
    patterns: Collection[ColumnPattern] = ()
    """Every column that fits one of these is wanted too, and some column must fit each."""
    factors: Mapping[str, Finder] = {}
    """The columns that hold factors."""
    numeric: Collection[str] = ()
    """The columns of the metrics that must be numbers."""
    only_numeric: Collection[str] = ()
    """Those of them of which nothing else is asked, so that their text need not be kept."""
    is_log: bool = False
    """Whether `take` chooses among the rows. Only that tells an empty cell from NA, and looks at other columns."""
    schema_names: Collection[str] | None = None
    """With a record schema, the names that it knows. Each row is then also wanted whole."""

    @property
    def names(self) -> list[str]:
        """The required and the optional columns."""
        return [*self.required, *self.optional]


class FileRows(NamedTuple):
    """The rows of one file: as columns, as objects, or (a table under a schema) as both."""

    size: int
    place: Callable[[int], str]
    """Gives a row's place in the file, such as "line 7"."""
    objects: Sequence[Mapping[str, Any]] = ()
    columns: Mapping[str, Cells] | None = None
    """Those of the wanted columns that a table has."""
    header_rows: int = 0
    """Rows of text under the header that were taken for part of it. They are counted as left out."""
    every_column: Mapping[str, Callable[[], Cells]] = {}
    """Of a table that is a log: what gives each column, wanted or not, by its folded name."""


def numbered_row(index: int) -> str:
    """Names a row of a file that has no lines to count."""
    return f"row {index + 1}"


def place_in(path: str, place: str) -> str:
    """Joins a file's path and a place inside it, which is "" in a file of one row."""
    return f"{path}, {place}" if place else path


def as_text(path: str, data: bytes) -> str:
    """Decodes a file, as UTF-8 unless its byte-order mark says UTF-16.

    Bytes that are neither matter only in a cell that a rule uses, and are refused there.
    """
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    if "\0" in text:
        remedy = "Save it as UTF-8 (in a spreadsheet: CSV UTF-8). If it is not text, a draft names it with `format`."
        raise UnreadableRecordError(path, "the file is not UTF-8 text", remedy)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
