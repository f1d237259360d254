"""Rules for tries: what was opened before a pass is accounted for, in this study and in its neighbours."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import listed
from ...evidence import kinds
from ..attempts import Opened
from ..facts import Facts
from ..findings import Finding, Gap, disclose


def attempts_are_accounted_for(facts: Facts) -> Iterator[Finding]:
    """Stops: running rivals and leaving the bad ones a record short; trying on branches and sharing only the winner."""
    attempts = facts.attempts
    if not attempts.may_be_unaccounted:
        return
    for ref, stage in facts.evidence.stages.items():
        if not stage.recorded_pass:
            continue
        before = attempts.before(stage)
        abandoned = [each for each in before if each.outcome == "open" and each.is_rival_of(stage.stage)]
        if abandoned:
            names = listed(map(_name, abandoned), 20)
            message = f"Opened for the same milestone, with no verdict: {names}. Judge or withdraw to clear this."
            yield disclose("abandoned", ref, message)
        hidden = [_name(each) for each in before if each.outcome == "hidden"]
        if hidden:
            message = (
                f"Opened before this pass, and not in this clone: {listed(hidden, 20)}. "
                "Fetch every branch, or ask the authors to merge that work."
            )
            yield disclose("hidden-attempt", ref, message)


def _name(opened: Opened) -> str:
    where = f"in {opened.study}" if opened.study else opened.detail
    return f"{opened.ref} ({where})" if where else str(opened.ref)


def neighbours_setbacks_are_disclosed(facts: Facts) -> Iterator[Finding]:
    """Stops: failing in one folder, and starting again in the next with a script that looks like another."""
    failed = []
    for neighbour in facts.evidence.custody.neighbours:
        for tenancy in neighbour.tenancies:
            if tenancy.removed:
                where = f"in {neighbour.folder}: {listed(tenancy.removed, 3)}"
                message = f"Evidence of `{tenancy.lineage.protocol}` was removed from another study, {where}."
                yield disclose("other-study", None, message)
        for path, gate in neighbour.store.ever(kinds.GATE):
            if gate.verdict != "pass" and gate.protocol in neighbour.protocols:
                failed.append(neighbour.folder + path)
        if neighbour.store.has_newer_formats:
            yield Gap(f"whether the study in {neighbour.folder}, which a later release wrote, is the same experiment")
    if failed:
        message = f"Other studies in this repository have stages that did not pass: {listed(dict.fromkeys(failed), 6)}."
        yield disclose("other-study", None, message)
