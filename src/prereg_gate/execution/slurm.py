"""Calls Slurm's commands, to submit jobs and to ask about them. Nothing here needs `sacct`, which many sites lack."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..environment import CALLER_ENVIRONMENT
from ..errors import NotNowError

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


class UnreachableError(NotNowError):
    """Slurm gave no answer, so nothing is known of its jobs."""

    def __init__(
        self, message: str, remedy: str = "Run this on a login node of the cluster, once Slurm answers."
    ) -> None:
        super().__init__("slurm-unreachable", message, remedy)


class SubmissionError(Exception):
    """`sbatch` gave no job id. The job may exist all the same, if only the answer was lost."""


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


def cancel_pending(job_name: str) -> None:
    """Cancels the tasks of this job that have not started."""
    _ask("scancel", "--state=PENDING", f"--name={job_name}")


def notice(log: str) -> str | None:
    """Returns why Slurm is stopping a job, or None if it is not.

    Slurm writes that to the job's log before it signals any process, and tells the job in no other way.
    """
    match = _NOTICE.search(log)
    if not match:
        return None
    cause = match[1] or "cancelled"
    return f"interrupted by Slurm: {cause.lower()}"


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
