"""`power` simulates groups, unequal trials, replacement and the user's own analysis."""

import numpy as np
import pytest
from rules import load
from scipy import stats
from uneven import GROUPS, A, B, design, reaction_times

from prereg_gate.engine.assumptions import from_assumptions
from prereg_gate.engine.power import power
from prereg_gate.engine.uneven_pilot import from_uneven_pilot
from prereg_gate.records.importing import import_rows


def assumed(table, *assumptions, simulations=2_000, analyse=None):
    stage = load(s=table).stage("s")
    return power(stage, from_assumptions(stage, assumptions, 0.0), {}, "", simulations, lambda: None, analyse)


def t_power(shift, df):
    return stats.nct.sf(stats.t.ppf(0.95, df), df, shift)


@pytest.mark.parametrize("person", [40, range(40)])
def test_groups_are_of_equal_size(person):
    result = assumed(design(f"lower({A}, versus={B}) > 0", person, GROUPS), "x=0,1", "x[group=a]=0.6,1")
    assert result.power == pytest.approx(t_power(0.6 * np.sqrt(10), 38), abs=0.035)
    assert result.by_units["20"] < result.power < result.by_units["80"]
    assert "The groups are of equal size." in result.notes


def test_the_number_of_trials_can_be_assumed():
    table = design("lower(x[trial >= 0]) > 0", 10, {"trial": "any"})
    assert assumed(table, "x=0.3,0,1", "trial=4").power == pytest.approx(t_power(0.3 * np.sqrt(40), 9), abs=0.035)
    assert "--assume trial=40" in assumed(table, "x=0.3,0,1", simulations=20).notes[-1]


def test_excluded_units_are_replaced():
    table = design("count(finite(x)) == 10", 10, exclude={"when": "not ok", "at_most": 2})
    assert assumed(table, "x=0,1", "ok=0.85").power == pytest.approx(stats.nbinom.cdf(2, 10, 0.85), abs=0.035)


def test_the_analysis_is_run_on_each_simulation():
    def analyse(requests):
        return [{"mean": np.mean([row["x"] for row in request["rows"]])} for request in requests]

    table = design("analysis.mean > 0", range(4), analysis={"run": ["fit"], "reads": ["x"]})
    result = assumed(table, "x=0.5,1", simulations=400, analyse=analyse)
    assert result.power == pytest.approx(stats.norm.cdf(1), abs=0.06)


def test_an_uneven_pilot_gives_the_chance_that_its_truth_has():
    cost = 'mean(x[finite(x), cue == "new"], by=person) - mean(x[finite(x), cue == "old"], by=person)'
    check = 'lower(cost[group == "b"], versus=cost[group == "a"]) > 0'
    more = {**GROUPS, "cue": ["old", "new"], "trial": "any"}
    stage = load(s=design(check, 30, more, derived={"cost": cost})).stage("s")
    records = import_rows(stage.as_pilot(), reaction_times(0, people=600), [])
    population = from_uneven_pilot(stage, records.laid_out, records.columns())
    assert population.trials == 11 and population.shares == [299, 301]
    assert np.diff(population.mean.reshape(2, 2)).ravel() == pytest.approx([0, 40], abs=9)
    effect = np.diff(np.diff(population.mean.reshape(2, 2)).ravel()).item()
    spread = 120 * np.sqrt(2 / (10.2 * 0.96))
    expected = t_power(effect / spread * np.sqrt(7.5), 28)
    assert power(stage, population, {}, "", 600, lambda: None).power == pytest.approx(expected, abs=0.08)
