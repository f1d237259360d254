"""Random protocols and rules. Each ends in a result or a GateError, and no pass is unearned.

FUZZ_EXAMPLES=5000 makes a longer run.
"""

import json
import operator
import os
import tomllib
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
from builder import PROJECT, WALKS
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from rules import load_text, rows_of, stage, text_of, toml, truth

from prereg_gate import GateError, evaluate
from prereg_gate.engine.assumptions import from_assumptions
from prereg_gate.engine.earlier import handed_on
from prereg_gate.engine.power import power
from prereg_gate.language.functions import FUNCTIONS
from prereg_gate.protocol import lint
from prereg_gate.protocol.model import ProtocolSpec, StageSpec

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.sampled]
fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 120 if WALKS else 60)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
one_of = st.sampled_from
SHIPPED = [
    (PROJECT / f"protocols/{name}.toml").read_text() for name in ("graceful-extensibility", "oral-b-v2-recovery")
]
KEYS = one_of(
    [*ProtocolSpec.model_fields, *StageSpec.model_fields, "file", "formula", "path", "k", "seed", "", "check"]
)
WORDS = [
    "",
    "0..3",
    "r1",
    "p/r1",
    "a/b/c",
    "seed",
    "task_seed",
    "stress",
    "x > 0",
    "{a}",
    "../x",
    "\0",
    "r.csv",
    "clean",
]
JUNK = st.recursive(
    one_of([*WORDS, 0, -1, 2, 2**70, 10**305, 0.5, 1e308, True]) | st.text("aµ²./*{}[", max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


def examined(text):
    with suppress(GateError):
        protocol = load_text(text)
        assert all(fault.remedy for fault in (*lint.impossible(protocol), *lint.warnings(protocol)))
        return protocol
    return None


def tables_in(part):
    if isinstance(part, dict):
        yield part
        for entry in part.values():
            yield from tables_in(entry)


@fuzz
@given(one_of(SHIPPED), st.data())
def test_a_protocol_with_keys_replaced(text, data):
    document = tomllib.loads(text)
    for _ in range(data.draw(st.integers(1, 3))):
        tables = list(tables_in(document))
        table = tables[data.draw(st.integers(0, len(tables) - 1))]
        key = data.draw(one_of([*table, "extra"]) | KEYS)
        table.pop(key, None)
        table.update(data.draw(st.dictionaries(st.just(key), JUNK)))
    protocol = examined("".join(f"{toml(key)} = {toml(value)}\n" for key, value in document.items()))
    assert protocol is None or all(entry.rules.checks for entry in protocol.stages.values())


@fuzz
@given(
    one_of(SHIPPED),
    st.integers(0, 4_000),
    st.integers(0, 9),
    st.binary(max_size=2) | one_of([b"nan", b"[[", b"1979-05-27"]),
)
def test_a_protocol_with_bytes_replaced(text, start, length, junk):
    start %= len(text)
    protocol = examined(text[:start].encode() + junk + text[start + length :].encode())
    assert protocol is None or all(entry.rules.checks for entry in protocol.stages.values())


TOKENS = [
    *FUNCTIONS,
    *[
        "x",
        "x",
        "seed",
        "1",
        "1e308",
        "1j",
        "(",
        "(",
        ")",
        ")",
        "[",
        "]",
        ",",
        ".",
        "==",
        ">",
        "-",
        "**",
        "*",
        "and",
        "not",
        "in",
        "by=",
        '"a"',
        'f"{x}"',
        "...",
        ":",
        "lambda",
        "\\",
        "µ",
    ],
]


@fuzz
@given(
    st.lists(one_of(TOKENS), max_size=10).map(" ".join),
    one_of(["{}", "max({}) > 0", "max(x[{}]) > 0", "max(x, {}) > 0"]),
)
def test_any_text_as_a_rule(words, frame):
    protocol = examined(text_of(s=stage(frame.format(words))))
    assert protocol is None or protocol.stage("s").rules.checks["c"].node.has_metric


FACTORS = {"arm": ["a", "b"], "seed": range(11), "rep": range(2), "stress": [0]}
EACH = [
    'x[arm == "a"]',
    'y[arm == "b"]',
    'x[arm == "b"]',
    "seed",
    "0",
    "0.5",
    "1e300",
    "rep",
    "first.by_seed",
    "first.top",
]
SUMMARIES = [
    *(f"{name}({{}})" for name in ("mean", "median", "sd", "iqm", "sum", "min", "lower", "upper")),
    *(f'p_value({{}}, test="{test}", side="two")' for test in ("t", "wilcoxon", "permutation", "sign")),
    *("count({} > 0)", "every({} < 1)", "any(0 <= {} != 1)", "rate_upper(any({} > 0, by=seed))"),
    *("lower({0}, versus=2 * {0})", "max(holm(abs({})))", "min(upper({}, by=rep))", "max(({})[seed == 1])"),
    *("boot_lower(mean({}))", "boot_upper(max({}) - min(capacity.audc))"),
]


def combined(parts, forms):
    return st.builds(str.format, one_of(forms), parts, parts)


def arithmetic(leaves):
    forms = [
        *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "**", ">")),
        "log({})",
        "finite({})",
        "({} - mean({}))",
    ]
    return st.recursive(leaves, lambda inner: combined(inner, forms), max_leaves=3)


NUMBERS = arithmetic(st.builds(str.format, one_of(SUMMARIES), arithmetic(one_of(EACH))))
COMPARISONS = combined(NUMBERS, ["{} >= 0", "{} < 1", "{} <= {}", "0 < {} <= {}", "{} != 0", "{} in [0, 1]"])
RULES = st.recursive(COMPARISONS, lambda inner: combined(inner, ["({} and {})", "({} or {})", "not {}"]), max_leaves=2)
CELLS = st.lists(one_of([0, 1, 1, 0.5, -2, 3, 1e308, -1e308, 1e-320, None]), min_size=1, max_size=5)
EXTRAS = [{}, {"exclude": {"when": "seed < 1", "at_most": 1}}, {"exclude": {"when": "not finite(x)", "at_most": 11}}]
CAPACITY = {"stress": "stress", "channels": {"g": {"value": "x", "better": "higher", "threshold": "clean"}}}
FIRST = stage("min(x) > 0", {"seed": range(12)}, reported={"by_seed": "x", "top": "max(x)"})


@fuzz
@given(RULES, CELLS, CELLS, one_of(EXTRAS), st.booleans())
def test_a_rule_and_its_negation_never_both_hold_and_lint_is_never_wrong(rule, x, y, extra, select):
    factors = {"eta": [1], **FACTORS}
    keys = {"after": "first", "untouched": False, "capacity": CAPACITY, **extra}
    keys["select"] = {"among": ["eta"], "best": "max(x)"} if select else None
    protocol = examined(text_of(first=FIRST, s=stage({"rule": rule, "opposite": f"not ({rule})"}, factors, **keys)))
    assume(protocol is not None)
    first = evaluate(protocol, "first", rows_of({"seed": range(12)}, x=np.arange(12)))
    metrics = {name: np.resize(np.array(cells, dtype=object), (2, 11, 2, 1)) for name, cells in (("x", x), ("y", y))}
    result = evaluate(protocol, "s", rows_of(factors, **metrics), earlier={"first": first})
    assert result.verdict != "pass" and json.dumps(result.model_dump(mode="json"), allow_nan=False)
    for name, outcome in result.checks.items():
        assert outcome.margin is None or outcome.unknown or outcome.margin * (1 if outcome.passed else -1) >= 0
        hopeless = (
            fault for fault in lint.impossible(protocol) if fault.rule and fault.key == f"stages.s.checks.{name}"
        )
        assert not (outcome.passed and any(hopeless))
    planned = protocol.stage("s")
    model = from_assumptions(planned, [f"{name}=1,1" for name in planned.rules.needs], 0)
    assert (
        power(planned, model, handed_on(planned, dict.fromkeys(planned.earlier, first)), "", 3, lambda: None).power == 0
    )


DECIMALS = st.integers(-30, 30).map(lambda tenths: Fraction(tenths, 10))
SIGNS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "==": operator.eq}
ON_PAPER = {"sum": sum, "min": min, "max": max, "mean": lambda values: sum(values) / len(values)}


@fuzz
@given(
    st.lists(DECIMALS, min_size=1, max_size=6),
    DECIMALS,
    DECIMALS,
    one_of(list(ON_PAPER)),
    one_of(list(SIGNS)),
    one_of([-1, 0, 1]),
)
def test_verdicts_agree_with_exact_arithmetic(x, shift, factor, summary, sign, side):
    exact = ON_PAPER[summary]([(entry - shift) * factor for entry in x])
    limit = exact + Fraction(side, 10**9)
    rule = f"{summary}((x - {float(shift)}) * {float(factor)}) {sign} {limit.numerator} / {limit.denominator}"
    assert truth(rule, [float(entry) for entry in x]) is SIGNS[sign](exact, limit)
