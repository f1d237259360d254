"""The chance that a stage passes. Each simulation is one more member of the evaluator's batch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from pydantic import Field

from ..base import Model
from ..language.nodes import walk
from ..language.values import Value, arranged
from ..protocol.stage import Stage
from .frames import Frames
from .population import Population, cells_of

SIMULATIONS = 10_000
BATCH = 400_000  # simulated numbers in memory at a time
BUDGET = 100_000_000  # of numbers, beyond which there are fewer simulations by default
BOOTSTRAP_DRAWS = 500


class Power(Model):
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


def _simulated(
    stage: Stage, population: Population, rng: np.random.Generator, count: int, units: int
) -> dict[str, Value]:
    cells, replicates = cells_of(stage), [len(stage.layout.levels[name]) for name in stage.spec.replicates]
    data = population.draw(rng, count, units, math.prod(replicates))
    order, columns = (stage.spec.unit, *stage.spec.replicates, *cells.names), {}
    for index, name in enumerate(stage.rules.needs):
        seen = population.texts.get(name)
        text = None if seen is None else seen[rng.integers(len(seen), size=data.shape[:3])]
        value = Value.exact(data[..., index * cells.size : (index + 1) * cells.size], text)
        columns[name] = arranged(
            value.map(lambda array: array.reshape(count, units, *replicates, *cells.shape)), order, stage.layout.names
        )
    return columns


def _after_exclusion(frames: Frames) -> Iterator[Frames]:
    """Simulations that keep the same number of units are judged together. Those that drop too many cannot pass."""
    exclude = frames.stage.spec.exclude
    if exclude is None:
        yield frames
        return
    dropped = frames.excluded()
    counts = dropped.sum(-1)
    for count in np.unique(counts[(counts <= exclude.at_most) & (counts < dropped.shape[-1])]):
        members = np.flatnonzero(counts == count)
        yield frames.keeping(members, np.nonzero(~dropped[members])[1].reshape(len(members), -1))


def _chances(
    stage: Stage,
    population: Population,
    given: Mapping[str, Value],
    simulations: int,
    units: int,
    advance: Callable[[], None],
) -> dict[tuple[str, str], float]:
    rng, hits, planned = np.random.default_rng(0), Counter[tuple[str, str]](), len(stage.design.unit)
    step = max(1, BATCH * planned // (stage.layout.size * len(stage.rules.needs) * units))
    stand_ins = None if units == planned else (np.arange(units) % planned)[None]
    for start in range(0, simulations, step):
        columns = _simulated(stage, population, rng, min(step, simulations - start), units)
        for frames in _after_exclusion(Frames(stage, columns, given, units=stand_ins, draws=BOOTSTRAP_DRAWS)):
            hits["", ""] += int(frames.passes().sum())
            hits.update(
                {("checks", name): int(frames.holds(rule).any(-1).sum()) for name, rule in stage.rules.checks.items()}
            )
            hits.update(
                {
                    ("validity", name): int(frames.holds(rule).all(-1).sum())
                    for name, rule in stage.rules.validity.items()
                }
            )
    advance()
    return {key: count / simulations for key, count in hits.items()}


def unit_counts(stage: Stage) -> list[int]:
    planned = len(stage.design.unit)
    return sorted({max(2, round(planned * factor)) for factor in (0.5, 1.5, 2, 4)} | {planned})


def power(
    stage: Stage,
    population: Population,
    given: Mapping[str, Value],
    basis: str,
    simulations: int | None,
    advance: Callable[[], None],
) -> Power:
    nodes, planned, notes = list(walk(stage.rules.decisive)), len(stage.design.unit), list(population.notes)
    cost = stage.layout.size * len(stage.rules.needs)
    if boots := sum(node.op.startswith("boot_") for node in nodes):
        cost += boots * BOOTSTRAP_DRAWS * planned * cells_of(stage).size
        notes.append(f"Each simulated bootstrap has {BOOTSTRAP_DRAWS} draws.")
    if any(node.op in ("count", "sum") and stage.spec.unit in node.args[0].names for node in walk(stage.rules.outcome)):
        notes.append("Thresholds on a count or a sum stay as written when the number of units changes.")
    count = simulations or min(SIMULATIONS, max(100, BUDGET // cost))
    found = {
        units: _chances(stage, population, given, count if units == planned else max(20, count // 10), units, advance)
        for units in unit_counts(stage)
    }
    chance = found[planned].get(("", ""), 0.0)
    checks = {name: found[planned].get(("checks", name), 0.0) for name in stage.rules.checks}
    return Power(
        **stage.ref._asdict(),
        power=chance,
        monte_carlo_error=math.sqrt(max(chance * (1 - chance), 1 / count) / count),
        simulations=count,
        units=planned,
        checks=checks,
        validity={name: found[planned].get(("validity", name), 0.0) for name in stage.rules.validity},
        weakest=[name for name in sorted(checks, key=checks.__getitem__) if checks[name] < 0.995][:5],
        by_units={str(units): chances.get(("", ""), 0.0) for units, chances in found.items()},
        basis=basis,
        notes=notes,
    )
