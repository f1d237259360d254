"""Builds a Stage from one stage's table."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..language.nodes import Arrangement, Axis, Level, RuleError
from ..language.revisions import Revision
from .arrangements import check_arrangements, check_numbers, check_same_arrangements, open_axis
from .continuation import check_continuation
from .design import Design
from .draws import Draw, compile_draw
from .factors import MAX_RECORDS, Grid, expand, too_many
from .faults import Faults
from .layout import Layout
from .model import CountSpec, DrawSpec, ProtocolSpec, StageSpec
from .origin import Imported, Origin, Reused, Runs
from .rules import compile_rules, stage_defaults
from .scopes import scope_of
from .seeds import Seed, compile_seed
from .sources import Source, compile_sources
from .stage import Ref, Stage
from .stage_checks import (
    check_analysis,
    check_claims,
    check_command,
    check_draw,
    check_draws_in_seeds,
    check_origin,
    check_own_names,
    check_reuse,
    check_roles,
)

DEFAULT_ATTEMPTS = 3

Read = Callable[[str], str]
"""Gives the text of a file that the protocol names."""


def build_stage(
    ref: Ref,
    protocol: ProtocolSpec,
    earlier: Mapping[Ref, Stage],
    reused: Stage | None,
    continued: Stage | None,
    read: Read,
    rehearsal_levels: Mapping[str, Sequence[Level]],
    drawn_levels: Mapping[str, Sequence[Level]],
    revision: Revision,
    faults: Faults,
) -> Stage | None:
    """Returns a stage, or None if its factors have faults. It carries on after any other."""
    spec = protocol.stages[ref.stage]
    command = _command(protocol, spec)
    selected = _selected_parameters(spec, earlier)
    check_origin(spec, command, faults)
    check_command(protocol, spec, command, selected, faults)
    check_analysis(protocol, spec, selected, faults)
    check_claims(spec, command, faults)
    check_own_names(protocol, spec, selected, faults)
    draws = _draws(protocol, spec, reused or continued, read, faults)
    if draws is None:
        return None
    given = {**_levels_of_draws(draws, reused or continued, drawn_levels), **rehearsal_levels}
    undrawn = [draw for draw in draws if draw.factor not in given]
    grid = _grid(spec, read, given | {draw.factor: draw.stand_ins for draw in undrawn}, faults)
    if grid is None:
        return None
    if reused and not rehearsal_levels:
        check_reuse(grid, reused, faults)
        check_same_arrangements(spec, grid, reused, faults)
    check_arrangements(spec, grid, command, faults)
    if not rehearsal_levels:
        check_numbers(spec, grid, faults)

    parameters = protocol.parameters | spec.parameters
    seeds = _seeds(spec, _on_first_of_pools(grid, undrawn), parameters, read, faults)
    check_draws_in_seeds(draws, seeds, faults)
    scope = scope_of(protocol, spec, grid, earlier, bool(rehearsal_levels), stage_defaults(spec, revision, faults))
    rules = compile_rules(spec, scope, faults)
    sources = compile_sources(spec, grid, scope, faults)
    stage = Stage(
        ref=ref,
        spec=spec,
        design=replace(
            _design(protocol, spec, grid, read), draws=draws, undrawn=tuple(draw.factor for draw in undrawn)
        ),
        layout=Layout(grid.axes, unit=spec.unit),
        origin=_origin(protocol, spec, command, sources, reused),
        after=after_of(spec, ref.protocol),
        earlier=earlier,
        parameters=parameters,
        selected=selected,
        seeds=seeds,
        rules=rules,
        schema=_schema(spec.record_schema or protocol.record_schema, read, faults),
        scope=scope,
        continued=continued,
        analysis=_runs(protocol, spec, spec.analysis.run) if spec.analysis else None,
    )
    if continued and not rehearsal_levels:
        check_continuation(protocol, stage, continued, faults)
    return stage


def after_of(spec: StageSpec, protocol_id: str) -> tuple[Ref, ...]:
    """Returns the stages that `after` names, each once."""
    names = [spec.after] if isinstance(spec.after, str) else spec.after
    return tuple(dict.fromkeys(Ref.parse(name, protocol_id) for name in names))


def _command(protocol: ProtocolSpec, spec: StageSpec) -> Sequence[str] | None:
    """Returns the stage's `run`. It inherits the protocol's only if it names no other origin."""
    if spec.run or spec.records is not None or spec.records_from is not None:
        return spec.run
    return protocol.run


def _selected_parameters(spec: StageSpec, earlier: Mapping[Ref, Stage]) -> dict[str, Ref]:
    """Returns the factors that earlier stages select, each with the nearest such stage. An own factor hides one."""
    selected = {}
    for stage in reversed(list(earlier.values())):
        for name in stage.design.candidates.names:
            if name not in spec.factors:
                selected[name] = stage.ref
    return selected


def _draws(
    protocol: ProtocolSpec, spec: StageSpec, reused: Stage | None, read: Read, faults: Faults
) -> tuple[Draw, ...] | None:
    """Returns the draws that a stage's factors ask for, or None if they have faults."""
    faults_before = len(faults)
    draws = []
    for name, written in spec.factors.items():
        if isinstance(written, DrawSpec):
            with faults.at(f"factors.{name}"):
                draws.append(compile_draw(name, written, read))
                check_draw(draws[-1], protocol, spec, reused)
    return tuple(draws) if len(faults) == faults_before else None


def _levels_of_draws(
    draws: Sequence[Draw], reused: Stage | None, drawn_levels: Mapping[str, Sequence[Level]]
) -> Mapping[str, Sequence[Level]]:
    """Returns the levels that are drawn by now, for this stage or for the one whose records it takes over."""
    if reused is None:
        return drawn_levels
    return {draw.factor: reused.layout.levels[draw.factor] for draw in draws if not reused.design.undrawn}


def _on_first_of_pools(grid: Grid, undrawn: Sequence[Draw]) -> Grid:
    """Puts levels that could be drawn in place of stand-ins, since a seed formula need be valid only in the pool."""
    examples = {draw.factor: Axis(draw.factor, draw.pool[: draw.size]) for draw in undrawn}
    return Grid(tuple(examples.get(axis.name, axis) for axis in grid.axes if not axis.is_open))


def _grid(spec: StageSpec, read: Read, given: Mapping[str, Sequence[Level]], faults: Faults) -> Grid | None:
    """Returns the stage's factors. `given` has the levels that take the place of what the protocol writes."""
    faults_before = len(faults)
    axes = []
    for name, levels in spec.factors.items():
        with faults.at(f"factors.{name}"):
            arrangement: Arrangement = "between" if name in spec.between else "crossed"
            axis = open_axis(name, levels, spec)
            if axis is not None:
                axes.append(axis)
            elif given.get(name):
                axes.append(Axis(name, given[name], arrangement=arrangement))
            elif not isinstance(levels, DrawSpec | CountSpec):
                axes.append(Axis(name, expand(levels, read), arrangement=arrangement))
    check_roles(spec, faults)
    grid = Grid(tuple(axes))
    with faults.at("factors"):
        if grid.size > MAX_RECORDS:
            raise too_many()
    return grid if len(faults) == faults_before else None


def _seeds(spec: StageSpec, grid: Grid, parameters: Mapping[str, Any], read: Read, faults: Faults) -> dict[str, Seed]:
    seeds = {}
    for name, written in spec.seeds.items():
        formula = written.get("formula", "") if isinstance(written, dict) else written
        with faults.at(f"seeds.{name}", str(formula)):
            seeds[name] = compile_seed(written, grid, parameters, read)
    return seeds


def _design(protocol: ProtocolSpec, spec: StageSpec, grid: Grid, read: Read) -> Design:
    factors = {axis.name: axis for axis in grid.axes}
    among = spec.select.among if spec.select else []
    written = spec.factors[spec.unit]
    count = written if isinstance(written, CountSpec) and spec.records_from is None else None
    developed: Sequence[Level] = ()
    if count and spec.untouched and spec.unit in protocol.used:
        with suppress(RuleError):  # which the loader reports under `used`
            developed = expand(protocol.used[spec.unit], read)
    return Design(
        factors=grid.axes,
        unit=factors[spec.unit],
        replicates=tuple(spec.replicates),
        candidates=Grid(tuple(factors[name] for name in among)),
        untouched=spec.untouched and spec.records_from is None,
        required=count.count if count else None,
        first=count.first if count else None,
        developed=developed,
        may_miss=spec.missing.at_most if spec.missing else None,
        stress=spec.capacity.stress if spec.capacity else None,
    )


def _origin(
    protocol: ProtocolSpec,
    spec: StageSpec,
    command: Sequence[str] | None,
    sources: tuple[Source, ...],
    reused: Stage | None,
) -> Origin:
    if reused:
        return Reused(reused)
    if not command:
        return Imported(sources, spec.retrospective)
    return _runs(protocol, spec, command)._replace(output=spec.output or protocol.output)


def _runs(protocol: ProtocolSpec, spec: StageSpec, command: Sequence[str]) -> Runs:
    """Returns how one of the stage's commands is run."""
    tolerance = protocol.rerun_tolerance if spec.rerun_tolerance is None else spec.rerun_tolerance
    return Runs(
        command=command,
        timeout=spec.timeout or protocol.timeout,
        attempts=spec.attempts or protocol.attempts or DEFAULT_ATTEMPTS,
        rerun_tolerance=tolerance or 0.0,
    )


def _schema(path: str | None, read: Read, faults: Faults) -> Any:
    """Returns the JSON Schema of a record's metrics, or None."""
    if path is None:
        return None
    with faults.at("record_schema"):
        try:
            return json.loads(read(path))
        except (ValueError, RecursionError) as error:
            raise RuleError(f"`{path}` is not JSON: {error}.", "Correct the schema.") from None
    return None
