"""Finds the logs in which `take` may have passed over a bad result: a run that started again, or one that broke off.

Neither changes which row is taken. The other rows of such a record are counted under a reason of their own, from which
the engine makes a starred disclosure.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ..stats.ties import Floats, Indices, Truths
from .cells import number_in, plain
from .column import Cells, are_absent, are_empty, for_each_row
from .sheet import Sheet

# These two are stored in evidence, and disclosures are derived from them. So their words must stay.
STARTED_AGAIN = "by `take`, from a log that starts again"
BROKE_OFF = "by `take`, from a log whose values stop early"

COUNTERS = ("epoch", "step", "_step", "global_step", "iteration", "iter")
"""The names under which trainers log how far they are."""


def started_again(sheet: Sheet, groups: Indices, checked: Collection[str]) -> Truths:
    """Whether each record's log comes back to its first step. `groups` has each row's record.

    Stops: running again with the log in append mode, and having only the better run judged. A resumed run goes back no
    further than its checkpoint.
    """
    columns = [sheet.any_column(name) for name in COUNTERS if name not in checked]
    counters = [_numbers(cells) for cells in columns if cells is not None]
    comes_back = np.zeros(groups.max() + 1, dtype=bool)
    if not counters:
        return comes_back
    steps = np.array(counters, dtype=float)
    for name in checked:
        rows = np.flatnonzero(~are_empty(sheet.column(name)) & ~np.isnan(steps).all(0))
        first = _first_of_each(groups, rows)[groups[rows]]
        is_further = (steps[:, rows] > steps[:, first]).any(0)
        went_further_at = _first_of_each(groups, rows[is_further])[groups[rows]]
        comes_back[groups[rows[~is_further & (rows > went_further_at)]]] = True
    return comes_back


def _numbers(cells: Cells) -> Floats:
    """Returns NaN for each cell that is no number."""
    return for_each_row(cells, lambda cell: number_in(plain(cell)), object).astype(float)


def _first_of_each(groups: Indices, rows: Indices) -> Indices:
    """Returns each record's first among some rows, or a number beyond all rows."""
    first = np.full(groups.max() + 1, len(groups))
    np.minimum.at(first, groups[rows], rows)
    return first


def broke_off(
    sheet: Sheet, groups: Indices, taken_rows: Indices, lacks_results: Truths, checked: Collection[str]
) -> Truths:
    """Whether each record's table goes on with empty cells, for longer than it ever did before its last value.

    Stops: judging a run that diverged on its last good row, where NaN is written as an empty cell, as pandas does.
    """
    is_trailing = lacks_results & (np.arange(sheet.size) > taken_rows[groups]) & ~lacks_results[taken_rows][groups]
    is_broken = np.zeros(len(taken_rows), dtype=bool)
    if not is_trailing.any():
        return is_broken
    # An object that lacks the key is of another kind. It would have written its NaN.
    for name in checked:
        is_trailing &= ~are_absent(sheet.column(name))
    rows_by_record = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    for record in np.unique(groups[is_trailing]).tolist():
        rows = rows_by_record[record]
        with_results = np.flatnonzero(~lacks_results[rows])
        longest_step = np.diff(with_results, prepend=-1).max()
        overdue = rows[with_results[-1] + longest_step :]
        # A row that fills some other column is of another kind too, as that of a last test is.
        if len(overdue) and is_trailing[overdue[0]]:
            is_broken[record] = sheet.filled_columns(int(overdue[0])) <= sheet.filled_columns(int(taken_rows[record]))
    return is_broken
