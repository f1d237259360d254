"""Reads many small tables that have one header as if they were one file, since pyarrow is slow to start on each.

This only saves time. Wherever it could matter which file a row is in, the files are left to be read one by one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..errors import UnreadableRecordError
from ..protocol.factors import NUMBER
from ..stats.ties import Indices
from .column import Cells, picked
from .delimited import SEPARATORS, read_delimited
from .files import File, FileRows, Wanted

SMALL = 2**14  # bytes
_NUMBER_IN_FIRST_LINE = re.compile(rf"(?:.*?[{SEPARATORS}])??{NUMBER}(?:[{SEPARATORS}\r\n]|$)".encode())


def read_together(files: Sequence[File], wanted: Wanted) -> list[FileRows] | None:
    """Returns each file's rows, or None unless all are small, and have the same first line and then only plain data."""
    header = files[0].data.partition(b"\n")[0] + b"\n"
    if not all(len(file.data) < SMALL and file.data.startswith(header) for file in files):
        return None
    bodies = [file.data[len(header) :].rstrip(b"\r\n") for file in files]
    whole = header + b"\n".join(bodies)
    sizes = [body.count(b"\n") + 1 for body in bodies]
    # A first row without a number may be a further row of the header.
    if not all(map(_NUMBER_IN_FIRST_LINE.match, bodies)) or not _is_plain(header, whole, sum(sizes)):
        return None
    try:
        together = read_delimited("", whole, wanted)
    except UnreadableRecordError:
        return None
    if together.size != sum(sizes):  # some line is not data
        return None

    columns = together.columns or {}
    tables = []
    start = 0
    for size in sizes:
        rows = np.arange(start, start + size)
        own_columns = {name: picked(cells, rows) for name, cells in columns.items()}
        objects = together.objects[start : start + size]
        every_column = {name: partial(_part_of, column, rows) for name, column in together.every_column.items()}
        tables.append(FileRows(size, _line_under_header, objects, own_columns, every_column=every_column))
        start += size
    return tables


def _part_of(column: Callable[[], Cells], rows: Indices) -> Cells:
    return picked(column(), rows)


def _is_plain(header: bytes, whole: bytes, rows: int) -> bool:
    """Whether each line is one full row, and no number can have a decimal comma, which is decided file by file."""
    if b'"' in whole or whole.count(b"\r") != whole.count(b"\r\n"):
        return False
    marks = [mark for mark in map(str.encode, SEPARATORS) if mark in whole]
    return len(marks) <= 1 and all(whole.count(mark) == (rows + 1) * header.count(mark) for mark in marks)


def _line_under_header(row: int) -> str:
    return f"line {row + 2}"
