"""`gate audit`. It writes nothing, and runs none of the study's code unless it is asked to rerun."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import InvalidError
from ..protocol.keys import PublicKey
from ..repo.bound import observe
from ..repo.facts import EVERYTHING, gather_without_git
from ..repo.git import NoGitError
from ..verifier.audit import Audit, audit_of
from ..verifier.demands import Demands, basis_of
from ..verifier.facts import BoundHistory, Facts
from ..verifier.state import State
from ..verifier.verify import verify
from ..verifier.waiting import require_committed
from .rerun import rerun
from .workspace import Workspace


class AuditOptions(NamedTuple):
    """The options of `gate audit`."""

    milestone: int | None = None
    require: Sequence[str] = ()
    allow: Collection[str] = ()
    since: str | None = None
    rerun: int | None = 0
    """How many records to run again; None for all."""
    tries: int | None = None
    witness: PublicKey | None = None
    no_history: bool = False
    """Whether to examine only the files, as those of an archive."""


def audit(workspace: Workspace, options: AuditOptions) -> tuple[Audit, State]:
    """Verifies the study with all the facts that a clone can give."""
    state = _state(workspace, options)
    if not state.violations:
        require_committed(state)
    required = [workspace.ref(text) for text in options.require]
    demands = Demands(options.milestone, required, options.allow, options.tries, options.witness)
    if options.rerun != 0:
        reruns = rerun(workspace, state, options.rerun, basis_of(state, demands))
        state = verify(replace(state.facts, reruns=reruns))
    return audit_of(state, demands), state


def _facts_of_archive(workspace: Workspace) -> Facts:
    """What the files show by themselves. With no history, a freed file that differs from its freeze is lost."""
    facts = gather_without_git(workspace.study)
    lost = {}
    for protocol, locked in facts.evidence.locked.items():
        if not facts.evidence.is_open(protocol):
            bound = observe(workspace.study, locked, everything=True)
            if bound.changed or bound.missing:
                lost[protocol] = [*bound.changed, *bound.missing]
    return replace(facts, bound_history=BoundHistory({}, lost))


def _state(workspace: Workspace, options: AuditOptions) -> State:
    if options.no_history:
        if options.since is not None or options.rerun != 0:
            raise InvalidError("usage", "`--since` and `--rerun` need git's history.", "Leave out `--no-history`.")
        return verify(_facts_of_archive(workspace))
    try:
        return workspace.settled_state(EVERYTHING, options.since, may_write=False)
    except NoGitError as error:
        if not workspace.locks.files:
            raise
        remedy = "Audit a clone. To examine only these files, as those of an archive, run `gate audit --no-history`."
        raise NoGitError(error.message, remedy) from None
