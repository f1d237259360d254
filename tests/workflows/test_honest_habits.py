"""Ordinary ways of working, none of which may raise an alarm or end in a dead end."""

import hashlib
import json
import re
import shutil
import subprocess

import pytest
from builder import ENVIRONMENT, IMPORTED, RUN, RUNNER, TABLE, Lab, disclosed

BIG = 'bind = ["code", "data/*.bin"]\n' + RUN


def test_a_plain_study_discloses_nothing(passed, tmp_path):
    passed.judge("confirm")
    audit = passed.clone(tmp_path / "clone").gate("audit", "--milestone", "2", "--require", "confirm")
    assert (audit["milestone"], audit["disclosures"]) == (2, [])
    assert [event["kind"] for event in audit["events"]] == ["freeze", "open", "pass", "open", "pass", "milestone"]


def test_the_users_work_is_left_as_it_was(lab):
    lab.freeze(IMPORTED, files={"notes.py": "1\n"}).put({"out/pilot.csv": TABLE, "notes.py": "2\n"}).git(
        "add", "notes.py"
    )
    before = lab.put({"notes.py": "3\n"}).git("status", "--porcelain")
    lab.gate("check", "pilot")
    assert lab.git("status", "--porcelain") == before and lab.git("show", ":notes.py") == "2"
    assert lab.git("show", "--format=", "--name-only").split() == ["gates/a/pilot.json", "gates/a/pilot/values.json"]


def test_a_moved_study(passed, tmp_path):
    (passed / "studies/one").mkdir(parents=True)
    passed.git("mv", "protocols", "gates", "code", "studies/one")
    moved = Lab(passed.save() / "studies/one")
    moved.judge("confirm")
    audit = moved.clone(tmp_path / "clone").gate("audit", "--milestone", "2", "--rerun", "all")
    assert audit["disclosures"] == []


def test_two_studies_with_one_id_side_by_side(tmp_path):
    (one := Lab.create(tmp_path, "one")).freeze().judge("pilot")
    two = Lab(tmp_path / "two").freeze(files={"code/train.py": RUNNER + "# Another model.\n"})
    two.judge("pilot")
    assert one.gate("audit")["disclosures"] == two.gate("audit")["disclosures"] == []
    shutil.rmtree(one.path)
    assert disclosed(two.save().gate("audit", "--require", "pilot")) == {"other-study"}


def test_another_study_that_was_deleted_is_disclosed(tmp_path):
    lab = Lab.create(tmp_path, "ours").freeze(IMPORTED, "ours")
    (tmp_path / "theirs").mkdir()
    Lab(tmp_path / "theirs").freeze(IMPORTED, "theirs")
    shutil.rmtree(tmp_path / "theirs")
    assert disclosed(lab.save().gate("audit")) == {"other-study"}


def test_litter_and_unrelated_folders_named_gates(passed):
    passed.save({"lib/gates/cnot/matrix.json": "[]", "gates/README.md": "Evidence.\n", "gates/a/.DS_Store": "x"})
    shutil.rmtree(passed / "lib")
    passed.save().put({"code/__pycache__/x.pyc": "", "code/.DS_Store": "", "code/.train.py.swp": ""})
    assert passed.judge("confirm")["disclosures"] == passed.gate("audit")["disclosures"] == []


@pytest.mark.parametrize(
    "name", ["a/pilot copy.json", "a/summary.json", "a/pilot/records/0000-seed=1 copy.json", "n/lock.json"]
)
def test_a_stray_file_is_mended_by_deleting_it(passed, name):
    original = passed / "gates" / name.replace(" copy", "").replace("n/", "a/")
    assert passed.save({f"gates/{name}": original.read_text() if original.exists() else "{}"}).violations()
    (passed / "gates" / name).unlink()
    assert passed.save().gate("audit", "--require", "pilot")["disclosures"] == []


def test_two_people_freeze_the_same_commit(lab, tmp_path):
    other = lab.draft().clone(tmp_path / "other")
    assert lab.gate("freeze") != other.gate("freeze")
    other.git("pull", "--quiet", "--rebase", check=False)
    other.git("rebase", "--skip")
    assert other.judge("pilot")["disclosures"] == other.gate("audit")["disclosures"] == []


def test_a_note_on_another_branch_does_not_stop_a_withdrawal(frozen):
    frozen.git("switch", "--quiet", "--create", "side")
    frozen.gate("note", "A thought.")
    frozen.git("switch", "--quiet", "main")
    assert frozen.gate("withdraw", "--reason", "No time.")["unjudged"] == {}


@pytest.mark.parametrize("victim", ["code/train.py", "gates/a/lock.json"])
def test_after_a_move_code_is_unchanged_and_remedies_work(lab, victim):
    (lab.freeze(files={"setup.py": "", "lib/model.py": ""}) / "study").mkdir()
    lab.git("mv", "protocols", "gates", "code", "lib", "study")
    moved = Lab(lab.save() / "study").save({victim: "{}"})
    (violation,) = moved.gate("audit", status=3)["violations"]
    subprocess.run(
        re.search("`(git .*?)`", violation["remedy"])[1], shell=True, check=True, cwd=moved.path, env=ENVIRONMENT
    )
    assert moved.save().judge("pilot")["disclosures"] == []


def test_outputs_that_were_ignored_at_the_freeze(tmp_path):
    Lab.create(tmp_path).save({".gitignore": "*.log\n/study/code/cache/\n"})
    lab = Lab(tmp_path / "study").put({"code/old.log": "1"}).freeze()
    lab.put({"code/old.log": "2", "code/new.log": "", "code/cache/weights.pt": ""})
    assert lab.judge("pilot")["disclosures"] == []


def test_papers_and_new_drafts_are_not_code(frozen):
    frozen.save({"paper/main.tex": "", "paper/plot.PNG": "", "README.md": "More.\n", "protocols/b.toml": "unfinished"})
    assert frozen.judge("a/pilot")["disclosures"] == []


def test_ignored_data_that_a_clone_lacks(lab, tmp_path):
    lab.save({".gitignore": "data/\n"}).freeze(BIG, files={"data/x.bin": b"\0\r\n"}).judge("pilot")
    clone = lab.clone(tmp_path / "clone")
    assert disclosed(clone.gate("audit")) == {"unverified"} and clone.gate("check", "pilot")["verdict"] == "pass"
    assert clone.refusal("run", "confirm", status=4) == "bound-data-absent"
    assert clone.put({"data/x.bin": b"\0\r\n"}).judge("confirm")["verdict"] == "pass"


def test_an_lfs_pointer_that_was_not_fetched(lab):
    lab.freeze(BIG, files={"data/x.bin": b"\0data"})
    sha = hashlib.sha256(b"\0data").hexdigest()
    lab.put({"data/x.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha}\nsize 5\n"})
    assert disclosed(lab.gate("audit")) == {"unverified"}


def test_line_endings_in_large_text_and_in_committed_evidence(lab):
    text = "x" * (2**20 - 1) + "\nmore\n"
    lab.freeze("\ufeff" + BIG, files={"data/x.bin": text}).judge("pilot")
    for path in [*lab.path.glob("gates/**/*.json"), lab / "data/x.bin", lab / "protocols/a.toml"]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert lab.save().judge("confirm")["bindings"]["data/x.bin"] == hashlib.sha256(text.encode()).hexdigest()
    assert lab.gate("audit")["disclosures"] == []


def test_a_bound_file_that_was_changed_and_changed_back(passed):
    passed.save({"code/train.py": "broken"}).save({"code/train.py": RUNNER}).judge("confirm")
    assert disclosed(passed.save({"code/train.py": "free now"}).gate("audit")) == {"restored"}


@pytest.mark.parametrize("damage", ["reset", "edit", "remove", "protocol"])
def test_the_remedy_of_a_violation_works_as_printed(passed, damage):
    if damage == "reset":
        passed.git("reset", "--quiet", "--hard", "HEAD~3")
    elif damage == "remove":
        shutil.rmtree(passed / "gates")
    else:
        passed.replace("gates/a/pilot.json" if damage == "edit" else "protocols/a.toml", "0.75", "0.5")
    for violation in passed.save().gate("audit", status=3)["violations"]:
        subprocess.run(
            re.search("`(git .*?)`", violation["remedy"])[1], shell=True, check=True, cwd=passed.path, env=ENVIRONMENT
        )
    assert passed.save().judge("confirm")["verdict"] == "pass" and passed.gate("audit")["milestone"] == 2


def test_a_soft_reset_asks_only_for_a_commit(passed):
    passed.git("reset", "--quiet", "--soft", "HEAD~3")
    assert passed.refusal("run", "confirm", status=4) == "uncommitted-evidence"
    assert passed.save().judge("confirm")["verdict"] == "pass"


def test_an_old_commit_and_a_stash(passed):
    passed.replace("gates/a/pilot.json", "0.75", "0.5").git("stash", "--quiet")
    assert passed.gate("audit")["disclosures"] == []
    passed.git("switch", "--quiet", "--detach", "HEAD~3")
    assert disclosed(passed.gate("audit")) == {"elsewhere"}


def test_two_people_share_a_stage_and_both_leave_notes(frozen, tmp_path):
    frozen.gate("open", "pilot")
    other = frozen.clone(tmp_path / "other")
    for run, lab in enumerate((frozen, other)):
        lab.gate("run", "pilot", "--only", str(run))
        assert lab.gate("note", f"I ran number {run}.")["opened"] == ["pilot"]
    frozen.git("pull", "--quiet", "--rebase", other.path.as_uri(), "main")
    assert frozen.gate("check", "pilot")["disclosures"] == frozen.gate("audit")["disclosures"] == []


def test_hooks_and_git_settings_do_not_get_in_the_way(frozen):
    frozen.put({".git/hooks/pre-commit": "#!/bin/sh\nexit 1\n"})
    (frozen / ".git/hooks/pre-commit").chmod(0o755)
    for key, value in {
        "diff.renames": "copies",
        "log.showRoot": "false",
        "color.ui": "always",
        "core.quotePath": "true",
    }.items():
        frozen.git("config", key, value)
    frozen.gate("run", "pilot", GIT_INDEX_FILE="/nonexistent/index", GIT_DIR="/nonexistent")
    assert frozen.gate("check", "pilot")["verdict"] == "pass" and frozen.git("status", "--porcelain") == ""


def test_a_bound_submodule(lab, tmp_path):
    library = Lab.create(tmp_path / "library").save({"model.py": "A = 1\n"})
    lab.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library.path.as_uri(), "library")
    lab.freeze('bind = ["code", "library"]\n' + RUN).judge("pilot")
    assert disclosed(lab.clone(tmp_path / "clone").gate("audit")) == {"unverified"}
    assert lab.put({"library/model.py": "A = 2\n"}).refusal("run", "confirm", status=3) == "binding-changed"


def test_a_stage_after_a_pass_of_a_withdrawn_protocol(passed):
    passed.gate("withdraw", "--reason", "The confirmation was too small.")
    head = 'supersedes = { protocol = "a", reason = "Larger." }\n' + RUN.partition("[stages.pilot]")[0]
    stage = "[stages.confirm]" + RUN.partition("[stages.confirm]")[2].replace('"pilot"', '"a/pilot"')
    passed.freeze(head + stage, "b").judge("b/confirm")
    assert passed.gate("audit", "--milestone", "2")["transitions"][0]["attempts"] == []


def test_development_rows_may_share_the_results_file(lab):
    lab.freeze("used = { seed = [0] }\n" + IMPORTED, files={"out/pilot.csv": "seed,acc\n0,0.1\n"})
    assert disclosed(lab.save({"out/pilot.csv": TABLE + "0,0.1\n"}).gate("check", "pilot")) == {"imported"}


def test_levels_from_a_file_are_bound_and_outlive_it(lab):
    protocol = IMPORTED.replace('"1..3"', '{ file = "seeds.txt" }')
    lab.freeze(protocol, files={"seeds.txt": "\ufeff1\r\n2\r\n\r\n3\r\n"}).put(
        {"out/pilot.csv": TABLE, "seeds.txt": "1\n2\n"}
    )
    assert lab.refusal("check", "pilot", status=3) == "binding-changed"
    lab.git("checkout", "seeds.txt")
    lab.gate("check", "pilot")
    (lab / "seeds.txt").unlink()
    assert lab.save().gate("audit", "--require", "pilot")["ok"]


def test_freezing_again_changes_nothing(frozen):
    head = frozen.git("rev-parse", "HEAD")
    assert frozen.gate("freeze") == json.loads((frozen / "gates/a/lock.json").read_text())
    assert frozen.git("rev-parse", "HEAD") == head


@pytest.mark.parametrize(
    ("prepare", "code"),
    [
        (lambda lab: lab.put({"code/extra.py": ""}), "uncommitted-work"),
        (lambda lab: lab.put({"README.md": ""}), "uncommitted-work"),
        (lambda lab: lab.save({".gitignore": "*.json\n"}), "evidence-ignored"),
        (lambda lab: shutil.rmtree(lab / ".git"), "no-git"),
        (lambda lab: lab.put({".git/MERGE_HEAD": lab.git("rev-parse", "HEAD")}), "git-busy"),
        (lambda lab: lab.draft('supersedes = { protocol = "b", reason = "r" }\n' + RUN), "not-frozen"),
    ],
)
def test_a_freeze_that_has_to_wait_records_nothing(lab, prepare, code):
    prepare(lab.draft())
    assert lab.refusal("freeze", status=4) == code and not (lab / "gates").exists()


def test_a_git_that_the_study_brings_along_is_not_run(lab):
    lab.draft(files={"git": "#!/bin/sh\n: > ran\n"})
    (lab / "git").chmod(0o755)
    assert lab.refusal("audit", status=4, PATH=".:") == "no-git" and not (lab / "ran").exists()


def test_no_git_and_no_identity(lab, tmp_path):
    assert lab.draft().refusal("freeze", status=4, PATH=str(tmp_path)) == "no-git"
    assert lab.gate("validate", PATH=str(tmp_path))["ok"]
    assert lab.refusal("freeze", status=4, GIT_COMMITTER_NAME="") == "no-identity"
    assert lab.gate("freeze")["protocol"] == "a"


def test_a_known_baseline_is_read_while_it_can_still_be_mended(lab):
    sources = (
        'records = [{ path = "base.csv", set = { arm = "old" }, known = true }, '
        '{ path = "new.csv", set = { arm = "new" } }]'
    )
    protocol = IMPORTED.replace('records = "out/pilot.csv"', sources).replace("{ seed", '{ arm = ["old", "new"], seed')
    lab.draft(protocol.replace("lower(acc) >= 0.7", "min(acc) > 0"))
    assert "no column `acc`" in lab.put({"base.csv": TABLE.replace("acc", "top1")}).text("validate", status=2)
    assert "arm=old seed=3" in lab.put({"base.csv": TABLE.replace("3,", "4,")}).text("validate", status=2)
    lab.save({"base.csv": TABLE + "4,0.5\n"}).gate("freeze")
    assert lab.put({"new.csv": TABLE.replace("0.9", "0.8")}).gate("check", "pilot")["verdict"] == "pass"


def test_a_result_under_nearly_the_right_name_is_pointed_out(lab):
    lab.freeze(IMPORTED).put({"out/Pilot (1).csv": TABLE})
    assert "out/Pilot (1).csv" in lab.gate("check", "pilot", status=4)["error"]["remedy"]


@pytest.mark.parametrize("row", ["Mean,0.92", ",0.92"])
def test_a_pilot_file_is_refused_where_check_would_refuse_it(lab, row):
    lab.draft(IMPORTED.replace("1..3", "11..13")).put({"old.csv": f"{TABLE}{row}\n"})
    assert "line 5" in lab.text("rehearse", "pilot", "--from", "old.csv", status=2)


def test_a_list_of_violations_can_be_acknowledged_one_by_one(frozen):
    violations = (
        frozen.replace("protocols/a.toml", "0.75", "0.5")
        .save({"code/train.py": ""})
        .gate("audit", status=3)["violations"]
    )
    for violation in violations:
        frozen.gate("note", "a", "Mine.", "--acknowledge", violation["id"])
    assert len(violations) == len(frozen.gate("audit")["disclosures"]) == 2
