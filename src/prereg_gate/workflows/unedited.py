"""Opens one lock without git, for commands that only read its protocol."""

from __future__ import annotations

from ..errors import InvalidError
from ..evidence.custody import Custody
from ..evidence.store import EvidenceStore, LockedProtocol
from ..repo.bound import observe
from ..repo.facts import gather_without_git
from ..repo.trees import WorkTree
from ..verifier.refusals import refuse_violations
from ..verifier.rules import bound_files
from ..verifier.verify import verify


def open_unedited(study: WorkTree, locks: EvidenceStore, name: str) -> LockedProtocol:
    """Returns a frozen protocol. Raises if its lock is damaged, or its file has been edited."""
    try:
        locked = locks.open_lock(name)
    except InvalidError:
        refuse_violations(verify(gather_without_git(study)).violations_under(name))
        raise
    bound = observe(study, locked, everything=False)
    edits = bound_files.accusations(locked, bound, [], Custody({}))
    refuse_violations([edit.as_violation() for edit in edits if locked.protocol.path in edit.files])
    return locked
