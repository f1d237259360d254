"""An audit is run on strangers' repositories. Nothing in one may crash it, reach outside it, or drive the terminal."""

import json
import shutil

import pytest
from builder import IMPORTED, TABLE

ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b31m\r\u202e"


def snapshot(lab):
    return {path: path.read_bytes() for path in lab.path.rglob("*") if path.is_file()}


def test_an_audit_writes_nothing_and_runs_nothing(passed, tmp_path):
    trap = tmp_path / "trap"
    trap.write_text(f"#!/bin/sh\ntouch {tmp_path}/sprung\n")
    trap.chmod(0o755)
    passed.save({".gitattributes": "* diff=x filter=x\n"})
    for key in (
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.x.textconv",
        "filter.x.clean",
        "filter.x.smudge",
        "gpg.program",
    ):
        passed.git("config", key, str(trap))
    before = snapshot(passed)
    assert passed.gate("audit", HOOK=f"open('{tmp_path}/sprung', 'w')")["ok"]
    assert snapshot(passed) == before and not (tmp_path / "sprung").exists()


def test_text_cannot_drive_the_terminal(lab):
    quoted = json.dumps(f"x{ESCAPES}\nThe record is honest.")
    protocol = IMPORTED.replace('"Our own pipeline"', quoted).replace("bound =", f"{quoted} =")
    lab.freeze(protocol).put({"out/pilot.csv": TABLE.replace("0.90", ESCAPES.replace("\r", ""))})
    shown = lab.text("check", "pilot", status=2) + lab.put({"out/pilot.csv": TABLE}).text("check", "pilot")
    shown += lab.text("note", "a", json.loads(quoted)) + lab.text("status")
    shown += lab.put({f"gates/a/{ESCAPES}.json": ""}).text("audit", status=3) + lab.text("audit", "--json", status=3)
    assert not set(shown) & set("\x1b\x07\x9b\u202e") and "\\x1b[2J" in shown
    assert "\nThe record is honest." not in shown


@pytest.mark.parametrize(
    "line",
    [
        'bind = ["../secret.txt"]',
        'bind = ["link.txt"]',
        'preserve = [".git/config"]',
        'bind = ["/etc/hostname"]',
        'record_schema = "../secret.txt"',
    ],
)
def test_a_protocol_cannot_name_what_is_outside(lab, tmp_path, line):
    (tmp_path / "secret.txt").write_text("{}")
    (lab / "link.txt").symlink_to(tmp_path / "secret.txt")
    assert "leaves the repository" in lab.draft(f"{line}\n{IMPORTED}").text("freeze", status=2)


def test_links_that_appear_later_are_not_followed(lab, tmp_path):
    (tmp_path / "secret.toml").write_text('password = "hunter2"\n')
    lab.freeze(IMPORTED)
    (lab / "protocols/a.toml").unlink()
    for name in ("protocols/a.toml", "gates/a/pilot.json", "protocols/b.toml"):
        (lab / name).symlink_to(tmp_path / "secret.toml")
    assert "password" not in lab.save().text("audit", status=3) + lab.text("status")


def test_evidence_is_not_written_through_a_link(lab, tmp_path):
    (tmp_path / "outside").mkdir()
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE})
    (lab / "gates/a/pilot").symlink_to(tmp_path / "outside")
    assert lab.refusal("check", "pilot", status=2) == "path-outside" and not any((tmp_path / "outside").iterdir())


@pytest.mark.parametrize("name", ["../up", "--help", "lock", "a b"])
def test_stage_names_are_plain(lab, name):
    assert "cannot be a stage's name" in lab.draft(IMPORTED.replace("stages.pilot", f'stages."{name}"')).text(
        "validate", status=2
    )


def test_a_forged_lock_that_points_outside(frozen, tmp_path):
    (tmp_path / "secret.txt").write_text("x")
    lock = frozen.load("gates/a/lock.json")
    lock["bindings"] |= dict.fromkeys(
        ["../secret.txt", str(tmp_path / "secret.txt"), "nul\0", ":(exclude)x", ""], "0" * 64
    )
    lock |= {"patterns": ["..", "/", "\0"], "commit": "--output=x", "folder": "../"}
    shutil.rmtree(frozen / ".git")
    frozen.git("init", "--quiet")
    assert "binding-changed" in frozen.save({"gates/a/lock.json": json.dumps(lock)}).violations()


def test_evidence_from_a_later_release_asks_for_an_upgrade(frozen):
    shutil.rmtree(frozen / ".git")
    frozen.git("init", "--quiet")
    assert frozen.replace("gates/a/lock.json", "lock/2", "lock/99").save().refusal("audit", status=4) == "newer-format"
