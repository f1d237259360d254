"""What a rule can find: an accusation, an obstacle, a disclosure, or a gap in what was verified."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from ..codes import CODES
from ..engine.result import Disclosure
from ..evidence.formats import version_of
from ..evidence.models import Violation
from ..evidence.stages import StageEvidence

MOST_FILES = 100
"""That a violation lists."""


class Accusation(NamedTuple):
    """The record is broken."""

    code: str
    protocol: str
    stages: Sequence[str]
    """Those that cannot count as passed because of it."""
    files: Sequence[str]
    message: str
    mend: str = ""
    """How to undo it, if that can be done."""
    commit: str | None = None

    @property
    def id(self) -> str:
        """The name by which a note owns up to it. No rebase, clone or later verdict changes it."""
        parts = [self.code, self.protocol, *sorted(self.files)]
        return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:10]

    def as_violation(self) -> Violation:
        """The accusation as it is shown and stored, with both ways out."""
        assert CODES[self.code].is_violation
        own_up = f'own up to it: `gate note {self.protocol} "what happened" --acknowledge {self.id}`.'
        if self.mend:
            remedy = f"{self.mend} Or {own_up}"
        elif CODES[self.code].mendable:
            remedy = f"If the file was damaged or edited before it was committed, put it right. Or {own_up}"
        else:
            remedy = f"What was recorded cannot be taken back, so {own_up}"
        if self.stages:
            remedy += " What it touches then counts as not passed."
        return Violation(
            id=self.id,
            code=self.code,
            message=self.message,
            remedy=remedy,
            protocol=self.protocol,
            stages=list(self.stages),
            files=list(self.files[:MOST_FILES]),
            commit=self.commit,
        )


class Obstacle(NamedTuple):
    """Nothing is broken yet, but to go on with a stage or a protocol would break the record."""

    code: str
    protocol: str
    stage: str | None
    """None for the protocol as a whole."""
    message: str
    remedy: str
    is_unmerged_work: bool = False
    """Whether a merge removes it. Then it is also too soon to withdraw."""
    is_lack_of_this_clone: bool = False
    """Whether a fetch removes it. Then nothing is wrong with the study."""


class StudyDisclosure(Disclosure):
    """A disclosure, with what it is about."""

    about: str | None = Field(None, description="The protocol or stage.")


class Gap(NamedTuple):
    """Something that was not verified."""

    what: str


Finding = Accusation | Obstacle | StudyDisclosure | Gap


def disclose(code: str, about: object, message: str) -> StudyDisclosure:
    """A disclosure about a protocol, a stage, or with None the whole study."""
    assert not CODES[code].is_violation
    return StudyDisclosure(code=code, message=message, about=None if about is None else str(about))


def successor_remedy(protocol: str) -> str:
    """The way on from a frozen protocol whose stage can never count."""
    return f'Run `gate withdraw {protocol} --reason "..."`, then freeze a successor on fresh levels.'


class StageFault(NamedTuple):
    """Something that keeps a stage from being an honest test, whether or not the stage has begun."""

    code: str
    message: str
    draft_remedy: str
    """What to change, while the protocol can still be changed."""
    since: int = 1
    """The first format of openings and gates whose release had this rule."""
    formerly: str = ""
    """What is disclosed instead, for a stage that an earlier release began."""

    def against(self, stage: StageEvidence, is_draft: bool) -> Finding:
        """An obstacle until the stage begins, and an accusation from then on. So commands and the audit agree."""
        ref = stage.ref
        if stage.first_act is None:
            remedy = self.draft_remedy if is_draft else successor_remedy(ref.protocol)
            return Obstacle(self.code, ref.protocol, ref.stage, self.message, remedy)
        # A rule that a later release adds never turns older evidence into a violation.
        act = stage.opening or stage.gate
        if act is not None and version_of(act) < self.since:
            return disclose(self.formerly, ref, self.message)
        return Accusation(self.code, ref.protocol, [ref.stage], [stage.first_act], self.message)
