"""`gate note` and `gate withdraw`: the two things that can be said of a frozen protocol."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import GateError, InvalidError, NotNowError, listed
from ..evidence import bindings, layout, rules
from ..evidence.audit import false_criticals
from ..evidence.models import Note, Violation, Withdrawal, encode
from ..evidence.standing import Standing
from ..evidence.state import State
from ..repo.bound import observe
from ..repo.catalogue import protocol_named
from ..repo.clock import now
from ..repo.sources import existing_records
from . import check
from .rerun import mismatch
from .timestamps import verify_timestamps
from .workspace import Workspace


def _words(text: str, what: str) -> str:
    if not text.strip():
        raise InvalidError("usage", f"The {what} is empty.", "Say what happened, in a sentence.")
    return text.encode(errors="replace").decode()


def _frozen_id(workspace: Workspace, state: State, name: str | None, fitting: list[str]) -> str:
    """History may know a protocol whose files are gone."""
    known = {*state.frozen, *(violation.protocol for violation in state.violations)}
    if name is None and len(fitting) == 1:
        name = fitting[0]
    elif name is None or name not in known:
        name = protocol_named(workspace.entries, name, fitting)
    if name not in known:
        raise NotNowError("not-frozen", f"`{name}` is a draft.", "A draft can simply be edited or deleted.")
    return name


def _owned_or_open(workspace: Workspace, state: State) -> dict[str, Violation]:
    """All that an audit can find. Whoever acknowledges a rerun's mismatch is taken at their word."""
    state.accuse([*false_criticals(state), *verify_timestamps(workspace, state).violations])
    possible = [mismatch(standing) for standing in state.stages.values() if standing.records]
    for name, frozen in state.frozen.items():
        if not state.is_open(name):  # owning up to one violation of a list may have closed it, and freed these files
            possible += bindings.violations(frozen, observe(workspace.study, frozen, everything=True), [])
    return state.owned | {violation.id: violation for violation in (*possible, *state.violations)}


def note(workspace: Workspace, name: str | None, text: str, acknowledge: Sequence[str]) -> Note:
    text = _words(text, "note")
    with workspace.writing():
        state = workspace.state()
        found = _owned_or_open(workspace, state) if acknowledge else {}
        if unknown := [each for each in acknowledge if each not in found]:
            raise InvalidError(
                "unknown-violation", f"There is no violation {listed(unknown)}.", "`gate audit` lists each with its id."
            )
        name = _frozen_id(
            workspace, state, name, [found[acknowledge[0]].protocol] if acknowledge else list(state.frozen)
        )
        opened = [ref.stage for ref in state.ledger.opened if ref.protocol == name]
        made = Note(
            protocol=name,
            time=now(),
            text=text,
            opened=opened,
            acknowledges=[found[each] for each in dict.fromkeys(acknowledge)],
        )
        workspace.record(layout.by_content(name, "notes", encode(made)), f"note on {name}")
    return made


def withdraw(workspace: Workspace, name: str | None, reason: str) -> tuple[Withdrawal, dict[str, str]]:
    """The withdrawal, and the verdicts that were recorded on the way."""
    reason, verdicts, unjudged = _words(reason, "reason"), dict[str, str](), dict[str, str]()
    with workspace.writing():
        state = workspace.state()
        name = _frozen_id(workspace, state, name, [each for each in state.frozen if state.is_open(each)])
        if not state.is_open(name):
            raise NotNowError("closed", f"`{name}` is closed already.", f"To add a remark, run `gate note {name} ...`.")
        rules.refuse_elsewhere(
            state,
            f"`{name}`",
            layout.withdrawal(name),
            *(path for each in state.pending(name) for path in layout.of_stage(each.ref)),
        )
        for standing in state.pending(name):
            check.require_idle(workspace, standing)
        for ref in [standing.ref for standing in state.pending(name)]:
            standing = state.stages[ref]
            made = _last_judgement(workspace, state, standing) if _has_records(workspace, state, standing) else None
            if isinstance(made, str):
                unjudged[ref.stage] = made
            elif made:
                verdicts[ref.stage] = check.record(workspace, standing, made).verdict
                state = workspace.state()
        judged = [standing.ref.stage for standing in state.of(name) if standing.judged]
        waiting = [each.stage for each in state.of(name) if each.ref not in state.ledger.opened]
        early = existing_records(workspace.git, workspace.history.parents, waiting)
        withdrawal = Withdrawal(
            protocol=name, time=now(), reason=reason, judged=judged, unjudged=unjudged, early=early, seen=state.seen
        )
        workspace.record({layout.withdrawal(name): encode(withdrawal)}, f"withdraw {name}")
    return withdrawal, verdicts


def _has_records(workspace: Workspace, state: State, standing: Standing) -> bool:
    stage = standing.stage
    if stage.runs:
        return bool(standing.paths("record") or standing.exhausted)
    if stage.reused or stage.spec.retrospective:
        return not rules.waiting_for(state, standing)
    return bool(existing_records(workspace.git, workspace.history.parents, [stage]))


def _last_judgement(workspace: Workspace, state: State, standing: Standing) -> check.Judgement | str:
    """The stage's verdict, or why it gets none. A changed file cannot buy a pass, nor spare a failure."""
    blocking = rules.blocking(state, standing.ref.protocol)
    waiting = [
        ref for ref in standing.stage.after if not (result := state.stages[ref].result) or result.verdict != "pass"
    ]
    try:
        rules.refuse([violation for violation in blocking if violation.code not in bindings.CODES])
        rules.refuse_spoilt(state, standing)
        if waiting or standing.ref in state.closed:
            return f"It had records although {listed(waiting) or 'its turn'} had not passed."
        made = check.judgement(workspace, state, standing)
    except GateError as error:
        if error.code == "invalid-record":  # the full message quotes the user's private files
            return "Its records could not be read."
        return "A record was surplus or stood twice." if error.code.endswith("-record") else error.message
    if made.gate.verdict == "pass" and (blocking or not state.observed[standing.ref.protocol].intact):
        return "Its records are complete, but bound files were not as frozen."
    return made
