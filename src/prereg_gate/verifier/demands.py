"""What an auditor may demand beyond an honest record: that a stage has passed, or that a milestone is reached."""

from __future__ import annotations

from collections.abc import Collection

from ..codes import ALLOWABLE
from ..protocol.stage import Ref
from .milestones import transitions
from .state import State


def objections_to_pass(state: State, ref: Ref, allowed: Collection[str]) -> list[str]:
    """Why a demand for a stage's pass is unmet. It rests on the stages before it, and on its protocol's permit."""
    if not state.passed(ref):
        return [f"{ref} has not passed"]
    basis = [ref, *state.evidence.stages[ref].earlier]
    objections = []
    for part in basis:
        disclosed = {disclosure.code for disclosure in state.disclosures_of(part)}
        for code in ALLOWABLE:
            if code in disclosed and code not in allowed:
                objections.append(f"{part} discloses `{code}` (accept that with --allow {code})")

    for protocol in dict.fromkeys(part.protocol for part in basis):
        # Any one clean permit is enough.
        permits = [objections_to_pass(state, permit.ref, allowed) for permit in state.evidence.permits_of(protocol)]
        if permits and all(permits):
            objections += permits[0]
    return objections


def objections_to_milestone(state: State, milestone: int, allowed: Collection[str]) -> list[str]:
    """Why a demand for a milestone is unmet. It rests on every transition up to that one."""
    steps = transitions(state)
    if not steps:
        return ["no pass has moved the milestone yet"]
    objections = []
    for step in steps:
        objections += objections_to_pass(state, Ref(step.protocol, step.stage), allowed)
        if step.to >= milestone:
            return objections
    return [f"the study is at milestone {steps[-1].to}, not {milestone}"]
