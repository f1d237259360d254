"""Tells whether the values that were dropped from some data were chosen for their size."""

from __future__ import annotations

import math

import numpy as np

from .ties import Floats, Truths

_BY_CHANCE = 0.001


def are_extremes(values: Floats, is_dropped: Truths, is_kept: Truths, axes: tuple[int, ...]) -> bool:
    """Says whether the dropped values are just the highest or the lowest, beyond what chance would give.

    They may be so among all the values, or within each group of those that differ only along `axes`.
    """
    values, is_dropped, is_kept = np.broadcast_arrays(values, is_dropped, is_kept)
    dropped = values[is_dropped]
    # Values that are all one number are a code for no answer, as a time of 0 is.
    if len(dropped) == 0 or dropped.min() == dropped.max():
        return False
    return any(_log_chance(values, is_dropped, is_kept, group) < math.log(_BY_CHANCE) for group in (axes, None))


def _log_chance(values: Floats, is_dropped: Truths, is_kept: Truths, axes: tuple[int, ...] | None) -> float:
    """Returns the log of the chance that a blind choice drops only each group's extremes, or 0 if this one did not."""
    lowest = values.min(axes, where=is_kept, initial=np.inf, keepdims=True)
    highest = values.max(axes, where=is_kept, initial=-np.inf, keepdims=True)
    if (is_dropped & (lowest <= values) & (values <= highest)).any():
        return 0.0
    total = 0.0
    for dropped, kept in zip(np.ravel(is_dropped.sum(axes)), np.ravel(is_kept.sum(axes)), strict=True):
        if dropped and kept:
            # Of all the ways to choose k of n values, k + 1 take them from the two ends.
            log_ways = math.lgamma(dropped + kept + 1) - math.lgamma(dropped + 1) - math.lgamma(kept + 1)
            total += math.log(dropped + 1) - log_ways
    return total
