"""One stage's evidence, checked against its protocol; and the verdict that follows from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..engine.judge import judge
from ..engine.result import Disclosure, Result
from ..errors import InvalidError, counted, listed
from ..language.values import Value
from ..protocol.factors import label
from ..protocol.stage import Ref, Stage
from ..records.cells import CellError, to_value
from ..records.documents import parse_json
from ..records.table import Batch, Table, narrowed
from . import layout
from .archive import Archive, Frozen
from .models import Attempt, Gate, Opening, Values


@dataclass(eq=False)
class Standing:
    archive: Archive
    frozen: Frozen
    stage: Stage
    earlier: Mapping[Ref, Standing]
    origin: Standing | None
    opening: Opening | None = None
    gate: Gate | None = None
    """As stored. Nothing relies on its verdict."""
    result: Result | None = None
    """As derived again, where there is a gate."""
    records: dict[int, dict[str, Any]] = field(default_factory=dict)
    attempts: dict[int, list[Attempt]] = field(default_factory=lambda: defaultdict(list))

    @property
    def ref(self) -> Ref:
        return self.stage.ref

    @property
    def judged(self) -> bool:
        return layout.gate(self.ref) in self.archive.files

    def paths(self, kind: str) -> list[str]:
        return self.archive.paths(self.ref.protocol, kind, self.ref.stage)

    def load(self) -> None:
        archive = self.archive
        self.gate = archive.get(Gate, layout.gate(self.ref))
        self.opening = archive.get(Opening, layout.opening(self.ref))
        if self.opening and (self.opening.lock, self.opening.stage) != (self.frozen.sha, self.ref.stage):
            archive.accuse(
                "unstamped", self.paths("opening"), f"{layout.opening(self.ref)} was not made under this lock."
            )
        surplus = list(self.paths("values")) if self.stage.runs else self.paths("opening")[:]
        if self.stage.runs and self.opening:
            surplus += [*self._load_records(), *self._load_attempts()]
        else:
            surplus += [*self.paths("record"), *self.paths("attempt")]
        if surplus:
            archive.accuse(
                "surplus",
                surplus,
                f"{listed(surplus, 3)}: not part of the plan of {self.ref}.",
                "If it was never committed, delete it.",
            )

    @cached_property
    def stamp(self) -> dict[str, Any]:
        """What every record of the stage must carry."""
        return {
            "lock": self.frozen.sha,
            "opening": self.archive.sha(layout.opening(self.ref)),
            "gates": self.earlier_gates,
        }

    @property
    def earlier_gates(self) -> dict[str, str]:
        before = [*self.earlier.values(), *([self.origin] if self.origin else [])]
        return {layout.gate(each.ref): self.archive.sha(layout.gate(each.ref)) for each in before if each.judged}

    def _load_records(self) -> Iterator[str]:
        stage, stamp, unstamped = self.stage, self.stamp.items(), []
        for path in self.paths("record"):
            run = layout.run_of(path)
            if run is None or run >= stage.plan.size or path != layout.record(stage, run):
                yield path
                continue
            factors = stage.plan[run]
            try:
                record = parse_json(path, self.archive.files[path].decode(errors="replace"))
                provenance = record["provenance"]
                sound = record["factors"] == factors and record["seeds"] == stage.seeds_of(factors)
                sound = sound and stamp <= provenance.items() and type(record["metrics"]) is dict
                sound = sound and type(provenance["attempt"]) is str and type(provenance["code_changed"]) is list
            except (InvalidError, KeyError, TypeError, AttributeError):
                sound = False
            if sound:
                self.records[run] = record
            else:
                unstamped.append(path)
        if unstamped:
            message = f"{listed(unstamped, 3)}: not stamped with this stage's lock, opening, factors and seeds."
            self.archive.accuse("unstamped", unstamped, message, "If it was never committed, delete it.")

    def _load_attempts(self) -> Iterator[str]:
        for path in self.paths("attempt"):
            attempt = self.archive.get(Attempt, path)
            if attempt is None:
                continue
            planned = attempt.run < self.stage.plan.size and attempt.opening == self.stamp["opening"]
            if not planned or path != layout.attempt(self.ref, attempt.run, attempt.id):
                yield path
            elif attempt.run not in self.records or self.records[attempt.run]["provenance"]["attempt"] != attempt.id:
                self.attempts[attempt.run].append(attempt)

    @property
    def exhausted(self) -> list[int]:
        failures = {run: sum(each.outcome == "failed" for each in attempts) for run, attempts in self.attempts.items()}
        return sorted(run for run, count in failures.items() if count >= self.stage.runner.attempts)

    @property
    def parameters(self) -> dict[str, Any]:
        """The stage's own, and those that earlier stages selected."""
        results = {name: self.earlier[ref].result for name, ref in self.stage.selected.items()}
        selected = {name: result.selected[name] for name, result in results.items() if result and result.selected}
        return {**self.stage.parameters, **selected}

    @property
    def maker(self) -> Standing:
        """The stage that made the records."""
        return self.origin.maker if self.origin else self

    @cached_property
    def kept(self) -> Values | None:
        return self.archive.get(Values, layout.values(self.ref))

    def run_table(self, stage: Stage) -> Table:
        """This stage's records, to be read for what `stage` needs."""
        metrics = {run: record["metrics"] for run, record in self.records.items()}
        return Table(
            self.stage, [Batch.of(metrics, lambda run: layout.record(self.stage, run))], needs=stage.rules.needs
        )

    def columns(self) -> dict[str, Value]:
        """The arrays that the evidence holds. InvalidError if it does not hold them."""
        maker, stage = self.maker, self.stage
        if maker.stage.runs:
            if maker is self and len(self.records) < stage.plan.size and not self.exhausted:
                raise InvalidError(
                    "invalid-evidence", f"{counted(stage.plan.size - len(self.records), 'record')} missing.", ""
                )
            columns = maker.run_table(stage).columns()
            return columns if maker is self else narrowed(columns, maker.stage, stage)
        if self.kept is None:
            raise InvalidError("invalid-evidence", f"{layout.values(self.ref)} is missing.", "")
        return self.kept_columns(stage)

    def kept_columns(self, stage: Stage) -> dict[str, Value]:
        values, shape = self.kept.values if self.kept else {}, (1, *self.stage.plan.shape)
        try:
            columns = {
                name: to_value(values[name], need).map(lambda array: array.reshape(shape))
                for name, need in stage.rules.needs.items()
            }
        except (KeyError, ValueError, CellError):
            raise InvalidError(
                "invalid-evidence", f"{layout.values(self.ref)} lacks values that the rules need.", ""
            ) from None
        return columns if stage is self.stage else narrowed(columns, self.stage, stage)

    def derive(self, columns: Mapping[str, Value], kept: Values | None) -> Result:
        """The one way to a verdict, for `check` and for every later reader."""
        maker = self.maker
        used_up = [label(maker.stage.plan[run]) for run in maker.exhausted]
        obstacles = (
            [f"A run used up its {counted(maker.stage.runner.attempts, 'attempt')}: {listed(used_up, 4)}."]
            if used_up
            else []
        )
        earlier = {ref: each.result for ref, each in self.earlier.items() if each.result}
        result = judge(self.stage, columns, earlier, self.frozen.criticals, obstacles)
        return result.model_copy(update={"disclosures": [*maker.remarks(kept), *result.disclosures]})

    def remarks(self, kept: Values | None) -> Iterator[Disclosure]:
        stage = self.stage
        if not stage.runs:
            message = "The records were made outside `gate`, which cannot see runs that were not handed in."
            yield Disclosure(code="imported", message=message)
        if known := [source.template.text for source in stage.sources if source.known and source.template]:
            yield Disclosure(code="known", message=f"A baseline was known before the freeze: {listed(known)}.")
        if stage.spec.retrospective:
            yield Disclosure(
                code="retrospective", message="The records may have been known when the rules were written."
            )
        tries = [
            f"{label(stage.plan[run])} ({each.reason})"
            for run, attempts in sorted(self.attempts.items())
            for each in sorted(attempts, key=lambda attempt: attempt.time)
        ]
        if tries:
            yield Disclosure(
                code="retried", message=f"{counted(len(tries), 'attempt')} left no record: {listed(tries, 6)}."
            )
        changed = {str(path) for record in self.records.values() for path in record["provenance"]["code_changed"]}
        if changed := changed | set(kept.code_changed if kept else ()):
            message = f"Tracked files that are not bound differ from the freeze: {listed(sorted(changed), 20)}."
            yield Disclosure(code="code-changed", message=message)

    @property
    def evidence(self) -> dict[str, str]:
        kinds = ("opening", "record", "attempt", "values")
        return {path: self.archive.sha(path) for kind in kinds for path in self.paths(kind)}

    @property
    def bindings(self) -> dict[str, str]:
        """The least that the stage's gate binds."""
        return {**self.frozen.lock.bindings, layout.lock(self.ref.protocol): self.frozen.sha, **self.earlier_gates}
