"""`gate plan`. It needs no git."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..evidence import kinds
from ..language.nodes import Level
from ..protocol.factors import Grid
from ..protocol.stage import Stage
from .protocols import Protocols


def plan(protocols: Protocols, text: str) -> tuple[Stage, list[dict[str, Any]]]:
    """A stage, and each of its runs with its factors, its seeds and the path of its record.

    There are no runs while levels are still to be drawn. A factor whose levels the records give is left out.
    """
    ref = protocols.ref(text)
    stage = protocols.protocol(ref.protocol).stage(ref.stage)
    runs: list[dict[str, Any]] = []
    if stage.design.undrawn:
        return stage, runs
    if not stage.design.is_full_grid:
        return stage, _kinds_of_record(stage)
    for run, factors in enumerate(stage.plan):
        runs.append({"factors": factors, "seeds": stage.seeds_of(factors), "record": _record_path(stage, run, factors)})
    return stage, runs


def _kinds_of_record(stage: Stage) -> list[dict[str, Any]]:
    """Each combination of the levels that are known for a unit before its records are, with where those go."""
    between = stage.design.between
    kinds_of_record = []
    for factors in Grid(tuple(axis for axis in stage.plan.axes if axis.arrangement == "crossed")):
        seeds = {name: seed.of(factors) for name, seed in stage.seeds.items() if not any(map(seed.uses, between))}
        kinds_of_record.append({"factors": factors, "seeds": seeds, "record": _source_path(stage.maker, factors)})
    return kinds_of_record


def _record_path(stage: Stage, run: int, factors: Mapping[str, Level]) -> str | None:
    if stage.reused:
        run = stage.reused.plan.position_of(factors)
        return _record_path(stage.reused, run, stage.reused.plan[run])
    if stage.runs:
        return kinds.record_path(stage, run)
    return _source_path(stage, factors)


def _source_path(stage: Stage, factors: Mapping[str, Level]) -> str | None:
    finders = stage.plan.finders
    for source in stage.sources:
        fixed = {name: level for name, level in source.fixed.items() if name in factors}
        holds_it = all(finders[name](level) == finders[name](factors[name]) for name, level in fixed.items())
        if source.template and holds_it:
            return source.template.filled(factors)
    return None
