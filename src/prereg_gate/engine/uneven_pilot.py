"""Learns a population from a pilot that is not a full grid: it has groups, unequal trials, or units that lack records.

Each group is evened out to a full grid, and gives a population of its own. Those are then set side by side.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import InvalidError, counted
from ..language.values import Array, Value, arrange, arranged
from ..protocol.factors import Grid
from ..protocol.stage import Stage
from ..stats.ties import Floats, Indices, Truths
from .pilot import estimated, pilot_notes, true_or_false_metrics
from .population import Population, Uncertainty


def from_uneven_pilot(stage: Stage, pilot: Stage, columns: Mapping[str, Value]) -> Population:
    """Estimates the population of `stage` from the columns of `pilot`, whose layout its records gave."""
    design = stage.design
    layout = pilot.layout
    groups = Grid(tuple(axis for axis in design.arms.axes if axis.name in design.between))
    arms = [name for name in design.arms.names if name not in design.between]
    listed = [name for name in design.replicates if name not in design.nested]
    order = (*groups.names, layout.unit, *listed, *arms, *design.nested)
    shape = (groups.size, len(layout.units), _size(pilot, listed), _size(pilot, arms), -1)

    cells = layout.mask if layout.lacking is None else layout.mask & ~layout.lacking
    present = arrange(cells[None], layout.names, order).reshape(shape)
    is_member: Truths = np.asarray(np.all(present.any(-1), axis=(2, 3)))
    if design.arms != pilot.design.arms or is_member.sum(-1).min() < 2:
        raise InvalidError(
            "pilot-too-small",
            "A pilot needs at least 2 complete units in each group, and every level of the other factors.",
            "Give more pilot files, or state the spreads with `--assume`.",
        )
    trials = round(float(np.median(present.sum(-1)[is_member])))
    metrics = {}
    for name, column in columns.items():
        metrics[name] = arranged(column, layout.names, order).map(lambda array: array.reshape(shape))
    is_binary = true_or_false_metrics(stage, {name: _only(metric, present) for name, metric in metrics.items()})

    levels = {name: len(layout.levels[name]) for name in listed}
    populations = []
    for group, members in enumerate(is_member):
        cells_of_group = (group, members)
        even = {}
        for name, metric in metrics.items():
            even[name] = _evened(_only(metric, cells_of_group), present[cells_of_group], trials)
        populations.append(estimated(stage, pilot, even, levels, is_binary))
    population = _side_by_side(populations, _arms_by_group(stage, groups, arms))
    if design.nested:
        population.trials = trials
        population.notes.append(f"Each unit has {counted(trials, 'record')} in each arm, the median of the pilot.")
    return population


def _size(stage: Stage, names: Sequence[str]) -> int:
    return Grid(tuple(axis for axis in stage.layout.axes if axis.name in names)).size


def _only(metric: Value, cells: Truths | tuple[int, Truths]) -> Value:
    return metric.map(lambda array: array[cells])


def _evened(metric: Value, present: Truths, trials: int) -> Value:
    """Returns a metric by unit, replicate and arm, with so many trials in each cell and each cell's mean unchanged.

    It comes by unit, listed replicate, arm and trial. A cell with too few trials repeats them in turn.
    """
    packed = np.argsort(~present, axis=-1, kind="stable")
    chosen = np.take_along_axis(packed, np.arange(trials) % present.sum(-1, keepdims=True), -1)
    even = metric.map(lambda array: np.take_along_axis(array, chosen, -1))
    shift = _known_mean(np.where(present, metric.data, np.nan)) - _known_mean(even.data)
    even = even._replace(data=even.data + shift)
    return even.map(lambda array: np.moveaxis(array, -1, 2).reshape(len(array), -1, array.shape[2]))


def _known_mean(cells: Floats) -> Floats:
    known = (~np.isnan(cells)).sum(-1, keepdims=True)
    return np.asarray(np.nansum(cells, -1, keepdims=True) / np.maximum(known, 1))


def _arms_by_group(stage: Stage, groups: Grid, others: Sequence[str]) -> Indices:
    """Returns, for each group, where its arms are among all the stage's."""
    arms = stage.design.arms
    places = np.arange(arms.size).reshape(1, *arms.shape)
    return arrange(places, arms.names, [*groups.names, *others]).reshape(groups.size, -1)


def _side_by_side(populations: Sequence[Population], arms_by_group: Indices) -> Population:
    """Returns one population with the dimensions of all groups. No two groups are correlated."""
    first = populations[0]
    if len(populations) == 1:
        return first
    arms = arms_by_group.size
    metrics = len(first.mean) // arms_by_group.shape[1]
    dimensions = [(np.arange(metrics)[:, None] * arms + own).ravel() for own in arms_by_group]

    def stacked(roots: Sequence[Floats]) -> Floats:
        wide = [np.zeros((len(root), metrics * arms)) for root in roots]
        for rows, root, own in zip(wide, roots, dimensions, strict=True):
            rows[:, own] = root
        return np.vstack(wide)

    def joined(vectors: Sequence[Array | None]) -> Floats:
        vector = np.zeros(metrics * arms)
        for part, own in zip(vectors, dimensions, strict=True):
            vector[own] = part
        return vector

    pilots = [population.uncertainty for population in populations if population.uncertainty]
    texts = {}
    for name in first.texts:
        records = max(len(population.texts[name]) for population in populations)
        texts[name] = np.empty((records, arms), dtype=object)
        for population, own in zip(populations, arms_by_group, strict=True):
            texts[name][:, own] = population.texts[name].take(np.arange(records), axis=0, mode="wrap")
    shared = []
    for effects in zip(*(population.shared for population in populations), strict=True):
        shared.append(effects[0]._replace(root=stacked([effect.root for effect in effects])))
    units = sum(pilot.units for pilot in pilots)
    return replace(
        first,
        mean=joined([population.mean for population in populations]),
        between=stacked([population.between for population in populations]),
        within=stacked([population.within for population in populations]),
        rates=joined([population.rates for population in populations]),
        uncertainty=Uncertainty(
            stacked([pilot.mean_error for pilot in pilots]), min(pilot.units for pilot in pilots), pilots[0].replicates
        ),
        unknown_rates=joined([population.unknown_rates for population in populations]),
        texts=texts,
        shared=shared,
        shares=[pilot.units for pilot in pilots],
        notes=[*pilot_notes(units), "The groups keep the shares of the units that they have in the pilot."],
    )
