"""`gate withdraw`."""

from __future__ import annotations

from contextlib import suppress

from ..errors import (
    GateError,
    MissingRecordsError,
    NotNowError,
    RunFailedError,
    SurplusRecordError,
    UnreadableRecordError,
    listed,
)
from ..evidence import kinds
from ..evidence.models import Withdrawal
from ..evidence.stages import StageEvidence
from ..records.importing import find_records, ids_in
from ..repo.clock import now
from ..repo.facts import Reach
from ..verifier.refusals import refuse_obstacles
from ..verifier.rules.early_records import early_records, has_any_records
from ..verifier.state import State
from ..verifier.waiting import waiting_for
from . import check
from .note import frozen_id, require_words
from .workspace import Workspace


def withdraw(workspace: Workspace, name: str | None, reason: str) -> tuple[Withdrawal, dict[str, str]]:
    """Closes a protocol. Returns the withdrawal, and the verdicts that were recorded on the way."""
    reason = require_words(reason, "reason")
    with workspace.writing():
        protocol = _open_protocol(workspace, name)
        reach = Reach(protocol, results_of=lambda stage: stage.ref.protocol == protocol and not stage.judged)
        state = workspace.state(reach)
        pending = state.evidence.pending(protocol)
        for stage in pending:
            # Stops: withdrawing here what has failed on another branch.
            refuse_obstacles([obstacle for obstacle in state.obstacles_to(stage.ref) if obstacle.is_unmerged_work])
        for stage in pending:
            check.require_idle(workspace, stage)

        verdicts: dict[str, str] = {}
        unjudged = {}
        # Stops: looking at the records, and withdrawing if they are bad.
        for ref in [stage.ref for stage in pending]:
            stage = state.evidence.stages[ref]
            if not _has_records(state, stage):
                continue
            judgement = _last_judgement(workspace, state, stage)
            if isinstance(judgement, str):
                unjudged[ref.stage] = judgement
            else:
                check.record(workspace, stage, judgement)
                verdicts[ref.stage] = judgement.gate.verdict
            if ref.stage in verdicts or stage.stage.analysis:  # either has made commits
                state = workspace.state(reach)

        withdrawal = _withdrawal(state, protocol, reason, unjudged)
        proposed = workspace.propose(state, {kinds.WITHDRAWAL.path(protocol): withdrawal})
        workspace.record(proposed, f"withdraw {protocol}")
    return withdrawal, verdicts


def _open_protocol(workspace: Workspace, name: str | None) -> str:
    state = workspace.state()
    evidence = state.evidence
    protocol = frozen_id(workspace, state, name, list(filter(evidence.is_open, evidence.locked)))
    if not evidence.is_open(protocol):
        remedy = f"To add a remark, run `gate note {protocol} ...`."
        raise NotNowError("closed", f"`{protocol}` is closed already.", remedy)
    return protocol


def _has_records(state: State, stage: StageEvidence) -> bool:
    if stage.stage.runs:
        return bool(stage.paths(kinds.RECORD) or stage.runs.records or stage.exhausted)
    if stage.reused or stage.stage.spec.retrospective:
        return not waiting_for(state, stage)
    return has_any_records(state.facts, stage)


def _last_judgement(workspace: Workspace, state: State, stage: StageEvidence) -> check.Judgement | str:
    """The stage's verdict, or why it gets none. Stops: sparing a failure by breaking something else."""
    if stage.awaited or stage.ref in state.evidence.closed:
        return f"It had records although {listed(stage.awaited) or 'its turn'} had not passed."
    try:
        refuse_obstacles(state.obstacles_to(stage.ref))
        return check.judge(workspace, state, stage)
    except UnreadableRecordError:  # these two messages quote the user's private files
        reason = "Its records could not be read."
    except SurplusRecordError:
        reason = "A record was surplus or stood twice."
    except GateError as error:
        return _without_private_words(stage, error)
    # A surplus row can spare no failure. Neither can it buy a pass, since the planned rows may have been picked.
    with suppress(GateError):
        judgement = check.judge(workspace, state, stage, leniently=True)
        if judgement.gate.verdict != "pass":
            return judgement
    return reason


def _without_private_words(stage: StageEvidence, error: GateError) -> str:
    """The reason that is stored. An error may name people, or quote what a script printed."""
    if isinstance(error, RunFailedError):
        return "Its analysis failed."
    if isinstance(error, MissingRecordsError) and stage.stage.design.unit.is_open:
        return "Its records were not complete."
    return error.message


def _withdrawal(state: State, protocol: str, reason: str, unjudged: dict[str, str]) -> Withdrawal:
    evidence = state.evidence
    stages = evidence.stages_of(protocol)
    unjudged_counted = [stage for stage in stages if stage.stage.design.unit.is_open and not stage.judged]
    return Withdrawal(
        format=kinds.WITHDRAWAL.format,
        protocol=protocol,
        time=now(),
        reason=reason,
        judged=[stage.ref.stage for stage in stages if stage.judged],
        unjudged=unjudged,
        records=_counts_of_records(state, [stage for stage in stages if not stage.judged]),
        ids={stage.ref.stage: _ids_in_files(state, stage) for stage in unjudged_counted},
        early=early_records(state.facts, [stage for stage in stages if stage.ref not in evidence.ledger.opened]),
        seen=evidence.seen,
    )


def _counts_of_records(state: State, stages: list[StageEvidence]) -> dict[str, int]:
    """How many records the files of each imported stage hold. A reader of any successor is told."""
    counts = {}
    for stage in stages:
        results = state.facts.results.get(stage.ref)
        if results and results.present is not None:
            with suppress(GateError):
                counts[stage.ref.stage] = find_records(stage.stage, results.present).recorded.count
    return counts


def _ids_in_files(state: State, stage: StageEvidence) -> list[str]:
    """The counted units in any version of a stage's files. Stops: withdrawing, to try again on the same people."""
    results = state.facts.results.get(stage.ref)
    if results is None:
        return []
    versions = [(result.source, result.file) for result in results.other or ()]
    versions += [(source, file) for source, files in results.present or () for file in files]
    ids: set[str] = set()
    for source, file in versions:
        if not source.known:
            ids |= ids_in(stage.stage, source, file)
    return sorted(ids)
