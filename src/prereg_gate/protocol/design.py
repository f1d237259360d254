"""What a protocol fixes about a stage's data, and how that data is laid out in arrays.

A `Design` says what part each factor plays, and when the records are complete. A `Layout` says where each combination
of levels stands in an array, and which of those cells are there.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..language.nodes import Axis
from ..stats.ties import Indices, Truths
from .draws import Draw
from .factors import Grid


@dataclass(frozen=True)
class Layout(Grid):
    """The axes of a stage's arrays, and which of their cells are present.

    A stage's own layout has the cells that are part of its data. The layout of some records has the cells for which
    there is a record. A cell that is in the first and not in the second is *missing*, and its values are unknown.
    """

    present: Truths | None = field(default=None, compare=False)
    """An array of the layout's shape, or None where every cell is present."""

    @property
    def mask(self) -> Truths:
        """Whether each cell is present, as an array of the layout's shape."""
        return np.ones(self.shape, dtype=bool) if self.present is None else self.present

    @property
    def count(self) -> int:
        """The number of cells that are present."""
        return self.size if self.present is None else int(np.count_nonzero(self.present))

    def with_only(self, groups: Iterable[Indices]) -> Layout:
        """Returns the same axes, with only the cells at these groups of flat positions present."""
        present = np.zeros(self.size, dtype=bool)
        for positions in groups:
            present[positions] = True
        return Layout(self.axes, present.reshape(self.shape))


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

    def missing(self, recorded: Layout) -> Indices:
        """Returns the flat positions of the records that are still needed. With none, the records are complete.

        Every combination of the factors needs a record. This stops a pass on only the runs that went well.
        """
        return np.flatnonzero(~recorded.mask)
