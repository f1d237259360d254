"""Random draws that are the same on every machine, and the quantile of them at which a bootstrap bound lies.

numpy guarantees the raw stream of PCG64 for a seed, but not what `Generator` makes of it. So only raw bits are used.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .ties import Floats, Indices, snapped

SEED = 1908
BATCH = 500_000  # numbers in memory at a time


def draws(count: int, n: int, below: int | Indices, width: int = 1) -> Iterator[Indices]:
    """Yields `count` rows of n whole numbers under `below`, in batches whose size does not change the draws.

    `below` may differ by column. `width` is how many numbers the caller will hold for each one drawn.
    """
    bits = np.random.PCG64(SEED)
    rows_at_a_time = max(1, BATCH // (n * width))
    for start in range(0, count, rows_at_a_time):
        raw = bits.random_raw((min(rows_at_a_time, count - start), n))
        # Scales the top 32 bits to the range by a multiplication and a shift (Lemire 2019), with no rejection step.
        raw >>= np.uint64(32)
        raw *= np.asarray(below, dtype=np.uint64)
        raw >>= np.uint64(32)
        yield raw.view(np.int64)


def with_replacement(count: int, sizes: Sequence[int], width: int = 1) -> Iterator[Indices]:
    """Yields rows of units that are drawn within groups of these sizes, which stand one after the other."""
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    for drawn in draws(count, sum(sizes), np.repeat(sizes, sizes), width):
        yield drawn + starts if len(sizes) > 1 else drawn


def jackknife(count: int, sizes: Sequence[int], width: int = 1) -> Iterator[Indices]:
    """Yields rows of all n units of some groups, each without one of them, in batches as `draws` does.

    There are at most `count` rows, so that the work grows with n and not with its square. Beyond that, each row leaves
    out an evenly spaced group (Efron and Narasimhan 2020, Journal of Computational and Graphical Statistics 29).
    """
    n = sum(sizes)
    groups = min(count, n)
    group_size = n // groups
    positions = np.arange(n)
    group_of = np.where(positions < groups * group_size, positions % groups, -1)
    rows_at_a_time = max(1, BATCH // (n * width))
    for start in range(0, groups, rows_at_a_time):
        left_out = np.arange(start, min(start + rows_at_a_time, groups))
        yield np.nonzero(group_of != left_out[:, None])[1].reshape(len(left_out), n - group_size)


def expanded_level(critical: Floats, n: Indices) -> Floats:
    """Returns the level of the expanded percentile bound (Hesterberg 2015, The American Statistician 69).

    `critical` is Student's, at n - 1 degrees of freedom. For a normal mean, the bound is then as wide as his.
    """
    z = critical * np.sqrt(n / (n - 1))
    return np.asarray(np.vectorize(math.erfc, otypes=[float])(-z / math.sqrt(2)) / 2)


def bca_share(share: float, estimate: Floats, scale: Floats, drawn: Floats, left_out: Floats, count: Indices) -> Floats:
    """Moves the share of a quantile for bias and skew (Efron and Tibshirani 1993, equations 14.10, 14.14 and 14.15).

    `drawn` has the bootstrap values along its last axis, and `left_out` the jackknife's in its first `count` places.
    A draw that ties with the estimate counts as half below it, as in scipy.
    """
    from scipy.special import ndtr, ndtri

    sides = np.sign(snapped(drawn - estimate[..., None], scale[..., None]))
    bias = ndtri((1 - sides.mean(-1)) / 2)
    is_filled = np.arange(left_out.shape[-1]) < count[..., None]
    centre = np.where(is_filled, left_out, 0).sum(-1) / count
    influence = np.where(is_filled, snapped(centre[..., None] - left_out, scale[..., None]), 0)
    largest = np.abs(influence).max(-1)
    influence = influence / largest[..., None]  # so that cubes neither overflow nor vanish
    skew = (influence**3).sum(-1) / np.square(influence).sum(-1) ** 1.5
    acceleration = np.where(largest == 0, 0.0, skew / 6)
    shifted = bias + ndtri(share)
    stretch = 1 - acceleration * shifted
    # Past the formula's pole, a lower bound would jump to the upper tail.
    return np.where(stretch > 0, ndtr(bias + shifted / stretch), np.nan)
