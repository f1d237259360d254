"""`gate status`."""

from __future__ import annotations

from ..group import Reply, command, workspace


@command("status")
def status_command() -> Reply:
    """Show where each protocol stands, and what to type next."""
    from ...report.status import status_report
    from ...workflows.status import status

    study_status = status(workspace())
    return Reply(study_status, status_report(study_status))
