"""`gate explore`."""

from __future__ import annotations

import click

from ..group import Reply, command, workspace
from ..options import stage_argument


@command("explore")
@stage_argument
@click.argument("rules", metavar="RULE...", nargs=-1, required=True)
def explore_command(stage: str, rules: tuple[str, ...]) -> Reply:
    """Evaluate any expressions on a judged stage's records.

    It gives no verdict, and records nothing. Put `--` before a rule that starts with a minus sign.
    """
    from ...report.verdict import exploration
    from ...workflows.explore import explore

    explored = explore(workspace(), stage, rules)
    name = f"{explored.protocol}/{explored.stage}"
    return Reply(explored, exploration(name, explored.values, explored.excluded, explored.candidate))
