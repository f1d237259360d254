"""An experiment is known by its content: the files that it runs, and the values that it gives."""

import pytest
from builder import RUNNER
from memory import Study, refusal
from texts import SECOND_LOOK, five, imported, move, runs, values

FIRST = move(0, 1)
COPY = {"other/copy.py": RUNNER}


def failure(folder=""):
    return Study(folder=folder).freeze(runs("1..3", FIRST)).judge("a/pilot", 0.5)


def obstacles(study):
    return [obstacle.code for obstacle in study.state().obstacles]


@pytest.mark.parametrize("script", ["./code/train.py", "other/copy.py", "--script=other/copy.py"])
def test_a_renamed_unit_is_touched_if_the_script_is_the_same(script):
    study = failure().freeze(runs("1..3", unit="trial", script=script), "b", COPY, force=True)
    assert obstacles(study) == ["touched"]


def test_another_script_with_another_unit_is_another_experiment():
    files = {"other/copy.py": "print('something else')\n"}
    assert obstacles(failure().freeze(runs("1..3", unit="subject", script="other/copy.py"), "b", files)) == []


def test_the_old_unit_stays_touched_in_another_role():
    text = runs("11..13", unit="task").replace("factors = { ", 'factors = { seed = "1..3", ')
    text = text + 'replicates = ["seed"]\n'
    assert obstacles(failure().freeze(text, "b", force=True)) == ["touched"]


def test_a_sibling_study_with_the_same_script_shares_levels_and_tries():
    sibling = Study(failure("one/").repository, "two/")
    assert refusal(sibling.freeze, runs("1..3", FIRST), "b") == (3, "touched")
    (step,) = sibling.freeze(runs("11..13", FIRST), "b").judge("b/pilot").audit().transitions
    assert (step.tries, step.attempts[0].study) == (2, "one/")


def test_a_later_sibling_takes_nothing_from_an_earlier_pass():
    study = Study(folder="one/").freeze(runs("1..3", FIRST)).judge("a/pilot")
    Study(study.repository, "two/").freeze(runs("1..3", FIRST + SECOND_LOOK)).judge("a/pilot", 0.5)
    assert study.unmet(milestone=1, tries=1) == []


def test_siblings_that_meet_in_a_merge_are_disclosed_and_not_accused():
    study = Study(folder="two/").save({"README.md": ""})
    other = Study(study.repository.clone(), "one/").freeze(runs("1..3")).judge("a/pilot", 0.5)
    study.freeze(runs("1..3", FIRST)).judge("a/pilot").pull(other)
    assert study.unmet(milestone=1) == ["a/pilot discloses `second-look`"]


def test_an_unrelated_namesake_may_be_deleted():
    neighbour = Study(folder="one/").freeze(imported(1)).hand_in("a/pilot", 1)
    study = Study(neighbour.repository, "two/").freeze(runs("1..3", FIRST)).judge("a/pilot")
    neighbour.remove("").save()
    assert study.unmet(milestone=1, tries=1) == []


def test_a_finished_study_may_be_moved_aside_for_a_new_one():
    archived = Study(folder="study/").freeze(imported(1, FIRST)).hand_in("a/pilot", 1).move("archive/")
    study = Study(archived.repository, "study/").freeze(runs("1..3", FIRST)).judge("a/pilot")
    for each in (study, archived):
        assert each.unmet(milestone=1, tries=1) == []
        assert not each.disclosed() & {"restored", "elsewhere"}


def test_a_failure_that_is_moved_aside_keeps_its_levels():
    archived = Study(folder="study/").freeze(imported(1, FIRST)).hand_in("a/pilot", 1, 0.5).move("archive/")
    text = imported(1, FIRST).replace("out/", "new/")
    assert refusal(Study(archived.repository, "study/").freeze, text, "b") == (3, "touched")


def test_a_failure_cannot_be_lost_in_the_move():
    archived = failure("study/").remove("gates/a/pilot").move("archive/")
    for folder in ("study/", "archive/"):
        assert "evidence-removed" in {code for code, *_ in Study(archived.repository, folder).accused()}


def test_old_values_are_known_again_in_another_study():
    first = Study(folder="one/").freeze(five(1)).save(values(1)).check("a/pilot")
    second = Study(first.repository, "two/").freeze(five(11), "b").save(values(11)).check("b/pilot")
    assert "second-look" in second.disclosed("b/pilot")
    assert "second-look" not in first.disclosed("a/pilot")


def test_of_two_stages_with_the_same_values_only_the_later_is_a_second_look():
    study = Study().freeze(five(1)).freeze(five(11), "b").save(values(1)).check("a/pilot")
    study.save(values(11)).check("b/pilot")
    assert ["second-look" in study.disclosed(stage) for stage in ("a/pilot", "b/pilot")] == [False, True]


def test_a_ceiling_may_be_reached_twice():
    study = Study().freeze(five(1)).save(values(1, spread=0)).check("a/pilot")
    study.freeze(five(11), "b").save(values(11, spread=0)).check("b/pilot")
    assert "second-look" not in study.disclosed()
