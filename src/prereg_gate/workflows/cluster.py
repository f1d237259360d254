"""`gate run --on slurm`: the submission, the waiting, and what each job does."""

from __future__ import annotations

import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import NotNowError, StoppedError, counted
from ..execution import slurm
from ..execution.arrays import Submission
from ..execution.attempt import Maker
from ..execution.pool import Failure
from ..execution.process import RunError
from ..execution.resources import load_resources
from ..execution.tickets import ENDED, RUNNING, Survey, Ticket, Tickets
from ..repo.commit import BusyError, alone
from ..repo.facts import Reach
from ..report.progress import progress, warn
from ..verifier.state import State
from .run import Runs, make_one, maker_of, opened, require_made, runnable, snapshots_for, summary, summary_so_far
from .workspace import Workspace

OUTAGE = 300  # seconds of silence from Slurm after which `gate` stops waiting
SETTLING = 60  # seconds that a job waits for a command that is committing


def _cluster() -> slurm.Cluster:
    if not shutil.which("sbatch"):
        remedy = "Run this on a login node, or leave out `--on slurm`."
        raise NotNowError("no-slurm", "`sbatch` is not on the PATH.", remedy)
    cluster = slurm.cluster()
    if not cluster.array_limit:
        raise NotNowError(
            "no-arrays", "This cluster allows no job arrays.", "Use `gate open`, and a `gate run --only N` in each job."
        )
    return cluster


def run_on_slurm(
    workspace: Workspace, text: str, settings: Path | None, options: Mapping[str, object], keep_going: bool, wait: bool
) -> Runs:
    """Submits the runs that are missing and not under way, in parts if Slurm has no room for them all."""
    ref = workspace.ref(text)
    runnable(workspace, workspace.settled_state(Reach(ref.protocol)), ref)
    resources = load_resources(settings or workspace.git.private / "slurm.toml", options)
    cluster = _cluster()
    with opened(workspace, ref, runs_here=False) as maker:
        maker.snapshots.require_content()
    with workspace.writing():
        maker.spool.tickets.sweep()
        submission = Submission(maker, maker.missing(), cluster, resources, keep_going)
        submission.submit(is_under_way=False)
    survey = maker.spool.tickets.survey()
    if submission.unsubmitted:
        _report_no_room(submission, survey, wait)
    if wait:
        _finish(workspace, maker, _wait(submission, survey))
    elif not survey.live and not submission.unsubmitted:
        _finish(workspace, maker, survey)
    left = len(maker.missing())
    if any(maker.spool.logs.glob("*.files")):
        warn(f"Files that the runs wrote are kept in {maker.spool.logs}/*.files")
    more = {"next": "gate status", "jobs": survey.jobs} if left else {}
    return summary(maker, left).model_copy(update={"submitted": submission.submitted, **more})


def _report_no_room(submission: Submission, survey: Survey, wait: bool) -> None:
    """Says that some runs were left over. Raises if nothing is under way, and waiting is not wanted or cannot help."""
    message = f"Slurm has no room yet for {counted(len(submission.unsubmitted), 'run')} ({submission.limit})."
    if not submission.submitted and not survey.live:
        # A limit of 0 is how a site closes an account, and then no room will ever appear.
        if not slurm.has_own_jobs():
            remedy = "You have no job in the queue. Choose another account, partition or QOS, or try again later."
            raise NotNowError("slurm-refused", message, remedy)
        if not wait:
            raise NotNowError("slurm-refused", message, "Leave out `--no-wait`, or try again when a job has ended.")
    if wait:
        warn(f"{message} This command submits them as room appears, so leave it running.")
    else:
        warn(f"{message} Give the same command again later, or leave out `--no-wait`.")


def _wait(submission: Submission, survey: Survey) -> Survey:
    """Waits until no job is left, and submits runs as room appears. The pauses grow, to be no burden on Slurm."""
    maker = submission.maker
    began = time.monotonic()
    left = len(survey.live) + len(submission.unsubmitted)
    try:
        with progress(f"Waiting for Slurm to run {maker.stage.ref}", left) as advance:
            while survey.live or submission.unsubmitted:
                survey = _next_survey(maker.spool.tickets, pause=min(30, 0.5 + (time.monotonic() - began) / 10))
                if submission.unsubmitted:
                    survey = _submit_more(submission, survey)
                left_now = len(survey.live) + len(submission.unsubmitted)
                for _ in range(left - left_now):
                    advance()
                left = left_now
    except KeyboardInterrupt:
        raise _stopped_waiting(submission, survey) from None
    return survey


def _submit_more(submission: Submission, survey: Survey) -> Survey:
    """Submits the runs for which there is room now, and returns the survey that then holds."""
    tickets = submission.maker.spool.tickets
    # A job that made its record has revoked its ticket, perhaps since the survey.
    is_any_lost = any(ticket.submission == submission.name and ticket.path.exists() for ticket in survey.over)
    # A broken runner should not use an attempt of every run, and `scancel` should end the whole submission.
    if is_any_lost and not submission.keep_going:
        submission.unsubmitted.clear()
        return survey
    submitted_before = submission.submitted
    # Without the write lock, another command could take a ticket that Slurm has yet to hear of for a lost job.
    with suppress(BusyError), alone(submission.maker.git):
        submission.submit(is_under_way=bool(survey.live))
    return _next_survey(tickets, pause=0) if submission.submitted > submitted_before else survey


def _stopped_waiting(submission: Submission, survey: Survey) -> StoppedError:
    message = "Stopped waiting."
    remedies = []
    if survey.jobs:
        message += " The jobs go on."
        remedies.append(f"Follow them with `gate status`, or stop them with `scancel {' '.join(survey.jobs)}`.")
    if submission.unsubmitted:
        message += f" Not submitted: {counted(len(submission.unsubmitted), 'run')}."
    remedies.append("The same command takes up the work again.")
    return StoppedError("interrupted", message, " ".join(remedies))


def _next_survey(tickets: Tickets, pause: float) -> Survey:
    """Asks Slurm after a pause, and again for a while if it does not answer."""
    deadline = time.monotonic() + OUTAGE
    while True:
        time.sleep(pause)
        try:
            return tickets.survey()
        except slurm.UnreachableError:
            if time.monotonic() > deadline:
                raise
            pause = min(30, 2 * pause)


def _finish(workspace: Workspace, maker: Maker, survey: Survey) -> None:
    """Commits the records, and raises if some are missing."""
    ref = maker.stage.ref
    with workspace.writing():  # commits what the jobs left
        left = maker.missing()
        if not left:
            return
        runnable(workspace, workspace.state(Reach(ref.protocol)), ref)  # what made the jobs refuse, if it still holds
    error = RunError("its Slurm job ended without a record")
    lost = [ticket for ticket in survey.over if ticket.run in left]
    failures = [Failure(ticket.run, error, ticket.log(maker.spool.logs)) for ticket in lost]
    require_made(maker, left, failures, " --on slurm")


def run_job(workspace: Workspace, text: str, path: Path, keep_going: bool) -> Runs:
    """One task of an array. Whatever happens, its ticket says afterwards that it is over."""
    ticket = Ticket.at(path).move_to(RUNNING)
    if ticket is None:
        raise NotNowError(
            "called-off", "This job was called off, or has started before. It runs nothing.", "See `gate status`."
        )
    try:
        maker = _maker_for(workspace, text, ticket)
        failures = make_one(maker, ticket.run)
        if not keep_going and any(not failure.error.interrupted for failure in failures):
            maker.spool.tickets.call_off(ticket.submission)
        require_made(maker, [] if maker.has_record(ticket.run) else [ticket.run], failures, " --on slurm")
        ticket.revoke()
        return summary_so_far(maker)
    finally:
        ticket.move_to(ENDED)


def _maker_for(workspace: Workspace, text: str, ticket: Ticket) -> Maker:
    """Makes all the checks of `gate run` again, since the job may start days after it was submitted."""
    ref = workspace.ref(text)
    state = _settled(workspace, ref.protocol)
    stage = runnable(workspace, state, ref)
    maker = maker_of(snapshots_for(workspace, state, stage), state, ref) if stage.opening else None
    if maker is None or maker.spool.tickets.of(ticket.run) != ticket:
        raise NotNowError(
            "not-open",
            f"The work tree no longer holds the opening of {ref} that this job was submitted for.",
            f"Go back to the branch that has it, then run `gate run {ref} --on slurm`.",
        )
    maker.ticket = ticket
    maker.launcher.children.notice = lambda: slurm.stop_reason(ticket.log(maker.spool.logs))
    return maker


def _settled(workspace: Workspace, protocol: str) -> State:
    """A job never finishes another command's commit: the write lock may not reach its node."""
    deadline = time.monotonic() + SETTLING
    while True:
        try:
            return workspace.settled_state(Reach(protocol), may_write=False)
        except BusyError:
            if time.monotonic() > deadline:
                raise
        time.sleep(1)
