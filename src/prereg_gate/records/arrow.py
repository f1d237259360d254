"""Takes numbers out of pyarrow's columns. Its own `to_numpy` would import pandas, which takes longer than the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from .column import Numbers


def numbers_in(column: Any) -> Numbers:
    """Returns a column of 64-bit floats, in which a null is an empty cell. The layout is Arrow's columnar format."""
    values = np.empty(len(column))
    is_empty = np.zeros(len(column), dtype=bool)
    start = 0
    for chunk in filter(len, column.chunks):
        ours = slice(start, start + len(chunk))
        theirs = slice(chunk.offset, chunk.offset + len(chunk))
        validity, data = chunk.buffers()
        values[ours] = np.frombuffer(data, float, theirs.stop)[theirs]
        if chunk.null_count:
            is_empty[ours] = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[theirs] == 0
        start = ours.stop
    values[is_empty] = np.nan
    return Numbers(values, is_empty)
