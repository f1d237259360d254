"""`gate explore`, and a judged stage's records as rows. Neither gives a verdict, and neither writes anything."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from ..base import Model
from ..engine.result import Levels, Reported
from ..errors import Fault, InvalidError, NotNowError, UnreadableRecordError, listed
from ..evidence.models import Gate
from ..evidence.stages import StageEvidence
from ..protocol.faults import Faults
from ..protocol.rules import compile_rules
from ..protocol.stage import Stage
from ..records.rows import rows_of as stored_rows
from ..repo.facts import Reach
from ..verifier.amendments import amend_command
from ..verifier.waiting import frozen_stage
from .check import recorded_gate
from .import_records import import_again
from .workspace import Workspace


class Exploration(Model):
    """What `gate explore --json` prints."""

    protocol: str
    stage: str
    exploratory: bool = True
    values: list[Reported]
    excluded: list[int | float | str] = Field(description="The units that the frozen `exclude` leaves out here too.")
    candidate: Levels | None = Field(description="With `select`, the one whose records a rule is asked of.")


def judged(workspace: Workspace, text: str) -> tuple[StageEvidence, Gate]:
    """A stage and its gate. Stops: a look at records whose verdict is not recorded yet."""
    ref = workspace.ref(text)
    state = workspace.settled_state(Reach(ref.protocol), may_write=False)
    stage = frozen_stage(state, ref)
    if not stage.judged:
        heirs = state.evidence.ledger.continuations.get(ref)
        remedy = f"Run `gate check {ref}` first."
        if heirs:
            remedy = f"Name {heirs[0].ref}, which has taken them over."
        elif ref in state.evidence.closed:
            remedy = f"Continue it in a successor, and judge that: `{amend_command(ref.protocol)}`."
        raise NotNowError("not-judged", f"{ref} has no verdict, so its records are not shown.", remedy)
    return stage, recorded_gate(state, stage)


def explore(workspace: Workspace, text: str, rules: Sequence[str]) -> Exploration:
    """Evaluates expressions just as if the stage had listed them under `reported`."""
    stage, _ = judged(workspace, text)
    reader = copy.copy(stage)
    reader.stage = _reporting(stage.stage, rules)
    try:
        columns = reader.columns() if reader.maker.stage.runs else import_again(workspace, reader).columns
    except UnreadableRecordError as error:
        # The usual remedy is to mend the record, and these are judged.
        if stage.maker.stage.runs:
            metrics = [name for name in next(iter(rows_of(stage)), {}) if name not in stage.stage.design.names]
            error.remedy = f"Name another metric. The records have {listed(metrics, 20)}."
        raise
    result = reader.derive(columns)
    return Exploration(
        **stage.ref._asdict(),
        values=list(result.reported.values()),
        excluded=result.excluded,
        candidate=result.shown,
    )


def _reporting(stage: Stage, rules: Sequence[str]) -> Stage:
    """The stage, with these rules as all that it reports."""
    if not rules or not all(isinstance(rule, str) and rule.strip() for rule in rules):
        raise InvalidError("usage", "A rule is missing or empty.", 'Give an expression, such as "mean(acc)".')
    spec = stage.spec.model_copy(update={"reported": {str(number): rule for number, rule in enumerate(rules)}})
    faults: list[Fault] = []
    compiled = compile_rules(spec, stage.scope, Faults(faults))
    if faults:
        message = "\n".join(str(replace(fault, key="", remedy="")).rstrip() for fault in faults)
        raise InvalidError("invalid-rule", message, faults[0].remedy, faults=[fault.as_json() for fault in faults])
    return replace(stage, spec=spec, rules=compiled)


def rows_of(stage: StageEvidence) -> list[dict[str, Any]]:
    """One row for each record: its levels, and each metric that the evidence holds. Excluded units are among them."""
    maker = stage.maker
    rows = _rows_of_runs(maker) if maker.stage.runs else iter(stored_rows(stage.layout, stage.columns()))
    if maker is stage:
        return list(rows)
    layout = stage.stage.layout
    return [row for row in rows if all(layout.finders[name](row[name]) >= 0 for name in layout.listed)]


def _rows_of_runs(stage: StageEvidence) -> Iterator[dict[str, Any]]:
    for run in sorted(stage.runs.records):
        levels = stage.stage.plan[run]
        metrics = dict(_flattened(stage.runs.records[run]["metrics"]))
        yield levels | {name: value for name, value in metrics.items() if name not in levels}


def _flattened(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Names a nested metric as a rule does, as in `test.acc`."""
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
