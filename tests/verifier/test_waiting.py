"""What may be frozen or judged, and what has to wait."""

import pytest
from memory import Study, failed, refusal
from texts import AFTER_PILOT, PERMITS, RECORD, SUCCESSOR, again, imported, move, results, second_stage


def at_milestone_2():
    """Another protocol is frozen there, whose second stage follows from the milestone of its first."""
    study = Study().freeze(imported(1, move(1, 2))).hand_in("a/pilot", 1)
    return study.freeze(imported(11, move(2, 3)) + second_stage(21, AFTER_PILOT + move(3, 4)), "c")


REFUSED_DRAFTS = {
    "a successor of a draft": (lambda: Study().draft(), SUCCESSOR + imported(21), (4, "not-frozen")),
    "a successor of an open protocol": (lambda: Study().freeze(), SUCCESSOR + imported(21), (4, "still-open")),
    "after a failure": (failed, imported(21, 'after = "a/pilot"\n'), (4, "closed")),
    "after a stage that a failure closed": (failed, imported(21, 'after = "a/confirm"\n'), (4, "closed")),
    "a successor with old seeds as its levels": (failed, SUCCESSOR + imported(101), (3, "touched")),
    "a milestone that only another protocol leads to": (
        at_milestone_2,
        imported(31, 'after = "c/pilot"\n' + move(3, 4)),
        (3, "milestone"),
    ),
}


@pytest.mark.parametrize("name", REFUSED_DRAFTS)
def test_a_draft_is_refused(name):
    start, text, expected = REFUSED_DRAFTS[name]
    assert refusal(start().freeze, text, "b") == expected


def test_any_one_pass_permits_a_protocol():
    study = Study().freeze(imported(1, PERMITS)).freeze(imported(11, PERMITS), "c")
    assert refusal(study.freeze, imported(21), "b") == (4, "not-permitted")
    study.hand_in("a/pilot", 1, accuracy=0.5)
    assert refusal(study.freeze, imported(21), "b") == (4, "not-permitted")
    assert study.hand_in("c/pilot", 11).freeze(imported(21), "b").audit().ok


def test_a_violation_stops_the_protocols_that_come_after_it_and_no_others():
    study = Study().freeze().freeze(imported(21, 'after = "a/pilot"\n'), "b").freeze(imported(31), "c")
    study.judge("a/pilot").edit(RECORD, "0.901", "0.999").save(results(21))
    assert refusal(study.check, "b/pilot") == (3, "evidence-changed")
    assert study.hand_in("c/pilot", 31).load("gates/c/pilot.json")["verdict"] == "pass"


def test_a_second_look_waits_for_the_first_and_is_closed_with_it():
    study = Study().freeze().freeze(again("a/pilot"), "b")
    assert refusal(study.check, "b/pilot") == (4, "earlier-stage")
    assert refusal(study.withdraw("a").check, "b/pilot") == (4, "closed")
