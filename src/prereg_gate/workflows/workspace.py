"""A study on disk, joined to the verifier. Every command that reads or records evidence starts here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from ..base import Model
from ..errors import NotNowError
from ..execution.spool import collect
from ..repo import commit
from ..repo.facts import EVIDENCE_ONLY, Reach, gather, gather_without_git
from ..repo.git import Git
from ..repo.history import read_history
from ..repo.partial import is_of_a_study, require_checked_out, require_whole_history
from ..verifier.refusals import refuse_added_violations, refuse_violations
from ..verifier.rules import bound_files
from ..verifier.state import State
from ..verifier.verify import verify
from .protocols import Protocols


class Workspace(Protocols):
    """Reads a study's state, and records new evidence in it."""

    _is_writing = False

    @cached_property
    def git(self) -> Git:
        """The study's repository."""
        with self._edits_first():
            return Git(self.study)

    # Reading

    def state(self, reach: Reach = EVIDENCE_ONLY, since: str | None = None) -> State:
        """Gathers the facts and verifies them. `since` is a revision all of whose evidence must still be here."""
        git = self.git
        require_checked_out(git, is_of_a_study)
        files = self.study.evidence()
        with self._edits_first():
            require_whole_history(git)
        history = read_history(git, git.resolve("HEAD"), since)
        facts = gather(git, self.study, files, history, reach)
        missing = {path for bound in facts.bound.values() for path in bound.missing}
        if missing:
            require_checked_out(git, missing.__contains__)
        return verify(facts)

    def settled_state(self, reach: Reach = EVIDENCE_ONLY, since: str | None = None, may_write: bool = True) -> State:
        """The same for a reader that may not hold the write lock, and so may catch a writer halfway."""
        if self._is_writing:
            return self.state(reach, since)
        git = self.git
        if not commit.is_pending(git):
            state = self.state(reach, since)
            is_whole = not state.violations and not state.evidence.custody.uncommitted
            if is_whole or not commit.may_have_writers(git):
                return state
        # What looks wrong may be half of a commit. So it is read again while nobody can write.
        if commit.may_have_writers(git):
            with commit.writing(git) if may_write else commit.alone(git):
                if not commit.is_pending(git):
                    return self.state(reach, since)
        raise commit.BusyError("A `gate` command was cut short.", "Run `gate status`, which finishes its work.")

    def best_state(self) -> State:
        """The settled state, or where git cannot give the history, what the files show by themselves."""
        try:
            return self.settled_state()
        except commit.BusyError:
            raise
        except NotNowError:
            return verify(gather_without_git(self.study))

    @contextmanager
    def _edits_first(self) -> Iterator[None]:
        """An edit of a bound file shows without any history, and a violation comes before "not now"."""
        try:
            yield
        except NotNowError:
            facts = gather_without_git(self.study)
            refuse_violations(State.of(facts, list(bound_files.files_are_as_frozen(facts))).violations)
            raise

    # Writing

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Everything that records does so in here, after what earlier runs left has been committed."""
        with commit.writing(self.git):
            collect(self.git)
            self._is_writing = True
            try:
                yield
            finally:
                self._is_writing = False

    def propose(self, state: State, models: Mapping[str, Model]) -> State:
        """The state that new evidence would lead to. Raises if the audit would then find a new violation."""
        proposed = verify(state.facts.adding(models))
        refuse_added_violations(state, proposed)
        return proposed

    def record(self, proposed: State, message: str) -> None:
        """Commits the evidence that was proposed."""
        commit.record(self.git, proposed.evidence.proposed_files, message)
