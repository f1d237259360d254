"""Where a stage's records come from: `run`, `records` or `records_from`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .sources import Source

if TYPE_CHECKING:
    from .stage import Stage


class Runs(NamedTuple):
    """`gate` makes the records, by starting one process for each."""

    command: Sequence[str]
    timeout: float | None
    """The seconds after which a run counts as failed."""
    attempts: int
    """How often one run may fail."""
    rerun_tolerance: float
    """How far a metric may move when a run is made again."""
    output: str | None = None
    """The file that the command writes by itself, in place of GATE_OUTPUT."""


class Imported(NamedTuple):
    """The user's own pipeline makes the records, and `gate` reads its files."""

    sources: tuple[Source, ...]
    retrospective: bool
    """Whether the records may predate the freeze."""


class Reused(NamedTuple):
    """The records are those of an earlier stage, judged again by new rules."""

    stage: Stage


Origin = Runs | Imported | Reused
"""A stage has exactly one of these."""
