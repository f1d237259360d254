"""What a protocol fixes about a stage's data: the part that each factor plays, and when the records are complete."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..language.nodes import Axis, Level
from ..stats.ties import Truths
from .draws import Draw
from .factors import Grid
from .layout import Layout


@dataclass(frozen=True)
class Design:
    """A stage's factors, the part that each plays, and the rule for completeness. The freeze fixes all of this."""

    factors: tuple[Axis, ...]
    unit: Axis
    """The factor whose levels are independent observations."""
    replicates: tuple[str, ...]
    """The factors that are averaged within each unit."""
    candidates: Grid
    """With `select`, the combinations among which one is chosen."""
    untouched: bool
    """Whether the stage claims that nobody has seen results for its units."""
    draws: tuple[Draw, ...] = ()
    """The factors whose levels a witness draws."""
    undrawn: tuple[str, ...] = ()
    """The names of those that still have stand-ins."""
    required: int | None = None
    """How many counted units must be left after exclusions. A pilot and a second look take those that there are."""
    first: str | None = None
    """The column by which the first counted units are taken, if there are more."""
    developed: Sequence[Level] = ()
    """The ids in `used`. Their rows are no records of a stage that counts untouched units."""
    may_miss: int | None = None
    """How many units may lack records, if the protocol says."""
    stress: str | None = None
    """The factor along which a path runs, in a stage with capacity."""

    def draw_of(self, factor: str) -> Draw | None:
        """Returns how a factor's levels are drawn, or None if they are listed."""
        return next((draw for draw in self.draws if draw.factor == factor), None)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the factors, in the order of the protocol."""
        return tuple(factor.name for factor in self.factors)

    @cached_property
    def sampled(self) -> tuple[str, ...]:
        """The names of the unit and the replicates: the factors of which a pilot has other levels."""
        return (self.unit.name, *self.replicates)

    @cached_property
    def arms(self) -> Grid:
        """The combinations of all the other factors."""
        return Grid(tuple(factor for factor in self.factors if factor.name not in self.sampled))

    @cached_property
    def between(self) -> tuple[str, ...]:
        """The names of the factors of which each unit has one level."""
        return tuple(factor.name for factor in self.factors if factor.arrangement == "between")

    @cached_property
    def nested(self) -> tuple[str, ...]:
        """The names of the replicates of which each unit has its own levels."""
        return tuple(factor.name for factor in self.factors if factor.arrangement == "nested")

    @property
    def is_full_grid(self) -> bool:
        """Whether the protocol lists every record."""
        return all(factor.arrangement == "crossed" for factor in self.factors)

    def gaps(self, recorded: Layout) -> Truths:
        """Returns where a record is still needed. It has size 1 along the nested and the `between` factors.

        Each unit needs a record for every combination of the other factors. This stops a pass on only the runs that
        went well.
        """
        free = tuple(place for place, name in enumerate(recorded.names) if name in (*self.between, *self.nested))
        return np.asarray(~recorded.mask.any(free, keepdims=True))

    def laid_out(self, recorded: Layout) -> Layout:
        """Returns the layout of some records, which says what leaves with those that are missing.

        That is the whole unit, so that pairs stay pairs. With capacity it is the path.
        """
        gaps = self.gaps(recorded)
        if not gaps.any():
            return replace(recorded, present=None if recorded.mask.all() else recorded.present, lacking=None)
        along = [self.stress] if self.stress else [name for name in recorded.names if name != self.unit.name]
        lacking = gaps.any(tuple(map(recorded.names.index, along)), keepdims=True)
        return replace(recorded, lacking=np.asarray(lacking))
