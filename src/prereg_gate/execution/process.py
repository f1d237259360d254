"""Starts and stops the processes of runs, and reads the metrics that they write."""

from __future__ import annotations

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InvalidError
from ..records.documents import parse_json
from . import groups

GRACE = 3.0  # seconds between asking a run to stop and killing it
ECHO = 0.3  # seconds in which a signal that reached a run may yet reach `gate`
BRIEF = 1.0  # seconds within which a run can succeed without a question to the scheduler
MAX_OUTPUT = 1_000_000  # bytes of metrics
MAX_DEPTH = 50  # levels of nesting in a run's metrics, so that every later reader can take the record
_LOG_END = 4000  # bytes at the end of a log in which its last lines are sought


class RunError(Exception):
    """A run left no usable record.

    `reason` is committed, so it holds none of the run's output; `detail` is only shown, and may. A run that was
    `interrupted` did not fail of itself, and uses no attempt.
    """

    def __init__(self, reason: str, detail: str = "", interrupted: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.detail = detail
        self.interrupted = interrupted


class Children:
    """The processes that are running, so that all can be stopped."""

    def __init__(self, notice: Callable[[], str | None]) -> None:
        self.running: set[subprocess.Popen[bytes]] = set()
        self.stopping = threading.Event()
        """Set once `gate` has been told to stop."""
        self.scheduled = False
        """Whether this may be a scheduler's job. A scheduler signals the run and `gate` together, in either order."""
        self.notice = notice
        """Returns the scheduler's reason for stopping the job, once it has given one."""

    def stop(self) -> None:
        """Asks every run to stop, and kills what is left after GRACE seconds or a second Ctrl-C."""
        self.stopping.set()
        processes = list(self.running)
        for process in processes:
            groups.ask_to_stop(process)
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            for process in processes:
                process.wait(GRACE)
        for process in processes:
            groups.kill(process)

    def run(
        self, words: list[str], folder: Path, environment: Mapping[str, str], log: Path, timeout: float | None
    ) -> None:
        """Runs a command to its end, with its output in `log`. Raises RunError unless it succeeds undisturbed."""
        began = time.monotonic()
        process = _start(words, folder, environment, log)
        timed_out = threading.Event()

        def expire() -> None:
            timed_out.set()
            groups.kill(process)

        timer = threading.Timer(timeout or 0, expire)
        self.running.add(process)
        if timeout:
            timer.start()
        if self.stopping.is_set():  # `stop` may have come just too early to see this process
            groups.kill(process)
        status = process.wait()
        timer.cancel()
        groups.end_leftovers(process)
        self.running.discard(process)

        self._raise_if_stopped(status, time.monotonic() - began)
        if status == 0:
            return
        if timed_out.is_set():
            raise RunError(f"timed out after {timeout:g} s")
        if status < 0:
            raise RunError(f"killed by signal {-status}")
        raise RunError(f"exit status {status}")

    def _raise_if_stopped(self, status: int, seconds: float) -> None:
        """Raises if the run was stopped from outside, even on status 0: it may have written a half-trained result."""
        signal_may_follow = self.scheduled or status in groups.STOPPED_STATUSES
        stopped = self.stopping.wait(ECHO if signal_may_follow else 0)
        # Thousands of brief runs in one allocation must not each put a question to the scheduler.
        is_worth_asking = self.scheduled or status != 0 or seconds > BRIEF
        reason = self.notice() if is_worth_asking else None
        if reason or stopped:
            raise RunError(reason or "interrupted", interrupted=True)


def _start(words: list[str], folder: Path, environment: Mapping[str, str], log: Path) -> subprocess.Popen[bytes]:
    """Starts a command in a group of its own, so that it can be signalled with all its children."""
    with log.open("wb", buffering=0) as output:
        try:
            return subprocess.Popen(
                words,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **groups.options_for_own_group(),
            )
        except OSError as error:
            raise RunError(f"could not start: {error.strerror}") from None


def read_metrics(output_file: Path, name: str) -> dict[str, Any]:
    """Returns the JSON object that a run wrote, or raises RunError. `name` is what people call the file."""
    if not output_file.is_file():
        raise RunError(f"wrote nothing to {name}")
    with output_file.open("rb") as file:
        data = file.read(MAX_OUTPUT + 1)
    # A record is committed for good, so a stray array would burden every clone.
    if len(data) > MAX_OUTPUT:
        advice = "Write large results to another file, such as one in a git-ignored folder, and only metrics here."
        raise RunError(f"wrote more than 1 MB to {name}", advice)
    try:
        metrics = parse_json(name.strip("`"), data.decode("utf-8-sig", "replace"))
        json.dumps(metrics, ensure_ascii=False).encode()  # half a surrogate pair parses, but cannot be stored
        depth = _depth(metrics)
    except InvalidError as error:
        raise RunError("did not write valid JSON", error.message) from None
    except (ValueError, RecursionError):
        raise RunError("did not write valid JSON") from None
    if not isinstance(metrics, dict) or depth > MAX_DEPTH:
        raise RunError("did not write one JSON object of metrics")
    return metrics


def _depth(document: object) -> int:
    """Counts the levels of objects and arrays in a JSON value."""
    members: Iterable[object]
    if isinstance(document, dict):
        members = document.values()
    elif isinstance(document, list):
        members = document
    else:
        return 0
    return 1 + max(map(_depth, members), default=0)


def last_lines(log: Path, count: int = 12) -> str:
    """Returns the last lines of a log, set off for a message. Returns "" if the log cannot be read."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_END))
            lines = file.read().decode(errors="replace").splitlines()
    except OSError:
        return ""
    return "\n".join(f"  | {line}" for line in lines[-count:])
