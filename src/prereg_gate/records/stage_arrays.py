"""A stage's records, as one array for each metric."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import MissingRecordsError, UnreadableRecordError, counted, listed, suggestion
from ..language.needs import Need
from ..language.values import Value
from ..protocol.factors import label
from ..protocol.ids import hashed
from ..protocol.layout import Layout
from ..protocol.stage import Stage
from ..stats import arrays
from ..stats.ties import Indices, Truths
from .cells import CellError, to_value
from .column import ABSENT, Cells, Coded, Numbers, are_absent
from .filtering import as_written
from .objects import Columns
from .open_levels import Found, Placed, layout_of
from .sheet import Tally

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
    left_out: Mapping[str, int] = {}
    """How many of the source's rows are not among them, by reason."""
    gap: Callable[[int], str] = lambda _: ""
    """Says why a record may lack cells, as where a lookup has no row for it."""
    key: Callable[[str], str] = str
    """Returns the name that the files have for a metric."""
    found: Mapping[str, Found] = {}
    """The levels of each open factor. Until `StageArrays` has them all, `positions` is at the first stand-in."""
    order: Cells | None = None
    """The column by which the first counted units are taken."""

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
        self.grid = stage.layout
        """The axes of the arrays, with the levels that the records give an open factor."""
        if len(stage.layout.listed) < len(stage.layout.axes):
            placed = [Placed(group.positions, group.found, group.order, group.place) for group in groups]
            self.grid, positions = layout_of(stage, placed)
            self.groups = [group._replace(positions=own) for group, own in zip(groups, positions, strict=False)]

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
    def left_out(self) -> Tally:
        """How many rows were read and are not among the records, by reason."""
        tally = Tally()
        for group in self.groups:
            tally.update(group.left_out)
        return tally

    @cached_property
    def recorded(self) -> Layout:
        """The axes, with only those cells present that have a record."""
        return self.grid.with_only(group.positions for group in self.groups)

    @cached_property
    def laid_out(self) -> Stage:
        """The stage, with the layout that is judged.

        Unless the design lets it be absent, the cell of a missing record is present and unknown. This stops a run that
        always fails from being passed over.
        """
        design = self.stage.design
        if design.is_full_grid and (design.may_miss is None or self.is_complete):
            return self.stage
        return self.stage.on(design.laid_out(self.recorded))

    @property
    def has_duplicates(self) -> bool:
        """Whether some cell has more than one record."""
        return sum(len(group.positions) for group in self.groups) > self.recorded.count

    @property
    def is_complete(self) -> bool:
        """Whether every record that the design needs is there."""
        return self.recorded.count > 0 and not self.stage.design.gaps(self.recorded).any()

    def require_complete(self, remedy: str) -> None:
        """Raises MissingRecordsError, with the first few that are missing, unless the records are complete."""
        if not self.is_complete:
            raise missing_records(self.stage, self.recorded, self.stage.design.gaps(self.recorded), remedy)

    def columns(self) -> dict[str, Value]:
        """Returns each needed metric along the axes of `grid`, as a batch of one."""
        return {name: self._column(name, need) for name, need in self.needs.items()}

    def _column(self, name: str, need: Need) -> Value:
        layout = self.grid
        numbers = np.full(layout.size, np.nan)
        texts = None if need.number else np.full(layout.size, None)
        written_as_truth = False
        for group in self.groups:
            value = self._value(group, name, need)
            numbers[group.positions] = value.data
            written_as_truth |= value.written_as_truth
            if texts is not None:
                texts[group.positions] = value.text
        shape = (1, *layout.shape)
        data = numbers.reshape(shape)
        return Value(data, np.abs(data), None if texts is None else texts.reshape(shape), None, written_as_truth)

    def _value(self, group: RecordGroup, name: str, need: Need) -> Value:
        """Converts one group's cells of a metric."""
        cells = group.column(name)
        if frozenset() not in need.picks:
            cells = self._unknown_where_not_asked(cells, group.positions, need)
        try:
            return to_value(cells, need)
        except CellError as error:
            remedy = error.remedy
            key = group.key(name)
            record = group.as_object(error.index)
            keys = list(map(str, record))
            if cells[error.index] is ABSENT and keys:
                cause = group.gap(error.index) or suggestion(key, keys)
                remedy = f"{cause}{remedy} The record has {listed(keys, 20)}."
                if group.paths and "." in key and not are_absent(cells).all():
                    remedy += f" Other records have it. In a draft, `finite({as_written(name)})` lets some lack it."
                elif group.paths:
                    remedy += shape_hint(key, record, name)
            subject = f"`{name}`" if key == name else f"`{key}`, which is read as `{name}`,"
            raise UnreadableRecordError(group.place(error.index), f"{subject} {error.problem}", remedy) from None

    def _unknown_where_not_asked(self, cells: Cells, positions: Indices, need: Need) -> Cells:
        """Lets a record lack a metric that the rules ask only of other levels."""
        if isinstance(cells, Numbers) or (isinstance(cells, Coded) and ABSENT not in cells.distinct):
            return cells
        filled = list(cells)
        for index, cell in enumerate(filled):
            if cell is ABSENT and not need.applies(self.grid[int(positions[index])]):
                filled[index] = None
        return filled

    def contradicts(self, judged: Layout, stored_values: Mapping[str, Value], beyond: Collection[str] = ()) -> bool:
        """Whether the records that are here give other values than the stored ones, stand twice, or were not judged.

        `beyond` has the hashes of the counted units that came after the planned number.
        """
        recorded = self.recorded.mask.ravel()
        if not recorded.any():
            return False
        positions = judged.positions_of(self.recorded) if judged is not self.grid else np.flatnonzero(recorded)
        cells = np.flatnonzero(recorded)
        # Stops dropping a unit or a trial that turned out badly, where no list would show the gap.
        unjudged = np.unravel_index(cells[positions < 0], self.grid.shape)[self.grid.names.index(self.grid.unit)]
        if any(hashed(self.grid.units[unit]) not in beyond for unit in arrays.distinct(unjudged).tolist()):
            return True
        places = positions[positions >= 0]
        current = [_at(column, cells[positions >= 0]) for column in self.columns().values()]
        if self.has_duplicates:
            return True
        stored = [stored_values[name] for name in self.needs]
        if all(_agree(ours, _at(theirs, places)) for ours, theirs in zip(current, stored, strict=True)):
            return False
        unordered = self._unordered_factors()
        if not unordered:
            return True
        # The rows may have been sorted, so each only has to be among the judged ones, as often as it stands here.
        all_places = np.flatnonzero(judged.mask)
        judged_rows = _row_counts(judged, unordered, all_places, [_at(column, all_places) for column in stored])
        return not _row_counts(judged, unordered, places, current) <= judged_rows

    def _unordered_factors(self) -> list[str]:
        """The nested factors whose levels only count the rows, and which no rule or script can look at."""
        if self.stage.analysis:
            return []
        names = []
        for name in self.stage.design.nested:
            is_numbered = all(group.found[name].is_numbered for group in self.groups if len(group.positions))
            if is_numbered and name not in self.stage.rules.nested_factors:
                names.append(name)
        return names


def _at(column: Value, positions: Indices) -> Value:
    """Returns a column's cells at some flat positions."""
    return column.map(lambda array: array.ravel()[positions])


def _agree(current: Value, stored: Value) -> bool:
    """Whether two runs of cells have the same values. The spelling of a number does not matter."""
    if not np.array_equal(current.data, stored.data, equal_nan=True):
        return False
    return current.text is None or not ((current.text != stored.text) & np.isnan(current.data)).any()


def _row_counts(
    layout: Layout, unordered: Collection[str], positions: Indices, columns: Sequence[Value]
) -> Counter[tuple[Any, ...]]:
    """Counts the records that have the same values and the same levels, but for those of the `unordered` factors."""
    indices = zip(layout.names, np.unravel_index(positions, layout.shape), strict=True)
    fields = [places.tolist() for name, places in indices if name not in unordered]
    for column in columns:
        cells = column.data.astype(object)
        is_no_number = np.isnan(column.data)
        cells[is_no_number] = None if column.text is None else column.text[is_no_number]
        fields.append(cells.tolist())
    return Counter(zip(*fields, strict=True))


def missing_records(stage: Stage, recorded: Layout, gaps: Truths, remedy: str) -> MissingRecordsError:
    """Returns the error that names the first few of some gaps, as `Design.gaps` gives them."""
    design = stage.design
    summary = f"{stage.ref} has {recorded.count:,} of its {recorded.size:,} records."
    if not design.is_full_grid:
        lacking = counted(int(recorded.by_unit(gaps).sum()), "unit")
        summary = f"{stage.ref} lacks records of {lacking}." if recorded.count else f"{stage.ref} has no records."
    places = np.argwhere(gaps)
    shown = []
    for place in places[:_MISSING_SHOWN].tolist():
        levels = recorded.levels_at(recorded.axes, place)
        shown.append(label({name: levels[name] for name in levels if name not in (*design.between, *design.nested)}))
    ending = "; ..." if len(places) > _MISSING_SHOWN else "."
    message = f"{summary} Missing: {'; '.join(shown)}{ending}" if shown else summary
    return MissingRecordsError(message, remedy)


def shape_hint(key: str, row: Mapping[str, Any], name: str, is_factor: bool = False) -> str:
    """Names the key of a source that would read a document whose row lacks `key`, with a space before it.

    `name` is the metric or factor that is read from there.
    """
    for outer, value in row.items():
        if isinstance(value, list) and any(isinstance(item, Mapping) and key in item for item in value):
            return f' A draft reads the rows inside it with `rows = "{outer}"`.'
        if isinstance(value, Mapping) and key in value:
            return f' A draft reads it with `columns = {{ {name} = "{outer}.{key}" }}`.'
    if not is_factor:
        return " A draft can name another key with `columns`, or choose among a log's rows with `take` or `where`."
    return (
        f' A draft names another key with `columns = {{ {name} = "some.key" }}`. If the levels are keys or indices, it'
        f' reads them with `columns = {{ x = "x.{{{name}}}" }}`; if they are in another file, with `lookup`.'
    )


def narrowed(columns: Mapping[str, Value], maker: Stage, stage: Stage) -> dict[str, Value]:
    """Cuts columns in the layout of `maker` down to the levels of `stage`, and puts them in its layout."""
    axis_order = [0]  # the batch
    indices = [[0]]
    for axis in stage.layout.axes:
        axis_order.append(1 + maker.layout.names.index(axis.name))
        find = maker.layout.finders[axis.name]
        all_levels = range(len(maker.layout.levels[axis.name]))
        indices.append(list(all_levels if axis.is_open else map(find, axis.levels)))
    cells = np.ix_(*indices)
    return {name: value.map(lambda array: array.transpose(axis_order)[cells]) for name, value in columns.items()}
