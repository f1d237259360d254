"""Finds the code of a frozen protocol. Whatever runs a study's own code after the freeze starts here.

    with Snapshots(workspace.git, code_of(workspace, state, stage)) as snapshots:
        snapshots.prepare(words)
        outcome = snapshots.run(Job(words, request, log))

A `Launcher` makes such jobs from the runs of a stage, and `pool.run_unrecorded` makes many.
"""

from __future__ import annotations

from ..errors import NotNowError
from ..evidence import kinds
from ..evidence.stages import StageEvidence
from ..evidence.store import LockedProtocol
from ..repo.code import Code, frozen_code
from ..verifier.state import State
from .workspace import Workspace


def code_of(workspace: Workspace, state: State, stage: StageEvidence) -> Code:
    """What a stage runs. One that continues another keeps its snapshot, with the bound files of the new lock.

    Stops: slipping tuned code into a stage by an amendment. Only bound files move, and the audit shows those.
    """
    code = code_at_freeze(workspace, state, stage.locked)
    return code_of(workspace, state, stage.continued).with_bound_files_of(code) if stage.continued else code


def code_at_freeze(workspace: Workspace, state: State, locked: LockedProtocol) -> Code:
    """The tracked files as they were when a protocol was frozen."""
    path = kinds.CODE.path(locked.id)
    tracked = state.evidence.store.get(kinds.CODE, path)
    if tracked is None:
        raise NotNowError("code-lost", f"{path}, which lists the frozen files, cannot be read.", "Restore it.")
    holders = [state.facts.head, *state.evidence.custody.commits_that_wrote(locked.path)]
    return frozen_code(workspace.git, locked.lock, tracked, nearest_commit=holders[-1])
