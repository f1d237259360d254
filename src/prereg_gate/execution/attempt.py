"""One attempt at one run of an open stage, from its claim to its stamped record. Every way of running uses this."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from itertools import count

from ..errors import ViolationError, listed
from ..evidence import kinds
from ..evidence.custody import Custody
from ..evidence.formats import decode, encode
from ..evidence.models import TOOL, Attempt, Provenance, Record, Violation
from ..evidence.stages import StageEvidence
from ..repo.bound import observe
from ..repo.clock import now
from ..repo.locks import has_system_locks
from ..repo.trees import WorkTree
from ..verifier.amendments import amend_command
from ..verifier.facts import BoundFiles
from ..verifier.refusals import refuse_violations
from ..verifier.rules.bound_files import accusations
from .launcher import Launcher
from .pool import Failure
from .process import RunError
from .snapshots import BoundEditError, Outcome, Snapshots
from .spool import Spool
from .tickets import Ticket, names_in


class Maker:
    """Makes the records of one open stage, and leaves them in its spool."""

    def __init__(self, snapshots: Snapshots, evidence: StageEvidence, custody: Custody, commit: str) -> None:
        self.git = snapshots.git
        self.snapshots = snapshots
        self.evidence = evidence
        self.stage = evidence.stage
        self.spool = Spool(self.git, evidence.stamp["opening"])
        self.launcher = Launcher(self.stage, snapshots, evidence.parameters)
        self.launcher.first_run = next(run for run in count() if run not in evidence.runs.inherited)
        self.made: list[int] = []
        self.ticket: Ticket | None = None
        """Of the Slurm job that this process is."""
        self._custody = custody
        self._commit = commit
        root = self.git.study.root
        self._work_tree = WorkTree(root)
        self._closers = [root / evidence.gate_path, root / kinds.WITHDRAWAL.path(self.stage.ref.protocol)]
        any_attempt = kinds.attempt_path(self.stage.ref, 0, "")
        self._attempt_folders = [self.spool.path(any_attempt).parent, (root / any_attempt).parent]

    def prepare(self) -> None:
        """Makes sure that a run can start, before any attempt is spent."""
        self.launcher.prepare()
        self.spool.logs.mkdir(parents=True, exist_ok=True)
        # Stops: planting bytecode beside code that git does not hold, which runs see in the work tree.
        places = list(self.snapshots.visible.code_places.values())
        places += [self.git.study.root / path for path in self.evidence.locked.lock.untracked if path.endswith(".py")]
        for folder in {place.parent for place in places}:
            for cache in folder.glob("__pycache__/*.pyc"):
                cache.unlink(missing_ok=True)

    def has_record(self, run: int) -> bool:
        """Whether a run has its record, committed or not."""
        if run in self.evidence.runs.inherited:
            return True
        path = kinds.record_path(self.stage, run)
        return self.spool.path(path).exists() or (self.git.study.root / path).exists()

    def missing(self) -> list[int]:
        """The runs that have no record yet."""
        unrecorded = (run for run in range(self.stage.plan.size) if run not in self.evidence.runs.records)
        return [run for run in unrecorded if not self.has_record(run)]

    def failures(self, run: int) -> int:
        """How often a run has failed. It is counted afresh, because other processes try runs and collect them too."""
        outcomes = {}
        for folder in self._attempt_folders:
            for name in names_in(folder):
                if kinds.run_number(name) == run:
                    with suppress(FileNotFoundError):
                        outcomes[name] = decode(kinds.ATTEMPT, name, (folder / name).read_bytes()).outcome
        return list(outcomes.values()).count("failed")

    def is_due(self, run: int) -> bool:
        """Whether this process may start a run now."""
        if any(path.exists() for path in self._closers):
            return False
        if self.spool.tickets.of(run) != self.ticket:
            return False
        # Stops: making a record a second time, or trying until a run comes out well.
        return not self.has_record(run) and self.failures(run) < self.stage.runner.attempts

    def make(self, run: int) -> Failure | None:
        """Makes one run. Does nothing if it is made, used up, or in the hands of another process or job."""
        # A Slurm job's ticket keeps others away. A marker would add nothing, and would outlast a job that is killed.
        is_ticket_enough = self.ticket is not None and not has_system_locks(self.spool.claims)
        with nullcontext(True) if is_ticket_enough else self.spool.claim(run) as is_ours:
            return self._attempt(run) if is_ours and self.is_due(run) else None

    def _attempt(self, run: int) -> Failure | None:
        began = time.monotonic()
        # Stops: killing a run that looks bad. The start is on disk first, and only a record replaces it.
        start = Attempt(
            format=kinds.ATTEMPT.format,
            id=os.urandom(4).hex(),
            run=run,
            opening=self.evidence.stamp["opening"],
            time=now(),
            outcome="interrupted",
            reason="interrupted",
        )
        self._note(start)
        log = self.spool.logs / f"{run:04}-{start.id}.log"
        try:
            outcome = self.launcher.execute(run, log)
        except BoundEditError as error:
            raise self._edit_in_snapshot(start, error.paths) from None
        except RunError as error:
            ending = "interrupted" if error.interrupted else "failed"
            self._note(start.model_copy(update={"outcome": ending, "reason": error.reason}))
            return Failure(run, error, log)
        self._require_bound_files(start)

        record = self._record(start, outcome, time.monotonic() - began)
        self.spool.put(kinds.record_path(self.stage, run), encode(record), durable=True)
        self.spool.path(kinds.attempt_path(self.stage.ref, run, start.id)).unlink(missing_ok=True)
        self.made.append(run)
        return None

    def _note(self, attempt: Attempt) -> None:
        self.spool.put(kinds.attempt_path(self.stage.ref, attempt.run, attempt.id), encode(attempt))

    def _require_bound_files(self, start: Attempt) -> None:
        """Stops: editing a bound file once `gate` has looked. Runs read bound data in the work tree itself."""
        bound = observe(self._work_tree.afresh(), self.evidence.locked, everything=True)
        if not bound.intact:
            refuse_violations(self._fail_for_edit(start, bound._replace(missing=[*bound.missing, *bound.absent])))
            raise AssertionError("every change of a bound file is a violation")

    def _edit_in_snapshot(self, start: Attempt, paths: Sequence[str]) -> ViolationError:
        """The work tree is as it was, so there is nothing to restore or to own up to."""
        code = self._fail_for_edit(start, BoundFiles(changed=paths))[0].code
        message = f"{self.launcher.name_of(start.run)} edited bound files in its snapshot: {listed(paths)}."
        remedy = (
            "That used an attempt, and your own files are unchanged. To have runs write elsewhere, "
            f"`{amend_command(self.stage.ref.protocol)}` drafts a successor that keeps the records."
        )
        return ViolationError(code, message, remedy)

    def _fail_for_edit(self, start: Attempt, bound: BoundFiles) -> list[Violation]:
        """Notes that an attempt has failed, and returns what the verifier makes of the changed files."""
        self._note(start.model_copy(update={"outcome": "failed", "reason": "a bound file changed during the run"}))
        breaches = accusations(self.evidence.locked, bound, [self.stage.name], self._custody)
        return [breach.as_violation() for breach in breaches]

    def _record(self, start: Attempt, outcome: Outcome, seconds: float) -> Record:
        provenance = Provenance(
            format=kinds.RECORD.format,
            **self.evidence.stamp,
            **self.stage.ref._asdict(),
            parameters=dict(self.launcher.parameters),
            tool=TOOL,
            commit=self._commit,
            attempt=start.id,
            time=start.time,
            seconds=round(seconds, 3),
            code_changed=outcome.code_changed,
            visible=outcome.visible,
            software=outcome.software,
        )
        factors = self.stage.plan[start.run]
        seeds = self.stage.seeds_of(factors)
        return Record(factors=factors, seeds=seeds, metrics=outcome.metrics, provenance=provenance)
