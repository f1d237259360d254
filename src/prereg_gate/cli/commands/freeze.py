"""`gate freeze`."""

from __future__ import annotations

from ..group import Reply, command, workspace
from ..options import protocol_argument


@command("freeze")
@protocol_argument
def freeze_command(protocol: str | None) -> Reply:
    """Bind a protocol and its files by SHA-256, for good."""
    from ...evidence import kinds
    from ...report.replies import protocol_frozen
    from ...workflows.draft_files import unrehearsed_stages
    from ...workflows.freeze import freeze

    lock, is_new = freeze(workspace(), protocol)
    unrehearsed = unrehearsed_stages(workspace(), lock.protocol) if is_new else []
    return Reply(lock, protocol_frozen(lock, kinds.LOCK.path(lock.protocol), is_new, unrehearsed))
