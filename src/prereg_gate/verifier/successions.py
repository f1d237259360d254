"""For each successor, all that differs from its forerunner. The audit and the report show this, and judge nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from ..base import Model
from ..evidence.stages import StageEvidence
from ..evidence.store import LockedProtocol
from ..evidence.study import StudyEvidence
from ..protocol.differences import KeyDifference, differences, stage_settings, top_settings
from ..protocol.stage import Stage
from ..protocol.thresholds import eased
from .amendments import file_differences


class Changed(Model):
    """A key, or a bound file with its SHA-256, as the two protocols have it."""

    name: str
    old: Any = Field(description="null if the forerunner does not set or bind it.")
    new: Any


class Handover(Model):
    """How far one of the forerunner's stages had come."""

    stage: str
    state: str = Field(description="Its verdict, or else opened or unopened.")
    records: int | None = Field(description="How many existed. null if that is not known.")
    planned: int | None = Field(description="null if the design does not list its records.")
    failed_attempts: int
    continued_by: str | None


class Succession(Model):
    """A protocol, and the one that it supersedes."""

    protocol: str
    supersedes: str
    reason: str
    stages: list[Handover]
    keys: list[Changed]
    files: list[Changed]
    easier: list[str] = Field(description="Each threshold that is easier to meet, in words.")


def successions(evidence: StudyEvidence) -> list[Succession]:
    """One for each frozen protocol that supersedes another, in the order of their freezes."""
    result = []
    for new in evidence.locked.values():
        supersedes = new.protocol.spec.supersedes
        old = evidence.locked.get(supersedes.protocol or "") if supersedes else None
        if supersedes and old:
            result.append(_succession(evidence, old, new, supersedes.reason))
    return result


def _succession(evidence: StudyEvidence, old: LockedProtocol, new: LockedProtocol, reason: str) -> Succession:
    passed = {stage.ref.stage for stage in evidence.stages_of(old.id) if stage.recorded_pass}
    pairs = _paired_stages(old, new, passed)
    easier = []
    for old_stage, new_stage in pairs:
        if old_stage and new_stage:
            easier += [f"stages.{new_stage.name}.{sentence}" for sentence in eased(old_stage, new_stage)]
    return Succession(
        protocol=new.id,
        supersedes=old.id,
        reason=reason,
        stages=[_handover(evidence, stage, new) for stage in evidence.stages_of(old.id)],
        keys=[Changed(name=key, old=was, new=now) for key, was, now in _key_differences(old, new, pairs)],
        files=[Changed(name=path, old=was, new=now) for path, was, now in file_differences(evidence.store, old, new)],
        easier=easier,
    )


_Pair = tuple[Stage | None, Stage | None]


def _paired_stages(old: LockedProtocol, new: LockedProtocol, passed: set[str]) -> list[_Pair]:
    """Pairs stages by `continues`, then by name, and then in their order, so that a new name hides no difference.

    A stage that has passed is not missed in a successor, which builds on it.
    """
    unpaired = dict(old.protocol.stages)
    partners: dict[str, Stage | None] = {}
    for name, stage in new.protocol.stages.items():
        if stage.continued:
            partners[name] = unpaired.pop(stage.continued.name, None)
    for name in new.protocol.stages:
        if name not in partners and name in unpaired:
            partners[name] = unpaired.pop(name)

    left = [stage for name, stage in unpaired.items() if name not in passed]
    pairs: list[_Pair] = []
    for name, stage in new.protocol.stages.items():
        if name not in partners and left:
            partners[name] = left.pop(0)
        pairs.append((partners.get(name), stage))
    return pairs + [(stage, None) for stage in left]


def _key_differences(old: LockedProtocol, new: LockedProtocol, pairs: list[_Pair]) -> Iterator[KeyDifference]:
    family = (old.id, new.id)
    if old.lock.revision != new.lock.revision:
        yield KeyDifference("revision of the language", old.lock.revision, new.lock.revision)
    yield from differences(top_settings(old.protocol), top_settings(new.protocol))
    for old_stage, new_stage in pairs:
        stage = new_stage or old_stage
        assert stage is not None
        if old_stage and new_stage and old_stage.name != new_stage.name:
            yield KeyDifference("name of the stage", old_stage.name, new_stage.name)
        is_alone = old_stage is None or new_stage is None
        old_settings = stage_settings(old_stage, family, only_written=is_alone) if old_stage else {}
        new_settings = stage_settings(new_stage, family, only_written=is_alone) if new_stage else {}
        yield from differences(old_settings, new_settings, f"stages.{stage.name}.")


def _handover(evidence: StudyEvidence, stage: StageEvidence, new: LockedProtocol) -> Handover:
    is_opened = stage.ref in evidence.ledger.opened
    state = "opened" if is_opened else "unopened"
    heirs = [heir.ref for heir in evidence.ledger.continuations.get(stage.ref, ()) if heir.ref.protocol == new.id]
    return Handover(
        stage=str(stage.ref),
        state=stage.gate.verdict if stage.gate else state,
        records=_records_by_then(evidence, stage, is_opened),
        planned=stage.stage.plan.size if stage.stage.design.is_full_grid else None,
        failed_attempts=sum(map(len, stage.runs.attempts.values())),
        continued_by=str(heirs[0]) if heirs else None,
    )


def _records_by_then(evidence: StudyEvidence, stage: StageEvidence, is_opened: bool) -> int | None:
    if stage.stage.runs:
        return len(stage.runs.records)
    if stage.result:
        return stage.result.records
    withdrawal = evidence.withdrawals.get(stage.ref.protocol)
    if withdrawal and stage.ref.stage in withdrawal.records:
        return withdrawal.records[stage.ref.stage]
    return None if is_opened else 0
