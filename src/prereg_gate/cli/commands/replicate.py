"""`gate replicate`."""

from __future__ import annotations

from itertools import chain

import click

from ..group import Reply, command, workspace
from ..options import jobs_option, stage_argument


@command("replicate")
@stage_argument
@click.option("--units", type=click.IntRange(min=1), metavar="N", help="How many to draw. [default: as the stage has]")
@click.option("--at", multiple=True, metavar="FACTOR=LEVELS", help="Levels of your own choice. Repeatable.")
@jobs_option
def replicate_command(stage: str, units: int | None, at: tuple[str, ...], jobs: int | None) -> Reply:
    """Run a judged stage on fresh levels, and record nothing.

    This runs the study's code with your rights. Exits 0 for a pass, and 1 for any other verdict.
    """
    from ...report.verdict import verdict
    from ...report.witness import replication_note
    from ...workflows.replicate import replicate

    result, levels = replicate(workspace(), stage, units, at, jobs)
    # A script must not be able to take this for a gate.
    data = {**dict(result), "format": "replicated/1", "levels": {name: list(levels[name]) for name in levels}}
    return Reply(data, chain(verdict(result), replication_note(levels)), 0 if result.verdict == "pass" else 1)
