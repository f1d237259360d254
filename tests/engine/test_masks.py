"""Masks, subsets and nested factors: what they leave out is counted, and no unit leaves by them."""

import numpy as np
import pytest
from rules import codes, faults, judge, value
from uneven import design, judged, observed, trials

from prereg_gate import GateError

REPS = {"seed": range(3), "rep": range(2)}
ARMS = {"arm": ["a", "b", "c"], "seed": range(3)}
ITEMS = {"trial": "any", "arm": ["a", "b"]}
GAIN = 'x[arm == "b"] - x[arm == "a"]'


def test_a_condition_that_is_unknown_drops_nothing():
    table, rows = trials([[400, None, 600], [700], [300, 500]])
    assert observed("mean(x[x > 350])", table, rows) is None
    assert observed("mean(x[finite(x) and x > 350])", table, rows) == pytest.approx(np.mean([500, 700, 500]))
    assert observed("x[finite(x), trial > 0]", table, rows) == {"0": {"2": 600}, "1": {"0": None}, "2": {"1": 500}}


@pytest.mark.parametrize(
    "rule",
    [
        "mean(x[x > 0])",
        "min(x[x > 0])",
        "count(x[x > 0] > 0)",
        "mean(x[x > 0][finite(x[x > 0])])",
        "mean(x[abs(x) > 1][rep == 0])",
        "mean(x[abs(x) > 1][rep < 1])",
        "min(mean(x[abs(x) > 1], by=rep))",
        "mean(x[x == min(x, by=seed)] - x[x == max(x, by=seed)])",
    ],
)
def test_a_unit_with_no_cell_left_is_unknown(rule):
    x = [[3, 4], [-1, -2], [5, 6]]
    outcome = judge(f"{rule} != 99", x, REPS).checks["c"]
    assert not outcome.passed and "without a cell" in outcome.unknown


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("mean(x[mean(x, by=seed) > 0]) > 0", "whole units"),
        ("mean(mean(x, by=seed)[mean(x, by=seed) > 0]) > 0", "whole units"),
        ("mean(x[seed != 1]) > 0", "no whole units"),
        ("mean(x[rep > 5]) > 0", "holds for no level"),
    ],
)
def test_brackets_that_would_drop_whole_units_are_refused(rule, words):
    table = design(rule) | {"factors": REPS, "unit": "seed", "replicates": ["rep"]}
    assert words in faults(s=table)["stages.s.checks.c"]["message"]


def test_a_subset_keeps_the_axis():
    x = np.array([[0], [10], [30]]) + np.arange(3)
    assert value('mean(x[arm != "a"] - x[arm == "a"], by=arm)', x, ARMS) == {"b": 10, "c": 30}
    assert value('mean(x, by=arm)[arm in ["c", "a"]]', x, ARMS) == {"a": 1, "c": 31}
    assert value('max(x[arm not in ["c"]][arm == "b"])', x, ARMS) == 12
    check = 'any(lower(x[arm != "a"], by=arm, confidence=0.975) > 0)'
    assert judge(check, x, ARMS).checks["c"].alpha == 0.05


def test_a_metric_is_asked_only_of_the_levels_of_a_subset():
    rows = [{"person": person, "arm": arm, **({} if arm == "a" else {"x": 1})} for person in range(2) for arm in "abc"]
    assert judged(design('min(x[arm != "a"]) > 0', range(2), {"arm": list("abc")}), rows).verdict == "pass"


def test_trimming_is_also_judged_the_other_way():
    x = [[5, 6, -90], [5, 7, None], [6, 6, 6], [5, 6, 7]]
    ok = [[True] * 3, [True] * 3, [True, True, False], [True] * 3]
    table, rows = trials(x, ok=ok)
    trimmed = judged(table | {"checks": {"c": "lower(x[finite(x) and ok and x > 0]) > 0"}}, rows)
    assert (trimmed.verdict, trimmed.without_exclusions) == ("pass", "fail")
    assert "exclusion-decided" in codes(trimmed)
    assert trimmed.rows.left_out == {"by a mask": 3}
    harmless = judged(table | {"checks": {"c": "lower(x[finite(x) and x < 6.5]) > -99"}}, rows)
    assert harmless.without_exclusions == "pass" and not codes(harmless)
    assert judged(table | {"checks": {"c": "lower(x[finite(x) and ok]) > -99"}}, rows).without_exclusions is None


def test_trimming_is_known_under_another_spelling():
    table, rows = trials([[5, -90], [6, 7], [6, 6]])
    assert judged(table | {"checks": {"c": "lower(x[X > 0]) > 0"}}, rows).without_exclusions == "fail"


def test_a_correlation_within_each_unit_pairs_by_level():
    cells = [(0, trial, "a", trial) for trial in range(4)] + [(0, trial, "b", -trial) for trial in range(1, 4)]
    table = design('max(corr(x[arm == "a"], x[arm == "b"], by=person)) < 0', range(1), ITEMS)
    result = judged(table, item_rows(*cells))
    assert (result.checks["c"].observed, result.masks[0].left_out) == (pytest.approx(-1), 1)


def test_an_excluded_unit_is_put_back_although_a_mask_hides_unknown_cells_of_it():
    table, rows = trials([[5, 6], [5, 7], [6, 6], [-90, None]], ok=[[1, 1], [1, 1], [1, 1], [0, 0]])
    table |= {"checks": {"c": "lower(x[finite(x)]) > 0"}, "exclude": {"when": "not ok", "at_most": 1}}
    result = judged(table, rows)
    assert (result.verdict, result.without_exclusions) == ("pass", "fail")
    assert result.rows.left_out == {"of excluded units": 2}


def test_a_metric_that_only_masks_may_exclude():
    exclude = {"when": "mean(ok, by=person) < 0.5", "at_most": 1}
    table, rows = trials([[5, 6], [5, 7], [6, 6]], ok=[[1, 1], [1, 0], [0, 0]])
    assert judged(table | {"checks": {"c": "mean(x[ok]) > 5"}, "exclude": exclude}, rows).excluded == [2]
    assert "stages.s.exclude.when" in faults(s=table | {"checks": {"c": "mean(ok) > 0.5"}, "exclude": exclude})


def item_rows(*cells):
    return [dict(zip(("person", "trial", "arm", "x"), cell, strict=True)) for cell in cells]


def test_cells_pair_by_level_and_one_without_a_partner_is_counted():
    rows = item_rows((0, "k", "a", 1), (0, "m", "a", 50), (0, "k", "b", 3), (1, "z", "b", 9), (1, "z", "a", 5))
    result = judged(design(f"mean({GAIN}) > 4", range(2), ITEMS), rows)
    assert result.checks["c"].observed == 3
    assert [(count.reason, count.cells, count.left_out) for count in result.masks] == [("no partner", 5, 1)]
    assert result.rows.left_out == {"without a partner": 1}
    failing = judged(design(f"every({GAIN} > 3)", range(2), ITEMS), rows).checks["c"].failing
    assert [point.at for point in failing] == [{"person": 0, "trial": "k"}]


def test_a_unit_whose_cells_have_no_partners_gets_no_exact_bound():
    cells = [(person, "k", arm, arm == "b") for person in range(8) for arm in "ab"]
    rows = item_rows(*cells, (8, "k", "a", False), (8, "m", "b", True))
    assert judged(design(f"lower({GAIN}) > 0", range(9), ITEMS), rows).checks["c"].unknown


def test_rows_that_are_only_numbered_are_never_paired():
    rows = [{"person": person, "arm": arm, "x": x} for person in range(2) for arm in "ab" for x in (1, 2)]
    with pytest.raises(GateError, match="no column says which belong together"):
        judged(design(f"mean({GAIN}) > 0", range(2), ITEMS), rows)
    assert "stages.s.numbered" in faults(s=design(f"mean({GAIN}) > 0", range(2), ITEMS, numbered="trial"))
    summarised = 'mean(mean(x[arm == "b"], by=person) - mean(x[arm == "a"], by=person))'
    assert observed(summarised, design(person=range(2), more=ITEMS), rows) == 0


def test_each_unit_needs_a_record_in_each_arm():
    rows = item_rows((0, 1, "a", 1), (0, 1, "b", 3), (1, 1, "b", 9))
    with pytest.raises(GateError, match="Missing: person=1 arm=a") as raised:
        judged(design(person=range(2), more=ITEMS), rows)
    assert raised.value.exit_code == 4


@pytest.mark.parametrize(
    ("trial", "rule", "words"),
    [("01", "mean(x) > 0", "two records"), ("", "mean(x) > 0", "is missing"), ("b", "max(x[trial > 0]) > 0", "number")],
)
def test_a_nested_level_that_cannot_be_used_is_refused(trial, rule, words):
    rows = [{"person": 0, "trial": 1, "x": 1}, {"person": 0, "trial": trial, "x": 2}]
    with pytest.raises(GateError, match=words):
        judged(design(rule, range(1), {"trial": "any"}), rows)


def test_one_huge_unit_among_many_is_refused_before_memory_is_taken():
    table, rows = trials([[1.0] * 3_000, *[[1.0]] * 999])
    with pytest.raises(GateError, match=r"3,999 rows .* would take 3,000,000 cells"):
        judged(table, rows)
    table, rows = trials([[1.0] * 3_000, *[[3.0]] * 9])
    assert observed("mean(x)", table, rows) == pytest.approx(2.8)


def test_a_mask_is_asked_of_each_candidate():
    rows = [
        {"person": person, "lr": lr, "x": x + lr, "broken": person == 2}
        for person in range(3)
        for lr in (1, 2)
        for x in (1, 3, -50)
    ]
    keys = {"select": {"among": ["lr"], "best": "mean(x[x > 0])"}, "exclude": {"when": "broken", "at_most": 1}}
    result = judged(design("mean(x[x > 0]) > 0", range(3), {"lr": [1, 2], "trial": "any"}, **keys), rows)
    assert (result.selected, result.checks["c"].observed, result.without_exclusions) == ({"lr": 2}, 4, "fail")


@pytest.mark.parametrize(
    ("low", "is_flagged", "without_exclusions"),
    [
        ([-90, -80, -70], lambda x: x < 0, "fail"),
        ([-90, -80, -70], lambda x: x < 0 or x == 10, None),  # it also drops cells from the middle
        ([-90, -90, -90], lambda x: x < 0, None),  # a code for no answer
    ],
)
def test_trimming_is_known_by_the_cells_that_it_drops(low, is_flagged, without_exclusions):
    table, rows = trials([[lowest, *range(5 + unit, 25)] for unit, lowest in enumerate(low)])
    rows = [row | {"outlier": is_flagged(row["x"])} for row in rows]
    result = judged(table | {"checks": {"c": "lower(x[not outlier]) > 11"}}, rows)
    assert (result.verdict, result.without_exclusions) == ("pass", without_exclusions)
    assert ("exclusion-decided" in codes(result)) == (without_exclusions == "fail")


@pytest.mark.parametrize("mask", ["not outlier and right", "right, not outlier", "right][not outlier"])
def test_a_flag_that_was_computed_within_each_unit_among_its_right_answers_is_trimming(mask):
    table, rows = trials([[100 * unit + x for x in (-95, -90, *range(20))] for unit in range(4)])
    rows = [row | {"right": row["trial"] != 0, "outlier": row["trial"] == 1} for row in rows]
    result = judged(table | {"checks": {"c": f"mean(x[{mask}]) > 159"}}, rows)
    assert (result.verdict, result.without_exclusions) == ("pass", "fail")


def test_a_mask_that_has_nothing_to_do_with_the_size_of_the_values_is_no_trimming():
    random = np.random.default_rng(0)
    for _ in range(100):
        table, rows = trials(random.normal(size=(4, 5)).tolist())
        rows = [row | {"right": row["trial"] == 0 or random.random() < 0.8} for row in rows]
        assert judged(table | {"checks": {"c": "mean(x[right]) > -9"}}, rows).without_exclusions is None
