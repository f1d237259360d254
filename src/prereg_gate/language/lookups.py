"""Computes the nodes that only fetch or select values: names, picks, lists, and the values of earlier stages."""

from __future__ import annotations

import numpy as np

from ..stats.ties import Indices
from .context import Compute, EvalContext
from .details import Constant, Given, LineUp, Metric, Nested, Output, Pick, Planned, Subset
from .emptied import with_units_kept
from .nodes import Node
from .values import Value, arrange, jointly_present


def constant(node: Node, _context: EvalContext) -> Value:
    """Returns a literal or a parameter, as a batch of one."""
    value = node.detail_as(Constant).value
    if isinstance(value, str):
        return Value.of([value], (1,))
    return Value(np.array([value], dtype=float), np.array([abs(value)], dtype=float))


def metric(node: Node, context: EvalContext) -> Value:
    """Returns a metric of the records."""
    return context.on_present_records(context.metrics[node.detail_as(Metric).name], node)


def given(node: Node, context: EvalContext) -> Value:
    """Returns a value from outside the records."""
    return context.given[node.detail_as(Given).name]


def nested(node: Node, context: EvalContext) -> Value:
    """Returns each unit's own levels of a factor."""
    return context.on_present_records(context.given[node.detail_as(Nested).name], node)


def output(node: Node, context: EvalContext) -> Value:
    """Returns a value of the stage's own analysis. It is unknown where that was not run on these very records."""
    return context.given.get(f"analysis.{node.detail_as(Output).key}", Value.of([None], (1,)))


def handed_over(_node: Node, _context: EvalContext) -> Value:
    """Stands for a metric that the analysis reads. No rule gets its cells that way."""
    return Value.of([0], (1,))


def planned(node: Node, context: EvalContext) -> Value:
    """Returns a value that the design fixes, such as the levels of a factor."""
    value = Value.of(node.detail_as(Planned).cells, (1, *map(len, node.axes)))
    return _on_units_of_records(value, node, context)


def line_up(node: Node, context: EvalContext) -> Value:
    """Returns an earlier stage's value on this stage's levels. It is unknown at a level that the earlier one lacks."""
    detail = node.detail_as(LineUp)
    value = _take(context.value(node.args[0]), np.asarray(detail.positions), 1 + node.names.index(detail.axis))
    return _on_units_of_records(value, node, context) if detail.axis == context.unit else value


def pick(node: Node, context: EvalContext) -> Value:
    """Returns one level of an axis."""
    detail = node.detail_as(Pick)
    source = node.args[0]
    value = context.value(source)
    place = 1 + source.names.index(detail.axis)
    if detail.position < value.data.shape[place]:
        picked = value.map(lambda array: array.take(detail.position, place))
        if value.present is None or detail.axis not in context.replicates:
            return picked
        return with_units_kept(picked, np.asarray(value.present.any(place)), node, context)
    # A simulation with fewer units than planned has no such unit.
    return _take(value, np.array([-1]), place).map(lambda array: array.squeeze(place))


def subset(node: Node, context: EvalContext) -> Value:
    """Returns some levels of an axis."""
    detail = node.detail_as(Subset)
    value = context.value(node.args[0])
    place = 1 + node.names.index(detail.axis)
    narrowed = value.map(lambda array: array.take(detail.positions, place))
    if value.present is None or detail.axis not in context.replicates:
        return narrowed
    return with_units_kept(narrowed, np.asarray(value.present.any(place, keepdims=True)), node, context)


def stack(axis: str | None = None) -> Compute:
    """Returns the computation in which the arguments become the levels of a new axis, by default the node's last."""

    def compute(node: Node, context: EvalContext) -> Value:
        place = 1 + node.names.index(axis or node.names[-1])
        layers = [context.lined_up(arg, node.names) for arg in node.args]
        data = np.concatenate(np.broadcast_arrays(*(layer.data for layer in layers)), axis=place)
        scale = np.concatenate(np.broadcast_arrays(*(layer.scale for layer in layers)), axis=place)
        return Value(data, scale).masked(jointly_present(layers))

    return compute


def count_excluded(node: Node, context: EvalContext) -> Value:
    """Counts the excluded units that have a record for which a condition is true."""
    if context.excluded is None:
        return Value.exact(np.zeros((1, *map(len, node.axes))))
    condition = node.args[0]
    by_unit = [*node.names, context.unit]
    others = [name for name in condition.names if name not in by_unit]
    value = context.excluded.before.lined_up(condition, [*by_unit, *others])
    holds = value.where_present(value.data == 1).any(tuple(range(1 + len(by_unit), value.data.ndim)))
    return Value.exact((holds & arrange(context.excluded.units, [context.unit], by_unit)).sum(-1))


def _take(value: Value, positions: Indices, place: int) -> Value:
    """Returns the cells at some positions along one axis. The position -1 gives unknown cells."""
    taken = value.map(lambda array: array.take(positions, place))
    exists = np.expand_dims(positions >= 0, [axis for axis in range(value.data.ndim) if axis != place])
    filled = taken._replace(present=None).masked(exists).absent_as_unknown()
    return filled._replace(present=taken.present)


def _on_units_of_records(value: Value, node: Node, context: EvalContext) -> Value:
    """Fits a value that has one entry for each planned unit to the units that the metrics hold."""
    place = node.place_of(context.unit)
    if place is not None and context.simulated_units is not None:
        stand_ins = np.arange(context.simulated_units) % value.data.shape[place]
        value = value.map(lambda array: array.take(stand_ins, place))
    return context.on_present_records(value, node)
