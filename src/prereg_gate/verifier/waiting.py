"""The only rules that commands have of their own: a request is sound, but something else has to happen first.

They exit 4. A command asks the verifier before it asks these, so a violation is never reported as mere waiting.
"""

from __future__ import annotations

from ..errors import NotNowError, listed
from ..evidence import kinds
from ..evidence.stages import StageEvidence
from ..protocol.stage import Protocol, Ref, Stage
from .amendments import amend_command
from .refusals import refuse_obstacles, refuse_violations
from .state import State


def frozen_stage(state: State, ref: Ref) -> StageEvidence:
    """The evidence of a frozen stage, if nothing is wrong in what it rests on."""
    refuse_violations(state.violations_under(ref.protocol))
    if ref in state.evidence.stages:
        return state.evidence.stages[ref]
    refuse_obstacles(state.obstacles_to(ref))
    require_unspent_id(state, ref.protocol)
    raise NotNowError("not-frozen", f"`{ref.protocol}` is a draft.", f"Commit it and run `gate freeze {ref.protocol}`.")


def require_unspent_id(state: State, protocol: str) -> None:
    """For a protocol that cannot be used: if it has a lock all the same, its id is spent."""
    if kinds.LOCK.path(protocol) in state.evidence.store.files:
        raise NotNowError("closed", f"The lock of `{protocol}` is void.", "Freeze a successor under a new id.")


def require_committed(state: State) -> None:
    """Evidence that only the work tree holds could be lost, or edited unseen."""
    uncommitted = state.evidence.custody.uncommitted
    if uncommitted:
        message = f"Evidence is not committed on this branch: {listed(uncommitted, 4)}."
        raise NotNowError("uncommitted-evidence", message, "Run `git add gates && git commit`.")


def waiting_for(state: State, stage: StageEvidence) -> list[Ref]:
    """The stages that must pass first, and the one whose records must be judged first."""
    refs = [ref for ref in stage.stage.after if not state.passed(ref)]
    if stage.reused and not stage.reused.judged:
        refs.append(stage.reused.ref)
    return refs


def require_turn(state: State, stage: StageEvidence) -> None:
    """Raises unless a stage may be opened, run or judged now."""
    ref = stage.ref
    if ref in state.evidence.closed:
        latest = state.evidence.ledger.last_in_chain(ref)
        remedy = f"To go on, draft a successor: `{amend_command(ref.protocol)}`."
        if latest != ref:
            remedy = f"Name {latest} in its place."
        raise NotNowError("closed", f"{ref} is closed: {state.evidence.closed[ref]}.", remedy)

    waiting = waiting_for(state, stage)
    if waiting:
        first = waiting[0]
        steps = f"`gate check {first}`"
        if state.evidence.stages[first].stage.runs:
            steps = f"`gate run {first}` and {steps}"
        message = f"{ref} has to wait until {listed(waiting)} has passed."
        raise NotNowError("earlier-stage", message, f"Run {steps} first.")

    if stage.stage.design.undrawn:
        message = f"{ref} has to wait until its witness has drawn the levels of {listed(stage.stage.design.undrawn)}."
        remedy = "Push the study, have the witness run `gate witness --key FILE`, and pull that commit."
        raise NotNowError("not-drawn", message, remedy)

    absent = state.facts.bound_files(ref.protocol).absent
    if absent:
        message = f"Bound data is not on this machine: {listed(absent)}."
        raise NotNowError("bound-data-absent", message, "Copy it into place (for Git LFS: `git lfs pull`).")
    require_committed(state)


def require_frozen_dependencies(state: State, protocol: Protocol) -> None:
    """Raises unless every other protocol whose stages a draft names is frozen."""
    for stage in protocol.stages.values():
        for ref in _needed_from_others(stage):
            _require_frozen(state, protocol, ref.protocol)
        if stage.continued:
            _require_frozen(state, protocol, stage.continued.ref.protocol)


def _needed_from_others(stage: Stage) -> list[Ref]:
    needed = [*stage.earlier, stage.reused.ref] if stage.reused else stage.earlier
    return [ref for ref in needed if ref.protocol != stage.ref.protocol]


def require_freezable(state: State, protocol: Protocol) -> None:
    """Raises unless all that a draft builds on is ready."""
    _require_forerunner_closed(state, protocol)
    _require_living_dependencies(state, protocol)
    _require_permit(state, protocol)
    require_committed(state)


def _require_frozen(state: State, protocol: Protocol, other: str) -> None:
    if kinds.LOCK.path(other) not in state.evidence.store.files:
        message = f"`{protocol.id}` names `{other}`, which is not frozen."
        raise NotNowError("not-frozen", message, f"Freeze `{other}` first, or correct the id.")


def _require_forerunner_closed(state: State, protocol: Protocol) -> None:
    forerunner = protocol.spec.supersedes.protocol if protocol.spec.supersedes else None
    if forerunner is None:
        return
    _require_frozen(state, protocol, forerunner)
    if state.evidence.is_open(forerunner):
        remedy = f'Finish it, or run `gate withdraw {forerunner} --reason "..."`.'
        raise NotNowError("still-open", f"`{forerunner}` is still open.", remedy)


def _require_living_dependencies(state: State, protocol: Protocol) -> None:
    """A stage of another protocol that this one needs must be able to give what is needed."""
    evidence = state.evidence
    for stage in protocol.stages.values():
        for ref in _needed_from_others(stage):
            if ref in evidence.closed:
                message = f"{ref} can never be judged: {evidence.closed[ref]}."
                raise NotNowError("closed", message, "Do not depend on it.")
            if ref in stage.after and ref in evidence.stages and evidence.stages[ref].judged and not state.passed(ref):
                message = f"{ref} did not pass, so nothing can come after it."
                raise NotNowError("closed", message, "Use `supersedes` instead.")


def _require_permit(state: State, protocol: Protocol) -> None:
    """A stage that permits the protocol counts even if only another branch has frozen it."""
    permitters: dict[Ref, None] = {}
    for locked in state.evidence.store.ever_locked():
        for stage in locked.protocol.stages.values():
            if protocol.id in stage.spec.permits:
                permitters[stage.ref] = None
    if permitters and not any(map(state.passed, permitters)):
        message = f"`{protocol.id}` cannot be frozen until {' or '.join(map(str, permitters))} has passed."
        raise NotNowError("not-permitted", message, "Pass that stage, or another that permits it too.")
