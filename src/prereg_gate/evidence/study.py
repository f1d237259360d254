"""What a study's evidence says has happened: what is frozen, opened, judged, withdrawn and owned up to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

from ..base import Model
from ..engine.result import Result
from ..protocol.stage import Ref, Stage
from . import kinds
from .custody import Custody
from .formats import encode
from .ledger import Ledger, withdrawal_event
from .models import Withdrawal
from .stages import StageEvidence
from .store import EvidenceStore


class StudyEvidence:
    """Everything here follows from the first contents of the files, and nothing here accuses anyone."""

    def __init__(
        self,
        custody: Custody,
        store: EvidenceStore | None = None,
        before: StudyEvidence | None = None,
        results: Mapping[Ref, Result] | None = None,
    ) -> None:
        """All but `custody` is for `adding`, which hands on what is worked out already."""
        self.custody = custody
        self.store = store or EvidenceStore(custody.files, custody.others)
        self.proposed: set[str] = set()
        """Files that a command means to write. They come after all that exists."""
        if before:
            self.proposed = before.proposed | (self.store.files.keys() - before.store.files.keys())
        self.locked = self.store.locked
        self.ledger = Ledger(self.store)
        self.notes = self.store.get_all(kinds.NOTE)
        self.rehearsals = self.store.get_all(kinds.REHEARSAL)
        self.withdrawals: dict[str, Withdrawal] = {}
        for path, withdrawal in self.store.get_all(kinds.WITHDRAWAL).items():
            if kinds.place_of(path).protocol in self.locked:
                self.withdrawals[kinds.place_of(path).protocol] = withdrawal
        self.acknowledged = {violation.id: violation for note in self.notes.values() for violation in note.acknowledges}

        self.stages: dict[Ref, StageEvidence] = {}
        """Each comes after all that it depends on."""
        self.orphans: dict[Ref, Ref] = {}
        """Stages that depend on one whose lock is not here."""
        self._load_stages(before, results or {})

    def _load_stages(self, before: StudyEvidence | None, results: Mapping[Ref, Result]) -> None:
        planned = {stage.ref: stage for locked in self.locked.values() for stage in locked.protocol.stages.values()}
        graph = {ref: _dependencies(stage) for ref, stage in planned.items()}
        for ref in TopologicalSorter(graph).static_order():
            if ref not in planned:
                continue
            lacking = [other for other in graph[ref] if other not in self.stages]
            if lacking:
                self.orphans[ref] = lacking[0]
                continue
            old = before.stages.get(ref) if before else None
            runs = old.own_runs if old and old.opening else None
            result = results.get(ref) or (old.result if old else None)
            locked = self.locked[ref.protocol]
            self.stages[ref] = StageEvidence(self.store, locked, planned[ref], self.stages, runs, result)

    def adding(self, models: Mapping[str, Model], results: Mapping[Ref, Result] | None = None) -> StudyEvidence:
        """The evidence as it would be with these new files. `results` are the verdicts of any new gates."""
        files = {}
        decoded = {}
        for path, model in models.items():
            kind: kinds.Kind[Any] | None = kinds.place_of(path).kind
            files[path] = encode(model)
            if kind and type(model) is kind.model:
                decoded[path] = model
        custody = replace(self.custody, files=self.custody.files | files)
        return StudyEvidence(custody, self.store.adding(files, decoded), self, results)

    @property
    def proposed_files(self) -> dict[str, bytes]:
        """What there is to write."""
        return {path: self.store.files[path] for path in sorted(self.proposed)}

    def stages_of(self, protocol: str) -> list[StageEvidence]:
        """A protocol's stages, each after those that it depends on."""
        return self._stages_by_protocol.get(protocol, [])

    @cached_property
    def _stages_by_protocol(self) -> dict[str, list[StageEvidence]]:
        stages: dict[str, list[StageEvidence]] = {}
        for ref, stage in self.stages.items():
            stages.setdefault(ref.protocol, []).append(stage)
        return stages

    def is_void(self, ref: Ref) -> bool:
        """Whether a violation that touches the stage was owned up to."""
        return any(violation.touches(*ref) for violation in self.acknowledged.values())

    @cached_property
    def closed(self) -> dict[Ref, str]:
        """The stages that can never be judged, and why."""
        ends: dict[Ref, str] = {}
        for ref, stage in self.stages.items():
            why = self._why_nothing_follows(stage, ends)
            if why:
                ends[ref] = why
        return {ref: why for ref, why in ends.items() if not self.stages[ref].judged}

    def _why_nothing_follows(self, stage: StageEvidence, ends: Mapping[Ref, str]) -> str | None:
        """Why a stage can never count as passed. `ends` has the same for the stages before it."""
        if self.is_void(stage.ref):
            return f"{stage.ref} is void, by an acknowledged violation"
        for ref in stage.taken_over:
            if self.is_void(ref):
                return f"{stage.ref} rests on {ref}, which is void"
        if stage.verdict not in (None, "pass"):
            return f"{stage.ref} did not pass"
        if not stage.judged and stage.ref.protocol in self.withdrawals:
            heirs = self.ledger.continuations.get(stage.ref)
            return f"`{stage.ref.protocol}` was withdrawn" + (f", and {heirs[0].ref} continues it" if heirs else "")
        needed = list(stage.earlier)
        # Records can be judged again after any verdict, so a failure of the stage that made them ends nothing.
        if stage.reused and not stage.judged and (not stage.reused.judged or self.is_void(stage.reused.ref)):
            needed.append(stage.reused.ref)
        return next((ends[ref] for ref in needed if ref in ends), None)

    def pending(self, protocol: str) -> list[StageEvidence]:
        """A protocol's stages that could still be judged."""
        return [stage for stage in self.stages_of(protocol) if not stage.judged and stage.ref not in self.closed]

    def is_open(self, protocol: str) -> bool:
        """Whether a protocol has such a stage. Only then are its `bind` files bound."""
        return bool(self.pending(protocol))

    def basis(self, protocol: str) -> set[Ref]:
        """The stages that a protocol rests on: those whose verdicts it binds, comes after, or judges again."""
        bound = self.locked[protocol].lock.bindings if protocol in self.locked else {}
        refs = {ref for ref, stage in self.stages.items() if stage.gate_path in bound}
        for stage in self.stages_of(protocol):
            refs.update(stage.earlier)
            refs.add(stage.maker.ref)
            refs.update(stage.maker.taken_over)
        return refs

    def permitters(self, protocol: str) -> list[StageEvidence]:
        """The stages that list a protocol under `permits`."""
        return self._permitters.get(protocol, [])

    @cached_property
    def _permitters(self) -> dict[str, list[StageEvidence]]:
        permitters: dict[str, list[StageEvidence]] = {}
        for stage in self.stages.values():
            for protocol in stage.stage.spec.permits:
                permitters.setdefault(protocol, []).append(stage)
        return permitters

    def permits_of(self, protocol: str) -> list[StageEvidence]:
        """The passes under which a frozen protocol was frozen."""
        bound = self.locked[protocol].lock.bindings
        return [stage for stage in self.permitters(protocol) if stage.recorded_pass and stage.gate_path in bound]

    @property
    def verdict_hashes(self) -> dict[str, str]:
        """The hash of every gate. New locks and gates bind them all, so no failure can be dropped later."""
        return self.store.hashes([stage.gate_path for stage in self.stages.values() if stage.judged])

    @property
    def witnessed(self) -> dict[str, str]:
        """The hashes that new locks and gates hold, so that a protocol or a note cannot be squashed away unseen."""
        paths = [path for kind in kinds.KINDS.values() if kind.witnessed for path in self.store.all_paths(kind)]
        return self.store.hashes(paths)

    @property
    def seen(self) -> list[str]:
        """What has happened so far. New evidence carries this, which is how its place in time is known."""
        events = {locked.id for locked in self.store.ever_locked()}
        events.update(map(str, self.ledger.opened))
        events.update(map(withdrawal_event, self.withdrawals))
        return sorted(events)


def _dependencies(stage: Stage) -> list[Ref]:
    return [*stage.after, *(other.ref for other in (stage.reused, stage.continued) if other)]
