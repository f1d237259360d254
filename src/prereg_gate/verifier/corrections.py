"""Faults of the engine that a release has corrected. They are data: no old code is kept.

A gate from before a correction may differ from what this release derives. If a row here explains that, it is disclosed
as `recomputed`. It can cost a pass and never gives one, since a pass needs both verdicts.

To correct the engine, raise `GATE_VERSION`, add a row that names the new version, and say so in the
changelog.
"""

from __future__ import annotations

from typing import NamedTuple


class Correction(NamedTuple):
    """One change to what the engine computes."""

    since: int
    """The first format of gates that has the corrected numbers."""
    functions: frozenset[str]
    """Every function of the language whose value may have moved."""
    summary: str
    """What was wrong, in a few words."""


CORRECTIONS: tuple[Correction, ...] = ()
