"""What a rule demands of its parts, and whether two demands can both be met."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .details import Relation
from .functions import FUNCTIONS
from .nodes import Node
from .ranges import clearly_below


class Demand(NamedTuple):
    """A comparison of a node with a fixed number, which must hold for a rule to hold."""

    subject: Node
    relation: Relation
    limit: float

    @property
    def is_floor(self) -> bool:
        """Whether it forbids values below the limit, as `>`, `>=` and `==` do."""
        return not self.relation.below

    @property
    def is_ceiling(self) -> bool:
        """Whether it forbids values above the limit."""
        return not self.relation.above

    @property
    def is_strict(self) -> bool:
        """Whether it forbids the limit itself."""
        return not self.relation.equal


def demands(node: Node) -> Iterator[Demand]:
    """Yields demands that the rule is sure to make. It may make more."""
    if node.operation.logic == "all":
        for arg in node.args:
            yield from demands(arg)
    for at, relation in enumerate(node.relations):
        left, right = node.args[at : at + 2]
        if left.has_metric and right.range.is_point:
            yield from _with_implied(Demand(left, relation, right.range.low))
        if right.has_metric and left.range.is_point:
            yield from _with_implied(Demand(right, relation.flipped, left.range.low))


def _with_implied(demand: Demand) -> Iterator[Demand]:
    """Yields a demand and what follows: a floor on `min` is one on each value, and on `lower` one on the mean."""
    yield demand
    node = demand.subject
    limiting_end = "lower" if demand.is_floor else "upper"
    if not demand.relation.is_order or node.operation.end != limiting_end or len(node.args) != 1:
        return
    if node.operation.limits == "values":
        yield demand._replace(subject=node.args[0])
    if node.operation.limits == "mean":
        yield demand._replace(subject=Node(FUNCTIONS["mean"], "number", node.axes, node.args))


def with_values_behind(node: Node) -> Iterator[Node]:
    """Yields the node, and the values that it lies among. What is demanded of all of those holds for it too."""
    yield node
    while node.operation.lies_among_values:
        node = node.args[0]
        yield node


def tightest(on_one_subject: Sequence[Demand]) -> list[Demand]:
    """Returns the highest floor and the lowest ceiling, as far as there are any."""
    floors = [demand for demand in on_one_subject if demand.is_floor]
    ceilings = [demand for demand in on_one_subject if demand.is_ceiling]
    tight = []
    if floors:
        tight.append(max(floors, key=lambda floor: (floor.limit, floor.is_strict)))
    if ceilings:
        tight.append(min(ceilings, key=lambda ceiling: (ceiling.limit, not ceiling.is_strict)))
    return tight


def contradict(a: Demand, b: Demand) -> bool:
    """Says whether no value can meet both demands."""
    return _leaves_no_room(a, b) or _leaves_no_room(b, a)


def _leaves_no_room(floor: Demand, ceiling: Demand) -> bool:
    if not (floor.is_floor and ceiling.is_ceiling):
        return False
    if floor.is_strict or ceiling.is_strict:
        return not clearly_below(floor.limit, ceiling.limit)
    return clearly_below(ceiling.limit, floor.limit)
