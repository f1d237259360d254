"""Runs a stage's own analysis. It is a run like any other, whose input has the rows in place of one run's levels."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..engine.analysis import values_of
from ..errors import UnreadableRecordError
from ..protocol.paths import command
from ..protocol.stage import Stage
from ..records.schema import replacing_unknown
from .launcher import Launcher, as_word
from .pool import Failure, run_many
from .process import RunError
from .snapshots import Job, Outcome, Snapshots, input_and_output


class Analyst(Launcher):
    """Starts the analysis in snapshots. A run is named by the place of its input among those last given."""

    def __init__(self, stage: Stage, snapshots: Snapshots, parameters: Mapping[str, Any]) -> None:
        super().__init__(stage, snapshots, parameters)
        self._requests: Sequence[Mapping[str, Any]] = [{}]

    def job(self, run: int, log: Path) -> Job:
        """Returns what to start for one input, with the placeholders filled in."""
        assert self.stage.analysis is not None
        input_file, output_file = input_and_output(log)
        parameters = {name: as_word(value) for name, value in self.parameters.items()}
        values = {"input": str(input_file), "output": str(output_file), **parameters, "python": sys.executable}
        words = command(self.stage.analysis.command, values)
        if any("\0" in word for word in words):
            raise RunError("could not start: its command holds a NUL")
        request = {**self._requests[run], "parameters": self.parameters}
        return Job(words, request, log, self.stage.analysis.timeout)

    def name_of(self, run: int) -> str:
        """Says what was run, at the start of a sentence."""
        return f"The analysis of {self.stage.ref}"

    def execute(self, run: int, log: Path) -> Outcome:
        """Runs the analysis, or raises RunError. An output that the rules cannot use is a failure."""
        outcome = self.snapshots.run(self.job(run, log))
        output = dict(replacing_unknown(outcome.metrics, None))
        try:
            values_of(self.stage, [output])
        except UnreadableRecordError as error:
            raise RunError("gave no usable output", f"{error.message} {error.remedy}") from None
        return outcome._replace(metrics=output)

    def analyse(self, requests: Sequence[Mapping[str, Any]], logs: Path) -> list[Outcome | Failure]:
        """Runs the analysis on each of some inputs, side by side."""
        self._requests = requests
        results: dict[int, Outcome | Failure] = {}

        def make_run(run: int) -> None:
            log = logs / f"{run:04}.log"
            try:
                results[run] = self.execute(run, log)
            except RunError as error:
                results[run] = Failure(run, error, log)

        run_many(self, range(len(requests)), make_run, jobs=None)
        return [results[run] for run in range(len(requests))]
