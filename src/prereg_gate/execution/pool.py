"""Makes many runs side by side on this machine. Each run is a process, and one thread waits for it."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..environment import cores
from ..errors import listed
from .launcher import Launcher
from .process import RunError, last_lines

_WAKING = 0.1  # seconds; on Windows, Ctrl-C does not end a wait, and is seen only between two


class Failure(NamedTuple):
    """A run that left no usable record: its number in the plan, the reason, and its log."""

    run: int
    error: RunError
    log: Path

    def describe(self, launcher: Launcher, name_log: bool = True) -> str:
        """Says which run failed and why, with the end of its log. `name_log=False` is for a log that is not kept."""
        lines = [f"{launcher.name_of(self.run)}: {self.error.reason}. {self.error.detail}".rstrip()]
        log_end = last_lines(self.log)
        if log_end:
            lines.append(log_end)
            if name_log:
                lines.append(f"  Its log: {self.log}")
        hidden = launcher.snapshots.visible.hidden_names(log_end)
        if hidden and not self.error.interrupted:
            lines.append(f"  It ran in a snapshot, which lacks these untracked or later files: {listed(hidden, 5)}.")
        return "\n".join(lines)


def run_many(
    launcher: Launcher,
    runs: Sequence[int],
    make_run: Callable[[int], Failure | None],
    jobs: int | None,
    keep_going: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> list[Failure]:
    """Calls `make_run` for each run, `jobs` at a time, and `advance` after each. Returns the failures, in order.

    After a failure no more runs start, unless `keep_going`: a broken runner should not use an attempt of every run.
    Those that have started finish.
    """
    waiting = iter(runs)  # shared by the threads, each of which takes the next run when it is free
    failures: list[Failure] = []
    errors: list[BaseException] = []

    def should_stop() -> bool:
        if errors or launcher.children.stopping.is_set():
            return True
        return bool(failures) and not keep_going

    def work() -> None:
        try:
            for run in waiting:
                if should_stop():
                    break
                failure = make_run(run)
                if failure:
                    failures.append(failure)
                advance()
        except BaseException as error:
            errors.append(error)

    _run_in_threads(work, count=min(jobs or cores(), len(runs)), on_interrupt=launcher.children.stop)
    if errors:
        raise errors[0]
    return sorted(failures, key=lambda failure: failure.run)


def run_unrecorded(
    launcher: Launcher, runs: Sequence[int], logs: Path, jobs: int | None, advance: Callable[[], None]
) -> tuple[dict[int, dict[str, Any]], list[Failure]]:
    """Makes runs that are no evidence, for rehearsals and reruns. Returns each run's metrics, and the failures."""
    metrics = {}

    def make_run(run: int) -> Failure | None:
        log = logs / f"{run:04}.log"
        try:
            metrics[run] = launcher.execute(run, log).metrics
        except RunError as error:
            return Failure(run, error, log)
        return None

    failures = run_many(launcher, runs, make_run, jobs, advance=advance)
    return dict(sorted(metrics.items())), failures


def _run_in_threads(work: Callable[[], None], count: int, on_interrupt: Callable[[], None]) -> None:
    """Calls `work` in `count` threads, and waits for them all.

    It waits after an interruption too, so that each thread can note what became of its run. It waits on events, since
    an interrupted `Thread.join` can leave a running thread marked as ended.
    """

    def work_and_report(finished: threading.Event) -> None:
        try:
            work()
        finally:
            finished.set()

    endings = [threading.Event() for _ in range(count)]
    with _signals_as_interrupts():
        for finished in endings:
            threading.Thread(target=work_and_report, args=(finished,), daemon=True).start()
        try:
            for finished in endings:
                while not finished.wait(_WAKING):
                    pass
        except KeyboardInterrupt:
            on_interrupt()
            for finished in endings:
                finished.wait()
            raise


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """Makes a closed terminal, Ctrl-Break or a scheduler's SIGTERM stop the runs as Ctrl-C does."""
    old_handlers = {}
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        # A signal that the caller ignores, as `nohup` does, stays ignored.
        if number is not None and signal.getsignal(number) != signal.SIG_IGN:
            old_handlers[number] = signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
