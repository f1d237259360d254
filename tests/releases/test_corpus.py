"""Studies that an earlier release made still verify, and finish to the same numbers. No wording is compared."""

import json
import re

import corpus
import pytest
from builder import disclosed

from prereg_gate.evidence import kinds


def assert_standing(lab, expected):
    """The audit is green, still discloses what it did, and every stage stands where it stood."""
    audit = lab.gate("audit")
    assert audit["ok"]
    assert audit["milestone"] == expected["milestone"]
    assert disclosed(audit) >= set(expected["disclosures"])
    assert corpus.states(lab.gate("status")["protocols"]) == corpus.states(expected["status"])


def assert_check(lab, stage, expected):
    """`gate check` decides as it did. Where it refused, because a violation voided the stage, it still does."""
    if "error" in expected:
        assert "error" in lab.gate("check", stage, status=4)
        return
    gate = lab.gate("check", stage, status=0 if expected["verdict"] == "pass" else 1)
    assert corpus.decision(gate) == corpus.approximately(corpus.decision(expected)), stage
    assert disclosed(gate) >= disclosed(expected), stage


@pytest.mark.parametrize("name", corpus.names())
def test_a_stored_study_verifies_and_finishes_as_it_did(name, tmp_path):
    lab, expected = corpus.unpack(name, tmp_path), corpus.expected(name)
    assert_standing(lab, expected["stored"])
    for stage, gate in expected["judged"].items():
        assert_check(lab, stage, gate)
    for step in expected["steps"]:
        if step["run"]:
            lab.gate("run", step["stage"])
        assert_check(lab, step["stage"], step["gate"])
    if expected["finished"]:
        assert_standing(lab, expected["finished"])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Every file of evidence in the first corpus, by its format. A record names its format in its provenance."""
    found = {}
    for name in corpus.names():
        if name.startswith("corpus-1/"):
            for path in corpus.unpack(name, tmp_path_factory.mktemp("study")).path.glob("gates/**/*.json"):
                document = json.loads(path.read_text())
                found.setdefault(document.get("provenance", document)["format"], []).append(document)
    return found


def test_the_first_corpus_holds_every_stored_kind(stored):
    assert set(stored) == {
        *("lock/1", "code/1", "opening/1", "record/1", "values/1", "attempt/1"),
        *("gate/1", "note/1", "withdrawal/1", "rehearsal/1", "timestamp/1"),
    }
    assert {attempt["outcome"] for attempt in stored["attempt/1"]} == {"failed", "interrupted"}
    assert {gate["verdict"] for gate in stored["gate/1"]} == {"pass", "fail", "inconclusive"}
    assert {bool(note["acknowledges"]) for note in stored["note/1"]} == {True, False}
    assert any(each["judged"] and each["unjudged"] and each["early"] for each in stored["withdrawal/1"])
    assert any(check["failing_count"] > 50 for gate in stored["gate/1"] for check in gate["checks"].values())
    assert set().union(*map(disclosed, stored["gate/1"])) >= {
        *("second-look", "other-pool", "retrospective", "retried", "code-changed", "imported", "known"),
        *("excluded", "no-spread", "few-units", "paths-dropped", "degenerate-threshold"),
    }


@pytest.mark.parametrize("twin", ["judged", "waiting"])
def test_the_first_corpus_calls_every_function(twin):
    expected = corpus.expected(f"corpus-1/functions-{twin}")
    gates = [*expected["judged"].values(), *(step["gate"] for step in expected["steps"])]
    text = " ".join(each["rule"] for gate in gates for part in ("checks", "reported") for each in gate[part].values())
    assert set(re.findall(r"(\w+)\(", text)) == {
        *("abs", "log", "exp", "sqrt", "finite", "field"),
        *("every", "any", "count", "sum", "min", "max", "iqm", "mean", "median", "sd"),
        *("lower", "upper", "boot_lower", "boot_upper", "rate_lower", "rate_upper", "p_value", "holm", "fdr"),
    }
    assert set(re.findall(r"(\w+)=", text)) == {"by", "confidence", "sides", "versus", "method", "test", "side"}
    assert set(re.findall(r'test="(\w+)"', text)) == {"t", "sign", "wilcoxon", "permutation"}


def test_some_corpus_holds_each_format_that_is_written_now(tmp_path):
    """A release that brings a format must bring a study that has it."""
    formats = {"timestamp/1"}  # the first corpus has this one, which the test above shows
    for name in ("selection-judged", "withdrawal", "amended-judged", "ragged-judged"):
        lab = corpus.unpack(f"corpus-2/{name}", tmp_path / name)
        for path in lab.git("ls-files", "gates/*.json").splitlines():
            document = lab.load(path)
            formats.add(document.get("provenance", document).get("format") or kinds.place_of(path).kind.format)
    assert formats >= {kind.format for kind in kinds.KINDS.values()}
