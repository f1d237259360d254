"""Where each protocol and stage stands, and the next command to type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import Field

from ..base import Model
from ..errors import ViolationError, listed
from ..protocol.factors import label
from . import rules
from .milestones import transitions
from .models import Violation
from .standing import Standing
from .state import State


class Activity(NamedTuple):
    """What an open stage's runs have done that is not committed yet."""

    recorded: int = 0
    queued: int = 0
    running: int = 0
    jobs: Sequence[str] = ()
    on_slurm: bool = False
    remark: str = ""


IDLE = Activity()


class StageStatus(Model):
    stage: str
    state: str = Field(description="draft, waiting, ready, open, complete, blocked, closed, void, or the verdict.")
    detail: str = ""
    next: str | None = None
    queued: int = 0
    running: int = 0
    jobs: list[str] = Field(default=[], description="The ids of its Slurm job arrays that are in the queue.")


class ProtocolStatus(Model):
    protocol: str
    title: str
    state: str = Field(description="draft, open, closed or withdrawn.")
    stages: list[StageStatus]


class Status(Model):
    protocols: list[ProtocolStatus]
    milestone: int | None
    violations: list[Violation]
    next: str


def stage_status(state: State, standing: Standing, activity: Activity = IDLE) -> StageStatus:
    ref = standing.ref

    def status(word: str, detail: str = "", step: str | None = None) -> StageStatus:
        return StageStatus(stage=ref.stage, state=word, detail=detail, next=step)

    if standing.judged and not state.is_sound(ref):
        return status("void", "a violation touches it")
    if standing.result:
        missed = [name for name, outcome in standing.result.checks.items() if not outcome.passed]
        return status(standing.result.verdict, f"missed {listed(missed, 3)}" if missed else "")
    if ref in state.closed:
        return status("void" if state.is_void(ref) else "closed", state.closed[ref])
    try:
        rules.refuse_spoilt(state, standing)
    except ViolationError as error:
        return status("blocked", error.message, error.remedy)
    if waiting := rules.waiting_for(state, standing):
        return status("waiting", f"for {listed(waiting)}")
    if not standing.stage.runs:
        selected = {name: value for name, value in standing.parameters.items() if name in standing.stage.selected}
        chosen = f" of {label(selected)}" if selected else ""
        paths = [source.template.text for source in standing.stage.sources if source.template and not source.known]
        return status("open", f"put the records{chosen} in {listed(paths)}" if paths else "", f"gate check {ref}")
    return _of_runs(standing, activity)


def _of_runs(standing: Standing, activity: Activity) -> StageStatus:
    ref, size, made = standing.ref, standing.stage.plan.size, len(standing.records) + activity.recorded
    complete = (made >= size or standing.exhausted) and not (activity.queued or activity.running)
    parts = [
        f"{made:,} of {size:,} records",
        f"{activity.running:,} running" if activity.running else "",
        f"{activity.queued:,} queued" if activity.queued else "",
        f"Slurm job {listed(activity.jobs, 4)}" if activity.jobs else "",
        activity.remark,
    ]
    return StageStatus(
        stage=ref.stage,
        state="complete" if complete else "open" if standing.opening else "ready",
        detail="; ".join(filter(None, parts)),
        next=f"gate check {ref}" if complete else f"gate run {ref}{' --on slurm' if activity.on_slurm else ''}",
        queued=activity.queued,
        running=activity.running,
        jobs=list(activity.jobs),
    )


class Draft(NamedTuple):
    title: str
    stages: Sequence[str]
    successor: bool


def _unstamped(state: State) -> list[str]:
    """Protocols whose lock can still get its timestamp before any stage has begun."""
    asking = (name for name, frozen in state.frozen.items() if frozen.protocol.spec.timestamp and state.is_open(name))
    fresh = (name for name in asking if not any(each.opening or each.judged for each in state.of(name)))
    return [name for name in fresh if not state.archive.paths(name, "timestamp")]


def status_of(state: State, drafts: Mapping[str, Draft], activity: Mapping[str, Activity]) -> Status:
    protocols = [
        ProtocolStatus(
            protocol=name,
            title=frozen.protocol.spec.title,
            state="withdrawn" if name in state.withdrawals else "open" if state.is_open(name) else "closed",
            stages=[stage_status(state, each, activity.get(str(each.ref), IDLE)) for each in state.of(name)],
        )
        for name, frozen in state.frozen.items()
    ]
    steps = [f"gate timestamp {name}" for name in _unstamped(state)]
    steps += [stage.next for protocol in protocols for stage in protocol.stages if stage.next]
    for name, draft in drafts.items():
        detail = f"when it is ready: gate freeze {name}"
        stages = [StageStatus(stage=stage, state="draft", detail=detail) for stage in draft.stages]
        protocols.append(ProtocolStatus(protocol=name, title=draft.title, state="draft", stages=stages))
        # A freeze is for good, so it is urged only where the study leads to it.
        if not state.frozen or draft.successor or any(state.passed(each.ref) for each in state.permitters(name)):
            steps.append(f"gate freeze {name}")
    if state.custody.uncommitted:
        steps.insert(0, "git add gates && git commit")
    moves = transitions(state)
    return Status(
        protocols=protocols,
        milestone=moves[-1].to if moves else None,
        violations=state.violations,
        next=steps[0] if steps and not state.violations else "gate audit" if protocols else "gate init",
    )
