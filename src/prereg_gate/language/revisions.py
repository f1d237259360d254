"""The revisions of the language. A lock names one, so a frozen rule keeps its meaning when a default changes.

A revision is only a table of defaults. A rule can ask for each of them by name, under any revision, so no code exists
just for old files.
"""

from __future__ import annotations

from typing import NamedTuple


class Revision(NamedTuple):
    """What a rule means where it does not say. The names are keys of the tables in `inference`."""

    number: int
    mean_method: str
    """`method=` of `lower` and `upper`. It also decides what they make of true-or-false values."""
    rate_method: str
    """`method=` of `rate_lower` and `rate_upper`."""
    bootstrap_method: str
    """`method=` of `boot_lower` and `boot_upper`."""
    if_all_zero: str
    """`if_all_zero=` of `p_value`: what a test gives that has no answer because every value is 0."""


REVISIONS = {
    1: Revision(
        number=1,
        mean_method="t",
        rate_method="clopper-pearson",
        bootstrap_method="percentile",
        if_all_zero="unknown",
    ),
}
CURRENT = REVISIONS[max(REVISIONS)]
"""The revision of every draft."""
