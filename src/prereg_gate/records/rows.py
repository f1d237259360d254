"""Turns a stage's arrays back into rows, and moves them from one layout to another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..language.values import Array, Value, arrange
from ..protocol.layout import Layout
from ..protocol.stage import Stage
from ..stats.ties import Indices, Truths
from .cells import to_cells


def rows_of(layout: Layout, columns: Mapping[str, Value], cells: Truths | None = None) -> list[dict[str, Any]]:
    """Returns a row of factors and metrics for each of some cells, by default those present. Unknown is None."""
    chosen = layout.mask if cells is None else cells
    places = dict(zip(layout.names, (indices.tolist() for indices in np.nonzero(chosen)), strict=True))
    table: dict[str, list[Any]] = {}
    for name, indices in places.items():
        if name in layout.labels:
            labels = layout.labels[name]
            table[name] = [labels[unit][index] for unit, index in zip(places[layout.unit], indices, strict=True)]
        else:
            table[name] = list(map(layout.levels[name].__getitem__, indices))
    for name, column in columns.items():
        values = to_cells(column.map(lambda array: array[0][chosen]))
        table.setdefault(name, [None if value != value else value for value in values])
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def scattered(value: Value, positions: Indices, layout: Layout) -> Value:
    """Returns a flat value's cells at these positions of a layout, as a batch of one. All others are unknown."""

    def scatter(cells: Array) -> Array:
        if len(positions) == layout.size and layout.present is None and (np.diff(positions) > 0).all():
            return cells.reshape(1, *layout.shape)
        array = np.full(layout.size, None if cells.dtype == object else np.nan)
        array[positions] = cells
        return array.reshape(1, *layout.shape)

    return value.map(scatter)


def moved(columns: Mapping[str, Value], old: Layout, new: Layout) -> dict[str, Value]:
    """Returns columns in another layout of the same factors. A cell that the new one lacks is dropped."""
    if old is new:
        return dict(columns)
    positions = new.positions_of(old)
    cells = np.flatnonzero(old.mask)[positions >= 0]
    flat = {name: value.map(lambda array: array.ravel()[cells]) for name, value in columns.items()}
    return {name: scattered(value, positions[positions >= 0], new) for name, value in flat.items()}


def narrowed_layout(maker: Layout, stage: Stage) -> Layout:
    """Returns the layout of a stage that judges another's records again, on its own levels and in its own order."""
    if maker.present is None and stage.design.is_full_grid:
        return stage.layout
    own = stage.layout
    taken = maker.taking({name: list(map(maker.finders[name], levels)) for name, levels in own.listed.items()})
    axes = tuple(replace(axis, levels=taken.levels[axis.name]) if axis.is_open else axis for axis in own.axes)
    present = arrange(taken.mask[None], taken.names, own.names)[0]
    return stage.design.laid_out(Layout(axes, present, own.unit, taken.labels))
