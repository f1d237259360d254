"""`gate check`."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import NotNowError, ViolationError, listed
from ..evidence import layout, rules
from ..evidence.models import TOOL, Gate, Values, encode, sha256
from ..evidence.standing import Standing
from ..evidence.state import State
from ..execution.spool import Spool, has_records
from ..records.cells import to_cells
from ..repo.clock import now
from ..repo.sources import existing_records
from .intake import Intake, imported, imported_again
from .workspace import Workspace


@dataclass
class Judgement:
    """A verdict that is not recorded yet, and so must not be shown."""

    gate: Gate
    files: dict[str, bytes]


def check(workspace: Workspace, text: str) -> Gate:
    ref = workspace.ref(text)
    if workspace.study.is_file(layout.gate(ref)) and not has_records(workspace.git):
        state = workspace.settled_state(ref.protocol)
        return _recorded(state, rules.standing_of(state, ref))
    with workspace.writing():
        state = workspace.state(ref.protocol)
        standing = rules.standing_of(state, ref)
        if standing.judged:
            return _recorded(state, standing)
        rules.refuse_spoilt(state, standing)
        _refuse_early_records(workspace, state, standing)
        rules.require_turn(state, standing)
        return record(workspace, standing, judgement(workspace, state, standing))


def _recorded(state: State, standing: Standing) -> Gate:
    if standing.gate is None or not state.is_sound(standing.ref):
        raise NotNowError(
            "closed",
            f"The verdict of {standing.ref} does not count: an acknowledged violation touches it.",
            "Freeze a successor on fresh levels.",
        )
    rules.require_committed(state)
    return standing.gate


def record(workspace: Workspace, standing: Standing, made: Judgement) -> Gate:
    workspace.record(made.files, f"judge {standing.ref}: {made.gate.verdict}")
    if standing.frozen.protocol.spec.timestamp:
        from .timestamps import stamp_if_possible

        stamp_if_possible(
            workspace, standing.frozen.protocol, layout.gate(standing.ref), made.files[layout.gate(standing.ref)]
        )
    if standing.opening:
        Spool(workspace.git, standing.stamp["opening"]).discard()
    return made.gate


def _refuse_early_records(workspace: Workspace, state: State, standing: Standing) -> None:
    waiting = [ref for ref in standing.stage.after if not state.passed(ref)]
    if waiting and standing.ref not in state.closed:
        for files in existing_records(workspace.git, workspace.history.parents, [standing.stage]).values():
            raise ViolationError(
                "early-records",
                f"{standing.ref} has records before {listed(waiting)} has passed: {listed(files, 3)}.",
                rules.successor_remedy(standing.ref.protocol),
            )


def require_idle(workspace: Workspace, standing: Standing) -> None:
    if standing.opening and (busy := Spool(workspace.git, standing.stamp["opening"]).under_way()):
        raise NotNowError(
            "busy",
            f"Run {listed(sorted(busy))} of {standing.ref} is still under way.",
            "Wait for it, or stop it. `gate status` shows any Slurm job, for `scancel`.",
        )


def judgement(workspace: Workspace, state: State, standing: Standing) -> Judgement:
    ref, maker, files, kept = standing.ref, standing.maker, {}, None
    require_idle(workspace, standing)
    if maker.stage.runs:
        if not maker.exhausted:
            maker.run_table(standing.stage).require_complete(f"Run `gate run {maker.ref}`.")
        found = Intake(standing.columns())
    else:
        found = (imported if maker is standing else imported_again)(workspace, state, standing)
        cells = {name: to_cells(value) for name, value in found.columns.items()}
        kept = Values.model_construct(code_changed=found.code_changed, values=cells)
        files[layout.values(ref)] = encode(kept, compact=True)
    result = standing.derive(found.columns, kept)
    later = [
        each.stage
        for each in state.stages.values()
        if ref in each.earlier and not each.judged and each.ref not in state.closed
    ]
    context = [*found.disclosures, *state.ledger.disclosures(standing.frozen.protocol, standing.stage)]
    gate = Gate.model_construct(
        **dict(result.model_copy(update={"disclosures": [*result.disclosures, *context]})),
        tool=TOOL,
        witnessed=state.witnessed,
        time=now(),
        commit=workspace.history.head,
        seen=state.seen,
        early=existing_records(workspace.git, workspace.history.parents, later),
        bindings=standing.bindings | state.verdicts,
        evidence=standing.evidence | {path: sha256(data) for path, data in files.items()},
        sources=found.sources,
    )
    return Judgement(gate, {**files, layout.gate(ref): encode(gate)})
