"""Rules for verdicts: each gate follows from the evidence, and no result goes without one unseen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...errors import listed
from ...evidence import kinds
from ...evidence.models import StoredGate
from ...evidence.stages import StageEvidence
from ..decision import differences
from ..facts import Facts
from ..findings import Accusation, Finding, StudyDisclosure, disclose


def decisions_follow_from_the_evidence(facts: Facts) -> Iterator[Finding]:
    """Stops: editing a verdict, or judging other records than those that are here."""
    for ref, stage in facts.evidence.stages.items():
        if stage.gate is None:
            continue
        if stage.result is None:
            yield _mismatch(stage, [stage.underivable.rstrip(".")])
            continue
        for disclosure in stage.result.disclosures:
            yield StudyDisclosure(**dict(disclosure), about=str(ref))

        mismatched = differences(stage, stage.gate, stage.result)
        problems = [str(difference) for difference in mismatched if not difference.corrections]
        problems += _other_inputs(stage, stage.gate)
        if problems:
            yield _mismatch(stage, problems)
        elif mismatched:
            causes = {correction.summary: None for difference in mismatched for correction in difference.corrections}
            message = f"The engine was corrected after this verdict ({listed(causes)}): {listed(mismatched, 3)}."
            yield disclose("recomputed", ref, message)


def _mismatch(stage: StageEvidence, problems: Sequence[str]) -> Accusation:
    message = f"{stage.gate_path} does not follow from the evidence: {listed(problems, 3)}."
    return Accusation("verdict-mismatch", stage.ref.protocol, [stage.ref.stage], [stage.gate_path], message)


def _other_inputs(stage: StageEvidence, gate: StoredGate) -> Iterator[str]:
    """How the files that a gate names differ from those that are here."""
    # Stops: adding a record or dropping a failed attempt after the verdict.
    hashes = stage.hashes
    if gate.evidence != hashes:
        paths = [path for path in hashes if not stage.store.is_making(path, gate.evidence.get(path))]
        paths += gate.evidence.keys() - hashes.keys()
        if paths:
            yield f"it was made from other evidence ({listed(paths, 3)})"
    # Stops: taking the ids out of a gate, to have the same people again.
    if stage.stage.design.unit.is_open and not set(stage.layout.units) <= set(gate.ids):
        yield "it does not name the units that were judged"
    # Stops: a verdict that was reached under another lock.
    for path, sha in stage.bindings.items():
        if gate.bindings.get(path) != sha and not stage.store.is_making(path, gate.bindings.get(path)):
            yield f"it does not bind {path} as the lock does"
    # Stops: squashing an earlier failure out of history.
    for path, sha in gate.bindings.items():
        if kinds.is_evidence(path) and not stage.store.holds(path, sha):
            yield f"it binds {path}, which is missing or different"


def complete_records_get_a_verdict(facts: Facts) -> Iterator[Finding]:
    """Stops: sparing a failure by never judging it, or by a withdrawal that does not mention it."""
    for ref, stage in facts.evidence.stages.items():
        withdrawal = facts.evidence.withdrawals.get(ref.protocol)
        if withdrawal and ref.stage in withdrawal.unjudged:
            yield disclose("unjudged", ref, withdrawal.unjudged[ref.stage])
        elif stage.opening and not stage.judged and _lacks_only_its_verdict(stage):
            yield disclose("unjudged", ref, "The records are complete, and no verdict is recorded.")


def _lacks_only_its_verdict(stage: StageEvidence) -> bool:
    return stage.has_all_records or (stage.stage.design.may_miss is not None and stage.runs_are_over)


def stored_disclosures(facts: Facts, findings: Sequence[Finding]) -> list[StudyDisclosure]:
    """What gates disclose beyond the findings. `check` may have seen things that a clone cannot."""
    derived = {(finding.about, finding.code) for finding in findings if isinstance(finding, StudyDisclosure)}
    stored = []
    for ref, stage in facts.evidence.stages.items():
        # Stops: shedding a disclosure by making the same verdict again in another clone.
        gates = facts.evidence.ledger.gates.get(ref, []) if stage.gate else []
        for disclosure in (disclosure for gate in gates for disclosure in gate.disclosures):
            if (str(ref), disclosure.code) not in derived:
                stored.append(StudyDisclosure(code=disclosure.code, message=disclosure.message, about=str(ref)))
    return list({(each.about, each.code, each.message): each for each in stored}.values())
