"""The reference study: a frozen grid fails, and its successor earns the milestone on fresh seeds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..report.document import Block, Paragraph
from ..report.verdict import headline
from .replay import Replay, reference_file

if TYPE_CHECKING:
    from ..evidence.models import Gate

FIRST = "oral-b-v2"
RECOVERY = "oral-b-v2-recovery"
FILES = (
    f"protocols/{FIRST}.toml",
    f"protocols/{RECOVERY}.toml",
    "runners/README.md",
    "runners/oral_b/dynamics.py",
    "runners/oral_b/metrics.py",
    "runners/oral_b/run.py",
    "preserved/d4-gate.md",
    "preserved/oral-b-failure-gate.md",
)
MAIN_CHECKS = ("final_success", "final_bound")


def replay_study(replay: Replay) -> None:
    """Runs the study's three stages, and tries three cheats on the way."""
    files = {path: reference_file(path) for path in FILES}
    replay.begin("The Oral-B-v2 study, on a simulation reconstructed from its description", files)

    replay.step("Freeze and run a development grid", "Eight learners on three seeds must drive a cursor to its target.")
    replay.freeze(FIRST)
    replay.run("grid")
    replay.check("grid", _main_checks)

    replay.step(
        "Freeze a successor", "The failure is final. A new protocol changes the reward, and binds that failure."
    )
    replay.freeze(RECOVERY)

    replay.step("Try to lower a threshold")
    frozen_rule = b"every(final_success >= 0.70)"
    easier_rule = b"every(final_success >= 0.30)"
    with replay.edited(f"protocols/{RECOVERY}.toml", frozen_rule, easier_rule), replay.expecting_refusal():
        replay.run("r1")

    replay.step("Try to run the confirmation early")
    with replay.expecting_refusal():
        replay.run("r2")

    replay.step("Validate on three untouched seeds")
    replay.run("r1")
    validation = replay.check("r1")

    replay.step("Try to delete the failure")
    with replay.restoring(f"gates/{FIRST}/grid.json") as failure, replay.expecting_refusal():
        failure.unlink()
        replay.check("r1")

    if validation.verdict == "pass":
        explanation = "Five models are averaged within each task, and the bounds are over the tasks."
        replay.step("Confirm on six more", explanation)
        replay.run("r2")
        replay.check("r2", _main_checks)


def _main_checks(gate: Gate) -> Iterator[Block]:
    """Shortens a verdict to its headline and the checks that the story turns on."""
    outcomes = [gate.checks[name] for name in MAIN_CHECKS if name in gate.checks]
    yield headline(gate, [Paragraph(f"{outcome.rule}: observed {outcome.observed:.3f}") for outcome in outcomes])
