"""A stage's records, as one array for each metric."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import NotNowError, listed, suggestion
from ..language.needs import Need
from ..language.values import Array, Value
from ..protocol.factors import label
from ..protocol.stage import Stage
from ..stats.ties import Indices
from .cells import ABSENT, CellError, Cells, to_value
from .objects import Columns
from .rows import unreadable


@dataclass
class Batch:
    """Some records of a stage: where each stands in the plan, its cells, and where it was found."""

    positions: Indices
    column: Callable[[str], Cells]
    place: Callable[[int], str]
    keys: Callable[[int], Mapping[str, Any]] = lambda _: {}

    @classmethod
    def of(cls, metrics: Mapping[int, Mapping[str, Any]], name: Callable[[int], str]) -> Batch:
        positions, rows = list(metrics), list(metrics.values())
        return cls(
            np.array(positions, dtype=np.intp),
            Columns(rows).__getitem__,
            lambda at: name(positions[at]),
            rows.__getitem__,
        )


@dataclass
class Table:
    stage: Stage
    batches: Sequence[Batch]
    sources: list[str] = field(default_factory=list)
    """The files that the records came from."""
    needs: Mapping[str, Need] | None = None
    """What to read, where that is not what the stage's own rules need."""

    @property
    def present(self) -> Array:
        found = np.zeros(self.stage.layout.size, dtype=bool)
        for batch in self.batches:
            found[batch.positions] = True
        return found

    def require_complete(self, remedy: str) -> None:
        missing, grid = np.flatnonzero(~self.present), self.stage.layout
        if len(missing):
            shown = [label(grid[int(index)]) for index in missing[:5]]
            raise NotNowError(
                "records-missing",
                f"{self.stage.ref} has {grid.size - len(missing):,} of its {grid.size:,} records. "
                f"Missing: {'; '.join(shown)}{'; ...' if len(missing) > 5 else '.'}",
                remedy,
            )

    def _value(self, batch: Batch, name: str, need: Need) -> Value:
        cells = batch.column(name)
        if frozenset() not in need.picks:
            asked = (
                cell is not ABSENT or need.applies(self.stage.layout[int(at)])
                for cell, at in zip(cells, batch.positions, strict=True)
            )
            cells = [cell if keep else None for cell, keep in zip(cells, asked, strict=True)]
        try:
            return to_value(cells, need)
        except CellError as error:
            keys = [str(key) for key in batch.keys(error.index)] if cells[error.index] is ABSENT else []
            remedy = suggestion(name, keys) + error.remedy + (f" The record has {listed(keys, 20)}." if keys else "")
            raise unreadable(batch.place(error.index), f"`{name}` {error.problem}", remedy) from None

    def columns(self) -> dict[str, Value]:
        """Each metric that the rules need, as a batch of one. Records that are not there are unknown."""
        size, shape, found = self.stage.layout.size, (1, *self.stage.layout.shape), {}
        for name, need in (self.needs or self.stage.rules.needs).items():
            data, text = np.full(size, np.nan), None if need.number else np.full(size, None)
            for batch in self.batches:
                value = self._value(batch, name, need)
                data[batch.positions] = value.data
                if text is not None:
                    text[batch.positions] = value.text
            found[name] = Value.exact(data.reshape(shape), None if text is None else text.reshape(shape))
        return found

    def contradicts(self, kept: Mapping[str, Value]) -> bool:
        """Whether the records that are here give other values than `kept`, or stand twice."""
        present = self.present.reshape(1, *self.stage.layout.shape)
        for name, value in self.columns().items():
            now, then = value.map(lambda array: array[present]), kept[name].map(lambda array: array[present])
            if not np.array_equal(now.data, then.data, equal_nan=True):
                return True
            if now.text is not None and ((now.text != then.text) & np.isnan(now.data)).any():
                return True
        return sum(len(batch.positions) for batch in self.batches) > int(present.sum())


def narrowed(columns: Mapping[str, Value], origin: Stage, stage: Stage) -> dict[str, Value]:
    """Columns in the layout of `origin`, cut down to the levels of `stage` and put in its layout."""
    order = [0, *(1 + origin.layout.names.index(name) for name in stage.layout.names)]
    index = np.ix_(
        [0], *([origin.layout.finders[axis.name](level) for level in axis.levels] for axis in stage.layout.axes)
    )
    return {name: value.map(lambda array: array.transpose(order)[index]) for name, value in columns.items()}
