"""A check's chance of a false pass follows from its shape, and a draft must not add up more than it accepts."""

import re

import pytest
from rules import faults, judge, load, normal, stage, value
from scipy import stats

from prereg_gate.protocol.admission import admission_faults, cheat_faults

TASKS = {"task": range(10), "seed": range(10)}
DERIVED = {
    "low": "lower(x, by=task)",
    "a": "lower(x[task == 0])",
    "b": "lower(x[task == 1], confidence=0.99)",
    "top": "upper(x[task == 2])",
    "ps": 'p_value(x, test="t", side="greater", by=task)',
    "p": "ps[task == 0]",
    "q": "ps[task == 1]",
}


def draft(rule, **keys):
    return load(s=stage(rule, TASKS, derived=DERIVED, **keys))


@pytest.mark.parametrize(
    "rule, alpha",
    [
        ("a > 0", 0.05),
        ("0 >= top", 0.05),
        ("a < 0", None),
        ("not a <= 0", 0.05),
        ("every(x > 0)", None),
        ("lower(x[task == 0], sides=2) > 0 or upper(x[task == 0], sides=2) < 0", 0.05),
        ("a > 0 and b > 0", 0.05),
        ("b > 0 and max(x) > 0", 0.01),
        ("a > 0 or b > 0", 0.06),
        ("a > 0 or max(x) > 0", None),
        ("not (a <= 0 and b <= 0)", 0.06),
        ("not (top < 0 < a)", None),
        ("a > 0 > top", 0.05),
        ("every(low > 0)", 0.05),
        ("any(low > 0)", 0.5),
        ("any(low > 0) == true", 0.5),
        ("not every(low <= 0)", 0.5),
        ("any(a > 0 and x > 0)", 0.05),
        ("(low > 0)[task == 1]", 0.05),
        ("count(low > 0) >= 3", 0.4),
        ("count(low > 0) > 3", 0.35),
        ("count(low > 0) == 10", 0.05),
        ("count(low > 0) != 0", 0.5),
        ("count(low <= 0) <= 7", 0.4),
        ("count(low > 0) <= 3", None),
        ("count(low > 0) / 10 >= 0.3", 0.4),
        ("mean(low > 0) >= 0.3", 0.4),
        ("sum(low > 0) >= 3", 0.4),
        ("(a > 0) + (b > 0) >= 1", 0.06),
        ("(a > 0) + (b > 0) >= 2", 0.05),
        ("max(low) > 0", 0.5),
        ("min(low) > 0", 0.05),
        ("-max(low) < 0", 0.5),
        ("exp(max(low)) > 1", 0.5),
        ("max(low - mean(y, by=task)) > 0", 0.5),
        ("a > top", 0.05),
        ("a - 2 * top > 0", 0.05),
        ("a + top > 0", None),
        ("a * max(x) > 0", None),
        ("p <= 0.1", 0.1),
        ("p > 0.05", None),
        ("p < max(x)", None),
        ("min(ps) <= 0.01", 0.1),
        ("max(ps) <= 0.01", 0.01),
        ("any(10 * ps <= 0.05)", 0.05),
        ("any(ps <= 0.05 / 10)", 0.05),
        ("any(ps <= 0.5)", 1),
        ("any(holm(ps) <= 0.05)", 0.05),
        ("count(holm(ps) <= 0.05) >= 3", 0.05),
        ("holm(ps)[task == 0] <= 0.05 or holm(ps)[task == 1] <= 0.05", 0.05),
        ("min(holm([p, q])) <= 0.05", 0.05),
        ("any(holm([p, max(x)]) <= 0.05)", None),
        ("any(fdr([p, q]) <= 0.05)", 0.05),
        ("count(fdr(ps) <= 0.05) >= 3", 0.4),
    ],
)
def test_alpha_follows_from_the_shape(rule, alpha):
    assert draft(rule).stage("s").rules.alphas == {"c": alpha}


@pytest.mark.parametrize("claim", ["any({} > 0)", "count({} > 0) >= 3", "count({} > 0) >= 8", "max({}) > 0"])
def test_both_remedies_of_a_refusal_work_when_typed(claim):
    protocol = draft(claim.format("low"))
    (fault,) = admission_faults(protocol)
    assert not cheat_faults(protocol)
    confidence = re.search(r"confidence=[\d.]+", fault.remedy)[0]
    assert not admission_faults(draft(claim.format(f"lower(x, by=task, {confidence})")))
    alpha = float(re.search(r"alpha = ([\d.]+)", fault.remedy)[1])
    assert not admission_faults(draft(claim.format("low"), alpha=alpha))
    assert admission_faults(draft(claim.format("low"), alpha=0.99 * alpha))


def test_one_lax_part_is_admitted_and_a_raised_alpha_is_shown():
    assert not admission_faults(draft("p <= 0.1 and a > 0"))
    assert "0.025" in admission_faults(draft("p <= 0.05 or q <= 0.05"))[0].remedy
    result = judge("any(low > 0)", normal(10, 10), TASKS, derived=DERIVED, alpha=0.5)
    assert (result.checks["c"].alpha, result.accepted_alpha) == (0.5, 0.5)
    assert "accepts a chance of 0.5" in str(result)


@pytest.mark.parametrize(
    "rule, admitted",
    [
        ("boot_upper(max(x)) < 1", False),
        ("boot_lower(min(x) + 1, method='bca') > 1", False),
        ("boot_lower(max(mean(x, by=task))) > 1", False),
        ("boot_upper(sd(x[task == 0])) < 1", False),
        ("boot_upper(sd(x, by=task)[task == 0]) < 1", False),
        ("boot_upper(sd(x[task == 0]), method='bca') < 1", True),
        ("boot_lower(mean(x[task == 0]) / sd(x[task == 0])) > 1", True),
        ("boot_lower(mean(max(x, by=seed))) > 1", True),
        ("min(boot_lower(mean(x, by=task))) > 1", True),
    ],
)
def test_bootstraps_that_admission_refuses(rule, admitted):
    assert (not admission_faults(draft(rule))) == admitted


def test_a_list_of_p_values_is_one_family():
    x = normal(10, mean=0.8)
    p = [stats.ttest_1samp(x, 0).pvalue, stats.ttest_1samp(x, 0.5).pvalue]
    items = ['p_value(x, test="t", side="two")', 'p_value(x - 0.5, test="t", side="two")']
    assert value(f"holm([{', '.join(items)}])", x) == pytest.approx(dict(zip(items, [2 * p[0], p[1]], strict=True)))
    assert list(value(f"fdr([{', '.join(items)}])", x).values()) == pytest.approx(stats.false_discovery_control(p))
    for rule, words in (("any(holm([]) < 1)", "empty"), ("any(holm([p, ps]) < 1)", "same axes")):
        assert words in faults(s=stage(rule, TASKS, derived=DERIVED))["stages.s.checks.c"]["message"]


def test_a_default_that_does_not_exist_is_refused():
    refused = faults(s=stage(defaults={"mean_metod": "t", "single_precision": "long"}))
    assert "Did you mean `mean_method`" in refused["stages.s.defaults.mean_metod"]["remedy"]
    assert '"short" or "exact"' in refused["stages.s.defaults.single_precision"]["message"]
