"""`gate validate` and `gate plan`. Neither needs git."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..errors import Fault, GateError, InvalidError, NotNowError, ProtocolError, ViolationError
from ..evidence import layout, rules
from ..language.nodes import RuleError
from ..protocol import lint
from ..protocol.factors import label
from ..protocol.origin import Imported
from ..protocol.stage import Protocol, Stage
from ..records.importing import import_files
from ..records.schema import Schema
from ..repo.bound import Selection, select
from ..repo.sources import read_sources
from .workspace import Workspace


def examine_draft(workspace: Workspace, name: str) -> tuple[Protocol, Selection]:
    """All that can be wrong with a draft by itself."""
    try:
        protocol = workspace.protocol(name)
    except ProtocolError as error:
        if error.partial is not None and error.partial.id == name:
            with suppress(RuleError):  # a path or a command that is reported already
                raise ProtocolError(
                    error.name, [*error.faults, *_further_faults(workspace, error.partial)[1]]
                ) from None
        raise
    selection, faults = _further_faults(workspace, protocol)
    if faults:
        raise ProtocolError(protocol.path, faults)
    return protocol, selection


def _further_faults(workspace: Workspace, protocol: Protocol) -> tuple[Selection, list[Fault]]:
    selection = select(workspace.study, protocol)
    faults = [*lint.impossible(protocol), *selection.faults]
    for stage in protocol.stages.values():
        try:
            for source in stage.sources:
                workspace.study.real(source.template.base if source.template else ".")
            if stage.schema is not None:
                Schema(stage.schema).problem({})
            _read_baselines(workspace, stage)
        except GateError as error:
            faults.append(Fault(f"stages.{stage.name}", error.message, error.remedy))
    return selection, faults


def _read_baselines(workspace: Workspace, stage: Stage) -> None:
    """A known source is bound, so it cannot be mended or filled up after the freeze."""
    known = replace(stage, origin=Imported(tuple(source for source in stage.sources if source.known), False))
    if known.sources:
        table = import_files(stage, read_sources(workspace.study, known), [])
        table.columns()
        covered = table.present.reshape(stage.plan.shape)
        for source in (source for source in stage.sources if not source.known):
            at = {name: stage.plan.finders[name](level) for name, level in source.fixed.items()}
            covered[tuple(at.get(name, slice(None)) for name in stage.plan.names)] = True
        if not covered.all():
            lacking = label(stage.plan[int(covered.argmin())])
            raise InvalidError(
                "records-missing",
                f"No known source has {lacking}, and no other can.",
                "Plan only the levels that it has.",
            )


def _against_the_study(workspace: Workspace, protocol: Protocol) -> Iterator[Fault]:
    with suppress(NotNowError):
        try:
            rules.refuse_unfit(workspace.settled_state(protocol.id), protocol)
        except ViolationError as error:
            yield Fault("", f"`gate freeze` will refuse this: {error.message}", error.remedy)


def validate(workspace: Workspace, name: str | None) -> tuple[list[Protocol], list[tuple[str, Fault]]]:
    """With no name, every protocol. Gives the protocols and the warnings."""
    names = (
        list(workspace.entries) if name is None and workspace.entries else [workspace.protocol_id(name, lambda _: True)]
    )
    protocols, warnings, errors = [], list[tuple[str, Fault]](), list[GateError]()
    for each in names:
        try:
            frozen = workspace.entries[each].frozen
            protocols.append(protocol := workspace.protocol(each) if frozen else examine_draft(workspace, each)[0])
            if not frozen:
                warnings += [
                    (each, fault) for fault in (*lint.warnings(protocol), *_against_the_study(workspace, protocol))
                ]
        except (InvalidError, ViolationError) as error:
            errors.append(error)
    if errors:
        worst = max(errors, key=lambda error: error.exit_code)
        worst.message = "\n".join(error.message for error in errors if error.exit_code == worst.exit_code)
        raise worst
    return protocols, warnings


def plan(workspace: Workspace, text: str) -> tuple[Stage, list[dict[str, Any]]]:
    ref = workspace.ref(text)
    stage = workspace.protocol(ref.protocol).stage(ref.stage)
    runs = [
        {"factors": factors, "seeds": stage.seeds_of(factors), "record": _record(stage, run, factors)}
        for run, factors in enumerate(stage.plan)
    ]
    return stage, runs


def _record(stage: Stage, run: int, factors: dict[str, Any]) -> str | None:
    if stage.reused:
        grid, place = stage.reused.plan, 0
        for axis in grid.axes:
            place = place * len(axis) + grid.finders[axis.name](factors[axis.name])
        return _record(stage.reused, place, grid[place])
    if stage.runs:
        return layout.record(stage, run)
    for source in stage.sources:
        finders = stage.plan.finders
        if source.template and all(
            finders[name](level) == finders[name](factors[name]) for name, level in source.fixed.items()
        ):
            return source.template.filled(factors)
    return None
