"""A stage that continues another keeps what was honestly made, and launders nothing."""

import random

import pytest
from builder import RUN, RUNNER
from memory import DRAWN, Study, passed, ref_of, refusal
from texts import five, imported, move, results, runs, values

from prereg_gate.codes import ALLOWABLE
from prereg_gate.errors import ProtocolError
from prereg_gate.protocol.successor import successor_text
from prereg_gate.verifier.witnessing import why_not_drawn

FIRST = runs("1..4")


def continuing(text, old="a"):
    """The text, as a successor of `old` whose pilot continues that one's."""
    supersedes = f'supersedes = {{ protocol = "{old}", reason = "A slip." }}\n'
    return supersedes + text.replace("[stages.pilot]\n", f'[stages.pilot]\ncontinues = "{old}/pilot"\n')


def halfway(text=FIRST, accuracy=0.9, files=()):
    return Study().freeze(text, files=files).run("a/pilot", accuracy, runs=[0, 2]).withdraw("a")


def finish(study, stage="b/pilot", accuracy=0.9):
    """Makes the runs that are missing, and judges the stage."""
    evidence = study.state().evidence.stages[ref_of(stage)]
    missing = [run for run in range(evidence.stage.plan.size) if run not in evidence.runs.records]
    return study.run(stage, accuracy, runs=missing).check(stage)


def starred(study, stage="b/pilot"):
    assert study.accused() == set()
    return study.disclosed(stage) & set(ALLOWABLE)


def used_up(text=FIRST, made=(0, 1, 2), accuracy=0.9):
    return (
        Study().freeze(text + "attempts = 1\n").run("a/pilot", accuracy, runs=made).crash("a/pilot", 3).check("a/pilot")
    )


NOTHING = set()
AMENDED = {"amended"}
BOTH = {"amended", "second-look"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (FIRST.replace("Our own", "The own") + 'description = "Words."  # and a comment\n', NOTHING),
        ('does_not_establish = ["much"]\n' + FIRST + "confidence = 0.95\n", NOTHING),
        (
            FIRST + '[stages.later]\nrecords = "r.csv"\nfactors.n = [8, 9]\nunit = "n"\nchecks.a = "mean(x) > 0"',
            NOTHING,
        ),
        (FIRST + "timeout = 60\n", AMENDED),
        ("attempts = 9\n" + FIRST, AMENDED),
        ('bind = ["code"]\n' + FIRST, AMENDED),
        (FIRST.replace('"python"', '"python3"'), AMENDED),
        (FIRST.replace(">= 0.7", ">= 0.6"), BOTH),
        (FIRST.replace("1..4", "0..5"), BOTH),
        (FIRST + "confidence = 0.8\n", BOTH),
        (FIRST + move(0, 1), BOTH),
        (FIRST + 'seeds.data = "seed + 7"\n', BOTH),
        (FIRST + 'defaults.mean_method = "t"\n', BOTH),
        (FIRST + 'exclude = { when = "not finite(acc)", at_most = 1 }\n', BOTH),
        ("parameters.layers = []\n" + FIRST, BOTH),
        ("rerun_tolerance = 0.5\n" + FIRST, BOTH),
    ],
)
def test_what_a_difference_costs(text, expected):
    assert starred(finish(halfway().freeze(continuing(text), "b"))) == expected


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ('description = "Words."\n', NOTHING),
        ('format = "csv"\ncolumns.acc = "acc"\n', AMENDED),
        ('where = "seed > 0"\n', BOTH),
        ('take = "last"\n', BOTH),
    ],
)
def test_what_a_difference_in_reading_costs(more, expected):
    study = Study().freeze(imported(1)).save({"out/1.csv": "seed,acc\n1,0.9001\n"}).withdraw("a")
    assert starred(study.freeze(continuing(imported(1, more)), "b").hand_in("b/pilot", 1)) == expected


def test_a_threshold_behind_a_derived_name_or_in_a_file_is_a_rule():
    text = 'derived.gain = "acc - 0.2"\nderived.idle = "acc"\n' + FIRST.replace("lower(acc)", "lower(gain)")
    assert starred(halfway(text).freeze(continuing(text.replace("0.2", "0.1")), "b")) == BOTH
    assert starred(halfway(text).freeze(continuing(text.replace('derived.idle = "acc"', "")), "b")) == NOTHING
    text = FIRST.replace('"1..4"', '{ file = "seeds.txt" }')
    study = halfway(text, files={"seeds.txt": "1\n2\n3\n4\n"})
    assert starred(study.freeze(continuing(text), "b", {"seeds.txt": "1\n2\n3\n4\n5\n"})) == BOTH


def test_rules_may_change_before_any_run_has_started():
    text = continuing(FIRST.replace(">= 0.7", ">= 0.6"))
    assert starred(Study().freeze(FIRST).open("a/pilot").withdraw("a").freeze(text, "b")) == AMENDED
    assert starred(Study().freeze(FIRST).crash("a/pilot").withdraw("a").freeze(text, "b")) == BOTH


def test_records_keep_their_levels_when_the_plan_is_another():
    study = finish(halfway(accuracy=0.8).freeze(continuing(FIRST.replace('"1..4"', "[9, 4, 3, 2, 1]")), "b"))
    gate = study.load("gates/b/pilot.json")
    assert gate["checks"]["bound"]["unit_means"] == pytest.approx(
        {"9": 0.909, "4": 0.904, "3": 0.803, "2": 0.902, "1": 0.801}
    )
    assert "gates/a/pilot/records/0002-seed=3.json" in gate["evidence"]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (continuing(FIRST.replace("1..4", "1..3")), "factors.seed"),
        (continuing(FIRST.replace("{ seed", "{ arm = [1], seed")), "factors"),
        (continuing(imported(1).replace("1..3", "1..4")), "continues"),
        (continuing(FIRST).partition("\n")[2], "continues"),
        (continuing(FIRST).replace("a/pilot", "pilot"), "continues"),
        (continuing(FIRST).replace("a/pilot", "a/pilots"), "continues"),
    ],
)
def test_what_cannot_take_the_records_over(text, key):
    with pytest.raises(ProtocolError) as raised:
        halfway().freeze(text, "b")
    assert [fault.key for fault in raised.value.faults] == [f"stages.pilot.{key}"]


VALID = 'validity.sane = "every(finite(acc) and acc > 0.6)"\n'
LENIENT = 'missing.at_most = 1\nfail_only_if = "mean(acc) < 0"\n'
BARRED = {
    "a failure": lambda: Study().freeze(FIRST).judge("a/pilot", 0.5),
    "a pass": lambda: Study().freeze(FIRST).judge("a/pilot"),
    "an invalid experiment": lambda: Study().freeze(FIRST + VALID).judge("a/pilot", 0.5),
    "one with a crash besides": lambda: used_up(FIRST + VALID, accuracy=0.5),
    "too many exclusions": lambda: used_up(FIRST + 'exclude = { when = "seed < 3 and finite(acc)", at_most = 1 }\n'),
    "a lost run that was allowed for": lambda: used_up(FIRST + LENIENT, accuracy=0.5),
    "a stage that was never opened": lambda: Study().freeze(FIRST).withdraw("a"),
    "one that is continued": lambda: halfway().freeze(continuing(FIRST), "z").withdraw("z"),
}


@pytest.mark.parametrize("name", BARRED)
def test_a_forged_lock_is_held_to_the_rules_of_the_freeze(name):
    study = BARRED[name]()
    assert refusal(study.freeze, continuing(FIRST), "b") == (3, "not-continuable")
    study.freeze(continuing(FIRST), "b", force=True)
    assert study.accused() == {("not-continuable", "gates/b/pilot/opening.json")}
    assert refusal(study.own_up().run, "b/pilot") == (4, "closed")


def test_a_stage_that_is_still_open_is_not_continued():
    study = Study().freeze(FIRST).run("a/pilot", runs=[0])
    assert refusal(study.freeze, continuing(FIRST), "b") == (4, "still-open")
    assert study.freeze(continuing(FIRST), "b", force=True).accused() == {
        ("not-continuable", "gates/b/pilot/opening.json")
    }


def test_the_limit_on_attempts_starts_again():
    text = FIRST + VALID
    study = used_up(text).freeze(continuing(text + "attempts = 1\n"), "b")
    assert study.state().evidence.stages[ref_of("b/pilot")].exhausted == []
    assert starred(finish(study)) == {"retried"}
    assert study.state().passed(ref_of("b/pilot"))


def test_two_branches_cannot_each_continue_a_stage():
    ours = halfway()
    theirs = ours.clone().freeze(continuing(FIRST), "c")
    finish(ours.freeze(continuing(FIRST), "b")).pull(theirs)
    assert ("not-continuable", "gates/b/pilot/opening.json") in ours.accused()
    for name, other in ("bc", "cb"):
        ours.forge(f"gates/{name}/lock.json", lambda lock, other=other: lock["seen"].append(other))
    assert ("not-continuable", "gates/b/pilot/opening.json") in ours.accused()


def test_a_bad_record_cannot_be_shed():
    again = halfway(accuracy=0.1).freeze(continuing(FIRST), "b").run("b/pilot")
    assert {code for code, *_ in again.accused()} == {"surplus"}

    squashed = halfway(accuracy=0.1).freeze(continuing(FIRST), "b").remove("gates/a/pilot/records").without_history()
    assert ("not-continuable", "gates/b/pilot/opening.json") in squashed.accused()

    aside = Study().freeze(FIRST).open("a/pilot").switch("side").run("a/pilot", 0.1, runs=[0]).switch("main")
    assert refusal(aside.withdraw("a").freeze, continuing(FIRST), "b") == (3, "elsewhere")


def test_a_violation_in_the_old_stage_reaches_the_new():
    study = finish(halfway().freeze(continuing(FIRST), "b"))
    study.edit("gates/a/pilot/records/0000-seed=1.json", "0.901", "0.999").save().own_up()
    assert not study.state().passed(ref_of("b/pilot"))
    void = halfway().edit("gates/a/pilot/records/0000-seed=1.json", "0.901", "0.999").save().own_up()
    assert refusal(void.freeze, continuing(FIRST), "b") == (3, "not-continuable")


def test_a_flaw_of_an_earlier_stage_is_not_shed_with_after():
    study = Study().freeze().crash("a/pilot").judge("a/pilot").run("a/confirm", runs=[0]).withdraw("a")
    text = RUN[: RUN.index("[stages.pilot]")] + RUN[RUN.index("[stages.confirm]") :]
    text = 'supersedes = { protocol = "a", reason = "A slip." }\n' + text.replace(
        'after = "pilot"', 'continues = "a/confirm"'
    )
    finish(study.freeze(text, "b"), "b/confirm")
    assert study.unmet(milestone=2, allow=BOTH) == ["a/pilot discloses `retried`"]


def test_levels_must_be_fresh_if_they_were_added_or_released():
    assert refusal(halfway().rehearse("a/pilot", [9]).freeze, continuing(runs("1..9")), "b") == (3, "touched")
    released = halfway().freeze(runs("4..5"), "z").judge("z/pilot")
    assert refusal(released.freeze, continuing(FIRST), "b") == (3, "touched")
    assert refusal(halfway().freeze(continuing(FIRST), "b").freeze, runs("4..5"), "z") == (3, "touched")


def test_imported_records_of_added_levels_must_be_new():
    study = Study().freeze(imported(1)).save({"out/1.csv": "seed,acc\n1,0.9\n4,0.9\n"}).withdraw("a")
    assert refusal(study.freeze, continuing(imported(1).replace("1..3", "1..4")), "b") == (3, "early-records")
    study.freeze(continuing(imported(1).replace('"1..3"', "[1, 2, 3, 5]")), "b")


def test_imported_records_that_came_too_soon_stay_so():
    study = Study().save(results(1)).freeze(imported(1), force=True).withdraw("a")
    assert refusal(study.freeze, continuing(imported(1)), "b") == (3, "early-records")
    study = Study().freeze(imported(1, "retrospective = true\n")).withdraw("a")
    assert refusal(study.freeze, continuing(imported(1)), "b") == (2, "invalid-protocol")


def test_replaced_values_are_known_across_an_amendment():
    study = Study().freeze(five(1)).save({"out/1.csv": "seed,acc\n1,0.1\n"}).withdraw("a")
    assert starred(study.freeze(continuing(five(1)), "b").save(values(1)).check("b/pilot")) == {"retried"}


def test_a_weaker_baseline_is_no_mended_runner():
    sources = 'records = [{ path = "old.csv", known = true, set.arm = "a" }, { path = "new.csv", set.arm = "b" }]'
    text = imported(1).replace('records = "out/1.csv"', sources).replace("{ seed", '{ arm = ["a", "b"], seed')
    text = text.replace("lower(acc) >= 0.7", "mean(acc[arm == 'b'] - acc[arm == 'a']) > 0")
    study = Study().freeze(text, files={"old.csv": "seed,acc\n1,9\n2,9\n3,9\n"}).withdraw("a")
    assert starred(study.freeze(continuing(text), "b", {"old.csv": "seed,acc\n1,1\n2,1\n3,1\n"})) == BOTH


def test_inherited_records_must_have_the_metrics():
    assert refusal(halfway().freeze, continuing(FIRST.replace("acc", "loss")), "b") == (3, "not-continuable")


def test_a_drawn_stage_keeps_its_draw():
    study = Study().freeze(DRAWN).judge("a/pilot").witness().run("a/confirm", runs=[0]).withdraw("a")
    old = study.state().evidence.locked["a"].protocol
    text = successor_text(old, old.text, "A slip.", ["pilot"], ["confirm"])
    assert refusal(study.freeze, text.replace("draw = 3", "draw = 4"), "b") == (2, "invalid-protocol")
    stages = finish(study.freeze(text, "b"), "b/confirm").state().evidence.stages
    assert stages[ref_of("b/confirm")].stage.layout == stages[ref_of("a/confirm")].stage.layout
    assert why_not_drawn(old.witness, stages[ref_of("b/confirm")]) == ""
    assert study.unmet(require=["b/confirm"]) == []


def test_a_chain_is_one_try():
    text = runs("1..6", move(0, 1))
    study = Study().freeze(text).run("a/pilot", runs=range(5)).withdraw("a").freeze(continuing(text), "b")
    finish(study.withdraw("b").freeze(continuing(text, "b"), "c"), "c/pilot")
    (step,) = study.audit().transitions
    assert (step.tries, step.attempts, study.unmet(milestone=1, tries=1)) == (1, [], [])


def test_a_chain_that_fails_is_one_try_even_without_its_milestone():
    study = finish(halfway(FIRST + move(0, 1)).freeze(continuing(FIRST), "b"), accuracy=0.1)
    (step,) = study.freeze(runs("11..12", move(0, 1)), "z").judge("z/pilot").audit().transitions
    assert (step.tries, [(attempt.protocol, attempt.outcome) for attempt in step.attempts]) == (2, [("b", "fail")])


def test_an_amendment_does_not_move_the_baseline():
    assert finish(halfway(FIRST + move(0, 1)).freeze(continuing(FIRST + move(41, 42)), "b")).audit().milestone is None


def test_the_audit_shows_what_any_successor_changed():
    text = RUN.replace("[stages.pilot]", "[stages.again]").replace('"pilot"', '"again"').replace("1..2", "3..4")
    text = 'supersedes = { protocol = "a", reason = "A crash bug." }\n' + text.replace(">= 0.75", ">= 0.4")
    study = Study().freeze().judge("a/pilot", 0.5).freeze(text, "b", {"code/train.py": RUNNER + "# tuned\n"})
    (succession,) = study.audit().successions
    keys = {key.name: (key.old, key.new) for key in succession.keys}
    assert keys["stages.again.checks.floor"] == ("every(acc >= 0.75)", "every(acc >= 0.4)")
    assert succession.easier == ["stages.again.checks.floor: `acc >= 0.75` became `acc >= 0.4`"]
    assert [file.name for file in succession.files] == ["code/train.py"]
    assert [(stage.state, stage.records) for stage in succession.stages] == [("fail", 2), ("unopened", 0)]


def test_a_stage_that_passed_is_not_missed_in_the_successor():
    text = RUN[: RUN.index("[stages.pilot]")] + RUN[RUN.index("[stages.confirm]") :].replace('"pilot"', '"a/pilot"')
    study = passed().withdraw("a").freeze('supersedes = { protocol = "a", reason = "Why not." }\n' + text, "b")
    (succession,) = study.audit().successions
    assert (succession.keys, succession.files, succession.easier) == ([], [], [])


@pytest.mark.parametrize("seed", range(12))
def test_no_chain_of_amendments_launders_anything(seed):
    """Whatever is changed at whichever step, even if it is put back, the last stage discloses. No record is lost."""
    chance = random.Random(seed)
    plan = {"last": 6, "floor": 0.7, "code": 0, "title": 0}
    expected = set()
    made = {}
    study = Study()
    old = None
    for name in "abcd"[: chance.randint(2, 4)]:
        text = runs(f"1..{plan['last']}").replace("0.7", str(plan["floor"])).replace("Our", f"Our {plan['title']}")
        files = {"code/train.py": f"{RUNNER}# {plan['code']}\n"}
        study.freeze(continuing(text, old) if old else text, name, files).open(f"{name}/pilot")
        assert starred(study, f"{name}/pilot") - {"retried"} == expected

        accuracy = chance.choice([0.1, 0.9])
        for run in chance.sample(sorted(set(range(5)) - made.keys()), chance.randint(0, 1)):
            study.run(f"{name}/pilot", accuracy, runs=[run])
            made[run] = accuracy + (run + 1) / 1000
        records = study.state().evidence.stages[ref_of(f"{name}/pilot")].runs.records
        assert {run: record["metrics"]["acc"] for run, record in records.items()} == made

        study.withdraw(name)
        old = name
        change = chance.choice(list(plan))
        plan[change] = {"last": plan["last"] + 1, "floor": round(1 - plan["floor"], 1)}.get(change, 1 - plan[change])
        if change != "title":
            expected |= BOTH if made and change != "code" else AMENDED


def test_code_that_is_tuned_between_the_withdrawal_and_the_next_freeze():
    text = 'bind = ["model.py"]\n' + imported(1)
    study = Study().freeze(text, files={"model.py": "B = 0\n"}).withdraw("a")
    study.save({"model.py": "B = 1\n", **results(1)}).save({"model.py": "B = 0\n"})
    assert starred(study.freeze(continuing(text), "b").check("b/pilot")) == {"code-changed"}


def test_reordering_after_can_change_which_value_a_rule_reads():
    study = Study()
    for name, first, accuracy in (("high", 11, 0.95), ("low", 21, 0.75)):
        text = imported(first, 'reported = { floor = "mean(acc)" }\n').replace("stages.pilot", "stages.base")
        study.freeze(text, name).hand_in(f"{name}/base", first, accuracy)
    text = FIRST.replace(">= 0.7", ">= base.floor") + 'after = ["high/base", "low/base"]\n'
    study.freeze(text).run("a/pilot", runs=[0]).withdraw("a")
    study.freeze(continuing(text.replace('"high/base", "low/base"', '"low/base", "high/base"')), "b")
    assert starred(finish(study)) == BOTH
