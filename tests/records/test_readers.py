"""Files as people really save them give the clean result, or a message that names the cause."""

import io
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imported import read, refusal

from prereg_gate import GateError
from prereg_gate.language.nodes import Axis
from prereg_gate.protocol.factors import Grid

CLEAN = "arm,seed,val_acc\nold,1,0.5\nold,2,0.25\nnew,1,1.5\nnew,2,-2\n"
EXPECTED = [0.5, 0.25, 1.5, -2.0]
ROWS = [
    {"arm": arm, "seed": seed, "val_acc": EXPECTED[2 * at + seed - 1]}
    for at, arm in enumerate(["old", "new"])
    for seed in (1, 2)
]

TABLES = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("0.25", '"0,25"').replace("1.5", '"1,5"'),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Accuracy by arm, second try\n\n" + CLEAN,
    "empty rows": CLEAN.replace("new,1", "\n , ,\n,,\nnew,1") + "\n\n",
    "comments": "# made today, by the pipeline\n" + CLEAN + "# the end, really\n",
    "commented header": "# " + CLEAN,
    "fenced": f"```csv\n{CLEAN}```\n",
    "header spelling": CLEAN.replace("arm,seed,val_acc", " ARM , Seed ,Val Acc"),
    "header again": CLEAN.replace("new,1", "arm,seed,val_acc\nnew,1"),
    "trailing text left off": CLEAN.replace("val_acc", "val_acc,note").replace("0.5", "0.5,fine"),
    "spaces": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "level spelling": CLEAN.replace("old,1", "Old,1.0").replace("new,2", '"new","02"'),
    "number spelling": CLEAN.replace("0.5", "+.5").replace("0.25", "2.5E-1").replace("-2", "\N{MINUS SIGN}2"),
    "other order": "val_acc,seed,arm\n-2,2,new\n0.5,1,old\n1.5,1,new\n0.25,2,old",
    "latin-1 in another column": CLEAN.replace("\n", ",caf\xe9\n").encode("latin-1"),
    "line break in another column": CLEAN.replace("\n", ',"a\nb"\n'),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(name):
    assert read({"r.csv": TABLES[name]}) == EXPECTED


@pytest.mark.parametrize(
    ("text", "status", "told"),
    [
        (CLEAN.replace("0.25", "25%"), 2, "r.csv, line 3: `val_acc` is '25%'"),
        (CLEAN.replace("0.25", "1_0"), 2, "not a number"),
        (CLEAN.replace("0.25", "0,25"), 2, "line 3: the row has 4 cells"),
        (CLEAN.replace("\n", ",\n").replace("0.25", "0,25"), 2, "line 3: the row has 5 cells"),
        (CLEAN.replace("old,2,0.25", "old,2"), 2, "line 3: the row has 2 cells"),
        ("arm,seed,val_acc,loss\nold,1,0.5,3\nold,2,4\n", 2, "line 3: the row has 3 cells"),
        (CLEAN.replace("old,2", "old,"), 2, "the factor `seed` is missing"),
        (CLEAN.replace("val_acc", "val_accuracy"), 2, "Did you mean `val_accuracy`"),
        (CLEAN.replace("val_acc", "val_acc,val_acc"), 2, "stands twice"),
        (CLEAN.encode("utf-16-le"), 2, "not UTF-8"),
        ('arm,seed,val_acc\nold,1,"1,200"\nold,2,900\n', 2, "separate thousands"),
        ("arm;seed;val_acc\nold;1;1.200\nold;2;900\n", 2, "separate thousands, beside 900"),
        ("arm;seed;val_acc;loss\nold;1;1.200;0,5\nold;2;900;0,4\n", 2, "separate thousands"),
        ("arm;seed;val_acc\nold;1;0,5\nold;2;0.25\n", 2, "line 3 has a decimal point"),
        (CLEAN + "old,1,0.5\n", 3, "r.csv, line 2 and r.csv, line 6"),
        (CLEAN + "old,3,0.5\n", 3, "seed = '3'"),
        (CLEAN + "old,1.5,0.5\n", 3, "seed = '1.5'"),
        (CLEAN.replace("new,2,-2\n", ""), 4, "Missing: arm=new seed=2"),
        ("", 4, "0 of its 4"),
    ],
)
def test_tables_that_are_refused(text, status, told):
    code, message = refusal({"r.csv": text})
    assert code == status and told in message


def test_a_line_is_found_far_into_a_large_table():
    text = "seed,val_acc\n" + "".join(f"{seed},{'bad' if seed == 4500 else 1}\n\n" for seed in range(5000))
    assert "line 9002:" in refusal({"r.csv": text}, design='factors = { seed = "0..4999" }\nunit = "seed"\n')[1]


@pytest.mark.parametrize("word", ["", "NA", "n/a", "NaN", "null", "-inf", "Infinity", "1e999", "#DIV/0!"])
def test_unknown_cells(word):
    assert read({"r.csv": CLEAN.replace("0.25", word)}) == [0.5, None, 1.5, -2.0]


def test_documents():
    lines = "\r\n".join(map(json.dumps, ROWS))
    assert read({"r.json": json.dumps(ROWS)}) == read({"r.jsonl": f"\ufeff{lines}\r\n\r\n"}) == EXPECTED
    assert read({"r.json": json.dumps({"run": {"rows": ROWS}})}, 'records = "r.json"\nrows = "run.rows"') == EXPECTED
    nested = [{**row, "eval": {"top.1": row["val_acc"]}} for row in ROWS]
    assert read({"r.json": json.dumps(nested)}, rule='max(field("eval.top.1")) > 0') == EXPECTED
    assert (
        read({"r.json": json.dumps([nested[0] | {"eval": None}, *nested[1:]])}, rule='max(field("eval.top.1")) > 0')[0]
        is None
    )
    assert read({"r.json": json.dumps([ROWS[0] | {"val_acc": math.nan}, *ROWS[1:]])})[0] is None


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (
            '{"arm": "old", "seed": 1, "val_acc": 0, "val_acc": 1}',
            "line 1: this is not valid JSON: the key `val_acc` stands twice",
        ),
        ('\n{"arm": "old", "seed": 1, "val_acc": [1]}', "line 2: `val_acc` is [1]"),
        ('{"arm": "old", "seed": 1, "Val_Acc": 1}', "Did you mean `Val_Acc`"),
        ("7", "must be an object"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=["twice", "array", "case", "number", "deep"],
)
def test_documents_that_are_refused(text, told):
    code, message = refusal({"r.jsonl": text})
    assert code == 2 and told in message


def test_parquet_reads_single_precision_as_written():
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {
        "Arm": [row["arm"] for row in ROWS],
        "seed": [1, 2, 1, 2],
        "val_acc": pa.array([0.7, None, 1, 2], pa.float32()),
    }
    pq.write_table(pa.table(columns), data := io.BytesIO())
    assert read({"r.parquet": data.getvalue()}) == [0.7, None, 1, 2]
    assert refusal({"r.parquet": b"PAR1"})[0] == 2


def test_paths_give_levels():
    files = {
        f"out/{row['arm']}_{row['seed']:02}/log-{row['seed']}x.json": json.dumps({"val_acc": row["val_acc"]})
        for row in ROWS
    }
    records = 'records = "out/{arm}_{seed:02}/log-*.json"'
    assert read(files, records) == EXPECTED
    assert refusal(files | {"out/old_01/log-again.json": '{"val_acc": 9}'}, records=records)[0] == 3
    assert refusal(files | {"out/old_03/log-1.json": '{"val_acc": 9}'}, records=records)[0] == 3
    assert (
        "another level" in refusal(files | {"out/old_01/log-1x.json": '{"seed": 2, "val_acc": 9}'}, records=records)[1]
    )


def test_where_and_numbered():
    design = 'factors = { seed = "1..2", trial = "0..1" }\nunit = "seed"\nreplicates = ["trial"]\n'
    records = "records = 'r.csv'\nwhere = 'split == \"test\"'\nnumbered = 'trial'"
    text = "seed,split,val_acc\n2,test,3\n1,train,oops\n1,Test,1\n1,test,2\n2,test,4\n"
    assert read({"r.csv": text}, records, design) == [1, 2, 3, 4]
    assert refusal({"r.csv": text + "2,test,5\n"}, records=records, design=design)[0] == 3
    assert "`where` is unknown" in refusal({"r.csv": text + "2,,5\n"}, records=records, design=design)[1]


def test_a_baseline_need_not_hold_what_only_the_other_arm_is_asked():
    records = (
        'records = [{ path = "old.csv", set = { arm = "old" } }, '
        '{ path = "new.csv", set = { arm = "new" }, columns = { seed = "Run id" } }]'
    )
    files = {"old.csv": "seed\n1\n2\n", "new.csv": "Run id,drift\n1,3\n2,4\n"}
    assert read(files, records, rule='max(drift[arm == "new"]) > 0') == [None, None, 3, 4]
    assert refusal(files, records=records, rule="max(drift) > 0")[0] == 2


def test_true_and_false():
    text = "arm,seed,ok\nold,1,TRUE\nold,2,no\nnew,1,1\nnew,2,False\n"
    assert read({"r.csv": text}, rule="every(ok)") == [1, 0, 1, 0]
    assert "true or false" in refusal({"r.csv": text.replace("no", "0.3")}, rule="every(ok)")[1]


def test_a_record_schema():
    schema = {
        "s.json": json.dumps(
            {"properties": {"val_acc": {"type": "number", "minimum": -2}}, "additionalProperties": False}
        )
    }
    records = 'records = "r.csv"\nrecord_schema = "s.json"'
    assert read({"r.csv": CLEAN.replace("0.25", "NA")}, records, inputs=schema) == [0.5, None, 1.5, -2]
    assert (
        "line 5: `val_acc` does not meet"
        in refusal({"r.csv": CLEAN.replace("-2", "-3")}, records=records, inputs=schema)[1]
    )
    assert (
        "only inside the schema"
        in refusal({"r.csv": CLEAN}, records=records, inputs={"s.json": '{"$ref": "other.json"}'})[1]
    )


SAMPLES = {
    "r.csv": CLEAN,
    "r.tsv": TABLES["decimal commas"],
    "r.json": json.dumps(ROWS),
    "r.jsonl": "\n".join(map(json.dumps, ROWS)),
}
PIECES = st.sampled_from(
    [b'"', b",", b";", b"\n", b"\r", b"\0", b"[", b"{", b"}", b"null", b"9" * 5000, b"\\ud800", b"\xff", b"#", b"true"]
)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(list(SAMPLES)),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 9), PIECES | st.binary(max_size=3)), max_size=4),
)
def test_damaged_files_give_values_or_a_clear_error(name, edits):
    data = SAMPLES[name].encode()
    for at, cut, piece in edits:
        data = data[: at % len(data)] + piece + data[at % len(data) + cut :] or b" "
    try:
        assert len(read({name: data})) == 4
    except GateError as error:
        assert error.exit_code in (2, 3, 4) and error.remedy


@pytest.mark.parametrize("name", TABLES)
def test_large_tables_read_as_small_ones_do(name, monkeypatch):
    monkeypatch.setattr("prereg_gate.records.splitting.LONGEST_ROW", 32)  # so that they take several blocks
    assert read({"r.csv": TABLES[name]}) == EXPECTED
    assert "line 3: the row has 4 cells" in refusal({"r.csv": CLEAN.replace("0.25", "0,25")})[1]
    assert "line 6: no stage declares a record with seed = '3'" in refusal({"r.csv": CLEAN + "old,3,1\n"})[1]


def test_another_stages_files_and_rows_are_left_alone():
    other = [Grid((Axis("seed", range(8, 10)),))]
    design, records = 'factors = { seed = "1..2" }\nunit = "seed"\n', 'records = "s{seed}.csv"'
    files = {"s1.csv": "val_acc\n1\n", "s2.csv": "val_acc\n2\n", "s8.csv": "loss\n3\n"}
    assert read(files, records, design, others=other) == [1, 2]
    assert refusal(files | {"s7.csv": "val_acc\n3\n"}, records=records, design=design, others=other)[0] == 3
    design, records = 'factors = { seed = [1], n = "0..1" }\nunit = "seed"\n', 'records = "r.csv"\nnumbered = "n"'
    table = "seed,val_acc\n8,0\n1,1\n9,0\n8,0\n1,2\n"
    assert read({"r.csv": table}, records, design, others=other) == [1, 2]
    assert refusal({"r.csv": table + "1,3\n"}, records=records, design=design, others=other)[0] == 3


def test_a_long_log_with_text_and_empty_cells():
    design, records = (
        'factors = { seed = "0..2999" }\nunit = "seed"\n',
        "records = 'r.csv'\nwhere = 'split == \"test\"'",
    )
    log = "seed,split,val_acc\n" + "".join(f"{seed},train,\n{seed}, Test,{seed or 'NA'}\n" for seed in range(3000))
    assert read({"r.csv": log}, records, design) == [None, *range(1, 3000)]
    assert (
        "line 4003: `val_acc` is 'x'"
        in refusal({"r.csv": log.replace("Test,2000\n", "Test,x\n")}, records=records, design=design)[1]
    )
