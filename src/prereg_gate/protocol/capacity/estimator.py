"""The formulas of the Graceful Extensibility estimator, as docs/capacity.md gives them. Arrays in, arrays out.

In an array of ratios the last axis is the channel, and the one before it the stress. In an array of margins the last
axis is the stress. Stress levels are in rising order.
"""

from __future__ import annotations

import numpy as np

from ...stats.ties import Floats, Indices, Truths, snapped

_RATIO_SCALE = np.ones(1)  # a margin is a ratio less 1, so its rounding error is that of a number near 1


def ratio(value: Floats, threshold: Floats, higher_is_better: Truths, epsilon: float, cap: float) -> Floats:
    """Returns each channel against its threshold, so that 1 is the operational boundary and more is better."""
    gain = value / np.maximum(threshold, epsilon)
    burden = (threshold + epsilon) / (np.maximum(value, 0) + epsilon)
    return np.asarray(np.clip(np.where(higher_is_better, gain, burden), 0, cap))


def margin(ratios: Floats, weakest: int) -> Floats:
    """Returns the mean of the weakest ratios, less 1."""
    if ratios.shape[-1] == 0:
        return np.full(ratios.shape[:-1], np.nan)
    value = np.sort(ratios, axis=-1)[..., :weakest].mean(-1) - 1
    # An unknown ratio sorts last, and might have been the weakest.
    return np.where(np.isnan(ratios).any(-1), np.nan, snapped(value, _RATIO_SCALE))


def bottleneck(ratios: Floats, rank: int) -> Indices:
    """Returns the position of the weakest channel, or with rank 2 of the next. On a tie, the first listed is weaker.

    It is -1 if any ratio is unknown, or there are too few channels.
    """
    is_left = np.ones(ratios.shape, dtype=bool)
    for _ in range(rank):
        lowest = np.where(is_left, ratios, np.inf).min(-1, keepdims=True)
        is_weakest = is_left & (snapped(ratios - lowest, ratios) == 0)
        position = np.where(is_weakest.any(-1), is_weakest.argmax(-1), -1)
        is_left &= np.arange(ratios.shape[-1]) != position[..., None]
    return position


def _first_miss(margins: Floats) -> tuple[Indices, Truths]:
    """Returns how many levels pass before the first that does not, and whether that one's margin is unknown."""
    passing = np.cumprod(margins >= 0, axis=-1).sum(-1)
    position = np.minimum(passing, margins.shape[-1] - 1)
    first_missed = np.take_along_axis(margins, position[..., None], -1)[..., 0]
    return passing, np.isnan(first_missed)


def boundary(margins: Floats, stress: Floats) -> Floats:
    """Returns the last level up to which every margin is at least 0. A later recovery does not extend it."""
    passing, unknown = _first_miss(margins)
    return np.where(unknown, np.nan, np.append(np.nan, stress)[passing])


def hard_boundary(ratios: Floats, stress: Floats, weakest: int, slack: float) -> Floats:
    """Returns the boundary if, besides, no single ratio may fall more than `slack` below 1."""
    hard = snapped(margin(ratios, 1) + slack, _RATIO_SCALE)
    return boundary(np.minimum(margin(ratios, weakest), hard), stress)


def boundary_without(ratios: Floats, stress: Floats, weakest: int) -> Floats:
    """Returns the boundary with each channel left out in turn, along a new last axis."""
    boundaries = []
    for channel in range(ratios.shape[-1]):
        others = np.delete(ratios, channel, axis=-1)
        boundaries.append(boundary(margin(others, weakest), stress))
    return np.stack(boundaries, axis=-1)


def first_cliff(margins: Floats, stress: Floats) -> Floats:
    """Returns the first level with a negative margin, which is unknown if there is none."""
    passing, unknown = _first_miss(margins)
    return np.where(unknown, np.nan, np.append(stress, np.nan)[passing])


def area(margins: Floats, stress: Floats) -> Floats:
    """Returns the area under the degradation curve by trapezoids, divided by the span of the stress levels."""
    height = np.maximum(margins + 1, 0)
    trapezoids = (height[..., 1:] + height[..., :-1]) / 2 * np.diff(stress)
    return np.asarray(trapezoids.sum(-1) / np.ptp(stress))
