"""Computes masks, as in `rt[correct and rt > 200]`.

A cell whose condition is false becomes absent. One whose condition is unknown stays, and is unknown: a value that is
missing must not leave the data unless the rule says so, with `finite()`.
"""

from __future__ import annotations

import numpy as np

from ..stats.ties import Truths
from .arithmetic import conjunction
from .context import EvalContext
from .details import Mask
from .emptied import with_units_kept
from .nodes import Node
from .values import NO_TEXT, Value


def _condition(node: Node, context: EvalContext, trims: bool) -> Value:
    """Returns whether all conditions hold. Without `trims`, a known cell meets each that looks at its own value."""
    is_known = ~context.value(node.args[0]).unknown
    parts = []
    for condition, is_own in zip(node.args[1:], node.detail_as(Mask).trims, strict=True):
        part = context.lined_up(condition, node.names)
        # A condition that another mask has made absent does not hold.
        data = part.data if part.present is None else np.where(part.present, part.data, 0.0)
        if is_own and not trims:
            data = np.where(is_known, 1.0, data)
        parts.append(Value(data, data))
    return conjunction(*parts)


def masked(node: Node, context: EvalContext) -> Value:
    """Returns the first argument, absent wherever one of the others is false."""
    value = context.value(node.args[0])
    condition = _condition(node, context, context.trims)
    value = value.spread_to(np.broadcast_shapes(value.data.shape, condition.data.shape))
    undecided = condition.unknown
    if undecided.any():
        text = None if value.text is None else np.where(undecided, NO_TEXT, value.text)
        value = value._replace(data=np.where(undecided, np.nan, value.data), text=text)
    had_cell = value.where_present(np.ones(value.data.shape, dtype=bool))
    return with_units_kept(value.masked(condition.data != 0), had_cell, node, context)


def left_out(node: Node, context: EvalContext) -> Truths:
    """Returns the cells that a mask takes away."""
    fails = _condition(node, context, context.trims).data == 0
    value = context.value(node.args[0])
    return value.where_present(np.broadcast_to(fails, np.broadcast_shapes(fails.shape, value.data.shape)))


def trims_any(node: Node, context: EvalContext) -> bool:
    """Says whether a mask takes away some known cell for its own value alone."""
    return bool((left_out(node, context) & (_condition(node, context, trims=False).data == 1)).any())
