"""`gate amend`, `gate explore`, `gate init --blank` and `Study`, with real git."""

import itertools
import re
import shlex
import shutil

import pytest
from builder import IMPORTED, RUN, RUNNER, TABLE, WALKS, Lab, disclosed

from prereg_gate import GateError, Study

AMEND = ("amend", "a", "--as", "b", "--reason", "A slip.")
CRASH = "assert seed != 2"


def test_each_record_is_made_and_rerun_in_its_own_snapshot(lab):
    runner = RUNNER.replace("exec(", "metrics['acc'] += float(open('shift.cfg').read())\nexec(")
    lab.freeze(files={"code/train.py": runner, "shift.cfg": "0"})
    remedy = lab.gate("run", "pilot", "--keep-going", status=4, HOOK=CRASH)["error"]["remedy"]
    lab.gate(*shlex.split(re.search("`gate (amend .*?)`", remedy)[1]))
    lab.save({"code/train.py": runner.replace("0.9", "0.8"), "shift.cfg": "0.05"})
    assert "do not get the changes in shift.cfg" in lab.text("freeze", "a-2")
    assert "gate amend a-2 --as a-3" in lab.text(*AMEND, status=4)
    assert lab.gate("run", "a-2/pilot", "--only", "0")["made"] == 0

    assert disclosed(lab.judge("a-2/pilot")) == {"amended", "retried"}
    assert [row["acc"] for row in Study(lab.path).records("a-2/pilot")] == pytest.approx([0.901, 0.802])
    assert lab.load("gates/a-2/pilot/records/0001-seed=2.json")["provenance"]["software"]
    assert "2 records of a-2/pilot, run again and equal" in lab.text("audit", "--rerun", "all")
    page = lab.gate("report", "a-2", "-o", "-")["text"]
    assert "had 1 of its 2 records" in page and re.search(r'class="bad">.*0\.9.*class="good">.*0\.8', page)


def test_tuned_code_that_git_ignores_is_an_amendment(lab):
    lab.save({".gitignore": "local.py\n"}).put({"code/local.py": "A = 1"}).freeze().gate("open", "pilot")
    lab.put({"code/local.py": "A = 2"}).gate(*AMEND)
    lab.save().gate("freeze", "b")
    assert [each["about"] for each in lab.gate("audit")["disclosures"] if each["code"] == "amended"] == ["b/pilot"]


@pytest.mark.parametrize("path", ["pipeline/fit.py", "unbound.py"])
def test_an_imported_stage_keeps_its_first_freeze_for_code(lab, path):
    lab.freeze('bind = ["pipeline"]\n' + IMPORTED, files={"pipeline/fit.py": "1", "unbound.py": "1"})
    lab.save({path: "tuned"}).save({"pipeline/fit.py": "1"}).gate(*AMEND)
    lab.save().gate("freeze", "b")
    assert "code-changed" in disclosed(lab.put({"out/pilot.csv": TABLE}).gate("check", "b/pilot"))


def test_a_committed_typo_fix_costs_nothing_and_the_records_are_counted(lab):
    lab.freeze(IMPORTED).save({"out/pilot.csv": TABLE[:-7]}).replace("protocols/a.toml", "Our", "The").save()
    assert lab.gate(*AMEND)["edits_moved"]
    lab.save().gate("freeze", "b")
    assert disclosed(lab.save({"out/pilot.csv": TABLE}).gate("check", "b/pilot")) == {"imported"}
    (succession,) = lab.gate("audit", "--require", "b/pilot")["successions"]
    assert [key["name"] for key in succession["keys"]] == ["title"] and succession["stages"][0]["records"] == 2


def test_results_left_at_the_old_path_are_found(lab):
    lab.freeze(IMPORTED).put({"out/pilot.csv": "seed,acc\n1,0.1\n"}).gate(*AMEND)
    lab.replace("protocols/b.toml", "pilot.csv", "new.csv").git("add", "protocols")
    lab.git("commit", "--message=Amend")
    lab.gate("freeze", "b")
    assert "retried" in disclosed(lab.put({"out/new.csv": TABLE}).gate("check", "b/pilot"))


PEOPLE = IMPORTED.replace('{ seed = "1..3" }', '{ who = { count = 3 }, trial = "any" }\nreplicates = ["trial"]')
PEOPLE = PEOPLE.replace('"seed"', '"who"')


@pytest.mark.parametrize(("third", "expected"), [("bo", {"imported"}), ("di", {"imported", "retried"})])
def test_counted_units_are_taken_over(lab, third, expected):
    table = "who,trial,acc,age\nal,1,0.9,20\nal,7,0.92,20\n{},1,0.93,30\n"
    lab.save({".gitignore": "out/\n"}).freeze(PEOPLE).put({"out/pilot.csv": table.format("bo")}).gate(*AMEND)
    lab.save().gate("freeze", "b")
    lab.put({"out/pilot.csv": table.format(third) + "cy,1,0.94,40\n"})
    assert disclosed(lab.gate("check", "b/pilot")) == expected
    assert "a/pilot had 3 records. b/pilot continues it." in lab.text("audit")
    assert Study(lab.path).explore("b/pilot", "mean(age)") == 30
    assert len(Study(lab.path).records("b/pilot")) == 4


def test_a_mended_analysis_is_a_second_look(lab):
    text = IMPORTED.replace("lower(acc) >= 0.7", "analysis.p < 0.05")
    text += 'attempts = 1\nanalysis = { run = ["{python}", "stats/fit.py"], reads = ["acc"] }\n'
    lab.freeze(text, files={"stats/fit.py": "raise SystemExit(1)"}).save({"out/pilot.csv": TABLE})
    assert lab.gate(*AMEND, FORK="1")["continues"] == ["pilot"]
    lab.save({"stats/fit.py": "import os; open(os.environ['GATE_OUTPUT'], 'w').write('{\"p\": 0.01}')"})
    lab.gate("freeze", "b")
    assert disclosed(lab.gate("check", "b/pilot", FORK="1")) == {"imported", "amended", "second-look", "retried"}
    assert Study(lab.path).explore("b/pilot", "analysis.p") == 0.01


def test_nothing_is_written_over(frozen):
    frozen.put({"protocols/b.toml": 'title = "Mine"\n'})
    assert frozen.refusal(*AMEND, status=2) == "exists"
    assert frozen.refusal("amend", "a", "--as", "A", "--reason=x", status=2) == "exists"
    assert frozen.refusal("amend", "a", "--as", "../c", "--reason=x", status=2) == "usage"
    frozen.put({"protocols/a.toml": RUN + "[broken"})
    assert frozen.refusal("amend", "a", "--as", "c", "--reason=x", status=2) == "invalid-protocol"
    assert (frozen / "protocols/a.toml").read_text().endswith("[broken")
    frozen.put({"protocols/a.toml": RUN}).git("rm", "gates/a/code.json")
    assert frozen.refusal("amend", "a", "--as", "c", "--reason=x", status=3) == "evidence-removed"
    assert not (frozen / "gates/a/withdrawal.json").exists()


@pytest.mark.sampled
def test_a_killed_amendment_loses_nothing(lab, tmp_path):
    lab.freeze(IMPORTED).replace("protocols/a.toml", "Our", "My precious")
    for step in itertools.count(1, 1 if WALKS else 3):
        copy = Lab(shutil.copytree(lab.path, tmp_path / str(step)))
        _, _, errors = copy.attempt(*AMEND, FAULT=f"kill {step}")
        assert copy.gate(*AMEND)["continues"] == ["pilot"]
        draft = (copy / "protocols/b.toml").read_text()
        assert draft.startswith('title = "My precious') and 'continues = "a/pilot"' in draft
        assert (copy / "protocols/a.toml").read_text() == IMPORTED and (copy / "gates/a/withdrawal.json").exists()
        if "FAULT" not in errors:
            break
    assert step > 8


def test_exploring_imported_records(lab):
    text = IMPORTED.replace("1..3", "1..4") + 'exclude = { when = "broken", at_most = 1 }\n'
    table = "seed,acc,broken,age\n1,0.90,0,20\n2,0.92,0,30\n3,0.94,0,40\n4,0.1,1,99\n"
    study = Study(lab.freeze(text).put({"out/pilot.csv": table}).path)
    for ask in (study.records, study.gate, lambda stage: study.explore(stage, "mean(acc)")):
        with pytest.raises(GateError, match="no verdict"):
            ask("pilot")
    lab.gate("check", "pilot")
    head = lab.git("rev-parse", "HEAD")

    assert lab.text("explore", "pilot", "mean(age)").startswith("a/pilot: exploratory")
    values = lab.gate("explore", "pilot", "mean(age)", "min(acc) > 0.95")["values"]
    assert [(value["rule"], value["observed"]) for value in values] == [("mean(age)", 30), ("min(acc) > 0.95", False)]
    assert lab.refusal("explore", "pilot", "mean(acc", status=2) == "invalid-rule"
    assert "Did you mean `age`" in lab.text("explore", "pilot", "mean(agee)", status=2)
    assert study.explore("pilot", "acc")["2"] == 0.92
    assert study.records("pilot")[3] == {"seed": 4, "acc": 0.1, "broken": 1}
    assert str(study.gate("pilot")).startswith("a/pilot: PASS")
    assert study.audit(milestone=1).unmet == ["no pass has moved the milestone yet"]
    assert study.power("pilot", ["acc=0.99,0.01", "broken=0"], simulations=50).power == 1

    lab.put({"out/pilot.csv": table.replace("40", "41")})
    assert lab.refusal("explore", "pilot", "mean(age)", status=3) == "source-changed"
    assert lab.git("rev-parse", "HEAD") == head


def test_a_blank_study_is_one_valid_file(lab):
    assert lab.gate("init", "--blank")["files"] == ["protocols/study.toml"]
    assert lab.git("status", "--porcelain", "--untracked-files=all") == "?? protocols/study.toml"
    assert lab.gate("validate")["warnings"] == []
    assert lab.refusal("init", "--blank", status=2) == "exists"
