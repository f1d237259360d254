"""Records that somebody has looked at some levels during development, by a rehearsal or by `gate power --from`."""

from __future__ import annotations

from collections.abc import Iterator

from ..errors import GateError, ProtocolError, ViolationError
from ..evidence import kinds
from ..evidence.formats import named_by_content
from ..evidence.models import Rehearsal
from ..evidence.store import scripts_of
from ..protocol.freshness import SeenUnits, shared_units
from ..protocol.stage import Protocol, Stage
from ..repo.clock import now
from ..repo.facts import Reach
from ..repo.selection import hashes_of_run_files
from ..verifier.state import State
from .workspace import Workspace


def touch(workspace: Workspace, protocol: Protocol, stage: Stage) -> None:
    """Records a stage's development levels. Stops: a look that a later freeze could call untouched."""
    with workspace.writing():
        state = workspace.state(Reach(protocol.id))
        refuse_claimed(workspace, state, protocol, SeenUnits.of_stage(stage))
        run_files = hashes_of_run_files(workspace.study, protocol)
        rehearsal = Rehearsal(
            format=kinds.REHEARSAL.format,
            protocol=protocol.id,
            stage=stage.name,
            time=now(),
            pool=protocol.spec.pool,
            unit=stage.design.unit.name,
            levels={name: list(levels) for name, levels in stage.layout.known_levels.items()},
            seeds=sorted(stage.all_seeds),
            scripts=sorted(scripts_of(protocol, protocol.stage(stage.name), run_files)),
            seen=state.evidence.seen,
        )
        for recorded in state.evidence.rehearsals.values():
            if recorded == rehearsal.model_copy(update={"time": recorded.time}):
                return
        path = named_by_content(kinds.REHEARSAL, rehearsal.protocol, rehearsal)
        workspace.record(workspace.propose(state, {path: rehearsal}), f"rehearse {stage.ref}")


def refuse_claimed(workspace: Workspace, state: State, rehearsed: Protocol, units: SeenUnits) -> None:
    """Saves the author from spending units that a stage, frozen or not, still counts on."""
    for protocol in _protocols(workspace, state):
        for stage in protocol.stages.values():
            is_over = stage.ref in state.evidence.closed or stage.ref in state.evidence.ledger.gates
            if is_over or not stage.design.untouched or protocol.spec.pool != rehearsed.spec.pool:
                continue
            claimed = shared_units(stage, units, related=protocol.id == rehearsed.id)
            if claimed:
                message = f"{stage.ref} claims {claimed} as untouched."
                raise ViolationError("claimed", message, "Use development levels that no stage has.")


def _protocols(workspace: Workspace, state: State) -> Iterator[Protocol]:
    """Every protocol that any branch has frozen, and every draft."""
    for locked in state.evidence.ledger.locks:
        yield locked.protocol
    for name, entry in workspace.entries.items():
        if entry.frozen:
            continue
        try:
            yield workspace.protocol(name)
        except ProtocolError as error:
            if error.partial:  # a draft with a slip in it still claims its levels
                yield error.partial
        except GateError:
            continue
