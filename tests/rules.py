"""Writes a protocol around a few rules, and judges simulated records through the public API."""

import json
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from prereg_gate import GateError, evaluate, load_protocol
from prereg_gate.language.revisions import REVISIONS

ANYTHING = "count(finite(x)) >= 0"
FIRST = {name: choice for name, choice in REVISIONS[1]._asdict().items() if name != "number"}


def toml(value):
    """Writes a value as TOML on one line. A range becomes `"a..b"`."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, range):
        return f'"{value.start}..{value.stop - 1}"'
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def stage(check=ANYTHING, factors=None, **keys):
    """A stage's table. Its unit is `seed`, and a factor `rep` is a replicate. A key set to None is left out."""
    factors = factors or {"seed": range(6)}
    checks = check if isinstance(check, dict) else {"c": check}
    usual = {"records": "r.csv", "factors": factors, "unit": "seed", "replicates": ["rep"] * ("rep" in factors)}
    return {key: value for key, value in (usual | {"checks": checks} | keys).items() if value is not None}


def text_of(top=None, **stages):
    """Returns the text of a protocol with these stages. `top` has any other keys."""
    document = {"title": "Simulated", **(top or {}), "stages": stages}
    return "".join(f"{json.dumps(key)} = {toml(value)}\n" for key, value in document.items())


def load_text(text):
    """Loads a protocol from its text or bytes, as the draft `p`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "p.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_protocol(path)


def load(top=None, **stages):
    """Loads a protocol with these stages."""
    return load_text(text_of(top, **stages))


def faults(top=None, **stages):
    """By key. Each has a message and a remedy."""
    return faults_in(text_of(top, **stages))


def faults_in(text):
    """Returns by key the faults of a protocol's text, which must have some."""
    with pytest.raises(GateError) as raised:
        load_text(text)
    fault_list = raised.value.as_json()["faults"]
    assert raised.value.exit_code == 2 and all(fault["message"] and fault["remedy"] for fault in fault_list)
    return {fault["key"]: fault for fault in fault_list}


def rows_of(factors, **metrics):
    """Each metric is an array with an axis for each factor, or anything that broadcasts to one."""
    shape = [len(levels) for levels in factors.values()]
    columns = {name: np.broadcast_to(np.array(item, dtype=object), shape).ravel() for name, item in metrics.items()}
    return [
        dict(zip(factors, levels, strict=True)) | {name: column[at] for name, column in columns.items()}
        for at, levels in enumerate(product(*factors.values()))
    ]


def judge(check, x, factors=None, more=None, top=None, **keys):
    """`x` is the metric of that name, and `more` has any others."""
    factors = factors or {"seed": range(len(x))}
    return evaluate(load(top, s=stage(check, factors, **keys)), "s", rows_of(factors, x=x, **(more or {})))


def outcome(check, x, factors=None, **more):
    """Returns how one check came out."""
    return judge(check, x, factors, more).checks["c"]


def truth(check, x, factors=None, **more):
    """True, False, or None for unknown."""
    result = outcome(check, x, factors, **more)
    return None if result.unknown else result.passed


def value(rule, x, factors=None, **more):
    """Returns what a reported rule comes to."""
    return judge(ANYTHING, x, factors, more, reported={"v": rule}).reported["v"].observed


def first_value(rule, x, factors=None, **more):
    """The same, in a stage that asks by name for every default of revision 1."""
    return judge(ANYTHING, x, factors, more, reported={"v": rule}, defaults=FIRST).reported["v"].observed


def by_row(rule, x):
    """The rule's value for each row of a matrix whose columns are the units. `by=row` is the caller's to write."""
    result = value(rule, x, {"row": range(len(x)), "seed": range(len(x[0]))})
    return np.array(list(result.values()), dtype=float)


def codes(result):
    """Returns the codes of a result's disclosures."""
    return {disclosure.code for disclosure in result.disclosures}


def normal(*shape, mean=0.0, seed=0):
    """Returns seeded normal numbers with a standard deviation of 1."""
    return np.random.default_rng(seed).normal(mean, 1, shape)
