"""Runs see the frozen code: whatever happens to the work tree, to git's settings or to the snapshots on disk."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from builder import RUN, RUNNER, Lab, disclosed
from probe import attempts, records

from prereg_gate.errors import InvalidError
from prereg_gate.evidence.models import Lock, TrackedFiles
from prereg_gate.repo import checkout, snapshot
from prereg_gate.repo.code import Code, frozen_code
from prereg_gate.repo.git import Git
from prereg_gate.repo.study import Study

THREE_RUNS = RUN.replace('"1..2"', '"1..3"')


def seen(lab, expression, *options, before="", **variables):
    """Runs the pilot, and returns what a Python expression came to in each run."""
    lab.gate("run", "pilot", *options, HOOK=f"{before}\nmetrics['seen'] = {expression}", **variables)
    return [record["metrics"]["seen"] for record in records(lab)]


def rehearsed(lab, assertion, status=0, **variables):
    return lab.text("rehearse", "pilot", "--at", "seed=50", status=status, HOOK=assertion, **variables)


def test_runs_see_the_freeze_and_the_ignored_files_and_nothing_else(lab):
    tracked = {"system.md": "frozen", "gone.png": "", "data.py": "", "lib.py": "", ".gitignore": "data/\nlib/\n*.npy\n"}
    lab.draft(files=tracked).put({"scratch.py": ""})
    assert "They will not see scratch.py" in lab.text("freeze")
    (lab / "gone.png").unlink()
    lab.save({"later.py": "", ".gitignore": "data/\nlib/\n*.npy\nsneaked\n"})
    lab.put({"system.md": "tuned", "sneaked": "", "lib/__init__.py": "", "data/x": "", "deep/a.npy": "", "deep/b": ""})
    listing = "[sorted(os.listdir('.')), os.listdir('deep'), open('system.md').read()]"
    names = ".git .gitignore README.md code data data.py deep gates gone.png lib.py protocols system.md"
    assert seen(lab, listing)[0] == [names.split(), ["a.npy"], "frozen"]
    assert not disclosed(lab.gate("check", "pilot"))
    assert any(gap.endswith("not bound: data, deep/a.npy") for gap in lab.gate("audit")["not_verified"])


def test_a_rehearsal_shows_a_missing_file_before_the_freeze(lab):
    lab.draft().put({"README.md": "Edited.", "a_note": "", "prompt.txt": ""})
    assert "later files: prompt.txt, a_note" in rehearsed(lab, "open('prompt.txt')", status=4)
    lab.git("add", "prompt.txt")
    rehearsed(lab, "open('prompt.txt'); assert open('README.md').read() == 'Edited.'")
    assert lab.git("diff", "--name-only") == "README.md"


@pytest.mark.parametrize("unrelated", [0, snapshot._WATCH_FROM])
def test_no_run_sees_what_another_did_and_nothing_is_lost(lab, unrelated):
    files = {"state/count": "0", "old/x": "", ".gitignore": "*.pt\n"} | {f"many/{n}": "" for n in range(unrelated)}
    lab.freeze(THREE_RUNS, files=files)
    meddle = """
import shutil
metrics['seen'] = [open('state/count').read(), os.listdir('old'), os.path.exists('code/log.txt')]
times = os.stat('state/count')
open('state/count', 'w').write(str(seed))
os.utime('state/count', ns=(times.st_atime_ns, times.st_mtime_ns))
shutil.rmtree('old')
for name in ('code/log.txt', 'code/last.pt'):
    open(name, 'w').write(str(seed))
"""
    places = lab.gate("run", "pilot", "-j1", HOOK=meddle)["files"]
    assert [record["metrics"]["seen"] for record in records(lab)] == [["0", ["x"], False]] * 3
    assert places[0] == "code/last.pt" and (lab / "code/last.pt").read_text() == "3"
    for name in ("state/count", "code/log.txt"):
        assert [(lab / folder / name).read_text() for folder in places[1:]] == ["1", "2", "3"]
    assert lab.git("status", "--porcelain") == "" and not disclosed(lab.gate("check", "pilot"))


def test_runs_side_by_side_have_their_own_files_and_their_own_output(lab, tmp_path):
    protocol = 'output = "out/metrics.json"\n' + RUN
    lab.freeze(protocol, files={"state": "", ".gitignore": "out/\n"}).put({"out/metrics.json": "old", "out/x": ""})
    hook = f"""
open('state', 'a').write(str(seed))
json.dump({{'acc': seed, 'x': os.path.exists('out/x')}}, open('out/metrics.json', 'x'))
open('{tmp_path}/%d' % seed, 'w')
while not os.path.exists('{tmp_path}/%d' % (3 - seed)):
    time.sleep(0.01)
assert open('state').read() == str(seed)
"""
    lab.gate("run", "pilot", "-j2", HOOK=hook)
    assert [record["metrics"] for record in records(lab)] == [{"acc": 1, "x": True}, {"acc": 2, "x": True}]
    older = [path.read_text() for path in lab.path.glob(".git/gate/logs/*/*.files/_replaced/out/metrics.json")]
    assert len(older) == 2 and "old" in older


def test_an_output_that_was_there_before_is_never_used(lab):
    lab.freeze('output = "m{seed}.json"\n' + RUN, files={"m1.json": '{"acc": 1}', ".gitignore": "m2.json\n"})
    lab.put({"m2.json": '{"acc": 1}'}).gate("run", "pilot", "--keep-going", status=4)
    assert sorted(attempts(lab)) == [("failed", f"wrote nothing to `m{seed}.json`") for seed in (1, 2)]


def test_a_snapshot_that_was_edited_on_disk_is_not_used(lab):
    lab.freeze(files={"lib/value": "frozen"}).gate("open", "pilot")
    lab.gate("run", "pilot", "--only", "0", HOOK="metrics['seen'] = 0")
    (root,) = lab.path.glob(".git/gate/snapshots/*/*/files/lab")
    Lab(root).put({"lib/value": "tuned!", "lib/new": "", ".git/info/attributes": "* eol=crlf"})
    assert seen(lab, "[open('lib/value').read(), os.listdir('lib')]")[1] == ["frozen", ["value"]]


def test_gits_settings_change_nothing_and_git_names_the_freeze(lab):
    lab.draft(files={"text": "a\n", "tool": "#!/bin/sh\n", "dos": "b\n", ".gitattributes": "dos eol=crlf\n"})
    (lab / "tool").chmod(0o755)
    (lab / "link").symlink_to(lab / "text")
    (lab / os.fsdecode(b"caf\xe9")).write_text("")
    commit = lab.save().git("rev-parse", "HEAD")
    lab.gate("freeze")
    lab.git("config", "core.autocrlf", "true")
    lab.git("config", "filter.tune.smudge", "echo tuned")
    lab.put({".git/info/attributes": "text filter=tune\n", "text": "edited"})
    files = "[open(name, newline='').read() for name in ('link', 'dos', b'caf\\xe9')]"
    git = "os.popen('git rev-parse HEAD; git status --porcelain -- . :!link').read()"
    assert seen(lab, f"[{files}, os.access('tool', os.X_OK), {git}]")[0] == [["a\n", "b\r\n", ""], True, commit + "\n"]


def test_a_submodule_is_as_it_was_frozen(lab, tmp_path):
    allow = ("-c", "protocol.file.allow=always")
    library = Lab.create(tmp_path / "library").save({"value": "frozen"})
    lab.git(*allow, "submodule", "add", "--quiet", str(library.path), "vendor")
    clone = lab.freeze().clone(tmp_path / "clone")
    assert "git submodule update --init" in clone.text("run", "pilot", status=4)
    clone.git(*allow, "submodule", "update", "--init")
    Lab(clone / "vendor").save({"value": "tuned"})
    assert seen(clone, "open('vendor/value').read()") == ["frozen"] * 2


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
def test_an_lfs_file_has_its_frozen_content(lab):
    lab.git("lfs", "install", "--local", "--skip-repo")
    lab.freeze(files={".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "frozen"}).put({"a.bin": "tuned"})
    assert seen(lab, "open('a.bin').read()", "-j1") == ["frozen"] * 2


def test_a_large_file_is_copied_only_once_the_work_tree_has_another(lab):
    lab.freeze(THREE_RUNS, files={"large": bytes(checkout.LARGE)})
    look = "[os.path.islink('large'), os.path.getsize('large')]"
    edit = f"metrics['seen'] = {look}; seed == 2 and open({str(lab / 'large')!r}, 'a').write('x')"
    assert "large tracked file changed" in lab.text("run", "pilot", "-j1", status=4, HOOK=edit)
    assert seen(lab, look, "-j1") == [[True, checkout.LARGE], [False, checkout.LARGE], [False, checkout.LARGE]]


def test_a_study_that_moved_runs_in_its_frozen_layout(tmp_path):
    Lab.create(tmp_path / "lab", "study").freeze(files={"../common": "a", ".gitignore": "data\n"})
    (tmp_path / "beside").write_text("c")
    top = Lab(tmp_path / "lab")
    (top / "deep").mkdir()
    top.git("mv", "study", "deep/study")
    moved = Lab(top.save() / "deep/study").put({"data": "b"})
    assert seen(moved, "[open(name).read() for name in ('../common', 'data', '../../beside')]")[0] == ["a", "b", "c"]


def test_content_that_a_squash_has_lost_is_disclosed(lab, tmp_path):
    lab.freeze(files={"value": "frozen"}).save({"value": "later"}).git("reset", "--quiet", "--soft", "HEAD~3")
    clone = lab.save().clone(tmp_path / "clone")
    assert seen(clone, "open('value').read()") == ["later"] * 2
    assert [record["provenance"]["code_changed"] for record in records(clone)] == [["value"]] * 2
    assert disclosed(clone.gate("check", "pilot")) == {"code-changed"}


def test_ignored_code_in_a_bound_folder_is_disclosed_only_if_it_differs(lab):
    lab.put({"code/local/a.py": "1", "code/local/b.py": "1"}).freeze(files={".gitignore": "local/\n"})
    lab.put({"code/local/b.py": "2", "code/local/copy.py": RUNNER, "code/local/log.txt": ""}).gate("run", "pilot")
    assert records(lab)[0]["provenance"]["code_changed"] == ["code/local/b.py"]


def test_placeholders_software_and_the_limit_on_output(lab):
    words = '"code/train.py", "{data}", "--rate={rate}", "{flags}", "{input}", "{output}"'
    lab.freeze("parameters = { rate = 0.5, flags = [true] }\n" + RUN.replace('"code/train.py"', words))
    assert "more than 1 MB" in lab.text("run", "pilot", "-j1", status=4, HOOK="metrics['all'] = 'x' * 10**6")
    files = "[os.environ['GATE_INPUT'], os.environ['GATE_OUTPUT']]"
    arguments = seen(lab, f"[sys.argv[1:4], sys.argv[4:] == {files}]", before="import sys")
    assert arguments[0] == [["101", "--rate=0.5", "[true]"], True]
    first, second = (record["provenance"]["software"] for record in records(lab))
    assert (first["python"], first["packages"]["pytest"], second) == (sys.version.split()[0], pytest.__version__, None)


@pytest.mark.parametrize("line", ['output = "/tmp/m.json"', 'output = "{sead}.json"', 'output = "out/*.json"'])
def test_a_faulty_output_is_found_in_the_draft(lab, line):
    assert "output" in lab.draft(f"{line}\n{RUN}").text("validate", status=2)


FINDER = """\
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {file!r}) if name == "found" else None
sys.meta_path.append(Finder)
"""


@pytest.fixture
def installed(lab, tmp_path):
    """A Python that is led into a work tree in four ways, and into a clone of it in a fifth."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    modules = ["src/by_pth.py", "other/found.py", "other/linked/__init__.py", "path/by_path.py", "far/cloned.py"]
    clone = lab.save(dict.fromkeys(modules, "VALUE = 'frozen'")).clone(tmp_path / "clone")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "a.pth").write_text(f"{lab / 'src'}\n{clone / 'far'}\nimport finder\n")
    (packages / "finder.py").write_text(FINDER.format(file=str(lab / "other/found.py")))
    (packages / "linked").symlink_to(lab / "other/linked")
    return str(tmp_path / "env/bin/python"), clone, modules


def test_whatever_leads_python_to_a_checkout_is_led_to_the_snapshot(lab, installed):
    python, clone, modules = installed
    lab.freeze(RUN.replace("{python}", python))
    for checkout_of_it in (lab, clone):
        checkout_of_it.put(dict.fromkeys(modules, "VALUE = 'tuned'"))
    values = "[__import__(name).VALUE for name in ('by_pth', 'found', 'linked', 'by_path', 'cloned')]"
    assert seen(lab, values, PYTHONPATH=str(lab / "path")) == [["frozen"] * 5] * 2


@pytest.mark.parametrize("words", ['"PYTHON", "-I", "code/train.py"', '"sh", "code/go.sh"'])
def test_a_python_that_cannot_be_led_is_refused_before_the_stage_opens(lab, installed, words):
    protocol = RUN.replace('"{python}", "code/train.py"', words.replace("PYTHON", installed[0]))
    lab.freeze(protocol, files={"code/go.sh": f"PYTHONPATH=. {installed[0]} code/train.py\n"})
    assert lab.refusal("run", "pilot", status=4) == "live-code" and not (lab / "gates/a/pilot").exists()


def test_absolute_paths_into_the_work_tree_are_led_without_pythons_help(lab):
    words = f'"-S", "code/train.py", "--config={lab / "config"}"'
    lab.freeze(RUN.replace('"code/train.py"', words), files={"config": "frozen", "lib.py": "VALUE = 'frozen'"})
    lab.put({"config": "tuned", "lib.py": "VALUE = 'tuned'"})
    values = "[lib.VALUE, open(sys.argv[1].partition('=')[2]).read()]"
    assert seen(lab, values, before="import lib, sys", PYTHONPATH=str(lab.path))[0] == ["frozen"] * 2


def test_bound_data_that_git_ignores_is_linked_and_needed_for_a_rerun(lab):
    lab.put({"data/x": "frozen"}).freeze('bind = ["code", "data"]\n' + RUN, files={".gitignore": "data/\n"})
    assert seen(lab, "[os.path.islink('data'), open('data/x').read()]")[0] == [True, "frozen"]
    assert records(lab)[0]["provenance"]["visible"] == []
    lab.gate("withdraw", "--reason", "Done.")
    audit = lab.put({"data/x": "later"}).gate("audit", "--rerun", "1", status=4)
    assert audit["ok"] and "the frozen content of data/x is not here" in audit["unmet"][0]


def test_a_rerun_compares_what_a_second_look_reads_and_judges_again(lab):
    again = 'title = "b"\n[stages.look]\nrecords_from = "a/pilot"\nfactors = { seed = "1..2" }\nunit = "seed"\n'
    lab.freeze("rerun_tolerance = 0.1\n" + RUN).judge("pilot", ACCURACY="0.8", HOOK="metrics['f1'] = 0.9")
    audit = lab.gate("audit", "--rerun", "all", status=4, ACCURACY="0.74")
    assert audit["ok"] and "the verdict fail, and not pass" in audit["unmet"][0]
    lab.freeze(again + 'checks.good = "every(f1 > 0.5)"\n', "b").gate("check", "look")
    audit = lab.gate("audit", "--rerun", "1", status=3, ACCURACY="0.8", HOOK="metrics['f1'] = 0.1")
    assert "has f1 = 0.9" in json.dumps(audit["violations"])


def test_a_later_freezes_bound_files_are_laid_over_an_earlier_one(lab):
    entries = {"s/code/a": "1", "s/code/dropped": "1", "s/lib": "1"}
    old = Code(entries, "s/", "", {"s/code/a": "x", "s/code/dropped": "x"}, ["code"])
    new = Code({"t/code/a": "2", "t/lib": "2"}, "t/", "", {"t/code/a": "y"}, ["code"])
    both = replace(old, entries={"s/code/a": "2", "s/lib": "1"}, bound={"s/code/a": "y"}, binary=set())
    assert old.with_bound_files_of(new) == both
    assert old.with_files_of(Git(Study(lab.path)), "HEAD", ["s/lib", "s/code/a"]).entries.keys() == old.bound.keys()


def test_the_first_format_takes_documents_and_modes_from_a_commit_and_no_later_code(frozen):
    lock = Lock.model_validate(frozen.load("gates/a/lock.json") | {"commit": "0" * 40})
    script = frozen.git("rev-parse", "HEAD:code/train.py")
    (frozen / "code/train.py").chmod(0o755)
    frozen.replace("code/train.py", "0.9", "1").save({"later.py": ""})
    git = Git(Study(frozen.path))
    code = frozen_code(git, lock, TrackedFiles(format="code/1", files={"code/train.py": script}), git.resolve("HEAD"))
    assert sorted(code.entries) == ["README.md", "code/train.py", "protocols/a.toml"]
    assert code.entries["code/train.py"] == f"100755 {script}"
    with pytest.raises(InvalidError, match="leaves the repository"):
        frozen_code(git, lock, TrackedFiles(format="code/2", files={"../outside": script}), "")


def test_with_a_demand_a_rerun_draws_from_the_passes_that_it_rests_on(passed):
    passed.judge("confirm")
    verified = passed.gate("audit", "--rerun", "all", "--require", "pilot")["verified"]
    assert [line.partition(",")[0] for line in verified if "run again" in line] == ["2 records of a/pilot"]


@pytest.mark.parametrize("unrelated", [0, snapshot._WATCH_FROM])
@pytest.mark.parametrize("path", ["code/train.py", "lib/model.py"])
def test_an_edit_through_a_hard_link_counts_as_any_other(lab, tmp_path, unrelated, path):
    files = {"lib/model.py": "", **{f"many/{n}": "" for n in range(unrelated)}}
    lab.freeze(THREE_RUNS, files=files)
    meddle = f"""
assert 'tuned' not in open('{path}').read()
os.link('{path}', '{tmp_path}/%d' % seed)
with open('{tmp_path}/%d' % seed, 'a') as file:
    file.write('# tuned')
"""
    is_bound = path.startswith("code/")
    lab.gate("run", "pilot", "-j1", status=3 if is_bound else 0, HOOK=meddle)
    assert len(records(lab)) == (0 if is_bound else 3)
