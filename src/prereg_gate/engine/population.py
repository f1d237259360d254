"""What a stage's records might look like: learnt from a pilot, or stated.

A record is its cell's mean, plus its unit's effect, plus its own noise. A *dimension* is one metric at one combination
of the factors that are neither the unit nor a replicate, so the arms of a paired design stay correlated.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..errors import InvalidError, counted, listed, suggestion
from ..language.needs import needs_of
from ..language.values import Array, Value, arranged
from ..protocol.factors import Grid, as_number
from ..protocol.stage import Stage
from ..stats.ties import Floats

LARGEST = 1e150  # so that squares stay finite
MOST_DIMENSIONS = 2_000  # of assumptions, whose covariance is held in full
_ASSUMPTION = re.compile(r"(?P<name>[^\[=]+)(?:\[(?P<picks>[^\]]*)\])?\s*=(?P<numbers>[^=]+)")
_SYNTAX = (
    "Write `--assume acc=MEAN,SD` or `acc=MEAN,SD,WITHIN_SD`; "
    "for one arm `'acc[arm=ours]=0.8,0.02'`; for a rate `ok=0.9`."
)


def cells_of(stage: Stage) -> Grid:
    return Grid(tuple(axis for axis in stage.layout.axes if axis.name not in (stage.spec.unit, *stage.spec.replicates)))


@dataclass
class Population:
    """Each of `between`, `within` and `error` is a root of a covariance: independent normals times it give a draw."""

    mean: Floats
    between: Floats
    within: Floats
    rates: Floats
    """For a true-or-false dimension its rate, and NaN for the others."""
    error: Floats | None = None
    """The uncertainty of `mean`. With it, the spreads and rates are uncertain too."""
    pilot: tuple[int, int] = (0, 0)
    unknown: Floats | None = None
    texts: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def _stretch(self, rng: np.random.Generator, df: int, count: int) -> Floats:
        return (
            np.sqrt(df / rng.chisquare(df, (count, 1, 1, 1)))
            if self.error is not None and df
            else np.ones((1, 1, 1, 1))
        )

    def draw(self, rng: np.random.Generator, count: int, units: int, replicates: int) -> Floats:
        """By simulation, unit, replicate and dimension."""

        def normal(root: Floats, *shape: int) -> Floats:
            return (rng.standard_normal((math.prod(shape), len(root))) @ root).reshape(*shape, root.shape[1])

        m, r = self.pilot
        outer, inner = self._stretch(rng, m - 1, count), self._stretch(rng, m * (r - 1), count)
        noise = outer * normal(self.between, count, units, 1) + inner * normal(self.within, count, units, replicates)
        data = self.mean + noise if self.error is None else self.mean + outer * normal(self.error, count, 1, 1) + noise
        if (binary := ~np.isnan(self.rates)).any():
            from scipy.special import ndtri

            spread = np.sqrt(outer**2 * np.square(self.between).sum(0) + inner**2 * np.square(self.within).sum(0))[
                ..., binary
            ]
            latent = np.where(
                spread > 0,
                noise[..., binary] / np.maximum(spread, 1e-300),
                rng.standard_normal(data[..., binary].shape),
            )
            rates = self.rates[binary]
            if self.error is not None:  # Jeffreys' posterior, counting each unit once
                rates = rng.beta(m * rates + 0.5, m * (1 - rates) + 0.5, (count, 1, 1, len(rates)))
            data[..., binary] = -latent < ndtri(rates)
        if self.unknown is not None and self.unknown.any():
            data[rng.random(data.shape) < self.unknown] = np.nan
        return data


def _between(total: Floats, within: Floats, replicates: int) -> Floats:
    """The covariance of the unit means, less the share that noise within units explains, and never negative."""
    size = np.sqrt(np.square(total).sum(0) + np.square(within).sum(0))
    scale = np.where(size > 0, size, 1)
    basis = np.linalg.svd(np.vstack([total, within]) / scale, full_matrices=False)[2]
    a, b = total / scale @ basis.T, within / scale @ basis.T
    values, vectors = np.linalg.eigh(a.T @ a - b.T @ b / replicates)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T[values > 1e-12] @ basis * scale
    wanted, got = np.maximum(np.square(total).sum(0) - np.square(within).sum(0) / replicates, 0), np.square(root).sum(0)
    return np.asarray(root * np.sqrt(wanted / np.where(got > 0, got, 1)))


def _compact(deviations: Floats, df: int) -> Floats:
    """A root with no more rows than dimensions."""
    return np.asarray(np.linalg.qr(deviations, mode="r")) / math.sqrt(df) if df else deviations[:0]


def from_pilot(stage: Stage, pilot: Stage, columns: Mapping[str, Value]) -> Population:
    cells, m = cells_of(stage), len(pilot.design.unit)
    if cells != cells_of(pilot) or m < 2:
        raise InvalidError(
            "pilot-too-small",
            f"A pilot needs at least 2 units, and every level of {listed(cells.names) or 'the other factors'}.",
            "Rehearse on more levels, or state the spreads with `--assume`.",
        )
    order = (stage.spec.unit, *stage.spec.replicates, *cells.names)
    values = {
        name: arranged(value, pilot.layout.names, order).map(lambda array: array.reshape(m, -1, cells.size))
        for name, value in columns.items()
    }
    data = np.concatenate([value.data for value in values.values()], axis=-1)
    r, missing = data.shape[1], np.isnan(data)
    if (np.abs(data) > LARGEST).any():
        raise InvalidError(
            "pilot-too-wild",
            f"The pilot holds a value beyond {LARGEST:g}, from which no spread can be estimated.",
            "Record a run that diverged as unknown, or state the spreads with `--assume`.",
        )
    mean = np.where(missing, 0, data).sum((0, 1)) / np.maximum((~missing).sum((0, 1)), 1)
    binary = [bool((np.isnan(value.data) | (value.data == 0) | (value.data == 1)).all()) for value in values.values()]
    needs = stage.rules.needs
    binary = [
        seen and bool(needs[name].truth or np.nanmin(value.data, initial=1) < np.nanmax(value.data, initial=0))
        for seen, (name, value) in zip(binary, values.items(), strict=True)
    ]
    # Unknown values stand in as the mean. The others are moved outward, so that the spread stays theirs.
    stretch = np.sqrt((m * r - 1) / np.maximum((~missing).sum((0, 1)) - 1, 1))
    data = np.where(missing, mean, data + (data - mean) * (stretch - 1))
    means = data.mean(1)
    total = _compact(np.where(np.ptp(means, axis=0) > 0, means - mean, 0), m - 1)
    within = _compact((data - means[:, None]).reshape(m * r, -1), m * (r - 1))
    notes = [f"The pilot has {counted(m, 'unit')}; how little they say of the means and spreads is part of the answer."]
    if r == 1 and stage.layout.size > len(stage.design.unit) * cells.size:
        notes.append(
            "The pilot has one replicate, so all its spread counts as between units, which understates the chance."
        )
    return Population(
        mean,
        _between(total, within, r),
        within,
        np.where(np.repeat(binary, cells.size), mean, np.nan),
        total / math.sqrt(m),
        (m, r),
        missing.mean((0, 1)),
        {name: value.text.reshape(m * r, -1) for name, value in values.items() if value.text is not None},
        notes,
    )


def _assumed(stage: Stage, text: str) -> tuple[str, Array, list[float]]:
    match, cells = _ASSUMPTION.fullmatch(text.strip()), cells_of(stage)
    numbers = [as_number(part.strip()) for part in match["numbers"].split(",")] if match else []
    found = [float(number) for number in numbers if number is not None and abs(number) < LARGEST]
    if (
        not match
        or len(found) != len(numbers)
        or len(found) > 3
        or min(found[1:], default=0) < 0
        or (len(found) == 1 and not 0 <= found[0] <= 1)
    ):
        raise InvalidError("usage", f"`{text}` is not an assumption.", _SYNTAX)
    name, chosen = match["name"].strip(), np.ones(cells.size, dtype=bool)
    if name not in stage.rules.needs:
        raise InvalidError(
            "usage",
            f"The rules use no metric `{name}`.",
            suggestion(name, stage.rules.needs) + f"They use {listed(stage.rules.needs, 30)}.",
        )
    if stage.rules.needs[name].truth and len(found) > 1:
        raise InvalidError("usage", f"`{name}` is true or false.", f"Give its rate, as in `--assume {name}=0.9`.")
    for pick in filter(None, (match["picks"] or "").split(",")):
        factor, _, level = (part.strip(" \"'=") for part in pick.partition("="))
        if factor not in cells.names or (index := cells.finders[factor](level)) < 0:
            raise InvalidError("usage", f"`{pick}` is not a level of {listed(cells.names) or 'an arm'}.", _SYNTAX)
        chosen &= [each[factor] == cells.levels[factor][index] for each in cells]
    return name, chosen, found


def _require_assumed(stage: Stage, given: Mapping[str, Array]) -> None:
    """What is only reported needs no assumption."""
    for name, need in needs_of(stage.rules.decisive).items():
        if need.spellings:
            raise InvalidError(
                "usage",
                f"`{name}` is text, of which nothing can be assumed.",
                "Rehearse the stage, or give pilot files with `--from FILE`.",
            )
        if not all(there or not need.applies(cell) for there, cell in zip(given[name], cells_of(stage), strict=True)):
            raise InvalidError("usage", f"Nothing is assumed of `{name}`, or not for all its arms.", _SYNTAX)


def from_assumptions(stage: Stage, texts: Sequence[str], correlation: float) -> Population:
    """`correlation` is that of one metric's unit effects from arm to arm. Different metrics are independent."""
    names, size = list(stage.rules.needs), cells_of(stage).size
    if len(names) * size > MOST_DIMENSIONS:
        raise InvalidError(
            "usage",
            f"Metrics times arms is over the limit of {MOST_DIMENSIONS:,} for `--assume`.",
            "List the factors that are not arms under `replicates`, or use a pilot.",
        )
    table = np.full((len(names), size, 4), np.nan)  # mean, between, within, rate
    for name, chosen, numbers in sorted((_assumed(stage, text) for text in texts), key=lambda each: -each[1].sum()):
        rate = [0, 1, math.sqrt(1 - correlation), numbers[0]]  # true where a normal variable is low enough
        table[names.index(name), chosen] = rate if len(numbers) == 1 else [*[*numbers, 0][:3], np.nan]
    _require_assumed(stage, dict(zip(names, ~np.isnan(table[..., 0]), strict=True)))
    mean, between, within = np.nan_to_num(table[..., :3]).reshape(-1, 3).T
    rates = table[..., 3].ravel()
    shared = np.kron(np.eye(len(names)), np.ones(size)) * between * math.sqrt(correlation)
    root = np.vstack([shared, np.diag(between * np.isnan(rates)) * math.sqrt(1 - correlation)])
    notes = ["The assumed values are taken as exact."]
    if binary := [f"`{name}`" for name, row in zip(names, table, strict=True) if not np.isnan(row[:, 3]).all()]:
        notes.append(f"One number is a rate, so {listed(binary)} is simulated as true or false.")
    return Population(mean, root[root.any(1)], np.diag(within)[within > 0], rates, notes=notes)
