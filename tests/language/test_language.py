"""Operators, ties, unknown values, the shapes that are refused, and what is told of each check."""

import math

import pytest
from rules import faults, judge, load, outcome, rows_of, stage, truth, value

from prereg_gate import GateError, evaluate

ARMS = {"arm": ["base", "ours"], "seed": range(3)}
GRID = {"seed": range(2), "rep": range(2)}


@pytest.mark.parametrize(
    "rule, expected",
    [
        ("x - 1 - 2 * x / 4 + x ** 2 ** -1", 3),
        ("-x ** 2 + +x", -12),
        ("(x - 1) * 2", 6),
        ("abs(-x) + sqrt(x) + log(exp(x))", 10),
        ("(x > 1) + true - false", 2),
        ("x in [1, 4] and x not in (2, 3) and x != 5", True),
        ("1 < x <= 4 < 5", True),
        ("1 < x < 4", False),
        ("not x == 4 or x >= 5", False),
    ],
)
def test_operators(rule, expected):
    assert value(rule, [4]) == {"0": pytest.approx(expected)}


def test_names():
    top = {"parameters": {"bar": {"low": 2}, "kept": [1, 3]}, "derived": {"twice": "2 * x", "y": 'field("y") + 1'}}
    more = {"y": 5, "eval": {"loss": 7}, "val acc.": 9, "µ": 11}
    expected = {"twice + bar.low": 8, "y": 6, "eval.loss": 7, 'field("val acc.")': 9, "µ": 11, "x in kept": True}
    result = judge("max(x) > 0", [3], more=more, top=top, reported={rule: rule for rule in expected})
    assert {rule: entry.observed["0"] for rule, entry in result.reported.items()} == expected


def test_axes_line_up_by_name_and_are_reported_in_the_order_of_the_factors():
    x = [[1, 2, 3], [2, 4, 9]]
    assert value('x[arm == "ours"] - x[arm == "base"]', x, ARMS) == {"0": 1, "1": 2, "2": 6}
    assert value("seed + mean(x, by=arm)", x, ARMS) == {
        "base": {"0": 2, "1": 3, "2": 4},
        "ours": {"0": 5, "1": 6, "2": 7},
    }
    assert list(value("sum(x, by=(seed, arm))", x, ARMS)) == ["base", "ours"]
    assert value('x[arm == "ours", seed == 2.0]', x, ARMS) == value('x[seed == 2 and arm == "ours"]', x, ARMS) == 9
    assert value('sum(x * (arm != "base"))', x, ARMS) == 15


def test_text():
    assert list(value('y == "ok"', [0] * 4, y=["ok", "bad", None, 3]).values()) == [True, False, None, False]
    assert list(value('y in ["a", "b"]', [0] * 3, y=["a", "b", "c"]).values()) == [True, True, False]
    assert list(value("y != z", [0] * 3, y=["a", "a", 1], z=["a", "b", 2]).values()) == [False, True, True]


def test_quoted_text_meets_the_number_or_truth_value_that_it_spells():
    assert truth('every(y != "500")', [0, 0], y=[200, 500]) is False
    assert truth('every("True" != y)', [0, 0], y=[False, True]) is False
    assert truth('every(y != "1.10")', [0, 0], y=["1.1", 2]) is True


@pytest.mark.parametrize(
    "left, x, right",
    [
        ("x - 0.2", 0.3, 0.1),
        ("x + 0.2", 0.1, 0.3),
        ("x - 7000.3", 7000.4, 0.1),
        ("(x - 7000.3) * 3", 7000.4, 0.3),
        ("3 * (x - 7000.3)", 7000.4, 0.3),
        ("(x - 7000.3) / 2", 7000.4, 0.05),
        ("1 / (x - 7000.3)", 7000.4, 10),
        ("(x - 7000.3) ** 2", 7000.4, 0.01),
        ("sqrt(x - 7000.3)", 7000.34, 0.2),
        ("abs(-(x - 7000.3))", 7000.4, 0.1),
        ("exp(x - 7000.3)", 7000.4, math.exp(0.1)),
        ("log(x - 7000.3)", 7000.4, math.log(0.1)),
        ("log((x - 0.2) * 10)", 0.3, 0),
        ("x * 3", 1.1e-30, 3.3e-30),
        ("x - 0.2 - 0.1", 0.3, 0),
    ],
)
def test_sides_that_are_equal_on_paper(left, x, right):
    signs = {">=": True, "<=": True, "==": True, ">": False, "<": False, "!=": False}
    checks = {sign: f"every({left} {sign} {right})" for sign in signs}
    step = abs(right or 1) * 1e-7
    checks |= {"above": f"every({left} >= {right + step})", "below": f"every({left} <= {right - step})"}
    actual = {name: entry.passed for name, entry in judge(checks, [x]).checks.items()}
    assert actual == signs | {"above": False, "below": False}


@pytest.mark.parametrize("summary", ["mean", "median", "iqm", "lower", "upper"])
def test_summaries_keep_ties(summary):
    assert truth(f"{summary}(x) == 0.7", [0.7] * 3_001)
    assert truth(f"{summary}(x - 7000.3) == 0.1", [7000.4] * 6)


def test_a_bootstrap_keeps_ties_where_its_estimate_cancels():
    x = [7000.4] * 2 + [7000.2] * 2 + [7000.3] * 6
    assert outcome('boot_lower(mean(x) - 7000.3, method="percentile") >= -0.03', x).margin == 0


@pytest.mark.parametrize(
    "rule, x",
    [
        ("every(x >= 1)", [1 - 1e-13]),
        ("every(x <= 0)", [1e-300]),
        ("mean(x) >= 0.5", [1e20, -1e20, 0.1]),
        ("median(x) >= 0.5", [1e20, 0.4999, 0.1]),
        ("iqm(x) >= 0.5", [1e20, 0.4999, 0.4999, 0.1]),
        ("min(x) >= 0.5", [1e20, 0.4999]),
        ("boot_lower(mean(x)) >= 0", [1e20] + [-1] * 11),
    ],
)
def test_a_huge_value_widens_no_tie(rule, x):
    assert truth(rule, x) is False


def test_a_pair_that_diverged_in_both_arms_does_not_hide_the_others():
    actual = outcome('upper(x[arm == "ours"] - x[arm == "base"]) <= 0.1', [[3e38, 1, 1], [3e38, 6, 8]], ARMS)
    assert not actual.passed and actual.statistics[0].estimate == 4


@pytest.mark.parametrize(
    "rule",
    [
        *(f"{name}(x)" for name in ("sum", "min", "max", "iqm", "mean", "median", "sd", "lower", "upper")),
        *(f"{name}(x > 0)" for name in ("every", "any", "count", "rate_lower", "rate_upper")),
        *(f'p_value(x, test="{test}", side="two")' for test in ("t", "sign", "wilcoxon", "permutation")),
        *(f"max({part})" for part in ("x * 0", "x ** 0", "1 ** x", "x - x", "not x > 0", "x != 1", "x not in [1]")),
        'rate_lower(x > 0, method="wilson")',
        "boot_lower(median(x))",
        "lower(seed, versus=x)",
    ],
)
def test_one_unknown_value_spreads(rule):
    assert value(rule, [*range(-3, 8), 8]) is not None
    assert value(rule, [*range(-3, 8), None]) is None


@pytest.mark.parametrize("part", ["1 / x", "x / x", "log(x)", "sqrt(x - 1)", "exp(x + 1000)", "(x - 1) ** 0.5"])
def test_arithmetic_without_an_answer_is_unknown(part):
    assert truth(f"every({part} != 7)", [0]) is None


def test_three_valued_logic():
    x = [1, 1, 1, 0, 0, 0, None, None, None]
    y = [1, 0, None] * 3
    assert list(value("x and y", x, y=y).values()) == [True, False, None, False, False, False, None, False, None]
    assert list(value("x or y", x, y=y).values()) == [True, True, True, True, False, None, True, None, None]
    assert list(value("finite(x)", [1, math.inf, math.nan, "NA"]).values()) == [True, False, False, False]


@pytest.mark.parametrize(
    "rule, passed, observed, operator, threshold, margin, failing",
    [
        ("mean(x) >= 3", True, 4, ">=", 3, 1, []),
        ("mean(x) >= 5", False, 4, ">=", 5, -1, [1, 0]),
        ("mean(x) < 3", False, 4, "<", 3, -1, [2, 0]),
        ("5 <= mean(x)", False, 5, "<=", 4, -1, []),
        ("not mean(x) > 3", False, 4, "<=", 3, -1, [2]),
        ("every(x >= 0)", True, 1, ">=", 0, 1, []),
        ("every(x > 3)", False, 1, ">", 3, -2, [1, 0]),
        ("every(x <= seed + 3)", False, 8, "<=", 5, -3, [2]),
        ("every(0 <= x <= 8.5)", True, 8, "<=", 8.5, 0.5, []),
        ("every(2 <= x <= 6)", False, 8, "<=", 6, -2, [2, 1]),
        ("3.5 < mean(x) < 9", True, 4, ">", 3.5, 0.5, []),
        ("not 0 < mean(x) < 5", False, 4, ">=", 5, -1, [1, 0]),
        ("any(x > 5)", True, 8, ">", 5, 3, []),
        ("any(x > 9)", False, 8, ">", 9, -1, [1, 0, 2]),
        ("not any(x > 5)", False, 8, "<=", 5, -3, [2]),
        ("not every(x > 2)", True, 1, "<=", 2, 1, []),
        ("count(x > 2) >= 3", False, 2, ">=", 3, -1, [1]),
        ("count(x > 2) <= 1", False, 2, "<=", 1, -1, [2, 0]),
        ("min(x) > 0 and max(x) < 5", False, 8, "<", 5, -3, [2]),
        ("min(x) > 2 or max(x) < 9", True, 8, "<", 9, 1, []),
        ("every(x > 0 and x < 5)", False, 8, "<", 5, -3, [2]),
        ("any(x < 0 or x > 5)", True, 8, ">", 5, 3, []),
        ("every(x < 2 or x > 5)", False, False, None, None, None, [0]),
        ("any(x > 5 and x < 2)", False, False, None, None, None, [0, 1, 2]),
        ("every(x != 1)", False, 1, "!=", 1, None, [1]),
        ("max(x) == 7", False, 8, "==", 7, None, []),
        ("every(x in [3, 8])", False, False, None, None, None, [1]),
    ],
)
def test_what_is_told_of_a_check(rule, passed, observed, operator, threshold, margin, failing):
    actual = outcome(rule, [3, 1, 8])
    fields = (actual.passed, actual.observed, actual.operator, actual.threshold, actual.margin)
    assert fields == (passed, observed, operator, threshold, margin)
    assert [point.at["seed"] for point in actual.failing] == failing and actual.failing_count == len(failing)


def test_mixed_quantifiers_name_the_unit_and_show_no_flattering_margin():
    actual = outcome("every(any(x > 5, by=seed))", [[9, 1], [2, 3]], GRID)
    assert (actual.passed, actual.margin, [point.at for point in actual.failing]) == (False, None, [{"seed": 1}])


def test_unit_means_and_the_cap_on_failing_records():
    assert outcome("lower(x) > 0", [[1, 2], [3, 5]], GRID).unit_means == {"0": 1.5, "1": 4}
    actual = outcome("every(x > 2000)", range(1_001))
    assert (len(actual.failing), actual.failing_count, actual.unit_means) == (50, 1_001, None)


def test_an_unknown_check_names_only_the_records_that_it_uses():
    actual = outcome('mean(x[arm == "ours"]) > 0', [[None] * 3, [1, None, 2]], ARMS)
    assert (actual.passed, actual.observed, actual.margin) == (False, None, None)
    assert [point.at for point in actual.failing] == [{"seed": 1}] and "`x[" in actual.unknown


@pytest.mark.parametrize(
    "rule, needed",
    [
        ('mean(x[arm == "ours"]) > 0', False),
        ('mean((x - x[arm == "base"])[arm == "ours"]) > 0', True),
        ('mean((x / max(x))[arm == "ours"]) > 0', True),
        ('max(holm(x)[arm == "ours"]) > 0', True),
    ],
)
def test_a_record_must_hold_a_metric_just_where_a_rule_looks(rule, needed):
    protocol = load(s=stage(rule, ARMS))
    rows = rows_of(ARMS, x=0.5)
    del rows[0]["x"]
    if needed:
        with pytest.raises(GateError, match="`x` is missing"):
            evaluate(protocol, "s", rows)
    else:
        assert evaluate(protocol, "s", rows).verdict == "pass"


OURS = 'x[arm == "ours"]'


@pytest.mark.parametrize(
    "rule, words",
    [
        ("x >= 0.9", "`every(x >= 0.9)` to demand it of each, or `mean(x) >= 0.9`"),
        ("max(x)", "true or false is needed"),
        ("max(seed) > 1", "uses no metric"),
        ("mean(x) > 0", "still has the axis `arm`"),
        ("lower(x) > 0", "still has the axis `arm`"),
        ("max(lower(x, by=(arm, seed))) > 0", "works across units"),
        ("lower(max(x)) > 0", "works across units"),
        (f'lower(every({OURS} > 0, by=seed), method="t") > 0', "rate_lower"),
        ('p_value(any(x > 0, by=seed), test="t", side="two") < 1', "rate_lower"),
        (f"rate_lower({OURS} > 0) > 0", "there are replicates"),
        (f"boot_lower(mean({OURS})) > 0", "under 10 units"),
        ("boot_lower(x) > 0", "takes a summary"),
        ("boot_lower(boot_lower(max(x))) > 0", "10 units"),
        ("boot_lower(max(x[seed == 0])) > 0", "pick one unit"),
        (f"lower({OURS}, confidence=95) > 0", "confidence=0.95"),
        (f"lower({OURS}, confidence=0.5) > 0", "over 0.5"),
        (f"lower({OURS}, confidence=0.9999999999999999, sides=2) > 0", "under 1"),
        (f"lower({OURS}, sides=3) > 0", "1 or 2"),
        (f"lower({OURS}, sides=true) > 0", "1 or 2"),
        (f"lower({OURS}, confidence=x) > 0", "plain number"),
        (f"lower({OURS}, confidense=0.9) > 0", "Did you mean `confidence`"),
        (f'p_value({OURS}, test="t") < 1', "`side=`"),
        ("max(sd(x, by=(arm, seed, rep))) > 0", "at least 2 values"),
        ("max(x, by=sead) > 0", "Did you mean `seed`"),
        ("max(x, by=arm, by=seed) > 0", "twice"),
        ("max(x, 0) > 0", "one value"),
        ("maxx(x) > 0", "Did you mean `max`"),
        ('max(x[arm == "our"]) > 0', "Did you mean `ours`"),
        ('every(x > 0 or arm != "our")', "not a level"),
        ("max(x[arm == ours]) > 0", 'write `"ours"`'),
        ("max(x[1]) > 0", "pick levels of a factor"),
        ("max(x[rep == 0][x > 0]) > 0", "whole units"),
        ("max(x[seed == 0.5]) > 0", "not a level"),
        ("max(x[rep == 0, task == 0]) > 0", "no axis `task`"),
        ("max(x + arm) > 0", "is text"),
        ('max(x) == "1"', "text with a number"),
        ("every(x in [])", "not empty"),
        ("max(x) > 1e999", "finite"),
        ("max(x) > None", "not a number"),
        ("max(x) > 0 # or more", "comment"),
        ("max(x) >", "not a complete expression"),
        ("max(field(x)) > 0", "key or a column"),
        *((rule, "not part of") for rule in ("max(x % 2) > 0", "max(~x) > 0", "max(x) is 1", "x if x else x", "f().x")),
    ],
)
def test_a_rule_of_the_wrong_shape_is_refused_with_a_way_forward(rule, words):
    fault = faults(s=stage(rule, {**ARMS, "rep": range(2)}))["stages.s.checks.c"]
    assert words in f"{fault['message']} {fault['remedy']}"


def test_the_least_numbers_of_units():
    for rule, least in (("lower(x) > 0", 2), ("boot_lower(mean(x)) > 0", 10), ('lower(x > 0, method="t") > 0', 30)):
        assert faults(s=stage(rule, {"seed": range(least - 1)}))
        assert load(s=stage(rule, {"seed": range(least)})).stages
    nested = faults(s=stage("boot_lower(boot_lower(mean(x))) > 0", {"seed": range(10)}))
    assert "another bootstrap" in nested["stages.s.checks.c"]["message"]


def test_a_metric_cannot_be_both_text_and_a_number():
    assert "also used as a number" in faults(s=stage('every(x > 0 and x != "yes")'))["stages.s"]["message"]


def test_derived_names_count_towards_the_limits_each_time():
    def protocol(rule, **derived):
        return {"s": stage(rule, derived=derived)}

    assert load(**protocol("min(d) > 0", d="x".ljust(9_991))).stages
    assert "10,000" in faults(**protocol("min(d) > 0", d="x".ljust(9_992)))["stages.s.checks.c"]["message"]
    deep = "abs(" * 30 + "x" + ")" * 30
    assert load(**protocol("min(d) > 0", d=deep)).stages
    twice = faults(**protocol({"first": "min(d) > 0", "second": f"min({deep.replace('x', 'd')}) > 0"}, d=deep))
    assert "50 deep" in twice["stages.s.checks.second"]["message"]
