"""`gate note`."""

from __future__ import annotations

import click

from ..group import Reply, command, workspace
from ..options import protocol_argument


@command("note")
@protocol_argument
@click.argument("text", required=False)
@click.option(
    "--acknowledge",
    multiple=True,
    metavar="ID",
    help="Own up to a violation. What it touches counts as not passed, for good.",
)
def note_command(protocol: str | None, text: str | None, acknowledge: tuple[str, ...]) -> Reply:
    """Log a deviation. It changes no rule."""
    from ...report.replies import note_recorded
    from ...workflows.note import note

    study = workspace()
    # PROTOCOL may be left out, so a lone argument that names no protocol is the text.
    if text is None and protocol not in study.entries:
        text = protocol
        protocol = None
    recorded = note(study, protocol, text or "", acknowledge)
    return Reply(recorded, note_recorded(recorded))
