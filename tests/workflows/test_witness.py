"""`gate witness`, `gate replicate` and archives, with real git and the keys of `ssh-keygen`."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from builder import PROJECT, RUN, Lab, disclosed
from relay import shell_environment

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
ONE_STAGE = RUN.partition("[stages.confirm]")[0].replace('"1..2"', "{ draw = 2 }")


def new_key(path, passphrase="", kind="ed25519"):
    subprocess.run(["ssh-keygen", "-q", "-a", "1", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return str(path)


def naming(key):
    return f'witness = "{Path(key + ".pub").read_text().strip()}"\n'


@pytest.fixture
def key(tmp_path):
    return new_key(tmp_path / "key")


def test_a_key_with_a_passphrase(lab, tmp_path):
    key = new_key(tmp_path / "key", "open sesame")
    lab.freeze(naming(key) + ONE_STAGE)
    assert lab.gate("plan", "pilot")["to_draw"] == {"seed": 2}
    assert lab.refusal("witness", "--key", key, status=2) == "passphrase"
    assert lab.refusal("witness", "--key", key, status=2, GATE_WITNESS_PASSPHRASE="wrong") == "passphrase"
    signed = lab.gate("witness", "--key", key, GATE_WITNESS_PASSPHRASE="open sesame")
    assert [run["factors"]["seed"] for run in lab.gate("plan", "pilot")["runs"]] == signed["draws"][0]["levels"]["seed"]
    listing = subprocess.run(["ssh-keygen", "-l", "-f", key + ".pub"], capture_output=True, text=True, check=True)
    assert signed["fingerprint"] == listing.stdout.split()[1]


def test_the_private_key_goes_nowhere(frozen, key, tmp_path):
    secret = Path(key).read_text()
    frozen.judge("pilot", GATE_WITNESS_KEY=secret, HOOK="assert 'GATE_WITNESS_KEY' not in os.environ")
    assert frozen.refusal("witness", "--rerun", "1", status=2, GATE_WITNESS_KEY=secret) == "usage"
    for words in (["witness", f"--key={secret}"], ["audit", "--witness", key], ["audit", f"--witness={secret}"]):
        assert secret.split()[6] not in frozen.text(*words, status=2)
    for wrong in (key + ".pub", new_key(tmp_path / "ecdsa", kind="ecdsa"), shutil.copy(key, frozen / "key")):
        assert frozen.refusal("witness", "--key", str(wrong), status=2) == "invalid-key"
    assert frozen.gate("witness", GATE_WITNESS_KEY=secret.strip().replace("\n", "\r\n"))["statement"]


def test_a_rerun_is_stated_and_a_forgery_is_not_signed(passed, key):
    assert passed.refusal("witness", "--key", key, "--rerun", "1", status=3, ACCURACY="0.8") == "rerun-mismatch"
    assert passed.refusal("witness", "--key", key, "--rerun", "1", status=4, HOOK="1 / 0") == "demand-unmet"
    assert passed.refusal("witness", "--key", key, status=3) == "rerun-mismatch"
    assert not list(passed.path.glob("gates/a/statement*"))
    records = [run["record"] for run in passed.gate("plan", "pilot")["runs"]]
    assert passed.gate("witness", "--key", key, "--rerun", "all")["rerun"] == records
    assert passed.gate("audit")["witnesses"][0]["rerun"] == 2
    assert passed.gate("witness", "--key", key)["statement"] is None


@pytest.mark.sampled
def test_the_recipe_for_ci(lab, key, tmp_path):
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (PROJECT / "docs/witness.md").read_text(), re.DOTALL)[1])
    scripts = {step["id"]: step["run"] for job in workflow["jobs"].values() for step in job["steps"] if "id" in step}
    assert [name for name, job in workflow["jobs"].items() if "secrets." in json.dumps(job)] == ["sign"]
    remote = str(tmp_path / "study.git")
    record = str(tmp_path / "record.git")
    for bare in (remote, record):
        lab.git("init", "--quiet", "--bare", "--initial-branch=main", bare)
    lab.git("push", "--quiet", record, "main:witnessed")
    output = tmp_path / "output"

    def job(name, **variables):
        """Runs one job's script in a new folder, as a fresh machine would."""
        shutil.rmtree(tmp_path / "study", ignore_errors=True)
        shell = shell_environment(STUDY=remote, GITHUB_OUTPUT=str(output), **variables)
        words = ["bash", "-e", "-c", scripts[name]]
        return subprocess.run(words, cwd=tmp_path, env=shell, capture_output=True).returncode

    def push():
        lab.git("push", "--quiet", "--force", remote, "main")
        assert job("pick") == 0
        return output.read_text().split("commit=")[-1].strip()

    def sign(commit):
        return job("sign", COMMIT=commit, RECORD=record, GATE_WITNESS_KEY=Path(key).read_text())

    frozen = lab.freeze(naming(key) + ONE_STAGE).git("rev-parse", "HEAD")
    assert job("rerun", COMMIT=push()) == 0 and sign(frozen) == 0
    lab.git("pull", "--quiet", "--no-rebase", record, "witnessed")
    lab.judge("pilot")
    judged = push()
    assert job("rerun", COMMIT=judged) == 0 and sign(judged) == 0
    lab.git("pull", "--quiet", "--no-rebase", record, "witnessed")
    lab.gate("audit", "--require", "pilot", "--witness", key + ".pub")
    # A history without the draw is refused, although every clone of the witness's is fresh.
    lab.git("reset", "--quiet", "--hard", frozen)
    assert sign(push()) == 3


def test_a_replication_runs_the_frozen_code_on_fresh_levels(passed):
    assert passed.refusal("replicate", "confirm", status=4) == "not-judged"
    assert passed.refusal("replicate", "pilot", "--at", "seed=11,50", status=3) == "claimed"
    assert passed.refusal("replicate", "pilot", "--at", "seed=50", "--units", "2", status=2) == "usage"
    passed.gate("withdraw", "--reason", "Done.")
    passed.save({"code/train.py": "raise SystemExit(1)"})
    before = sorted(passed.path.rglob("*"))
    result = passed.gate("replicate", "pilot", "--units", "3")
    levels = result["levels"]["seed"]
    assert result["units"] == len(set(levels) - {1, 2, 11, 12, 13}) == 3
    assert result["checks"]["floor"]["observed"] == pytest.approx(0.9 + min(levels) / 1000)
    chosen = passed.gate("replicate", "pilot", "--at", "seed=2..3", status=1, ACCURACY="0.5")
    assert chosen["verdict"] == "fail" and disclosed(chosen) == {"second-look"}
    assert sorted(passed.path.rglob("*")) == before


def test_a_formula_that_leads_back_to_the_old_seeds_is_no_replication(lab):
    lab.freeze(RUN.replace("100 + seed", "100 + seed % 2")).judge("pilot")
    assert lab.refusal("replicate", "pilot", status=2) == "no-draw"


def test_an_archive(passed, tmp_path):
    passed.git("bundle", "create", "--quiet", str(tmp_path / "study.bundle"), "HEAD", "--branches", "--tags")
    passed.git("clone", "--quiet", str(tmp_path / "study.bundle"), str(tmp_path / "clone"))
    Lab(tmp_path / "clone").gate("audit", "--require", "pilot")

    passed.gate("withdraw", "--reason", "Done.")
    archive = Lab(shutil.copytree(passed.path, tmp_path / "archive", ignore=shutil.ignore_patterns(".git")))
    assert "--no-history" in archive.gate("audit", status=4)["error"]["remedy"]
    assert disclosed(archive.gate("audit", "--no-history", "--require", "pilot", status=4)) == {"no-history"}
    archive.gate("audit", "--no-history", "--require", "pilot", "--allow", "no-history")
    assert archive.refusal("audit", "--no-history", "--rerun", "1", status=2) == "usage"
    assert "unverified" in disclosed(archive.put({"code/train.py": "# Tidied up."}).gate("audit", "--no-history"))
    next(archive.path.glob("gates/a/pilot/records/*")).unlink()
    assert archive.violations("--no-history") == {"verdict-mismatch"}


def test_the_supervised_demo(tmp_path):
    code, output, errors = Lab(tmp_path).attempt("demo", "--example", "supervised", "--json")
    audit = json.loads(output)
    verdicts = [(event["protocol"], event["kind"]) for event in audit["events"] if event["kind"] in ("pass", "fail")]
    assert code == 0 and verdicts == [("picked", "pass"), ("witnessed", "fail"), ("honest", "pass")]
    assert errors.count("picked/confirm: FAIL") == errors.count("The demand is met.") == 1
    assert [refusal["code"] for refusal in audit["refusals"]] == ["not-drawn"]
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
