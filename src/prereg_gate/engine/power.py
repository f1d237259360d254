"""The chance that a stage passes. Each simulation is one more member of the evaluator's batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
from pydantic import Field

from ..base import Model
from ..language.nodes import walk
from ..language.values import Value, arranged
from ..protocol.stage import Stage
from .batch import StageBatch
from .population import Population

SIMULATIONS = 10_000
BATCH = 400_000  # simulated numbers in memory at a time
BUDGET = 100_000_000  # of numbers, beyond which there are fewer simulations by default
BOOTSTRAP_DRAWS = 500
_SURE = 0.995  # a check that is at least this likely to pass is not weak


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
        self.checks = dict.fromkeys(stage.rules.checks, 0)
        self.validity = dict.fromkeys(stage.rules.validity, 0)

    def add(self, batch: StageBatch) -> None:
        """Judges a batch. With `select`, a check counts if any candidate meets it, and validity if all do.

        A simulation that excludes too many units counts against every rule.
        """
        self.passes += int(batch.passes().sum())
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
) -> Power:
    """Simulates the stage's records and judges them as `check` would.

    `given` has the values of earlier stages, and `basis` says in words where the population comes from. `advance` is
    called once for each of `unit_counts`.
    """
    planned = len(stage.design.unit)
    simulations = simulations or _affordable_simulations(stage)
    tallies = {}
    for units in unit_counts(stage):
        count = simulations if units == planned else max(20, simulations // 10)
        tallies[units] = _simulate(stage, population, given, count, units)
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
        notes=[*population.notes, *_notes(stage)],
    )


def _bootstraps(stage: Stage) -> int:
    """Returns how many bootstraps the verdict rests on."""
    return sum(node.operation.resamples for node in walk(stage.rules.decisive))


def _affordable_simulations(stage: Stage) -> int:
    numbers_drawn = stage.layout.size * len(stage.rules.needs)
    numbers_resampled = _bootstraps(stage) * BOOTSTRAP_DRAWS * len(stage.design.unit) * stage.design.arms.size
    return min(SIMULATIONS, max(100, BUDGET // (numbers_drawn + numbers_resampled)))


def _notes(stage: Stage) -> list[str]:
    notes = []
    if _bootstraps(stage):
        notes.append(f"Each simulated bootstrap has {BOOTSTRAP_DRAWS} draws.")
    totals = [node for node in walk(stage.rules.outcome) if node.operation.grows_with_sample]
    if any(stage.design.unit.name in node.args[0].names for node in totals):
        notes.append("Thresholds on a count or a sum stay as written when the number of units changes.")
    if stage.rules.exclude:
        notes.append("With another number of units, the same share of them may be excluded.")
    return notes


def _simulate(stage: Stage, population: Population, given: Mapping[str, Value], simulations: int, units: int) -> _Tally:
    """Judges simulated records of `units` units. The seed is fixed, so the same input gives the same answer."""
    rng = np.random.default_rng(0)
    planned = len(stage.design.unit)
    per_batch = max(1, BATCH * planned // (stage.layout.size * len(stage.rules.needs) * units))
    tally = _Tally(stage, simulations)
    for done in range(0, simulations, per_batch):
        columns = _draw_columns(stage, population, rng, min(per_batch, simulations - done), units)
        tally.add(StageBatch(stage, columns, given, draws=BOOTSTRAP_DRAWS).after_exclusion())
    return tally


def _draw_columns(
    stage: Stage, population: Population, rng: np.random.Generator, simulations: int, units: int
) -> dict[str, Value]:
    """Returns each metric in the stage's layout, with the simulations as the batch."""
    arms = stage.design.arms
    replicates = [len(stage.layout.levels[name]) for name in stage.design.replicates]
    values = population.draw(rng, simulations, units, replicates)
    columns = {}
    for name, numbers in zip(stage.rules.needs, np.split(values, len(stage.rules.needs), axis=-1), strict=True):
        texts = population.texts.get(name)
        if texts is not None:
            texts = texts[rng.integers(len(texts), size=values.shape[:3])]
        value = Value.exact(numbers, texts)._replace(written_as_truth=name in population.truths)
        by_factor = value.map(lambda array: array.reshape(-1, units, *replicates, *arms.shape))
        columns[name] = arranged(by_factor, (*stage.design.sampled, *arms.names), stage.layout.names)
    return columns
