"""A built wheel does the whole job away from the checkout."""

import compileall
import json
import subprocess
import sys
import zipfile

import pytest
from builder import PROJECT, WALKS, Lab, disclosed

REPLAY = """\
import json, os
if "GATE_INPUT" in os.environ:
    job = json.load(open(os.environ["GATE_INPUT"]))
    recorded = json.load(open(os.path.join(os.path.dirname(__file__), "recorded.json")))
    metrics = recorded.get(json.dumps([job["stage"], job["factors"]], sort_keys=True))
    if metrics:
        with open(os.environ["GATE_OUTPUT"], "w") as output:
            json.dump(metrics, output)
        os._exit(0)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Variables under which `gate` imports the wheel's files."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=PROJECT, check=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    compileall.compile_dir(folder / "site", quiet=1)  # as pip does
    variables = {"PYTHONPATH": str(folder / "site")}
    where = [sys.executable, "-c", "import prereg_gate; print(prereg_gate.__file__)"]
    assert subprocess.check_output(where, env=variables, cwd=folder, text=True).startswith(str(folder))
    return variables


def replaying_most_runs(folder, wheel):
    """Variables under which only the first run of each stage is simulated. The others give their recorded metrics."""
    recorded = {}
    for path in PROJECT.glob("gates/*/*/records/*.json"):
        record = json.loads(path.read_text())
        if not path.name.startswith("0000"):
            recorded[json.dumps([record["provenance"]["stage"], record["factors"]], sort_keys=True)] = record["metrics"]
    Lab(folder).put({"sitecustomize.py": REPLAY, "recorded.json": json.dumps(recorded)})
    return {"PYTHONPATH": f"{folder}:{wheel['PYTHONPATH']}"}


@pytest.mark.sampled
def test_the_demo(wheel, tmp_path):
    demo = Lab(tmp_path).gate("demo", **(wheel if WALKS else replaying_most_runs(tmp_path / "site", wheel)))
    refusals = [(each["exit"], each["code"]) for each in demo["refusals"]]
    assert refusals == [(3, "protocol-changed"), (4, "earlier-stage"), (3, "evidence-removed")]
    study = Lab(tmp_path / "gate-demo")
    assert study.clone(tmp_path / "clone").gate("audit", "--milestone", "8")["transitions"] == demo["transitions"]
    assert "Oral-B-v2 cold-start recovery" in (study / "report.html").read_text()
    assert study.git("status", "--porcelain") == ""


def test_the_capacity_demo(wheel, tmp_path):
    demo = Lab(tmp_path).gate("demo", "sweep", "--example", "capacity", **wheel)
    assert demo["ok"] and {"retrospective", "degenerate-threshold"} <= disclosed(demo)
    study = Lab(tmp_path / "sweep")
    audc = study.gate("check", "sweep", status=1)["reported"]["audc"]["observed"]["official"]
    assert (audc["placement"], audc["mixed"]) == pytest.approx((0.4668, 0.5027), abs=1e-4)
    assert (study / "results/sweep.csv").read_text().startswith("# RECONSTRUCTED")
    assert "reconstructed records" in (study / "report.html").read_text()
    assert Lab(tmp_path).refusal("demo", "sweep", status=2) == "exists"


def test_init(wheel, tmp_path):
    assert Lab(tmp_path).gate("init", "new", **wheel)["committed"]
    assert "runners/momentum/train.py" in Lab(tmp_path / "new").gate("freeze", **wheel)["bindings"]
