"""Lays out how each successor differs from its forerunner, and the reply of `gate amend`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from ..errors import counted
from ..protocol.differences import as_text
from .document import (
    PAGE_ROW_LIMITS,
    PAGES,
    Block,
    Column,
    Items,
    Line,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    code,
    message,
)
from .replies import next_step

if TYPE_CHECKING:
    from ..verifier.successions import Changed, Handover, Succession

_HASH_SHOWN = 12  # characters
_CONTEXT_LINES = 2


def succession(subject: Succession, texts: Mapping[str, tuple[str, str]] = {}) -> Section:
    """Says what had happened by the time of a successor's freeze, what got easier, and all that differs.

    `texts` has the old and the new text of the bound files that are to be compared line by line.
    """
    title = f"{subject.protocol} supersedes {subject.supersedes}"
    comparisons = (_file_comparison(subject, path, old, new) for path, (old, new) in texts.items())
    return Section(title, chain(_succession(subject), comparisons), level=3, anchor=f"changes/{subject.protocol}")


def _succession(subject: Succession) -> Iterator[Block]:
    yield Paragraph(f"The reason given: {subject.reason}")
    yield Items([_handover(stage) for stage in subject.stages])
    if subject.easier:
        yield Section(Span("Easier to pass", "warn"), [Items([message(text) for text in subject.easier])], box="warn")
    if not subject.keys and not subject.files:
        yield Paragraph("No key and no bound file differs.")
    rows = [Row([code(key.name), _value(key.old), _value(key.new)]) for key in subject.keys]
    rows += map(_file_row, subject.files)
    columns = [Column("what differs"), Column(f"in {subject.supersedes}"), Column(f"in {subject.protocol}")]
    yield Section("", [Table(columns, rows, role="differences")], media=PAGES)
    # A terminal cannot wrap a cell, so there the two values stand one above the other.
    yield Section("", map(_as_lines, rows), media=["terminal"])


def _as_lines(row: Row) -> Paragraph:
    name, old, new = (cell for cell in row.cells if isinstance(cell, Span))
    return Paragraph(name, [[Span("was ", "dim"), old], [Span("is  ", "dim"), new]])


def _handover(stage: Handover) -> Line:
    if stage.state == "unopened":
        return [code(stage.stage), " had not been opened."]
    if stage.records is None:
        text = " was open, and any of its records may have existed"
    elif stage.planned is None:
        text = f" had {counted(stage.records, 'record')}"
    else:
        text = f" had {stage.records:,} of its {counted(stage.planned, 'record')}"
    if stage.failed_attempts:
        text += f", and {counted(stage.failed_attempts, 'attempt')} that left none"
    if stage.state != "opened":
        text += f". Its verdict: {stage.state}"
    if stage.continued_by:
        return [code(stage.stage), f"{text}. ", code(stage.continued_by), " continues it."]
    return [code(stage.stage), f"{text}."]


def _value(value: object) -> Span:
    return Span(as_text(value), "dim") if value is None else code(as_text(value))


def _file_row(file: Changed) -> Row:
    hashes = [code(f"SHA-256 {sha[:_HASH_SHOWN]}") if sha else Span("not bound", "dim") for sha in (file.old, file.new)]
    return Row([code(file.name), *hashes])


def _file_comparison(subject: Succession, path: str, old: str, new: str) -> Section:
    """Puts the lines in which two texts of a bound file differ side by side."""
    columns = [
        Column("line", numeric=True),
        Column(f"in {subject.supersedes}"),
        Column("line", numeric=True),
        Column(f"in {subject.protocol}"),
    ]
    rows = _changed_lines(old.splitlines(), new.splitlines())
    return Section(["Changes in ", code(path)], [Table(columns, rows, role="lines", row_limits=PAGE_ROW_LIMITS)])


def _changed_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[Row]:
    from difflib import SequenceMatcher  # late, because only the full report needs it

    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        for what, old_start, old_stop, new_start, new_stop in group:
            is_same = what == "equal"
            for step in range(max(old_stop - old_start, new_stop - new_start)):
                left = _line_cells(old, old_start + step, old_stop, code("", "dim" if is_same else "bad"))
                right = _line_cells(new, new_start + step, new_stop, code("", "dim" if is_same else "good"))
                yield Row([*left, *right])


def _line_cells(lines: Sequence[str], index: int, stop: int, look: Span) -> list[Line]:
    """A line's number and text. A changed one has a sign too, for readers who see no colour."""
    if index >= stop:
        return ["", ""]
    sign = {"bad": "-", "good": "+"}.get(look.tone, "")
    return [Span(f"{sign}{index + 1}", look.tone), look._replace(text=lines[index])]


def protocol_amended(
    *,
    protocol: str,
    successor: str,
    draft: str,
    withdrawn: bool,
    edits_moved: bool,
    continues: Sequence[str],
    finished: Mapping[str, str],
    afresh: Mapping[str, str],
    stages: Sequence[str],
    next: str,
) -> Iterator[Block]:
    """Says what became of each stage, and what the user has to do before the successor is frozen."""
    fates = [f"{protocol}/{stage} has its verdict, which stays: {verdict}." for stage, verdict in finished.items()]
    fates += [f"{successor}/{stage} continues {protocol}/{stage}, and keeps its records." for stage in continues]
    fates += [f"{protocol}/{stage} cannot be continued: {why}. It needs fresh levels." for stage, why in afresh.items()]
    ending = f"Withdrew {protocol}" if withdrawn else f"{protocol} was closed already"
    yield Paragraph(f"{ending}. The draft of its successor is {draft}.", fates)
    if edits_moved:
        yield Paragraph(f"Your edits are in the draft, and protocols/{protocol}.toml is back as it was frozen.")
    if not stages:
        advice = (
            "No stage is left, so the draft cannot be frozen until you add one on fresh levels. For a correction of "
            "the prose, delete the draft and use `gate note`; for one more analysis, `gate explore`."
        )
        yield Paragraph(message(advice))
        return
    if set(finished.values()) - {"pass"}:
        yield Paragraph("Nothing can come after a stage that did not pass. Put one on fresh levels in its place.")
    if continues:
        advice = (
            "Make your changes now. A change of code will be disclosed as `amended`, and one of the rules also as "
            "`second-look`. Runs see a mended file only if the draft binds it."
        )
        yield Paragraph(message(advice))
    yield next_step(next)
