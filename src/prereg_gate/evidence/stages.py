"""One stage's evidence, and the verdict that follows from it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..engine.accounting import with_rows
from ..engine.earlier import parameters_of
from ..engine.intake import enrolled
from ..engine.judge import judge
from ..engine.result import Result, RowCounts
from ..errors import InvalidError, SurplusRecordError, counted, listed
from ..language.values import Value
from ..protocol.factors import label
from ..protocol.layout import Layout
from ..protocol.stage import Ref, Stage
from ..records.cells import CellError, to_value
from ..records.rows import narrowed_layout, scattered
from ..records.stage_arrays import StageArrays, narrowed
from . import kinds
from .analyses import read_analyses
from .formats import UnreadableEvidenceError
from .kinds import Kind
from .layouts import read_layout
from .models import Values
from .runs import RunFiles, read_runs, with_inherited
from .store import EvidenceStore, LockedProtocol

# What a gate holds the hash of, under `evidence`.
_JUDGED_KINDS: tuple[Kind[Any], ...] = (kinds.OPENING, kinds.RECORD, kinds.ATTEMPT, kinds.VALUES, kinds.ANALYSIS)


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

        self.analyses = read_analyses(store, locked, stage)

        self.result = result
        """The verdict as this release derives it, where there is a gate."""
        self.underivable = ""
        """Why the evidence gives no verdict, although there is a gate."""
        if self.gate and result is None:
            try:
                self.result = self.derive(self._planned_amount(self.columns()))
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
    def prerequisites(self) -> list[str]:
        """The files that must be there before the stage begins: its lock, and the gates of the stages under `after`."""
        return [self.locked.path, *(self.earlier[ref].gate_path for ref in self.stage.after)]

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
        surplus = {*self.runs.surplus, *self.analyses.surplus}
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
    def runs_are_over(self) -> bool:
        """Whether no further run could change the verdict. Stops: leaving runs unmade, and calling them missing."""
        exhausted = self.exhausted
        at_most = self.stage.design.may_miss
        if at_most is None or not exhausted:
            return self.has_all_records or bool(exhausted)
        lost_units = {self.stage.plan[run][self.stage.design.unit.name] for run in exhausted}
        return len(lost_units) > at_most or len({*self.runs.records, *exhausted}) == self.stage.plan.size

    @property
    def analysis_is_used_up(self) -> bool:
        """Whether the stage's own analysis has failed as often as it may."""
        return self.stage.analysis is not None and self.analyses.failures >= self.stage.analysis.attempts

    @property
    def earlier_results(self) -> dict[Ref, Result]:
        """The verdicts of the stages that this one comes after."""
        return {ref: earlier.result for ref, earlier in self.earlier.items() if earlier.result}

    def judged_hashes(self, path: str) -> list[str]:
        """The hashes that the gate has of one of the user's files. There are none if it was not judged."""
        name = self.stage.stored_name(path)
        tables = (self.gate.sources, self.gate.raw_hashes) if self.gate else ()
        return [hashes[name] for hashes in tables if name in hashes]

    @property
    def parameters(self) -> dict[str, Any]:
        """The stage's own parameters, and those that earlier stages selected."""
        return parameters_of(self.stage, self.earlier_results)

    @property
    def values(self) -> Values | None:
        """The copy that `check` kept of an imported stage's values."""
        return self.store.get(kinds.VALUES, kinds.VALUES.path(*self.ref))

    def run_arrays(self, reader: Stage) -> StageArrays:
        """The records of this stage's runs, to be read for what the rules of `reader` need."""
        metrics = {run: record["metrics"] for run, record in self.runs.records.items()}
        return StageArrays.of_runs(self.stage, metrics, self.record_path, reader.rules.needs)

    @cached_property
    def layout(self) -> Layout:
        """The layout of the stored records. Raises InvalidError if the evidence does not hold one."""
        maker = self.maker
        if maker.stage.runs:
            if self.stage.design.may_miss is None or maker.has_all_records:
                return self.stage.layout
            recorded = maker.stage.layout.with_only([np.array(list(maker.runs.records), dtype=np.intp)])
            return narrowed_layout(recorded, self.stage)
        path = kinds.VALUES.path(*self.ref)
        if self.values is None:
            raise UnreadableEvidenceError(f"{path} is missing.")
        try:
            return read_layout(self.stage, self.values.layout)
        except (ValueError, OverflowError):
            raise UnreadableEvidenceError(f"{path} has a layout that does not fit the design.") from None

    @property
    def laid_out(self) -> Stage:
        """The stage, with the layout of the stored records."""
        return self.stage.on(self.layout)

    def columns(self) -> dict[str, Value]:
        """The arrays that the rules are evaluated on. Raises InvalidError if the evidence does not hold them."""
        maker = self.maker
        if not maker.stage.runs:
            return self.stored_columns(self.stage)
        # Stops: a verdict on only the runs that went well.
        if maker is self and not self.runs_are_over:
            missing = self.stage.plan.size - len(self.runs.records)
            raise UnreadableEvidenceError(f"{counted(missing, 'record')} missing.")
        columns = maker.run_arrays(self.stage).columns()
        return columns if maker is self else narrowed(columns, maker.stage, self.stage)

    def stored_columns(self, reader: Stage) -> dict[str, Value]:
        """The arrays in this stage's copy of imported values, for what the rules of `reader` need."""
        layout = self.layout
        assert self.values is not None
        positions = np.flatnonzero(layout.mask)
        columns = {}
        try:
            for name, need in reader.rules.needs.items():
                cells = to_value(self.values.values[name], need).map(lambda array: array.reshape(positions.shape))
                columns[name] = scattered(cells, positions, layout)
        except (KeyError, ValueError, CellError):
            path = kinds.VALUES.path(*self.ref)
            raise UnreadableEvidenceError(f"{path} lacks values that the rules need.") from None
        return columns if reader is self.stage else narrowed(columns, self.laid_out, reader)

    def _planned_amount(self, columns: dict[str, Value]) -> dict[str, Value]:
        """Returns the stored arrays. Stops: judging more counted units than were planned. Fewer count as missing."""
        if self.stage.design.required is None:
            return columns
        try:
            units = enrolled(self.laid_out, columns, self.earlier_results).stage.layout.units
        except SurplusRecordError:
            units = ()
        if len(units) != len(self.layout.units):
            raise UnreadableEvidenceError(f"{kinds.VALUES.path(*self.ref)} has more units than were planned.")
        return columns

    @cached_property
    def _judged_columns(self) -> dict[str, Value]:
        return self.columns()

    def is_contradicted_by(self, records: StageArrays) -> bool:
        """Whether some records have other values than the judged ones, or were not judged although they should be."""
        beyond = set(self.gate.ids).difference(self.layout.units) if self.gate and self.gate.ids else ()
        return records.contradicts(self.layout, self._judged_columns, beyond)

    def derive(
        self,
        columns: Mapping[str, Value],
        rows: RowCounts | None = None,
        layout: Layout | None = None,
        analysis: Mapping[str, Any] | None = None,
    ) -> Result:
        """Judges the arrays. This is the one way to a verdict, for `check` and for every later reader.

        `rows`, `layout` and `analysis` take the place of what is stored, or is not stored yet.
        """
        if analysis is None and self.analyses.done:
            analysis = self.analyses.done.output
        obstacles = self.obstacles
        if self.stage.analysis and analysis is None and not obstacles:
            obstacles.append("The analysis was not run.")
        stage = self.stage.on(layout or self.layout)
        result = judge(stage, columns, self.earlier_results, self.locked.criticals, obstacles, analysis)
        return with_rows(result, self.stage, rows or self._stored_rows(stage.layout))

    @property
    def obstacles(self) -> list[str]:
        """What makes the stage inconclusive, whatever its records hold. Stops: crashing until it comes out well."""
        maker = self.maker
        obstacles = []
        if maker.exhausted and self.stage.design.may_miss is None:
            limit = counted(maker.stage.runner.attempts, "attempt")
            runs = listed((label(maker.stage.plan[run]) for run in maker.exhausted), 4)
            obstacles.append(f"A run used up its {limit}: {runs}.")
        if self.stage.analysis and self.analysis_is_used_up:
            obstacles.append(f"The analysis used up its {counted(self.stage.analysis.attempts, 'attempt')}.")
        return obstacles

    def _stored_rows(self, layout: Layout) -> RowCounts | None:
        """What the evidence says of the rows behind the arrays."""
        if self.reused:
            return RowCounts.all_judged(layout.count)
        if self.stage.runs:
            return RowCounts.all_judged(len(self.runs.records))
        return self.values.rows if self.values else None
