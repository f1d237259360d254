"""One stage's evidence, and the verdict that follows from it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ..engine.accounting import with_rows
from ..engine.judge import judge
from ..engine.result import Result, RowCounts
from ..errors import InvalidError, counted, listed
from ..language.values import Value
from ..protocol.factors import label
from ..protocol.stage import Ref, Stage
from ..records.cells import CellError, to_value
from ..records.stage_arrays import StageArrays, narrowed
from . import kinds
from .formats import UnreadableEvidenceError
from .kinds import Kind
from .models import Values
from .runs import RunFiles, read_runs, with_inherited
from .store import EvidenceStore, LockedProtocol

# What a gate holds the hash of, under `evidence`.
_JUDGED_KINDS: tuple[Kind[Any], ...] = (kinds.OPENING, kinds.RECORD, kinds.ATTEMPT, kinds.VALUES)


class StageEvidence:
    """All that is stored of one frozen stage."""

    def __init__(
        self,
        store: EvidenceStore,
        locked: LockedProtocol,
        stage: Stage,
        stages: Mapping[Ref, StageEvidence],
        runs: RunFiles | None = None,
        result: Result | None = None,
    ) -> None:
        """`stages` has those that this one depends on. `runs` and `result` may be given, if they are known already."""
        self.store = store
        self.locked = locked
        self.stage = stage
        self.ref = stage.ref
        self.earlier = {ref: stages[ref] for ref in stage.earlier}
        """All the stages that this one comes after, directly or not."""
        self.reused = stages[stage.reused.ref] if stage.reused else None
        self.continued: StageEvidence | None = stages[stage.continued.ref] if stage.continued else None
        self.chain: list[StageEvidence] = [self.continued, *self.continued.chain] if self.continued else []
        """The stages that this one continues, directly or not, nearest first."""
        self.gate_path = kinds.GATE.path(*stage.ref)
        self.opening_path = kinds.OPENING.path(*stage.ref)
        self.judged = self.gate_path in store.files
        self.gate = store.get(kinds.GATE, self.gate_path)
        """As stored. No pass rests on this alone."""
        self.opening = store.get(kinds.OPENING, self.opening_path)
        self.draw = locked.draws.get(stage.name)
        """The witness's draw of the stage's levels, if it has one."""
        self.own_runs = runs or read_runs(store, stage, self.stamp if stage.runs and self.opening else None)
        self.runs: RunFiles = self.own_runs
        """With those that it has taken over."""
        if self.continued:
            self.runs = with_inherited(self.own_runs, stage, self.continued.runs)

        self.result = result
        """The verdict as this release derives it, where there is a gate."""
        self.underivable = ""
        """Why the evidence gives no verdict, although there is a gate."""
        if self.gate and result is None:
            try:
                self.result = self.derive(self.columns())
            except InvalidError as error:
                self.underivable = error.message

    def paths(self, kind: Kind[Any]) -> list[str]:
        """The stage's files of one kind."""
        return self.store.paths(kind, *self.ref)

    @property
    def first_act(self) -> str | None:
        """The file that began the stage: its opening, or else its gate. None if it has not begun."""
        return next(iter(self.paths(kinds.OPENING) + self.paths(kinds.GATE)), None)

    @property
    def maker(self) -> StageEvidence:
        """The stage that made the records."""
        return self.reused.maker if self.reused else self

    @property
    def first_in_chain(self) -> StageEvidence:
        """The stage with which this try began. Its freeze is the one that the records must come after."""
        return self.chain[-1] if self.chain else self

    @property
    def taken_over(self) -> list[Ref]:
        """The stages of its chain, and those that they came after. Stops: shedding a flaw of theirs by amending."""
        return [ref for old in self.chain for ref in (old.ref, *old.earlier)]

    def where_made(self, run: int) -> tuple[StageEvidence, int]:
        """The stage of the chain that made a run's record, and the run's number there."""
        if self.continued and run in self.runs.inherited:
            return self.continued.where_made(self.runs.inherited[run])
        return self, run

    def record_path(self, run: int) -> str:
        """Where a run's record is."""
        maker, its_run = self.where_made(run)
        return kinds.record_path(maker.stage, its_run)

    @property
    def recorded_pass(self) -> bool:
        """Whether the gate says pass. The order of events is judged by this, since it is what people saw."""
        return self.gate is not None and self.gate.verdict == "pass"

    @property
    def verdict(self) -> str | None:
        """The verdict that counts. It is a pass only if the stored and the derived one both are."""
        if self.recorded_pass:
            return self.result.verdict if self.result else None
        return self.gate.verdict if self.gate else None

    @property
    def awaited(self) -> list[Ref]:
        """The stages under `after` that have no recorded pass."""
        return [ref for ref in self.stage.after if not self.earlier[ref].recorded_pass]

    @property
    def earlier_gates(self) -> dict[str, str]:
        """The hashes of the verdicts that this stage builds on."""
        basis = list(self.earlier.values())
        if self.reused:
            basis.append(self.reused)
        return self.store.hashes([earlier.gate_path for earlier in basis if earlier.judged])

    @cached_property
    def stamp(self) -> dict[str, Any]:
        """What every record of an open stage must carry."""
        return {"lock": self.locked.sha, "opening": self.store.sha(self.opening_path), "gates": self.earlier_gates}

    @property
    def hashes(self) -> dict[str, str]:
        """The hashes of the files that the verdict is made from."""
        paths = [path for kind in _JUDGED_KINDS for path in self.paths(kind)]
        surplus = set(self.runs.surplus)
        inherited = self.continued.hashes if self.continued else {}
        return inherited | self.store.hashes([path for path in paths if path not in surplus])

    @property
    def bindings(self) -> dict[str, str]:
        """The least that the stage's gate binds."""
        return {**self.locked.lock.bindings, self.locked.path: self.locked.sha, **self.earlier_gates}

    @property
    def exhausted(self) -> list[int]:
        """The runs that have failed as often as they may. The limit starts again in a stage that continues another."""
        runs = []
        for run, attempts in self.own_runs.attempts.items():
            if sum(attempt.outcome == "failed" for attempt in attempts) >= self.stage.runner.attempts:
                runs.append(run)
        return sorted(runs)

    @property
    def has_all_records(self) -> bool:
        """Whether every run has its record."""
        return len(self.runs.records) == self.stage.plan.size

    @property
    def parameters(self) -> dict[str, Any]:
        """The stage's own parameters, and those that earlier stages selected."""
        parameters = dict(self.stage.parameters)
        for name, ref in self.stage.selected.items():
            result = self.earlier[ref].result
            if result and result.selected:
                parameters[name] = result.selected[name]
        return parameters

    @property
    def values(self) -> Values | None:
        """The copy that `check` kept of an imported stage's values."""
        return self.store.get(kinds.VALUES, kinds.VALUES.path(*self.ref))

    def run_arrays(self, reader: Stage) -> StageArrays:
        """The records of this stage's runs, to be read for what the rules of `reader` need."""
        metrics = {run: record["metrics"] for run, record in self.runs.records.items()}
        return StageArrays.of_runs(self.stage, metrics, self.record_path, reader.rules.needs)

    def columns(self) -> dict[str, Value]:
        """The arrays that the rules are evaluated on. Raises InvalidError if the evidence does not hold them."""
        maker = self.maker
        if not maker.stage.runs:
            return self.stored_columns(self.stage)
        # Stops: a verdict on only the runs that went well.
        if maker is self and not self.has_all_records and not self.exhausted:
            missing = self.stage.plan.size - len(self.runs.records)
            raise UnreadableEvidenceError(f"{counted(missing, 'record')} missing.")
        columns = maker.run_arrays(self.stage).columns()
        return columns if maker is self else narrowed(columns, maker.stage, self.stage)

    def stored_columns(self, reader: Stage) -> dict[str, Value]:
        """The arrays in this stage's copy of imported values, for what the rules of `reader` need."""
        path = kinds.VALUES.path(*self.ref)
        if self.values is None:
            raise UnreadableEvidenceError(f"{path} is missing.")
        shape = (1, *self.stage.plan.shape)
        columns = {}
        try:
            for name, need in reader.rules.needs.items():
                columns[name] = to_value(self.values.values[name], need).map(lambda array: array.reshape(shape))
        except (KeyError, ValueError, CellError):
            raise UnreadableEvidenceError(f"{path} lacks values that the rules need.") from None
        return columns if reader is self.stage else narrowed(columns, self.stage, reader)

    def derive(self, columns: Mapping[str, Value], rows: RowCounts | None = None) -> Result:
        """Judges the arrays. This is the one way to a verdict, for `check` and for every later reader.

        `rows` counts the rows of files that were just imported, whose count is not stored yet.
        """
        maker = self.maker
        obstacles = []
        # Stops: crashing a run until it comes out well.
        if maker.exhausted:
            limit = counted(maker.stage.runner.attempts, "attempt")
            runs = listed((label(maker.stage.plan[run]) for run in maker.exhausted), 4)
            obstacles.append(f"A run used up its {limit}: {runs}.")
        results = {ref: earlier.result for ref, earlier in self.earlier.items() if earlier.result}
        result = judge(self.stage, columns, results, self.locked.criticals, obstacles)
        return with_rows(result, self.stage, rows or self._stored_rows())

    def _stored_rows(self) -> RowCounts | None:
        """What the evidence says of the rows behind the arrays."""
        if self.reused:
            return RowCounts.all_judged(self.stage.layout.count)
        if self.stage.runs:
            return RowCounts.all_judged(len(self.runs.records))
        return self.values.rows if self.values else None
