"""Adds to a result what became of the rows behind it, which the arrays that were judged do not show."""

from __future__ import annotations

from ..errors import counted
from ..language.needs import needs_of
from ..protocol.stage import Stage
from ..records.logs import BROKE_OFF, STARTED_AGAIN
from ..records.stage_arrays import StageArrays
from .result import Disclosure, Result, RowCounts


def count_rows(records: StageArrays) -> RowCounts:
    """Counts the rows that became records, and those that were left out on the way."""
    judged = records.recorded.count
    left_out = dict(records.left_out)
    return RowCounts(read=judged + sum(left_out.values()), judged=judged, left_out=left_out)


def with_rows(result: Result, stage: Stage, rows: RowCounts | None) -> Result:
    """Returns the result with its `rows`, given those that reached the layout. Evidence of release 1 has no count."""
    if rows is not None and result.rows is not None:
        for reason, count in result.rows.left_out.items():
            rows = rows.leaving_out(reason, min(rows.judged, count))
    disclosures = [*result.disclosures, *_best_of(stage), *doubts_of_logs(rows)]
    return result.model_copy(update={"rows": rows, "disclosures": disclosures})


def doubts_of_logs(rows: RowCounts | None) -> list[Disclosure]:
    """Discloses the logs in which `take` may have passed over a bad result."""
    left_out = rows.left_out if rows else {}
    disclosures = []
    if STARTED_AGAIN in left_out:
        message = (
            "A log comes back to its first epoch or step, so it holds more than one run, and `take` chose among them. "
            "If those are phases or folds, a draft picks one with `where`."
        )
        disclosures.append(Disclosure(code="retried", message=message))
    if BROKE_OFF in left_out:
        message = (
            f"Logs go on for {counted(left_out[BROKE_OFF], 'row')} in which the checked metrics are empty, and `take` "
            "judged the last values before those. An empty cell may be a NaN: the run may have diverged."
        )
        disclosures.append(Disclosure(code="broke-off", message=message))
    return disclosures


def _best_of(stage: Stage) -> list[Disclosure]:
    """Discloses a `take` by a checked metric. Stops: passing off the best of many looks as one measurement."""
    messages = []
    for source in stage.maker.sources:
        if source.take is None or source.take.column is None:
            continue
        column = source.column_of(source.take.column)
        if any(source.is_same_column(column, metric) for metric in needs_of(stage.rules.outcome)):
            extreme = "highest" if source.take.highest else "lowest"
            messages.append(f"Each record is its file's row with the {extreme} `{column}`, which the checks also use.")
    return [Disclosure(code="best-of", message=message) for message in dict.fromkeys(messages)]
