"""The seeds that formulas give over the whole pool of a drawn factor.

Every command asks this of a frozen protocol, and a pool has a million levels. Nearly every formula is a straight line
in the drawn factor, as `1000 * task_seed + model_seed` is, and lines are compared by their offsets alone. Any other
formula is computed for each level.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import Fault
from ..language.nodes import Level, RuleError
from ..stats.ties import Truths
from .draws import Draw
from .factors import MAX_RECORDS, Grid
from .faults import Faults
from .seeds import Seed, find_clashes, require_in_range
from .stage import Protocol, Stage

_SPACE_THEM = "Give each level a block of its own, as in `100 * {0}` and `100 * {0} + 1 + k`. Or narrow `from`."


@dataclass(frozen=True)
class _Line:
    """`slope * level + offset`. A formula that is no line raises TypeError when it is evaluated on one."""

    slope: int
    offset: int

    def __add__(self, other: _Line | int) -> _Line:
        if isinstance(other, _Line):
            return _Line(self.slope + other.slope, self.offset + other.offset)
        return _Line(self.slope, self.offset + other)

    def __mul__(self, factor: _Line | int) -> _Line:
        if isinstance(factor, _Line):
            raise TypeError("the product of two lines is no line")
        return _Line(self.slope * factor, self.offset * factor)

    def __neg__(self) -> _Line:
        return self * -1

    def __sub__(self, other: _Line | int) -> _Line:
        return self + -other

    def __rsub__(self, other: int) -> _Line:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


class PoolSeeds:
    """All the seeds of one stage that are computed from one drawn factor."""

    def __init__(self, stage: Stage, draw: Draw) -> None:
        self._draw = draw
        # Two names for one formula are one seed.
        by_form = {(seed.form, repr(seed.inputs)): seed for seed in stage.seeds.values() if seed.uses(draw.factor)}
        self._seeds = list(by_form.values())
        self._slope, self._offsets = self._as_parallel_lines()

    def require_distinct(self) -> None:
        """Raises RuleError unless each level of the pool has valid seeds that no other level has."""
        if not self._seeds:
            return
        clash = self._clash_of_lines() if self._slope else self._clash_in_table()
        if clash:
            factor = self._draw.factor
            message = f"{factor} {clash[0]} and {clash[1]}, which can both be drawn, would share a seed."
            raise RuleError(message, _SPACE_THEM.format(factor))

    def levels_with(self, seeds: Collection[int]) -> Truths:
        """Says for each level of the pool whether one of its seeds is among these."""
        pool = self._draw.pool
        hits = np.zeros(len(pool), dtype=bool)
        if not self._seeds or not seeds:
            return hits
        if not self._slope:
            wanted = np.array([seed for seed in seeds if 0 <= seed < 2**64], dtype=np.uint64)
            return np.asarray(np.isin(self._table(), wanted).any(axis=0))
        assert isinstance(pool, range)
        offsets = self._offsets_by_remainder()
        for seed in seeds:
            for offset in offsets.get(seed % self._slope, ()):
                level = (seed - offset) // self._slope
                if level in pool:
                    hits[level - pool.start] = True
        return hits

    def _evaluated_on(self, level: Any) -> Iterator[Any]:
        """Yields the value of each formula, for each combination of its other inputs."""
        for seed in self._seeds:
            for others in self._other_inputs(seed):
                yield seed.formula({**others, self._draw.factor: level})

    def _other_inputs(self, seed: Seed) -> Grid:
        return Grid(tuple(axis for axis in seed.inputs if axis.name != self._draw.factor))

    def _as_parallel_lines(self) -> tuple[int, list[int]]:
        """Returns the slope that all the seeds share and their offsets, or a slope of 0 if there is none."""
        if not isinstance(self._draw.pool, range):
            return 0, []
        try:
            lines = list(self._evaluated_on(_Line(1, 0)))
        except TypeError:
            return 0, []
        slopes = {line.slope for line in lines}
        if len(slopes) != 1:
            return 0, []
        return slopes.pop(), sorted({line.offset for line in lines})

    def _offsets_by_remainder(self) -> dict[int, list[int]]:
        """Two parallel lines can give one value only if their offsets differ by a multiple of the slope."""
        offsets = defaultdict(list)
        for offset in self._offsets:
            offsets[offset % self._slope].append(offset)
        return offsets

    def _clash_of_lines(self) -> Sequence[Level]:
        pool = self._draw.pool
        assert isinstance(pool, range)
        ends = [self._slope * pool[0], self._slope * pool[-1]]
        require_in_range(min(ends) + self._offsets[0], max(ends) + self._offsets[-1])
        for offsets in self._offsets_by_remainder().values():
            for lower, higher in pairwise(offsets):
                distance = (higher - lower) // abs(self._slope)
                if distance < len(pool):
                    return pool[0], pool[distance]
        return ()

    def _clash_in_table(self) -> Sequence[Level]:
        table = self._table()
        order = np.argsort(table, axis=None, kind="stable")
        values = table.ravel()[order]
        places = order % table.shape[1]
        clashes = np.flatnonzero((values[1:] == values[:-1]) & (places[1:] != places[:-1]))
        if not clashes.size:
            return ()
        return [self._draw.pool[place] for place in sorted(places[clashes[0] : clashes[0] + 2].tolist())]

    def _table(self) -> np.ndarray[Any, np.dtype[np.uint64]]:
        """Returns every seed, with a column for each level of the pool."""
        pool = self._draw.pool
        if len(pool) * sum(self._other_inputs(seed).size for seed in self._seeds) > MAX_RECORDS:
            message = "Over the whole pool, these formulas are over the limit of 10 million seeds."
            raise RuleError(message, _SPACE_THEM.format(self._draw.factor))
        if not isinstance(pool, range) and any(type(level) is not int for level in pool):
            raise RuleError(f"A formula uses `{self._draw.factor}`, whose pool is not all whole numbers.", "Mend it.")
        rows = []
        try:
            # The array holds Python's own integers, which cannot overflow.
            for row in self._evaluated_on(np.array(pool, dtype=object)):
                require_in_range(row.min(), row.max())
                rows.append(row.astype(np.uint64))
        except ZeroDivisionError:
            raise RuleError("A formula divides by zero for some level of the pool.", "Change the divisor.") from None
        return np.array(rows)


def drawn_levels_have_their_own_seeds(protocol: Protocol) -> Iterator[Fault]:
    """Finds formulas that give two levels of a pool one seed, as `100 + task_seed % 5` does."""
    for stage in protocol.stages.values():
        faults = Faults([])
        for draw in stage.design.draws:
            with faults.at(f"stages.{stage.name}.seeds"):
                PoolSeeds(stage, draw).require_distinct()
            if not faults:
                # This finds one level that has one seed twice.
                seeds = {name: seed for name, seed in stage.seeds.items() if seed.uses(draw.factor)}
                find_clashes({f"stages.{stage.name}.seeds.{name}": seed for name, seed in seeds.items()}, faults)
        yield from faults
