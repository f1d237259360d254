"""Each summary against scipy, a published value or a count by hand, and each claimed error rate by simulation."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from rules import FIRST, by_row, codes, first_value, judge, load, normal, outcome, stage, truth, value
from scipy import stats

from prereg_gate.language.context import EvalContext
from prereg_gate.language.values import Value
from prereg_gate.stats import resampling

SIDES = {"greater": "greater", "less": "less", "two": "two-sided"}
CLUSTERED = {"seed": range(7), "rep": range(4)}
ARMS = {"arm": ["a", "b"], "seed": range(12)}


@pytest.mark.parametrize("n", [2, 3, 4, 7, 10])
def test_summaries_of_values(n):
    x = normal(n, seed=n)
    expected = {
        "mean": x.mean(),
        "median": np.median(x),
        "sd": x.std(ddof=1),
        "iqm": stats.trim_mean(x, 0.25),
        "sum": x.sum(),
        "min": x.min(),
        "max": x.max(),
    }
    assert {name: value(f"{name}(x)", x) for name in expected} == pytest.approx(expected, rel=1e-12)


def test_which_summaries_average_the_replicates_first():
    x = normal(7, 4)
    means = x.mean(1)
    expected = {
        "median(x)": np.median(means),
        "sd(x)": means.std(ddof=1),
        "iqm(x)": stats.trim_mean(x.ravel(), 0.25),
        "count(x > 0)": (x > 0).sum(),
        "max(sd(x, by=seed))": x.std(1, ddof=1).max(),
        "min(median(x, by=seed))": np.median(x, 1).min(),
        "min(mean(x, by=rep))": x.mean(0).min(),
        "mean(x[seed == 2])": means[2],
        "lower(x)": stats.ttest_1samp(means, 0, alternative="greater").confidence_interval().low,
        'p_value(x, test="t", side="two")': stats.ttest_1samp(means, 0).pvalue,
    }
    assert {rule: value(rule, x, CLUSTERED) for rule in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_spread_neither_overflows_nor_vanishes(size):
    assert value("sd(x)", [size, 2 * size, 3 * size]) == pytest.approx(size, rel=1e-12, abs=0)


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
def test_t_and_welch_bounds(confidence):
    x = normal(2, 12) * [[1], [3]]
    a = 'x[arm == "a"]'
    b = 'x[arm == "b"]'
    for name, side, end in (("lower", "greater", 0), ("upper", "less", 1)):
        for sides, alternative in ((1, side), (2, "two-sided")):
            paired = stats.ttest_rel(*x, alternative=alternative).confidence_interval(confidence)[end]
            welch = stats.ttest_ind(*x, equal_var=False, alternative=alternative).confidence_interval(confidence)[end]
            options = f"confidence={confidence}, sides={sides}"
            assert value(f"{name}({a} - {b}, {options})", x, ARMS) == pytest.approx(paired, rel=1e-8)
            assert value(f"{name}({a}, versus={b}, {options})", x, ARMS) == pytest.approx(welch, rel=1e-8)


def test_a_bound_says_what_it_was_made_of():
    (actual,) = judge("lower(x) > 0", [1, 2, 3, 4, 5, 9], confidence=0.99).checks["c"].statistics
    assert (actual.method, actual.n, actual.df, actual.sides, actual.confidence, actual.estimate) == (
        "t",
        6,
        5,
        1,
        0.99,
        4,
    )
    assert actual.critical == pytest.approx(3.365, abs=1e-3)  # any table of Student's t
    assert actual.value == pytest.approx(4 - actual.critical * actual.standard_error)


def test_equal_means_give_that_value_and_are_disclosed():
    for rule in ("lower(x)", "upper(x)", "boot_lower(mean(x))", "lower(2 * x, versus=x)"):
        result = judge(f"{rule} == 0.7", [0.7] * 30)
        assert result.verdict == "pass" and codes(result) == {"no-spread"}, rule
    assert codes(judge('p_value(x, test="t", side="two") < 0.05', [0.7] * 5)) == {"no-spread"}
    assert truth('p_value(x - 0.7, test="t", side="greater", if_all_zero="unknown") < 0.05', [0.7] * 6) is None


@pytest.mark.parametrize(
    "rule",
    [
        "lower(x)",
        "upper(x)",
        "lower(1 - x)",
        "lower(100 * x)",
        "lower((x > 0) * 1)",
        "lower(mean(x, by=seed))",
        "lower(seed / 7, versus=x)",
        'p_value(x - 0.5, test="t", side="two")',
    ],
)
def test_students_t_on_true_or_false_needs_thirty_units(rule):
    assert "true or false" in judge(f"{rule} > 0", [0] + [1] * 28, defaults=FIRST).checks["c"].unknown
    assert first_value(rule, [0] + [1] * 29) is not None
    assert ">" in rule or first_value(rule, [0.5] + [1] * 28) is not None


def test_true_or_false_is_judged_for_each_unit_and_arm():
    x = normal(7, 4) > 0
    assert first_value("lower(x)", x, CLUSTERED) is not None
    assert first_value("lower(max(x, by=seed))", x, CLUSTERED) is None
    assert first_value("lower(max(x, by=seed))", [1, 0.2, 0.3, 0.4], CLUSTERED) == 1
    mixed = [[0, 1] * 6, [0.5, 1] * 6]
    assert [entry is None for entry in first_value("lower(x, by=arm)", mixed, ARMS).values()] == [True, False]
    assert first_value('lower((1 - x)[arm == "a"])', mixed, ARMS) is None
    assert first_value('lower((1 - x)[arm == "b"])', mixed, ARMS) is not None


@pytest.mark.parametrize("method, theirs", [("clopper-pearson", "exact"), ("wilson", "wilson")])
@pytest.mark.parametrize("n", [1, 12])
def test_rate_bounds(method, theirs, n):
    x = np.tri(n + 1, n, -1)
    for name, side, end in (("rate_lower", "greater", 0), ("rate_upper", "less", 1)):
        for sides, alternative in ((1, side), (2, "two-sided")):
            tests = (stats.binomtest(k, n, alternative=alternative) for k in range(n + 1))
            expected = [test.proportion_ci(0.9, theirs)[end] for test in tests]
            actual = by_row(f'{name}(x, by=row, method="{method}", confidence=0.9, sides={sides})', x)
            assert actual == pytest.approx(expected, abs=1e-9)


def sample(n, kind):
    x = normal(n, mean=0.3, seed=n)
    if "ties" in kind:
        x[1] = -x[0]
        x[3] = x[2]
    if "zeros" in kind:
        x[-2:] = 0
    return x


def exact_wilcoxon(x):
    """Over all signs of the midranks, with zeros left out."""
    x = x[x != 0]
    ranks = stats.rankdata(abs(x))
    sums = np.array(list(product((0, 1), repeat=len(x)))) @ ranks
    seen = ranks[x > 0].sum()
    greater = (sums >= seen).mean()
    less = (sums <= seen).mean()
    return {"greater": greater, "less": less, "two": min(1, 2 * min(greater, less))}


@pytest.mark.parametrize("kind", ["plain", "ties", "zeros", "ties and zeros"])
@pytest.mark.parametrize("n", [6, 13, 14, 50, 51])
def test_wilcoxon(n, kind):
    x = sample(n, kind)
    method = "exact" if kind == "plain" and n <= 50 else "asymptotic"
    for side, alternative in SIDES.items():
        theirs = exact_wilcoxon(x)[side] if n < 14 else stats.wilcoxon(x, alternative=alternative, method=method).pvalue
        assert value(f'p_value(x, test="wilcoxon", side="{side}")', x) == pytest.approx(theirs, rel=1e-9)


def test_wilcoxon_chooses_its_method_for_each_group_and_sees_ties_on_paper():
    x = [sample(20, "plain"), sample(20, "ties"), np.zeros(20)]
    actual = by_row('p_value(x, test="wilcoxon", side="two", by=row, if_all_zero="unknown")', x)
    assert actual[:2] == pytest.approx([stats.wilcoxon(entry).pvalue for entry in x[:2]]) and np.isnan(actual[2])
    on_paper = exact_wilcoxon(np.array([1, -1, 2, -2, 3, 0, 4]))["greater"]
    assert value('p_value(x - 0.3, test="wilcoxon", side="greater")', [0.4, 0.2, 0.5, 0.1, 0.6, 0.3, 0.7]) == on_paper


@pytest.mark.parametrize("side", SIDES)
def test_t_sign_and_permutation_tests(side):
    x = sample(11, "ties and zeros")
    alternative = SIDES[side]
    expected = {
        "t": stats.ttest_1samp(x, 0, alternative=alternative),
        "sign": stats.binomtest(int((x > 0).sum()), 9, alternative=alternative),
        "permutation": stats.permutation_test((x,), np.mean, permutation_type="samples", alternative=alternative),
    }
    for test, theirs in expected.items():
        assert value(f'p_value(x, test="{test}", side="{side}")', x) == pytest.approx(theirs.pvalue, rel=1e-9), test
    assert value(f'p_value(x, test="sign", side="{side}")', [0, 0, 0]) == 1


def test_a_permutation_test_is_exact_to_thirteen_units_and_then_drawn():
    rule = 'p_value(x, test="permutation", side="greater")'
    x = sample(15, "plain")
    exact = (np.array(list(product((-1, 1), repeat=15))) @ x >= x.sum() - 1e-12).mean()
    assert value(rule, x) == pytest.approx(exact, abs=0.015)
    assert value(rule, np.arange(1, 14)) == 2**-13
    assert value(rule, np.arange(1, 41)) == 1 / 10_000


def test_holm_and_fdr():
    p = [0.04, 0.01, 0.6, 0.03, 0.005, 0.7]
    assert list(value("holm(x)", p).values()) == pytest.approx([0.12, 0.05, 1, 0.12, 0.03, 1])
    assert list(value("fdr(x)", p).values()) == pytest.approx([0.06, 0.03, 0.7, 0.06, 0.03, 0.7])
    square = value("holm(x)", [[0.04, 0.01], [0.2, 0.02]], {"arm": ["a", "b"], "seed": range(2)})
    assert square == {"a": {"0": 0.08, "1": 0.04}, "b": {"0": 0.2, "1": 0.06}}
    assert value("fdr(min(x))", p) == value("holm(min(x))", p) == 0.005


@pytest.mark.parametrize("rule", ["holm(x)", "fdr(x)"])
def test_one_value_that_is_no_p_value_makes_the_whole_family_unknown(rule):
    for invalid in (None, -0.1, 1.1):
        assert set(value(rule, [0.001, invalid]).values()) == {None}
    assert list(value(rule, [0, 1]).values()) == [0, 1]


def test_bootstrap_draws_are_pinned():
    assert next(resampling.draws(2, 5, below=10)).tolist() == [[2, 7, 5, 0, 9], [1, 1, 6, 7, 5]]
    assert first_value("boot_lower(mean(x))", np.arange(12) ** 2) == pytest.approx(23.75, rel=1e-12)


def test_the_bootstrap_resamples_whole_units_whatever_the_batch(monkeypatch):
    factors = {**ARMS, "rep": range(3)}
    x = normal(2, 12, 3, mean=5)
    drawn = np.concatenate(list(resampling.draws(10_000, 12, below=12)))
    ratios = x[0][drawn].mean((1, 2)) / x[1][drawn].mean((1, 2))
    ratio = 'mean(x[arm == "a"]) / mean(x[arm == "b"])'
    expected = {
        f"boot_lower({ratio})": np.quantile(ratios, 0.05),
        f"boot_upper({ratio}, sides=2)": np.quantile(ratios, 0.975),
        'boot_upper(iqm(x, by=arm))[arm == "b"]': np.quantile(
            stats.trim_mean(x[1][drawn].reshape(-1, 36), 0.25, 1), 0.95
        ),
        "boot_lower(sum(seed * (x > 0)))": np.quantile(6 * drawn.sum(1), 0.05),
    }
    for batch in (resampling.BATCH, 50_001):
        monkeypatch.setattr(resampling, "BATCH", batch)
        assert {rule: first_value(rule, x, factors) for rule in expected} == pytest.approx(expected, rel=1e-12)


def test_a_bootstrap_of_a_bound_and_of_few_units():
    assert value("boot_lower(lower(1 - x))", normal(12)) < value("lower(1 - x)", normal(12))
    assert [codes(judge("boot_lower(mean(x)) > 0", normal(n))) for n in (10, 29, 30)] == [{"few-units"}] * 2 + [set()]


def test_a_bootstrap_never_holds_all_its_draws():
    node = load(s=stage("boot_lower(mean(x)) > 0", {"seed": range(20_000)})).stage("s").rules.checks["c"].node
    tracemalloc.start()
    actual = EvalContext({"x": Value.exact(normal(1, 20_000, mean=1))}, unit="seed", draws=1_000).value(node)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert actual.data == 1 and peak < 40e6  # all draws at once would take 160 MB for each array


def share(rule, **metrics):
    """Of simulated data sets, which are the first axis of each metric, the share for which the rule holds."""
    factors = dict(zip(("seed", "rep"), map(range, metrics["x"].shape[1:]), strict=False))
    node = load(s=stage(rule, factors)).stage("s").rules.checks["c"].node
    frame = EvalContext({name: Value.exact(entry) for name, entry in metrics.items()}, unit="seed", draws=1_000)
    return (frame.value(node).data == 1).mean()


@pytest.mark.parametrize(
    "rule, n, rate",
    [
        ("lower(x) > 0", 3, 0.05),
        ("upper(x, confidence=0.9) < 0", 6, 0.1),
        ("lower(x, sides=2) > 0", 6, 0.025),
        ("lower(x, versus=3 * y) > 0", 8, 0.05),
        ('p_value(x, test="t", side="two") <= 0.05', 6, 0.05),
        ('p_value(x, test="sign", side="greater") <= 0.05', 8, 9 / 256),
        ('p_value(x, test="wilcoxon", side="less") <= 0.05', 8, 10 / 256),
        ('p_value(x, test="wilcoxon", side="two") <= 0.05', 60, 0.05),
        ('p_value(x, test="permutation", side="greater") <= 0.05', 8, 12 / 256),
        ('p_value(x, test="permutation", side="two") <= 0.05', 20, 0.05),
        ("rate_lower(x > 0) > 0.5", 20, stats.binom.sf(14, 20, 0.5)),
        ('rate_upper(x > 0, method="wilson") < 0.5', 20, stats.binom.cdf(6, 20, 0.5)),
    ],
)
def test_false_passes_are_as_rare_as_claimed(rule, n, rate):
    actual = share(rule, x=normal(8_000, n), y=normal(8_000, n, seed=1))
    assert actual == pytest.approx(rate, abs=3.3 * (rate * (1 - rate) / 8_000) ** 0.5)


def test_replicates_buy_no_false_passes():
    assert share("lower(x) > 0", x=normal(8_000, 6, 1) + 0.3 * normal(8_000, 6, 5, seed=1)) == pytest.approx(
        0.05, abs=0.008
    )


@pytest.mark.parametrize("adjust", ["holm", "fdr"])
def test_adjustments_hold_the_error_of_a_family(adjust):
    p = np.random.default_rng(0).random((8_000, 10))
    assert share(f"any({adjust}(x) <= 0.05)", x=p) == pytest.approx(0.05, abs=0.008)


@pytest.mark.parametrize("n, low, high", [(10, 0.06, 0.1), (30, 0.04, 0.075)])
def test_the_percentile_bootstrap_is_too_narrow_for_few_units(n, low, high):
    assert low < share('boot_lower(mean(x), method="percentile") > 0', x=normal(2_000, n)) < high


def test_true_or_false_is_seen_through_a_single_replicate_and_a_pick():
    assert first_value("lower(mean(x, by=seed))", [[0], [1], [1]], {"seed": range(3), "rep": [0]}) is None
    x = [[[0, 1, 1]], [[0.5, 1, 1]]]
    factors = {"data": ["p", "q"], "arm": ["a"], "seed": range(3)}
    assert [entry is None for entry in first_value('lower((1 - x)[arm == "a"], by=data)', x, factors).values()] == [
        True,
        False,
    ]


def test_a_single_zero_makes_wilcoxon_approximate():
    x = np.append(sample(19, "plain"), 0)
    theirs = stats.wilcoxon(x, method="asymptotic").pvalue
    assert value('p_value(x, test="wilcoxon", side="two")', x) == pytest.approx(theirs, rel=1e-9)


def test_unit_means_that_tie_on_paper_have_no_spread():
    assert value("sd(x - y)", [7000.4, 0.1], y=[7000.3, 0]) == 0


def test_two_units_are_not_too_few():
    assert "unknown values" in outcome("lower(x) > 0", [2, None]).unknown
