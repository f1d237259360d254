"""The Python API on what pandas hands over, and results that need a second look."""

import pandas as pd
from builder import IMPORTED

from prereg_gate import evaluate, load_protocol


def loaded(tmp_path, text):
    (tmp_path / "p.toml").write_text(text)
    return load_protocol(tmp_path / "p.toml")


def test_single_precision_and_a_named_index(tmp_path):
    frame = pd.DataFrame({"seed": [1, 2, 3], "acc": [0.8] * 3}).astype({"acc": "float32"}).set_index("seed")
    for rule, verdict in (("every(acc > 0.8)", "fail"), ("every(acc <= 0.8)", "pass")):
        assert (
            evaluate(loaded(tmp_path, IMPORTED.replace("lower(acc) >= 0.7", rule)), "pilot", frame).verdict == verdict
        )


def test_a_t_bound_on_few_paired_successes_is_disclosed(tmp_path):
    protocol = loaded(tmp_path, IMPORTED.replace("lower(acc) >= 0.7", "lower(new - old, method='t') > 0"))
    result = evaluate(protocol, "pilot", [{"seed": seed, "new": True, "old": seed == 1} for seed in (1, 2, 3)])
    assert [each.code for each in result.disclosures] == ["few-units"]


def test_a_negative_capacity_threshold_is_no_finding(tmp_path):
    text = IMPORTED.replace("{ seed", "{ load = [0, 1], seed").replace(
        "lower(acc) >= 0.7", "every(capacity.boundary > 0)"
    )
    text += 'capacity = { stress = "load", channels.reward = { value = "r", better = "higher", threshold = -200 } }\n'
    rows = [{"seed": seed, "load": load, "r": -150} for seed in (1, 2, 3) for load in (0, 1)]
    result = evaluate(loaded(tmp_path, text), "pilot", rows)
    assert (result.verdict, [each.code for each in result.disclosures]) == ("inconclusive", ["degenerate-threshold"])
