"""Computes masks, as in `rt[correct and rt > 200]`.

A cell whose condition is false becomes absent. One whose condition is unknown stays, and is unknown: a value that is
missing must not leave the data unless the rule says so, with `finite()`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..stats.ties import Truths
from .context import EvalContext
from .details import Mask
from .emptied import with_units_kept
from .nodes import Node
from .values import NO_TEXT, Value

_BY_CHANCE = 0.001


class _Condition(NamedTuple):
    """How all the conditions of a mask come out together. Where neither array is true, they hold."""

    fails: Truths
    undecided: Truths


def _condition(node: Node, context: EvalContext, trims: bool) -> _Condition:
    """Asks all the conditions. Without `trims`, a known cell meets each that looks at its own value."""
    value = context.value(node.args[0])
    fails = np.asarray(False)
    unknown = np.asarray(False)
    for condition, is_own in zip(node.args[1:], node.detail_as(Mask).trims, strict=True):
        part = context.lined_up(condition, node.names)
        # A condition that another mask has made absent does not hold.
        is_false = ~part.where_present(part.data != 0)
        is_lifted = not trims and (is_own or _drops_the_extremes(value, is_false))
        is_asked = value.unknown if is_lifted else np.True_
        fails = fails | (is_asked & is_false)
        unknown = unknown | (is_asked & part.unknown)
    return _Condition(fails, unknown & ~fails)


def _drops_the_extremes(value: Value, is_dropped: Truths) -> bool:
    """Says whether some cells are just the highest or the lowest known ones, beyond what chance would give.

    Stops: trimming by a copy of the outcome, or by a flag such as `outlier` that was computed from it.
    """
    data, is_dropped, is_present = np.broadcast_arrays(value.data, is_dropped, value.mask)
    is_known = is_present & ~np.isnan(data)
    dropped = data[is_known & is_dropped]
    kept = data[is_known & ~is_dropped]
    # Cells that all have one number are a code for no answer, as a time of 0 is.
    if len(kept) == 0 or len(dropped) == 0 or dropped.min() == dropped.max():
        return False
    if ((dropped >= kept.min()) & (dropped <= kept.max())).any():
        return False
    # Of all the ways to choose k of n cells, k + 1 take them from the two ends.
    log_ways = math.lgamma(len(kept) + len(dropped) + 1) - math.lgamma(len(kept) + 1) - math.lgamma(len(dropped) + 1)
    return math.log(len(dropped) + 1) - log_ways < math.log(_BY_CHANCE)


def masked(node: Node, context: EvalContext) -> Value:
    """Returns the first argument, absent wherever one of the others is false."""
    value = context.value(node.args[0])
    fails, undecided = _condition(node, context, context.trims)
    value = value.spread_to(np.broadcast_shapes(value.data.shape, fails.shape))
    if undecided.any():
        text = None if value.text is None else np.where(undecided, NO_TEXT, value.text)
        value = value._replace(data=np.where(undecided, np.nan, value.data), text=text)
    return with_units_kept(value.masked(~fails), value.mask, node, context)


def left_out(node: Node, context: EvalContext) -> Truths:
    """Returns the cells that a mask takes away."""
    return _condition(node, context, context.trims).fails & context.value(node.args[0]).mask


def trims_any(node: Node, context: EvalContext) -> bool:
    """Says whether a mask takes away some known cell for its own value alone."""
    fails, undecided = _condition(node, context, trims=False)
    return bool((left_out(node, context) & ~fails & ~undecided).any())
