"""Whatever was opened counts until it has passed. This finds what was opened before a pass, wherever it ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..evidence import kinds
from ..evidence.formats import is_same_act, sha256
from ..evidence.ledger import Ledger, Touch, withdrawal_event
from ..evidence.stages import StageEvidence
from ..protocol.stage import Ref, Stage
from .kin import is_in_this_clone, opened_kin

if TYPE_CHECKING:
    from .facts import Facts

_NOT_MERGED = "not merged here"


class Opened(NamedTuple):
    """A stage that was opened, and what has become of it."""

    ref: Ref
    outcome: str
    """A verdict, or else withdrawn, void, open or hidden."""
    stage: Stage | None = None
    """None if this clone has no lock for it."""
    claims: Sequence[range] | None = None
    """The steps of the milestone that it, or a stage after it, would take. None if that is not known."""
    detail: str = ""
    study: str | None = None
    """The folder, if it is a neighbour's."""

    def is_rival_of(self, stage: Stage) -> bool:
        """Whether it was a try for the same milestone. Stops: dodging the count by claiming 0 to 2, not 0 to 1."""
        move = stage.spec.milestone
        if move is None:
            return False
        return self.claims is None or any(claim.start < move.to and move.start < claim.stop for claim in self.claims)


class _Book:
    """Describes the opened stages of one study."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.stages: dict[Ref, Stage] = {}
        self._claims: dict[Ref, list[range]] = defaultdict(list)
        for locked in ledger.locks:
            for stage in locked.protocol.stages.values():
                self.stages.setdefault(stage.ref, stage)
                move = stage.spec.milestone
                if move is None:
                    continue
                for ref in (stage.ref, *stage.earlier):
                    self._claims[ref].append(range(move.start, move.to))
        # Stops: taking a try out of the count by amending its milestone away.
        for ref, stage in self.stages.items():
            for old in stage.chain:
                self._claims[ref] = list(dict.fromkeys([*self._claims[ref], *self._claims[old.ref]]))

    def entry(self, ref: Ref, outcome: str = "", detail: str = "") -> Opened:
        """A stage as its own evidence shows it, unless the caller knows better."""
        verdicts = sorted(gate.verdict for gate in self._ledger.gates.get(ref, ()))
        withdrawal = self._ledger.withdrawals.get(ref.protocol)
        if not outcome and verdicts:
            outcome = verdicts[0]  # of several, "pass" sorts last
        elif not outcome and withdrawal:
            outcome, detail = "withdrawn", withdrawal.reason
        stage = self.stages.get(ref)
        return Opened(ref, outcome or "open", stage, self._claims[ref] if stage else None, detail)


class Attempts:
    """Answers, for any verdict of a study, what had been opened by then."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._evidence = facts.evidence
        self._ledger = facts.evidence.ledger
        self._book = _Book(self._ledger)
        self._books_of_neighbours: dict[str, _Book] = {}
        self._here = {ref: self._own(ref) for ref in (*self._ledger.opened, *self._ledger.gates)}
        self._hidden = self._hidden_by_witness()
        self._under_other_locks = list(self._opened_under_other_locks())

    def all(self) -> list[Opened]:
        """Every stage that this study ever opened."""
        hidden = sorted({ref for refs in self._hidden.values() for ref in refs})
        others = [opened for _, opened in self._under_other_locks]
        tries = self._one_for_each_try(self._here)
        return [*tries, *others, *(self._book.entry(ref, "hidden") for ref in hidden)]

    def _one_for_each_try(self, refs: Iterable[Ref]) -> list[Opened]:
        """A stage and those that continue it are one try, whose outcome is that of the last."""
        return [self._here[ref] for ref in dict.fromkeys(map(self._ledger.last_in_chain, refs))]

    @property
    def may_be_unaccounted(self) -> bool:
        """A quick look that spares most studies a comparison of each pass with each stage."""
        has_neighbours = any(gate.related for gates in self._ledger.gates.values() for gate in gates)
        has_neighbours = has_neighbours or bool(self._evidence.custody.neighbours)
        return has_neighbours or any(opened.outcome in ("open", "hidden") for opened in self.all())

    def before(self, judged: StageEvidence) -> list[Opened]:
        """The other stages that are not shown to have been opened after a verdict."""
        gates = self._ledger.gates.get(judged.ref, [])
        seen = {event for gate in gates for event in gate.seen}
        others = [ref for ref in self._here if ref != judged.ref]
        earlier = [ref for ref in others if str(ref) in seen or not self._is_later(ref, judged)]
        opened = [entry for entry in self._one_for_each_try(earlier) if entry.ref != judged.ref]
        opened += [entry for touch, entry in self._under_other_locks if judged.gate_path not in touch.verdicts]

        known = {judged.gate_path, *(path for gate in gates for path in (*gate.bindings, *gate.witnessed))}
        hidden = sorted({ref for path in self._hidden.keys() & known for ref in self._hidden[path]})
        opened += [self._book.entry(ref, "hidden") for ref in hidden]
        return opened + self._in_other_studies(judged)

    def _own(self, ref: Ref) -> Opened:
        entry = self._book.entry(ref)
        if kinds.GATE.path(*ref) in self._evidence.custody.elsewhere:
            return entry._replace(detail=_NOT_MERGED)
        if entry.outcome == "open" and ref in self._evidence.closed:
            return entry._replace(outcome="void")
        return entry

    def _is_later(self, ref: Ref, judged: StageEvidence) -> bool:
        """Stops: a try on a parallel branch passing for a later one. Only evidence that knew the verdict is later."""
        touch = self._ledger.opened.get(ref)
        if touch is None:  # a stage that judges records again opens with its verdict
            return all(judged.gate_path in gate.bindings for gate in self._ledger.gates[ref])
        if judged.gate_path in touch.verdicts:
            return True
        # Some evidence names no verdicts, as the first format of openings. There, history must do.
        commits = [commit for path in touch.paths for commit in self._evidence.custody.commits_that_wrote(path)]
        has_seen_it = str(judged.ref) in touch.seen and not touch.names_verdicts
        return has_seen_it and all(self._facts.is_after(commit, judged.gate_path) for commit in commits)

    def _hidden_by_witness(self) -> dict[str, list[Ref]]:
        """For each file that names opened stages of which nothing is here, those stages."""
        store = self._evidence.store
        known = {*map(str, self._here), *(locked.id for locked in self._ledger.locks)}
        hidden: dict[str, list[Ref]] = defaultdict(list)
        for kind in kinds.WITH_SEEN:
            for path, witness in store.ever(kind):
                hidden[path] += _stages_among(set(witness.seen) - known)
        return {path: refs for path, refs in hidden.items() if refs}

    def _opened_under_other_locks(self) -> Iterator[tuple[Touch, Opened]]:
        """Stops: freezing one id with several thresholds, in several clones, for records that come from outside."""
        store = self._evidence.store
        for touch in self._ledger.touches:
            if touch.stage is None or touch.locked is None or touch.stage.runs:
                continue
            ours = self._evidence.locked.get(touch.protocol)
            if ours and ours is not touch.locked and ours.path in self._evidence.custody.other_makings:
                theirs = next(data for data in store.others[ours.path] if sha256(data) == touch.locked.sha)
                if not is_same_act(kinds.LOCK, store.files[ours.path], theirs):
                    yield touch, self._book.entry(touch.stage.ref, "open", "under another lock")

    def _in_other_studies(self, judged: StageEvidence) -> list[Opened]:
        opened: dict[tuple[str, str], Opened] = {}
        for related, kin in opened_kin(self._facts, judged):
            if not kin.came_after(self._facts, judged.gate_path):
                if related.study not in self._books_of_neighbours:
                    self._books_of_neighbours[related.study] = _Book(kin.neighbour.ledger)
                ref = Ref(related.protocol, related.stage)
                latest = kin.neighbour.ledger.last_in_chain(ref)
                entry = self._books_of_neighbours[related.study].entry(latest)._replace(study=related.study)
                is_counted = entry.stage is not None and entry.stage.continued and entry in opened.values()
                if not is_counted:
                    opened[related.lock, related.stage] = entry
        # Stops: trying in a sibling folder on a branch that is never shared.
        for related in (related for gate in self._ledger.gates.get(judged.ref, ()) for related in gate.related):
            if not is_in_this_clone(self._facts, related):
                ref = Ref(related.protocol, related.stage)
                opened[related.lock, related.stage] = Opened(ref, "hidden", study=related.study)
        return list(opened.values())


def _stages_among(events: Iterable[str]) -> list[Ref]:
    refs = [Ref.parse(event) for event in events]
    return [ref for ref in refs if ref.protocol and str(ref) != withdrawal_event(ref.protocol)]
