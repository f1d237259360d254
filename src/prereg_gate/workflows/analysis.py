"""Runs a stage's own analysis: once for its verdict, or unrecorded for a rehearsal, a simulation or a rerun."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..engine.analysis import request_for
from ..engine.earlier import parameters_of
from ..engine.power import Analyse
from ..engine.result import Result
from ..errors import RunFailedError, counted
from ..evidence import kinds
from ..evidence.formats import encode
from ..evidence.models import Analysis
from ..evidence.stages import StageEvidence
from ..execution.analysis import Analyst
from ..execution.pool import Failure
from ..execution.snapshots import Snapshots
from ..language.values import Value
from ..protocol.stage import Ref, Stage
from ..repo import commit
from ..repo.selection import select
from ..repo.tracked import present_code
from ..verifier.amendments import amend_command
from ..verifier.state import State
from .run import say_where_files_are, snapshots_for
from .workspace import Workspace

_MEND = "Mend the script, `git add` any file that it needs, and try again. This cost no attempt."


def new_logs(workspace: Workspace, purpose: str = "analysis") -> Path:
    """Makes a folder for the logs of runs that belong to no opening."""
    logs = workspace.git.private / "logs"
    logs.mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=logs))


def attempt(workspace: Workspace, state: State, stage: StageEvidence, request: Mapping[str, Any]) -> list[Analysis]:
    """Makes one attempt. Returns its start, which is committed, and its end, which is to be with the verdict.

    A failure is committed, and raised.
    """
    attempts = stage.analyses.attempts
    number = attempts[-1].attempt + 1 if attempts else 1
    start = Analysis(format=kinds.ANALYSIS.format, lock=stage.locked.sha, attempt=number, outcome="started")
    with snapshots_for(workspace, state, stage) as snapshots:
        analyst = Analyst(stage.stage, snapshots, stage.parameters)
        analyst.prepare()
        # Stops: killing an analysis that looks bad.
        _record(workspace, stage, start)
        (outcome,) = analyst.analyse([request], new_logs(workspace))
        say_where_files_are(snapshots)
        if isinstance(outcome, Failure):
            ending = "interrupted" if outcome.error.interrupted else "failed"
            _record(workspace, stage, start.model_copy(update={"outcome": ending, "reason": outcome.error.reason}))
            failures = stage.analyses.failures + (ending == "failed")
            raise RunFailedError(outcome.describe(analyst), _after_failure(stage, failures))
    visible = [stage.stage.stored_name(path) for path in outcome.visible]
    ended = {"outcome": "done", "output": outcome.metrics, "code_changed": outcome.code_changed, "visible": visible}
    return [start, start.model_copy(update=ended)]


def _record(workspace: Workspace, stage: StageEvidence, analysis: Analysis) -> None:
    files = {kinds.analysis_path(stage.ref, analysis): encode(analysis)}
    commit.record(workspace.git, files, f"analyse {stage.ref}: {analysis.outcome}")


def _after_failure(stage: StageEvidence, failures: int) -> str:
    assert stage.stage.analysis is not None
    left = stage.stage.analysis.attempts - failures
    amend = f"If the frozen script is wrong: `{amend_command(stage.ref.protocol)}`."
    if left <= 0:
        return f"It has used up its attempts, so `gate check {stage.ref}` records the stage as inconclusive. {amend}"
    return (
        f"If the cause lies outside the frozen files, mend it and run `gate check {stage.ref}` again "
        f"({counted(left, 'attempt')} left; retries are disclosed). {amend}"
    )


def unrecorded_output(
    snapshots: Snapshots, stage: Stage, columns: Mapping[str, Value], earlier: Mapping[Ref, Result], logs: Path
) -> Mapping[str, Any] | None:
    """Returns the output of the analysis on some records. It is None if too many units are gone for it to matter."""
    request = request_for(stage.on(stage.layout.anonymous()), columns, earlier)
    if request is None:
        return None
    analyst = Analyst(stage, snapshots, parameters_of(stage, earlier))
    analyst.prepare()
    (outcome,) = analyst.analyse([request], logs)
    if isinstance(outcome, Failure):
        raise RunFailedError(outcome.describe(analyst, name_log=False), _MEND)
    return outcome.metrics


def _present_snapshots(workspace: Workspace, stage: Stage, scratch: Path | None = None) -> Snapshots:
    selection = select(workspace.study, workspace.protocol(stage.ref.protocol))
    return Snapshots(workspace.git, present_code(workspace.git, selection), scratch)


def rehearsed_output(
    workspace: Workspace, stage: Stage, columns: Mapping[str, Value], earlier: Mapping[Ref, Result]
) -> Mapping[str, Any] | None:
    """Returns the output of the work tree's analysis on development records."""
    with _present_snapshots(workspace, stage) as snapshots:
        output = unrecorded_output(snapshots, stage, columns, earlier, new_logs(workspace))
        say_where_files_are(snapshots)
    return output


@contextmanager
def of_simulations(workspace: Workspace, stage: Stage, earlier: Mapping[Ref, Result]) -> Iterator[Analyse]:
    """Lends a function that runs the work tree's analysis on simulated records, and keeps none of its files."""
    with (
        tempfile.TemporaryDirectory(prefix="gate-power-", ignore_cleanup_errors=True) as scratch,
        _present_snapshots(workspace, stage, Path(scratch)) as snapshots,
    ):
        analyst = Analyst(stage, snapshots, parameters_of(stage, earlier))
        analyst.prepare()
        yield partial(_simulated_outputs, analyst, Path(scratch))


def _simulated_outputs(analyst: Analyst, scratch: Path, requests: Sequence[dict[str, Any]]) -> list[Mapping[str, Any]]:
    """A run that fails gives unknown values, as a model that does not converge would. If all fail, it is broken."""
    outcomes = analyst.analyse(requests, Path(tempfile.mkdtemp(dir=scratch)))
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    if len(failures) == len(outcomes):
        raise RunFailedError(failures[0].describe(analyst, name_log=False), _MEND)
    unknown = dict.fromkeys(analyst.stage.rules.outputs)
    return [unknown if isinstance(outcome, Failure) else outcome.metrics for outcome in outcomes]
