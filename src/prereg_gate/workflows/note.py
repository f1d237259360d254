"""`gate note`."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import InvalidError, NotNowError, listed
from ..evidence import kinds
from ..evidence.formats import named_by_content
from ..evidence.models import Note, Violation
from ..repo.bound import observe
from ..repo.catalogue import protocol_named
from ..repo.clock import now
from ..repo.facts import EVERYTHING, EVIDENCE_ONLY
from ..verifier.rules import bound_files
from ..verifier.rules.records import rerun_mismatch
from ..verifier.state import State
from .workspace import Workspace


def note(workspace: Workspace, name: str | None, text: str, acknowledge: Sequence[str]) -> Note:
    """Logs a deviation, and owns up to the violations whose ids are given."""
    text = require_words(text, "note")
    with workspace.writing():
        state = workspace.state(EVERYTHING if acknowledge else EVIDENCE_ONLY)
        violations = _violations_named(workspace, state, acknowledge) if acknowledge else []
        fitting = [violations[0].protocol] if violations else list(state.evidence.locked)
        protocol = frozen_id(workspace, state, name, fitting)
        written = Note(
            format=kinds.NOTE.format,
            protocol=protocol,
            time=now(),
            text=text,
            opened=[ref.stage for ref in state.evidence.ledger.opened if ref.protocol == protocol],
            acknowledges=violations,
        )
        proposed = workspace.propose(state, {named_by_content(kinds.NOTE, protocol, written): written})
        workspace.record(proposed, f"note on {protocol}")
    return written


def require_words(text: str, what: str) -> str:
    """The user's text, if there is any, in a form that JSON can hold."""
    if not text.strip():
        raise InvalidError("usage", f"The {what} is empty.", "Say what happened, in a sentence.")
    return text.encode(errors="replace").decode()


def frozen_id(workspace: Workspace, state: State, name: str | None, fitting: list[str]) -> str:
    """The frozen protocol that a user means. History may know one whose files are gone."""
    known = {*state.evidence.locked, *(violation.protocol for violation in state.violations)}
    if name is None and len(fitting) == 1:
        name = fitting[0]
    elif name is None or name not in known:
        name = protocol_named(workspace.entries, name, fitting)
    if name not in known:
        raise NotNowError("not-frozen", f"`{name}` is a draft.", "A draft can simply be edited or deleted.")
    return name


def _violations_named(workspace: Workspace, state: State, ids: Sequence[str]) -> list[Violation]:
    """Looks ids up among all that an audit may have printed."""
    evidence = state.evidence
    # Whoever owns up to a rerun's mismatch is taken at their word, so that no code has to be run.
    accusations = [rerun_mismatch(stage) for stage in evidence.stages.values() if stage.runs.records]
    # Owning up to one violation of a list may have closed a protocol, and so freed the files of the next.
    for name, locked in evidence.locked.items():
        if not evidence.is_open(name):
            bound = observe(workspace.study, locked, everything=True)
            accusations += bound_files.accusations(locked, bound, [], evidence.custody)
    accusations += state.accusations

    violations = evidence.acknowledged | {accusation.id: accusation.as_violation() for accusation in accusations}
    unknown = [name for name in ids if name not in violations]
    if unknown:
        message = f"There is no violation {listed(unknown)}."
        raise InvalidError("unknown-violation", message, "`gate audit` lists each with its id.")
    return [violations[name] for name in dict.fromkeys(ids)]
