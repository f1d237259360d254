"""The milestone, the passes that moved it, and the setbacks that came before each."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import Field

from ..base import Model
from ..evidence import kinds
from ..evidence.ledger import withdrawal_event
from ..evidence.models import StoredGate
from ..evidence.stages import StageEvidence
from .state import State


class Setback(Model):
    """Something that was tried before a pass, and did not pass."""

    protocol: str
    stage: str | None = None
    outcome: str = Field(description="fail, inconclusive, void, withdrawn, or preserved (from before this tool).")
    detail: str = ""


class Transition(Model):
    """A pass that moved the milestone."""

    start: int = Field(alias="from")
    to: int
    protocol: str
    stage: str
    attempts: list[Setback] = Field(description="The failed and withdrawn attempts that came before.")


def _judged_in_order(state: State) -> list[tuple[StageEvidence, StoredGate]]:
    """The stages that have a gate. A gate binds all earlier ones, so the later of two binds more."""
    judged = [(stage, stage.gate) for stage in state.evidence.stages.values() if stage.gate]
    return sorted(judged, key=lambda pair: (sum(map(kinds.is_evidence, pair[1].bindings)), pair[1].time))


def baseline(state: State) -> int | None:
    """The `from` of the first pass. It stays even if that pass is void, or voiding it would free all later ones."""
    for stage, _ in _judged_in_order(state):
        if stage.recorded_pass and stage.stage.spec.milestone:
            return stage.stage.spec.milestone.start
    return None


def transitions(state: State) -> list[Transition]:
    """The passes that moved the milestone, in order. One whose `from` was not current moves nothing."""
    steps = []
    current = baseline(state)
    for stage, gate in _judged_in_order(state):
        move = stage.stage.spec.milestone
        if move and move.start == current and state.passed(stage.ref):
            setbacks = list(_setbacks(state, stage, gate))
            step = {"from": move.start, "to": move.to, **stage.ref._asdict(), "attempts": setbacks}
            steps.append(Transition.model_validate(step))
            current = move.to
    return steps


def current_milestone(state: State) -> int | None:
    """Where the next pass must start from. None before the first."""
    steps = transitions(state)
    return steps[-1].to if steps else baseline(state)


def _setbacks(state: State, passed: StageEvidence, gate: StoredGate) -> Iterator[Setback]:
    evidence = state.evidence
    failed = {}
    for ref, gates in evidence.ledger.gates.items():
        for other in gates:
            # A failure on a parallel branch is not shown to be later, so it counts as earlier.
            if other.verdict != "pass" and passed.gate_path not in other.bindings:
                failed[ref] = other.verdict
    for ref, verdict in failed.items():
        detail = "not merged here" if kinds.GATE.path(*ref) in evidence.custody.elsewhere else ""
        yield Setback(protocol=ref.protocol, stage=ref.stage, outcome=verdict, detail=detail)

    for protocol, locked in evidence.locked.items():
        supersedes = locked.protocol.spec.supersedes
        if supersedes and supersedes.file and protocol in gate.seen:
            yield Setback(protocol=protocol, outcome="preserved", detail=supersedes.file)
        for stage in evidence.stages_of(protocol):
            if evidence.is_void(stage.ref) and str(stage.ref) in gate.seen and stage.ref not in failed:
                yield Setback(protocol=protocol, stage=stage.ref.stage, outcome="void")
        if protocol in evidence.withdrawals and withdrawal_event(protocol) in gate.seen:
            yield Setback(protocol=protocol, outcome="withdrawn", detail=evidence.withdrawals[protocol].reason)
