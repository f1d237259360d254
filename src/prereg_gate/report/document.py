"""The blocks that every layout is made of.

All text in a block is plain, and each renderer escapes it, so users' text stays text. Where media differ, a block says
which of them show it, and `media.fit` applies that. Blocks and rows may be generators: what a medium does not show is
then never computed, and a document can be drawn only once.

These are named tuples, which cost far less to import than dataclasses. Nearly every command loads them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from .plots import Margins, Ratio, Strip

Medium = Literal["terminal", "markdown", "html"]
ALL_MEDIA: tuple[Medium, ...] = ("terminal", "markdown", "html")
PAGES: tuple[Medium, ...] = ("markdown", "html")
TEXT_MEDIA: tuple[Medium, ...] = ("terminal", "markdown")
HTML_ONLY: tuple[Medium, ...] = ("html",)

PAGE_ROW_LIMITS: Mapping[Medium, int] = {"markdown": 200, "html": 200}
"""For a table that grows with the study, so that a page stays small."""

Tone = Literal["", "good", "bad", "warn", "dim", "bold"]
_TONES: dict[str, Tone] = {
    "pass": "good",
    "milestone": "good",
    "fail": "bad",
    "void": "bad",
    "blocked": "bad",
    "inconclusive": "warn",
    "withdrawal": "warn",
    "note": "warn",
}


class Span(NamedTuple):
    """A piece of a line, with one look."""

    text: str
    tone: Tone = ""
    form: Literal["", "code", "quoted", "badge", "eyebrow"] = ""
    """A page sets `code` and `quoted` in a fixed-width font. A terminal puts `quoted` in backticks."""


Line = str | Span | Sequence[str | Span]


class Plot(NamedTuple):
    """Numbers that HTML draws, and the same in words for those who cannot see the drawing."""

    subject: Strip | Margins | Ratio
    description: str


class Paragraph(NamedTuple):
    """A line, and any details that are listed under it."""

    line: Line
    details: Sequence[Line] = ()


class Items(NamedTuple):
    """A list."""

    lines: Sequence[Line]


class Fields(NamedTuple):
    """Labelled values."""

    pairs: Sequence[tuple[str, Line]]


class Listing(NamedTuple):
    """Text whose lines and spaces are kept."""

    text: str


class Column(NamedTuple):
    """A column of a table. It is left out if all its cells are empty."""

    title: str
    numeric: bool = False
    media: Sequence[Medium] = ALL_MEDIA
    role: str = ""
    """The name by which the style sheet places its cells."""


class Row(NamedTuple):
    """One cell for each column, and any notes on the row as a whole."""

    cells: Sequence[Line | Plot]
    notes: Sequence[Line] = ()


class Table(NamedTuple):
    """A table. It is left out if it has no rows."""

    columns: Sequence[Column]
    rows: Iterable[Row]
    role: str = ""
    """The name by which the style sheet knows it."""
    self_evident: bool = False
    """Whether the cells need no titles, so that a terminal can save the line."""
    row_limits: Mapping[Medium, int] = {}
    """A medium that is not named here shows every row."""


class Figure(NamedTuple):
    """A plot with a caption. Only HTML shows it, so its numbers must also be in a table."""

    plot: Plot
    caption: Line


class PlotKey(NamedTuple):
    """The key to the marks in the plots of checks. Only HTML shows it."""


class Section(NamedTuple):
    """Blocks that belong together. Without a title, they are only set apart from their neighbours."""

    title: Line
    blocks: Iterable[Block]
    level: int = 4
    """The rank of its heading on a page: 1 for the page, 2 for a part, 3 for a stage."""
    subtitle: Line = ""
    anchor: str = ""
    """If given, the page's table of contents links to it."""
    box: Literal["", "bad", "warn", "fold", "panel", "panels"] = ""
    """In place of a heading: a callout in that tone, a fold that opens on a click, a panel, or panels side by side."""
    media: Sequence[Medium] = ALL_MEDIA


Block = Paragraph | Items | Fields | Listing | Table | Figure | PlotKey | Section


def tone_of(word: str) -> Tone:
    """Returns the tone of a verdict, a stage's state or a kind of event."""
    return _TONES.get(word, "")


def badge(text: str, tone: Tone = "") -> Span:
    """Marks a word that a reader scans for."""
    return Span(text, tone, "badge")


def state_badge(state: str) -> Span:
    """Shows a verdict or a state in capitals, and in its tone."""
    return badge(state.upper(), tone_of(state))


def code(text: object, tone: Tone = "") -> Span:
    """Marks a name, a rule or a hash."""
    return Span(str(text), tone, "code")


def message(text: str, tone: Tone = "") -> list[Span]:
    """Marks what one of the tool's own sentences has in backticks, which a page shows as code."""
    parts = text.split("`")
    has_unpaired_backtick = len(parts) % 2 == 0
    if has_unpaired_backtick:
        return [Span(text, tone)]
    return [Span(part, tone, "quoted" if index % 2 else "") for index, part in enumerate(parts)]


def spans(line: Line) -> list[Span]:
    """Returns a line's pieces, without those that would show nothing."""
    parts = [line] if isinstance(line, (str, Span)) else line
    pieces = [part if isinstance(part, Span) else Span(part) for part in parts]
    return [piece for piece in pieces if piece.text or piece.form == "quoted"]
