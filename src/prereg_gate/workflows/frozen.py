"""Finds the code of a frozen protocol. Whatever runs a study's own code after the freeze starts here.

    with Snapshots(workspace.git, code_of(workspace, state, locked)) as snapshots:
        snapshots.prepare(words)
        outcome = snapshots.run(Job(words, request, log))

A `Launcher` makes such jobs from the runs of a stage, and `pool.run_unrecorded` makes many.
"""

from __future__ import annotations

from ..errors import NotNowError
from ..evidence import kinds
from ..evidence.store import LockedProtocol
from ..repo.code import Code, frozen_code
from ..verifier.state import State
from .workspace import Workspace


def code_of(workspace: Workspace, state: State, locked: LockedProtocol) -> Code:
    """The tracked files as they were when a protocol was frozen."""
    path = kinds.CODE.path(locked.id)
    tracked = state.evidence.store.get(kinds.CODE, path)
    if tracked is None:
        raise NotNowError("code-lost", f"{path}, which lists the frozen files, cannot be read.", "Restore it.")
    holders = [state.facts.head, *state.evidence.custody.commits_that_wrote(locked.path)]
    return frozen_code(workspace.git, locked.lock, tracked, nearest_commit=holders[-1])
