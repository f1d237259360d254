"""Independent groups: their bounds and tests, counted units, and units that lack records."""

import numpy as np
import pytest
from rules import codes, faults, load, normal, stage, value
from scipy import stats
from uneven import GROUPS, A, B, design, judged, observed, two_groups

from prereg_gate import GateError, evaluate
from prereg_gate.protocol.admission import admission_faults

VERSUS = f"{A}, versus={B}"
SIDES = {"greater": "greater", "less": "less", "two": "two-sided"}


def refusals(**stages):
    """Returns by key all that `validate` finds."""
    try:
        return {fault.key: fault.as_json() for fault in admission_faults(load(**stages))}
    except GateError:
        return faults(**stages)


def test_newcombes_own_example():
    table, rows = two_groups([True] * 56 + [False] * 14, [True] * 48 + [False] * 32)
    ends = {"lower": f"lower({VERSUS}, sides=2)", "upper": f"upper({VERSUS}, sides=2)"}
    scaled = {"scaled": f"lower(100 * (1 - {B}), versus=100 * (1 - {A}), sides=2)"}
    result = judged(table | {"reported": ends | scaled}, rows).reported
    assert [end.observed for end in result.values()] == pytest.approx([0.0524, 0.3339, 5.24], rel=1e-3)
    statistic = result["lower"].statistics[0]
    assert (statistic.method, statistic.n, statistic.n_versus) == ("newcombe", 70, 80)


def test_all_hits_against_no_hits_prove_no_difference_of_one():
    assert 0.5 < observed(f"lower({VERSUS})", *two_groups([True] * 6, [False] * 5)) < 0.6


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("sizes", [(4, 7), (12, 9)])
def test_the_tests_agree_with_scipy(side, sizes):
    a = np.round(normal(sizes[0], mean=0.8), 1 if sizes[0] > 8 else 6)
    b = np.round(normal(sizes[1], seed=1), 1 if sizes[0] > 8 else 6)
    table, rows = two_groups(a, b)
    rules = {test: f'p_value({VERSUS}, test="{test}", side="{side}")' for test in ("t", "mann-whitney", "permutation")}
    rules["fisher"] = f'p_value({A} > 0.3, versus={B} > 0.3, test="fisher", side="{side}")'
    p = {name: result.observed for name, result in judged(table | {"reported": rules}, rows).reported.items()}
    alternative = SIDES[side]
    hits = [[(sample > 0.3).sum(), (sample <= 0.3).sum()] for sample in (a, b)]
    assert p["t"] == pytest.approx(stats.ttest_ind(a, b, equal_var=False, alternative=alternative).pvalue)
    assert p["mann-whitney"] == pytest.approx(stats.mannwhitneyu(a, b, alternative=alternative).pvalue)
    assert p["fisher"] == pytest.approx(stats.fisher_exact(hits, alternative).pvalue)
    splits = stats.permutation_test(
        (a, b), lambda x, y, axis: x.mean(axis) - y.mean(axis), alternative=alternative, rng=0
    )
    assert p["permutation"] == pytest.approx(splits.pvalue, abs=1e-12 if sum(sizes) < 12 else 0.015)


@pytest.mark.parametrize("test", ["t", "mann-whitney", "permutation", "fisher"])
def test_an_unknown_value_or_an_empty_group_gives_no_p_value(test):
    rule = f'p_value({VERSUS}, test="{test}", side="two")'
    assert observed(rule, *two_groups([1, 0, None], [0, 1, 0])) is None
    assert observed(rule, *two_groups([1, 0, 1, 0], [])) is None


def test_several_groups_against_one():
    x = normal(12)
    rows = [{"person": person, "group": "abc"[person % 3], "x": x[person]} for person in range(12)]
    table = design(person=range(12), more={"group": list("abc")})
    rule = f'p_value(x[group != "a"], versus={A}, by=group, test="t", side="two")'
    expected = {"abc"[start]: stats.ttest_ind(x[start::3], x[::3], equal_var=False).pvalue for start in (1, 2)}
    assert observed(rule, table, rows) == pytest.approx(expected)


def test_a_bootstrap_keeps_the_size_of_each_group():
    table, rows = two_groups([0.0] * 6, [1.0] * 14)
    assert observed("boot_lower(mean(x))", table, rows) == pytest.approx(0.7)
    assert observed(f"boot_lower(mean({A}))", table, rows) is None
    assert observed(f"boot_lower(mean({A}) - mean({B}))", *two_groups(normal(3), normal(20))) is None
    a, b = normal(30), normal(60, seed=1) * 2
    for method in ("percentile", "BCa"):
        reference = stats.bootstrap(
            (a, b), lambda x, y, axis: x.mean(axis) - y.mean(axis), method=method, alternative="greater", rng=0
        )
        rule = f'boot_lower(mean({A}) - mean({B}), method="{method.lower()}")'
        assert observed(rule, *two_groups(a, b)) == pytest.approx(reference.confidence_interval.low, abs=0.03)


def test_the_groups_behind_a_check_are_given_with_their_sizes():
    table, rows = two_groups([3.0, 1.0, 5.0], [1.0, 2.0])
    for rule in (f"lower({VERSUS}) > 0", f"mean({A}) - mean({B}) > 0", "mean(x) > 0"):
        groups = judged(table | {"checks": {"c": rule}}, rows).checks["c"].groups
        assert [tuple(dict(group).values()) for group in groups] == [
            ("group=a", 3, 3.0, [1, 3, 5]),
            ("group=b", 2, 1.5, [1, 2]),
        ]


def test_quantiles_and_correlations_at_their_edges():
    assert [value(f"quantile(x, {share})", [3, 1, 2]) for share in (0, 0.25, 1)] == [1, 1.5, 3]
    assert value("quantile(x, 0.1)", [3, None, 2]) is None
    assert value("corr(x, y)", [1, 2, 3], y=[5, 5, 5]) is None
    assert value('corr(x, y, method="spearman")', [1, 2, None], y=[1, 2, 3]) is None
    assert value('corr(x + 0.1, y, method="spearman")', [0.2, 0.2, 1, 2], y=[1, 1, 2, 3]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("table", "key", "words"),
    [
        (design(f"lower({A} - {B}) > 0", 9, GROUPS), "checks.c", "versus="),
        (design(f"corr({A}, {B}) > 0", 9, GROUPS), "checks.c", "cannot be paired"),
        (design(f"lower({A} - mean(x, by=group)) > 0", 9, GROUPS), "checks.c", "repeat each person"),
        (design(f"lower({VERSUS}) > 0", 3, GROUPS), "checks.c", "2 units in each group"),
        (design(f'p_value({VERSUS}, test="permutation", side="two") < 0.05', 6, GROUPS), "checks.c", "cannot pass"),
        (design('every(x > 0 or person == "p1")', 9), "checks.c", "hashes"),
        (design("count(x > 0) > 9", 9, GROUPS), "checks.c", "cannot pass"),
        (design("every(mean(x, by=trial) > 0)", 9, {"trial": "any"}), "checks.c", "its own levels"),
        (design("boot_lower(quantile(x, 1)) > 0", 20), "checks.c", "invalid"),
        (design("boot_upper(quantile(x, 0.95)) < 1", 58), "checks.c", "at least 59 values"),
        (design("quantile(x, 95) > 0", 20), "checks.c", "from 0 to 1"),
        (design(person=1, more=GROUPS), "between", "cannot fill"),
        (design(person=4, between=["person"]), "between", "has a role"),
        (design(person=4, missing={"at_most": 4}), "missing.at_most", "none would be left"),
        (design(person="any"), "factors.person", "count = 24"),
        (design(person=4, more={"arm": "any"}), "factors.arm", "replicates"),
        (design(person=4, more={"trial": {"count": 3}}), "factors.trial", "Only the unit"),
        (design(person=4, records=None, run=["x"]), "factors.person", "import the records"),
        (design(person={"count": 4, "first": "X"}), "factors.person.first", "buys passes"),
        (design(person={"count": 4, "frist": "t"}), "factors.person.frist", "Did you mean `first`"),
        (design(person=4, more=GROUPS, records=[{"path": "r.csv", "set": {"group": "a"}}]), "records", "group=b"),
    ],
)
def test_a_design_that_cannot_work_is_refused(table, key, words):
    fault = refusals(s=table)[f"stages.s.{key}"]
    assert words in f"{fault['message']} {fault['remedy']}"


def test_two_stages_cannot_count_the_same_rows():
    assert "stages.t.records" in refusals(s=design(person=4), t=design(person=4))
    assert not refusals(s=design(person=4, where="wave == 1"), t=design(person=4, where="wave == 2"))


ARM_A = 'x[arm == "a"]'
ARM_B = 'x[arm == "b"]'
EXCLUDE = {"when": "not ok", "at_most": 1}


@pytest.mark.parametrize(
    ("check", "keys"),
    [
        (f"lower({ARM_A} - {ARM_B}) > 0", {}),
        (f"lower({ARM_A}, versus={ARM_B}) > 0", {"exclude": EXCLUDE}),
        (f"lower({ARM_A}, versus={ARM_B}) > 0", {"exclude": EXCLUDE, "records": "{arm}.csv"}),
        (f"corr({ARM_A}, {ARM_B}) > 0", {}),
        (f"boot_lower(mean({ARM_A}) - mean({ARM_B})) > 0", {}),
    ],
)
def test_groups_are_not_paired_by_the_order_of_their_rows(check, keys):
    table = stage(check, {"arm": ["a", "b"], "seed": range(12)}, numbered="seed", **keys)
    assert 'between = ["arm"]' in faults(s=table)["stages.s.numbered"]["remedy"]


@pytest.mark.parametrize("person", [range(5), 5])
def test_numbered_units_go_on_across_groups(person):
    rows = [{"group": group, "x": x} for group, x in zip("ababa", [1, 5, 2, 7, 3], strict=True)]
    table = design(person=person, more=GROUPS, numbered="person")
    assert observed("mean(x, by=group)", table, rows) == {"a": 2, "b": 6}


def people(*ok, **more):
    return [{"person": f"p{number}", "x": number, "ok": bool(good), **more} for number, good in enumerate(ok)]


def exit_code(table, rows):
    with pytest.raises(GateError) as raised:
        judged(table, rows)
    return raised.value.exit_code


def test_the_number_of_units_is_that_after_exclusions():
    table = design("mean(x) > 0", 3, exclude=EXCLUDE)
    assert [exit_code(table, people(*ok)) for ok in ([], [1, 1], [1, 0, 1], [1, 1, 1, 1])] == [4, 4, 4, 3]
    result = judged(table, people(1, 0, 1, 1))
    assert (result.units, result.excluded, result.checks["c"].observed) == (3, ["p1"], pytest.approx(5 / 3))
    too_many = judged(table, people(0, 0, 1))
    assert too_many.verdict == "inconclusive" and len(too_many.reasons) == 1


def test_one_person_is_not_two_by_spelling_or_by_group():
    assert exit_code(design(person=2), [{"person": "Ann", "x": 1}, {"person": "ann ", "x": 2}]) == 3
    assert exit_code(design(person=2), [{"person": "007", "x": 1}, {"person": 7.0, "x": 2}]) == 3
    assert exit_code(design(person=2), [{"person": "NA", "x": 1}, {"person": 7, "x": 2}]) == 2
    assert exit_code(design(person=2, more=GROUPS), [{"person": 1, "group": group, "x": 1} for group in "ab"]) == 3


@pytest.mark.parametrize(
    "started",
    [
        [10, 9, 8, 2, 1],
        ["2024-10-01", "2024-9-30 23:00", "2024-09-30_09h30.05.123", "2024-09-30T10:00+02:00", "2023/12/31"],
    ],
)
def test_the_first_units_are_taken_and_the_rest_counted(started):
    rows = [row | {"started": start} for row, start in zip(people(0, 1, 1, 0, 1), started, strict=True)]
    result = judged(design("mean(x) > 0", {"count": 2, "first": "started"}, exclude=EXCLUDE), rows)
    assert (result.checks["c"].unit_means, result.excluded) == ({"p4": 4, "p2": 2}, ["p3"])
    assert result.rows.left_out == {"of units beyond the planned number": 2, "of excluded units": 1}


@pytest.mark.parametrize("started", ["1/10/2024", "2024-01-01 3:00 PM", ""])
def test_an_order_that_could_be_misread_is_refused(started):
    assert exit_code(design(person={"count": 1, "first": "started"}), people(1, 1, started=started)) == 2


def test_ids_in_used_are_passed_over():
    protocol = load({"used": {"person": ["p0"]}}, s=design("mean(x) > 0", 2))
    assert evaluate(protocol, "s", people(1, 1, 1)).rows.left_out == {"with other levels": 1}


def paired(count, without=()):
    cells = [(person, arm) for person in range(count) for arm in "ab" if (person, arm) not in without]
    return [{"person": person, "arm": arm, "x": person + (arm == "b"), "ok": person != 4} for person, arm in cells]


@pytest.mark.parametrize("person", [range(4), 4])
def test_a_unit_that_lacks_a_record_leaves_whole(person):
    table = design(f"mean({ARM_A}) > 0", person, {"arm": ["a", "b"]}, missing={"at_most": 1})
    result = judged(table, paired(4, without=[(0, "b")]))
    assert (result.verdict, result.units, result.missing, result.checks["c"].observed) == ("pass", 3, [0], 2)
    assert "missing" in codes(result) and result.rows.left_out == {"of units that lack records": 1}
    assert judged(table, paired(3)).units == 3
    assert judged(table, paired(3, without=[(0, "b")])).verdict == "inconclusive"
    assert judged(table, paired(1, without=[(0, "b")])).units == 0
    assert not codes(judged(table, paired(4)))


def test_somebody_who_gave_up_can_be_excluded_and_replaced():
    table = design(f"mean({ARM_A}) > 0", 4, {"arm": ["a", "b"]}, exclude=EXCLUDE)
    result = judged(table, paired(5, without=[(4, "b")]))
    assert (result.verdict, result.excluded, result.missing) == ("pass", [4], [])
    assert exit_code(table, paired(4, without=[(0, "b")])) == 4


def test_with_capacity_only_the_path_that_lacks_a_row_is_lost():
    cells = [(person, rep, load) for person in range(3) for rep in range(2) for load in range(2)]
    rows = [{"person": person, "rep": rep, "load": load, "x": 1.0 + person} for person, rep, load in cells[1:]]
    capacity = {"stress": "load", "channels": {"x": {"value": "x", "better": "higher", "threshold": 1}}}
    more = {"rep": range(2), "load": range(2)}
    result = judged(
        design("min(capacity.boundary) >= 1", range(3), more, capacity=capacity, missing={"at_most": 1}), rows
    )
    assert result.verdict == "pass" and "missing" in codes(result) and "PASS" in str(result)
    assert result.capacity.values["paths"] == {"all": {"all": 5}}
    assert result.capacity.values["value"]["all"]["all"]["1"]["x"] == pytest.approx(11 / 5)


def test_the_first_outcome_that_holds_is_named_and_decides_nothing():
    outcomes = {"better": "mean(x) > 5", "unknown": "mean(x / 0) > 0", "same": "mean(x) > 0", "other": "true"}
    result = judged(design("mean(x) > 5", 3, outcomes=outcomes), people(1, 1, 1))
    assert (result.verdict, result.outcome) == ("fail", "same")
    assert "same" in str(result).splitlines()[0]
    assert judged(design("mean(x) > 0", 3, outcomes={"better": "mean(x) > 5"}), people(1, 1, 1)).outcome is None


def test_evaluate_takes_a_function_in_place_of_the_analysis():
    analysis = {"run": ["Rscript", "fit.R"], "reads": ["x"]}
    table = design("analysis.fit.n == 2", 2, analysis=analysis, exclude=EXCLUDE)
    result = judged(table, people(1, 0, 1), analysis=lambda request: {"fit": {"n": len(request["rows"])}})
    assert (result.verdict, result.analysis) == ("pass", {"fit.n": 2})
    assert "exclusion-decided" in codes(result)
    assert exit_code(table, people(1, 1)) == 2
    assert "stages.s.exclude.when" in faults(s=table | {"exclude": {"when": "x < 0", "at_most": 1}})
