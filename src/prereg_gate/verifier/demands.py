"""What an auditor may demand beyond an honest record: that a stage has passed, or that a milestone is reached."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..protocol.keys import PublicKey
from ..protocol.stage import Ref
from .findings import StudyDisclosure, disclose
from .milestones import Transition, baseline, transitions
from .state import State
from .witnessing import has_signed, why_not_drawn


class Demands(NamedTuple):
    """What the auditor asks for."""

    milestone: int | None = None
    passes: Sequence[Ref] = ()
    allow: Collection[str] = ()
    """The disclosures that are accepted."""
    tries: int | None = None
    """The most tries that a milestone may have taken."""
    witness: PublicKey | None = None
    """The key that must have signed each pass, and drawn the units of those that are demanded."""


def objections(state: State, demands: Demands) -> list[str]:
    """Why the demands are not met. With none, they are."""
    reasons = []
    steps = transitions(state)
    if demands.milestone is not None and not steps:
        start = baseline(state)
        why = "" if start is None else f" (the study began at {start}, so the first pass must have `from = {start}`)"
        reasons.append(f"no pass has moved the milestone yet{why}")
    elif demands.milestone is not None and steps[-1].to < demands.milestone:
        reasons.append(f"the study is at milestone {steps[-1].to}, not {demands.milestone}")
    reasons += [f"{ref} has not passed" for ref in demands.passes if not state.passed(ref)]
    reasons += _too_many_tries(state, demands)
    reasons += _not_witnessed(state, demands)

    for ref in basis_of(state, demands):
        if not state.passed(ref):
            reasons.append(f"{ref} has not passed")
        for code in _unaccepted(state, ref, demands.allow):
            reasons.append(f"{ref} discloses `{code}` (accept that with --allow {code})")
        # Stops: a rerun of some other stage passing for a check of the one that is demanded.
        is_imported = not state.evidence.stages[ref].maker.stage.runs
        if state.facts.reruns is not None and is_imported and "imported" not in demands.allow:
            reasons.append(f"{ref} is imported, so it cannot be run again (accept that with --allow imported)")
    return reasons


def _too_many_tries(state: State, demands: Demands) -> list[str]:
    """Stops: trying until chance gives a pass."""
    if demands.tries is None:
        return []
    steps = demanded_steps(state, demands.milestone) or transitions(state)
    if not steps and demands.milestone is None:
        return ["--tries counts the tries for a milestone, and no pass has moved one"]
    too_many = [step for step in steps if step.tries > demands.tries]
    return [f"milestone {step.to} took {step.tries} tries, more than {demands.tries}" for step in too_many]


def _not_witnessed(state: State, demands: Demands) -> list[str]:
    """Stops: a pass on seeds that were tried first, and one that was signed with a key of the researcher's own."""
    key = demands.witness
    if key is None:
        return []
    if demands.milestone is None and not demands.passes:
        return ["--witness adds to a demand, so give --milestone or --require"]
    unsigned = [ref for ref in basis_of(state, demands) if not has_signed(key, state.evidence.stages[ref])]
    reasons = [f"{key.fingerprint} has not signed the pass of {ref}" for ref in unsigned]
    if "not-drawn" not in demands.allow:
        for disclosure in undrawn_passes(state, demands):
            reasons.append(f"{disclosure.about} discloses `not-drawn` (accept that with --allow not-drawn)")
    return reasons


def undrawn_passes(state: State, demands: Demands) -> list[StudyDisclosure]:
    """Discloses each demanded pass whose units the demanded witness did not draw. Earlier passes may list theirs."""
    if demands.witness is None:
        return []
    demanded = [Ref(step.protocol, step.stage) for step in demanded_steps(state, demands.milestone)[-1:]]
    demanded += filter(state.passed, demands.passes)
    disclosures = []
    for ref in dict.fromkeys(demanded):
        why = why_not_drawn(demands.witness, state.evidence.stages[ref])
        if why:
            disclosures.append(disclose("not-drawn", ref, f"The units may have been tried first: {why}."))
    return disclosures


def demanded_steps(state: State, milestone: int | None) -> list[Transition]:
    """The transitions up to a milestone. None at all if it is not reached."""
    if milestone is None:
        return []
    steps = transitions(state)
    for count, step in enumerate(steps, 1):
        if step.to >= milestone:
            return steps[:count]
    return []


def basis_of(state: State, demands: Demands) -> list[Ref]:
    """The passes that the demands rest on: those demanded, the stages before them, and their protocols' permits."""
    demanded = [Ref(step.protocol, step.stage) for step in demanded_steps(state, demands.milestone)]
    demanded += filter(state.passed, demands.passes)
    return list(dict.fromkeys(part for ref in demanded for part in _basis_of_pass(state, ref, demands.allow)))


def _basis_of_pass(state: State, ref: Ref, allowed: Collection[str]) -> list[Ref]:
    stages = state.evidence.stages
    basis = [ref, *stages[ref].earlier]
    # Stops: amending a stage so that it no longer waits for a pass, or a permit, that has a disclosure.
    continued = [old for part in basis for old in stages[part].chain]
    basis = list(dict.fromkeys([*basis, *(earlier for old in continued for earlier in old.earlier)]))
    for protocol in dict.fromkeys(part.protocol for part in [*basis, *(old.ref for old in continued)]):
        permits = [_basis_of_pass(state, permit.ref, allowed) for permit in state.evidence.permits_of(protocol)]
        # Any one permit is enough, so the cleanest is taken.
        basis += min(permits, key=lambda refs: _blemishes(state, refs, allowed), default=[])
    return basis


def _blemishes(state: State, refs: Sequence[Ref], allowed: Collection[str]) -> int:
    return sum(len(_unaccepted(state, ref, allowed)) + (not state.passed(ref)) for ref in refs)


def _unaccepted(state: State, ref: Ref, allowed: Collection[str]) -> list[str]:
    """The starred disclosures of a stage that `--allow` does not accept."""
    codes = dict.fromkeys(disclosure.code for disclosure in state.disclosures_of(ref) if disclosure.is_starred)
    return [code for code in codes if code not in allowed]
