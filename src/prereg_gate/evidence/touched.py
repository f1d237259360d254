"""Which levels and seeds are touched, and by what."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from ..engine.result import Disclosure
from ..errors import listed
from ..language.nodes import Level
from ..protocol.factors import as_number, shared_levels
from ..protocol.stage import Protocol, Ref, Stage
from . import layout
from .archive import Archive, Frozen
from .models import Gate, Opening, Rehearsal, Withdrawal


@dataclass(frozen=True)
class Touch:
    by: str
    protocol: str
    pool: str | None
    unit: str
    levels: Mapping[str, Sequence[Level]]
    seeds: Collection[int]
    seen: Collection[str]
    """What had been opened before this, and so is not spoilt by it."""
    stage: Stage | None = None
    event: str = ""


@dataclass(frozen=True)
class Overlap:
    touch: Touch
    what: str
    same_pool: bool


def told(overlaps: Sequence[Overlap]) -> str:
    """Each set of levels once, with all that touched it."""
    by = {
        what: dict.fromkeys(each.touch.by for each in overlaps if each.what == what)
        for what in (each.what for each in overlaps)
    }
    return listed((f"{what} (touched by {listed(touchers, 4)})" for what, touchers in by.items()), 3)


def _numbers(levels: Sequence[Level]) -> Sequence[Level]:
    """ "01" is handed to a runner as readily as 1 is."""
    if isinstance(levels, range):
        return levels
    return [
        number if isinstance(level, str) and (number := as_number(level)) is not None else level for level in levels
    ]


def overlap(stage: Stage, touch: Touch, related: bool = False) -> str | None:
    """Factors are matched by name. In a `related` stage the unit is the same thing, whatever it is called now."""
    named = {name.casefold(): levels for name, levels in touch.levels.items()}
    theirs = named.get(stage.spec.unit.casefold(), ())
    if not theirs and related and touch.unit not in stage.plan.names:
        theirs = touch.levels.get(touch.unit, ())
    if shared := shared_levels(_numbers(stage.design.unit.levels), _numbers(theirs)):
        return f"{stage.spec.unit} {listed(shared)}"
    # Where there are no formulas, the levels themselves are the seeds.
    ours, seeds = stage.unit_seeds, touch.seeds
    if related and bool(ours) != bool(seeds):
        found = set(shared_levels(sorted(ours) or stage.design.unit.levels, sorted(seeds) or theirs))
    else:
        found = set(ours.intersection(seeds) if ours else ())
    return f"the seed {listed(sorted(found), 4)}" if found else None


def _scripts(stage: Stage | None) -> set[str]:
    """The files that a stage runs. Two protocols that share one are the same experiment."""
    return (
        {word for word in stage.runs.command[1:] if re.search(r"\.[A-Za-z]\w*$", word)}
        if stage and stage.runs
        else set()
    )


class Ledger:
    """Made from all the evidence that any ref ever held, so nothing becomes fresh again by being hidden."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.openings = {(each.lock, each.stage): each for each in archive.ever(Opening, "opening")}
        self.gates: dict[Ref, list[Gate]] = defaultdict(list)
        self.early: dict[str, Gate | Withdrawal] = {
            name: each for each in archive.ever(Withdrawal, "withdrawal") for name in each.early
        }
        for gate in archive.ever(Gate, "gate"):
            self.gates[Ref(gate.protocol, gate.stage)].append(gate)
            self.early.update(dict.fromkeys(gate.early, gate))
        self.touches = [touch for frozen in archive.ever_frozen() for touch in self._of(frozen)]
        self.touches += [
            Touch(
                f"a rehearsal of {each.protocol}/{each.stage}",
                each.protocol,
                each.pool,
                each.unit,
                each.levels,
                each.seeds,
                each.seen,
            )
            for each in archive.ever(Rehearsal, "rehearsal")
        ]

    @cached_property
    def opened(self) -> dict[Ref, Touch]:
        return {touch.stage.ref: touch for touch in self.touches if touch.stage}

    def _of(self, frozen: Frozen) -> Iterator[Touch]:
        protocol, pool = frozen.protocol, frozen.protocol.spec.pool
        withdrawal = self.archive.get(Withdrawal, layout.withdrawal(protocol.id))
        if protocol.used:
            yield Touch(
                f"`used` in {protocol.id}",
                protocol.id,
                pool,
                "",
                protocol.used,
                protocol.used_seeds,
                set(frozen.lock.seen),
            )
        for stage in protocol.stages.values():
            if (opener := self._opener(frozen, stage, withdrawal)) is not None:
                released = stage.runs and withdrawal and stage.ref not in self.gates
                levels, seeds = self._started(stage) if released else (stage.plan.levels, stage.all_seeds)
                yield Touch(
                    str(stage.ref), protocol.id, pool, stage.spec.unit, levels, seeds, opener[1], stage, opener[0]
                )

    def _opener(self, frozen: Frozen, stage: Stage, withdrawal: Withdrawal | None) -> tuple[str, set[str]] | None:
        """The event that opened a stage, and what had been opened before that."""
        if stage.runs:
            opening = self.openings.get((frozen.sha, stage.name))
            return (str(stage.ref), set(opening.seen)) if opening else None
        if early := self.early.get(str(stage.ref)):
            return str(stage.ref), set(early.seen)
        if stage.reused or (withdrawal and str(stage.ref) not in withdrawal.seen and stage.ref not in self.gates):
            return None
        passes = [
            next((gate for gate in self.gates.get(ref, ()) if gate.verdict == "pass"), None) for ref in stage.after
        ]
        if None in passes:
            return None
        events = [
            (frozen.lock.protocol, frozen.lock.seen),
            *((f"{gate.protocol}/{gate.stage}", gate.seen) for gate in passes if gate),
        ]
        return max(reversed(events), key=lambda event: len(event[1]))[0], {name for _, seen in events for name in seen}

    def _started(self, stage: Stage) -> tuple[dict[str, list[Level]], set[int]]:
        """Withdrawal releases the levels on which no run started."""
        folders = (f"gates/{stage.ref}/records/", f"gates/{stage.ref}/attempts/")
        runs = {layout.run_of(path) for path in (*self.archive.files, *self.archive.others) if path.startswith(folders)}
        started = [stage.plan[run] for run in sorted(run for run in runs if run is not None and run < stage.plan.size)]
        seeds = [seed for factors in started for seed in stage.seeds_of(factors).values()]
        levels = {name: list(dict.fromkeys(factors[name] for factors in started)) for name in stage.plan.names}
        return levels, {each for seed in seeds for each in (seed if isinstance(seed, list) else [seed])}

    def _forerunners(self, protocol: Protocol | None) -> Iterator[str]:
        while protocol and protocol.spec.supersedes and protocol.spec.supersedes.protocol:
            yield protocol.spec.supersedes.protocol
            protocol = self.archive.protocol(protocol.spec.supersedes.protocol)

    def overlaps(self, protocol: Protocol, stage: Stage) -> list[Overlap]:
        """What touched the stage's units before it was opened. Only evidence can show that something came later."""
        own, found, forerunners = self.opened.get(stage.ref), [], set[str]()
        forerunners.update(takewhile(lambda name: name not in forerunners, self._forerunners(protocol)))
        for touch in self.touches:
            if str(stage.ref) in touch.seen or (touch.stage and touch.stage.ref == stage.ref):
                continue
            if (
                own
                and touch.stage
                and touch.event == own.event
                and stage.design.untouched
                and not touch.stage.design.untouched
            ):
                continue  # opened together, and the other one is the second look
            related = touch.protocol in forerunners or (
                touch.protocol != protocol.id and bool(_scripts(stage) & _scripts(touch.stage))
            )
            if what := overlap(stage, touch, related):
                found.append(Overlap(touch, what, touch.pool == protocol.spec.pool))
        return found

    def clashes(self, protocol: Protocol, stage: Stage) -> list[Overlap]:
        return [each for each in self.overlaps(protocol, stage) if each.same_pool] if stage.design.untouched else []

    def disclosures(self, protocol: Protocol, stage: Stage) -> Iterator[Disclosure]:
        found = self.overlaps(protocol, stage)
        same, other = [each for each in found if each.same_pool], [each for each in found if not each.same_pool]
        if stage.reused:
            yield Disclosure(code="second-look", message=f"The records of {stage.reused.ref} are judged again.")
        elif same and not stage.design.untouched:
            yield Disclosure(code="second-look", message=f"These units had been looked at before: {told(same)}.")
        if other:
            yield Disclosure(code="other-pool", message=f"Another pool has the same levels or seeds: {told(other)}.")
