"""Keeps a unit in the data when a rule leaves it no cell.

Whole units leave only by `exclude` or `missing`, which are limited and disclosed. A mask, a pairing or a pick can also
take away all the replicates that a unit has in some arm. Summaries would then pass over that unit in silence. So its
cells stay present, and are unknown.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..stats.ties import Truths
from .concerns import EMPTIED
from .context import EvalContext
from .nodes import Node
from .values import Value, without_repeats


def replicate_places(node: Node, context: EvalContext) -> tuple[int, ...]:
    """Returns where the replicates are in the array of a node that has a value for each unit."""
    if node.place_of(context.unit) is None:
        return ()
    return tuple(filter(None, map(node.place_of, context.replicates)))


def with_units_kept(value: Value, expected: Truths, node: Node, context: EvalContext) -> Value:
    """Returns a node's value. Wherever a unit has no cell left, those that are `expected` are present and unknown."""
    if value.present is None:
        return value
    has_cell = without_repeats(value.present).any(replicate_places(node, context), keepdims=True)
    return with_unknown_cells(value, expected & ~has_cell, node, context)


def with_unknown_cells(value: Value, cells: Truths, node: Node, context: EvalContext) -> Value:
    """Returns a node's value, in which these absent cells are present and unknown."""
    if value.present is None or not cells.any():
        return value
    context.flag(EMPTIED, node, cells)
    return value.absent_as_unknown().masked(value.present | cells)


def after_pairing(value: Value, operands: Sequence[Value], node: Node, context: EvalContext) -> Value:
    """Returns a value of paired cells, in which a unit is unknown if it has cells on each side and no pair."""
    masks = [without_repeats(operand.present) for operand in operands if operand.present is not None]
    places = replicate_places(node, context) if len(masks) > 1 else ()
    masks_differ = any(mask.shape[place] > 1 for mask in masks for place in places)
    if not masks_differ:
        return value
    on_each_side = reduce(np.logical_and, [mask.any(places, keepdims=True) for mask in masks])
    has_pair = reduce(np.logical_and, masks).any(places, keepdims=True)
    return with_unknown_cells(value, reduce(np.logical_or, masks) & on_each_side & ~has_pair, node, context)


def at_each_level(node: Node, context: EvalContext) -> Value:
    """Returns unit means by a replicate. A unit is unknown at a level at which a mask has left it no cell."""
    value = context.value(node.args[0])
    if value.present is None:
        return value
    is_in_data = value.present.any(replicate_places(node, context), keepdims=True)
    return with_unknown_cells(value, is_in_data & ~value.present, node, context)
