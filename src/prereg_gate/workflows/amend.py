"""`gate amend`: withdraws a protocol, and drafts a successor that keeps what was honestly made.

The steps are in an order that loses nothing if the command is killed, and the same command finishes the rest:

1. If the frozen file was edited, copy it to the successor's path, under a line that marks it as unfinished.
2. Put the frozen file back.
3. Withdraw the protocol. That judges complete records first, so only now is it known which stages are finished.
4. Write the draft.
"""

from __future__ import annotations

import codecs
import shlex

from pydantic import Field

from ..base import Model
from ..errors import GateError, InvalidError, NotNowError, ProtocolError
from ..evidence.formats import sha256
from ..evidence.models import Violation
from ..evidence.store import LockedProtocol
from ..protocol.names import is_protocol_id
from ..protocol.parse import decode, read_toml
from ..protocol.stage import path_of
from ..protocol.successor import successor_text
from ..repo.study import write_whole
from ..verifier.amendments import amend_command, why_not_continuable
from ..verifier.refusals import refuse_violations
from ..verifier.state import State
from .note import frozen_id, require_words
from .withdraw import withdraw
from .workspace import Workspace

_UNFINISHED = "# These are your edits. `gate amend` was cut short: run it again, and it finishes this draft.\n"


class Amended(Model):
    """What `gate amend --json` prints."""

    protocol: str
    successor: str
    draft: str = Field(description="The successor's file.")
    withdrawn: bool = Field(description="False if the protocol was closed already.")
    edits_moved: bool
    continues: list[str] = Field(description="The stages whose records the successor takes over.")
    finished: dict[str, str] = Field(description="The stages that it leaves out, with their verdicts.")
    afresh: dict[str, str] = Field(description="Opened stages that need fresh levels, and why.")
    stages: list[str] = Field(description="Those of the draft.")
    next: str


def amend(workspace: Workspace, name: str | None, successor: str, reason: str) -> Amended:
    """Closes a frozen protocol, and writes the draft of its successor."""
    reason = require_words(reason, "reason")
    state = workspace.settled_state()
    open_protocols = list(filter(state.evidence.is_open, state.evidence.locked))
    protocol = frozen_id(workspace, state, name, open_protocols or list(state.evidence.locked))
    # The freeze would refuse these too, and by then the protocol would be withdrawn.
    refuse_violations([breach for breach in state.violations_under(protocol) if not _is_edit_of(breach, protocol)])
    if protocol not in state.evidence.locked:
        raise InvalidError("closed", f"The lock of `{protocol}` cannot be used.", "`gate audit` says why.")
    locked = state.evidence.locked[protocol]
    successor = successor.removeprefix("protocols/").removesuffix(".toml")
    _require_no_successor(state, protocol)
    _require_free_id(workspace, state, successor)

    path = path_of(successor)
    workspace.study.check_writable(path)
    edited = _text_if_edited(workspace, locked)
    text = _text_to_start_from(workspace, locked, path, edited)
    if text is not None and edited is not None:
        _write(workspace, path, (_UNFINISHED + text).encode())
    _put_back(workspace, locked)

    is_open = protocol in open_protocols
    if is_open:
        try:
            withdraw(workspace, protocol, reason)
        except GateError as error:
            if text not in (None, locked.lock.text):
                error.remedy += f" Then run `gate amend` again. Your edits wait in {path}."
            raise
        state = workspace.settled_state()

    continued, finished, afresh = _fates_of_stages(state, protocol)
    if text is not None:
        _write(workspace, path, successor_text(locked.protocol, text, reason, finished, continued).encode())
    commit = shlex.join(["git", "commit", "-m", f"Amend {protocol} as {successor}"])
    return Amended(
        protocol=protocol,
        successor=successor,
        draft=path,
        withdrawn=is_open,
        edits_moved=text not in (None, locked.lock.text),
        continues=continued,
        finished=finished,
        afresh=afresh,
        stages=[stage for stage in locked.protocol.stages if stage not in finished],
        next=f"git add --update && git add {path} && {commit} && gate freeze {successor}",
    )


def _is_edit_of(violation: Violation, protocol: str) -> bool:
    """Whether a violation is one of those that an amendment ends."""
    return violation.protocol == protocol and violation.code in ("protocol-changed", "binding-changed", "binding-added")


def _require_no_successor(state: State, protocol: str) -> None:
    """Saves the author a draft whose levels the frozen successor has taken."""
    for other in state.evidence.ledger.locks:
        supersedes = other.protocol.spec.supersedes
        if supersedes and supersedes.protocol == protocol and not state.evidence.is_open(protocol):
            remedy = f"Amend that one: `{amend_command(other.id)}`."
            if other.id not in state.evidence.locked:
                remedy = f"Merge the branch that has it. {remedy}"
            raise NotNowError("closed", f"`{other.id}` supersedes `{protocol}` already.", remedy)


def _require_free_id(workspace: Workspace, state: State, successor: str) -> None:
    if not is_protocol_id(successor):
        raise InvalidError("usage", f"`{successor}` cannot be a protocol's id.", "Use letters, digits and `_ - . +`.")
    taken = [locked.id for locked in state.evidence.ledger.locks]
    taken += [other for other, entry in workspace.entries.items() if entry.frozen or other != successor]
    for other in taken:
        if other.casefold() == successor.casefold():
            raise InvalidError("exists", f"The id `{other}` is taken.", "Give `--as` a new one.")


def _text_if_edited(workspace: Workspace, locked: LockedProtocol) -> str | None:
    path = locked.protocol.path
    data = workspace.study.read(path)
    if data is None:
        return None
    try:
        text = decode(path, data)
        read_toml(path, text)
    except ProtocolError as error:
        error.remedy = f"Your edits of {path} would move to the draft. Correct them, then run `gate amend` again."
        raise
    return None if text == locked.lock.text else text


def _text_to_start_from(workspace: Workspace, locked: LockedProtocol, path: str, edited: str | None) -> str | None:
    """The frozen text with the user's edits. None if an earlier `gate amend` has written the draft already."""
    data = workspace.study.read(path)
    if data is None:
        return locked.lock.text if edited is None else edited
    present = decode(path, data)
    supersedes = read_toml(path, present).get("supersedes")
    saved = present.removeprefix(_UNFINISHED)
    if saved != present and edited in (None, saved):
        return saved
    if edited is None and isinstance(supersedes, dict) and supersedes.get("protocol") == locked.id:
        return None
    raise InvalidError("exists", f"{path} exists already, and nothing is written over.", "Give `--as` a new id.")


def _put_back(workspace: Workspace, locked: LockedProtocol) -> None:
    """Restores the frozen file from the lock, which has its text without any byte order mark."""
    path = locked.protocol.path
    data = locked.lock.text.encode()
    if sha256(data) != locked.lock.bindings[path]:
        data = codecs.BOM_UTF8 + data
    present = workspace.study.read(path)
    if present is None or present.replace(b"\r\n", b"\n") != data:
        _write(workspace, path, data)


def _write(workspace: Workspace, path: str, data: bytes) -> None:
    write_whole(workspace.study.root / path, data, durable=True)


def _fates_of_stages(state: State, protocol: str) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """Sorts a closed protocol's stages: those to continue, the finished ones, and those that must start afresh."""
    evidence = state.evidence
    continued = []
    finished: dict[str, str] = {}
    afresh = {}
    for stage in evidence.stages_of(protocol):
        name = stage.ref.stage
        why = why_not_continuable(evidence, stage)
        if not why and not state.is_sound(stage.ref):
            why = "a violation touches it"

        if not why:
            continued.append(name)
        elif stage.gate:
            finished[name] = stage.gate.verdict
        elif stage.ref in evidence.ledger.opened:
            afresh[name] = why
    return continued, finished, afresh
