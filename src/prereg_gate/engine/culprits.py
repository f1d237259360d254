"""Finds the records or units behind a rule that is false, and the cause of one that is unknown."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..errors import listed
from ..language.arithmetic import compare
from ..language.concerns import EMPTIED
from ..language.nodes import Kind, Node
from ..language.values import Array, Value
from .decider import Decider, find_decider, margins_of
from .member import Member
from .result import Point

MOST_SHOWN = 50


class Culprits(NamedTuple):
    """The worst few cells behind a miss, and how many there are."""

    points: list[Point]
    total: int


def no_culprits() -> Culprits:
    """Returns the answer where no cell can be blamed."""
    return Culprits([], 0)


def behind_miss(member: Member, decider: Decider) -> Culprits:
    """Returns the cells that make a rule false."""
    node = decider.node
    subject = decider.subject
    relation = decider.relation
    if node.axes:
        truth = member.value(node)
        misses = truth.where_present(truth.data == decider.negated)
        return _points(member, node, member.value_within(subject, node), subject.kind, misses, decider.margins)
    if relation is None or decider.limit is None or not relation.is_order:
        return no_culprits()
    if subject.operation.counts_truths:
        # A count that is too low blames the false cells, and one that is too high the true ones.
        truths = subject.args[0]
        if not truths.axes:
            return no_culprits()
        return behind_miss(member, find_decider(member, truths, negated=relation.below))
    # A mean or a bound blames the values under it that miss the threshold themselves.
    sample = subject
    while not sample.axes and summarises_one_value(sample):
        sample = sample.args[0]
    values = member.value(sample)
    limit = member.value(decider.limit)
    with np.errstate(all="ignore"):
        misses = values.where_present(compare(relation, values, limit).data == 0)
    return _points(member, sample, values, sample.kind, misses, margins_of(relation, values, limit))


def summarises_one_value(node: Node) -> bool:
    """Says whether the cells of the node's argument can be held against the same threshold as the node."""
    return node.operation.on_same_scale and len(node.args) == 1


def behind_unknown(member: Member, rule: Node) -> Culprits:
    """Returns the unknown cells of the first part of a rule in which any appear."""
    if _stated_reason(rule):
        return no_culprits()
    origins = _unknown_origins(member, rule)
    node = origins[0] if origins else rule
    value = member.value(node)
    return _points(member, node, value, "number", value.unknown)


def why_unknown(member: Member, rule: Node) -> str:
    """Says why a rule is neither true nor false."""
    parts = set(rule.parts)
    for flag in member.context.flags:
        if flag.concern.invalidates and flag.node in parts and flag.applies_to(member.index):
            return flag.concern.message.format(f"`{flag.node.text}`")
    reason = _stated_reason(rule)
    if reason:
        return reason
    origins = dict.fromkeys(f"`{node.text}`" for node in _unknown_origins(member, rule))
    return f"there are unknown values of {listed(origins, 3)}"


def _stated_reason(rule: Node) -> str:
    """Returns the reason that an operation in the rule gives for being unknown, or nothing."""
    for node in rule.parts:
        if node.operation.why_unknown:
            return node.operation.why_unknown
    return ""


def _unknown_origins(member: Member, rule: Node) -> list[Node]:
    """Returns the parts of a rule that have unknown cells although their arguments have none."""
    origins = []
    visited = set()
    stack = [rule]
    while stack:
        node = stack.pop()
        if node in visited:
            continue
        visited.add(node)
        # The levels of a metric that are not picked play no part.
        is_emptied = any(flag.node is node and flag.concern is EMPTIED for flag in member.context.flags)
        args = node.args if node.unpicked.metric is None and not is_emptied else ()
        causes = [arg for arg in args if member.value(arg).unknown.any()]
        if not causes:
            origins.append(node)
        stack.extend(reversed(causes))
    return origins


def _points(
    member: Member, node: Node, values: Value, kind: Kind, misses: Array, margins: Array | None = None
) -> Culprits:
    """Returns the missed cells of `node` with their values, the lowest margins first."""
    if not node.axes:
        return no_culprits()
    positions = np.flatnonzero(misses)
    if margins is not None:
        positions = positions[np.argsort(margins.ravel()[positions], kind="stable")]
    shown = positions[:MOST_SHOWN]
    cells = values.map(lambda array: array.ravel()[shown]).cells(kind)
    places = np.transpose(np.unravel_index(shown, misses.shape)).tolist()
    points = []
    for place, cell in zip(places, cells, strict=True):
        points.append(Point(at=member.layout.levels_at(node.axes, place), value=cell))
    return Culprits(points, len(positions))
