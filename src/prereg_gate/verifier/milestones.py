"""The milestone, the passes that moved it, and the attempts that came before each."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from pydantic import Field

from ..base import Model
from ..evidence import kinds
from ..evidence.models import StoredGate
from ..evidence.stages import StageEvidence
from ..protocol.stage import Stage
from .attempts import Opened
from .state import State


class Setback(Model):
    """A stage that was opened and has not passed, or a failure from before this tool."""

    protocol: str
    stage: str | None = None
    outcome: str = Field(description="fail, inconclusive, withdrawn, void, open, unmerged, hidden or preserved.")
    detail: str = ""
    study: str | None = Field(default=None, description="Its folder, if it is another study's.")
    rival: bool = Field(default=False, description="Whether it counts as a try for the transition's milestone.")


class Transition(Model):
    """A pass that moved the milestone."""

    start: int = Field(alias="from")
    to: int
    protocol: str
    stage: str
    attempts: list[Setback] = Field(description="All that was opened before the pass, and has not passed.")
    tries: int = Field(description="1, and 1 more for each attempt that is a rival.")
    alpha: float | None = Field(description="The sum of the tries' nominal error rates, if each has one.")


def _judged_in_order(state: State) -> list[tuple[StageEvidence, StoredGate]]:
    """The stages that have a gate. A gate binds all earlier ones, so the later of two binds more."""
    judged = [(stage, stage.gate) for stage in state.evidence.stages.values() if stage.gate]
    return sorted(judged, key=lambda pair: (sum(map(kinds.is_evidence, pair[1].bindings)), pair[1].time))


def baseline(state: State) -> int | None:
    """The lowest `from` of any protocol that had opened a stage by the first pass.

    Stops: failing at 0 to 1, and then passing at 41 to 42. It stays even if that pass is void, or voiding it would
    free all later ones.
    """
    for stage, _ in _judged_in_order(state):
        if stage.recorded_pass and stage.stage.spec.milestone:
            tries = [opened for opened in state.facts.attempts.before(stage) if opened.study is None]
            begun = {stage.ref.protocol, *(opened.ref.protocol for opened in tries)}
            for latest in (stage.stage, *(opened.stage for opened in tries if opened.stage)):
                begun.update(old.ref.protocol for old in latest.chain)
            return lowest_start(state, begun)
    return None


def lowest_start(state: State, names: Collection[str]) -> int | None:
    """The lowest `from` in some frozen protocols, if they have any."""
    protocols = [locked.protocol for locked in state.evidence.ledger.locks if locked.id in names]
    moves = [stage.spec.milestone for protocol in protocols for stage in protocol.stages.values()]
    return min((move.start for move in moves if move), default=None)


def _moving_passes(state: State) -> list[tuple[StageEvidence, StoredGate]]:
    """The passes that moved the milestone, in order. One whose `from` was not current moves nothing."""
    passes = []
    current = baseline(state)
    for stage, gate in _judged_in_order(state):
        move = stage.stage.spec.milestone
        if move and move.start == current and state.passed(stage.ref):
            passes.append((stage, gate))
            current = move.to
    return passes


def transitions(state: State) -> list[Transition]:
    """Each move of the milestone, with what it took."""
    return [_transition(state, stage, gate) for stage, gate in _moving_passes(state)]


def current_milestone(state: State) -> int | None:
    """Where the next pass must start from. None before the first."""
    moves = [stage.stage.spec.milestone for stage, _ in _moving_passes(state)]
    reached = [move.to for move in moves if move]
    return max(reached) if reached else baseline(state)


def all_attempts(state: State) -> list[Setback]:
    """Every stage of the study that was opened and has not passed, whether or not a pass followed."""
    return [_setback(each, rival=False) for each in _not_passed(state, state.facts.attempts.all())]


def _transition(state: State, passed: StageEvidence, gate: StoredGate) -> Transition:
    move = passed.stage.spec.milestone
    assert move is not None
    before = list(_not_passed(state, state.facts.attempts.before(passed)))
    rivals = [each for each in before if each.is_rival_of(passed.stage)]
    setbacks = [_setback(each, each.is_rival_of(passed.stage)) for each in before]
    rates = [_error_rate(stage) for stage in (passed.stage, *(each.stage for each in rivals))]
    step = {
        "from": move.start,
        "to": move.to,
        **passed.ref._asdict(),
        "attempts": [*_preserved_failures(state, gate), *setbacks],
        "tries": 1 + len(rivals),
        "alpha": None if None in rates else round(sum(filter(None, rates)), 12),
    }
    return Transition.model_validate(step)


def _error_rate(stage: Stage | None) -> float | None:
    """A stage passes only if all its checks do, so its nominal rate is at most the largest of theirs."""
    return max(filter(None, stage.rules.alphas.values()), default=None) if stage else None


def _not_passed(state: State, opened: Iterable[Opened]) -> Iterator[Opened]:
    """Leaves out what has passed. A recorded pass that does not count here is an attempt like any other."""
    for each in opened:
        if each.outcome != "pass":
            yield each
        elif each.study is None and not state.passed(each.ref):
            is_here = kinds.GATE.path(*each.ref) in state.evidence.store.files
            yield each._replace(outcome="void" if is_here else "unmerged")


def _setback(opened: Opened, rival: bool) -> Setback:
    protocol, stage = opened.ref
    return Setback(
        protocol=protocol, stage=stage, outcome=opened.outcome, detail=opened.detail, study=opened.study, rival=rival
    )


def _preserved_failures(state: State, gate: StoredGate) -> Iterator[Setback]:
    """Failures that a protocol names as a file. They are listed, and no try: nothing shows what they claimed."""
    for protocol, locked in state.evidence.locked.items():
        supersedes = locked.protocol.spec.supersedes
        if supersedes and supersedes.file and protocol in gate.seen:
            yield Setback(protocol=protocol, outcome="preserved", detail=supersedes.file)
