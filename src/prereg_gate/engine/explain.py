"""Gives one rule's result, with what a reader needs to redo the sum."""

from __future__ import annotations

import math
from operator import itemgetter
from typing import Any

import numpy as np

from ..language.details import Bound, Significance
from ..language.nodes import Node, listed_replicates
from ..language.values import Array, as_cells, member_of
from ..protocol.rules import Rule
from . import culprits
from .decider import Decider, find_decider
from .groups import MOST_UNITS, groups_behind, has_one_cell_per_unit
from .member import Member, nested
from .result import Outcome, Reported, Statistic


def outcome_of(rule: Rule, member: Member, alpha: float | None = None) -> Outcome:
    """Returns how a rule that gives one truth value came out. Only a check has an `alpha`."""
    truth = member.value(rule.node).data.item()
    decider = find_decider(member, rule.node)
    unknown = None
    failing = culprits.no_culprits()
    if truth == 0:
        failing = culprits.behind_miss(member, decider)
    elif math.isnan(truth):
        unknown = culprits.why_unknown(member, rule.node)
        failing = culprits.behind_unknown(member, rule.node)
    observed, observed_scale = _at_deciding_cell(decider.subject, decider, member)
    threshold, threshold_scale = _at_deciding_cell(decider.limit, decider, member)
    return Outcome(
        rule=rule.text,
        passed=truth == 1,
        unknown=unknown,
        observed=observed,
        operator=decider.relation.symbol if decider.relation else None,
        threshold=threshold,
        margin=decider.margin,
        alpha=alpha,
        statistics=_statistics(rule.node, member),
        unit_means=_unit_means(decider.subject, member),
        groups=groups_behind(decider.subject, member),
        failing=failing.points,
        failing_count=failing.total,
        scale=max(observed_scale, threshold_scale),
    )


def reported_of(rule: Rule, member: Member) -> Reported:
    """Returns the value of a rule that decides nothing."""
    value = member.value(rule.node)
    return Reported(
        rule=rule.text,
        axes=list(rule.node.names),
        observed=member.observed(rule.node),
        statistics=_statistics(rule.node, member),
        scale=float(np.max(value.scale, where=value.where_present(np.isfinite(value.scale)), initial=0.0)),
    )


def _finite_or_none(number: float) -> float | None:
    return number + 0.0 if math.isfinite(number) else None  # adding 0 turns -0.0 into 0.0


def _at_deciding_cell(side: Node | None, decider: Decider, member: Member) -> tuple[Any, float]:
    """Returns the value and the scale of one side of the deciding comparison, if it has that side."""
    if side is None:
        return None, 0.0
    cell = member.value_within(side, decider.node)
    if decider.cell:
        cell = cell.map(itemgetter((*decider.cell, ...)))
    return cell.cells(side.kind)[0], _finite_or_none(float(cell.scale)) or 0.0


def _statistics(rule: Node, member: Member) -> list[Statistic]:
    """Returns the workings of each bound and test in a rule."""
    return [_statistic(node, member) for node in rule.parts if node.operation.is_inference]


def _statistic(node: Node, member: Member) -> Statistic:
    def as_json(array: Array | None) -> Any:
        if array is None:
            return None
        numbers = member_of(array, member.index)
        if numbers.ndim == 0:
            return _finite_or_none(float(numbers))
        by_cell = np.broadcast_to(numbers, member.value(node).data.shape)
        return nested([_finite_or_none(number) for number in by_cell.ravel().tolist()], node.axes)

    workings = member.context.workings[node]
    crossed = None
    if isinstance(node.detail, Bound):
        used = [label for label, cells in workings.methods if member_of(cells, member.index).any()]
        method = " and ".join(used) or node.detail.method.label
        crossed = node.detail.crossed
        confidence = node.detail.confidence
        sides = node.detail.sides
    else:
        significance = node.detail_as(Significance)
        method = f"{significance.test.name if len(node.args) == 1 else significance.test.title} test"
        confidence = None
        sides = 2 if significance.side == "two" else 1
    return Statistic(
        expression=node.text,
        method=method,
        confidence=confidence,
        sides=sides,
        n=int(member_of(workings.n, member.index).min()),
        n_versus=None if workings.n_versus is None else int(member_of(workings.n_versus, member.index).min()),
        estimate=as_json(workings.estimate),
        standard_error=as_json(workings.standard_error),
        df=as_json(workings.df),
        critical=as_json(workings.critical),
        draws=workings.draws,
        crossed=crossed,
        listed=listed_replicates(node),
        value=member.observed(node),
    )


def _unit_means(subject: Node, member: Member) -> dict[str, float | None] | None:
    """Returns the value of each unit behind the observed one, if there is just one for each and on the same scale."""
    unit = member.context.unit
    node = subject
    while unit not in node.names and culprits.summarises_one_value(node):
        node = node.args[0]
    if node.place_of(unit) is None or node.kind in ("text", "cell"):
        return None
    if not has_one_cell_per_unit(node, unit):
        return None
    value = member.value(node)
    present = value.mask
    if np.count_nonzero(present) > MOST_UNITS:
        return None
    positions = np.nonzero(present)[node.names.index(unit)].tolist()
    names = map(member.layout.unit_names.__getitem__, positions)
    return dict(zip(names, as_cells(value.data[present], "number"), strict=True))
