"""Finds a stage's records among the rows of the user's files. The entry points differ in what else may be there.

| Entry point               | A row with other levels  | A second record |
|---------------------------|--------------------------|-----------------|
| `import_*`, for a verdict | Must be another design's | Is refused      |
| `pick_*`, for a pilot     | Is passed over           | Is refused      |
| `find_*`, to look back    | Is passed over           | Is taken        |
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ..errors import InvalidError, UnreadableRecordError
from ..language.needs import Need, needs_of
from ..language.nodes import Axis, Level
from ..protocol.factors import Grid, as_number, has_only_numbers, identity
from ..protocol.ids import hashed
from ..protocol.paths import Pattern
from ..protocol.sources import Source
from ..protocol.stage import Stage
from ..stats import arrays
from . import row_checks
from .cells import number_in, plain, to_indices
from .column import ABSENT, Cells, are_absent, coded
from .files import File, LookupFile
from .in_memory import as_file_rows, source_for_rows
from .placing import OTHER_LEVELS, RowLevels, find_levels, place, without_other_keys
from .reading import SourceReader
from .schema import Schema
from .stage_arrays import RecordGroup, StageArrays

SourceFiles = Iterable[tuple[Source, Sequence[File]]]
"""Some of a stage's sources, each with its files."""


def import_records(stage: Stage, sources: SourceFiles, others: Sequence[Grid]) -> StageArrays:
    """Reads the records for a verdict. `others` are the designs whose rows may share the files."""
    schema = _schema_of(stage)
    readers = []
    for source, files in sources:
        # Another design's file is not opened, since it may have other columns.
        cells, indices = _path_levels(stage, files)
        is_foreign = row_checks.belong_to_others(len(files), cells.__getitem__, indices, others)
        readers.append(_read(stage, source, compress(files, (~is_foreign).tolist()), stage.rules.needs, schema))
    return _checked(StageArrays(stage, [_checked_group(reader, others) for reader in readers]))


def import_known_records(stage: Stage, files_of: Callable[[Source], Sequence[File]]) -> StageArrays:
    """Reads only the `known` sources, as a verdict will. They are bound, so they cannot be mended later."""
    return import_records(stage, [(source, files_of(source)) for source in stage.sources if source.known], [])


def import_rows(stage: Stage, rows: Sequence[Any], others: Sequence[Grid]) -> StageArrays:
    """Takes rows in memory for a verdict. A reading option applies where the rows have not been through it already."""
    reader = SourceReader(stage, source_for_rows(stage, rows), stage.rules.needs, _schema_of(stage))
    reader.add("rows", {}, as_file_rows(rows, reader.wanted))
    return _checked(StageArrays(stage, [_checked_group(reader, others)]))


def pick_records(stage: Stage, sources: SourceFiles) -> StageArrays:
    """Reads the stage's records from pilot files, which may hold any other levels."""
    return _checked(find_records(stage, sources))


def pick_rows(stage: Stage, rows: Sequence[Any]) -> StageArrays:
    """Takes the stage's records from a rehearsal's rows, which have been through the reading options and the schema."""
    stage = replace(stage, design=replace(stage.design, first=None))
    reader = SourceReader(stage, Source(), stage.rules.needs)
    reader.add("rows", {}, as_file_rows(rows, reader.wanted))
    return _checked(StageArrays(stage, [_group(reader, _levels(reader).planned())]))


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
    return bool(_levels(_read(stage, source, [file], None)).are_planned().any())


def ids_in(stage: Stage, source: Source, file: File) -> set[str]:
    """Returns the hashes of the counted units of which a file has rows. If it cannot be read, its path may say."""
    unit = stage.design.unit.name
    try:
        found = _levels(_read(stage, source, [file], None)).planned().found[unit]
    except InvalidError:
        return {hashed(file.levels[unit])} if unit in file.levels else set()
    return {hashed(found.levels[index]) for index in arrays.distinct(found.indices).tolist()}


def has_column(stage: Stage, source: Source, file: File, factor: str) -> bool:
    """Whether a file's rows name a factor themselves, whatever its path says."""
    sheet = _read(stage, source, [file], None).sheet()
    return not are_absent(sheet.column(source.column_of(factor))).all()


def is_illegible(stage: Stage, source: Source, file: File) -> bool:
    """Whether a file has content of which nobody can say whose it is. A change of spelling might make it a record."""
    unit = stage.design.unit.name
    try:
        rows = _levels(_read(stage, source, [file], None))
    except UnreadableRecordError:
        return bool(file.data.strip())
    sheet = rows.sheet
    if sheet.size == 0:
        return False
    # Stops a lookup's file, or a part of it, from being held back until after the freeze.
    if sheet.gaps is not None:
        could_be_planned = np.ones(sheet.size, dtype=bool)
        for name, indices in rows.indices.items():
            could_be_planned &= (indices >= 0) | are_absent(sheet.cells(name))
        if any(map(sheet.gap, np.flatnonzero(could_be_planned).tolist())):
            return True
    cells = coded(sheet.cells(unit)).distinct
    if unit in stage.layout.listed and has_only_numbers(stage.layout.levels[unit]):
        return all(number_in(plain(cell)) is None for cell in cells)
    return all(cell is ABSENT for cell in cells)


def looked_up_outcomes(stage: Stage, source: Source, file: LookupFile) -> list[str]:
    """Returns the checks' metrics that a lookup's file has. One that cannot be read has none."""
    columns: frozenset[str] = frozenset()
    for partners, glob in zip(SourceReader(stage, source, None).partners, source.lookup_globs, strict=True):
        if Pattern(glob).matches(file.path):
            with suppress(UnreadableRecordError):
                held = partners.add(file)
                columns |= held if partners.rows.size else frozenset()
    return [name for name in needs_of(stage.rules.outcome) if source.metric_column(name) in columns]


def levels_in(stage: Stage, sources: SourceFiles) -> dict[str, list[Level]]:
    """Returns the levels that pilot files hold of the unit and the replicates, which need not be the stage's."""
    levels: dict[str, list[Level]] = {name: [] for name in stage.design.sampled if name in stage.layout.listed}
    for source, files in sources:
        rows = _levels(_read(stage, source, files, stage.rules.needs))
        rows = rows.only(rows.are_planned(stage.design.arms.names), OTHER_LEVELS)
        for name in levels:
            levels[name] += _levels_spelt(rows.sheet.cells(name), stage.layout.levels[name])
    return {name: list(dict.fromkeys(repeated)) for name, repeated in levels.items()}


def _levels_spelt(cells: Cells, planned: Sequence[Level]) -> list[Level]:
    """Returns the level in each cell that can hold one. Where the planned levels are numbers, text cannot."""
    must_be_number = has_only_numbers(planned)
    levels = []
    for cell in coded(cells).distinct:
        text = "" if cell is ABSENT or cell is None else str(cell).strip()
        if text and not (must_be_number and as_number(text) is None):
            levels.append(identity(text))
    return levels


def designs(levels: Mapping[str, Sequence[Level]]) -> list[Grid]:
    """Returns one design for each factor's levels, as `used` lists them."""
    return [Grid((Axis(name, levels[name]),)) for name in levels]


def _read(
    stage: Stage, source: Source, files: Iterable[File], needs: Mapping[str, Need] | None, schema: Schema | None = None
) -> SourceReader:
    reader = SourceReader(stage, source, needs, schema)
    reader.read(files)
    return reader


def _levels(reader: SourceReader) -> RowLevels:
    return find_levels(reader.sheet(), reader.stage)


def _find(stage: Stage, sources: SourceFiles, needs: Mapping[str, Need], schema: Schema | None) -> StageArrays:
    groups = []
    for source, files in sources:
        reader = _read(stage, source, _files_on_planned_levels(stage, files), needs, schema)
        groups.append(_group(reader, _levels(reader).planned()))
    return StageArrays(stage, groups, needs)


def _schema_of(stage: Stage) -> Schema | None:
    return None if stage.schema is None else Schema(stage.schema)


def _path_levels(stage: Stage, files: Sequence[File]) -> tuple[dict[str, Cells], dict[str, Any]]:
    """Returns the levels that the paths of one source's files spell, and their indices among the stage's."""
    cells: dict[str, Cells] = {}
    for name in files[0].levels if files else ():
        if name in stage.layout.listed:
            cells[name] = [file.levels[name] for file in files]
    return cells, {name: to_indices(column, stage.layout.finders[name]) for name, column in cells.items()}


def _files_on_planned_levels(stage: Stage, files: Sequence[File]) -> list[File]:
    """Returns the files whose paths spell no level that the stage lacks."""
    is_planned = np.ones(len(files), dtype=bool)
    for indices in _path_levels(stage, files)[1].values():
        is_planned &= indices >= 0
    return list(compress(files, is_planned.tolist()))


def _checked(records: StageArrays) -> StageArrays:
    """Returns the records, once it is sure that they can be judged together."""
    row_checks.refuse_duplicates(records)
    row_checks.refuse_unit_in_two_groups(records)
    row_checks.refuse_unusable_nesting(records)
    return records


def _checked_group(reader: SourceReader, others: Sequence[Grid]) -> RecordGroup:
    """Returns a source's records, once every row of it is accounted for."""
    stage = reader.stage
    rows = without_other_keys(_levels(reader), stage)
    # A known baseline is bound, and may hold more than is asked of it.
    if not reader.source.known:
        row_checks.refuse_undeclared(stage, rows, others)
    planned = rows.planned()
    row_checks.refuse_mislabelled(stage, planned)
    return _group(reader, planned)


def _group(reader: SourceReader, planned: RowLevels) -> RecordGroup:
    """Holds rows that have the stage's levels against its schema, and places them in its layout."""
    if reader.schema:
        row_checks.refuse_against_schema(reader.stage, planned.sheet, reader.schema)
    return place(planned, reader.stage, reader.needs or {})
