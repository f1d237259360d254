"""However git has stored a file, and whatever a clone lacks, a cheat is seen and honest work is not accused."""

import subprocess

import pytest
from builder import IMPORTED, RUN, TABLE, Lab, disclosed
from texts import five, values

WINDOWS = TABLE.replace("\n", "\r\n")
BOUND = 'bind = ["model.py"]\n' + IMPORTED


@pytest.mark.parametrize("pattern", ["*.bin", "*.csv"], ids=["in git", "in LFS"])
@pytest.mark.parametrize(("old", "new"), [(WINDOWS, WINDOWS), (WINDOWS, TABLE), (TABLE, WINDOWS)])
def test_an_old_result_under_another_name(lab, pattern, old, new):
    lab.in_lfs(pattern).freeze(IMPORTED, files={"old.csv": old}).put({"out/pilot.csv": new})
    assert lab.refusal("check", "pilot", status=3) == "early-records"


@pytest.mark.parametrize("pattern", ["*.bin", "*.csv"], ids=["in git", "in LFS"])
def test_a_large_old_result(lab, pattern):
    large = TABLE.replace("\n", "," + "x" * 300_000 + "\n")
    lab.in_lfs(pattern).freeze(IMPORTED, files={"old.csv": large.replace("\n", "\r\n")}).put({"out/pilot.csv": large})
    assert lab.refusal("check", "pilot", status=3) == "early-records"


@pytest.mark.parametrize("options", [[], ["--include-untracked"]])
def test_a_result_in_the_stash(lab, options):
    lab.draft(IMPORTED).put({"out/pilot.csv": TABLE})
    if not options:
        lab.git("add", "out")
    lab.git("stash", "--quiet", *options)
    assert lab.refusal("freeze", status=3) == "early-records"


def test_a_result_in_the_stash_under_another_name(lab):
    lab.draft(IMPORTED).put({"old.csv": TABLE}).git("stash", "--quiet", "--include-untracked")
    lab.gate("freeze")
    assert lab.put({"out/pilot.csv": TABLE}).refusal("check", "pilot", status=3) == "early-records"


def test_results_that_are_stashed_after_the_freeze_are_honest(lab):
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE}).git("stash", "--quiet", "--include-untracked")
    lab.git("stash", "apply", "--quiet")
    assert disclosed(lab.gate("check", "pilot")) == {"imported"}


def test_a_result_on_a_branch_beside_the_freeze_is_starred(lab):
    lab.git("switch", "--quiet", "--create", "side")
    lab.save({"old.csv": TABLE}).git("switch", "--quiet", "main")
    assert "retrospective" in disclosed(lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE}).gate("check", "pilot"))


@pytest.mark.parametrize("pattern", ["*.csv", "*.json", "*.py"])
def test_lfs_on_any_pattern_fetched_or_not(lab, tmp_path, pattern):
    lab.in_lfs(pattern).freeze(BOUND, files={"model.py": "B = 0\r\n"}).save({"out/pilot.csv": WINDOWS})
    lab.gate("check", "pilot")
    lab.git("add", "--renormalize", ".")
    for study in (lab.save(), lab.clone(tmp_path / "clone")):
        assert disclosed(study.gate("audit", "--require", "pilot")) <= {"imported", "unverified"}


def test_evidence_that_was_moved_into_lfs_afterwards(passed, tmp_path):
    (passed / "gates/.gitattributes").unlink()
    passed.in_lfs("*.json").git("add", "--renormalize", ".")
    for study in (passed.save(), passed.clone(tmp_path / "clone")):
        assert study.gate("audit", "--require", "pilot")["disclosures"] == []


def test_a_replaced_result_in_lfs_is_retried_or_unread(lab, tmp_path):
    lab.in_lfs("*.csv").freeze(IMPORTED).save({"out/pilot.csv": TABLE.replace("0.9", "0.5")})
    assert "retried" in disclosed(lab.save({"out/pilot.csv": TABLE}).gate("check", "pilot"))
    assert "unread" in disclosed(lab.clone(tmp_path / "clone").gate("audit", "--require", "pilot", status=4))


@pytest.mark.parametrize("options", [["--filter=blob:none"], ["--filter=tree:0"]])
def test_a_partial_clone_is_audited_or_named(passed, tmp_path, options):
    passed.git("config", "uploadpack.allowFilter", "true")
    clone = passed.clone(tmp_path / "clone", *options)
    if options == ["--filter=blob:none"]:
        assert clone.gate("audit")["ok"]
    else:
        assert clone.refusal("audit", status=4) == "partial-clone"


def test_a_sparse_checkout_with_the_whole_study_is_audited(tmp_path):
    lab = Lab.create(tmp_path, "study").freeze(files={"../web/app.js": ""})
    lab.git("-C", "..", "sparse-checkout", "set", "study")
    assert lab.judge("pilot")["verdict"] == "pass" and lab.gate("audit")["disclosures"] == []


def test_a_hook_that_the_settings_name_is_not_run(frozen):
    frozen.git("config", "hook.mark.command", f"touch {frozen / 'marked'} #")
    for event in ("reference-transaction", "post-index-change"):
        frozen.git("config", "--add", "hook.mark.event", event)
    frozen.gate("note", "a", "A remark.", FRESH_PROCESS="1")
    assert not (frozen / "marked").exists()


def test_a_cherry_pick_is_seen_with_reftable(tmp_path):
    if subprocess.run(["git", "init", "--quiet", "--ref-format=reftable", tmp_path], capture_output=True).returncode:
        pytest.skip("This git has no reftable.")
    lab = Lab(tmp_path).freeze().save({"notes.md": "1"}).save({"notes.md": "2"})
    lab.git("cherry-pick", "HEAD~1", check=False)
    assert lab.refusal("note", "a", "A remark.", status=4) == "git-busy"


def test_a_second_check_that_a_rebase_puts_after_the_first(frozen, tmp_path):
    frozen.gate("run", "pilot")
    other = frozen.clone(tmp_path / "other")
    for study in (frozen, other):
        study.gate("check", "pilot")
    other.git("pull", "--quiet", "--rebase", "--strategy-option=theirs")
    assert other.clone(tmp_path / "stranger").gate("audit", "--require", "pilot")["disclosures"] == []


def test_an_audit_beside_a_writer_accuses_nobody(lab):
    lab.freeze(RUN.replace('"1..2"', '"21..26"'))
    writers = [lab.start("note", "a", f"Remark {number}.") for number in range(3)] + [lab.start("run", "pilot")]
    while any(writer.poll() is None for writer in writers):
        assert lab.gate("audit")["violations"] == []
    for writer in writers:
        writer.communicate()
        assert writer.returncode == 0


@pytest.mark.parametrize("folder", [".pytest_cache", ".mypy_cache", ".tool"])
def test_a_cache_in_a_bound_folder(frozen, folder):
    assert frozen.put({f"code/{folder}/CACHEDIR.TAG": "", f"code/{folder}/v/x": ""}).gate("audit")["ok"]


@pytest.mark.parametrize("path", ["code/model.py", "code/extra.py"])
def test_a_bound_folder_that_differed_while_an_imported_stage_was_open(lab, path):
    lab.freeze('bind = ["code"]\n' + IMPORTED, files={"code/model.py": "B = 0\n"}).save({path: "B = 1\n"})
    lab.git("revert", "--no-edit", "HEAD")
    assert "code-changed" in disclosed(lab.put({"out/pilot.csv": TABLE}).gate("check", "pilot"))


def test_unbound_code_counts_in_the_studys_folder_less_what_is_unrelated(tmp_path):
    files = ["../web/app.js", "figures/plot.py", *(f"lib/{number}.py" for number in range(120))]
    lab = Lab.create(tmp_path, "study").freeze('unrelated = ["figures"]\n' + IMPORTED, files=dict.fromkeys(files, "1"))
    lab.save(dict.fromkeys(files, "2")).put({"out/pilot.csv": TABLE, "lib/0.py": "1"}).gate("check", "pilot")
    assert lab.load("gates/a/pilot/values.json")["code_changed"] == sorted(files[2:])


@pytest.mark.parametrize(
    "mess", [{"gates/a/pilot/summary.json": "{}"}, {"model.py": "B = 1\n"}, {"protocols/a.toml": "title ="}]
)
def test_a_withdrawal_judges_complete_records_whatever_else_is_wrong(lab, mess):
    lab.freeze(BOUND, files={"model.py": "B = 0\n"}).put({"out/pilot.csv": TABLE.replace("0.9", "0.5"), **mess})
    lab.gate("withdraw", "a", "--reason", "A change of plan.")
    assert lab.load("gates/a/pilot.json")["verdict"] == "fail"


@pytest.mark.parametrize(("digit", "is_judged"), [("0.5", True), ("0.9", False)])
def test_a_surplus_row_spares_no_failure_and_buys_no_pass(lab, digit, is_judged):
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE.replace("0.9", digit) + "77,0.1\n"})
    lab.gate("withdraw", "a", "--reason", "A change of plan.")
    assert (lab / "gates/a/pilot.json").exists() == is_judged


def test_a_pass_at_a_withdrawal_says_that_bound_files_differed(lab):
    lab.freeze(BOUND, files={"model.py": "B = 0\n"}).put({"out/pilot.csv": TABLE, "model.py": "B = 1\n"})
    lab.gate("withdraw", "a", "--reason", "A change of plan.")
    assert "code-changed" in disclosed(lab.gate("audit", "--require", "pilot", status=4))


def test_an_old_result_that_is_laid_out_anew_is_starred(lab):
    (table,) = values(1).values()
    lab.freeze(five(1), files={"old/x.csv": table}).put({"out/1.csv": table.replace("\n", ",note\n") + "\n"})
    assert "retrospective" in disclosed(lab.gate("check", "pilot"))


def test_a_result_that_is_replaced_in_the_commit_that_moves_the_study(tmp_path):
    lab = Lab.create(tmp_path, "one").freeze(IMPORTED).save({"out/pilot.csv": TABLE.replace("0.9", "0.5")})
    Lab(tmp_path).git("mv", "one", "two")
    assert "retried" in disclosed(Lab(lab.path.with_name("two")).save({"out/pilot.csv": TABLE}).gate("check", "pilot"))


@pytest.mark.parametrize("is_beside_the_results", [True, False])
def test_unbound_code_that_was_put_back(lab, is_beside_the_results):
    lab.freeze(IMPORTED, files={"settings.py": "1"}).save({"settings.py": "2"})
    for files in [{"out/pilot.csv": TABLE}, {"settings.py": "1"}][:: 1 if is_beside_the_results else -1]:
        lab.save(files)
    assert ("code-changed" in disclosed(lab.gate("check", "pilot"))) == is_beside_the_results


def test_a_stage_of_another_folder_is_not_taken_for_this_studys(passed):
    assert passed.refusal("check", "other/a/pilot", status=2) == "unknown-protocol"
