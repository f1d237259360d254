"""A study's events in order, and whether history proves that order."""

from __future__ import annotations

from collections.abc import Iterator

from ..base import Model
from ..engine.result import Disclosure
from ..errors import counted, listed
from . import layout
from .history import Ancestry, History
from .milestones import transitions
from .state import State


class Event(Model):
    kind: str
    """rehearsal, freeze, open, pass, fail, inconclusive, void, milestone, note or withdrawal."""
    protocol: str
    stage: str | None = None
    text: str
    time: str
    commit: str | None = None


def _events(state: State) -> Iterator[tuple[str, Event]]:
    for path, each in state.rehearsals.items():
        text = f"{each.protocol}/{each.stage} was rehearsed on {each.unit} {listed(each.levels.get(each.unit, ()))}"
        yield path, Event(kind="rehearsal", protocol=each.protocol, stage=each.stage, text=text, time=each.time)
    for name, frozen in state.frozen.items():
        before = frozen.protocol.spec.supersedes
        text = f"{name} was frozen" + (
            f"; it supersedes {before.protocol or before.file}: {before.reason}" if before else ""
        )
        yield layout.lock(name), Event(kind="freeze", protocol=name, text=text, time=frozen.lock.time)
    moves = {(step.protocol, step.stage): step for step in transitions(state)}
    for ref, standing in state.stages.items():
        where, gate = {"protocol": ref.protocol, "stage": ref.stage}, standing.gate
        if standing.opening:
            text = f"{ref} was opened on {standing.stage.spec.unit} {listed(standing.stage.design.unit.levels)}"
            yield layout.opening(ref), Event(kind="open", text=text, time=standing.opening.time, **where)
        if gate and standing.result and state.is_sound(ref):
            text = f"{ref}: {gate.verdict}, {standing.result.tally} on {counted(gate.records, 'record')}"
            yield layout.gate(ref), Event(kind=gate.verdict, text=text, time=gate.time, **where)
        elif gate:
            text = f"{ref}: its verdict ({gate.verdict}) does not count, because a violation touches it"
            yield layout.gate(ref), Event(kind="void", text=text, time=gate.time, **where)
        if gate and ref in moves:
            text = f"the milestone moved from {moves[ref].start} to {moves[ref].to}"
            yield layout.gate(ref), Event(kind="milestone", text=text, time=gate.time, **where)
    for path, note in state.notes.items():
        text = f"note on {note.protocol} (opened by then: {listed(note.opened) or 'nothing'}): {note.text}"
        yield path, Event(kind="note", protocol=note.protocol, text=text, time=note.time)
    for name, withdrawal in state.withdrawals.items():
        text = f"{name} was withdrawn: {withdrawal.reason}"
        yield layout.withdrawal(name), Event(kind="withdrawal", protocol=name, text=text, time=withdrawal.time)


def makings(state: State, path: str) -> list[str]:
    return [version.commit for version in state.custody.versions.get(path, ()) if version.new]


def story(state: State, history: History) -> list[Event]:
    """By ancestry; and by the clock where one commit holds several events."""
    placed = []
    for path, event in _events(state):
        commits = makings(state, path)
        commit = min(commits, key=lambda each: (each not in history.here, history.rank[each]), default=None)
        placed.append((history.rank[commit] if commit else 1, event.model_copy(update={"commit": commit})))
    return [event for _, event in sorted(placed, key=lambda item: (item[0], item[1].time))]


def unproven_order(state: State, history: History) -> Iterator[Disclosure]:
    steps = {
        ref: (start[0], [layout.lock(ref.protocol), *map(layout.gate, standing.stage.after)])
        for ref, standing in state.stages.items()
        if (start := [*standing.paths("opening"), *standing.paths("gate")])
    }
    ancestry = Ancestry(
        history,
        (each for start, before in steps.values() for path in (start, *before) for each in makings(state, path)),
    )

    def proven(start: str, before: list[str]) -> bool:
        commits = makings(state, start)
        firsts = [commit for commit in commits if not ancestry.precedes(commits, commit)]
        return all(any(ancestry.precedes(makings(state, path), commit) for commit in firsts) for path in before)

    if unproven := [ref for ref, step in steps.items() if not proven(*step)]:
        yield Disclosure(
            code="order-unproven",
            message=f"History (squashed, perhaps) does not show that the freeze and the earlier verdicts came before "
            f"{listed(unproven)}. The hashes still agree.",
        )
