"""The model from which `power` draws a stage's records.

A record is its arm's mean, plus its unit's effect, plus the effect of each replicate's level, which all units share,
plus its own noise. A *dimension* is one metric in one arm. All dimensions are drawn together, so the arms of a paired
design stay correlated.

A covariance is held as a *root*: a matrix R with a column for each dimension, such that the covariance is R'R. A row
of independent standard normals times R is then one draw. A small pilot gives a root with few rows, however many
dimensions there are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..language.values import Array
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
    trials: int = 1
    """How many levels of the nested factors each unit has in each arm."""
    shares: Sequence[int] = ()
    """The sizes of the groups of `between`, relative to each other. With none, they are equal."""
    traits: frozenset[str] = frozenset()
    """The metrics that are the same in all of a unit's records, as whether a person was attentive is."""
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
            shared_variance = shared_variance + scale**2 * variances(effect.root)
        values = means + deviations

        is_binary = ~np.isnan(self.rates)
        if is_binary.any():
            variance = between_scale**2 * variances(self.between) + within_scale**2 * variances(self.within)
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


def variances(root: Floats) -> Floats:
    """Returns the variance of each dimension."""
    return np.asarray(np.square(root).sum(0))
