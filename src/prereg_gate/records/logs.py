"""Finds the logs in which `take` may have passed over a bad result: a run that started again, or one that broke off.

Neither changes which row is taken. The other rows of such a record are counted under a reason of their own, from which
the engine makes a starred disclosure. This also tells the nulls that only stand for gaps from those that count.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..stats import arrays
from ..stats.ties import Floats, Indices, Truths
from .cells import number_in, plain
from .column import (
    Cells,
    Coded,
    Numbers,
    are_absent,
    are_empty,
    first_rows,
    for_each_row,
    groups_of,
    last_rows,
    numbered_by,
)
from .sheet import Sheet

# These two are stored in evidence, and disclosures are derived from them. So their words must stay.
STARTED_AGAIN = "by `take`, from a log that starts again"
BROKE_OFF = "by `take`, from a log whose values stop early"

COUNTERS = ("epoch", "step", "_step", "global_step", "iteration", "iter")
"""The names under which trainers log how far they are."""


class Logs:
    """The rows of a sheet as one log for each record. `records` has each row's record, numbered from 0."""

    def __init__(self, sheet: Sheet, records: Indices, checked: Collection[str]) -> None:
        self.sheet = sheet
        self.records = records
        self.checked = checked
        """The columns that the checks use."""
        self.count = int(records.max()) + 1

    @cached_property
    def _kinds(self) -> Coded:
        """Each row's kind. That reads every column, so it is asked only of logs that give a reason."""
        return self.sheet.kinds()

    @cached_property
    def _measures(self) -> Indices:
        """A number for each row, which is the same where the rows have numbers in the same columns."""
        return numbered_by(self._kinds, lambda kind: kind.measured)

    @cached_property
    def lacks_results(self) -> Truths:
        """Whether each row has nothing written for any checked metric, as a log's rows of other kinds have not.

        A NaN that is written counts. This stops a run that diverged from being judged on its last good row.
        """
        is_empty = np.full(self.sheet.size, bool(self.checked))
        for name in self.checked:
            is_empty &= are_empty(self.sheet.column(name))
        return is_empty

    def _having(self, rows: Indices | Truths) -> Truths:
        """Whether each record has any of some rows."""
        return np.bincount(self.records[rows], minlength=self.count) > 0

    def started_again(self) -> Truths:
        """Whether each record's log comes back to its first step.

        Stops: running again with the log in append mode, and having only the better run judged. A resumed run goes
        back no further than its checkpoint.
        """
        columns = [self.sheet.any_column(name) for name in COUNTERS if name not in self.checked]
        counters = [_numbers(cells) for cells in columns if cells is not None]
        if not counters or not self._ever_goes_back(counters):
            return np.zeros(self.count, dtype=bool)
        steps = np.array(counters)
        rows = np.flatnonzero(~np.isnan(steps).all(0))
        steps, records, kinds = steps[:, rows], self.records[rows], self._measures[rows]
        # A log may hold all its training and then all its validation, so a row is compared with those of its kind.
        logs = groups_of([records], len(rows))
        is_back = _comes_back(steps, logs) & (kinds == kinds[first_rows(logs)[logs]])
        is_back |= _comes_back(steps, groups_of([records, kinds], len(rows)))
        return self._having(rows[is_back])

    def _ever_goes_back(self, counters: Sequence[Floats]) -> bool:
        """A quick look that rules out most logs. Steps may start again when the first counter, the epoch, rises."""
        changes = np.zeros((len(counters), self.sheet.size))
        for change, counter in zip(changes, counters, strict=True):
            rows = np.flatnonzero(~np.isnan(counter))
            rows = rows[np.argsort(self.records[rows], kind="stable")]
            change[rows[1:]] = np.where(np.diff(self.records[rows]) == 0, np.diff(counter[rows]), 0)
        return bool(((changes < 0).any(0) & (changes[0] <= 0)).any())

    def broke_off(self) -> Truths:
        """Whether each record's table goes on after its last value in a way that it never did before.

        Stops: judging a run that diverged on its last good row, where NaN is written as an empty cell, as pandas does.
        """
        is_broken = np.zeros(self.count, dtype=bool)
        if not self.lacks_results.any():
            return is_broken
        last_results = last_rows(self.records, ~self.lacks_results)[self.records]
        is_trailing = (last_results >= 0) & (np.arange(self.sheet.size) > last_results)
        # An object that lacks the key is of another kind. It would have written its NaN.
        for name in self.checked:
            is_trailing &= ~are_absent(self.sheet.column(name))
        if not is_trailing.any():
            return is_broken
        rows_by_record = np.split(np.argsort(self.records, kind="stable"), np.cumsum(np.bincount(self.records))[:-1])
        for record in arrays.distinct(self.records[is_trailing]).tolist():
            is_broken[record] = self._lacks_a_due_value(rows_by_record[record], is_trailing)
        return is_broken

    def _lacks_a_due_value(self, rows: Indices, is_trailing: Truths) -> bool:
        """Whether one of a log's trailing rows should have had a value: one is overdue, or no such row came before."""
        with_results = np.flatnonzero(~self.lacks_results[rows])
        last = with_results[-1]
        longest_step = np.diff(with_results).max() if len(with_results) > 1 else last + 1
        is_new = ~np.isin(self._measures[rows], self._measures[rows[:last]])
        is_overdue = np.arange(len(rows)) >= last + longest_step
        suspects = arrays.distinct(self._kinds.which[rows[is_trailing[rows] & (is_new | is_overdue)]]).tolist()
        # A row with a number in some other column is of another kind, as that of a last test is.
        return any(self._kinds.distinct[kind].measured <= self._kinds[rows[last]].measured for kind in suspects)

    def nulls_for_gaps(self, name: str) -> Truths:
        """Whether each row has null or NA in a column, in a log that has no other way to write a gap.

        Parquet has none. Nor has the JSON that pandas writes, or the CSV of Keras: each row fills the same columns.
        """
        cells = self.sheet.column(name)
        is_null = np.False_ if isinstance(cells, Numbers) else for_each_row(cells, _is_null, bool)
        if not is_null.any():
            return np.zeros(self.sheet.size, dtype=bool)
        return np.asarray(is_null & ~self._leaves_gaps[self.records])

    @cached_property
    def _leaves_gaps(self) -> Truths:
        """Whether each record's rows differ in the columns that they fill."""
        written = numbered_by(self._kinds, lambda kind: kind.written)
        return self._having(written != written[first_rows(self.records)[self.records]])


def _is_null(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip() == "NA")


def _numbers(cells: Cells) -> Floats:
    """Returns NaN for each cell that is no number."""
    return for_each_row(cells, lambda cell: number_in(plain(cell)), object).astype(float)


def _comes_back(steps: Floats, groups: Indices) -> Truths:
    """Whether each row is back at its group's first step, after an earlier row went further."""
    rows = np.arange(len(groups))
    first_steps = steps[:, first_rows(groups)[groups]]
    is_further = np.asarray((steps > first_steps).any(0))
    first_further = first_rows(groups, among=is_further)
    # A last row from before the first step is no new run. A fresh trainer that only evaluates writes one.
    is_afterthought = (steps < first_steps).any(0) & (rows > last_rows(groups, is_further)[groups])
    return np.asarray(~is_further & (rows > first_further[groups]) & ~is_afterthought)
