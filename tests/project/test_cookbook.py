"""Runs each recipe of the cookbook on simulated records, and loads the stages that the reference pages show."""

import json
import os
import re
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tool_files
from builder import PROJECT
from rules import load_text, normal, rows_of
from scipy import stats

from prereg_gate import evaluate
from prereg_gate.protocol import lint
from prereg_gate.protocol.admission import admission_faults


def page(name):
    return (PROJECT / f"docs/{name}.md").read_text()


def protocol_in(text):
    return 'title = "Simulated"\n' + re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1]


RECIPES = {part.partition("\n")[0]: protocol_in(part) for part in page("cookbook").split("\n## ")[1:]}


def scores(*gains, noise=0.005):
    """By data set, arm and seed."""
    each = 0.7 + 0.1 * normal(10) + noise * normal(len(gains), 2, 10, seed=1) + np.outer(gains, [0, 1])[..., None]
    return {"score": each if len(gains) > 1 else each[0]}


ONE_STAGE = {
    "Paired comparison": [(scores(0.02), "pass"), (scores(0), "fail")],
    "Non-inferiority": [(scores(-0.01), "pass"), (scores(-0.05), "fail"), (scores(0, noise=0.3), "inconclusive")],
    "Equivalence": [(scores(0), "pass"), (scores(0.03), "fail"), (scores(-0.03), "fail")],
    "k of n data sets": [(scores(0.1, 0.1, -0.1, 0.1), "pass"), (scores(0.1, -0.1, -0.1, 0.1), "fail")],
    "A rate near zero": [({"crashed": np.arange(500) < 1}, "pass"), ({"crashed": np.arange(500) < 2}, "fail")],
    "Holm": [(scores(0, 0, 0.1, 0), "pass"), (scores(0, 0, 0, 0), "fail")],
}


def judged(protocol, stage, earlier=None, **metrics):
    return evaluate(protocol, stage, rows_of(protocol.stage(stage).layout.levels, **metrics), earlier)


def test_every_recipe_is_run_and_none_draws_a_warning():
    assert set(RECIPES) == {
        *ONE_STAGE,
        "Reaction times",
        "Two groups",
        "Items in passages",
        "A covariate",
        "A mixed model",
        "A training script as it is",
        "Choose, then confirm",
        "Calibrate, then sweep",
    }
    for protocol in map(load_text, RECIPES.values()):
        assert not [*admission_faults(protocol), *lint.warnings(protocol)]


@pytest.mark.parametrize("name", ONE_STAGE)
def test_a_recipe_tells_its_cases_apart(name):
    for metrics, verdict in ONE_STAGE[name]:
        assert judged(load_text(RECIPES[name]), "main", **metrics).verdict == verdict


def test_a_rate_under_one_percent_takes_299_trials():
    shorter = (load_text(RECIPES["A rate near zero"].replace("500", str(n))) for n in (298, 299))
    assert [bool(list(lint.impossible(each))) for each in shorter] == [True, False]


def test_choose_then_confirm():
    protocol = load_text(RECIPES["Choose, then confirm"])
    earlier = {"choose": judged(protocol, "choose", score=[[0.6] * 3, [0.7] * 3, [1, 1, 0.4]])}
    verdicts = [judged(protocol, "confirm", earlier, score=0.8, lr=lr).verdict for lr in (0.03, 0.1)]
    assert verdicts == ["pass", "inconclusive"]


def test_calibrate_then_sweep():
    protocol = load_text(RECIPES["Calibrate, then sweep"])
    earlier = {"calibration": judged(protocol, "calibration", drift=[[0.1, 0.3] * 5, [0.3, 0.5] * 5])}
    result = judged(protocol, "sweep", earlier, drift=[0, 0.25, 0.5])
    assert (result.verdict, result.capacity.values["boundary"]) == ("pass", {"all": {"indoor": 0.5, "outdoor": 1}})


def tool_recipes():
    """Returns each tool's protocol. One that has no stage of its own continues the first on the page."""
    opening, *sections = page("tools").split("\n### ")
    recipes = {}
    for section in sections:
        recipe = protocol_in(section)
        if "[stages." not in recipe:
            recipe = protocol_in(opening) + recipe.partition("\n")[2]
        recipes[section.partition("\n")[0]] = recipe
    return recipes


def test_every_tool_has_files_and_no_recipe_draws_a_warning():
    assert list(tool_recipes()) == list(tool_files.BY_TOOL)
    for protocol in map(load_text, tool_recipes().values()):
        assert not [*admission_faults(protocol), *lint.warnings(protocol)]


@pytest.mark.parametrize("tool", tool_files.BY_TOOL)
def test_the_files_of_other_tools(lab, tool):
    gate = lab.freeze(tool_recipes()[tool]).put(tool_files.BY_TOOL[tool]()).gate("check", "main")
    (check,) = gate["checks"].values()
    assert check["statistics"][0]["estimate"] == pytest.approx(0.25)


@pytest.mark.parametrize("name", ["language", "capacity"])
def test_the_stage_on_a_reference_page_is_valid(name):
    assert not admission_faults(load_text(protocol_in(page(name))))


def test_the_capacity_example_fails_when_nothing_arrives():
    protocol = load_text(protocol_in(page("capacity")))
    result = judged(protocol, "load", arrived=[1, 0, 0, 0], minutes=[10, 1, 1, 1], log_complete=True)
    assert (result.verdict, result.checks["city"].observed) == ("fail", 0)


SCRIPT = """\
import json, os, pathlib, sys, model
given = dict(word.split("=") for word in sys.argv[1:])
folder = pathlib.Path(given["hydra.run.dir"])
folder.mkdir(parents=True)
pathlib.Path(__file__).with_name(folder.name + ".ckpt").write_text("simulated")
score = float(open("data/base").read()) + (given["arm"] == "new") * model.GAIN * float(given["lr"])
(folder / "metrics.json").write_text(json.dumps({"score": score}))
"""


def test_a_training_script_as_it_is(lab, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "editable.pth").write_text(f"{lab / 'src'}\n")
    files = {"scripts/train.py": SCRIPT, "src/model.py": "GAIN = 2", "data/base": "0.5"}
    lab.freeze(RECIPES["A training script as it is"], files=files | {".gitignore": "data/\noutputs/\n*.ckpt\n"})
    gate = lab.put({"src/model.py": "GAIN = 9"}).judge("main", PATH=f"{tmp_path / 'env/bin'}:{os.environ['PATH']}")
    assert gate["checks"]["better"]["statistics"][0]["estimate"] == pytest.approx(0.06)
    assert len([*lab.path.glob("scripts/*.ckpt"), *lab.path.glob("outputs/*/metrics.json")]) == 12


def simulated_trials(cost):
    rng = np.random.default_rng(0)
    rows = []
    for person in range(20):
        speed = rng.normal(500, 50)
        own_cost = rng.normal(cost, 25)
        for trial in range(rng.integers(34, 41)):
            cue = ["valid", "invalid"][trial % 2]
            rt = rng.normal(speed + own_cost * (cue == "invalid"), 50) if rng.random() > 0.02 else np.nan
            rows.append({"person": f"p{person}", "cue": cue, "trial": trial, "rt": rt, "correct": rng.random() > 0.05})
    return pd.DataFrame(rows)


def simulated_people(effect, count):
    age = 40 + 10 * normal(count, seed=2)
    is_treated = normal(count, seed=3) > 0
    score = effect * is_treated + 0.2 * age + normal(count, seed=4)
    return pd.DataFrame(
        {"person": range(count), "group": np.where(is_treated, "treated", "control"), "age": age, "score": score}
    )


def t_bound(values):
    return stats.ttest_1samp(values, 0, alternative="greater").confidence_interval().low


@pytest.mark.parametrize(("cost", "verdict"), [(40, "pass"), (-5, "fail")])
def test_reaction_times_with_trimming(cost, verdict):
    table = simulated_trials(cost)
    timed = table[table.correct & (table.rt > 150) & (table.rt < 2000)]
    cells = timed.groupby(["person", "cue"]).rt
    kept = timed[(timed.rt - cells.transform("mean")).abs() < 2.5 * cells.transform("std")]
    means = kept.groupby(["person", "cue"]).rt.mean().unstack()
    result = evaluate(load_text(RECIPES["Reaction times"]), "main", table)
    assert (result.verdict, result.without_exclusions, result.rows.judged) == (verdict, verdict, len(kept))
    assert result.checks["slower"].observed == pytest.approx(t_bound(means.invalid - means.valid))


@pytest.mark.parametrize(("effect", "verdict", "outcome"), [(3, "pass", "helps"), (-3, "fail", "harms")])
def test_two_groups_with_replacement(effect, verdict, outcome):
    table = simulated_people(effect, 50).assign(started=range(50), attentive=np.arange(50) % 15 > 0)
    first = table[table.attentive].head(40).groupby("group").score
    welch = stats.ttest_ind(
        first.get_group("treated"), first.get_group("control"), equal_var=False, alternative="greater"
    )
    result = evaluate(load_text(RECIPES["Two groups"]), "main", table[::-1])
    assert (result.verdict, result.outcome, result.excluded) == (verdict, outcome, [0, 15, 30])
    assert result.checks["helps"].observed == pytest.approx(welch.confidence_interval().low)


def test_items_in_passages():
    rng = np.random.default_rng(0)
    items = [(passage, f"{passage}-{number}") for passage in range(60) for number in range(rng.integers(1, 16))]
    rates = {"base": 0.6, "new": 0.8}
    rows = [(*item, model, rng.random() < rate) for item in items for model, rate in rates.items()]
    table = pd.DataFrame(rows, columns=["passage", "item", "model", "correct"])
    means = table.groupby(["passage", "model"]).correct.mean().unstack()
    result = evaluate(load_text(RECIPES["Items in passages"]), "main", table)
    assert (result.verdict, result.records) == ("pass", len(table))
    assert result.checks["better"].observed == pytest.approx(t_bound(means.new - means.base))


def with_its_script(recipe, table, tmp_path, monkeypatch):
    """Evaluates a recipe, and runs the script that the page shows in this process."""
    script = re.search(rf"## {recipe}\n.*?```python\n(.*?)```", page("cookbook"), re.DOTALL)[1]
    (tmp_path / "fit.py").write_text(script)
    monkeypatch.setenv("GATE_INPUT", str(tmp_path / "input.json"))
    monkeypatch.setenv("GATE_OUTPUT", str(tmp_path / "output.json"))

    def analysis(request):
        (tmp_path / "input.json").write_text(json.dumps(request))
        runpy.run_path(str(tmp_path / "fit.py"))
        return json.loads((tmp_path / "output.json").read_text())

    return evaluate(load_text(RECIPES[recipe]), "main", table, analysis=analysis)


def test_a_covariate(tmp_path, monkeypatch):
    import statsmodels.api as sm

    table = simulated_people(1.5, 40)
    fit = sm.OLS(table.score.to_numpy(), np.column_stack([np.ones(40), table.group == "treated", table.age])).fit()
    result = with_its_script("A covariate", table, tmp_path, monkeypatch)
    assert result.verdict == "pass"
    assert result.analysis == pytest.approx({"effect": fit.params[1], "lower": fit.conf_int(0.1)[1, 0]})


def test_a_mixed_model(tmp_path, monkeypatch):
    import statsmodels.api as sm

    table = simulated_trials(40)
    known = table.dropna()
    terms = np.column_stack([np.ones(len(known)), known.cue == "invalid"])
    fit = sm.MixedLM(known.rt.to_numpy(), terms, known.person.to_numpy(), exog_re=terms).fit(method="powell")
    result = with_its_script("A mixed model", table, tmp_path, monkeypatch)
    assert result.verdict == "pass"
    assert result.checks["slower"].observed == pytest.approx(fit.conf_int(0.1)[1, 0], rel=1e-3)
