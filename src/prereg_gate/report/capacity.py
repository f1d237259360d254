"""Lays out a stage's stress capacity: a summary, each family's curve, and the paths that support it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import counted, listed
from .document import (
    HTML_ONLY,
    PAGE_ROW_LIMITS,
    PAGES,
    Block,
    Column,
    Figure,
    Line,
    Paragraph,
    Plot,
    Row,
    Section,
    Span,
    Table,
    badge,
    code,
    message,
)
from .plots import Margins, Ratio
from .text import digits_to_distinguish, flattened, number

if TYPE_CHECKING:
    from ..engine.result import CapacityTables

MOST_CURVES = 24


class _Curve(NamedTuple):
    """One family in one tier."""

    tier: str
    family: str
    values: Mapping[str, Any]
    """Each `capacity.*` value, by name."""
    cause: str
    """Why some of them are N/A, or nothing."""

    @property
    def title(self) -> str:
        return f"{self.family} ({self.tier})"

    @property
    def has_estimate(self) -> bool:
        return any(margin is not None for margin in self.values["soft"].values())


def capacity_section(tables: CapacityTables, unit: str, excluded_units: Container[str]) -> Section:
    """Lays out the capacity. A terminal gets the summary and the numbers at each level; a page gets all."""
    curves = []
    for tier in tables.support:
        for family in tables.families:
            values = {name: by_tier[tier][family] for name, by_tier in tables.values.items()}
            curves.append(_Curve(tier, family, values, tables.causes.get(tier, {}).get(family, "")))
    blocks: list[Block] = [_summary_table(tables, curves)]

    estimated = [curve for curve in curves if curve.has_estimate]
    shown = estimated[:MOST_CURVES]
    if shown:
        panels = (_panel(tables.stress, curve) for curve in shown)
        blocks.append(Section("", panels, box="panels", media=PAGES))
        by_level = (Section(curve.title, [_level_table(tables.stress, curve)], level=5) for curve in shown)
        blocks.append(Section("Channel ratios and margins at every level", by_level, box="fold"))
    if len(estimated) > len(shown):
        blocks.append(Paragraph(Span(f"Only the first {len(shown)} of {len(estimated):,} curves are shown.", "dim")))

    support = _support_table(tables, unit, excluded_units, estimated)
    blocks.append(Section("Support: the paths that are eligible at every stress level", [support], media=PAGES))
    return Section("Stress capacity", blocks)


def _value(value: Any) -> str:
    return "N/A" if value is None else number(value)


def _hard_margin(margin: float | None) -> str:
    """Gives more digits near -1, where the margins of all ratios near 0 would look alike."""
    text = _value(margin)
    return number(margin, digits=8) if text == "-1" else text


def _summary_table(tables: CapacityTables, curves: list[_Curve]) -> Table:
    numeric_titles = ("paths", "units", "boundary", "hard boundary", "first cliff", "AUDC")
    columns = [
        Column("tier"),
        Column("family"),
        *(Column(title, numeric=True) for title in numeric_titles),
        Column("boundary without"),
    ]
    rows = (_summary_row(curve, len(tables.families[curve.family])) for curve in curves)
    return Table(columns, rows, row_limits=PAGE_ROW_LIMITS)


def _summary_row(curve: _Curve, family_size: int) -> Row:
    values = curve.values
    boundary = values["boundary"]
    # A known curve that never falls has no cliff, which is not the same as an unknown cliff.
    never_falls = values["first_cliff"] is None and boundary is not None
    return Row(
        [
            curve.tier,
            curve.family,
            f"{values['paths']:.0f}/{values['candidates']:.0f}",
            f"{values['units']:.0f}/{family_size}",
            _value(boundary),
            _value(values["hard_boundary"]),
            "none" if never_falls else _value(values["first_cliff"]),
            _value(values["audc"]),
            _boundary_without(boundary, values["boundary_without"]),
        ],
        [message(f"N/A because {curve.cause}")] if curve.cause else [],
    )


def _boundary_without(boundary: float | None, by_channel: Mapping[str, float | None]) -> str:
    """Names each channel that moves the boundary when it is left out."""
    moved = [f"{channel}: {_value(value)}" for channel, value in by_channel.items() if value != boundary]
    if moved:
        return listed(moved)
    return "N/A" if boundary is None else "the same"


def _panel(stress: str, curve: _Curve) -> Section:
    levels = sorted(curve.values["soft"], key=float)
    margins = Margins(
        stress=[float(level) for level in levels],
        soft=[curve.values["soft"][level] for level in levels],
        hard=[curve.values["hard"][level] for level in levels],
        first_cliff=curve.values["first_cliff"],
    )
    caption: Line = ["Soft margin (solid) and hard margin (dashed) against ", code(stress), "."]
    figure = Figure(Plot(margins, f"Margins of {curve.title}"), caption)
    return Section(curve.title, [figure, *_ratios_at_cliff(stress, curve)], box="panel")


def _ratios_at_cliff(stress: str, curve: _Curve) -> Iterator[Block]:
    """Lists the channels at the first cliff, weakest first."""
    cliff_levels = [level for level in curve.values["ratio"] if float(level) == curve.values["first_cliff"]]
    if not cliff_levels:
        yield Paragraph("There is no cliff among the levels whose margin is known.")
        return
    level = cliff_levels[0]
    ratios = curve.values["ratio"][level]
    largest = max(ratios.values())
    rows = []
    for channel in sorted(ratios, key=ratios.get):
        ratio = ratios[channel]
        text = number(ratio, digits_to_distinguish(ratio, 1.0))
        rows.append(Row([channel, text, Plot(Ratio(ratio, largest), f"{text} against 1")]))
    columns = [Column("channel"), Column("ratio", numeric=True), Column("", media=HTML_ONLY)]
    yield Paragraph(["The first cliff is at ", code(stress), f" {level}. A ratio under 1 misses its threshold."])
    yield Table(columns, rows, role="ratios", row_limits=PAGE_ROW_LIMITS)


def _level_table(stress: str, curve: _Curve) -> Table:
    values = curve.values
    numeric_titles = (*values["threshold"], "soft", "hard")
    columns = [
        Column(stress),
        *(Column(title, numeric=True) for title in numeric_titles),
        Column("bottleneck"),
        Column("second"),
    ]
    rows = []
    for level, ratios in values["ratio"].items():
        soft = _value(values["soft"][level])
        hard = _hard_margin(values["hard"][level])
        bottlenecks = [_value(values[name][level]) for name in ("bottleneck", "second_bottleneck")]
        rows.append(Row([level, *map(_value, ratios.values()), soft, hard, *bottlenecks]))
    return Table(columns, rows, row_limits=PAGE_ROW_LIMITS)


def _support_table(tables: CapacityTables, unit: str, excluded_units: Container[str], estimated: list[_Curve]) -> Table:
    """Counts each unit's eligible paths in each tier. Paths that drop out flatter the rest, so they are named."""

    def rows() -> Iterator[Row]:
        for family, levels in tables.families.items():
            for level in levels:
                if level in excluded_units:
                    cells: list[Line] = [badge("excluded", "warn") for _ in tables.support]
                else:
                    cells = [_eligible_paths(tables, tier, unit, level) for tier in tables.support]
                yield Row([family, level, *cells])

    totals = [_total_paths(tables, tier, unit, estimated) for tier in tables.support]
    total_row = Row(["total", "of families with an estimate", *totals])
    columns = [Column(title) for title in ("family", unit, *tables.support)]
    # The total comes first, so that a table that is cut short keeps it.
    return Table(columns, chain([total_row], rows()), row_limits=PAGE_ROW_LIMITS)


def _total_paths(tables: CapacityTables, tier: str, unit: str, estimated: list[_Curve]) -> str:
    """Counts the eligible paths behind a tier's estimates. A unit that is in several families counts once."""
    levels: set[str] = set()
    for curve in estimated:
        if curve.tier == tier:
            levels.update(tables.families[curve.family])
    depth = tables.path_factors.index(unit)
    total = 0
    for level in levels:
        total += sum(
            bool(is_eligible) for _, is_eligible in flattened(_paths_of_unit(tables.support[tier], depth, level))
        )
    return counted(total, "path")


def _eligible_paths(tables: CapacityTables, tier: str, unit: str, level: str) -> Line:
    depth = tables.path_factors.index(unit)
    paths = dict(flattened(_paths_of_unit(tables.support[tier], depth, level)))
    dropped = [path for path, is_eligible in paths.items() if not is_eligible]
    share = badge(f"{len(paths) - len(dropped)} of {len(paths)}", "warn" if dropped else "good")
    if not dropped or len(dropped) == len(paths):
        return share
    other_factors = " ".join(name for name in tables.path_factors if name != unit)
    return [share, Span(f" without {other_factors} {listed(dropped, 6)}", "dim")]


def _paths_of_unit(support: Any, depth: int, level: str) -> Any:
    """Picks one unit out of objects nested by level. The unit's levels are the keys at `depth`."""
    if depth == 0:
        return support.get(level)  # an excluded unit is not there
    return {key: _paths_of_unit(inner, depth - 1, level) for key, inner in support.items()}
