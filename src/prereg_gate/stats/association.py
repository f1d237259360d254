"""Ranks and correlations."""

from __future__ import annotations

import numpy as np

from . import location
from .ties import TOLERANCE, Floats, snapped

FEWEST_PAIRS = 3
"""Two pairs always lie on a line."""


def ranks_of(x: Floats, scale: Floats) -> Floats:
    """Returns each value's rank in its sample, from 1. Values that tie on paper share the mean of their ranks."""
    from scipy.stats import rankdata

    order = np.argsort(x, axis=-1)
    scales = np.take_along_axis(scale, order, -1)
    steps = np.diff(np.take_along_axis(x, order, -1), axis=-1)
    rises = steps > TOLERANCE * np.maximum(scales[..., 1:], scales[..., :-1])
    without_gaps = np.zeros_like(x)
    np.put_along_axis(without_gaps, order[..., 1:], np.cumsum(rises, axis=-1), -1)
    return np.where(np.isnan(x), np.nan, rankdata(without_gaps, axis=-1))


def _standard_scores(x: Floats, scale: Floats) -> Floats:
    """Returns the deviations from the mean in standard deviations, which are unknown where all values tie."""
    sd = location.sd(x, scale)[0]
    return np.asarray((x - x.mean(-1, keepdims=True)) / np.where(sd == 0, np.nan, sd)[..., None])


def pearson(x: Floats, x_scale: Floats, y: Floats, y_scale: Floats) -> tuple[Floats, Floats]:
    """Returns the product-moment correlation (Pearson 1895), with its scale."""
    n = x.shape[-1]
    scale = np.ones(x.shape[:-1])
    if n < FEWEST_PAIRS:
        return np.full_like(scale, np.nan), scale
    products = _standard_scores(x, x_scale) * _standard_scores(y, y_scale)
    return snapped(np.clip(products.sum(-1) / (n - 1), -1, 1), scale), scale


def spearman(x: Floats, x_scale: Floats, y: Floats, y_scale: Floats) -> tuple[Floats, Floats]:
    """Returns the correlation of the ranks (Spearman 1904), with its scale."""
    x_ranks = ranks_of(x, x_scale)
    y_ranks = ranks_of(y, y_scale)
    return pearson(x_ranks, x_ranks, y_ranks, y_ranks)


CORRELATIONS = {"pearson": pearson, "spearman": spearman}
"""What `method=` of `corr` takes."""
