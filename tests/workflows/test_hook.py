"""`gate hook`, as git's own pre-commit hook."""

import re
import shlex
import subprocess

import pytest
from builder import IMPORTED, Lab
from relay import shell_environment

pytestmark = pytest.mark.sampled

VERDICT, PROTOCOL = "gates/a/pilot.json", "protocols/a.toml"


def commit(lab, *words):
    """Why the hook refused the commit, or nothing."""
    hook = ["-c", f"core.hooksPath={lab.git('rev-parse', '--absolute-git-dir')}/own-hooks"]
    script = Lab(hook[1].partition("=")[2]).put({"pre-commit": "#!/bin/sh\nexec gate hook\n"})
    (script / "pre-commit").chmod(0o755)
    done = subprocess.run(
        ["git", *hook, "commit", "--message=Work", *words],
        cwd=lab.path,
        env=shell_environment(),
        capture_output=True,
        text=True,
    )
    assert ("would break the record" if done.returncode else "no frozen protocol") in done.stderr, done
    return done.stderr if done.returncode else ""


def commit_all(lab):
    lab.git("add", "--all")
    return commit(lab)


def touch(lab, name):
    return lab.put({name: (lab / name).read_text() + "\n"})


def move(lab):
    (lab / "study").mkdir()
    lab.git("mv", "gates", "protocols", "code", "study")
    return Lab(lab / "study")


@pytest.mark.parametrize("name", [PROTOCOL, VERDICT, "gates/a/lock.json", "gates/a/pilot/records/0000-seed=1.json"])
def test_an_edit_or_a_removal_is_stopped(passed, name):
    assert f"{name} (changed)" in commit_all(touch(passed, name))
    (passed / name).unlink()
    assert f"{name} (removed)" in commit_all(passed)


def test_removing_the_whole_study_is_stopped_and_the_remedy_works(passed):
    passed.git("rm", "-r", "gates", "protocols")
    passed.git(*shlex.split(re.search("`git (checkout.*?)`", commit(passed))[1]))
    assert not passed.git("status", "--porcelain", "--", "*.json", "protocols")


@pytest.mark.parametrize("words", [["--all"], [VERDICT], ["--amend", "--all"]])
def test_it_sees_the_index_that_git_hands_it(passed, words):
    assert VERDICT in commit(touch(passed, VERDICT), *words)


def test_only_what_is_staged_counts(passed):
    original = (passed / PROTOCOL).read_text()
    touch(touch(passed, PROTOCOL), "README.md").git("add", "README.md")
    assert not commit(passed)
    passed.git("add", PROTOCOL)
    assert passed.put({PROTOCOL: original}).gate("hook", status=3)["error"]["files"] == {PROTOCOL: "changed"}
    assert not commit(touch(passed, "README.md"), "README.md")


def test_ordinary_work_gets_through(tmp_path):
    lab = Lab(tmp_path)
    lab.git("init", "--quiet")
    for text in ("1", "2"):
        assert not commit_all(lab.put({"protocols/b.toml": text, "gates/README.md": text, "x/gates/and/t.json": text}))


def test_other_line_ends_get_through(passed):
    passed.put({name: (passed / name).read_text().replace("\n", "\r\n") for name in (PROTOCOL, VERDICT)})
    assert not commit_all(passed)


def test_a_preserved_file_is_guarded(lab):
    lab.freeze('preserve = ["old.json"]\n' + IMPORTED, files={"old.json": "{}"})
    assert "old.json (changed)" in commit_all(touch(lab, "old.json"))


@pytest.mark.parametrize("name", [PROTOCOL, VERDICT, "gates/a/lock.json"])
@pytest.mark.parametrize("damage", [touch, lambda lab, name: lab.git("rm", name)])
def test_only_the_first_content_can_be_restored(passed, name, damage):
    original = (passed / name).read_text()
    damage(passed, name)
    assert name in commit_all(passed.save().put({name: original + "\n\n"}))
    assert not commit_all(passed.put({name: original}))


def test_a_study_may_move_and_is_guarded_there(passed):
    moved = move(passed)
    assert not commit(passed)
    assert f"study/{VERDICT} (changed)" in commit(touch(moved, VERDICT), "--all")


@pytest.mark.parametrize("name", [PROTOCOL, VERDICT])
def test_a_move_hides_no_edit(passed, name):
    touch(move(passed), name)
    assert f"study/{name} (changed)" in commit_all(passed)


@pytest.fixture
def branched(frozen):
    """The branch `side` has a verdict, and `main` has moved on."""
    frozen.git("switch", "--create", "side")
    frozen.judge("pilot")
    frozen.git("switch", "main")
    return touch(frozen, "README.md").save()


@pytest.mark.parametrize("how", ["--no-commit", "--squash"])
def test_a_merge_gets_through(branched, how):
    branched.git("merge", how, "side")
    assert not commit(branched)


def test_a_merge_that_drops_or_edits_the_other_side_is_stopped(branched):
    branched.git("merge", "--no-commit", "side")
    assert f"{VERDICT} (changed)" in commit_all(touch(branched, VERDICT))
    (branched / VERDICT).unlink()
    assert f"{VERDICT} (removed)" in commit_all(branched)


def test_an_acknowledged_change_gets_through(passed):
    (violation,) = touch(passed, VERDICT).gate("audit", status=3)["violations"]
    passed.gate("note", "a", "A formatter ran.", "--acknowledge", violation["id"])
    assert not commit_all(passed)


def test_it_works_in_a_shallow_clone(passed, tmp_path):
    clone = passed.clone(tmp_path / "clone", "--depth=1")
    assert not commit_all(touch(clone, "README.md"))
    assert VERDICT in commit_all(touch(clone, VERDICT))
