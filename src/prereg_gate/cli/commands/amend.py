"""`gate amend`."""

from __future__ import annotations

import click

from ..group import Reply, command, workspace
from ..options import protocol_argument


@command("amend")
@protocol_argument
@click.option("--as", "successor", required=True, metavar="NEW", help="The id of the successor.")
@click.option("--reason", required=True, help="Why. It stays in the record.")
def amend_command(protocol: str | None, successor: str, reason: str) -> Reply:
    """Withdraw a protocol, and draft a successor that keeps its records.

    Edits that you have made to the frozen file move to the draft. Any stage whose records are complete is judged
    first. The audit shows all that the successor changes.
    """
    from ...report.amendments import protocol_amended
    from ...workflows.amend import amend

    amended = amend(workspace(), protocol, successor, reason)
    return Reply(amended, protocol_amended(**dict(amended)))
