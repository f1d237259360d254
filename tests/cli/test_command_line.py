"""The command line as a whole: usage, JSON, schemas, completion, start-up, and the commands that the docs show."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
from builder import ENVIRONMENT, GATE, IMPORTED, PROJECT, RUN, TABLE, Lab
from relay import shell_environment

from prereg_gate.cli.group import COMMANDS, gate
from prereg_gate.language.functions import FUNCTIONS
from prereg_gate.protocol.model import ProtocolSpec, StageSpec

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md")), PROJECT / "runners/README.md"]


def blocks(page, *languages):
    return re.findall(
        rf"^```({'|'.join(languages)})\n(.*?)^```", (PROJECT / page).read_text(), re.DOTALL | re.MULTILINE
    )


def follow(page, folder, protocol):
    """Types each command of a page, and expects the output that it shows."""
    for language, text in blocks(page, "console", "toml"):
        if language == "toml":
            Lab(folder).put({protocol: text})
        for step in text.split("$ ")[1:] if language == "console" else ():
            command, *shown = step.splitlines()
            folder = folder / command[3:] if command.startswith("cd ") else folder
            done = subprocess.run(
                command, shell=True, cwd=folder, env=shell_environment(), capture_output=True, text=True
            )
            expected = int(command.partition("# exit ")[2] or 0)
            assert command.startswith("cd ") or done.returncode == expected, command + done.stdout + done.stderr
            assert set(shown) <= set(done.stdout.splitlines()), done.stdout
    return folder


@pytest.mark.sampled
def test_the_tutorial_and_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(follow("docs/tutorial.md", tmp_path, "protocols/dropout.toml"))
    example = {}
    exec(blocks("docs/commands.md", "python")[0][1], example)
    assert str(example["result"]).startswith("momentum/r1: PASS")


def test_the_reference_names_every_key_and_its_example_is_valid(lab):
    page = (PROJECT / "docs/protocol.md").read_text()
    assert [key for key in (*ProtocolSpec.model_fields, *StageSpec.model_fields) if f"`{key}`" not in page] == []
    lab.put({"runners/distil/train.py": "", "protocols/a.toml": blocks("docs/protocol.md", "toml")[0][1]})
    assert lab.gate("validate")["warnings"] == []


def test_the_language_page_names_every_function():
    page = (PROJECT / "docs/language.md").read_text()
    assert [name for name in FUNCTIONS if not re.search(rf"`{name}[`(]", page)] == []


def test_every_command_and_option_in_the_docs_exists():
    commands = {name: gate.get_command(None, name) for name in COMMANDS}
    for page in PAGES:
        for name, rest in re.findall(r"(?:`|^\$ |^)gate ([a-z]+)([^`\n|&]*)", page.read_text(), re.MULTILINE):
            options = {
                option for parameter in commands[name].params for option in (*parameter.opts, *parameter.secondary_opts)
            }
            assert set(re.findall(r" (--[a-z-]+)", rest)) <= options | {"--help"}, (page.name, name, rest)
    assert [name for name in commands if f"| `{name}" not in (PROJECT / "docs/commands.md").read_text()] == []


def test_help_lists_each_module_of_commands(lab):
    modules = {path.stem for path in (PROJECT / "src/prereg_gate/cli/commands").glob("[a-z]*.py")}
    listed = re.findall(r"^  ([a-z]+) ", lab.text("--help").partition("Commands:")[2], re.MULTILINE)
    assert listed == list(COMMANDS) and set(listed) == modules


def test_every_link_in_the_docs_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], (
                page.name,
                anchor,
            )


def test_files_meet_their_published_schemas(passed):
    import tomllib

    documents = {
        "protocol": tomllib.loads(RUN),
        "lock": passed.load("gates/a/lock.json"),
        "gate": passed.load("gates/a/pilot.json"),
        "record": passed.load(passed.gate("plan", "pilot")["runs"][0]["record"]),
        "audit": passed.gate("audit"),
    }
    for name, document in documents.items():
        validator = jsonschema.Draft202012Validator(passed.gate("schema", name))
        assert validator.is_valid(document) and not validator.is_valid({})
        # A later release may add a field to what is stored, but an unknown key of a protocol is a slip.
        assert validator.is_valid(document | {"surprise": 1}) == (name in ("lock", "gate", "record"))


@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        (["chekc"], "usage", "gate --help"),
        (["check"], "usage", "STAGE"),
        (["check", "plot"], "unknown-stage", "Did you mean `pilot`"),
        (["freeze", "c"], "unknown-protocol", "The study has a, b"),
        (["check", "pilot"], "ambiguous", "a/pilot, b/pilot"),
        (["freeze"], "ambiguous", "a, b"),
        (["-C", "/", "status"], "no-study", "gate init"),
        (["audit", "--rerun", "some"], "usage", "`all`"),
        (["init", "."], "exists", "gate init DIR"),
    ],
)
def test_bad_usage(lab, words, code, told):
    lab.put(
        {
            "protocols/a.toml": IMPORTED,
            "protocols/b.toml": IMPORTED,
            "protocols/momentum.toml" if words[0] == "init" else "x": "",
        }
    )
    error = lab.gate(*words, status=2)["error"]
    assert error["code"] == code and told in error["message"] + error["remedy"]


def test_a_failure_is_explained(lab):
    protocol = IMPORTED.replace(
        'bound = "lower(acc) >= 0.7"', 'floor = "every(acc >= 0.92)", top = "max(acc) > 0.9399999"'
    )
    shown = lab.freeze(protocol).put({"out/pilot.csv": TABLE}).text("check", "pilot", status=1)
    assert re.search(r"MISS +floor +0\.9 +>= 0\.92 +-0\.02 +every\(acc >= 0\.92\)\n +seed=1: 0\.9\n", shown)
    assert re.search(r"ok +top +0\.94 +> 0\.9399999 ", shown)


def test_following_status_leads_to_the_milestone(lab):
    lab.gate("init", "study")
    study, typed = Lab(lab / "study"), []
    while (command := study.gate("status")["next"]) != "gate audit":
        study.gate(*command.split()[1:])
        typed.append(command.split()[1])
    assert (
        typed == ["freeze", "run", "check", "run", "check"]
        and lab.gate("-C", "study/runners", "status")["milestone"] == 1
    )
    assert lab.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("line", "offered"), [("gate check ", ["pilot", "confirm", "a/pilot", "a/confirm"]), ("gate withdraw ", ["a"])]
)
def test_completion(frozen, line, offered):
    output = frozen.text(_GATE_COMPLETE="bash_complete", COMP_WORDS=line, COMP_CWORD="2")
    assert [each.partition(",")[2] for each in output.split()] == offered


def test_heavy_libraries_stay_off_the_common_paths(lab):
    def imported(*words):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", GATE, *words],
            cwd=lab.path,
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0
        return set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))

    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE})
    assert not imported("--help") & {"numpy", "pydantic"}
    slow = {"numpy", "numpy.ma", "scipy", "jsonschema", "matplotlib", "jinja2", "rich", "filelock"}
    assert imported("check", "pilot") & slow == {"numpy"}


def test_an_audit_starts_no_more_git_processes_for_more_evidence(passed, tmp_path):
    shim = tmp_path / "bin/git"
    Lab(tmp_path).put({"bin/git": f'#!/bin/sh\necho >> {tmp_path}/calls\nPATH="{ENVIRONMENT["PATH"]}" exec git "$@"\n'})
    shim.chmod(0o755)

    def calls():
        (tmp_path / "calls").write_text("")
        passed.gate("audit", PATH=f"{shim.parent}:{ENVIRONMENT['PATH']}")
        return len((tmp_path / "calls").read_text())

    before = calls()
    passed.judge("confirm")
    passed.freeze(RUN.replace("1..2", "40..49").replace("11..13", "51..53").replace("milestone", "#"), "b").judge(
        "b/pilot"
    )
    assert 0 < calls() == before


def test_a_closed_pipe_does_not_change_the_verdicts_exit_code(failed):
    process = failed.start("check", "pilot")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 1)
    assert json.loads(failed.attempt("--json", "check", "pilot")[1])["verdict"] == "fail"


def test_init_without_an_identity_says_so_and_can_be_run_again(tmp_path):
    assert Lab(tmp_path).refusal("init", "new", status=4, GIT_COMMITTER_NAME="") == "no-identity"
    assert Lab(tmp_path).gate("init", "new")["committed"]


def test_a_mistyped_script_is_found_even_with_bind(lab):
    protocol = 'bind = ["code"]\n' + RUN.replace("train.py", "trian.py")
    assert "no file `code/trian.py`" in lab.draft(protocol, files={"code/train.py": ""}).text("validate", status=2)


def test_status_urges_a_freeze_only_where_the_study_leads_to_it(failed):
    assert failed.draft(IMPORTED, "b").gate("status")["next"] == "gate audit"
    successor = 'supersedes = { protocol = "a", reason = "It failed." }\n' + IMPORTED
    assert failed.draft(successor, "c").gate("status")["next"] == "gate freeze c"


def test_the_readmes_protocol_runs_with_the_manuals_runner(lab):
    runner = blocks("docs/records.md", "python")[0][1].replace("train(", "(lambda **_: 0.9)(")
    lab.freeze(
        blocks("README.md", "toml")[0][1].replace("30..35", "30..31").replace("0..4", "0..0"),
        files={"runners/loss/train.py": runner},
    )
    assert {name: check["passed"] for name, check in lab.judge("confirm", status=1)["checks"].items()} == {
        "helps": False,
        "learns": True,
    }
