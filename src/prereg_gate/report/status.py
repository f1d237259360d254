"""Lays out where each protocol and stage stands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .audit import violation_section
from .document import Block, Column, Paragraph, Row, Section, Span, Table, badge, message, tone_of
from .replies import next_step
from .text import one_line

if TYPE_CHECKING:
    from ..verifier.status import Status

_TURNS = {
    "researcher": "the researcher's",
    "witness": "the witness's, in a clone of their own. Push the study, and pull their commit",
    "reviewer": "a reviewer's",
}


def status_report(status: Status) -> Iterator[Block]:
    """Lists the stages of each protocol, then any violations, the milestone, and who is to type what next."""
    columns = [Column("stage"), Column("state"), Column("detail")]
    for protocol in status.protocols:
        rows = []
        for stage in protocol.stages:
            rows.append(Row([stage.stage, badge(stage.state, tone_of(stage.state)), message(stage.detail)]))
        table = Table(columns, rows, self_evident=True)
        title = Span(one_line(protocol.title), "dim")
        yield Section(f"{protocol.protocol} ({protocol.state})", [table], level=3, subtitle=title)
    yield from violation_section(status.violations)
    yield Paragraph(f"Milestone: {'none yet' if status.milestone is None else status.milestone}")
    yield Paragraph(f"Turn: {_TURNS[status.turn]}")
    yield next_step(status.next)
