"""The three renderers, on documents made in memory."""

import html
import re
from typing import get_args

import pytest
from markdown_it import MarkdownIt

from prereg_gate.report.canvas import Scale
from prereg_gate.report.document import (
    PAGES,
    Block,
    Column,
    Fields,
    Figure,
    Items,
    Listing,
    Paragraph,
    Plot,
    PlotKey,
    Row,
    Section,
    Span,
    Table,
    badge,
    code,
    message,
)
from prereg_gate.report.html import fragment
from prereg_gate.report.markdown import markdown
from prereg_gate.report.plots import Margins, Ratio, svg
from prereg_gate.report.terminal import terminal

RENDERERS = [terminal, markdown, fragment]
PLOT = Plot(Ratio(0.5, 2.0), "half of 1")


def every_block(text):
    """One block of each kind, with `text` in each of the 14 places that take text."""
    return [
        Section(text, [Paragraph(text, [text])], subtitle=text),
        Section(Span(text, "bad"), [Items([badge(text, "warn")])], box="bad"),
        Section(text, [], box="fold"),
        Fields([(text, code(text))]),
        Listing(text),
        Table([Column(text), Column("plot")], [Row([text, PLOT], notes=[text]), Row([Span(text, "bold"), ""])]),
        Figure(PLOT, "A caption."),
        PlotKey(),
    ]


def test_the_sample_has_every_kind_of_block():
    blocks = every_block("x")
    kinds = {type(block) for block in (*blocks, *blocks[0].blocks, *blocks[1].blocks)}
    assert kinds == set(get_args(Block))


@pytest.mark.parametrize("render", RENDERERS)
def test_each_renderer_draws_every_block(render):
    drawn = render(every_block("SAMPLE"))
    assert drawn.count("SAMPLE") == 14 and "half of 1" in drawn
    assert ("A caption." in drawn) == ("<svg" in drawn) == (render is fragment)


@pytest.mark.parametrize(
    "text", ["<q>a</q>", "*a* _b_ ~~c~~", "[a](b)", "a | b", "`a` ``b", "# a", "1. a", "- a", "---", "a\\", "&amp;"]
)
def test_users_text_is_never_markup(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for to_html in (fragment, lambda blocks: parser.render(markdown(blocks))):
        page = to_html(every_block(text))
        assert set(re.findall(r"<(\w+)", page)) == set(re.findall(r"<(\w+)", to_html(every_block("x"))))
        visible = html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", page))
        assert visible.count(text) == 14


@pytest.mark.parametrize("render", RENDERERS)
def test_control_characters_are_spelt_out(render):
    drawn = render(every_block("a\x1b[2J\r\u202e"))
    assert not set(drawn) & set("\x1b\r\u202e") and drawn.count("x1b") == 14


@pytest.mark.parametrize("render", [terminal, markdown])
def test_a_line_break_in_users_text_starts_no_line_of_its_own(render):
    blocks = [block for block in every_block("a\nForged") if not isinstance(block, Listing)]
    assert "\nForged" not in render(blocks)


def test_a_terminal_aligns_columns_and_sets_sections_apart():
    rows = [Row([badge("ok", "good"), "1", "", "wide"], ["a note"]), Row(["MISS", "22.5", "", "wide"])]
    columns = [Column(""), Column("n", numeric=True), Column("empty"), Column("page", media=PAGES)]
    blocks = [Section("Title", [Table(columns, rows)], subtitle="more"), Paragraph(message("Type `gate`."), ["soon"])]
    expected = [
        "Title  more",
        "           n",
        "  ok       1",
        "        a note",
        "  MISS  22.5",
        "",
        "Type `gate`.",
        "  soon",
    ]
    assert terminal(blocks).split("\n") == expected
    coloured = terminal(blocks, colour=True)
    assert "\x1b[32mok\x1b[0m" in coloured and re.sub("\x1b\\[\\d+m", "", coloured).split("\n") == expected


def test_a_table_that_is_cut_says_so():
    rows = [Row([f"row{index}"]) for index in range(3)]
    table = Table([Column("name")], rows, row_limits={"terminal": 2, "markdown": 3})
    assert terminal([table]).endswith("row1\nOnly the first 2 rows are shown.")
    for render in (markdown, fragment):
        assert "row2" in render([table]) and "Only" not in render([table])


def test_what_a_medium_does_not_show_is_not_computed():
    blocks = iter([Paragraph("For pages.")])
    assert terminal([Section("Support", blocks, media=PAGES)]) == ""
    assert markdown([Section("Support", blocks, media=PAGES)]) == "#### Support\n\nFor pages.\n"


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0, 1], ["0", "0.5", "1"]),
        ([-0.3, 0.3], ["-0.2", "0", "0.2"]),
        ([1000, 1002], ["1000", "1000.5", "1001", "1001.5", "1002"]),
    ],
)
def test_ticks_are_round_and_labelled_exactly(values, labels):
    scale = Scale(values, 0, 100)
    assert scale.ticks(5) == [(pytest.approx(scale.place(float(label))), label) for label in labels]


def test_no_curve_is_drawn_across_an_unknown_margin():
    soft = [0.2, 0.1, None, -0.1, -0.2]
    drawing = svg(Margins([0, 1, 2, 3, 4], soft, [None] * 5, first_cliff=None))
    assert drawing.count("stroke:var(--accent)") == 2 and drawing.count("<circle") == 4
