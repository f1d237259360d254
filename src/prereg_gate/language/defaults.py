"""Lets a stage ask by name for any default of any revision."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..errors import listed, suggestion
from . import inference, means, resampled
from .nodes import RuleError
from .revisions import Revision

CHOICES: dict[str, Collection[str]] = {
    "mean_method": means.MEAN_METHODS,
    "rate_method": inference.RATE_METHODS,
    "bootstrap_method": resampled.BOOTSTRAP_METHODS,
    "if_all_zero": inference.IF_ALL_ZERO,
    "single_precision": ("short", "exact"),
    "observed_part": ("margin", "first"),
}
"""What each column of a revision takes."""


def with_default(revision: Revision, name: str, choice: str) -> Revision:
    """Returns the revision with one default changed."""
    if name not in CHOICES:
        remedy = f"{suggestion(name, CHOICES)}The defaults are {listed(CHOICES, len(CHOICES))}."
        raise RuleError(f"The language has no default `{name}`.", remedy)
    if choice not in CHOICES[name]:
        spellings = " or ".join(f'"{other}"' for other in CHOICES[name])
        raise RuleError(f"`{name}` must be {spellings}.", "Give one of these.")
    changes: dict[str, Any] = {name: choice}
    return revision._replace(**changes)
