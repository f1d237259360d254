"""Draws levels uniformly from those of a pool that are fresh.

A witness's draw must depend on nothing but its key, the lock and the stage. If a later rehearsal, or a branch that is
shown or held back, could change which levels are eligible, then each such change would be another draw. So only what
the lock holds the hash of is left out. A level that was touched in any other way can be drawn, and is a second look.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from ..errors import NotNowError
from ..language.nodes import Level, RuleError
from ..protocol.draws import Draw
from ..protocol.factors import Finder
from ..protocol.freshness import SeenUnits, stale_levels
from ..protocol.pool_seeds import PoolSeeds
from ..protocol.stage import Stage
from ..stats.ties import Truths
from .ledger import Ledger, Touch
from .statements import Drawn
from .store import LockedProtocol
from .study import StudyEvidence

RandomBelow = Callable[[int], int]
"""Gives a uniform whole number from 0 up to its argument, which is left out."""


class PoolError(NotNowError):
    """A stage's levels cannot be drawn."""

    def __init__(self, stage: Stage, problem: str, remedy: str) -> None:
        super().__init__("no-draw", f"The levels of {stage.ref} cannot be drawn. {problem}", remedy)
        self.ref = stage.ref


def shuffled(pool: Sequence[Level], is_eligible: Truths, random_below: RandomBelow) -> Iterator[Level]:
    """Yields the eligible levels in a uniformly random order, by Fisher and Yates's shuffle, one step at a time."""
    places = np.flatnonzero(is_eligible)
    for step in range(len(places)):
        chosen = step + random_below(len(places) - step)
        yield pool[int(places[chosen])]
        places[chosen] = places[step]


def in_order(levels: Iterable[Level]) -> list[Level]:
    """Sorts levels, with numbers before text."""
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


def untouched_levels(
    ledger: Ledger, locked: LockedProtocol, stage: Stage, draw: Draw, touches: Iterable[Touch]
) -> Truths:
    """Says for each level of a pool whether all of these touches have left it alone. Seeds are left aside."""
    is_untouched = np.ones(len(draw.pool), dtype=bool)
    find = Finder(draw.pool)
    for touch in touches:
        related = touch.protocol == locked.id or ledger.is_related(locked, stage, touch)
        stale = stale_levels(stage, draw.factor, draw.pool, touch.units, related)
        is_untouched[[find(level) for level in stale]] = False
    return is_untouched


def seeds_to_avoid(touches: Iterable[Touch]) -> set[int]:
    """Returns the seeds of these touches. Where one has no formulas, the levels of its unit are its seeds."""
    seeds: set[int] = set()
    for touch in touches:
        units = touch.units
        seeds.update(units.seeds or (level for level in units.levels.get(units.unit, ()) if type(level) is int))
    return seeds


def planned_touches(locked: LockedProtocol) -> Iterator[Touch]:
    """Yields what each stage of a protocol touches once it is opened."""
    for stage in locked.protocol.stages.values():
        units = SeenUnits.of_stage(stage)
        yield Touch(str(stage.ref), locked.id, locked.protocol.spec.pool, units, (), stage=stage, locked=locked)


def _known_at_the_freeze(evidence: StudyEvidence, locked: LockedProtocol) -> list[Touch]:
    """Returns the rehearsals, the lists in `used` and the stages, opened or not, that a lock holds the hash of."""
    held = locked.lock.witnessed
    touches = []
    for touch in evidence.ledger.touches:
        path = touch.paths[0]
        if touch.rehearsal and path in held and touch.rehearsal is evidence.rehearsals.get(path):
            touches.append(touch)
    for other in (locked, *(other for other in evidence.ledger.locks if held.get(other.path) == other.sha)):
        used = SeenUnits("", other.protocol.used, other.protocol.used_seeds)
        touches.append(Touch(f"`used` in {other.id}", other.id, other.protocol.spec.pool, used, ()))
        for touch in planned_touches(other):
            assert touch.stage is not None
            draw = other.draws.get(touch.stage.name)
            was_drawn_by_then = draw is not None and draw.statement.path in held
            if touch.stage.design.draws and not was_drawn_by_then:
                touch = touch._replace(units=_listed_part(touch.stage))
            touches.append(touch)
    return touches


def _listed_part(stage: Stage) -> SeenUnits:
    """Returns the levels and seeds of a stage that no draw decides."""
    drawn = [draw.factor for draw in stage.design.draws]
    levels = {name: levels for name, levels in stage.layout.known_levels.items() if name not in drawn}
    seeds: set[int] = set()
    for seed in stage.seeds.values():
        if not any(map(seed.uses, drawn)):
            seeds.update(seed.values)
    return SeenUnits(stage.design.unit.name, levels, seeds)


def draw_protocol(
    evidence: StudyEvidence, locked: LockedProtocol, randomness: Callable[[Stage, str], RandomBelow]
) -> Iterator[Drawn]:
    """Yields the draw of each stage that asks for one. `randomness` gives that of a stage's factor.

    The stages are always drawn in the order of the file, whichever has its turn, and each keeps off those before it.
    """
    touches = _known_at_the_freeze(evidence, locked)
    for stage in locked.protocol.stages.values():
        if not stage.asks_for_a_draw:
            continue
        levels = {}
        eligible = {}
        for draw in stage.design.draws:
            is_eligible = _eligible(evidence.ledger, locked, stage, draw, touches)
            order = shuffled(draw.pool, is_eligible, randomness(stage, draw.factor))
            chosen = in_order(islice(order, draw.size))
            levels[draw.factor] = chosen
            eligible[draw.factor] = int(is_eligible.sum())
            touches.append(_touch_of(locked, stage, draw.factor, chosen))
        yield Drawn(protocol=locked.id, stage=stage.name, lock=locked.sha, levels=levels, eligible=eligible)


def _eligible(ledger: Ledger, locked: LockedProtocol, stage: Stage, draw: Draw, touches: Sequence[Touch]) -> Truths:
    try:
        pool_seeds = PoolSeeds(stage, draw)
        pool_seeds.require_distinct()
    except RuleError as error:
        raise PoolError(stage, error.message, error.remedy) from None
    is_eligible = untouched_levels(ledger, locked, stage, draw, touches)
    is_eligible &= ~pool_seeds.levels_with(seeds_to_avoid(touches))
    count = int(is_eligible.sum())
    if count < draw.size:
        problem = f"Only {count:,} levels of the pool of {draw.factor} are untouched, and it draws {draw.size:,}."
        raise PoolError(stage, problem, "Widen `from`, or draw fewer.")
    return is_eligible


def _touch_of(locked: LockedProtocol, stage: Stage, factor: str, levels: Sequence[Level]) -> Touch:
    """Returns what one factor's drawn levels touch."""
    seeds: set[int] = set()
    for seed in stage.seeds.values():
        if seed.uses(factor):
            seeds.update(seed.on(factor, levels))
    units = SeenUnits(stage.design.unit.name, {factor: levels}, seeds)
    return Touch(str(stage.ref), locked.id, locked.protocol.spec.pool, units, (), stage=stage, locked=locked)
