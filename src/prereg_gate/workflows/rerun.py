"""`gate audit --rerun`: the one check that finds a record forged with every hash made consistent."""

from __future__ import annotations

import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GateError, NotNowError, counted, listed
from ..evidence import layout
from ..evidence.models import Violation
from ..evidence.standing import Standing
from ..evidence.state import State
from ..evidence.story import makings
from ..execution.pool import run_unrecorded
from ..execution.process import Launcher
from ..records.objects import lookup
from ..records.table import Batch, Table
from ..repo.scratch import rebuild
from ..report.progress import progress, warn
from .workspace import Workspace

NOISE = 1e-9  # allowed even where the protocol declares no tolerance


@dataclass
class Reruns:
    reproduced: list[str] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)


def mismatch(standing: Standing, details: str = "") -> Violation:
    """Its id does not depend on which records were drawn, so it can be acknowledged."""
    ref = standing.ref
    message = f"Running {ref} again gives other metrics{details}."
    return Violation.of("rerun-mismatch", ref.protocol, [ref.stage], [layout.opening(ref)], message, "")


def rerun(workspace: Workspace, state: State, count: int | None) -> Reruns:
    """`count` records, drawn by the auditor's own randomness; all of them for None."""
    records = [(standing, run) for standing in state.stages.values() for run in standing.records]
    drawn = random.SystemRandom().sample(records, min(count, len(records))) if count else records
    groups: dict[tuple[Standing, str, tuple[str, ...]], list[int]] = defaultdict(list)
    for standing, run in drawn:
        provenance = standing.records[run]["provenance"]
        groups[standing, str(provenance.get("commit")), tuple(map(str, provenance["code_changed"]))].append(run)
    found, differences, agreed = Reruns(), defaultdict[Standing, list[str]](list), defaultdict[Standing, int](int)
    if not drawn:
        return Reruns(obstacles=["no record was made by `gate run`, so none can be run again"])
    warn(f"--rerun will now run this study's own code, with your rights, for {counted(len(drawn), 'record')}.")
    for (standing, hint, excused), runs in groups.items():
        try:
            differing = _run_again(workspace, state, standing, hint, excused, sorted(runs))
        except GateError as error:
            found.obstacles.append(f"{standing.ref} could not be run again: {error.message.rstrip('.')}")
        else:
            differences[standing] += differing.values()
            agreed[standing] += 0 if differing else len(runs)
    found.violations = [mismatch(standing, f": {listed(each, 4)}") for standing, each in differences.items() if each]
    found.reproduced = [
        (
            f"{counted(number, 'record')} of {standing.ref}, run again and equal "
            f"within {standing.stage.runner.rerun_tolerance or NOISE:g}"
        )
        for standing, number in agreed.items()
        if number
    ]
    return found


def _run_again(
    workspace: Workspace, state: State, standing: Standing, hint: str, excused: tuple[str, ...], runs: list[int]
) -> dict[int, str]:
    """How each record that came out otherwise differs."""
    recorded_in = makings(state, layout.record(standing.stage, runs[0]))
    commit = hint if hint in workspace.history.parents else [workspace.history.head, *recorded_in][-1]
    watch = partial(workspace.code_watch, state, standing.frozen)
    with tempfile.TemporaryDirectory(prefix="gate-rerun-", ignore_cleanup_errors=True) as scratch:
        (code := Path(scratch, "code")).mkdir()
        study, lost = rebuild(workspace.git, code, commit, standing.frozen, watch, excused)
        launcher = Launcher(standing.stage, study.root, standing.parameters)
        with progress(f"Running {standing.ref} again", len(runs)) as advance:
            metrics, failures = run_unrecorded(launcher, runs, Path(scratch), None, advance)
        differing = dict(_differences(standing, metrics))
        if lost and (differing or failures):  # the cause may be those files, so nobody is accused
            raise NotNowError("code-lost", f"the result differs, and the frozen {listed(lost, 4)} is in no commit", "")
        if failures and not differing:
            raise NotNowError("run-failed", failures[0].told(launcher).partition("\n  Its log")[0], "")
    return differing


def _differences(standing: Standing, metrics: Mapping[int, Mapping[str, Any]]) -> Iterator[tuple[int, str]]:
    """Only the metrics that the rules use are compared: timings and host names may differ."""
    stage, tolerance = standing.stage, max(standing.stage.runner.rerun_tolerance, NOISE)
    recorded = {run: standing.records[run]["metrics"] for run in metrics}
    old, new = (
        Table(stage, [Batch.of(each, lambda run: layout.record(stage, run))]).columns() for each in (recorded, metrics)
    )
    for name in old:
        then, now = old[name].map(np.ravel), new[name].map(np.ravel)
        scale = np.maximum(np.abs(then.data), 1 if stage.runner.rerun_tolerance else 0)
        same = (np.abs(then.data - now.data) <= tolerance * scale) | (np.isnan(then.data) & np.isnan(now.data))
        if then.text is not None:
            same &= (then.text == now.text) | ~np.isnan(then.data)
        for run in np.flatnonzero(~same).tolist():
            was, is_now = (lookup(each[run], name) for each in (recorded, metrics))
            yield run, f"{layout.record(stage, run)} has {name} = {was!r}, and the rerun gave {is_now!r}"
