"""Which levels count as touched, and what a second look at them discloses."""

from builder import RUN, disclosed
from memory import Study, failed
from texts import AFTER_PILOT, SECOND_LOOK, SUCCESSOR, imported, second_stage


def in_gate(study, stage):
    """The disclosures that were stored with a pass."""
    gate = study.load(f"gates/{stage}.json")
    assert gate["verdict"] == "pass"
    return disclosed(gate)


def test_the_same_levels_in_another_pool_are_disclosed():
    study = failed().freeze('pool = "vision"\n' + RUN, "b").judge("b/pilot")
    assert "other-pool" in in_gate(study, "b/pilot")
    assert study.unmet(require=["b/pilot"]) == ["b/pilot discloses `other-pool`"]
    assert study.unmet(require=["b/pilot"], allow=["other-pool"]) == []


def test_giving_up_the_claim_is_a_second_look_only_at_touched_levels():
    study = failed().freeze(imported(1, SECOND_LOOK) + second_stage(21, SECOND_LOOK), "b")
    study.hand_in("b/pilot", 1).hand_in("b/confirm", 21)
    assert "second-look" in in_gate(study, "b/pilot")
    assert "second-look" not in in_gate(study, "b/confirm")


def test_a_second_look_that_opens_with_the_first_does_not_spoil_it():
    study = Study().freeze(imported(1) + second_stage(1, SECOND_LOOK)).hand_in("a/pilot", 1).check("a/confirm")
    assert "second-look" not in in_gate(study, "a/pilot")
    assert "second-look" in in_gate(study, "a/confirm")


def test_an_imported_stage_that_never_got_its_turn_touches_nothing():
    study = Study().freeze(imported(1) + second_stage(11, AFTER_PILOT)).hand_in("a/pilot", 1, accuracy=0.5)
    study.freeze(SUCCESSOR + imported(11), "b").hand_in("b/pilot", 11)
    assert in_gate(study, "b/pilot") == {"imported"}
