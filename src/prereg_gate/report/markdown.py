"""Draws a document as GitHub-flavoured Markdown, in which users' text is never markup."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from html import escape

from .document import Block, Fields, Items, Line, Listing, Paragraph, Plot, Section, Span, Table, spans
from .media import fit
from .text import one_line, safe

# What is markup anywhere in a line. An underscore between two letters or digits is not.
_INLINE_MARKUP = re.compile(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])")
# The place for a backslash in a line that would start a numbered list, a list or a rule.
_LINE_MARKUP = re.compile(r"^\d+(?=[.)](?: |$))|^(?=[-+](?: |$)|--)")
_STRONG_TONES = ("bold", "bad", "warn")
_CALLOUTS = ("bad", "warn")


def markdown(blocks: Iterable[Block]) -> str:
    """Returns the document as Markdown, with a final line break."""
    return _blocks(fit(blocks, "markdown")) + "\n"


def _blocks(blocks: Iterable[Block]) -> str:
    parts: list[str] = []
    for block in blocks:
        parts.extend(_block(block))
    return _separated(parts)


def _separated(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part)


def _block(block: Block) -> Iterator[str]:
    match block:
        case Section():
            yield _section(block)
        case Paragraph(line, details):
            yield _line(line)
            yield _list(details)
        case Items(lines):
            yield _list(lines)
        case Fields(pairs):
            yield "\n".join(f"- **{_line(label)}:** {_line(value)}" for label, value in pairs)
        case Listing(text):
            fence = _fence(text, shortest=3)
            yield f"{fence}\n{safe(text.expandtabs(4)).rstrip()}\n{fence}"
        case Table():
            yield _table(block)


def _section(section: Section) -> str:
    title = _line(section.title)
    if section.box:
        title = _line(Span("".join(span.text for span in spans(section.title)), "bold"))
    elif title:
        title = f"{'#' * section.level} {title}"
    text = _separated([title, _line(section.subtitle), _blocks(section.blocks)])
    if section.box in _CALLOUTS:
        return "\n".join(f"> {line}".rstrip() for line in text.split("\n"))
    return text


def _list(lines: Iterable[Line]) -> str:
    return "\n".join(f"- {_line(line)}" for line in lines)


def _table(table: Table) -> str:
    """Draws a table. The rows' notes become one more column, since Markdown has no cell that spans a row."""
    rows = list(table.rows)
    titles = [_line(column.title) for column in table.columns]
    alignments = ["--:" if column.numeric else "---" for column in table.columns]
    has_notes = any(row.notes for row in rows)
    if has_notes:
        titles.append("note")
        alignments.append("---")
    grid = [titles, alignments]
    for row in rows:
        cells = [_line(cell.description if isinstance(cell, Plot) else cell) for cell in row.cells]
        if has_notes:
            cells.append("; ".join(map(_line, row.notes)))
        grid.append(cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in grid)


def _line(line: Line) -> str:
    text = "".join(map(_span, spans(line))).strip()
    # A real line break would let the rest of users' text start a block of its own.
    text = text.replace("\n", "<br>")
    return _LINE_MARKUP.sub(r"\g<0>\\", text)


def _span(span: Span) -> str:
    # Parsers differ on a bar inside a table's code, so such code is written as plain text.
    if span.form in ("code", "quoted") and "|" not in span.text:
        return _code(one_line(span.text))
    text = _INLINE_MARKUP.sub(r"\\\g<0>", escape(safe(span.text), quote=False))
    words = text.strip()
    if span.tone in _STRONG_TONES and words:
        # Asterisks beside a space are not emphasis, so the spaces stay outside.
        return text.replace(words, f"**{words}**", 1)
    return text


def _code(text: str) -> str:
    if not text:
        return ""
    fence = _fence(text, shortest=1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _fence(text: str, shortest: int) -> str:
    """Returns a run of backticks longer than any in `text`, which therefore cannot end it early."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)
