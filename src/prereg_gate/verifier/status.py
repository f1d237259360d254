"""Where each protocol and stage stands, and the next command to type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import Field

from ..base import Model
from ..errors import listed
from ..evidence import kinds
from ..evidence.models import Violation
from ..evidence.stages import StageEvidence
from ..protocol.factors import label
from ..protocol.stage import Ref
from .milestones import transitions
from .state import State
from .waiting import waiting_for
from .witnessing import awaits_a_signature, awaits_its_draw

ASK_THE_WITNESS = "gate witness --key FILE"
_AUDIT = "gate audit"
Turn = Literal["researcher", "witness", "reviewer"]


class Activity(NamedTuple):
    """What an open stage's runs have done that is not committed yet."""

    recorded: int = 0
    queued: int = 0
    running: int = 0
    jobs: Sequence[str] = ()
    on_slurm: bool = False
    remark: str = ""


IDLE = Activity()


class Draft(NamedTuple):
    """A protocol that is not frozen."""

    title: str
    stages: Sequence[str]
    is_successor: bool


class StageStatus(Model):
    """Where one stage stands."""

    stage: str
    state: str = Field(description="draft, waiting, ready, open, complete, blocked, closed, void, or the verdict.")
    detail: str = ""
    next: str | None = None
    queued: int = 0
    running: int = 0
    jobs: list[str] = Field(default=[], description="The ids of its Slurm job arrays that are in the queue.")


class ProtocolStatus(Model):
    """Where one protocol stands."""

    protocol: str
    title: str
    state: str = Field(description="draft, open, closed or withdrawn.")
    stages: list[StageStatus]


class Status(Model):
    """What `gate status --json` prints."""

    protocols: list[ProtocolStatus]
    milestone: int | None
    violations: list[Violation]
    next: str
    turn: Turn = Field(description="Who is to type `next`.")


def status_of(state: State, drafts: Mapping[str, Draft], activity: Mapping[Ref, Activity]) -> Status:
    """The frozen protocols in their order, and then the drafts."""
    protocols = [_frozen_status(state, protocol, activity) for protocol in state.evidence.locked]
    protocols += [_draft_status(protocol, draft) for protocol, draft in drafts.items()]
    steps = transitions(state)
    command = _next_command(state, protocols, drafts)
    return Status(
        protocols=protocols,
        milestone=steps[-1].to if steps else None,
        violations=state.violations,
        next=command,
        turn=_whose_turn(state, command),
    )


def _whose_turn(state: State, command: str) -> Turn:
    if command == ASK_THE_WITNESS:
        return "witness"
    return "reviewer" if command == _AUDIT and not state.violations else "researcher"


def _frozen_status(state: State, protocol: str, activity: Mapping[Ref, Activity]) -> ProtocolStatus:
    evidence = state.evidence
    if protocol in evidence.withdrawals:
        word = "withdrawn"
    elif evidence.is_open(protocol):
        word = "open"
    else:
        word = "closed"
    stages = [stage_status(state, stage, activity.get(stage.ref, IDLE)) for stage in evidence.stages_of(protocol)]
    title = evidence.locked[protocol].protocol.spec.title
    return ProtocolStatus(protocol=protocol, title=title, state=word, stages=stages)


def _draft_status(protocol: str, draft: Draft) -> ProtocolStatus:
    detail = f"when it is ready: gate freeze {protocol}"
    stages = [StageStatus(stage=stage, state="draft", detail=detail) for stage in draft.stages]
    return ProtocolStatus(protocol=protocol, title=draft.title, state="draft", stages=stages)


def _next_command(state: State, protocols: Sequence[ProtocolStatus], drafts: Mapping[str, Draft]) -> str:
    evidence = state.evidence
    if state.violations:
        return _AUDIT
    if evidence.custody.uncommitted:
        return "git add gates && git commit"
    for protocol in evidence.locked:
        if _can_be_stamped_in_time(state, protocol):
            return f"gate timestamp {protocol}"
    commands = [stage.next for status in protocols for stage in status.stages if stage.next]
    # The researcher's own steps come first, so that one visit to the witness does for several stages.
    for command in commands:
        if command != ASK_THE_WITNESS:
            return command
    if commands or any(map(awaits_a_signature, evidence.stages.values())):
        return ASK_THE_WITNESS
    # A freeze is for good, so it is urged only where the study leads to it.
    for protocol, draft in drafts.items():
        is_permitted = any(state.passed(stage.ref) for stage in evidence.permitters(protocol))
        if not evidence.locked or draft.is_successor or is_permitted:
            return f"gate freeze {protocol}"
    return _AUDIT if protocols else "gate init"


def _can_be_stamped_in_time(state: State, protocol: str) -> bool:
    """Whether a lock lacks its timestamp, and can still get it before any stage has begun."""
    evidence = state.evidence
    if evidence.locked[protocol].protocol.spec.timestamp is None or not evidence.is_open(protocol):
        return False
    has_begun = any(stage.first_act for stage in evidence.stages_of(protocol))
    return not has_begun and not evidence.store.paths(kinds.TIMESTAMP, protocol)


def stage_status(state: State, stage: StageEvidence, activity: Activity = IDLE) -> StageStatus:
    """The first of these that applies: void, its verdict, closed, blocked, waiting, or how far its records are."""
    ref = stage.ref

    def status(word: str, detail: str = "", command: str | None = None) -> StageStatus:
        return StageStatus(stage=ref.stage, state=word, detail=detail, next=command)

    if stage.judged and not state.is_sound(ref):
        return status("void", "a violation touches it")
    if stage.result and stage.verdict:
        missed = [name for name, outcome in stage.result.checks.items() if not outcome.passed]
        details = [f"outcome {stage.result.outcome}"] if stage.result.outcome else []
        if missed:
            details.append(f"missed {listed(missed, 3)}")
        return status(stage.verdict, "; ".join(details))
    if ref in state.evidence.closed:
        return status("void" if state.evidence.is_void(ref) else "closed", state.evidence.closed[ref])
    obstacles = state.obstacles_to(ref)
    if obstacles:
        return status("blocked", obstacles[0].message, obstacles[0].remedy)
    waiting = waiting_for(state, stage)
    if waiting:
        return status("waiting", f"for {listed(waiting)}")
    if awaits_its_draw(state, stage):
        return status("waiting", f"for the witness to draw {listed(stage.stage.design.undrawn)}", ASK_THE_WITNESS)
    if not stage.stage.runs:
        return status("open", _where_records_go(stage), f"gate check {ref}")
    return _run_status(stage, activity)


def _where_records_go(stage: StageEvidence) -> str:
    paths = [source.template.text for source in stage.stage.sources if source.template and not source.known]
    if not paths:
        return ""
    selected = {name: value for name, value in stage.parameters.items() if name in stage.stage.selected}
    records = f"records of {label(selected)}" if selected else "records"
    return f"put the {records} in {listed(paths)}"


def _run_status(stage: StageEvidence, activity: Activity) -> StageStatus:
    planned = stage.stage.plan.size
    recorded = len(stage.runs.records) + activity.recorded
    details = [f"{recorded:,} of {planned:,} records"]
    if activity.running:
        details.append(f"{activity.running:,} running")
    if activity.queued:
        details.append(f"{activity.queued:,} queued")
    if activity.jobs:
        details.append(f"Slurm job {listed(activity.jobs, 4)}")
    if activity.remark:
        details.append(activity.remark)

    is_under_way = activity.queued or activity.running
    if (recorded >= planned or stage.runs_are_over) and not is_under_way:
        word = "complete"
        command = f"gate check {stage.ref}"
    else:
        word = "open" if stage.opening or stage.draw else "ready"
        command = f"gate run {stage.ref} --on slurm" if activity.on_slurm else f"gate run {stage.ref}"
    return StageStatus(
        stage=stage.ref.stage,
        state=word,
        detail="; ".join(details),
        next=command,
        queued=activity.queued,
        running=activity.running,
        jobs=list(activity.jobs),
    )
