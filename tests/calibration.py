"""Measures how often a rule passes on simulated records whose truth lies on its threshold.

`CASES` has a row for each bound, method and test, and `UNCURED` for what none of them copes with. The tests run the
first quickly. `make rates` runs both at length, for the table in docs/error-rates.md.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from rules import load, stage

from prereg_gate.engine.batch import StageBatch
from prereg_gate.language.values import Value

AT_A_TIME = 500  # simulations


class Records(NamedTuple):
    """A way to simulate records. `draw` takes a generator and a shape, and gives an array for each metric."""

    words: str
    draw: Callable
    more_factors: tuple = ()
    """Pairs of a name and a number of levels, after the unit. `rep` is a replicate."""
    is_truth: bool = False


class Case(NamedTuple):
    """A rule whose claim is just false for its records."""

    rule: str
    records: Records
    units: int
    least: float = 0.03
    """It must pass at least this often, or it would be of no use. A bound on counts moves in steps, so has less."""
    most: float = 0.05
    keys: tuple = ()
    """Other keys of the stage, in pairs."""
    first_group: int = 0
    """If the units are in two groups, how many are in the first."""

    def stage(self):
        """Returns the compiled stage, whose one check is `c`."""
        factors = {"seed": range(self.units)} | {name: range(count) for name, count in self.records.more_factors}
        between = ["group"] * bool(self.first_group)
        planned = load(s=stage(self.rule, factors, between=between, **dict(self.keys))).stage("s")
        if not between:
            return planned
        is_first = np.arange(self.units) < self.first_group
        return planned.on(replace(planned.layout, present=np.stack([is_first, ~is_first], axis=-1)))

    def rate(self, simulations, draws):
        """Returns the share of simulations that pass. `draws` is that of each bootstrap."""
        compiled = self.stage()
        rng = np.random.default_rng(0)
        passes = 0
        for done in range(0, simulations, AT_A_TIME):
            arrays = self.records.draw(rng, (min(AT_A_TIME, simulations - done), *compiled.layout.shape))
            columns = {}
            for name, array in arrays.items():
                columns[name] = Value.exact(array)._replace(written_as_truth=self.records.is_truth)
            passes += StageBatch(compiled, columns, {}, draws=draws).after_exclusion().passes().sum()
        return passes / simulations


def _normal(rng, shape):
    return {"x": rng.normal(size=shape), "y": rng.normal(scale=3, size=shape)}


def _hits(rate):
    return Records(f"true {rate:.0%} of the time", lambda rng, shape: {"ok": rng.random(shape) < rate}, is_truth=True)


def _answers(rng, shape):
    old = rng.random(shape) < 0.8
    return {"old": old, "new": old & (rng.random(shape) >= 0.025 / 0.8)}


def _shared(rng, shape):
    simulations, units, levels = shape
    unit_effects = rng.normal(size=(simulations, units, 1))
    return {"x": unit_effects + rng.normal(size=(simulations, 1, levels)) + rng.normal(size=shape)}


def _with_stand_in(rng, shape):
    x = rng.normal(size=shape)
    return {"x": x, "err": -x}


def _unequal_spreads(rng, shape):
    return {"x": rng.normal(size=shape) * [3, 1]}


def _collapses(rng, shape):
    return {"x": rng.normal(0.05, 0.01, shape) - (rng.random(shape) < 0.05)}


NORMAL = Records("normal", _normal)
TASKS = Records("normal, on 10 tasks", _normal, (("task", 10),))
ANSWERS = Records("paired answers, 2.5% lost", _answers, is_truth=True)
SHARED = Records("3 shared replicates", _shared, (("rep", 3),))
STAND_IN = Records("normal, less up to 3 with `err > 1`", _with_stand_in)
SKEWED = Records("lognormal, tail downward", lambda rng, shape: {"x": math.exp(0.5) - rng.lognormal(size=shape)})
COLLAPSES = Records("1 run in 20 collapses", _collapses)
GROUPS = Records("normal, in groups of 10 and 20", _normal, (("group", 2),))
UNEQUAL = Records("normal, in groups of 10 and 20 with spreads 3 and 1", _unequal_spreads, (("group", 2),))
GROUP_HITS = _hits(0.5)._replace(words="true half the time, in groups of 20 and 40", more_factors=(("group", 2),))
TRIALS = Records("normal, 8 replicates", _normal, (("rep", 8),))

_VERSUS = "x[group == 0], versus=x[group == 1]"
_HITS_VERSUS = "ok[group == 0], versus=ok[group == 1]"
_TASK_TEST = 'p_value(x, test="t", side="greater", by=task)'
CASES = (
    Case("lower(x) > 0", NORMAL, 10),
    Case('upper(x, method="t") < 0', NORMAL, 3),
    Case("lower(x, versus=y) > 0", NORMAL, 10),
    Case('upper(x, versus=y, method="t") < 0', NORMAL, 10),
    Case("lower(ok) > 0.9", _hits(0.9), 30),
    Case("lower(new - old) > -0.025", ANSWERS, 40, least=0),
    Case("lower(new - old) > -0.025", ANSWERS, 400, least=0.02),
    Case("lower(x, crossed=rep) > 0", SHARED, 100, most=0.065),
    Case("rate_lower(ok) > 0.5", _hits(0.5), 30),
    Case('rate_upper(ok, method="wilson") < 0.5', _hits(0.5), 30),
    Case("boot_lower(mean(x)) > 0", NORMAL, 10, most=0.055),
    Case('boot_upper(mean(x), method="percentile") < 0', NORMAL, 10, most=0.085),
    Case('boot_lower(mean(x), method="bca") > 0', NORMAL, 10, most=0.085),
    Case('p_value(x, test="t", side="greater") <= 0.05', NORMAL, 10),
    Case('p_value(x, test="sign", side="greater") <= 0.05', NORMAL, 13),
    Case('p_value(x, test="wilcoxon", side="greater") <= 0.05', NORMAL, 10),
    Case('p_value(x, test="permutation", side="greater") <= 0.05', NORMAL, 10),
    Case("any(lower(x, by=task, confidence=0.995) > 0)", TASKS, 10),
    Case(f"any(holm({_TASK_TEST}) <= 0.05)", TASKS, 10),
    Case(f"any(fdr({_TASK_TEST}) <= 0.05)", TASKS, 10),
    Case(f"lower({_VERSUS}) > 0", UNEQUAL, 30, first_group=10),
    Case(f"lower({_HITS_VERSUS}) > 0", GROUP_HITS, 60, most=0.065, first_group=20),
    Case(f'p_value({_VERSUS}, test="t", side="greater") <= 0.05', UNEQUAL, 30, first_group=10),
    Case(f'p_value({_VERSUS}, test="mann-whitney", side="greater") <= 0.05', GROUPS, 30, first_group=10),
    Case(f'p_value({_VERSUS}, test="permutation", side="greater") <= 0.05', GROUPS, 30, first_group=10),
    Case(f'p_value({_HITS_VERSUS}, test="fisher", side="greater") <= 0.05', GROUP_HITS, 60, 0.015, first_group=20),
    Case("boot_lower(mean(x[group == 0]) - mean(x[group == 1])) > 0", UNEQUAL, 30, most=0.055, first_group=10),
    Case("boot_lower(quantile(x, 0.5)) > 0", NORMAL, 30, most=0.06),
    Case("boot_lower(corr(x, y)) > 0", NORMAL, 30, most=0.06),
    Case("lower(x[abs(x) < 2]) > 0", TRIALS, 10),
)

UNCURED = (
    Case('lower(ok, method="t") > 0.9', _hits(0.9), 30),
    Case('lower(new - old, method="t") > -0.025', ANSWERS, 40),
    Case("any(lower(x, by=task) > 0)", TASKS, 10),
    Case("lower(x) > 0", SHARED, 100),
    Case("lower(x) > 0", STAND_IN, 10, keys=(("exclude", {"when": "err > 1", "at_most": 3}),)),
    Case('boot_upper(sd(x), method="bca") < 1', NORMAL, 10),
    Case(f'p_value({_VERSUS}, test="permutation", side="greater") <= 0.05', UNEQUAL, 30, first_group=10),
    Case("boot_upper(quantile(x, 0.95)) < 1.645", NORMAL, 30),
    Case("lower(x) > 0", SKEWED, 10),
    Case("lower(x) > 0", SKEWED, 100),
    Case('boot_lower(mean(x), method="bca") > 0', SKEWED, 10),
    Case("lower(x) > 0", COLLAPSES, 10),
    Case("lower(x) > 0", COLLAPSES, 100),
)
