"""Which levels and seeds are touched, and by what.

The ledger is made from all the evidence that any ref ever held, so nothing becomes fresh again by being hidden.

Order comes from `seen`, the list of earlier events that evidence carries. That list only grows, so its length is a
logical clock: of two events on one line of history, the later has seen at least as much. It survives a rebase or a
squash, which commit ids and dates do not.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..errors import listed
from ..protocol.freshness import SeenUnits, shared_units
from ..protocol.stage import Protocol, Ref, Stage
from . import kinds
from .formats import version_of
from .models import Opening, Rehearsal, StoredGate, Withdrawal
from .store import EvidenceStore, LockedProtocol


class Touch(NamedTuple):
    """One occasion on which somebody could see results: a stage's opening, a rehearsal, or a list in `used`."""

    description: str
    protocol: str
    pool: str | None
    units: SeenUnits
    seen: Collection[str]
    """What had happened before it."""
    stage: Stage | None = None
    """The stage that was opened, if that is what this is."""
    event: str = ""
    """What opened that stage. One freeze or verdict may open several."""
    rehearsal: Rehearsal | None = None
    locked: LockedProtocol | None = None
    """The lock under which the stage was opened."""
    paths: Sequence[str] = ()
    """The files that show it. It happened with the last of them."""
    verdicts: Collection[str] = ()
    """The paths of the gates that are shown to have come before it."""
    names_verdicts: bool = True
    """False if its evidence cannot show that."""

    @property
    def scripts(self) -> set[str]:
        """The hashes by which its experiment is known."""
        if self.rehearsal:
            return set(self.rehearsal.scripts)
        return self.locked.scripts(self.stage) if self.locked and self.stage else set()


class Overlap(NamedTuple):
    """Units of a stage that were touched before their time."""

    touch: Touch
    units: str
    """Which ones, in words."""
    same_pool: bool
    by_relation: bool = False
    """Whether they count as the same only because the two are the same experiment."""


class _Opener(NamedTuple):
    """The event that opened a stage, and what had happened before that."""

    event: str
    seen: set[str]
    paths: list[str]
    verdicts: set[str] | None = None


def describe(overlaps: Sequence[Overlap]) -> str:
    """Names each set of units once, with all that touched it."""
    touchers: dict[str, dict[str, None]] = defaultdict(dict)
    for overlap in overlaps:
        touchers[overlap.units][overlap.touch.description] = None
    return listed((f"{units} (touched by {listed(names, 4)})" for units, names in touchers.items()), 3)


def withdrawal_event(protocol: str) -> str:
    """How `seen` names a protocol's withdrawal."""
    return f"{protocol}/withdrawal"


class Ledger:
    """Every touch that the evidence shows."""

    def __init__(self, store: EvidenceStore) -> None:
        self._store = store
        self._openings: dict[Ref, list[Opening]] = defaultdict(list)
        for path, opening in store.ever(kinds.OPENING):
            place = kinds.place_of(path)
            self._openings[Ref(place.protocol, place.stage)].append(opening)
        self._overlaps: dict[Stage, list[Overlap]] = {}

        self.gates: dict[Ref, list[StoredGate]] = {}
        """Every verdict that a stage has had, on any branch."""
        self.early: dict[str, StoredGate | Withdrawal] = {}
        """The evidence that saw records of a stage before its turn, by the stage's full name."""
        self.withdrawals: dict[str, Withdrawal] = {}
        """On any branch."""
        for path, withdrawal in store.ever(kinds.WITHDRAWAL):
            self.withdrawals.setdefault(kinds.place_of(path).protocol, withdrawal)
            self.early.update(dict.fromkeys(withdrawal.early, withdrawal))
        for path, gate in store.ever(kinds.GATE):
            place = kinds.place_of(path)
            self.gates.setdefault(Ref(place.protocol, place.stage), []).append(gate)
            self.early.update(dict.fromkeys(gate.early, gate))

        self._ids: dict[Ref, set[str]] = defaultdict(set)
        for protocol, withdrawal in self.withdrawals.items():
            for name, ids in withdrawal.ids.items():
                self._ids[Ref(protocol, name)].update(ids)
        for ref, gates in self.gates.items():
            self._ids[ref].update(*(gate.ids for gate in gates))

        self.touches: list[Touch] = []
        self.locks = list(store.ever_locked())
        """Every protocol that any branch ever froze."""
        for locked in self.locks:
            self.touches += self._touches_of(locked)
        for path, rehearsal in store.ever(kinds.REHEARSAL):
            description = f"a rehearsal of {rehearsal.protocol}/{rehearsal.stage}"
            units = SeenUnits(rehearsal.unit, rehearsal.levels, rehearsal.seeds)
            touch = Touch(description, rehearsal.protocol, rehearsal.pool, units, rehearsal.seen)
            self.touches.append(touch._replace(rehearsal=rehearsal, paths=[path]))

        self.opened: dict[Ref, Touch] = {}
        """Every stage that was ever opened."""
        for touch in self.touches:
            if touch.stage:
                self.opened.setdefault(touch.stage.ref, touch)

        self.continuations: dict[Ref, list[Stage]] = {}
        """For each stage that was continued on any branch, by which. More than one is a violation."""
        for touch in self.opened.values():
            if touch.stage and touch.stage.continued:
                self.continuations.setdefault(touch.stage.continued.ref, []).append(touch.stage)

    def with_ids(self, stage: Stage) -> Stage:
        """A stage with the counted units that its verdict or its withdrawal saw. From then on, they are touched."""
        if not stage.design.unit.is_open:
            return stage
        return stage.on(stage.layout.with_units(sorted(self._ids[stage.ref])))

    def last_in_chain(self, ref: Ref) -> Ref:
        """The stage in which a try goes on. Stops: hiding a failure, or a second try, behind `continues`."""
        while len(self.continuations.get(ref, ())) == 1:
            if any(gate.verdict != "inconclusive" for gate in self.gates.get(ref, ())):
                break
            ref = self.continuations[ref][0].ref
        return ref

    def _touches_of(self, locked: LockedProtocol) -> Iterator[Touch]:
        protocol = locked.protocol
        pool = protocol.spec.pool
        if protocol.used:
            units = SeenUnits("", protocol.used, protocol.used_seeds)
            yield Touch(
                f"`used` in {protocol.id}", protocol.id, pool, units, set(locked.lock.seen), paths=[locked.path]
            )

        withdrawal = self._store.get(kinds.WITHDRAWAL, kinds.WITHDRAWAL.path(protocol.id))
        for stage in protocol.stages.values():
            opener = self._opener(locked, stage, withdrawal)
            if opener is None:
                continue
            # Drawn levels are known to all, so a withdrawal releases none of them.
            is_given_up = withdrawal is not None and stage.ref not in self.gates and not stage.design.draws
            units = (
                self._started_units(stage) if stage.runs and is_given_up else SeenUnits.of_stage(self.with_ids(stage))
            )
            yield Touch(
                description=str(stage.ref),
                protocol=protocol.id,
                pool=pool,
                units=units,
                seen=opener.seen,
                stage=stage,
                event=opener.event,
                locked=locked,
                paths=opener.paths,
                verdicts=opener.verdicts or (),
                names_verdicts=opener.verdicts is not None,
            )

    def _opener(self, locked: LockedProtocol, stage: Stage, withdrawal: Withdrawal | None) -> _Opener | None:
        """What opened a stage, or None if nothing has."""
        name = str(stage.ref)
        if stage.continued:  # it is open from its freeze
            return _Opener(locked.id, set(locked.lock.seen), [locked.path], set(locked.lock.bindings))
        # Stops: trying the drawn levels in private, and leaving the stage unopened if they go badly.
        if stage.asks_for_a_draw:
            draw = locked.draws.get(stage.name)
            if draw is None:
                return None
            statement = draw.statement
            return _Opener(name, set(statement.predicate.seen), [statement.path], set(statement.hashes))
        if stage.runs:
            openings = [opening for opening in self._openings.get(stage.ref, ()) if opening.lock == locked.sha]
            return _opener_of_runs(stage.ref, openings) if openings else None
        # Stops: making records before a stage's turn, and then withdrawing to have its levels back.
        if name in self.early:
            return _Opener(name, set(self.early[name].seen), [locked.path], set())
        was_withdrawn_first = withdrawal is not None and name not in withdrawal.seen and stage.ref not in self.gates
        if stage.reused or was_withdrawn_first:
            return None

        # An imported stage opens by itself, at the freeze or with the last pass that it waits for.
        events = [_Opener(locked.id, set(locked.lock.seen), [locked.path])]
        verdicts = set(locked.lock.bindings)
        for earlier in stage.after:
            passes = [gate for gate in self.gates.get(earlier, ()) if gate.verdict == "pass"]
            if not passes:
                return None
            events.append(_Opener(str(earlier), set(passes[0].seen), [kinds.GATE.path(*earlier)]))
            verdicts.update(passes[0].bindings, events[-1].paths)
        latest = max(reversed(events), key=lambda event: len(event.seen))
        seen = set().union(*(event.seen for event in events))
        return _Opener(latest.event, seen, [path for event in events for path in event.paths], verdicts)

    def _started_units(self, stage: Stage) -> SeenUnits:
        """The levels and seeds on which a run started. A withdrawal releases the others, since nobody saw them."""
        runs = set()
        for path in (*self._store.files, *self._store.others):
            place = kinds.place_of(path)
            if place.kind in (kinds.RECORD, kinds.ATTEMPT) and (place.protocol, place.stage) == stage.ref:
                runs.add(kinds.run_number(path))
        started = [stage.plan[run] for run in sorted(run for run in runs if run is not None and run < stage.plan.size)]

        seeds: set[int] = set()
        for factors in started:
            for seed in stage.seeds_of(factors).values():
                seeds.update(seed if isinstance(seed, list) else [seed])
        levels = {name: list(dict.fromkeys(factors[name] for factors in started)) for name in stage.design.names}
        return SeenUnits(stage.design.unit.name, levels, seeds)

    def forerunners(self, protocol: Protocol) -> list[str]:
        """The protocols that this one supersedes, directly or not, nearest first."""
        names: list[str] = []
        current: Protocol | None = protocol
        while current and current.spec.supersedes and current.spec.supersedes.protocol not in (None, *names):
            names.append(str(current.spec.supersedes.protocol))
            current = self._store.protocol(names[-1])
        return names

    def overlaps(self, locked: LockedProtocol, stage: Stage) -> list[Overlap]:
        """What touched a stage's units before it was opened. Only evidence can show that something came later."""
        if stage not in self._overlaps:
            earlier = [touch for touch in self.touches if not self._came_later(touch, stage)]
            if stage.continued:
                earlier = [touch for touch in earlier if not self._is_inherited(touch, stage)]
            self._overlaps[stage] = self.overlaps_with(locked, stage, earlier)
        return self._overlaps[stage]

    def overlaps_with(self, locked: LockedProtocol, stage: Stage, touches: Iterable[Touch]) -> list[Overlap]:
        """The units that a stage shares with each of some touches of this study."""
        overlaps = []
        with_ids = self.with_ids(stage)
        for touch in touches:
            if_related = shared_units(with_ids, touch.units, related=True)
            if if_related is None:
                continue
            same_pool = touch.pool == locked.protocol.spec.pool
            units = shared_units(with_ids, touch.units)
            if units:
                overlaps.append(Overlap(touch, units, same_pool))
            elif self.is_related(locked, stage, touch):
                overlaps.append(Overlap(touch, if_related, same_pool, by_relation=True))
        return overlaps

    def is_related(self, locked: LockedProtocol, stage: Stage, touch: Touch) -> bool:
        """Whether a touch is of the same experiment as a stage."""
        if touch.rehearsal is not None and touch.protocol == locked.id:
            return True
        return bool(touch.scripts & locked.scripts(stage)) or touch.protocol in self.forerunners(locked.protocol)

    def _is_inherited(self, touch: Touch, stage: Stage) -> bool:
        """Whether a touch is of the same try as `stage`, or came while that try held the levels in question."""
        if touch.stage is None:
            return False
        for old in stage.chain:
            if touch.stage.ref == old.ref:
                return True
            # Stops: trying out the levels that a withdrawal has released, or those that the amendment then adds.
            was_held = self._came_later(touch, old) and withdrawal_event(old.ref.protocol) not in touch.seen
            shared_then = shared_units(self.with_ids(old), touch.units, related=True)
            if was_held and shared_then == shared_units(self.with_ids(stage), touch.units, related=True):
                return True
        return False

    def _came_later(self, touch: Touch, stage: Stage) -> bool:
        """Whether a touch cannot have spoilt a stage: it is the stage's own, or it knew that the stage was open."""
        if str(stage.ref) in touch.seen:
            return True
        if touch.stage is None:
            return False
        own = self.opened.get(stage.ref)
        opened_together = own is not None and own.event == touch.event
        is_the_second_look = opened_together and stage.design.untouched and not touch.stage.design.untouched
        return touch.stage.ref == stage.ref or is_the_second_look


def _opener_of_runs(ref: Ref, openings: Sequence[Opening]) -> _Opener:
    """Where two people opened a stage, only what both had seen came before it."""
    seen = set.intersection(*(set(opening.seen) for opening in openings))
    verdicts = set.intersection(*(set(opening.gates) for opening in openings))
    names_verdicts = all(version_of(opening) > 1 for opening in openings)
    return _Opener(str(ref), seen, [kinds.OPENING.path(*ref)], verdicts if names_verdicts else None)
