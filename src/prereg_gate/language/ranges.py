"""What a rule can come to, whatever the records hold."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ..stats import bounds, significance
from .nodes import Node


class Range(NamedTuple):
    low: float
    high: float


ANY, MAYBE = Range(-math.inf, math.inf), Range(0, 1)
FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def _apart(a: float, b: float) -> bool:
    """Whether a is below b by more than a tie."""
    return a < b and not math.isclose(a, b, rel_tol=1e-13)


def _link(operator: str, a: Range, b: Range) -> Range:
    if operator in (">", ">="):
        return _link(FLIPPED[operator], b, a)
    if operator == "<":
        return Range(_apart(a.high, b.low), _apart(a.low, b.high))
    if operator == "<=":
        return Range(not _apart(b.low, a.high), not _apart(b.high, a.low))
    equal = Range(a.low == a.high == b.low == b.high, not (_apart(a.high, b.low) or _apart(b.high, a.low)))
    return equal if operator == "==" else Range(1 - equal.high, 1 - equal.low)


def _sum(a: float, b: float) -> float:
    return 0.0 if math.isfinite(a) and math.isclose(a, -b, rel_tol=1e-14) else a + b


def _arithmetic(operator: str, a: Range, b: Range) -> Range:
    if operator in "+-":
        b = b if operator == "+" else Range(-b.high, -b.low)
        return Range(_sum(a.low, b.low), _sum(a.high, b.high))
    if operator == "**" or (operator == "/" and b.low <= 0 <= b.high):
        return ANY
    corners = [x * y if operator == "*" else x / y for x in a for y in b]
    return ANY if any(math.isnan(corner) for corner in corners) else Range(min(corners), max(corners))


def _rate(node: Node) -> Range:
    import numpy as np

    n, lower = node.options["units"], bounds.RATE_LOWER[node.options["method"]]
    best = float(lower(np.asarray(float(n)), np.asarray(n), node.options["level"]))
    return Range(0, best) if node.op == "rate_lower" else Range(1 - best, 1)


@cache
def range_of(node: Node) -> Range:
    op, options, args = node.op, node.options, [range_of(arg) for arg in node.args]
    if op == "constant":
        return ANY if node.kind == "text" else Range(float(options["value"]), float(options["value"]))
    if op == "arithmetic":
        result = args[0]
        for operator, arg in zip(options["operators"], args[1:], strict=True):
            result = _arithmetic(operator, result, arg)
        return ANY if math.isnan(result.low) or math.isnan(result.high) else result
    if op == "compare":
        args, op = [_link(operator, *args[at : at + 2]) for at, operator in enumerate(options["operators"])], "and"
    if op in ("and", "or"):
        pick = min if op == "and" else max
        return Range(pick(arg.low for arg in args), pick(arg.high for arg in args))
    if op in ("pick", "narrow", "every", "any", "min", "max", "mean", "median", "iqm", "boot_lower", "boot_upper"):
        return args[0]
    if op in ("count", "sum"):
        n = math.prod(len(axis) for axis in node.args[0].axes if axis not in node.axes)
        return Range(args[0].low * n, args[0].high * n)
    if op == "not":
        return Range(1 - args[0].high, 1 - args[0].low)
    if op == "negate":
        return Range(-args[0].high, -args[0].low)
    if op in ("abs", "sqrt", "exp", "sd"):
        return Range(0, math.inf)
    if op in ("lower", "upper") and len(args) == 1:
        return Range(-math.inf, args[0].high) if op == "lower" else Range(args[0].low, math.inf)
    if op in ("rate_lower", "rate_upper"):
        return _rate(node)
    if op == "p_value":
        return Range(significance.least_p_value(options["units"], options["test"], options["side"]), 1)
    if op in ("holm", "fdr"):
        tests = math.prod(map(len, node.axes)) if op == "holm" else 1
        return Range(min(1, max(0, args[0].low) * tests), 1)
    if op == "capacity" and options["what"] in ("boundary", "hard_boundary", "first_cliff", "boundary_without"):
        levels = [float(level) for level in node.args[0].axes[2].levels]
        return Range(min(levels), max(levels))
    if op == "ratio":
        return Range(0, options["cap"])
    if op == "capacity" and options["what"] != "bottleneck":
        return args[0] if options["what"] == "audc" else Range(-1, args[0].high - 1)
    return MAYBE if node.kind == "truth" else ANY


class Demand(NamedTuple):
    """`subject operator limit`, which must hold for a rule to hold."""

    subject: Node
    operator: str
    limit: float


def demands(node: Node) -> Iterator[Demand]:
    if node.op in ("and", "every"):
        for arg in node.args:
            yield from demands(arg)
    for at, operator in enumerate(node.options["operators"] if node.op == "compare" else ()):
        left, right = node.args[at : at + 2]
        for subject, sign, other in ((left, operator, right), (right, FLIPPED[operator], left)):
            limit = range_of(other)
            if subject.has_metric and limit.low == limit.high:
                yield from _implied(Demand(subject, sign, limit.low))


def _implied(demand: Demand) -> Iterator[Demand]:
    """A floor on the least value is a floor on all, and a floor on a lower bound is one on the mean."""
    yield demand
    node, floor = demand.subject, demand.operator in (">", ">=")
    if demand.operator in ("==", "!="):
        return
    if node.op == ("min" if floor else "max"):
        yield demand._replace(subject=node.args[0])
    if node.op == ("lower" if floor else "upper") and len(node.args) == 1:
        yield demand._replace(subject=Node("mean", "number", node.axes, node.args))


def averaged(node: Node) -> Iterator[Node]:
    """The values that `node` lies among: what holds for every one of those holds for it."""
    while node.op in ("mean", "median", "iqm", "min", "max", "pick"):
        node = node.args[0]
        yield node


@cache
def identity(node: Node) -> Hashable:
    """Equal for two nodes that always have the same value."""
    return node.op, node.names, repr(sorted(node.options.items())), tuple(identity(arg) for arg in node.args)


def tightest(found: Sequence[Demand]) -> list[Demand]:
    """Of demands on one subject, the highest floor and the lowest ceiling."""
    floors = (each for each in found if each.operator in (">", ">=", "=="))
    ceilings = (each for each in found if each.operator in ("<", "<=", "=="))
    floor = max(floors, key=lambda each: (each.limit, each.operator == ">"), default=None)
    ceiling = min(ceilings, key=lambda each: (each.limit, each.operator != "<"), default=None)
    return [each for each in (floor, ceiling) if each]


def contradict(a: Demand, b: Demand) -> bool:
    """Whether `a`, as a floor, lies above `b`, as a ceiling."""
    if a.operator not in (">", ">=", "==") or b.operator not in ("<", "<=", "=="):
        return False
    strict = a.operator == ">" or b.operator == "<"
    return not _apart(a.limit, b.limit) if strict else _apart(b.limit, a.limit)
