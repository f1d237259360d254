"""Finds the one comparison, at the one cell, that decides a rule. A gate shows it as the observed value and threshold.

Under `every` and `and` the worst part decides, and under `any` and `or` the best. Where the two are mixed, as in
`every(a or b)`, no one number decides and any would flatter, so the truth value itself is shown.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..language.arithmetic import compare, difference
from ..language.details import Relation
from ..language.nodes import Node
from ..language.values import Array, Value
from ..stats.ties import Floats, Truths
from .member import Member


class Decider(NamedTuple):
    """What decides a rule: `subject relation limit`, or only the truth value `subject`."""

    node: Node
    """The comparison, whose axes `cell` and `margins` have."""
    negated: bool
    """The rule wants `node` to be false. `relation` has been turned already."""
    subject: Node
    relation: Relation | None = None
    limit: Node | None = None
    margins: Floats | None = None
    cell: tuple[int, ...] = ()

    @property
    def margin(self) -> float | None:
        """How far the subject is on the good side of the limit, if it has one and is known."""
        if self.margins is None or self.relation is None or not self.relation.is_order:
            return None
        margin = float(self.margins[self.cell])
        return margin + 0.0 if math.isfinite(margin) else None  # adding 0 turns -0.0 into 0.0


@np.errstate(all="ignore")
def margins_of(relation: Relation, subject: Value, limit: Value) -> Floats:
    """Returns how far the subject is on the good side. For `==` and `!=`, that is 0 if it holds and -1 if not."""
    if not relation.is_order:
        return np.asarray(compare(relation, subject, limit).data - 1)
    excess = difference(subject, limit)
    return np.asarray(excess if relation.above else -excess)


def find_decider(member: Member, node: Node, negated: bool = False, best: bool = False) -> Decider:
    """Returns what decides `node`. With `best`, one good cell of it is enough, and otherwise all are needed."""
    logic = node.operation.logic
    if logic == "not":
        return find_decider(member, node.args[0], not negated, best)
    one_is_enough = (logic == "any") != negated
    if logic and (not node.axes or one_is_enough == best):
        merits = np.array([_merit(member.value(arg), negated, one_is_enough) for arg in node.args])
        (first,) = _extreme(merits, one_is_enough)
        alike = np.flatnonzero(merits == merits[first]).tolist() if member.by_margin else [first]
        deciders = [find_decider(member, node.args[part], negated, one_is_enough) for part in alike]
        return _by_margin(deciders, one_is_enough)
    if node.relations:
        return _deciding_link(member, node, negated, best)
    truth = member.value(node)
    return Decider(node, negated, subject=node, cell=_extreme(_as_wanted(truth, negated), best, truth.present))


def _by_margin(deciders: list[Decider], best: bool) -> Decider:
    """Returns the decider with the highest or the lowest margin, or the first if none has one."""
    measured = [decider for decider in deciders if decider.margin is not None]
    if not measured:
        return deciders[0]
    (position,) = _extreme(np.array([decider.margin for decider in measured]), best)
    return measured[position]


def _as_wanted(truth: Value, negated: bool) -> Floats:
    """Returns 1 where a truth value is as the rule wants it, 0 where it is not, and NaN where it is unknown."""
    return np.asarray(1 - truth.data if negated else truth.data)


def _merit(truth: Value, negated: bool, best: bool) -> float:
    """Returns how well the best or the worst cell of a part does. Unknown lies between false and true."""
    wanted = _as_wanted(truth, negated)
    merits = np.where(np.isnan(wanted), 0.5, wanted)
    return float(merits[_extreme(merits, best, truth.present)])


def _deciding_link(member: Member, node: Node, negated: bool, best: bool) -> Decider:
    """Returns the link of a chain of comparisons that is nearest to failing, at the cell that decides."""
    links = []
    margins_by_link = []
    for position, relation in enumerate(node.relations):
        subject, limit = node.args[position : position + 2]
        if position == 0 and len(node.args) > 2:  # in `0 < x < 1`, the subject is the middle
            limit, subject = node.args[:2]
            relation = relation.flipped
        if negated:
            relation = relation.negated
        links.append(Decider(node, negated, subject, relation, limit))
        margins_by_link.append(
            margins_of(relation, member.value_within(subject, node), member.value_within(limit, node))
        )
    if len(links) == 1 and not node.axes:
        return links[0]._replace(margins=margins_by_link[0])
    # A chain needs all its links, and its negation only one.
    stacked = np.stack(margins_by_link, axis=-1)
    margins = stacked.max(-1) if negated else stacked.min(-1)
    cell = _extreme(margins, best, member.value(node).present)
    (deciding_link,) = _extreme(stacked[cell], negated)
    return links[deciding_link]._replace(margins=margins, cell=cell)


def _extreme(numbers: Array, best: bool, present: Truths | None = None) -> tuple[int, ...]:
    """Returns the first present cell with the highest or the lowest number. An unknown one comes before both."""
    flat = numbers.ravel()
    if present is None:
        position = flat.argmax() if best else flat.argmin()
    else:
        positions = np.flatnonzero(present)
        position = positions[flat[positions].argmax() if best else flat[positions].argmin()]
    return tuple(int(index) for index in np.unravel_index(position, numbers.shape))
