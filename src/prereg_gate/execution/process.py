"""Makes one run as a process, and reads its metrics. Stages, rehearsals and reruns all go through `Launcher.execute`.

A run reads its factors, seeds and parameters from the JSON file that GATE_INPUT names, and writes one JSON object of
metrics to the file that GATE_OUTPUT names.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ..environment import CALLER_ENVIRONMENT
from ..errors import InvalidError, NotNowError
from ..protocol.paths import command
from ..protocol.stage import Stage
from ..records.cells import ABSENT, CellError, to_value
from ..records.documents import parse_json
from ..records.objects import lookup
from ..records.schema import Schema, replacing_unknown

GRACE = 3.0  # seconds between asking a run to stop and killing it
ECHO = 0.3  # seconds in which a signal that reached a run may yet reach `gate`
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

    def __init__(self) -> None:
        self.running: set[subprocess.Popen[bytes]] = set()
        self.stopping = threading.Event()
        """Set once `gate` has been told to stop."""
        self.scheduled = False
        """Whether this may be a scheduler's job. A scheduler signals the run and `gate` together, in either order."""
        self.notice: Callable[[], str | None] = lambda: None
        """Returns the scheduler's reason for stopping the job, once it has given one."""

    def stop(self) -> None:
        """Asks every run to stop, and kills what is left after GRACE seconds or a second Ctrl-C."""
        self.stopping.set()
        processes = list(self.running)
        for process in processes:
            _signal_group(process, kill=False)
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            for process in processes:
                process.wait(GRACE)
        for process in processes:
            _signal_group(process, kill=True)

    def run(
        self, words: list[str], folder: Path, environment: Mapping[str, str], log: Path, timeout: float | None
    ) -> None:
        """Runs a command to its end, with its output in `log`. Raises RunError unless it succeeds undisturbed."""
        process = _start(words, folder, environment, log)
        timed_out = threading.Event()

        def expire() -> None:
            timed_out.set()
            _signal_group(process, kill=True)

        timer = threading.Timer(timeout or 0, expire)
        self.running.add(process)
        if timeout:
            timer.start()
        if self.stopping.is_set():  # `stop` may have come just too early to see this process
            _signal_group(process, kill=True)
        status = process.wait()
        timer.cancel()
        self.running.discard(process)

        self._raise_if_stopped(status)
        if status == 0:
            return
        if timed_out.is_set():
            raise RunError(f"timed out after {timeout:g} s")
        if status < 0:
            raise RunError(f"killed by signal {-status}")
        raise RunError(f"exit status {status}")

    def _raise_if_stopped(self, status: int) -> None:
        """Raises if the run was stopped from outside, even on status 0: it may have written a half-trained result."""
        signal_may_follow = self.scheduled or status in (-signal.SIGTERM, 128 + signal.SIGTERM)
        stopped = self.stopping.wait(ECHO if signal_may_follow else 0)
        reason = self.notice()
        if reason or stopped:
            raise RunError(reason or "interrupted", interrupted=True)


def _start(words: list[str], folder: Path, environment: Mapping[str, str], log: Path) -> subprocess.Popen[bytes]:
    """Starts a command in a session of its own, so that it can be signalled with all its children."""
    with log.open("wb") as output:
        try:
            return subprocess.Popen(
                words,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise RunError(f"could not start: {error.strerror}") from None


def _signal_group(process: subprocess.Popen[bytes], kill: bool) -> None:
    """Sends SIGKILL, or else SIGTERM, to a run and its own children."""
    with suppress(OSError):  # they have ended already
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL if kill else signal.SIGTERM)
        else:
            process.kill()


class Launcher:
    """Starts the runs of a stage in a folder. A run is named by its number in the stage's plan."""

    def __init__(self, stage: Stage, folder: Path, parameters: Mapping[str, Any]) -> None:
        self.stage = stage
        self.folder = folder
        self.parameters = parameters
        self.children = Children()

    @cached_property
    def schema(self) -> Schema | None:
        """The stage's `record_schema`, if it has one."""
        return None if self.stage.schema is None else Schema(self.stage.schema)

    def words(self, run: int) -> list[str]:
        """Returns the run's command line, with its placeholders filled in."""
        return command(self.stage.runner.command, {**self.stage.plan[run], "python": sys.executable})

    def require_program(self) -> None:
        """Refuses a program that is not installed, before it can cost an attempt."""
        program = self.words(0)[0]
        location = self.folder / program if "/" in program else program
        if not shutil.which(location, path=CALLER_ENVIRONMENT.get("PATH")):
            raise NotNowError(
                "no-program", f"`{program}` is not there, or not executable.", "Install it, or put it on the PATH."
            )

    def execute(self, run: int, log: Path) -> dict[str, Any]:
        """Makes the run and returns its metrics, or raises RunError. Its input and output are files beside `log`."""
        factors = self.stage.plan[run]
        request = {
            **self.stage.ref._asdict(),
            "factors": factors,
            "seeds": self.stage.seeds_of(factors),
            "parameters": self.parameters,
        }
        input_file = log.with_suffix(".input.json")
        output_file = log.with_suffix(".output.json")
        environment = {**CALLER_ENVIRONMENT, "GATE_INPUT": str(input_file), "GATE_OUTPUT": str(output_file)}
        input_file.write_text(json.dumps(request))
        try:
            self.children.run(self.words(run), self.folder, environment, log, self.stage.runner.timeout)
            metrics = _read_metrics(output_file)
        finally:
            input_file.unlink(missing_ok=True)
            with suppress(OSError):
                output_file.unlink()
        # A record can never be replaced. One that cannot be judged must fail now, while the run can be tried again.
        self._require_needed_metrics(run, metrics)
        self._require_schema(metrics)
        return dict(replacing_unknown(metrics, None))

    def _require_needed_metrics(self, run: int, metrics: dict[str, Any]) -> None:
        """Raises RunError unless each metric that the rules read from this run has a usable value."""
        factors = self.stage.plan[run]
        for name, need in self.stage.rules.needs.items():
            cell = lookup(metrics, name)
            if type(cell) is float and not need.truth:  # the usual case, which needs no closer look
                continue
            if cell is ABSENT and not need.applies(factors):
                continue
            try:
                to_value([cell], need)
            except CellError as error:
                fault = "left out" if cell is ABSENT else "gave an unusable value for"
                raise RunError(f"{fault} the metric `{name}`", f"`{name}` {error.problem}. {error.remedy}") from None

    def _require_schema(self, metrics: dict[str, Any]) -> None:
        problem = self.schema.problem(metrics) if self.schema else None
        if problem:
            raise RunError("did not meet `record_schema`", problem)


def _read_metrics(output_file: Path) -> dict[str, Any]:
    """Returns the JSON object that a run wrote, or raises RunError."""
    if not output_file.is_file():
        raise RunError("wrote nothing to GATE_OUTPUT")
    try:
        metrics = parse_json("GATE_OUTPUT", output_file.read_bytes().decode("utf-8-sig", "replace"))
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
