"""Computes what works cell by cell: arithmetic, comparisons and three-valued logic.

Each result gets a scale, which follows the first-order propagation of its arguments' rounding errors.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from ..stats.ties import Floats, Truths, gap, snapped
from .details import EQUAL, Arithmetic, Comparison, Relation
from .values import NO_TEXT, Value


def add(a: Value, b: Value) -> Value:
    """Returns a + b."""
    scale = np.maximum(a.scale, b.scale)
    total = snapped(a.data + b.data, scale)
    # What cancels is exactly 0 on paper. Its size must not swallow the other values of a summary.
    return Value.rounded(total, np.where(total == 0, 0.0, scale))


def negate(a: Value) -> Value:
    """Returns -a."""
    return Value(-a.data, a.scale)


def subtract(a: Value, b: Value) -> Value:
    """Returns a - b."""
    return add(a, negate(b))


def multiply(a: Value, b: Value) -> Value:
    """Returns a * b."""
    return Value.rounded(a.data * b.data, np.maximum(a.scale * np.abs(b.data), b.scale * np.abs(a.data)))


def divide(a: Value, b: Value) -> Value:
    """Returns a / b, which is unknown where b is 0."""
    quotient = a.data / b.data
    return Value.rounded(quotient, np.maximum(a.scale, b.scale * np.abs(quotient)) / np.abs(b.data))


def _looseness(a: Value) -> Floats:
    """Returns how many times larger than `a` the numbers behind it are."""
    return np.where(a.data == 0, 1.0, a.scale / np.abs(a.data))


def power(a: Value, b: Value) -> Value:
    """Returns a ** b."""
    # numpy makes 1 of NaN ** 0 and of 1 ** NaN, which would let an unknown value pass.
    result = np.where(np.isnan(a.data) | np.isnan(b.data), np.nan, a.data**b.data)
    return Value.rounded(result, np.abs(result * b.data) * _looseness(a))


def fold(chain: Arithmetic, first: Value, *others: Value) -> Value:
    """Returns a chain of terms, folded from the left."""
    result = first
    for sign, term in zip(chain.signs, others, strict=True):
        result = sign.compute(result, term)
    return result


def absolute(a: Value) -> Value:
    """Returns |a|."""
    return Value(np.abs(a.data), a.scale)


def log(a: Value) -> Value:
    """Returns the natural logarithm."""
    scale = _looseness(a)
    return Value.rounded(snapped(np.log(a.data), scale), scale)


def exp(a: Value) -> Value:
    """Returns e ** a."""
    result = np.exp(a.data)
    return Value.rounded(result, result * a.scale)


def sqrt(a: Value) -> Value:
    """Returns the square root."""
    root = np.sqrt(a.data)
    return Value.rounded(root, root * _looseness(a))


def finite(a: Value) -> Value:
    """Returns whether each cell is known. That is never unknown itself."""
    return Value.exact(~a.unknown)


def difference(a: Value, b: Value) -> Floats:
    """Returns a - b, and exactly 0 where the two tie."""
    return gap(a.data, a.scale, b.data, b.scale)


def _spells(word: Value, cell: Value) -> Truths:
    """Returns where `cell` is the number that one text spells, since a file may hold "500" or "true" as a number."""
    text = word.text.item() if word.text is not None and word.text.size == 1 else None
    if not text:
        return np.asarray(False)
    try:
        number = float({"true": "1", "false": "0"}.get(text.casefold(), text))
    except ValueError:
        return np.asarray(False)
    matches = np.asarray(cell.data == number)
    return matches if cell.text is None else matches & np.equal(cell.text, NO_TEXT)


def compare(relation: Relation, a: Value, b: Value) -> Value:
    """Returns whether `a` stands in the relation to `b`. Numbers that tie are equal."""
    apart = difference(a, b)
    if relation.is_order:
        lead = apart if relation.above else -apart
        return Value.truth(lead >= 0 if relation.equal else lead > 0, np.isnan(apart))
    same = (apart == 0) | _spells(a, b) | _spells(b, a)
    if a.text is not None and b.text is not None:
        same = same | ((a.text == b.text) & np.not_equal(a.text, NO_TEXT))
    return Value.truth(same if relation.equal else ~same, a.unknown | b.unknown)


def compare_chain(chain: Comparison, *sides: Value) -> Value:
    """Returns whether each side stands in its relation to the next."""
    links = [compare(relation, sides[at], sides[at + 1]) for at, relation in enumerate(chain.relations)]
    return links[0] if len(links) == 1 else conjunction(*links)


def is_among(value: Value, *items: Value) -> Value:
    """Returns whether the value equals any of the items."""
    return disjunction(*(compare(EQUAL, value, item) for item in items))


def negation(a: Value) -> Value:
    """Returns `not a`."""
    return Value.truth(a.data == 0, a.unknown)


def conjunction(*values: Value) -> Value:
    """Returns `and` in Kleene's logic: false if any part is false, and otherwise unknown spreads."""
    any_false = reduce(np.logical_or, [value.data == 0 for value in values])
    any_unknown = reduce(np.logical_or, [value.unknown for value in values])
    return Value.truth(~any_false, any_unknown & ~any_false)


def disjunction(*values: Value) -> Value:
    """Returns `or` in Kleene's logic: true if any part is true, and otherwise unknown spreads."""
    any_true = reduce(np.logical_or, [value.data == 1 for value in values])
    any_unknown = reduce(np.logical_or, [value.unknown for value in values])
    return Value.truth(any_true, any_unknown & ~any_true)


def mask(value: Value, condition: Value) -> Value:
    """Returns the value, absent wherever the condition is not true."""
    shape = np.broadcast_shapes(value.data.shape, condition.data.shape)
    return value.spread_to(shape).masked(condition.data == 1)
