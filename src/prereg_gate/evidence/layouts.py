"""Stores the layout that imported records gave a stage, and reads it back."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..language.context import Presence
from ..protocol.factors import MAX_RECORDS
from ..protocol.ids import is_hashed
from ..protocol.layout import Layout
from ..protocol.stage import Stage
from .models import StoredLayout


def stored_layout(stage: Stage, layout: Layout) -> StoredLayout | None:
    """Returns what must be kept of a layout whose counted units are hashed. That of a full grid needs nothing."""
    if stage.design.is_full_grid and layout.present is None:
        return None
    return StoredLayout.model_construct(
        units=[str(unit) for unit in layout.units] if stage.design.unit.is_open else [],
        nested={name: [list(levels) for levels in of_unit] for name, of_unit in layout.labels.items()},
        cells=np.flatnonzero(layout.mask).tolist(),
    )


def read_layout(stage: Stage, stored: StoredLayout | None) -> Layout:
    """Returns the layout of a stage's stored values. A false one raises ValueError or OverflowError."""
    design = stage.design
    if stored is None:
        _require(design.is_full_grid)
        return stage.layout
    planned = stage.layout.with_units(stored.units) if design.unit.is_open else stage.layout
    # Stops: one person counting as two.
    _require(all(map(is_hashed, stored.units)) and len(set(stored.units)) == len(stored.units))
    _require(set(stored.nested) == set(design.nested))
    axes = []
    for axis in planned.axes:
        if axis.name in stored.nested:
            _require(len(stored.nested[axis.name]) == len(planned.units))
            axis = replace(axis, levels=range(max([1, *map(len, stored.nested[axis.name])])))
        axes.append(axis)
    layout = Layout(tuple(axes), unit=planned.unit, labels=stored.nested)
    cells = np.fromiter(stored.cells, np.intp, len(stored.cells))
    _require(len(cells) > 0 and bool((np.diff(cells) > 0).all()))
    _require(cells[0] >= 0 and cells[-1] < layout.size <= MAX_RECORDS)
    layout = layout.with_only([cells])

    presence = Presence(layout.names, layout.mask[None])
    for name, of_unit in stored.nested.items():
        has_level = np.arange(len(layout.levels[name])) < np.array([len(levels) for levels in of_unit])[:, None]
        _require(bool((has_level | ~presence.along([layout.unit, name])).all()))
    # Stops: one person standing in two groups.
    for name in design.between:
        _require(bool((presence.along([layout.unit, name]).sum(-1) <= 1).all()))
    return design.laid_out(layout)


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError
