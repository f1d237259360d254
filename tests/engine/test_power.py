"""Simulated power against exact answers."""

import numpy as np
import pytest
from rules import load, normal, rows_of, stage
from scipy import stats

from prereg_gate import GateError
from prereg_gate.engine.assumptions import from_assumptions
from prereg_gate.engine.pilot import from_pilot
from prereg_gate.engine.power import power
from prereg_gate.records.importing import pick_rows

SIX = {"seed": range(6)}
ARMS = {"arm": ["a", "b"], "seed": range(6)}
GAIN = 'x[arm == "b"] - x[arm == "a"]'


def assuming(check, *assumed, factors=SIX, correlation=0, simulations=10_000, **keys):
    planned = load(s=stage(check, factors, **keys)).stage("s")
    return power(planned, from_assumptions(planned, assumed, correlation), {}, "", simulations, lambda: None)


def piloted(check, factors, pilot_factors, keys=None, **metrics):
    planned, pilot = (load(s=stage(check, each, **(keys or {}))).stage("s") for each in (factors, pilot_factors))
    columns = pick_rows(pilot, rows_of(pilot_factors, **metrics)).columns()
    return power(planned, from_pilot(planned, pilot, columns), {}, "", 10_000, lambda: None)


def noncentral(effect, n):
    return stats.nct.sf(stats.t.ppf(0.95, n - 1), n - 1, effect * n**0.5)


def near(chance, within=0.016):
    return pytest.approx(chance, abs=within)


def standardised(*shape, seed=0):
    x = normal(*shape, seed=seed)
    return (x - x.mean()) / x.std(ddof=1)


@pytest.mark.parametrize("effect", [0, 0.5, 1.2])
def test_a_t_bound_follows_the_noncentral_t(effect):
    found = assuming("lower(x) > 1", f"x={1 + 2 * effect},2")
    assert found.power == near(noncentral(effect, 6)) and found.by_units["6"] == found.power
    assert found.by_units == near({str(n): noncentral(effect, n) for n in (3, 6, 9, 12, 24)}, 0.05)
    assert found.monte_carlo_error == pytest.approx((found.power * (1 - found.power) / 10_000) ** 0.5)


def test_replicates_shrink_only_the_spread_within_units():
    found = assuming("lower(x) > 0", "x=1,1,2", factors={"rep": range(4), **SIX})
    assert found.power == near(noncentral(1 / 2**0.5, 6))


@pytest.mark.parametrize("correlation", [0, 0.875])
def test_pairing(correlation):
    found = assuming(f"lower({GAIN}) > 0", 'x[arm == "b"]=0.5,1', "x=0,1", factors=ARMS, correlation=correlation)
    assert found.power == near(noncentral(0.5 / (2 - 2 * correlation) ** 0.5, 6))


def test_the_whole_stage_and_its_weakest_check():
    checks = {"sure": "mean(x) > -9", "likely": "mean(x) > -0.5", "even": "mean(y) > 0"}
    found = assuming(checks, "x=0,1", "y=0,1", "ok=0.95", validity={"v": "every(ok)"}, reported={"r": "mean(z)"})
    likely = stats.norm.cdf(0.5 * 6**0.5)
    assert found.checks == near({"sure": 1, "likely": likely, "even": 0.5}) and found.weakest == ["even", "likely"]
    assert (found.validity["v"], found.power) == near((0.95**6, likely * 0.5 * 0.95**6))


def test_rates_and_their_correlation():
    assert assuming("rate_lower(x) > 0.5", "x=0.7", factors={"seed": range(20)}).power == near(
        stats.binom.sf(14, 20, 0.7)
    )
    agree = [assuming(f"every({GAIN} == 0)", "x=0.5", factors=ARMS, correlation=each).power for each in (0, 0.5, 1)]
    assert agree == near([0.5**6, (2 / 3) ** 6, 1])


def test_exclusions_cost_units_and_then_the_verdict():
    found = assuming("lower(x) > 0", "x=1,1", "broken=0.2", exclude={"when": "broken", "at_most": 2})
    assert found.power == near(sum(stats.binom.pmf(k, 6, 0.2) * noncentral(1, 6 - k) for k in range(3)))


def test_any_candidate_may_pass_and_all_must_be_valid():
    keys = {"select": {"among": ["arm"], "best": "mean(x)"}, "validity": {"v": "mean(y) > 0"}}
    keys["exclude"] = {"when": "broken", "at_most": 6}
    found = assuming("mean(x) > 0", "x=0,1", "y=0,1", "broken=0.1", factors=ARMS, **keys)
    assert (found.checks["c"], found.validity["v"], found.power) == near((0.75, 0.25, 0.75 * 0.25))


def test_a_bootstrap():
    found = assuming(
        'boot_lower(mean(x), method="percentile") > 0', "x=0.5,1", factors={"seed": range(12)}, simulations=1_000
    )
    exact = stats.nct.sf(1.645 * (11 / 12) ** 0.5, 11, 0.5 * 12**0.5)  # the percentile bound is nearly a z bound
    assert found.power == near(exact, 0.05) and found.by_units["6"] == 0 and "500 draws" in found.notes[-1]


@pytest.mark.parametrize("m", [3, 200])
def test_a_pilots_uncertainty_is_carried_along(m):
    found = piloted("mean(x) > 0", SIX, {"seed": range(m)}, x=1 + standardised(m))
    assert found.power == near(stats.t.cdf(1 / (1 / m + 1 / 6) ** 0.5, m - 1))


def test_a_pilot_keeps_the_two_spreads_apart():
    x = 1 + standardised(600, 1) + 2 * standardised(600, 2, seed=1)
    found = piloted("lower(x) > 0", {**SIX, "rep": range(16)}, {"seed": range(600), "rep": range(2)}, x=x)
    between = x.mean(1).var(ddof=1) - x.var(1, ddof=1).mean() / 2
    assert found.power == near(noncentral(1 / (between + x.var(1, ddof=1).mean() / 16) ** 0.5, 6))


def test_a_pilot_keeps_the_correlations_of_arms_and_metrics():
    x, many = standardised(400), {"seed": range(400)}
    paired = piloted(f"lower({GAIN}) > 0", ARMS, ARMS | many, x=[50 * x, 50 * x + 1 + standardised(400, seed=1)])
    assert paired.power == near(noncentral(1, 6))
    both = {"x": "mean(x) > 0", "y": "mean(y) > 0"}
    assert [piloted(both, SIX, many, x=x, y=sign * x).power for sign in (1e6, -1)] == near([0.5, 0])


def test_true_or_false_text_constant_and_unknown_values_in_a_pilot():
    checks = {"rate": "every(ok)", "text": 'every(word == "a")', "tie": "every(same >= 0.7)", "known": "min(x) > -99"}
    most = np.arange(400) % 10 > 0
    metrics = {"ok": most, "word": np.where(most, "a", "b"), "same": 0.7, "x": np.where(most, normal(400), None)}
    found = piloted(checks, SIX, {"seed": range(400)}, **metrics)
    assert found.checks == near({"rate": 0.9**6, "text": 0.9**6, "tie": 1, "known": 0.9**6}, 0.02)
    assert piloted("every(ok)", SIX, {"seed": range(3)}, ok=True).power == near(stats.betabinom.pmf(6, 6, 3.5, 0.5))


def test_unknown_values_in_a_pilot_do_not_shrink_its_spread():
    found = piloted(
        "every(not finite(x) or x > -1)", {"seed": [0]}, {"seed": range(800)}, x=[*standardised(400), *[None] * 400]
    )
    assert found.power == near(0.5 + 0.5 * stats.norm.cdf(1), 0.01)


@pytest.mark.parametrize(
    "check, assumed, words",
    [
        *(("min(x) > 0", text, "not an assumption") for text in ("x", "x=5", "x=1,-1", "x=1,1,1,1,1", "x=1e999,1")),
        ("min(acc) > 0", "ac=1,1", "Did you mean `acc`"),
        ("min(x) > 0", "x[arm=c]=1,1", "not a level"),
        ("min(x) > 0", "x[arm=a]=1,1", "not for all its arms"),
        ('min((x - x[arm == "a"])[arm == "b"]) > 0', "x[arm=b]=1,1", "not for all its arms"),
        ("every(x)", "x=0.9,0.1", "Give its rate"),
        ('every(x == "ok")', "x=0.9", "is text"),
    ],
)
def test_assumptions_that_are_refused(check, assumed, words):
    with pytest.raises(GateError, match=words):
        assuming(check, assumed, factors=ARMS)


def test_pilots_and_designs_that_are_refused():
    with pytest.raises(GateError, match="at least 2 units"):
        piloted("min(x) > 0", SIX, {"seed": [0]}, x=1)
    with pytest.raises(GateError, match="diverged"):
        piloted("min(x) > 0", SIX, SIX, x=[1e200, 1, 2, 3, 4, 5])
    with pytest.raises(GateError, match="over the limit"):
        assuming("min(x) > 0", "x=1,1", factors={**SIX, "item": range(100_000)})
