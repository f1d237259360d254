"""Reads Parquet, through pyarrow."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..errors import UnreadableRecordError
from ..protocol.columns import fold_column_name
from .arrow import numbers_in
from .column import Cells, Numbers
from .files import FileRows, Wanted, numbered_row
from .headers import find_columns, lacking_in, missing_columns


def read_parquet(path: str, data: bytes, wanted: Wanted) -> FileRows:
    """Reads the wanted columns of a Parquet file. The fields of a struct are columns with dotted names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # A thread of pyarrow's that is still at work when a refusal ends the process aborts it.
        table = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False).read(use_threads=False)
        objects = [] if wanted.schema_names is None else table.to_pylist()
        counted_index = _counted_index(table)
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        header = [*table.column_names, *counted_index]
        if lacking_in(header, wanted):
            raise missing_columns(path, header, wanted)
        columns: dict[str, Cells] = {}
        for name, index in find_columns(path, header, wanted).items():
            if index < table.num_columns:
                column = table.column(index)
                # Only in a log does a null differ from a NaN.
                is_plain = name in wanted.only_numeric and not (wanted.is_log and column.null_count)
                columns[name] = _cells_of(column, is_plain)
            else:
                columns[name] = counted_index[header[index]]
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise UnreadableRecordError(path, f"this is not a readable Parquet file: {error}", "Write it again.") from None
    every_column = {
        fold_column_name(name): partial(_cells_of, column, False)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if wanted.is_log
    }
    return FileRows(table.num_rows, numbered_row, objects, columns, every_column=every_column)


def _counted_index(table: Any) -> dict[str, range]:
    """Returns a pandas index that counts in even steps, by its name. pandas stores only the ends of such an index."""
    columns = {}
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if not isinstance(index, dict) or index["name"] is None or index["name"] in table.column_names:
            continue
        cells = range(index["start"], index["stop"], index["step"])
        # A table that was cut after pandas wrote it still carries the old ends.
        if len(cells) == table.num_rows:
            columns[str(index["name"])] = cells
    return columns


def _cells_of(column: Any, is_plain: bool) -> Cells:
    """Returns a column's cells. A narrow float is read as its shortest decimal: 0.7, and not 0.699999988."""
    import pyarrow as pa

    if is_plain and pa.types.is_float64(column.type):
        return Numbers(numbers_in(column).values)  # a null is written there, so no cell is empty
    cells = list(column.to_pylist())
    if not pa.types.is_float16(column.type) and not pa.types.is_float32(column.type):
        return cells
    narrow = np.array(cells, dtype=f"f{column.type.bit_width // 8}")
    numbers = narrow.astype(str).astype(float).tolist()
    return [None if cell is None else number for cell, number in zip(cells, numbers, strict=True)]
