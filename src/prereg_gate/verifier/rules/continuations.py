"""Rules for a stage that continues another: it may do so, and all that it changed on the way is disclosed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from ...errors import GateError, InvalidError, counted, listed
from ...evidence import kinds
from ...evidence.ledger import withdrawal_event
from ...evidence.stages import StageEvidence
from ...evidence.study import StudyEvidence
from ...records.importing import find_metrics
from ..amendments import amendments_behind, why_not_continuable
from ..facts import Facts, ResultFiles
from ..findings import Accusation, Finding, Obstacle, disclose

_START_AFRESH = "Remove `continues`, and use fresh levels."


def stages_may_be_continued(facts: Facts) -> Iterator[Finding]:
    """Stops: continuing a stage that has failed, that is still going on, or that another stage continues too."""
    evidence = facts.evidence
    for ref, stage in evidence.stages.items():
        old = stage.continued
        if old is None:
            continue
        is_draft = stage.locked.path in evidence.proposed
        breach = _breach(evidence, stage, old, is_draft)
        if breach:
            why, draft_remedy = breach
            message = f"{ref} cannot continue {old.ref}: {why}."
            remedy = draft_remedy if is_draft else ""
            yield Accusation("not-continuable", ref.protocol, [ref.stage], [stage.opening_path], message, remedy)
        if not stage.judged:
            yield from _unmerged_work(evidence, stage)
        if is_draft and old.stage.runs:
            yield from _lacking_metrics(stage, old)


def _breach(
    evidence: StudyEvidence, stage: StageEvidence, old: StageEvidence, is_draft: bool
) -> tuple[str, str] | None:
    """What is wrong, and how a draft can mend it."""
    lock = stage.locked.lock
    why = why_not_continuable(evidence, old)
    if why:
        return why, _START_AFRESH if old.ref in evidence.ledger.opened else "Remove `continues`."
    # Stops: finishing the same records in two ways, and keeping the better.
    for rival in evidence.ledger.continuations[old.ref]:
        came_later = (
            stage.ref.protocol in evidence.ledger.opened[rival.ref].seen and rival.ref.protocol not in lock.seen
        )
        if rival.ref != stage.ref and not came_later:
            return f"{rival.ref} does", f"Continue {rival.ref} instead. Or: {_START_AFRESH}"
    # Stops: going on with both stages. A draft only has to wait for this, which `freeze` tells it.
    had_ended = old.gate_path in lock.bindings or withdrawal_event(old.ref.protocol) in lock.seen
    if not had_ended and not is_draft:
        return "that was still open at the freeze", ""
    # Stops: squashing a bad record out of history, so that its run is made again.
    folders = tuple(f"gates/{earlier.ref}/" for earlier in stage.chain)
    gone = [
        path for path, sha in lock.witnessed.items() if path.startswith(folders) and not stage.store.holds(path, sha)
    ]
    if gone:
        return f"{listed(gone, 3)} was there at the freeze, and is missing or different", ""
    # Stops: reading the records while a stage that has to pass first is still being tried.
    not_passed = [ref for ref in stage.stage.after if stage.earlier[ref].gate_path not in lock.bindings]
    if not_passed:
        return f"it is open from its freeze, and so cannot wait for {listed(not_passed)}", "Take that out of `after`."
    if is_draft and any(map(evidence.is_void, stage.taken_over)):
        return "a violation has made it void", _START_AFRESH
    return None


def _unmerged_work(evidence: StudyEvidence, stage: StageEvidence) -> Iterator[Finding]:
    """Stops: leaving a bad record on a side branch, and making its run again in the successor."""
    refs = {old.ref for old in stage.chain}
    for path, commit in evidence.custody.elsewhere.items():
        place = kinds.place_of(path)
        if (place.protocol, place.stage) in refs:
            message = f"{stage.ref} takes over evidence that is not merged here ({path})."
            remedy = f"Merge it first. `git branch --all --contains {commit[:12]}` shows where it is."
            yield Obstacle("elsewhere", *stage.ref, message, remedy, is_unmerged_work=True)
            return


def _lacking_metrics(stage: StageEvidence, old: StageEvidence) -> Iterator[Finding]:
    """Saves the author from a freeze whose stage could never be judged: a record is never made a second time."""
    try:
        old.run_arrays(stage.stage).columns()
    except InvalidError as error:
        message = f"The records of {old.ref} cannot be judged by these rules. {error.message}"
        remedy = f"Use only metrics that those records have. Or: {_START_AFRESH}"
        yield Obstacle("not-continuable", *stage.ref, message, remedy)


def imported_records_are_taken_over(facts: Facts) -> Iterator[Finding]:
    """Stops: amending `records` to a new path, and so leaving the bad results behind at the old one."""
    for ref, stage in facts.evidence.stages.items():
        if stage.result is None or not stage.stage.sources:
            continue
        replaced = [path for old in stage.chain for path in _files_left_behind(facts, stage, old)]
        if replaced:
            names = listed(dict.fromkeys(replaced), 4)
            yield disclose("retried", ref, f"Before the amendment, some of these records had other values, in {names}.")
        # Stops: deleting the rows of a participant who did badly, once the amendment is frozen.
        gone = _counted_before(facts.evidence, stage).difference(stage.gate.ids if stage.gate else ())
        if gone:
            message = f"The files no longer hold {counted(len(gone), 'unit')} that they held before the amendment."
            yield disclose("retried", ref, message)


def _counted_before(evidence: StudyEvidence, stage: StageEvidence) -> set[str]:
    """The hashed ids of the counted units that a stage's chain had in its files at each withdrawal."""
    ids: set[str] = set()
    for old in stage.chain:
        withdrawal = evidence.withdrawals.get(old.ref.protocol)
        ids.update(withdrawal.ids.get(old.ref.stage, ()) if withdrawal else ())
    return ids


def _files_left_behind(facts: Facts, stage: StageEvidence, old: StageEvidence) -> Iterator[str]:
    """The files that `old` read and `stage` does not, in any version, if their values are not the judged ones."""
    results = facts.results.get(old.ref, ResultFiles())
    versions = [(result.source, result.file) for result in results.other or ()]
    versions += [(source, file) for source, files in results.present or () for file in files]
    sources = stage.stage.sources
    left = [(source, file) for source, file in versions if not any(new.covers(file.path) for new in sources)]
    if not left:
        return
    needs = {name: need for name, need in stage.stage.rules.needs.items() if name in old.stage.rules.needs}
    for source, file in left:
        with suppress(GateError):  # what could not be read was no result
            if not source.known and stage.is_contradicted_by(find_metrics(old.stage, [(source, [file])], needs)):
                yield old.stage.stored_name(file.path)


def amendments_are_disclosed(facts: Facts) -> Iterator[Finding]:
    """Stops: calling it a crash bug, and on the way tuning the code, lowering a threshold or adding seeds."""
    for ref, stage in facts.evidence.stages.items():
        for amendment in amendments_behind(stage.maker):
            step = f"From {amendment.old.ref} to {amendment.new.ref}"
            changed = [*amendment.in_rules, *amendment.in_making]
            if changed:
                message = f"{step}, after the stage was opened, this changed: {listed(changed, len(changed))}."
                yield disclose("amended", ref, message)
            if amendment.in_rules and amendment.records_may_have_existed:
                rules = listed(amendment.in_rules, len(amendment.in_rules))
                yield disclose("second-look", ref, f"{step}, when results may have been seen, this changed: {rules}.")
