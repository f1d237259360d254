"""Computes bounds on rates, and tests. Bounds on means are in `means`, and bootstrap bounds in `resampled`."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ..stats import bounds, location, significance, two_samples
from ..stats.ties import Floats
from . import means, ranges
from .concerns import NO_SPREAD, TOO_FEW_UNITS
from .context import Compute, EvalContext, Workings
from .details import Bound, Method, Significance
from .nodes import Node
from .samples import Sample
from .values import Value


def bound(node: Node, context: EvalContext) -> Value:
    """Computes a confidence bound by the method that it was compiled with."""
    return node.detail_as(Bound).method.compute(node, context)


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


def p_value(node: Node, context: EvalContext) -> Value:
    """Computes a test of the unit means against 0, or of two independent samples against each other."""
    test = node.detail_as(Significance).test
    if isinstance(test, two_samples.TwoSampleTest):
        return _of_two_samples(node, context, test)
    return _of_one_sample(node, context, test)


def _of_two_samples(node: Node, context: EvalContext, test: two_samples.TwoSampleTest) -> Value:
    detail = node.detail_as(Significance)
    first, second = (Sample(context, [arm], node.names) for arm in node.args)
    p = first.apply_with(
        second, partial(two_samples.p_value, test=test, side=detail.side, if_all_alike=detail.if_all_zero)
    )
    estimate = first.apply(location.mean)[0] - second.apply(location.mean)[0]
    context.workings[node] = Workings(first.size, estimate, n_versus=second.size)
    context.flag(TOO_FEW_UNITS, node, (first.size == 0) | (second.size == 0))
    if test.assumes_normal:
        spread = np.add(*(means.moments(node, arm, context, detail.agreement_is_truth).sd for arm in node.args))
        claims_nothing = (p == 1) & (estimate == 0)
        context.flag(NO_SPREAD, node, (spread == 0) & ~claims_nothing)
        p = np.where(np.isnan(spread) & ~claims_nothing, np.nan, p)
    return Value.exact(p)


def _of_one_sample(node: Node, context: EvalContext, test: significance.OneSampleTest) -> Value:
    detail = node.detail_as(Significance)

    def statistic(data: Floats, scale: Floats) -> tuple[Floats, Floats]:
        p = significance.p_value(data, scale, test, detail.side, detail.if_all_zero)
        return p, location.mean(data, scale)[0]

    sample = Sample(context, node.args, node.names)
    p, mean = sample.apply(statistic)
    context.workings[node] = Workings(sample.size, mean)
    if test.assumes_normal:
        sd = means.moments(node, node.args[0], context, detail.agreement_is_truth).sd
        # Where all values are 0 and p is 1, nothing is claimed that could rest on the lack of spread.
        claims_nothing = (p == 1) & sample.all_in((0,))
        context.flag(NO_SPREAD, node, (sd == 0) & ~claims_nothing)
        p = np.where(np.isnan(sd) & ~claims_nothing, np.nan, p)
    return Value.exact(p)


def _rate_method(label: str, lower_bound: bounds.RateBound) -> Method:
    return Method(label, label.title(), _rate(lower_bound), ranges.rate(lower_bound))


# What `method=` and `if_all_zero=` take. A revision of the language names the default of each.
RATE_METHODS = {
    "clopper-pearson": _rate_method("clopper-pearson", bounds.clopper_pearson_lower),
    "wilson": _rate_method("wilson", bounds.wilson_lower),
}
IF_ALL_ZERO = {"one": 1.0, "unknown": math.nan}
