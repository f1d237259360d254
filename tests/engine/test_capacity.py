"""The stress-capacity estimator, on simulated sweeps small enough to work by hand."""

import numpy as np
import pytest
from rules import codes, faults, judge, load, rows_of, stage

from prereg_gate import evaluate

SWEEP = {"seed": range(4), "stress": [0, 1, 2, 4]}
GAIN = {"value": "x", "better": "higher", "threshold": 1}
BURDEN = {"value": "y", "better": "lower", "threshold": "2 * clean"}
FAMILIES = {"near": [0, 1], "far": "2..3"}
CHECK = "min(capacity.boundary) >= 1"


def table(**keys):
    return {"stress": "stress", "channels": {"gain": GAIN}, **keys}


def sweep(x, capacity, factors=SWEEP, keys=None, **more):
    return judge(CHECK, x, factors, more, capacity=capacity, **(keys or {}))


def at(result, tier="all", family="all"):
    return {name: entry[tier][family] for name, entry in result.capacity.values.items()}


def curve(actual):
    return list(actual.values())


def test_every_value_of_three_channels():
    channels = {"gain": GAIN, "burden": BURDEN, "third": {**GAIN, "value": "z", "threshold": "0.5 * clean"}}
    capacity = table(channels=channels, epsilon=1e-12)
    actual = at(sweep([3, 0.9, -1, 1.5], capacity, y=[1, 1.6, 4, -1], z=[10, 6, 4, 5]))
    ratios = [[2, 2, 2], [0.9, 1.25, 1.2], [0, 0.5, 0.8], [1.5, 2, 1]]
    assert [curve(entry) for entry in curve(actual["ratio"])] == pytest.approx(np.array(ratios))
    assert curve(actual["soft"]) == pytest.approx([1, 0.05, -0.75, 0.25])
    assert curve(actual["hard"]) == pytest.approx([1, -0.1, -1, 0])
    assert curve(actual["bottleneck"])[1:] == ["gain", "gain", "third"]
    assert (actual["boundary"], actual["hard_boundary"], actual["first_cliff"]) == (1, 0, 2)
    assert actual["audc"] == pytest.approx((3.05 / 2 + 1.3 / 2 + 1.5) / 4)
    assert actual["boundary_without"] == {"gain": 1, "burden": 1, "third": 1}
    assert actual["threshold"] == {"gain": 1, "burden": 2, "third": 5}
    assert (actual["paths"], actual["candidates"], actual["units"]) == (4, 4, 4)


@pytest.mark.parametrize(
    "x, boundary, cliff",
    [
        ([1, 1, 1, 1], 4, None),
        ([1, 0.9, 1, 1], 0, 1),
        ([0.9, 1, 1, 1], None, 0),
        ([1, 1, None, 0.5], None, None),
        ([1, 1, 0.5, None], 1, 2),
    ],
)
def test_the_boundary_is_the_end_of_the_passing_prefix_in_any_order_of_levels(x, boundary, cliff):
    for step in (1, -1):
        actual = at(sweep(x[::step], table(), {**SWEEP, "stress": SWEEP["stress"][::step]}))
        assert (actual["boundary"], actual["first_cliff"]) == (boundary, cliff)


def test_the_clean_level_is_the_lowest_and_the_area_is_normalised_by_the_span():
    capacity = table(channels={"gain": {**GAIN, "threshold": "clean"}})
    assert at(sweep([2, 4], capacity, {"seed": range(2), "stress": [5, 3]}))["audc"] == 0.75


def test_margins_that_tie_on_paper_pass():
    tied = table(channels={"gain": {**GAIN, "threshold": "0.1 * 3"}})
    assert at(sweep(0.3, tied))["boundary"] == 4
    two = table(channels={"gain": GAIN, "other": {**GAIN, "value": "y"}})
    actual = at(sweep([1, 0.95, 0.94, 1], two, y=2))
    assert (actual["boundary"], actual["hard_boundary"], actual["boundary_without"]) == (4, 1, {"gain": 4, "other": 0})
    assert at(sweep([1, 0.95, 0.94, 1], {**two, "hard_slack": 0.06}, y=2))["hard_boundary"] == 4
    assert at(sweep([1, 0.95, 0.94, 1], {**two, "weakest": 1}, y=2))["boundary"] == 0


def test_one_unknown_channel_leaves_the_margin_unknown():
    three = table(channels={"a": GAIN, "b": GAIN, "c": {**GAIN, "value": "y"}})
    actual = at(sweep(1, three, y=[1, None, 1, 1]))
    assert (actual["soft"]["1"], actual["hard"]["1"], actual["bottleneck"]["1"], actual["audc"]) == (None,) * 4


def test_tiers_families_and_paths_that_drop_out():
    x = np.ones((4, 2, 4), dtype=object)
    valid = np.ones((4, 2, 4), dtype=object)
    x[0, 0] = 50
    x[0, 0, 3] = None
    x[1, 1] = 1.6
    x[2, :, 1] = None
    valid[1, 1, 2] = 0
    valid[3, 0, 0] = None
    capacity = table(families=FAMILIES, tiers={"loose": "finite(x)", "strict": "finite(x) and valid"})
    result = sweep(x, capacity, {"seed": range(4), "rep": range(2), "stress": SWEEP["stress"]}, valid=valid)
    values = result.capacity.values
    assert values["paths"] == {"loose": {"near": 3, "far": 2}, "strict": {"near": 2, "far": 1}}
    assert values["units"]["loose"] == {"near": 2, "far": 1} and values["candidates"]["strict"] == {"near": 4, "far": 4}
    assert values["audc"] == {"loose": {"near": pytest.approx(1.2), "far": 1}, "strict": {"near": 1, "far": None}}
    assert result.capacity.support["strict"]["1"] == {"0": True, "1": False}
    assert (result.verdict, codes(result), result.checks["c"].unknown) == (
        "fail",
        {"paths-dropped"},
        "the capacity value is N/A: in far (strict), it has 1 eligible path, and `min_samples` is 2",
    )


@pytest.mark.parametrize(
    "threshold, y, verdict, disclosed",
    [
        ("2 * clean", [0, 1, 1, 1], "inconclusive", {"degenerate-threshold"}),
        ("2 * clean", 0, "pass", {"degenerate-threshold"}),
        ("2 * clean", [0.1, 1, 1, 1], "fail", set()),
        (0, [0, 1, 1, 1], "fail", set()),
    ],
)
def test_a_degenerate_threshold(threshold, y, verdict, disclosed):
    result = sweep(1, table(channels={"burden": {**BURDEN, "threshold": threshold}}), y=y)
    assert (result.verdict, codes(result)) == (verdict, disclosed)


def test_capacity_with_exclusion_selection_and_a_bootstrap():
    factors = {"eta": [1, 2], "seed": range(11), "stress": [0, 1]}
    x = np.ones((2, 11, 2))
    x[0, :, 1] = 0.5
    x[1, 0, 1] = -50
    keys = {
        "select": {"among": ["eta"], "best": "min(capacity.audc)"},
        "exclude": {"when": "seed == 0", "at_most": 1},
        "reported": {"low": "boot_lower(min(capacity.audc))"},
    }
    result = sweep(x, table(), factors, keys)
    assert (result.selected, at(result)["paths"], result.reported["low"].observed) == ({"eta": 2}, 10, 1)


@pytest.mark.parametrize("by_capacity", [False, True])
def test_a_calibration_stage_gives_each_family_its_own_threshold(by_capacity):
    if by_capacity:
        factors = {"seed": range(10, 14), "stress": [0]}
        y = [[3], [5], [1], [1]]
        keys = {"capacity": table(channels={"burden": BURDEN}, families={"far": [12, 13], "near": [10, 11]})}
        floor = 'capacity.value[tier == "all", stress == 0, channel == "burden"]'
    else:
        factors = {"family": ["far", "other", "near"], "seed": range(10, 12)}
        y = [[1, 1], [9, 9], [3, 5]]
        keys = {}
        floor = "mean(y, by=family)"
    capacity = table(families=FAMILIES, channels={"burden": {**BURDEN, "threshold": "1.25 * calibration.floor"}})
    protocol = load(
        calibration=stage("min(y) > 0", factors, reported={"floor": floor}, **keys),
        s=stage(CHECK, SWEEP, after="calibration", capacity=capacity),
    )
    earlier = {"calibration": evaluate(protocol, "calibration", rows_of(factors, y=y))}
    result = evaluate(protocol, "s", rows_of(SWEEP, y=[0, 1, 5, 6]), earlier=earlier)
    assert result.capacity.values["threshold"]["all"] == {"near": {"burden": 5}, "far": {"burden": 1.25}}
    assert (result.capacity.values["boundary"]["all"], result.verdict) == ({"near": 2, "far": 1}, "pass")


@pytest.mark.parametrize(
    "keys, key",
    [
        ({"stress": "seed"}, "stress"),
        ({"families": {"near": [0, 1]}}, "families"),
        ({"families": {"near": "0..9999999"}}, "families"),
        ({"weakest": 2}, "weakest"),
        ({"tiers": {"t": "x + 1"}}, "tiers.t"),
        ({"channels": {"g": {**GAIN, "value": "max(x)"}}}, "channels.g.value"),
        ({"channels": {"g": {**GAIN, "threshold": "x"}}}, "channels.g.threshold"),
    ],
)
def test_a_fault_in_the_table_hides_no_other_fault(keys, key):
    actual = faults(s=stage({"c": CHECK, "slip": "x > 0"}, SWEEP, capacity=table(**keys)))
    assert set(actual) == {f"stages.s.capacity.{key}", "stages.s.checks.slip"}


def test_an_unknown_last_level_leaves_the_boundary_unknown():
    assert at(sweep([1, 1, 1, None], table()))["boundary"] is None


def test_each_family_has_its_own_boundary_without_a_channel():
    capacity = table(families=FAMILIES, channels={"gain": GAIN, "other": {**GAIN, "value": "y"}})
    actual = sweep([[1, 0, 0, 0]] * 2 + [[1, 1, 0, 0]] * 2, capacity, y=[1, 1, 1, 0]).capacity.values[
        "boundary_without"
    ]
    assert actual["all"] == {"near": {"gain": 2, "other": 0}, "far": {"gain": 2, "other": 1}}
