"""Reads the values of one member of a batch, in the forms that a result holds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from ..language.context import EvalContext
from ..language.nodes import Axis, Node
from ..language.values import Value, member
from ..protocol.layout import Layout
from ..stats.ties import Truths


class Member:
    """One data set, or with `select` one candidate of it."""

    def __init__(self, context: EvalContext, index: int, by_margin: bool, layout: Layout) -> None:
        self.layout = layout
        self.context = context
        self.index = index
        self.by_margin = by_margin
        """Of the parts of an `and` or `or` that came out alike, the margins say which is shown, and not the order."""
        self._values: dict[Node, Value] = {}

    def value(self, node: Node) -> Value:
        """Returns a node's value, without the batch axis."""
        if node not in self._values:
            self._values[node] = member(self.context.value(node), self.index)
        return self._values[node]

    def value_within(self, node: Node, parent: Node) -> Value:
        """Returns an argument's value at each cell of the node that takes it."""
        if node.axes == parent.axes:
            return self.value(node)
        lined_up = member(self.context.lined_up(node, parent.names), self.index)
        return lined_up.spread_to(self.value(parent).data.shape)

    def observed(self, node: Node) -> Any:
        """Returns a node's value as JSON would hold it."""
        value = self.value(node)
        if not any(axis.is_open for axis in node.axes):
            return nested(value.cells(node.kind), node.axes, value.present)
        present = value.mask
        cells = value.map(lambda array: array[present]).cells(node.kind)
        objects: dict[str, Any] = {}
        for places, cell in zip(np.argwhere(present).tolist(), cells, strict=True):
            *outer, last = map(str, self.layout.levels_at(node.axes, places).values())
            inner = objects
            for level in outer:
                inner = inner.setdefault(level, {})
            inner[last] = cell
        return objects


def nested(cells: Sequence[Any], axes: Sequence[Axis], present: Truths | None = None) -> Any:
    """Returns a flat list of cells as objects nested by level. A level with no present cell is left out."""
    if not axes:
        return cells[0]
    levels = axes[0].levels
    if len(axes) == 1:
        entries = zip(map(str, levels), cells, strict=True)
        return dict(entries if present is None else compress(entries, present.ravel().tolist()))
    step = len(cells) // len(levels)
    by_level = None if present is None else np.reshape(present, (len(levels), step))
    objects = {}
    for position, level in enumerate(levels):
        inner_present = None if by_level is None else by_level[position]
        if inner_present is None or inner_present.any():
            objects[str(level)] = nested(cells[position * step : (position + 1) * step], axes[1:], inner_present)
    return objects
