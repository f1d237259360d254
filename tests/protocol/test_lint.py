"""Rules that cannot pass are refused, rules that cannot fail are warned of, and no others."""

import pytest
from rules import judge, load, normal, stage

from prereg_gate.protocol import lint

FACTORS = {"data": range(3), "seed": range(5), "rep": range(2)}
X = "x[data == 0]"
SIGN = 'p_value(x, test="sign", side="greater", by=data)'
SWEEP = {"seed": range(4), "stress": [0, 1, 2]}


def linted(checks, factors=FACTORS, **keys):
    protocol = load(s=stage(checks, factors, **keys))
    return [fault.message for fault in lint.impossible(protocol)], [fault.message for fault in lint.warnings(protocol)]


@pytest.mark.parametrize(
    "cannot, can",
    [
        (f'p_value({X}, test="wilcoxon", side="two") < 0.05', f'p_value({X}, test="wilcoxon", side="less") < 0.05'),
        (
            f'p_value({X}, test="permutation", side="two") < 0.0625',
            f'p_value({X}, test="permutation", side="two") <= 0.0625',
        ),
        (f'p_value({X}, test="t", side="two") < 0', f'p_value({X}, test="t", side="two") < 1e-9'),
        (f"any(holm({SIGN}) < 0.09)", f"every(holm({SIGN}) < 0.1)"),
        (f"any(fdr({SIGN}) < 0.03)", f"every(fdr({SIGN}) < 0.04)"),
        ("count(x > 0) >= 31", "count(x > 0) >= 30"),
        ("count(x > 0) == 31", "count(x > 0) == 30"),
        ("any(count(x > 0, by=data) > 10)", "every(count(x > 0, by=data) > 9)"),
        ("count(x > 0) / 30 > 1", "count(x > 0) / 30 >= 1"),
        ("2 * count(x > 0) + 1 > 61", "2 * count(x > 0) + 1 >= 61"),
        ("1 - count(x > 0) < -29", "1 - count(x > 0) <= -29"),
        ("-count(x > 0) > 0", "-count(x > 0) < -29"),
        ("not count(x > 0) <= 30", "not count(x > 0) <= 29"),
        (f"mean({X} > 0) >= 95", f"mean({X} > 0) >= 0.95"),
        (f"lower({X} > 0) > 1", f"upper({X} > 0) > 1"),
        (f"upper({X} > 0) < 0", f"lower({X} > 0) < 0"),
        ("rate_lower(every(x > 0, by=seed)) >= 0.55", "rate_lower(every(x > 0, by=seed)) >= 0.54"),
        ("rate_upper(any(x > 0, by=seed)) <= 0.45", "rate_upper(any(x > 0, by=seed)) <= 0.46"),
        ("any(abs(x) < 0)", "every(abs(x) <= 0.3 - 0.2 - 0.1)"),
        ("every(0.9 <= x <= 0.1)", "every(0.3 <= x <= 0.1 + 0.2)"),
        ("every(x > 1 and x <= 1)", "every(x > 1 or x <= 0)"),
        ("min(x) > 2 and max(x) < 1", "max(x) > 2 and min(x) < 1"),
        ("every(x < 1) and iqm(x) >= 1", "any(x < 1) and iqm(x) > 1"),
        ("min(x) > 1 and min(x) < 1", "min(x) > 1 and min(x) < count(y > 0)"),
        ("max(x) == 1 and max(x) == 2", "max(x) == 1 and max(x) != 2"),
        ("min(x) > 0 and min(x) > 5 and min(x) < 9 and min(x) < 3", "min(x) > 0 and min(x) > 2 and min(x) < 3"),
        (f"lower({X}) > 2 and mean({X}) < 1", f"upper({X}) > 2 and mean({X}) < 1"),
        (f"upper({X}) < 1 and mean({X}) > 2", f"upper({X}, versus=y[data == 0]) < 1 and mean({X}) > 2"),
        (f"mean({X}) > 2 and every(x < 1)", f"mean({X}) > 2 and every(x[data == 1] < 1)"),
        ("count(x > 0) > 30 or count(y > 0) < 0", "count(x > 0) > 30 or count(y > 0) < 1"),
        ("count(x > 0) / 2 < 0", f"1 / (count(x > 0) - 1) > 5 and max(x) < {10**200} * {10**200}"),
    ],
)
def test_what_cannot_pass_and_its_neighbour_that_can(cannot, can):
    assert "cannot pass" in linted(cannot)[0][0]
    assert linted(can) == ([], [])


def test_the_least_p_value_of_many_units():
    many = {"seed": range(14)}
    assert linted('p_value(x, test="permutation", side="less") < 1e-4', many)[0]
    assert not linted('p_value(x, test="permutation", side="less") <= 1e-4', many)[0]
    assert not linted('p_value(x, test="wilcoxon", side="less") <= 1e-4', many)[0]


def test_a_refusal_says_why_and_names_the_other_rule():
    assert "lies between 0 and 30" in linted("count(x > 0) >= 31")[0][0]
    (message,), _ = linted("min(x) > 2", validity={"v": "every(x < 1)"})
    assert "contradicts stages.s." in message


@pytest.mark.parametrize(
    "rule", ["count(x > 0) >= 0", "every(abs(x) > -1)", "count(x > 0) != 31", f"max({SIGN}) <= 5", "max(x) > 0 or true"]
)
def test_what_cannot_fail(rule):
    refusals, (warning,) = linted(rule)
    assert not refusals and "cannot fail" in warning


@pytest.mark.parametrize(
    "threshold, warned",
    [
        ("1.25 * clean", True),
        ("clean + clean / 4", True),
        ("1.25 * (clean + 0.1)", False),
        ("2 / clean", False),
        (0.5, False),
    ],
)
def test_thresholds_that_may_degenerate(threshold, warned):
    capacity = {"stress": "stress", "channels": {"b": {"value": "x", "better": "lower", "threshold": threshold}}}
    refusals, warnings = linted("min(capacity.boundary) >= 2", SWEEP, capacity=capacity)
    assert not refusals and ["degenerates" in warning for warning in warnings] == [True] * warned


def test_capacity_out_of_reach_and_a_tier_that_looks_at_the_outcome():
    capacity = {"stress": "stress", "channels": {"b": {"value": "x", "better": "higher", "threshold": 1}}}
    for name, top in {"boundary": 2, "audc": 2, "soft": 1, "ratio": 2}.items():
        assert linted(f"max(capacity.{name}) > {top}", SWEEP, capacity=capacity)[0]
        assert linted(f"max(capacity.{name}) >= {top}", SWEEP, capacity=capacity) == ([], [])
    for tier, warned in (("x > 0.5", True), ("finite(x) and y > 0", False)):
        warnings = linted("min(capacity.audc) > 1", SWEEP, capacity=capacity | {"tiers": {"t": tier}})[1]
        assert ["flatters" in warning for warning in warnings] == [True] * warned


def test_a_reported_value_without_after_is_warned_of():
    protocol = load(
        pilot=stage("min(x) > 0", reported={"top": "max(x)"}), s=stage("every(x > pilot.top)", {"seed": [9]})
    )
    assert ['after = "pilot"' in fault.remedy for fault in lint.warnings(protocol)] == [True]


def test_lint_stops_a_freeze_and_not_an_evaluation(lab):
    assert judge("count(x > 0) >= 7", normal(6)).verdict == "fail"
    lab.draft(
        'title = "T"\n[stages.s]\nrecords = "r.csv"\nfactors = '
        '{ seed = "0..5" }\nunit = "seed"\nchecks.c = "count(x) >= 7"'
    )
    assert "cannot pass" in lab.text("validate", status=2)
    assert lab.refusal("freeze", status=2) == "invalid-protocol"
