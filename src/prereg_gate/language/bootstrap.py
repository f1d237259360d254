"""Evaluates a summary again on units that are drawn with replacement.

Whole units are drawn, so pairs and replicates stay together. They are drawn within the groups of `between`, so each
group keeps its size. What each unit contributes is computed once, and only the part of the tree that works across units
is redone, with the draws as members of the batch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..stats import arrays
from ..stats.ties import Indices, Truths
from .concerns import BOOTSTRAP_UNITS, GROUP_UNITS
from .context import EvalContext
from .nodes import Node
from .values import Array, Value, without_repeats

Parts = dict[Node, Value]
Scheme = Callable[[int, Sequence[int], int], Iterator[Indices]]
"""Takes the most rows wanted, the sizes of the groups and the numbers held for each unit. Yields rows of units."""


class Strata(NamedTuple):
    """The units that a bootstrap draws from, and the groups that it draws within. Both go by member of the batch."""

    sizes: Indices
    """Of each group. Without `between` there is one."""
    group_of_unit: Indices | None = None
    """A unit that is not drawn has the number after the last group. None where all units are drawn from one group."""

    @property
    def units(self) -> Indices:
        """How many units there are to draw from."""
        return np.asarray(self.sizes.sum(-1))

    @property
    def smallest(self) -> Indices:
        """The size of the smallest group that has any unit."""
        return np.asarray(np.where(self.sizes > 0, self.sizes, self.units[:, None]).min(-1))

    @property
    def are_enough(self) -> Truths:
        """Whether a bootstrap is valid. Within a tiny group, the draws would hardly vary."""
        return (self.units >= BOOTSTRAP_UNITS) & (self.smallest >= GROUP_UNITS)


def strata_of(summary: Node, context: EvalContext, planned: int) -> Strata:
    """Returns the present units. With groups, it leaves out those of which the summary takes no cell."""
    if context.presence is None:
        return Strata(np.array([[context.simulated_units or planned]]))
    belongs = context.presence.along([context.unit, *context.between])
    belongs = belongs.reshape(*belongs.shape[:2], -1)
    if context.between:
        belongs = belongs & _units_taken(summary, context)[..., None]
    return Strata(belongs.sum(1), np.where(belongs.any(-1), belongs.argmax(-1), belongs.shape[-1]))


def _units_taken(summary: Node, context: EvalContext) -> Truths:
    """Returns, by member of the batch, whether each unit has a cell in some part of the summary."""
    taken = np.asarray(False)
    for part in _unit_wise_parts(summary, context.unit):
        place = part.place_of(context.unit)
        if place is not None:
            value = context.value(part)
            present = value.mask
            taken = taken | present.any(tuple(axis for axis in range(1, present.ndim) if axis != place))
    return taken


def resample(summary: Node, context: EvalContext, strata: Strata, scheme: Scheme) -> Value:
    """Returns the summary in each draw, with the draws as a last axis. With too few units, all are unknown.

    If the scheme gives some members of the batch fewer draws than others, theirs are padded with unknown ones.
    """
    parts = {part: context.value(part) for part in _unit_wise_parts(summary, context.unit)}
    shape = context.value(summary).data.shape
    batch = shape[0]
    parts = {part: value.spread_to((batch, *value.data.shape[1:])) for part, value in parts.items()}
    if strata.group_of_unit is None:
        return _resample_all_units(summary, parts, context, scheme, strata.sizes[0].tolist())

    # Absent units are never drawn. Members whose groups have the same sizes are packed and resampled together.
    sizes = np.broadcast_to(strata.sizes, (batch, strata.sizes.shape[1]))
    by_group = np.argsort(strata.group_of_unit, axis=-1, kind="stable")
    by_group = np.broadcast_to(by_group, (batch, by_group.shape[1]))
    data = np.full((*shape, context.draws), np.nan)
    scale = np.full_like(data, np.nan)
    for alike in arrays.distinct(strata.sizes[strata.are_enough], axis=0):
        members = np.flatnonzero((sizes == alike).all(-1))
        units = by_group[members, : alike.sum()]
        packed = {part: _packed(value, members, units, part.place_of(context.unit)) for part, value in parts.items()}
        draws = _resample_all_units(summary, packed, context, scheme, alike[alike > 0].tolist())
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


def _resample_all_units(summary: Node, parts: Parts, context: EvalContext, scheme: Scheme, sizes: list[int]) -> Value:
    """Does the work of `resample` where no unit is absent, a few draws at a time so that memory stays bounded."""
    places = {part: part.place_of(context.unit) for part in parts}
    batch = len(next(iter(parts.values())).data)
    numbers_per_unit = sum(_distinct_numbers(value) for value in parts.values()) // sum(sizes) + 1
    chunks = []
    for drawn in scheme(context.draws, sizes, numbers_per_unit):
        drawn_parts = {part: _drawn(value, places[part], drawn) for part, value in parts.items()}
        inner = EvalContext(
            {},
            unit=context.unit,
            replicates=context.replicates,
            criticals=context.criticals,
            in_bootstrap=True,
            trims=context.trims,
            computed=drawn_parts,
        )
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
