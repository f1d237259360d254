"""Whatever was opened counts until it is accounted for."""

import pytest
from memory import Study
from texts import AFTER_PILOT, imported, move, runs, second_stage

FIRST = move(0, 1)


def step(study):
    (transition,) = study.audit().transitions
    return transition


def attempts(study):
    return {(each.protocol, each.stage, each.outcome, each.rival) for each in step(study).attempts}


def rivals():
    """`a` is one record short, and `b` has passed."""
    study = Study().freeze(runs("1..3", FIRST)).freeze(runs("11..13", FIRST), "b")
    return study.run("a/pilot", 0.5, runs=[0, 1]).judge("b/pilot")


def test_a_rival_without_a_verdict_blocks_the_demand_until_it_is_withdrawn():
    study = rivals()
    assert study.unmet(milestone=1) == ["b/pilot discloses `abandoned`"]
    assert study.unmet(milestone=1, allow=["abandoned"]) == []
    assert study.withdraw("a").unmet(milestone=1) == []
    assert attempts(study) == {("a", "pilot", "withdrawn", True)}


def test_a_rival_that_is_judged_after_the_pass_still_counts():
    study = rivals().run("a/pilot", 0.5, runs=[2]).check("a/pilot")
    assert (step(study).tries, study.unmet(milestone=1, tries=2)) == (2, [])
    assert study.unmet(milestone=1, tries=1) == ["milestone 1 took 2 tries, more than 1"]


def test_no_gate_stores_what_later_work_can_clear():
    assert rivals().load("gates/b/pilot.json")["disclosures"] == []


def test_a_stage_that_is_opened_after_the_pass_is_no_try_for_it():
    study = Study().freeze(runs("1..3", FIRST)).freeze(runs("11..13", FIRST), "b").judge("b/pilot")
    study.judge("a/pilot", 0.5)
    assert (step(study).tries, attempts(study)) == (1, set())
    assert [each.protocol for each in study.audit().attempts] == ["a"]


def test_a_try_on_a_parallel_branch_counts_although_the_pass_never_saw_it():
    study = Study().freeze(runs("1..3", FIRST)).freeze(runs("11..13", FIRST), "b")
    other = study.clone().judge("a/pilot", 0.5)
    assert step(study.judge("b/pilot").pull(other)).tries == 2


@pytest.mark.parametrize(("claim", "tries"), [(move(0, 2), 2), (FIRST, 2), ("", 1)])
def test_an_attempt_is_a_rival_if_its_claim_overlaps(claim, tries):
    study = Study().freeze(runs("1..3", claim)).judge("a/pilot", 0.5).freeze(runs("11..13", FIRST), "b")
    assert step(study.judge("b/pilot")).tries == tries


def test_a_pilot_that_led_to_the_milestone_is_a_try():
    study = Study().freeze(imported(1) + second_stage(11, AFTER_PILOT + FIRST)).hand_in("a/pilot", 1, 0.5)
    study.freeze(imported(21, FIRST), "b").hand_in("b/pilot", 21)
    assert attempts(study) == {("a", "pilot", "fail", True)}


def test_a_protocol_that_opened_nothing_is_no_try():
    study = Study().freeze(runs("1..3", FIRST)).withdraw("a").freeze(runs("11..13", FIRST), "b").judge("b/pilot")
    assert (step(study).tries, attempts(study)) == (1, set())


def test_a_branch_that_was_never_shared_is_a_hidden_attempt():
    study = Study().save({"README.md": ""}).switch("try").freeze(runs("1..3", FIRST)).judge("a/pilot", 0.5)
    study.switch("main").freeze(runs("11..13", FIRST), "b").judge("b/pilot")
    assert (step(study).tries, study.unmet(milestone=1)) == (2, [])
    assert attempts(study.clone()) == {("a", "pilot", "hidden", True)}
    assert study.clone().unmet(milestone=1) == ["b/pilot discloses `hidden-attempt`"]
    assert study.merge("try").clone().unmet(milestone=1) == []


def test_a_branch_that_only_froze_hides_nothing():
    study = Study().save({"README.md": ""}).switch("try").freeze(runs("1..3", FIRST))
    study.switch("main").freeze(runs("11..13", FIRST), "b").judge("b/pilot")
    assert study.clone().unmet(milestone=1) == []


def test_the_first_pass_cannot_skip_what_failed():
    study = Study().freeze(runs("1..3", FIRST)).judge("a/pilot", 0.5)
    study.freeze(runs("11..13", move(41, 42)), "b", force=True).judge("b/pilot")
    assert study.unmet(milestone=42) == ["no pass has moved the milestone yet"]


def test_tries_cannot_be_demanded_of_a_study_without_a_milestone():
    study = Study().freeze(runs("1..3")).judge("a/pilot")
    assert study.unmet(require=["a/pilot"], tries=1) != []


def test_two_people_who_check_the_same_records_make_one_verdict():
    study = Study().freeze(runs("1..3", FIRST)).run("a/pilot")
    other = study.clone().note("a").check("a/pilot")
    study.check("a/pilot").freeze(runs("11..13", 'after = "a/pilot"\n'), "b").judge("b/pilot")
    for merged in (study.clone().pull(other), other.clone().pull(study)):
        assert merged.unmet(milestone=1, require=["b/pilot"]) == []


def test_two_people_who_check_other_records_make_two():
    study = Study().freeze(imported(1, FIRST))
    other = study.clone().hand_in("a/pilot", 1, 0.8)
    assert {code for code, *_ in study.hand_in("a/pilot", 1).pull(other).accused()} == {"evidence-made-twice"}


@pytest.mark.parametrize(("text", "tries"), [(runs("1..3", FIRST), 1), (imported(1, FIRST), 2)])
def test_another_lock_of_the_same_id_counts_only_if_it_opened_something(text, tries):
    study = Study().draft(text)
    other = study.clone().freeze(text.replace("0.7", "0.95"))
    study.freeze(text)
    study.judge("a/pilot") if tries == 1 else study.hand_in("a/pilot", 1)
    study.repository.commits.update(other.repository.commits)
    study.repository.branches["theirs"] = other.repository.head
    assert (study.accused(), step(study).tries) == (set(), tries)
    assert "elsewhere" in study.disclosed()
