"""A study's events, in the order of git's history."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import Field

from ..base import Model
from ..errors import counted, listed
from ..evidence import kinds
from ..evidence.history import History
from .milestones import transitions
from .state import State


class Event(Model):
    """One line of the timeline."""

    kind: str = Field(
        description="rehearsal, freeze, draw, open, a verdict, void, milestone, witness, note or withdrawal."
    )
    protocol: str
    stage: str | None = None
    text: str
    time: str
    commit: str | None = None


_Recorded = Iterator[tuple[str, Event]]
"""Events, each with the file that records it."""


def timeline(state: State) -> list[Event]:
    """Every event, by ancestry; and by the clock where one commit holds several."""
    history = state.facts.history or History()
    events = []
    for path, event in (
        *_of_protocols(state),
        *_of_statements(state),
        *_of_stages(state),
        *_of_notes_and_withdrawals(state),
    ):
        writers = state.evidence.custody.commits_that_wrote(path)
        commit = min(writers, key=lambda writer: (writer not in history.here, history.rank[writer]), default=None)
        events.append(event.model_copy(update={"commit": commit}))
    # No commit has a rank above 0, so what is not committed comes last.
    return sorted(events, key=lambda event: (history.rank[event.commit] if event.commit else 1, event.time))


def _of_protocols(state: State) -> _Recorded:
    for path, rehearsal in state.evidence.rehearsals.items():
        levels = listed(rehearsal.levels.get(rehearsal.unit, ()))
        text = f"{rehearsal.protocol}/{rehearsal.stage} was rehearsed on {rehearsal.unit} {levels}"
        event = Event(
            kind="rehearsal", protocol=rehearsal.protocol, stage=rehearsal.stage, text=text, time=rehearsal.time
        )
        yield path, event
    for protocol, locked in state.evidence.locked.items():
        text = f"{protocol} was frozen"
        supersedes = locked.protocol.spec.supersedes
        if supersedes:
            text += f"; it supersedes {supersedes.protocol or supersedes.file}: {supersedes.reason}"
        yield locked.path, Event(kind="freeze", protocol=protocol, text=text, time=locked.lock.time)


def _of_statements(state: State) -> _Recorded:
    for statement in state.evidence.store.statements.here:
        text = f"{counted(len(statement.hashes), 'file')} signed by {statement.key.fingerprint}"
        protocol = kinds.place_of(statement.path).protocol
        yield statement.path, Event(kind="witness", protocol=protocol, text=text, time=statement.predicate.time)


def _of_stages(state: State) -> _Recorded:
    moves = {(step.protocol, step.stage): step for step in transitions(state)}
    for ref, stage in state.evidence.stages.items():
        subject = ref._asdict()
        if stage.draw:
            statement = stage.draw.statement
            levels = "; ".join(f"{factor} {listed(drawn)}" for factor, drawn in stage.draw.drawn.levels.items())
            text = f"{ref} was opened by the witness's draw of {levels}"
            yield statement.path, Event(kind="draw", text=text, time=statement.predicate.time, **subject)
        elif stage.opening:
            unit = stage.stage.design.unit
            text = f"{ref} was opened on {unit.name} {listed(unit.levels)}"
            yield stage.opening_path, Event(kind="open", text=text, time=stage.opening.time, **subject)
        if stage.gate is None:
            continue
        if stage.result and stage.verdict and state.is_sound(ref):
            text = f"{ref}: {stage.verdict}, {stage.result.tally} on {counted(stage.result.records, 'record')}"
            yield stage.gate_path, Event(kind=stage.verdict, text=text, time=stage.gate.time, **subject)
        else:
            text = f"{ref}: its verdict ({stage.gate.verdict}) does not count, because a violation touches it"
            yield stage.gate_path, Event(kind="void", text=text, time=stage.gate.time, **subject)
        if ref in moves:
            text = f"the milestone moved from {moves[ref].start} to {moves[ref].to}"
            yield stage.gate_path, Event(kind="milestone", text=text, time=stage.gate.time, **subject)


def _of_notes_and_withdrawals(state: State) -> _Recorded:
    for path, note in state.evidence.notes.items():
        text = f"note on {note.protocol} (opened by then: {listed(note.opened) or 'nothing'}): {note.text}"
        yield path, Event(kind="note", protocol=note.protocol, text=text, time=note.time)
    for protocol, withdrawal in state.evidence.withdrawals.items():
        text = f"{protocol} was withdrawn: {withdrawal.reason}"
        event = Event(kind="withdrawal", protocol=protocol, text=text, time=withdrawal.time)
        yield kinds.WITHDRAWAL.path(protocol), event
