"""Names the units of one data set that are excluded or lack records, and says what follows from that."""

from __future__ import annotations

import numpy as np

from ..errors import counted, listed
from ..language.nodes import Level
from ..stats.ties import Truths
from .batch import StageBatch
from .result import Disclosure


def _levels(batch: StageBatch, units: Truths) -> list[Level]:
    layout = batch.stage.layout
    return [layout.units[position] for position in np.flatnonzero(units).tolist()]


def excluded_units(batch: StageBatch) -> list[Level]:
    """Returns the units that met `exclude.when`."""
    return [] if batch.dropped is None else _levels(batch, batch.dropped[0])


def missing_units(batch: StageBatch) -> list[Level]:
    """Returns the units that lack records. A counted one that never came has no id, and is not among them."""
    return _levels(batch, batch.incomplete[0])


def _describe_exclusion(batch: StageBatch) -> str:
    stage = batch.stage
    assert stage.spec.exclude is not None
    excluded = excluded_units(batch)
    units = f"{stage.design.unit.name} {listed(excluded, 20)}"
    return f"{counted(len(excluded), 'unit')} met `{stage.spec.exclude.when}`: {units}"


def _describe_missing(batch: StageBatch) -> str:
    count = int(batch.units_missing[0])
    known = missing_units(batch)
    parts = [f"{batch.stage.design.unit.name} {listed(known, 20)}"] if known else []
    if count > len(known):
        parts.append(f"{count - len(known):,} that never came")
    return f"Records of {counted(count, 'unit')} are missing ({', and '.join(parts)})"


def _are_missing(batch: StageBatch) -> bool:
    """Says whether units are missing. After too many exclusions, nobody is asked to replace those."""
    return bool(batch.units_missing[0] and (batch.few_excluded[0] or batch.incomplete.any()))


def why_too_few(batch: StageBatch) -> list[str]:
    """Returns why the units that are left give no verdict, if they do not."""
    stage = batch.stage
    reasons = []
    if stage.spec.exclude and not batch.few_excluded[0]:
        reasons.append(f"{_describe_exclusion(batch)}, and at most {stage.spec.exclude.at_most} may be excluded.")
    if _are_missing(batch) and not batch.few_missing[0]:
        reasons.append(f"{_describe_missing(batch)}, and at most {stage.design.may_miss or 0} may be.")
    if not reasons and not batch.within_limit[0]:
        cause = _describe_missing(batch) if batch.dropped is None else _describe_exclusion(batch)
        reasons.append(f"{cause}, so none is left to judge.")
    return reasons


def disclose_absent_units(batch: StageBatch) -> list[Disclosure]:
    """Returns what a reader must be told of the units that were not judged."""
    disclosures = []
    if batch.dropped is not None:
        disclosures.append(Disclosure(code="excluded", message=f"Excluded: {_describe_exclusion(batch)}."))
    # Stops holding back the records of the units that went badly.
    if _are_missing(batch):
        disclosures.append(Disclosure(code="missing", message=f"{_describe_missing(batch)}."))
    return disclosures
