"""The one table of what the verifier can find. A violation fails the audit, and a disclosure is only shown.

This module imports nothing heavy, because the command line lists the codes of `--allow`.
"""

from typing import NamedTuple


class Code(NamedTuple):
    """How one kind of finding is treated."""

    is_violation: bool
    blocks_demand: bool = False
    """Whether a disclosure leaves a demand unmet, unless `--allow` accepts it."""
    mendable: bool = False
    """Whether a violation goes away once files are put back or removed. Any other can only be owned up to."""
    passing: bool = False
    """Whether later work can clear a disclosure. No gate stores such a one."""


_MENDABLE = Code(is_violation=True, mendable=True)
_FINAL = Code(is_violation=True)
_STARRED = Code(is_violation=False, blocks_demand=True)
_STARRED_FOR_NOW = Code(is_violation=False, blocks_demand=True, passing=True)
_PLAIN = Code(is_violation=False)

CODES = {
    # Custody: each file of evidence keeps its first content.
    "evidence-changed": _MENDABLE,
    "evidence-removed": _MENDABLE,
    "evidence-made-twice": _FINAL,
    "evidence-vanished": _MENDABLE,
    # Form: each file is what its place says.
    "unreadable-evidence": _MENDABLE,
    "surplus": _MENDABLE,
    "unstamped": _MENDABLE,
    # Locks, and the files that they bind.
    "protocol-changed": _MENDABLE,
    "preserved-changed": _MENDABLE,
    "binding-changed": _MENDABLE,
    "binding-added": _MENDABLE,
    "bound-evidence": _MENDABLE,
    "critical-value": _MENDABLE,
    "false-timestamp": _MENDABLE,
    # Witnesses.
    "false-statement": _MENDABLE,
    "false-draw": _MENDABLE,
    # Order and freshness.
    "not-permitted": _FINAL,
    "pool": _FINAL,
    "out-of-order": _FINAL,
    "after-withdrawal": _FINAL,
    "touched": _FINAL,
    "early-records": _FINAL,
    "not-continuable": _FINAL,
    # Verdicts.
    "verdict-mismatch": _MENDABLE,
    "rerun-mismatch": _FINAL,
    # Disclosures, in the order in which they are shown.
    "imported": _PLAIN,
    "known": _PLAIN,
    "retrospective": _STARRED,
    "amended": _STARRED,
    "retried": _STARRED,
    "code-changed": _STARRED,
    "no-spread": _STARRED,  # unless only a reported value rests on it
    "few-units": _PLAIN,
    "paths-dropped": _STARRED,  # the same
    "degenerate-threshold": _PLAIN,
    "excluded": _PLAIN,
    "exclusion-decided": _STARRED,
    "missing": _STARRED,
    "broke-off": _STARRED,
    "best-of": _PLAIN,
    "second-look": _STARRED,
    "other-pool": _STARRED,
    "abandoned": _STARRED_FOR_NOW,
    "hidden-attempt": _STARRED_FOR_NOW,
    "unread": _STARRED_FOR_NOW,
    "not-drawn": _STARRED_FOR_NOW,  # only an audit with --witness asks
    "no-history": _STARRED_FOR_NOW,
    "inadmissible": _STARRED,
    "recomputed": _PLAIN,
    "unjudged": _PLAIN,
    "restored": _PLAIN,
    "acknowledged": _PLAIN,
    "elsewhere": _PLAIN,
    "order-unproven": _PLAIN,
    "other-study": _PLAIN,
    "source-changed": _PLAIN,
    "unverified": _PLAIN,
    "no-timestamp": _PLAIN,
    "late-timestamp": _PLAIN,
}

ALLOWABLE = tuple(name for name, code in CODES.items() if code.blocks_demand)
"""What `--allow` takes."""
