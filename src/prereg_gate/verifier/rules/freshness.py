"""Rules of freshness: a stage that claims untouched units has them, and any other look is disclosed."""

from __future__ import annotations

from collections.abc import Iterator

from ...evidence.ledger import Overlap, Touch, describe, withdrawal_event
from ...evidence.models import EVERY_STAGE
from ...evidence.stages import StageEvidence
from ...evidence.study import StudyEvidence
from ...protocol.freshness import shared_units
from ..facts import Facts
from ..findings import Accusation, Finding, StageFault, disclose

_USE_FRESH_UNITS = (
    "Use fresh levels and seeds. Or say `untouched = false` on the stage, or, for an unrelated experiment, "
    '`pool = "name"` on the protocol; either is disclosed.'
)


def successors_stay_in_their_pool(facts: Facts) -> Iterator[Finding]:
    """Stops: calling the retry of a failure an unrelated experiment, to have its units again."""
    locked = facts.evidence.locked
    for protocol, successor in locked.items():
        supersedes = successor.protocol.spec.supersedes
        forerunner = locked.get(supersedes.protocol or "") if supersedes else None
        if forerunner and forerunner.protocol.spec.pool != successor.protocol.spec.pool:
            pool = forerunner.protocol.spec.pool
            message = f"A successor stays in the pool of `{forerunner.id}`."
            mend = f'Write `pool = "{pool}"`.' if pool else "Remove `pool`."
            is_draft = successor.path in facts.evidence.proposed
            yield Accusation("pool", protocol, [EVERY_STAGE], [successor.path], message, mend if is_draft else "")


def units_are_untouched(facts: Facts) -> Iterator[Finding]:
    """Stops: trying again on the same levels, or on the same seeds under other levels."""
    evidence = facts.evidence
    for ref, stage in evidence.stages.items():
        if stage.first_act is None and ref in evidence.closed:
            continue
        overlaps = evidence.ledger.overlaps(stage.locked.protocol, stage.stage)
        in_this_pool = [overlap for overlap in overlaps if overlap.same_pool]
        in_other_pools = [overlap for overlap in overlaps if not overlap.same_pool]

        if in_this_pool and stage.stage.design.untouched:
            message = f"{ref} claims untouched units, but it has {describe(in_this_pool)}."
            is_draft = stage.locked.path in evidence.proposed
            yield StageFault("touched", message, _USE_FRESH_UNITS).against(stage, is_draft)
        if not stage.judged:
            continue
        if stage.reused:
            yield disclose("second-look", ref, f"The records of {stage.reused.ref} are judged again.")
        elif in_this_pool and not stage.stage.design.untouched:
            yield disclose("second-look", ref, f"These units had been looked at before: {describe(in_this_pool)}.")
        if in_other_pools:
            message = f"Another pool has the same levels or seeds: {describe(in_other_pools)}."
            yield disclose("other-pool", ref, message)


def rehearsals_keep_off_open_stages(facts: Facts) -> Iterator[Finding]:
    """Stops: rehearsing the units of an open stage, to see how it will come out before there is a verdict."""
    evidence = facts.evidence
    rehearsals = [touch for touch in evidence.ledger.touches if touch.rehearsal]
    for ref, stage in evidence.stages.items():
        if not stage.stage.design.untouched:
            continue
        peeks = []
        for touch in rehearsals:
            if touch.pool == stage.locked.protocol.spec.pool and _was_open_then(evidence, stage, touch):
                units = shared_units(stage.stage, touch.units)
                if units:
                    peeks.append(Overlap(touch, units, same_pool=True))
        if peeks:
            message = f"{ref} claims untouched units, but before its verdict it had {describe(peeks)}."
            fault = StageFault("touched", message, _USE_FRESH_UNITS, since=2, formerly="second-look")
            yield fault.against(stage, is_draft=False)


def _was_open_then(evidence: StudyEvidence, stage: StageEvidence, rehearsal: Touch) -> bool:
    """Whether a rehearsal came after a stage's opening, and before its verdict or its withdrawal."""
    if str(stage.ref) not in rehearsal.seen or withdrawal_event(stage.ref.protocol) in rehearsal.seen:
        return False
    gates = evidence.ledger.gates.get(stage.ref)
    if gates:
        return all(rehearsal.rehearsal in gate.witnessed for gate in gates)
    return stage.ref not in evidence.closed
