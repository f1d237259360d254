"""Where each combination of levels stands in a stage's arrays, and which of those cells are there.

A stage that lists every record has its layout from the freeze. Any other has stand-ins until its records give one.
Arrays stay dense either way. Each unit's levels of a nested factor stand at the start of that axis, in rising order.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..language.nodes import Axis, Level
from ..language.values import Array
from ..stats.ties import Indices, Truths
from .factors import Grid
from .ids import hashed


@dataclass(frozen=True)
class Layout(Grid):
    """The axes of a stage's arrays, and which of their cells are present."""

    present: Truths | None = field(default=None, compare=False)
    """An array of the layout's shape, or None where every cell is present."""
    unit: str = ""
    labels: Mapping[str, Sequence[Sequence[Level]]] = field(default_factory=dict, compare=False)
    """For each nested factor, the levels of each unit."""
    lacking: Truths | None = field(default=None, compare=False)
    """The cells that leave the data because records are missing. It broadcasts to the layout's shape."""

    @property
    def mask(self) -> Truths:
        """Whether each cell is present, as an array of the layout's shape."""
        return np.ones(self.shape, dtype=bool) if self.present is None else self.present

    @property
    def count(self) -> int:
        """The number of cells that are present."""
        return self.size if self.present is None else int(np.count_nonzero(self.present))

    @property
    def units(self) -> Sequence[Level]:
        """The levels of the unit."""
        return self.levels[self.unit]

    @cached_property
    def unit_names(self) -> list[str]:
        """The same as text, as the keys of JSON have them."""
        return list(map(str, self.units))

    @cached_property
    def known_levels(self) -> dict[str, Sequence[Level]]:
        """The listed levels, and the hashes of the counted units once the records have given them."""
        counted = [axis for axis in self.axes if axis.arrangement == "counted" and not isinstance(axis.levels, range)]
        return self.listed | {axis.name: tuple(map(hashed, axis.levels)) for axis in counted}

    def with_units(self, units: Iterable[Level]) -> Layout:
        """Returns the axes with these levels of the unit, and with no word of which cells are present."""
        axes = [replace(axis, levels=tuple(units)) if axis.name == self.unit else axis for axis in self.axes]
        return Layout(tuple(axes), unit=self.unit)

    def with_only(self, groups: Iterable[Indices]) -> Layout:
        """Returns the same axes, with only the cells at these groups of flat positions present."""
        present = np.zeros(self.size, dtype=bool)
        for positions in groups:
            present[positions] = True
        return replace(self, present=present.reshape(self.shape))

    def by_unit(self, cells: Truths) -> Truths:
        """Returns whether each unit has any of some cells."""
        return np.asarray(cells.any(tuple(place for place, name in enumerate(self.names) if name != self.unit)))

    def levels_at(self, axes: Sequence[Axis], places: Sequence[int]) -> dict[str, Level]:
        """Returns the levels of one cell of a value, which has the unit's axis if it has a nested one."""
        place_of = {axis.name: place for axis, place in zip(axes, places, strict=True)}
        levels = {}
        for axis, place in zip(axes, places, strict=True):
            if axis.name in self.labels and not axis.foreign:
                own = self.labels[axis.name][place_of[self.unit]]
                levels[axis.name] = own[place] if place < len(own) else ""
            else:
                levels[axis.name] = (self.levels[axis.name] if axis.is_open else axis.levels)[place]
        return levels

    def __getitem__(self, position: int) -> dict[str, Level]:
        return self.levels_at(self.axes, [int(place) for place in np.unravel_index(position, self.shape)])

    def taking(self, indices: Mapping[str, Sequence[int]]) -> Layout:
        """Returns the layout with only some levels of the named factors, which must not be nested."""
        axes = []
        present = self.present
        for place, axis in enumerate(self.axes):
            if axis.name in indices:
                axis = replace(axis, levels=tuple(axis.levels[index] for index in indices[axis.name]))
                present = None if present is None else present.take(indices[axis.name], place)
            axes.append(axis)
        units = indices.get(self.unit, range(len(self.units)))
        labels = {name: [of_unit[unit] for unit in units] for name, of_unit in self.labels.items()}
        return Layout(tuple(axes), present, self.unit, labels)

    def anonymous(self) -> Layout:
        """Returns the layout with the hashes of counted units in place of their ids."""
        axes = []
        for axis in self.axes:
            is_counted = axis.arrangement == "counted"
            axes.append(replace(axis, levels=tuple(map(hashed, axis.levels))) if is_counted else axis)
        return replace(self, axes=tuple(axes))

    def positions_of(self, other: Layout) -> Indices:
        """Returns the flat position here of each cell that another layout has present, or -1 if it is not present."""
        theirs = dict(zip(other.names, np.nonzero(other.mask), strict=True))
        units = self._indices_of(self.axes[self.names.index(self.unit)], other)
        ours = []
        for axis in self.axes:
            if axis.arrangement == "nested":
                ours.append(self._places_of(axis.name, other, units)[theirs[self.unit], theirs[axis.name]])
            else:
                ours.append(self._indices_of(axis, other)[theirs[axis.name]])
        positions = np.ravel_multi_index(tuple(ours), self.shape, mode="clip")
        return np.where((np.min(ours, axis=0) >= 0) & self.mask.ravel()[positions], positions, -1)

    def _indices_of(self, axis: Axis, other: Layout) -> Indices:
        """Returns where each of another layout's levels is along an axis, or -1."""
        if not axis.is_open:
            return np.array([self.finders[axis.name](level) for level in other.levels[axis.name]], dtype=np.intp)
        index_of = {hashed(level): index for index, level in enumerate(axis.levels)}
        return np.array([index_of.get(hashed(level), -1) for level in other.levels[axis.name]], dtype=np.intp)

    def _places_of(self, name: str, other: Layout, units: Indices) -> Array:
        """Returns the same of a nested factor, by the other layout's unit and place. `units` says where those are."""
        places = np.full((len(units), len(other.levels[name])), -1, dtype=np.intp)
        for their_unit, unit in enumerate(units.tolist()):
            place_of = {level: place for place, level in enumerate(self.labels[name][unit])} if unit >= 0 else {}
            theirs = other.labels[name][their_unit]
            places[their_unit, : len(theirs)] = [place_of.get(level, -1) for level in theirs]
        return places
