"""Small steps on arrays that numpy has only in a slower form."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def distinct(values: NDArray[Any], axis: int | None = None) -> NDArray[Any]:
    """Returns what `np.unique` does. Asked for nothing more, that would first import `numpy.ma`, which takes 7 ms."""
    return np.unique(values, axis=axis, return_counts=True)[0]
