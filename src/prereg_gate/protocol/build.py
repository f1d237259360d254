"""One stage's table to a Stage."""

from __future__ import annotations

import json
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..errors import listed, suggestion
from ..language.nodes import Axis, Level, Node, RuleError
from ..language.revisions import Revision
from ..language.scope import Scope
from .design import Design, Layout
from .factors import MAX_RECORDS, Grid, expand, shared_levels, too_many
from .faults import Faults
from .model import ProtocolSpec, StageSpec
from .origin import Imported, Origin, Reused, Runs
from .paths import places_in
from .rules import compile_rules, kind_of, refuse_outcome
from .seeds import compile_seed
from .sources import Source, compile_sources
from .stage import Ref, Stage

Read = Callable[[str], str]


def _grid(spec: StageSpec, read: Read, at: Mapping[str, Sequence[Level]], faults: Faults) -> Grid | None:
    before, axes = len(faults.found), []
    for name, levels in spec.factors.items():
        with faults.at(f"factors.{name}"):
            axes.append(Axis(name, at.get(name) or expand(levels, read)))
    roles = {
        "unit": [spec.unit],
        "replicates": spec.replicates,
        "select.among": spec.select.among if spec.select else [],
    }
    taken: list[str] = []
    for key, names in roles.items():
        for name in names:
            if name not in spec.factors:
                near = suggestion(name, spec.factors)
                faults.add(key, f"`{name}` is not a factor.", f"{near}The factors are {listed(spec.factors)}.")
            elif name in taken:
                faults.add(key, f"`{name}` has a role already.", "A factor is the unit, a replicate or a candidate.")
            taken.append(name)
    grid = Grid(tuple(axes))
    with faults.at("factors"):
        if grid.size > MAX_RECORDS:
            raise too_many()
    return grid if len(faults.found) == before else None


def _check_names(protocol: ProtocolSpec, spec: StageSpec, selected: Mapping[str, Ref], faults: Faults) -> None:
    owners = dict.fromkeys(protocol.derived, "a derived name") | dict.fromkeys(protocol.parameters, "a parameter")
    for name, ref in selected.items():
        if name in owners:
            faults.add("after", f"{ref} selects `{name}`, which is {owners[name]} already.", "Rename or remove one.")
        owners[name] = f"selected by {ref}"
    for key, what in (("factors", "a factor"), ("parameters", "a parameter"), ("derived", "a derived name")):
        for name in getattr(spec, key):
            if name in owners:
                faults.add(
                    f"{key}.{name}", f"`{name}` is {owners[name]} already.", "A protocol's own names must differ."
                )
            if key != "parameters":
                check_identifier(name, f"{key}.{name}", faults)
            owners[name] = what


def check_identifier(name: str, key: str, faults: Faults) -> None:
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("python", "true", "false"):
        faults.add(
            key,
            f"`{name}` cannot be a name in a rule.",
            'Use letters, digits and `_`, and no reserved word. `columns = { name = "Any Header" }` maps a factor.',
        )


def _check_roles(spec: StageSpec, run: Sequence[str] | None, faults: Faults) -> None:
    origins = [key for key in ("run", "records", "records_from") if getattr(spec, key) is not None]
    if len(origins) > 1 or not (origins or run):
        faults.add("", "A stage needs exactly one origin for its records.", "Give `run`, `records` or `records_from`.")
    for name in (name for word in run or () for name in places_in(word)):
        if name != "python" and name not in spec.factors:
            near = suggestion(name, ["python", *spec.factors])
            faults.add(
                "run", f"`{{{name}}}` is not a factor.", f"{near}Write `{{{{{name}}}}}` for the braces themselves."
            )
    if any("\0" in word for word in run or ()) or (run and not run[0]):
        faults.add("run", "This cannot be a command.", 'Write it as in ["{python}", "runners/run.py"].')
    if spec.select and (spec.milestone or spec.permits):
        faults.add(
            "select",
            "The best of many is not a confirmation, so it cannot carry `milestone` or `permits`.",
            "Move them to a later stage that confirms the selected candidate on fresh units.",
        )
    if spec.retrospective and (spec.milestone or run):
        faults.add(
            "retrospective",
            "A retrospective stage is imported, and cannot move a milestone.",
            "Remove one of the keys.",
        )
    if spec.milestone and spec.milestone.to <= spec.milestone.start:
        faults.add("milestone", "`to` must be greater than `from`.", "Write it as in `{ from = 7, to = 8 }`.")


def _check_origin(grid: Grid, origin: Stage, faults: Faults) -> None:
    theirs = origin.layout.levels
    if set(grid.names) != set(theirs) or any(len(shared_levels(a.levels, theirs[a.name])) < len(a) for a in grid.axes):
        faults.add(
            "factors",
            f"{origin.ref} has no records for some of these.",
            "Copy its `factors`; you may leave out levels.",
        )


def _handed_on(earlier: Mapping[Ref, Stage]) -> dict[str, Node]:
    """The values that earlier stages report or select."""
    names: dict[str, Node] = {}
    for ref, stage in earlier.items():
        for key, rule in stage.rules.reported.items():
            name, kind = f"{ref.stage}.{key}", "number" if rule.node.kind == "cell" else rule.node.kind
            options: dict[str, Any] = {"name": name, "stage": ref, "reported": key}
            axes = tuple(replace(axis, foreign=True) for axis in rule.node.axes)
            names.setdefault(name, Node("given", kind, axes, options=options))
        for axis in stage.design.candidates.axes:
            options = {"name": axis.name, "stage": ref, "levels": axis.levels}
            names.setdefault(axis.name, Node("given", kind_of(axis), options=options))
    return names


def _schema(path: str | None, read: Read, faults: Faults) -> Any:
    if path is not None:
        with faults.at("record_schema"):
            try:
                return json.loads(read(path))
            except (ValueError, RecursionError) as error:
                raise RuleError(f"`{path}` is not JSON: {error}.", "Correct the schema.") from None
    return None


def _scope(
    protocol: ProtocolSpec,
    spec: StageSpec,
    grid: Grid,
    earlier: Mapping[Ref, Stage],
    rehearsal: bool,
    revision: Revision,
) -> Scope:
    factors = {axis.name: Node("design", kind_of(axis), (axis,), options={"levels": axis.levels}) for axis in grid.axes}
    return Scope(
        grid.axes,
        spec.unit,
        tuple(spec.replicates),
        spec.confidence,
        protocol.parameters | spec.parameters,
        protocol.derived | spec.derived,
        names=_handed_on(earlier) | factors,
        prefixes={*(each.stage for each in earlier), *(["capacity"] if spec.capacity else [])},
        rehearsal=rehearsal,
        revision=revision,
        order=("tier", "family", *grid.names, "channel") if spec.capacity else grid.names,
    )


def _design(spec: StageSpec, grid: Grid) -> Design:
    factors = {axis.name: axis for axis in grid.axes}
    among = spec.select.among if spec.select else []
    return Design(
        factors=grid.axes,
        unit=factors[spec.unit],
        replicates=tuple(spec.replicates),
        candidates=Grid(tuple(factors[name] for name in among)),
        untouched=spec.untouched and spec.records_from is None,
    )


def _origin(
    protocol: ProtocolSpec,
    spec: StageSpec,
    run: Sequence[str] | None,
    sources: tuple[Source, ...],
    reused: Stage | None,
) -> Origin:
    if reused:
        return Reused(reused)
    if not run:
        return Imported(sources, spec.retrospective)
    tolerances = (spec.rerun_tolerance, protocol.rerun_tolerance, 0.0)
    return Runs(
        command=run,
        timeout=spec.timeout or protocol.timeout,
        attempts=spec.attempts or protocol.attempts or 3,
        rerun_tolerance=next(tolerance for tolerance in tolerances if tolerance is not None),
    )


def build_stage(
    ref: Ref,
    protocol: ProtocolSpec,
    earlier: Mapping[Ref, Stage],
    origin: Stage | None,
    read: Read,
    at: Mapping[str, Sequence[Level]],
    revision: Revision,
    faults: Faults,
) -> tuple[Stage, Scope] | None:
    spec = protocol.stages[ref.stage]
    run = spec.run or (protocol.run if spec.records is None and spec.records_from is None else None)
    selected = {name: stage.ref for stage in reversed(list(earlier.values())) for name in stage.design.candidates.names}
    selected = {name: source for name, source in selected.items() if name not in spec.factors}
    _check_roles(spec, run, faults)
    _check_names(protocol, spec, selected, faults)
    grid = _grid(spec, read, at, faults)
    if grid is None:
        return None
    if origin and not at:
        _check_origin(grid, origin, faults)
    parameters, seeds = protocol.parameters | spec.parameters, {}
    for name, seed in spec.seeds.items():
        with faults.at(f"seeds.{name}", str(seed.get("formula", "") if isinstance(seed, dict) else seed)):
            seeds[name] = compile_seed(seed, grid, parameters, read)
    scope = _scope(protocol, spec, grid, earlier, bool(at), revision)
    rules, sources = compile_rules(spec, scope, faults), compile_sources(spec, grid, scope, faults)
    for source in sources:
        with faults.at("where"):
            if source.where:
                refuse_outcome(source.where, rules)
    stage = Stage(
        ref=ref,
        spec=spec,
        design=_design(spec, grid),
        layout=Layout(grid.axes),
        origin=_origin(protocol, spec, run, sources, origin),
        after=after_of(spec, ref.protocol),
        earlier=earlier,
        parameters=parameters,
        selected=selected,
        seeds=seeds,
        rules=rules,
        schema=_schema(spec.record_schema or protocol.record_schema, read, faults),
    )
    return stage, scope


def after_of(spec: StageSpec, protocol_id: str) -> tuple[Ref, ...]:
    names = [spec.after] if isinstance(spec.after, str) else spec.after
    return tuple(dict.fromkeys(Ref.parse(name, protocol_id) for name in names))
