"""The table of operations, first half: what a rule writes as a name or a sign, and what the compiler puts in itself.

The named functions are the other half, in `functions`. `operation` explains the columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..stats import location
from . import arithmetic, emptied, lookups, masks, phrases, ranges
from .details import Constant, Metric, Nested, Output, Pick, Planned, Sign
from .nodes import Axis, Kind, Level, Node
from .operation import Operation
from .samples import cell_by_cell, summary

# Names.
CONSTANT = Operation("constant", lookups.constant, phrases.constant, ranges.constant)
METRIC = Operation("metric", lookups.metric, phrases.metric)
GIVEN = Operation("given", lookups.given)
PLANNED = Operation("planned", lookups.planned)
NESTED = Operation("nested", lookups.nested)
OUTPUT = Operation("output", lookups.output, why_unknown="the analysis gave no value")
HANDED_OVER = Operation("handed over", lookups.handed_over)

# Parts of a value.
PICK = Operation(
    "pick",
    lookups.pick,
    phrases.pick,
    ranges.of_argument,
    selects=True,
    lies_among_values=True,
    trend="rises",
    keeps_zero=True,
    keeps_known=True,
    borrows_text=True,
)
SUBSET = replace(PICK, name="subset", compute=lookups.subset, words=phrases.subset)
MASKED = Operation("masked", masks.masked, phrases.masked, ranges.of_argument, selects=True, lies_among_values=True)
AT_EACH_LEVEL = Operation(
    "at each level",
    emptied.at_each_level,
    phrases.of_argument,
    ranges.of_argument,
    lies_among_values=True,
    on_same_scale=True,
    borrows_text=True,
)
LINE_UP = Operation("line up", lookups.line_up, range=ranges.of_argument)
MASK = Operation("mask", cell_by_cell(arithmetic.mask), range=ranges.of_argument)
LIST = Operation("list", lookups.stack(), phrases.items, ranges.of_any_argument, trend="rises", mixes_cells=True)

# The mean over replicates, which the compiler puts under a summary across units.
UNIT_MEAN = Operation(
    "mean",
    summary(location.mean),
    phrases.summary("mean"),
    ranges.of_argument,
    lies_among_values=True,
    on_same_scale=True,
    keeps_known=True,
    totals="mean",
    is_unit_mean=True,
    borrows_text=True,
)

# Arithmetic. A chain of signs is one node, so that a long sum is not a deep one.
SIGNS = {
    "+": Sign("plus", arithmetic.add, ranges.add, is_zero=lambda a, b: a and b, additive=True),
    "-": Sign("minus", arithmetic.subtract, ranges.subtract, is_zero=lambda a, b: a and b, additive=True),
    "*": Sign("times", arithmetic.multiply, ranges.multiply, is_zero=lambda a, b: a or b),
    "/": Sign("divided by", arithmetic.divide, ranges.divide, is_zero=lambda a, b: a),
    "**": Sign("to the power of", arithmetic.power, ranges.power, is_zero=lambda a, b: a),
}
ARITHMETIC = Operation("arithmetic", cell_by_cell(arithmetic.fold), phrases.arithmetic, ranges.fold, rescales=True)
ADDITION = Operation(
    "addition", cell_by_cell(arithmetic.fold), phrases.arithmetic, ranges.fold, rescales=True, keeps_known=True
)
NEGATE = Operation(
    "negate",
    cell_by_cell(arithmetic.negate),
    phrases.of_terms("the negative of {}"),
    ranges.negate,
    trend="falls",
    rescales=True,
    keeps_zero=True,
    keeps_known=True,
)

# Comparisons and logic.
COMPARE = Operation(
    "compare", cell_by_cell(arithmetic.compare_chain), phrases.comparison, ranges.comparison, is_clause=True
)
IN = Operation("in", cell_by_cell(arithmetic.is_among), phrases.membership, is_clause=True)
NOT = Operation(
    "not", cell_by_cell(arithmetic.negation), phrases.negation, ranges.negation, logic="not", is_clause=True
)
AND = Operation(
    "and",
    cell_by_cell(arithmetic.conjunction),
    phrases.connective("and"),
    ranges.conjunction,
    logic="all",
    is_clause=True,
)
OR = Operation(
    "or",
    cell_by_cell(arithmetic.disjunction),
    phrases.connective("or"),
    ranges.disjunction,
    logic="any",
    is_clause=True,
)


def constant(value: bool | Level) -> Node:
    """Returns the node of a literal or a parameter."""
    kind: Kind = "number"
    if isinstance(value, bool):
        kind = "truth"
    elif isinstance(value, str):
        kind = "text"
    return Node(CONSTANT, kind, detail=Constant(value), text=repr(value))


def metric(name: str, axes: tuple[Axis, ...]) -> Node:
    """Returns the node of a metric. Its use will say what kind it is."""
    return Node(METRIC, "cell", axes, detail=Metric(name))


def factor(axis: Axis) -> Node:
    """Returns the node of a factor's name, whose cells are its levels."""
    return Node(PLANNED, axis.kind, (axis,), detail=Planned(axis.levels, is_factor=True))


def nested_factor(name: str, axes: tuple[Axis, ...]) -> Node:
    """Returns the node of a factor of which each unit has its own levels. Its use will say what kind they are."""
    return Node(NESTED, "cell", axes, detail=Nested(name))


def handed_over(name: str, axes: tuple[Axis, ...]) -> Node:
    """Returns the node of a metric that the analysis reads. That may hold numbers or text, so it learns no kind."""
    return Node(HANDED_OVER, "number", args=(replace(metric(name, axes), text=name),), text=name)


def output(key: str, reads: tuple[Node, ...]) -> Node:
    """Returns the node of one value of the analysis. It rests on all that the analysis reads."""
    return Node(OUTPUT, "cell", args=reads, detail=Output(key), label=phrases.name(f"analysis.{key}"))


def planned_truths(axes: tuple[Axis, ...], cells: Sequence[bool]) -> Node:
    """Returns the node of truth values that the design fixes."""
    return Node(PLANNED, "truth", axes, detail=Planned(cells))


def picked(node: Node, name: str, position: int) -> Node:
    """Returns a node at one level of the named axis."""
    pick = Pick(name, position, node.axis(name).levels[position])
    return Node(PICK, node.kind, node.axes_without(name), (node,), pick, node.text)
