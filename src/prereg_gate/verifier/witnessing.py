"""What a witness has signed and drawn: for an auditor who demands it, and for the status."""

from __future__ import annotations

from pydantic import Field

from ..base import Model
from ..evidence.stages import StageEvidence
from ..evidence.study import StudyEvidence
from ..protocol.keys import PublicKey
from .state import State
from .waiting import waiting_for

LEAST_ELIGIBLE = 100_000
"""A pool with fewer levels could have been tried in private, or put together from lucky ones."""


class WitnessSummary(Model):
    """What one key has signed."""

    fingerprint: str = Field(description="As `ssh-keygen -l` prints it. Anyone can make a key.")
    signed: list[str] = Field(description="The stages whose verdicts it signed.")
    drew: list[str] = Field(description="The stages whose levels it drew.")
    rerun: int = Field(description="How many records it made again.")


def summaries(evidence: StudyEvidence) -> list[WitnessSummary]:
    """Describes each key that a protocol names, or that has signed a statement."""
    statements = evidence.store.statements
    keys = [locked.protocol.witness for locked in evidence.locked.values() if locked.protocol.witness]
    keys += [statement.key for statement in statements.here]
    described = []
    for key in dict.fromkeys(keys):
        stages = evidence.stages.values()
        signed = [str(stage.ref) for stage in stages if has_signed(key, stage)]
        drew = [str(stage.ref) for stage in stages if stage.draw and stage.draw.statement.key == key]
        rerun = {path for statement in statements.by(key) for path in statement.predicate.rerun}
        described.append(WitnessSummary(fingerprint=key.fingerprint, signed=signed, drew=drew, rerun=len(rerun)))
    return described


def has_signed(key: PublicKey, stage: StageEvidence) -> bool:
    """Whether a key has signed a stage's verdict, and with that the records whose hashes the gate holds."""
    hashes = [statement.hashes.get(stage.gate_path) for statement in stage.store.statements.by(key)]
    return any(stage.store.is_making(stage.gate_path, sha) for sha in hashes)


def why_not_drawn(key: PublicKey, stage: StageEvidence) -> str:
    """Says why somebody may have tried a stage's units first. Empty if this key's draw rules that out."""
    unit = stage.stage.design.unit.name
    plan = stage.stage.design.draw_of(unit)
    draw = stage.maker.first_in_chain.draw
    if plan is None or draw is None:
        return f"its levels of {unit} are listed in the protocol"
    if draw.statement.key != key:
        return f"another key, {draw.statement.key.fingerprint}, drew its levels"
    # Stops: a draw from a list, or from a short range, that holds only levels which are known to go well.
    if not isinstance(plan.pool, range):
        return f"its levels of {unit} were drawn from a list"
    eligible = min(draw.drawn.eligible.get(unit, 0), len(plan.pool))
    if eligible < LEAST_ELIGIBLE:
        return f"its levels of {unit} were drawn from only {eligible:,}, and not from {LEAST_ELIGIBLE:,} or more"
    return ""


def awaits_its_draw(state: State, stage: StageEvidence) -> bool:
    """Whether the draw is all that a stage still waits for."""
    if not stage.stage.asks_for_a_draw or stage.draw or stage.ref in state.evidence.closed:
        return False
    return not waiting_for(state, stage) and not state.obstacles_to(stage.ref)


def awaits_a_signature(stage: StageEvidence) -> bool:
    """Whether a stage has a verdict that its protocol's witness has not signed."""
    key = stage.locked.protocol.witness
    return key is not None and stage.judged and not has_signed(key, stage)
