"""What a demand rests on, and which passes move the milestone."""

from builder import RUN
from memory import Study, passed, refusal
from texts import PERMITS, RECORD, SECOND_LOOK, again, imported, move


def void(study):
    """Edits a record of a/pilot, and owns up to it."""
    return study.save({RECORD: study.tree.read(RECORD) + b"\n"}).own_up()


def pass_on_a_retry(study):
    assert study.crash("a/pilot").judge("a/pilot").disclosed("a/pilot") == {"retried"}
    return study


def test_a_demand_rests_on_earlier_stages():
    study = pass_on_a_retry(Study().freeze()).judge("a/confirm")
    assert study.disclosed("a/confirm") == set()
    assert study.unmet(require=["a/confirm"], allow=["second-look"]) == ["a/pilot discloses `retried`"]
    assert study.unmet(milestone=2, allow=["retried"]) == []


def test_a_demand_rests_on_the_pass_that_permitted_the_protocol():
    study = Study().freeze(imported(31, PERMITS), "c").hand_in("c/pilot", 31, accuracy=0.5)
    pass_on_a_retry(study.freeze(RUN.replace("[stages.confirm]", PERMITS + "[stages.confirm]")))
    study.freeze(imported(21), "b").hand_in("b/pilot", 21)
    assert study.unmet(require=["b/pilot"]) == ["a/pilot discloses `retried`"]


def test_second_looks_at_void_records_do_not_count():
    study = void(passed().freeze(again("a/pilot"), "b").freeze(again("a/pilot"), "c").check("b/pilot"))
    assert study.unmet(require=["b/pilot"], allow=["second-look"]) == ["b/pilot has not passed"]
    assert refusal(study.check, "c/pilot") == (4, "closed")


def test_a_milestone_rests_on_the_transitions_before_it():
    study = Study().freeze(imported(1), "old").hand_in("old/pilot", 1, accuracy=0.5)
    study.freeze(imported(2, SECOND_LOOK + move(1, 2))).hand_in("a/pilot", 2)
    study.freeze(imported(11, move(2, 3)), "b").hand_in("b/pilot", 11)
    assert study.unmet(milestone=3) == ["a/pilot discloses `second-look`"]


def test_a_pass_from_a_milestone_that_was_left_moves_nothing():
    study = Study().freeze(imported(1, move(1, 2))).freeze(imported(11, move(1, 5)), "b")
    audit = study.hand_in("a/pilot", 1).hand_in("b/pilot", 11).audit()
    assert audit.ok
    assert audit.milestone == 2
    assert [transition.protocol for transition in audit.transitions] == ["a"]


def test_a_transition_lists_the_setbacks_before_it_and_none_after():
    study = void(passed()).freeze(imported(21), "b").withdraw("b")
    study.freeze(imported(31, move(1, 2)), "c").hand_in("c/pilot", 31)
    audit = study.freeze(imported(41), "d").hand_in("d/pilot", 41, accuracy=0.5).audit()
    (transition,) = audit.transitions
    assert audit.ok
    assert [(attempt.protocol, attempt.outcome) for attempt in transition.attempts] == [
        ("a", "void"),
        ("b", "withdrawn"),
    ]
