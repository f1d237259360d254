"""Computes bounds on a mean, and on a difference of two. The tables of their methods are at the end.

The number of units is always that of the present ones, so degrees of freedom follow an exclusion. Where only the
records can show that a method is invalid, its value is unknown.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from ..stats import bounds, location
from ..stats.ties import Floats, Indices, Truths, snapped
from . import binary, ranges
from .binary import Line
from .concerns import FEW_UNITS, MANY_UNITS, NO_SPREAD, NOT_CROSSED, TOO_FEW_UNITS, TRUE_OR_FALSE
from .context import EvalContext, Workings
from .details import Bound, Method
from .nodes import Node
from .ranges import Range
from .samples import Sample
from .values import Value

_NOWHERE = np.asarray(False)


class Moments(NamedTuple):
    """What Student's t needs of a sample."""

    mean: Floats
    scale: Floats
    sd: Floats
    """Unknown where Student's t would be invalid."""
    n: Indices


def _mean_and_sd(data: Floats, scale: Floats) -> tuple[Floats, Floats, Floats]:
    mean, mean_scale = location.mean(data, scale)
    return mean, mean_scale, location.sd(data, scale)[0]


def moments(
    node: Node, arm: Node, context: EvalContext, agreement_is_truth: bool, exempt: Truths = _NOWHERE
) -> Moments:
    """Returns the moments of one argument of `node`, and flags what makes Student's t invalid or doubtful.

    With `agreement_is_truth`, units that are all 0 or all 1 count as true or false however they were written. In the
    `exempt` cells another method is used, so the spread is unknown and nothing is flagged.
    """
    sample = Sample(context, [arm], node.names)
    mean, scale, sd = sample.apply(_mean_and_sd)
    few = sample.size < MANY_UNITS
    if exempt is not _NOWHERE:
        sd = np.where(exempt, np.nan, sd)
        few = few & ~exempt
    if not np.count_nonzero(few):
        return Moments(mean, scale, sd, sample.size)
    context.flag(TOO_FEW_UNITS, node, few & (sample.size < 2))
    reading = None if context.in_bootstrap else binary.rescaled_reading(arm)
    if not _has_0_or_1(context.value(reading or arm).data):
        return Moments(mean, scale, sd, sample.size)
    if reading is None:
        # A paired difference of true-or-false values is computed, and disclosed.
        context.flag(FEW_UNITS, node, few & sample.all_in((-1, 0, 1)) & (sd > 0))
        return Moments(mean, scale, sd, sample.size)
    # Stops six hits out of six, which have no spread, from proving a rate of 1.
    readings = sample if reading is arm else Sample(context, [reading], node.names)
    is_written_so = agreement_is_truth or binary.is_written_as_truth(reading, context)
    (is_binary,) = readings.apply(lambda data, _scale: (binary.are_true_or_false([data], is_written_so),))
    invalid = few & (is_binary == 1)
    context.flag(TRUE_OR_FALSE, node, invalid)
    return Moments(mean, scale, np.where(invalid, np.nan, sd), sample.size)


def _beyond(node: Node, context: EvalContext, estimate: Floats, scale: Floats, distance: Floats) -> Value:
    """Returns the number that lies `distance` from the estimate, towards the node's end."""
    context.flag(NO_SPREAD, node, distance == 0)
    scale = np.maximum(scale, distance)
    value = estimate - distance if node.operation.end == "lower" else estimate + distance
    return Value.rounded(snapped(value, scale), scale)


def _student(node: Node, context: EvalContext, agreement_is_truth: bool = True, exempt: Truths = _NOWHERE) -> Value:
    """Computes mean ± t(n - 1) * sd / sqrt(n) (Student 1908)."""
    mean, scale, sd, n = moments(node, node.args[0], context, agreement_is_truth, exempt)
    error = sd / np.sqrt(n)
    critical = context.critical(np.asarray(n - 1), node.detail_as(Bound).level)
    context.workings[node] = Workings(n, mean, error, np.asarray(n - 1.0), critical)
    return _beyond(node, context, mean, scale, critical * error)


def _welch(node: Node, context: EvalContext, agreement_is_truth: bool = True, exempt: Truths = _NOWHERE) -> Value:
    """Computes the bound on a difference of two independent means, whose spreads may differ (Welch 1947)."""
    first = moments(node, node.args[0], context, agreement_is_truth, exempt)
    second = moments(node, node.args[1], context, agreement_is_truth, exempt)
    estimate = first.mean - second.mean
    error, df = bounds.welch(first.sd, first.n, second.sd, second.n)
    critical = bounds.t_critical(df, node.detail_as(Bound).level)
    context.workings[node] = Workings(first.n, estimate, error, df, critical, n_versus=second.n)
    return _beyond(node, context, estimate, np.maximum(first.scale, second.scale), critical * error)


def _lines(arm: Node, context: EvalContext) -> list[Line]:
    """Returns the ways in which an argument could be true or false, the first to be tried first."""
    itself = Line((arm,))
    # A bootstrap draw holds the argument, and not its terms.
    line = itself if context.in_bootstrap else binary.line_of(arm)
    if line == itself or not all(term.place_of(context.unit) for term in line.terms):
        return [itself]
    # A difference is judged on its operands alone. One win among ties is no proof that there are no losses.
    return [line] if len(line.terms) == 2 else [line, itself]


def _has_0_or_1(numbers: Floats) -> bool:
    return bool(np.count_nonzero(numbers == 0) or np.count_nonzero(numbers == 1))


def _exact_bound(node: Node, line: Line, context: EvalContext) -> Floats:
    """Returns the exact bound in the cells whose terms are true or false, and NaN in the others."""
    level = node.detail_as(Bound).level
    is_written_so = any(binary.is_written_as_truth(term, context) for term in line.terms)
    wants_lowest = (node.operation.end == "lower") == (line.slope > 0)

    def statistic(*arrays: Floats) -> tuple[Floats]:
        samples = arrays[::2]
        result = np.full(samples[0].shape[:-1], np.nan)
        is_binary = binary.are_true_or_false(samples, is_written_so)
        if is_binary.any():
            result[is_binary] = _rate_bound([sample[is_binary] for sample in samples], level, wants_lowest)
        return (result,)

    (rate,) = Sample(context, line.terms, node.names).apply(statistic)
    return np.asarray(line.offset + line.slope * rate)


def _rate_bound(samples: list[Floats], level: float, wants_lowest: bool) -> Floats:
    """Returns one end for the rate of one sample, or for the difference of the rates of two that are paired."""
    n = np.asarray(samples[0].shape[-1])
    if len(samples) == 1:
        hits = samples[0].sum(-1)
        if wants_lowest:
            return bounds.clopper_pearson_lower(hits, n, level)
        return 1 - bounds.clopper_pearson_lower(np.asarray(n - hits, dtype=float), n, level)
    wins = (samples[0] > samples[1]).sum(-1, dtype=float)
    losses = (samples[0] < samples[1]).sum(-1, dtype=float)
    if wants_lowest:
        return bounds.tango_lower(wins, losses, n, level)
    return -bounds.tango_lower(losses, wins, n, level)


def _exact_or_student(node: Node, context: EvalContext) -> Value:
    """Computes Clopper and Pearson's bound on true or false, Tango's on a paired difference of such, else Student's."""
    lines = _lines(node.args[0], context)
    # This look rules out most metrics at little cost.
    if not any(_has_0_or_1(context.value(line.terms[0]).data) for line in lines):
        return _student(node, context, agreement_is_truth=False)
    exact = np.asarray(np.nan)
    for line in lines:
        exact = np.where(np.isnan(exact), _exact_bound(node, line, context), exact)
    if np.isnan(exact).all():
        return _student(node, context, agreement_is_truth=False)
    # The terms can be known where their difference is not, as for a unit whose cells have no partners.
    mean = Sample(context, node.args, node.names).apply(location.mean)[0]
    exact = np.where(np.isnan(mean), np.nan, exact)
    student = _student(node, context, agreement_is_truth=False, exempt=~np.isnan(exact))
    label = "tango" if len(lines[0].terms) == 2 else "clopper-pearson"
    return _exact_where_known(node, context, exact, student, label, max(abs(lines[0].offset), abs(lines[0].slope)))


def _newcombe_bound(node: Node, first: Line, second: Line, context: EvalContext) -> Floats:
    """Returns Newcombe's bound in the cells whose two samples are true or false, and NaN in the others."""
    if len(first.terms) > 1 or len(second.terms) > 1 or first.slope != second.slope:
        return np.asarray(np.nan)
    level = node.detail_as(Bound).level
    is_written_so = any(binary.is_written_as_truth(line.terms[0], context) for line in (first, second))
    wants_lowest = (node.operation.end == "lower") == (first.slope > 0)

    def statistic(both: Floats, _scale: Floats, split: int) -> Floats:
        ours = (both[:, :split].sum(-1), np.asarray(split))
        theirs = (both[:, split:].sum(-1), np.asarray(both.shape[-1] - split))
        lowest = bounds.newcombe_lower(*ours, *theirs, level)
        highest = -bounds.newcombe_lower(*theirs, *ours, level)
        return np.where(binary.are_true_or_false([both], is_written_so), lowest if wants_lowest else highest, np.nan)

    rate = Sample(context, first.terms, node.names).apply_with(Sample(context, second.terms, node.names), statistic)
    return np.asarray(first.offset - second.offset + first.slope * rate)


def _newcombe_or_welch(node: Node, context: EvalContext) -> Value:
    """Computes Newcombe's bound on a difference of two independent rates, and Welch's on any other."""
    exact = np.asarray(np.nan)
    size = 1.0
    for first, second in product(*(_lines(arm, context) for arm in node.args)):
        exact = np.where(np.isnan(exact), _newcombe_bound(node, first, second, context), exact)
        size = max(size, abs(first.offset), abs(second.offset), abs(first.slope))
    welch = _welch(node, context, agreement_is_truth=False, exempt=~np.isnan(exact))
    return welch if np.isnan(exact).all() else _exact_where_known(node, context, exact, welch, "newcombe", size)


def _exact_where_known(
    node: Node, context: EvalContext, exact: Floats, student: Value, label: str, exact_scale: float
) -> Value:
    """Returns the bound for true or false wherever there is one, and else Student's. The workings name both."""
    is_exact = ~np.isnan(exact)
    workings = context.workings[node]
    assert workings.df is not None and workings.critical is not None
    context.workings[node] = workings._replace(
        df=np.where(is_exact, np.nan, workings.df),
        critical=np.where(is_exact, np.nan, workings.critical),
        methods=((node.detail_as(Bound).method.label, ~is_exact), (label, is_exact)),
    )
    scale = np.where(is_exact, exact_scale, student.scale)
    return Value.rounded(np.where(is_exact, snapped(exact, scale), student.data), scale)


def _exact_or_student_range(node: Node) -> Range:
    if node.args[0].kind == "truth":
        return ranges.rate(bounds.clopper_pearson_lower)(node)
    return ranges.beyond_mean(node)


def _two_way(node: Node, context: EvalContext) -> Value:
    """Computes a bound that takes both the units and the levels of a shared replicate as samples."""
    detail = node.detail_as(Bound)
    assert detail.crossed is not None
    arm = node.args[0]
    levels = len(arm.axis(detail.crossed))
    unit_comes_first = arm.names.index(context.unit) < arm.names.index(detail.crossed)
    table_shape = (-1, levels) if unit_comes_first else (levels, -1)

    def statistic(data: Floats, scale: Floats) -> tuple[Floats, ...]:
        mean, mean_scale, sd = _mean_and_sd(data, scale)
        if data.shape[-1] % levels or data.shape[-1] < 2 * levels:
            return mean, mean_scale, np.full_like(sd, np.nan), np.full_like(sd, np.nan)
        error, df = bounds.two_way(data.reshape(*data.shape[:-1], *table_shape))
        return mean, mean_scale, np.where(sd == 0, 0.0, error), np.where(sd == 0, levels - 1.0, df)

    sample = Sample(context, [arm], node.names)
    mean, scale, error, df = sample.apply(statistic)
    n = sample.size // levels
    context.flag(TOO_FEW_UNITS, node, n < 2)
    cells_of_units = Sample(context, [arm], [*node.names, context.unit]).size
    is_ragged = np.asarray(np.atleast_1d(cells_of_units % levels).any(-1))
    context.flag(NOT_CROSSED, node, is_ragged)
    error = np.where(is_ragged, np.nan, error)
    critical = bounds.t_critical(df, detail.level)
    context.workings[node] = Workings(np.asarray(n), mean, error, df, critical)
    return _beyond(node, context, mean, scale, critical * error)


# What `method=` takes. A revision of the language names the default, so each table has every name.
MEAN_METHODS = {
    "auto": Method(
        "t",
        "Student-t",
        _exact_or_student,
        _exact_or_student_range,
        has_planned_critical=True,
        proviso="Clopper-Pearson if the values are true or false, and Tango for a paired difference of such",
    ),
    "t": Method("t", "Student-t", _student, ranges.beyond_mean, assumes_normal=True, has_planned_critical=True),
}
VERSUS_METHODS = {
    "auto": Method("welch", "Welch", _newcombe_or_welch, ranges.of_kind, proviso="Newcombe if both are true or false"),
    "t": Method("welch", "Welch", _welch, ranges.of_kind, assumes_normal=True),
}
CROSSED_METHODS = dict.fromkeys(MEAN_METHODS, Method("two-way", "two-way Satterthwaite", _two_way, ranges.beyond_mean))
