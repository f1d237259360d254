"""Runs each recipe of the cookbook on simulated records, and loads the stages that the reference pages show."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import tool_files
from builder import PROJECT
from rules import load_text, normal, rows_of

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
