"""`gate rehearse`: finding out before the freeze whether the runner, the reader and the rules work together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..engine.accounting import with_rows
from ..engine.earlier import parameters_of
from ..engine.judge import judge
from ..engine.result import Result, RowCounts
from ..errors import InvalidError, RunFailedError, suggestion
from ..execution.launcher import Launcher
from ..execution.pool import run_unrecorded
from ..execution.snapshots import Snapshots
from ..language.nodes import Level, RuleError
from ..protocol.factors import expand, identity
from ..protocol.stage import Stage
from ..records.rows import rows_of
from ..records.stage_arrays import StageArrays
from ..repo.selection import select
from ..repo.tracked import present_code
from ..report.progress import progress
from . import pilot
from .analysis import new_logs, rehearsed_output
from .run import say_where_files_are
from .touch import touch
from .workspace import Workspace

Metrics = Mapping[int, Mapping[str, Any]]


def rehearse(workspace: Workspace, text: str, at: Sequence[str], files: Sequence[Path], jobs: int | None) -> Result:
    """Tries a stage on development levels, by running it or by reading pilot files. The result is no evidence."""
    ref = workspace.ref(text)
    protocol = workspace.protocol(ref.protocol)
    planned = protocol.stage(ref.stage)
    levels = parse_levels(planned, at)
    earlier = pilot.earlier_results(workspace, planned)
    if files:
        stage, columns, rows = pilot.from_files(workspace, planned, files, levels)
        touch(workspace, protocol, stage)
        remembered = rows_of(stage.layout, columns)
    else:
        _require_something_to_run(planned, levels)
        stage = pilot.on_levels(workspace, ref, levels)
        code = present_code(workspace.git, select(workspace.study, protocol))
        with Snapshots(workspace.git, code) as snapshots:
            launcher = Launcher(stage, snapshots, parameters_of(stage, earlier))
            launcher.prepare()
            touch(workspace, protocol, stage)
            metrics = _run(workspace, launcher, jobs)
        columns = StageArrays.of_runs(stage, metrics, "run {}".format).columns()
        rows = RowCounts.all_judged(len(metrics))
        remembered = [{**metrics[run], **stage.plan[run]} for run in metrics]
    output = rehearsed_output(workspace, stage, columns, earlier) if stage.analysis else None
    result = with_rows(judge(stage, columns, earlier, {}, analysis=output), stage, rows)
    pilot.remember(workspace, stage, remembered, result)
    return result


def parse_levels(stage: Stage, options: Sequence[str]) -> dict[str, Sequence[Level]]:
    """Reads each `--at FACTOR=LEVELS`."""
    levels = {}
    for option in options:
        name, _, text = (part.strip() for part in option.partition("="))
        try:
            if name not in stage.design.names:
                raise RuleError(f"`{name}` is not a factor of {stage.ref}.", suggestion(name, stage.design.names))
            if name not in stage.layout.listed:
                remedy = "Give only the files that you mean, or leave rows out with `where`."
                raise InvalidError("usage", f"--at {option}: the files give the levels of `{name}`.", remedy)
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
    for draw in stage.design.draws:
        if draw.factor not in levels:
            message = f"A witness draws the levels of {draw.factor}, so a rehearsal needs its own."
            raise InvalidError("usage", message, f"Give them as in `--at {draw.factor}=0..2`.")


def _run(workspace: Workspace, launcher: Launcher, jobs: int | None) -> Metrics:
    folder = new_logs(workspace, "rehearsal")
    runs = range(launcher.stage.plan.size)
    with progress(f"Rehearsing {launcher.stage.ref}", len(runs)) as advance:
        metrics, failures = run_unrecorded(launcher, runs, folder, jobs, advance)
    say_where_files_are(launcher.snapshots)
    if failures:
        remedy = "Mend the runner, `git add` any file that it needs, and rehearse again. This cost no attempt."
        raise RunFailedError(failures[0].describe(launcher), remedy)
    return metrics
