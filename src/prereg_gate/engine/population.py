"""The model from which `power` draws a stage's records, and how it is learnt from a pilot.

A record is its arm's mean, plus its unit's effect, plus its own noise. A *dimension* is one metric in one arm. All
dimensions are drawn together, so the arms of a paired design stay correlated.

A covariance is held as a *root*: a matrix R with a column for each dimension, such that the covariance is R'R. A row
of independent standard normals times R is then one draw. A small pilot gives a root with few rows, however many
dimensions there are.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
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
    notes: list[str] = field(default_factory=list)

    def draw(self, rng: np.random.Generator, simulations: int, units: int, replicates: int) -> Floats:
        """Returns simulated values, by simulation, unit, replicate and dimension.

        After a pilot, each simulation first draws its own true spreads and means from their posterior under the usual
        noninformative prior (Gelman et al., Bayesian Data Analysis, 3rd edition, section 3.2).
        """
        pilot = self.uncertainty
        between_scale = _spread_scale(rng, pilot.units - 1 if pilot else 0, simulations)
        within_scale = _spread_scale(rng, pilot.units * (pilot.replicates - 1) if pilot else 0, simulations)
        unit_effects = between_scale * _normal(rng, self.between, (simulations, units, 1))
        deviations = unit_effects + within_scale * _normal(rng, self.within, (simulations, units, replicates))
        means = self.mean
        if pilot:
            means = means + between_scale * _normal(rng, pilot.mean_error, (simulations, 1, 1))
        values = means + deviations

        is_binary = ~np.isnan(self.rates)
        if is_binary.any():
            variance = between_scale**2 * _variances(self.between) + within_scale**2 * _variances(self.within)
            spread = np.sqrt(variance)[..., is_binary]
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
    within = _root_of((filled - unit_means[:, None]).reshape(records, -1), df=records - units)
    is_binary = [_is_true_or_false(metric.data, stage.rules.needs[name]) for name, metric in metrics.items()]
    return Population(
        mean=mean,
        between=_between_units(of_unit_means, within, replicates),
        within=within,
        rates=np.where(np.repeat(is_binary, arms.size), mean, np.nan),
        uncertainty=Uncertainty(of_unit_means / math.sqrt(units), units, replicates),
        unknown_rates=np.isnan(values).mean((0, 1)),
        texts={name: metric.text.reshape(records, -1) for name, metric in metrics.items() if metric.text is not None},
        notes=_pilot_notes(stage, units, replicates),
    )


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


def _is_true_or_false(values: Floats, need: Need) -> bool:
    """Whether a metric has only 0s and 1s, and either has both or is used as a truth value."""
    distinct = set(np.unique(values[~np.isnan(values)]).tolist())
    return distinct == {0, 1} or (need.truth and distinct <= {0, 1})


def _root_of(deviations: Floats, df: int) -> Floats:
    """Returns a root of the sample covariance, with no more rows than dimensions: R of the QR decomposition."""
    if df == 0:
        return np.empty((0, deviations.shape[1]))
    triangle: Floats = np.asarray(np.linalg.qr(deviations, mode="r"))
    return triangle / math.sqrt(df)


def _between_units(of_unit_means: Floats, within: Floats, replicates: int) -> Floats:
    """Returns a root of the covariance of the unit means, less the share that noise within units explains.

    This is the ANOVA estimate of a variance component (Searle, Casella and McCulloch, Variance Components, chapter 3),
    with its negative eigenvalues set to 0 (Amemiya 1985, The American Statistician 39).
    """
    # Work on one scale for all dimensions, and in the few directions in which the pilot varied at all.
    spread = np.sqrt(_variances(of_unit_means) + _variances(within))
    scale = np.where(spread > 0, spread, 1)
    _, _, basis = np.linalg.svd(np.vstack([of_unit_means, within]) / scale, full_matrices=False)
    total = of_unit_means / scale @ basis.T
    noise = within / scale @ basis.T
    eigenvalues, eigenvectors = np.linalg.eigh(total.T @ total - noise.T @ noise / replicates)
    directions = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T
    root = directions[eigenvalues > 1e-12] @ basis * scale

    # Dropping directions adds variance, so each dimension is brought back to its own estimate.
    estimated = np.maximum(_variances(of_unit_means) - _variances(within) / replicates, 0)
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
