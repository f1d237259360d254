"""Finds the levels that only the records give: the ids of counted units, and each unit's levels of a nested factor.

The layout must not depend on the order of the rows. So units stand in the order of their hashes, or of the column that
`first` names, and a unit's nested levels in rising order.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..errors import InvalidError, UnreadableRecordError
from ..language.nodes import Level
from ..protocol.factors import MAX_RECORDS
from ..protocol.ids import as_level, hashed
from ..protocol.layout import Layout
from ..protocol.stage import Stage
from ..stats.ties import Floats, Indices
from .cells import NOT_UTF8, number_in, plain
from .column import Cells, coded, for_each_row, renumbered

FREE_CELLS = 2_000_000
"""A layout of up to this size is never refused for its empty cells."""
MOST_CELLS_PER_ROW = 20

_NO_LEVEL = ("", "NA", "NaN", "nan", "null", "None")
_STARTS_WITH_DATE = re.compile(r"\d{4}[-/._]\d\d?[-/._]\d\d?(?!\d)")


class Found(NamedTuple):
    """An open factor in some rows."""

    levels: Sequence[Level]
    indices: Indices
    """For each row, the index of its level."""
    is_numbered: bool = False
    """No column gave the levels, so they only count the rows."""


class Placed(NamedTuple):
    """One source's rows, as far as the planned layout can place them."""

    positions: Indices
    """In the planned layout, at the first stand-in of each open factor."""
    found: Mapping[str, Found]
    order: Cells | None
    """The column that `first` names."""
    place: Callable[[int], str]


def level_in(cell: Any) -> Level | None:
    """Returns the level of an open factor that a cell names, or None if it names none."""
    value = plain(cell)
    if not isinstance(value, str | int | float):
        return None
    text = str(int(value) if isinstance(value, bool) else value)
    return None if text.strip() in _NO_LEVEL or NOT_UTF8 in text else as_level(text)


def found_in(cells: Cells) -> Found:
    """Returns the levels that a column names. A row that names none has the index -1."""
    index_of: dict[Level, int] = {}

    def index(cell: Any) -> int:
        level = level_in(cell)
        return -1 if level is None else index_of.setdefault(level, len(index_of))

    indices = for_each_row(cells, index, np.intp)
    return Found(list(index_of), indices)


def layout_of(stage: Stage, sources: Sequence[Placed]) -> tuple[Layout, list[Indices]]:
    """Returns the axes that some rows give a stage, and the position there of each source's rows."""
    planned = stage.layout
    unit = stage.design.unit.name
    flat = np.concatenate([np.zeros(0, dtype=np.intp), *(source.positions for source in sources)])
    indices = dict(zip(planned.names, np.unravel_index(flat, planned.shape), strict=True))
    levels = dict(planned.levels)
    if stage.design.unit.is_open:
        levels[unit], indices[unit] = _counted_units(stage, sources)
    labels = {}
    for name in stage.design.nested:
        labels[name], indices[name] = _nested_levels(name, sources, indices[unit], len(levels[unit]))
        levels[name] = range(max([1, *map(len, labels[name])]))
    axes = tuple(replace(axis, levels=levels[axis.name]) for axis in planned.axes)
    layout = Layout(axes, unit=unit, labels=labels)
    _refuse_sparse(stage, layout, len(flat))
    positions = np.ravel_multi_index(tuple(indices.values()), layout.shape) if len(flat) else flat
    return layout, np.split(positions, np.cumsum([len(source.positions) for source in sources])[:-1])


def _refuse_sparse(stage: Stage, layout: Layout, rows: int) -> None:
    """Keeps memory in step with the rows. Every unit takes as much room as the largest one."""
    # A trial that is in one arm leaves a cell empty in each other, however even the units are.
    limit = min(MAX_RECORDS, max(FREE_CELLS, MOST_CELLS_PER_ROW * rows * stage.design.arms.size))
    if layout.size > limit:
        shape = " by ".join(f"{len(axis):,} {axis.name}" for axis in layout.axes)
        raise InvalidError(
            "too-uneven",
            f"The {rows:,} rows of {stage.ref} would take {layout.size:,} cells ({shape}), since each unit gets as "
            f"many as the largest. For these rows, the limit is {limit:,}.",
            "Look for rows that have another unit's id. If the sizes are right, average the replicates in your own "
            "pipeline, and hand in one row for each unit and arm.",
        )


def _merged(name: str, sources: Sequence[Placed], key: Callable[[Level], Any]) -> tuple[list[Level], Indices]:
    """Returns the levels that any row has, in the order of their keys, and each row's index among them."""
    by_key: dict[Any, Level] = {}
    keys_by_source = []
    for source in sources:
        found = source.found[name]
        keys = {index: key(found.levels[index]) for index in np.flatnonzero(np.bincount(found.indices)).tolist()}
        by_key.update({level_key: found.levels[index] for index, level_key in keys.items()})
        keys_by_source.append(keys)
    rank_of = {level_key: rank for rank, level_key in enumerate(sorted(by_key))}
    indices = [np.zeros(0, dtype=np.intp)]
    for source, keys in zip(sources, keys_by_source, strict=True):
        ranks = np.zeros(len(source.found[name].levels), dtype=np.intp)
        ranks[list(keys)] = [rank_of[level_key] for level_key in keys.values()]
        indices.append(ranks[source.found[name].indices])
    return [by_key[level_key] for level_key in rank_of], np.concatenate(indices)


def _counted_units(stage: Stage, sources: Sequence[Placed]) -> tuple[Sequence[Level], Indices]:
    """Returns the ids in their order, and each row's index among them."""
    ids, indices = _merged(stage.design.unit.name, sources, hashed)
    if not stage.design.first or not ids:
        return tuple(ids), indices
    starts = np.full(len(ids), np.nan)
    np.fmin.at(starts, indices, np.concatenate([_times(stage.design.first, source) for source in sources]))
    if np.isnan(starts).any():
        problem = f"no row has a value of `{stage.design.first}`, by which the first units are taken"
        place = f"{stage.design.unit.name} {ids[int(np.isnan(starts).argmax())]}"
        raise UnreadableRecordError(place, problem, "Fill it in.")
    order = np.argsort(starts, kind="stable")
    return tuple(ids[index] for index in order.tolist()), np.argsort(order)[indices]


def _times(name: str, source: Placed) -> Floats:
    """Returns each row's number or time in the column that orders the units."""
    assert source.order is not None
    column = coded(source.order)
    times = [_time_in(plain(cell)) for cell in column.distinct]
    for index, time in enumerate(times):
        # Stops "1/10/2024" from being put before "2/9/2024", in whichever way it is meant.
        if time is None and isinstance(column.distinct[index], str):
            cell = column.distinct[index][:60]
            problem = f"`{name}` is {cell!r}, which is not a number, nor a date with the year first"
            raise UnreadableRecordError(source.place(column.first_row_with(index)), problem, "Write 2024-03-01 14:30.")
    return np.take(np.array(times, dtype=float), column.which)


def _time_in(cell: Any) -> float | None:
    """Returns a cell's number, or the seconds of its date and time. PsychoPy writes 2024-03-01_14h30.05.123."""
    number = number_in(cell)
    text = str(cell).strip()
    if number is not None or not _STARTS_WITH_DATE.match(text):
        return number
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if re.search(r"[ap]\.?m", text, re.IGNORECASE):
        return None
    year, month, day, hour, minute, second, *_ = [*map(int, re.findall(r"\d{1,9}", text)), 0, 0, 0]
    with suppress(ValueError):
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    return None


def _nested_levels(
    name: str, sources: Sequence[Placed], units: Indices, count: int
) -> tuple[list[list[Level]], Indices]:
    """Returns the levels of each of `count` units, and each row's place among those of its own unit."""
    levels, indices = _merged(name, sources, lambda level: (isinstance(level, str), level))
    pairs, pair_of_row = renumbered(units * len(levels) + indices)
    unit_of_pair, level_of_pair = np.divmod(pairs, max(1, len(levels)))
    starts = np.searchsorted(unit_of_pair, np.arange(count + 1))
    in_order = np.array(levels, dtype=object)[level_of_pair].tolist()
    labels = [in_order[start:stop] for start, stop in pairwise(starts.tolist())]
    return labels, pair_of_row - starts[units]
