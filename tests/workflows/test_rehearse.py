"""`gate rehearse` and `gate power`, from the command line."""

import pytest
from builder import IMPORTED, RUN
from rules import stage, text_of

PILOT = "seed,acc\n50,0.90\n51,0.92\n52,0.94\n"


def rehearsals(lab):
    return lab.git("ls-files", "gates/*.json").split()


def test_a_rehearsal_gives_no_verdict_feeds_power_and_spends_its_levels(lab):
    lab.draft().put({"README.md": "Unsaved work.\n"})
    assert lab.refusal("power", "confirm", status=4) == "no-pilot"
    found = lab.gate("rehearse", "pilot", "--at", "seed=50..52", HOOK="metrics['spare'] = float('nan')")
    assert (found["verdict"], found["records"], found["checks"]["floor"]["observed"]) == (None, 3, pytest.approx(0.95))
    assert len(rehearsals(lab)) == 1 and lab.git("status", "--short") == "M README.md"
    chance = lab.gate("power", "confirm")
    assert chance["power"] == chance["checks"]["bound"] > 0.99 and "a/pilot" in chance["basis"]
    lab.replace("protocols/a.toml", "lower(acc)", "lower(loss)")
    assert "gate rehearse a/confirm" in lab.text("power", "confirm", status=4)
    assert "seed 52" in lab.draft(RUN.replace("11..13", "52..54")).text("freeze", status=3)


def test_claimed_levels_and_seeds_are_refused_before_anything_runs(lab):
    slip = text_of(s=stage("maen(x) > 0", {"seed": [70]}))
    lab.draft(files={"protocols/b.toml": slip})
    for levels in ("1", "50,012", "111", "70"):  # its own, a later stage's, by seed 211, and a faulty draft's
        assert (
            lab.refusal("rehearse", "a/pilot", "--at", f"seed={levels}", status=3, HOOK="open('ran', 'w')") == "claimed"
        )
    assert not rehearsals(lab) and not (lab / "ran").exists()


def test_a_frozen_stage_keeps_its_claim(frozen):
    assert frozen.refusal("rehearse", "confirm", "--at", "seed=13..14", status=3) == "claimed"


def test_a_rehearsal_that_breaks_still_counts_and_one_unit_is_enough_to_try(lab):
    lab.draft()
    assert lab.refusal("rehearse", "confirm", "--at", "seed=50", status=4, HOOK="raise SystemExit(1)") == "run-failed"
    assert len(rehearsals(lab)) == 1
    text = lab.text("rehearse", "confirm", "--at", "seed=50")
    assert "no verdict" in text and "too few units" in text and len(rehearsals(lab)) == 1


def test_bad_usage(lab):
    lab.draft()
    for options in ([], ["--at", "sead=1"], ["--at", "seed=9..5"], ["--at", "seed=50", "--at", "seed=51"]):
        assert lab.refusal("rehearse", "pilot", *options, status=2) == "usage"
    assert lab.refusal("power", "pilot", "--from", "README.md", "--assume", "acc=1,1", status=2) == "usage"


def test_pilot_files_try_the_reader_and_the_rules(lab):
    lab.draft(IMPORTED).put({"try.csv": PILOT, "wrong.csv": PILOT.replace("acc", "accuracy")})
    assert "--from" in lab.text("rehearse", "pilot", "--at", "seed=50", status=2)
    assert "acc" in lab.text("rehearse", "pilot", "--from", "wrong.csv", status=2) and not rehearsals(lab)
    direct = lab.gate("power", "pilot", "--from", "try.csv")
    assert lab.gate("rehearse", "pilot", "--from", "try.csv")["checks"]["bound"]["unit_means"]["51"] == 0.92
    assert lab.gate("power", "pilot")["power"] == direct["power"] > 0.9
    assert lab.gate("rehearse", "pilot", "--from", "try.csv", "--at", "seed=50,51")["units"] == 2


def test_a_padded_number_in_a_files_name_is_the_level_that_it_spells(lab):
    lab.draft(IMPORTED.replace("out/pilot.csv", "out/seed{seed:03}.json"))
    lab.put({f"try/seed{seed:03}.json": f'{{"acc": 0.{seed}}}' for seed in (3, 8, 9)})
    assert lab.refusal("rehearse", "pilot", "--from", "try", status=3) == "claimed"
    assert lab.refusal("power", "pilot", "--from", "try", status=3) == "claimed"
    lab.gate("rehearse", "pilot", "--from", "try/seed008.json")
    assert lab.load(rehearsals(lab)[0])["levels"] == {"seed": [8]}


def test_a_later_stage_takes_its_values_from_the_earlier_rehearsal(lab):
    keys = {"select": {"among": ["eta"], "best": "mean(acc) + eta"}, "reported": {"by_seed": "acc"}, "records": None}
    check = "every(job.parameters.eta == 2) and mean(acc) > 0"
    later = stage(
        check, {"seed": [5, 6]}, after="pick", records=None, untouched=False, reported={"same": "acc - pick.by_seed"}
    )
    first = stage("min(acc) > 5", {"eta": [1, 2], "seed": [5, 6]}, **keys)
    lab.draft(text_of({"run": ["{python}", "code/train.py"]}, pick=first, later=later))
    assert "gate rehearse a/pick" in lab.text("rehearse", "later", "--at", "seed=50,51", status=4)
    lab.gate("rehearse", "pick", "--at", "seed=50")
    found = lab.gate("rehearse", "later", "--at", "seed=50,51")
    assert found["checks"]["c"]["passed"] and list(found["reported"]["same"]["observed"]) == ["50", "51"]


def test_a_later_stage_is_rehearsed_with_the_best_candidate_of_a_stage_that_failed(lab):
    keys = {"select": {"among": ["eta"], "best": "mean(acc) + eta"}, "records": None}
    first = stage("min(acc) > 5", {"eta": [1, 2], "seed": [5, 6]}, **keys)
    later = stage("every(job.parameters.eta == 2)", {"seed": [7, 8]}, after="pick", records=None)
    lab.freeze(text_of({"run": ["{python}", "code/train.py"]}, pick=first, later=later)).gate("run", "pick")
    assert lab.gate("check", "pick", status=1)["selected"] is None
    assert lab.gate("rehearse", "later", "--at", "seed=50,51")["checks"]["c"]["passed"]


def test_power_from_assumptions_records_nothing(lab):
    text = lab.draft().text("power", "confirm", "--assume", "acc=0.9,0", "--simulations", "200")
    assert "100.0% chance" in text and "200 simulations" in text and not rehearsals(lab)


def test_power_draws_a_trait_of_a_person_once_and_not_for_each_trial(lab):
    text = IMPORTED.replace('seed = "1..3"', 'seed = { count = 20 }, trial = "any"')
    lab.draft(text + 'replicates = ["trial"]\nexclude = { when = "not awake", at_most = 5 }\n')
    rows = [f"q{person},{0.9 + (person * trial % 7) / 100},1\n" for person in range(20) for trial in range(50)]
    lab.put({"pilot.csv": "seed,acc,awake\n" + "".join(rows)})
    assert lab.gate("power", "pilot", "--from", "pilot.csv", "--simulations=200")["power"] > 0.95
