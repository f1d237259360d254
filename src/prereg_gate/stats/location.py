"""Means, spreads and order statistics. Each takes numbers with their scales, and returns a number with its scale."""

from __future__ import annotations

import math

import numpy as np

from .ties import TOLERANCE, Floats, snapped


def total(x: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Returns the sum."""
    total_scale = scale.sum(-1)
    return snapped(x.sum(-1), total_scale), total_scale


def mean(x: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Returns the arithmetic mean."""
    n = x.shape[-1]
    value, total_scale = total(x, scale)
    return value / n, total_scale / n


def sd(x: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Returns the standard deviation, with n - 1. It is exactly 0 where all the values tie."""
    n = x.shape[-1]
    largest_scale = scale.max(-1)
    if n < 2:
        return np.full_like(largest_scale, np.nan), largest_scale
    # Deviations are measured in spans, so that their squares neither overflow nor vanish.
    span = x.max(-1) - x.min(-1)
    deviations = (x - x.sum(-1, keepdims=True) / n) / span[..., None]
    spread = span * np.sqrt(np.square(deviations).sum(-1) / (n - 1))
    return np.where(span <= TOLERANCE * largest_scale, 0.0, spread), largest_scale


def _mean_of_ranks(x: Floats, scale: Floats, start: int, stop: int) -> tuple[Floats, Floats]:
    """Returns the mean of a slice of the sorted values. Only those set the scale, so an outlier cannot widen a tie."""
    positions = np.argsort(x, axis=-1)[..., start:stop]
    value, value_scale = mean(np.take_along_axis(x, positions, -1), np.take_along_axis(scale, positions, -1))
    # An unknown value sorts last, and must not be trimmed away.
    return np.where(np.isnan(x).any(-1), np.nan, value), value_scale


def median(x: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Returns the middle value, or the mean of the middle two."""
    n = x.shape[-1]
    return _mean_of_ranks(x, scale, (n - 1) // 2, n // 2 + 1)


def iqm(x: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Returns the mean of the middle half, cut as `scipy.stats.trim_mean(x, 0.25)` cuts it."""
    n = x.shape[-1]
    return _mean_of_ranks(x, scale, n // 4, n - n // 4)


def quantile(x: Floats, scale: Floats, share: float) -> tuple[Floats, Floats]:
    """Returns a quantile by linear interpolation, as numpy does by default (Hyndman and Fan 1996, definition 7)."""
    place = share * (x.shape[-1] - 1)
    below, below_scale = _mean_of_ranks(x, scale, math.floor(place), math.floor(place) + 1)
    above, above_scale = _mean_of_ranks(x, scale, math.ceil(place), math.ceil(place) + 1)
    value_scale = np.maximum(below_scale, above_scale)
    return snapped(below + (above - below) * (place % 1), value_scale), value_scale


def smallest(x: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Returns the least value."""
    position = x.argmin(-1, keepdims=True)  # that of the first NaN, if there is one
    return np.take_along_axis(x, position, -1)[..., 0], np.take_along_axis(scale, position, -1)[..., 0]


def largest(x: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Returns the greatest value."""
    value, value_scale = smallest(-x, scale)
    return -value, value_scale
