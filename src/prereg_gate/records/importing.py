"""Finds a stage's records among the rows of the user's files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InvalidError
from ..language.nodes import Axis, Level
from ..protocol.factors import Grid, as_number, identity
from ..protocol.rules import kind_of
from ..protocol.sources import Source
from ..protocol.stage import Stage
from ..stats.ties import Indices
from . import strays
from .cells import ABSENT, number_in, plain
from .documents import sheet_of
from .reading import File, Reading, take
from .rows import unreadable
from .schema import Schema
from .table import Batch, Table


def _check_schema(reading: Reading, rows: Indices, schema: Schema) -> None:
    factors = {reading.key(name) for name in reading.stage.layout.names} - set(schema.names)
    for row in rows.tolist():
        if problem := schema.problem(
            {key: cell for key, cell in reading.rows.whole(row).items() if key not in factors}
        ):
            raise unreadable(reading.rows.place(row), problem, "Correct the record.")


def _batch(reading: Reading, schema: Schema | None, others: Sequence[Grid] | None) -> tuple[Batch, list[str]]:
    """A source's records, and the files that hold them."""
    grid, found, rows = reading.stage.layout, reading.rows, reading.chosen()
    cells, indices = reading.factors(rows)
    ours = np.all([index >= 0 for index in indices.values()], axis=0)
    if not ours.all():
        if others is not None and not reading.source.known:  # a bound baseline may hold more than is asked of it
            strays.refuse_strangers(reading, rows, cells, indices, others)
        rows, indices = rows[ours], {name: index[ours] for name, index in indices.items()}
    files = np.flatnonzero(np.bincount(np.searchsorted(found.starts, rows, side="right") - 1)).tolist()
    if others is not None:
        strays.refuse_mislabelled(reading, rows, indices)
        if reading.source.template and "*" in reading.source.template.text:
            strays.refuse_second_file(reading, files)
    if schema:
        _check_schema(reading, rows, schema)
    batch = Batch(
        np.ravel_multi_index(tuple(indices[name] for name in grid.names), grid.shape),
        lambda name: take(found.column(name), rows),
        lambda at: found.place(int(rows[at])),
        lambda at: found.whole(int(rows[at])),
    )
    return batch, [found.paths[file] for file in files]


def _table(
    stage: Stage, readings: Sequence[Reading], schema: Schema | None, others: Sequence[Grid] | None, unique: bool
) -> Table:
    found = [_batch(reading, schema, others) for reading in readings if reading.rows.size]
    table = Table(stage, [batch for batch, _ in found], [path for _, paths in found for path in paths])
    if unique:
        strays.refuse_duplicates(table)
    return table


def import_files(
    stage: Stage,
    sources: Iterable[tuple[Source, Sequence[File]]],
    others: Sequence[Grid] | None,
    metrics: bool = True,
    unique: bool = False,
) -> Table:
    """`others` are the designs whose rows may share the files. With None, any stranger is passed over."""
    schema, readings = Schema(stage.schema) if stage.schema is not None and metrics else None, []
    for source, files in sources:
        readings.append(reading := Reading(stage, source))
        foreign = strays.foreign_files(stage, files, others)
        for file in files:
            if file.path not in foreign:
                reading.read(file, metrics, schema)
    return _table(stage, readings, schema, others, unique or others is not None)


def import_rows(stage: Stage, rows: Sequence[Any], others: Sequence[Grid] | None) -> Table:
    """Rows in memory. A reading option applies where the rows have not been through it already."""
    sheet = sheet_of("rows", rows, lambda index: f"index {index}")
    own, first = stage.sources[0] if len(stage.sources) == 1 else Source(), rows[0] if rows else {}
    filtered = all(name in first for name in own.where_needs)
    source = Source(
        where=own.where if filtered else None,
        where_needs=own.where_needs if filtered else {},
        numbered=None if own.numbered in first else own.numbered,
        columns={name: key for name, key in own.columns.items() if name not in first},
    )
    reading = Reading(stage, source)
    reading.rows.add("rows", sheet)
    return _table(stage, [reading], None if stage.schema is None else Schema(stage.schema), others, unique=True)


def levels_in(stage: Stage, sources: Iterable[tuple[Source, Iterable[File]]]) -> dict[str, list[Level]]:
    """The levels that pilot files hold of the unit and the replicates, which need not be the stage's."""
    found: dict[str, dict[Level, None]] = {name: {} for name in (stage.spec.unit, *stage.spec.replicates)}
    for source, files in sources:
        reading = Reading(stage, source)
        for file in files:
            reading.read(file, True, None)
        if reading.rows.size:
            cells, indices = reading.factors(reading.chosen())
            fits = [index >= 0 for name, index in indices.items() if name not in found]
            ours = np.flatnonzero(np.all([np.ones(len(cells[stage.spec.unit]), dtype=bool), *fits], axis=0))
            for name, levels in found.items():
                texts = (
                    str(cell).strip() for cell in take(cells[name], ours) if cell is not ABSENT and cell is not None
                )
                numeric = kind_of(Axis(name, stage.layout.levels[name])) == "number"
                levels.update(
                    (identity(text), None) for text in texts if text and not (numeric and as_number(text) is None)
                )
    return {name: list(levels) for name, levels in found.items()}


def is_illegible(stage: Stage, source: Source, file: File) -> bool:
    """Whether a file has content of which nobody can say whose it is. A change of spelling might make it a record."""
    reading, numeric = Reading(stage, source), kind_of(stage.design.unit) == "number"
    try:
        reading.read(file, False, None)
        cells = reading.factors(reading.chosen())[0][stage.spec.unit] if reading.rows.size else []
    except InvalidError:
        return bool(file.data.strip())
    return bool(len(cells)) and all(cell is ABSENT or (numeric and number_in(plain(cell)) is None) for cell in cells)


def designs(levels: Mapping[str, Sequence[Any]]) -> list[Grid]:
    """One design for each factor's levels, as `used` lists them."""
    return [Grid((Axis(name, each),)) for name, each in levels.items()]
