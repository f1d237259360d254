"""Lays out what came of each rule: its numbers, the records behind a miss, and its plot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ..language.nodes import Node
from ..protocol.factors import label
from .document import HTML_ONLY, TEXT_MEDIA, Block, Column, Line, Plot, PlotKey, Row, Span, Table, badge, code, message
from .text import DIGITS, digits_to_distinguish, number

if TYPE_CHECKING:
    from ..engine.result import Group, Outcome
    from ..protocol.rules import Rule
    from .plots import Strip

MOST_FAILING_POINTS = 5
MOST_PLOTS = 100
_CAPTION_LENGTH = 36


def outcome_table(
    title: str, outcomes: Mapping[str, Outcome], rules: Mapping[str, Rule] | None = None, with_key: bool = False
) -> Iterator[Block]:
    """Lists every outcome, failures first. A plot needs the compiled rule, so there are plots only with `rules`."""
    has_alpha = any(outcome.alpha is not None for outcome in outcomes.values())
    columns = [
        Column("", role="mark"),
        Column(title, role="name"),
        Column("observed", numeric=True, role="observed"),
        Column("threshold", role="threshold"),
        # In HTML, the plot shows the margin.
        Column("margin", numeric=True, media=TEXT_MEDIA),
        Column("rule", role="rule"),
        Column("plot", media=HTML_ONLY, role="drawing"),
    ]
    if has_alpha:
        columns.insert(-2, Column("alpha", numeric=True, media=TEXT_MEDIA))
    rows = []
    has_plots = False
    for index, name in enumerate(sorted(outcomes, key=lambda name: outcomes[name].passed)):
        outcome = outcomes[name]
        plot = _plot(outcome, rules[name]) if rules and index < MOST_PLOTS else None
        has_plots = has_plots or plot is not None
        rows.append(_row(name, outcome, plot, has_alpha))
    if with_key and has_plots:
        yield PlotKey()
    yield Table(columns, rows, role="checks")


def _row(name: str, outcome: Outcome, plot: Plot | None, has_alpha: bool) -> Row:
    observed, demand = _sides(outcome)
    margin = "" if outcome.margin is None else f"{outcome.margin:+.3g}"
    notes: list[Line] = []
    if outcome.unknown:
        notes.append(message(f"because {outcome.unknown}"))
    notes.extend(f"{group.label}: n = {group.n:,}, mean {number(group.mean)}" for group in outcome.groups)
    notes.extend(failing_points(outcome))
    numbers = [observed, demand, margin]
    if has_alpha:
        numbers.append("" if outcome.alpha is None else f"{outcome.alpha:.3g}")
    return Row([_mark(outcome), name, *numbers, code(outcome.rule, "dim"), plot or ""], notes)


def _mark(outcome: Outcome) -> Span:
    if outcome.passed:
        return badge("ok", "good")
    return badge("UNKNOWN" if outcome.unknown else "MISS", "bad")


def _sides(outcome: Outcome) -> tuple[str, str]:
    """Returns the observed value and what was demanded of it. The two look equal only if they were judged a tie."""
    is_tie = outcome.margin == 0
    digits = DIGITS if is_tie else digits_to_distinguish(outcome.observed, outcome.threshold)
    demand = f"{outcome.operator} {number(outcome.threshold, digits)}" if outcome.operator else ""
    return number(outcome.observed, digits), demand


def comparison(outcome: Outcome) -> str:
    """Puts an outcome in words, such as "observed 0.5, needed >= 0.75"."""
    if outcome.unknown:
        return f"unknown, because {outcome.unknown}"
    observed, demand = _sides(outcome)
    if demand:
        return f"observed {observed}, needed {demand}"
    return f"observed {observed}"


def failing_points(outcome: Outcome) -> list[str]:
    """Names the worst records or units behind a miss, and counts the rest."""
    lines = []
    for point in outcome.failing[:MOST_FAILING_POINTS]:
        digits = digits_to_distinguish(point.value, outcome.threshold)
        lines.append(f"{label(point.at)}: {number(point.value, digits)}")
    if outcome.failing_count > len(lines):
        lines.append(f"and {outcome.failing_count - len(lines):,} more")
    return lines


def _plot(outcome: Outcome, rule: Rule) -> Plot | None:
    subject = strip(outcome, rule.node)
    return Plot(subject, comparison(outcome)) if subject else None


def strip(outcome: Outcome, rule: Node) -> Strip | None:
    """Returns the numbers of an outcome's plot, or None if it compares no numbers."""
    from .plots import GroupRow, Strip

    observed = outcome.observed
    threshold = outcome.threshold
    if not (isinstance(observed, float) and isinstance(threshold, float) and outcome.operator):
        return None
    unit_means = []
    # Units with thresholds of their own would seem to be held against the one that is drawn.
    if outcome.unit_means and _has_one_threshold(rule):
        unit_means = [mean for mean in outcome.unit_means.values() if mean is not None]
    estimates = (bound.estimate for bound in outcome.statistics if bound.confidence and bound.value == observed)
    groups = [GroupRow(_caption(group), group.mean, group.values) for group in outcome.groups]
    return Strip(outcome.passed, observed, outcome.operator, threshold, next(estimates, None), unit_means, groups)


def _caption(group: Group) -> str:
    """Names a group in what fits a plot's width, without any character that cannot be shown."""
    name = "".join(filter(str.isprintable, group.label))
    return f"{name if len(name) <= _CAPTION_LENGTH else name[:_CAPTION_LENGTH] + '...'} (n = {group.n:,})"


def _has_one_threshold(rule: Node) -> bool:
    """Whether no comparison in the rule has two sides that both vary by level."""
    for node in rule.parts:
        varying_sides = [side for side in node.args if side.axes]
        if node.relations and len(varying_sides) > 1:
            return False
    return True
