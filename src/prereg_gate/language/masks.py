"""Computes masks, as in `rt[correct and rt > 200]`.

A cell whose condition is false becomes absent. One whose condition is unknown stays, and is unknown: a value that is
missing must not leave the data unless the rule says so, with `finite()`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..stats.extremes import are_extremes
from ..stats.ties import Truths
from .context import EvalContext
from .details import Mask
from .emptied import with_units_kept
from .nodes import Node
from .values import NO_TEXT, Value


class _Condition(NamedTuple):
    """How all the conditions of a mask come out together. Where neither array is true, they hold."""

    fails: Truths
    undecided: Truths


def _condition(node: Node, context: EvalContext, trims: bool) -> _Condition:
    """Asks all the conditions. Without `trims`, a known cell meets each that looks at its own value."""
    value = context.value(node.args[0])
    parts = [context.lined_up(condition, node.names) for condition in node.args[1:]]
    # A condition that another mask has made absent does not hold.
    are_false = [~part.where_present(part.data != 0) for part in parts]
    are_lifted = [False] * len(parts) if trims else _which_trim(node, context, are_false)
    fails = np.asarray(False)
    unknown = np.asarray(False)
    for part, is_false, is_lifted in zip(parts, are_false, are_lifted, strict=True):
        is_asked = value.unknown if is_lifted else np.True_
        fails = fails | (is_asked & is_false)
        unknown = unknown | (is_asked & part.unknown)
    return _Condition(fails, unknown & ~fails)


def _which_trim(node: Node, context: EvalContext, are_false: Sequence[Truths]) -> list[bool]:
    """Says of each condition whether it looks at the masked value, by name or by what it drops.

    Stops: trimming by a copy of the outcome, or by a flag such as `outlier` that was computed from it.
    """
    value = context.value(node.args[0])
    replicate_axes = tuple(place for place, name in enumerate(node.names, start=1) if name in context.replicates)
    trimming = []
    for index, is_own in enumerate(node.detail_as(Mask).trims):
        if is_own:
            trimming.append(True)
            continue
        others = [*are_false[:index], *are_false[index + 1 :]]
        is_at_stake = ~reduce(np.logical_or, others, value.unknown | ~value.mask)
        is_dropped = is_at_stake & are_false[index]
        is_kept = is_at_stake & ~are_false[index]
        trimming.append(are_extremes(value.data, is_dropped, is_kept, replicate_axes))
    return trimming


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
