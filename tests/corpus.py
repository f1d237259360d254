"""Opens the simulated studies that earlier releases made. fixtures/make_corpus.py tells the story of each.

A study is named after its archive and its folder there, as in `corpus-1/functions-judged`.
"""

import json
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest
from builder import Lab

FIXTURES = Path(__file__).resolve().parent / "fixtures"


@cache
def _studies():
    """The content of each file, by study and then by path."""
    studies = {}
    for path in sorted(FIXTURES.glob("corpus-*.tar.gz")):
        with tarfile.open(path) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                folder, _, inside = member.name.partition("/")
                files = studies.setdefault(f"{path.name.removesuffix('.tar.gz')}/{folder}", {})
                files[inside] = archive.extractfile(member).read()
    return studies


def names():
    """The name of every study."""
    return list(_studies())


def unpack(name, target):
    """Restores a study in the folder `target`, with its history, its pins and its uncommitted result files."""
    files, lab = _studies()[name], Lab(target)
    lab.path.mkdir(parents=True, exist_ok=True)
    lab.git("init", "--quiet", "--initial-branch=main")
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch) / "history.bundle"
        bundle.write_bytes(files["history.bundle"])
        lab.git("fetch", "--quiet", "--update-head-ok", str(bundle), "refs/*:refs/*")
    lab.git("reset", "--quiet", "--hard")
    return lab.put({path.removeprefix("loose/"): data for path, data in files.items() if path.startswith("loose/")})


def expected(name):
    """What the release that made a study said of it.

    stored      its `milestone`, the audit's `disclosures` (codes), and the protocols of `status`
    judged      what `check` printed, for each stage with a verdict
    steps       how a copy was finished: each `stage`, whether to `run` it first, and its `gate`
    finished    as `stored`, after those steps; None if there are none
    """
    return json.loads(_studies()[name]["expected.json"])


def states(protocols):
    """The state of each protocol and stage, from the `protocols` of `gate status`."""
    found = {}
    for protocol in protocols:
        found[protocol["protocol"]] = protocol["state"]
        found |= {f"{protocol['protocol']}/{stage['stage']}": stage["state"] for stage in protocol["stages"]}
    return found


def decision(gate):
    """What a gate decided, without its wording: each plain value, by the path to it."""

    def outcome(rule):
        return rule and {key: rule[key] for key in ("passed", "observed", "threshold")}

    decided = {
        **{key: gate[key] for key in ("verdict", "units", "records", "selected", "excluded")},
        "checks": {name: outcome(rule) for name, rule in gate["checks"].items()},
        "validity": {name: outcome(rule) for name, rule in gate["validity"].items()},
        "fail_only_if": outcome(gate["fail_only_if"]),
        "reported": {name: rule["observed"] for name, rule in gate["reported"].items()},
        "candidates": [{key: each[key] for key in ("levels", "eligible", "best")} for each in gate["candidates"]],
        "capacity": gate["capacity"] and _first_capacity_values(gate["capacity"]["values"]),
    }
    return dict(_leaves(decided, "gate"))


def _first_capacity_values(values):
    """Every capacity value but the one that the first release did not have."""
    return {name: value for name, value in values.items() if name != "second_bottleneck"}


def approximately(decided):
    """A decision that equals another if their numbers agree to a relative 1e-9, and all else exactly."""
    return {
        path: pytest.approx(value, rel=1e-9, abs=1e-14) if isinstance(value, float) else value
        for path, value in decided.items()
    }


def _leaves(value, path):
    """Each plain value in nested objects and lists, with the path to it."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{path}.{key}")
    else:
        yield path, value
