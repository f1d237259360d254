"""All that can be wrong with a draft, by itself and in its study. `validate` and `freeze` both ask this."""

from __future__ import annotations

from contextlib import suppress

from ..errors import Fault, InvalidError, ProtocolError, ViolationError
from ..evidence import kinds
from ..evidence.models import TrackedFiles
from ..language.nodes import RuleError
from ..protocol.admission import admission_faults
from ..protocol.stage import Protocol
from ..repo.facts import with_results_of_draft
from ..repo.selection import Selection, hashes_of_run_files, select
from ..report.progress import warn
from ..verifier.milestones import current_milestone, lowest_start
from ..verifier.refusals import refuse_added_violations, refuse_obstacles, refuse_violations
from ..verifier.state import State
from ..verifier.verify import verify
from ..verifier.waiting import require_frozen_dependencies
from .draft_files import file_faults
from .lock import bare_lock
from .workspace import Workspace


def examine_draft(workspace: Workspace, name: str) -> tuple[Protocol, Selection]:
    """Loads a draft and what it would bind, or raises with every fault at once."""
    try:
        protocol = workspace.protocol(name)
    except ProtocolError as error:
        if error.partial is not None and error.partial.id == name:
            with suppress(RuleError):  # a path or a command that is reported already
                _, faults = _further_faults(workspace, error.partial)
                raise ProtocolError(error.name, [*error.faults, *faults]) from None
        raise
    selection, faults = _further_faults(workspace, protocol)
    if faults:
        raise ProtocolError(protocol.path, faults)
    return protocol, selection


def _further_faults(workspace: Workspace, protocol: Protocol) -> tuple[Selection, list[Fault]]:
    """The faults that loading does not find: those of admission, and of the files that the draft names."""
    selection = select(workspace.study, protocol)
    return selection, [*admission_faults(protocol), *selection.faults, *file_faults(workspace, protocol)]


def refuse_misfit(workspace: Workspace, state: State, protocol: Protocol) -> None:
    """Raises if the draft's lock would add a violation, or if one of its stages could never begin without one."""
    name = protocol.id
    refuse_violations(state.violations_under(name))
    refuse_obstacles([obstacle for obstacle in state.obstacles if obstacle.protocol == name])
    require_frozen_dependencies(state, protocol)
    _refuse_twin(state, name)

    tracked = TrackedFiles(format=kinds.CODE.format, files={})
    lock = bare_lock(state, protocol, tracked)
    lock = lock.model_copy(update={"bindings": hashes_of_run_files(workspace.study, protocol) | lock.bindings})
    models = {kinds.LOCK.path(name): lock, kinds.CODE.path(name): tracked}
    proposed = verify(with_results_of_draft(workspace.git, workspace.study, state.facts.adding(models), name))
    refuse_obstacles([obstacle for obstacle in proposed.obstacles if obstacle.protocol == name])
    refuse_added_violations(state, proposed, awaited={"not-permitted"})
    _refuse_stray_milestone(state, protocol)


def _refuse_twin(state: State, name: str) -> None:
    """On some file systems, two such ids would share one folder."""
    if name in state.evidence.locked:
        raise InvalidError("same-id", f"`{name}` was frozen before, and its lock was removed.", "Rename the file.")
    for other in state.evidence.locked:
        if other.casefold() == name.casefold():
            raise InvalidError("same-id", f"`{name}` differs from `{other}` only by letter case.", "Rename the file.")


def _refuse_stray_milestone(state: State, protocol: Protocol) -> None:
    """Saves the author a pass that would move nothing. The audit needs no such rule: it follows only true steps."""
    current = current_milestone(state)
    begun = lowest_start(state, {ref.protocol for ref in state.evidence.ledger.opened})
    starts = [stage.spec.milestone.start for stage in protocol.stages.values() if stage.spec.milestone]
    if current is None and begun is not None and starts and min(starts) > begun:
        warn(f"The study began at milestone {begun}, so `{protocol.id}` moves nothing until it is at {min(starts)}.")
    for stage in protocol.stages.values():
        move = stage.spec.milestone
        if current is None or move is None:
            continue
        own_earlier = [earlier for earlier in stage.earlier.values() if earlier.ref.protocol == protocol.id]
        reachable = {current, *(earlier.spec.milestone.to for earlier in own_earlier if earlier.spec.milestone)}
        if move.start not in reachable:
            message = f"{stage.ref} moves the milestone from {move.start}, but the study is at {current}."
            raise ViolationError("milestone", message, f"Write `from = {current}`.")
