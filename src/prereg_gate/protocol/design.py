"""What a protocol fixes about a stage's data, and how that data is laid out in arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from ..language.nodes import Axis
from ..stats.ties import Truths
from .factors import Grid


@dataclass(frozen=True)
class Design:
    """A stage's factors and the part that each plays. The freeze fixes all of this."""

    factors: tuple[Axis, ...]
    unit: Axis
    """The factor whose levels are independent observations."""
    replicates: tuple[str, ...]
    """The factors that are averaged within each unit."""
    candidates: Grid
    """With `select`, the combinations among which one is chosen."""
    untouched: bool
    """Whether the stage claims that nobody has seen results for its units."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the factors, in the order of the protocol."""
        return tuple(factor.name for factor in self.factors)


@dataclass(frozen=True)
class Layout(Grid):
    """The axes of a stage's arrays, and which of their cells are part of the data."""

    present: Truths | None = field(default=None, compare=False)
    """None where every cell is present."""
