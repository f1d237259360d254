"""Lays out disclosures, those of one verdict and those of an audit alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from .document import Block, Column, Paragraph, Row, Section, Table, badge, message

if TYPE_CHECKING:
    from ..engine.result import Disclosure


def disclosure_section(disclosures: Iterable[Disclosure]) -> Iterator[Block]:
    """Gives one row to each message, with all the stages that it is about. With no disclosure, gives nothing."""
    subjects_by_message: dict[tuple[str, str], list[str]] = {}
    has_stars = False
    for disclosure in disclosures:
        has_stars = has_stars or disclosure.is_starred
        label = f"{disclosure.code}*" if disclosure.is_starred else disclosure.code
        subjects = subjects_by_message.setdefault((label, disclosure.message), [])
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
        blocks: list[Block] = [Table(columns, rows, role="disclosures", self_evident=True)]
        if has_stars:
            key = "* A demand for a pass that rests on this is unmet, unless `--allow` accepts the code."
            blocks.append(Paragraph(message(key, "dim")))
        yield Section("Disclosures", blocks)
