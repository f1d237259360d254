"""What a node can come to, whatever the records hold. This is interval arithmetic, with truth values as 0 and 1.

A draft is refused if a check's range shows that it cannot pass. So a range may be too wide, and never too narrow.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..stats.bounds import RateBound
from ..stats.significance import least_p_value
from .details import Arithmetic, Bound, Constant, Mask, Relation, Significance
from .nodes import Node, walk


class Range(NamedTuple):
    """A closed interval."""

    low: float
    high: float

    @property
    def is_point(self) -> bool:
        """Whether only one value is possible."""
        return self.low == self.high


ANY_NUMBER = Range(-math.inf, math.inf)
ANY_TRUTH = Range(0, 1)


def clearly_below(a: float, b: float) -> bool:
    """Says whether `a` is below `b` by more than a tie."""
    return a < b and not math.isclose(a, b, rel_tol=1e-13)


def of_kind(node: Node) -> Range:
    """Returns the range of a node of which only the kind is known."""
    return ANY_TRUTH if node.kind == "truth" else ANY_NUMBER


def of_argument(node: Node) -> Range:
    """Returns the range of a node that stays within its argument's."""
    return node.args[0].range


def of_any_argument(node: Node) -> Range:
    """Returns the range of a node each of whose cells is one of some argument's."""
    return Range(min(arg.range.low for arg in node.args), max(arg.range.high for arg in node.args))


def not_negative(_node: Node) -> Range:
    """Returns the range of a size."""
    return Range(0, math.inf)


def constant(node: Node) -> Range:
    """Returns the range of a literal or a parameter."""
    value = node.detail_as(Constant).value
    return ANY_NUMBER if isinstance(value, str) else Range(float(value), float(value))


def _sum(a: float, b: float) -> float:
    cancels = math.isfinite(a) and math.isclose(a, -b, rel_tol=1e-14)
    return 0.0 if cancels else a + b


def _around(corners: list[float]) -> Range:
    if any(math.isnan(corner) for corner in corners):
        return ANY_NUMBER
    return Range(min(corners), max(corners))


def add(a: Range, b: Range) -> Range:
    """Returns the range of a + b."""
    return Range(_sum(a.low, b.low), _sum(a.high, b.high))


def subtract(a: Range, b: Range) -> Range:
    """Returns the range of a - b."""
    return add(a, Range(-b.high, -b.low))


def multiply(a: Range, b: Range) -> Range:
    """Returns the range of a * b."""
    return _around([a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high])


def divide(a: Range, b: Range) -> Range:
    """Returns the range of a / b."""
    if b.low <= 0 <= b.high:
        return ANY_NUMBER
    return _around([a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high])


def power(_a: Range, _b: Range) -> Range:
    """Returns the range of a ** b, of which nothing is claimed."""
    return ANY_NUMBER


def fold(node: Node) -> Range:
    """Returns the range of a chain of terms."""
    result = node.args[0].range
    for sign, term in zip(node.detail_as(Arithmetic).signs, node.args[1:], strict=True):
        result = sign.range(result, term.range)
    return ANY_NUMBER if math.isnan(result.low) or math.isnan(result.high) else result


def negate(node: Node) -> Range:
    """Returns the range of -x."""
    low, high = node.args[0].range
    return Range(-high, -low)


def _not(truth: Range) -> Range:
    return Range(1 - truth.high, 1 - truth.low)


def _all(truths: list[Range]) -> Range:
    return Range(min(truth.low for truth in truths), min(truth.high for truth in truths))


def _link(relation: Relation, a: Range, b: Range) -> Range:
    """Returns whether the relation must hold (`low`), and whether it can (`high`)."""
    if relation.below + relation.equal + relation.above == 2:
        return _not(_link(relation.negated, a, b))
    if relation.above:
        return _link(relation.flipped, b, a)
    if relation.below:
        return Range(clearly_below(a.high, b.low), clearly_below(a.low, b.high))
    disjoint = clearly_below(a.high, b.low) or clearly_below(b.high, a.low)
    return Range(a.is_point and a == b, not disjoint)


def comparison(node: Node) -> Range:
    """Returns the range of a chain of comparisons."""
    sides = [arg.range for arg in node.args]
    return _all([_link(relation, sides[at], sides[at + 1]) for at, relation in enumerate(node.relations)])


def negation(node: Node) -> Range:
    """Returns the range of `not`."""
    return _not(node.args[0].range)


def conjunction(node: Node) -> Range:
    """Returns the range of `and`."""
    return _all([arg.range for arg in node.args])


def disjunction(node: Node) -> Range:
    """Returns the range of `or`."""
    return _not(_all([_not(arg.range) for arg in node.args]))


def total(node: Node) -> Range:
    """Returns the range of a sum or a count over all planned cells, or over as many as the records may leave."""
    dropped = node.dropped_axes
    cells = math.prod(map(len, dropped))
    low, high = node.args[0].range
    if not any(map(_may_lack_cells, walk(node.args))):
        return Range(low * cells, high * cells)
    most: float = cells
    if any(axis.arrangement == "nested" for axis in dropped):
        most = math.inf
    elif any(axis.arrangement == "counted" for axis in dropped):
        most = math.prod(len(axis) for axis in dropped if axis.arrangement != "between")
    return Range(low * most if low < 0 else low, high * most if high > 0 else high)


def _may_lack_cells(node: Node) -> bool:
    return isinstance(node.detail, Mask) or any(axis.arrangement != "crossed" for axis in node.axes)


def correlation(_node: Node) -> Range:
    """Returns the range of a correlation."""
    return Range(-1, 1)


def bound(node: Node) -> Range:
    """Returns the range of a confidence bound, which its method knows."""
    return node.detail_as(Bound).method.range(node)


def beyond_mean(node: Node) -> Range:
    """Returns the range of a bound that can lie any distance beyond the mean."""
    low, high = node.args[0].range
    return Range(-math.inf, high) if node.operation.end == "lower" else Range(low, math.inf)


def rate(lower_bound: RateBound) -> Callable[[Node], Range]:
    """Returns the rule for a bound on a rate, which stays short of 1 even if every unit is a hit."""

    def of_node(node: Node) -> Range:
        detail = node.detail_as(Bound)
        best = float(lower_bound(np.asarray(float(detail.units)), np.asarray(detail.units), detail.level))
        return Range(0, best) if node.operation.end == "lower" else Range(1 - best, 1)

    return of_node


def p_value(node: Node) -> Range:
    """Returns the range of a p-value. An exact test on few units cannot give a small one."""
    detail = node.detail_as(Significance)
    return Range(least_p_value(detail.test.least_tail(detail.units), detail.side), 1)


def _adjusted(node: Node, factor: int) -> Range:
    least = max(0, node.args[0].range.low)
    return Range(min(1, least * factor), 1)


def holm(node: Node) -> Range:
    """Returns the range after Holm's adjustment, which multiplies the smallest p-value by the number of tests."""
    return _adjusted(node, math.prod(map(len, node.axes)))


def fdr(node: Node) -> Range:
    """Returns the range after the Benjamini-Hochberg adjustment, which never lowers a p-value."""
    return _adjusted(node, 1)
