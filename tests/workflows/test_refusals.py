"""Each command asks the verifier, and the rules for waiting, before it writes. tests/verifier has the rules' cases."""

import shutil

import pytest
from builder import Lab
from texts import GATE, LOCK, SUCCESSOR, imported, results


def without_history(lab):
    """The same files in a new repository, so that only their contents can give anything away."""
    shutil.rmtree(lab / ".git")
    return Lab.create(lab.path)


def accused(lab):
    return {(violation["code"], *violation["files"]) for violation in lab.gate("audit", status=3)["violations"]}


def test_a_successor_waits_until_its_forerunner_is_closed(frozen):
    assert frozen.draft(SUCCESSOR + imported(21), "b").refusal("freeze", "b", status=4) == "still-open"
    frozen.gate("withdraw", "a", "--reason", "Too small.")
    assert frozen.refusal("run", "a/pilot", status=4) == "closed"
    frozen.gate("freeze", "b")


def test_an_id_that_differs_only_by_case(frozen):
    if (frozen / "protocols/A.toml").exists():
        pytest.skip("The file system ignores letter case.")
    assert frozen.draft(imported(21), "A").refusal("freeze", "A", status=2) == "same-id"


def test_a_lock_or_a_withdrawal_on_another_branch(frozen):
    frozen.draft(imported(21), "b").git("switch", "--quiet", "--create", "side")
    frozen.gate("freeze", "b")
    frozen.gate("withdraw", "a", "--reason", "Too small.")
    frozen.git("switch", "--quiet", "main")
    assert frozen.refusal("run", "a/pilot", status=3) == "elsewhere"
    assert frozen.draft(imported(31), "b").refusal("freeze", "b", status=3) == "elsewhere"


def test_a_stage_waits_for_the_verdict_before_it(frozen):
    frozen.gate("run", "pilot")
    for command in ("open", "run", "check"):
        assert frozen.refusal(command, "confirm", status=4) == "earlier-stage"
    assert not (frozen / "gates/a/confirm").exists()


def test_a_verdict_that_a_lock_binds_is_gone(failed):
    (failed.freeze(imported(21), "b") / GATE).unlink()
    assert accused(without_history(failed)) == {("bound-evidence", GATE)}
    assert failed.put(results(21)).refusal("check", "b/pilot", status=3) == "bound-evidence"


def test_an_unreadable_lock_that_was_owned_up_to_closes_its_protocol(frozen):
    lab = without_history(frozen.replace(LOCK, '"text"', '"lost"'))
    (violation,) = lab.gate("audit", status=3)["violations"]
    lab.gate("note", "a", "Damaged.", "--acknowledge", violation["id"])
    assert lab.refusal("run", "a/pilot", status=4) == "closed"
