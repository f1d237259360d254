"""Each remedy is typed into a shell as it is printed, and must lead on.

A case gets into trouble, and returns the study and the command that is refused. After the commands of the remedy, that
command succeeds.
"""

import json
import re
import shutil
import subprocess

import pytest
from builder import IMPORTED, PROJECT, RUN, TABLE, Lab
from relay import shell_environment

COMMAND = re.compile(r"`((?:git|gate) [^`]+)`")
CASES = {}


def types(*commands):
    """Says which commands of git a case's remedy has."""

    def register(case):
        CASES[case] = commands
        return case

    return register


@types("checkout")
def an_edit_through_a_linked_folder(lab):
    (lab.put({"shared/data.txt": "1"}) / "linked").symlink_to("shared")
    lab.freeze('bind = ["linked/data.txt"]\n' + IMPORTED).save({"shared/data.txt": "2"})
    return lab, ["audit"]


@types("checkout")
def a_link_that_leads_elsewhere_now(lab):
    (lab.put({"one.txt": "1"}) / "data.txt").symlink_to("one.txt")
    (lab.freeze('bind = ["data.txt"]\n' + IMPORTED) / "data.txt").unlink()
    (lab.put({"two.txt": "2"}) / "data.txt").symlink_to("two.txt")
    return lab.save(), ["audit"]


@types("checkout")
def an_edit_in_a_sparse_checkout(lab):
    lab.freeze(files={"other/file": ""}).git("sparse-checkout", "set", "gates", "protocols", "code")
    return lab.put({"code/train.py": "pass\n"}), ["audit"]


@types("sparse-checkout")
def a_sparse_checkout_without_the_runner(lab):
    lab.freeze().git("sparse-checkout", "set", "gates", "protocols")
    return lab, ["audit"]


@types("sparse-checkout")
def a_sparse_checkout_without_the_study(lab):
    return lab.freeze().clone(lab.path.with_name("clone"), "--sparse"), ["audit"]


@types("add", "commit")
def a_soft_reset_with_json_in_lfs(lab):
    lab.in_lfs("*.json").freeze().git("reset", "--quiet", "HEAD~1")
    return lab, ["audit"]


@types("fetch")
def a_shallow_clone(lab):
    return lab.freeze().clone(lab.path.with_name("clone"), "--depth=1"), ["audit"]


@types("config", "fetch")
def a_blobless_clone(lab):
    lab.git("config", "uploadpack.allowFilter", "true")
    lab.freeze(IMPORTED).save({"out/pilot.csv": TABLE[:-7]}).save({"out/pilot.csv": TABLE}).gate("check", "pilot")
    return lab.clone(lab.path.with_name("clone"), "--filter=blob:none"), ["audit"]


@types("lfs")
def results_that_were_not_fetched(lab):
    lab.in_lfs("*.csv").freeze(IMPORTED).save({"out/pilot.csv": TABLE})
    clone = lab.clone(lab.path.with_name("clone"))
    clone.git("lfs", "install", "--local")
    return clone, ["check", "pilot"]


@types("lfs")
def an_old_result_that_was_not_fetched(lab):
    lab.in_lfs("*.csv").save({"out/pilot.csv": "seed,acc\n99,0.5\n"}).git("rm", "--quiet", "out/pilot.csv")
    clone = lab.draft(IMPORTED).clone(lab.path.with_name("clone"))
    clone.git("lfs", "install", "--local")
    return clone, ["freeze"]


@types("{operation}")
def an_unfinished_cherry_pick(lab):
    lab.freeze().save({"notes.md": "1"}).save({"notes.md": "2"}).git("cherry-pick", "HEAD~1", check=False)
    return lab, ["note", "a", "A remark."]


@types("branch", "merge")
def a_verdict_on_another_branch(lab):
    lab.freeze().git("switch", "--quiet", "--create", "side")
    lab.judge("pilot")
    lab.git("switch", "--quiet", "main")
    return lab, ["check", "pilot"]


@types("init")
def no_repository(lab):
    shutil.rmtree(lab.draft() / ".git")
    return lab, ["audit"]


@types()
def records_that_are_not_made_yet(lab):
    return lab.freeze(), ["check", "pilot"]


@types()
def a_stage_that_waits_for_another(lab):
    return lab.freeze(), ["run", "confirm"]


@types()
def a_record_that_was_made_twice(lab):
    other = lab.freeze(RUN).clone(lab.path.with_name("clone"))
    other.gate("run", "pilot", ACCURACY="0.8")
    lab.gate("run", "pilot")
    other.git("pull", "--quiet", "--no-rebase", "--no-edit", "--strategy-option=theirs")
    return other, ["audit"]


def remedy_of(lab, words):
    """What the command says to do, or None if it succeeds."""
    code, output, _ = lab.attempt(*words, "--json")
    if code == 0:
        return None
    document = json.loads(output)
    return (document.get("error") or document["violations"][0])["remedy"]


def commands_in(remedy):
    """The commands of the first way out. Later sentences that start with "Or" or "To" offer others."""
    return COMMAND.findall(re.split(r"\. (?:Or|To) ", remedy)[0])


@pytest.mark.sampled
@pytest.mark.parametrize("case", CASES)
def test_a_remedy_leads_on(lab, case):
    lab, words = case(lab)
    shell = shell_environment(GIT_EDITOR="sed -i 1iMended")
    typed = []
    while remedy := remedy_of(lab, words):
        commands = commands_in(remedy)
        assert commands and commands not in typed, remedy
        typed.append(commands)
        for command in commands:
            done = subprocess.run(command, shell=True, cwd=lab.path, env=shell, capture_output=True, text=True)
            assert done.returncode == 0, command + done.stdout + done.stderr
    assert typed
    used = set(re.findall(r"git ([\w-]+)", " ".join(map(" ".join, typed))))
    assert used >= set(CASES[case]) - {"{operation}"}


def test_every_command_of_git_that_the_source_names_has_a_case():
    named = set()
    for path in (PROJECT / "src").rglob("*.py"):
        named.update(re.findall(r"[Rr]un `git ([\w{}-]+)", path.read_text()))
    # The tests of submodules type that command.
    assert named - {"submodule"} <= {command for commands in CASES.values() for command in commands}


def test_an_uncommitted_forgery_is_moved_away_and_not_owned_up_to(frozen):
    other = Lab(shutil.copytree(frozen.path, frozen.path.with_name("other")))
    other.judge("pilot")
    other.gate("open", "confirm")
    frozen.put({"gates/a/confirm/opening.json": (other / "gates/a/confirm/opening.json").read_text()})
    (violation,) = frozen.gate("audit", status=3)["violations"]
    assert violation["remedy"].startswith("It was never committed")
