"""`gate open` and `gate run`."""

from __future__ import annotations

from ..base import Model
from ..errors import InvalidError, NotNowError, counted, listed
from ..evidence import kinds
from ..evidence.models import Opening
from ..evidence.stages import StageEvidence
from ..execution.attempt import Maker
from ..execution.pool import Failure, run_many
from ..execution.process import Launcher
from ..protocol.stage import Ref
from ..repo.clock import now
from ..repo.commit import BusyError
from ..repo.facts import Reach
from ..repo.worktree import require_clean
from ..report.progress import progress, warn
from ..verifier.refusals import refuse_obstacles
from ..verifier.state import State
from ..verifier.waiting import frozen_stage, require_turn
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
    next: str


def open_stage(workspace: Workspace, text: str) -> Runs:
    """Opens a stage, and makes no run."""
    maker = opened(workspace, workspace.ref(text), runs_here=False)
    return summary(maker, len(maker.missing()))


def run(workspace: Workspace, text: str, jobs: int | None, keep_going: bool) -> Runs:
    """Opens a stage, and makes its missing runs on this machine."""
    maker = opened(workspace, workspace.ref(text), runs_here=True)
    maker.spool.tickets.sweep()
    busy = maker.spool.under_way()
    due = [run for run in maker.missing() if run not in busy]
    maker.prepare()
    try:
        with progress(f"Running {maker.stage.ref}", len(due)) as advance:
            failures = run_many(maker.launcher, due, maker.make, jobs, keep_going, advance)
    finally:
        with workspace.writing():  # commits what the runs left
            pass
    require_made(maker, maker.missing(), failures)
    return summary(maker, 0)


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
    maker = maker_of(workspace, state, ref)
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
        require_clean(workspace.git)
    return stage


def opened(workspace: Workspace, ref: Ref, runs_here: bool) -> Maker:
    """Opens the stage if it is not open yet, and returns what makes its runs."""
    with workspace.writing():
        state = workspace.state(Reach(ref.protocol))
        stage = runnable(workspace, state, ref)
        if stage.opening:
            return maker_of(workspace, state, ref)
        if runs_here:
            Launcher(stage.stage, workspace.study.root, {}).require_program()
        changed = workspace.code_watch(state, stage.locked).changed()
        if changed:
            warn(f"The gate will disclose `code-changed`: {listed(changed, 4)} differs from the freeze.")
        opening = Opening(
            format=kinds.OPENING.format,
            protocol=ref.protocol,
            stage=ref.stage,
            time=now(),
            commit=state.facts.head,
            lock=stage.locked.sha,
            seen=state.evidence.seen,
        )
        proposed = workspace.propose(state, {stage.opening_path: opening})
        workspace.record(proposed, f"open {ref}")
        return maker_of(workspace, proposed, ref)


def maker_of(workspace: Workspace, state: State, ref: Ref) -> Maker:
    """What makes the runs of an open stage."""
    stage = state.evidence.stages[ref]
    watch = workspace.code_watch(state, stage.locked)
    return Maker(workspace.git, stage, state.evidence.custody, state.facts.head, watch)


def make_one(maker: Maker, run: int) -> list[Failure]:
    """Makes a run in a process that is one job of an array."""
    maker.launcher.children.scheduled = True
    maker.prepare()
    return run_many(maker.launcher, [run], maker.make, jobs=1)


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
        next=f"gate run {ref}" if missing else f"gate check {ref}",
    )


def summary_so_far(maker: Maker) -> Runs:
    """The same without a look at each run, which every job of a large array would repeat."""
    recorded = len(maker.evidence.runs.records) + len(maker.spool.names("records"))
    return summary(maker, max(0, maker.stage.plan.size - recorded))


def require_made(maker: Maker, missing: list[int], failures: list[Failure], options: str = "") -> None:
    """Raises, saying why, if runs are missing. `options` are those with which to run the stage again."""
    if not missing:
        return
    ref = maker.stage.ref
    limit = maker.stage.runner.attempts
    lines = [failure.describe(maker.launcher) for failure in failures[:_FAILURES_SHOWN]]
    tried = {*maker.evidence.runs.attempts, *(failure.run for failure in failures), missing[0]}
    failure_counts = {run: maker.failures(run) for run in missing if run in tried}

    used_up = [run for run, count in failure_counts.items() if count >= limit]
    if used_up:
        lines.append(f"Run {listed(used_up)} of {ref} used up {counted(limit, 'attempt')}.")
        remedy = f"Run `gate check {ref}`, which records the stage as inconclusive."
        raise NotNowError("attempts-used-up", "\n".join(lines), remedy)
    if failures:
        lines.append(f"{ref} still lacks {counted(len(missing), 'record')}.")
        remedy = (
            f"Mend the cause without changing a bound file, then run `gate run {ref}{options}` again "
            f"({counted(limit - max(failure_counts.values()), 'attempt')} left; retries are disclosed). "
            f"If the runner itself is wrong: `gate withdraw {ref.protocol} --reason ...`."
        )
        raise NotNowError("run-failed", "\n".join(lines), remedy)
    raise BusyError(
        f"Run {listed(missing)} of {ref} is in the hands of another process or a Slurm job.",
        "Wait for it to finish; `gate status` shows how far it is.",
    )
