"""Each writing command is killed, or finds the disk full, at each of its steps in turn.

`make test` tries a sample of the steps, and `make test-long` all.
"""

import itertools
import json
import re
import shutil

import pytest
from builder import IMPORTED, TABLE, WALKS, Lab

SCENES = {
    "freeze": (lambda lab: lab.draft(), ["freeze"], 0, "gates/a/lock.json"),
    "run": (lambda lab: lab.freeze(), ["run", "pilot", "-j1"], 0, "gates/a/pilot/records/0001-seed=2.json"),
    "check": (
        lambda lab: lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE.replace("0.9", "0.1")}),
        ["check", "pilot"],
        1,
        "gates/a/pilot.json",
    ),
    "note": (lambda lab: lab.freeze(), ["note", "a", "A remark."], 0, "gates/a/notes"),
    "withdraw": (
        lambda lab: lab.freeze().gate("run", "pilot"),
        ["withdraw", "a", "--reason=Enough."],
        0,
        "gates/a/withdrawal.json",
    ),
    "rehearse": (lambda lab: lab.draft(), ["rehearse", "pilot", "--at", "seed=90"], 0, "gates/a/rehearsals"),
}


def outline(lab):
    """Every file and folder of a repository, with its size. Random names and git's compression are left out."""
    entries = []
    for path in lab.path.rglob("*"):
        name = path.relative_to(lab.path).as_posix()
        if not name.startswith(".git/objects/"):
            entries.append((re.sub(r"[0-9a-f]{8,}", "#", name), path.stat().st_size if path.is_file() else -1))
    return tuple(sorted(entries))


def assert_next_command_carries_on(lab, scene, shown):
    """`shown` is the verdict that the command had printed before it was cut short, if any."""
    _, words, expected, written = SCENES[scene]
    spooled = {path.name: path.read_bytes() for path in lab.path.glob(".git/gate/spool/*/records/*.json")}
    assert lab.attempt("audit")[0] in (0, 4)
    status, output, errors = lab.attempt(*words, "--json")
    assert status == expected or (scene == "withdraw" and "closed already" in errors), errors
    assert shown in (None, json.loads(output).get("verdict"))
    assert (lab / written).exists()
    assert all((lab / "gates/a/pilot/records" / name).read_bytes() == data for name, data in spooled.items())
    assert lab.gate("audit")["ok"]
    assert lab.git("status", "--porcelain", "--untracked-files=no") == ""
    assert not list(lab.path.glob("gates/**/*.part"))


@pytest.mark.sampled
@pytest.mark.parametrize("scene", SCENES)
def test_the_next_command_carries_on(tmp_path, scene):
    prepare, words, expected, _ = SCENES[scene]
    start = Lab.create(tmp_path / "start")
    prepare(start)
    # Many faults leave the same things behind, and the next command need be tried on those only once.
    tried = set()
    stride = 1 if WALKS else 11 if scene in ("run", "rehearse") else 5
    for fault, first in (("kill", 1), ("full", 1 + stride // 2)):
        for step in itertools.count(first, stride):
            # Each copy is alone in its folder. A run links every neighbour, so each would add a step, without end.
            lab = Lab(shutil.copytree(start.path, tmp_path / f"{fault}-{step}" / "study"))
            status, output, errors = lab.attempt(*words, "--json", FAULT=f"{fault} {step}")
            if "FAULT" not in errors:
                assert status == expected
                assert step > 5
                break
            assert status in (-9, 4, expected), errors
            shown = json.loads(output).get("verdict") if output else None
            aftermath = (outline(lab), shown)
            if aftermath not in tried:
                tried.add(aftermath)
                assert_next_command_carries_on(lab, scene, shown)


def test_work_committed_between_the_kill_and_the_next_command(tmp_path):
    start = Lab.create(tmp_path / "start").freeze(IMPORTED).put({"out/pilot.csv": TABLE.replace("0.9", "0.1")})
    for step in itertools.count(1):
        lab = Lab(shutil.copytree(start.path, tmp_path / str(step)))
        lab.attempt("check", "pilot", FAULT=f"kill {step}")
        if len(lab.git("for-each-ref", "refs/gate").splitlines()) == 2:
            break
    assert not (lab / "gates/a/pilot.json").exists()
    assert lab.save({"out/pilot.csv": TABLE}).gate("check", "pilot", status=1)["verdict"] == "fail"
    assert lab.gate("audit")["ok"]


def test_a_locked_index_delays_the_verdict_and_loses_nothing(lab):
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE, ".git/index.lock": ""})
    assert "index.lock" in lab.gate("check", "pilot", status=4)["error"]["message"]
    (lab / ".git/index.lock").unlink()
    assert lab.gate("status")["protocols"][0]["stages"][0]["state"] == "pass"
    assert lab.git("status", "--porcelain") == "?? out/"


def test_writers_at_the_same_time(lab):
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE})
    checks = [lab.start("check", "pilot", "--json") for _ in range(3)]
    others = [lab.start("note", "a", f"Note {number}.") for number in range(2)] + [lab.start("status")]
    assert len({process.communicate()[0] for process in checks}) == 1
    assert [(process.communicate(), process.returncode)[1] for process in others] == [0, 0, 0]
    assert [event["kind"] for event in lab.gate("audit")["events"]].count("note") == 2
