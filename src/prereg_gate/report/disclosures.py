"""Lays out disclosures, those of one verdict and those of an audit alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from .document import Block, Column, Row, Section, Table, badge, message

if TYPE_CHECKING:
    from ..engine.result import Disclosure


def disclosure_section(disclosures: Iterable[Disclosure]) -> Iterator[Block]:
    """Gives one row to each message, with all the stages that it is about. With no disclosure, gives nothing."""
    subjects_by_message: dict[tuple[str, str], list[str]] = {}
    for disclosure in disclosures:
        subjects = subjects_by_message.setdefault((disclosure.code, disclosure.message), [])
        # Only an audit's disclosures say what they are about.
        subject = getattr(disclosure, "about", None)
        if subject:
            subjects.append(subject)

    rows = []
    for (code, text), subjects in subjects_by_message.items():
        prefix = f"{', '.join(subjects)}: " if subjects else ""
        rows.append(Row([badge(code, "warn"), [prefix, *message(text)]]))
    if rows:
        columns = [Column("disclosure"), Column("what it means")]
        yield Section("Disclosures", [Table(columns, rows, role="disclosures", self_evident=True)])
