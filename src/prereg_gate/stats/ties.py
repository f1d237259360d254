"""Makes numbers that are equal on paper compare as equal.

Each number travels with a *scale*: the size of the numbers that went into it, and so of its rounding error. Two numbers
tie if they differ by no more than that error. So `0.3 - 0.2 >= 0.1` holds, and `0.3 - 0.2 < 0.1` does not.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from . import arrays

Floats = NDArray[np.float64]
Truths = NDArray[np.bool_]
Indices = NDArray[np.intp]

TOLERANCE = 1e-14
"""As a share of the scale. It is about 45 times the spacing of doubles, which leaves room for a long sum."""
PLAINLY_APART = 1e-3
"""As a share of the smaller scale. A larger difference is never a tie."""

_SINGLE_DIGITS = 7  # a decimal with more is not short
_FEW_DIGITS = 5
_FEW_BITS = 16  # of the 24 that a 32-bit float has


def gap(a: Floats, a_scale: Floats, b: Floats, b_scale: Floats) -> Floats:
    """Returns `a - b`, and exactly 0 where the two tie."""
    difference = a - b
    distance = np.abs(difference)
    within_rounding = distance <= TOLERANCE * np.maximum(a_scale, b_scale)
    if not np.count_nonzero(within_rounding):
        return np.asarray(difference)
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


def shortened(x: Floats) -> Floats:
    """Returns `x` with each widened 32-bit float replaced by the short decimal that it stands for.

    So 0.699999988079071 becomes 0.7. A whole number is always exact. So is a fraction of few bits, such as 717 / 1024,
    unless it is what a decimal of very few digits rounds to.
    """
    is_single = x.astype(np.float32) == x
    if not np.count_nonzero(is_single):
        return x
    is_single &= x != np.floor(x)
    singles = arrays.distinct(x[is_single])  # which are mostly few, such as the halves among times with one decimal
    leading_place = np.floor(np.log10(np.abs(singles)))
    has_many_bits = (np.frexp(singles)[0] * 2**_FEW_BITS) % 1 != 0
    shortest = singles
    for digits in range(_SINGLE_DIGITS, _FEW_DIGITS - 1, -1):
        shift = 10.0 ** (digits - 1 - leading_place)
        decimal = np.round(singles * shift) / shift
        stands_for = (decimal.astype(np.float32) == singles) & (has_many_bits | (digits == _FEW_DIGITS))
        shortest = np.where(stands_for, decimal, shortest)
    if (shortest == singles).all():
        return x
    result = x.copy()
    result[is_single] = shortest[np.searchsorted(singles, x[is_single])]
    return result


@lru_cache(maxsize=1024)
def shortened_number(number: float) -> float:
    """Returns one number as `shortened` would. A rule's constants are asked once, and not at each evaluation."""
    with np.errstate(all="ignore"):
        return float(shortened(np.array([number]))[0])
