"""Every rule of the verifier has a case that it finds, and an honest neighbour that it leaves alone.

A case is a function that builds one or the other, so the lines that ask `cheats` show just what the rule is about.
"""

import json
from datetime import UTC, datetime, timedelta

import pytest
from builder import RUN
from memory import DRAWN, WITNESS, Study, failed, passed, ref_of
from texts import (
    AFTER_PILOT,
    GATE,
    LOCK,
    PERMITS,
    RECORD,
    SECOND_LOOK,
    SUCCESSOR,
    five,
    imported,
    move,
    results,
    runs,
    second_stage,
    values,
)

from prereg_gate.evidence import kinds
from prereg_gate.evidence.formats import encode
from prereg_gate.evidence.models import Timestamp
from prereg_gate.evidence.pointers import pointer_to
from prereg_gate.verifier.facts import Rerun, ResultFile, Tokens
from prereg_gate.verifier.findings import Gap
from prereg_gate.verifier.verify import RULES

TOKEN = kinds.TIMESTAMP.path("a", name="token")
CASES = {}


def case(rule, code):
    """Says that the rule of this name finds `code` in what the function builds if it cheats, and not otherwise."""

    def register(build):
        CASES[build] = (rule, code)
        return build

    return register


# Custody


@case("neighbours_setbacks_are_disclosed", "other-study")
def deleting_a_neighbour(cheats):
    neighbour = Study(folder="one/").freeze(imported(1), "b")
    study = Study(neighbour.repository, "two/").freeze(imported(11))
    neighbour.remove("gates/" if cheats else "protocols/").save()
    return study


@case("files_keep_their_first_content", "evidence-changed")
def rewriting_a_record(cheats):
    return failed().edit(RECORD, "0.501", "0.901" if cheats else "0.501").save()


@case("files_keep_their_first_content", "evidence-removed")
def resetting_the_branch(cheats):
    study = Study().freeze()
    before = study.repository.head
    after = study.judge("a/pilot", accuracy=0.5).repository.head
    return study.save({"notes.md": ""}).reset(before if cheats else after)


@case("unmerged_work_is_not_done_again", "elsewhere")
def leaving_a_failure_on_a_branch(cheats):
    study = Study().freeze().switch("side").judge("a/pilot", accuracy=0.5).switch("main")
    return study if cheats else study.merge("side")


@case("acknowledgements_are_disclosed", "acknowledged")
def writing_a_note(cheats):
    return failed().remove(RECORD).save().own_up() if cheats else failed().note("a")


# Form


@case("files_can_be_read", "unreadable-evidence")
def renaming_a_field(cheats):
    return failed().edit(GATE, '"verdict"' if cheats else '"reasons"', '"other"').without_history()


@case("runs_carry_their_stamp", "unstamped")
def moving_a_record_to_another_run(cheats):
    study = Study().freeze().run("a/pilot")
    return study.forge(RECORD, lambda record: record["factors"].update(seed=2 if cheats else 1))


@case("files_belong_to_a_plan", "surplus")
def copying_a_gate(cheats):
    study = passed()
    return study.save({"gates/a/extra.json" if cheats else "notes/extra.json": study.tree.read(GATE)})


# Locks


@case("files_are_as_frozen", "protocol-changed")
def easing_a_threshold(cheats):
    return Study().freeze().draft(name="b").edit("protocols/a.toml" if cheats else "protocols/b.toml", "0.75", "0.1")


@case("files_are_as_frozen", "preserved-changed")
def editing_a_file_after_the_end(cheats):
    key = "preserve" if cheats else "bind"
    study = Study().freeze(f'{key} = ["old.txt"]\n{imported(1)}', files={"old.txt": "Old."})
    return study.hand_in("a/pilot", 1).save({"old.txt": "New."})


@case("files_are_as_frozen", "binding-changed")
def editing_the_runner(cheats):
    return (passed() if cheats else failed()).save({"code/train.py": "pass"})


@case("files_are_as_frozen", "binding-added")
def adding_a_module(cheats):
    return Study().freeze().save({"code/json.py" if cheats else "plots/draw.py": "pass"})


@case("files_stayed_as_frozen", "restored")
def editing_the_runner_for_a_while(cheats):
    return (passed() if cheats else failed()).edit("code/train.py", "0.9", "1.9").save().draft()


@case("files_stayed_as_frozen", "unverified")
def losing_the_code_of_a_closed_protocol(cheats):
    study = failed().save({"code/train.py": "pass"})
    return study.without_history() if cheats else study


@case("critical_values_are_true", "critical-value")
def a_kinder_critical_value(cheats):
    def shrink(lock):
        lock["critical_values"][0]["value"] *= 0.999 if cheats else 1 - 1e-13

    return Study().freeze().forge(LOCK, shrink)


@case("bound_evidence_is_here", "bound-evidence")
def squashing_a_failure_away(cheats):
    return failed().freeze(imported(21), "b").remove(GATE if cheats else "code/").without_history()


@case("witnessed_evidence_is_here", "evidence-vanished")
def squashing_a_note_away(cheats):
    study = Study().freeze().note("a").judge("a/pilot")
    return (study.remove("gates/a/notes/") if cheats else study).without_history()


@case("protocols_would_be_admitted", "inadmissible")
def freezing_an_exclusion(cheats):
    exclude = f'exclude = {{ when = "{"acc < 0.5" if cheats else "not finite(acc)"}", at_most = 1 }}\n'
    return Study().freeze(imported(1, exclude), force=cheats).hand_in("a/pilot", 1)


def stamped(**outcome):
    """An open stage, whose lock has a token that the authority's root gave this outcome."""
    authority = 'timestamp = { url = "https://tsa.example.org/", root = "root.pem" }\n'
    study = Study().freeze(authority + RUN, files={"root.pem": "A root."})
    study.save({TOKEN: encode(Timestamp(format=kinds.TIMESTAMP.format, of=LOCK, token=""))}).open("a/pilot")
    study.outside["tokens"] = {"a": Tokens("A root", **outcome)}
    return study


@case("tokens_are_valid", "false-timestamp")
def forging_a_token(cheats):
    return stamped(refuted={TOKEN: "no signature"}) if cheats else stamped(proven={TOKEN: datetime.now(UTC)})


@case("tokens_are_valid", "no-timestamp")
def having_no_token(cheats):
    return stamped(proven={} if cheats else {TOKEN: datetime.now(UTC)})


@case("tokens_are_valid", "late-timestamp")
def stamping_the_lock_late(cheats):
    return stamped(proven={TOKEN: datetime.now(UTC) + timedelta(minutes=60 if cheats else 1)})


# Order


@case("stages_wait_their_turn", "out-of-order")
def confirming(cheats):
    return (failed() if cheats else passed()).judge("a/confirm", force=cheats)


@case("protocols_wait_for_their_permit", "not-permitted")
def freezing_the_follow_up(cheats):
    study = Study().freeze(imported(1, PERMITS)).hand_in("a/pilot", 1, accuracy=0.5 if cheats else 0.9)
    return study.freeze(imported(21), "b", force=cheats)


@case("withdrawals_are_final", "after-withdrawal")
def judging_and_withdrawing(cheats):
    return Study().freeze().withdraw("a").judge("a/pilot", force=True) if cheats else passed().withdraw("a")


@case("history_shows_the_order", "order-unproven")
def one_commit_for_the_freeze_and_the_results(cheats):
    return passed().without_history() if cheats else Study().freeze().without_history().judge("a/pilot")


# Freshness


@case("successors_stay_in_their_pool", "pool")
def calling_a_retry_unrelated(cheats):
    lineage = SUCCESSOR if cheats else ""
    return failed().freeze(f'pool = "vision"\n{lineage}{imported(21)}', "b", force=cheats)


@case("units_are_untouched", "touched")
def trying_again(cheats):
    first = 2 if cheats else 3
    return failed().freeze(imported(first), "b", force=cheats).hand_in("b/pilot", first, force=cheats)


@case("units_are_untouched", "second-look")
def judging_rehearsed_levels(cheats):
    study = Study().rehearse("a/pilot", [3 if cheats else 4])
    return study.freeze(imported(1, SECOND_LOOK)).hand_in("a/pilot", 1)


@case("units_are_untouched", "other-pool")
def moving_to_another_pool(cheats):
    first = 2 if cheats else 3
    return failed().freeze('pool = "vision"\n' + imported(first), "b").hand_in("b/pilot", first)


@case("rehearsals_keep_off_open_stages", "touched")
def rehearsing_the_units_of_a_stage(cheats):
    return (Study().freeze().open("a/pilot") if cheats else passed()).rehearse("a/pilot", [1])


@case("records_come_after_the_opening", "early-records")
def writing_rules_for_results_that_exist(cheats):
    study = Study().save(results(1 if cheats else 11))
    return study.freeze(imported(1), force=cheats).hand_in("a/pilot", 1, force=cheats)


@case("records_come_after_the_opening", "early-records")
def making_the_confirmation_before_the_pilot_has_passed(cheats):
    study = Study().freeze(imported(1) + second_stage(11, AFTER_PILOT)).put(results(11) if cheats else {})
    return study.hand_in("a/pilot", 1).hand_in("a/confirm", 11, force=cheats)


WITH_A_BASELINE = """\
title = "Against a baseline"
[stages.pilot]
records = [
  { path = "base/{seed}.json", set = { arm = "base" }, known = true },
  { path = "out/1.csv", set = { arm = "ours" } },
]
factors = { arm = ["base", "ours"], seed = "1..3" }
unit = "seed"
checks = { better = 'lower(acc[arm == "ours"] - acc[arm == "base"]) > 0' }
"""


@case("known_sources_are_bound", "binding-added")
def filling_up_a_known_baseline(cheats):
    baseline = {f"base/{seed}.json": '{"acc": 0.1}' for seed in (1, 2, 3)}
    at_the_freeze = dict(list(baseline.items())[: 2 if cheats else 3])
    return Study().freeze(WITH_A_BASELINE, files=at_the_freeze).save(baseline).hand_in("a/pilot", 1, force=cheats)


@case("old_lookups_are_disclosed", "retrospective")
def bringing_old_results_in_by_a_lookup(cheats):
    protocol = imported(1, 'lookup = [{ path = "old.csv", on = "seed" }]\n')
    old = "seed,acc\n1,0.9\n2,0.91\n3,0.92\n" if cheats else "seed,age\n1,20\n2,21\n3,22\n"
    study = Study().save({"old.csv": old}).save({"old.csv": "seed\n"}).freeze(protocol)
    new = {"out/1.csv": "seed\n1\n2\n3\n"} if cheats else results(1)
    return study.save({"old.csv": old, **new}).check("a/pilot")


@case("records_were_not_replaced", "retried")
def replacing_committed_results(cheats):
    return Study().freeze(imported(1)).save(results(1, 0.5 if cheats else 0.9)).hand_in("a/pilot", 1)


@case("records_were_not_replaced", "source-changed")
def editing_results_after_the_verdict(cheats):
    study = Study().freeze(imported(1)).hand_in("a/pilot", 1)
    return study.save(results(1, 0.99)) if cheats else study.edit("out/1.csv", "\n", "\r\n").save()


# Verdicts


@case("decisions_follow_from_the_evidence", "verdict-mismatch")
def editing_a_gate(cheats):
    return failed().forge(GATE, lambda gate: gate.update({"verdict": "pass"} if cheats else {"reasons": ["Reworded."]}))


@case("complete_records_get_a_verdict", "unjudged")
def leaving_records_unjudged(cheats):
    return Study().freeze().run("a/pilot", runs=[0, 1] if cheats else [0])


@case("origins_are_disclosed", "retried")
def crashing_a_run(cheats):
    study = Study().freeze()
    return (study.crash("a/pilot") if cheats else study).judge("a/pilot")


@case("reruns_agree", "rerun-mismatch")
def running_again(cheats):
    study = passed()
    study.outside["reruns"] = {ref_of("a/pilot"): Rerun(1e-9, 1, ["acc is 0.5"] if cheats else [])}
    return study


@case("stages_of_a_draft_keep_apart", "touched")
def renaming_the_unit_of_a_later_stage(cheats):
    later = (
        runs("1..2" if cheats else "3..4", AFTER_PILOT, unit="trial").partition("\n\n")[2].replace(".pilot", ".next")
    )
    study = Study().freeze(runs("1..2") + later, force=True)
    study.outside["evidence"] = Study().facts().evidence.adding(study.facts().evidence.store.get_all(kinds.LOCK))
    return study if cheats else Study().freeze(runs("1..2") + later)


@case("values_are_new", "second-look")
def relabelling_old_values(cheats):
    study = Study().freeze(five(1)).save(values(1)).check("a/pilot")
    return study.freeze(five(11), "b").save(values(11, 0 if cheats else 0.001)).check("b/pilot")


@case("attempts_are_accounted_for", "abandoned")
def leaving_a_rival_open(cheats):
    study = Study().freeze(imported(1, move(0, 1))).freeze(imported(11, move(0, 1)), "b").hand_in("b/pilot", 11)
    return study if cheats else study.withdraw("a")


@case("imported_records_had_the_frozen_code", "code-changed")
def tuning_a_bound_file_for_imported_records(cheats):
    study = Study().freeze('bind = ["model.py"]\n' + imported(1), files={"model.py": "B = 0\n"})
    study.save({"model.py": "B = 1\n" if cheats else "B = 0\r\n"}).save({"model.py": "B = 0\n"})
    return study.hand_in("a/pilot", 1)


@case("every_version_can_be_read", "unread")
def keeping_a_replaced_result_in_lfs(cheats):
    (judged,) = results(1).values()
    pointer = pointer_to(b"seed,acc\n1,0.1\n" if cheats else judged.encode())
    return Study().freeze(imported(1)).save({"out/1.csv": pointer}).hand_in("a/pilot", 1)


# Witnesses


@case("statements_are_signed", "false-statement")
def copying_a_signature(cheats):
    study = Study().freeze(DRAWN).witness().judge("a/pilot").witness()
    first, second = study.facts().evidence.store.all_paths(kinds.STATEMENT)
    signatures = study.load(second if cheats else first)["signatures"]
    return study.save(
        {kinds.STATEMENT.path("a", name="copy"): json.dumps(study.load(first) | {"signatures": signatures})}
    )


@case("signed_evidence_is_here", "evidence-vanished")
def squashing_a_signed_failure(cheats):
    study = failed().witness()
    return (study.remove("gates/a/pilot") if cheats else study).without_history()


@case("drawn_levels_are_the_witnesses", "false-draw")
def opening_before_the_draw(cheats):
    study = Study().freeze(DRAWN).judge("a/pilot")
    return (study if cheats else study.witness()).open("a/confirm", force=True)


@case("amendments_keep_their_witness", "not-continuable")
def amending_the_witness_away(cheats):
    study = Study().freeze(WITNESS + imported(1)).withdraw("a")
    successor = SUCCESSOR + imported(1, 'continues = "a/pilot"\n')
    return study.freeze(successor if cheats else WITNESS + successor, "b", force=True)


@case("pools_have_enough_levels", "touched")
def drawing_from_a_pool_that_is_used_up(cheats):
    text = DRAWN.replace("draw = 3", 'draw = 3, from = "1..4"' if cheats else 'draw = 3, from = "1..5"')
    study = Study().freeze(text, force=True)
    store = study.facts().evidence.store
    study.outside["evidence"] = Study().facts().evidence.adding(store.get_all(kinds.LOCK) | store.get_all(kinds.CODE))
    return study


@case("records_are_in_no_older_file", "retrospective")
def reordering_an_old_result(cheats):
    (table,) = values(1, 0 if cheats else 0.001).values()
    header, *rows = table.splitlines(keepends=True)
    old_commit = (study := Study().save({"README.md": ""})).repository.head
    results = study.freeze(five(1)).save(values(1)).check("a/pilot").facts().results[ref_of("a/pilot")]
    ((source, (file,)),) = results.present
    older = ResultFile(source, file._replace(data="".join([header, *rows[::-1]]).encode()), [old_commit], "old.csv")
    study.outside["results"] = {ref_of("a/pilot"): results._replace(lookalikes=[(ResultFile(source, file), older)])}
    return study


# Amendments


@case("stages_may_be_continued", "not-continuable")
def continuing_a_failure(cheats):
    study = Study().freeze(runs("1..2"))
    study = study.judge("a/pilot", accuracy=0.5) if cheats else study.run("a/pilot", 0.5, runs=[0]).withdraw("a")
    return study.freeze(SUCCESSOR + runs("1..2", 'continues = "a/pilot"\n'), "b", force=True)


@case("amendments_are_disclosed", "second-look")
def lowering_a_threshold_halfway(cheats):
    study = Study().freeze(runs("1..2")).run("a/pilot", runs=[0]).withdraw("a")
    text = SUCCESSOR + runs("1..2", 'continues = "a/pilot"\n')
    return study.freeze(text.replace(">= 0.7", ">= 0.1" if cheats else ">= 0.7"), "b")


@case("imported_records_are_taken_over", "retried")
def leaving_bad_results_at_the_old_path(cheats):
    study = Study().freeze(imported(1)).save({"out/1.csv": f"seed,acc\n1,{0.5 if cheats else 0.9}\n"}).withdraw("a")
    study.freeze(SUCCESSOR + imported(1, 'continues = "a/pilot"\n').replace("1.csv", "new.csv"), "b")
    return study.save({"out/new.csv": "seed,acc\n1,0.9\n2,0.91\n3,0.92\n"}).check("b/pilot")


def codes_found(rule_name, study):
    (rule,) = (rule for rule in RULES if rule.__name__ == rule_name)
    return {finding.code for finding in rule(study.facts()) if not isinstance(finding, Gap)}


@pytest.mark.parametrize("build", CASES)
def test_a_rule_finds_its_case(build):
    rule, code = CASES[build]
    assert code in codes_found(rule, build(cheats=True))


@pytest.mark.parametrize("build", CASES)
def test_a_rule_leaves_the_honest_neighbour_alone(build):
    rule, _ = CASES[build]
    study = build(cheats=False)
    assert codes_found(rule, study) == set()
    assert study.accused() == set()


def test_every_rule_has_a_case():
    assert {rule.__name__ for rule in RULES} == {rule for rule, _ in CASES.values()}
