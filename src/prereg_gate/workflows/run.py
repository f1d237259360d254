"""`gate open` and `gate run`."""

from __future__ import annotations

from ..base import Model
from ..errors import InvalidError, NotNowError, counted, listed
from ..evidence import layout, rules
from ..evidence.models import Opening, encode
from ..evidence.standing import Standing
from ..evidence.state import State
from ..execution.attempt import Maker
from ..execution.pool import Failure, run_many
from ..execution.process import Launcher
from ..protocol.stage import Ref
from ..repo.clock import now
from ..repo.worktree import require_clean
from ..report.progress import progress, warn
from .workspace import Workspace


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


def runnable(workspace: Workspace, state: State, ref: Ref) -> Standing:
    standing = rules.standing_of(state, ref)
    if not standing.judged:
        rules.refuse_spoilt(state, standing)
    if not standing.stage.runs:
        raise InvalidError(
            "imported", f"`gate` does not make the records of {ref}.", f"Make them, then run `gate check {ref}`."
        )
    if standing.judged and not state.is_open(ref.protocol):
        raise NotNowError("closed", f"{ref} has its verdict, and is never run again.", f"`gate check {ref}` shows it.")
    if not standing.judged:
        rules.require_turn(state, standing)
        require_clean(workspace.git)
    return standing


def opened(workspace: Workspace, ref: Ref, here: bool) -> Maker:
    """Opens the stage if it is not open yet. `here` says that the runs will start on this machine."""
    with workspace.writing():
        state = workspace.state(ref.protocol)
        standing = runnable(workspace, state, ref)
        if standing.opening is None:
            if here:
                Launcher(standing.stage, workspace.study.root, {}).require_program()
            if changed := workspace.code_watch(state, standing.frozen).changed():
                warn(f"The gate will disclose `code-changed`: {listed(changed, 4)} differs from the freeze.")
            opening = Opening(
                **ref._asdict(), time=now(), commit=workspace.history.head, lock=standing.frozen.sha, seen=state.seen
            )
            workspace.record({layout.opening(ref): encode(opening)}, f"open {ref}")
            state = workspace.state(ref.protocol)
        return maker_of(workspace, state, state.stages[ref])


def maker_of(workspace: Workspace, state: State, standing: Standing) -> Maker:
    return Maker(workspace.git, standing, workspace.history.head, workspace.code_watch(state, standing.frozen))


def missing(maker: Maker) -> list[int]:
    return [
        run for run in range(maker.stage.plan.size) if run not in maker.standing.records and not maker.has_record(run)
    ]


def summary(maker: Maker, left: int) -> Runs:
    ref, size = maker.stage.ref, maker.stage.plan.size
    return Runs(
        **ref._asdict(),
        planned=size,
        recorded=size - left,
        made=len(maker.made),
        next=f"gate {'run' if left else 'check'} {ref}",
    )


def summary_so_far(maker: Maker) -> Runs:
    """Without a look at each run, which every job of a large array would repeat."""
    return summary(
        maker, max(0, maker.stage.plan.size - len(maker.standing.records) - len(maker.spool.names("records")))
    )


def open_stage(workspace: Workspace, text: str) -> Runs:
    maker = opened(workspace, workspace.ref(text), here=False)
    return summary(maker, len(missing(maker)))


def run(workspace: Workspace, text: str, jobs: int | None, keep_going: bool) -> Runs:
    maker = opened(workspace, workspace.ref(text), here=True)
    maker.spool.tickets.sweep()
    busy = maker.spool.under_way()
    due = [run for run in missing(maker) if run not in busy]
    maker.prepare()
    try:
        with progress(f"Running {maker.stage.ref}", len(due)) as advance:
            failures = run_many(maker.launcher, due, maker.make, jobs, keep_going, advance)
    finally:
        with workspace.writing():  # commits what the runs left
            pass
    require_made(maker, missing(maker), failures)
    return summary(maker, 0)


def run_only(workspace: Workspace, text: str, run: int) -> Runs:
    """Takes no write lock and moves no branch, so many can run side by side."""
    ref = workspace.ref(text)
    state = workspace.settled_state(ref.protocol)
    standing = runnable(workspace, state, ref)
    if not 0 <= run < standing.stage.plan.size:
        raise InvalidError(
            "usage",
            f"{ref} has no run {run}.",
            f"Its runs are 0 to {standing.stage.plan.size - 1}; see `gate plan {ref}`.",
        )
    if standing.opening is None:
        raise NotNowError("not-open", f"{ref} is not open.", f"Run `gate open {ref}` once, before the jobs start.")
    maker = maker_of(workspace, state, standing)
    maker.spool.tickets.sweep([run])
    failures = make_one(maker, run)
    require_made(maker, [] if maker.has_record(run) else [run], failures)
    return summary_so_far(maker)


def make_one(maker: Maker, run: int) -> list[Failure]:
    """For a process that is one job of an array."""
    maker.launcher.children.scheduled = True
    maker.prepare()
    return run_many(maker.launcher, [run], maker.make, jobs=1)


def require_made(maker: Maker, left: list[int], failures: list[Failure], options: str = "") -> None:
    """`options` are those with which to run the stage again."""
    if not left:
        return
    stage, told = maker.stage, "\n".join(failure.told(maker.launcher) for failure in failures[:3])
    tried = {*maker.standing.attempts, *(failure.run for failure in failures), left[0]}
    counts = {run: maker.failures(run) for run in left if run in tried}
    if used_up := [run for run, count in counts.items() if count >= stage.runner.attempts]:
        limit = counted(stage.runner.attempts, "attempt")
        raise NotNowError(
            "attempts-used-up",
            f"{told}\nRun {listed(used_up)} of {stage.ref} used up {limit}.".lstrip(),
            f"Run `gate check {stage.ref}`, which records the stage as inconclusive.",
        )
    if failures:
        raise NotNowError(
            "run-failed",
            f"{told}\n{stage.ref} still lacks {counted(len(left), 'record')}.",
            f"Mend the cause without changing a bound file, then run `gate run {stage.ref}{options}` again "
            f"({counted(stage.runner.attempts - max(counts.values()), 'attempt')} left; retries are disclosed). "
            f"If the runner itself is wrong: `gate withdraw {stage.ref.protocol} --reason ...`.",
        )
    raise NotNowError(
        "busy",
        f"Run {listed(left)} of {stage.ref} is in the hands of another process or a Slurm job.",
        "Wait for it to finish; `gate status` shows how far it is.",
    )
