"""Draws and statements: what is drawn, what cannot change it, and what a demand for a witness accepts."""

import base64
import json
from collections import Counter

import numpy as np
import pytest
from builder import IMPORTED, RUN
from memory import DRAWN, KEY, OTHER_KEY, WITNESS, Study, ref_of, refusal
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
from texts import SUCCESSOR, again, imported, move, runs

from prereg_gate.errors import ProtocolError
from prereg_gate.evidence import kinds
from prereg_gate.evidence.drawing import shuffled
from prereg_gate.verifier.status import status_of

ONE = WITNESS + IMPORTED.replace('"1..3"', "{ draw = 3 }") + move(0, 1)
"""One imported stage, which is drawn at once."""
PINNED = 426953
"""The first number of one stream, worked out with `hmac` from RFC 5869. A release that moved it would draw again."""


def with_pool(pool):
    return DRAWN.replace("draw = 3", f"draw = 3, from = {pool}")


def due(text=DRAWN):
    return Study().freeze(text).judge("a/pilot")


def confirmed(text=DRAWN):
    return due(text).witness().judge("a/confirm").witness()


def statements(study):
    return study.facts().evidence.store.all_paths(kinds.STATEMENT)


def eligible(study, stage="a/confirm"):
    return study.facts().evidence.stages[ref_of(stage)].draw.drawn.eligible["seed"]


def hand_in(study, stage, accuracy=0.9):
    rows = "".join(f"{seed},{accuracy + place / 100}\n" for place, seed in enumerate(study.levels(stage)))
    return study.save({"out/pilot.csv": "seed,acc\n" + rows}).check(stage)


def test_the_status_says_whose_turn_it_is():
    study = Study().freeze(DRAWN)
    turns = []
    for step in (lambda: study.judge("a/pilot"), study.witness, lambda: study.judge("a/confirm"), study.witness, list):
        turns.append(status_of(study.state(), {}, {}).turn)
        step()
    assert turns == ["researcher", "witness", "researcher", "witness", "reviewer"]


def test_nothing_is_drawn_before_its_turn_or_by_another_key():
    study = Study().freeze(DRAWN).witness().judge("a/pilot").witness(OTHER_KEY)
    assert refusal(study.open, "a/confirm") == (4, "not-drawn")
    assert len(statements(study.witness(OTHER_KEY))) == 2
    assert len(statements(study.witness().witness())) == 3


def test_the_draw_follows_from_the_key_and_the_lock_alone():
    study = due()
    levels = study.clone().witness().levels("a/confirm")
    assert due("# Another lock.\n" + DRAWN).witness().levels("a/confirm") != levels
    # To touch a level that one has seen drawn does not draw another.
    study.rehearse("a/pilot", levels[:1]).witness().judge("a/confirm")
    assert study.levels("a/confirm") == levels and study.accused() == set()
    assert "second-look" in study.disclosed("a/confirm")


def test_the_randomness_is_pinned_and_the_shuffle_uniform():
    assert KEY.randomness("lock", "stage", "seed")(10**6) == PINNED
    assert OTHER_KEY.randomness("lock", "stage", "seed")(10**6) != PINNED
    random_below = KEY.randomness("uniform")
    mask = np.array([True, False, True, True])
    orders = Counter(tuple(shuffled(range(4), mask, random_below)) for _ in range(1200))
    assert len(orders) == 6 and all(160 < count < 240 for count in orders.values())


def test_the_draw_leaves_out_all_that_the_lock_knew():
    # 1 and 2 are the pilot's. 5 and 6 would have its seeds, 101 and 102. 3 is in `used`, and 4 was rehearsed.
    text = "used = { seed = [3] }\n" + with_pool('"1..10"').replace("200 + seed", "seed + 96")
    study = Study().rehearse("a/pilot", [4]).freeze(text).judge("a/pilot").witness()
    # The pilot's formula gives the used level the seed 103, which 7 would have.
    assert study.levels("a/confirm") == [8, 9, 10] and eligible(study) == 3


def test_two_drawn_stages_keep_apart():
    text = with_pool('"1..5"').replace('"1..2"', '{ draw = 2, from = "1..5" }')
    study = Study().freeze(text).witness().judge("a/pilot").witness().judge("a/confirm")
    assert sorted(study.levels("a/pilot") + study.levels("a/confirm")) == [1, 2, 3, 4, 5]
    assert "second-look" not in study.disclosed()


def test_a_pool_that_is_used_up_is_refused_in_the_draft():
    assert refusal(Study().freeze, with_pool('"1..4"')) == (3, "touched")


def test_a_draw_is_a_try_even_if_nothing_is_run():
    study = Study().freeze(ONE).witness()
    first = study.levels("a/pilot")
    study.withdraw("a").freeze(SUCCESSOR + ONE, "b").witness()
    hand_in(study, "b/pilot").witness()
    assert study.audit().transitions[0].tries == 2 and eligible(study, "b/pilot") == 10**6 - len(first)
    assert study.unmet(milestone=1, key=KEY) == []
    assert study.unmet(milestone=1, key=KEY, tries=1) == ["milestone 1 took 2 tries, more than 1"]


def test_a_stage_that_was_never_drawn_is_no_try():
    study = Study().freeze(ONE).withdraw("a").freeze(imported(1, move(0, 1)), "b").hand_in("b/pilot", 1)
    assert study.audit().transitions[0].tries == 1


def test_records_that_are_judged_again_keep_their_drawn_levels():
    study = hand_in(Study().freeze(ONE).witness(), "a/pilot")
    study.freeze(again("a/pilot").replace('"1..2"', "{ draw = 3 }"), "b")
    assert study.levels("b/pilot") == study.levels("a/pilot")


RUN_ONCE = WITNESS + runs("1..3", move(0, 1)).replace('"1..3"', "{ draw = 3 }").replace("lower(", "min(")
CONTINUING = SUCCESSOR + RUN_ONCE + 'continues = "a/pilot"\n'


def drawn_and_withdrawn():
    return Study().freeze(RUN_ONCE).witness().withdraw("a")


def test_an_amendment_keeps_the_draw_and_the_try():
    study = drawn_and_withdrawn().freeze(CONTINUING, "b").witness().judge("b/pilot").witness()
    assert study.levels("b/pilot") == study.levels("a/pilot")
    assert study.unmet(milestone=1, key=KEY, tries=1) == []


def test_a_rule_that_was_amended_after_the_draw_is_a_second_look():
    study = drawn_and_withdrawn().freeze(CONTINUING.replace("0.7", "0.6"), "b").judge("b/pilot")
    assert {"amended", "second-look"} <= study.disclosed("b/pilot")


def test_an_amendment_sheds_neither_the_witness_nor_the_draw():
    study = drawn_and_withdrawn()
    for witness in ("", f'witness = "{OTHER_KEY.public.text}"\n'):
        assert refusal(study.clone().freeze, CONTINUING.replace(WITNESS, witness), "b") == (3, "not-continuable")
    for levels in ("{ draw = 4 }", '{ draw = 3, from = "0..200000" }', str([*study.levels("a/pilot"), 10**6])):
        with pytest.raises(ProtocolError, match="draw"):
            study.clone().freeze(CONTINUING.replace("{ draw = 3 }", levels), "b")


def test_amending_without_the_draw_gets_no_new_one_unseen():
    study = Study().freeze(RUN_ONCE)
    supervisor = study.clone().witness()
    study.withdraw("a").freeze(SUCCESSOR + RUN_ONCE, "b")
    study.repository.commits.update(supervisor.repository.commits)
    study.repository.branches["witnessed"] = supervisor.repository.head
    assert refusal(study.witness) == (3, "evidence-removed")
    study.merge("witnessed").witness().judge("b/pilot").witness()
    assert study.unmet(milestone=1, key=KEY, tries=1) == ["milestone 1 took 2 tries, more than 1"]


def set_levels(levels):
    return lambda statement: statement["predicate"]["draws"][0].update(levels={"seed": levels})


@pytest.mark.parametrize("levels", [[5, 6], [5, 5, 6], [5, 6, 10**6], [5, 6, "7"]])
def test_levels_that_no_draw_could_give(levels):
    study = due().witness(change=set_levels(levels))
    assert study.accused() == {("false-draw", *statements(study))}


def test_a_draw_by_another_key_or_a_second_draw_is_a_violation():
    study = due()
    (drawn,) = study.clone().witness().facts().evidence.store.statements.here[0].predicate.draws
    forged = study.clone().witness(OTHER_KEY, lambda statement: statement["predicate"].update(draws=[dict(drawn)]))
    assert forged.accused() == {("false-draw", *statements(forged))}
    other = study.clone().witness(change=set_levels([5, 6, 7]))
    assert [code for code, *_ in study.witness().pull(other).accused()] == ["false-draw"]


def test_levels_that_were_edited_in_the_statement():
    study = due().witness()
    (path,) = statements(study)

    def edit(envelope):
        statement = json.loads(base64.b64decode(envelope["payload"]))
        set_levels([5, 6, 7])(statement)
        envelope["payload"] = base64.b64encode(json.dumps(statement).encode()).decode()

    assert study.forge(path, edit).accused() == {("false-statement", path)}


def test_a_draw_does_not_carry_over_to_another_lock():
    study = Study().freeze(ONE).witness()
    (path,) = statements(study)
    again_frozen = Study().freeze(ONE.replace("0.7", "0.1")).save({path: study.tree.read(path)})
    assert ("false-draw", path) in again_frozen.accused()


def test_a_draw_on_a_branch_that_is_not_merged():
    study = due()
    study.switch("witness").witness().switch("main")
    assert refusal(study.open, "a/confirm") == (3, "elsewhere")
    assert refusal(study.witness) == (3, "evidence-removed")
    assert study.merge("witness").judge("a/confirm").accused() == set()


def test_owning_up_does_not_make_the_witness_forget():
    study = due().witness()
    study.remove(statements(study)[0]).save().own_up()
    assert study.accused() == set() and refusal(study.witness) == (3, "evidence-removed")


def test_a_signed_failure_that_was_made_again_never_counts():
    frozen = Study().freeze()
    failure = frozen.clone().judge("a/pilot", accuracy=0.5).witness()
    (path,) = statements(failure)
    study = frozen.judge("a/pilot").save({path: failure.tree.read(path)}).own_up()
    assert study.unmet(require=["a/pilot"]) == ["a/pilot has not passed"]


def test_a_demand_needs_each_pass_signed_by_that_key():
    study = due().witness().judge("a/confirm")
    assert study.unmet(milestone=2, key=KEY) == [f"{KEY.public.fingerprint} has not signed the pass of a/confirm"]
    assert study.witness().unmet(milestone=2, key=KEY) == []
    assert study.witness(OTHER_KEY).unmet(milestone=2, key=OTHER_KEY) == ["a/confirm discloses `not-drawn`"]
    assert study.unmet(require=["a/pilot"], key=KEY) == ["a/pilot discloses `not-drawn`"]
    assert "adds to a demand" in study.unmet(key=KEY)[0]
    assert f"who holds {KEY.public.fingerprint}: anyone can make a key" in " ".join(study.audit().not_verified)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (with_pool('"1000..100999"'), None),
        (with_pool('"1000..100998"'), "99,999"),
        ('used = { seed = "1000..1000" }\n' + with_pool('"1000..100999"'), "99,999"),
        (with_pool("[5, 6, 7, 8]"), "a list"),
        (WITNESS + RUN, "listed in the protocol"),
    ],
)
def test_only_a_large_range_meets_the_demand(text, count):
    study = confirmed(text)
    audit = study.audit(milestone=2, key=KEY)
    reasons = [disclosure.message for disclosure in audit.disclosures if disclosure.code == "not-drawn"]
    assert [count in reason for reason in reasons] == ([True] if count else []) and bool(audit.unmet) == bool(count)
    assert study.unmet(milestone=2, key=KEY, allow=["not-drawn"]) == []


def test_securesystemslib_verifies_a_statement():
    study = due().witness()
    envelope = Envelope.from_dict(study.load(statements(study)[0]))
    raw = base64.b64decode(KEY.public.text.split()[1])[-32:]
    key = SSlibKey(KEY.public.fingerprint, "ed25519", "ed25519", {"public": raw.hex()})
    assert list(envelope.verify([key], 1)) == [key.keyid]
    subjects = {subject["name"] for subject in json.loads(envelope.payload)["subject"]}
    assert subjects == study.tree.evidence().keys() - set(statements(study))
