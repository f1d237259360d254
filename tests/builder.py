"""Builds a valid study in real git, so that a test can break one thing.

No command runs in the test's process. `attempt`, and all that is built on it, hands it to a server that has done the
imports already (see `forking`). `start` runs the installed executable, for tests of start-up, signals and concurrency.
"""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import forking

PROJECT = Path(__file__).resolve().parent.parent
GATE = str(Path(sys.executable).parent / "gate")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "GITHUB_"))} | {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    # No test needs its repository to outlast a power cut, or to be tidied up after each commit.
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "core.fsync",
    "GIT_CONFIG_VALUE_0": "none",
    "GIT_CONFIG_KEY_1": "maintenance.auto",
    "GIT_CONFIG_VALUE_1": "false",
    "OPENBLAS_NUM_THREADS": "1",  # or each run that imports numpy would start threads, which spin
    "GIT_AUTHOR_NAME": "tests",
    "GIT_AUTHOR_EMAIL": "tests@example.org",
    "GIT_COMMITTER_NAME": "tests",
    "GIT_COMMITTER_EMAIL": "tests@example.org",
}
# Tests that are marked `sampled` take a short cut, unless this says how many random walks to take.
WALKS = int(os.environ.get("GATE_WALKS", 0))
# With one of these variables a command may die, or leave something behind in its process.
NEEDING_A_FORK = {"FAULT", "HEEDLESS", "HOOK", "_GATE_COMPLETE"}

# The environment steers it: ACCURACY sets the result, and HOOK is Python that runs first, with `seed` in scope.
RUNNER = """\
import json, os, time
job = json.load(open(os.environ["GATE_INPUT"]))
seed = job["factors"]["seed"]
metrics = {"acc": float(os.environ.get("ACCURACY", 0.9)) + seed / 1000, "job": job}
exec("import pathlib\\n" + os.environ["HOOK"] if "HOOK" in os.environ else "")
with open(os.environ["GATE_OUTPUT"], "w") as output:
    output.write(json.dumps(metrics))
"""

RUN = """\
title = "Pilot, then confirm"
run = ["{python}", "code/train.py"]

[stages.pilot]
factors = { seed = "1..2" }
unit = "seed"
seeds = { data = "100 + seed" }
checks = { floor = "every(acc >= 0.75)" }

[stages.confirm]
after = "pilot"
factors = { seed = "11..13" }
unit = "seed"
seeds = { data = "200 + seed" }
milestone = { from = 1, to = 2 }
checks = { bound = "lower(acc) >= 0.7" }
"""

IMPORTED = """\
title = "Our own pipeline"

[stages.pilot]
records = "out/pilot.csv"
factors = { seed = "1..3" }
unit = "seed"
checks = { bound = "lower(acc) >= 0.7" }
"""
TABLE = "seed,acc\n1,0.90\n2,0.92\n3,0.94\n"


class Lab:
    """A study's folder."""

    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, repository, inside=""):
        lab = cls(Path(repository) / inside)
        has_files = any(Path(repository).glob("*"))
        assert not Path(repository, ".git").exists()
        shutil.copytree(_new_repository(inside), repository, dirs_exist_ok=True)
        return lab.save() if has_files else lab

    def __truediv__(self, name):
        return self.path / name

    def put(self, files):
        for name, content in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def save(self, files=()):
        """Writes the files, and commits everything."""
        self.put(dict(files)).git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Work")
        return self

    def replace(self, name, old, new):
        text = (self / name).read_text()
        assert old in text, text
        return self.put({name: text.replace(old, new)})

    def load(self, name):
        return json.loads((self / name).read_text())

    def git(self, *words, check=True):
        done = subprocess.run(["git", *words], cwd=self.path, env=ENVIRONMENT, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout.strip()

    def in_lfs(self, pattern):
        """Has Git LFS keep the files of a pattern. A clone fetches none of them, since no global setting asks it to."""
        self.git("lfs", "install", "--local")
        self.git("lfs", "track", pattern)
        return self.save()

    def clone(self, target, *options):
        top, inside = Path(self.git("rev-parse", "--show-toplevel")), self.git("rev-parse", "--show-prefix")
        self.git("clone", "--quiet", *options, top.as_uri(), str(target))
        return Lab(Path(target) / inside)

    def start(self, *words, **variables):
        """Starts the installed `gate` in the background, in a process group of its own."""
        return subprocess.Popen(
            [GATE, *words],
            cwd=self.path,
            env=ENVIRONMENT | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def attempt(self, *words, **variables):
        """Runs a command with these variables set. Returns its exit code, standard output and standard error."""
        if any(name.startswith(forking.START_UP_VARIABLES) for name in variables):
            process = self.start(*words, **variables)
            output, errors = process.communicate(timeout=forking.TIMEOUT)
            code = process.returncode
        else:
            needs_own_process = not NEEDING_A_FORK.isdisjoint(variables)
            code, output, errors = forking.run(self.path, words, ENVIRONMENT | variables, fork=needs_own_process)
        assert code != 70 and "Traceback (most recent call last):\n  File" not in errors, errors
        return code, output, errors

    def text(self, *words, status=0, **variables):
        """What a person sees."""
        code, output, errors = self.attempt(*words, **variables)
        assert code == status, output + errors
        return output + errors

    def gate(self, *words, status=0, **variables):
        """What a script reads."""
        code, output, errors = self.attempt(*words, "--json", **variables)
        assert code == status, output + errors
        return json.loads(output)

    def refusal(self, *words, status, **variables):
        """The code of the error."""
        error = self.gate(*words, status=status, **variables)["error"]
        assert error["message"] and error["remedy"]
        return error["code"]

    def draft(self, protocol=RUN, name="a", files=()):
        runner = {"code/train.py": RUNNER} if "code/train.py" in protocol else {}
        return self.save({f"protocols/{name}.toml": protocol, **runner, **dict(files)})

    def freeze(self, protocol=RUN, name="a", files=()):
        self.draft(protocol, name, files).gate("freeze", name)
        return self

    def judge(self, stage, status=0, **variables):
        self.gate("run", stage, **variables)
        return self.gate("check", stage, status=status)

    def violations(self, *options):
        return {violation["code"] for violation in self.gate("audit", *options, status=3)["violations"]}


@cache
def _new_repository(inside):
    """A repository with one commit. To copy it takes a fifth of the time that git needs to make one."""
    top = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, top)
    Lab(top).git("init", "--quiet", "--initial-branch=main")
    for sample in top.glob(".git/hooks/*.sample"):
        sample.unlink()
    Lab(top / inside).save({"README.md": "Notes.\n"})
    return top


def disclosed(document):
    return {disclosure["code"] for disclosure in document["disclosures"]}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
