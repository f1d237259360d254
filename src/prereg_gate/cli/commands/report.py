"""`gate report`."""

from __future__ import annotations

import click

from ..group import Reply, command, workspace
from ..options import protocol_argument


@command("report")
@protocol_argument
@click.option(
    "--format", "medium", type=click.Choice(["html", "markdown"]), help="[default: html; markdown for a .md file]"
)
@click.option(
    "-o", "--output", metavar="FILE", help="Or - to print it. [default: report.html or report.md in the study]"
)
def report_command(protocol: str | None, medium: str | None, output: str | None) -> Reply:
    """Write the preregistration and its results, for people.

    With no PROTOCOL, the report covers all of the study's protocols.
    """
    from pathlib import Path

    from ...report.document import Listing, Paragraph
    from ...workflows.report import rendered, report

    if medium is None:
        is_markdown_file = output is not None and output.lower().endswith((".md", ".markdown"))
        medium = "markdown" if is_markdown_file else "html"
    if output == "-":
        text = rendered(workspace(), protocol, medium)
        return Reply({"path": None, "text": text}, [Listing(text)])
    path = report(workspace(), protocol, medium, None if output is None else Path(output))
    return Reply({"path": str(path)}, [Paragraph(f"Wrote {path}")])
