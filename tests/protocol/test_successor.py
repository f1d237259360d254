"""The draft that `gate amend` writes, and the thresholds that are said to be easier."""

import tomllib

import pytest

from prereg_gate.language.revisions import CURRENT, REVISIONS
from prereg_gate.protocol.differences import differences, settings_that_bear_on
from prereg_gate.protocol.load import load
from prereg_gate.protocol.successor import successor_text
from prereg_gate.protocol.thresholds import eased

TEXT = """\
# About the study.
title = "Two stages"  # its title
used = { trial = "0..3", seed = [0] }
derived.early = "score[trial == 5]"
derived.gain = "score - 1"

# About the pilot.
[stages.pilot]
records = "pilot.csv"
factors = { trial = "5..6" }
unit = "trial"

[stages.pilot.checks]
floor = "early > 0"

# About the main stage.
[stages.main]
after = "pilot"  # in its turn
records = "main.csv"
factors = { seed = "1..3" }
unit = "seed"

# Its checks.
[stages.main.checks]
bound = "lower(gain) > 0"
"""
DOTTED = """\
# In pieces.
title = "Two stages"
stages.pilot.records = "pilot.csv"
stages.main.records = "main.csv"
stages.pilot.factors.trial = "5..6"
stages.main.factors.seed = "1..3"
stages.pilot.unit = "trial"
stages.main.unit = "seed"
stages.main.after = ["pilot"]
stages.pilot.checks.a = "mean(x) > 0"
stages.main.checks.a = "mean(x) > 0"
"""
SCATTERED = (
    TEXT.replace('[stages.pilot.checks]\nfloor = "early > 0"\n', "") + '[stages.pilot.checks]\nfloor = "early > 0"'
)


def loaded(text, name="p", others=(), revision=CURRENT):
    return load(name, text, {}.get, {other.id: other for other in others}.get, revision=revision)


def test_the_draft_keeps_the_comments_of_what_stays():
    draft = successor_text(loaded(TEXT), TEXT, 'A "slip".', ["pilot"], ["main"])
    assert tomllib.loads(draft)["supersedes"] == {"protocol": "p", "reason": 'A "slip".'}
    for kept in ("# About the study.\ntitle", "# About the main stage.\n[stages.main]", '"p/pilot"  # in its turn'):
        assert kept in draft
    assert "# Its checks.\n[stages.main.checks]" in draft and "About the pilot" not in draft


@pytest.mark.parametrize("text", [TEXT, DOTTED, SCATTERED], ids=["tables", "dotted", "scattered"])
@pytest.mark.parametrize("revision", REVISIONS.values(), ids=str)
def test_an_untouched_draft_differs_in_nothing(text, revision):
    old = loaded(text, revision=revision)
    draft = successor_text(old, text, "Why.", ["pilot"], ["main"])
    new = loaded(draft, "q", [old])
    assert list(new.stages) == ["main"] and draft.startswith(text.partition("\n")[0])
    assert new.stages["main"].continued is old.stages["main"]
    old_settings, new_settings = (settings_that_bear_on(each, each.stages["main"], "pq") for each in (old, new))
    assert differences(old_settings, new_settings) == []


def test_a_second_amendment_names_the_first():
    old = loaded(TEXT)
    middle = loaded(successor_text(old, TEXT, "One.", ["pilot"], ["main"]), "q", [old])
    stage = tomllib.loads(successor_text(middle, middle.text, "Two.", [], ["main"]))["stages"]["main"]
    assert (stage["continues"], stage["after"]) == ("q/main", "p/pilot")


def test_an_edit_of_a_finished_stage_is_kept_as_a_comment():
    draft = successor_text(loaded(TEXT), TEXT.replace("early > 0", "early > -7"), "Why.", ["pilot"], [])
    assert '# floor = "early > -7"' in draft and list(tomllib.loads(draft)["stages"]) == ["main"]


def stage_with(keys):
    text = f'title = "t"\n[stages.s]\nrecords = "r.csv"\nfactors.seed = "1..9"\nunit = "seed"\n{keys}'
    return loaded(text).stages["s"]


@pytest.mark.parametrize(
    ("hard", "easy", "said"),
    [
        ("mean(x) >= 0.8", "0.3 <= mean( x )", "`mean(x) >= 0.8` became `mean( x ) >= 0.3`"),
        ("mean(x) > 1", "mean(x) >= 1", "`mean(x) > 1` became `mean(x) >= 1`"),
        ("upper(x) < 0.01", "upper(x) < 0.05", "`upper(x) < 0.01` became `upper(x) < 0.05`"),
        ("0 < mean(x) < 1", "0 < mean(x) < 2", "`mean(x) < 1` became `mean(x) < 2`"),
        ("not any(x > 1)", "not any(x > 2)", "`x > 1` became `x > 2`"),
        ("count(x > 0.8) >= 3", "count(x > 0.5) >= 3", "`x > 0.8` became `x > 0.5`"),
        ("count(x > 1) <= 3", "count(x > 2) <= 3", "`x > 1` became `x > 2`"),
        ("mean(x) > 2 or mean(y) > 2", "mean(x) > 2 or mean(y) > 1", "`mean(y) > 2` became `mean(y) > 1`"),
    ],
)
def test_a_threshold_is_easier_in_one_direction_only(hard, easy, said):
    old, new = (stage_with(f'checks.a = "{rule}"') for rule in (hard, easy))
    assert (eased(old, new), eased(new, old), eased(old, old)) == ([f"checks.a: {said}"], [], [])


def test_other_ways_to_get_easier():
    old = stage_with('parameters.floor = 5\nchecks = { a = "mean(x) > floor", b = "every(finite(y))" }')
    more = 'confidence = 0.8\nexclude = { when = "z > 1", at_most = 2 }'
    new = stage_with(f'parameters.floor = 4\nchecks.renamed = "mean(x) > floor"\n{more}')
    assert eased(old, new) == [
        "checks.renamed: `mean(x) > 5` became `mean(x) > 4`",
        "checks.b: `every(finite(y))` was dropped",
        "confidence: 0.95 became 0.8",
        "exclude.at_most: 0 became 2",
    ]
