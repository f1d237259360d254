"""`gate timestamp`."""

from __future__ import annotations

from ..group import Reply, command, workspace
from ..options import protocol_argument


@command("timestamp")
@protocol_argument
def timestamp_command(protocol: str | None) -> Reply:
    """Get the timestamps that a protocol still lacks."""
    from ...report.replies import files_timestamped
    from ...workflows.timestamp import stamp_missing

    paths = stamp_missing(workspace(), protocol)
    return Reply({"stamped": paths}, files_timestamped(paths))
