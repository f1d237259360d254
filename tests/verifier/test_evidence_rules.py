"""The rules between stages and protocols: what may be frozen, what an audit accuses, and what a demand rests on."""

import json
import shutil

import pytest
from builder import IMPORTED, RUN, Lab, disclosed

SUCCESSOR = 'supersedes = { protocol = "a", reason = "A better design." }\n'
PERMITS = 'permits = ["b"]\n'
OPENING = "gates/a/pilot/opening.json"
RECORD = "gates/a/pilot/records/0000-seed=1.json"


def imported(first, more=""):
    """A protocol of one imported stage, `pilot`, on three seeds from `first`."""
    return IMPORTED.replace("1..3", f"{first}..{first + 2}").replace("pilot.csv", f"{first}.csv") + more


def again(origin):
    """A protocol that judges the records of a stage on the seeds 1 and 2 again."""
    return IMPORTED.replace('records = "out/pilot.csv"', f'records_from = "{origin}"').replace("1..3", "1..2")


def second_stage(first, more=""):
    return imported(first).partition("\n\n")[2].replace("pilot", "confirm") + more


def results(first, accuracy=0.9):
    rows = "".join(f"{seed},{accuracy + seed / 10000}\n" for seed in range(first, first + 3))
    return {f"out/{first}.csv": "seed,acc\n" + rows}


def hand_in(lab, stage, first, passing=True):
    return lab.save(results(first, 0.9 if passing else 0.5)).gate("check", stage, status=0 if passing else 1)


def move(start, to):
    return f"milestone = {{ from = {start}, to = {to} }}\n"


def colleague(lab):
    return lab.clone(lab.path.with_name("colleague"))


def merge(lab, other):
    lab.git("pull", "--quiet", "--no-rebase", "--no-edit", other.path.as_uri(), "main")
    return lab


def without_history(lab):
    """The same files in a new repository, so that only their contents can give anything away."""
    shutil.rmtree(lab / ".git")
    return Lab.create(lab.path)


def forged(lab, name, change):
    document = lab.load(name)
    change(document)
    return without_history(lab.put({name: json.dumps(document)}))


def accused(lab):
    return {(each["code"], *each["files"]) for each in lab.gate("audit", status=3)["violations"]}


def void(lab, name):
    """Edits a file of evidence, and owns up to it."""
    lab.save({name: (lab / name).read_text() + "\n"})
    (violation,) = lab.gate("audit", status=3)["violations"]
    lab.gate("note", violation["protocol"], "Edited.", "--acknowledge", violation["id"])
    return lab


def unmet(lab, *demands):
    return [each.partition(" (")[0] for each in lab.gate("audit", *demands, status=4)["unmet"]]


def pass_on_a_retry(lab, stage):
    lab.gate("run", stage, "-j1", status=4, HOOK="raise SystemExit(1)")
    assert disclosed(lab.judge(stage)) == {"retried"}


# What may be frozen


def test_a_successor_waits_until_its_forerunner_is_closed(frozen):
    assert frozen.draft(SUCCESSOR + imported(21), "b").refusal("freeze", "b", status=4) == "still-open"
    frozen.gate("withdraw", "a", "--reason", "Too small.")
    assert frozen.refusal("run", "a/pilot", status=4) == "closed"
    frozen.gate("freeze", "b")


def test_a_successor_of_a_draft(lab):
    assert lab.draft().draft(SUCCESSOR + imported(21), "b").refusal("freeze", "b", status=4) == "not-frozen"


@pytest.mark.parametrize("stage", ["pilot", "confirm"])
def test_nothing_comes_after_a_failure_or_a_stage_that_it_closed(failed, stage):
    assert failed.draft(imported(21, f'after = "a/{stage}"\n'), "b").refusal("freeze", "b", status=4) == "closed"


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


def test_a_milestone_may_follow_from_an_earlier_stage_of_its_own_protocol_only(lab):
    hand_in(lab.freeze(imported(1, move(1, 2))), "a/pilot", 1)
    lab.freeze(imported(11, move(2, 3)) + second_stage(21, 'after = "pilot"\n' + move(3, 4)), "b")
    assert (
        lab.draft(imported(31, 'after = "b/pilot"\n' + move(3, 4)), "c").refusal("freeze", "c", status=3) == "milestone"
    )


# Permits


def test_any_one_pass_permits_a_protocol(lab):
    lab.freeze(imported(1, PERMITS)).freeze(imported(11, PERMITS), "c").draft(imported(21), "b")
    assert lab.refusal("freeze", "b", status=4) == "not-permitted"
    hand_in(lab, "a/pilot", 1, passing=False)
    assert lab.refusal("freeze", "b", status=4) == "not-permitted"
    hand_in(lab, "c/pilot", 11)
    lab.gate("freeze", "b")
    assert lab.gate("audit")["ok"]


def test_a_pass_does_not_permit_in_hindsight(lab):
    other = colleague(lab).freeze(imported(21), "b")
    hand_in(lab.freeze(imported(1, PERMITS)), "a/pilot", 1)
    assert accused(merge(lab, other)) == {("not-permitted", "gates/b/lock.json")}


def test_a_permit_does_not_reach_back_to_what_was_frozen_before_it(lab):
    assert lab.freeze(imported(21), "b").freeze(imported(1, PERMITS)).gate("audit")["violations"] == []


# What an audit accuses


@pytest.mark.parametrize("earlier", ["unjudged", "failed"])
def test_a_stage_that_was_opened_out_of_turn(failed, earlier):
    opening = "gates/a/confirm/opening.json"
    failed.put({opening: json.dumps(failed.load(OPENING) | {"stage": "confirm"})})
    if earlier == "unjudged":
        (failed / "gates/a/pilot.json").unlink()
    assert accused(without_history(failed)) == {("out-of-order", opening)}


def test_a_lock_that_was_taken_from_a_branch_without_the_one_before_it(lab):
    lab.git("switch", "--quiet", "--create", "side")
    lab.freeze(imported(1)).freeze(imported(11, 'after = "a/pilot"\n'), "b").git("switch", "--quiet", "main")
    lab.git("restore", "--source=side", "gates/b", "protocols/b.toml")
    assert accused(lab.save()) == {("out-of-order", "gates/b/lock.json")}


def test_a_verdict_that_a_lock_binds_is_gone(failed):
    (failed.freeze(imported(21), "b") / "gates/a/pilot.json").unlink()
    assert accused(without_history(failed)) == {("bound-evidence", "gates/a/pilot.json")}
    assert failed.put(results(21)).refusal("check", "b/pilot", status=3) == "bound-evidence"


def test_a_verdict_that_only_a_later_gate_binds_is_gone(failed):
    hand_in(failed.freeze(imported(21), "b").freeze(imported(31), "c"), "b/pilot", 21, passing=False)
    hand_in(failed, "c/pilot", 31)
    (failed / "gates/b/pilot.json").unlink()
    assert accused(without_history(failed)) == {("verdict-mismatch", "gates/c/pilot.json")}


def test_a_verdict_in_one_clone_and_a_withdrawal_in_another(frozen):
    other = colleague(frozen)
    other.gate("withdraw", "--reason", "Too small.")
    frozen.judge("pilot")
    assert accused(merge(frozen, other)) == {("after-withdrawal", OPENING)}


def test_a_verdict_on_records_that_a_colleague_had_early(lab):
    lab.freeze(imported(1) + second_stage(11, 'after = "pilot"\n'))
    other = colleague(lab)
    other.put(results(11)).gate("withdraw", "--reason", "Peeked.")
    hand_in(lab, "pilot", 1)
    hand_in(lab, "confirm", 11)
    assert ("early-records", "gates/a/confirm.json") in accused(merge(lab, other))


@pytest.mark.parametrize("name", ["gates/a/extra.json", "gates/b/pilot.json"], ids=["unplanned", "unlocked"])
def test_a_gate_that_no_protocol_planned(passed, name):
    assert accused(passed.save({name: (passed / "gates/a/pilot.json").read_text()})) == {("surplus", name)}


def test_an_opening_from_another_lock(frozen):
    frozen.gate("open", "pilot")
    assert accused(forged(frozen, OPENING, lambda opening: opening.update(lock="0" * 64))) == {("unstamped", OPENING)}


@pytest.mark.parametrize(
    "change",
    [lambda record: record["seeds"].update(data=7), lambda record: record["provenance"].update(lock="0" * 64)],
    ids=["seeds", "lock"],
)
def test_a_record_from_another_run(passed, change):
    (passed / "gates/a/pilot.json").unlink()
    assert accused(forged(passed, RECORD, change)) == {("unstamped", RECORD)}


def test_a_second_record_of_one_run(passed):
    (passed / "gates/a/pilot.json").unlink()
    second = RECORD.replace(".json", "-better.json")
    passed.put({second: (passed / RECORD).read_text().replace("0.901", "0.999")})
    assert accused(without_history(passed)) == {("surplus", second)}


def test_an_attempt_from_another_opening(frozen):
    frozen.gate("run", "pilot", "-j1", status=4, HOOK="raise SystemExit(1)")
    (name,) = (path.relative_to(frozen.path).as_posix() for path in frozen.path.glob("gates/a/pilot/attempts/*"))
    assert accused(forged(frozen, name, lambda attempt: attempt.update(opening="0" * 64))) == {("surplus", name)}


def test_two_different_locks_under_one_id(lab):
    other = colleague(lab).freeze(imported(1).replace("0.7", "0.1"))
    lab.freeze(imported(1)).git("pull", "--quiet", "--no-rebase", "--no-edit", "-sours", other.path.as_uri(), "main")
    assert ("evidence-made-twice", "gates/a/lock.json") in accused(lab)


def test_evidence_removed_from_a_neighbour_of_the_same_id(tmp_path):
    Lab.create(tmp_path, "one").freeze(imported(1))
    lab = Lab(tmp_path / "two").put({"README.md": ""}).freeze(imported(11))
    shutil.rmtree(tmp_path / "one")
    assert accused(lab.save()) == {("evidence-removed", "one/gates/a/lock.json")}


def test_evidence_that_was_changed_back_is_disclosed(passed):
    first = (passed / RECORD).read_text()
    assert disclosed(passed.replace(RECORD, "0.901", "0.999").save().save({RECORD: first}).gate("audit")) == {
        "restored"
    }


# What a stage rests on


def test_a_stage_waits_for_the_verdict_before_it(frozen):
    frozen.gate("run", "pilot")
    for command in ("open", "run", "check"):
        assert frozen.refusal(command, "confirm", status=4) == "earlier-stage"
    assert not (frozen / "gates/a/confirm").exists()


def test_an_unreadable_lock_that_was_owned_up_to_closes_its_protocol(frozen):
    lab = forged(frozen, "gates/a/lock.json", lambda lock: lock.pop("text"))
    (violation,) = lab.gate("audit", status=3)["violations"]
    lab.gate("note", "a", "Damaged.", "--acknowledge", violation["id"])
    assert lab.refusal("run", "a/pilot", status=4) == "closed"


def test_a_violation_stops_the_protocols_that_come_after_it_and_no_others(frozen):
    frozen.freeze(imported(21, 'after = "a/pilot"\n'), "b").freeze(imported(31), "c").judge("a/pilot")
    frozen.replace(RECORD, "0.901", "0.999").save(results(21))
    assert frozen.refusal("check", "b/pilot", status=3) == "evidence-changed"
    assert hand_in(frozen, "c/pilot", 31)["verdict"] == "pass"


def test_a_second_look_waits_for_the_first_and_is_closed_with_it(frozen):
    assert frozen.freeze(again("a/pilot"), "b").refusal("check", "b/pilot", status=4) == "earlier-stage"
    frozen.gate("withdraw", "a", "--reason", "Too small.")
    assert frozen.refusal("check", "b/pilot", status=4) == "closed"


def test_second_looks_at_void_records_do_not_count(passed):
    passed.freeze(again("a/pilot"), "b").freeze(again("a/pilot"), "c").gate("check", "b/pilot")
    assert unmet(void(passed, RECORD), "--require", "b/pilot", "--allow", "second-look") == ["b/pilot has not passed"]
    assert passed.refusal("check", "c/pilot", status=4) == "closed"


# Touched levels


def test_the_same_levels_in_another_pool_are_disclosed(failed):
    assert "other-pool" in disclosed(failed.freeze('pool = "vision"\n' + RUN, "b").judge("b/pilot"))
    assert unmet(failed, "--require", "b/pilot") == ["b/pilot discloses `other-pool`"]
    assert failed.gate("audit", "--require", "b/pilot", "--allow", "other-pool")["unmet"] == []


def test_giving_up_the_claim_is_a_second_look_only_at_touched_levels(failed):
    failed.freeze(imported(1, "untouched = false\n") + second_stage(21, "untouched = false\n"), "b")
    assert "second-look" in disclosed(hand_in(failed, "b/pilot", 1))
    assert "second-look" not in disclosed(hand_in(failed, "b/confirm", 21))


def test_a_second_look_that_opens_with_the_first_does_not_spoil_it(lab):
    lab.freeze(imported(1) + second_stage(1, "untouched = false\n"))
    assert "second-look" not in disclosed(hand_in(lab, "pilot", 1))
    assert "second-look" in disclosed(lab.gate("check", "confirm"))


def test_a_successor_may_not_use_old_seeds_as_levels(failed):
    assert failed.draft(SUCCESSOR + imported(101), "b").refusal("freeze", "b", status=3) == "touched"


def test_an_imported_stage_that_never_got_its_turn_touches_nothing(lab):
    hand_in(lab.freeze(imported(1) + second_stage(11, 'after = "pilot"\n')), "pilot", 1, passing=False)
    assert disclosed(hand_in(lab.freeze(SUCCESSOR + imported(11), "b"), "b/pilot", 11)) == {"imported"}


# Demands and milestones


def test_a_demand_rests_on_earlier_stages(frozen):
    pass_on_a_retry(frozen, "pilot")
    assert disclosed(frozen.judge("confirm")) == set()
    assert unmet(frozen, "--require", "confirm", "--allow", "second-look") == ["a/pilot discloses `retried`"]
    assert frozen.gate("audit", "--milestone", "2", "--allow", "retried")["unmet"] == []


def test_a_demand_rests_on_the_pass_that_permitted_the_protocol(lab):
    hand_in(lab.freeze(imported(31, PERMITS), "c"), "c/pilot", 31, passing=False)
    lab.freeze(RUN.replace("[stages.confirm]", PERMITS + "[stages.confirm]"))
    pass_on_a_retry(lab, "a/pilot")
    hand_in(lab.freeze(imported(21), "b"), "b/pilot", 21)
    assert unmet(lab, "--require", "b/pilot") == ["a/pilot discloses `retried`"]


def test_a_milestone_rests_on_the_transitions_before_it(lab):
    hand_in(lab.freeze(imported(1), "old"), "old/pilot", 1, passing=False)
    hand_in(lab.freeze(imported(2, "untouched = false\n" + move(1, 2))), "a/pilot", 2)
    hand_in(lab.freeze(imported(11, move(2, 3)), "b"), "b/pilot", 11)
    assert unmet(lab, "--milestone", "3") == ["a/pilot discloses `second-look`"]


def test_a_pass_from_a_milestone_that_was_left_moves_nothing(lab):
    lab.freeze(imported(1, move(1, 2))).freeze(imported(11, move(1, 5)), "b")
    hand_in(lab, "a/pilot", 1)
    hand_in(lab, "b/pilot", 11)
    audit = lab.gate("audit")
    assert (audit["milestone"], [each["protocol"] for each in audit["transitions"]]) == (2, ["a"])


def test_a_transition_lists_the_setbacks_before_it_and_none_after(passed):
    void(passed, RECORD).freeze(imported(21), "b").gate("withdraw", "b", "--reason", "Too small.")
    hand_in(passed.freeze(imported(31, move(1, 2)), "c"), "c/pilot", 31)
    hand_in(passed.freeze(imported(41), "d"), "d/pilot", 41, passing=False)
    (transition,) = passed.gate("audit")["transitions"]
    assert [(each["protocol"], each["outcome"]) for each in transition["attempts"]] == [
        ("a", "void"),
        ("b", "withdrawn"),
    ]
