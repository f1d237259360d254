"""The one rule for whether a stage's units were seen already.

Admission, the ledger of touched levels and rehearsals all ask `shared_units`, so none can accept what another refuses.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..errors import listed
from ..language.nodes import Level
from .factors import as_number, shared_levels
from .ids import hashed, is_hashed
from .stage import Stage


class SeenUnits(NamedTuple):
    """Levels and seeds for which somebody may have seen results."""

    unit: str
    """The factor that was the unit, or "" if there was none."""
    levels: Mapping[str, Sequence[Level]]
    """The levels of each factor, whatever its role."""
    seeds: Collection[int]

    @classmethod
    def of_stage(cls, stage: Stage) -> SeenUnits:
        """Returns all that opening a stage touches."""
        levels = {
            name: levels for name, levels in stage.layout.known_levels.items() if name not in stage.design.undrawn
        }
        return cls(stage.design.unit.name, levels, stage.all_seeds)


def shared_units(stage: Stage, seen: SeenUnits, related: bool = False) -> str | None:
    """Names the stage's units that were seen, as in "seed 3, 4" or "the seed 1003". Returns None if all are fresh.

    `related` says that `seen` is of the same experiment, where the unit is the same thing whatever it is called now.
    """
    if stage.design.unit.name in stage.design.undrawn:
        return None
    for name, seen_levels in _seen_by_factor(stage, seen, related):
        levels = _shared(stage.layout.known_levels.get(name, ()), seen_levels)
        if levels:
            return f"{name} {listed(levels)}"

    # Stops old seeds from being reached from new levels, by a formula with another offset.
    seeds: Collection[Level] = stage.unit_seeds.intersection(seen.seeds) if stage.unit_seeds else ()
    if related and bool(stage.unit_seeds) != bool(seen.seeds):
        # Only one side has formulas. On the other, the levels themselves are the seeds.
        own_seeds = sorted(stage.unit_seeds) or stage.layout.known_levels.get(stage.design.unit.name, ())
        seen_seeds = sorted(seen.seeds) or seen.levels.get(seen.unit) or seen.levels.get(stage.design.unit.name, ())
        seeds = set(shared_levels(own_seeds, seen_seeds))
    if seeds:
        return f"the seed {listed(sorted(seeds), 4)}"
    return None


def stale_levels(stage: Stage, factor: str, pool: Sequence[Level], seen: SeenUnits, related: bool) -> set[Level]:
    """Returns the levels of a pool that `shared_units` would name if a factor had them. Their seeds are left aside."""
    seen_levels = [levels for name, levels in seen.levels.items() if name.casefold() == factor.casefold()]
    if related and factor == stage.design.unit.name:
        seen_levels.append(seen.levels.get(seen.unit, ()))
        if not any(seed.uses(factor) for seed in stage.seeds.values()):
            seen_levels.append(list(seen.seeds))
    numbers = _as_numbers(pool)
    stale: set[Level] = set()
    for levels in seen_levels:
        stale.update(shared_levels(numbers, _as_numbers(levels)))
    if isinstance(pool, range):
        return stale
    return {level for level, number in zip(pool, numbers, strict=True) if number in stale}


def _seen_by_factor(stage: Stage, seen: SeenUnits, related: bool) -> Iterator[tuple[str, Sequence[Level]]]:
    """Yields each factor of the stage that must be fresh, with the levels that it must not have."""
    unit = stage.design.unit.name
    for name, levels in seen.levels.items():
        # Stops `Seed` from passing for another factor than `seed`.
        if name.casefold() == unit.casefold():
            yield unit, levels
    if not related or seen.unit not in seen.levels:
        return
    for name in stage.layout.known_levels:
        if name in stage.design.undrawn and name != unit:
            continue
        # Stops renaming the unit, and stops handing its role to another factor while its levels stay.
        if name == unit or name.casefold() == seen.unit.casefold():
            yield name, seen.levels[seen.unit]


def _shared(ours: Sequence[Level], theirs: Sequence[Level]) -> Sequence[Level]:
    """Returns those of our levels that they have too. Either side may have only the hashes of counted units."""
    if ours and theirs and (is_hashed(ours[0]) or is_hashed(theirs[0])):
        their_hashes = set(map(hashed, theirs))
        return [level for level in ours if hashed(level) in their_hashes]
    return shared_levels(_as_numbers(ours), _as_numbers(theirs))


def _as_numbers(levels: Sequence[Level]) -> Sequence[Level]:
    """Converts numeric text to numbers, so that "01" and 1 count as one seed. A runner would not tell them apart."""
    if isinstance(levels, range):
        return levels
    converted: list[Level] = []
    for level in levels:
        number = as_number(level) if isinstance(level, str) else None
        converted.append(level if number is None else number)
    return converted
