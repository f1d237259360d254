"""`gate open`."""

from __future__ import annotations

from ..group import Reply, command, workspace
from ..options import stage_argument
from .run import runs_reply


@command("open")
@stage_argument
def open_command(stage: str) -> Reply:
    """Open a stage, for your own job array."""
    from ...workflows.run import open_stage

    return runs_reply(open_stage(workspace(), stage))
