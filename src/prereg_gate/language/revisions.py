"""The revisions of the language. A lock names one, so a frozen rule keeps its meaning when a default changes.

A revision is only a table of defaults. A stage can ask for each of them by name under `defaults`, and a call for
those that are its options. So no code exists just for old files.
"""

from __future__ import annotations

from typing import NamedTuple


class Revision(NamedTuple):
    """What a rule means where it does not say. `defaults.CHOICES` lists what each column takes."""

    number: int
    mean_method: str
    """`method=` of `lower` and `upper`, and of a t test. It decides what they make of true-or-false values."""
    rate_method: str
    """`method=` of `rate_lower` and `rate_upper`."""
    bootstrap_method: str
    """`method=` of `boot_lower` and `boot_upper`."""
    if_all_zero: str
    """`if_all_zero=` of `p_value`: what a test gives that has no answer because every value is 0."""
    single_precision: str
    """Whether a widened 32-bit float stands for its "short" decimal, or is "exact"."""
    observed_part: str
    """Which of the parts of an `and` or `or` that came out alike a gate shows: the "first", or by its "margin"."""


REVISIONS = {
    1: Revision(
        number=1,
        mean_method="t",
        rate_method="clopper-pearson",
        bootstrap_method="percentile",
        if_all_zero="unknown",
        single_precision="exact",
        observed_part="first",
    ),
    2: Revision(
        number=2,
        mean_method="auto",
        rate_method="clopper-pearson",
        bootstrap_method="expanded",
        if_all_zero="one",
        single_precision="short",
        observed_part="margin",
    ),
}
CURRENT = REVISIONS[max(REVISIONS)]
"""The revision of every draft."""
