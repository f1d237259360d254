"""A study as Python sees it. It only reads, and it shows nothing that the verifier has not let through."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .engine.power import Power
from .errors import InvalidError
from .evidence.models import Gate
from .report.shown import ShownAsTable
from .verifier.audit import Audit
from .workflows import explore, power
from .workflows.audit import AuditOptions, audit
from .workflows.workspace import Workspace


class ShownGate(ShownAsTable, Gate):
    """A recorded verdict. It shows as a table in a terminal and in a notebook."""


class Study:
    """The study in a folder, or above it. Each call reads the evidence anew, and raises `GateError` as a command would.

    A stage is named as on the command line: `r1`, or `<id>/r1`.
    """

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        if not Path(path).exists():
            raise InvalidError("no-study", f"There is no folder {path}.", "Name the one that holds protocols/.")
        self.path = Workspace(Path(path)).study.root

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def records(self, stage: str) -> list[dict[str, Any]]:
        """Returns a judged stage's records, as rows of factors and metrics that `pandas.DataFrame` takes."""
        evidence, _ = explore.judged(Workspace(self.path), stage)
        return explore.rows_of(evidence)

    def gate(self, stage: str) -> ShownGate:
        """Returns a stage's recorded verdict, as `gate check` prints it. It never judges a stage."""
        _, gate = explore.judged(Workspace(self.path), stage)
        return ShownGate.model_construct(**dict(gate))

    def explore(self, stage: str, rule: str) -> Any:
        """Returns the value of an expression on a judged stage: one value, or dicts by level. None is unknown."""
        return explore.explore(Workspace(self.path), stage, [rule]).values[0].observed

    def power(
        self, stage: str, assume: str | Iterable[str] = (), correlation: float = 0.0, simulations: int | None = None
    ) -> Power:
        """Returns the chance that a stage passes, from what `gate power --assume` takes or from the last rehearsal."""
        if not 0 <= correlation <= 1 or (simulations is not None and not 1 <= simulations <= 10**7):
            raise InvalidError("usage", "`correlation` is 0 to 1, and `simulations` 1 to 10 million.", "Correct it.")
        return power.power(Workspace(self.path), stage, (), _as_list(assume), correlation, simulations)

    def audit(
        self,
        milestone: int | None = None,
        require: str | Iterable[str] = (),
        allow: str | Iterable[str] = (),
        tries: int | None = None,
    ) -> Audit:
        """Returns what `gate audit` finds. A violation makes `ok` false, and a demand that is not met is in `unmet`."""
        options = AuditOptions(milestone=milestone, require=_as_list(require), allow=_as_list(allow), tries=tries)
        return audit(Workspace(self.path), options)[0]


def _as_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
