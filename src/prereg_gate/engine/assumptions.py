"""Makes a Population from what the user states with `--assume`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InvalidError, listed, suggestion
from ..language.needs import needs_of
from ..protocol.factors import Grid, as_number
from ..protocol.stage import Stage
from ..stats.ties import Floats, Truths
from .population import LARGEST, Population, SharedEffect

MOST_DIMENSIONS = 2_000  # since their covariance is held in full
TRIALS = 20  # of a nested factor, unless their number is assumed too
_ASSUMPTION = re.compile(r"(?P<metric>[^\[=]+)(?:\[(?P<picks>[^\]]*)\])?\s*=(?P<numbers>[^=]+)")
_SYNTAX = (
    "Write `--assume acc=MEAN,SD` or `acc=MEAN,SD,WITHIN_SD[,SHARED_SD]`; "
    "for one arm `'acc[arm=ours]=0.8,0.02'`; for a rate `ok=0.9`."
)


class _Assumption(NamedTuple):
    metric: str
    arms: Truths
    """Whether it applies to each arm."""
    numbers: list[float]
    """A rate; or a mean, the spread between units, and perhaps that within them and that of a replicate's levels."""


def from_assumptions(stage: Stage, texts: Sequence[str], correlation: float) -> Population:
    """Returns the population that the assumptions describe, which are taken as exact.

    `correlation` is that of one metric's unit effects from arm to arm. Different metrics are independent.
    """
    metrics = list(stage.rules.needs)
    shape = (len(metrics), stage.design.arms.size)
    if math.prod(shape) > MOST_DIMENSIONS:
        raise InvalidError(
            "usage",
            f"Metrics times arms is over the limit of {MOST_DIMENSIONS:,} for `--assume`.",
            "List the factors that are not arms under `replicates`, or use a pilot.",
        )
    is_assumed = np.zeros(shape, dtype=bool)
    mean = np.zeros(shape)
    between = np.zeros(shape)
    within = np.zeros(shape)
    shared = np.zeros(shape)
    rates = np.full(shape, np.nan)
    trials = [_number_of_trials(stage, text) for text in texts]
    assumptions = [_parse(stage, text) for text, count in zip(texts, trials, strict=True) if count is None]
    stated_trials = [count for count in trials if count is not None]
    # The widest come first, so that a narrower one overrides them.
    for metric, arms, numbers in sorted(assumptions, key=lambda assumption: -assumption.arms.sum()):
        cells = (metrics.index(metric), arms)
        is_assumed[cells] = True
        shared[cells] = numbers[3] if len(numbers) == 4 else 0
        if len(numbers) == 1:
            # A hidden standard normal variable, of whose variance the unit's effect is the share `correlation`.
            mean[cells] = 0
            between[cells] = 1
            within[cells] = math.sqrt(1 - correlation)
            rates[cells] = numbers[0]
        else:
            mean[cells] = numbers[0]
            between[cells] = numbers[1]
            within[cells] = numbers[2] if len(numbers) > 2 else 0
            rates[cells] = np.nan
    _require_assumed(stage, dict(zip(metrics, is_assumed, strict=True)))
    shared_root = _root_between_units(shared, ~np.isnan(rates), correlation)
    design = stage.design
    return Population(
        mean=mean.ravel(),
        between=_root_between_units(between, ~np.isnan(rates), correlation),
        within=np.diag(within.ravel())[within.ravel() > 0],
        rates=rates.ravel(),
        shared=[
            SharedEffect(place, shared_root)
            for place, name in enumerate(design.replicates)
            if name not in design.nested
        ],
        truths=frozenset(name for name, by_arm in zip(metrics, rates, strict=True) if not np.isnan(by_arm).all()),
        trials=math.prod(stated_trials) if stated_trials else TRIALS,
        notes=_notes(metrics, rates) + _design_notes(stage, bool(stated_trials)),
    )


def _root_between_units(spreads: Floats, is_rate: Truths, correlation: float) -> Floats:
    """Returns the root of a unit's effects, from their spreads by metric and arm.

    An effect is the sum of a part that a metric's arms share, and a part of the arm's own. A rate has only the first.
    """
    metrics, arms = spreads.shape
    shared = np.kron(np.eye(metrics), np.ones(arms)) * spreads.ravel() * math.sqrt(correlation)
    own = np.diag((spreads * ~is_rate).ravel()) * math.sqrt(1 - correlation)
    root = np.vstack([shared, own])
    return np.asarray(root[root.any(1)])


def _notes(metrics: Sequence[str], rates: Floats) -> list[str]:
    notes = ["The assumed values are taken as exact."]
    with_rates = [f"`{name}`" for name, by_arm in zip(metrics, rates, strict=True) if not np.isnan(by_arm).all()]
    if with_rates:
        notes.append(f"One number is a rate, so {listed(with_rates)} is simulated as true or false.")
    return notes


def _design_notes(stage: Stage, states_trials: bool) -> list[str]:
    notes = ["The groups are of equal size."] if stage.design.between else []
    if stage.design.nested and not states_trials:
        name = stage.design.nested[-1]
        notes.append(f"Each unit has {TRIALS} levels of `{name}` in each arm. Say otherwise with `--assume {name}=40`.")
    return notes


def _number_of_trials(stage: Stage, text: str) -> int | None:
    """Reads an assumption such as `trial=40`, of a nested factor. Returns None for any other."""
    name, _, count = (part.strip() for part in text.partition("="))
    if name not in stage.design.nested:
        return None
    number = as_number(count)
    if not isinstance(number, int) or number < 1:
        raise InvalidError("usage", f"`{text}` is not a number of levels.", f"Write it as in `--assume {name}=40`.")
    return number


def _parse(stage: Stage, text: str) -> _Assumption:
    """Reads an assumption such as `acc[arm=ours]=0.8,0.02`."""
    match = _ASSUMPTION.fullmatch(text.strip())
    numbers = _parse_numbers(match["numbers"]) if match else None
    if match is None or numbers is None:
        raise InvalidError("usage", f"`{text}` is not an assumption.", _SYNTAX)
    metric = match["metric"].strip()
    needs = stage.rules.needs
    if metric not in needs:
        remedy = suggestion(metric, needs) + f"They use {listed(needs, 30)}."
        raise InvalidError("usage", f"The rules use no metric `{metric}`.", remedy)
    if needs[metric].truth and len(numbers) > 1:
        raise InvalidError("usage", f"`{metric}` is true or false.", f"Give its rate, as in `--assume {metric}=0.9`.")
    if len(numbers) == 4 and len(stage.design.replicates) == len(stage.design.nested):
        raise InvalidError("usage", f"`{text}` has a spread for replicates, and the stage lists none.", _SYNTAX)
    return _Assumption(metric, _picked_arms(stage.design.arms, match["picks"] or ""), numbers)


def _parse_numbers(text: str) -> list[float] | None:
    """Returns a rate, or a mean and up to three spreads; or None if the text is neither."""
    numbers = []
    for part in text.split(","):
        number = as_number(part.strip())
        if number is None or abs(number) >= LARGEST:
            return None
        numbers.append(float(number))
    if len(numbers) == 1:
        return numbers if 0 <= numbers[0] <= 1 else None
    return numbers if len(numbers) <= 4 and min(numbers[1:]) >= 0 else None


def _picked_arms(arms: Grid, picks: str) -> Truths:
    """Whether each arm has all the levels that a text such as `arm=ours,size=2` picks."""
    is_picked = np.ones(arms.size, dtype=bool)
    for pick in filter(None, picks.split(",")):
        factor, _, level = (part.strip(" \"'=") for part in pick.partition("="))
        index = arms.finders[factor](level) if factor in arms.names else -1
        if index < 0:
            raise InvalidError("usage", f"`{pick}` is not a level of {listed(arms.names) or 'an arm'}.", _SYNTAX)
        is_picked &= [arm[factor] == arms.levels[factor][index] for arm in arms]
    return is_picked


def _require_assumed(stage: Stage, assumed_arms: Mapping[str, Truths]) -> None:
    """Refuses assumptions that leave out something on which the verdict rests. What is only reported needs none."""
    for name, need in needs_of(stage.rules.decisive).items():
        if need.spellings:
            raise InvalidError(
                "usage",
                f"`{name}` is text, of which nothing can be assumed.",
                "Rehearse the stage, or give pilot files with `--from FILE`.",
            )
        for arm, is_assumed in zip(stage.design.arms, assumed_arms[name], strict=True):
            if need.applies(arm) and not is_assumed:
                raise InvalidError("usage", f"Nothing is assumed of `{name}`, or not for all its arms.", _SYNTAX)
