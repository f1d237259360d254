"""Makes numbers that are equal on paper compare as equal.

Each number travels with a *scale*: the size of the numbers that went into it, and so of its rounding error. Two numbers
tie if they differ by no more than that error. So `0.3 - 0.2 >= 0.1` holds, and `0.3 - 0.2 < 0.1` does not.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Truths = NDArray[np.bool_]
Indices = NDArray[np.intp]

TOLERANCE = 1e-14
"""As a share of the scale. It is about 45 times the spacing of doubles, which leaves room for a long sum."""
PLAINLY_APART = 1e-3
"""As a share of the smaller scale. A larger difference is never a tie."""


def gap(a: Floats, a_scale: Floats, b: Floats, b_scale: Floats) -> Floats:
    """Returns `a - b`, and exactly 0 where the two tie."""
    difference = a - b
    distance = np.abs(difference)
    within_rounding = distance <= TOLERANCE * np.maximum(a_scale, b_scale)
    # Huge values that cancel have a huge scale. They must not tie with a threshold that they plainly miss.
    smaller_scale = np.minimum(a_scale, b_scale)
    plausible = (smaller_scale == 0) | (distance <= PLAINLY_APART * smaller_scale)
    return np.where(within_rounding & plausible, 0.0, difference)


def snapped(x: Floats, scale: Floats) -> Floats:
    """Returns `x`, and exactly 0 where it is only rounding error."""
    return np.where(np.abs(x) <= TOLERANCE * scale, 0.0, x)


def known(x: Floats) -> Floats:
    """Returns `x` with infinities made unknown, so that a run that diverged cannot meet a threshold."""
    return np.where(np.isfinite(x), x, np.nan)
