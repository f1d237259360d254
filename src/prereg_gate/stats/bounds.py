"""What confidence bounds are made of. A `level` is always one-sided.

scipy is imported only where it is called, because a lock stores its critical values so that `check` can do without it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .ties import Floats, Indices

RateBound = Callable[[Floats, Indices, float], Floats]
"""Takes the hits, the number of trials and the level, and gives a lower bound on the rate."""

CRITICAL_TOLERANCE = 1e-7
"""How far, relatively, a stored critical value may be from the true one. scipy's versions differ by less."""

_EXPANSION_ABOVE = 1_000  # degrees of freedom
_FRACTION_DEPTH = 120  # enough for 12 digits up to that many degrees of freedom
_BISECTIONS = 54  # which narrow an interval of 2 to the spacing of doubles


def t_critical(df: Floats | float, level: float) -> Floats:
    """Returns the value that Student's t stays below with probability `level`."""
    from scipy.special import stdtrit

    return np.asarray(stdtrit(df, level), dtype=float)


def is_t_critical(value: float, df: int, level: float) -> bool:
    """Says whether `value` is `t_critical(df, level)`, without scipy. Nonsense gives False and never an error.

    A lock with too small a critical value would buy passes, so the verifier tests each one.
    """
    if not (0.5 < level < 1 and 1 <= df < 1e100 and 1e-100 < value < 1e100):
        return False
    if df > _EXPANSION_ABOVE:
        return math.isclose(value, _t_critical_by_expansion(df, level), rel_tol=CRITICAL_TOLERANCE)
    just_below = value * (1 - CRITICAL_TOLERANCE)
    just_above = value * (1 + CRITICAL_TOLERANCE)
    return _t_excess(just_below, df, level) <= 0 <= _t_excess(just_above, df, level)


def _t_critical_by_expansion(df: int, level: float) -> float:
    """Expands Student's quantile about the normal one (Abramowitz and Stegun, 26.7.5)."""
    from statistics import NormalDist

    z = NormalDist().inv_cdf(level)
    first = (z**3 + z) / 4
    second = (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    fourth = (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160
    return z + (first + (second + (third + fourth / df) / df) / df) / df


def _t_excess(t: float, df: int, level: float) -> float:
    """Returns P(T <= t) - level, for t > 0 (Abramowitz and Stegun, 26.7.1).

    It works from the centre for a small t and from the tail for a large one, so that no digits cancel.
    """
    centre = t * t / (df + t * t)
    tail = df / (df + t * t)
    if centre < 3 / (df + 5):
        return _incomplete_beta(0.5, df / 2, centre, tail) / 2 - (level - 0.5)
    return (1 - level) - _incomplete_beta(df / 2, 0.5, tail, centre) / 2


def _incomplete_beta(a: float, b: float, x: float, one_minus_x: float) -> float:
    """Returns the regularised I_x(a, b) by its continued fraction (DLMF 8.17.22), for x <= (a + 1) / (a + b + 2)."""
    fraction = 1.0
    for m in range(_FRACTION_DEPTH // 2, 0, -1):
        even_term = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd_term = -(a + m - 1) * (a + b + m - 1) * x / ((a + 2 * m - 2) * (a + 2 * m - 1))
        fraction = 1 + odd_term / (1 + even_term / fraction)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log(one_minus_x) - log_beta) / (a * fraction)


def welch(sd_a: Floats, n_a: Indices, sd_b: Floats, n_b: Indices) -> tuple[Floats, Floats]:
    """Returns the standard error of a difference of two means, and its degrees of freedom (Welch 1947).

    It works with each arm's share of the variance, so that no square overflows.
    """
    error_a = sd_a / np.sqrt(n_a)
    error_b = sd_b / np.sqrt(n_b)
    error = np.hypot(error_a, error_b)
    share_a = np.where(error == 0, 0.5, np.square(error_a / error))
    df = 1 / (np.square(share_a) / (n_a - 1) + np.square(1 - share_a) / (n_b - 1))
    return error, df


def clopper_pearson_lower(hits: Floats, n: Indices, level: float) -> Floats:
    """Returns the exact lower bound on a rate, which is a quantile of a beta (Clopper and Pearson 1934)."""
    from scipy.special import betaincinv

    return np.where(hits == 0, 0.0, betaincinv(np.maximum(hits, 1), n - hits + 1, 1 - level))


def wilson_lower(hits: Floats, n: Indices, level: float) -> Floats:
    """Returns the lower score bound on a rate, with no correction for continuity (Wilson 1927)."""
    from statistics import NormalDist

    z = NormalDist().inv_cdf(level)
    bound = (hits + z * z / 2 - z * np.sqrt(hits * (n - hits) / n + z * z / 4)) / (n + z * z)
    return np.where(hits == 0, 0.0, bound)


def newcombe_lower(hits_a: Floats, n_a: Indices, hits_b: Floats, n_b: Indices, level: float) -> Floats:
    """Returns the lower bound on a difference of two independent rates, from the score bound of each.

    This is method 10 of Newcombe (1998, Statistics in Medicine 17).
    """
    rate_a = hits_a / n_a
    rate_b = hits_b / n_b
    lowest_a = wilson_lower(hits_a, n_a, level)
    highest_b = 1 - wilson_lower(np.asarray(n_b - hits_b, dtype=float), n_b, level)
    return np.asarray(rate_a - rate_b - np.hypot(rate_a - lowest_a, highest_b - rate_b))


def tango_lower(wins: Floats, losses: Floats, n: Indices, level: float) -> Floats:
    """Returns the lower score bound on a difference of two paired rates (Tango 1998, Statistics in Medicine 17).

    `wins` counts the pairs in which only the first is true, and `losses` those in which only the second is. The score
    falls as the supposed difference rises, so the bound is found by bisection.
    """
    from statistics import NormalDist

    z = NormalDist().inv_cdf(level)
    high = (wins - losses) / n
    low = np.full_like(high, -1.0)
    for _ in range(_BISECTIONS):
        difference = (low + high) / 2
        # The likeliest rate of losses at this difference is the larger root of a quadratic.
        linear = (2 * n - wins + losses) * difference - wins - losses
        constant = -losses * difference * (1 - difference)
        loss_rate = (np.sqrt(np.maximum(linear**2 - 8 * n * constant, 0)) - linear) / (4 * n)
        variance = np.maximum(n * (2 * loss_rate + difference * (1 - difference)), 0)
        is_rejected = wins - losses - n * difference > z * np.sqrt(variance)
        low = np.where(is_rejected, difference, low)
        high = np.where(is_rejected, high, difference)
    return low


def two_way(table: Floats) -> tuple[Floats, Floats]:
    """Returns the standard error of the mean of a table whose rows and columns are both samples, and its df.

    The table is the last two axes. The variance is (MS rows + MS columns - MS residual) / cells (Searle, Casella and
    McCulloch, Variance Components, chapter 4), with the degrees of freedom of Satterthwaite (1946, Biometrics Bulletin
    2). A variance component that comes out negative counts as 0, and its mean square then drops out of both.
    """
    rows, columns = table.shape[-2:]
    # Deviations are measured in spans, so that their squares neither overflow nor vanish.
    span = np.ptp(table, axis=(-2, -1), keepdims=True)
    deviations = (table - table.mean((-2, -1), keepdims=True)) / span
    row_effects = deviations.mean(-1, keepdims=True)
    column_effects = deviations.mean(-2, keepdims=True)
    residual_df = (rows - 1) * (columns - 1)
    of_rows = columns * np.square(row_effects).sum((-2, -1)) / (rows - 1)
    of_columns = rows * np.square(column_effects).sum((-2, -1)) / (columns - 1)
    residual = np.square(deviations - row_effects - column_effects).sum((-2, -1)) / residual_df

    rows_count = of_rows > residual
    columns_count = of_columns > residual
    row_term = of_rows * rows_count
    column_term = of_columns * columns_count
    residual_term = residual * (1 - rows_count.astype(float) - columns_count)
    total = row_term + column_term + residual_term
    df = total**2 / (row_term**2 / (rows - 1) + column_term**2 / (columns - 1) + residual_term**2 / residual_df)
    return span[..., 0, 0] * np.sqrt(total / (rows * columns)), df
