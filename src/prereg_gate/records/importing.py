"""Finds a stage's records among the rows of the user's files. The entry points differ in what else may be there.

| Entry point               | A row with other levels  | A second record |
|---------------------------|--------------------------|-----------------|
| `import_*`, for a verdict | Must be another design's | Is refused      |
| `pick_*`, for a pilot     | Is passed over           | Is refused      |
| `find_*`, to look back    | Is passed over           | Is taken        |
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from ..errors import UnreadableRecordError
from ..language.needs import Need
from ..language.nodes import Axis, Level
from ..protocol.factors import Grid, as_number, has_only_numbers, identity
from ..protocol.sources import Source
from ..protocol.stage import Stage
from . import row_checks
from .cells import ABSENT, Cells, number_in, plain, take, to_indices
from .documents import sheet_of
from .reading import File, RowLevels, SourceReader
from .schema import Schema
from .stage_arrays import RecordGroup, StageArrays

SourceFiles = Iterable[tuple[Source, Sequence[File]]]
"""Some of a stage's sources, each with its files."""


def import_records(stage: Stage, sources: SourceFiles, others: Sequence[Grid]) -> StageArrays:
    """Reads the records for a verdict. `others` are the designs whose rows may share the files."""
    schema = _schema_of(stage)
    readers = []
    for source, files in sources:
        reader = SourceReader(stage, source, stage.rules.needs, schema)
        # Another design's file is not opened, since it may have other columns.
        is_foreign = row_checks.belong_to_others(_path_levels(stage, files), others)
        for file in compress(files, (~is_foreign).tolist()):
            reader.read(file)
        readers.append(reader)
    records = StageArrays(stage, [_checked_group(reader, others) for reader in readers if reader.rows.size])
    row_checks.refuse_duplicates(records)
    return records


def import_known_records(stage: Stage, files_of: Callable[[Source], Sequence[File]]) -> StageArrays:
    """Reads only the `known` sources, as a verdict will. They are bound, so they cannot be mended later."""
    return import_records(stage, [(source, files_of(source)) for source in stage.sources if source.known], [])


def import_rows(stage: Stage, rows: Sequence[Any], others: Sequence[Grid]) -> StageArrays:
    """Takes rows in memory for a verdict. A reading option applies where the rows have not been through it already."""
    sheet = sheet_of("rows", rows, _row_index)
    reader = SourceReader(stage, _source_for_rows(stage, rows[0] if rows else {}), stage.rules.needs, _schema_of(stage))
    reader.rows.add("rows", sheet)
    records = StageArrays(stage, [_checked_group(reader, others)] if rows else [])
    row_checks.refuse_duplicates(records)
    return records


def pick_records(stage: Stage, sources: SourceFiles) -> StageArrays:
    """Reads the stage's records from pilot files, which may hold any other levels."""
    records = find_records(stage, sources)
    row_checks.refuse_duplicates(records)
    return records


def pick_rows(stage: Stage, rows: Sequence[Any]) -> StageArrays:
    """Takes the stage's records from a rehearsal's rows, which have been through the reading options and the schema."""
    reader = SourceReader(stage, Source(), stage.rules.needs)
    reader.rows.add("rows", sheet_of("rows", rows, _row_index))
    records = StageArrays(stage, [_group(reader, _planned_rows(reader))] if rows else [])
    row_checks.refuse_duplicates(records)
    return records


def find_records(stage: Stage, sources: SourceFiles) -> StageArrays:
    """Reads whatever records of the stage the files hold, to compare them with those that were judged."""
    return _find(stage, sources, stage.rules.needs, _schema_of(stage))


def find_metrics(stage: Stage, sources: SourceFiles, needs: Mapping[str, Need]) -> StageArrays:
    """Reads other metrics than the stage's rules need, from files that it has judged already."""
    return _find(stage, sources, needs, None)


def holds_records(stage: Stage, source: Source, file: File) -> bool:
    """Whether a file has a row with the stage's levels, whatever its metrics. An unreadable file raises its error."""
    if not _files_on_planned_levels(stage, [file]):
        return False
    reader = SourceReader(stage, source, stage.rules.needs)
    reader.read_levels(file)
    return reader.rows.size > 0 and len(_planned_rows(reader).rows) > 0


def is_illegible(stage: Stage, source: Source, file: File) -> bool:
    """Whether a file has content of which nobody can say whose it is. A change of spelling might make it a record."""
    unit = stage.design.unit.name
    reader = SourceReader(stage, source, stage.rules.needs)
    try:
        reader.read_levels(file)
        cells = reader.levels().cells(unit) if reader.rows.size else []
    except UnreadableRecordError:
        return bool(file.data.strip())
    if len(cells) == 0:
        return False
    if has_only_numbers(stage.layout.levels[unit]):
        return all(number_in(plain(cell)) is None for cell in cells)
    return all(cell is ABSENT for cell in cells)


def levels_in(stage: Stage, sources: SourceFiles) -> dict[str, list[Level]]:
    """Returns the levels that pilot files hold of the unit and the replicates, which need not be the stage's."""
    levels: dict[str, list[Level]] = {name: [] for name in stage.design.sampled}
    for source, files in sources:
        reader = SourceReader(stage, source, stage.rules.needs)
        for file in files:
            reader.read(file)
        if not reader.rows.size:
            continue
        rows = reader.levels()
        rows = rows.only(rows.are_planned(stage.design.arms.names))
        for name in levels:
            levels[name] += _levels_spelt(rows.cells(name), stage.layout.levels[name])
    return {name: list(dict.fromkeys(repeated)) for name, repeated in levels.items()}


def _levels_spelt(cells: Cells, planned: Sequence[Level]) -> list[Level]:
    """Returns the level in each cell that can hold one. Where the planned levels are numbers, text cannot."""
    must_be_number = has_only_numbers(planned)
    levels = []
    for cell in cells:
        text = "" if cell is ABSENT or cell is None else str(cell).strip()
        if text and not (must_be_number and as_number(text) is None):
            levels.append(identity(text))
    return levels


def designs(levels: Mapping[str, Sequence[Level]]) -> list[Grid]:
    """Returns one design for each factor's levels, as `used` lists them."""
    return [Grid((Axis(name, levels[name]),)) for name in levels]


def _find(stage: Stage, sources: SourceFiles, needs: Mapping[str, Need], schema: Schema | None) -> StageArrays:
    readers = []
    for source, files in sources:
        reader = SourceReader(stage, source, needs, schema)
        for file in _files_on_planned_levels(stage, files):
            reader.read(file)
        readers.append(reader)
    return StageArrays(stage, [_group(reader, _planned_rows(reader)) for reader in readers if reader.rows.size], needs)


def _schema_of(stage: Stage) -> Schema | None:
    return None if stage.schema is None else Schema(stage.schema)


def _row_index(index: int) -> str:
    return f"index {index}"


def _source_for_rows(stage: Stage, first_row: Mapping[str, Any]) -> Source:
    """Returns those of the stage's reading options that still apply, to judge by the keys of the first row."""
    own = stage.sources[0] if len(stage.sources) == 1 else Source()
    can_filter = all(name in first_row for name in own.where_needs)
    return Source(
        where=own.where if can_filter else None,
        where_needs=own.where_needs if can_filter else {},
        numbered=None if own.numbered in first_row else own.numbered,
        columns={factor: column for factor, column in own.columns.items() if factor not in first_row},
    )


def _path_levels(stage: Stage, files: Sequence[File]) -> RowLevels:
    """Returns the levels that the paths of one source's files spell, with each file as a row."""
    cells: dict[str, Cells] = {}
    factors = files[0].levels if files else {}
    for name in factors:
        cells[name] = [file.levels[name] for file in files]
    indices = {name: to_indices(column, stage.layout.finders[name]) for name, column in cells.items()}
    return RowLevels(np.arange(len(files)), cells.__getitem__, indices)


def _files_on_planned_levels(stage: Stage, files: Sequence[File]) -> list[File]:
    """Returns the files whose paths spell no level that the stage lacks."""
    paths = _path_levels(stage, files)
    return list(compress(files, paths.are_planned(paths.indices).tolist()))


def _planned_rows(reader: SourceReader) -> RowLevels:
    """Returns the rows that have the stage's levels, and passes over the rest."""
    rows = reader.levels()
    return rows.only(rows.are_planned(reader.stage.design.names))


def _checked_group(reader: SourceReader, others: Sequence[Grid]) -> RecordGroup:
    """Returns a source's records, once every row of it is accounted for."""
    rows = reader.levels()
    is_planned = rows.are_planned(reader.stage.design.names)
    # A known baseline is bound, and may hold more than is asked of it.
    if not is_planned.all() and not reader.source.known:
        row_checks.refuse_undeclared(reader, rows.only(~is_planned), others)
    planned = rows.only(is_planned)
    row_checks.refuse_mislabelled(reader, planned)
    row_checks.refuse_second_file(reader, planned)
    return _group(reader, planned)


def _group(reader: SourceReader, planned: RowLevels) -> RecordGroup:
    """Holds rows that have the stage's levels against its schema, and places them in its layout."""
    if reader.schema:
        row_checks.refuse_against_schema(reader, planned, reader.schema)
    layout = reader.stage.layout
    all_rows = reader.rows
    rows = planned.rows
    return RecordGroup(
        positions=np.ravel_multi_index(tuple(planned.indices[name] for name in layout.names), layout.shape),
        column=lambda name: take(all_rows.column(name), rows),
        place=lambda index: all_rows.place(int(rows[index])),
        as_object=lambda index: all_rows.as_object(int(rows[index])),
        paths=[all_rows.paths[file] for file in all_rows.files_of(rows)],
    )
