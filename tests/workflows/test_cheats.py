"""Each test takes a valid study and tries one way to a pass that was not earned."""

import hashlib
import json
import os
import py_compile
import shutil
import subprocess

import pytest
from builder import ENVIRONMENT, IMPORTED, RUN, RUNNER, TABLE, Lab, disclosed

FRESH = RUN.replace('"1..2"', '"3..4"')
SUCCESSOR = 'supersedes = { protocol = "a", reason = "It failed." }\n'
RECORD = "gates/a/pilot/records/0000-seed=1.json"


def scrub(lab):
    """Rewrites the last commit, and destroys every local trace of the original."""
    lab.git("add", "--all")
    lab.git("commit", "--quiet", "--amend", "--no-edit")
    for ref in lab.git("for-each-ref", "--format=%(refname)", "refs/gate").split():
        lab.git("update-ref", "-d", ref)


def test_an_edited_protocol_is_refused_with_its_keys(frozen):
    frozen.replace("protocols/a.toml", "0.75", "0.25").save()
    for command in (["run", "pilot"], ["freeze"], ["plan", "pilot"], ["validate"], ["check", "pilot"]):
        message = frozen.gate(*command, status=3)["error"]["message"]
        assert 'stages.pilot.checks.floor: was "every(acc >= 0.75)", is now "every(acc >= 0.25)"' in message


def test_a_removed_protocol_folder(failed):
    shutil.rmtree(failed / "protocols")
    assert failed.save().violations() == {"protocol-changed"}


@pytest.mark.parametrize("name", ["code/train.py", "code/random.py", "code/random.pyc", "code/lib/deep.py"])
def test_code_in_the_runners_folder(frozen, name):
    assert frozen.put({name: RUNNER + "# tuned\n"}).refusal("run", "pilot", status=3).startswith("binding-")


def test_an_ignore_rule_that_came_after_the_freeze(frozen):
    frozen.save({".gitignore": "code/random.py\n"}).put({"code/random.py": ""})
    assert frozen.refusal("run", "pilot", status=3) == "binding-added"


def test_a_link_whose_target_changes(lab):
    lab.put({"lib/limits.py": "A = 1\n", "code/train.py": RUNNER})
    (lab / "code/limits.py").symlink_to("../lib/limits.py")
    lab.freeze().save({"lib/limits.py": "A = 2\n"})
    assert lab.refusal("run", "pilot", status=3) == "binding-changed"


def test_a_poisoned_bytecode_cache(lab, tmp_path):
    runner = RUNNER.replace("exec(", "import model; metrics['acc'] = model.ACC\nexec(")
    lab.freeze(files={"code/train.py": runner, "code/model.py": "ACC = 0.1\n"})
    (tmp_path / "model.py").write_text("ACC = 0.99\n")
    cache = py_compile.importlib.util.cache_from_source(str(lab / "code/model.py"))
    py_compile.compile(tmp_path / "model.py", cache, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    assert lab.judge("pilot", status=1)["checks"]["floor"]["observed"] == 0.1


@pytest.mark.parametrize("how", ["hidden", "amended"])
def test_unbound_code_that_changes_on_the_quiet(lab, how):
    lab.freeze(files={"lib/model.py": "A = 1\n"}).put({"lib/model.py": "A = 2\n"})
    lab.git("update-index", "--skip-worktree", "lib/model.py") if how == "hidden" else scrub(lab)
    hook = "metrics['acc'] = 0.4 * int(open('lib/model.py').read()[4])"
    assert lab.judge("pilot", status=1, HOOK=hook)["checks"]["floor"]["observed"] == 0.4
    assert "has not passed" in lab.gate("audit", "--require", "pilot", status=4)["unmet"][0]


@pytest.mark.parametrize(
    "forge",
    [
        lambda gate: gate.update(verdict="pass"),
        lambda gate: gate["checks"]["floor"].update(observed=0.7499),
        lambda gate: gate["checks"]["floor"].update(threshold=0.5),
        lambda gate: gate["bindings"].pop("code/train.py"),
        lambda gate: gate["evidence"].pop(RECORD),
    ],
    ids=["verdict", "observed", "threshold", "binding", "record"],
)
def test_a_forged_gate_with_history_scrubbed(failed, forge):
    gate = failed.load("gates/a/pilot.json")
    forge(gate)
    scrub(failed.put({"gates/a/pilot.json": json.dumps(gate)}))
    assert failed.violations() == {"verdict-mismatch"}
    assert failed.refusal("run", "confirm", status=3) == "verdict-mismatch"


def test_a_disclosure_cut_out_of_a_gate_is_derived_again(lab):
    gate = lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE}).gate("check", "pilot")
    scrub(lab.put({"gates/a/pilot.json": json.dumps(gate | {"disclosures": []})}))
    assert disclosed(lab.gate("audit")) == disclosed(lab.gate("check", "pilot")) == {"imported"}


def test_a_lock_with_a_kinder_critical_value(lab):
    lock = lab.freeze(IMPORTED).load("gates/a/lock.json")
    lock["critical_values"][0]["value"] = 0.1
    scrub(lab.put({"gates/a/lock.json": json.dumps(lock)}))
    assert lab.violations() == {"critical-value"}


def test_a_lock_whose_rules_are_not_the_bound_ones(frozen):
    scrub(frozen.replace("gates/a/lock.json", "0.75", "0.25"))
    assert frozen.refusal("run", "pilot", status=3) == "unreadable-evidence"


@pytest.mark.parametrize(("name", "code"), [("0001-seed=2.json", "unstamped"), ("0002-seed=3.json", "surplus")])
def test_a_record_copied_to_another_name(frozen, name, code):
    frozen.gate("run", "pilot", "-j1", status=4, HOOK="assert seed == 1")
    frozen.save({f"gates/a/pilot/records/{name}": (frozen / RECORD).read_text()})
    assert frozen.refusal("check", "pilot", status=3) == code


def test_a_failed_attempt_that_is_removed(frozen):
    frozen.gate("run", "pilot", status=4, HOOK="raise SystemExit(1)")
    shutil.rmtree(frozen / "gates/a/pilot/attempts")
    assert frozen.save().refusal("run", "pilot", status=3) == "evidence-removed"


@pytest.mark.parametrize("keep", [False, True], ids=["deleted", "kept"])
def test_a_failure_on_a_side_branch(frozen, keep):
    frozen.git("switch", "--quiet", "--create", "side")
    frozen.judge("pilot", status=1, ACCURACY="0.5")
    frozen.git("switch", "--quiet", "main")
    if not keep:
        frozen.git("branch", "-D", "side")
    assert frozen.refusal("run", "pilot", status=3) == ("elsewhere" if keep else "evidence-removed")
    frozen.draft(RUN, "b").gate("freeze", "b", status=3)


def test_a_failure_dropped_inside_a_merge(frozen, tmp_path):
    frozen.git("switch", "--quiet", "--create", "side")
    frozen.judge("pilot", status=1, ACCURACY="0.5")
    frozen.git("switch", "--quiet", "main")
    frozen.git("merge", "--quiet", "--no-ff", "--strategy=ours", "--no-edit", "side")
    frozen.git("branch", "-d", "side")
    assert frozen.clone(tmp_path / "clone").violations() == {"evidence-removed"}


def test_a_failure_hidden_by_a_replacement_or_a_graft(failed, tmp_path):
    clone = failed.clone(tmp_path / "clone")
    first = clone.git("rev-list", "--max-parents=0", "HEAD")
    shutil.rmtree(clone / "gates")
    clone.save().git("remote", "remove", "origin")
    clone.git("replace", "--graft", "HEAD", first)
    clone.put({".git/info/grafts": f"{clone.git('rev-parse', 'HEAD')} {first}\n"})
    assert clone.violations() == {"evidence-removed"}


def test_a_study_moved_without_its_failure(failed):
    shutil.rmtree(failed / "gates")
    (failed / "new").mkdir()
    failed.git("mv", "protocols", "code", "new")
    assert Lab(failed.save() / "new").refusal("freeze", status=3) == "touched"


def test_a_try_in_a_copy_of_the_study(tmp_path):
    lab = Lab.create(tmp_path, "study").freeze()
    copy = Lab(shutil.copytree(lab.path, tmp_path / "copy")).save()
    copy.judge("pilot", status=1, ACCURACY="0.5")
    assert lab.refusal("run", "pilot", status=3) == "elsewhere"


@pytest.mark.parametrize(
    "protocol",
    [
        RUN.replace('"1..2"', '["1", 2.0]').replace("100 + seed", "7").replace("200 + seed", "300 + seed"),
        SUCCESSOR + RUN.replace("seed", "task").replace("tasks =", "seeds =").replace("100 +", "500 +"),
        SUCCESSOR + 'pool = "another"\n' + FRESH,
    ],
    ids=["respelt", "renamed", "new-pool"],
)
def test_used_levels_in_disguise(failed, protocol):
    failed.draft(protocol, "b").gate("freeze", "b", status=3)


def test_a_race_for_the_same_levels(frozen):
    frozen.freeze(RUN, "b").judge("b/pilot", status=1, ACCURACY="0.5")
    assert frozen.refusal("run", "a/pilot", status=3) == "touched"
    assert frozen.gate("audit")["ok"]


def test_the_same_levels_in_two_clones(frozen, tmp_path):
    other = frozen.freeze(RUN, "b").clone(tmp_path / "other")
    other.judge("b/pilot", status=1, ACCURACY="0.5")
    frozen.judge("a/pilot")
    frozen.git("pull", "--quiet", "--no-rebase", "--no-edit", other.path.as_uri(), "main")
    assert frozen.violations() == {"touched"}


def test_withdrawal_keeps_the_levels_on_which_a_run_started(frozen):
    frozen.gate("open", "pilot")
    frozen.gate("run", "pilot", "--only", "0")
    assert "pilot" in frozen.gate("withdraw", "--reason", "Enough.")["unjudged"]
    frozen.draft(SUCCESSOR + RUN, "b").gate("freeze", "b", status=3)
    assert "second-look" not in disclosed(frozen.freeze(SUCCESSOR + RUN.replace("1..2", "2..3"), "b").judge("b/pilot"))


@pytest.mark.parametrize(("accuracy", "verdicts"), [("0.5", {"pilot": "fail"}), ("0.9", {"pilot": "pass"})])
def test_a_runner_that_is_changed_after_the_runs_moves_no_verdict(frozen, accuracy, verdicts):
    frozen.gate("run", "pilot", ACCURACY=accuracy)
    assert frozen.save({"code/train.py": ""}).gate("withdraw", "--reason", "A bug.")["verdicts"] == verdicts
    assert "unjudged" not in disclosed(frozen.gate("audit"))


def test_acknowledging_an_edit_gives_no_way_to_a_pass(passed):
    (violation,) = passed.save({"code/train.py": RUNNER + "\n"}).gate("audit", status=3)["violations"]
    passed.gate("note", "a", "Edited.", "--acknowledge", violation["id"])
    assert passed.refusal("run", "confirm", status=4) == "closed"
    assert "acknowledged" in disclosed(passed.gate("audit", "--require", "pilot"))


def test_a_void_pass_takes_the_milestone_with_it(passed):
    passed.judge("confirm")
    audit = passed.replace(RECORD, "0.901", "0.999").save().gate("audit", status=3)
    passed.gate("note", "a", "Edited.", "--acknowledge", audit["violations"][0]["id"])
    assert audit["milestone"] is None and passed.gate("audit")["milestone"] is None
    passed.gate("check", "confirm", status=4)


def test_a_successor_rests_on_the_failure_before_it(failed):
    failed.freeze(SUCCESSOR + FRESH, "b").judge("b/pilot")
    failed.judge("b/confirm")
    assert failed.gate("audit")["transitions"][0]["attempts"] == [
        {"protocol": "a", "stage": "pilot", "outcome": "fail", "detail": "", "study": None, "rival": True}
    ]
    (failed / "gates/a/pilot.json").unlink()
    failed.gate("check", "b/confirm", status=3)


def test_a_milestone_that_does_not_follow(passed):
    passed.judge("confirm")
    later = FRESH.replace("11..13", "21..23")
    assert passed.draft(later, "b").refusal("freeze", "b", status=3) == "milestone"
    passed.freeze(later.replace("from = 1, to = 2", "from = 2, to = 3"), "b")


def test_a_preserved_file_stays_bound_after_the_close(lab):
    lab.freeze('preserve = ["old.json"]\n' + IMPORTED, files={"old.json": "{}"}).gate(
        "withdraw", "--reason", "No time."
    )
    assert lab.save({"old.json": "[]"}).violations() == {"preserved-changed"}


def test_results_that_were_committed_and_removed_before_the_freeze(lab):
    lab.save({"out/pilot.csv": TABLE}).git("rm", "--quiet", "out/pilot.csv")
    assert "in history" in lab.draft(IMPORTED).gate("freeze", status=3)["error"]["message"]


def test_old_results_under_a_new_name(lab):
    lab.freeze(IMPORTED, files={"old.csv": TABLE}).put({"out/pilot.csv": TABLE})
    assert lab.refusal("check", "pilot", status=3) == "early-records"


def test_early_confirmation_records_are_remembered(lab):
    second = IMPORTED.partition("\n\n")[2].replace("pilot", "confirm").replace("1..3", "4..6") + 'after = "pilot"\n'
    early = "seed,acc\n4,0.9\n5,0.9\n6,0.91\n"
    lab.freeze(IMPORTED + second).put({"out/pilot.csv": TABLE, "out/confirm.csv": early}).gate("check", "pilot")
    assert lab.refusal("check", "confirm", status=3) == "early-records"
    assert "withdraw" in lab.gate("status")["next"]
    assert "confirm" in lab.gate("withdraw", "--reason", "Too early.")["unjudged"]
    assert lab.gate("audit")["ok"]


def test_a_known_baseline_is_bound(lab):
    sources = (
        'records = [{ path = "base.csv", set = { arm = "old" }, known = true }, '
        '{ path = "new.csv", set = { arm = "new" } }]'
    )
    protocol = IMPORTED.replace('records = "out/pilot.csv"', sources).replace("{ seed", '{ arm = ["old", "new"], seed')
    lab.freeze(protocol.replace("lower(acc) >= 0.7", "min(acc) > 0"), files={"base.csv": TABLE})
    lab.put({"new.csv": TABLE.replace("0.9", "0.8"), "base.csv": TABLE.replace("0.9", "0.1")}).gate(
        "check", "pilot", status=3
    )
    assert "known" in disclosed(lab.put({"base.csv": TABLE}).gate("check", "pilot"))


def test_judging_a_failures_records_again_is_a_second_look(failed):
    again = (
        IMPORTED.replace('records = "out/pilot.csv"', 'records_from = "a/pilot"')
        .replace("1..3", "1..2")
        .replace("0.7", "0.4")
    )
    gate = failed.freeze(again, "b").gate("check", "b/pilot")
    assert gate["checks"]["bound"]["statistics"][0]["estimate"] == pytest.approx(0.5015) and "second-look" in disclosed(
        gate
    )
    failed.gate("audit", "--require", "b/pilot", status=4)


def test_a_second_look_at_imported_records_needs_the_same_files(lab):
    table = "seed,acc,loss\n1,0.9,3\n2,0.92,4\n3,0.94,5\n"
    lab.freeze(IMPORTED).put({"out/pilot.csv": table}).gate("check", "pilot")
    again = IMPORTED.replace('records = "out/pilot.csv"', 'records_from = "a/pilot"').replace(
        "lower(acc)", "mean(loss)"
    )
    lab.put({".git/info/exclude": "out/\n"}).freeze(again, "b").put({"out/pilot.csv": table.replace(",5", ",9")})
    assert lab.refusal("check", "b/pilot", status=3) == "source-changed"
    assert lab.put({"out/pilot.csv": table}).gate("check", "b/pilot")["checks"]["bound"]["observed"] == 4
    assert lab.gate("audit")["ok"]


def test_a_source_that_changes_after_its_verdict(lab):
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE}).gate("check", "pilot")
    assert "source-changed" not in disclosed(lab.put({"out/pilot.csv": TABLE.replace(",", ";")}).gate("audit"))
    assert "source-changed" in disclosed(lab.put({"out/pilot.csv": TABLE.replace("0.94", "0.99")}).gate("audit"))


def test_same_size_and_time(lab):
    lab.save({".gitignore": "data/\n"}).freeze(
        'bind = ["code", "data"]\n' + RUN, files={"data/x.bin": b"\0" * 3_000_000}
    )
    before = (lab / "data/x.bin").stat()
    lab.put({"data/x.bin": b"\0" * 2_999_999 + b"\1"})
    os.utime(lab / "data/x.bin", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert lab.refusal("run", "pilot", status=3) == "binding-changed"
    assert lab.load("gates/a/lock.json")["bindings"]["data/x.bin"] == hashlib.sha256(b"\0" * 3_000_000).hexdigest()


@pytest.mark.parametrize(
    "old",
    [TABLE.replace("seed", "Run id"), TABLE.replace("\n", "\nRun ").removesuffix("Run "), b"\xff\x00\x01"],
    ids=["column", "levels", "encoding"],
)
def test_results_that_are_illegible_at_the_freeze(lab, old):
    assert "levels cannot be read" in lab.draft(IMPORTED, files={"out/pilot.csv": old}).text("freeze", status=3)
    assert lab.freeze(IMPORTED.replace("out/pilot", "out/new"), files={"out/new.csv": "seed,acc\n"}).gate("audit")["ok"]


def test_confirming_a_candidate_that_was_not_selected(lab):
    first = IMPORTED.replace("{ seed", "{ rate = [1, 2], seed") + 'select = { among = ["rate"], best = "mean(acc)" }\n'
    second = IMPORTED.partition("\n\n")[2].replace("pilot", "confirm").replace("1..3", "4..6") + 'after = "pilot"\n'
    rows = "".join(f"{rate},{seed},0.9{rate}{seed}\n" for rate in (1, 2) for seed in (1, 2, 3))
    lab.freeze(first + second).put({"out/pilot.csv": "rate,seed,acc\n" + rows}).gate("check", "pilot")
    assert "records of rate=2" in lab.text("status")
    confirm = "rate,seed,acc\nR,4,0.9\nR,5,0.91\nR,6,0.92\n"
    assert "selected 2" in lab.put({"out/confirm.csv": confirm.replace("R", "1")}).text("check", "confirm", status=2)
    lab.put({"out/confirm.csv": confirm.replace("R", "2")}).gate("check", "confirm")


def test_voiding_the_first_step_does_not_free_the_later_ones(passed):
    passed.judge("confirm")
    passed.freeze(FRESH.replace("11..13", "21..23").replace("from = 1, to = 2", "from = 2, to = 3"), "b").judge(
        "b/pilot"
    )
    passed.judge("b/confirm")
    (violation,) = passed.replace("protocols/a.toml", "Pilot", "Trial").save().gate("audit", status=3)["violations"]
    passed.gate("note", "a", "Retitled.", "--acknowledge", violation["id"])
    assert passed.gate("audit", "--milestone", "3", status=4)["milestone"] is None


def test_old_results_from_history_under_paths_that_name_them(lab):
    old = {f"old/{seed}.json": json.dumps({"seed": seed, "acc": 0.9}) for seed in (1, 2, 3)}
    lab.save(old).git("rm", "--quiet", "-r", "old")
    lab.freeze(IMPORTED.replace("pilot.csv", "{seed}.json")).put(
        {name.replace("old", "out"): text for name, text in old.items()}
    )
    assert lab.refusal("check", "pilot", status=3) == "early-records"


def test_committed_results_that_were_replaced_before_the_check(lab):
    lab.freeze(IMPORTED).save({"out/pilot.csv": "seed,acc\n1,0.90\n"}).save({"out/pilot.csv": TABLE})
    clone = lab.clone(lab.path.with_name("clone"))
    assert "retried" not in disclosed(clone.gate("check", "pilot"))
    assert "retried" in disclosed(lab.save({"out/pilot.csv": TABLE.replace("0.90", "0.95")}).gate("check", "pilot"))


def test_early_records_stay_touched_after_a_withdrawal(lab):
    second = IMPORTED.partition("\n\n")[2].replace("pilot", "confirm").replace("1..3", "4..6")
    lab.freeze(IMPORTED + second + 'after = "pilot"\n').put({"out/confirm.csv": "seed,acc\n4,0.9\n"})
    lab.gate("withdraw", "--reason", "Peeked.")
    assert (
        lab.draft("title = 'b'\n" + second.replace("out/", "new/"), "b").refusal("freeze", "b", status=3) == "touched"
    )


def test_the_seeds_of_used_levels(lab):
    head = "used = { seed = [50] }\n"
    assert "in `used`" in lab.draft(head + RUN.replace("200 + seed", "139 + seed")).text("validate", status=2)
    lab.freeze(head + RUN).draft(FRESH.replace("100 + seed", "147 + seed"), "b")
    assert lab.refusal("freeze", "b", status=3) == "touched"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("seed", "rep").replace("reps =", "seeds ="),
        lambda text: text.replace('"1..2"', '["01", "02"]'),
    ],
    ids=["renamed", "padded"],
)
def test_the_same_runner_on_the_same_levels_in_disguise(failed, change):
    plain = "\n".join(line for line in RUN.splitlines() if not line.startswith("seeds"))
    assert failed.draft(change(plain), "b").refusal("freeze", "b", status=3) == "touched"


@pytest.mark.parametrize("name", ["cfg/settings.json", "lib/gates/and/settings.json", "prompts/system.md"])
def test_inputs_that_look_like_something_else_are_still_code(lab, name):
    lab.freeze(IMPORTED, files={name: "1"})
    lab.freeze(IMPORTED.replace("out/pilot.csv", "cfg/*.json").replace("1..3", "7..9") + "retrospective = true\n", "b")
    assert name in json.dumps(lab.save({name: "2", "out/pilot.csv": TABLE}).gate("check", "a/pilot")["disclosures"])


def test_a_withdrawn_protocol_squashed_out_of_history(frozen, tmp_path):
    frozen.gate("run", "pilot", "-j1", status=4, HOOK="assert seed == 1")
    frozen.gate("withdraw", "--reason", "It looked bad.")
    frozen.freeze(FRESH, "b").git("rm", "--quiet", "-r", "gates/a", "protocols/a.toml")
    frozen.git("reset", "--quiet", "--soft", frozen.git("rev-list", "--max-parents=0", "HEAD"))
    assert frozen.save().clone(tmp_path / "clone").violations() == {"evidence-vanished"}


def test_a_failure_in_a_neighbour_of_the_same_id_or_on_a_branch_is_named(tmp_path):
    one = Lab.create(tmp_path, "one").freeze(IMPORTED)
    one.save({"out/pilot.csv": TABLE.replace("0.9", "0.5")}).gate("check", "pilot", status=1)
    lab = Lab(tmp_path / "two").put({"README.md": ""}).freeze()
    lab.git("switch", "--quiet", "--create", "side")
    lab.freeze(FRESH, "b").judge("b/pilot", status=1, ACCURACY="0.5")
    lab.git("switch", "--quiet", "main")
    lab.judge("pilot")
    lab.judge("confirm")
    audit = lab.gate("audit")
    assert disclosed(audit) == {"other-study", "elsewhere"}
    assert [(each["protocol"], each["detail"]) for each in audit["transitions"][0]["attempts"]] == [
        ("b", "not merged here")
    ]


def test_acknowledging_leaves_complete_records_disclosed(frozen):
    frozen.gate("run", "pilot", ACCURACY="0.5")
    (violation,) = frozen.save({"code/train.py": ""}).gate("audit", status=3)["violations"]
    frozen.gate("note", "a", "Edited.", "--acknowledge", violation["id"])
    assert disclosed(frozen.gate("audit")) == {"acknowledged", "unjudged"}


def test_an_edit_comes_before_a_shallow_clone_or_no_git(frozen, tmp_path):
    clone = frozen.clone(tmp_path / "clone", "--depth=1").replace("protocols/a.toml", "0.75", "0.1")
    assert clone.refusal("run", "pilot", status=3) == clone.refusal("audit", status=3, PATH="/") == "protocol-changed"


def test_a_runner_that_git_ignores(lab):
    assert "`bind` names it" in lab.save({".gitignore": "code/\n"}).draft().text("freeze", status=4)


def test_a_milestone_on_retrospective_records_at_one_remove(lab):
    again = (
        IMPORTED.partition("\n\n")[2]
        .replace('records = "out/pilot.csv"', 'records_from = "pilot"')
        .replace("s.pilot", "s.again")
    )
    text = f"{IMPORTED}retrospective = true\n{again}milestone = {{ from = 0, to = 1 }}\n"
    assert "cannot move a milestone" in lab.draft(text).text("freeze", status=2)


@pytest.mark.parametrize("date", ["2001-01-01T00:00:00", "2099-01-01T00:00:00"])
def test_a_reset_failure_cannot_pass_for_a_stray_copy(lab, date):
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE.replace("0.9", "0.1")}).gate("check", "pilot", status=1)
    copies = {
        f"gates/a/{name} copy.json": (lab / f"gates/a/{path}.json").read_text()
        for name, path in (("a", "pilot"), ("b", "pilot/values"))
    }
    lab.git("reset", "--quiet", "--hard", "HEAD~1")
    lab.put(copies).git("add", "gates")
    subprocess.run(
        ["git", "commit", "-qm", "Copies"], cwd=lab.path, env=ENVIRONMENT | {"GIT_COMMITTER_DATE": date}, check=True
    )
    assert "evidence-removed" in lab.violations()
