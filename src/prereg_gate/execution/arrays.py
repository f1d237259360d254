"""Submits runs as Slurm job arrays. Each task of an array is a `gate run` of one run, which its ticket names."""

from __future__ import annotations

import os
import shlex
import sys
from collections import deque
from collections.abc import Iterable

from ..environment import CALLER_ENVIRONMENT
from ..errors import NotNowError, counted
from . import slurm
from .attempt import Maker
from .resources import Resources
from .tickets import QUEUED, Ticket

# This very installation, whatever a node's PATH holds. With -P, no file of the study can stand in for a module of ours.
_GATE = (sys.executable, "-P", "-c", "from prereg_gate.cli import main; main()")


class Submission:
    """The job arrays that one `gate run --on slurm` submits.

    Slurm counts each task against a limit such as MaxSubmitJobs, and refuses a whole array that does not fit. The
    limit may be that of a user, an account, a partition or a QOS, and others may share it. So the room is not worked
    out but found by trying: an array that is refused is halved.
    """

    def __init__(
        self, maker: Maker, runs: Iterable[int], cluster: slurm.Cluster, resources: Resources, keep_going: bool
    ) -> None:
        self.maker = maker
        self.cluster = cluster
        self.resources = resources
        self.keep_going = keep_going
        self.name = f"gate-{os.urandom(5).hex()}"
        """What the job names of its arrays start with."""
        self.arrays: list[str] = []
        """The ids of the arrays that Slurm has taken."""
        self.submitted = 0
        """The number of runs in those arrays."""
        self.unsubmitted = deque(runs)
        """The runs that Slurm has not taken yet."""
        self.limit = ""
        """The reason code of the limit that last kept an array out."""
        self._array_size = cluster.array_limit

    def submit(self, is_under_way: bool) -> None:
        """Submits as many runs as Slurm has room for. `is_under_way` says whether earlier jobs are still live."""
        was_refused = False
        while tickets := self._issue_tickets():
            try:
                self._submit_array(tickets)
            except slurm.NoRoomError as error:
                self.limit = str(error)
                self._take_back(tickets)
                # Under `jobs` the arrays take turns, so a smaller one would hold back the runs that follow it.
                smallest = (self.resources.jobs or 1) if is_under_way else 1
                if len(tickets) <= smallest:
                    return
                self._array_size = max(smallest, len(tickets) // 2)
                was_refused = True
                continue
            is_under_way = True
            if not was_refused:
                self._array_size *= 2
            self._array_size = min(max(self._array_size, self.resources.jobs or 1), self.cluster.array_limit)

    def _issue_tickets(self) -> list[Ticket]:
        """Takes unsubmitted runs until one array is full, and gives a ticket to each that is due."""
        job_name = f"{self.name}-{len(self.arrays)}"
        spool = self.maker.spool
        tickets: list[Ticket] = []
        while self.unsubmitted and len(tickets) < self._array_size:
            run = self.unsubmitted.popleft()
            with spool.claim(run, patience=0) as claimed:
                if not claimed or not self.maker.is_due(run):
                    continue
                ticket = spool.tickets.issue(run, job_name, len(tickets), self.cluster.name)
            if ticket:
                tickets.append(ticket)
        return tickets

    def _take_back(self, tickets: list[Ticket]) -> None:
        """Frees the runs of an array that Slurm did not take. If its job exists all the same, it now runs nothing."""
        for ticket in reversed(tickets):
            ticket.revoke()
            self.unsubmitted.appendleft(ticket.run)

    def _submit_array(self, tickets: list[Ticket]) -> None:
        self.maker.spool.logs.mkdir(parents=True, exist_ok=True)
        try:
            array_id = slurm.submit(self._script(tickets), self._options(tickets), self._environment())
        except slurm.SubmissionError as error:
            self._take_back(tickets)
            raise NotNowError(
                "slurm-refused",
                f"Slurm took {counted(self.submitted, 'run')}, then said: {error}",
                "Change the resources, or try again later. The same command then submits the rest.",
            ) from None
        self.arrays.append(array_id)
        self.submitted += len(tickets)

    def _environment(self) -> dict[str, str]:
        """Returns the caller's environment, less the variables of sbatch that no option can overrule."""
        unwanted = {"SBATCH_WAIT", "SBATCH_CLUSTERS"}
        if self.resources.gpus == 0:  # which is asked for by leaving the option out
            unwanted.add("SBATCH_GPUS_PER_NODE")
        return {name: value for name, value in CALLER_ENVIRONMENT.items() if name not in unwanted}

    def _options(self, tickets: list[Ticket]) -> list[str]:
        """Returns the command line of sbatch, which overrules its variables. Of two like options, the later wins."""
        job_name = tickets[0].job
        at_once = self.resources.jobs
        indices = f"0-{len(tickets) - 1}"
        if at_once:
            indices += f"%{at_once}"
        logs = str(self.maker.spool.logs).replace("%", "%%")
        log = f"{logs}/{job_name}.%a.log"  # as `Ticket.log` names it
        options = [
            "--nodes=1",
            "--open-mode=append",  # a job that is started again must not wipe its first log
            *self.resources.sbatch_options(),
            f"--job-name={job_name}",
            f"--array={indices}",
            f"--chdir={self.maker.git.study.root}",
            f"--output={log}",
            f"--error={log}",
            "--export=ALL",
            "--no-requeue",  # a second try must be asked for, so that it is counted
        ]
        if at_once and self.arrays:
            # Slurm limits the tasks at a time for each array alone, so under such a limit the arrays take turns.
            options.append(f"--dependency=afterany:{self.arrays[-1]}")
        return options

    def _script(self, tickets: list[Ticket]) -> str:
        """Returns the batch script, in which each task looks up its run and hands that run's ticket to `gate`."""
        words = [*_GATE, "run", str(self.maker.stage.ref)]
        if self.keep_going:
            words.append("--keep-going")
        runs = " ".join(str(ticket.run) for ticket in tickets)
        folder = shlex.quote(str(self.maker.spool.tickets.folder))
        ticket_path = f"{folder}/$gate_run/{tickets[0].job}.$SLURM_ARRAY_TASK_ID.{QUEUED}"
        # With `exec`, the job lasts until `gate` has dealt with a signal, not only until the shell has died of it.
        return (
            "#!/bin/bash\n"
            f"gate_runs=({runs})\n"
            "gate_run=${gate_runs[$SLURM_ARRAY_TASK_ID]}\n"
            f"exec {shlex.join(words)} --ticket {ticket_path}\n"
        )
