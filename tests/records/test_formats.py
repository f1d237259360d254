"""Each format gives the same values, keeps to its limits, and meets damage with a clear error."""

import io
import random
import subprocess
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from builder import PROJECT
from imported import read, refusal

from prereg_gate import GateError
from prereg_gate.language.needs import Need
from prereg_gate.records.cells import CellError, to_value
from prereg_gate.records.objects import Columns

SEEDS = 'factors = { seed = "1..2" }\nunit = "seed"\n'
VALUES = [0.7, 0.1]
TABLE = [["Results"], [], ["Seed", "Val acc"], [1, 0.7], [2, 0.1]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def npz(**arrays):
    np.savez_compressed(data := io.BytesIO(), **arrays)
    return data.getvalue()


def parquet(dtype, seeds=range(1, 3)):
    values = np.array([VALUES[seed - 1] for seed in seeds], dtype)
    return pd.DataFrame({"val_acc": values}, pd.Index(seeds, name="seed")).to_parquet()


def rezipped(data, change):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(new_data := io.BytesIO(), "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return new_data.getvalue()


FILES = {
    "r.xlsx": workbook(Notes=[["Made by hand"]], Data=TABLE),
    "r.npz": npz(seed=[1, 2], val_acc=np.array(VALUES, "f4"), weights=np.zeros((3, 3))),
    "r.yaml": "- &first {seed: 01, val_acc: 7e-1, at: !!python/tuple [1]}\n- {<<: *first, seed: 2, val_acc: .1}\n",
    "documents.yml": "seed: 1\nval_acc: 0.7\n---\nseed: 2\nval_acc: 0.1\n",
    "half.parquet": parquet("f2"),
    "single.parquet": parquet("f4", [2, 1]),
    "lines.json": '{"seed": 1, "val_acc": 0.7}\n{"seed": 2, "val_acc": 0.1}\n',
    "utf16.txt": "seed\tval_acc\r\n1\t0.7\r\n2\t0.1\r\n".encode("utf-16"),
    "big-endian.json": '\ufeff[{"seed": 1, "val_acc": 0.7}, {"seed": 2, "val_acc": 0.1}]'.encode("utf-16-be"),
    "write.table.txt": '"seed" "val_acc"\n"7" 1 0.7\n"9" 2 0.1\n',
    "row-names.tsv": "seed\tval_acc\n1\t1\t0.7\n2\t2\t0.1\n",
    "survey.csv": 'Done,Time,seed,val_acc\nDone,Time,Who?,"Say, how"\n{a},{b},{c},{d}\n9,1,1,.7\n9,1,2,.1',
    "essay.csv": 'seed,text,val_acc\n1,"One, two\nthree, four, five",0.7\n2, "a, b",0.1\n',
    "spaced.csv": 'seed, val_acc\n "1", "0.7"\n"2", 0.1\n',
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_values(name):
    assert read({name: FILES[name]}, design=SEEDS) == VALUES


def test_keys_that_open_a_file():
    two_sheets = {"r.xlsx": workbook(Pilot=[TABLE[2], [1, 9], [2, 9]], Main=TABLE)}
    assert "Pilot, Main each have" in refusal(two_sheets, design=SEEDS)[1]
    assert read(two_sheets, 'records = "r.xlsx"\nsheet = "Main"', SEEDS) == VALUES
    assert "Did you mean `Main`" in refusal(two_sheets, 'records = "r.xlsx"\nsheet = "main "', SEEDS)[1]
    assert read({"out": FILES["lines.json"]}, 'records = "out"\nformat = "jsonl"', SEEDS) == VALUES
    curves = {"r.npz": npz(curve=[[0, 0], [0, 0.7], [0, 0.1]], steps=[1, 2])}
    records = 'records = "r.npz"\ncolumns = { val_acc = "curve.{seed}.-1" }'
    assert read(curves, records, SEEDS.replace("1..2", "0..2")) == [0, *VALUES]
    parts = {"data/part-a.parquet": parquet("f8", [2]), "data/part-b.parquet": parquet("f8", [1])}
    assert read(parts, 'records = "data/*.parquet"', SEEDS) == VALUES


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("r.csv", "seed,val_acc,loss\n1,1,9\nseed,loss,val_acc\n2,9,1\n", "line 3: the header comes again"),
        ("r.csv", "seed,val_acc,loss\nLoss,Val acc,Seed\n1,1,9\n", "line 2: the header comes again"),
        ("r.csv", "seed,val_acc,loss\n1,1,9\nseed,f1,loss\n2,9,1\n", "`val_acc` moved or gone"),
        ("r.tsv", 'seed\tsaid\tval_acc\n1\t"so\t0\n1\t"so\t1\n2\tno\t1\n', "line 2: a quotation mark"),
        ("r.tsv", 'seed\tsaid\tval_acc\n1\t"so\t0\n1\tso"\t1\n2\tno\t1\n', "down to line 3"),
        ("r.csv", 'seed,val_acc,said\n1,1,a\n2,1,"so\n2,0,b\n', "line 3: a quotation mark"),
        ("r.csv", 'seed,said,val_acc\n1,"a\nb",1\n2,c,bad\n', "line 4: `val_acc` is 'bad'"),
        ("r.csv", "seed,val_acc\n1,0,7\n2,0,1\n", "the row has 3 cells"),
        ("r.csv", "seed,val_acc\n1,failed\n2,1\n", "line 2: `val_acc` is 'failed'"),
        ("r.txt", "0.7\n0.1\n", "the file has no header"),
        ("r.yaml", "seed: 1\nval_acc: 0\nval_acc: 1\n", "`val_acc` stands twice"),
        ("r.yaml", "seed: 1\nval_acc: !!python/object/apply:os.getpid []\n", "not a number"),
        ("r.npz", npz(seed=[1, 2], val_acc=np.array([1, None])), "never unpickled"),
        ("r.npz", npz(seed=[1, 2], val_acc=[1]), "differ in length"),
        ("r.xlsx", b"seed,val_acc\n", "not a readable workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_that_would_be_misread_is_refused(name, content, words):
    assert words in refusal({name: content}, design=SEEDS)[1]


ODD_CELLS = [
    *["1.7976931348623157e308", "1e999", "-1e999", "1e-999", "5e-324", "9" * 500, "9007199254740993", "0.1" + "0" * 40],
    *["\u0663", "1_0", "0x10", "0x1p3", "1d3", "1f", "1e", "e1", ".", "-", "--1", "+-1", "1.2.3", "1 2", "1e+", "1L"],
    *[" 1 ", "\t1", "-0", "+1", ".5", "1.", "01", "1E3", '"1"', '" 1"', '""', "", " "],
    *["nan", "NaN", "-nan", "nan(ind)", "-nan(ind)", "nan(x)", "inf", "+inf", "-Infinity", "1.#INF", "NA", "true"],
]


def first_value(cell, neighbour):
    try:
        return read({"r.csv": f"seed,val_acc\n1,{cell}\n2,{neighbour}\n"}, design=SEEDS)[0]
    except GateError as error:
        return error.message


def test_a_cell_does_not_depend_on_its_neighbours():
    """pyarrow converts a column of plain numbers, and `cells` any other."""
    draw = random.Random(0)
    drawn = ["".join(draw.choices("0123456789.eE+- ", k=draw.randint(1, 6))) for _ in range(100)]
    for cell in [*ODD_CELLS, *drawn]:
        assert first_value(cell, "1") == first_value(cell, "N/A"), cell


@pytest.mark.parametrize(
    ("second", "outcome"),
    [("x,0.1\r\n", VALUES), ("\nx,0.1\n", VALUES), ("x,bad\n", "s2.csv, line 2:"), ("\nx,0,1\n", "s2.csv, line 3:")],
)
def test_small_tables_are_read_together_as_they_are_alone(second, outcome):
    files = {"s1.csv": "note,val_acc\nx,0.7\n", "s2.csv": f"note,val_acc\n{second}"}
    if outcome == VALUES:
        assert read(files, 'records = "s{seed}.csv"', SEEDS) == VALUES
    else:
        assert outcome in refusal(files, 'records = "s{seed}.csv"', SEEDS)[1]


UNDER_A_CAP = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
from prereg_gate.errors import GateError
from prereg_gate.protocol.sources import Opening
from prereg_gate.records.files import Wanted
from prereg_gate.records.formats import read_file
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        read_file(path.name, path.read_bytes(), Opening(), Wanted(["seed"], []))
    except GateError as error:
        print(error.message)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_files_that_would_fill_the_memory_are_refused(tmp_path):
    def with_long_text(name, part):
        if name != "xl/worksheets/sheet2.xml":
            return part
        cells = b'<row><c t="s"><v>0</v></c></row>' * 3000
        return b"<worksheet><si><t>" + b"a" * 2**20 + b"</t></si><sheetData>" + cells + b"</sheetData></worksheet>"

    large = bytearray(FILES["r.npz"])
    size_at = large.index(b"PK\x01\x02") + 24
    large[size_at : size_at + 4] = (2**31).to_bytes(4, "little")
    aliases = [f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]" for n in range(1, 12)]
    files = {
        "aliases.yaml": "\n".join(["a0: &a0 [1]", *aliases]).encode(),
        "circle.yaml": b"a: &a [*a]",
        "deep.yaml": b"- " * 200 + b"1",
        "empty.npz": npz(seed=np.empty((10**10, 0))),
        "inner.npz": npz(seed=np.empty((10**6, 10**6, 0))),
        "large.npz": large,
        "large.xlsx": large,
        "sparse.xlsx": rezipped(FILES["r.xlsx"], lambda _, part: part.replace(b'r="B5"', b'r="XFD1048576"')),
        "text.xlsx": rezipped(FILES["r.xlsx"], with_long_text),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    words = [sys.executable, "-c", UNDER_A_CAP, tmp_path]
    messages = subprocess.run(words, cwd=PROJECT, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [message.partition(":")[0] for message in messages if "over the limit" in message] == list(files)


PIECES = [
    b'"',
    b",",
    b"\n",
    b"\0",
    b"[",
    b"{",
    b"<",
    b">",
    b"&a ",
    b"*a",
    b"- ",
    b": ",
    b"9" * 30,
    b"\xff",
    b"!!",
    b"?",
]


@pytest.mark.parametrize("name", FILES)
def test_damaged_files_give_values_or_a_clear_error(name):
    chance = random.Random(name)
    original = FILES[name].encode() if isinstance(FILES[name], str) else FILES[name]

    def damaged(data):
        at = chance.randrange(len(data))
        return data[:at] + chance.choice([*PIECES, chance.randbytes(2)]) + data[at + chance.randrange(4) :]

    for turn in range(40):
        if turn % 2 and original.startswith(b"PK"):
            data = rezipped(original, lambda _, part: damaged(part) if chance.random() < 0.2 else part)
        else:
            data = damaged(original)
        try:
            assert len(read({name: data}, design=SEEDS)) == 2
        except GateError as error:
            assert error.exit_code in (2, 3, 4) and error.remedy


@pytest.mark.parametrize("cell", [True, 3, 10**400, np.float32(0.1), Decimal("0.1"), "0.1", None, [0.1], 1e300, 0.5])
def test_columns_of_floats_are_taken_together_as_they_are_alone(cell):
    def converted(expected):
        try:
            value = to_value(Columns([{"x": 0.3, "y": 0.3}, {"x": cell, "y": 0.7}], expected)["x"], Need(number=True))
        except CellError as error:
            return error.problem
        return value.cells("number"), value.written_as_truth

    assert converted(["x", "y"]) == converted([])
