"""A stage's records, as one array for each metric."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import MissingRecordsError, UnreadableRecordError, listed, suggestion
from ..language.needs import Need
from ..language.values import Value
from ..protocol.design import Layout
from ..protocol.factors import label
from ..protocol.stage import Stage
from ..stats.ties import Indices
from .cells import ABSENT, CellError, Cells, to_value
from .objects import Columns

_MISSING_SHOWN = 5


class RecordGroup(NamedTuple):
    """The records that come from one source. `place` and `as_object` take a record's index within the group."""

    positions: Indices
    """Where each record stands in the stage's layout, flattened."""
    column: Callable[[str], Cells]
    place: Callable[[int], str]
    as_object: Callable[[int], Mapping[str, Any]]
    paths: Sequence[str] = ()
    """The user's files that hold the records."""

    @classmethod
    def of(cls, metrics: Mapping[int, Mapping[str, Any]], place: Callable[[int], str]) -> RecordGroup:
        """Makes a group of each run's metrics, by run number. `place` names a run in an error."""
        runs = list(metrics)
        rows = list(metrics.values())
        positions = np.array(runs, dtype=np.intp)  # the plan and the layout have one order
        return cls(positions, Columns(rows).__getitem__, lambda index: place(runs[index]), rows.__getitem__)


class StageArrays:
    """The records of a stage that are there. `needs` are the metrics to read, by default those of its own rules."""

    def __init__(self, stage: Stage, groups: Sequence[RecordGroup], needs: Mapping[str, Need] | None = None) -> None:
        self.stage = stage
        self.groups = groups
        self.needs = stage.rules.needs if needs is None else needs

    @classmethod
    def of_runs(
        cls,
        stage: Stage,
        metrics: Mapping[int, Mapping[str, Any]],
        place: Callable[[int], str],
        needs: Mapping[str, Need] | None = None,
    ) -> StageArrays:
        """Takes the metrics of the runs that `gate` made, by run number. `place` names a run in an error."""
        return cls(stage, [RecordGroup.of(metrics, place)], needs)

    @cached_property
    def sources(self) -> list[str]:
        """The user's files that the records came from."""
        paths: list[str] = []
        for group in self.groups:
            paths.extend(group.paths)
        return paths

    @cached_property
    def recorded(self) -> Layout:
        """The stage's layout, with only those cells present that have a record."""
        return self.stage.layout.with_only(group.positions for group in self.groups)

    @property
    def has_duplicates(self) -> bool:
        """Whether some cell has more than one record."""
        return sum(len(group.positions) for group in self.groups) > self.recorded.count

    @property
    def is_complete(self) -> bool:
        """Whether every record that the design needs is there."""
        return len(self.stage.design.missing(self.recorded)) == 0

    def require_complete(self, remedy: str) -> None:
        """Raises MissingRecordsError, with the first few that are missing, unless the records are complete."""
        layout = self.stage.layout
        missing = self.stage.design.missing(self.recorded)
        if len(missing) == 0:
            return
        shown = "; ".join(label(layout[int(position)]) for position in missing[:_MISSING_SHOWN])
        ending = "; ..." if len(missing) > _MISSING_SHOWN else "."
        raise MissingRecordsError(
            f"{self.stage.ref} has {self.recorded.count:,} of its {layout.count:,} records. Missing: {shown}{ending}",
            remedy,
        )

    def columns(self) -> dict[str, Value]:
        """Returns each needed metric in the stage's layout, as a batch of one.

        The cell of a missing record is unknown, not absent. This stops a run that always fails from being passed over.
        """
        return {name: self._column(name, need) for name, need in self.needs.items()}

    def _column(self, name: str, need: Need) -> Value:
        layout = self.stage.layout
        numbers = np.full(layout.size, np.nan)
        texts = None if need.number else np.full(layout.size, None)
        for group in self.groups:
            value = self._value(group, name, need)
            numbers[group.positions] = value.data
            if texts is not None:
                texts[group.positions] = value.text
        return Value.exact(numbers, texts).map(lambda array: array.reshape(1, *layout.shape))

    def _value(self, group: RecordGroup, name: str, need: Need) -> Value:
        """Converts one group's cells of a metric."""
        cells = group.column(name)
        if frozenset() not in need.picks:
            cells = self._unknown_where_not_asked(cells, group.positions, need)
        try:
            return to_value(cells, need)
        except CellError as error:
            remedy = error.remedy
            keys = [str(key) for key in group.as_object(error.index)] if cells[error.index] is ABSENT else []
            if keys:
                remedy = f"{suggestion(name, keys)}{remedy} The record has {listed(keys, 20)}."
            raise UnreadableRecordError(group.place(error.index), f"`{name}` {error.problem}", remedy) from None

    def _unknown_where_not_asked(self, cells: Cells, positions: Indices, need: Need) -> Cells:
        """Lets a record lack a metric that the rules ask only of other levels."""
        filled = list(cells)
        for index, cell in enumerate(filled):
            if cell is ABSENT and not need.applies(self.stage.layout[int(positions[index])]):
                filled[index] = None
        return filled

    def contradicts(self, stored_values: Mapping[str, Value]) -> bool:
        """Whether the records that are here give other values than the stored ones, or stand twice."""
        recorded = self.recorded.mask[None]
        for name, column in self.columns().items():
            current = column.map(lambda array: array[recorded])
            stored = stored_values[name].map(lambda array: array[recorded])
            if not np.array_equal(current.data, stored.data, equal_nan=True):
                return True
            # The spelling of a number does not matter.
            if current.text is not None and ((current.text != stored.text) & np.isnan(current.data)).any():
                return True
        return self.has_duplicates


def narrowed(columns: Mapping[str, Value], maker: Stage, stage: Stage) -> dict[str, Value]:
    """Cuts columns in the layout of `maker` down to the levels of `stage`, and puts them in its layout."""
    axis_order = [0]  # the batch
    indices = [[0]]
    for axis in stage.layout.axes:
        axis_order.append(1 + maker.layout.names.index(axis.name))
        find = maker.layout.finders[axis.name]
        indices.append([find(level) for level in axis.levels])
    cells = np.ix_(*indices)
    return {name: value.map(lambda array: array.transpose(axis_order)[cells]) for name, value in columns.items()}
