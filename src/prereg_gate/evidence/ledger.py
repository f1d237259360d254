"""Which levels and seeds are touched, and by what.

The ledger is made from all the evidence that any ref ever held, so nothing becomes fresh again by being hidden.

Order comes from `seen`, the list of earlier events that evidence carries. That list only grows, so its length is a
logical clock: of two events on one line of history, the later has seen at least as much. It survives a rebase or a
squash, which commit ids and dates do not.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..errors import listed
from ..protocol.freshness import SeenUnits, shared_units
from ..protocol.stage import Protocol, Ref, Stage
from . import kinds
from .models import StoredGate, Withdrawal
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
    rehearsal: str = ""
    """The path of the rehearsal, if that is what this is."""


class Overlap(NamedTuple):
    """Units of a stage that were touched before their time."""

    touch: Touch
    units: str
    """Which ones, in words."""
    same_pool: bool


class _Opener(NamedTuple):
    """The event that opened a stage, and what had happened before that."""

    event: str
    seen: set[str]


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
        self._openings = {(opening.lock, opening.stage): opening for _, opening in store.ever(kinds.OPENING)}
        self._overlaps: dict[Stage, list[Overlap]] = {}

        self.gates: dict[Ref, list[StoredGate]] = {}
        """Every verdict that a stage has had, on any branch."""
        self.early: dict[str, StoredGate | Withdrawal] = {}
        """The evidence that saw records of a stage before its turn, by the stage's full name."""
        for _, withdrawal in store.ever(kinds.WITHDRAWAL):
            self.early.update(dict.fromkeys(withdrawal.early, withdrawal))
        for path, gate in store.ever(kinds.GATE):
            place = kinds.place_of(path)
            self.gates.setdefault(Ref(place.protocol, place.stage), []).append(gate)
            self.early.update(dict.fromkeys(gate.early, gate))

        self.touches: list[Touch] = []
        for locked in store.ever_locked():
            self.touches += self._touches_of(locked)
        for path, rehearsal in store.ever(kinds.REHEARSAL):
            description = f"a rehearsal of {rehearsal.protocol}/{rehearsal.stage}"
            units = SeenUnits(rehearsal.unit, rehearsal.levels, rehearsal.seeds)
            touch = Touch(description, rehearsal.protocol, rehearsal.pool, units, rehearsal.seen, rehearsal=path)
            self.touches.append(touch)

        self.opened = {touch.stage.ref: touch for touch in self.touches if touch.stage}
        """Every stage that was ever opened."""

    def _touches_of(self, locked: LockedProtocol) -> Iterator[Touch]:
        protocol = locked.protocol
        pool = protocol.spec.pool
        if protocol.used:
            units = SeenUnits("", protocol.used, protocol.used_seeds)
            yield Touch(f"`used` in {protocol.id}", protocol.id, pool, units, set(locked.lock.seen))

        withdrawal = self._store.get(kinds.WITHDRAWAL, kinds.WITHDRAWAL.path(protocol.id))
        for stage in protocol.stages.values():
            opener = self._opener(locked, stage, withdrawal)
            if opener is None:
                continue
            is_given_up = withdrawal is not None and stage.ref not in self.gates
            units = self._started_units(stage) if stage.runs and is_given_up else SeenUnits.of_stage(stage)
            yield Touch(str(stage.ref), protocol.id, pool, units, opener.seen, stage, opener.event)

    def _opener(self, locked: LockedProtocol, stage: Stage, withdrawal: Withdrawal | None) -> _Opener | None:
        """What opened a stage, or None if nothing has."""
        name = str(stage.ref)
        if stage.runs:
            opening = self._openings.get((locked.sha, stage.name))
            return _Opener(name, set(opening.seen)) if opening else None
        # Stops: making records before a stage's turn, and then withdrawing to have its levels back.
        if name in self.early:
            return _Opener(name, set(self.early[name].seen))
        was_withdrawn_first = withdrawal is not None and name not in withdrawal.seen and stage.ref not in self.gates
        if stage.reused or was_withdrawn_first:
            return None

        # An imported stage opens by itself, at the freeze or with the last pass that it waits for.
        events = [_Opener(locked.id, set(locked.lock.seen))]
        for earlier in stage.after:
            passes = [gate for gate in self.gates.get(earlier, ()) if gate.verdict == "pass"]
            if not passes:
                return None
            events.append(_Opener(str(earlier), set(passes[0].seen)))
        latest = max(reversed(events), key=lambda event: len(event.seen))
        return _Opener(latest.event, set().union(*(event.seen for event in events)))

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

    def overlaps(self, protocol: Protocol, stage: Stage) -> list[Overlap]:
        """What touched a stage's units before it was opened. Only evidence can show that something came later."""
        if stage not in self._overlaps:
            forerunners = self.forerunners(protocol)
            self._overlaps[stage] = []
            for touch in self.touches:
                if self._came_later(touch, stage):
                    continue
                shares_a_script = touch.protocol != protocol.id and bool(_scripts(stage) & _scripts(touch.stage))
                units = shared_units(stage, touch.units, related=touch.protocol in forerunners or shares_a_script)
                if units:
                    self._overlaps[stage].append(Overlap(touch, units, touch.pool == protocol.spec.pool))
        return self._overlaps[stage]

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


def _scripts(stage: Stage | None) -> set[str]:
    """The files that a stage runs. Two protocols that share one are the same experiment."""
    words = stage.runs.command[1:] if stage and stage.runs else ()
    return {word for word in words if word.rpartition(".")[2][:1].isalpha() and "." in word}
