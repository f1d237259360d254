"""`gate hook`."""

from __future__ import annotations

from ..group import Reply, command, start_folder


@command("hook")
def hook_command() -> Reply:
    """Stop a commit that changes a frozen protocol or evidence.

    For git's pre-commit hook. It judges what is staged, for every study in the repository, and exits 0 or 3.
    """
    from ...report.document import Paragraph
    from ...workflows.hook import hook

    hook(start_folder())
    return Reply({"ok": True}, [Paragraph("gate: no frozen protocol or evidence is changed.")])
