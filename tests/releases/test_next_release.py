"""What a later release may change without accusing anyone. Each change is patched in, and old studies are audited."""

import shutil
from dataclasses import replace

import corpus
import pytest
from builder import PROJECT, Lab
from memory import Study, refusal
from texts import AFTER_PILOT, GATE, OPENING, SUCCESSOR, imported, move, results, second_stage

from prereg_gate.codes import CODES, Code
from prereg_gate.engine import culprits, explain
from prereg_gate.engine.result import GATE_VERSION, Disclosure
from prereg_gate.evidence import kinds, stages
from prereg_gate.language.functions import FUNCTIONS
from prereg_gate.language.samples import summary
from prereg_gate.stats import location
from prereg_gate.verifier import corrections, verify
from prereg_gate.verifier.findings import disclose
from prereg_gate.workflows.audit import AuditOptions, audit
from prereg_gate.workflows.workspace import Workspace

REFERENCE = "evidence-1"
RESTING_ON_SD = frozenset({"sd", "lower", "upper", "p_value"})


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """The folder and the milestone of every stored study."""
    reference = tmp_path_factory.mktemp("study")
    shutil.unpack_archive(PROJECT / f"tests/fixtures/{REFERENCE}.tar.gz", reference, filter="data")
    stored = {REFERENCE: (Lab.create(reference).path, 8)}
    for name in corpus.names():
        folder = corpus.unpack(name, tmp_path_factory.mktemp("study")).path
        stored[name] = (folder, corpus.expected(name)["stored"]["milestone"])
    return stored


def audit_all(studies):
    """Asserts that every study is green and at its milestone. Returns the state of each."""
    states = {}
    for name, (folder, milestone) in studies.items():
        outcome, states[name] = audit(Workspace(folder), AuditOptions())
        assert outcome.violations == [], name
        assert outcome.milestone == milestone, name
    return states


def shown_gates(states):
    """Every gate that counts, as people are shown it."""
    gates = [state.gate(ref) for state in states.values() for ref in state.evidence.stages]
    return [gate for gate in gates if gate]


def codes(disclosures):
    return {disclosure.code for disclosure in disclosures}


def alter_results(monkeypatch, changes):
    """Has the engine give these fields other values. `changes` gets the result as it is today."""
    judge = stages.judge

    def altered(*arguments, **keywords):
        result = judge(*arguments, **keywords)
        return result.model_copy(update=changes(result))

    monkeypatch.setattr(stages, "judge", altered)


def write_gates_as(monkeypatch, version):
    alter_results(monkeypatch, lambda _: {"format": f"gate/{version}"})


def correct_sd(monkeypatch, functions=RESTING_ON_SD):
    """Makes every standard deviation 0.1% larger, in a release whose row of corrections names these functions."""
    sd = location.sd

    def corrected(*arguments):
        value, scale = sd(*arguments)
        return value * 1.001, scale

    monkeypatch.setattr(location, "sd", corrected)
    monkeypatch.setitem(FUNCTIONS, "sd", replace(FUNCTIONS["sd"], compute=summary(corrected)))
    version = GATE_VERSION + 1
    monkeypatch.setitem(kinds.KINDS, "gate", kinds.GATE._replace(version=version))
    write_gates_as(monkeypatch, version)
    if functions:
        row = corrections.Correction(version, frozenset(functions), "sd was 0.1% too small")
        monkeypatch.setattr(corrections, "CORRECTIONS", (*corrections.CORRECTIONS, row))


# Explanations


def test_new_disclosures_from_the_engine_and_from_a_rule(studies, monkeypatch):
    def new_rule(facts):
        return [disclose("from-a-rule", ref, "New.") for ref in facts.evidence.stages]

    from_the_engine = Disclosure(code="from-the-engine", message="New.")
    alter_results(monkeypatch, lambda result: {"disclosures": [*result.disclosures, from_the_engine]})
    monkeypatch.setattr(verify, "RULES", (*verify.RULES, new_rule))
    for code in ("from-the-engine", "from-a-rule"):
        monkeypatch.setitem(CODES, code, Code(is_violation=False))
    gates = shown_gates(audit_all(studies))
    assert gates
    assert all(codes(gate.disclosures) >= {"from-the-engine", "from-a-rule"} for gate in gates)


def test_other_limits_on_what_is_shown(studies, monkeypatch):
    monkeypatch.setattr(culprits, "MOST_SHOWN", 2)
    monkeypatch.setattr(explain, "MOST_UNITS", 1)
    outcomes = [outcome for gate in shown_gates(audit_all(studies)) for outcome in gate.checks.values()]
    assert max(len(outcome.failing) for outcome in outcomes) == 2
    assert max(outcome.failing_count for outcome in outcomes) > 50
    assert all(len(outcome.unit_means or {}) <= 1 for outcome in outcomes)


def test_every_stored_disclosure_is_derived_again(studies):
    """So cutting one out of a gate gains nothing. The gates are cut after they are read, which keeps their hashes."""
    for name, state in audit_all(studies).items():
        stored = {}
        for ref, stage in state.evidence.stages.items():
            if stage.gate:
                stored[ref] = codes(stage.gate.disclosures)
                stage.gate = stage.gate.model_copy(update={"disclosures": []})
        after_the_cut = verify.verify(state.facts)
        for ref in stored:
            assert codes(after_the_cut.disclosures_of(ref)) >= stored[ref], (name, ref)


def test_cutting_a_disclosure_out_of_a_gate_meets_no_demand():
    study = Study().freeze().crash("a/pilot").judge("a/pilot")
    study.forge(GATE, lambda gate: gate["disclosures"].pop())
    assert study.load(GATE)["disclosures"] == []
    assert study.unmet(require=["a/pilot"]) == ["a/pilot discloses `retried`"]


# Corrections


def test_a_listed_correction_is_disclosed(studies, monkeypatch):
    correct_sd(monkeypatch)
    states = audit_all(studies)
    recomputed = {name for name, state in states.items() if "recomputed" in codes(state.disclosures)}
    assert {REFERENCE, "corpus-1/functions-judged"} <= recomputed
    assert "corpus-1/functions-waiting" not in recomputed


@pytest.mark.parametrize("functions", [(), ("sd",)], ids=["no row", "a row without `lower`"])
def test_a_correction_that_is_not_listed_is_a_violation(studies, monkeypatch, functions):
    correct_sd(monkeypatch, functions)
    outcome, _ = audit(Workspace(studies[REFERENCE][0]), AuditOptions())
    assert {violation.code for violation in outcome.violations} == {"verdict-mismatch"}
    assert outcome.milestone is None


def with_checks(checks, more=""):
    """The results of `imported(1)` have a standard deviation of 0.0001, and of 0.0001001 after the correction."""
    return imported(1, more).replace('bound = "lower(acc) >= 0.7"', checks)


FORGERIES = {
    "another rule's number": lambda gate: gate["checks"]["level"].update(observed=0.99),
    "another rule's outcome": lambda gate: gate["checks"]["level"].update(passed=True),
    "the exclusions": lambda gate: gate.update(excluded=[1]),
    "the verdict": lambda gate: gate.update(verdict="pass"),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_correction_excuses_nothing_that_does_not_rest_on_its_function(monkeypatch, forgery):
    protocol = with_checks('spread = "sd(acc) < 0.1", level = "mean(acc) > 0.95"')
    study = Study().freeze(protocol).hand_in("a/pilot", 1)
    correct_sd(monkeypatch)
    assert study.accused() == set()
    assert study.forge(GATE, FORGERIES[forgery]).accused() == {("verdict-mismatch", GATE)}


def test_a_correction_excuses_no_gate_that_was_made_after_it(monkeypatch):
    correct_sd(monkeypatch)
    study = Study().freeze(imported(1)).hand_in("a/pilot", 1)
    assert study.disclosed() == {"imported"}
    study.forge(GATE, lambda gate: gate["checks"]["bound"].update(observed=0.95))
    assert study.accused() == {("verdict-mismatch", GATE)}


@pytest.mark.parametrize(
    ("operator", "stored", "is_confirmed"), [("<", "pass", False), ("<", "pass", True), (">", "fail", False)]
)
def test_a_flipped_verdict_is_no_pass_no_violation_and_no_dead_end(monkeypatch, operator, stored, is_confirmed):
    pilot = with_checks(f'spread = "sd(acc) {operator} 0.00010005"')
    study = Study().freeze(pilot + second_stage(11, AFTER_PILOT + move(1, 2))).hand_in("a/pilot", 1)
    if is_confirmed:
        assert study.hand_in("a/confirm", 11).audit().milestone == 2
    assert study.load(GATE)["verdict"] == stored

    correct_sd(monkeypatch)
    assert "recomputed" in study.disclosed("a/pilot")
    assert study.unmet(require=["a/pilot", "a/confirm"]) == ["a/pilot has not passed", "a/confirm has not passed"]
    assert study.audit().milestone is None
    if not is_confirmed:
        assert refusal(study.check, "a/confirm") == (4, "closed")
    study.freeze(SUCCESSOR + imported(21, move(1, 2)), "b").hand_in("b/pilot", 21)
    assert study.unmet(milestone=2) == []


@pytest.mark.parametrize("units", [3, 100, 5000])
@pytest.mark.parametrize(("error", "is_accused"), [(1e-9, False), (1e-6, True)])
def test_the_tolerance_does_not_grow_with_the_degrees_of_freedom(units, error, is_accused):
    def shift_the_bound(gate):
        gate["checks"]["bound"]["observed"] *= 1 + error

    def shift_the_critical_value(lock):
        lock["critical_values"][0]["value"] *= 1 - error

    study = Study().freeze(imported(1).replace("1..3", f"1..{units}"))
    assert bool(study.clone().forge("gates/a/lock.json", shift_the_critical_value).accused()) == is_accused
    rows = "".join(f"{seed},{0.8 + seed % 7 / 100}\n" for seed in range(1, units + 1))
    study.put({"out/1.csv": "seed,acc\n" + rows}).check("a/pilot")
    assert bool(study.forge(GATE, shift_the_bound).accused()) == is_accused


# New rules


def test_a_lock_that_a_rule_of_admission_would_refuse_still_loads():
    protocol = imported(1, 'exclude = { when = "acc < 0.5", at_most = 1 }\n' + move(1, 2))
    assert refusal(Study().freeze, protocol)[0] == 2
    study = Study().freeze(protocol, force=True).hand_in("a/pilot", 1)
    assert study.unmet(milestone=2) == ["a/pilot discloses `inadmissible`"]
    assert study.unmet(milestone=2, allow=["inadmissible"]) == []


@pytest.mark.parametrize(("version", "accused"), [(1, set()), (2, {("early-records", GATE)})])
def test_a_new_rule_only_discloses_on_an_older_gate(monkeypatch, version, accused):
    write_gates_as(monkeypatch, version)
    study = Study().save(results(1)).freeze(imported(1), force=True).check("a/pilot", force=True)
    assert study.accused() == accused
    assert ("retrospective" in study.disclosed("a/pilot")) == (version == 1)


@pytest.mark.parametrize(("version", "accused"), [(1, set()), (2, {("touched", OPENING)})])
def test_a_new_rule_only_discloses_on_an_older_opening(version, accused):
    study = Study().freeze().open("a/pilot").forge(OPENING, lambda opening: opening.update(format=f"opening/{version}"))
    assert study.rehearse("a/pilot", [1]).accused() == accused
    assert ("second-look" in study.disclosed("a/pilot")) == (version == 1)
