"""`gate check`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..base import Model
from ..engine.analysis import request_for
from ..engine.result import Disclosure, Result
from ..errors import NotNowError, ViolationError, listed
from ..evidence import kinds
from ..evidence.formats import encode
from ..evidence.layouts import stored_layout
from ..evidence.models import TOOL, Analysis, Gate, Values
from ..evidence.stages import StageEvidence
from ..execution.spool import Spool, has_records
from ..records.cells import to_cells
from ..records.row_checks import SET_ASIDE
from ..repo import commit
from ..repo.clock import now
from ..repo.facts import Reach
from ..report.progress import warn
from ..verifier.facts import Facts
from ..verifier.kin import opened_kin
from ..verifier.refusals import refuse_added_violations, refuse_obstacles
from ..verifier.rules.early_records import early_records
from ..verifier.state import State
from ..verifier.verify import verify
from ..verifier.waiting import frozen_stage, require_committed, require_turn
from .import_records import Records, import_again, import_anew
from .timestamp import stamp_if_possible
from .workspace import Workspace


class Judgement(NamedTuple):
    """A verdict that is not recorded yet, and so must not be shown."""

    gate: Gate
    files: dict[str, bytes]
    passing: Sequence[Disclosure] = ()
    """What the audit will disclose besides, until later work clears it."""


def check(workspace: Workspace, text: str, final: bool = False) -> Gate:
    """Judges a stage and records the verdict. If it has one already, verifies that and gives it again.

    `final` declares that no more records will be imported.
    """
    ref = workspace.ref(text)
    reach = Reach(ref.protocol, results_of=lambda stage: stage.ref == ref)
    # To look at a verdict needs no write lock, so it works in a folder that is read-only.
    if workspace.study.is_file(kinds.GATE.path(*ref)) and not has_records(workspace.git):
        state = workspace.settled_state(reach)
        return recorded_gate(state, frozen_stage(state, ref))

    with workspace.writing():
        state = workspace.state(reach)
        stage = frozen_stage(state, ref)
        if stage.judged:
            return recorded_gate(state, stage)
        refuse_obstacles(state.obstacles_to(ref))
        require_turn(state, stage)
        require_idle(workspace, stage)
        judgement = judge(workspace, state, stage, final=final)
        record(workspace, stage, judgement)
    for disclosure in judgement.passing:
        warn(f"The audit will disclose `{disclosure.code}`. {disclosure.message}")
    return judgement.gate


def recorded_gate(state: State, stage: StageEvidence) -> Gate:
    """The gate of a judged stage, as derived again. Raises if it does not count."""
    gate = state.gate(stage.ref)
    if gate is None:
        message = f"The verdict of {stage.ref} does not count: an acknowledged violation touches it."
        raise NotNowError("closed", message, "Freeze a successor on fresh levels.")
    require_committed(state)
    return gate


def require_idle(workspace: Workspace, stage: StageEvidence) -> None:
    """Raises while a run of the stage is under way."""
    if not stage.opening:
        return
    spool = Spool(workspace.git, stage.stamp["opening"])
    busy = spool.under_way()
    if busy:
        raise commit.BusyError(
            f"Run {listed(sorted(busy))} of {stage.ref} is still under way.",
            f"Wait for it, or stop it. `gate status` shows any Slurm job, for `scancel`.{spool.advice_on_claims(busy)}",
        )


def judge(
    workspace: Workspace, state: State, stage: StageEvidence, leniently: bool = False, final: bool = False
) -> Judgement:
    """Builds a stage's gate, and has the verifier look at it as the audit later will."""
    records = _records(workspace, state, stage, leniently, final)
    # This comes first also where there is an analysis, so that a refusal costs no attempt.
    judgement = _judgement(state, stage, records, [])
    request = None
    if stage.stage.analysis and not stage.obstacles and not stage.analyses.done:
        request = request_for(stage.stage.on(records.layout), records.columns, stage.earlier_results)
    if request is None:
        return judgement
    from .analysis import attempt  # late, because it brings all that a run needs

    return _judgement(state, stage, records, attempt(workspace, state, stage, request))


def _judgement(state: State, stage: StageEvidence, records: Records, analysis: Sequence[Analysis]) -> Judgement:
    """`analysis` has the start of an attempt, which is committed already, and its end."""
    output = analysis[-1].output if analysis else None
    result = stage.derive(records.columns, records.rows, records.layout, output)
    models: dict[str, Model] = {kinds.analysis_path(stage.ref, step): step for step in analysis}
    committed = list(models)[:1]
    if not stage.maker.stage.runs:
        models[kinds.VALUES.path(*stage.ref)] = _values(stage, records)
    facts = state.facts.adding(models) if models else state.facts

    gate = _gate(facts, facts.evidence.stages[stage.ref], result, records)
    proposed = verify(facts.adding({stage.gate_path: gate}, {stage.ref: result}))
    try:
        refuse_added_violations(state, proposed)
    except ViolationError as error:
        raise _naming_ids(error, records) from None
    gate = gate.model_copy(update={"disclosures": proposed.lasting_disclosures_of(stage.ref)})
    passing = [disclosure for disclosure in proposed.disclosures_of(stage.ref) if disclosure not in gate.disclosures]
    files = {path: data for path, data in facts.evidence.proposed_files.items() if path not in committed}
    return Judgement(gate, files | {stage.gate_path: encode(gate)}, passing)


def _values(stage: StageEvidence, records: Records) -> Values:
    present = records.layout.present
    cells = {}
    for name, column in records.columns.items():
        cells[name] = to_cells(column if present is None else column.map(lambda array: array[0][present]))
    return Values.model_construct(
        format=kinds.VALUES.format,
        code_changed=records.code_changed,
        rows=records.rows,
        layout=stored_layout(stage.stage, records.layout),
        values=cells,
    )


def _naming_ids(error: ViolationError, records: Records) -> ViolationError:
    """Says in the remedy, which is never stored, whom the hashes in a refusal stand for."""
    named = [f"{digest} is {unit}" for digest, unit in records.ids.items() if digest in error.message]
    if not named:
        return error
    remedy = (
        f"Here {listed(named, 20)}. If these are other units under the same ids, give them new ids. If they are the "
        f"same, move their rows aside, replace them, and say so with `gate note`. {SET_ASIDE}"
    )
    return ViolationError(error.code, error.message, remedy)


def _records(workspace: Workspace, state: State, stage: StageEvidence, leniently: bool, final: bool) -> Records:
    """The stage's complete records, from wherever they come."""
    maker = stage.maker
    if not maker.stage.runs:
        if maker is stage:
            return import_anew(workspace, state, stage, leniently, final)
        return import_again(workspace, stage)
    if not maker.runs_are_over:
        maker.run_arrays(stage.stage).require_complete(f"Run `gate run {maker.ref}`.")
    return Records(stage.columns(), stage.layout, {}, [])


def _gate(facts: Facts, stage: StageEvidence, result: Result, records: Records) -> Gate:
    """A result, with the state of the study in which it was reached."""
    evidence = facts.evidence
    later = [other for other in evidence.stages.values() if stage.ref in other.earlier]
    waiting = [other for other in later if not other.judged and other.ref not in evidence.closed]
    return Gate.model_construct(
        **dict(result),
        time=now(),
        commit=facts.head,
        tool=TOOL,
        seen=evidence.seen,
        witnessed=evidence.witnessed,
        early=early_records(facts, waiting),
        related=list({(related.lock, related.stage): related for related, _ in opened_kin(facts, stage)}.values()),
        bindings=stage.bindings | evidence.verdict_hashes,
        evidence=stage.hashes,
        ids=sorted(records.ids),
        sources=records.sources,
        raw_hashes=records.raw_hashes,
    )


def record(workspace: Workspace, stage: StageEvidence, judgement: Judgement) -> None:
    """Commits a verdict, and then does what can wait until it is safe."""
    commit.record(workspace.git, judgement.files, f"judge {stage.ref}: {judgement.gate.verdict}")
    stamp_if_possible(workspace, stage.locked.protocol, stage.gate_path, judgement.files[stage.gate_path])
    if stage.opening:
        Spool(workspace.git, stage.stamp["opening"]).discard()
