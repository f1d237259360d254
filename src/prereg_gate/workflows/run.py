"""`gate open` and `gate run`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ..base import Model
from ..errors import InvalidError, NotNowError, RunFailedError, counted, listed
from ..evidence import kinds
from ..evidence.models import Opening
from ..evidence.stages import StageEvidence
from ..execution.attempt import Maker
from ..execution.launcher import Launcher
from ..execution.pool import Failure, run_many
from ..execution.snapshots import Snapshots
from ..protocol.stage import Ref
from ..repo.clock import now
from ..repo.commit import BusyError
from ..repo.facts import Reach
from ..report.progress import progress, warn
from ..verifier.amendments import amend_command
from ..verifier.refusals import refuse_obstacles
from ..verifier.state import State
from ..verifier.waiting import frozen_stage, require_turn
from .frozen import code_of
from .workspace import Workspace

_FAILURES_SHOWN = 3


class Runs(Model):
    """How far a stage's runs are. It shows no metric."""

    protocol: str
    stage: str
    planned: int
    recorded: int
    made: int = 0
    submitted: int = 0
    jobs: list[str] = []
    files: list[str] = []
    """Where the runs' own files are, from the study's folder."""
    next: str


def open_stage(workspace: Workspace, text: str) -> Runs:
    """Opens a stage, and makes no run."""
    with opened(workspace, workspace.ref(text), runs_here=False) as maker:
        return summary(maker, len(maker.missing()))


def run(workspace: Workspace, text: str, jobs: int | None, keep_going: bool) -> Runs:
    """Opens a stage, and makes its missing runs on this machine."""
    with opened(workspace, workspace.ref(text), runs_here=True) as maker:
        maker.spool.tickets.sweep()
        busy = maker.spool.under_way()
        due = [run for run in maker.missing() if run not in busy]
        if due:
            maker.prepare()
        try:
            with progress(f"Running {maker.stage.ref}", len(due)) as advance:
                failures = run_many(maker.launcher, due, maker.make, jobs, keep_going, advance)
        finally:
            say_where_files_are(maker.snapshots)
            with workspace.writing():  # commits what the runs left
                pass
    missing = maker.missing()
    require_made(maker, missing, failures)
    return summary(maker, 0).model_copy(update={"recorded": maker.stage.plan.size - len(missing)})


def run_only(workspace: Workspace, text: str, run: int) -> Runs:
    """Makes one run of an open stage. It takes no write lock and moves no branch, so many can run side by side."""
    ref = workspace.ref(text)
    state = workspace.settled_state(Reach(ref.protocol))
    stage = runnable(workspace, state, ref)
    size = stage.stage.plan.size
    if not 0 <= run < size:
        raise InvalidError("usage", f"{ref} has no run {run}.", f"Its runs are 0 to {size - 1}; see `gate plan {ref}`.")
    if stage.opening is None:
        raise NotNowError("not-open", f"{ref} is not open.", f"Run `gate open {ref}` once, before the jobs start.")
    maker = maker_of(snapshots_for(workspace, state, stage), state, ref)
    maker.spool.tickets.sweep([run])
    failures = make_one(maker, run)
    require_made(maker, [] if maker.has_record(run) else [run], failures)
    return summary_so_far(maker)


def runnable(workspace: Workspace, state: State, ref: Ref) -> StageEvidence:
    """The stage's evidence, if its runs may be made now. A judged stage of an open protocol has none left to make."""
    stage = frozen_stage(state, ref)
    if not stage.judged:
        refuse_obstacles(state.obstacles_to(ref))
    if not stage.stage.runs:
        message = f"`gate` does not make the records of {ref}."
        raise InvalidError("imported", message, f"Make them, then run `gate check {ref}`.")
    if stage.judged and not state.evidence.is_open(ref.protocol):
        raise NotNowError("closed", f"{ref} has its verdict, and is never run again.", f"`gate check {ref}` shows it.")
    if not stage.judged:
        require_turn(state, stage)
    return stage


@contextmanager
def opened(workspace: Workspace, ref: Ref, runs_here: bool) -> Iterator[Maker]:
    """Opens the stage if it is not open yet, and lends what makes its runs."""
    with ExitStack() as stack:
        with workspace.writing():
            state = workspace.state(Reach(ref.protocol))
            stage = runnable(workspace, state, ref)
            snapshots = stack.enter_context(snapshots_for(workspace, state, stage))
            if stage.opening is None:
                if runs_here:
                    Launcher(stage.stage, snapshots, stage.parameters).prepare()
                state = _open(workspace, state, stage, snapshots)
        yield maker_of(snapshots, state, ref)


def _open(workspace: Workspace, state: State, stage: StageEvidence, snapshots: Snapshots) -> State:
    changed = snapshots.code_changed()
    if changed:
        warn(f"The gate will disclose `code-changed`: {listed(changed, 4)} cannot be had as it was at the freeze.")
    return record_opening(workspace, state, stage)


def record_opening(workspace: Workspace, state: State, stage: StageEvidence) -> State:
    """Commits a stage's opening, and returns the state with it."""
    opening = Opening(
        format=kinds.OPENING.format,
        protocol=stage.ref.protocol,
        stage=stage.ref.stage,
        time=now(),
        commit=state.facts.head,
        lock=stage.locked.sha,
        seen=state.evidence.seen,
        gates=state.evidence.verdict_hashes,
    )
    proposed = workspace.propose(state, {stage.opening_path: opening})
    workspace.record(proposed, f"open {stage.ref}")
    return proposed


def snapshots_for(workspace: Workspace, state: State, stage: StageEvidence) -> Snapshots:
    """Where a stage's records are made. For frozen content that this clone has lost, today's is run and disclosed."""
    code = code_of(workspace, state, stage)
    return Snapshots(workspace.git, replace(code, stand_ins=state.facts.head))


def maker_of(snapshots: Snapshots, state: State, ref: Ref) -> Maker:
    """What makes the runs of an open stage."""
    return Maker(snapshots, state.evidence.stages[ref], state.evidence.custody, state.facts.head)


def make_one(maker: Maker, run: int) -> list[Failure]:
    """Makes a run in a process that is one job of an array."""
    maker.launcher.children.scheduled = True
    with maker.snapshots:
        maker.prepare()
        try:
            return run_many(maker.launcher, [run], maker.make, jobs=1)
        finally:
            say_where_files_are(maker.snapshots)


def say_where_files_are(snapshots: Snapshots) -> None:
    """Tells the user where the files are that runs wrote in their snapshots, also after a run has failed."""
    outputs = snapshots.outputs
    if outputs.in_work_tree:
        warn(f"The runs wrote {listed(sorted(outputs.in_work_tree), 5)}.")
    for folder in sorted({folder.parent for folder in outputs.folders}):
        warn(f"Files that the runs wrote are kept in {folder}/*.files")


def summary(maker: Maker, missing: int) -> Runs:
    """How far the runs are, with `missing` of them still to make."""
    ref = maker.stage.ref
    size = maker.stage.plan.size
    return Runs(
        protocol=ref.protocol,
        stage=ref.stage,
        planned=size,
        recorded=size - missing,
        made=len(maker.made),
        files=maker.snapshots.outputs.places() if maker.made else [],
        next=f"gate run {ref}" if missing else f"gate check {ref}",
    )


def summary_so_far(maker: Maker) -> Runs:
    """The same without a look at each run, which every job of a large array would repeat."""
    recorded = len(maker.evidence.runs.records) + len(maker.spool.names("records"))
    return summary(maker, max(0, maker.stage.plan.size - recorded))


def _may_be_missing(maker: Maker, runs: list[int]) -> bool:
    """Whether the protocol lets the units of these runs lack records."""
    design = maker.stage.design
    return len({maker.stage.plan[run][design.unit.name] for run in runs}) <= (design.may_miss or 0)


def require_made(maker: Maker, missing: list[int], failures: list[Failure], options: str = "") -> None:
    """Raises, saying why, if runs are missing. `options` are those with which to run the stage again."""
    if not missing:
        return
    ref = maker.stage.ref
    limit = maker.stage.runner.attempts
    lines = [failure.describe(maker.launcher) for failure in failures[:_FAILURES_SHOWN]]
    tried = {*maker.evidence.runs.attempts, *(failure.run for failure in failures), missing[0]}
    failure_counts = {run: maker.failures(run) for run in missing if run in tried}

    amend = f"`{amend_command(ref.protocol)}` drafts a successor that keeps the records."
    used_up = [run for run, count in failure_counts.items() if count >= limit]
    if used_up and _may_be_missing(maker, used_up):
        warn(f"Run {listed(used_up)} of {ref} used up {counted(limit, 'attempt')}. The gate will disclose `missing`.")
        rest = [run for run in missing if run not in used_up]
        if rest and not any(failure.run in rest for failure in failures):
            message = f"{ref} still lacks {counted(len(rest), 'record')}."
            raise RunFailedError("\n".join([*lines, message]), f"Run `gate run {ref}{options}` again.")
        require_made(maker, rest, [failure for failure in failures if failure.run in rest], options)
        return
    if used_up:
        lines.append(f"Run {listed(used_up)} of {ref} used up {counted(limit, 'attempt')}.")
        remedy = f"Run `gate check {ref}`, which records the stage as inconclusive. Or, to mend the code, {amend}"
        raise NotNowError("attempts-used-up", "\n".join(lines), remedy)
    if failures:
        lines.append(f"{ref} still lacks {counted(len(missing), 'record')}.")
        remedy = (
            f"If the cause lies outside the frozen files, mend it and run `gate run {ref}{options}` again "
            f"({counted(limit - max(failure_counts.values()), 'attempt')} left; retries are disclosed). "
            f"If the frozen code is wrong, {amend}"
        )
        raise RunFailedError("\n".join(lines), remedy)
    raise BusyError(
        f"Run {listed(missing)} of {ref} is in the hands of another process or a Slurm job.",
        f"Wait for it to finish; `gate status` shows how far it is.{maker.spool.advice_on_claims(missing)}",
    )
