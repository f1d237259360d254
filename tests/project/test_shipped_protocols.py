"""The draft for Graceful Extensibility has the published design."""

import pytest
from builder import PROJECT
from rules import codes, rows_of

from prereg_gate import evaluate, load_protocol
from prereg_gate.protocol import lint

PROTOCOL = load_protocol(PROJECT / "protocols/graceful-extensibility.toml")
SWEEP = PROTOCOL.stage("sweep")
CLEAN = {"completion": 1, "satisfied": 1, "unsafe": 0.04, "c_rec": 20, "lifecycle_valid": True}


def test_ten_episodes_three_seeds_six_levels_and_five_channels():
    capacity = SWEEP.rules.capacity
    assert (SWEEP.layout.shape, SWEEP.spec.unit, SWEEP.spec.replicates) == ((10, 3, 6), "episode", ["seed"])
    assert list(SWEEP.layout.levels["stress"]) == pytest.approx([step / 5 for step in range(6)])
    assert {name: len(each) for name, each in capacity.families.items()} == {"placement": 3, "mixed": 4, "spatial": 3}
    assert [channel.better for channel in capacity.spec.channels.values()] == ["higher"] * 2 + ["lower"] * 3
    spec = capacity.spec
    assert (spec.min_samples, spec.weakest, spec.ratio_cap, spec.epsilon, spec.hard_slack) == (2, 2, 2, 1e-6, 0.05)


def test_it_can_pass_and_warns_of_the_threshold_that_degenerated():
    assert not list(lint.impossible(PROTOCOL))
    assert ["stability" in fault.message for fault in lint.warnings(PROTOCOL)] == [True]
    assert evaluate(PROTOCOL, "sweep", rows_of(SWEEP.layout.levels, **CLEAN, beta=0.1)).verdict == "pass"


def test_simulated_records_with_a_clean_stability_of_zero_give_the_published_margins():
    result = evaluate(PROTOCOL, "sweep", rows_of(SWEEP.layout.levels, **CLEAN, beta=[0, 1, 1, 1, 1, 1]))
    soft = result.capacity.values["soft"]["official"]["mixed"]
    assert (soft["0.0"], soft["0.2"]) == pytest.approx((0.0556, -0.4444), abs=1e-4)
    assert (result.verdict, codes(result)) == ("inconclusive", {"degenerate-threshold"})
