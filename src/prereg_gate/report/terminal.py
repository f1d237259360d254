"""Draws a document for a terminal. No character of users' text can move the cursor or change a colour."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from .document import Block, Column, Fields, Items, Line, Listing, Paragraph, Plot, Row, Section, Span, Table, spans
from .media import fit
from .text import one_line, safe

_INDENT = "  "
_COLUMN_GAP = "  "
_NOTE_INDENT = 3 * _INDENT
_ANSI_CODES = {"good": "32", "bad": "31", "warn": "33", "dim": "2", "bold": "1"}


def terminal(blocks: Iterable[Block], colour: bool = False) -> str:
    """Returns the document as lines of text, without a final line break."""
    lines = _Renderer(colour).blocks(fit(blocks, "terminal"), margin="", follows_text=False)
    return "\n".join(line.rstrip() for line in lines)


def _text(span: Span) -> str:
    return f"`{span.text}`" if span.form == "quoted" else span.text


class _Renderer:
    """Each method draws one kind of block. `margin` is the indentation of the section that it is in."""

    def __init__(self, colour: bool) -> None:
        self.colour = colour

    def blocks(self, blocks: Iterable[Block], margin: str, follows_text: bool) -> Iterator[str]:
        """Draws blocks one under another, with an empty line before and after each section."""
        follows_section = False
        for block in blocks:
            is_section = isinstance(block, Section)
            if follows_section or (is_section and follows_text):
                yield ""
            yield from self.block(block, margin)
            follows_section = is_section
            follows_text = True

    def block(self, block: Block, margin: str) -> Iterator[str]:
        match block:
            case Section():
                yield from self.section(block, margin)
            case Paragraph(line, details):
                yield self.line(line, margin)
                for detail in details:
                    yield self.line(detail, margin + _INDENT)
            case Items(lines):
                for line in lines:
                    yield self.line(line, margin)
            case Fields(pairs):
                rows = [Row([Span(label, "dim"), value]) for label, value in pairs]
                yield from self.table(Table([Column(""), Column("")], rows, self_evident=True), margin)
            case Listing(text):
                for text_line in safe(text.expandtabs(4)).rstrip().split("\n"):
                    yield margin + text_line
            case Table():
                yield from self.table(block, margin)

    def section(self, section: Section, margin: str) -> Iterator[str]:
        """Draws the title and the subtitle on one line, and indents the rest."""
        title = [span._replace(tone=span.tone or "bold") for span in spans(section.title)]
        if title:
            yield self.line([*title, _COLUMN_GAP, *spans(section.subtitle)], margin)
            margin += _INDENT
        yield from self.blocks(section.blocks, margin, follows_text=bool(title))

    def line(self, line: Line, margin: str) -> str:
        # A line break in users' text is indented, so that what follows cannot pass for a line of the tool's own.
        line_break = "\n" + margin + _INDENT
        drawn = margin
        for span in spans(line):
            text = safe(_text(span)).replace("\n", line_break)
            drawn += self.painted(text, span.tone)
        return drawn

    def table(self, table: Table, margin: str) -> Iterator[str]:
        """Aligns the columns. Nothing is cut off, so a long last column runs on."""
        rows = list(table.rows)
        if not table.self_evident:
            rows.insert(0, Row([Span(column.title, "dim") for column in table.columns]))
        aligned_columns = []
        for index, column in enumerate(table.columns):
            cells = [row.cells[index] for row in rows]
            aligned_columns.append(self.aligned(cells, to_right=column.numeric))
        for row, *texts in zip(rows, *aligned_columns, strict=True):
            yield margin + _COLUMN_GAP.join(texts)
            for note in row.notes:
                yield self.line(note, margin + _NOTE_INDENT)

    def aligned(self, cells: Sequence[Line | Plot], to_right: bool) -> list[str]:
        """Draws a column's cells, padded to one width."""
        drawn_cells = [self.cell(cell) for cell in cells]
        column_width = max((width for _, width in drawn_cells), default=0)
        padded = []
        for text, width in drawn_cells:
            padding = " " * (column_width - width)
            padded.append(padding + text if to_right else text + padding)
        return padded

    def cell(self, cell: Line | Plot) -> tuple[str, int]:
        """Returns a cell's text and its width on the screen, to which colour codes add nothing."""
        if isinstance(cell, Plot):
            cell = cell.description
        if isinstance(cell, str):
            text = one_line(cell)
            return text, len(text)
        drawn = ""
        width = 0
        for span in spans(cell):
            text = one_line(_text(span))
            drawn += self.painted(text, span.tone)
            width += len(text)
        return drawn, width

    def painted(self, text: str, tone: str) -> str:
        if self.colour and tone:
            return f"\x1b[{_ANSI_CODES[tone]}m{text}\x1b[0m"
        return text
