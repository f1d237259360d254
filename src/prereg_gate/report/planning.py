"""Lays out what helps to plan a draft: the replies of `validate`, `plan` and `power`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import Fault, counted, listed
from ..protocol.factors import label
from .designs import open_parts
from .document import Block, Column, Line, Paragraph, Row, Section, Span, Table, message
from .verdict import row_summary

if TYPE_CHECKING:
    from ..engine.power import Power
    from ..engine.result import RowCounts
    from ..protocol.stage import Protocol, Ref, Stage

_CERTAIN = 0.9995
"""From here up, a chance would be shown as 100.0%."""
_BAR_WIDTH = 30


def validation(
    protocols: Sequence[Protocol], warnings: Sequence[tuple[str, Fault]], previews: Mapping[Ref, RowCounts]
) -> Iterator[Block]:
    """Gives the size of each valid protocol's stages, and its warnings. A warning comes with its protocol's id."""
    for protocol in protocols:
        details: list[Line] = []
        for name, stage in protocol.stages.items():
            records = _records(stage)
            units = counted(len(stage.design.unit), "unit")
            checks = counted(len(stage.rules.checks), "check")
            details.append(f"{name}: {records}, {units}, {checks}")
            if stage.ref in previews:
                details.append(message(f"{name}, from its files as they are: {row_summary(previews[stage.ref])}"))
        for protocol_id, fault in warnings:
            if protocol_id == protocol.id:
                details.append([Span("warning: ", "warn"), str(fault)])
        yield Paragraph([f"{protocol.path} ", Span("is valid", "good")], details)


def _records(stage: Stage) -> str:
    """Says how many records a stage needs."""
    fewest = math.prod(len(axis) for axis in stage.plan.axes if axis.arrangement in ("crossed", "counted"))
    may_be_more = stage.design.nested or (stage.design.unit.is_open and stage.spec.exclude)
    return f"{'at least ' if may_be_more else ''}{counted(fewest, 'record')}"


def design_in_words(stage: Stage) -> Iterator[Block]:
    """Says what a list of a stage's records cannot show."""
    for _, text in open_parts(stage):
        yield Paragraph(message(text))


def run_list(runs: Sequence[Mapping[str, Any]]) -> Iterator[Block]:
    """Lists every run, with the number that `gate run --only` takes."""
    columns = [Column("run", numeric=True), Column("factors"), Column("seeds"), Column("record")]
    rows = []
    for index, run in enumerate(runs):
        rows.append(Row([str(index), label(run["factors"]), _seeds(run["seeds"]), run["record"] or ""]))
    yield Table(columns, rows)


def _seeds(seeds: Mapping[str, int | list[int]]) -> str:
    texts = []
    for name, seed in seeds.items():
        texts.append(f"{name}=[{listed(seed, 6)}]" if isinstance(seed, list) else f"{name}={seed}")
    return " ".join(texts)


def power_report(power: Power) -> Iterator[Block]:
    """Gives the chance of a pass: in all, for each check, and with other numbers of units."""
    name = Span(f"{power.protocol}/{power.stage}: ", "bold")
    precision = f"{power.simulations:,} simulations; Monte Carlo error {100 * power.monte_carlo_error:.2f} points"
    yield Paragraph([name, f"a {_percent(power.power)} chance to pass, {power.basis}"], [Span(precision, "dim")])
    yield Section("Each check, the likeliest to fail first", [_chance_by_check(power)])
    yield Section("By the number of units", [_chance_by_units(power)])
    for note in power.notes:
        yield Paragraph(message(note, "dim"))


def _percent(chance: float) -> str:
    return f"{100 * chance:.1f}%"


def _chance_by_check(power: Power) -> Table:
    """Lists the checks that may fail. Those that are all but certain share one row."""
    chances = {f"{name} (validity)": chance for name, chance in power.validity.items()}
    chances.update(power.checks)
    doubtful = [name for name in chances if chances[name] < _CERTAIN]
    doubtful.sort(key=lambda name: chances[name])
    rows = [Row([name, _percent(chances[name])]) for name in doubtful]
    certain_count = len(chances) - len(doubtful)
    if certain_count:
        rows.append(Row([f"{'the other' if doubtful else 'all'} {certain_count}", _percent(1)]))
    return Table([Column("check"), Column("chance", numeric=True)], rows, self_evident=True)


def _chance_by_units(power: Power) -> Table:
    rows = []
    for units, chance in power.by_units.items():
        bar = "#" * round(_BAR_WIDTH * chance)
        if units == str(power.units):
            bar += "  (planned)"
        rows.append(Row([units, _percent(chance), bar]))
    return Table([Column("units", numeric=True), Column("chance", numeric=True), Column("")], rows, self_evident=True)
