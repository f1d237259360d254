"""`gate rehearse`: finding out before the freeze whether the runner, the reader and the rules work together."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..engine.judge import judge
from ..engine.result import Result
from ..errors import GateError, InvalidError, NotNowError, ProtocolError, ViolationError, suggestion
from ..evidence import kinds
from ..evidence.formats import named_by_content
from ..evidence.models import Rehearsal
from ..execution.launcher import Launcher
from ..execution.pool import run_unrecorded
from ..execution.snapshots import Snapshots
from ..language.nodes import Level, RuleError
from ..language.values import Value
from ..protocol.factors import expand, identity
from ..protocol.freshness import SeenUnits, shared_units
from ..protocol.stage import Protocol, Ref, Stage
from ..records.cells import to_cells
from ..records.stage_arrays import StageArrays
from ..repo.clock import now
from ..repo.facts import Reach
from ..repo.selection import select
from ..repo.tracked import present_code
from ..report.progress import progress
from ..verifier.state import State
from . import pilot
from .run import say_where_files_are
from .workspace import Workspace

Metrics = Mapping[int, Mapping[str, Any]]


def rehearse(workspace: Workspace, text: str, at: Sequence[str], files: Sequence[Path], jobs: int | None) -> Result:
    """Tries a stage on development levels, by running it or by reading pilot files. The result is no evidence."""
    ref = workspace.ref(text)
    protocol = workspace.protocol(ref.protocol)
    planned = protocol.stage(ref.stage)
    levels = _parse_levels(planned, at)
    earlier = pilot.earlier_results(workspace, planned)
    if files:
        stage, columns = pilot.from_files(workspace, planned, files, levels)
        touch(workspace, stage, protocol.spec.pool)
        metrics = _by_run(stage, columns)
    else:
        _require_something_to_run(planned, levels)
        stage = pilot.on_levels(workspace, ref, levels)
        code = present_code(workspace.git, select(workspace.study, protocol))
        with Snapshots(workspace.git, code) as snapshots:
            launcher = Launcher(stage, snapshots, {**stage.parameters, **_selected(stage, earlier)})
            launcher.prepare()
            touch(workspace, stage, protocol.spec.pool)
            metrics = _run(workspace, launcher, jobs)
        columns = StageArrays.of_runs(stage, metrics, "run {}".format).columns()
    result = judge(stage, columns, earlier, {})
    pilot.remember(workspace, stage, [{**metrics[run], **stage.plan[run]} for run in metrics], result)
    return result


def _parse_levels(stage: Stage, options: Sequence[str]) -> dict[str, Sequence[Level]]:
    """Reads each `--at FACTOR=LEVELS`."""
    levels = {}
    for option in options:
        name, _, text = (part.strip() for part in option.partition("="))
        try:
            if name not in stage.design.names:
                raise RuleError(f"`{name}` is not a factor of {stage.ref}.", suggestion(name, stage.design.names))
            if name in levels:
                raise RuleError(f"`{name}` is given twice.", "List all its levels at once.")
            levels[name] = expand(text if ".." in text else [identity(part.strip()) for part in text.split(",")], str)
        except RuleError as error:
            unit = stage.design.unit.name
            remedy = f"{error.remedy.strip()} Write `--at {unit}=20..22` or `--at {unit}=20,21`."
            raise InvalidError("usage", f"--at {option}: {error.message}", remedy.strip()) from None
    return levels


def _require_something_to_run(stage: Stage, levels: Mapping[str, Sequence[Level]]) -> None:
    if not stage.runs:
        message = f"{stage.ref} has no `run`, so there is nothing to start."
        raise InvalidError("usage", message, "Give pilot files with `--from FILE`.")
    if not levels:
        remedy = f"Give them as in `--at {stage.design.unit.name}=0..2`."
        raise InvalidError("usage", "A rehearsal needs development levels.", remedy)


def _selected(stage: Stage, earlier: Mapping[Ref, Result]) -> dict[str, Any]:
    return {name: (earlier[ref].selected or {}).get(name) for name, ref in stage.selected.items()}


def _by_run(stage: Stage, columns: Mapping[str, Value]) -> Metrics:
    cells = {name: to_cells(column) for name, column in columns.items()}
    return {run: {name: cells[name][run] for name in cells} for run in range(stage.plan.size)}


def _run(workspace: Workspace, launcher: Launcher, jobs: int | None) -> Metrics:
    logs = workspace.git.private / "logs"
    logs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="rehearsal-", dir=logs))
    runs = range(launcher.stage.plan.size)
    with progress(f"Rehearsing {launcher.stage.ref}", len(runs)) as advance:
        metrics, failures = run_unrecorded(launcher, runs, folder, jobs, advance)
    say_where_files_are(launcher.snapshots)
    if failures:
        remedy = "Mend the runner, `git add` any file that it needs, and rehearse again. This cost no attempt."
        raise NotNowError("run-failed", failures[0].describe(launcher), remedy)
    return metrics


def touch(workspace: Workspace, stage: Stage, pool: str | None) -> None:
    """Records a stage's development levels. Stops: a look that a later freeze could call untouched."""
    with workspace.writing():
        state = workspace.state(Reach(stage.ref.protocol))
        _refuse_claimed(workspace, state, SeenUnits.of_stage(stage), pool)
        rehearsal = Rehearsal(
            format=kinds.REHEARSAL.format,
            protocol=stage.ref.protocol,
            stage=stage.name,
            time=now(),
            pool=pool,
            unit=stage.design.unit.name,
            levels={name: list(levels) for name, levels in stage.layout.levels.items()},
            seeds=sorted(stage.all_seeds),
            seen=state.evidence.seen,
        )
        for recorded in state.evidence.rehearsals.values():
            if recorded == rehearsal.model_copy(update={"time": recorded.time}):
                return
        path = named_by_content(kinds.REHEARSAL, rehearsal.protocol, rehearsal)
        workspace.record(workspace.propose(state, {path: rehearsal}), f"rehearse {stage.ref}")


def _refuse_claimed(workspace: Workspace, state: State, units: SeenUnits, pool: str | None) -> None:
    """Saves the author from spending units that a stage, frozen or not, still counts on."""
    for protocol in _protocols(workspace, state):
        for stage in protocol.stages.values():
            is_over = stage.ref in state.evidence.closed or stage.ref in state.evidence.ledger.gates
            if is_over or not stage.design.untouched or protocol.spec.pool != pool:
                continue
            claimed = shared_units(stage, units)
            if claimed:
                message = f"{stage.ref} claims {claimed} as untouched."
                raise ViolationError("claimed", message, "Rehearse on levels that no stage has.")


def _protocols(workspace: Workspace, state: State) -> Iterator[Protocol]:
    """Every protocol that any branch has frozen, and every draft."""
    for locked in state.evidence.store.ever_locked():
        yield locked.protocol
    for name, entry in workspace.entries.items():
        if entry.frozen:
            continue
        try:
            yield workspace.protocol(name)
        except ProtocolError as error:
            if error.partial:  # a draft with a slip in it still claims its levels
                yield error.partial
        except GateError:
            continue
