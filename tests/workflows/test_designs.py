"""Designs that are not a full grid, in a study: what is stored, what is touched, and what a clone finds."""

import json

import pytest
from builder import disclosed
from rules import text_of
from uneven import GROUPS, A, B, design, reaction_times

from prereg_gate import Study, evaluate, load_protocol
from prereg_gate.protocol.ids import hashed

FIT = """import json, os
rows = json.load(open(os.environ["GATE_INPUT"]))["rows"]
if os.environ.get("CRASH"):
    raise SystemExit("cannot fit " + str(rows))
mean = sum(row["x"] for row in rows) / len(rows) + float(os.environ.get("ADD", 0))
json.dump({os.environ.get("KEY", "mean"): mean, "first": rows[0]["person"]}, open(os.environ["GATE_OUTPUT"], "w"))
"""
ANALYSIS = {"run": ["{python}", "analysis/fit.py"], "reads": ["x"]}
RUNNER = """import json, os
person = json.load(open(os.environ["GATE_INPUT"]))["factors"]["person"]
assert str(person) not in os.environ.get("LOST", "")
json.dump({"x": 1 + person % 7 / 9}, open(os.environ["GATE_OUTPUT"], "w"))
"""


def csv(rows):
    lines = [rows[0].keys(), *(["NA" if cell is None else cell for cell in row.values()] for row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def people(*names, base=1):
    return csv([{"person": name, "x": base + number / 7} for number, name in enumerate(names)])


def stored(lab):
    return "".join(path.read_text() for path in (lab / "gates").rglob("*.json"))


def test_check_the_audit_evaluate_rehearse_and_power_agree(lab, tmp_path):
    derived = {"cost": 'mean(x[finite(x) and correct, cue == "new"], by=person)'}
    check = 'lower(cost[group == "b"], versus=cost[group == "a"]) > -500'
    more = {**GROUPS, "cue": ["old", "new"], "trial": "any"}
    table = design(check, 12, more, derived=derived, records="data/{person}_*.csv", outcomes={"fine": "mean(cost) > 0"})
    again = design("mean(cost) > 0", 12, more | {"cue": ["new"]}, derived=derived, records=None, records_from="s")
    lab.draft(text_of(s=table, t=again | {"after": "s"}), files={".gitignore": "data/\npilot/\n"})
    pilot = reaction_times(1, people=8)
    lab.put({"pilot/all.csv": csv(pilot)})
    assert lab.gate("rehearse", "s", "--from", "pilot/all.csv")["units"] == 8
    assert lab.gate("power", "s", "--simulations", "50")["power"] > 0.9
    assert "Each `person` has its own levels" in lab.text("plan", "s")
    lab.gate("freeze", "a")

    rows = reaction_times(0)
    for person in {row["person"] for row in rows}:
        lab.put({f"data/{person}_2027_01.csv": csv([row for row in rows if row["person"] == person])})
    gate = lab.gate("check", "s")
    in_memory = evaluate(load_protocol(lab / "protocols/a.toml"), "s", rows).model_dump(mode="json")
    assert all(gate[key] == in_memory[key] for key in ("checks", "rows", "masks", "units", "records", "outcome"))
    assert "outcome fine" in lab.text("status")
    assert lab.gate("check", "t")["units"] == 12
    assert disclosed(lab.gate("audit")) == {"imported", "second-look"}
    assert "p0-" not in stored(lab) and "p1-" not in stored(lab) and hashed("P0-3") in gate["ids"]
    assert len(Study(lab.path).records("a/s")) == len(rows)
    explored = lab.gate("explore", "s", "count(trial >= 0 and finite(x))")["values"][0]["observed"]
    assert explored == sum(row["x"] is not None for row in rows)

    clone = lab.clone(tmp_path / "clone")
    assert clone.gate("check", "s")["checks"] == gate["checks"]
    clone.gate("report", "--output", "page.html")
    page = (clone / "page.html").read_text()
    assert "group=a (n = 5)" in page and "The groups may differ in size" in page and "outcome fine" in page


def test_people_are_touched_once_they_are_seen(lab):
    lab.freeze(text_of(s=design("mean(x) > 9", 3))).put({"r.csv": people("ann", "bob", "cy")}).gate(
        "check", "s", status=1
    )
    lab.draft(text_of(s=design("mean(x) > 0", ["Bob", "dee"], records="b.csv")), "b")
    assert lab.refusal("freeze", "b", status=3) == "touched"
    lab.freeze(text_of(s=design("mean(x) > 0", 2, records="b.csv")), "b").put({"b.csv": people("Bob", "dee")})
    error = lab.gate("check", "b/s", status=3)["error"]
    assert error["code"] == "touched" and "is Bob" in error["remedy"]
    assert disclosed(lab.put({"b.csv": people("eve", "dee")}).gate("check", "b/s")) == {"imported"}


def test_a_withdrawal_touches_people_and_names_nobody(lab):
    table = design("mean(x) > 0", 3, {"arm": ["u", "v"]}, replicates=["arm"])
    lab.freeze(text_of(s=table)).put({"r.csv": "person,arm,x\nann,u,1\nbob,u,1\nbob,v,2\n"})
    assert "ann" in lab.gate("check", "s", status=4)["error"]["message"]
    lab.gate("withdraw", "a", "--reason", "Stopped")
    assert "bob" not in stored(lab) and "=ann" not in stored(lab)
    (lab / "r.csv").unlink()
    lab.freeze(text_of(s=design("mean(x) > 0", 2, records="b.csv")), "b").put({"b.csv": people("ann", "dee")})
    assert lab.refusal("check", "b/s", status=3) == "touched"


def test_people_who_turn_out_to_be_in_an_older_stage_are_only_disclosed(lab):
    lab.freeze(text_of(s=design("mean(x) > 0", 2))).freeze(text_of(s=design("mean(x) > 0", 2, records="b.csv")), "b")
    lab.put({"r.csv": people("ann", "bob"), "b.csv": people("ann", "dee", base=2)}).gate("check", "b/s")
    lab.gate("check", "a/s")
    assert "second-look" in disclosed(lab.gate("check", "b/s"))


@pytest.mark.parametrize(
    ("later", "code"),
    [(("ann", "bob", "cy"), None), (("ann", "dee", "cy"), "retried")],
    ids=["one more came", "one was swapped"],
)
def test_a_unit_that_was_committed_and_then_dropped_is_disclosed(lab, later, code):
    lab.freeze(text_of(s=design("mean(x) > 0", 3))).save({"r.csv": people("ann", "bob")}).save(
        {"r.csv": people(*later)}
    )
    assert disclosed(lab.gate("check", "s")) == {"imported", code} - {None}


def test_the_same_values_under_new_ids_are_a_second_look(lab):
    lab.freeze(text_of(s=design("mean(x) > 9", 6))).put({"r.csv": people(*"abcdef")}).gate("check", "s", status=1)
    lab.freeze(text_of(s=design("mean(x) > 0", 6, records="b.csv")), "b").put({"b.csv": people(*"uvwxyz")})
    assert "second-look" in disclosed(lab.gate("check", "b/s"))


def test_units_beyond_the_count_are_counted_and_not_kept(lab):
    rows = [{"person": name, "started": start, "x": 10 * start} for name, start in zip("abc", (3, 1, 2), strict=True)]
    lab.freeze(text_of(s=design("mean(x) > 0", {"count": 2, "first": "started"})))
    gate = lab.save({"r.csv": csv(rows)}).save({"r.csv": csv(rows[::-1])}).gate("check", "s")
    assert (gate["checks"]["c"]["observed"], len(gate["ids"]), gate["rows"]["judged"]) == (15, 3, 2)
    assert lab.load("gates/a/s/values.json")["values"] == {"x": [10, 20]}
    assert disclosed(lab.gate("audit")) == {"imported"}


def forged(lab, path, edit):
    """Rewrites a file in the commit of the verdict, and drops the pins that would give that away."""
    document = lab.load(path)
    edit(document)
    lab.put({path: json.dumps(document)}).git("commit", "--quiet", "--all", "--amend", "--no-edit")
    for pin in lab.git("for-each-ref", "--format=%(refname)", "refs/gate").split():
        lab.git("update-ref", "-d", pin)
    return " ".join(violation["message"] for violation in lab.gate("audit", status=3)["violations"])


def one_more(values):
    values["layout"]["units"].append(hashed("eve"))
    values["layout"]["cells"].append(8)
    values["values"]["x"].append(1.0)


@pytest.mark.parametrize(
    ("path", "edit", "words"),
    [
        ("gates/a/s/values.json", one_more, "more units than were planned"),
        ("gates/a/s/values.json", lambda values: values["layout"].update(cells=[0, 1, 4, 6]), "does not fit"),
        ("gates/a/s/values.json", lambda values: values["layout"].update(cells=[0, 2, 4, 99]), "does not fit"),
        ("gates/a/s.json", lambda gate: gate.update(ids=[]), "does not name the units"),
    ],
)
def test_a_forged_layout_is_found(lab, path, edit, words):
    rows = [{"person": number, "group": "ab"[number % 2], "x": number} for number in range(4)]
    lab.freeze(text_of(s=design(f"mean({A}) < mean({B})", 4, GROUPS))).put({"r.csv": csv(rows)}).gate("check", "s")
    assert words in forged(lab, path, edit)


def test_only_a_registered_rule_lets_records_be_missing(lab):
    strict = design("mean(x) > 0", range(3))
    lenient = design("mean(x) > 0", range(3, 6), records="b.csv", missing={"at_most": 1})
    lab.freeze(text_of(s=strict, t=lenient)).put({"r.csv": people(0, 1), "b.csv": people(3)})
    assert lab.refusal("check", "s", "--final", status=4) == "records-missing"
    assert "gate check a/t --final" in lab.gate("check", "t", status=4)["error"]["remedy"]
    gate = lab.gate("check", "t", "--final", status=1)
    assert (gate["verdict"], gate["missing"]) == ("inconclusive", [4, 5])
    assert lab.gate("check", "t", status=1)["reasons"] == gate["reasons"]


def test_a_lost_run_is_missing_only_once_all_others_are_made(lab):
    keys = {"records": None, "run": ["{python}", "code/run.py"], "attempts": 1, "missing": {"at_most": 1}}
    lab.freeze(text_of(s=design("lower(x) > 0", range(4), **keys)), files={"code/run.py": RUNNER})
    assert "gate run a/s" in lab.gate("run", "s", "--jobs", "1", status=4, LOST="1")["error"]["remedy"]
    assert lab.refusal("check", "s", status=4) == "records-missing"
    assert lab.gate("run", "s")["recorded"] == 3
    gate = lab.gate("check", "s")
    assert (gate["units"], gate["missing"], disclosed(gate)) == (3, [1], {"missing", "retried"})
    lab.gate("audit", "--require", "a/s", "--allow", "retried", status=4)
    lab.gate("audit", "--require", "a/s", "--allow", "retried", "--allow", "missing", "--rerun", "all")


def analysed(lab, **keys):
    table = design("analysis.mean > 1", 2, analysis=ANALYSIS, reported={"first": "analysis.first"}, **keys)
    return lab.freeze(text_of(s=table), files={"analysis/fit.py": FIT}).put({"r.csv": people("ann", "bob")})


def test_the_analysis_runs_once_on_hashed_ids_and_a_rerun_checks_it(lab):
    gate = analysed(lab).gate("check", "s", ADD="1")
    assert gate["analysis"] == {"mean": pytest.approx(2 + 1 / 14), "first": min(gate["ids"])}
    assert lab.gate("check", "s", CRASH="1")["checks"] == gate["checks"]
    assert any("did not run the script" in line for line in lab.gate("audit")["not_verified"])
    assert lab.violations("--rerun", "all") == {"rerun-mismatch"}
    assert any("analysis of a/s" in line for line in lab.gate("audit", "--rerun", "all", ADD="1")["verified"])


def test_a_failed_analysis_is_an_attempt(lab):
    analysed(lab)
    assert lab.refusal("check", "s", status=4, CRASH="1") == "run-failed"
    assert "`mean` is missing" in lab.gate("check", "s", status=4, KEY="other")["error"]["message"]
    assert "retried" in disclosed(lab.gate("check", "s"))
    assert "cannot fit" not in stored(lab) and not lab.git("status", "--porcelain", "gates")


def test_an_analysis_that_used_up_its_attempts_can_be_amended(lab):
    analysed(lab, attempts=1).gate("check", "s", status=4, CRASH="1")
    assert lab.gate("check", "s", status=1)["verdict"] == "inconclusive"
    lab.gate("amend", "a", "--as", "b", "--reason", "The script crashed")
    lab.put({"analysis/fit.py": FIT + "# Mended.\n"}).save().gate("freeze", "b")
    assert {"amended", "second-look", "retried"} <= disclosed(lab.gate("check", "b/s"))


def test_a_withdrawal_runs_the_analysis_and_stores_nothing_that_it_printed(lab):
    analysed(lab).gate("withdraw", "a", "--reason", "Stopped", CRASH="1")
    assert lab.load("gates/a/withdrawal.json")["unjudged"] == {"s": "Its analysis failed."}
    lab.gate("audit")


def test_a_rehearsal_and_power_run_the_drafts_analysis(lab):
    table = design("analysis.mean > 1", 2, analysis=ANALYSIS)
    lab.draft(text_of(s=table), files={"analysis/fit.py": FIT, "pilot.csv": people("x", "y", "z")})
    assert lab.gate("rehearse", "s", "--from", "pilot.csv")["analysis"] == {"mean": pytest.approx(8 / 7)}
    assert lab.refusal("power", "s", "--assume", "x=2,0.1", "--simulations", "2", status=4, CRASH="1") == "run-failed"
    assert lab.gate("power", "s", "--assume", "x=2,0.1", "--simulations", "2")["power"] == 1


def test_a_replication_runs_the_analysis_on_its_own_records(lab):
    keys = {"records": None, "run": ["{python}", "code/run.py"], "analysis": ANALYSIS}
    files = {"code/run.py": RUNNER, "analysis/fit.py": FIT}
    lab.freeze(text_of(s=design("analysis.mean > 1.2", range(2, 5), **keys)), files=files).gate("run", "s")
    lab.gate("check", "s")
    assert lab.gate("replicate", "s", "--at", "person=5,6")["analysis"] == {"mean": pytest.approx(1 + 11 / 18)}
    assert lab.gate("replicate", "s", "--at", "person=7,8", status=1)["verdict"] == "fail"
