"""Keeps one of a file's rows for each record, as `take` asks: the last, or the one with the lowest or highest value."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import partial
from typing import Any

import numpy as np

from ..errors import UnreadableRecordError
from ..language.needs import Need
from ..protocol.factors import Finder, Grid
from ..protocol.sources import Take
from ..stats.ties import Floats, Truths
from .cells import CellError, key_of, plain, to_value
from .column import are_absent, are_empty, groups_of, numbered_by, repeated, replaced
from .sheet import Sheet

BY_TAKE = "by `take`"
WITHOUT_VALUE = "by `take`, for want of a value"


def taken(sheet: Sheet, grid: Grid, checked: Collection[str], metrics: Collection[str]) -> Sheet:
    """Returns one row for each file and combination of levels.

    `checked` are the columns that the checks use, and `metrics` those of all the metrics that are read.
    """
    take = sheet.source.take
    if take is None or sheet.size == 0:
        return sheet
    factors = [name for name in grid.names if name != sheet.source.numbered]
    levels = [numbered_by(sheet.cells(name), partial(_identity, grid.finders[name])) for name in factors]
    # Stops `take` from choosing between two runs of one record: it never looks beyond one file.
    groups = groups_of([sheet.files, *levels], sheet.size)
    lacks_results = _lack_results(sheet, checked)
    from_the_end = np.where(lacks_results, np.nan, -np.arange(sheet.size, dtype=float))
    ranks = _ranks_by_value(sheet, take) if take.column else from_the_end

    # The sort puts rows without a rank last. It is stable, so the first wins a tie, among the rows that have results:
    # a log has rows of several kinds for one step.
    order = np.lexsort((lacks_results, ranks, groups))
    is_taken = np.zeros(sheet.size, dtype=bool)
    is_taken[order[np.diff(groups[order], prepend=-1) > 0]] = True
    lacks_value = np.isnan(ranks)
    for name in factors:
        is_taken &= ~(lacks_results & are_empty(sheet.cells(name)))  # such a row is no record
    if take.column:
        # Stops a run that diverged from going missing, or from being judged on some early row: its record is unknown.
        unknown = repeated(None, sheet.size)
        sheet = sheet.with_columns({name: replaced(sheet.column(name), lacks_value, unknown) for name in metrics})
    has_a_chance = is_taken | ~lacks_value
    return sheet.only(has_a_chance, WITHOUT_VALUE).only(is_taken[has_a_chance], BY_TAKE)


def _identity(find: Finder, cell: Any) -> Hashable:
    """Returns what is the same for every spelling of a level, whether the stage has that level or not."""
    index = find(plain(cell))
    return index if index >= 0 else (key_of(cell),)


def _lack_results(sheet: Sheet, checked: Collection[str]) -> Truths:
    """Whether each row has nothing written for any checked metric, as a log's rows of other kinds have not.

    A NaN or null that is written counts. This stops a run that diverged from being judged on its last good row.
    """
    is_empty = np.full(sheet.size, bool(checked))
    for name in checked:
        is_empty &= are_empty(sheet.column(name))
    return is_empty


def _ranks_by_value(sheet: Sheet, take: Take) -> Floats:
    """Ranks the row with the lowest, or the highest, value first. A row without a known value has no rank."""
    assert take.column is not None
    cells = sheet.cells(take.column)
    absent = are_absent(cells)
    has_column = np.bincount(sheet.files, ~absent)[sheet.files] > 0
    if not has_column.all():
        path = sheet.rows.paths[sheet.files[has_column.argmin()]]
        raise UnreadableRecordError(path, f"no row has `{take.column}`, by which `take` chooses", "Add it.")
    try:
        values = to_value(replaced(cells, absent, repeated(None, sheet.size)), Need(number=True)).data
    except CellError as error:
        problem = f"`{take.column}` {error.problem}"
        raise UnreadableRecordError(sheet.place(error.index), problem, error.remedy) from None
    return -values if take.highest else values
