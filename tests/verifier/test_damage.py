"""Whatever a stranger has written into a file of evidence, the verifier accuses it and does not crash."""

import json
import random

import pytest
from builder import RUN, WALKS
from memory import failed
from texts import imported

from prereg_gate import GateError
from prereg_gate.evidence.custody import Custody
from prereg_gate.evidence.study import StudyEvidence
from prereg_gate.verifier.facts import Facts
from prereg_gate.verifier.milestones import transitions
from prereg_gate.verifier.verify import verify

STRANGE_VALUES = [None, True, -1, 10**30, 1e308, "", "x", "../x", "*", [], [[]], ["a/pilot"], {}, {"a": {}}, "\ud800"]


def damaged(document, rng):
    """The document, with one value somewhere in it removed or replaced."""
    if not document or not isinstance(document, dict | list) or rng.random() < 0.1:
        return rng.choice(STRANGE_VALUES)
    key = rng.choice(list(document) if isinstance(document, dict) else range(len(document)))
    if rng.random() < 0.15:
        del document[key]
    else:
        document[key] = damaged(document[key], rng)
    return document


@pytest.mark.sampled
def test_damaged_evidence_gives_violations_and_never_a_pass():
    study = failed().note("a").rehearse("a/pilot", [90])
    study.freeze(RUN.replace('"1..2"', '"3..4"'), "b").run("b/pilot", runs=[0]).crash("b/pilot", 1).withdraw("b")
    files = study.freeze(imported(5), "c").hand_in("c/pilot", 5, accuracy=0.1).tree.evidence()
    rng = random.Random(0)
    accused = 0
    cases = 600 if WALKS else 200
    for _ in range(cases):
        path = rng.choice(sorted(files))
        data = json.dumps(damaged(json.loads(files[path]), rng)).encode()
        try:
            state = verify(Facts(StudyEvidence(Custody(files | {path: data}))))
        except GateError as error:
            assert error.code == "newer-format"
            continue
        assert not any(map(state.passed, state.evidence.stages))
        assert not transitions(state)
        accused += bool([violation.model_dump_json() for violation in state.violations])
    assert accused > cases * 5 / 6
