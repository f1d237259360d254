"""Turns a run of a stage into a job, and sees that its metrics can be judged.

A run reads its factors, seeds and parameters from the JSON file that GATE_INPUT names, or from its command line. It
writes one JSON object of metrics to the file that GATE_OUTPUT names, or to the stage's `output`.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import InvalidError
from ..language.nodes import RuleError
from ..protocol.factors import label
from ..protocol.paths import clean, command
from ..protocol.stage import Stage
from ..records.cells import ABSENT, CellError, to_value
from ..records.objects import lookup
from ..records.schema import Schema, replacing_unknown
from .process import RunError
from .snapshots import Job, Outcome, Snapshots, input_and_output


def as_word(value: Any) -> str:
    """Writes a value for a command line: text as it is, and anything else as JSON, which Hydra reads too."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class Launcher:
    """Starts the runs of a stage in snapshots. A run is named by its number in the stage's plan."""

    def __init__(self, stage: Stage, snapshots: Snapshots, parameters: Mapping[str, Any]) -> None:
        self.stage = stage
        self.snapshots = snapshots
        self.parameters = parameters
        self.children = snapshots.children
        self.first_run = 0
        """The one whose record notes the software."""

    @cached_property
    def schema(self) -> Schema | None:
        """The stage's `record_schema`, if it has one."""
        return None if self.stage.schema is None else Schema(self.stage.schema)

    def job(self, run: int, log: Path) -> Job:
        """Returns what to start for a run, with the placeholders filled in."""
        runner = self.stage.runner
        factors = self.stage.plan[run]
        seeds = self.stage.seeds_of(factors)
        request = {**self.stage.ref._asdict(), "factors": factors, "seeds": seeds, "parameters": self.parameters}
        # Of two meanings of one name, the later counts. So `{input}` stays a factor where a stage has one so named.
        own_values = {name: as_word(value) for name, value in {**seeds, **self.parameters, **factors}.items()}
        output = None
        if runner.output:
            try:
                output = clean(command([runner.output], own_values)[0])
            except RuleError as error:
                raise RunError("has an `output` outside the repository", error.message) from None
        input_file, output_file = input_and_output(log)
        values = {"input": str(input_file), "output": output or str(output_file), **own_values}
        words = command(runner.command, {**values, "python": sys.executable})
        if any("\0" in word for word in words):
            raise RunError("could not start: its command holds a NUL")
        return Job(words, request, log, runner.timeout, output, notes_software=run == self.first_run)

    def name_of(self, run: int) -> str:
        """Says which run this is, at the start of a sentence."""
        return f"Run {run} ({label(self.stage.plan[run])})"

    def prepare(self) -> None:
        """Refuses a command that could not run the frozen code, before it can cost an attempt."""
        try:
            words = self.job(0, Path("run.log")).words
        except RunError as error:
            message = f"Run 0 of {self.stage.ref} {error.reason}. {error.detail}".strip()
            raise InvalidError("usage", message, "Correct `run` or `output`, in a successor if it is frozen.") from None
        self.snapshots.prepare(words)

    def execute(self, run: int, log: Path) -> Outcome:
        """Makes the run, or raises RunError."""
        outcome = self.snapshots.run(self.job(run, log))
        # A record can never be replaced. One that cannot be judged must fail now, while the run can be tried again.
        self._require_needed_metrics(run, outcome.metrics)
        self._require_schema(outcome.metrics)
        return outcome._replace(metrics=dict(replacing_unknown(outcome.metrics, None)))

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
