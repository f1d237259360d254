"""The chance that a stage passes. Each simulation is one more member of the evaluator's batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from ..base import Model
from ..errors import InvalidError
from ..language.nodes import walk
from ..language.values import Value, arrange, arranged
from ..protocol.factors import MAX_RECORDS
from ..protocol.layout import Layout
from ..protocol.stage import Stage
from ..stats.ties import Indices
from .analysis import request_of, values_of
from .batch import StageBatch
from .population import Population

SIMULATIONS = 10_000
BATCH = 400_000  # simulated numbers in memory at a time
BUDGET = 15_000_000  # of numbers, beyond which there are fewer simulations by default
BOOTSTRAP_DRAWS = 500
ANALYSED_SIMULATIONS = 100  # by default, where each takes a run of the stage's own analysis
_SURE = 0.995  # a check that is at least this likely to pass is not weak


Analyse = Callable[[list[dict[str, Any]]], list[Mapping[str, Any]]]
"""Runs a stage's own analysis on each of some inputs, and returns the outputs."""


class Power(Model):
    """What `gate power` prints."""

    protocol: str
    stage: str
    power: float = Field(description="The chance that the whole stage passes.")
    monte_carlo_error: float = Field(description="The standard error of `power`.")
    simulations: int
    units: int
    checks: dict[str, float]
    validity: dict[str, float]
    weakest: list[str] = Field(description="The checks most likely to fail.")
    by_units: dict[str, float] = Field(description="The chance with other numbers of units, from fewer simulations.")
    basis: str
    notes: list[str]


class _Tally:
    """In how many simulations the stage passed, and each of its rules held."""

    def __init__(self, stage: Stage, simulations: int) -> None:
        self.rules = stage.rules
        self.simulations = simulations
        self.passes = 0
        self.over_limit = 0
        self.checks = dict.fromkeys(stage.rules.checks, 0)
        self.validity = dict.fromkeys(stage.rules.validity, 0)

    def add(self, batch: StageBatch) -> None:
        """Judges a batch. With `select`, a check counts if any candidate meets it, and validity if all do.

        A simulation that excludes too many units counts against every rule.
        """
        self.passes += int(batch.passes().sum())
        self.over_limit += int(np.broadcast_to(~batch.within_limit, batch.size).sum())
        for name, rule in self.rules.checks.items():
            self.checks[name] += int((batch.holds(rule).any(-1) & batch.within_limit).sum())
        for name, rule in self.rules.validity.items():
            self.validity[name] += int((batch.holds(rule).all(-1) & batch.within_limit).sum())

    def chances(self, counts: Mapping[str, int]) -> dict[str, float]:
        return {name: count / self.simulations for name, count in counts.items()}


def unit_counts(stage: Stage) -> list[int]:
    """Returns the numbers of units for which `power` simulates: the planned one, and a few around it."""
    planned = len(stage.design.unit)
    others = {max(2, round(planned * factor)) for factor in (0.5, 1.5, 2, 4)}
    return sorted(others | {planned})


def power(
    stage: Stage,
    population: Population,
    given: Mapping[str, Value],
    basis: str,
    simulations: int | None,
    advance: Callable[[], None],
    analyse: Analyse | None = None,
    threads: int = 1,
) -> Power:
    """Simulates the stage's records and judges them as `check` would.

    `given` has the values of earlier stages, and `basis` says in words where the population comes from. `advance` is
    called once for each of `unit_counts`. `analyse` is needed if the verdict rests on the stage's own analysis.
    """
    planned = len(stage.design.unit)
    simulations = simulations or (ANALYSED_SIMULATIONS if analyse else _affordable_simulations(stage, population))
    tallies = {}
    for units in unit_counts(stage):
        count = simulations if units == planned else max(min(20, simulations), simulations // 10)
        tallies[units] = _simulate(_Model(stage, population, given, analyse), count, units, threads)
        advance()
    tally = tallies[planned]
    chance = tally.passes / simulations
    # The binomial standard error. Its floor keeps a chance of 0 or 1 from looking exact.
    error = math.sqrt(max(chance * (1 - chance), 1 / simulations) / simulations)
    checks = tally.chances(tally.checks)
    weak_checks = [name for name in sorted(checks, key=checks.__getitem__) if checks[name] < _SURE]
    return Power(
        protocol=stage.ref.protocol,
        stage=stage.name,
        power=chance,
        monte_carlo_error=error,
        simulations=simulations,
        units=planned,
        checks=checks,
        validity=tally.chances(tally.validity),
        weakest=weak_checks[:5],
        by_units={str(units): tallies[units].passes / tallies[units].simulations for units in tallies},
        basis=basis,
        notes=[*population.notes, *_notes(stage), *_notes_on_exclusions(tally)],
    )


def _bootstraps(stage: Stage) -> int:
    """Returns how many bootstraps the verdict rests on."""
    return sum(node.operation.resamples for node in walk(stage.rules.decisive))


def _affordable_simulations(stage: Stage, population: Population) -> int:
    numbers_drawn = _numbers_per_unit(stage, population) * len(stage.design.unit)
    numbers_resampled = _bootstraps(stage) * BOOTSTRAP_DRAWS * len(stage.design.unit) * stage.design.arms.size
    return min(SIMULATIONS, max(100, BUDGET // (numbers_drawn + numbers_resampled)))


def _notes_on_exclusions(tally: _Tally) -> list[str]:
    share = tally.over_limit / tally.simulations
    if share <= 1 - _SURE:
        return []
    return [f"In {share:.0%} of the simulations, more units were excluded than `at_most` allows."]


def _notes(stage: Stage) -> list[str]:
    notes = []
    if _bootstraps(stage):
        notes.append(f"Each simulated bootstrap has {BOOTSTRAP_DRAWS} draws.")
    totals = [node for node in walk(stage.rules.outcome) if node.operation.grows_with_sample]
    if any(stage.design.unit.name in node.args[0].names for node in totals):
        notes.append("Thresholds on a count or a sum stay as written when the number of units changes.")
    if stage.rules.exclude:
        notes.append("With another number of units, the same share of them may be excluded.")
    if stage.spec.missing:
        notes.append("No simulated unit lacks records.")
    if stage.rules.needs_analysis:
        notes.append("The analysis is run on each simulation. One in which it fails does not pass.")
    return notes


class _Model(NamedTuple):
    """All that a simulation needs, but its size."""

    stage: Stage
    population: Population
    given: Mapping[str, Value]
    analyse: Analyse | None


def _replicate_levels(stage: Stage, population: Population) -> list[int]:
    """Returns how many levels each replicate has in a simulation. The last nested one has all the trials."""
    design = stage.design
    trials = dict.fromkeys(design.nested, 1) | dict.fromkeys(design.nested[-1:], population.trials)
    return [trials.get(name, len(stage.layout.levels[name])) for name in design.replicates]


def _numbers_per_unit(stage: Stage, population: Population) -> int:
    return math.prod(_replicate_levels(stage, population)) * stage.design.arms.size * len(stage.rules.needs)


def _simulate(model: _Model, simulations: int, units: int, threads: int) -> _Tally:
    """Judges simulated records of `units` units. Each batch has a fixed seed, so the answer is always the same."""
    stage = model.stage
    drawn_units = units
    if stage.design.required is not None:
        stage = replace(stage, design=replace(stage.design, required=units))
        # Each unit that may be excluded has a replacement.
        drawn_units += stage.spec.exclude.at_most * units // len(stage.design.unit) if stage.spec.exclude else 0
    if not stage.design.is_full_grid or model.analyse:
        stage = stage.on(_simulated_layout(stage, model.population, drawn_units))
    per_batch = max(1, BATCH // (_numbers_per_unit(stage, model.population) * drawn_units))

    def judged_batch(done: int) -> StageBatch:
        rng = np.random.default_rng([0, done])
        columns = _draw_columns(stage, model.population, rng, min(per_batch, simulations - done), drawn_units)
        batch = StageBatch(stage, columns, model.given, draws=BOOTSTRAP_DRAWS).after_exclusion()
        if drawn_units > units:
            batch = batch.with_first_units(units)
        if model.analyse:
            outputs = model.analyse([request_of(batch, {}, index) for index in range(batch.size)])
            batch = replace(batch, given={**batch.given, **values_of(stage, outputs)})
        batch.passes()  # the work, which `add` then finds done
        return batch

    tally = _Tally(stage, simulations)
    starts = range(0, simulations, per_batch)
    # numpy lets go of the interpreter's lock, so threads help. The stage's own analysis runs one batch at a time.
    threads = 1 if model.analyse else threads
    with ThreadPoolExecutor(threads) as pool:
        in_turn = map if threads == 1 else pool.map
        for first in range(0, len(starts), 2 * threads):  # a few at a time, which bounds the memory
            for batch in in_turn(judged_batch, starts[first : first + 2 * threads]):
                tally.add(batch)
    return tally


def _simulated_layout(stage: Stage, population: Population, units: int) -> Layout:
    """Returns the layout of so many units that all have their records, and are dealt into groups in turn."""
    design = stage.design
    sizes = dict(zip(design.sampled, [units, *_replicate_levels(stage, population)], strict=True))
    axes = []
    for axis in design.factors:
        is_stand_in = axis.is_open or (axis is design.unit and units != len(axis))
        axes.append(replace(axis, levels=range(sizes[axis.name])) if is_stand_in else axis)
    labels = {name: [range(sizes[name])] * units for name in design.nested}
    layout = Layout(tuple(axes), unit=design.unit.name, labels=labels)
    if layout.size > 4 * MAX_RECORDS:
        raise InvalidError(
            "usage", "A simulation would be over the limit of 40 million records.", "Assume fewer levels."
        )
    if not design.between:
        return layout
    shape = [len(layout.levels[name]) for name in design.between]
    groups = _dealt(units, population.shares or [1] * math.prod(shape))
    belongs = (groups[:, None] == np.arange(math.prod(shape))).reshape(1, units, *shape)
    present = arrange(belongs, [layout.unit, *design.between], layout.names)[0]
    return replace(layout, present=np.broadcast_to(present, layout.shape))


def _dealt(units: int, shares: Sequence[int]) -> Indices:
    """Returns each unit's group, so that any first so many units keep the shares (the method of Sainte-Laguë)."""
    turns = [(np.arange(units * share // sum(shares) + 2) + 0.5) / share for share in shares]
    groups = np.repeat(np.arange(len(shares)), [len(own) for own in turns])
    return groups[np.argsort(np.concatenate(turns), kind="stable")[:units]]


def _draw_columns(
    stage: Stage, population: Population, rng: np.random.Generator, simulations: int, units: int
) -> dict[str, Value]:
    """Returns each metric in the stage's layout, with the simulations as the batch."""
    arms = stage.design.arms
    replicates = _replicate_levels(stage, population)
    values = population.draw(rng, simulations, units, replicates)
    columns = {}
    for name, numbers in zip(stage.rules.needs, np.split(values, len(stage.rules.needs), axis=-1), strict=True):
        texts = population.texts.get(name)
        if texts is not None:
            texts = texts[rng.integers(len(texts), size=values.shape[:3])]
        value = Value.exact(numbers, texts)._replace(written_as_truth=name in population.truths)
        # Drawn anew for each record, a rare trait would exclude nearly every unit that has many records.
        if name in population.traits:
            value = value.map(lambda array: np.broadcast_to(array[:, :, :1, :1], array.shape))
        by_factor = value.map(lambda array: array.reshape(-1, units, *replicates, *arms.shape))
        columns[name] = arranged(by_factor, (*stage.design.sampled, *arms.names), stage.layout.names)
    return columns
