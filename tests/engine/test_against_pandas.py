"""Random ragged tables give what pandas and scipy give, in any order of the rows."""

import pandas as pd
import pytest
from rules import load
from scipy import stats
from uneven import GROUPS, design, reaction_times

from prereg_gate import evaluate

DERIVED = {
    "kept": "x[finite(x) and correct and 400 < x < 850]",
    "cost": 'mean(kept[cue == "new"], by=person) - mean(kept[cue == "old"], by=person)',
    "a": 'cost[group == "a"]',
    "b": 'cost[group == "b"]',
    "old": 'kept[cue == "old"]',
}


def expected_from(rows):
    table = pd.DataFrame(rows).astype({"x": float})
    kept = table[table.correct & (table.x > 400) & (table.x < 850)]
    means = kept.groupby(["group", "person", "cue"]).x.mean().unstack()
    cost = means.new - means.old
    a, b = cost["a"], cost["b"]
    welch = stats.ttest_ind(b, a, equal_var=False)
    splits = stats.permutation_test((b, a), lambda x, y, axis: x.mean(axis) - y.mean(axis), alternative="less")
    old = kept[kept.cue == "old"]
    by_person = old.groupby("person").x
    near = old[(old.x - by_person.transform("mean")).abs() < 1.5 * by_person.transform("std")]
    return {
        "mean(old)": means.old.mean(),
        "mean(old, by=group)": means.old.groupby("group").mean().to_dict(),
        "mean(old, by=person)": {person: {group: mean} for (group, person), mean in means.old.items()},
        "median(median(old, by=person))": by_person.median().median(),
        "sd(cost)": cost.std(),
        "count(kept > 600, by=cue)": (kept.x > 600).groupby(kept.cue).sum().to_dict(),
        "sum(kept[trial >= 4])": kept[kept.trial >= 4].x.sum(),
        "quantile(kept, 0.95, by=group)": kept.groupby("group").x.quantile(0.95).to_dict(),
        "mean(old[abs(old - mean(old, by=person)) < 1.5 * sd(old, by=person)])": near.groupby("person").x.mean().mean(),
        "lower(cost)": stats.ttest_1samp(cost, 0, alternative="greater").confidence_interval().low,
        "upper(b, versus=a, sides=2)": welch.confidence_interval().high,
        'p_value(b, versus=a, test="t", side="two")': welch.pvalue,
        'p_value(b, versus=a, test="mann-whitney", side="greater")': stats.mannwhitneyu(b, a, alternative="greater")[1],
        'p_value(b, versus=a, test="permutation", side="less")': splits.pvalue,
        'corr(old, kept[cue == "new"])': stats.pearsonr(means.old, means.new).statistic,
        'corr(old, cost, method="spearman")': stats.spearmanr(means.old, cost).statistic,
    }, len(table) - len(kept)


def flat(observed):
    return pd.json_normalize({"v": observed}).iloc[0].to_dict()


@pytest.mark.parametrize("seed", range(4))
def test_a_ragged_table_gives_what_pandas_and_scipy_give(seed):
    rows = reaction_times(seed)
    expected, dropped = expected_from(rows)
    reported = {f"r{number}": rule for number, rule in enumerate([*expected, "boot_lower(mean(b) - mean(a))"])}
    more = {**GROUPS, "cue": ["old", "new"], "trial": "any"}
    protocol = load(s=design("lower(b, versus=a) > 0", 12, more, derived=DERIVED, reported=reported))
    result = evaluate(protocol, "s", rows)
    actual = {value.rule: value.observed for value in result.reported.values()}
    for rule, value in expected.items():
        assert flat(actual[rule]) == pytest.approx(flat(value), rel=1e-9), rule
    assert (result.masks[0].cells, result.masks[0].left_out) == (len(rows), dropped)
    assert result.rows.left_out == {"by a mask": dropped} and result.rows.judged == len(rows) - dropped
    assert evaluate(protocol, "s", rows[::-1]) == result
