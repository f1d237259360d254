"""Lays out the preregistration: what a protocol says, in words and as written."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest
from typing import TYPE_CHECKING

from ..errors import counted, listed
from ..language.nodes import Level, walk
from .designs import open_parts
from .document import Block, Column, Fields, Line, Paragraph, Row, Section, Table, code, message
from .witness import draw_in_words
from .words import Words, name, names

if TYPE_CHECKING:
    from ..protocol.model import CapacitySpec
    from ..protocol.rules import Rule
    from ..protocol.seeds import Seed
    from ..protocol.sources import Source
    from ..protocol.stage import Protocol, Stage

MOST_SEEDS = 40
Field = tuple[str, Line]


def registration(protocol: Protocol) -> Iterator[Block]:
    """Lays out what holds for the whole protocol, then each stage."""
    fields = list(_protocol_fields(protocol))
    if fields:
        yield Fields(fields)
    for stage in protocol.stages.values():
        yield Section(f"Stage {stage.name}", _stage(protocol, stage), level=3, anchor=f"plan/{stage.ref}")


def prose(text: str) -> Iterator[Block]:
    """Splits a description into paragraphs at its empty lines."""
    for paragraph in text.split("\n\n"):
        if paragraph.strip():
            yield Paragraph(" ".join(paragraph.split()))


def _levels(levels: Sequence[Level]) -> str:
    if isinstance(levels, range) and len(levels) > 2:
        return f"{levels[0]} to {levels[-1]}"
    return listed(levels, 30)


def _factors(levels_by_factor: Mapping[str, Sequence[Level]]) -> str:
    return "; ".join(f"{name(factor)} {_levels(levels)}" for factor, levels in levels_by_factor.items())


def _protocol_fields(protocol: Protocol) -> Iterator[Field]:
    spec = protocol.spec
    if spec.supersedes:
        forerunner = spec.supersedes.protocol or spec.supersedes.file
        yield "Supersedes", [code(forerunner), f". {spec.supersedes.reason}"]
    if protocol.used:
        yield "Seen in development", message(_factors(protocol.used))
    if spec.pool:
        yield "Pool", [code(spec.pool), ". Its levels are compared only with those of this pool."]
    if spec.bind:
        yield "Bound while open", message(names(spec.bind))
    if spec.preserve:
        yield "Preserved for good", message(names(spec.preserve))
    if protocol.witness:
        yield "Witness", code(protocol.witness.fingerprint)
    if spec.timestamp:
        yield "Timestamp authority", code(spec.timestamp.url)


def _stage(protocol: Protocol, stage: Stage) -> Iterator[Block]:
    derived = protocol.spec.derived | stage.spec.derived
    words = Words(derived)
    rules = stage.rules
    yield from prose(stage.spec.description)
    yield Fields([*_design(stage), *_origin(stage), *_parameters(stage), *_decision(stage, words)])
    if stage.seeds:
        rows = [_seed_row(seed_name, seed, seed_name in stage.known_seeds) for seed_name, seed in stage.seeds.items()]
        yield Section("Seeds", [Table([Column("seed"), Column("values"), Column("formula")], rows, role="rules")])
    if rules.capacity:
        yield _capacity(rules.capacity.spec, rules.capacity.families)
    yield from _rule_section("Derived names", _derived_rows(stage, words, derived))
    validity_title = "Validity: unless all of these hold, the stage is inconclusive"
    yield from _rule_section(validity_title, _rule_rows(rules.validity, words))
    yield from _rule_section("Checks", _rule_rows(rules.checks, words))
    yield from _rule_section("Outcomes: the first that holds is named", _rule_rows(rules.named_outcomes, words))
    yield from _rule_section("Reported, and not decisive", _rule_rows(rules.reported, words))


def _design(stage: Stage) -> Iterator[Field]:
    design = stage.design
    if stage.after:
        yield "Opens after", message(f"A pass of {names(map(str, stage.after))}.")
    known = {axis.name: axis.levels for axis in stage.plan.axes if axis.name not in design.undrawn and not axis.is_open}
    factors = "; ".join(filter(None, [*(f"{name(factor)} as drawn" for factor in design.undrawn), _factors(known)]))
    if design.is_full_grid:
        yield "Design", message(f"{counted(stage.plan.size, 'record')}, one for each combination of: {factors}.")
    elif factors:
        yield "Design", message(f"The listed factors are: {factors}.")
    for heading, text in open_parts(stage):
        yield heading, message(text)
    for draw in design.draws:
        yield "Drawn by the witness", message(f"{name(draw.factor)}: {draw_in_words(draw)}.")
    units = f"{counted(len(design.unit), 'level')} of {name(design.unit.name)}"
    if design.replicates:
        units += f", with {names(design.replicates)} averaged within each"
    claimed = "claimed" if design.untouched else "not claimed"
    yield "Unit of uncertainty", message(f"{units}. The units are {claimed} to be untouched.")


def _origin(stage: Stage) -> Iterator[Field]:
    if stage.continued:
        yield "Continues", [code(stage.continued.ref), ", whose levels, records and attempts it takes over."]
    if stage.reused:
        yield "Records", ["Those of ", code(stage.reused.ref), ", judged again."]
    if stage.runs:
        # The placeholder is shown as the protocol has it, without the quotes that a shell would need.
        command = shlex.join(stage.runs.command).replace("'{python}'", "{python}")
        attempts = counted(stage.runs.attempts, "attempt")
        if stage.runs.timeout:
            attempts += f" of at most {stage.runs.timeout:g} seconds"
        yield "Records", ["Made by ", code(command), f". A run has {attempts}."]
    for source in stage.sources:
        if source.template:
            yield "Records", message(_source(source, source.template.text))
    if stage.analysis and stage.spec.analysis:
        script = shlex.join(stage.analysis.command).replace("'{python}'", "{python}")
        given = f" is run once, on {names(stage.spec.analysis.reads)} of the units that are left."
        yield "Analysis", message(f"{name(script)}{given} It has {counted(stage.analysis.attempts, 'attempt')}.")
    if stage.spec.retrospective:
        yield "Retrospective", "The records may be older than the rules."


def _source(source: Source, path: str) -> str:
    text = f"Imported from {name(path)}"
    if source.opening.sheet:
        text += f", sheet {name(source.opening.sheet)}"
    if source.opening.rows:
        text += f", at {name(source.opening.rows)}"
    for own_name, column in source.columns.items():
        text += f", with {name(own_name)} from {name(column)}"
    for lookup in source.lookups:
        text += f", with the columns of {name(lookup.path)}"
        if lookup.is_beside:
            text += " beside each file"
        if lookup.on:
            text += f" by {' and '.join(map(name, lookup.on))}"
    if source.where:
        text += f", where {Words().clause(source.where)}"
    if source.take and source.take.column:
        extreme = "highest" if source.take.highest else "lowest"
        text += f". Of a file's rows for a record, the one with the {extreme} {name(source.take.column)} counts"
    elif source.take:
        text += ". Of a file's rows for a record, the last counts"
    if source.known:
        text += ". This baseline is known before the freeze"
    return f"{text}."


def _parameters(stage: Stage) -> Iterator[Field]:
    settings = []
    for parameter, value in stage.parameters.items():
        settings.append(name(f"{parameter} = {json.dumps(value, ensure_ascii=False)}"))
    if settings:
        yield "Parameters", message(listed(settings, 100))
    for parameter, selecting_stage in stage.selected.items():
        yield "Selected earlier", message(f"{name(parameter)}, by {name(selecting_stage)}.")


def _decision(stage: Stage, words: Words) -> Iterator[Field]:
    """Says how the records lead to a verdict, and what a pass brings."""
    spec = stage.spec
    rules = stage.rules
    if spec.exclude and rules.exclude:
        condition = f"A unit is dropped if, in any record, {words.clause(rules.exclude.node)}."
        yield "Exclusion", message(f"{condition} With over {spec.exclude.at_most} dropped, the stage is inconclusive.")
    if spec.select and rules.best:
        candidates = counted(stage.design.candidates.size, "candidate")
        question = f"The checks are asked of each of {candidates} ({names(spec.select.among)})."
        choice = f"Of those that meet all, the highest in {words.phrase(rules.best.node)} is selected."
        yield "Selection", message(f"{question} {choice}")
    subject = "Some candidate" if spec.select else "It"
    yield "Passes when", f"{subject} meets every check below. An unknown result is a miss."
    alphas = [f"{name(check)} {alpha:.4g}" for check, alpha in rules.alphas.items() if alpha is not None]
    if alphas:
        yield "Alpha", message(f"The nominal chance that a check passes falsely: {listed(alphas, 100)}.")
    if spec.alpha:
        yield "Accepted alpha", f"The bounds and tests of one check may add up to a chance of {spec.alpha:g}."
    if spec.defaults:
        yield "Defaults", message(names(f'{key} = "{choice}"' for key, choice in spec.defaults.items()))
    if rules.fail_only_if:
        yield "Fails only if", message(f"{words.sentence(rules.fail_only_if.node)} Any other miss is inconclusive.")
    if spec.milestone:
        yield "A pass moves", f"The milestone from {spec.milestone.start} to {spec.milestone.to}."
    if spec.permits:
        yield "A pass permits", message(f"The freeze of {names(spec.permits)}.")


def _seed_row(seed_name: str, seed: Seed, is_known: bool) -> Row:
    values = ", ".join(map(str, nsmallest(MOST_SEEDS, seed.values)))
    if len(seed.values) > MOST_SEEDS:
        values += f", ... ({len(seed.values):,} in all)"
    if not is_known:
        values = "after the draw"
    indices = [f", for {axis.name} {_levels(axis.levels)}" for axis in seed.indices]
    return Row([seed_name, values, [code(seed.text), *indices]])


def _capacity(spec: CapacitySpec, families: Mapping[str, Sequence[str]]) -> Section:
    weakest = counted(min(spec.weakest, len(spec.channels)), "ratio")
    estimator = (
        f"The lowest level of {name(spec.stress)} is the clean reference, and a path is one combination of all other "
        f"factors. Each channel is averaged over a family's eligible paths, of which there must be {spec.min_samples} "
        f"or more, and taken as a ratio to its threshold (capped at {spec.ratio_cap:g}, epsilon {spec.epsilon:g}). "
        f"The soft margin is the mean of the weakest {weakest}, less 1, and the hard margin the weakest ratio, less 1. "
        "The boundary is the last level before the soft margin first falls below 0; for the hard boundary, the hard "
        f"margin must also stay at or above -{spec.hard_slack:g}."
    )
    fields: list[Field] = []
    for family, levels in families.items():
        fields.append((f"Family {family}", _levels(levels)))
    for tier, rule in spec.tiers.items():
        fields.append((f"Tier {tier}", ["Paths with ", code(rule), " at every level."]))
    for channel_name, channel in spec.channels.items():
        direction = f", {channel.better} is better, against "
        if channel.quantile is not None:
            direction = f", as its {channel.quantile:g} quantile in place of the mean{direction}"
        fields.append((f"Channel {channel_name}", [code(channel.value), direction, code(channel.threshold), "."]))
    return Section("Stress capacity", [Paragraph(message(estimator)), Fields(fields)])


def _rule_section(title: str, rows: Sequence[Row]) -> Iterator[Block]:
    if rows:
        columns = [Column("name"), Column("in words"), Column("as written")]
        yield Section(title, [Table(columns, rows, role="rules")])


def _rule_rows(rules: Mapping[str, Rule], words: Words) -> list[Row]:
    rows = []
    for rule_name, rule in rules.items():
        rows.append(Row([rule_name, message(words.sentence(rule.node)), code(rule.text)]))
    return rows


def _derived_rows(stage: Stage, words: Words, derived: Mapping[str, str]) -> list[Row]:
    """Spells out each derived name that the stage's rules use."""
    nodes_by_name = {node.text: node for node in walk(stage.rules.roots) if words.is_name(node)}
    rows = []
    for derived_name, text in derived.items():
        if derived_name in nodes_by_name:
            meaning = words.definition(nodes_by_name[derived_name])
            rows.append(Row([derived_name, message(f"Stands for {meaning}."), code(text)]))
    return rows
