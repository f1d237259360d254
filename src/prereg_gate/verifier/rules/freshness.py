"""Rules of freshness: a stage that claims untouched units has them, and any other look is disclosed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...evidence import kinds
from ...evidence.formats import version_of
from ...evidence.ledger import Overlap, Touch, describe, withdrawal_event
from ...evidence.models import EVERY_STAGE
from ...evidence.stages import StageEvidence
from ...evidence.study import StudyEvidence
from ...protocol.admission import siblings_that_come_first
from ...protocol.freshness import SeenUnits, shared_units
from ..facts import Facts
from ..findings import Accusation, Finding, StageFault, disclose
from ..kin import kin_of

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
        own = evidence.ledger.overlaps(stage.locked, stage.stage)
        foreign = _overlaps_with_neighbours(facts, stage)
        in_this_pool = [overlap for overlap in own + foreign if overlap.same_pool]
        in_other_pools = [overlap for overlap in own + foreign if not overlap.same_pool]

        # Another study is not bound to wait for this one, so once a stage has begun, it can only be disclosed.
        refuting = _refuting(stage, own if stage.first_act else own + foreign)
        # Nobody chooses drawn levels, so to have touched one before the draw is no false claim.
        if stage.stage.design.draw_of(stage.stage.design.unit.name):
            refuting = []
        if refuting:
            message = f"{ref} claims untouched units, but it has {describe(refuting)}."
            is_draft = stage.locked.path in evidence.proposed
            yield StageFault("touched", message, _USE_FRESH_UNITS).against(stage, is_draft)
        if not stage.judged:
            continue
        if stage.reused:
            yield disclose("second-look", ref, f"The records of {stage.reused.ref} are judged again.")
        elif in_this_pool and not refuting:
            yield disclose("second-look", ref, f"These units had been looked at before: {describe(in_this_pool)}.")
        if in_other_pools:
            message = f"Another pool has the same levels or seeds: {describe(in_other_pools)}."
            yield disclose("other-pool", ref, message)


def _refuting(stage: StageEvidence, overlaps: Sequence[Overlap]) -> list[Overlap]:
    """The overlaps that make a claim of untouched units false. A first-format lock made no claim about content."""
    knows_content = version_of(stage.locked.lock) > 1
    in_pool = [overlap for overlap in overlaps if overlap.same_pool and stage.stage.design.untouched]
    knowable = [overlap for overlap in in_pool if _could_know_of(stage, overlap.touch)]
    return [overlap for overlap in knowable if knows_content or not overlap.by_relation]


def _could_know_of(stage: StageEvidence, touch: Touch) -> bool:
    """Whether a touch's units were on record when a stage's own were fixed. Counted ones are only at their end."""
    if touch.stage is None or not touch.stage.design.unit.is_open:
        return True
    fixed_by = stage.gate if stage.gate and stage.stage.design.unit.is_open else stage.locked.lock
    ref = touch.stage.ref
    return kinds.GATE.path(*ref) in fixed_by.bindings or withdrawal_event(ref.protocol) in fixed_by.seen


def _overlaps_with_neighbours(facts: Facts, stage: StageEvidence) -> list[Overlap]:
    opened = facts.evidence.ledger.opened.get(stage.ref)
    overlaps = []
    for kin in kin_of(facts, stage):
        if opened and all(kin.came_after(facts, path) for path in opened.paths):
            continue
        units = shared_units(facts.evidence.ledger.with_ids(stage.stage), kin.touch.units, related=True)
        if units:
            touch = kin.touch._replace(description=f"{kin.touch.description} in {kin.neighbour.folder}")
            overlaps.append(Overlap(touch, units, touch.pool == stage.locked.protocol.spec.pool, by_relation=True))
    return overlaps


def stages_of_a_draft_keep_apart(facts: Facts) -> Iterator[Finding]:
    """Saves the author from a freeze whose later stage could never open. Only the lock shows which share a script."""
    evidence = facts.evidence
    for stage in evidence.stages.values():
        if stage.locked.path not in evidence.proposed or not stage.stage.design.untouched:
            continue
        for sibling in siblings_that_come_first(stage.locked.protocol, stage.stage):
            units = shared_units(stage.stage, SeenUnits.of_stage(sibling), related=True)
            if units and stage.locked.scripts(stage.stage) & stage.locked.scripts(sibling):
                message = f"{stage.ref} claims untouched units, but {sibling.ref} runs the same file on {units}."
                yield StageFault("touched", message, _USE_FRESH_UNITS).against(stage, is_draft=True)


def rehearsals_keep_off_open_stages(facts: Facts) -> Iterator[Finding]:
    """Stops: rehearsing the units of an open stage, to see how it will come out before there is a verdict."""
    evidence = facts.evidence
    rehearsals = [touch for touch in evidence.ledger.touches if touch.rehearsal]
    for ref, stage in evidence.stages.items():
        meanwhile = [touch for touch in rehearsals if _was_open_then(evidence, stage, touch)]
        overlaps = evidence.ledger.overlaps_with(stage.locked, stage.stage, meanwhile) if meanwhile else []
        peeks = _refuting(stage, overlaps)
        if peeks:
            message = f"{ref} claims untouched units, but before its verdict it had {describe(peeks)}."
            fault = StageFault("touched", message, _USE_FRESH_UNITS, since=2, formerly="second-look")
            yield fault.against(stage, is_draft=False)
        elif overlaps and stage.judged:
            code = "second-look" if any(overlap.same_pool for overlap in overlaps) else "other-pool"
            yield disclose(code, ref, f"Before its verdict, {ref} had {describe(overlaps)}.")


def _was_open_then(evidence: StudyEvidence, stage: StageEvidence, rehearsal: Touch) -> bool:
    """Whether a rehearsal came after a stage's opening, and before its verdict or its withdrawal."""
    if str(stage.ref) not in rehearsal.seen or withdrawal_event(stage.ref.protocol) in rehearsal.seen:
        return False
    gates = evidence.ledger.gates.get(stage.ref)
    if gates:
        return any(rehearsal.paths[0] in gate.witnessed for gate in gates)
    return stage.ref not in evidence.closed
