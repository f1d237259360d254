"""Summaries pass over absent cells, and give just what they would if those had never been there."""

from dataclasses import replace

import numpy as np
import pytest
from rules import ANYTHING, judge, load, normal, stage, value

from prereg_gate.engine.batch import StageBatch
from prereg_gate.engine.judge import judge as judge_arrays
from prereg_gate.language.values import Value
from prereg_gate.protocol.layout import Layout

ACROSS_UNITS = [
    *(f"{name}(x)" for name in ("sum", "min", "max", "iqm", "mean", "median", "sd", "lower", "upper")),
    *(f"{name}(x > 0)" for name in ("every", "any", "count", "rate_lower", "rate_upper")),
    *(f'p_value(x, test="{test}", side="two")' for test in ("t", "sign", "wilcoxon", "permutation")),
    "lower(x, versus=x * x)",
    "max(holm(abs(x) / 99))",
    "min(fdr(abs(x) / 99))",
    "max(x - mean(x))",
    "boot_lower(median(x))",
    "boot_upper(min(holm(abs(x) / 99)))",
]
BROKEN = {"when": "broken", "at_most": 3}


@pytest.mark.parametrize("rule", ACROSS_UNITS)
def test_each_data_set_of_a_batch_loses_its_own_units(rule):
    x = normal(5, 16)
    broken = np.zeros((5, 16), dtype=bool)
    for data_set, units in enumerate([[], [0], [15], [3, 4, 9], range(7)]):
        broken[data_set, list(units)] = True
    planned = load(s=stage(factors={"seed": range(16)}, exclude=BROKEN, reported={"v": rule})).stage("s")
    columns = {"x": Value.exact(np.where(broken, np.nan, x)), "broken": Value.exact(broken)}
    batch = StageBatch(planned, columns, {}).after_exclusion()
    actual = batch.whole.value(planned.rules.reported["v"].node).data
    assert actual[:4].tolist() == [value(rule, x[data_set, ~broken[data_set]]) for data_set in range(4)]
    assert np.isnan(actual[4]) == rule.startswith("boot_")  # nine units are too few for a bootstrap
    assert batch.within_limit.tolist() == batch.passes().tolist() == [True, True, True, True, False]


@pytest.mark.parametrize("rule", ACROSS_UNITS)
def test_a_summary_of_no_unit_is_unknown(rule):
    planned = load(s=stage(factors={"seed": range(12)}, exclude=BROKEN, reported={"v": rule})).stage("s")
    for broken in ([[1] * 12], [[1] * 12, [0] * 12]):
        columns = {"x": Value.exact(normal(len(broken), 12)), "broken": Value.exact(broken)}
        actual = StageBatch(planned, columns, {}).after_exclusion().whole.value(planned.rules.reported["v"].node)
        assert actual.unknown.tolist() == [True, False][: len(broken)]


def judge_ragged(check, x, present, **keys):
    """Judges units that have different numbers of replicates."""
    planned = load(s=stage(check, {"seed": range(3), "rep": range(3)}, **keys)).stage("s")
    ragged = replace(planned, layout=Layout(planned.layout.axes, np.array(present, dtype=bool), "seed"))
    return judge_arrays(ragged, {"x": Value.exact(np.array([x], dtype=float))}, {}, {})


def test_cells_that_the_layout_lacks_are_neither_judged_nor_shown():
    x = [[1, 3, -99], [5, np.nan, np.nan], [2, 4, 9]]
    present = [[1, 1, 0], [1, 0, 0], [1, 1, 1]]
    checks = {"bound": "lower(x) > 0", "worst": "every(x > 1)"}
    result = judge_ragged(checks, x, present, reported={"x": "x", "cells": "count(seed + rep >= 0 * x)"})
    assert result.checks["bound"].observed == pytest.approx(value("lower(x)", [2, 5, 5]))
    assert result.checks["bound"].unit_means == {"0": 2, "1": 5, "2": 5}
    assert [point.at for point in result.checks["worst"].failing] == [{"seed": 0, "rep": 0}]
    assert result.checks["worst"].observed == 1
    assert result.reported["x"].observed == {"0": {"0": 1, "1": 3}, "1": {"0": 5}, "2": {"0": 2, "1": 4, "2": 9}}
    assert result.reported["cells"].observed == result.records == 6


def test_an_unknown_cell_beside_absent_ones_still_spreads():
    x = [[1, np.nan, 0], [5, 0, 0], [2, 4, 9]]
    outcome = judge_ragged("mean(x) > 0", x, [[1, 1, 0], [1, 0, 0], [1, 1, 1]]).checks["c"]
    assert outcome.unknown and [point.at for point in outcome.failing] == [{"seed": 0, "rep": 1}]


def test_a_level_of_which_no_record_is_left_cannot_be_passed_over():
    result = judge_ragged("every(min(x, by=rep) > 0)", np.ones((3, 3)), [[1, 1, 0]] * 3)
    assert result.verdict == "fail" and result.checks["c"].unknown


def test_scales_are_those_of_present_and_known_cells_and_are_never_stored():
    keys = {"exclude": BROKEN, "reported": {"shifted": "x - 7000"}}
    checks = {"c": "max(x - 7000) > 0", "unknown": "max(x / 0) > 2", "plain": ANYTHING}
    result = judge(checks, [7000.5, 7001, 1e9], more={"broken": [0, 0, 1]}, **keys)
    assert result.checks["c"].scale == result.reported["shifted"].scale == 7001
    assert result.checks["unknown"].scale == 2
    assert "scale" not in result.model_dump_json()
