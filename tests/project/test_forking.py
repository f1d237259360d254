"""A server's command stands in for the installed executable in most tests, so the two must behave alike."""

import json

from probe import records

REPORT_SURROUNDINGS = """
metrics["environment"] = {name: value for name, value in os.environ.items() if not name.startswith(("GATE_", "PWD"))}
metrics["signals"] = [str(__import__("signal").getsignal(number)) for number in (1, 15)]
"""


def test_a_run_and_git_see_the_same_in_a_fork_as_in_the_executable(prepared, tmp_path):
    variables = {"HOOK": REPORT_SURROUNDINGS, "GIT_COMMITTER_NAME": "Ada", "GIT_DIR": str(tmp_path / "foreign")}
    forked = prepared("frozen", tmp_path / "forked")
    fresh = prepared("frozen", tmp_path / "fresh")
    document = forked.gate("run", "pilot", **variables)
    output, _ = fresh.start("run", "pilot", "--json", **variables).communicate()
    assert json.loads(output) == document
    assert records(forked)[0]["metrics"] == records(fresh)[0]["metrics"]
    assert forked.git("log", "-1", "--format=%cn") == fresh.git("log", "-1", "--format=%cn") == "Ada"


def test_a_fork_leaves_nothing_to_the_next(frozen, tmp_path):
    assert frozen.refusal("audit", status=4, PATH=str(tmp_path)) == "no-git"
    assert frozen.gate("audit")["ok"]


def test_a_reused_process_answers_as_the_executable_does(prepared, tmp_path):
    """The two studies have the same paths, so anything that was remembered would show."""
    for name in ("passed", "failed"):
        lab = prepared(name, tmp_path / name)
        process = lab.start("check", "pilot")
        output, errors = process.communicate()
        assert lab.attempt("check", "pilot") == (process.returncode, output, errors)
