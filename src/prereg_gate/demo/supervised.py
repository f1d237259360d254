"""A simulated study under a witness: picked seeds buy a pass, drawn ones do not, and a true effect passes anyway."""

from __future__ import annotations

import runpy
import tempfile
from itertools import count, islice
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from ..protocol.keys import PublicKey
from ..repo.git import run_git
from ..report.verdict import verdict
from ..report.witness import replication_note, testimony_report
from ..workflows.audit import AuditOptions, audit
from ..workflows.init import EXAMPLES, commit_files
from ..workflows.replicate import replicate
from ..workflows.status import status
from ..workflows.witness import witness
from ..workflows.workspace import Workspace
from .replay import Replay

RUNNER = EXAMPLES / "supervised" / "runners" / "simulate.py"
UNITS = 8
LUCKY_GAIN = 0.017
"""The placebo gains this much on 1 seed in 13. On drawn seeds, it passes about once in five million demos."""

PROTOCOL = """\
title = "The {method} raises accuracy (a simulation)"
run = ["{{python}}", "runners/simulate.py"]
parameters = {{ method = "{method}" }}
{top}
[stages.confirm]
factors = {{ task_seed = {seeds} }}
unit = "task_seed"
checks = {{ helps = "lower(gain) >= 0.016" }}
{milestone}"""
DRAWN = f"{{ draw = {UNITS} }}"
MILESTONE = "milestone = { from = 0, to = 1 }\n"


def _exchange(folder: Path, command: str, *words: str) -> None:
    """Clones or pulls between the demo's own two repositories. No other command of `gate` may fetch at all."""
    run_git(folder, command, "--quiet", *words, variables={"GIT_ALLOW_PROTOCOL": "file"})


class _Supervisor:
    """Holds the key, and a clone of their own."""

    def __init__(self, replay: Replay, home: Path) -> None:
        self._replay = replay
        self._clone = home / "clone"
        self._key_file = home / "key"
        key = Ed25519PrivateKey.generate()
        self._key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
        self.key = PublicKey.of(key.public_key())
        _exchange(home, "clone", str(replay.folder.resolve()), str(self._clone))
        replay.configure_git(self._clone)

    def take_turn(self) -> None:
        """Pulls the study, does `gate witness`, and hands the statement back."""
        replay = self._replay
        replay.show_command("gate status")
        replay.say(f"Turn: the {status(replay.workspace()).turn}'s")
        _exchange(self._clone, "pull", "--ff-only")
        replay.show_command("gate witness --key ~/witness    # in the supervisor's clone")
        replay.show(testimony_report(*witness(Workspace(self._clone), self._key_file)))
        _exchange(replay.folder, "pull", "--ff-only", str(self._clone), "HEAD")

    def demand(self, stage: str) -> None:
        """Audits with the demand that this key has witnessed a stage's pass."""
        self._replay.show_command(f"gate audit --require {stage} --witness witness.pub")
        findings, _ = audit(self._replay.workspace(), AuditOptions(require=[stage], witness=self.key))
        self._replay.say(*([f"Demand not met: {reason}." for reason in findings.unmet] or ["The demand is met."]))


def replay_study(replay: Replay) -> None:
    """Lets a researcher cheat without a witness and try it with one, and then lets an honest one pass."""
    replay.begin("A supervised study, on a simulation", {"runners/simulate.py": RUNNER.read_bytes()})
    # The key is deleted with this folder. Only its public half stays in the study.
    with tempfile.TemporaryDirectory(prefix="gate-supervisor-") as home:
        supervisor = _Supervisor(replay, Path(home))
        commit_files(replay.folder, {"witness.pub": f"{supervisor.key.text}\n".encode()}, "Add the supervisor's key")
        _pass_on_picked_seeds(replay, supervisor)

        replay.step("Try the same under a witness", "Now the supervisor draws the seeds, and only after the freeze.")
        named = f'witness = "{supervisor.key.text}"\n'
        _freeze(replay, "witnessed", method="placebo", top=named, seeds=DRAWN, milestone=MILESTONE)
        with replay.expecting_refusal():
            replay.run("witnessed/confirm")
        _confirm(replay, supervisor, "witnessed/confirm")

        replay.step("An honest researcher has nothing to fear", "This method does help, on whichever seeds.")
        _freeze(replay, "honest", method="remedy", top=named, seeds=DRAWN, milestone=MILESTONE)
        _confirm(replay, supervisor, "honest/confirm")


def _pass_on_picked_seeds(replay: Replay, supervisor: _Supervisor) -> None:
    gain = runpy.run_path(str(RUNNER))["gain"]
    lucky = list(islice((seed for seed in count() if gain("placebo", seed) > LUCKY_GAIN), UNITS))
    replay.step(
        "Pick lucky seeds",
        f"The method does nothing. The researcher tries {lucky[-1] + 1} seeds in private, and lists the best {UNITS}.",
    )
    _freeze(replay, "picked", method="placebo", top="", seeds=str(lucky), milestone="")
    replay.run("picked/confirm")
    replay.check("picked/confirm")

    replay.step("A reviewer replicates it", "No audit can see the private tries. Fresh seeds show them.")
    replay.show_command("gate replicate picked/confirm")
    result, levels = replicate(replay.workspace(), "picked/confirm", None, (), None)
    replay.show([*verdict(result), *replication_note(levels)])
    supervisor.demand("picked/confirm")


def _freeze(replay: Replay, name: str, **parts: str) -> None:
    commit_files(replay.folder, {f"protocols/{name}.toml": PROTOCOL.format(**parts).encode()}, f"Draft {name}")
    replay.freeze(name)


def _confirm(replay: Replay, supervisor: _Supervisor, stage: str) -> None:
    supervisor.take_turn()
    replay.run(stage)
    replay.check(stage)
    supervisor.take_turn()
    supervisor.demand(stage)
