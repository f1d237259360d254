"""Tests of two independent samples, with the conventions of scipy 1.17. "greater" says that the first lies higher."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np

from . import bounds, location, resampling
from .association import ranks_of
from .significance import FLIPS, SIDES
from .ties import TOLERANCE, Floats, gap

EXACT_RANKS_UP_TO = 8  # in the smaller sample
_EXACT_PAIRS_UP_TO = 20_000  # the product of the two sizes, beyond which the exact distribution takes seconds


class TwoSampleTest(NamedTuple):
    """A test of whether two samples lie alike."""

    name: str
    title: str
    """What the report calls it."""
    p_values: Callable[[Floats, Floats, int], Floats]
    """Takes rows of known values, their scales, and how many at the start of each row are the first sample.

    Gives the p-values of all rows for each of `SIDES` in turn.
    """
    least_tail: Callable[[int], float]
    """Gives a one-sided p-value that no two samples of n values in all go below."""
    assumes_normal: bool = False
    """It is invalid on a few true-or-false values."""
    takes_truths: bool = False
    """Each value must be true or false."""


def _with_two_sides(greater: Floats, less: Floats) -> Floats:
    """Returns both tails, and the lesser one doubled."""
    return np.stack([greater, less, np.minimum(1, 2 * np.minimum(greater, less))])


def _welch(x: Floats, scale: Floats, split: int) -> Floats:
    """Refers the difference of the means over its standard error to Student's distribution (Welch 1947)."""
    from scipy.special import stdtr

    first = (x[:, :split], scale[:, :split])
    second = (x[:, split:], scale[:, split:])
    difference = gap(*location.mean(*first), *location.mean(*second))
    first_size = np.asarray(split)
    second_size = np.asarray(x.shape[-1] - split)
    error, df = bounds.welch(location.sd(*first)[0], first_size, location.sd(*second)[0], second_size)
    return _with_two_sides(stdtr(df, -difference / error), stdtr(df, difference / error))


def _mann_whitney(x: Floats, scale: Floats, split: int) -> Floats:
    """Tests the sum of the first sample's ranks (Mann and Whitney 1947).

    The method is chosen here, row by row, since scipy would choose one for all rows together.
    """
    from scipy.stats import mannwhitneyu

    ranks = ranks_of(x, scale)
    rest = x.shape[-1] - split
    has_no_tie = np.diff(np.sort(ranks, axis=-1), axis=-1).all(-1)
    is_exact = has_no_tie & (min(split, rest) <= EXACT_RANKS_UP_TO and split * rest <= _EXACT_PAIRS_UP_TO)
    varies = np.ptp(ranks, axis=-1) > 0
    methods: dict[Literal["exact", "asymptotic"], Any] = {"exact": is_exact, "asymptotic": varies & ~is_exact}
    tails = np.ones((2, len(x)))
    for method, rows in methods.items():
        if rows.any():
            first = ranks[rows, :split]
            second = ranks[rows, split:]
            tails[0, rows] = mannwhitneyu(first, second, alternative="greater", method=method, axis=-1).pvalue
            tails[1, rows] = mannwhitneyu(first, second, alternative="less", method=method, axis=-1).pvalue
    return _with_two_sides(tails[0], tails[1])


def _fisher(x: Floats, _scale: Floats, split: int) -> Floats:
    """Tests the table of hits and misses (Fisher 1935). Two sides add up all tables that are no likelier."""
    from scipy.stats import fisher_exact

    rest = x.shape[-1] - split
    hits = np.stack([x[:, :split].sum(-1), x[:, split:].sum(-1)], axis=-1).astype(int)
    # scipy takes one table at a time, and simulations repeat the same few.
    distinct, which = np.unique(hits, axis=0, return_inverse=True)
    p_values = np.empty((len(SIDES), len(distinct)))
    for index, (first, second) in enumerate(distinct.tolist()):
        table = np.array([[first, split - first], [second, rest - second]])
        p_values[0, index] = fisher_exact(table, "greater").pvalue
        p_values[1, index] = fisher_exact(table, "less").pvalue
        p_values[2, index] = fisher_exact(table, "two-sided").pvalue
    return p_values[:, which.ravel()]


def _splits(n: int, size: int) -> float:
    """Returns in how many ways n values give a first sample of this size, or infinity if that is over `FLIPS`."""
    smaller = min(size, n - size)
    ways = math.comb(n, smaller) if smaller < math.log2(FLIPS) else math.inf
    return ways if ways <= FLIPS else math.inf


def _first_samples(n: int, size: int) -> Iterator[Floats]:
    """Yields rows that mark with 1 the values of a first sample: all such rows if they are few, else fixed draws."""
    if math.isfinite(_splits(n, size)):
        chosen = np.array(list(combinations(range(n), min(size, n - size))))
        rows_at_a_time = max(1, resampling.BATCH // n)
        for start in range(0, len(chosen), rows_at_a_time):
            positions = chosen[start : start + rows_at_a_time]
            marks = np.zeros((len(positions), n))
            np.put_along_axis(marks, positions, 1.0, -1)
            yield marks if size <= n - size else 1 - marks
        return
    for keys in resampling.draws(FLIPS, n, below=2**32):
        keys = keys * n + np.arange(n)  # so that no two are equal
        yield (keys <= np.partition(keys, size - 1, axis=-1)[:, size - 1, None]).astype(float)


def _permutation(x: Floats, scale: Floats, split: int) -> Floats:
    """Counts the splits into two such samples whose means differ at least as much (Pitman 1937).

    The difference of the means rises with the sum of the first sample, so only that is computed.
    """
    n = x.shape[-1]
    observed = x[:, :split].sum(-1, keepdims=True)
    slack = TOLERANCE * scale.sum(-1, keepdims=True)  # a tie on paper counts as extreme
    pooled = np.sort(x, axis=-1)  # so that the order of the units plays no part
    counts = np.zeros((2, len(x)))
    for marks in _first_samples(n, split):
        rows_at_a_time = max(1, resampling.BATCH // len(marks))
        for start in range(0, len(x), rows_at_a_time):
            rows = slice(start, start + rows_at_a_time)
            rises = pooled[rows] @ marks.T - observed[rows]
            counts[0, rows] += np.count_nonzero(rises >= -slack[rows], axis=-1)
            counts[1, rows] += np.count_nonzero(rises <= slack[rows], axis=-1)
    ways = _splits(n, split)
    # Among random draws, the observed split counts as one more, so that p is never 0 (Phipson and Smyth 2010).
    tails = counts / ways if math.isfinite(ways) else (counts + 1) / (FLIPS + 1)
    return _with_two_sides(tails[0], tails[1])


def _one_split(n: int) -> float:
    """Returns a chance that no single split of n values goes below."""
    return 1 / _splits(n, n // 2)


_TESTS = (
    TwoSampleTest("t", "Welch t", _welch, lambda n: 0.0, assumes_normal=True),
    TwoSampleTest("mann-whitney", "Mann-Whitney", _mann_whitney, lambda n: 0.0),
    # Its two sides need not double a tail, so only half of the least tail is certain.
    TwoSampleTest("fisher", "Fisher exact", _fisher, lambda n: _one_split(n) / 2, takes_truths=True),
    TwoSampleTest("permutation", "permutation", _permutation, lambda n: max(_one_split(n), 1 / (FLIPS + 1))),
)
TESTS = {test.name: test for test in _TESTS}


def p_value(x: Floats, scale: Floats, split: int, test: TwoSampleTest, side: str, if_all_alike: float) -> Floats:
    """Returns the p-value of each row, whose first `split` values are one sample. It is unknown if any value is."""
    usable = ((x == 0) | (x == 1)).all(-1) if test.takes_truths else ~np.isnan(x).any(-1)
    p = np.full(len(x), np.nan)
    if usable.any():
        p[usable] = test.p_values(x[usable], scale[usable], split)[SIDES.index(side)]
    p[usable & np.isnan(p) & (location.sd(x, scale)[0] == 0)] = if_all_alike
    return p
