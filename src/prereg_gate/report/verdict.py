"""Lays out a stage's verdict: for `check`, `rehearse`, the full report, a CI summary and a notebook."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from ..errors import counted, listed
from ..protocol.factors import label
from .disclosures import disclosure_section
from .document import (
    HTML_ONLY,
    PAGE_ROW_LIMITS,
    PAGES,
    Block,
    Column,
    Line,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    badge,
    code,
    message,
    state_badge,
)
from .outcomes import outcome_table
from .text import flattened, number

if TYPE_CHECKING:
    from ..engine.result import Candidate, Levels, Outcome, Reported, Result, RowCounts, Statistic
    from ..protocol.rules import Rules

MOST_REPORTED_CELLS = 24
MOST_CANDIDATES_IN_TERMINAL = 50
_METHOD_NAMES = {
    "t": "Student-t",
    "welch": "Welch",
    "clopper-pearson": "Clopper-Pearson",
    "tango": "Tango",
    "newcombe": "Newcombe",
    "welch and newcombe": "Welch or, on true or false, Newcombe",
    "wilson": "Wilson",
    "two-way": "two-way Satterthwaite",
    "bootstrap": "percentile bootstrap",
    "t and clopper-pearson": "Student-t or, on true or false, Clopper-Pearson",
    "t and tango": "Student-t or, on true or false, Tango",
}
_COUNT_OR_SUM = re.compile(r"\b(count|sum)\(")


def verdict(result: Result) -> Iterator[Block]:
    """Lays out a verdict that stands alone, with its disclosures."""
    yield headline(result, decision(result))
    yield from measurements(result)
    yield from disclosure_section(result.disclosures)


def rehearsal(result: Result) -> Iterator[Block]:
    """Lays out a rehearsal's result, which must not be taken for a verdict."""
    blocks = list(decision(result))
    missed_rules = [outcome.rule for outcome in result.checks.values() if not outcome.passed]
    # A rehearsal has fewer records than the plan, so such a miss would be a false alarm.
    if any(map(_COUNT_OR_SUM.search, missed_rules)):
        warning = "A threshold on a count or a sum is meant for the planned number of records, not these."
        blocks.append(Paragraph(Span(warning, "warn")))
    yield headline(result, blocks, mark=badge("REHEARSAL, no verdict", "warn"))
    yield from measurements(result)
    yield from disclosure_section(result.disclosures)


def exploration(
    name: str, values: Sequence[Reported], excluded: Sequence[object], candidate: Levels | None
) -> Iterator[Block]:
    """Lays out values that were asked for after the verdict. They must not be taken for a preregistered result."""
    rows = [Row([code(value.rule), _cells(value)]) for value in values]
    blocks: list[Block] = [Table([Column("rule"), Column("value")], rows, self_evident=True)]
    statistics = [statistic for value in values for statistic in value.statistics]
    blocks += [Paragraph(Span(f"Uses a {method}.", "dim")) for method in dict.fromkeys(map(_method, statistics))]
    if excluded:
        blocks.append(Paragraph(Span(f"The frozen exclusion leaves out {listed(excluded, 20)}.", "dim")))
    if candidate:
        blocks.append(Paragraph(Span(f"A rule that names no candidate is asked of {label(candidate)}.", "dim")))
    subtitle = "not preregistered, no verdict, and nothing is recorded"
    yield Section([f"{name}: ", badge("exploratory", "warn")], blocks, level=3, subtitle=subtitle)


def headline(result: Result, blocks: Iterable[Block], name: str = "", mark: Span | None = None) -> Section:
    """Puts blocks under the stage's name, verdict and tally. `name` and `mark` replace the first two."""
    name = name or f"{result.protocol}/{result.stage}"
    mark = mark or state_badge(result.verdict)
    return Section([f"{name}: ", mark], blocks, level=3, subtitle=tally(result))


def tally(result: Result) -> str:
    """Returns, for example, "2 of 2 checks held; 6 records, 3 units (task_seed)"."""
    return f"{result.tally}; {counted(result.records, 'record')}, {counted(result.units, 'unit')} ({result.unit})"


def decision(result: Result, rules: Rules | None = None) -> Iterator[Block]:
    """Lays out all that decided the verdict. With the stage's compiled `rules`, HTML plots each outcome."""
    for reason in result.reasons:
        yield Paragraph(message(reason))
    if result.candidates:
        yield Section("", [_candidate_table(result)])
        yield Paragraph(["The checks below are those of ", code(label(result.shown or {})), "."])
    if result.validity:
        yield Section("", outcome_table("validity", result.validity, rules.validity if rules else None))
    yield Section("", outcome_table("check", result.checks, rules.checks if rules else None, with_key=True))
    if result.fail_only_if and result.verdict != "pass":
        condition = outcome_table("condition", {"fail_only_if": result.fail_only_if})
        yield Section("", [Paragraph("A miss is a failure only if this holds:"), *condition])
    for method in _methods(result):
        yield Paragraph(Span(f"Uses a {method}.", "dim"))
    alphas = dict.fromkeys(f"{check.alpha:.3g}" for check in result.checks.values() if check.alpha is not None)
    if alphas:
        # Text has a column for each check's.
        sentence = f"A check with a bound or a test has a nominal chance of {' or '.join(alphas)} of passing falsely."
        yield Section("", [Paragraph(Span(sentence, "dim"))], media=HTML_ONLY)
    replicates = _listed_replicates(result)
    if replicates:
        yield Paragraph(Span(f"The claim is about the listed levels of {listed(replicates)}, and no others.", "dim"))
    if result.accepted_alpha:
        warning = f"The stage accepts a chance of {result.accepted_alpha:g} that a check passes falsely (alpha)."
        yield Paragraph(Span(warning, "warn"))
    # With none left out, the headline's number of records says it all.
    if result.rows and result.rows.left_out:
        yield Paragraph(message(row_summary(result.rows)))
    for count in result.masks:
        cause = "left out" if count.reason == "mask" else "found no partner for"
        yield Paragraph([code(count.expression), f" {cause} {count.left_out:,} of {counted(count.cells, 'cell')}."])


def row_summary(rows: RowCounts) -> str:
    """Returns, for example, "3 rows read, 2 judged. Left out: 1 by `where`.", which accounts for every row."""
    if not rows.left_out:
        return f"{counted(rows.read, 'row')} read, and none left out."
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in rows.left_out.items())
    return f"{counted(rows.read, 'row')} read, {rows.judged:,} judged. Left out: {reasons}."


def measurements(result: Result) -> Iterator[Block]:
    """Lays out the reported values and the stress capacity."""
    if result.reported:
        columns = [Column("name"), Column("value"), Column("rule", media=PAGES)]
        rows = (Row([name, _cells(value), code(value.rule)]) for name, value in result.reported.items())
        table = Table(columns, rows, role="rules", self_evident=True, row_limits=PAGE_ROW_LIMITS)
        yield Section("Reported, and not decisive", [table])
    if result.capacity:
        from .capacity import capacity_section

        excluded_units = {str(level) for level in result.excluded}
        yield capacity_section(result.capacity, result.unit, excluded_units)


def _candidate_table(result: Result) -> Table:
    """Lists the candidate whose checks are shown, then the eligible ones, so that a cut loses the least."""
    ranked = sorted(result.candidates, key=lambda candidate: (candidate.levels != result.shown, not candidate.eligible))
    columns = [Column("candidate"), Column("result"), Column("score", numeric=True), Column("checks missed")]
    rows = (_candidate_row(candidate, result) for candidate in ranked)
    return Table(columns, rows, row_limits={**PAGE_ROW_LIMITS, "terminal": MOST_CANDIDATES_IN_TERMINAL})


def _candidate_row(candidate: Candidate, result: Result) -> Row:
    mark: Line = "eligible" if candidate.eligible else "not eligible"
    if candidate.levels == result.selected:
        mark = badge("selected", "good")
    return Row([code(label(candidate.levels)), mark, number(candidate.best), listed(candidate.failed, 4)])


def _cells(reported: Reported) -> str:
    """Lists the first cells of a reported value by their levels, and counts the rest."""
    cells = flattened(reported.observed)
    texts = []
    for levels, value in islice(cells, MOST_REPORTED_CELLS):
        texts.append(f"{levels}: {number(value)}" if levels else number(value))
    left_out = sum(1 for _ in cells)
    if left_out:
        texts.append(f"and {left_out:,} more")
    return "; ".join(texts)


def _methods(result: Result) -> list[str]:
    """Describes each distinct bound or test that the result uses."""
    values: list[Outcome | Reported] = [*result.checks.values(), *result.validity.values(), *result.reported.values()]
    methods: list[str] = []
    for value in values:
        methods.extend(map(_method, value.statistics))
    return list(dict.fromkeys(methods))


def _listed_replicates(result: Result) -> list[str]:
    """Returns the replicates that some bound or test of a check averages over, and does not generalise beyond."""
    replicates: list[str] = []
    for outcome in result.checks.values():
        for statistic in outcome.statistics:
            replicates.extend(statistic.listed)
    return list(dict.fromkeys(replicates))


def _method(statistic: Statistic) -> str:
    """Returns, for example, "one-sided 95% Student-t bound over 6 units (5 df, t = 2.015)"."""
    sides = "two-sided" if statistic.sides == 2 else "one-sided"
    name = _METHOD_NAMES.get(statistic.method, statistic.method)
    units = counted(statistic.n, "unit")
    if statistic.n_versus is not None:
        units = f"{statistic.n:,} and {counted(statistic.n_versus, 'unit')}"
    if statistic.confidence is None:
        return f"{sides} {name} over {units}"
    kind = "interval" if statistic.sides == 2 else "bound"
    description = f"{sides} {100 * statistic.confidence:g}% {name} {kind} over {units}"
    if statistic.crossed:
        description += f" and the levels of {statistic.crossed}"
    if isinstance(statistic.df, float) and statistic.method in ("t", "two-way"):
        return f"{description} ({number(statistic.df)} df, t = {number(statistic.critical)})"
    if statistic.draws:
        return f"{description} ({statistic.draws:,} draws)"
    return description
