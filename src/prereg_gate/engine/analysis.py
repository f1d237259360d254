"""What a stage's own analysis is given, and what the rules take from its output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import UnreadableRecordError, listed
from ..language.values import Value
from ..protocol.stage import Ref, Stage
from ..records.cells import CellError, to_value
from ..records.objects import lookup
from ..records.rows import rows_of
from .batch import StageBatch
from .earlier import handed_on, parameters_of
from .result import Result


def request_of(batch: StageBatch, parameters: Mapping[str, Any], index: int = 0) -> dict[str, Any]:
    """Returns what GATE_INPUT holds for one data set of a batch whose exclusions are made."""
    stage = batch.stage
    assert stage.spec.analysis is not None
    columns = {name: batch.columns[name].map(lambda array: array[index, None]) for name in stage.spec.analysis.reads}
    rows = rows_of(stage.layout, columns, batch.judged_cells(index))
    return {**stage.ref._asdict(), "parameters": dict(parameters), "rows": rows}


def request_for(stage: Stage, columns: Mapping[str, Value], earlier: Mapping[Ref, Result]) -> dict[str, Any] | None:
    """Returns the same for some records. It is None if too many units are gone for any output to matter."""
    batch = StageBatch(stage, columns, handed_on(stage, earlier)).after_exclusion()
    return request_of(batch, parameters_of(stage, earlier)) if batch.within_limit[0] else None


def values_of(stage: Stage, outputs: Sequence[Mapping[str, Any]]) -> dict[str, Value]:
    """Returns each value that the rules read, by its name in them. There is one output for each data set."""
    values = {}
    for key, need in stage.rules.outputs.items():
        try:
            values[f"analysis.{key}"] = to_value([lookup(output, key) for output in outputs], need)
        except CellError as error:
            remedy = f"{error.remedy} The output has {listed(map(str, outputs[error.index]), 20) or 'no key'}."
            raise UnreadableRecordError("The output of the analysis", f"`{key}` {error.problem}", remedy) from None
    return values
