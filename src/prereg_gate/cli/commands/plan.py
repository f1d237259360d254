"""`gate plan`."""

from __future__ import annotations

from ..group import Reply, command, workspace
from ..options import stage_argument


@command("plan")
@stage_argument
def plan_command(stage: str) -> Reply:
    """List each run with its factors, seeds and file name."""
    from ...report.planning import run_list
    from ...workflows.plan import plan

    planned_stage, runs = plan(workspace(), stage)
    return Reply({**planned_stage.ref._asdict(), "runs": runs}, run_list(runs))
