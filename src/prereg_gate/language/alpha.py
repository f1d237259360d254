"""Works out a check's nominal chance of passing falsely from its shape alone. `risk` has the arithmetic.

A claim has a chance only if it rests on a test, or on a bound that faces the right way: a lower bound that must be
high, or an upper bound that must be low. The columns of the table of operations say how each step passes that on.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from . import binary, risk
from .details import Arithmetic, Bound, Relation, Sign, Significance
from .nodes import Node
from .ranges import Range
from .risk import Risk


def risk_of(check: Node) -> Risk | None:
    """Returns the risk of a check, or None if it states none."""
    stated = _of_truth(check, wanted=True) if _infers(check) else None
    if stated is None:
        return None
    # 1 - 0.95 is 0.050000000000000044 in binary.
    return stated._replace(alpha=min(1.0, round(stated.alpha, 15)), largest=round(stated.largest, 15))


def _infers(node: Node) -> bool:
    return any(part.operation.is_inference for part in node.parts)


def _of_truth(node: Node, wanted: bool) -> Risk | None:
    """Returns the risk of the claim that a truth value is as wanted. That is how `not` is pushed inward."""
    logic = node.operation.logic
    if node.operation.selects:
        return risk.of_cells(_of_truth(node.args[0], wanted), node.dropped_axes, None)
    if logic == "not":
        return _of_truth(node.args[0], not wanted)
    if node.relations:
        parts = []
        for position, relation in enumerate(node.relations):
            left, right = node.args[position : position + 2]
            parts.append(_of_link(left, relation if wanted else relation.negated, right))
        return risk.of_all(parts) if wanted else risk.of_some(parts, 1)
    if logic is None:
        return None
    needs_all = (logic == "all") == wanted
    parts = [_of_truth(arg, wanted) for arg in node.args]
    if len(parts) == 1:
        return risk.of_cells(parts[0], node.dropped_axes, None if needs_all else 1)
    return risk.of_all(parts) if needs_all else risk.of_some(parts, 1)


class _Claim(NamedTuple):
    """That a number is high, or low."""

    is_high: bool
    limit: float | None
    """What it must pass, if that is fixed."""
    is_strict: bool

    @property
    def reversed(self) -> _Claim:
        return _Claim(not self.is_high, None, self.is_strict)

    @property
    def without_limit(self) -> _Claim:
        return self._replace(limit=None)


def _of_link(left: Node, relation: Relation, right: Node) -> Risk | None:
    """Returns the risk of one comparison."""
    if not relation.is_order:
        # `==` is both `>=` and `<=`, and `!=` is either `>` or `<`.
        at_least = relation._replace(below=False, above=True)
        parts = [_of_link(left, at_least, right), _of_link(left, at_least.flipped, right)]
        return _of_equality(left, relation, right, parts)
    sides = []
    for side, other, is_high in ((left, right, relation.above), (right, left, relation.below)):
        limit = other.range.low if not other.has_metric and other.range.is_point else None
        sides.append((side, _Claim(is_high, limit, is_strict=not relation.equal)))
    return _of_joint(sides)


def _of_equality(left: Node, relation: Relation, right: Node, parts: list[Risk | None]) -> Risk | None:
    """Returns the risk of `==` or `!=`, given those of its high and its low half."""
    if relation.equal:
        return risk.of_all(parts)
    # In `count(...) != 0`, one half cannot hold.
    possible = [left.range.high > right.range.low, left.range.low < right.range.high]
    return risk.of_some([part for part, can_hold in zip(parts, possible, strict=True) if can_hold], 1)


def _of_joint(numbers: Sequence[tuple[Node, _Claim | None]]) -> Risk | None:
    """Returns the risk of numbers that are added or compared. Each bound among them must face the right way.

    Their margins add up to more than that of one bound on the whole, so the largest chance covers all.
    """
    parts = []
    for node, claim in numbers:
        if _infers(node):
            parts.append(_of_number(node, claim) if claim else None)
    return risk.of_all(parts) if all(parts) else None


def _of_number(node: Node, claim: _Claim) -> Risk | None:
    """Returns the risk of a claim about a number."""
    operation = node.operation
    axes = frozenset(node.names)
    if isinstance(node.detail, Bound):
        alpha = 1 - node.detail.level
        return Risk(alpha, alpha, axes) if claim.is_high == (operation.end == "lower") else None
    if isinstance(node.detail, Significance):
        if claim.is_high or claim.limit is None or claim.limit <= 0:
            return None
        return Risk(min(1.0, claim.limit), min(1.0, claim.limit), axes)
    if node.kind == "truth":
        return _of_truth(node, claim.is_high) if _needed(claim, 1) == 1 else None
    if operation.controls:
        return _of_adjusted(node, claim)
    if operation.limits == "values":
        one_is_enough = claim.is_high == (operation.end == "upper")
        return risk.of_cells(_of_number(node.args[0], claim), node.dropped_axes, 1 if one_is_enough else None)
    if operation.totals:
        return _of_total(node, claim)
    if operation.rescales:
        return _of_arithmetic(node, claim)
    if operation.trend == "rises":
        return _of_rising(node, claim)
    return None


def _of_rising(node: Node, claim: _Claim) -> Risk | None:
    """Returns the risk of a pick, a list, or a function such as `log`, after which a threshold means another p."""
    only_selects = node.operation.selects or node.names != node.args[0].names
    parts = [_of_number(arg, claim if only_selects else claim.without_limit) for arg in node.args]
    stated = risk.of_all(parts) if all(parts) else None
    return stated and stated._replace(axes=stated.axes.intersection(node.names), sweep=frozenset())


def _of_adjusted(node: Node, claim: _Claim) -> Risk | None:
    """Returns the risk of adjusted p-values.

    Holm's adjustment holds the chance of any false claim. That of Benjamini and Hochberg does so only if no effect is
    real (Simes 1986, Biometrika 73), which is just where a claim of some one effect is false.
    """
    stated = _of_number(node.args[0], claim)
    if stated is None:
        return None
    if node.operation.controls == "any false claim":
        return stated._replace(axes=frozenset(), family=node.identity)
    return stated._replace(axes=frozenset(node.names), sweep=frozenset(node.names))


def _needed(claim: _Claim, cells: int) -> int:
    """Returns how many of some truth values must be as wanted for their count to meet a claim, or 0 if none says."""
    if claim.limit is None or not math.isfinite(claim.limit):
        return 0
    least = round(claim.limit if claim.is_high else cells - claim.limit, 9)
    return math.floor(least) + 1 if claim.is_strict else math.ceil(least)


def _of_total(node: Node, claim: _Claim) -> Risk | None:
    """Returns the risk of a count or a share of claims, or of a sum or a mean of bounds."""
    argument = node.args[0]
    if argument.kind != "truth":
        return risk.of_cells(_of_number(argument, claim.without_limit), node.dropped_axes, None)
    cells = math.prod(map(len, node.dropped_axes))
    if node.operation.totals == "mean" and claim.limit is not None:
        claim = claim._replace(limit=claim.limit * cells)
    return risk.of_cells(_of_truth(argument, claim.is_high), node.dropped_axes, _needed(claim, cells))


def _of_arithmetic(node: Node, claim: _Claim) -> Risk | None:
    """Returns the risk of a rescaled number such as `3 * p`, of a sum of claims, or of terms that hold bounds."""
    line = binary.line_of(node)
    if len(line.terms) == 1 and line.terms[0] is not node and claim.limit is not None:
        inner = claim if line.slope > 0 else claim.reversed
        return _of_number(line.terms[0], inner._replace(limit=(claim.limit - line.offset) / line.slope))
    trends = _trends(node)
    adds_truths = node.range == (0, len(node.args)) and all(arg.kind == "truth" for arg in node.args)
    if adds_truths:
        parts = [_of_truth(arg, claim.is_high) for arg in node.args]
        return risk.of_some(parts, _needed(claim, len(parts)))
    claims = {1: claim.without_limit, -1: claim.reversed, 0: None}
    return _of_joint([(arg, claims[trend]) for arg, trend in zip(node.args, trends, strict=True)])


def _trends(node: Node) -> list[int]:
    """Returns for each argument 1 if the node rises with it, -1 if it falls, and 0 if that depends on the records."""
    if not isinstance(node.detail, Arithmetic):
        return [1 if node.operation.trend == "rises" else -1]
    trends = [1]
    so_far = node.args[0].range
    for sign, term in zip(node.detail.signs, node.args[1:], strict=True):
        with_left = _trend(sign, term.range, varies_left=True)
        trends = [trend * with_left for trend in trends]
        trends.append(_trend(sign, so_far, varies_left=False))
        so_far = sign.range(so_far, term.range)
    return trends


def _trend(sign: Sign, other: Range, varies_left: bool) -> int:
    """Tries one side of a sign at 1 and at 2. A product or a quotient needs the other side to be on one side of 0."""
    if not sign.additive and other.low < 0 < other.high:
        return 0
    fixed = Range(1, 1) if other.high > 0 else Range(-1, -1)
    results = []
    for varied in (Range(1, 1), Range(2, 2)):
        results.append(sign.range(varied, fixed).low if varies_left else sign.range(fixed, varied).low)
    return (results[1] > results[0]) - (results[1] < results[0])
