"""TRANSITIONAL: `Frames` is `batch.StageBatch`, and `handed_on` is in `earlier`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..stats.ties import Indices, Truths
from .batch import StageBatch
from .earlier import handed_on as handed_on  # TRANSITIONAL


@dataclass(eq=False, repr=False)
class Frames(StageBatch):  # TRANSITIONAL: `StageBatch(...).after_exclusion()`, with `within_limit`
    units: Indices | None = None

    def excluded(self) -> Truths:
        dropped = self.after_exclusion().dropped
        return np.zeros((self.size, self._unit_count), dtype=bool) if dropped is None else dropped

    def keeping(self, members: Indices, units: Indices) -> Frames:
        columns = {name: value.map(lambda array: array[members]) for name, value in self.columns.items()}
        return replace(self, columns=columns, dropped=self.excluded()[members])
