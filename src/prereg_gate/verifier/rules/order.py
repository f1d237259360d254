"""Rules of order: nothing begins before its turn, or after its end.

These go by the verdicts as they were recorded. A later correction of the engine can take a pass away, but it cannot
make it dishonest to have relied on one.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import listed
from ...evidence import kinds
from ...evidence.models import EVERY_STAGE
from ..facts import Facts
from ..findings import Accusation, Finding, disclose


def stages_wait_their_turn(facts: Facts) -> Iterator[Finding]:
    """Stops: confirming after a failed validation, or before there is one."""
    for ref, lacking in facts.evidence.orphans.items():
        message = f"{ref} depends on {lacking}, whose lock is not here."
        lock = kinds.LOCK.path(ref.protocol)
        yield Accusation("out-of-order", ref.protocol, [EVERY_STAGE], [lock], message, "Merge the branch that has it.")

    for ref, stage in facts.evidence.stages.items():
        if stage.first_act and stage.awaited:
            message = f"{stage.first_act} exists although {listed(stage.awaited)} has not passed."
            yield Accusation("out-of-order", ref.protocol, [ref.stage], [stage.first_act], message)


def protocols_wait_for_their_permit(facts: Facts) -> Iterator[Finding]:
    """Stops: freezing the follow-up study before the pass that was to permit it."""
    evidence = facts.evidence
    for protocol, locked in evidence.locked.items():
        # A permit does not reach back to what was frozen before it.
        awaited = [stage.ref for stage in evidence.permitters(protocol) if protocol not in stage.locked.lock.seen]
        if awaited and not evidence.permits_of(protocol):
            message = f"{locked.path} exists although {listed(awaited)}, which permits it, had not passed."
            yield Accusation("not-permitted", protocol, [EVERY_STAGE], [locked.path], message)


def withdrawals_are_final(facts: Facts) -> Iterator[Finding]:
    """Stops: withdrawing, and then claiming the pass after all."""
    for protocol, withdrawal in facts.evidence.withdrawals.items():
        for stage in facts.evidence.stages_of(protocol):
            if stage.first_act and stage.judged and stage.ref.stage not in withdrawal.judged:
                message = f"{stage.ref} was judged after its withdrawal."
                yield Accusation("after-withdrawal", protocol, [stage.ref.stage], [stage.first_act], message)


def history_shows_the_order(facts: Facts) -> Iterator[Finding]:
    """Stops: passing off one commit with the freeze and the results in it as a preregistration with a history."""
    if facts.history is None:
        return
    unproven = []
    for ref, stage in facts.evidence.stages.items():
        if stage.first_act is None or stage.first_act in facts.evidence.proposed:
            continue
        if not all(_shown_before(facts, path, stage.first_act) for path in stage.prerequisites):
            unproven.append(ref)
    if unproven:
        message = (
            "History (squashed, perhaps) does not show that the freeze and the earlier verdicts came before "
            f"{listed(unproven)}. The hashes still agree."
        )
        yield disclose("order-unproven", None, message)


def _shown_before(facts: Facts, earlier: str, later: str) -> bool:
    """Whether one file was committed before another was first committed."""
    custody = facts.evidence.custody
    writers = custody.commits_that_wrote(later)
    first_writers = [commit for commit in writers if not facts.order.is_after(commit, writers)]
    return any(facts.order.is_after(commit, custody.commits_that_wrote(earlier)) for commit in first_writers)
