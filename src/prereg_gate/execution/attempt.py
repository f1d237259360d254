"""One attempt at one run of an open stage, from its claim to its stamped record. Every way of running uses this."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..evidence import bindings, layout, rules
from ..evidence.models import TOOL, Attempt, Provenance, Record, decode, encode
from ..evidence.standing import Standing
from ..repo.bound import observe
from ..repo.clock import now
from ..repo.git import Git
from ..repo.worktree import CodeWatch
from .pool import Failure
from .process import Launcher, RunError
from .spool import Spool
from .tickets import Ticket


@dataclass
class Maker:
    git: Git
    standing: Standing
    commit: str
    watch: CodeWatch
    made: list[int] = field(default_factory=list)
    ticket: Ticket | None = None
    """Of the Slurm job that this process is."""

    def __post_init__(self) -> None:
        self.stage, self.spool = self.standing.stage, Spool(self.git, self.standing.stamp["opening"])
        self.launcher = Launcher(self.stage, self.git.study.root, self.standing.parameters)

    def prepare(self) -> None:
        """Bytecode caches are not bound, so those of bound modules are dropped and not trusted."""
        self.launcher.require_program()
        self.spool.logs.mkdir(parents=True, exist_ok=True)
        for folder in {path.rpartition("/")[0] for path in self.standing.frozen.lock.bindings if path.endswith(".py")}:
            for cache in Path(self.git.study.real(f"{folder or '.'}/__pycache__")).glob("*.pyc"):
                cache.unlink(missing_ok=True)

    def has_record(self, run: int) -> bool:
        path = layout.record(self.stage, run)
        return self.spool.path(path).exists() or (self.git.study.root / path).exists()

    def failures(self, run: int) -> int:
        """Counted afresh, because other processes try runs and collect them too."""
        outcomes = {}
        for folder in (self.spool.folder, self.git.study.root / f"gates/{self.stage.ref}"):
            with suppress(FileNotFoundError):
                for name in (name for name in os.listdir(folder / "attempts") if name.startswith(f"{run:04}-")):
                    with suppress(FileNotFoundError):
                        outcomes[name] = decode(Attempt, name, (folder / "attempts" / name).read_bytes()).outcome
        return sum(outcome == "failed" for outcome in outcomes.values())

    def is_due(self, run: int) -> bool:
        closers = (layout.gate(self.stage.ref), layout.withdrawal(self.stage.ref.protocol))
        closed = any((self.git.study.root / path).exists() for path in closers)
        promised = self.spool.tickets.of(run) != self.ticket
        return (
            not closed and not promised and not self.has_record(run) and self.failures(run) < self.stage.runner.attempts
        )

    def make(self, run: int) -> Failure | None:
        """Does nothing if the run is made, used up, or in the hands of another process or job."""
        with self.spool.claim(run) as ours:
            return self._attempt(run) if ours and self.is_due(run) else None

    def _attempt(self, run: int) -> Failure | None:
        name, began, changed = os.urandom(4).hex(), time.monotonic(), self.watch.changed()
        start = Attempt(
            id=name,
            run=run,
            opening=self.standing.stamp["opening"],
            time=now(),
            outcome="interrupted",
            reason="interrupted",
        )
        path, log = layout.attempt(self.stage.ref, run, name), self.spool.logs / f"{run:04}-{name}.log"

        def give_up(reason: str, outcome: str = "failed") -> None:
            self.spool.put(path, encode(start.model_copy(update={"outcome": outcome, "reason": reason})))

        self.spool.put(path, encode(start))
        try:
            metrics = self.launcher.execute(run, log)
        except RunError as error:
            give_up(error.reason, "interrupted" if error.interrupted else "failed")
            return Failure(run, error, log)
        self._recheck_bindings(give_up)
        provenance = Provenance(
            **self.standing.stamp,
            **self.stage.ref._asdict(),
            parameters=dict(self.launcher.parameters),
            tool=TOOL,
            commit=self.commit,
            attempt=name,
            time=start.time,
            seconds=round(time.monotonic() - began, 3),
            code_changed=sorted({*changed, *self.watch.changed()}),
        )
        factors = self.stage.plan[run]
        made = Record(factors=factors, seeds=self.stage.seeds_of(factors), metrics=metrics, provenance=provenance)
        self.spool.put(layout.record(self.stage, run), encode(made), durable=True)
        self.spool.path(path).unlink(missing_ok=True)
        self.made.append(run)
        return None

    def _recheck_bindings(self, give_up: Callable[[str], None]) -> None:
        seen = observe(self.git.study, self.standing.frozen, everything=True)
        if not seen.intact:
            give_up("a bound file changed during the run")
            seen.missing += seen.absent
            rules.refuse(list(bindings.violations(self.standing.frozen, seen, [self.stage.name])))
