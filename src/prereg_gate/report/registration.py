"""The preregistration: what a protocol says, as part of a document."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest

from ..errors import counted, listed
from ..language.nodes import Level, walk
from ..protocol.model import CapacitySpec
from ..protocol.rules import Rule
from ..protocol.seeds import Seed
from ..protocol.stage import Protocol, Stage
from .document import Block, Facts, Heading, Paragraph, Table, code, ticked
from .text import Line
from .words import Words, name, names

MOST_SEEDS = 40
Fact = tuple[str, Line]


def _levels(levels: Sequence[Level]) -> str:
    if isinstance(levels, range) and len(levels) > 2:
        return f"{levels[0]} to {levels[-1]}"
    return listed(levels, 30)


def _protocol(protocol: Protocol) -> Iterator[Fact]:
    spec = protocol.spec
    if before := spec.supersedes:
        yield "Supersedes", [code(before.protocol or before.file), f". {before.reason}"]
    if protocol.used:
        yield "Seen in development", ticked("; ".join(f"{name(k)} {_levels(v)}" for k, v in protocol.used.items()))
    if spec.pool:
        yield "Pool", [code(spec.pool), ". Its levels are compared only with those of this pool."]
    if spec.bind:
        yield "Bound while open", ticked(names(spec.bind))
    if spec.preserve:
        yield "Preserved for good", ticked(names(spec.preserve))
    if spec.timestamp:
        yield "Timestamp authority", code(spec.timestamp.url)


def _design(stage: Stage) -> Iterator[Fact]:
    spec, factors = stage.spec, "; ".join(f"{name(axis.name)} {_levels(axis.levels)}" for axis in stage.plan.axes)
    if stage.after:
        yield "Opens after", ticked(f"A pass of {names(map(str, stage.after))}.")
    yield "Design", ticked(f"{counted(stage.plan.size, 'record')}, one for each combination of: {factors}.")
    within = f", with {names(spec.replicates)} averaged within each" if spec.replicates else ""
    claim = "are claimed to be untouched" if stage.design.untouched else "are not claimed to be untouched"
    units = f"{counted(len(stage.design.unit), 'level')} of {name(spec.unit)}{within}"
    yield "Unit of uncertainty", ticked(f"{units}. The units {claim}.")
    yield from _records(stage)
    if stage.parameters:
        pairs = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in stage.parameters.items())
        yield "Parameters", ticked(listed(map(name, pairs), 100))
    for parameter, ref in stage.selected.items():
        yield "Selected earlier", ticked(f"{name(parameter)}, by {name(ref)}.")


def _records(stage: Stage) -> Iterator[Fact]:
    if stage.reused:
        yield "Records", ["Those of ", code(stage.reused.ref), ", judged again."]
    elif stage.runs:
        limit = f" of at most {stage.runs.timeout:g} seconds" if stage.runs.timeout else ""
        tries = f". A run has {counted(stage.runs.attempts, 'attempt')}{limit}."
        yield "Records", ["Made by ", code(shlex.join(stage.runs.command).replace("'{python}'", "{python}")), tries]
    for source in () if stage.reused or stage.runs else stage.sources:
        if source.template:
            rows = f", at {name(source.rows)}" if source.rows else ""
            where = f", where {Words().clause(source.where)}" if source.where else ""
            known = ". This baseline is known before the freeze" if source.known else ""
            yield "Records", ticked(f"Imported from {name(source.template.text)}{rows}{where}{known}.")
    if stage.spec.retrospective:
        yield "Retrospective", "The records may be older than the rules."


def _decision(stage: Stage, words: Words) -> Iterator[Fact]:
    spec, rules = stage.spec, stage.rules
    if spec.exclude and rules.exclude:
        most = f"With over {spec.exclude.at_most} dropped, the stage is inconclusive."
        yield "Exclusion", ticked(f"A unit is dropped if, in any record, {words.clause(rules.exclude.node)}. {most}")
    if spec.select and rules.best:
        each = (
            f"The checks are asked of each of {counted(stage.design.candidates.size, 'candidate')} "
            f"({names(spec.select.among)})."
        )
        yield (
            "Selection",
            ticked(f"{each} Of those that meet all, the highest in {words.phrase(rules.best.node)} is selected."),
        )
    yield (
        "Passes when",
        f"{'Some candidate meets' if spec.select else 'It meets'} every check below. An unknown result is a miss.",
    )
    if rules.fail_only_if:
        yield "Fails only if", ticked(f"{words.sentence(rules.fail_only_if.node)} Any other miss is inconclusive.")
    if spec.milestone:
        yield "A pass moves", f"The milestone from {spec.milestone.start} to {spec.milestone.to}."
    if spec.permits:
        yield "A pass permits", ticked(f"The freeze of {names(spec.permits)}.")


def _seed(key: str, seed: Seed) -> list[Line]:
    more = f", ... ({len(seed.values):,} in all)" if len(seed.values) > MOST_SEEDS else ""
    indices = (f", for {axis.name} {_levels(axis.levels)}" for axis in seed.indices)
    return [key, ", ".join(map(str, nsmallest(MOST_SEEDS, seed.values))) + more, [code(seed.text), *indices]]


def _capacity(spec: CapacitySpec, families: Mapping[str, Sequence[str]]) -> Iterator[Block]:
    weakest = counted(min(spec.weakest, len(spec.channels)), "ratio")
    estimator = (
        f"The lowest level of {name(spec.stress)} is the clean reference, and a path is one combination of all other "
        f"factors. Each channel is averaged over a family's eligible paths, of which there must be {spec.min_samples} "
        f"or more, and taken as a ratio to its threshold (capped at {spec.ratio_cap:g}, epsilon {spec.epsilon:g}). "
        f"The soft margin is the mean of the weakest {weakest}, less 1, and the hard margin the weakest ratio, less 1. "
        "The boundary is the last level before the soft margin first falls below 0; for the hard boundary, the hard "
        f"margin must also stay at or above -{spec.hard_slack:g}."
    )
    facts: list[Fact] = [(f"Family {key}", _levels(levels)) for key, levels in families.items()]
    facts += [(f"Tier {key}", ["Paths with ", code(rule), " at every level."]) for key, rule in spec.tiers.items()]
    facts += [
        (f"Channel {key}", [code(each.value), f", {each.better} is better, against ", code(each.threshold), "."])
        for key, each in spec.channels.items()
    ]
    yield from (Heading(4, "Stress capacity"), Paragraph(ticked(estimator)), Facts(facts))


def _table(title: str, rows: Sequence[Sequence[Line]]) -> Iterator[Block]:
    if rows:
        yield from (Heading(4, title), Table(("Name", "In words", "As written"), rows, "rules"))


def _rules(stage: Stage, words: Words, derived: Mapping[str, str]) -> Iterator[Block]:
    def rows(rules: Mapping[str, Rule]) -> list[list[Line]]:
        return [[key, ticked(words.sentence(rule.node)), code(rule.text)] for key, rule in rules.items()]

    used = {node.text: node for node in walk(stage.rules.roots) if words.is_name(node)}
    meanings: list[list[Line]] = [
        [key, ticked(f"Stands for {words.definition(used[key])}."), code(text)]
        for key, text in derived.items()
        if key in used
    ]
    yield from _table("Derived names", meanings)
    yield from _table("Validity: unless all of these hold, the stage is inconclusive", rows(stage.rules.validity))
    yield from _table("Checks", rows(stage.rules.checks))
    yield from _table("Reported, and not decisive", rows(stage.rules.reported))


def prose(text: str) -> Iterator[Block]:
    return (Paragraph(" ".join(part.split())) for part in text.split("\n\n") if part.strip())


def registration(protocol: Protocol) -> Iterator[Block]:
    if facts := list(_protocol(protocol)):
        yield Facts(facts)
    for stage in protocol.stages.values():
        derived = protocol.spec.derived | stage.spec.derived
        words = Words(derived)
        yield Heading(3, f"Stage {stage.name}", f"plan/{stage.ref}")
        yield from prose(stage.spec.description)
        yield Facts([*_design(stage), *_decision(stage, words)])
        if stage.seeds:
            yield Heading(4, "Seeds")
            yield Table(("Seed", "Values", "Formula"), [_seed(*each) for each in stage.seeds.items()], "rules")
        if stage.rules.capacity:
            yield from _capacity(stage.rules.capacity.spec, stage.rules.capacity.families)
        yield from _rules(stage, words, derived)
