"""The bounds of revision 2, against scipy, published values, and their definitions worked out the slow way."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rules import FIRST, codes, faults, first_value, judge, normal, outcome, stage, truth, value
from scipy import optimize, stats

from prereg_gate.stats import bounds, resampling
from prereg_gate.stats.ties import shortened

PAIRS = {"arm": ["a", "b"], "seed": range(40)}
GAIN = 'x[arm == "a"] - x[arm == "b"]'
NINE_OF_TEN = [1] * 9 + [0]
LOW, HIGH = stats.binomtest(9, 10).proportion_ci(0.9)


@pytest.mark.parametrize(
    "rule, expected",
    [
        ("lower(x)", LOW),
        ("upper(x)", HIGH),
        ("lower(x, sides=2, confidence=0.9)", LOW),
        ("lower(x - 0.9)", LOW - 0.9),
        ("lower(100 * x)", 100 * LOW),
        ("lower(1 - x)", 1 - HIGH),
        ("upper(-x / 2)", -LOW / 2),
        ("lower(x ** 2)", LOW),
    ],
)
def test_true_or_false_gets_the_exact_bound_however_it_is_rescaled(rule, expected):
    result = outcome(f"{rule} > -5", NINE_OF_TEN)
    assert result.observed == pytest.approx(expected)
    assert (result.statistics[0].method, result.statistics[0].df) == ("clopper-pearson", None)


def test_units_that_agree_are_true_or_false_only_if_written_so():
    assert value("lower(x)", [1.0] * 10) == 1
    assert value("lower(x, versus=seed / 9)", [1.0] * 10) > 0
    assert truth('p_value(x - 0.9, test="t", side="greater") < 0.05', [1.0] * 10)
    assert first_value("lower(x)", [1.0] * 10) is None
    assert value("lower(x > 0)", [1.0] * 10) == pytest.approx(0.05**0.1)
    assert value("lower(x > 0)", 1.0, {"seed": range(10), "rep": range(3)}) == pytest.approx(0.05**0.1)


def test_each_cell_gets_its_own_method_and_an_exclusion_its_own_n():
    factors = {"arm": ["a", "b"], "seed": range(10)}
    result = outcome("every(lower(x, by=arm) > 0)", [NINE_OF_TEN, [0.5] + [1] * 9], factors)
    assert result.statistics[0].method == "t and clopper-pearson"
    assert result.statistics[0].value == pytest.approx({"a": LOW, "b": 0.95 - 0.05 * stats.t.ppf(0.95, 9)})
    excluding = judge("lower(x) > 0", [*NINE_OF_TEN, 0.5], exclude={"when": "seed == 10", "at_most": 1})
    assert excluding.checks["c"].observed == pytest.approx(LOW)


def score_bound(wins, losses, n, level):
    """Tango's bound from its definition, with the likelihood maximised by search."""

    def score(difference):
        def cost(rate):
            return -stats.multinomial.logpmf(
                [wins, losses, n - wins - losses], n, [rate + difference, rate, 1 - 2 * rate - difference]
            )

        limits = (max(0, -difference), (1 - difference) / 2)
        rate = optimize.minimize_scalar(cost, bounds=limits, options={"xatol": 1e-10}).x
        return (wins - losses - n * difference) / np.sqrt(n * (2 * rate + difference * (1 - difference)))

    return optimize.brentq(
        lambda difference: score(difference) - stats.norm.ppf(level), -0.9, (wins - losses) / n, xtol=1e-8
    )


def test_tangos_bound_is_the_published_one():
    # Agresti, Categorical Data Analysis, table 10.1 of the second edition: 86 and 150 of 1,600 changed their minds.
    # With so many, the score interval is the Wald interval (-0.06, -0.02) that is printed there.
    wins, losses, n = np.array(86.0), np.array(150.0), np.array(1600)
    interval = [bounds.tango_lower(wins, losses, n, 0.975), -bounds.tango_lower(losses, wins, n, 0.975)]
    assert interval == pytest.approx([-0.06, -0.02], abs=0.002)
    # At a difference of 0 the score is McNemar's statistic, so the bound is 0 at that test's level.
    assert bounds.tango_lower(losses, wins, n, stats.norm.cdf(64 / 236**0.5)) == pytest.approx(0, abs=1e-9)


def test_a_paired_difference_is_judged_on_its_operands():
    x = np.array([[1] * 7 + [0] * 2 + [1] * 31, [0] * 7 + [1] * 33])
    expected = score_bound(7, 2, 40, 0.95)
    assert value(f"lower({GAIN})", x, PAIRS) == pytest.approx(expected, abs=1e-6)
    assert value(f"upper({GAIN})", x[::-1], PAIRS) == pytest.approx(-expected, abs=1e-6)
    assert value(f"lower(({GAIN}) * 100 + 5)", x, PAIRS) == pytest.approx(100 * expected + 5, abs=1e-4)
    assert value('lower((x - y)[arm == "a"])', x, PAIRS, y=x[::-1]) == pytest.approx(expected, abs=1e-6)
    one_win_in_counts = [[6] + [5] * 39, [5] * 40]
    result = outcome(f"lower({GAIN}) > 0", one_win_in_counts, PAIRS)
    assert (result.passed, result.statistics[0].method) == (False, "t")


@pytest.mark.parametrize("test", ["t", "sign", "wilcoxon", "permutation"])
def test_differences_that_are_all_zero_give_one_and_no_alarm(test):
    result = judge(f'p_value(x, test="{test}", side="greater") == 1', [0] * 20)
    assert (result.verdict, codes(result)) == ("pass", set())


def test_the_expanded_bootstrap_has_hesterbergs_levels():
    # Hesterberg (2015) adjusts a tail of 0.025 to these for 5, 10, 20, 40 and 80 units.
    n = np.array([5, 10, 20, 40, 80])
    tails = 1 - resampling.expanded_level(stats.t.ppf(0.975, n - 1), n)
    assert tails == pytest.approx([0.0010, 0.0086, 0.0159, 0.0203, 0.0226], abs=1e-4)
    x = normal(10)
    assert value("boot_upper(mean(x), sides=2)", x) == pytest.approx(
        value(f'boot_upper(mean(x), method="percentile", confidence={1 - tails[1]})', x)
    )


def test_bca_is_scipys_on_the_same_draws_also_after_an_exclusion():
    x = np.exp(normal(15))
    drawn = x[np.concatenate(list(resampling.draws(10_000, 15, below=15)))].mean(-1)
    earlier = stats.bootstrap([x], np.mean, n_resamples=2, method="percentile")
    earlier.bootstrap_distribution = drawn
    theirs = stats.bootstrap([x], np.mean, n_resamples=0, bootstrap_result=earlier, confidence_level=0.9)
    reported = {end: f'boot_{end}(mean(x), method="bca")' for end in ("lower", "upper")}
    result = judge("mean(x) > 0", [*x, 99], reported=reported, exclude={"when": "seed == 15", "at_most": 1})
    assert [entry.observed for entry in result.reported.values()] == pytest.approx(list(theirs.confidence_interval))
    assert value('boot_lower(mean(x), method="bca")', [0.7] * 10) == pytest.approx(0.7)


def test_the_jackknife_leaves_out_groups_of_many_units():
    assert np.concatenate(list(resampling.jackknife(2, [5]))).tolist() == [[1, 3, 4], [0, 2, 4]]


def test_a_crossed_bound_is_the_two_way_analysis_of_variance():
    x = normal(8, 1) + normal(1, 5, seed=1) + 0.3 * normal(8, 5, seed=2)
    residual = ((x - x.mean(0) - x.mean(1)[:, None] + x.mean()) ** 2).sum() / 28
    squares = np.array([5 * x.mean(1).var(ddof=1), 8 * x.mean(0).var(ddof=1), -residual])
    df = squares.sum() ** 2 / (squares**2 / [7, 4, 28]).sum()
    expected = x.mean() - stats.t.ppf(0.95, df) * (squares.sum() / 40) ** 0.5
    assert value("lower(x, crossed=rep)", x.T, {"rep": range(5), "seed": range(8)}) == pytest.approx(expected)
    with_ninth = np.vstack([x, np.full(5, 99)])
    exclude = {"when": "seed == 8", "at_most": 1}
    result = judge("lower(x, crossed=rep) > 0", with_ninth, {"seed": range(9), "rep": range(5)}, exclude=exclude)
    (statistic,) = result.checks["c"].statistics
    assert (statistic.value, statistic.df) == pytest.approx((expected, df))
    assert (statistic.n, statistic.crossed, statistic.listed) == (8, "rep", [])
    assert "over 8 units and the levels of rep" in str(result)


def test_a_replicate_with_no_effect_adds_nothing_and_no_spread_is_disclosed():
    factors = {"seed": range(8), "rep": range(3)}
    noise = normal(8, 3, seed=1)
    x = 5 * normal(8, 1) + noise - noise.mean(0)
    assert value("upper(x, crossed=rep)", x, factors) == pytest.approx(value("upper(x)", x, factors))
    result = judge("lower(x, crossed=rep) == 0.7", 0.7, factors)
    assert (result.verdict, codes(result)) == ("pass", {"no-spread"})
    assert "the listed levels of rep" in str(judge("lower(x) > 0", x, factors))


@pytest.mark.parametrize(
    "rule, levels, words",
    [
        ("lower(x, crossed=rep)", 2, "at least 3 levels"),
        ("lower(x, crossed=seed)", 3, "not a replicate"),
        ("lower(x[rep == 0], crossed=rep)", 3, "not a replicate"),
        ("lower(x, versus=y, crossed=rep)", 3, "no `versus=`"),
    ],
)
def test_a_crossed_bound_of_the_wrong_shape_is_refused(rule, levels, words):
    assert (
        words
        in faults(s=stage(f"{rule} > 0", {"seed": range(5), "rep": range(levels)}))["stages.s.checks.c"]["message"]
    )


def test_a_widened_single_stands_for_its_short_decimal():
    decimals = np.concatenate([np.arange(1, 100_000) / 1e5, np.arange(1, 1000) / 10, [-0.7, 3e-4, 0.1234567]])
    assert (shortened(decimals.astype(np.float32).astype(float)) == decimals).all()
    exact = np.concatenate([np.arange(4096) / 4096, [1_700_000_128, 16_777_218, 0.7, 0.69999999, 1e-300]])
    assert (shortened(exact) == exact).all()


def test_single_precision_in_rules():
    x = [float(np.float32(0.8))] * 3
    y = [float(np.float32(0.7))] * 3
    assert truth("every(x - y == 0.1) and lower(y) >= 0.7 and every(y == 0.699999988079071)", x, y=y)
    assert truth("every(x > 0.8)", x) is False
    assert judge("every(x >= 0.7)", y, defaults=FIRST).verdict == "fail"


RULES = [
    "lower(x) >= {}",
    "mean(x) > {}",
    "median(x) >= {}",
    "every(x >= {})",
    "rate_lower(x >= {}) > 0.3",
    'p_value(x - {}, test="t", side="greater") <= 0.05',
    'p_value(x - {}, test="sign", side="greater") <= 0.05',
    'p_value(x - {}, test="permutation", side="greater") <= 0.05',
    "boot_lower(mean(x)) >= {}",
]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    x=st.lists(st.sampled_from([-1, 0, 1, 0.5, 0.9, 0.98]), min_size=1, max_size=3),
    gain=st.sampled_from([0.02, 0.1, 0.5, 1, 2]),
    threshold=st.sampled_from([-0.5, 0, 0.4, 0.9, 1]),
)
def test_better_results_never_turn_a_pass_into_a_fail_unless_the_method_changes(x, gain, threshold):
    checks = {f"c{position}": rule.format(threshold) for position, rule in enumerate(RULES)}
    before = judge(checks, np.resize(x, 10).astype(float))
    after = judge(checks, (np.resize(x, 10) + gain).round(9))
    for name, earlier in before.checks.items():
        later = after.checks[name]
        same_method = [entry.method for entry in earlier.statistics] == [entry.method for entry in later.statistics]
        assert later.passed or not earlier.passed or not same_method, later
