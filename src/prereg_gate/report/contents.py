"""Gathers what the full report shows, as plain values. No other part of `report` reads the verifier's state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..evidence import kinds
from ..verifier.status import stage_status

if TYPE_CHECKING:
    from ..engine.result import Result
    from ..evidence.models import Lock, Note
    from ..protocol.stage import Protocol, Stage
    from ..verifier.audit import Audit
    from ..verifier.state import State


class StageEntry(NamedTuple):
    """Where one stage of a frozen protocol stands."""

    stage: Stage
    state: str
    """The verdict, "void", or a word of `gate status` for a stage that is not judged."""
    explanation: str = ""
    """Why there is no result."""
    result: Result | None = None
    """As derived again from the evidence, and only if it counts."""


class ProtocolEntry(NamedTuple):
    """One protocol. A draft has only the first two fields."""

    protocol: Protocol
    sha: str
    lock: Lock | None = None
    stages: Sequence[StageEntry] = ()
    hashes: Mapping[str, str] = {}
    """The SHA-256 of the lock, of each gate and of each bound file."""
    withdrawal_reason: str | None = None


class Contents:
    """All that a full report is made of.

    Outside git there are only drafts, and so no `audit` and no `state`. `drafts` has the SHA-256 of each protocol that
    is not frozen, and `unreadable` says why each protocol that cannot be shown is left out.
    """

    def __init__(
        self,
        title: str,
        protocols: Sequence[Protocol],
        audit: Audit | None,
        state: State | None,
        drafts: Mapping[str, str],
        unreadable: Mapping[str, str],
        changed_texts: Mapping[str, Mapping[str, tuple[str, str]]] = {},
    ) -> None:
        self.changed_texts = changed_texts
        """By successor and path, the old and the new text of each bound file that can be compared."""
        self.title = title
        self.audit = audit
        self.unreadable = unreadable
        self.notes: list[Note] = list(state.evidence.notes.values()) if state else []
        self.protocols: list[ProtocolEntry] = []
        self.stages: list[StageEntry] = []
        for protocol in protocols:
            if state is None or protocol.id in drafts:
                entry = ProtocolEntry(protocol, drafts[protocol.id])
            else:
                entry = _frozen_entry(state, protocol)
            self.protocols.append(entry)
            self.stages.extend(entry.stages)

    @property
    def has_results(self) -> bool:
        """Whether any stage has a verdict that counts."""
        return any(entry.result for entry in self.stages)

    @property
    def has_several_protocols(self) -> bool:
        """Whether names need to say which protocol they belong to."""
        return len(self.protocols) > 1


def _frozen_entry(state: State, protocol: Protocol) -> ProtocolEntry:
    evidence = state.evidence
    lock = evidence.locked[protocol.id].lock
    gate_paths = [stage.gate_path for stage in evidence.stages_of(protocol.id) if stage.judged]
    evidence_hashes = evidence.store.hashes([kinds.LOCK.path(protocol.id), *gate_paths])
    withdrawal = evidence.withdrawals.get(protocol.id)
    return ProtocolEntry(
        protocol=protocol,
        sha=lock.bindings[protocol.path],
        lock=lock,
        stages=[_stage_entry(state, stage) for stage in protocol.stages.values()],
        hashes=evidence_hashes | lock.bindings,
        withdrawal_reason=withdrawal.reason if withdrawal else None,
    )


def _stage_entry(state: State, stage: Stage) -> StageEntry:
    evidence = state.evidence.stages.get(stage.ref)
    gate = state.gate(stage.ref)
    # The report must never show a pass that the audit would not accept.
    if gate and (gate.verdict != "pass" or state.passed(stage.ref)):
        return StageEntry(stage, gate.verdict, result=gate)
    if evidence is None or evidence.judged:
        return StageEntry(stage, "void", "It does not count, because a violation touches it.")
    status = stage_status(state, evidence)
    # Where to put the records is advice for the author, not for a reader.
    awaits_import = status.state == "open" and not stage.runs
    if awaits_import or not status.detail:
        return StageEntry(stage, status.state, "No verdict.")
    return StageEntry(stage, status.state, f"No verdict: {status.detail.rstrip('.')}.")
