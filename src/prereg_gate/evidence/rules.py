"""What may happen next. Violations (exit 3) are always raised before what merely has to wait (exit 4)."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import InvalidError, NotNowError, ViolationError, counted, listed
from ..protocol.stage import Protocol, Ref, Stage
from . import layout
from .milestones import baseline, transitions
from .models import Violation
from .standing import Standing
from .state import State
from .touched import told


def refuse(violations: Sequence[Violation]) -> None:
    if violations:
        first, more = violations[0], len(violations) - 1
        rest = f" `gate audit` lists {counted(more, 'more violation')}." if more else ""
        raise ViolationError(
            first.code, first.message, first.remedy + rest, violations=[each.model_dump() for each in violations]
        )


def blocking(state: State, protocol: str) -> list[Violation]:
    """The violations that touch a protocol, a verdict that it binds, or a stage that it comes after."""
    bound = state.frozen[protocol].lock.bindings if protocol in state.frozen else {}
    basis = {ref for ref in state.stages if layout.gate(ref) in bound}
    for standing in state.of(protocol):
        basis |= {*standing.earlier, standing.maker.ref}
    return [each for each in state.violations if each.protocol == protocol or any(each.touches(*ref) for ref in basis)]


def require_committed(state: State) -> None:
    if state.custody.uncommitted:
        raise NotNowError(
            "uncommitted-evidence",
            f"Evidence is not committed on this branch: {listed(state.custody.uncommitted, 4)}.",
            "Run `git add gates && git commit`.",
        )


def refuse_elsewhere(state: State, what: str, *prefixes: str) -> None:
    for path, commit in state.custody.elsewhere.items():
        if path.startswith(prefixes):
            raise ViolationError(
                "elsewhere",
                f"{what} has evidence that is not merged here ({path}), so this would be a second try.",
                f"Merge it first. `git branch --all --contains {commit[:12]}` shows where it is.",
            )


def refuse_clashes(state: State, protocol: Protocol, stage: Stage, remedy: str) -> None:
    if clashes := state.ledger.clashes(protocol, stage):
        raise ViolationError("touched", f"{stage.ref} claims untouched units, but it has {told(clashes)}.", remedy)


def successor_remedy(protocol: str) -> str:
    return f'Run `gate withdraw {protocol} --reason "..."`, then freeze a successor on fresh levels.'


def require_no_lock(state: State, protocol: str) -> None:
    """For a protocol that cannot be used: if it has a lock all the same, its id is spent."""
    if layout.lock(protocol) in state.archive.files:
        raise NotNowError("closed", f"The lock of `{protocol}` is void.", "Freeze a successor under a new id.")


def standing_of(state: State, ref: Ref) -> Standing:
    """A frozen stage, with nothing wrong in what it rests on."""
    refuse(blocking(state, ref.protocol))
    if ref not in state.stages:
        refuse_elsewhere(state, f"`{ref.protocol}`", layout.lock(ref.protocol))
        require_no_lock(state, ref.protocol)
        raise NotNowError(
            "not-frozen", f"`{ref.protocol}` is a draft.", f"Commit it and run `gate freeze {ref.protocol}`."
        )
    return state.stages[ref]


def refuse_spoilt(state: State, standing: Standing) -> None:
    """The violations that opening, running or judging a stage would commit."""
    ref = standing.ref
    refuse_elsewhere(state, str(ref), *layout.of_stage(ref), layout.withdrawal(ref.protocol))
    if ref in state.closed:
        return
    if early := state.ledger.early.get(str(ref)):
        raise ViolationError(
            "early-records",
            f"{ref} had records before its turn: {listed(early.early[str(ref)], 3)}.",
            successor_remedy(ref.protocol),
        )
    refuse_clashes(state, standing.frozen.protocol, standing.stage, successor_remedy(ref.protocol))


def waiting_for(state: State, standing: Standing) -> list[Ref]:
    origin = [standing.origin.ref] if standing.origin and not standing.origin.judged else []
    return [*(ref for ref in standing.stage.after if not state.passed(ref)), *origin]


def require_turn(state: State, standing: Standing) -> None:
    ref = standing.ref
    if ref in state.closed:
        raise NotNowError(
            "closed",
            f"{ref} is closed: {state.closed[ref]}.",
            f'To go on, freeze a new protocol with `supersedes = {{ protocol = "{ref.protocol}", reason = "..." }}`.',
        )
    if waiting := waiting_for(state, standing):
        first = state.stages[waiting[0]]
        step = (
            f"Run `gate run {first.ref}` and `gate check {first.ref}`"
            if first.stage.runs
            else f"Run `gate check {first.ref}`"
        )
        raise NotNowError("earlier-stage", f"{ref} has to wait until {listed(waiting)} has passed.", f"{step} first.")
    if absent := state.observed[ref.protocol].absent:
        raise NotNowError(
            "bound-data-absent",
            f"Bound data is not on this machine: {listed(absent)}.",
            "Copy it into place (for Git LFS: `git lfs pull`).",
        )
    require_committed(state)


def refuse_unfit(state: State, protocol: Protocol) -> None:
    """The violations that freezing a draft would commit."""
    refuse_elsewhere(state, f"`{protocol.id}`", layout.lock(protocol.id))
    current = next((step.to for step in reversed(transitions(state))), baseline(state))
    for stage in protocol.stages.values():
        refuse_clashes(
            state,
            protocol,
            stage,
            "Use fresh levels and seeds. Or say `untouched = false` on the stage, or, for an unrelated experiment, "
            '`pool = "name"` on the protocol; either is disclosed.',
        )
        move = stage.spec.milestone
        reached = {
            each.spec.milestone.to
            for each in stage.earlier.values()
            if each.spec.milestone and each.ref.protocol == protocol.id
        }
        if current is not None and move and move.start not in (current, *reached):
            raise ViolationError(
                "milestone",
                f"{stage.ref} moves the milestone from {move.start}, but the study is at {current}.",
                f"Write `from = {current}`.",
            )


def require_freezable(state: State, protocol: Protocol) -> None:
    before = protocol.spec.supersedes.protocol if protocol.spec.supersedes else None
    if twin := next((name for name in state.frozen if name.casefold() == protocol.id.casefold()), None):
        raise InvalidError("same-id", f"`{protocol.id}` differs from `{twin}` only by letter case.", "Rename the file.")
    if before in state.frozen and (pool := state.frozen[before].protocol.spec.pool) != protocol.spec.pool:
        remedy = f'Write `pool = "{pool}"`.' if pool else "Remove `pool`."
        raise ViolationError("pool", f"A successor stays in the pool of `{before}`.", remedy)
    others = [
        each.ref for stage in protocol.stages.values() for each in (*stage.earlier.values(), stage.reused) if each
    ]
    for name in [*(ref.protocol for ref in others if ref.protocol != protocol.id), *filter(None, [before])]:
        if layout.lock(name) not in state.archive.files:
            raise NotNowError(
                "not-frozen",
                f"`{protocol.id}` names `{name}`, which is not frozen.",
                f"Freeze `{name}` first, or correct the id.",
            )
    if before and state.is_open(before):
        raise NotNowError(
            "still-open", f"`{before}` is still open.", f'Finish it, or run `gate withdraw {before} --reason "..."`.'
        )
    if dead := [ref for ref in others if ref in state.closed]:
        raise NotNowError("closed", f"{dead[0]} can never be judged: {state.closed[dead[0]]}.", "Do not depend on it.")
    after = [ref for stage in protocol.stages.values() for ref in stage.after if ref in state.stages]
    if failed := [ref for ref in after if state.stages[ref].judged and not state.passed(ref)]:
        raise NotNowError(
            "closed", f"{failed[0]} did not pass, so nothing can come after it.", "Use `supersedes` instead."
        )
    stages = (stage for frozen in state.archive.ever_frozen() for stage in frozen.protocol.stages.values())
    gatekeepers = list(dict.fromkeys(stage.ref for stage in stages if protocol.id in stage.spec.permits))
    if gatekeepers and not any(map(state.passed, gatekeepers)):
        raise NotNowError(
            "not-permitted",
            f"`{protocol.id}` cannot be frozen until {' or '.join(map(str, gatekeepers))} has passed.",
            "Pass that stage, or another that permits it too.",
        )
    require_committed(state)
