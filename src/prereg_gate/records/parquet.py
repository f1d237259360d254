"""Reads Parquet, through the optional pyarrow."""

from __future__ import annotations

from typing import Any

from ..errors import MissingExtraError, UnreadableRecordError
from .cells import ABSENT
from .documents import numbered_row
from .headers import find_columns, missing_columns
from .rows import Sheet, Wanted


def read_parquet(path: str, data: bytes, wanted: Wanted) -> Sheet:
    """Reads the wanted columns of a Parquet file. The fields of a struct are columns with dotted names."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise MissingExtraError(f"Reading {path} needs pyarrow.", "Run `pip install pyarrow`.") from None

    def cells_of(column: Any) -> Any:
        # A single-precision 0.7 means 0.7, not 0.699999988.
        if pa.types.is_float32(column.type):
            column = column.cast(pa.string()).cast(pa.float64())
        return column.to_pylist()

    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        objects = [] if wanted.schema_names is None else table.to_pylist()
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        indices = find_columns(path, table.column_names, wanted.names)
        if any(name not in indices for name in wanted.required):
            raise missing_columns(path, table.column_names, wanted.required)
        columns = {}
        for name in wanted.names:
            columns[name] = cells_of(table.column(indices[name])) if name in indices else [ABSENT] * table.num_rows
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UnreadableRecordError(path, f"this is not a readable Parquet file: {error}", "Write it again.") from None
    return Sheet(table.num_rows, numbered_row, objects, columns)
