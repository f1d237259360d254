"""The one verifier. The audit, every command and the pre-commit hook ask this, and nothing that it finds is stored.

A pass counts only if all of this holds:

1. Custody: each file of evidence keeps its first content, on every branch and through every rewrite.
2. Form: each file is what its place says, and belongs to a frozen plan.
3. Locks: a lock tells the truth, and what it binds, or a witness signed, is as it was.
4. Order: nothing began before its turn or its draw, or after its end.
5. Freshness: nobody had seen results for the units, and no record predates the rules.
6. Verdicts: the decision in each gate follows from the evidence.
7. Tries: whatever was opened before it is accounted for.

Whatever falls short of a violation, and a reader would want to know, is disclosed.

To add a rule, write a function from `Facts` to findings in `rules/`, list it in `RULES`, and list its code in `codes`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .facts import Facts
from .findings import Finding
from .rules import (
    bound_files,
    continuations,
    custody,
    early_records,
    form,
    freshness,
    locks,
    lookalikes,
    order,
    records,
    repeats,
    result_files,
    timestamps,
    tries,
    verdicts,
    witnesses,
)
from .state import State

Rule = Callable[[Facts], Iterable[Finding]]

# The first violation is the one that a refusal explains, so causes come before their effects.
RULES: tuple[Rule, ...] = (
    # 1. Custody
    custody.files_keep_their_first_content,
    custody.unmerged_work_is_not_done_again,
    custody.acknowledgements_are_disclosed,
    # 2. Form
    form.files_can_be_read,
    form.runs_carry_their_stamp,
    form.files_belong_to_a_plan,
    # 3. Locks
    bound_files.files_are_as_frozen,
    bound_files.files_stayed_as_frozen,
    bound_files.imported_records_had_the_frozen_code,
    locks.critical_values_are_true,
    locks.bound_evidence_is_here,
    locks.witnessed_evidence_is_here,
    locks.protocols_would_be_admitted,
    timestamps.tokens_are_valid,
    witnesses.statements_are_signed,
    witnesses.signed_evidence_is_here,
    # 4. Order
    witnesses.drawn_levels_are_the_witnesses,
    witnesses.amendments_keep_their_witness,
    order.stages_wait_their_turn,
    order.protocols_wait_for_their_permit,
    order.withdrawals_are_final,
    continuations.stages_may_be_continued,
    order.history_shows_the_order,
    # 5. Freshness
    freshness.successors_stay_in_their_pool,
    freshness.units_are_untouched,
    freshness.stages_of_a_draft_keep_apart,
    witnesses.pools_have_enough_levels,
    repeats.values_are_new,
    freshness.rehearsals_keep_off_open_stages,
    early_records.records_come_after_the_opening,
    lookalikes.records_are_in_no_older_file,
    result_files.every_version_can_be_read,
    result_files.known_sources_are_bound,
    result_files.old_lookups_are_disclosed,
    result_files.records_were_not_replaced,
    continuations.imported_records_are_taken_over,
    # 6. Verdicts
    verdicts.decisions_follow_from_the_evidence,
    verdicts.complete_records_get_a_verdict,
    records.origins_are_disclosed,
    continuations.amendments_are_disclosed,
    records.reruns_agree,
    # 7. Tries
    tries.attempts_are_accounted_for,
    tries.neighbours_setbacks_are_disclosed,
)


def verify(facts: Facts) -> State:
    """Runs every rule over the facts."""
    findings: list[Finding] = []
    for rule in RULES:
        findings.extend(rule(facts))
    findings.extend(verdicts.stored_disclosures(facts, findings))
    return State.of(facts, findings)
