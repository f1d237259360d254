"""Draws a document as HTML, by the templates in `templates/`. Jinja escapes all text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from .document import Block, Plot, Section, spans
from .media import fit
from .plots import svg
from .text import safe


def page(title: str, blocks: Iterable[Block]) -> str:
    """Returns a whole page, which loads nothing and runs no script."""
    fitted = fit(blocks, "html")
    template = _environment().get_template("page.html")
    return template.render(title=title, blocks=fitted, contents=list(_anchored_sections(fitted)))


def fragment(blocks: Iterable[Block]) -> str:
    """Returns a part of a page, for a notebook."""
    return _environment().get_template("fragment.html").render(blocks=fit(blocks, "html"))


def _anchored_sections(blocks: Iterable[Block]) -> Iterator[Section]:
    for block in blocks:
        if isinstance(block, Section):
            if block.anchor:
                yield block
            yield from _anchored_sections(block.blocks)


def _drawing(plot: Plot) -> Markup:
    """Marks a plot's SVG as needing no escaping. That is safe because it is made from numbers alone."""
    return Markup(svg(plot.subject))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["spans"] = spans
    environment.filters["type"] = lambda value: type(value).__name__
    environment.filters["text"] = lambda text: safe(text.expandtabs(4))
    environment.filters["drawing"] = _drawing
    return environment
