"""What the names in a stage's rules mean."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import listed
from .nodes import Axis, Level, Node, RuleError
from .revisions import CURRENT, Revision

MAX_CELLS = 100_000_000


def _spelling(level: Level) -> str:
    return str(level).removesuffix(".0")


@dataclass
class Scope:
    axes: tuple[Axis, ...]
    """The axes of a metric."""
    unit: str = ""
    replicates: tuple[str, ...] = ()
    confidence: float = 0.95
    parameters: Mapping[str, Any] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    names: dict[str, Node] = field(default_factory=dict)
    """Factors, values of earlier stages, and capacity."""
    prefixes: set[str] = field(default_factory=set)
    """Words such as an earlier stage's name, under which nothing is a metric."""
    revision: Revision = CURRENT
    rehearsal: bool = False
    """With few development levels, a statistic that needs more units is unknown instead of invalid."""
    candidates: tuple[str, ...] = ()
    """With `select`, the factors of which a rule sees one level at a time."""
    order: tuple[str, ...] = ()
    """The order of axes in a result."""
    expansions: dict[str, tuple[Node, int] | RuleError] = field(default_factory=dict)
    """Derived names that are compiled already, each with its expanded length."""

    def fitted(self, node: Node, axes: Iterable[Axis]) -> Node:
        """`node`, with each axis of an earlier stage cut down to the levels of its namesake among `axes`."""
        for own in (axis for axis in axes if not axis.foreign and axis.name in node.names):
            theirs = node.axes[node.names.index(own.name)]
            if theirs.foreign:
                new = tuple(own if axis is theirs else axis for axis in node.axes)
                options = {"axis": own.name, "indices": self._indices(node, own, theirs)}
                node = Node("narrow", node.kind, new, (node,), options, node.text)
        return node

    def _indices(self, node: Node, own: Axis, theirs: Axis) -> Sequence[int]:
        if own.levels == theirs.levels:
            return range(len(own))
        places = {_spelling(level): at for at, level in enumerate(theirs.levels)}
        indices = [places.get(_spelling(level), -1) for level in own.levels]
        if -1 in indices and not self.rehearsal:
            lacking = listed(level for level, at in zip(own.levels, indices, strict=True) if at < 0)
            raise RuleError(
                f"`{node.text}` has no value for {own.name} {lacking}, so it cannot be lined up.",
                "Pick one level of the earlier stage's value, or summarise it.",
            )
        return indices

    def aligned(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        """Values that are about to meet, each on this stage's levels where any of them is."""
        axes = list({axis.name: axis for node in nodes for axis in node.axes if not axis.foreign}.values())
        stray = [(node, name) for node in nodes for name in node.names if name in self.candidates]
        if stray and any(node.has_metric for node in nodes):
            node, name = stray[0]
            raise RuleError(
                f"`{node.text}` has a value for each `{name}`, and this rule is asked of one candidate at a time.",
                "Pick one level of the earlier stage's value, or summarise it.",
            )
        return tuple(self.fitted(node, axes) for node in nodes)

    def joined(self, nodes: Iterable[Node]) -> tuple[Axis, ...]:
        """The axes of values that are lined up by name."""
        found: dict[str, Axis] = {}
        for node in nodes:
            for axis in node.axes:
                if found.setdefault(axis.name, axis) != axis:
                    raise RuleError(
                        f"Two sides have different levels of `{axis.name}`, so they cannot be lined up.",
                        "Pick one level of the earlier stage's value, or summarise it.",
                    )
        if math.prod(map(len, found.values())) > MAX_CELLS:
            raise RuleError("Lined up, this is over the limit of 100 million values.", "Summarise one side first.")
        order = self.order or tuple(axis.name for axis in self.axes)
        rank = {name: index for index, name in enumerate(order)}
        return tuple(sorted(found.values(), key=lambda axis: (rank.get(axis.name, len(rank)), axis.name)))
