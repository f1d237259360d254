"""`gate withdraw`."""

from __future__ import annotations

import click

from ..group import Reply, command, workspace
from ..options import protocol_argument


@command("withdraw")
@protocol_argument
@click.option("--reason", required=True, help="Why. It stays in the record.")
def withdraw_command(protocol: str | None, reason: str) -> Reply:
    """Close a protocol for good.

    Any stage whose records are complete is judged first.
    """
    from ...report.replies import protocol_withdrawn
    from ...workflows.withdraw import withdraw

    withdrawal, verdicts = withdraw(workspace(), protocol, reason)
    disclosures = [{"code": "unjudged", "message": f"{stage}: {why}"} for stage, why in withdrawal.unjudged.items()]
    data = {**dict(withdrawal), "verdicts": verdicts, "disclosures": disclosures}
    return Reply(data, protocol_withdrawn(withdrawal, verdicts))
