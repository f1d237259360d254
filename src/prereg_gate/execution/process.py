"""One run as a process. Stages, rehearsals and reruns all go through `execute`."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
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


class RunError(Exception):
    """A run left no usable record. `reason` is committed, so it holds none of the run's output; `detail` may."""

    def __init__(self, reason: str, detail: str = "", interrupted: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.detail, self.interrupted = reason, detail, interrupted


def _signal(process: subprocess.Popen[bytes], kill: bool) -> None:
    """Reaches the run's own children too."""
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL if kill else signal.SIGTERM)
        else:
            process.kill()


@dataclass
class Children:
    """The processes that are running, so that all can be stopped."""

    stopping: threading.Event = field(default_factory=threading.Event)
    running: set[subprocess.Popen[bytes]] = field(default_factory=set)
    scheduled: bool = False
    """Whether this may be a scheduler's job. A scheduler signals the run and `gate` together, in either order."""
    notice: Callable[[], str | None] = lambda: None
    """The scheduler's reason for stopping the job, once it has given one."""

    def stop(self) -> None:
        self.stopping.set()
        processes = list(self.running)
        for process in processes:
            _signal(process, kill=False)
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            for process in processes:
                process.wait(GRACE)
        for process in processes:
            _signal(process, kill=True)

    def run(
        self, words: list[str], folder: Path, environment: Mapping[str, str], log: Path, timeout: float | None
    ) -> None:
        with log.open("wb") as output:
            try:
                process = subprocess.Popen(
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
        late = threading.Event()

        def expire() -> None:
            late.set()
            _signal(process, kill=True)

        timer = threading.Timer(timeout or 0, expire)
        self.running.add(process)
        if timeout:
            timer.start()
        if self.stopping.is_set():
            _signal(process, kill=True)
        status = process.wait()
        timer.cancel()
        self.running.discard(process)
        self._raise_if_stopped(status)
        if status:
            ending = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
            raise RunError(f"timed out after {timeout:g} s" if late.is_set() else ending)

    def _raise_if_stopped(self, status: int) -> None:
        """Even on status 0: a run that is told to stop may write a half-trained result."""
        doubtful = self.scheduled or status in (-signal.SIGTERM, 128 + signal.SIGTERM)
        stopped = self.stopping.wait(ECHO if doubtful else 0)
        if (reason := self.notice()) or stopped:
            raise RunError(reason or "interrupted", interrupted=True)


@dataclass
class Launcher:
    """Starts the runs of a stage in a folder."""

    stage: Stage
    folder: Path
    parameters: Mapping[str, Any]
    children: Children = field(default_factory=Children)

    def words(self, run: int) -> list[str]:
        return command(self.stage.runner.command, {**self.stage.plan[run], "python": sys.executable})

    def require_program(self) -> None:
        """A program that is not installed should cost no attempt."""
        program = self.words(0)[0]
        if not shutil.which(self.folder / program if "/" in program else program, path=CALLER_ENVIRONMENT.get("PATH")):
            raise NotNowError(
                "no-program", f"`{program}` is not there, or not executable.", "Install it, or put it on the PATH."
            )

    @cached_property
    def schema(self) -> Schema | None:
        return None if self.stage.schema is None else Schema(self.stage.schema)

    def execute(self, run: int, log: Path) -> dict[str, Any]:
        """The run's metrics, or a RunError. Its input and output are files beside `log`."""
        factors, (source, target) = (
            self.stage.plan[run],
            (log.with_suffix(".input.json"), log.with_suffix(".output.json")),
        )
        request = {
            **self.stage.ref._asdict(),
            "factors": factors,
            "seeds": self.stage.seeds_of(factors),
            "parameters": self.parameters,
        }
        source.write_text(json.dumps(request))
        try:
            environment = {**CALLER_ENVIRONMENT, "GATE_INPUT": str(source), "GATE_OUTPUT": str(target)}
            self.children.run(self.words(run), self.folder, environment, log, self.stage.runner.timeout)
            return self._metrics(run, target)
        finally:
            source.unlink(missing_ok=True)
            with suppress(OSError):
                target.unlink()

    def _metrics(self, run: int, target: Path) -> dict[str, Any]:
        if not target.is_file():
            raise RunError("wrote nothing to GATE_OUTPUT")
        try:
            metrics = parse_json("GATE_OUTPUT", target.read_bytes().decode("utf-8-sig", "replace"))
            json.dumps(metrics, ensure_ascii=False).encode()
            if not isinstance(metrics, dict) or _depth(metrics) > 50:
                raise RunError("did not write one JSON object of metrics")
        except (InvalidError, ValueError, RecursionError) as error:
            raise RunError("did not write valid JSON", getattr(error, "message", "")) from None
        factors = self.stage.plan[run]
        for name, need in self.stage.rules.needs.items():
            cell = lookup(metrics, name)
            try:
                if not (type(cell) is float and not need.truth) and (cell is not ABSENT or need.applies(factors)):
                    to_value([cell], need)
            except CellError as error:
                what = "left out" if cell is ABSENT else "gave an unusable value for"
                raise RunError(f"{what} the metric `{name}`", f"`{name}` {error.problem}. {error.remedy}") from None
        if self.schema and (problem := self.schema.problem(metrics)):
            raise RunError("did not meet `record_schema`", problem)
        return dict(replacing_unknown(metrics, None))


def _depth(document: Any) -> int:
    items = document.values() if isinstance(document, dict) else document if isinstance(document, list) else None
    return 0 if items is None else 1 + max(map(_depth, items), default=0)


def last_lines(log: Path, count: int = 12) -> str:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4000))
        return "\n".join(f"  | {line}" for line in file.read().decode(errors="replace").splitlines()[-count:])
    return ""
