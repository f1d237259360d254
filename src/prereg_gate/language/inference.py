"""Computes bounds and tests. The tables of their methods are at the end.

The number of units is always that of the present ones, so degrees of freedom follow an exclusion. Where only the
records can show that a method is invalid, its value is unknown.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..stats import bounds, location, significance
from ..stats.ties import Floats, Indices, snapped
from . import bootstrap, ranges
from .context import Compute, Concern, EvalContext, Workings
from .details import Bound, Method, Significance
from .nodes import Node
from .samples import Sample
from .values import Value

MANY_UNITS = 30
"""With fewer, Student's t on true or false is invalid, and a bootstrap is disclosed."""
BOOTSTRAP_UNITS = 10
"""With fewer, a bootstrap is invalid."""

NO_SPREAD = Concern("All units agree exactly in {}, so no uncertainty could be measured.")
FEW_UNITS = Concern("Under 30 units stand behind {}, so it claims more certainty than they can give.")
TOO_FEW_UNITS = Concern("{} has too few units left", invalidates=True)
TRUE_OR_FALSE = Concern(
    "{} has one true or false for each of under 30 units, for which Student's t is invalid: use a rate bound",
    invalidates=True,
)
DISCLOSED = {"no-spread": NO_SPREAD, "few-units": FEW_UNITS}
"""By the code under which a gate discloses each."""


def bound(node: Node, context: EvalContext) -> Value:
    """Computes a confidence bound by the method that it was compiled with."""
    return node.detail_as(Bound).method.compute(node, context)


class _Moments(NamedTuple):
    mean: Floats
    scale: Floats
    sd: Floats
    """Unknown where Student's t would be invalid."""
    n: Indices


def _mean_and_sd(data: Floats, scale: Floats) -> tuple[Floats, Floats, Floats]:
    mean, mean_scale = location.mean(data, scale)
    return mean, mean_scale, location.sd(data, scale)[0]


def _rescaled_reading(node: Node) -> Node | None:
    """Returns the one metric or truth value of which `node` is only a rescaling, as `1 - failed` is; or None."""
    if node.metric is not None or node.kind == "truth":
        return node
    varying = [arg for arg in node.args if arg.axes]
    reading = _rescaled_reading(varying[0]) if len(varying) == 1 else None
    if reading is None:
        return None
    if node.pick:
        return replace(node, args=(reading,), axes=reading.axes_without(node.pick.axis))
    # The least or the greatest of many 0s and 1s is a 0 or a 1. Any other summary of them is not.
    pools = any(len(axis) > 1 and axis not in node.axes for axis in varying[0].axes)
    return reading if node.operation.limits == "values" or not pools else None


def _moments(node: Node, arm: Node, context: EvalContext) -> _Moments:
    """Returns what Student's t needs of one argument of `node`, and flags what makes it invalid or doubtful."""
    sample = Sample(context, [arm], node.names)
    mean, scale, sd = sample.apply(_mean_and_sd)
    few = sample.size < MANY_UNITS
    if few.any():
        context.flag(TOO_FEW_UNITS, node, sample.size < 2)
        reading = None if context.in_bootstrap else _rescaled_reading(arm)
        if reading is None:
            # A paired difference of true-or-false values is computed, and disclosed.
            context.flag(FEW_UNITS, node, few & sample.all_in((-1, 0, 1)) & (sd > 0))
        else:
            # Stops `lower(100 * ok)` from proving a rate that `lower(ok)` could not.
            readings = sample if reading is arm else Sample(context, [reading], node.names)
            invalid = few & readings.all_in((0, 1))
            context.flag(TRUE_OR_FALSE, node, invalid)
            sd = np.where(invalid, np.nan, sd)
    return _Moments(mean, scale, sd, sample.size)


def _beyond(node: Node, context: EvalContext, estimate: Floats, scale: Floats, distance: Floats) -> Value:
    """Returns the number that lies `distance` from the estimate, towards the node's end."""
    context.flag(NO_SPREAD, node, distance == 0)
    scale = np.maximum(scale, distance)
    value = estimate - distance if node.operation.end == "lower" else estimate + distance
    return Value.rounded(snapped(value, scale), scale)


def _student(node: Node, context: EvalContext) -> Value:
    """Computes mean ± t(n - 1) * sd / sqrt(n) (Student 1908)."""
    mean, scale, sd, n = _moments(node, node.args[0], context)
    error = sd / np.sqrt(n)
    critical = context.critical(np.asarray(n - 1), node.detail_as(Bound).level)
    context.workings[node] = Workings(n, mean, error, np.asarray(n - 1.0), critical)
    return _beyond(node, context, mean, scale, critical * error)


def _welch(node: Node, context: EvalContext) -> Value:
    """Computes the bound on a difference of two independent means, whose spreads may differ (Welch 1947)."""
    first = _moments(node, node.args[0], context)
    second = _moments(node, node.args[1], context)
    estimate = first.mean - second.mean
    error, df = bounds.welch(first.sd, first.n, second.sd, second.n)
    critical = bounds.t_critical(df, node.detail_as(Bound).level)
    context.workings[node] = Workings(first.n, estimate, error, df, critical)
    return _beyond(node, context, estimate, np.maximum(first.scale, second.scale), critical * error)


def _rate(lower_bound: bounds.RateBound) -> Compute:
    """Returns the computation of either end. The upper bound on hits is 1 less the lower bound on misses."""

    def compute(node: Node, context: EvalContext) -> Value:
        sample = Sample(context, node.args, node.names)
        hits = sample.apply(location.total)[0]
        n = sample.size
        level = node.detail_as(Bound).level
        context.workings[node] = Workings(n, hits / n)
        if node.operation.end == "lower":
            return Value.exact(lower_bound(hits, n, level))
        misses = np.asarray(n - hits, dtype=float)
        return Value.exact(1 - lower_bound(misses, n, level))

    return compute


def _percentile(node: Node, context: EvalContext) -> Value:
    """Computes a quantile of the summary's bootstrap draws (Efron and Tibshirani 1993, chapter 13)."""
    detail = node.detail_as(Bound)
    estimate = context.value(node.args[0])
    n = bootstrap.unit_counts(context, detail.units)
    context.workings[node] = Workings(n, estimate.data, draws=context.draws)
    context.flag(TOO_FEW_UNITS, node, n < BOOTSTRAP_UNITS)
    context.flag(FEW_UNITS, node, (n >= BOOTSTRAP_UNITS) & (n < MANY_UNITS))
    if (n < BOOTSTRAP_UNITS).all():
        return Value.exact(np.full_like(estimate.data, np.nan))
    draws = bootstrap.resample(node.args[0], context, BOOTSTRAP_UNITS)
    context.flag(NO_SPREAD, node, location.sd(draws.data, draws.scale)[0] == 0)
    share = detail.level if node.operation.end == "upper" else 1 - detail.level
    # The scale is that of the draw at the quantile, so that a wild draw cannot widen a tie.
    rank = round(share * (context.draws - 1))
    nearest_draw = draws.data.argpartition(rank)[..., rank, None]
    scale = np.take_along_axis(draws.scale, nearest_draw, -1)[..., 0]
    quantile = snapped(np.quantile(draws.data, share, axis=-1), scale)
    return Value.rounded(np.where(estimate.unknown, np.nan, quantile), scale)


def p_value(node: Node, context: EvalContext) -> Value:
    """Computes a one-sample test of the unit means against 0."""
    detail = node.detail_as(Significance)

    def statistic(data: Floats, scale: Floats) -> tuple[Floats, Floats]:
        p = significance.p_value(data, scale, detail.test, detail.side, detail.if_all_zero)
        return p, location.mean(data, scale)[0]

    sample = Sample(context, node.args, node.names)
    p, mean = sample.apply(statistic)
    context.workings[node] = Workings(sample.size, mean)
    if detail.test.assumes_normal:
        sd = _moments(node, node.args[0], context).sd
        context.flag(NO_SPREAD, node, sd == 0)
        p = np.where(np.isnan(sd), np.nan, p)
    return Value.exact(p)


def _rate_method(label: str, lower_bound: bounds.RateBound) -> Method:
    return Method(label, label.title(), _rate(lower_bound), ranges.rate(lower_bound))


# What `method=` and `if_all_zero=` take. A revision of the language names the default of each.
MEAN_METHODS = {
    "t": Method("t", "Student-t", _student, ranges.beyond_mean, assumes_normal=True, has_planned_critical=True),
}
VERSUS_METHODS = {
    "t": Method("welch", "Welch", _welch, ranges.of_kind, assumes_normal=True),
}
RATE_METHODS = {
    "clopper-pearson": _rate_method("clopper-pearson", bounds.clopper_pearson_lower),
    "wilson": _rate_method("wilson", bounds.wilson_lower),
}
BOOTSTRAP_METHODS = {
    "percentile": Method("bootstrap", "bootstrap", _percentile, ranges.of_argument),
}
IF_ALL_ZERO = {"unknown": math.nan}
