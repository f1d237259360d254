"""Many runs side by side on this machine."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..protocol.factors import label
from .process import Launcher, RunError, last_lines


@dataclass(frozen=True)
class Failure:
    run: int
    error: RunError
    log: Path

    def told(self, launcher: Launcher) -> str:
        head = f"Run {self.run} ({label(launcher.stage.plan[self.run])}): {self.error.reason}. {self.error.detail}"
        lines = last_lines(self.log)
        return f"{head.rstrip()}\n{lines}\n  Its log: {self.log}" if lines else head.rstrip()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _stop_signals() -> Iterator[None]:
    """A closed terminal or a scheduler's SIGTERM stops the runs as Ctrl-C does."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, signal.default_int_handler) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_many(
    launcher: Launcher,
    runs: Sequence[int],
    one: Callable[[int], Failure | None],
    jobs: int | None,
    keep_going: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> list[Failure]:
    """After a failure no more runs start, unless `keep_going`. Those that have started finish."""
    waiting, failures, errors = iter(runs), list[Failure](), list[BaseException]()

    def work(finished: threading.Event) -> None:
        try:
            for run in waiting:
                if errors or launcher.children.stopping.is_set() or (failures and not keep_going):
                    break
                if failure := one(run):
                    failures.append(failure)
                advance()
        except BaseException as error:
            errors.append(error)
        finally:
            finished.set()

    workers = [threading.Event() for _ in range(min(jobs or cores(), len(runs)))]
    with _stop_signals():
        for finished in workers:
            threading.Thread(target=work, args=(finished,), daemon=True).start()
        try:
            for finished in workers:
                finished.wait()
        except KeyboardInterrupt:
            launcher.children.stop()
            for finished in workers:
                finished.wait()
            raise
    if errors:
        raise errors[0]
    return sorted(failures, key=lambda failure: failure.run)


def run_unrecorded(
    launcher: Launcher, runs: Sequence[int], logs: Path, jobs: int | None, advance: Callable[[], None]
) -> tuple[dict[int, dict[str, Any]], list[Failure]]:
    """The metrics of runs that are no evidence: rehearsals and reruns."""
    metrics = {}

    def one(run: int) -> Failure | None:
        try:
            metrics[run] = launcher.execute(run, logs / f"{run:04}.log")
        except RunError as error:
            return Failure(run, error, logs / f"{run:04}.log")
        return None

    failures = run_many(launcher, runs, one, jobs, advance=advance)
    return dict(sorted(metrics.items())), failures
