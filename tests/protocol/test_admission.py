"""What a draft must meet, and that a frozen protocol need not."""

import json
import subprocess
import sys

import pytest
from rules import faults, load, stage, text_of

from prereg_gate import GateError, load_protocol
from prereg_gate.language.revisions import CURRENT, REVISIONS
from prereg_gate.protocol.admission import admission_faults, cheat_faults
from prereg_gate.protocol.freshness import SeenUnits, shared_units
from prereg_gate.repo.drafts import Drafts

STALE = text_of({"used": {"seed": [3]}}, s=stage())


def imported(levels, **keys):
    return stage(factors={"seed": levels}, **keys)


def run(levels, **keys):
    return imported(levels, records=None, run=["x"], **keys)


def frozen(text):
    return Drafts(lambda _: None).load("p", text.encode(), revision=REVISIONS[1])


@pytest.mark.parametrize(
    "seen, related, shared",
    [
        (SeenUnits("seed", {"seed": range(2, 9)}, ()), False, "seed 2, 3"),
        (SeenUnits("seed", {"Seed": ["003"]}, ()), False, "seed 3"),
        (SeenUnits("task", {"task": [9], "seed": [1]}, ()), False, "seed 1"),
        (SeenUnits("seed", {"seed": [9]}, {103, 7}), False, "the seed 103"),
        (SeenUnits("seed", {"seed": [9, "a"]}, {7}), True, None),
        (SeenUnits("run", {"run": [1]}, ()), False, None),
        (SeenUnits("run", {"run": [1]}, ()), True, "seed 1"),
        (SeenUnits("rep", {"rep": [1]}, ()), True, "seed 1"),
        (SeenUnits("rep", {"rep": [0]}, ()), True, "rep 0"),
        (SeenUnits("seed", {"seed": [101]}, ()), False, None),
        (SeenUnits("seed", {"seed": [101]}, ()), True, "the seed 101"),
    ],
)
def test_shared_units(seen, related, shared):
    claimant = load(s=stage(factors={"seed": range(1, 4), "rep": [0, 1]}, seeds={"a": "100 + seed"})).stage("s")
    assert shared_units(claimant, seen, related) == shared


LOOK = {"untouched": False}
OTHER_CASE = stage(factors={"Seed": [1]}, unit="Seed")
NEVER_OPENS = {
    "numeric text": {"a": run([100]), "s": run(["0100"], after="a")},
    "letter case": {"a": OTHER_CASE, "s": run([1], after="a")},
    "an import that the freeze opens": {"a": imported([1], **LOOK), "s": run([1])},
    "an import that the same pass opens": {
        "a": run([0]),
        "b": imported([1], after="a", **LOOK),
        "s": run([1], after="a"),
    },
    "an import that opens a pass sooner": {"a": run([0]), "b": imported([1], **LOOK), "s": imported([1], after="a")},
    "an import that opens with an earlier pass": {
        "a": run([0]),
        "b": run([2], after="a"),
        "c": imported([1], after="a", **LOOK),
        "s": imported([1], after=["a", "b"]),
    },
    "the maker of records that are judged again": {
        "a": run([0, 1], **LOOK),
        "b": imported([0], records=None, records_from="a"),
        "s": run([1], after="b"),
    },
}
CAN_OPEN = {
    "a run that can be made later": {"a": run([1], **LOOK), "s": run([1])},
    "a second look afterwards": {"s": run([1]), "a": imported([1], after="s", **LOOK)},
    "two imports that the freeze opens": {"a": imported([1], **LOOK), "s": imported([1])},
    "two imports that one pass opens": {
        "a": run([0]),
        "b": imported([1], after="a", **LOOK),
        "s": imported([1], after="a"),
    },
    "an import that waits for another pass": {"a": run([0]), "b": imported([1], after="a", **LOOK), "s": run([1])},
    "records that are judged again": {"s": run([1]), "a": imported([1], records=None, records_from="s")},
}


@pytest.mark.parametrize("case", NEVER_OPENS)
def test_a_stage_that_its_own_protocol_spoils_is_refused(case):
    assert set(faults(**NEVER_OPENS[case])) == {"stages.s.factors.seed"}


@pytest.mark.parametrize("case", CAN_OPEN)
def test_a_stage_that_can_open_first_is_admitted(case):
    assert admission_faults(load(**CAN_OPEN[case])) == []


def test_the_seeds_of_used_levels_are_not_fresh():
    found = faults({"used": {"seed": [0]}}, s=run([10], seeds={"a": "seed", "b": "seed + 10"}))
    assert found["stages.s.seeds"]["message"] == "The seed 10 is also that of a level in `used`."


@pytest.mark.parametrize("spelling", ["val_acc", "Val_Acc", 'field("val acc")', 'field(" VAL__ACC ")'])
def test_no_spelling_drops_records_on_the_outcome(spelling):
    check = "mean(val_acc) > 0"
    assert set(faults(s=stage(check, exclude={"when": f"{spelling} < 0", "at_most": 1}))) == {"stages.s.exclude.when"}
    assert set(faults(s=stage(check, where=f"{spelling} > 0"))) == {"stages.s.where"}
    assert load(s=stage(check, exclude={"when": f"not finite({spelling}) or valacc < 0", "at_most": 1})).stages


def test_the_outcome_under_the_name_of_a_factor_drops_no_rows():
    disguised = stage("mean(ok) > 0.9", {"seed": range(3), "k": [1]}, columns={"k": "ok"}, where="k == 1")
    assert set(faults(s=disguised)) == {"stages.s.where"}


def test_retrospective_records_move_no_milestone_at_one_remove():
    again = stage(records=None, records_from="a", milestone={"from": 0, "to": 1})
    assert set(faults(a=stage(retrospective=True), s=again)) == {"stages.s.milestone"}
    assert load(a=stage(), s=again).stages


def test_a_rule_that_cannot_pass_is_no_cheat():
    protocol = load(s=stage("count(x > 0) >= 7"))
    assert cheat_faults(protocol) == []
    assert [fault.key for fault in admission_faults(protocol)] == ["stages.s.checks.c"]


def test_cheats_are_reported_with_the_other_faults():
    with pytest.raises(GateError) as raised:
        Drafts(lambda _: None).load("p", f"titel = 1\n{STALE}".encode())
    assert [fault.key for fault in raised.value.faults] == ["titel", "stages.s.factors.seed"]
    assert list(raised.value.partial.stages) == ["s"]


def test_a_frozen_protocol_that_breaks_a_rule_still_loads():
    protocol = frozen(STALE)
    assert protocol.revision == REVISIONS[1]
    assert [fault.key for fault in cheat_faults(protocol)] == ["stages.s.factors.seed"]


def test_a_rehearsal_may_use_the_levels_in_used():
    text = text_of({"used": {"seed": [9]}}, s=stage())
    assert Drafts(lambda _: None).load("p", text.encode(), {"s": {"seed": [9]}}).stage("s").design.unit.levels == [9]


def study_with_lock(root, lock):
    """`lock` is the file's text, or the fields in which it differs from an empty lock of the first format."""
    if not isinstance(lock, str):
        texts = dict.fromkeys(("time", "commit", "tool", "folder"), "")
        lists = {key: [] for key in ("preserved", "binary", "untracked", "patterns", "critical_values", "seen")}
        tables = {key: {} for key in ("bindings", "ignore_rules", "witnessed", "inputs")}
        lock = {"format": "lock/1", "protocol": "p", "code": "0" * 64, **texts, **lists, **tables, **lock}
    (root / "gates/p").mkdir(parents=True)
    (root / "gates/p/lock.json").write_text(lock if isinstance(lock, str) else json.dumps(lock))
    (root / "protocols").mkdir()
    (root / "protocols/p.toml").write_text(STALE)
    return root / "protocols/p.toml"


def test_the_api_takes_a_frozen_file_as_frozen(tmp_path):
    path = study_with_lock(tmp_path, {"text": STALE})
    assert load_protocol(path).revision == REVISIONS[1]
    path.with_name("q.toml").write_text(text_of(s=imported([9], after="p/s")))
    assert load_protocol(path.with_name("q.toml")).revision == CURRENT


@pytest.mark.parametrize(
    "lock, exit_code, code",
    [
        ({"text": STALE + "\n"}, 2, "invalid-protocol"),
        ({"text": STALE, "format": "lock/99"}, 4, "newer-format"),
        ("{", 2, "invalid-protocol"),
        ({"text": STALE, "revision": 99}, 4, "newer-format"),
    ],
)
def test_the_api_and_a_lock_that_it_cannot_use(tmp_path, lock, exit_code, code):
    with pytest.raises(GateError) as raised:
        load_protocol(study_with_lock(tmp_path, lock))
    assert (raised.value.exit_code, raised.value.code) == (exit_code, code)


def test_looking_for_cheats_needs_no_scipy(tmp_path):
    (tmp_path / "p.toml").write_text(text_of(s=stage("rate_upper(x) < 0.5")))
    script = "import sys, prereg_gate; prereg_gate.load_protocol('p.toml'); print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False\n"
