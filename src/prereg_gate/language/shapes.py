"""Checks the kinds and axes of each sort of call, and builds its node. These fill the table's column `shape`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from ..errors import counted, listed, suggestion
from ..stats import association, significance, two_samples
from . import inference, means, operators, resampled
from .calls import Call
from .concerns import BOOTSTRAP_UNITS, MANY_UNITS
from .details import Correlation, LineUp, Method, Output, Pick, Quantile, Significance
from .nodes import Axis, Kind, Node, RuleError, as_kind
from .operation import Operation
from .scope import Scope

Shape = Callable[[Call], Node]

CROSSED_LEVELS = 3
"""With fewer, the spread between the levels of a replicate has one degree of freedom or none."""


def same_axes(gives: Kind) -> Shape:
    """Returns the shape of a function of numbers that keeps every axis."""

    def shape(call: Call) -> Node:
        operands = call.operands("number")
        return call.node(gives, call.axes_of(operands), operands)

    return shape


def whether_known(call: Call) -> Node:
    """Builds a question of whether a value is known. A metric may be text there, so it learns no kind."""
    argument = call.arguments[0]
    operand = argument if argument.kind == "cell" else as_kind(argument, "number")
    return call.node("truth", operand.axes, [operand])


def over_values(takes: Literal["number", "truth"], gives: Kind) -> Shape:
    """Returns the shape of a summary of the values as they are, across all axes that `by` does not keep."""

    def shape(call: Call) -> Node:
        operands = call.operands(takes)
        return call.node(gives, call.kept_axes(*operands), operands)

    return shape


def over_unit_means(least: int) -> Shape:
    """Returns the shape of a summary of at least so many unit means. With the unit gone, it is of whatever is left."""

    def shape(call: Call) -> Node:
        operands = call.operands("number")
        kept = call.kept_axes(*operands)
        samples = [call.unit_means(node) if call.scope.unit in node.names else node for node in operands]
        pooled = [axis for axis in call.axes_of(samples) if axis not in kept]
        may_be_any = any(axis.arrangement == "nested" for axis in pooled)
        if not may_be_any and call.scope.too_few(math.prod(map(len, pooled)), least):
            message = f"`{call.function.name}` needs at least {least} values."
            raise RuleError(message, "Add levels, or keep fewer axes in `by`.")
        return call.node("number", kept, samples)

    return shape


def quantile(at_ends: tuple[Operation, Operation]) -> Shape:
    """Returns the shape of a quantile. At 0 and 1 it is one of `at_ends`, since a bootstrap of those is invalid."""

    def shape(call: Call) -> Node:
        operand = as_kind(call.arguments[0], "number")
        share = call.arguments[1].constant
        if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
            raise RuleError("`quantile` needs a plain number from 0 to 1.", "Write it as in `quantile(x, 0.95)`.")
        if share in (0, 1):
            return Node(at_ends[int(share)], "number", call.kept_axes(operand), (operand,))
        return call.node("number", call.kept_axes(operand), [operand], Quantile(share))

    return shape


def correlation(call: Call) -> Node:
    """Builds the correlation of two values' unit means."""
    method = call.choice("method", association.CORRELATIONS, "pearson")
    return replace(over_unit_means(association.FEWEST_PAIRS)(call), detail=Correlation(method))


def list_of(items: Sequence[Node], scope: Scope) -> Node:
    """Builds a list. Its items are the levels of a last axis, `test`, and each level is named by its text."""
    if not items:
        raise RuleError("The list is empty.", "List some p-values, as in `holm([p, q])`.")
    aligned = scope.aligned(items)
    axes = scope.joined(aligned)
    # Stops one p-value from being repeated along another's axis, and so counting several times in the family.
    if any(len(item.axes) != len(axes) for item in aligned):
        raise RuleError("The items of a list must have the same axes.", "Pick each level, and list it by itself.")
    texts = [item.text for item in items]
    levels = texts if len(set(texts)) == len(texts) else range(1, len(texts) + 1)
    name = "test"
    while any(axis.name == name for axis in (*axes, *scope.axes)):
        name += "_"
    return Node(operators.LIST, "number", (*axes, Axis(name, tuple(levels))), aligned)


def count_excluded(call: Call) -> Node:
    """Builds a count of the excluded units that meet a condition."""
    scope = call.scope
    condition = scope.fitted(as_kind(call.arguments[0], "truth"), scope.axes)
    if scope.unit in (call.by or ()) or any(part.operation.is_inference for part in condition.parts):
        raise RuleError(
            f"`{call.function.name}` takes a condition on records, and counts across `{scope.unit}`.",
            f"Write, for example, `{call.function.name}(true)` or `{call.function.name}(crashed, by=arm)`.",
        )
    return call.node("number", call.kept_axes(condition), [condition])


def _is_few_truths(call: Call, sample: Node) -> bool:
    """Says whether Student's t would be invalid: six hits out of six have no spread, and would prove a rate of 1."""
    return sample.kind == "truth" and call.scope.too_few(call.units_of(sample), MANY_UNITS)


def _crossed_replicate(call: Call) -> str | None:
    """Returns the replicate that `crossed` names, if the call has that option."""
    if not call.crossed:
        return None
    if len(call.crossed) > 1 or call.versus is not None:
        raise RuleError(
            "`crossed=` takes one replicate, and no `versus=`.",
            "Name the replicate that varies most, and give arms that share it as a difference.",
        )
    name = call.crossed[0]
    argument = call.arguments[0]
    replicates = [other for other in call.scope.replicates if argument.place_of(other) and other not in (call.by or ())]
    if name not in replicates:
        has = f"It has {listed(replicates)}." if replicates else "List the factor under `replicates`, and keep it here."
        message = f"`{name}` is not a replicate that `{argument.text}` is averaged over."
        raise RuleError(message, suggestion(name, replicates) + has)
    if argument.axis(name).is_open or not set(call.scope.between).isdisjoint(argument.names):
        remedy = f"List the levels of `{name}`, and pick one level of each `between` factor."
        raise RuleError("`crossed=` needs one group of units that all have the same levels.", remedy)
    if call.scope.too_few(len(argument.axis(name)), CROSSED_LEVELS):
        raise RuleError(f"`crossed=` needs at least {CROSSED_LEVELS} levels of `{name}`.", f"Add levels of `{name}`.")
    return name


def _mean_methods(call: Call) -> Mapping[str, Method]:
    if call.crossed:
        return means.CROSSED_METHODS
    return means.MEAN_METHODS if call.versus is None else means.VERSUS_METHODS


def mean_bound(call: Call) -> Node:
    """Builds a bound on a mean, or with `versus` on a difference of two."""
    crossed = _crossed_replicate(call)
    samples = call.unit_samples("number", least=2)
    method = call.method(_mean_methods(call), call.scope.revision.mean_method)
    for sample in samples:
        if method.assumes_normal and _is_few_truths(call, sample):
            raise RuleError(
                f"A t bound is invalid on one true or false for each of under {MANY_UNITS} units.",
                f"Use `rate_{call.function.end}({sample.text})`.",
            )
    detail = call.bound(method, call.units_of(samples[0]))._replace(crossed=crossed)
    return call.node("number", call.kept_axes(samples[0]), samples, detail)


def rate_bound(call: Call) -> Node:
    """Builds a bound on the share of units for which something is true."""
    sample = call.unit_sample(as_kind(call.arguments[0], "truth"), least=1)
    # Stops replicates from counting as independent trials.
    if sample.kind != "truth":
        name = call.function.name
        raise RuleError(
            f"`{name}` needs one true or false for each unit, and there are replicates.",
            f"Reduce them first, as in `{name}(every({sample.text}, by={call.scope.unit}))`.",
        )
    method = call.method(inference.RATE_METHODS, call.scope.revision.rate_method)
    return call.node("number", call.kept_axes(sample), [sample], call.bound(method, call.units_of(sample)))


def _names_a_unit(node: Node, unit: str) -> bool:
    """Says whether a node looks a unit of these records up by its level, which a bootstrap draw no longer has."""
    if not isinstance(node.detail, Pick | LineUp) or node.detail.axis != unit:
        return False
    return node.has_metric or node.args[0].place_of(unit) is not None


def bootstrap_bound(call: Call) -> Node:
    """Builds a bound on any summary across units."""
    summary = as_kind(call.arguments[0], "number")
    unit = call.scope.unit
    parts = list(summary.parts)
    by_unit = [part for part in parts if part.place_of(unit)]
    if not by_unit or unit in summary.names:
        name = call.function.name
        raise RuleError(
            f"`{name}` takes a summary across units.", f"Write, for example, `{name}(mean({summary.text}))`."
        )
    if any(part.operation.resamples or part.operation.only_reported or _names_a_unit(part, unit) for part in parts):
        raise RuleError(
            "A bootstrap cannot hold another bootstrap, count exclusions, or pick one unit.",
            "Move that part outside it.",
        )
    if any(isinstance(part.detail, Output) for part in parts):
        raise RuleError("A bootstrap cannot run the analysis again.", "Let the analysis compute the bound itself.")
    units = call.units_of(by_unit[0])
    # On so few units, a bootstrap passes falsely far more often than it claims.
    if call.scope.too_few(units, BOOTSTRAP_UNITS):
        raise RuleError(
            f"A bootstrap is invalid under {BOOTSTRAP_UNITS} units, and the stage has {counted(units, 'unit')}.",
            f"Use the t bound `{call.function.end}(...)`, or add levels of `{unit}`.",
        )
    if call.by is not None and call.kept_axes(summary) != summary.axes:
        raise RuleError("A bootstrap keeps the axes of its summary.", "Put `by=` inside the summary.")
    method = call.method(resampled.BOOTSTRAP_METHODS, call.scope.revision.bootstrap_method)
    return call.node("number", summary.axes, [summary], call.bound(method, units))


def p_value(call: Call) -> Node:
    """Builds a test of the unit means against 0, or against those of `versus`.

    The test and its side have no default, so they are always declared.
    """
    tests = significance.TESTS if call.versus is None else two_samples.TESTS
    test = tests[call.choice("test", tests)]
    takes_truths = isinstance(test, two_samples.TwoSampleTest) and test.takes_truths
    samples = call.unit_samples("truth" if takes_truths else "number", least=2)
    side = call.choice("side", significance.SIDES)
    if_all_zero = call.choice("if_all_zero", inference.IF_ALL_ZERO, call.scope.revision.if_all_zero)
    for sample in samples:
        if test.assumes_normal and _is_few_truths(call, sample):
            remedy = "Use `rate_lower`." if call.versus is None else 'Use `test="fisher"`.'
            raise RuleError(f"A t test is invalid on one true or false for each of under {MANY_UNITS} units.", remedy)
        # Stops replicates from counting as independent trials.
        if takes_truths and sample.kind != "truth":
            raise RuleError(
                f"The {test.title} test needs one true or false for each unit, and there are replicates.",
                f"Reduce them first, as in `every({sample.text}, by={call.scope.unit})`.",
            )
    agreement_is_truth = call.method(means.MEAN_METHODS, call.scope.revision.mean_method).assumes_normal
    detail = Significance(test, side, call.units_in(samples), inference.IF_ALL_ZERO[if_all_zero], agreement_is_truth)
    return call.node("number", call.kept_axes(samples[0]), samples, detail)
