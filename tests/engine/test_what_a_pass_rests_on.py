"""What a gate says of the things that a pass rests on: exclusions, a lack of spread, dropped paths, a deciding part."""

import numpy as np
import pytest
from rules import FIRST, codes, faults, judge, load, normal, stage, text_of

from prereg_gate.engine.assumptions import from_assumptions
from prereg_gate.engine.pilot import from_pilot
from prereg_gate.engine.power import power
from prereg_gate.language.values import Value
from prereg_gate.protocol.admission import admission_faults
from prereg_gate.report.markdown import markdown
from prereg_gate.report.verdict import verdict

GOOD = [0.9, 0.91, 0.92, 0.93]
EXCLUDE = {"when": "err > 0.5", "at_most": 2}


def starred(result):
    return {disclosure.code for disclosure in result.disclosures if disclosure.is_starred}


@pytest.mark.parametrize(
    "excluded, other_way",
    [([0.1], "fail"), ([0.9], "pass"), ([None], "pass"), ([None, 0.1], "fail"), ([], None)],
)
def test_exclusions_are_also_judged_the_other_way(excluded, other_way):
    result = judge("lower(x) > 0.8", GOOD + excluded, more={"err": [0] * 4 + [1] * len(excluded)}, exclude=EXCLUDE)
    assert (result.verdict, result.without_exclusions) == ("pass", other_way)
    assert starred(result) == ({"exclusion-decided"} if other_way == "fail" else set())


def test_a_value_that_no_rule_asks_for_does_not_keep_a_unit_out():
    factors = {"arm": ["base", "new"], "seed": range(5)}
    x = [[None] * 5, [*GOOD, 0.1]]
    result = judge('lower(x[arm == "new"]) > 0.8', x, factors, {"err": [0, 0, 0, 0, 1]}, exclude=EXCLUDE)
    assert result.without_exclusions == "fail"


def test_reported_counts_what_was_excluded():
    factors = {"arm": ["base", "new"], "seed": range(5)}
    reported = {"all": "count_excluded(true)", "by_arm": "count_excluded(err > 0.5, by=arm)"}
    for err, total in (([[0] * 5, [0, 0, 0, 1, 1]], 2), (0, 0)):
        result = judge("every(x > 0)", 1, factors, {"err": err}, exclude=EXCLUDE, reported=reported)
        assert [entry.observed for entry in result.reported.values()] == [total, {"base": 0, "new": total}]
    assert "can decide nothing" in faults(s=stage("count_excluded(x > 0) < 1"))["stages.s.checks.c"]["message"]


def test_no_spread_is_starred_only_where_a_pass_rests_on_it():
    assert starred(judge("lower(x) > 0", [2, 2])) == {"no-spread"}
    result = judge("mean(x) > 0", [2, 2], reported={"low": "lower(x)"})
    assert (codes(result), starred(result)) == ({"no-spread"}, set())
    assert "only_reported" not in result.model_dump_json()


@pytest.mark.parametrize("check, status", [("lower(acc) > 0", 4), ("mean(acc) > 0", 0)])
def test_a_demand_asks_whether_a_pass_rests_on_no_spread(lab, check, status):
    keys = {"reported": {"low": "lower(acc)"}, "milestone": {"from": 0, "to": 1}}
    lab.freeze(text_of(s=stage(check, {"seed": range(2)}, **keys))).put({"r.csv": "seed,acc\n0,2\n1,2\n"})
    lab.gate("check", "s")
    lab.gate("audit", "--milestone", "1", status=status)
    lab.gate("audit", "--milestone", "1", "--allow", "no-spread")


@pytest.mark.parametrize(
    "check, by_margin, first",
    [
        ("mean(x) > 9 or mean(x) > 3", -1, -7),
        ("mean(x) > 1 or mean(x) > 0", 2, 1),
        ("mean(x) > 0 and mean(x) > 1", 1, 2),
        ("not (mean(x) < 9 and mean(x) < 3)", -1, -7),
    ],
)
def test_an_or_shows_its_best_margin_and_an_and_its_worst(check, by_margin, first):
    assert judge(check, [2, 2]).checks["c"].margin == by_margin
    assert judge(check, [2, 2], defaults=FIRST).checks["c"].margin == first


SWEEP = {"seed": range(6), "stress": [0, 1]}
CHANNELS = {
    "a": {"value": "x", "better": "higher", "threshold": 1},
    "b": {"value": "x", "better": "higher", "threshold": 2, "quantile": 0.25},
    "c": {"value": "x", "better": "higher", "threshold": 1},
}
CAPACITY = {
    "stress": "stress",
    "families": {"near": "0..3", "far": "4..5"},
    "tiers": {"all": "finite(x)"},
    "channels": CHANNELS,
}
X = [[2], [2.5], [3], [4], [3], [None]]


def test_a_quantile_channel_and_the_second_bottleneck():
    values = judge(
        "max(capacity.paths) > 0", [[1], [1.5], [2], [3], [3], [3]], SWEEP, capacity=CAPACITY
    ).capacity.values
    assert values["value"]["all"]["near"]["0"] == {"a": 1.875, "b": np.quantile([1, 1.5, 2, 3], 0.25), "c": 1.875}
    assert (values["bottleneck"]["all"]["near"]["1"], values["second_bottleneck"]["all"]["near"]["1"]) == ("b", "a")


@pytest.mark.parametrize(
    "check, is_starred",
    [
        ('every(capacity.audc[family == "near"] > 0)', False),
        ('every((capacity.audc > 0)[family == "far"])', True),
        ("every(capacity.audc > 0)", True),
        ("every(capacity.paths > 0)", False),
    ],
)
def test_dropped_paths_are_starred_only_for_a_family_that_a_check_uses(check, is_starred):
    result = judge(check, X, SWEEP, capacity=CAPACITY)
    assert (codes(result), bool(starred(result))) == ({"paths-dropped"}, is_starred)


def test_an_na_names_its_cause_and_the_support_is_totalled():
    page = markdown(verdict(judge("every(capacity.audc > 0)", X, SWEEP, capacity=CAPACITY)))
    assert "N/A because it has 1 eligible path" in page
    assert "| of families with an estimate | 4 paths |" in page
    untiered = CAPACITY | {"tiers": {}}
    assert "`a` is unknown" in judge("every(capacity.audc > 0)", X, SWEEP, capacity=untiered).checks["c"].unknown
    assert "clean level" in judge("every(capacity.boundary > 0)", 0.1, SWEEP, capacity=CAPACITY).checks["c"].unknown


@pytest.mark.parametrize(
    "names, keys, admitted", [("ab", {}, False), ("ab", {"weakest": 2}, True), ("a", {}, True), ("abc", {}, True)]
)
def test_a_default_weakest_must_not_cover_all_of_several_channels(names, keys, admitted):
    capacity = CAPACITY | keys | {"channels": {name: CHANNELS[name] for name in names}}
    assert (not admission_faults(load(s=stage("every(capacity.audc > 1)", SWEEP, capacity=capacity)))) == admitted


def chance(planned, population):
    return power(planned, population, {}, "simulated", 1_000, lambda: None)


def test_power_scales_the_limit_on_exclusions_with_the_units():
    planned = load(s=stage("mean(x) > 0", {"seed": range(100)}, exclude={"when": "lost", "at_most": 18})).stage("s")
    by_units = chance(planned, from_assumptions(planned, ["x=1,1", "lost=0.1"], 0)).by_units
    assert by_units["100"] > 0.98 and by_units["400"] > 0.98


def test_power_models_an_effect_that_all_units_share():
    def planned(levels):
        return load(s=stage("lower(x) > 0", {"seed": range(40), "rep": levels})).stage("s")

    # The mean of 4 effects with a spread of 2 has a spread of 1, and that of the units is next to nothing.
    four = planned(range(4))
    assert chance(four, from_assumptions(four, ["x=1,0.01,0.01,2"], 0)).power == pytest.approx(0.84, abs=0.04)
    pilot = {"x": Value.exact(1 + np.array([-2, 2, -2, 2]) + 0.1 * normal(1, 40, 4))}
    assert chance(four, from_pilot(four, four, pilot)).power == 1
    other_levels = planned(range(4, 8))
    assert 0.6 < chance(other_levels, from_pilot(other_levels, four, pilot)).power < 0.8


@pytest.mark.parametrize("cell, bound, method", [("true", 0.05**0.1, "clopper-pearson"), ("1.0", 1, "t")])
def test_how_a_metric_was_written_is_kept_for_the_audit(lab, cell, bound, method):
    records = "seed,ok\n" + "".join(f"{seed},{cell}\n" for seed in range(10))
    lab.freeze(text_of(s=stage("lower(ok) > 0.5", {"seed": range(10)}))).put({"r.csv": records})
    check = lab.gate("check", "s")["checks"]["c"]
    assert (check["observed"], check["statistics"][0]["method"]) == (pytest.approx(bound), method)
    assert lab.gate("audit")["ok"]
