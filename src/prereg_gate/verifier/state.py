"""What the verifier found, and the one answer to whether a stage has passed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..codes import CODES
from ..engine.result import Disclosure
from ..evidence.models import Gate, GateContext, Violation
from ..evidence.study import StudyEvidence
from ..protocol.stage import Ref
from .facts import Facts
from .findings import Accusation, Finding, Gap, Obstacle, StudyDisclosure

_PLACE_IN_TABLE = {code: place for place, code in enumerate(CODES)}


@dataclass(frozen=True)
class State:
    """The facts, and the findings that follow from them."""

    facts: Facts
    accusations: tuple[Accusation, ...]
    """Those that nobody has owned up to."""
    taints: tuple[Violation, ...]
    """Every violation, owned up to or not. Owning up clears the audit, and never brings a pass back."""
    obstacles: tuple[Obstacle, ...]
    disclosures: tuple[StudyDisclosure, ...]
    not_verified: tuple[str, ...]

    @classmethod
    def of(cls, facts: Facts, findings: Sequence[Finding]) -> State:
        """Sorts findings by their kind."""
        acknowledged = facts.evidence.acknowledged
        accusations = {finding.id: finding for finding in findings if isinstance(finding, Accusation)}
        causes = [
            accusation for name, accusation in accusations.items() if accusation.mend and name not in acknowledged
        ]
        accusations = {name: _with_mend(facts, accusation, causes) for name, accusation in accusations.items()}
        violations = [accusation.as_violation() for accusation in accusations.values()]
        return cls(
            facts=facts,
            accusations=tuple(accusation for name, accusation in accusations.items() if name not in acknowledged),
            taints=(*acknowledged.values(), *violations),
            obstacles=tuple(finding for finding in findings if isinstance(finding, Obstacle)),
            disclosures=tuple(finding for finding in findings if isinstance(finding, StudyDisclosure)),
            not_verified=tuple(dict.fromkeys(finding.what for finding in findings if isinstance(finding, Gap))),
        )

    @property
    def evidence(self) -> StudyEvidence:
        """The study's evidence."""
        return self.facts.evidence

    @cached_property
    def violations(self) -> list[Violation]:
        """What fails the audit."""
        return [accusation.as_violation() for accusation in self.accusations]

    def violations_under(self, protocol: str) -> list[Violation]:
        """Those that touch a protocol, or a stage that it rests on. They stop all work on it."""
        basis = self.evidence.basis(protocol)
        return [
            violation
            for violation in self.violations
            if violation.protocol == protocol or any(violation.touches(*ref) for ref in basis)
        ]

    def obstacles_to(self, ref: Ref) -> list[Obstacle]:
        """Why opening, running or judging a stage would break the record."""
        return [
            obstacle
            for obstacle in self.obstacles
            if obstacle.protocol == ref.protocol and obstacle.stage in (None, ref.stage)
        ]

    def is_sound(self, ref: Ref) -> bool:
        """Whether no violation touches a stage, or what it is made from."""
        stage = self.evidence.stages[ref]
        basis = {ref, stage.maker.ref, *stage.earlier}
        for part in (stage.maker, *stage.earlier.values()):
            basis.update(part.taken_over)
        return not any(taint.touches(*part) for taint in self.taints for part in basis)

    def passed(self, ref: Ref) -> bool:
        """Whether a stage has passed: it is sound, and it and every stage before it pass, as stored and as derived."""
        stage = self.evidence.stages.get(ref)
        if stage is None or not self.is_sound(ref):
            return False
        return stage.verdict == "pass" and all(earlier.verdict == "pass" for earlier in stage.earlier.values())

    def disclosures_of(self, ref: Ref) -> list[Disclosure]:
        """What is disclosed of a stage: what this release derives, and what its gate says besides."""
        about_it = [disclosure for disclosure in self.disclosures if disclosure.about == str(ref)]
        about_it.sort(key=lambda disclosure: _PLACE_IN_TABLE.get(disclosure.code, len(CODES)))
        return [Disclosure(**{name: getattr(each, name) for name in Disclosure.model_fields}) for each in about_it]

    def lasting_disclosures_of(self, ref: Ref) -> list[Disclosure]:
        """Those that belong in a gate. The others come and go with what the study does later."""
        passing = {name for name, code in CODES.items() if code.passing}
        return [disclosure for disclosure in self.disclosures_of(ref) if disclosure.code not in passing]

    def gate(self, ref: Ref) -> Gate | None:
        """A stage's gate as people are shown it, derived again. None if there is none that counts."""
        stage = self.evidence.stages.get(ref)
        if stage is None or stage.gate is None or stage.result is None or not self.is_sound(ref):
            return None
        fields = dict(stage.result)
        fields.update({name: getattr(stage.gate, name) for name in GateContext.model_fields})
        fields.update(format=stage.gate.format, verdict=stage.verdict, disclosures=self.lasting_disclosures_of(ref))
        if stage.verdict != "pass":
            fields["selected"] = None
        return Gate.model_construct(**fields)


def _with_mend(facts: Facts, accusation: Accusation, causes: Sequence[Accusation]) -> Accusation:
    """Adds a way out that the rule cannot see, so that nobody owns up to what could be undone."""
    if accusation.mend:
        return accusation
    custody = facts.evidence.custody
    if all(path in custody.uncommitted and path not in custody.versions for path in accusation.files):
        return accusation._replace(mend="It was never committed, so move it out of gates/.")
    for cause in causes:
        if cause.protocol == accusation.protocol:
            return accusation._replace(mend=f"This may follow from {cause.code} {cause.id}, so mend that first.")
    return accusation
