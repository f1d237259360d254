"""Adds to a result what became of the rows behind it, which the arrays that were judged do not show."""

from __future__ import annotations

from ..protocol.stage import Stage
from .result import Result, RowCounts

EXCLUDED = "of excluded units"


def with_rows(result: Result, stage: Stage, rows: RowCounts | None) -> Result:
    """Returns the result with its `rows`, given those that reached the layout. Evidence of release 1 has no count."""
    if rows is not None and result.excluded:
        records_of_unit = result.records // len(stage.design.unit)
        rows = rows.leaving_out(EXCLUDED, min(rows.judged, len(result.excluded) * records_of_unit))
    return result.model_copy(update={"rows": rows})
