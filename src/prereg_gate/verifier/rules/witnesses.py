"""Rules for witnesses: a statement is signed, what it saw is still here, and drawn levels are the witness's own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...errors import listed
from ...evidence import kinds
from ...evidence.stages import StageEvidence
from ...evidence.store import EvidenceStore
from ..facts import Facts
from ..findings import Accusation, Finding, Obstacle, StageFault

if TYPE_CHECKING:
    from ...evidence.statements import SignedDraw


def statements_are_signed(facts: Facts) -> Iterator[Finding]:
    """Stops: writing a statement in the witness's name, or editing the levels in a true one."""
    store = facts.evidence.store
    for path, why in store.statements.forged.items():
        yield Accusation("false-statement", kinds.place_of(path).protocol, [], [path], why)


def signed_evidence_is_here(facts: Facts) -> Iterator[Finding]:
    """Stops: keeping the witness's draw, and squashing away or remaking the failure that it saw."""
    evidence = facts.evidence
    signed: set[tuple[str, str]] = set()
    for statement in evidence.store.statements.here:
        signed.update(statement.hashes.items())

    vanished: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for path, sha in signed:
        if kinds.is_evidence(path) and not evidence.store.holds(path, sha):
            place = kinds.place_of(path)
            vanished[place.protocol, *place.supported_stages].add(path)
    for (protocol, *stages), paths in sorted(vanished.items()):
        message = f"A witness signed {listed(sorted(paths), 4)}, which is missing or different."
        mend = "Restore it from the witness's clone."
        yield Accusation("evidence-vanished", protocol, stages, sorted(paths), message, mend)


def drawn_levels_are_the_witnesses(facts: Facts) -> Iterator[Finding]:
    """Stops: running a drawn stage on levels of one's own choice, or on the best of several draws."""
    evidence = facts.evidence
    for ref, stage in evidence.stages.items():
        if not stage.stage.design.draws or stage.reused:
            continue
        for path, problem in _false_draws(evidence.store, stage):
            yield Accusation("false-draw", ref.protocol, [ref.stage], [path], f"{path} {problem}.")

        draw = stage.first_in_chain.draw
        is_here = draw is not None and draw.statement.path in evidence.store.files
        if stage.first_act and not is_here:
            message = f"{stage.first_act} exists although no statement of the protocol's witness draws its levels."
            mend = "Restore or merge the witness's statement."
            yield Accusation("false-draw", ref.protocol, [ref.stage], [stage.first_act], message, mend)
        elif draw and not is_here:
            commit = evidence.custody.elsewhere.get(draw.statement.path, "")[:12]
            message = f"The witness has drawn the levels of {ref}, on a branch that is not merged here."
            yield Obstacle("elsewhere", ref.protocol, ref.stage, message, f"Run `git merge {commit}`.", True)


def _false_draws(store: EvidenceStore, stage: StageEvidence) -> Iterator[tuple[str, str]]:
    """Yields each statement here whose draw for a stage cannot count, and why."""
    for draw in store.statements.draws_of(stage.ref):
        if draw.statement.path in store.files:
            problem = _problem_of(draw, stage)
            if problem:
                yield draw.statement.path, problem


def _problem_of(draw: SignedDraw, stage: StageEvidence) -> str:
    if draw.statement.key != stage.locked.protocol.witness:
        return f"draws the levels of {stage.ref} with another key than the protocol's witness"
    # Stops: freezing again, with other code, once the levels are known.
    if draw.drawn.lock != stage.locked.sha:
        return f"drew the levels of {stage.ref} for another lock"
    if stage.draw is None:
        return f"gives {stage.ref} levels that its `draw` cannot give"
    if draw.drawn.levels != stage.draw.drawn.levels:
        return f"draws the levels of {stage.ref} a second time"
    # Stops: learning the confirmation's levels while the stages before it can still be steered.
    awaited = [ref for ref in stage.stage.after if stage.earlier[ref].gate_path not in draw.statement.hashes]
    if awaited or stage.awaited:
        return f"drew the levels of {stage.ref} before {listed(awaited or stage.awaited)} had passed"
    return ""


def amendments_keep_their_witness(facts: Facts) -> Iterator[Finding]:
    """Stops: finishing a witnessed stage out of the witness's sight, or under a key of one's own."""
    evidence = facts.evidence
    for ref, stage in evidence.stages.items():
        key = stage.continued.locked.protocol.witness if stage.continued else None
        if stage.continued and key and stage.locked.protocol.witness != key:
            message = f"{ref} cannot continue {stage.continued.ref} without its witness, {key.fingerprint}."
            is_draft = stage.locked.path in evidence.proposed
            mend = "Keep `witness` as it was. Or remove `continues`, and use fresh levels." if is_draft else ""
            yield Accusation("not-continuable", ref.protocol, [ref.stage], [stage.locked.path], message, mend)


def pools_have_enough_levels(facts: Facts) -> Iterator[Finding]:
    """Saves the author from a freeze whose stage could never be drawn."""
    evidence = facts.evidence
    for locked in evidence.locked.values():
        has_draws = any(stage.asks_for_a_draw for stage in locked.protocol.stages.values())
        if locked.path not in evidence.proposed or not has_draws:
            continue
        from ...evidence.drawing import PoolError, draw_protocol  # late, because only a draft needs it

        try:
            list(draw_protocol(evidence, locked, lambda *_: lambda _: 0))
        except PoolError as error:
            if error.ref in evidence.stages:
                yield StageFault("touched", error.message, error.remedy).against(evidence.stages[error.ref], True)
