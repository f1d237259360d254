"""Evaluates a summary again on units that are drawn with replacement.

Whole units are drawn, so pairs and replicates stay together. What each unit contributes is computed once, and only the
part of the tree that works across units is redone, with the draws as members of the batch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ..stats import resampling
from ..stats.ties import Indices
from .context import EvalContext
from .nodes import Node
from .values import Array, Value, without_repeats

Parts = dict[Node, Value]
Scheme = Callable[[int, int, int], Iterator[Indices]]
"""Takes the most rows wanted, the number of units and the numbers held for each. Yields rows of units, in batches."""


def _with_replacement(count: int, n: int, width: int) -> Iterator[Indices]:
    return resampling.draws(count, n, below=n, width=width)


def unit_counts(context: EvalContext, planned: int) -> Indices:
    """Returns how many units there are to draw from: one number, or one for each member of the batch."""
    if context.presence is None:
        return np.asarray(context.simulated_units or planned)
    return np.asarray(context.presence.along([context.unit]).sum(-1))


def resample(summary: Node, context: EvalContext, least: int, scheme: Scheme = _with_replacement) -> Value:
    """Returns the summary in each draw, with the draws as a last axis. With under `least` units, all are unknown.

    If the scheme gives some members of the batch fewer draws than others, theirs are padded with unknown ones.
    """
    parts = {part: context.value(part) for part in _unit_wise_parts(summary, context.unit)}
    shape = context.value(summary).data.shape
    batch = shape[0]
    parts = {part: value.spread_to((batch, *value.data.shape[1:])) for part, value in parts.items()}
    if context.presence is None:
        return _resample_all_units(summary, parts, context, scheme)

    # Absent units are never drawn. Members with equally many present units are packed and resampled together.
    present = context.presence.along([context.unit])
    present = np.broadcast_to(present, (batch, present.shape[1]))
    counts = present.sum(-1)
    data = np.full((*shape, context.draws), np.nan)
    scale = np.full_like(data, np.nan)
    for count in np.unique(counts[counts >= least]):
        members = np.flatnonzero(counts == count)
        units = np.nonzero(present[members])[1].reshape(len(members), count)
        group = {part: _packed(value, members, units, part.place_of(context.unit)) for part, value in parts.items()}
        draws = _resample_all_units(summary, group, context, scheme)
        data[members, ..., : draws.data.shape[-1]] = draws.data
        scale[members, ..., : draws.data.shape[-1]] = draws.scale
    return Value(data, scale)


def _packed(value: Value, members: Indices, units: Indices, place: int | None) -> Value:
    """Returns some members of the batch, each with only its own units along the axis at `place`."""
    value = value.map(lambda array: array[members])
    if place is None:
        return value
    positions = np.expand_dims(units, [axis for axis in range(1, value.data.ndim) if axis != place])
    value = value.map(lambda array: np.take_along_axis(array, positions, place))
    return value._replace(present=None).masked(value.present)  # drops a mask that no longer hides anything


def _resample_all_units(summary: Node, parts: Parts, context: EvalContext, scheme: Scheme) -> Value:
    """Does the work of `resample` where no unit is absent, a few draws at a time so that memory stays bounded."""
    places = {part: part.place_of(context.unit) for part in parts}
    by_unit, unit_place = next((parts[part], place) for part, place in places.items() if place)
    batch = len(by_unit.data)
    n = by_unit.data.shape[unit_place]
    numbers_per_unit = sum(_distinct_numbers(value) for value in parts.values()) // n + 1
    chunks = []
    for drawn in scheme(context.draws, n, numbers_per_unit):
        drawn_parts = {part: _drawn(value, places[part], drawn) for part, value in parts.items()}
        inner = EvalContext({}, unit=context.unit, criticals=context.criticals, in_bootstrap=True, computed=drawn_parts)
        chunk = inner.value(summary)
        chunks.append(chunk.map(lambda array: np.moveaxis(array.reshape(batch, -1, *array.shape[1:]), 1, -1)))
    data = np.concatenate([chunk.data for chunk in chunks], axis=-1)
    scale = np.concatenate([chunk.scale for chunk in chunks], axis=-1)
    return Value(data, scale)


def _distinct_numbers(value: Value) -> int:
    """Returns the size of a value over the whole batch, without the repeats along its other axes."""
    return len(value.data) * without_repeats(value.data[0]).size


def _drawn(value: Value, place: int | None, drawn: Indices) -> Value:
    """Returns a batch with one member for each old member and draw. A value without units is the same in each draw."""

    def move(array: Array) -> Array:
        if place is None:
            return array.repeat(len(drawn), axis=0)
        # Along the other axes, what only repeats is drawn once and then repeated again.
        sizes = list(without_repeats(array).shape)
        sizes[0] = len(array)
        sizes[place] = array.shape[place]
        distinct = array[tuple(map(slice, sizes))]
        by_draw = np.moveaxis(distinct.take(drawn, place), place, 1)
        members = by_draw.reshape(-1, *by_draw.shape[2:])
        shape = [len(members), *array.shape[1:]]
        shape[place] = drawn.shape[1]
        return np.broadcast_to(members, shape)

    return value.map(move)


def _unit_wise_parts(root: Node, unit: str) -> list[Node]:
    """Returns the largest parts of a tree in which no unit's value depends on another unit."""
    mixes_units: dict[Node, bool] = {}

    def visit(node: Node) -> None:
        if node in mixes_units:
            return
        for arg in node.args:
            visit(arg)
        works_across = node.place_of(unit) is None or node.operation.mixes_cells
        takes_units = any(arg.place_of(unit) for arg in node.args)
        mixes_units[node] = (works_across and takes_units) or any(mixes_units[arg] for arg in node.args)

    visit(root)
    parts: list[Node] = []
    for node, mixes in mixes_units.items():
        if mixes:
            parts.extend(arg for arg in node.args if not mixes_units[arg])
    return list(dict.fromkeys(parts))
