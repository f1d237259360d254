"""Calls Slurm's commands, to submit jobs and to ask about them. Nothing here needs `sacct`, which many sites lack."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..environment import CALLER_ENVIRONMENT
from ..errors import NotNowError
from .process import last_lines

PATIENCE = 90  # seconds to wait for the answer to a question
# Any other state counts as under way, so one that a later Slurm adds cannot make a run start twice.
_FINAL_STATES = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_NOTICE = re.compile(r"\*\*\* JOB \S+ ON \S+ CANCELLED AT \S+(?: DUE TO (TIME LIMIT|PREEMPTION|NODE FAILURE))?")
# Slurm's reason codes for the limits on submitted jobs, such as AssocMaxSubmitJobLimit and QOSGrpSubmitJobsLimit.
# sbatch exits 1 for every refusal, so the code that it prints is the only sign of which limit was met.
_SUBMIT_LIMIT = re.compile(r"\b\w*(?:Max|Grp)SubmitJob\w*")


class UnreachableError(NotNowError):
    """Slurm gave no answer, so nothing is known of its jobs."""

    def __init__(
        self, message: str, remedy: str = "Run this on a login node of the cluster, once Slurm answers."
    ) -> None:
        super().__init__("slurm-unreachable", message, remedy)


class SubmissionError(Exception):
    """`sbatch` gave no job id. The job may exist all the same, if only the answer was lost."""


class NoRoomError(Exception):
    """A limit on submitted jobs made Slurm refuse a whole array. Holds the limit's reason code."""


class Cluster(NamedTuple):
    """A cluster's name, and the most tasks that it allows in one job array."""

    name: str
    array_limit: int


def cluster() -> Cluster:
    """Asks the cluster for its name and its limit."""
    settings = _ask("scontrol", "show", "config")
    name = re.search(r"^ClusterName\s*=\s*(\S+)", settings, re.MULTILINE)
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|\bmax_array_tasks=)(\d+)", settings, re.MULTILINE)
    if not name or not limits:
        raise UnreachableError("`scontrol show config` gave no ClusterName or no MaxArraySize.")
    return Cluster(name[1], min(int(limit) for limit in limits))


def submit(script: str, options: Sequence[str], environment: Mapping[str, str]) -> str:
    """Submits a batch script, and returns the job's id. The job inherits `environment`.

    There is no time limit, since sbatch itself waits and tries again while the controller is busy.
    """
    try:
        answer = subprocess.run(
            ["sbatch", "--parsable", *options],
            input=script,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise SubmissionError(f"`sbatch` could not start: {error.strerror}.") from None
    # The answer is "<id>" or "<id>;<cluster>". A site's wrapper may print other lines around it.
    job_id = re.search(r"^(\d+)(;\S+)?$", answer.stdout, re.MULTILINE)
    limit = _SUBMIT_LIMIT.search(answer.stderr)
    if answer.returncode and limit:
        raise NoRoomError(limit[0])
    if answer.returncode or not job_id:
        raise SubmissionError(answer.stderr.strip() or answer.stdout.strip())
    return job_id[1]


def live_tasks(job_names: Iterable[str]) -> dict[tuple[str, int | None], str]:
    """Returns the array's id for each task that is not over, by its job name and index.

    The index None stands for every index: Slurm gives it for an array that it has not split into tasks.
    """
    options = ("--all", "--array", "--noheader", "--states=all", "--format=%j|%K|%T|%F")
    listing = _ask("squeue", *options, f"--name={','.join(job_names)}")
    tasks = {}
    for line in listing.splitlines():
        columns = line.strip().split("|")
        if len(columns) != 4:
            continue
        job_name, index, state, array_id = columns
        if state not in _FINAL_STATES:
            task = (job_name, int(index) if index.isdigit() else None)
            tasks[task] = array_id
    return tasks


def has_own_jobs() -> bool:
    """Whether this user has any job in the queue."""
    return bool(_ask("squeue", "--all", "--me", "--noheader", "--format=%i").strip())


def cancel_pending(job_name: str) -> None:
    """Cancels the tasks of this job that have not started."""
    _ask("scancel", "--state=PENDING", f"--name={job_name}")


def stop_reason(job_log: Path | None = None) -> str | None:
    """Returns why Slurm is stopping the job that this process is in. Returns None if it is not, or there is no job.

    Slurm writes that to the job's log before it signals the batch script.
    """
    notice = _NOTICE.search(last_lines(job_log, 50)) if job_log else None
    if notice:
        cause = notice[1] or "cancelled"
        return f"interrupted by Slurm: {cause.lower()}"
    return "interrupted by Slurm: preemption" if _is_preempted() else None


def _is_preempted() -> bool:
    """Whether the job that this process is in has been chosen for preemption.

    Under a GraceTime (slurm.conf(5)), Slurm at first signals only the steps that `srun` started, and writes nothing to
    the job's log. The run then seems to fail, or to finish early, and only the controller can say why.
    """
    job_id = CALLER_ENVIRONMENT.get("SLURM_JOB_ID")
    if not job_id:
        return False
    try:
        listing = _ask("squeue", "--noheader", "--states=all", f"--jobs={job_id}", "--Format=JobID,PreemptTime")
    except UnreachableError:
        return False
    for line in listing.splitlines():
        # One task has the id of the whole array, and for that id all the tasks are listed.
        listed_id, _, preempt_time = line.strip().partition(" ")
        if listed_id == job_id:
            return any(character.isdigit() for character in preempt_time)  # it is "N/A" until then
    return False


def _ask(*words: str) -> str:
    """Runs one of Slurm's commands, and returns its output or raises UnreachableError."""
    # The user's own defaults for these commands could hide a job.
    environment = {
        name: value for name, value in CALLER_ENVIRONMENT.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    program = words[0]
    try:
        answer = subprocess.run(
            words, env=environment, capture_output=True, text=True, errors="replace", timeout=PATIENCE
        )
    except OSError as error:
        raise UnreachableError(f"`{program}` could not start: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise UnreachableError(f"`{program}` gave no answer in {PATIENCE} s.") from None
    if answer.returncode:
        raise UnreachableError(f"`{program}` failed: {answer.stderr.strip().rstrip('.')}.")
    return answer.stdout
