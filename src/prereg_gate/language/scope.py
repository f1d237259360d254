"""What the names in a stage's rules mean, and how values with different axes meet."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import listed
from .details import LineUp
from .nodes import Axis, Level, Node, RuleError
from .operators import LINE_UP
from .pairing import refuse_pairs_across_groups
from .revisions import CURRENT, Revision

MAX_CELLS = 100_000_000
_REDUCE_EARLIER_VALUE = "Pick one level of the earlier stage's value, or summarise it."


def _spelling(level: Level) -> str:
    """Returns a level as text, so that 1, 1.0 and "1" of two stages are one level."""
    return str(level).removesuffix(".0")


@dataclass(eq=False, repr=False)
class Scope:
    """All that the compiler knows of a stage."""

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
    refused: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Names that the protocol defines and no rule can use, each with the reason and the remedy."""
    analysed: tuple[Node, ...] = ()
    """The metrics that the stage's own analysis reads, if it has one."""
    column_of: Callable[[str], str] = str
    """Gives the same for all names of a metric that may be one column of the records."""
    revision: Revision = CURRENT
    rehearsal: bool = False
    """The levels are a few for development, and not the planned ones."""
    candidates: tuple[str, ...] = ()
    """With `select`, the factors of which a rule sees one level at a time."""
    order: tuple[str, ...] = ()
    """The order of axes in a result, if it is not that of a metric's."""
    expansions: dict[str, tuple[Node, int] | RuleError] = field(default_factory=dict)
    """The derived names that are compiled already, each with its expanded length."""

    @property
    def between(self) -> list[str]:
        """The factors of which each unit has one level."""
        return [axis.name for axis in self.axes if axis.arrangement == "between"]

    def too_few(self, count: int, least: int) -> bool:
        """Says whether a statistic must be refused for its sample's size. In a rehearsal it is unknown instead."""
        return count < least and not self.rehearsal

    def fitted(self, node: Node, axes: Iterable[Axis]) -> Node:
        """Returns `node` with each axis of an earlier stage cut down to the levels of its namesake among `axes`."""
        for own in axes:
            if own.foreign or own.name not in node.names:
                continue
            theirs = node.axis(own.name)
            if theirs.foreign and own.is_open:
                message = f"`{node.text}` has a value for each `{own.name}`, whose levels this stage does not list."
                raise RuleError(message, _REDUCE_EARLIER_VALUE)
            if theirs.foreign:
                fitted_axes = tuple(own if axis is theirs else axis for axis in node.axes)
                detail = LineUp(own.name, self._positions(node, own, theirs))
                node = Node(LINE_UP, node.kind, fitted_axes, (node,), detail, node.text)
        return node

    def _positions(self, node: Node, own: Axis, theirs: Axis) -> Sequence[int]:
        """Returns where each of this stage's levels is among the earlier stage's."""
        if own.levels == theirs.levels:
            return range(len(own))
        by_spelling = {_spelling(level): position for position, level in enumerate(theirs.levels)}
        lacking = [level for level in own.levels if _spelling(level) not in by_spelling]
        if lacking and not self.rehearsal:
            message = f"`{node.text}` has no value for {own.name} {listed(lacking)}, so it cannot be lined up."
            raise RuleError(message, _REDUCE_EARLIER_VALUE)
        return [by_spelling.get(_spelling(level), -1) for level in own.levels]

    def aligned(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        """Returns values that are about to meet, each on this stage's levels where any of them is."""
        own_axes: dict[str, Axis] = {}
        for node in nodes:
            own_axes.update({axis.name: axis for axis in node.axes if not axis.foreign})
        if self.candidates and any(node.has_metric for node in nodes):
            self._refuse_candidate_axes(nodes)
        return tuple(self.fitted(node, own_axes.values()) for node in nodes)

    def _refuse_candidate_axes(self, nodes: Sequence[Node]) -> None:
        """Stops the slip of holding one candidate's records against an earlier value of every candidate."""
        for node in nodes:
            for name in node.names:
                if name in self.candidates:
                    raise RuleError(
                        f"`{node.text}` has a value for each `{name}`, "
                        "and this rule is asked of one candidate at a time.",
                        _REDUCE_EARLIER_VALUE,
                    )

    def joined(self, nodes: Sequence[Node]) -> tuple[Axis, ...]:
        """Returns the axes of values that are lined up by name."""
        for factor in self.between:
            refuse_pairs_across_groups(nodes, self.unit, factor)
        axes: dict[str, Axis] = {}
        for node in nodes:
            for axis in node.axes:
                if axes.setdefault(axis.name, axis) != axis:
                    message = f"Two sides have different levels of `{axis.name}`, so they cannot be lined up."
                    own_remedy = f"Keep the same levels of `{axis.name}` on both, or pick one level."
                    raise RuleError(message, _REDUCE_EARLIER_VALUE if axis.foreign else own_remedy)
        if math.prod(map(len, axes.values())) > MAX_CELLS:
            raise RuleError("Lined up, this is over the limit of 100 million values.", "Summarise one side first.")
        order = self.order or tuple(axis.name for axis in self.axes)
        ranks = {name: rank for rank, name in enumerate(order)}
        return tuple(sorted(axes.values(), key=lambda axis: (ranks.get(axis.name, len(ranks)), axis.name)))
