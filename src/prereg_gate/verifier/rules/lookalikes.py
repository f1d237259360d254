"""The rule that knows an old result file by its records, however they are laid out now."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...errors import GateError
from ...protocol.stage import Stage
from ...records.importing import find_records
from ...stats import arrays
from ..facts import Facts, ResultFile
from ..findings import Finding, disclose
from .repeats import FEWEST_DISTINCT


def records_are_in_no_older_file(facts: Facts) -> Iterator[Finding]:
    """Stops: handing in a result from before the freeze with its rows reordered, or with a line or a column added."""
    for ref, results in facts.results.items():
        stage = facts.evidence.stages[ref]
        for judged, older in results.lookalikes if stage.judged else ():
            is_newer = facts.is_after(older.commits[0], stage.first_in_chain.locked.path)
            if not is_newer and _has_same_records(stage.stage, judged, older):
                where = f"{older.former_name} (in commit {older.commits[0][:10]})"
                message = f"The records in {judged.file.path} are those of {where}, which did not follow the freeze."
                yield disclose("retrospective", ref, message)
                break


def _has_same_records(stage: Stage, judged: ResultFile, older: ResultFile) -> bool:
    with suppress(GateError):
        theirs = find_records(stage, [(older.source, [older.file])])
        if theirs.recorded.count < FEWEST_DISTINCT:
            return False
        ours = find_records(stage, [(judged.source, [judged.file])])
        columns = ours.columns()
        distinct = [arrays.distinct(column.data[np.isfinite(column.data)]).size for column in columns.values()]
        return max(distinct, default=0) >= FEWEST_DISTINCT and not ours.contradicts(theirs.recorded, theirs.columns())
    return False
