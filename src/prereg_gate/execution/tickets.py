"""Notes which runs are promised to a Slurm job. File locks may not reach across nodes, so this rests on renames alone.

A run's folder holds at most one ticket, `<job name>.<array index>.<state>`. It is issued before `sbatch` is called,
and Slurm is asked by the job's name, so no job id has to be noted. A job runs only if it can rename its ticket from
`queued` to `running`. So a job whose ticket was revoked runs nothing, and neither does one that is started again.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from . import slurm

QUEUED = "queued"
RUNNING = "running"
ENDED = "ended"


def names_in(folder: Path) -> list[str]:
    """Lists a folder that may not exist. Hidden names are left out, since they are still being written."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except FileNotFoundError:
        return []


@dataclass(frozen=True)
class Ticket:
    """The promise of one run to one task of a job array, as it was last seen. Its file holds the cluster's name."""

    folder: Path
    """The run's folder, which is named for its number."""
    job: str
    """The name of the job array."""
    index: int
    """The task's place in the array."""
    state: str = QUEUED

    @classmethod
    def at(cls, path: Path) -> Ticket:
        """Returns the ticket that a path stands for."""
        job, index, state = path.name.split(".")
        return cls(path.parent, job, int(index), state)

    @property
    def path(self) -> Path:
        """The ticket's file."""
        return self.folder / f"{self.job}.{self.index}.{self.state}"

    @property
    def run(self) -> int:
        """The run's number in the stage's plan."""
        return int(self.folder.name)

    @property
    def submission(self) -> str:
        """The start of the job's name, which the arrays of one `gate run` have in common."""
        return self.job.rpartition("-")[0]

    def log(self, logs: Path) -> Path:
        """Returns the file in `logs` to which Slurm writes the task's output."""
        return logs / f"{self.job}.{self.index}.log"

    def move_to(self, state: str) -> Ticket | None:
        """Gives the ticket another state, and returns it. Returns None if it was no longer there to move."""
        new_ticket = replace(self, state=state)
        try:
            self.path.rename(new_ticket.path)
        except FileNotFoundError:
            return None
        return new_ticket

    def revoke(self) -> None:
        """Frees the run. Does nothing if the ticket has moved on since it was seen."""
        self.path.unlink(missing_ok=True)
        with suppress(OSError):  # the folder is gone, or holds a newer ticket
            self.folder.rmdir()


class Survey(NamedTuple):
    """The tickets of a stage, sorted by what Slurm says of their jobs."""

    live: list[Ticket]
    """Their jobs are queued or running."""
    over: list[Ticket]
    """Their jobs ended, or never reached Slurm."""
    jobs: list[str]
    """The ids of the arrays that are still in the queue."""


class Tickets:
    """The tickets of one open stage, in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def of(self, run: int) -> Ticket | None:
        """Returns the run's ticket, if it has one."""
        folder = self.folder / str(run)
        names = names_in(folder)
        return Ticket.at(folder / names[0]) if names else None

    def held(self, runs: Container[int] | None = None) -> list[Ticket]:
        """Returns the tickets of these runs, or of all, in the order of the plan."""
        tickets = []
        for run in sorted(int(name) for name in names_in(self.folder) if name.isdigit()):
            if runs is not None and run not in runs:
                continue
            ticket = self.of(run)
            if ticket:
                tickets.append(ticket)
        return tickets

    def issue(self, run: int, job: str, index: int, cluster: str) -> Ticket | None:
        """Promises a run to a task. Returns None if the run has a ticket already.

        The ticket is made in a hidden folder, which is then renamed. A folder cannot be renamed onto one that is not
        empty, so of two commands that try at once only one succeeds.
        """
        draft = Ticket(self.folder / f".{job}.{index}", job, index)
        draft.folder.mkdir(parents=True)
        draft.path.write_text(cluster)
        try:
            folder = draft.folder.rename(self.folder / str(run))
        except OSError as error:
            draft.revoke()
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return None
            raise
        return replace(draft, folder=folder)

    def survey(self, runs: Container[int] | None = None) -> Survey:
        """Sorts the tickets of these runs, or of all, by whether their jobs are over."""
        try:
            return _survey(self.held(runs))
        except slurm.UnreachableError as error:
            # Taking no answer for the end of a job would let its run be made twice, or its stage be closed without it.
            raise slurm.UnreachableError(
                f"Runs were submitted to Slurm, and may still be under way. {error.message}",
                f"{error.remedy} If you know that those jobs are gone, delete {self.folder}.",
            ) from None

    def sweep(self, runs: Container[int] | None = None) -> None:
        """Frees the runs whose jobs are over."""
        for ticket in self.survey(runs).over:
            ticket.revoke()

    def call_off(self, submission: str) -> None:
        """Keeps the jobs of a submission that have not started from running anything."""
        queued = [ticket for ticket in self.held() if ticket.submission == submission and ticket.state == QUEUED]
        for ticket in queued:
            ticket.revoke()
        with suppress(slurm.UnreachableError):  # then they start, find no ticket, and end
            for job in {ticket.job for ticket in queued}:
                slurm.cancel_pending(job)


def _survey(tickets: list[Ticket]) -> Survey:
    """Asks Slurm only about jobs that have not reported back, so a finished stage can be judged without it."""
    unreported_jobs = {ticket.job for ticket in tickets if ticket.state != ENDED}
    tasks = slurm.live_tasks(unreported_jobs) if unreported_jobs else {}
    survey = Survey(live=[], over=[], jobs=sorted(set(tasks.values())))
    for ticket in tickets:
        in_queue = (ticket.job, ticket.index) in tasks or (ticket.job, None) in tasks
        if in_queue and ticket.state != ENDED:
            survey.live.append(ticket)
        else:
            survey.over.append(ticket)
    _require_same_cluster(ticket for ticket in survey.over if ticket.state != ENDED)
    return survey


def _require_same_cluster(tickets: Iterable[Ticket]) -> None:
    """Raises unless these tickets went to this cluster. Two may share a file system, and each knows only its jobs."""
    cluster_names = set()
    for ticket in tickets:
        with suppress(FileNotFoundError):  # the ticket has moved on since it was seen
            cluster_names.add(ticket.path.read_text())
    if not cluster_names:
        return
    other_clusters = cluster_names - {slurm.cluster().name}
    if other_clusters:
        raise slurm.UnreachableError(f"They went to another cluster, `{min(other_clusters)}`.")
