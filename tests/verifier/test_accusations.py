"""Exactly what an audit accuses, and of which files. Each case returns a study that has been tampered with."""

import json

import pytest
from memory import Study, failed, passed
from texts import AFTER_PILOT, GATE, LOCK, OPENING, PERMITS, RECORD, imported, results, second_stage

CONFIRM_OPENING = "gates/a/confirm/opening.json"
SECOND_RECORD = RECORD.replace(".json", "-better.json")
ATTEMPT = "gates/a/pilot/attempts/0000-00000001.json"
OTHER_HASH = "0" * 64


def opened_after_a_failure():
    study = failed()
    return study.put({CONFIRM_OPENING: json.dumps(study.load(OPENING) | {"stage": "confirm"})}).without_history()


def opened_before_a_verdict():
    return opened_after_a_failure().remove(GATE).without_history()


def a_pass_that_permits_in_hindsight():
    study = Study()
    colleague = study.clone().freeze(imported(21), "b")
    return study.freeze(imported(1, PERMITS)).hand_in("a/pilot", 1).pull(colleague)


def a_lock_taken_from_a_branch_without_the_one_before_it():
    study = Study().switch("side").freeze(imported(1)).freeze(imported(11, 'after = "a/pilot"\n'), "b")
    taken = {path: data for path, data in study.tree.files.items() if path.startswith(("gates/b", "protocols/b"))}
    return study.switch("main").save(taken)


def a_verdict_that_a_lock_binds_is_gone():
    return failed().freeze(imported(21), "b").remove(GATE).without_history()


def a_verdict_that_only_a_later_gate_binds_is_gone():
    study = failed().freeze(imported(21), "b").freeze(imported(31), "c")
    study.hand_in("b/pilot", 21, accuracy=0.5).hand_in("c/pilot", 31)
    return study.remove("gates/b/pilot.json").without_history()


def a_verdict_in_one_clone_and_a_withdrawal_in_another():
    study = Study().freeze()
    colleague = study.clone().withdraw("a")
    return study.judge("a/pilot").pull(colleague)


def a_gate_that_no_protocol_planned():
    study = passed()
    return study.save({"gates/a/extra.json": study.tree.read(GATE)})


def a_gate_without_a_lock():
    study = passed()
    return study.save({"gates/b/pilot.json": study.tree.read(GATE)})


def an_opening_from_another_lock():
    return Study().freeze().open("a/pilot").forge(OPENING, lambda opening: opening.update(lock=OTHER_HASH))


def a_record_with_other_seeds():
    return passed().remove(GATE).forge(RECORD, lambda record: record["seeds"].update(data=7))


def a_record_from_another_lock():
    return passed().remove(GATE).forge(RECORD, lambda record: record["provenance"].update(lock=OTHER_HASH))


def a_second_record_of_one_run():
    study = passed().remove(GATE)
    return study.put({SECOND_RECORD: study.tree.read(RECORD)}).edit(SECOND_RECORD, "0.901", "0.999").without_history()


def an_attempt_from_another_opening():
    return Study().freeze().crash("a/pilot").forge(ATTEMPT, lambda attempt: attempt.update(opening=OTHER_HASH))


ONLY_VIOLATION = {
    opened_after_a_failure: ("out-of-order", CONFIRM_OPENING),
    opened_before_a_verdict: ("out-of-order", CONFIRM_OPENING),
    a_pass_that_permits_in_hindsight: ("not-permitted", "gates/b/lock.json"),
    a_lock_taken_from_a_branch_without_the_one_before_it: ("out-of-order", "gates/b/lock.json"),
    a_verdict_that_a_lock_binds_is_gone: ("bound-evidence", GATE),
    a_verdict_that_only_a_later_gate_binds_is_gone: ("verdict-mismatch", "gates/c/pilot.json"),
    a_verdict_in_one_clone_and_a_withdrawal_in_another: ("after-withdrawal", OPENING),
    a_gate_that_no_protocol_planned: ("surplus", "gates/a/extra.json"),
    a_gate_without_a_lock: ("surplus", "gates/b/pilot.json"),
    an_opening_from_another_lock: ("unstamped", OPENING),
    a_record_with_other_seeds: ("unstamped", RECORD),
    a_record_from_another_lock: ("unstamped", RECORD),
    a_second_record_of_one_run: ("surplus", SECOND_RECORD),
    an_attempt_from_another_opening: ("surplus", ATTEMPT),
}


@pytest.mark.parametrize("tampered", ONLY_VIOLATION)
def test_one_breach_is_one_violation(tampered):
    assert tampered().accused() == {ONLY_VIOLATION[tampered]}


def test_a_verdict_on_records_that_a_colleague_had_early():
    study = Study().freeze(imported(1) + second_stage(11, AFTER_PILOT))
    colleague = study.clone().put(results(11)).withdraw("a")
    study.hand_in("a/pilot", 1).hand_in("a/confirm", 11)
    assert ("early-records", "gates/a/confirm.json") in study.pull(colleague).accused()


def test_two_different_locks_under_one_id():
    study = Study()
    colleague = study.clone().freeze(imported(1).replace("0.7", "0.1"))
    assert ("evidence-made-twice", LOCK) in study.freeze(imported(1)).pull(colleague).accused()


def test_a_permit_does_not_reach_back_to_what_was_frozen_before_it():
    assert Study().freeze(imported(21), "b").freeze(imported(1, PERMITS)).accused() == set()


def test_evidence_that_was_changed_back_is_only_disclosed():
    study = passed().edit(RECORD, "0.901", "0.999").save().edit(RECORD, "0.999", "0.901").save()
    assert study.accused() == set()
    assert study.disclosed() == {"restored"}
