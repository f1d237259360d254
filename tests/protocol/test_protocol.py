"""A protocol's faults, its seeds, and the limits."""

import subprocess
import sys

import pytest
from builder import ENVIRONMENT
from rules import faults, faults_in, load, load_text, stage, text_of

from prereg_gate import GateError, load_protocol
from prereg_gate.protocol.changes import changes

LATER = {"seed": range(10, 13)}


def test_every_fault_is_reported_at_once():
    found = faults(
        {"titel": "x", "used": {"sead": [1]}, "bind": ["/etc/x"]},
        a=stage({"one": "maen(x) > 0", "two": "x > 0", "three": 3}, replicate=[], seeds={"s": "seed / 2"}),
        b=stage(factors=LATER, unit="sead", after="aa"),
        c=stage(factors=LATER, confidence=95),
    )
    assert set(found) == {
        *("titel", "used.sead", "bind"),
        *(f"stages.a.{key}" for key in ("checks.one", "checks.two", "checks.three", "replicate", "seeds.s")),
        *("stages.b.unit", "stages.b.after", "stages.c.confidence"),
    } - {"used.sead"}  # it could be a factor of the stage that could not be read
    for key, meant in {"titel": "title", "stages.a.replicate": "replicates", "stages.b.unit": "seed"}.items():
        assert f"Did you mean `{meant}`" in found[key]["remedy"]


@pytest.mark.parametrize(
    "rule, column",
    [("min(x) > maen(x)", 10), ("  min(µ) > maen(x)", 12), ("min(x[sead == 1]) > 0", 7), ("min(x) > > 0", 10)],
)
def test_a_fault_has_its_place_in_the_rule(rule, column):
    with pytest.raises(GateError) as raised:
        load(s=stage(rule))
    assert raised.value.as_json()["faults"][0]["column"] == column
    assert f"\n    {rule}\n    {' ' * (column - 1)}^" in str(raised.value)


@pytest.mark.parametrize(
    "keys, key, words",
    [
        ({"factors": {"seed": "5..1"}}, ".factors.seed", "not a range"),
        ({"factors": {"seed": [7, "7.0"]}}, ".factors.seed", "twice"),
        ({"factors": {"seed": []}}, ".factors.seed", "no levels"),
        ({"factors": {"seed": [" a"]}}, ".factors.seed", "cannot be a level"),
        ({"factors": {"seed": [1], "lambda": [1]}}, ".factors.lambda", "cannot be a name"),
        ({"replicates": ["seed"]}, ".replicates", "role already"),
        ({"parameters": {"seed": 1}}, ".parameters.seed", "a factor already"),
        ({"derived": {"a": "b", "b": "a"}}, ".derived.a", "in terms of itself"),
        ({"derived": {"unused": "maen(x)"}}, ".derived.unused", "no function"),
        ({"checks": {}}, ".checks", "at least 1"),
        ({"unit": None}, ".unit", "required"),
        ({"records": None}, "", "one origin"),
        ({"run": ["x"]}, "", "one origin"),
        ({"records": None, "run": ["x", "{sead}"]}, ".run", "not a factor"),
        ({"records": None, "records_from": "t"}, ".records_from", "no stage"),
        ({"records": "r.h5"}, ".records", "no known format"),
        ({"records": "gates/r.csv"}, ".records", "only what `gate` writes"),
        ({"where": "max(step) > 0"}, ".where", "each row"),
        ({"after": "s"}, ".after", "circle"),
        ({"milestone": {"from": 2, "to": 2}}, ".milestone", "greater"),
        ({"retrospective": True, "milestone": {"from": 1, "to": 2}}, ".retrospective", "cannot move"),
        ({"permits": ["p"]}, ".permits", "other protocols"),
        ({"seeds": {"a": "seed - 1"}}, ".seeds.a", "negative"),
        ({"seeds": {"a": f"{2**64 - 5} + seed"}}, ".seeds.a", "2^64 - 1"),
        ({"seeds": {"a": "6 // seed"}}, ".seeds.a", "divides by zero"),
        ({"seeds": {"a": "1.5 * seed"}}, ".seeds.a", "not a whole number"),
        ({"seeds": {"a": "seed // 2"}}, ".seeds.a", "The seed 0 (at seed=1) is also"),
        ({"seeds": {"a": "seed", "b": "5 + seed"}}, ".seeds.b", "is also that of stages.s.seeds.a (at seed=5)"),
        ({"seeds": {"a": {"formula": "2 * seed + k", "k": "0..2"}}}, ".seeds.a", "is also"),
        ({"seeds": {"a": {"formula": "seed", "k": "0..2"}}}, ".seeds.a", "formula uses"),
    ],
)
def test_faults_of_a_stage(keys, key, words):
    assert words in faults(s=stage(**keys))[f"stages.s{key}"]["message"]


def test_text_that_is_no_protocol():
    assert "not valid TOML" in faults_in("title = ")[""]["message"]
    assert "UTF-8" in faults_in(b"title = '\xff'")[""]["message"]
    assert set(faults_in("")) == {"title", "stages"}
    assert "top of the file" in faults(s=stage(bind=["x"]))["stages.s.bind"]["remedy"]
    assert "stages.lock" in faults(lock=stage())


def test_a_byte_order_mark_and_crlf_change_nothing():
    text = text_of(s=stage())
    assert load_text("\ufeff" + text.replace("\n", "\r\n")).text == text


def test_seeds():
    seeds = {
        "one": "base + seed % 7 * 10 - -rep",
        "list": {"formula": "1000 * seed + k", "k": [2, 0]},
        "top": 2**64 - 1,
    }
    found = load({"parameters": {"base": 500}}, s=stage(factors={"seed": [8, 9], "rep": [0, 1]}, seeds=seeds)).stage(
        "s"
    )
    assert found.seeds_of({"seed": 9, "rep": 1}) == {"one": 521, "list": [9002, 9000], "top": 2**64 - 1}
    assert found.unit_seeds == {510, 511, 520, 521, 8000, 8002, 9000, 9002} == found.all_seeds - {2**64 - 1}
    assert found.seeds["one"].values == [510, 520, 511, 521]


def test_the_same_formula_on_the_same_inputs_is_one_seed():
    first = stage(seeds={"a": "100 + seed"})
    assert load(a=first, b=stage(seeds={"b": "(100+seed)"}, after="a", untouched=False)).stages
    assert "stages.b.seeds.b" in faults(a=first, b=stage(factors=LATER, seeds={"b": "95 + seed"}))


@pytest.mark.parametrize("ours", [range(5, 8), [5, 6, 7], ["5", "b"]])
@pytest.mark.parametrize("theirs", [range(3, 6), [5.0, "a"], ["5"]])
def test_untouched_units_within_one_file(ours, theirs):
    key, later = "stages.b.factors.seed", stage(factors={"seed": ours})
    assert "seed 5 is in `used`" in faults({"used": {"seed": theirs}}, b=later)[key]["message"]
    assert set(faults(a=stage(factors={"seed": theirs}), b=later | {"after": "a"})) == {key}
    assert key in faults(a=stage(factors={"seed": theirs}), b=later)
    assert load(a=stage(factors={"seed": theirs}), b=later | {"after": "a", "untouched": False}).stages
    assert load({"used": {"seed": [4, "5a", 5.5]}}, b=later).stages
    assert key in faults({"used": {"seed": [4, "05", 5.5]}}, b=later)


def test_levels_from_a_file_are_needed_only_by_their_stage(tmp_path):
    (tmp_path / "p.toml").write_text(text_of(a=stage(factors={"seed": {"file": "ids.txt"}}), b=stage(factors=LATER)))
    with pytest.raises(GateError, match="is not there"):
        load_protocol(tmp_path / "p.toml").stage("a")
    (tmp_path / "ids.txt").write_text("7\n\n 007 \nq-1\n")
    assert load_protocol(tmp_path / "p.toml").stage("a").design.unit.levels == (7, "007", "q-1")


def test_an_edit_is_told_key_by_key():
    text = text_of(s=stage("min(x) > 1"))
    assert changes(text, text.replace("> 1", "> 0").encode()) == [
        'stages.s.checks.c: was "min(x) > 1", is now "min(x) > 0"'
    ]
    assert "only comments" in changes(text, f"{text}# x".encode())[0]
    assert changes(text, b"[") == ["it is no longer valid TOML"]


def nested(depth):
    return f"max({'abs(' * (depth - 2)}x{')' * (depth - 2)}) > 0"


def padded(length):
    return "min(x) > 0".ljust(length)


PLAIN = text_of(s=stage())
DOUBLING = {"d0": "x", **{f"d{n}": f"d{n - 1} + d{n - 1}" for n in range(1, 40)}}
OVER = {
    "1 MB": [PLAIN + "#" * 1_000_000],
    "10,000 characters": [text_of(s=stage(padded(10_001))), text_of({"derived": DOUBLING}, s=stage("min(d15) > 0"))],
    "50 deep": [
        *(text_of(s=stage(rule)) for rule in (nested(51), nested(1_900), "-" * 9_000 + "x", "not " * 2_000 + "x")),
        text_of({"derived": {f"d{n}": f"d{n + 1}" for n in range(2_000)}}, s=stage("min(d0) > 0")),
        text_of({"derived": {"d": nested(40)}}, s=stage("not " * 20 + "d")),
        text_of(s=stage(seeds={"a": "-" * 500 + "seed"})),
        f"{PLAIN}parameters{'.a' * 400_000} = 1",
        f"{PLAIN}parameters.a = {'[' * 100_000}",
        f"{PLAIN}parameters.a = {'[' * 60}{']' * 60}",
    ],
    "10 million": [
        text_of(s=stage(factors={"seed": "0..99999999999999999999"})),
        text_of(s=stage(factors={"seed": range(10_001), "rep": range(1_000)})),
        text_of(s=stage(seeds={"a": {"formula": "seed + k", "k": range(9_999_999)}})),
    ],
    "2^64 - 1": [text_of(s=stage(seeds={"a": 2**64}))],
    "2^1023": [f"{PLAIN}parameters.a = 0x{'f' * 5_000}"],
    "at most 1000": [text_of(**{f"s{n}": stage() for n in range(1_001)})],
    "leaves the repository": [text_of({"preserve": ["/tmp/x"]}, s=stage()), text_of(s=stage(records="~/r.csv"))],
}
UNDER = [
    PLAIN.ljust(1_000_000),
    text_of(s=stage({"long": padded(10_000), "deep": nested(50), "sum": f"min({'+'.join('x' * 500)}) > 0"})),
    text_of({"used": {"seed": [-1]}}, s=stage("lower(x) > 0", {"seed": range(10_000_000)})),
    text_of(s=stage({f"c{n}": f"min(x) > {n}" for n in range(3_000)})),
    text_of(s=stage(factors={"seed": range(300_000)}, seeds={"a": "2 * seed", "b": "2 * seed + 1"})),
]
CAPPED = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
from prereg_gate import GateError, load_protocol
from prereg_gate.protocol import lint
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        print(len(list(lint.impossible(load_protocol(path)))), "faults")
    except GateError as error:
        print(error.exit_code, {fault.message[:200] + fault.message[-100:] for fault in error.faults})
"""


def test_each_limit_under_a_cap_on_memory(tmp_path):
    cases = [(limit, text) for limit, texts in OVER.items() for text in texts] + [("0 faults", text) for text in UNDER]
    paths = [tmp_path / f"p{number}.toml" for number in range(len(cases))]
    for path, (_, text) in zip(paths, cases, strict=True):
        path.write_text(text)
    environment = ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *paths], env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    for (limit, _), line in zip(cases, done.stdout.splitlines(), strict=True):
        assert limit in line and line[0] in "02"


def test_a_t_bound_with_stored_critical_values_needs_no_scipy(tmp_path):
    (tmp_path / "p.toml").write_text(text_of(s=stage("lower(x) > 0", {"seed": range(2)})))
    script = """
import sys
from prereg_gate import load_protocol
from prereg_gate.engine.judge import judge
from prereg_gate.language.values import Value
stage = load_protocol("p.toml").stage("s")
result = judge(stage, {"x": Value.exact([[4, 6]])}, {}, {(1, 0.95): 3.0})
print(round(result.checks["c"].observed, 9), "scipy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "2.0 False\n"
