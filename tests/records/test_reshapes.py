"""`take`, `columns`, `lookup` and `where`: the values that each gives, what it counts, and what it refuses."""

import json

import pandas as pd
import pytest
from imported import imported, read, refusal, stage_and_sources
from rules import faults, load, stage

from prereg_gate import evaluate
from prereg_gate.engine.accounting import count_rows, doubts_of_logs
from prereg_gate.records import importing

SEEDS = 'factors = { seed = "1..2" }\nunit = "seed"\n'
LOGS = 'records = "s{seed}.csv"\n'
LOWEST = LOGS + 'take = { lowest = "loss" }'
LAST = LOGS + 'take = "last"'
WIDE = 'records = "r.csv"\ncolumns = { val_acc = "{arm} score" }'
KEYED = 'records = "r.json"\ncolumns = { val_acc = "runs.{seed}.acc" }'
JOINED = 'records = "r.csv"\nlookup = [{ path = "runs.tsv", on = "run" }]'
BESIDE = 'records = "out/*/m.json"\nlookup = [{ beside = ".hydra/config.yaml" }]'
RUNS = {"r.csv": "run,val_acc\nx,2\ny,1\n", "runs.tsv": "Run\tseed\ny\t1\nx\t2\nz\t9\n"}
HYDRA = {
    "out/a/m.json": '{"val_acc": 2}',
    "out/a/.hydra/config.yaml": "seed: 2\n",
    "out/b/m.json": '{"val_acc": 1}',
    "out/b/.hydra/config.yaml": "seed: 1\n",
}


def logs(first, second="1,2\n"):
    return {"s1.csv": f"loss,val_acc\n{first}", "s2.csv": f"loss,val_acc\n{second}"}


def as_json(document):
    return {"r.json": json.dumps(document)}


SAME_VALUES = {
    "lowest": (LOWEST, logs("3,0\n2,1\n4,0\n")),
    "the first wins a tie": (LOWEST, logs("2,1\n2,9\n")),
    "rows without the column": (LOWEST, logs(",9\nNaN,9\n5,1\n")),
    "highest": (LOGS + 'take = { highest = "loss" }', logs("3,1\n2,0\n")),
    "rows of two kinds for a step": (LOGS + 'take = { highest = "loss" }', logs("1,9\n2,\n2,1\n")),
    "logged once, apart from the best row": (LOWEST, logs("3,\n2,\n,1\n")),
    "last": (LAST, logs("1,9\n2,1\n")),
    "last with a value": (LAST, logs("1,9\n,1\n2,\n")),
    "take after where": (LAST + "\nwhere = 'loss < 5'", logs("1,1\n7,9\n")),
    "take for each record": ('records = "r.csv"\ntake = "last"', {"r.csv": "seed,val_acc\n1,9\n2,9\n02,2\n1,1\n"}),
    "a trainer's log": (
        'records = "s{seed}.json"\nrows = "log"\ntake = "last"',
        {f"s{n}.json": json.dumps({"log": [{"val_acc": 9}, {"val_acc": n}, {"runtime": 5}]}) for n in (1, 2)},
    ),
    "another name": ('records = "r.csv"\ncolumns = { val_acc = "Top 1" }', {"r.csv": "seed,top_1\n1,1\n2,2\n"}),
    "wide": ('records = "r.csv"\ncolumns = { val_acc = "seed {seed}" }', {"r.csv": "Seeds\nSeed_2,seed 01\n2,1\n"}),
    "keyed": (KEYED, as_json({"runs": {"2": {"acc": 2}, "1": {"acc": 1}, "mean": {"acc": 1.5}}})),
    "last entries": (
        'records = "r.json"\ncolumns = { val_acc = "by.seed.{seed}.-1" }',
        as_json({"by.seed": {"1": [9, 1], "2": [2]}}),
    ),
    "a path's level in a key": (
        'records = "s{seed}.json"\ncolumns = { val_acc = "acc{seed}" }',
        {"s1.json": '{"acc1": 1, "acc2": 9}', "s2.json": '{"acc2": 2}'},
    ),
    "lookup": (JOINED, RUNS),
    "a key with two names": (
        'records = "r.csv"\nlookup = [{ path = "runs.tsv", on = { run = "id" } }]',
        RUNS | {"runs.tsv": "id\tseed\ny\t1\nx\t2\n"},
    ),
    "a key in the path": (
        'records = "s{seed}.csv"\nlookup = [{ path = "all.csv", on = "seed" }]',
        {"s1.csv": "note\na\n", "s2.csv": "note\nb\n", "all.csv": "seed,val_acc\n02,2\n01,1\n"},
    ),
    "beside": (BESIDE, HYDRA),
    "where on a lookup": (
        BESIDE + "\nwhere = 'lr < 0.01'",
        {path: text + "lr: 1e-3\n" * path.endswith("yaml") for path, text in HYDRA.items()}
        | {"out/c/m.json": '{"val_acc": 9}', "out/c/.hydra/config.yaml": "seed: 1\nlr: 0.1\n"},
    ),
    "a lacking key equals no text": (
        "records = 'r.json'\nwhere = 'task != \"rest\" and not finite(task)'",
        as_json([{"seed": 1, "val_acc": 1}, {"task": "rest"}, {"task": "go"}, {"seed": 2, "val_acc": 2}]),
    ),
    "none is text": (
        "records = 'r.csv'\nwhere = 'aug != \"flip\"'",
        {"r.csv": "seed,aug,val_acc\n1,none,1\n2,None,2\n1,flip,9\n"},
    ),
    "a file for each run": (
        'records = "r-*.csv"',
        {"r-a.csv": "seed,val_acc\n2,2\n", "r-b.csv": "seed,val_acc\n1,1\n"},
    ),
}


@pytest.mark.parametrize(("records", "files"), SAME_VALUES.values(), ids=SAME_VALUES)
def test_a_reshape_gives_the_values_and_history_sees_through_it(records, files):
    assert read(files, records, SEEDS) == [1, 2]
    own, [(source, source_files)] = stage_and_sources(files, records, SEEDS)
    assert importing.holds_records(own, source, source_files[0])
    other, [(source, source_files)] = stage_and_sources(files, records, SEEDS.replace("1..2", "5..6"))
    assert not importing.holds_records(other, source, source_files[0])


REFUSED = {
    "two runs of a seed": (
        'records = "r-*.csv"\ntake = "last"',
        {"r-a.csv": "seed,val_acc\n1,0\n2,2\n", "r-b.csv": "seed,val_acc\n1,9\n"},
        "r-a.csv, line 2 and r-b.csv, line 2. If the run was made twice",
    ),
    "a log without take": (LOGS, logs("1,1\n2,2\n"), '`take = "last"`'),
    "logged often, apart from the best row": (LOWEST, logs("1,\n,1\n2,\n,9\n"), "never in a row with `loss`"),
    "a key spelt otherwise": (JOINED, RUNS | {"runs.tsv": "run\tseed\nrun-x\t1\n"}, "Its first has run = 'run-x'"),
    "rows inside, under another name": (
        'records = "s{seed}.json"\ncolumns = { val_acc = "top1" }',
        {"s1.json": '{"log": [{"top1": 1}]}'},
        "`top1`, which is read as `val_acc`, is missing. Add it. If it has no value, write null or NA. The record has "
        'log. A draft reads the rows inside it with `rows = "log"`',
    ),
    "a file without the rows": ('records = "*.json"\nrows = "log"', as_json({"id": 1}), "narrows the `*`"),
    "take by text": (LOWEST, logs("low,1\n"), "s1.csv, line 2: `loss` is 'low'"),
    "a further seed as a key": (KEYED, as_json({"runs": {n: {"acc": 1} for n in "123"}}), "seed = '3'"),
    "a seed as two keys": (KEYED, as_json({"runs": {n: {"acc": 1} for n in ("1", "01", "2")}}), "two keys fit"),
    "no key fits": (KEYED, as_json({"run": {}}), "No key fits `runs.{seed}.acc`"),
    "no partner": (JOINED, RUNS | {"runs.tsv": "run\tseed\ny\t1\n"}, "runs.tsv has no row with run = 'x'"),
    "two partners": (JOINED, RUNS | {"runs.tsv": "run\tseed\ny\t1\nx\t2\nx\t3\n"}, "run = 'x' stands twice"),
    "no lookup": (JOINED, {"r.csv": RUNS["r.csv"]}, "There is no file runs.tsv"),
    "a partner's other level": (BESIDE, HYDRA | {"out/a/m.json": '{"seed": 1, "val_acc": 2}'}, "but 2 in out/a/.hydra"),
    "left out for want of a partner": (
        "records = 'r.csv'\nwhere = 'kind == \"a\"'\nlookup = [{ path = 'k.csv', on = 'run' }]",
        {"r.csv": "run,seed,val_acc\nx,1,1\ny,2,0\nz,2,9\n", "k.csv": "run,kind\nx,a\nz,a\n"},
        "`where` is unknown",
    ),
    "a row against its path": ('records = "s{seed}.json"', {"s1.json": '{"seed": 11, "val_acc": 1}'}, "another level"),
    "rows inside": ('records = "r.json"', as_json({"samples": [{"seed": 1}]}), '`rows = "samples"`'),
    "a nested metric": ('records = "s{seed}.json"', {"s1.json": '{"eval": {"val_acc": 1}}'}, '"eval.val_acc"'),
    "an array": ('records = "s{seed}.json"', {"s1.json": '{"val_acc": [1, 2]}'}, '"x.-1"'),
    "a wide table": ('records = "r.csv"', {"r.csv": "seed 1,seed 2\n1,2\n"}, "a column for each level"),
}


@pytest.mark.parametrize(("records", "files", "words"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_the_cause(records, files, words):
    assert words in refusal(files, records, SEEDS)[1]


def test_a_run_that_diverged_is_unknown_and_not_its_last_good_row():
    assert read(logs("1,9\n2,nan\n"), LAST, SEEDS) == [None, 2]
    assert read(logs("nan,9\nnan,9\n"), LOWEST, SEEDS) == [None, 2]


def test_the_last_of_metrics_that_are_logged_in_rows_of_their_own():
    def both(first):
        columns = imported(logs(first), LAST, SEEDS, rule="max(loss) > max(val_acc)").columns()
        return [columns[name].cells("cell")[0] for name in ("loss", "val_acc")]

    assert both("9,\n,8\n3,\n,4\n") == [3, 4]
    assert both("9,\n,8\nnan,\n,4\n") == [None, 4]
    assert both("9,8\n,4\n") == [None, 4]
    assert both(",8\n,4\n") == [None, 4]


def test_every_row_is_judged_or_counted():
    records = imported(
        logs("1,9\n7,9\n3,\n2,1\n") | {"s2.csv": "loss,val_acc\nLoss?,Right?\n1,2\n"},
        LAST + "\nwhere = 'loss < 5'",
        SEEDS,
    )
    assert records.left_out == {
        "as further header rows": 1,
        "by `where`": 1,
        "by `take`": 1,
        "by `take`, for want of a value": 1,
    }
    wide = {"r.csv": "seed,old score,New_Score,total score\n1,1,3,4\n2,2,4,6\n"}
    assert read(wide, WIDE) == [1, 2, 3, 4]
    assert imported(wide, WIDE).left_out == {"with other levels": 2}


def test_a_file_without_its_lookup_is_illegible():
    own, [(source, [file])] = stage_and_sources({"r.csv": RUNS["r.csv"]}, JOINED, SEEDS)
    assert importing.is_illegible(own, source, file)


def test_a_nested_key_that_some_rows_lack_is_unknown_under_finite():
    rows = [{"seed": 1, "s": {"grade": "A"}}, {"seed": 2, "s": {}}]
    assert read(as_json(rows), design=SEEDS, rule="any(finite(s.grade))") == ["A", None]
    assert refusal(as_json(rows), design=SEEDS, rule="any(finite(s.grde))")[0] == 2
    assert refusal(as_json(rows), design=SEEDS, rule='any(s.grade == "A")')[0] == 2
    assert "`finite(s.grade)`" in refusal(as_json(rows), design=SEEDS, rule='any(s.grade == "A")')[1]


def test_truths_and_accents_as_levels():
    design = 'factors = { on = [true, false], town = ["Zürich"] }\nunit = "town"\n'
    files = {f"Zu\u0308rich-{on}.json": json.dumps({"val_acc": 1 + on, "on": on}) for on in (False, True)}
    assert read(files, 'records = "{town}-{on}.json"', design) == [2, 1]


def test_evaluate_matches_columns_as_check_does():
    keys = {"columns": {"x": "{arm} score"}, "where": 'split == "test"', "take": "last"}
    protocol = load(s=stage("sum(x) == 3", {"arm": ["a", "b"], "seed": [1]}, **keys))
    frame = pd.DataFrame({"Seed": 1, "Split": ["test", "test", "train"], "A score": [9, 1, 9], "b_score": [9, 2, 9]})
    result = evaluate(protocol, "s", frame)
    assert result.verdict == "pass"
    assert result.rows.model_dump() == {"read": 6, "judged": 2, "left_out": {"by `where`": 2, "by `take`": 2}}
    assert "6 rows read, 2 judged" in str(result)
    long_rows = [{"arm": "a", "seed": 1, "x": 1}, {"arm": "b", "seed": 1, "x": 2}]
    assert evaluate(protocol, "s", long_rows).verdict == "pass"


@pytest.mark.parametrize(("column", "codes"), [("Top 1", ["best-of"]), ("x", ["best-of"]), ("loss", [])])
def test_the_best_of_a_checked_metric_is_disclosed(column, codes):
    protocol = load(s=stage("every(x > 0)", {"seed": [1]}, columns={"x": "top_1"}, take={"highest": column}))
    result = evaluate(protocol, "s", [{"seed": 1, "top_1": 1, "loss": 1}])
    assert [disclosure.code for disclosure in result.disclosures] == codes


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"take": "first"}, "of no row"),
        ({"sheet": "One"}, "only to .xlsx"),
        ({"columns": {"x": "acc {sead}"}}, "not a factor"),
        ({"lookup": [{"path": "a.csv"}]}, "needs a key"),
        ({"lookup": [{"beside": "../.git/a.csv"}]}, "leaves the repository"),
        ({"columns": {"x": "acc"}, "where": "acc > 0.5"}, "on the outcome"),
        ({"columns": {"x": "acc {seed}"}, "where": 'field("acc 1") > 0.5'}, "on the outcome"),
        ({"columns": {"y": "x"}, "exclude": {"when": "y < 0", "at_most": 1}}, "on the outcome"),
    ],
)
def test_faults_of_a_source(keys, words):
    messages = [fault["message"] for fault in faults(s=stage("mean(x) > 0", {"seed": range(3)}, **keys)).values()]
    assert words in " ".join(messages)


def epochs(*cells, columns="epoch,val_acc"):
    rows = "".join(f"{row}\n" for row in cells)
    return {"s1.csv": f"{columns}\n{rows}", "s2.csv": f"{columns}\n{cells[0]}\n"}


def in_lines(*rows):
    return {f"s{seed}.jsonl": "\n".join(map(json.dumps, rows)) for seed in (1, 2)}


LINES = 'records = "s{seed}.jsonl"\ntake = "last"'
BY_LOSS = "Epoch,loss,val_acc"
DOUBTS = {
    "a plain log": (LAST, epochs("0,1", "1,2", "2,3"), set()),
    "a rerun that was appended": (LAST, epochs("0,1", "1,2", "0,1", "1,9"), {"retried"}),
    "the best of two runs": (LOWEST, epochs("0,5,1", "1,4,2", "0,5,1", "1,3,9", columns=BY_LOSS), {"retried"}),
    "a rerun in JSON Lines": (LINES, in_lines(*({"step": n, "val_acc": 1} for n in (5, 10, 5))), {"retried"}),
    "a resumed run": (LAST, epochs("0,1", "1,2", "2,3", "1,2", "2,3"), set()),
    "a first step that is logged twice": (LAST, epochs("0,1", "0,1", "1,2"), set()),
    "steps within epochs": (LAST, epochs("0,0,1", "0,1,2", "1,0,3", columns="epoch,step,val_acc"), set()),
    "a counter that stands twice": (LAST, epochs("0,0,1", "1,1,2", columns="epoch,epoch,val_acc"), set()),
    "another stage's rerun": (LAST, epochs("0,1", "1,2") | {"s3.csv": "epoch,val_acc\n0,1\n1,1\n0,1\n"}, set()),
    "a NaN as pandas writes it": (LAST, epochs("0,1", "1,2", "2,"), {"broke-off"}),
    "the same, where the loss went on": (LAST, epochs("0,3,1", "1,2,2", "2,1,", columns=BY_LOSS), {"broke-off"}),
    "every second epoch": (LAST, epochs("0,1", "1,", "2,2", "3,"), set()),
    "every second epoch, until it stops": (LAST, epochs("0,1", "1,", "2,2", "3,", "4,"), {"broke-off"}),
    "a last row of another kind": (LAST, epochs("0,1,", "1,2,", "2,,7", columns="epoch,val_acc,test_acc"), set()),
    "a last object of another kind": (LINES, in_lines({"step": 1, "val_acc": 1}, {"step": 2}), set()),
    "early stopping": (LOWEST, epochs("0,5,1", "1,4,2", "2,,", columns=BY_LOSS), set()),
    "a rerun that is scored once": (LAST, epochs(*["0,9,", "1,5,", "2,3,1"] * 2, columns=BY_LOSS), {"retried"}),
    "a rerun after a sanity check": (LAST, epochs("0,,0", *["1,5,1", "2,3,2"] * 2, columns=BY_LOSS), {"retried"}),
    "a rerun after a run that diverged at once": (LAST, epochs("0,1", "1,", "0,1", "1,2"), {"retried"}),
    "resumed before its first validation": (
        LAST,
        epochs("0,9,", "1,8,", "2,7,1", "3,6,", "2,7,1", "3,6,", "4,5,2", columns=BY_LOSS),
        set(),
    ),
    "training, and then validation": (LAST, epochs("0,9,", "1,8,", "0,,1", "1,,2", columns=BY_LOSS), set()),
    "a fresh trainer that evaluates": (LAST, epochs("0,49,1", "1,99,2", "0,0,2", columns="epoch,step,val_acc"), set()),
    "a NaN after a warm-up": (LAST, epochs("0,", "1,", "2,", "3,1", "4,2", "5,"), {"broke-off"}),
    "a loss that stops": (LAST, epochs("0,9,", "1,8,", "2,7,1", "3,,", columns=BY_LOSS), {"broke-off"}),
    "a remark for a number": (LAST, epochs("0,1,", "1,2,", "2,,diverged", columns="epoch,val_acc,note"), {"broke-off"}),
    "both": (LAST, epochs("0,1", "1,2", "0,1", "1,"), {"retried", "broke-off"}),
}


@pytest.mark.parametrize(("records", "files", "expected"), DOUBTS.values(), ids=DOUBTS)
def test_a_log_that_may_hide_a_bad_result_is_disclosed(records, files, expected):
    arrays = importing.find_records(*stage_and_sources(files, records, SEEDS))
    disclosures = doubts_of_logs(count_rows(arrays))
    assert {disclosure.code for disclosure in disclosures} == expected
    assert all(disclosure.is_starred for disclosure in disclosures)


def as_pandas_writes(rows, ending):
    frame = pd.DataFrame(rows, columns=["epoch", "loss", "val_acc", "test_acc"], dtype="float32")
    writers = {
        "parquet": frame.to_parquet,
        "jsonl": lambda: frame.to_json(orient="records", lines=True),
        "csv": lambda: frame.to_csv(index=False, na_rep="NA"),
    }
    return {f"s{seed}.{ending}": writers[ending]() for seed in (1, 2)}


GAP = None
EVERY_SECOND = [(0, 9, GAP, GAP), (1, 8, 1, GAP), (2, 7, GAP, GAP), (3, 6, 2, GAP)]


@pytest.mark.parametrize("ending", ["parquet", "jsonl", "csv"])
@pytest.mark.parametrize(
    ("more_rows", "expected"),
    [
        ([(4, GAP, GAP, 7)], 2),  # a last test
        ([(4, 5, GAP, GAP)], 2),  # no validation is due
        ([(4, 5, GAP, GAP), (5, 4, GAP, GAP)], None),  # one is
        ([(4, GAP, GAP, GAP)], None),  # the loss has diverged
    ],
)
def test_a_null_is_a_gap_where_a_log_has_no_other_and_no_value_was_due(ending, more_rows, expected):
    files = as_pandas_writes([*EVERY_SECOND, *more_rows], ending)
    assert read(files, f'records = "s{{seed}}.{ending}"\ntake = "last"', SEEDS) == [expected] * 2


def test_a_null_counts_in_a_log_that_leaves_its_gaps_out():
    files = in_lines({"step": 1, "val_acc": 1}, {"step": 2, "val_acc": None, "overflows": 3})
    assert read(files, LINES, SEEDS) == [None, None]
