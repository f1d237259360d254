"""Recognises values that are true or false, which Student's t does not bound at its stated confidence.

Arithmetic with fixed numbers must not hide one: `100 * ok`, `ok - 0.9` and `1 - failed` are all rates, and
`new - old + 0.05` is a difference of two. So an expression is split into the terms that vary, and a straight line.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..stats.ties import Floats, Truths
from . import operators
from .context import EvalContext
from .details import Mask
from .nodes import Node

_REMEMBERED = 1024  # nodes. What follows from a rule's shape alone is the same at each evaluation


class Line(NamedTuple):
    """An expression as `offset + slope * term`, or of two terms as `offset + slope * (first - second)`.

    That is certain only where the terms are 0 or 1.
    """

    terms: tuple[Node, ...]
    offset: float = 0.0
    slope: float = 1.0


@lru_cache(maxsize=_REMEMBERED)
def line_of(node: Node) -> Line:
    """Returns the line through a node's terms. If there is none, the node is its own term."""
    terms = _terms(node)
    if len(terms) not in (1, 2):
        return Line((node,))
    first_only = [1.0, 0.0][: len(terms)]
    offset = _value_at(node, iter([0.0, 0.0]))
    slope = _value_at(node, iter(first_only)) - offset
    is_line = math.isfinite(slope) and slope != 0
    if is_line and len(terms) == 2:
        both = _value_at(node, iter([1.0, 1.0]))
        second_only = _value_at(node, iter([0.0, 1.0]))
        is_line = math.isclose(slope, slope + both - offset) and math.isclose(slope, offset - second_only)
    return Line(tuple(terms), offset, slope) if is_line else Line((node,))


def _is_fixed(node: Node) -> bool:
    return not node.has_metric and node.range.is_point


def _selects(node: Node) -> bool:
    """Says whether the node is square brackets or a unit mean, either of which can be taken of each term instead."""
    return node.operation.selects or node.operation.is_unit_mean


def _terms(node: Node) -> list[Node]:
    """Returns what varies in the arithmetic of a node, from left to right."""
    if _is_fixed(node):
        return []
    if _selects(node):
        return [_same_selection(node, term) for term in _terms(node.args[0])]
    if not node.operation.rescales:
        return [node]
    terms = []
    for arg in node.args:
        terms.extend(_terms(arg))
    return terms


def _same_selection(selection: Node, term: Node) -> Node:
    if term is selection.args[0]:
        return selection
    if isinstance(selection.detail, Mask):
        masked = replace(selection, args=(term, *selection.args[1:]), kind=term.kind)
        return masked if term.axes == selection.axes else term
    axes = tuple(selection.axis(name) for name in term.names if name in selection.names)
    if axes == term.axes:
        return term
    return replace(selection, axes=axes, args=(term,), kind=term.kind if selection.operation.selects else "number")


def _value_at(node: Node, terms: Iterator[float]) -> float:
    """Returns what a node comes to if its terms have these values in turn, or NaN if that is not one number."""
    if _is_fixed(node):
        return node.range.low
    if _selects(node):
        return _value_at(node.args[0], terms)
    if not node.operation.rescales:
        return next(terms)
    numbers = [_value_at(arg, terms) for arg in node.args]
    result = replace(node, args=tuple(map(operators.constant, numbers))).range
    return result.low if result.is_point else math.nan


def is_written_as_truth(node: Node, context: EvalContext) -> bool:
    """Says whether a node is a comparison, or a metric that the records spell as true and false, or a mean of one."""
    if node.kind == "truth":
        return True
    if node.metric is not None:
        return not context.in_bootstrap and context.metrics[node.metric].written_as_truth
    return node.operation.lies_among_values and is_written_as_truth(node.args[0], context)


def are_true_or_false(samples: Sequence[Floats], is_written_so: bool) -> Truths:
    """Returns where the samples of some terms hold only 0s and 1s, and show that those mean true and false.

    Ten accuracies of 1.0 do not show that. It takes both values in one sample, or the way that they were written.
    """
    only_0_and_1 = np.asarray(True)
    has_both = np.asarray(False)
    for sample in samples:
        ones = sample == 1
        zeros = sample == 0
        only_0_and_1 = only_0_and_1 & (ones | zeros).all(-1)
        has_both = has_both | (ones.any(-1) & zeros.any(-1))
    return np.asarray(only_0_and_1 & (has_both | is_written_so))


@lru_cache(maxsize=_REMEMBERED)
def rescaled_reading(node: Node) -> Node | None:
    """Returns the one metric or truth value of which `node` is any function, as `exp(ok)` is; or None."""
    if node.metric is not None or node.kind == "truth":
        return node
    varying = [arg for arg in node.args if arg.axes]
    reading = rescaled_reading(varying[0]) if len(varying) == 1 else None
    if reading is None:
        return None
    if node.operation.selects:
        picked = node.pick.axis if node.pick else None
        axes = [node.axis(axis.name) if axis.name in node.names else axis for axis in reading.axes]
        return replace(node, args=(reading,), axes=tuple(axis for axis in axes if axis.name != picked))
    # The least or the greatest of many 0s and 1s is a 0 or a 1. Any other summary of them is not.
    pools = any(len(axis) > 1 and axis not in node.axes for axis in varying[0].axes)
    return reading if node.operation.limits == "values" or not pools else None
