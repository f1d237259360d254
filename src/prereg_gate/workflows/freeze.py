"""`gate freeze`."""

from __future__ import annotations

from ..errors import NotNowError, listed
from ..evidence import kinds
from ..evidence.formats import encode
from ..evidence.models import Lock
from ..repo import worktree
from ..repo.tracked import record_tracked_files
from ..report.progress import warn
from ..verifier.refusals import refuse_violations
from ..verifier.waiting import require_committed, require_freezable, require_unspent_id
from .drafts import examine_draft, refuse_misfit
from .lock import full_lock
from .timestamp import token_for_lock
from .workspace import Workspace


def freeze(workspace: Workspace, name: str | None) -> tuple[Lock, bool]:
    """Binds a draft for good. Returns the lock, and whether it is new."""
    name = workspace.protocol_id(name, lambda entry: not entry.frozen)
    try:
        git = workspace.git
    except NotNowError:
        examine_draft(workspace, name)  # its faults can be mended without git
        raise

    with workspace.writing():
        state = workspace.state()
        refuse_violations(state.violations)
        if name in state.evidence.locked:
            require_committed(state)
            return state.evidence.locked[name].lock, False
        require_unspent_id(state, name)

        protocol, selection = examine_draft(workspace, name)
        refuse_misfit(workspace, state, protocol)
        require_freezable(state, protocol)
        worktree.require_clean(git)

        tracked, visible = record_tracked_files(git, selection)
        lock = full_lock(workspace, state, protocol, selection, tracked)
        models = {kinds.LOCK.path(name): lock, kinds.CODE.path(name): tracked}
        token = token_for_lock(workspace, protocol, encode(lock))
        workspace.record(workspace.propose(state, {**models, **token}), f"freeze {name}")
    hidden = visible.hidden_names()
    if hidden and any(stage.runs for stage in protocol.stages.values()):
        warn(f"Runs see the tracked files as they are now, and ignored ones. They will not see {listed(hidden, 5)}.")
    return lock, True
