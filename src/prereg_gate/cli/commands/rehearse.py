"""`gate rehearse`."""

from __future__ import annotations

import click

from ..group import Reply, command, workspace
from ..options import jobs_option, pilot_files_option, stage_argument


@command("rehearse")
@stage_argument
@click.option(
    "--at", multiple=True, metavar="FACTOR=LEVELS", help="Development levels, as in task_seed=20..22. Repeatable."
)
@pilot_files_option
@jobs_option
def rehearse_command(stage: str, at: tuple[str, ...], pilot_files: tuple[str, ...], jobs: int | None) -> Reply:
    """Try a draft on development levels, with no verdict.

    The levels are recorded, so no later freeze can call them untouched.
    """
    from pathlib import Path

    from ...report.verdict import rehearsal
    from ...workflows.rehearse import rehearse

    result = rehearse(workspace(), stage, at, [Path(name) for name in pilot_files], jobs)
    # A script must not be able to take a rehearsal's output for a gate.
    data = {**dict(result), "format": "rehearsed/1", "verdict": None}
    return Reply(data, rehearsal(result))
