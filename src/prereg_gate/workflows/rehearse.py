"""`gate rehearse` and `gate power`: finding out before the freeze whether a protocol can work."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..engine import population
from ..engine.frames import handed_on
from ..engine.judge import judge
from ..engine.power import Power, unit_counts
from ..engine.power import power as simulate
from ..engine.result import Result
from ..errors import GateError, InvalidError, NotNowError, ViolationError, listed, suggestion
from ..evidence import layout
from ..evidence.models import Rehearsal, encode
from ..evidence.state import State
from ..evidence.touched import Touch, overlap
from ..execution.pool import run_unrecorded
from ..execution.process import Launcher
from ..language.nodes import Level, RuleError
from ..protocol.factors import expand, identity, shared_levels
from ..protocol.stage import Protocol, Ref, Stage
from ..records.cells import to_cells
from ..records.table import Batch, Table
from ..repo.clock import now
from ..report.progress import progress
from . import pilot
from .workspace import Workspace


def _levels(stage: Stage, options: Sequence[str]) -> dict[str, Sequence[Level]]:
    found = {}
    for option in options:
        name, _, text = (part.strip() for part in option.partition("="))
        try:
            if name not in stage.plan.names:
                raise RuleError(f"`{name}` is not a factor of {stage.ref}.", suggestion(name, stage.plan.names))
            if name in found:
                raise RuleError(f"`{name}` is given twice.", "List all its levels at once.")
            found[name] = expand(text if ".." in text else [identity(part.strip()) for part in text.split(",")], str)
        except RuleError as error:
            example = f"Write `--at {stage.spec.unit}=20..22` or `--at {stage.spec.unit}=20,21`."
            raise InvalidError(
                "usage", f"--at {option}: {error.message}", f"{error.remedy.strip()} {example}".strip()
            ) from None
    return found


def _claims(workspace: Workspace, state: State) -> Iterator[tuple[Protocol, Stage]]:
    """The stages, frozen or in a draft, that are still to be judged on units that they claim are untouched."""
    for frozen in state.archive.ever_frozen():
        for stage in frozen.protocol.stages.values():
            if stage.ref not in state.closed and stage.ref not in state.ledger.gates:
                yield frozen.protocol, stage
    for name in (name for name, entry in workspace.entries.items() if not entry.frozen):
        draft: Protocol | None
        try:
            draft = workspace.protocol(name)
        except GateError as error:
            draft = getattr(error, "partial", None)  # a draft with a slip in it still claims its levels
        if draft:
            yield from ((draft, stage) for stage in draft.stages.values())


def _touch(workspace: Workspace, stage: Stage, pool: str | None) -> None:
    """Records the levels before anything is run or shown."""
    touch = Touch("", stage.ref.protocol, pool, stage.spec.unit, stage.plan.levels, stage.all_seeds, ())
    with workspace.writing():
        state = workspace.state(stage.ref.protocol)
        for protocol, claimant in _claims(workspace, state):
            if claimant.design.untouched and protocol.spec.pool == pool and (what := overlap(claimant, touch)):
                raise ViolationError(
                    "claimed", f"{claimant.ref} claims {what} as untouched.", "Rehearse on levels that no stage has."
                )
        levels = {name: list(each) for name, each in stage.plan.levels.items()}
        made = Rehearsal(
            **stage.ref._asdict(),
            time=now(),
            pool=pool,
            unit=touch.unit,
            levels=levels,
            seeds=sorted(touch.seeds),
            seen=state.seen,
        )
        if not any(each == made.model_copy(update={"time": each.time}) for each in state.rehearsals.values()):
            workspace.record(layout.by_content(made.protocol, "rehearsals", encode(made)), f"rehearse {stage.ref}")


def _run(workspace: Workspace, launcher: Launcher, jobs: int | None) -> dict[int, dict[str, Any]]:
    logs = workspace.git.private / "logs"
    logs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="rehearsal-", dir=logs))
    with progress(f"Rehearsing {launcher.stage.ref}", launcher.stage.plan.size) as advance:
        metrics, failures = run_unrecorded(launcher, range(launcher.stage.plan.size), folder, jobs, advance)
    if failures:
        raise NotNowError(
            "run-failed", failures[0].told(launcher), "Mend the runner and rehearse again. This cost no attempt."
        )
    return metrics


def rehearse(workspace: Workspace, text: str, at: Sequence[str], files: Sequence[Path], jobs: int | None) -> Result:
    ref = workspace.ref(text)
    protocol = workspace.protocol(ref.protocol)
    planned = protocol.stage(ref.stage)
    levels, earlier = _levels(planned, at), pilot.earlier_results(workspace, planned)
    if files:
        found = pilot.from_files(workspace, planned, files, levels)
        stage, columns = found.stage, found.columns
        _touch(workspace, stage, protocol.spec.pool)
        cells = {name: to_cells(value) for name, value in columns.items()}
        metrics: Mapping[int, Any] = {
            run: {name: each[run] for name, each in cells.items()} for run in range(stage.plan.size)
        }
    elif not planned.runs:
        raise InvalidError(
            "usage", f"{ref} has no `run`, so there is nothing to start.", "Give pilot files with `--from FILE`."
        )
    elif not levels:
        raise InvalidError(
            "usage", "A rehearsal needs development levels.", f"Give them as in `--at {planned.spec.unit}=0..2`."
        )
    else:
        stage = pilot.on_levels(workspace, ref, levels)
        launcher = Launcher(stage, workspace.study.root, {**stage.parameters, **_selected(stage, earlier)})
        launcher.require_program()
        _touch(workspace, stage, protocol.spec.pool)
        metrics = _run(workspace, launcher, jobs)
        columns = Table(stage, [Batch.of(metrics, lambda run: f"run {run}")]).columns()
    result = judge(stage, columns, earlier, {})
    pilot.remember(workspace, stage, [{**each, **stage.plan[run]} for run, each in metrics.items()], result)
    return result


def _selected(stage: Stage, earlier: Mapping[Ref, Result]) -> dict[str, Any]:
    return {name: (earlier[ref].selected or {}).get(name) for name, ref in stage.selected.items()}


def power(
    workspace: Workspace,
    text: str,
    files: Sequence[Path],
    assume: Sequence[str],
    correlation: float,
    simulations: int | None,
) -> Power:
    ref = workspace.ref(text)
    stage = workspace.protocol(ref.protocol).stage(ref.stage)
    if files and assume:
        raise InvalidError("usage", "`--from` and `--assume` are two answers to one question.", "Give one of them.")
    if assume:
        model, basis = population.from_assumptions(stage, assume, correlation), f"assuming {listed(assume)}"
    else:
        found, source = (
            (pilot.from_files(workspace, stage, files, {}), None) if files else pilot.last_rehearsal(workspace, stage)
        )
        model = population.from_pilot(stage, found.stage, found.columns)
        if stage.design.untouched and (seen := shared_levels(stage.design.unit.levels, found.stage.design.unit.levels)):
            model.notes.append(
                f"The pilot has {stage.spec.unit} {listed(seen)}, which the stage claims as untouched. "
                "If these are the same units, list them in `used` and plan on others."
            )
        basis = (
            f"from {f'the rehearsal of {source}' if source else 'pilot files'} "
            f"on {stage.spec.unit} {listed(found.stage.design.unit.levels)}"
        )
    given = handed_on(stage, pilot.earlier_results(workspace, stage)) if stage.rules.given else {}
    with progress("Simulating", len(unit_counts(stage))) as advance:
        return simulate(stage, model, given, basis, simulations, advance)
