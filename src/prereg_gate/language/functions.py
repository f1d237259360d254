"""The table of operations, second half: the functions that a rule calls by name.

To add a function, write its computation on plain arrays and add one row here. The row names an adapter from `samples`
for the computation, a check of the call from `shapes`, words from `phrases`, and any other column of `Operation` that
is true of it. The compiler, the evaluator, lint and the report all read the row, and need no change.
"""

from __future__ import annotations

from ..stats import association, location, significance
from ..stats.ties import Floats
from . import arithmetic, inference, lookups, phrases, ranges, shapes
from .details import Correlation, Quantile
from .operation import End, Operation
from .samples import Statistic, cell_by_cell, family, summary

_SUMMARY_KEYWORDS = ("by",)
_BOUND_KEYWORDS = ("by", "confidence", "sides", "method")


def _mean_bound(end: End) -> Operation:
    return Operation(
        end,
        inference.bound,
        phrases.mean_bound,
        ranges.bound,
        shapes.mean_bound,
        keywords=(*_BOUND_KEYWORDS, "versus", "crossed"),
        on_same_scale=True,
        is_inference=True,
        end=end,
        limits="mean",
    )


def _bootstrap_bound(end: End) -> Operation:
    return Operation(
        f"boot_{end}",
        inference.bound,
        phrases.bootstrap_bound,
        ranges.bound,
        shapes.bootstrap_bound,
        keywords=_BOUND_KEYWORDS,
        on_same_scale=True,
        is_inference=True,
        resamples=True,
        end=end,
    )


def _rate_bound(end: End) -> Operation:
    return Operation(
        f"rate_{end}",
        inference.bound,
        phrases.rate_bound,
        ranges.bound,
        shapes.rate_bound,
        keywords=_BOUND_KEYWORDS,
        counts_truths=True,
        is_inference=True,
        end=end,
    )


def _extreme(name: str, statistic: Statistic, noun: str, end: End) -> Operation:
    return Operation(
        name,
        summary(statistic),
        phrases.summary(noun),
        ranges.of_argument,
        shapes.over_values(takes="number", gives="number"),
        keywords=_SUMMARY_KEYWORDS,
        lies_among_values=True,
        on_same_scale=True,
        end=end,
        limits="values",
        bootstraps="never",
    )


def _quantile(detail: Quantile, x: Floats, scale: Floats) -> tuple[Floats, Floats]:
    return location.quantile(x, scale, detail.share)


def _correlation(detail: Correlation, *arrays: Floats) -> tuple[Floats, Floats]:
    return association.CORRELATIONS[detail.method](*arrays)


_MIN = _extreme("min", location.smallest, "smallest value", "lower")
_MAX = _extreme("max", location.largest, "largest value", "upper")

_ROWS = (
    # Cell by cell.
    Operation(
        "abs",
        cell_by_cell(arithmetic.absolute),
        phrases.of_terms("the absolute value of {}"),
        ranges.not_negative,
        shapes.same_axes(gives="number"),
        keeps_zero=True,
        keeps_known=True,
    ),
    Operation(
        "log",
        cell_by_cell(arithmetic.log),
        phrases.of_terms("the natural logarithm of {}"),
        ranges.of_kind,
        shapes.same_axes(gives="number"),
        trend="rises",
    ),
    Operation(
        "exp",
        cell_by_cell(arithmetic.exp),
        phrases.of_terms("the exponential of {}"),
        ranges.not_negative,
        shapes.same_axes(gives="number"),
        trend="rises",
    ),
    Operation(
        "sqrt",
        cell_by_cell(arithmetic.sqrt),
        phrases.of_terms("the square root of {}"),
        ranges.not_negative,
        shapes.same_axes(gives="number"),
        trend="rises",
        keeps_zero=True,
    ),
    Operation(
        "finite",
        cell_by_cell(arithmetic.finite),
        phrases.of_terms("{} is a known, finite value"),
        ranges.of_kind,
        shapes.whether_known,
        asks_if_known=True,
        is_clause=True,
    ),
    # Summaries of the values as they are.
    Operation(
        "every",
        summary(location.smallest),
        phrases.quantifier("every"),
        ranges.of_argument,
        shapes.over_values(takes="truth", gives="truth"),
        keywords=_SUMMARY_KEYWORDS,
        logic="all",
        bootstraps="never",
        is_clause=True,
    ),
    Operation(
        "any",
        summary(location.largest),
        phrases.quantifier("at least one"),
        ranges.of_argument,
        shapes.over_values(takes="truth", gives="truth"),
        keywords=_SUMMARY_KEYWORDS,
        logic="any",
        bootstraps="never",
        is_clause=True,
    ),
    Operation(
        "count",
        summary(location.total),
        phrases.count,
        ranges.total,
        shapes.over_values(takes="truth", gives="number"),
        keywords=_SUMMARY_KEYWORDS,
        counts_truths=True,
        grows_with_sample=True,
        totals="sum",
    ),
    Operation(
        "count_excluded",
        lookups.count_excluded,
        phrases.count_excluded,
        ranges.not_negative,
        shapes.count_excluded,
        keywords=_SUMMARY_KEYWORDS,
        only_reported=True,
    ),
    Operation(
        "sum",
        summary(location.total),
        phrases.summary("sum"),
        ranges.total,
        shapes.over_values(takes="number", gives="number"),
        keywords=_SUMMARY_KEYWORDS,
        grows_with_sample=True,
        totals="sum",
    ),
    _MIN,
    _MAX,
    Operation(
        "quantile",
        summary(_quantile),
        phrases.quantile,
        ranges.of_argument,
        shapes.quantile(at_ends=(_MIN, _MAX)),
        arity=2,
        keywords=_SUMMARY_KEYWORDS,
        lies_among_values=True,
        on_same_scale=True,
    ),
    Operation(
        "iqm",
        summary(location.iqm),
        phrases.summary("interquartile mean"),
        ranges.of_argument,
        shapes.over_values(takes="number", gives="number"),
        keywords=_SUMMARY_KEYWORDS,
        lies_among_values=True,
        on_same_scale=True,
    ),
    # Summaries of the unit means.
    Operation(
        "mean",
        summary(location.mean),
        phrases.summary("mean"),
        ranges.of_argument,
        shapes.over_unit_means(least=1),
        keywords=_SUMMARY_KEYWORDS,
        lies_among_values=True,
        on_same_scale=True,
        keeps_known=True,
        totals="mean",
    ),
    Operation(
        "median",
        summary(location.median),
        phrases.summary("median"),
        ranges.of_argument,
        shapes.over_unit_means(least=1),
        keywords=_SUMMARY_KEYWORDS,
        lies_among_values=True,
        on_same_scale=True,
    ),
    Operation(
        "sd",
        summary(location.sd),
        phrases.summary("standard deviation"),
        ranges.not_negative,
        shapes.over_unit_means(least=2),
        keywords=_SUMMARY_KEYWORDS,
        bootstraps="poorly",
    ),
    Operation(
        "corr",
        summary(_correlation),
        phrases.correlation,
        ranges.correlation,
        shapes.correlation,
        arity=2,
        keywords=(*_SUMMARY_KEYWORDS, "method"),
    ),
    # Bounds. Their methods are in `means`, `resampled` and `inference`.
    _mean_bound("lower"),
    _mean_bound("upper"),
    _bootstrap_bound("lower"),
    _bootstrap_bound("upper"),
    _rate_bound("lower"),
    _rate_bound("upper"),
    # Tests, and adjustments for many of them.
    Operation(
        "p_value",
        inference.p_value,
        phrases.p_value,
        ranges.p_value,
        shapes.p_value,
        keywords=("by", "test", "side", "versus", "if_all_zero", "method"),
        is_inference=True,
    ),
    Operation(
        "holm",
        family(significance.holm),
        phrases.of_terms("{} with Holm's adjustment"),
        ranges.holm,
        shapes.same_axes(gives="number"),
        takes_list=True,
        controls="any false claim",
        mixes_cells=True,
    ),
    Operation(
        "fdr",
        family(significance.fdr),
        phrases.of_terms("{} with the Benjamini-Hochberg adjustment"),
        ranges.fdr,
        shapes.same_axes(gives="number"),
        takes_list=True,
        controls="share of false claims",
        mixes_cells=True,
    ),
)

FUNCTIONS = {row.name: row for row in _ROWS}
