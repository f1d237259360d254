"""Builds what square brackets mean, besides the pick of one level.

A condition on one factor alone, such as `arm != "ours"`, is settled by the protocol. It is a *subset*, which keeps the
axis with fewer levels. Any other condition is settled by the records, and is part of a *mask*.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import listed
from . import operators
from .context import EvalContext
from .details import Given, Mask, Subset
from .needs import looked_at, measured
from .nodes import Axis, Level, Node, RuleError
from .pairing import picks_along
from .scope import Scope


def can_be_masked(node: Node, scope: Scope) -> bool:
    """Says whether a value has several cells for each unit, of which a mask could leave some."""
    return node.place_of(scope.unit) is not None and any(map(node.place_of, scope.replicates))


def narrowed(node: Node, conditions: Sequence[Node], scope: Scope) -> Node:
    """Returns a value with only the levels and cells for which all the conditions hold."""
    on_records = []
    for condition in _parts(conditions):
        if _is_on_one_factor(condition) and condition.names[0] in node.names:
            node = _subset(node, condition, scope)
        else:
            on_records.append(condition)
    return _masked(node, on_records, scope) if on_records else node


def _parts(conditions: Sequence[Node]) -> list[Node]:
    """Returns the conditions with each `and` taken apart, as that of a derived name."""
    parts = []
    for condition in conditions:
        parts += _parts(condition.args) if condition.operation is operators.AND else [condition]
    return parts


def _is_on_one_factor(condition: Node) -> bool:
    if condition.has_metric or len(condition.axes) != 1:
        return False
    return not any(isinstance(part.detail, Given) for part in condition.parts)


def _subset(node: Node, condition: Node, scope: Scope) -> Node:
    (factor,) = condition.axes
    if factor.name == scope.unit and node.place_of(scope.unit):
        raise RuleError(
            f"Square brackets drop no whole units, as `{condition.text}` would.",
            f"List only the levels of `{scope.unit}` that count, or drop units with `exclude`.",
        )
    holds = EvalContext({}).value(condition).data[0] == 1
    levels = {factor.levels[position] for position in np.flatnonzero(holds).tolist()}
    if levels.isdisjoint(node.axis(factor.name).levels):
        remedy = f"It has {listed(map(repr, node.axis(factor.name).levels))}."
        raise RuleError(f"`{condition.text}` holds for no level of `{factor.name}`.", remedy)
    return _on_levels(node, factor.name, levels)


def _on_levels(node: Node, name: str, levels: set[Level]) -> Node:
    """Returns a node with only those levels of an axis that are among these."""
    axis = node.axis(name)
    positions = tuple(position for position, level in enumerate(axis.levels) if level in levels)
    if len(positions) == len(axis):
        return node
    narrow = replace(axis, levels=tuple(axis.levels[position] for position in positions))
    axes = tuple(narrow if other is axis else other for other in node.axes)
    return Node(operators.SUBSET, node.kind, axes, (node,), Subset(name, positions), node.text)


def _masked(node: Node, conditions: Sequence[Node], scope: Scope) -> Node:
    fitted = tuple(_fitted(condition, node, scope) for condition in conditions)
    # Stops a mask from dropping the units with bad results, which no limit would hold.
    varies_within_unit = any(condition.place_of(name) for condition in fitted for name in scope.replicates)
    if not can_be_masked(node, scope) or not varies_within_unit:
        raise RuleError(
            f"A mask chooses among the replicates of each unit, and `{conditions[0].text}` would drop whole units.",
            "Mask the records before you summarise them, and list their factor under `replicates`. "
            "Whole units leave by `exclude`.",
        )
    # Stops trimming from going unseen under another spelling of the metric.
    own_columns = set(map(scope.column_of, measured([node])))
    trims = tuple(not own_columns.isdisjoint(map(scope.column_of, looked_at(condition))) for condition in fitted)
    return Node(operators.MASKED, node.kind, node.axes, (node, *fitted), Mask(trims), node.text)


def _fitted(condition: Node, node: Node, scope: Scope) -> Node:
    """Returns a condition on the very records that a value comes from: at the levels that the value has picked."""
    condition = scope.fitted(condition, node.axes)
    for axis in condition.axes:
        if axis.name not in node.names:
            condition = operators.picked(condition, axis.name, _picked_position(axis, condition, node, scope))
            continue
        condition = _on_levels(condition, axis.name, set(node.axis(axis.name).levels))
    scope.joined([node, condition])  # refuses a condition that lacks some of the value's levels
    return condition


def _picked_position(axis: Axis, condition: Node, node: Node, scope: Scope) -> int:
    """Returns where the one level that a value has picked is, along an axis of its condition."""
    levels = [level for name, level in picks_along(node, scope.unit) if name == axis.name]
    if len(levels) != 1 or levels[0] not in axis.levels:
        raise RuleError(
            f"`{condition.text}` has a value for each `{axis.name}`, and `{node.text}` has not.",
            f"Put the mask on the records themselves, or pick one level of `{axis.name}` in the condition.",
        )
    return axis.levels.index(levels[0])
