"""Reads numpy's `.npz`, and never a pickle in one."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import GateError, UnreadableRecordError, listed
from .archives import MOST_CELLS, open_archive, over_the_limit
from .column import Cells, repeated
from .documents import as_rows
from .files import FileRows, Wanted, numbered_row
from .headers import find_columns


def read_npz(path: str, data: bytes, wanted: Wanted) -> FileRows:
    """Reads the wanted arrays as the columns of a table, or as one object if `columns` names entries inside them."""
    try:
        open_archive(path, data)
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            names = list(archive.files)
            keys = {name: names[index] for name, index in find_columns(path, names, wanted).items()}
            inner = [*wanted.names, *(pattern.text for pattern in wanted.patterns)]
            entered = [key for key in names if any(name.startswith((f"{key}.", "{")) for name in inner)]
            keys |= {key: key for key in entered}
            arrays = {name: np.asarray(archive[key]) for name, key in keys.items()}
    except GateError:
        raise
    except Exception as error:  # zipfile, zlib and numpy raise a dozen kinds between them
        remedy = "Write it again with `numpy.savez`, from arrays of numbers or text. Objects are never unpickled."
        raise UnreadableRecordError(path, f"this is not a readable .npz file: {error}", remedy) from None
    if sum(math.prod(max(length, 1) for length in array.shape) for array in arrays.values()) > MOST_CELLS:
        raise over_the_limit(path, "its arrays are", f"{MOST_CELLS:,} cells")
    if entered or wanted.patterns or not any(array.ndim for array in arrays.values()):
        unread = dict.fromkeys(set(names) - set(keys.values()) if wanted.schema_names is None else ())
        return as_rows(path, [unread | {name: _as_cells(array) for name, array in arrays.items()}])
    return _as_table(path, arrays, wanted)


def _as_table(path: str, arrays: Mapping[str, NDArray[Any]], wanted: Wanted) -> FileRows:
    """Makes a row of each place along the first axis. A single value stands in every row."""
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    size = max(lengths.values())
    if min(lengths.values()) != size:
        raise UnreadableRecordError(
            path,
            f"the arrays differ in length ({listed(f'`{name}` has {length}' for name, length in lengths.items())})",
            'Give them one length. A draft can name single entries with `columns`, as in `{ x = "x.-1" }`.',
        )
    columns: dict[str, Cells] = {}
    for name, array in arrays.items():
        columns[name] = _as_cells(array) if array.ndim else repeated(_as_cells(array), size)
    objects = []
    if wanted.schema_names is not None:
        objects = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return FileRows(size, numbered_row, objects, columns)


def _as_cells(array: NDArray[Any]) -> Any:
    """Returns nested lists. A narrow float is read as its shortest decimal: 0.7, and not 0.699999988."""
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        return array.astype("S16").astype(float).tolist()
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "replace").tolist()
    return array.tolist()
