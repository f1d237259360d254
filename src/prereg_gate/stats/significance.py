"""One-sample tests against 0, with the conventions of scipy 1.17, and adjustments for many tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import location, resampling
from .ties import TOLERANCE, Floats, snapped

FLIPS = 9_999
ALL_FLIPS_UP_TO = 13  # the largest n for which 2**n is within FLIPS
EXACT_RANKS_UP_TO = 50
SIDES = ("greater", "less", "two")


class OneSampleTest(NamedTuple):
    """A test of whether values lie about 0."""

    name: str
    title: str
    """What the report calls it."""
    tails: Callable[[Floats, Floats], Floats]
    """Takes rows of known values and their scales. Gives the p-values of all rows for "greater", then for "less"."""
    least_tail: Callable[[int], float]
    """Gives a one-sided p-value that no sample of n values goes below."""
    assumes_normal: bool = False
    """It is invalid on a few true-or-false values."""


def _student(x: Floats, scale: Floats) -> Floats:
    """Refers t = mean / (sd / sqrt(n)) to Student's distribution with n - 1 degrees of freedom."""
    from scipy.special import stdtr

    n = x.shape[-1]
    t = location.mean(x, scale)[0] / location.sd(x, scale)[0] * np.sqrt(n)
    return np.stack([stdtr(n - 1, -t), stdtr(n - 1, t)])


def _sign(x: Floats, _scale: Floats) -> Floats:
    """Refers the number of values on either side of 0 to the binomial distribution. Zeros are left out."""
    from scipy.special import bdtr

    above = (x > 0).sum(-1)
    below = (x < 0).sum(-1)
    return np.stack([bdtr(below, above + below, 0.5), bdtr(above, above + below, 0.5)])


def _flips(n: int) -> Iterator[Floats]:
    """Yields rows that mark with 1 the values whose sign is flipped: all such rows for a small n, else fixed draws."""
    if n <= ALL_FLIPS_UP_TO:
        bits = (np.arange(2**n)[:, None] >> np.arange(n)) & 1
        yield bits.astype(float)
        return
    for drawn in resampling.draws(FLIPS, n, below=2):
        yield drawn.astype(float)


def _permutation(x: Floats, scale: Floats) -> Floats:
    """Counts the flips of signs that give a mean at least as extreme as the one observed.

    Flipping a set of signs raises the mean just when the values in that set sum to less than 0.
    """
    n = x.shape[-1]
    counts = np.zeros((2, len(x)))
    slack = TOLERANCE * scale.sum(-1, keepdims=True)  # a tie on paper counts as extreme
    for flips in _flips(n):
        rows_at_a_time = max(1, resampling.BATCH // len(flips))
        for start in range(0, len(x), rows_at_a_time):
            rows = slice(start, start + rows_at_a_time)
            sums = x[rows] @ flips.T
            counts[0, rows] += np.count_nonzero(sums <= slack[rows], axis=-1)
            counts[1, rows] += np.count_nonzero(sums >= -slack[rows], axis=-1)
    if n <= ALL_FLIPS_UP_TO:
        return counts / float(2**n)
    # The observed signs count as one more draw, so that p is never 0 (Phipson and Smyth 2010).
    return (counts + 1) / (FLIPS + 1)


def _dense_ranks(x: Floats, scale: Floats) -> Floats:
    """Returns signed ranks without gaps, in which sizes that tie on paper share a rank and 0 stays 0."""
    order = np.argsort(np.abs(x), axis=-1)
    sizes = np.take_along_axis(np.abs(x), order, -1)
    scales = np.take_along_axis(scale, order, -1)
    rises = np.diff(sizes, axis=-1) > TOLERANCE * np.maximum(scales[:, 1:], scales[:, :-1])
    sorted_ranks = 1.0 + np.cumsum(np.pad(rises, ((0, 0), (1, 0))), axis=-1)
    ranks = np.empty_like(x)
    np.put_along_axis(ranks, order, sorted_ranks, -1)
    return np.asarray(ranks * np.sign(x))


def _scipy_wilcoxon(ranks: Floats, method: Any) -> Floats:
    """Returns both tails. `method` is "exact" or "asymptotic", a name that scipy's type stubs lack."""
    from scipy.stats import wilcoxon

    greater = wilcoxon(ranks, alternative="greater", method=method, axis=-1).pvalue
    less = wilcoxon(-ranks, alternative="greater", method=method, axis=-1).pvalue
    return np.stack([greater, less])


def _wilcoxon(x: Floats, scale: Floats) -> Floats:
    """Tests the sum of the signed ranks (Wilcoxon 1945). Zeros are left out.

    The method is chosen here, row by row, because scipy's own choice has changed between its versions.
    """
    from scipy.stats import rankdata

    n = x.shape[-1]
    ranks = _dense_ranks(x, scale)
    if n <= ALL_FLIPS_UP_TO:
        zeros = (ranks == 0).sum(-1, keepdims=True)
        midranks = np.sign(ranks) * (rankdata(np.abs(ranks), axis=-1) - zeros)
        return _permutation(midranks, np.abs(midranks))
    has_no_tie = np.abs(ranks).max(-1) == n
    exact = has_no_tie & ranks.all(-1) & (n <= EXACT_RANKS_UP_TO)
    approximate = ~exact & ranks.any(-1)
    tails = np.full((2, len(x)), np.nan)
    if exact.any():
        tails[:, exact] = _scipy_wilcoxon(ranks[exact], "exact")
    if approximate.any():
        tails[:, approximate] = _scipy_wilcoxon(ranks[approximate], "asymptotic")
    return tails


_TESTS = (
    OneSampleTest("t", "t", _student, lambda n: 0.0, assumes_normal=True),
    OneSampleTest("wilcoxon", "Wilcoxon signed-rank", _wilcoxon, lambda n: 0.5**n if n <= ALL_FLIPS_UP_TO else 0.0),
    OneSampleTest("sign", "sign", _sign, lambda n: 0.5**n),
    OneSampleTest("permutation", "permutation", _permutation, lambda n: max(0.5**n, 1 / (FLIPS + 1))),
)
TESTS = {test.name: test for test in _TESTS}


def p_value(x: Floats, scale: Floats, test: OneSampleTest, side: str, if_all_zero: float) -> Floats:
    """Returns the p-value of each sample, unknown if any of its values is. Two sides double the lesser tail."""
    rows = snapped(x, scale).reshape(-1, x.shape[-1])
    scales = scale.reshape(rows.shape)
    usable = ~np.isnan(rows).any(-1)
    p = np.full(len(rows), np.nan)
    if usable.any():
        tails = test.tails(rows[usable], scales[usable])
        p[usable] = np.minimum(1, 2 * tails.min(0)) if side == "two" else tails[SIDES.index(side)]
    p[np.isnan(p) & (rows == 0).all(-1)] = if_all_zero
    return p.reshape(x.shape[:-1])


def least_p_value(tail: float, side: str) -> float:
    """Returns a p-value that a test never goes below, given the same of its one-sided ones."""
    return min(1.0, 2 * tail) if side == "two" else tail


def _adjusted(p: Floats, adjust: Callable[[Floats], Floats]) -> Floats:
    """Adjusts each row. One value that is no p-value makes its row unknown, so that the family cannot shrink."""
    usable = ((p >= 0) & (p <= 1)).all(-1, keepdims=True)
    return np.where(usable, adjust(np.where(usable, p, 1.0)), np.nan)


def _step_down(p: Floats) -> Floats:
    order = np.argsort(p, axis=-1)
    multiplied = np.take_along_axis(p, order, -1) * np.arange(p.shape[-1], 0, -1)
    adjusted = np.empty_like(p)
    np.put_along_axis(adjusted, order, np.minimum(1, np.maximum.accumulate(multiplied, axis=-1)), -1)
    return adjusted


def holm(p: Floats) -> Floats:
    """Adjusts p-values so that they hold the chance of any false claim in a row (Holm 1979)."""
    return _adjusted(p, _step_down)


def fdr(p: Floats) -> Floats:
    """Adjusts p-values so that they hold the share of false claims in a row (Benjamini and Hochberg 1995)."""
    from scipy.stats import false_discovery_control

    return _adjusted(p, lambda rows: np.reshape(false_discovery_control(rows, axis=-1), rows.shape))
