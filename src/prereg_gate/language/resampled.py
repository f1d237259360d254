"""Computes bootstrap bounds. Each is a quantile of the draws, and its method says which one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..stats import location, resampling
from ..stats.ties import Floats, Indices, snapped
from . import bootstrap, ranges
from .bootstrap import Strata
from .concerns import FEW_UNITS, MANY_UNITS, NO_SPREAD, TOO_FEW_UNITS
from .context import Compute, EvalContext, Workings
from .details import Bound, Method
from .nodes import Node
from .values import Value

Share = Callable[[Node, EvalContext, Value, Strata], Floats]
"""Takes a bound, its draws and their units, and gives the share of the draws that lie below the bound."""


def _towards_end(node: Node, level: Floats) -> Floats:
    return level if node.operation.end == "upper" else 1 - level


def _by_cell(by_member: Indices, node: Node) -> Indices:
    return by_member.reshape(-1, *[1] * len(node.axes))


def _percentile(node: Node, _context: EvalContext, _draws: Value, _strata: Strata) -> Floats:
    """Takes the confidence as it is (Efron and Tibshirani 1993, chapter 13). On few units that is too narrow."""
    return _towards_end(node, np.asarray(node.detail_as(Bound).level))


def _expanded(node: Node, context: EvalContext, _draws: Value, strata: Strata) -> Floats:
    """Widens for the smallest group, since Welch's degrees of freedom are never fewer than that group's."""
    n = _by_cell(strata.smallest, node)
    critical = context.critical(np.asarray(n - 1), node.detail_as(Bound).level)
    return _towards_end(node, resampling.expanded_level(critical, n))


def _bca(node: Node, context: EvalContext, draws: Value, strata: Strata) -> Floats:
    estimate = context.value(node.args[0])
    left_out = bootstrap.resample(node.args[0], context, strata, resampling.jackknife)
    share = float(_percentile(node, context, draws, strata))
    count = np.minimum(_by_cell(strata.units, node), context.draws)
    return resampling.bca_share(share, estimate.data, estimate.scale, draws.data, left_out.data, count)


def _quantiles(draws: Value, shares: Floats) -> Value:
    """Returns each cell's quantile, at its own share. It is unknown if that is, or any draw."""
    shares = np.broadcast_to(shares, draws.data.shape[:-1])
    data = np.full(shares.shape, np.nan)
    scale = np.full(shares.shape, np.nan)
    for share in np.unique(shares[~np.isnan(shares)]).tolist():
        cells = shares == share
        numbers = draws.data[cells]
        # The scale is that of the draw at the quantile, so that a wild draw cannot widen a tie.
        rank = round(share * (numbers.shape[-1] - 1))
        nearest_draw = numbers.argpartition(rank)[:, rank, None]
        scale[cells] = np.take_along_axis(draws.scale[cells], nearest_draw, -1)[:, 0]
        data[cells] = np.quantile(numbers, share, axis=-1)
    return Value(snapped(data, scale), scale)


def _bound_at(share: Share) -> Compute:
    def compute(node: Node, context: EvalContext) -> Value:
        estimate = context.value(node.args[0])
        strata = bootstrap.strata_of(node.args[0], context, node.detail_as(Bound).units)
        context.workings[node] = Workings(strata.units, estimate.data, draws=context.draws)
        context.flag(TOO_FEW_UNITS, node, ~strata.are_enough)
        context.flag(FEW_UNITS, node, strata.are_enough & (strata.units < MANY_UNITS))
        if not strata.are_enough.any():
            return Value.exact(np.full_like(estimate.data, np.nan))
        draws = bootstrap.resample(node.args[0], context, strata, resampling.with_replacement)
        context.flag(NO_SPREAD, node, location.sd(draws.data, draws.scale)[0] == 0)
        quantile = _quantiles(draws, share(node, context, draws, strata))
        return Value.rounded(np.where(estimate.unknown, np.nan, quantile.data), quantile.scale)

    return compute


BOOTSTRAP_METHODS = {
    "expanded": Method(
        "expanded bootstrap", "expanded bootstrap", _bound_at(_expanded), ranges.of_argument, has_planned_critical=True
    ),
    "percentile": Method("bootstrap", "percentile bootstrap", _bound_at(_percentile), ranges.of_argument),
    "bca": Method("BCa bootstrap", "BCa bootstrap", _bound_at(_bca), ranges.of_argument),
}
"""What `method=` takes. A revision of the language names the default."""
