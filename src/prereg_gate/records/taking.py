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
from ..stats.ties import Floats, Indices, Truths
from .cells import CellError, key_of, plain, to_indices, to_value
from .column import ABSENT, are_absent, are_empty, groups_of, last_rows, numbered_by, picked, repeated, replaced
from .logs import BROKE_OFF, STARTED_AGAIN, Logs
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
    logs = _with_gaps_emptied(Logs(sheet, groups, checked), metrics)
    sheet, lacks_results = logs.sheet, logs.lacks_results
    from_the_end = np.where(lacks_results, np.nan, -np.arange(sheet.size, dtype=float))
    ranks = _ranks_by_value(sheet, take) if take.column else from_the_end

    # The sort puts rows without a rank last. It is stable, so the first wins a tie, among the rows that have results:
    # a log has rows of several kinds for one step.
    order = np.lexsort((lacks_results, ranks, groups))
    taken_rows = order[np.diff(groups[order], prepend=-1) > 0]
    doubts = _doubts(logs, grid, taken_rows)
    sheet = _with_metrics_logged_apart(sheet, groups, taken_rows, checked, metrics)
    is_taken = np.zeros(sheet.size, dtype=bool)
    is_taken[taken_rows] = True
    lacks_value = np.isnan(ranks)
    for name in factors:
        is_taken &= ~(lacks_results & are_empty(sheet.cells(name)))  # such a row is no record
    if take.column:
        # Stops a run that diverged from going missing, or from being judged on some early row: its record is unknown.
        unknown = repeated(None, sheet.size)
        sheet = sheet.with_columns({name: replaced(sheet.column(name), lacks_value, unknown) for name in metrics})

    # A row that is not taken is counted under the first reason that applies to it.
    remaining = np.ones(sheet.size, dtype=bool)
    for reason, applies in (doubts | {WITHOUT_VALUE: lacks_value, BY_TAKE: ~is_taken}).items():
        stays = is_taken | ~applies
        sheet = sheet.only(stays[remaining], reason)
        remaining &= stays
    return sheet


def _with_gaps_emptied(logs: Logs, metrics: Collection[str]) -> Logs:
    """Empties the nulls that only stand for gaps, so that a log gives the same record in every format."""
    gaps = {name: logs.nulls_for_gaps(name) for name in metrics}
    if not any(is_gap.any() for is_gap in gaps.values()):
        return logs

    def emptied(rows: Truths) -> Logs:
        sheet = logs.sheet
        empty = repeated("", sheet.size)
        columns = {name: replaced(sheet.column(name), is_gap & rows, empty) for name, is_gap in gaps.items()}
        return Logs(sheet.with_columns(columns), logs.records, logs.checked)

    everywhere = emptied(np.ones(logs.sheet.size, dtype=bool))
    if logs.sheet.source.take != Take():
        return everywhere
    # Stops a run that diverged from being judged on its last good row: where a value was due, null is no gap.
    return emptied(~everywhere.broke_off()[logs.records])


def _doubts(logs: Logs, grid: Grid, taken_rows: Indices) -> dict[str, Truths]:
    """Returns the rows of the stage's own records whose logs start again or break off, under the reason for each."""
    sheet, groups = logs.sheet, logs.records
    is_restarted = logs.started_again()
    is_broken = logs.broke_off() if sheet.source.take == Take() else np.zeros_like(is_restarted)
    if not is_restarted.any() and not is_broken.any():
        return {}
    is_own = np.ones(sheet.size, dtype=bool)
    for name in grid.listed.keys() - {sheet.source.numbered}:
        is_own &= to_indices(sheet.cells(name), grid.finders[name]) >= 0
    # Only the rows after its last value show that a log broke off, so one that does both is counted under both.
    return {
        BROKE_OFF: is_own & is_broken[groups] & (np.arange(sheet.size) > taken_rows[groups]),
        STARTED_AGAIN: is_own & is_restarted[groups],
    }


def _with_metrics_logged_apart(
    sheet: Sheet, groups: Indices, taken_rows: Indices, checked: Collection[str], metrics: Collection[str]
) -> Sheet:
    """Gives each record the metrics that its log writes only in rows of another kind than the taken one.

    A trainer writes `val_acc` in some rows and `test_acc` in others. That is no reason for either to be unknown.
    `groups` has each row's record, and `taken_rows` each record's row.
    """
    take = sheet.source.take
    assert take is not None
    lacking = [name for name in metrics if are_empty(picked(sheet.column(name), taken_rows)).any()]
    if not lacking:
        return sheet
    is_same_kind = _are_like_the_taken_row(sheet, take, taken_rows[groups], checked)
    for name in lacking:
        cells = sheet.column(name)
        is_written = ~are_empty(cells)
        times_written = np.bincount(groups, is_written)[groups]
        # Stops a run that diverged from being judged on an earlier row: a metric that such rows have is not apart.
        shares_a_row = np.bincount(groups, is_written & is_same_kind)[groups] > 0
        is_apart = (times_written > 0) & ~shares_a_row
        last_written = last_rows(groups, among=is_written)
        cells = replaced(cells, is_apart, picked(cells, last_written[groups]))
        # Stops a choice from being made for the user: nothing says which of several values goes with the best row.
        is_ambiguous = is_apart & (times_written > 1)
        if take.column and is_ambiguous.any():
            cells = replaced(cells, is_ambiguous, repeated(ABSENT, sheet.size))
            why = f"`{name}` is logged several times, but never in a row with `{take.column}`, by which `take` chooses."
            gaps = repeated(None, sheet.size) if sheet.gaps is None else sheet.gaps
            sheet = sheet._replace(gaps=replaced(gaps, is_ambiguous, repeated(why, sheet.size)))
        sheet = sheet.with_columns({name: cells})
    return sheet


def _are_like_the_taken_row(sheet: Sheet, take: Take, taken_row: Indices, checked: Collection[str]) -> Truths:
    """Whether each row has the column that `take` chooses by; or, for "last", a checked metric of its taken row."""
    if take.column:
        return ~are_empty(sheet.cells(take.column))
    is_alike = np.zeros(sheet.size, dtype=bool)
    for name in checked:
        is_written = ~are_empty(sheet.column(name))
        is_alike |= is_written & is_written[taken_row]
    return is_alike


def _identity(find: Finder, cell: Any) -> Hashable:
    """Returns what is the same for every spelling of a level, whether the stage has that level or not."""
    index = find(plain(cell))
    return index if index >= 0 else (key_of(cell),)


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
