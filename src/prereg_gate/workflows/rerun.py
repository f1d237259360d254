"""`gate audit --rerun`: the one check that finds a record forged with every hash made consistent."""

from __future__ import annotations

import random
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import GateError, NotNowError, counted, listed
from ..evidence import kinds
from ..evidence.stages import StageEvidence
from ..execution.pool import run_unrecorded
from ..execution.process import Launcher
from ..protocol.stage import Ref
from ..records.objects import lookup
from ..records.stage_arrays import StageArrays
from ..repo.scratch import rebuild
from ..report.progress import progress, warn
from ..verifier.facts import Rerun
from ..verifier.state import State
from .workspace import Workspace

NOISE = 1e-9
"""The relative difference that is allowed even where the protocol declares no tolerance."""


class _Code(NamedTuple):
    """What some of a stage's records were made by."""

    stage: StageEvidence
    commit: str
    changed: tuple[str, ...]


def rerun(workspace: Workspace, state: State, count: int | None) -> dict[Ref, Rerun]:
    """Makes `count` records again, or all of them for None. The auditor's own randomness draws them."""
    records = [(stage, run) for stage in state.evidence.stages.values() for run in stage.runs.records]
    drawn = random.SystemRandom().sample(records, min(count, len(records))) if count else records
    by_code: dict[_Code, list[int]] = defaultdict(list)
    for stage, run in drawn:
        provenance = stage.runs.records[run]["provenance"]
        by_code[_Code(stage, str(provenance.get("commit")), tuple(map(str, provenance["code_changed"])))].append(run)
    if drawn:
        warn(f"--rerun will now run this study's own code, with your rights, for {counted(len(drawn), 'record')}.")

    reruns: dict[Ref, Rerun] = {}
    for code, runs in by_code.items():
        ref = code.stage.ref
        so_far = reruns.get(ref, Rerun(max(code.stage.stage.runner.rerun_tolerance, NOISE)))
        try:
            differences = _run_again(workspace, state, code, sorted(runs))
        except GateError as error:
            reruns[ref] = so_far._replace(obstacle=error.message.rstrip("."))
            continue
        agreed = 0 if differences else len(runs)
        reruns[ref] = so_far._replace(agreed=so_far.agreed + agreed, differences=[*so_far.differences, *differences])
    return reruns


def _run_again(workspace: Workspace, state: State, code: _Code, runs: list[int]) -> list[str]:
    """How each record that came out otherwise differs."""
    stage = code.stage
    history = state.facts.history
    assert history is not None
    recorded_in = state.evidence.custody.commits_that_wrote(kinds.record_path(stage.stage, runs[0]))
    commit = code.commit if code.commit in history.parents else [history.head, *recorded_in][-1]
    watch_of = partial(workspace.code_watch, state, stage.locked)
    with tempfile.TemporaryDirectory(prefix="gate-rerun-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch, "code")
        folder.mkdir()
        study, lost = rebuild(workspace.git, folder, commit, stage.locked, watch_of, code.changed)
        launcher = Launcher(stage.stage, study.root, stage.parameters)
        with progress(f"Running {stage.ref} again", len(runs)) as advance:
            metrics, failures = run_unrecorded(launcher, runs, Path(scratch), None, advance)
        differences = _differences(stage, metrics)
        if lost and (differences or failures):  # the cause may be those files, so nobody is accused
            raise NotNowError("code-lost", f"the result differs, and the frozen {listed(lost, 4)} is in no commit", "")
        if failures and not differences:
            raise NotNowError("run-failed", failures[0].describe(launcher, name_log=False), "")
    return differences


def _differences(evidence: StageEvidence, metrics: Mapping[int, Mapping[str, Any]]) -> list[str]:
    """Only the metrics that the rules use are compared: timings and host names may differ."""
    stage = evidence.stage
    declared = stage.runner.rerun_tolerance
    path_of = partial(kinds.record_path, stage)
    recorded = {run: evidence.runs.records[run]["metrics"] for run in metrics}
    old_columns = StageArrays.of_runs(stage, recorded, path_of).columns()
    new_columns = StageArrays.of_runs(stage, metrics, path_of).columns()

    differences = {}
    for name, old_column in old_columns.items():
        old = old_column.map(np.ravel)
        new = new_columns[name].map(np.ravel)
        allowed = max(declared, NOISE) * np.maximum(np.abs(old.data), 1 if declared else 0)
        agree = (np.abs(old.data - new.data) <= allowed) | (np.isnan(old.data) & np.isnan(new.data))
        if old.text is not None:
            agree &= (old.text == new.text) | ~np.isnan(old.data)
        for run in np.flatnonzero(~agree).tolist():
            was = lookup(recorded[run], name)
            differences[run] = f"{path_of(run)} has {name} = {was!r}, and the rerun gave {lookup(metrics[run], name)!r}"
    return list(differences.values())
