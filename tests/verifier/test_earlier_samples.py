"""What earlier commits of simulated records disclose, where the records give the layout."""

import pytest
from builder import disclosed
from memory import Study

FIRST = 'factors = { person = { count = 3, first = "t" } }'
TRIALS = 'factors = { person = { count = 3 }, trial = "any" }\nreplicates = ["trial"]'
FAILING = "a,2,1 b,3,1 c,4,-20"


def protocol(design, records="d.csv", check="mean(x) > 0"):
    return f'title = "t"\n[stages.s]\nrecords = "{records}"\nunit = "person"\nchecks.c = "{check}"\n{design}\n'


def table(rows, header="person,t,x"):
    return "\n".join([header, *rows.split()]) + "\n"


def is_retried(text, *commits, header="person,t,x"):
    study = Study().freeze(text)
    for rows in commits:
        study.save({"d.csv": table(rows, header)})
    assert study.check("a/s").load("gates/a/s.json")["verdict"] == "pass"
    return "retried" in study.disclosed()


@pytest.mark.parametrize(
    ("commits", "expected"),
    [
        ([FAILING, f"{FAILING} d,1,1"], True),
        ([f"{FAILING} d,5,1", f"{FAILING} d,1,1"], True),
        ([FAILING, "a,2,1", f"{FAILING} d,1,1"], True),
        (["a,2,-1", "a,2,-1 b,3,1 c,4,1", "a,2,-1 b,3,1 c,4,1 d,5,-20"], False),
        (["a,2,1 b,3,1 c,4,1", "a,2,1 b,3,1 c,4,1 d,1,1"], False),
    ],
    ids=["added ahead", "moved ahead", "cut short between", "more came", "same verdict"],
)
def test_the_first_units_cannot_be_chosen_after_a_failure(commits, expected):
    assert is_retried(protocol(FIRST), *commits) is expected


@pytest.mark.parametrize("header", ["person,trial,x", "person,t,x"])
@pytest.mark.parametrize(("first_trial", "expected"), [(-9, True), (1, False)])
def test_a_further_trial_is_disclosed_if_it_made_the_pass(header, first_trial, expected):
    rows = f"a,1,1 b,1,1 c,1,{first_trial}"
    assert is_retried(protocol(TRIALS), "a,1,1", rows, f"{rows} c,2,20", header=header) is expected


@pytest.mark.parametrize(("third", "expected"), [(-20, True), (1, False)])
def test_a_sample_is_put_together_from_each_units_file(lab, third, expected):
    lab.freeze(protocol(FIRST, "data/{person}.csv"))
    for person, row in {"a": "2,1", "b": "3,1", "c": f"4,{third}", "d": "1,1"}.items():
        lab.save({f"data/{person}.csv": table(row, "t,x")})
    assert ("retried" in disclosed(lab.gate("check", "s"))) is expected
    lab.gate("audit", "--require", "a/s", status=4 if expected else 0)


def test_a_sample_that_a_merge_completed_counts():
    study = Study().freeze(protocol(FIRST, "data/*.csv"))
    other_site = study.clone().save({"data/1.csv": table("c,4,-20")})
    study.save({"data/2.csv": table("a,2,1 b,3,1")}).pull(other_site)
    assert "retried" in study.save({"data/3.csv": table("d,1,1")}).check("a/s").disclosed()


@pytest.mark.parametrize(
    ("check", "later", "expected"),
    [
        ("mean(x) > 0", "c,5 b,4 b,3 a,2 a,1 a,1 c,6", False),
        ("mean(x) > 0", "c,5 b,4 b,3 a,2 a,2 a,1", True),
        ("mean(x) > 0", "c,5 b,4 b,2 a,3 a,1 a,1", True),
        ("mean(x[trial < 1]) > 0", "c,5 b,4 b,3 a,2 a,1 a,1", True),
    ],
    ids=["sorted", "another value", "swapped between people", "a rule reads the order"],
)
def test_numbered_rows_are_compared_as_a_multiset(check, later, expected):
    earlier = "a,1 a,1 a,2 b,3 b,4 c,5"
    assert is_retried(protocol(TRIALS, check=check), earlier, later, header="person,x") is expected


def test_a_changed_lookup_is_named(lab):
    lab.freeze(protocol('factors = { person = "1..2" }\nlookup = [{ path = "l.csv", on = "person" }]'))
    lab.save({"d.csv": table("1,0 2,0", "person,z"), "l.csv": table("1,1 2,-9", "person,x")})
    lab.save({"l.csv": table("1,1 2,1", "person,x")})
    messages = {item["code"]: item["message"] for item in lab.gate("check", "s")["disclosures"]}
    assert "d.csv" in messages["retried"] and "l.csv" in messages["retried"]


@pytest.mark.parametrize(
    ("rows", "status"), [("a,u,1 a,v,1 b,u,1 b,v,1 c,u,1 c,v,1", 3), ("a,u,1", 4)], ids=["too many", "incomplete"]
)
def test_a_remedy_that_moves_rows_aside_says_what_is_disclosed(lab, rows, status):
    lab.freeze(protocol('factors = { person = { count = 2 }, arm = ["u", "v"] }\nreplicates = ["arm"]'))
    remedy = lab.save({"d.csv": table(rows, "person,arm,x")}).gate("check", "s", status=status)["error"]["remedy"]
    assert "`retried`" in remedy and "`code-changed`" in remedy


@pytest.mark.parametrize(("more", "verdict"), [("", "pass"), ("c,3,1", "inconclusive")])
def test_a_validity_rule_can_fix_the_number_of_trials(more, verdict):
    study = Study().freeze(protocol(f'{TRIALS}\nvalidity.trials = "every(count(finite(x), by=person) == 2)"'))
    study.save({"d.csv": table(f"a,1,1 a,2,1 b,1,1 b,2,1 c,1,1 c,2,1 {more}")}).check("a/s")
    assert study.load("gates/a/s.json")["verdict"] == verdict


@pytest.mark.parametrize(("start", "expected"), [(1, True), (9, False)], ids=["another sample", "more came"])
def test_with_an_analysis_any_other_complete_sample_counts(lab, start, expected):
    script = 'import os\nopen(os.environ["GATE_OUTPUT"], "w").write(\'{"p": 0}\')\n'
    design = f'{FIRST}\nanalysis = {{ run = ["{{python}}", "fit.py"], reads = ["x"] }}'
    lab.freeze(protocol(design, check="analysis.p < 0.05"), files={"fit.py": script})
    lab.save({"d.csv": table(FAILING)}).save({"d.csv": table(f"{FAILING} d,{start},1")})
    assert ("retried" in disclosed(lab.gate("check", "s"))) is expected
