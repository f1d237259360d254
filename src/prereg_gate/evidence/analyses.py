"""The attempts at a stage's own analysis. Each is committed before it starts, so that none can be hidden."""

from __future__ import annotations

from typing import NamedTuple

from ..protocol.stage import Stage
from . import kinds
from .models import Analysis
from .store import EvidenceStore, LockedProtocol


class Analyses(NamedTuple):
    """What the folder `analysis` of one stage holds."""

    attempts: list[Analysis]
    """In their order: the end of each, or its start if it has no end."""
    surplus: list[str]
    """Files for which the stage has no place."""

    @property
    def done(self) -> Analysis | None:
        """The first attempt that gave an output. Stops: running it again until the output is good."""
        return next((attempt for attempt in self.attempts if attempt.outcome == "done"), None)

    @property
    def failures(self) -> int:
        """How many attempts failed of themselves."""
        return sum(attempt.outcome == "failed" for attempt in self.attempts)


def read_analyses(store: EvidenceStore, locked: LockedProtocol, stage: Stage) -> Analyses:
    """Sorts a stage's files of this kind into its attempts, and the rest."""
    attempts: dict[int, Analysis] = {}
    surplus = []
    for path in store.paths(kinds.ANALYSIS, *stage.ref):
        analysis = store.get(kinds.ANALYSIS, path)
        if analysis is None:
            continue
        # Stops: bringing in a good output from another stage or protocol.
        is_own = stage.analysis is not None and store.is_making(locked.path, analysis.lock)
        if not is_own or path != kinds.analysis_path(stage.ref, analysis):
            surplus.append(path)
        elif analysis.outcome != "started" or analysis.attempt not in attempts:
            attempts[analysis.attempt] = analysis
    return Analyses([attempts[number] for number in sorted(attempts)], surplus)
