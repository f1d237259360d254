"""What an audit comes to: the verifier's findings, held against the auditor's demands."""

from __future__ import annotations

from pydantic import Field

from ..base import Model
from ..errors import counted
from ..evidence import kinds
from ..evidence.models import Violation
from .demands import Demands, basis_of, objections, undrawn_passes
from .findings import StudyDisclosure
from .milestones import Setback, Transition, all_attempts, transitions
from .rules.timestamps import proven_times
from .state import State
from .successions import Succession, successions
from .timeline import Event, timeline
from .witnessing import WitnessSummary, summaries


class Proof(Model):
    """A time that an authority vouches for."""

    file: str
    time: str = Field(description="By which the file existed.")
    root: str = Field(description="The certificate that vouches for that.")


class Audit(Model):
    """What `gate audit --json` prints."""

    ok: bool = Field(description="Whether the record is honest. Failed stages and unmet demands do not change this.")
    milestone: int | None
    transitions: list[Transition]
    attempts: list[Setback] = Field(description="Every stage of the study that was opened and has not passed.")
    successions: list[Succession] = Field(description="How each successor differs from its forerunner.")
    violations: list[Violation]
    disclosures: list[StudyDisclosure]
    unmet: list[str] = Field(
        description="Why `--milestone`, `--require`, `--tries`, `--witness` or `--rerun` is not met."
    )
    events: list[Event]
    timestamps: list[Proof] = []
    witnesses: list[WitnessSummary] = []
    verified: list[str]
    not_verified: list[str]


def audit_of(state: State, demands: Demands) -> Audit:
    """Puts the findings together, and says which demands they leave unmet."""
    steps = transitions(state)
    return Audit(
        ok=not state.violations,
        milestone=steps[-1].to if steps else None,
        transitions=steps,
        attempts=all_attempts(state),
        successions=successions(state.evidence),
        violations=state.violations,
        disclosures=_by_subject(state, [*state.disclosures, *undrawn_passes(state, demands)]),
        unmet=_unmet(state, demands),
        events=timeline(state),
        timestamps=_proofs(state),
        witnesses=summaries(state.evidence),
        verified=_verified(state),
        not_verified=[*state.not_verified, *_unknown_keys(state, demands)],
    )


def _by_subject(state: State, disclosures: list[StudyDisclosure]) -> list[StudyDisclosure]:
    """The disclosures about the study, and then those about each protocol and its stages."""
    subjects: list[str | None] = [None]
    for protocol in state.evidence.locked:
        subjects += [protocol, *(str(stage.ref) for stage in state.evidence.stages_of(protocol))]
    places = {subject: place for place, subject in enumerate(subjects)}
    return sorted(disclosures, key=lambda disclosure: places.get(disclosure.about, len(places)))


def _unmet(state: State, demands: Demands) -> list[str]:
    unmet = objections(state, demands)
    reruns = state.facts.reruns
    if reruns is not None and not reruns and not basis_of(state, demands):
        unmet.append("no record was made by `gate run`, so none can be run again")
    for ref, rerun in (reruns or {}).items():
        if rerun.obstacle:
            unmet.append(f"{ref} could not be run again: {rerun.obstacle}")
    return list(dict.fromkeys(unmet))


def _proofs(state: State) -> list[Proof]:
    proofs = []
    for tokens in state.facts.tokens.values():
        for path, time in proven_times(state.evidence, tokens):
            proofs.append(Proof(file=path, time=time.isoformat(), root=tokens.root))
    return proofs


def _unknown_keys(state: State, demands: Demands) -> list[str]:
    """A signature says little until the auditor has the key from its holder."""
    keys = {statement.key for statement in state.evidence.store.statements.here} - {demands.witness}
    return [f"who holds {key.fingerprint}: anyone can make a key (see --witness)" for key in sorted(keys)]


def _verified(state: State) -> list[str]:
    """What was examined, in words."""
    evidence = state.evidence
    derived = [stage for ref, stage in evidence.stages.items() if stage.result and state.is_sound(ref)]
    records = sum(stage.result.records for stage in derived if stage.result)
    bound = sum(not kinds.is_evidence(path) for locked in evidence.locked.values() for path in locked.lock.bindings)
    lines = [
        f"{counted(len(derived), 'verdict')}, derived again from {counted(records, 'record')}",
        f"{counted(len(evidence.locked), 'lock')}, with {counted(bound, 'bound file')} followed by SHA-256",
    ]

    statements = evidence.store.statements.here
    if statements:
        lines.append(f"{counted(len(statements), 'signed statement')}, against the evidence")

    history = state.facts.history
    if history:
        files = counted(len(evidence.store.files), "file")
        lines.append(f"{files} of evidence, against {counted(len(history.parents), 'commit')} on all refs")
    if history and history.since:
        lines.append(f"all the evidence that {history.since[:12]} held")

    for ref, rerun in (state.facts.reruns or {}).items():
        if rerun.has_analysis and not rerun.differences:
            lines.append(f"the analysis of {ref}, by running it again")
        if rerun.agreed:
            lines.append(f"{counted(rerun.agreed, 'record')} of {ref}, run again and equal within {rerun.tolerance:g}")
    return lines
