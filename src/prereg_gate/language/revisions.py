"""The revisions of the language. A lock names one, so a frozen rule keeps its meaning when a default changes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Revision:
    """What a rule means where it does not say."""

    number: int


REVISIONS = {1: Revision(number=1)}
CURRENT = REVISIONS[max(REVISIONS)]
"""The revision of every draft."""
