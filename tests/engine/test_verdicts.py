"""Validity, `fail_only_if`, exclusion, selection, and the values that a stage hands on."""

import json

import numpy as np
import pytest
from rules import codes, faults, judge, load, normal, rows_of, stage, value

from prereg_gate import GateError, evaluate

GRID = {"eta": [0.1, 0.2, 0.3], "seed": range(3)}
SELECT = {"among": ["eta"], "best": "mean(x)"}
BROKEN = {"when": "broken", "at_most": 1}


@pytest.mark.parametrize(
    "check, valid, decisive, verdict",
    [
        (1, 1, 0, "pass"),
        (1, 1, None, "pass"),
        (0, 1, 1, "fail"),
        (None, 1, 1, "fail"),
        (0, 1, 0, "inconclusive"),
        (0, 1, None, "inconclusive"),
        (1, 0, 1, "inconclusive"),
        (1, None, 1, "inconclusive"),
        (0, 0, 1, "inconclusive"),
    ],
)
def test_the_three_verdicts(check, valid, decisive, verdict):
    keys = {"validity": {"v": "every(v)"}, "fail_only_if": "every(f)", "reported": {"never": "every(not x)"}}
    result = judge("every(x)", [check], more={"v": valid, "f": decisive}, **keys)
    assert result.verdict == verdict and bool(result.reasons) == (verdict == "inconclusive")
    assert (result.checks["c"].passed, result.validity["v"].passed) == (check == 1, valid == 1)
    assert json.dumps(result.model_dump(mode="json"), allow_nan=False)


def test_exclusion_drops_whole_units_and_their_degrees_of_freedom():
    factors = {"arm": ["a", "b"], "seed": range(10, 14)}
    x = [[1, 90, 2, 3], [3, 0, 5, 7]]
    broken = [[0, 0, 0, None], [0, 1, 0, 0]]
    rule = 'lower(x[arm == "b"] - x[arm == "a"]) > 0'
    reported = {"seeds": "sum(seed)", "last": "max(x[seed == 13])", "gone": "max(x[seed == 11])"}
    result = judge(rule, x, factors, {"broken": broken}, exclude=BROKEN, reported=reported)
    assert (result.verdict, result.excluded, result.units, codes(result)) == (
        "pass",
        [11],
        3,
        {"excluded", "exclusion-decided"},
    )
    assert result.checks["c"].unit_means == {"10": 2, "12": 3, "13": 4}
    assert result.checks["c"].observed == pytest.approx(value("lower(x)", [2, 3, 4]))
    assert [entry.observed for entry in result.reported.values()] == [35, 7, None]


def test_too_many_exclusions_or_no_unit_left_is_inconclusive():
    assert judge("min(x) > 0", [1, 2, 3], more={"broken": [1, 1, 0]}, exclude=BROKEN).verdict == "inconclusive"
    result = judge("every(not finite(x) or x > 0)", [-1], more={"broken": 1}, exclude=BROKEN)
    assert result.verdict == "inconclusive" and "none is left" in result.reasons[0]


@pytest.mark.parametrize(
    "rule, n, why",
    [
        ("lower(x) > 0", 2, "too few units"),
        ('p_value(x, test="t", side="two") < 1', 2, "too few units"),
        ("boot_lower(mean(x)) > 0", 10, "too few units"),
        ('lower(x > 3, method="t") > 0', 30, "true or false"),
        ('p_value(x > 3, test="t", side="two") < 1', 30, "true or false"),
    ],
)
def test_a_statistic_that_exclusion_makes_invalid_is_unknown(rule, n, why):
    result = judge(rule, np.arange(n) + 2, more={"broken": np.arange(n) == 0}, exclude=BROKEN)
    assert result.verdict == "fail" and why in result.checks["c"].unknown


def test_a_bootstrap_draws_only_the_units_that_are_left():
    x = normal(12)
    result = judge("boot_lower(mean(x)) > 0", x, more={"broken": np.arange(12) == 4}, exclude=BROKEN)
    assert result.checks["c"].observed == value("boot_lower(mean(x))", np.delete(x, 4))


@pytest.mark.parametrize(
    "when", ["x < 0", "low", 'field("X") < 0', "not finite(log(x))", "not finite(1 / (x > 0))", "y < 0"]
)
def test_excluding_on_the_outcome_is_refused(when):
    keys = {"exclude": {"when": when, "at_most": 1}, "derived": {"low": "x < 0"}, "fail_only_if": "max(y) < 0"}
    assert "buys passes" in faults(s=stage("mean(x) > 0", **keys))["stages.s.exclude.when"]["message"]


def test_what_else_may_and_may_not_drop_records():
    assert judge("min(x) > 0", [1, None], exclude={"when": "not finite(abs(x - 1))", "at_most": 1}).verdict == "pass"
    assert "buys passes" in faults(s=stage("mean(x) > 0", where="x > 0"))["stages.s.where"]["message"]
    assert "stages.s.exclude.when" in faults(s=stage(exclude={"when": "any(broken)", "at_most": 1}))


@pytest.mark.parametrize(
    "x, selected, eligible",
    [
        ([[1, 1, 1], [2, 2, 2], [0, 9, 9]], 0.2, [True, True, False]),
        ([[0, 9, 9], [0.3] * 3, [0.1 + 0.2] * 3], 0.2, [False, True, True]),
        ([[None, 9, 9], [1, 1, 1], [2, 2, 2]], 0.3, [False, True, True]),
        ([[0, 1, 1], [1, 0, 9], [1, 1, 0]], None, [False] * 3),
    ],
)
def test_the_best_eligible_candidate_is_selected_and_the_first_on_a_tie(x, selected, eligible):
    result = judge("every(x > 0)", x, GRID, select=SELECT)
    assert (result.verdict, result.selected) == (("pass", {"eta": selected}) if selected else ("fail", None))
    assert [entry.eligible for entry in result.candidates] == eligible and result.shown == {"eta": selected or 0.2}


def test_one_candidate_must_meet_all_the_checks():
    result = judge({"low": "max(x) < 2", "high": "min(x) > 2"}, [[1], [3], [2]], GRID, select=SELECT)
    assert result.verdict == "fail"
    assert [entry.failed for entry in result.candidates] == [["high"], ["low"], ["low", "high"]]


def test_candidates_of_two_factors_in_any_order():
    factors = {"eta": [1, 2], "seed": range(12), "rule": ["p", "q", "r"]}
    x = normal(2, 12, 3)
    x[1, :, 2] += 5
    x[0, :, 1] += 9
    checks = {"c": "boot_lower(mean(x)) > 2 * eta", "named": 'rule != "q" or max(x) < 0'}
    keys = {
        "select": {"among": ["rule", "eta"], "best": "lower(x)"},
        "reported": {"all": "mean(x, by=(eta, rule))", "own": "mean(x)"},
    }
    result = judge(checks, x, factors, **keys)
    assert result.selected == {"rule": "r", "eta": 2}
    assert result.checks["c"].observed == pytest.approx(value("boot_lower(mean(x))", x[1, :, 2]))
    assert (
        result.reported["own"].observed == result.reported["all"].observed["2"]["r"] == pytest.approx(x[1, :, 2].mean())
    )


@pytest.mark.parametrize("rule", ["max(v) > 0", "any(v > 0)", "count(v > 0) >= 2", "mean(v) > 0", "every(v > 0)"])
def test_validity_must_hold_for_every_candidate(rule):
    keys = {"select": SELECT, "validity": {"v": rule}}
    result = judge("min(x) > 0", [[1], [2], [3]], GRID, {"v": [[1], [0], [1]]}, **keys)
    assert (result.verdict, result.selected, result.validity["v"].passed) == ("inconclusive", None, False)
    assert judge("min(x) > 0", 1, GRID, {"v": 1}, **keys).verdict == "pass"


def test_selection_with_the_other_keys():
    x = [[1, -9, 1], [2, 2, 2], [3, -9, 3]]
    more = {"broken": [[0, 0, 0], [0, 1, 0], [0, 0, 0]]}
    keys = {"select": SELECT, "exclude": BROKEN, "validity": {"control": "max(x[eta == 0.1]) < 2"}}
    assert judge("min(x) > 0", x, GRID, more, **keys).selected == {"eta": 0.3}
    assert judge("min(x) > 5", x, GRID, more, fail_only_if="max(x) < 4", **keys).verdict == "fail"
    assert judge("min(x) > 5", x, GRID, more, fail_only_if="max(x) < 3", **keys).verdict == "inconclusive"


def test_what_a_selecting_stage_may_not_say():
    assert "stages.s.select" in faults(s=stage("min(x) > 0", GRID, select=SELECT, permits=["next"]))
    assert "stages.s.select" in faults(s=stage("min(x) > 0", GRID, select=SELECT, milestone={"from": 1, "to": 2}))
    slip = faults(s=stage("eta != 0.4 or min(x) > 0", GRID, select=SELECT))
    assert "not a level" in slip["stages.s.checks.c"]["message"]


PILOT = {"arm": ["a", "b", "c"], "seed": range(3)}
REPORTS = {"by_arm": "mean(x, by=arm)", "by_seed": "max(x, by=seed)", "top": "max(x)", "fine": "every(x > 0)"}


def later(rule, factors, x=1, more=None, **keys):
    protocol = load(pilot=stage("min(x) > 0", PILOT, reported=REPORTS), s=stage(rule, factors, after="pilot", **keys))
    pilot = evaluate(protocol, "pilot", rows_of(PILOT, x=[[1, 2, 3], [4, 5, 6], [7, 8, 9]]))
    return evaluate(protocol, "s", rows_of(factors, x=x, **(more or {})), earlier={"pilot": pilot})


def test_earlier_values_line_up_by_level_and_keep_all_their_own_levels():
    reported = {"lined": "mean(x, by=arm) + pilot.by_arm", "mean": "max(pilot.by_arm)", "c": 'pilot.by_arm[arm == "c"]'}
    result = later("pilot.fine and max(x) < pilot.top", {"arm": ["b", "a"], "seed": [7]}, reported=reported)
    assert result.verdict == "pass"
    assert [entry.observed for entry in result.reported.values()] == [{"b": 6, "a": 3}, 8, 8]


def test_the_units_of_an_earlier_stage_are_neither_excluded_nor_resampled():
    reported = {
        "all": "pilot.by_seed",
        "one": "pilot.by_seed[seed == 0]",
        "boot": "boot_lower(min(x) + mean(pilot.by_seed))",
    }
    keys = {"exclude": BROKEN, "reported": reported}
    result = later("min(x) > 0", {"seed": range(10, 22)}, more={"broken": np.arange(12) == 0}, **keys)
    assert [entry.observed for entry in result.reported.values()] == [{"0": 7, "1": 8, "2": 9}, 7, 9]


def test_a_second_look_at_the_same_units_pairs_them():
    keys = {"untouched": False, "exclude": BROKEN, "reported": {"gain": "pilot.by_seed - x"}}
    result = later("min(x) > 0", {"seed": [2, 1, 0]}, more={"broken": [0, 1, 0]}, **keys)
    assert result.reported["gain"].observed == {"2": 8, "0": 6}


@pytest.mark.parametrize(
    "rule, keys, words",
    [
        ("every(x > pilot.by_seed)", {}, "no value for seed 7"),
        ("max(x) > pilot.tops", {}, "Did you mean `pilot.top`"),
        ("any(x > pilot.by_arm)", {"select": {"among": ["arm"], "best": "max(x)"}}, "one candidate at a time"),
    ],
)
def test_earlier_values_that_do_not_fit_are_refused(rule, keys, words):
    with pytest.raises(GateError, match=words):
        later(rule, {"arm": ["a", "b"], "seed": [7]}, **keys)


def test_the_selected_level_reaches_every_later_stage():
    fresh = {"seed": [9]}
    protocol = load(
        pick=stage("min(x) > 0", GRID, select=SELECT),
        between=stage(factors={"seed": [8]}, after="pick"),
        s=stage("every(x == eta)", fresh, after="between"),
    )
    pick = evaluate(protocol, "pick", rows_of(GRID, x=[[1], [3], [2]]))
    assert evaluate(protocol, "s", rows_of(fresh, x=0.2), earlier={"p/pick": pick}).verdict == "pass"
    with pytest.raises(GateError, match="Evaluate that stage first"):
        evaluate(protocol, "s", rows_of(fresh, x=0.2))
