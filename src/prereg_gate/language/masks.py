"""Computes masks, as in `rt[correct and rt > 200]`.

A cell whose condition is false becomes absent. One whose condition is unknown stays, and is unknown: a value that is
missing must not leave the data unless the rule says so, with `finite()`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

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
    fails = np.asarray(False)
    unknown = np.asarray(False)
    for condition, is_own in zip(node.args[1:], node.detail_as(Mask).trims, strict=True):
        part = context.lined_up(condition, node.names)
        is_asked = context.value(node.args[0]).unknown if is_own and not trims else np.True_
        # A condition that another mask has made absent does not hold.
        fails = fails | (is_asked & ~part.where_present(part.data != 0))
        unknown = unknown | (is_asked & part.unknown)
    return _Condition(fails, unknown & ~fails)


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
