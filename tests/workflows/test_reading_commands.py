"""`plan`, `validate` and `power` need no git. Where a freeze was tampered with, they still say what the audit says."""

import shutil

import pytest
from builder import RUN
from texts import LOCK

PROTOCOL = "protocols/a.toml"
COMMANDS = (["plan", "pilot"], ["validate"], ["power", "pilot", "--assume", "acc=0.9,0.01"])
EDITED = RUN.replace('"1..2"', '"1..5"')


def edited_protocol(lab):
    return lab.put({PROTOCOL: EDITED})


def added_byte_order_mark(lab):
    return lab.put({PROTOCOL: RUN.encode("utf-8-sig")})


def damaged_lock(lab):
    return lab.put({LOCK: "{}"})


def removed_lock(lab):
    (lab / LOCK).unlink()
    return lab


@pytest.mark.parametrize("tamper", [edited_protocol, added_byte_order_mark, damaged_lock, removed_lock])
def test_they_give_the_audits_violation_until_it_is_owned_up_to(frozen, tamper):
    (violation,) = tamper(frozen).gate("audit", status=3)["violations"]
    for words in COMMANDS:
        assert frozen.gate(*words, status=3)["error"]["violations"] == [violation]
    frozen.gate("note", "a", "A slip.", "--acknowledge", violation["id"])
    assert [run["factors"] for run in frozen.gate("plan", "pilot")["runs"]] == [{"seed": 1}, {"seed": 2}]
    for words in COMMANDS:
        frozen.gate(*words)


@pytest.mark.parametrize(
    ("tamper", "code"), [(edited_protocol, "protocol-changed"), (damaged_lock, "unreadable-evidence")]
)
def test_without_git_the_files_alone_decide(frozen, tamper, code):
    shutil.rmtree(frozen / ".git")
    assert len(frozen.gate("plan", "pilot")["runs"]) == 2
    assert tamper(frozen).refusal("plan", "pilot", status=3) == code


def test_the_way_to_restore_works_after_a_squash(lab, tmp_path):
    root = lab.git("rev-parse", "HEAD")
    lab.freeze().git("reset", "--soft", root)
    clone = edited_protocol(lab.save().clone(tmp_path / "clone"))
    remedy = clone.gate("plan", "pilot", status=3)["error"]["remedy"]
    clone.git(*remedy.split("`")[1].split()[1:])
    assert (clone / PROTOCOL).read_text() == RUN


def test_a_freeze_that_was_removed_whole_is_no_fresh_draft(frozen):
    shutil.rmtree(frozen / "gates/a")
    assert "will refuse this: gates/a/" in frozen.text("validate")


def test_a_command_that_holds_the_write_lock_can_ask_too(frozen):
    other = RUN.replace('"1..2"', '"21..22"').replace('"11..13"', '"31..33"')
    removed_lock(frozen.draft(other, "b")).gate("rehearse", "b/pilot", "--at", "seed=90")
    assert frozen.violations() == {"evidence-removed"}
