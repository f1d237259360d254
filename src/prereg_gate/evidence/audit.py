"""What an audit comes to."""

from __future__ import annotations

import math
from collections.abc import Iterator

from pydantic import Field

from ..base import Model
from ..engine.result import Disclosure
from ..errors import listed
from ..stats.bounds import t_critical
from . import layout
from .milestones import Transition, disclosures_of
from .models import EVERY_STAGE, Violation
from .state import State
from .story import Event
from .verify import AGREEMENT


class Remark(Disclosure):
    about: str | None = Field(None, description="The protocol or stage.")

    @classmethod
    def of(cls, disclosure: Disclosure, about: object = None) -> Remark:
        return cls(code=disclosure.code, message=disclosure.message, about=None if about is None else str(about))


class Proof(Model):
    file: str
    time: str = Field(description="By which the file existed.")
    root: str = Field(description="The certificate that vouches for that.")


class Audit(Model):
    ok: bool = Field(description="Whether the record is honest. Failed stages and unmet demands do not change this.")
    milestone: int | None
    transitions: list[Transition]
    violations: list[Violation]
    disclosures: list[Remark]
    unmet: list[str] = Field(description="Why `--milestone`, `--require` or `--rerun` is not met.")
    events: list[Event]
    timestamps: list[Proof] = []
    verified: list[str]
    not_verified: list[str]


def remarks(state: State) -> Iterator[Remark]:
    yield from map(Remark.of, state.custody.disclosures)
    for ref, standing in state.stages.items():
        if standing.judged:
            yield from (Remark.of(each, ref) for each in disclosures_of(state, standing))
        elif standing.opening:
            yield from (Remark.of(each, ref) for each in standing.remarks(None))
            if len(standing.records) == standing.stage.plan.size and ref.protocol not in state.withdrawals:
                yield Remark(
                    code="unjudged", about=str(ref), message="The records are complete, and no verdict is recorded."
                )
    for name, withdrawal in state.withdrawals.items():
        yield from (
            Remark(code="unjudged", about=f"{name}/{stage}", message=why) for stage, why in withdrawal.unjudged.items()
        )
    for note in state.notes.values():
        for violation in note.acknowledges:
            yield Remark(
                code="acknowledged", about=violation.protocol, message=f"{violation.message} Owned up to: {note.text}"
            )
    for name, seen in state.observed.items():
        if seen.absent:
            yield Remark(
                code="unverified", about=name, message=f"Bound data is not on this machine: {listed(seen.absent)}."
            )


def false_criticals(state: State) -> Iterator[Violation]:
    for name, frozen in state.frozen.items():
        for (df, level), value in frozen.criticals.items():
            true = float(t_critical(min(df, 10**9), level))
            if not math.isclose(value, true, rel_tol=AGREEMENT):
                message = (
                    f"{layout.lock(name)} has {value} as the t critical value "
                    f"for {df} degrees of freedom; it is {true}."
                )
                yield Violation.of("critical-value", name, [EVERY_STAGE], [layout.lock(name)], message, "")
                break
