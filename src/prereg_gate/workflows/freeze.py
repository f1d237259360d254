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
        state = workspace.propose(state, {**models, **token})
        workspace.record(state, f"freeze {name}")
        if any(stage.continued and stage.runs for stage in protocol.stages.values()):
            _open_continuations(workspace, name)
    hidden = visible.hidden_names()
    if hidden and any(stage.runs for stage in protocol.stages.values()):
        warn(f"Runs see the tracked files as they are now, and ignored ones. They will not see {listed(hidden, 5)}.")
    return lock, True


def _open_continuations(workspace: Workspace, name: str) -> None:
    """A stage that continues another is open from its freeze. If this is cut short, `run` writes the opening."""
    from .frozen import code_at_freeze, code_of  # late, because only an amendment needs these
    from .run import record_opening

    state = workspace.state()
    stages = [stage for stage in state.evidence.stages_of(name) if stage.continued and stage.stage.runs]
    for stage in stages:
        record_opening(workspace, state, stage)
        state = workspace.state()

    now = code_at_freeze(workspace, state, stages[0].locked)
    for stage in stages:
        snapshot = code_of(workspace, state, stage).entries
        differing = [now.from_study(path) for path, entry in now.entries.items() if snapshot.get(path) != entry]
        code = [path for path in differing if not worktree.is_document(path)]
        if code:
            warn(f"Runs of {stage.ref} do not get the changes in {listed(code, 5)}, which `{name}` does not bind.")
