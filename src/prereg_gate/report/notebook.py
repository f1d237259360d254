"""Shows a result in a notebook."""

from __future__ import annotations

from ..engine.result import Result
from .html import fragment
from .verdict import verdict


def as_html(result: Result) -> str:
    """Returns the verdict as a fragment of HTML."""
    return fragment(verdict(result))
