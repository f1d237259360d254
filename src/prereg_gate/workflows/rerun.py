"""`gate audit --rerun`: the one check that finds a record forged with every hash made consistent."""

from __future__ import annotations

import random
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..engine.analysis import values_of
from ..errors import GateError, InvalidError, NotNowError, RunFailedError, counted, listed
from ..evidence.stages import StageEvidence
from ..execution.launcher import Launcher
from ..execution.pool import run_unrecorded
from ..execution.snapshots import Snapshots
from ..language.values import Value
from ..protocol.stage import Ref
from ..records.objects import lookup
from ..records.stage_arrays import StageArrays, narrowed
from ..repo.worktree import digest_at
from ..report.progress import progress, warn
from ..stats.ties import Truths
from ..verifier.facts import Rerun
from ..verifier.state import State
from .analysis import unrecorded_output
from .frozen import code_of
from .workspace import Workspace

NOISE = 1e-9
"""The relative difference that is allowed even where the protocol declares no tolerance."""

Metrics = Mapping[int, Mapping[str, Any]]


class _Making(NamedTuple):
    """What some of a stage's records were made by: the frozen code, with any `changed` files as `commit` has them."""

    stage: StageEvidence
    """Each record is made again by the stage of the chain that made it, in that one's snapshot."""
    changed: tuple[str, ...]
    commit: str


def rerun(workspace: Workspace, state: State, count: int | None, basis: Sequence[Ref]) -> dict[Ref, Rerun]:
    """Makes `count` records again, or all of them for None. The auditor's own randomness draws them.

    With a demand, `basis` has the passes that it rests on, and only their records are drawn.
    """
    stages = state.evidence.stages
    makers = dict.fromkeys(stages[ref].maker for ref in basis or stages)
    if not basis:  # a record that was taken over is drawn only once
        handed_over = {old for stage in makers for old in stage.chain}
        makers = {stage: None for stage in makers if stage not in handed_over}
    records = [(stage, run) for stage in makers for run in stage.runs.records]
    drawn = random.SystemRandom().sample(records, min(count, len(records))) if count else records
    if drawn:
        warn(f"--rerun will now run this study's own code, with your rights, for {counted(len(drawn), 'record')}.")
    runs_of: dict[StageEvidence, list[int]] = defaultdict(list)
    for stage, run in drawn:
        runs_of[stage].append(run)
    reruns = {}
    # The snapshots are made anew in here, so nothing that lay in `.git` is trusted, and nothing is left there.
    with tempfile.TemporaryDirectory(prefix="gate-rerun-", ignore_cleanup_errors=True) as scratch:
        for stage, runs in runs_of.items():
            reruns[stage.ref] = _rerun_stage(workspace, state, stage, runs, Path(scratch))
        for stage in (stages[ref] for ref in basis or stages):
            if stage.analyses.done and stage.result:
                reruns[stage.ref] = _with_analysis(workspace, state, stage, reruns.get(stage.ref), Path(scratch))
    return reruns


def _with_analysis(
    workspace: Workspace, state: State, stage: StageEvidence, of_runs: Rerun | None, scratch: Path
) -> Rerun:
    """Runs a stage's own analysis again on the stored records, and adds what came of it."""
    assert stage.stage.analysis is not None and stage.analyses.done is not None and stage.result is not None
    declared = stage.stage.analysis.rerun_tolerance
    rerun = of_runs or Rerun(max(declared, NOISE))
    warn(f"--rerun will now run the analysis of {stage.ref}, with your rights.")
    columns = stage.columns()
    try:
        with Snapshots(workspace.git, code_of(workspace, state, stage), scratch) as snapshots:
            require_bound_data(snapshots)
            logs = Path(tempfile.mkdtemp(dir=scratch))
            output = unrecorded_output(snapshots, stage.laid_out, columns, stage.earlier_results, logs)
            lost = snapshots.code_changed() or stage.analyses.done.code_changed
    except GateError as error:
        return rerun._replace(obstacle=error.message.rstrip("."))
    if output is None:
        return rerun

    recorded = stage.analyses.done.output
    old = values_of(stage.stage, [recorded])
    new = values_of(stage.stage, [output])
    differences = []
    for key, name in zip(stage.stage.rules.outputs, old, strict=True):
        if not _agree(old[name], new[name], declared).all():
            differences.append(f"{name} is {lookup(recorded, key)!r}, and the rerun gave {lookup(output, key)!r}")
    if differences and lost:  # the cause may be those files, so nobody is accused
        return rerun._replace(obstacle=f"the analysis differs, and {listed(lost, 4)} was not as frozen")
    # Stops: nudging the output, within the tolerance, until the stage passes.
    verdict = stage.derive(columns, analysis=output).verdict
    if not differences and verdict != stage.result.verdict:
        return rerun._replace(obstacle=f"the new output gives the verdict {verdict}, and not {stage.result.verdict}")
    return rerun._replace(differences=[*rerun.differences, *differences], has_analysis=True)


def _agree(old: Value, new: Value, declared: float) -> Truths:
    """Whether each cell is the same, within the declared tolerance."""
    allowed = max(declared, NOISE) * np.maximum(np.abs(old.data), 1 if declared else 0)
    agree = (np.abs(old.data - new.data) <= allowed) | (np.isnan(old.data) & np.isnan(new.data))
    if old.text is not None or new.text is not None:
        agree &= (old.text == new.text) | ~np.isnan(old.data)
    return np.asarray(agree)


def _rerun_stage(workspace: Workspace, state: State, stage: StageEvidence, runs: list[int], scratch: Path) -> Rerun:
    readers = [reader for reader in state.evidence.stages.values() if reader.maker is stage]
    by_making: dict[_Making, list[int]] = defaultdict(list)
    for run in sorted(runs):
        provenance = stage.runs.records[run]["provenance"]
        changed = tuple(map(str, provenance["code_changed"]))
        commit = str(provenance.get("commit")) if changed else ""
        by_making[_Making(stage.where_made(run)[0], changed, commit)].append(run)

    metrics: dict[int, Mapping[str, Any]] = {}
    differences: dict[int, str] = {}
    obstacle = ""
    for making, its_runs in by_making.items():
        try:
            code = code_of(workspace, state, making.stage)
            code = code.with_files_of(workspace.git, making.commit, map(code.from_root, making.changed))
            with Snapshots(workspace.git, code, scratch) as snapshots:
                new_metrics, new_differences = _run_again(snapshots, stage, readers, its_runs, scratch)
        except GateError as error:
            obstacle = error.message.rstrip(".")
            continue
        metrics.update(new_metrics)
        differences.update(new_differences)

    if not differences and len(metrics) == len(stage.runs.records) and stage.runs_are_over:
        obstacle = _other_verdict(stage, readers, metrics)
    tolerance = max(stage.stage.runner.rerun_tolerance, NOISE)
    agreed = [stage.record_path(run) for run in sorted(metrics.keys() - differences.keys())]
    return Rerun(tolerance, len(agreed), list(differences.values()), obstacle, agreed)


def _run_again(
    snapshots: Snapshots, stage: StageEvidence, readers: Sequence[StageEvidence], runs: list[int], scratch: Path
) -> tuple[Metrics, dict[int, str]]:
    """Returns each run's new metrics, and how each record that came out otherwise differs."""
    require_bound_data(snapshots)
    maker = stage.where_made(runs[0])[0]
    numbers = {stage.where_made(run)[1]: run for run in runs}
    launcher = Launcher(maker.stage, snapshots, maker.parameters)
    launcher.prepare()
    with progress(f"Running {stage.ref} again", len(runs)) as advance:
        outputs, failures = run_unrecorded(launcher, list(numbers), Path(tempfile.mkdtemp(dir=scratch)), None, advance)
    metrics = {numbers[its_run]: output for its_run, output in outputs.items()}
    differences: dict[int, str] = {}
    for reader in readers:
        differences.update(_differences(stage, reader, metrics))
    lost = snapshots.code_changed()
    if lost and (differences or failures):  # the cause may be those files, so nobody is accused
        raise NotNowError("code-lost", f"the result differs, and the frozen {listed(lost, 4)} is in no commit", "")
    if failures and not differences:
        raise RunFailedError(failures[0].describe(launcher, name_log=False), "")
    return metrics, differences


def require_bound_data(snapshots: Snapshots) -> None:
    """Bound files that git does not hold are read in the work tree, where a closed protocol has set them free."""
    code = snapshots.code
    lacking = []
    for path in sorted(code.bound.keys() - code.entries.keys()):
        if snapshots.visible.is_linked(path):
            digest = digest_at(code.place_now(snapshots.git, path), binary=path in code.binary)
            if digest is None or digest.pointer or digest.sha != code.bound[path]:
                lacking.append(code.from_study(path))
    if lacking:
        raise NotNowError("code-lost", f"the frozen content of {listed(lacking, 4)} is not here", "Fetch it.")


def _differences(maker: StageEvidence, reader: StageEvidence, metrics: Metrics) -> dict[int, str]:
    """Compares the metrics that one stage's rules read, and no others: timings and host names may differ."""
    stage = maker.stage
    declared = stage.runner.rerun_tolerance
    path_of = maker.record_path
    recorded = {run: maker.runs.records[run]["metrics"] for run in metrics}

    differences = {}
    for name, need in reader.stage.rules.needs.items():
        try:
            old = StageArrays.of_runs(stage, recorded, path_of, {name: need}).columns()[name].map(np.ravel)
        except InvalidError:
            continue  # the records lack it, so the reader has no verdict that rests on it
        new = StageArrays.of_runs(stage, metrics, "run {}".format, {name: need}).columns()[name].map(np.ravel)
        for run in np.flatnonzero(~_agree(old, new, declared)).tolist():
            was = lookup(recorded[run], name)
            differences[run] = f"{path_of(run)} has {name} = {was!r}, and the rerun gave {lookup(metrics[run], name)!r}"
    return differences


def _other_verdict(maker: StageEvidence, readers: Sequence[StageEvidence], metrics: Metrics) -> str:
    """Stops: nudging every record, each within the tolerance, until the stage passes. Returns "" if all is alike."""
    for reader in readers:
        if reader.result is None:
            continue
        columns = StageArrays.of_runs(maker.stage, metrics, "run {}".format, reader.stage.rules.needs).columns()
        result = reader.derive(columns if reader is maker else narrowed(columns, maker.stage, reader.stage))
        if result.verdict != reader.result.verdict:
            return f"the new records give {reader.ref} the verdict {result.verdict}, and not {reader.result.verdict}"
    return ""
