"""Learns a population from a pilot that is a full grid. `population` explains the model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import InvalidError, counted, listed
from ..language.needs import Need, needs_of
from ..language.values import Value, arranged
from ..protocol.stage import Stage
from ..stats.ties import Floats
from .population import LARGEST, Population, SharedEffect, Uncertainty, variances


def from_pilot(stage: Stage, pilot: Stage, columns: Mapping[str, Value]) -> Population:
    """Estimates the population of `stage` from the columns of `pilot`, which is the same stage on other levels."""
    metrics = _by_unit_replicate_and_arm(stage, pilot, columns)
    levels = {name: len(pilot.layout.levels[name]) for name in stage.design.replicates}
    return estimated(stage, pilot, metrics, levels, true_or_false_metrics(stage, metrics))


def traits_in(stage: Stage, pilot: Stage, columns: Mapping[str, Value]) -> frozenset[str]:
    """Returns the metrics that only `exclude` reads, and that never differ within one of the pilot's units."""
    if stage.rules.exclude is None:
        return frozenset()
    unit_axis = 1 + pilot.layout.names.index(pilot.design.unit.name)
    traits = set()
    for name in needs_of([stage.rules.exclude.node]).keys() - needs_of(stage.rules.outcome).keys():
        by_unit = np.moveaxis(columns[name].data, unit_axis, 0).reshape(columns[name].data.shape[unit_axis], -1)
        if not (np.fmax.reduce(by_unit, axis=1) > np.fmin.reduce(by_unit, axis=1)).any():
            traits.add(name)
    return frozenset(traits)


def true_or_false_metrics(stage: Stage, metrics: Mapping[str, Value]) -> list[bool]:
    """Returns for each of a pilot's metrics whether it is simulated as true or false."""
    return [_is_true_or_false(metric, stage.rules.needs[name]) for name, metric in metrics.items()]


def estimated(
    stage: Stage, pilot: Stage, metrics: Mapping[str, Value], levels: Mapping[str, int], is_binary: Sequence[bool]
) -> Population:
    """Estimates a population from metrics by unit, replicate and arm.

    `levels` counts those of each replicate that all units share. Any others run faster along the second axis.
    """
    values = np.concatenate([metric.data for metric in metrics.values()], axis=-1)
    if (np.abs(values) > LARGEST).any():
        raise InvalidError(
            "pilot-too-wild",
            f"The pilot holds a value beyond {LARGEST:g}, from which no spread can be estimated.",
            "Record a run that diverged as unknown, or state the spreads with `--assume`.",
        )
    units, replicates, dimensions = values.shape
    records = units * replicates
    mean, filled = _fill_unknown(values)
    unit_means = filled.mean(1)
    # Where all unit means are the same, what rounding leaves of their deviations is no spread.
    unit_deviations = np.where(np.ptp(unit_means, axis=0) > 0, unit_means - mean, 0)
    of_unit_means = _root_of(unit_deviations, df=units - 1)
    within, shared = _within_units(stage, pilot, levels, filled - unit_means[:, None])
    mean_errors = [of_unit_means / math.sqrt(units)]
    mean_errors.extend(effect.root / math.sqrt(effect.df + 1) for effect in shared if not effect.is_in_mean)
    return Population(
        mean=mean,
        between=_variance_component(of_unit_means, within, replicates),
        within=within,
        rates=np.where(np.repeat(is_binary, dimensions // len(metrics)), mean, np.nan),
        uncertainty=Uncertainty(np.vstack(mean_errors), units, replicates),
        unknown_rates=np.isnan(values).mean((0, 1)),
        texts={name: metric.text.reshape(records, -1) for name, metric in metrics.items() if metric.text is not None},
        shared=shared,
        truths=frozenset(name for name, metric in metrics.items() if metric.written_as_truth),
        notes=_pilot_notes(stage, units, replicates),
    )


def _within_units(
    stage: Stage, pilot: Stage, shared_levels: Mapping[str, int], deviations: Floats
) -> tuple[Floats, list[SharedEffect]]:
    """Splits the deviations from the unit means into the root of a record's noise, and each replicate's effect."""
    units, replicates, dimensions = deviations.shape
    names = list(shared_levels)
    levels = list(shared_levels.values())
    residuals = deviations.reshape(units, *levels, -1, dimensions)
    of_level_means = {}
    for place, count in enumerate(levels):
        if count > 1:
            others = tuple(axis for axis in range(2 + len(levels)) if axis != 1 + place)
            level_means = residuals.mean(others, keepdims=True)
            residuals = residuals - level_means
            of_level_means[place] = _root_of(level_means.reshape(count, dimensions), df=count - 1)
    df = units * (replicates - 1) - sum(count - 1 for count in levels)
    within = _root_of(residuals.reshape(-1, dimensions), df)

    shared = []
    for place, root in of_level_means.items():
        component = _variance_component(root, within, units * replicates // levels[place])
        is_in_mean = set(pilot.layout.levels[names[place]]) == set(stage.layout.levels[names[place]])
        replicate = stage.design.replicates.index(names[place])
        shared.append(SharedEffect(replicate, component, 0 if is_in_mean else levels[place] - 1, is_in_mean))
    return within, shared


def _by_unit_replicate_and_arm(stage: Stage, pilot: Stage, columns: Mapping[str, Value]) -> dict[str, Value]:
    """Returns each metric of the pilot with just these three axes."""
    arms = stage.design.arms
    units = len(pilot.design.unit)
    if arms != pilot.design.arms or units < 2:
        raise InvalidError(
            "pilot-too-small",
            f"A pilot needs at least 2 units, and every level of {listed(arms.names) or 'the other factors'}.",
            "Rehearse on more levels, or state the spreads with `--assume`.",
        )
    metrics = {}
    for name, column in columns.items():
        ordered = arranged(column, pilot.layout.names, (*stage.design.sampled, *arms.names))
        metrics[name] = ordered.map(lambda array: array.reshape(units, -1, arms.size))
    return metrics


def _fill_unknown(values: Floats) -> tuple[Floats, Floats]:
    """Returns each dimension's mean, and the values with that mean in place of the unknown ones.

    The known values are moved outward, so that the variance of all is still theirs.
    """
    units, replicates, _ = values.shape
    is_unknown = np.isnan(values)
    known_counts = (~is_unknown).sum((0, 1))
    mean = np.where(is_unknown, 0, values).sum((0, 1)) / np.maximum(known_counts, 1)
    stretch = np.sqrt((units * replicates - 1) / np.maximum(known_counts - 1, 1))
    return mean, np.where(is_unknown, mean, values + (values - mean) * (stretch - 1))


def _is_true_or_false(metric: Value, need: Need) -> bool:
    """Whether a metric has only 0s and 1s, and either has both or is written or used as a truth value."""
    distinct = set(np.unique(metric.data[~np.isnan(metric.data)]).tolist())
    return distinct == {0, 1} or ((need.truth or metric.written_as_truth) and distinct <= {0, 1})


def _root_of(deviations: Floats, df: int) -> Floats:
    """Returns a root of the sample covariance, with no more rows than dimensions: R of the QR decomposition."""
    if df == 0:
        return np.empty((0, deviations.shape[1]))
    triangle: Floats = np.asarray(np.linalg.qr(deviations, mode="r"))
    return triangle / math.sqrt(df)


def _variance_component(of_means: Floats, within: Floats, records: int) -> Floats:
    """Returns a root of the covariance of some means of so many records, less the share that noise explains.

    This is the ANOVA estimate of a variance component (Searle, Casella and McCulloch, Variance Components, chapter 3),
    with its negative eigenvalues set to 0 (Amemiya 1985, The American Statistician 39).
    """
    # Work on one scale for all dimensions, and in the few directions in which the pilot varied at all.
    spread = np.sqrt(variances(of_means) + variances(within))
    scale = np.where(spread > 0, spread, 1)
    _, _, basis = np.linalg.svd(np.vstack([of_means, within]) / scale, full_matrices=False)
    total = of_means / scale @ basis.T
    noise = within / scale @ basis.T
    eigenvalues, eigenvectors = np.linalg.eigh(total.T @ total - noise.T @ noise / records)
    directions = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T
    root = directions[eigenvalues > 1e-12] @ basis * scale

    # Dropping directions adds variance, so each dimension is brought back to its own estimate.
    estimated = np.maximum(variances(of_means) - variances(within) / records, 0)
    inflated = variances(root)
    return np.asarray(root * np.sqrt(estimated / np.where(inflated > 0, inflated, 1)))


def pilot_notes(units: int) -> list[str]:
    """Says what the size of a pilot means for the answer."""
    size = counted(units, "unit")
    return [f"The pilot has {size}; how little they say of the means and spreads is part of the answer."]


def _pilot_notes(stage: Stage, units: int, replicates: int) -> list[str]:
    notes = pilot_notes(units)
    stage_has_replicates = any(len(stage.layout.levels[name]) > 1 for name in stage.design.replicates)
    if replicates == 1 and stage_has_replicates:
        notes.append(
            "The pilot has one replicate, so all its spread counts as between units, which understates the chance."
        )
    return notes
