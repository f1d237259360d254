"""`gate audit`. It writes nothing, and runs none of the study's code unless it is asked to rerun."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..errors import counted
from ..evidence import rules
from ..evidence.audit import Audit, Remark, false_criticals, remarks
from ..evidence.milestones import milestone_objections, objections, transitions
from ..evidence.state import State
from ..evidence.story import story, unproven_order
from .hindsight import bound_history, changed_sources
from .rerun import Reruns, rerun
from .timestamps import verify_timestamps
from .workspace import Workspace


@dataclass(frozen=True)
class Demands:
    milestone: int | None = None
    require: Sequence[str] = ()
    allow: Collection[str] = ()
    since: str | None = None
    rerun: int | None = 0
    """How many records to run again; None for all."""


def audit(workspace: Workspace, demands: Demands) -> tuple[Audit, State]:
    workspace.since = demands.since
    state = workspace.settled_state(may_write=False)
    history, timestamps = workspace.history, verify_timestamps(workspace, state)
    state.accuse([*false_criticals(state), *timestamps.violations])
    if not state.violations:
        rules.require_committed(state)
    required = [workspace.ref(text) for text in demands.require]
    reruns = Reruns() if demands.rerun == 0 else rerun(workspace, state, demands.rerun)
    state.accuse(reruns.violations)
    unmet = [] if demands.milestone is None else milestone_objections(state, demands.milestone, demands.allow)
    unmet += [each for ref in required for each in objections(state, ref, demands.allow)]
    disclosures = [
        *remarks(state),
        *map(Remark.of, unproven_order(state, history)),
        *bound_history(workspace, state),
        *changed_sources(workspace, state),
        *timestamps.remarks,
    ]
    steps = transitions(state)
    found = Audit(
        ok=not state.violations,
        milestone=steps[-1].to if steps else None,
        transitions=steps,
        violations=state.violations,
        disclosures=disclosures,
        unmet=list(dict.fromkeys([*unmet, *reruns.obstacles])),
        events=story(state, history),
        timestamps=timestamps.proofs,
        verified=[*_verified(workspace, state), *reruns.reproduced],
        not_verified=_not_verified(demands),
    )
    return found, state


def _verified(workspace: Workspace, state: State) -> list[str]:
    derived = [each for each in state.stages.values() if each.result and state.is_sound(each.ref)]
    records, commits = sum(each.stage.plan.size for each in derived), len(workspace.history.parents)
    bound = sum(not path.startswith("gates/") for frozen in state.frozen.values() for path in frozen.lock.bindings)
    return [
        f"{counted(len(derived), 'verdict')}, derived again from {counted(records, 'record')}",
        f"{counted(len(state.frozen), 'lock')}, with {counted(bound, 'bound file')} followed by SHA-256",
        f"{counted(len(state.archive.files), 'file')} of evidence, against {counted(commits, 'commit')} on all refs",
        *([f"all the evidence that {workspace.since} held"] if workspace.since else []),
    ]


def _not_verified(demands: Demands) -> list[str]:
    gaps = ["runs made outside `gate`, and that the runner does what the protocol's prose says"]
    if demands.rerun is not None:
        gaps.append(f"that {'the other' if demands.rerun else 'the'} records are what their runs gave (see --rerun)")
    gaps.append(f"history rewritten in every copy{f' before {demands.since}' if demands.since else ' (see --since)'}")
    return gaps
