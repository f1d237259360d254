"""The model from which `power` draws a stage's records, and how it is learnt from a pilot.

A record is its arm's mean, plus its unit's effect, plus the effect of each replicate's level, which all units share,
plus its own noise. A *dimension* is one metric in one arm. All dimensions are drawn together, so the arms of a paired
design stay correlated.

A covariance is held as a *root*: a matrix R with a column for each dimension, such that the covariance is R'R. A row
of independent standard normals times R is then one draw. A small pilot gives a root with few rows, however many
dimensions there are.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..errors import InvalidError, counted, listed
from ..language.needs import Need
from ..language.values import Array, Value, arranged
from ..protocol.stage import Stage
from ..stats.ties import Floats, Truths

LARGEST = 1e150  # so that squares stay finite


class Uncertainty(NamedTuple):
    """How little a pilot says of the true means, spreads and rates."""

    mean_error: Floats
    """The root of the covariance of the estimated means."""
    units: int
    replicates: int


class SharedEffect(NamedTuple):
    """What a level of one replicate adds to the records of all units. More units do not average it away."""

    replicate: int
    """Its place among the stage's replicates."""
    root: Floats
    df: int = 0
    """Of the estimate, or 0 if it is taken as exact."""
    is_in_mean: bool = False
    """The pilot had the stage's very levels, so the mean of their effects is part of the estimated mean already."""


@dataclass
class Population:
    """What a stage's records might look like, by dimension."""

    mean: Floats
    between: Floats
    """The root of the covariance of a unit's effect."""
    within: Floats
    """The root of the covariance of a record's own noise."""
    rates: Floats
    """For a true-or-false dimension its rate, and NaN for the others."""
    uncertainty: Uncertainty | None = None
    """None if the numbers above are taken as exact."""
    unknown_rates: Floats | None = None
    """How often a value is unknown."""
    texts: dict[str, Array] = field(default_factory=dict)
    """For each metric that may be text, the pilot's texts by record and arm."""
    shared: Sequence[SharedEffect] = ()
    truths: frozenset[str] = frozenset()
    """The metrics that the records spell as true and false."""
    notes: list[str] = field(default_factory=list)

    def draw(self, rng: np.random.Generator, simulations: int, units: int, levels: Sequence[int]) -> Floats:
        """Returns simulated values, by simulation, unit, replicate and dimension. `levels` counts each replicate's.

        After a pilot, each simulation first draws its own true spreads and means from their posterior under the usual
        noninformative prior (Gelman et al., Bayesian Data Analysis, 3rd edition, section 3.2).
        """
        pilot = self.uncertainty
        replicates = math.prod(levels)
        between_scale = _spread_scale(rng, pilot.units - 1 if pilot else 0, simulations)
        within_scale = _spread_scale(rng, pilot.units * (pilot.replicates - 1) if pilot else 0, simulations)
        unit_effects = between_scale * _normal(rng, self.between, (simulations, units, 1))
        deviations = unit_effects + within_scale * _normal(rng, self.within, (simulations, units, replicates))
        means = self.mean
        if pilot:
            means = means + between_scale * _normal(rng, pilot.mean_error, (simulations, 1, 1))
        shared_variance = np.zeros(1)
        for effect in self.shared:
            scale = _spread_scale(rng, effect.df, simulations)
            deviations = deviations + scale * _level_effects(rng, effect, simulations, levels)
            shared_variance = shared_variance + scale**2 * _variances(effect.root)
        values = means + deviations

        is_binary = ~np.isnan(self.rates)
        if is_binary.any():
            variance = between_scale**2 * _variances(self.between) + within_scale**2 * _variances(self.within)
            spread = np.sqrt(variance + shared_variance)[..., is_binary]
            values[..., is_binary] = self._draw_truths(rng, deviations[..., is_binary], spread, self.rates[is_binary])
        if self.unknown_rates is not None and self.unknown_rates.any():
            values[rng.random(values.shape) < self.unknown_rates] = np.nan
        return values

    def _draw_truths(self, rng: np.random.Generator, deviations: Floats, spread: Floats, rates: Floats) -> Truths:
        """Cuts a hidden standard normal variable at each rate, which keeps the correlations (a Gaussian copula)."""
        from scipy.special import ndtri

        # A dimension that never varied in the pilot has no deviations, and gets a variable of its own.
        hidden = np.where(spread > 0, deviations / np.maximum(spread, 1e-300), rng.standard_normal(deviations.shape))
        if self.uncertainty:
            # Jeffreys' posterior, Beta(successes + 1/2, failures + 1/2), counting each unit once.
            units = self.uncertainty.units
            rates = rng.beta(units * rates + 0.5, units * (1 - rates) + 0.5, (len(deviations), 1, 1, len(rates)))
        return np.asarray(-hidden < ndtri(rates))


def _normal(rng: np.random.Generator, root: Floats, shape: tuple[int, ...]) -> Floats:
    """Returns an array of `shape` of independent draws with the root's covariance, with the dimensions last."""
    draws = rng.standard_normal((math.prod(shape), len(root))) @ root
    return draws.reshape(*shape, root.shape[1])


def _level_effects(rng: np.random.Generator, effect: SharedEffect, simulations: int, levels: Sequence[int]) -> Floats:
    """Draws an effect for each level of one replicate, and returns them by simulation, unit, replicate, dimension."""
    shape = [1] * len(levels)
    shape[effect.replicate] = levels[effect.replicate]
    effects = _normal(rng, effect.root, (simulations, *shape))
    if effect.is_in_mean:
        effects -= effects.mean(1 + effect.replicate, keepdims=True)
    dimensions = effects.shape[-1]
    return np.broadcast_to(effects, (simulations, *levels, dimensions)).reshape(simulations, 1, -1, dimensions)


def _spread_scale(rng: np.random.Generator, df: int, simulations: int) -> Floats:
    """Draws each simulation's true spread over the estimated one: sqrt(df / chi-squared). With no df, it is 1."""
    if df == 0:
        return np.ones((1, 1, 1, 1))
    return np.sqrt(df / rng.chisquare(df, (simulations, 1, 1, 1)))


def _variances(root: Floats) -> Floats:
    """Returns the variance of each dimension."""
    return np.asarray(np.square(root).sum(0))


def from_pilot(stage: Stage, pilot: Stage, columns: Mapping[str, Value]) -> Population:
    """Estimates the population of `stage` from the columns of `pilot`, which is the same stage on other levels."""
    arms = stage.design.arms
    metrics = _by_unit_replicate_and_arm(stage, pilot, columns)
    values = np.concatenate([metric.data for metric in metrics.values()], axis=-1)
    if (np.abs(values) > LARGEST).any():
        raise InvalidError(
            "pilot-too-wild",
            f"The pilot holds a value beyond {LARGEST:g}, from which no spread can be estimated.",
            "Record a run that diverged as unknown, or state the spreads with `--assume`.",
        )
    units, replicates, _ = values.shape
    records = units * replicates
    mean, filled = _fill_unknown(values)
    unit_means = filled.mean(1)
    # Where all unit means are the same, what rounding leaves of their deviations is no spread.
    unit_deviations = np.where(np.ptp(unit_means, axis=0) > 0, unit_means - mean, 0)
    of_unit_means = _root_of(unit_deviations, df=units - 1)
    within, shared = _within_units(stage, pilot, filled - unit_means[:, None])
    mean_errors = [of_unit_means / math.sqrt(units)]
    mean_errors.extend(effect.root / math.sqrt(effect.df + 1) for effect in shared if not effect.is_in_mean)
    is_binary = [_is_true_or_false(metric, stage.rules.needs[name]) for name, metric in metrics.items()]
    return Population(
        mean=mean,
        between=_variance_component(of_unit_means, within, replicates),
        within=within,
        rates=np.where(np.repeat(is_binary, arms.size), mean, np.nan),
        uncertainty=Uncertainty(np.vstack(mean_errors), units, replicates),
        unknown_rates=np.isnan(values).mean((0, 1)),
        texts={name: metric.text.reshape(records, -1) for name, metric in metrics.items() if metric.text is not None},
        shared=shared,
        truths=frozenset(name for name, metric in metrics.items() if metric.written_as_truth),
        notes=_pilot_notes(stage, units, replicates),
    )


def _within_units(stage: Stage, pilot: Stage, deviations: Floats) -> tuple[Floats, list[SharedEffect]]:
    """Splits the deviations from the unit means into the root of a record's noise, and each replicate's effect."""
    units, replicates, dimensions = deviations.shape
    names = stage.design.replicates
    levels = [len(pilot.layout.levels[name]) for name in names]
    residuals = deviations.reshape(units, *levels, dimensions)
    of_level_means = {}
    for place, count in enumerate(levels):
        if count > 1:
            others = tuple(axis for axis in range(1 + len(levels)) if axis != 1 + place)
            level_means = residuals.mean(others, keepdims=True)
            residuals = residuals - level_means
            of_level_means[place] = _root_of(level_means.reshape(count, dimensions), df=count - 1)
    df = units * (replicates - 1) - sum(count - 1 for count in levels)
    within = _root_of(residuals.reshape(-1, dimensions), df)

    shared = []
    for place, root in of_level_means.items():
        component = _variance_component(root, within, units * replicates // levels[place])
        is_in_mean = set(pilot.layout.levels[names[place]]) == set(stage.layout.levels[names[place]])
        shared.append(SharedEffect(place, component, 0 if is_in_mean else levels[place] - 1, is_in_mean))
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
    spread = np.sqrt(_variances(of_means) + _variances(within))
    scale = np.where(spread > 0, spread, 1)
    _, _, basis = np.linalg.svd(np.vstack([of_means, within]) / scale, full_matrices=False)
    total = of_means / scale @ basis.T
    noise = within / scale @ basis.T
    eigenvalues, eigenvectors = np.linalg.eigh(total.T @ total - noise.T @ noise / records)
    directions = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T
    root = directions[eigenvalues > 1e-12] @ basis * scale

    # Dropping directions adds variance, so each dimension is brought back to its own estimate.
    estimated = np.maximum(_variances(of_means) - _variances(within) / records, 0)
    inflated = _variances(root)
    return np.asarray(root * np.sqrt(estimated / np.where(inflated > 0, inflated, 1)))


def _pilot_notes(stage: Stage, units: int, replicates: int) -> list[str]:
    size = counted(units, "unit")
    notes = [f"The pilot has {size}; how little they say of the means and spreads is part of the answer."]
    stage_has_replicates = any(len(stage.layout.levels[name]) > 1 for name in stage.design.replicates)
    if replicates == 1 and stage_has_replicates:
        notes.append(
            "The pilot has one replicate, so all its spread counts as between units, which understates the chance."
        )
    return notes
