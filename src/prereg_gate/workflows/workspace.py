"""A study on disk, joined to the verifier. Every command starts here."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..base import Model
from ..errors import InvalidError, NotNowError, ProtocolError, UnknownNameError
from ..evidence import kinds
from ..evidence.custody import Custody
from ..evidence.store import EvidenceStore, LockedProtocol
from ..execution.spool import collect
from ..protocol.load import RehearsalLevels
from ..protocol.stage import Protocol, Ref, path_of
from ..repo import commit
from ..repo.bound import observe
from ..repo.catalogue import Entry, catalogue, protocol_named, stage_named
from ..repo.drafts import Drafts
from ..repo.facts import EVIDENCE_ONLY, Reach, gather, gather_without_git
from ..repo.git import Git, GitError, NoGitError
from ..repo.history import read_history
from ..repo.partial import is_of_a_study, require_checked_out, require_whole_history
from ..repo.trees import WorkTree
from ..verifier.refusals import refuse_added_violations, refuse_violations
from ..verifier.rules import bound_files
from ..verifier.state import State
from ..verifier.verify import verify


class Workspace:
    """Reads a study's state, and records new evidence in it."""

    def __init__(self, start: Path) -> None:
        try:
            self.study = WorkTree(WorkTree.find(start).root)
        except InvalidError:
            with suppress(NoGitError, GitError):
                if start.is_dir():
                    require_checked_out(Git(WorkTree(start)), is_of_a_study)
            raise

    @cached_property
    def git(self) -> Git:
        """The study's repository."""
        with self._edits_first():
            return Git(self.study)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """The study's protocols, frozen or not."""
        return catalogue(self.study)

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
        """The same for a reader that does not hold the write lock, and so may catch a writer halfway."""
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
            yield

    def propose(self, state: State, models: Mapping[str, Model]) -> State:
        """The state that new evidence would lead to. Raises if the audit would then find a new violation."""
        proposed = verify(state.facts.adding(models))
        refuse_added_violations(state, proposed)
        return proposed

    def record(self, proposed: State, message: str) -> None:
        """Commits the evidence that was proposed."""
        commit.record(self.git, proposed.evidence.proposed_files, message)

    # Names

    def ref(self, text: str) -> Ref:
        """The stage that a user means."""
        with self._violations_first():
            return stage_named(self.entries, text)

    def protocol_id(self, name: str | None, fits: Callable[[Entry], bool] = lambda _: True) -> str:
        """The protocol that a user means. With no name, the only one that `fits`."""
        with self._violations_first():
            return protocol_named(self.entries, name, [other for other, entry in self.entries.items() if fits(entry)])

    @contextmanager
    def _violations_first(self) -> Iterator[None]:
        """A name may be unknown only because its files were removed."""
        try:
            yield
        except UnknownNameError as error:
            try:
                violations = self.settled_state().violations
            except NotNowError:
                raise error from None
            refuse_violations(violations)
            raise

    # Protocols, without git

    @cached_property
    def locks(self) -> EvidenceStore:
        """The work tree's locks, and the statements that draw their levels."""
        files = self.study.evidence(depth=2)
        wanted = (kinds.LOCK, kinds.STATEMENT)
        return EvidenceStore({path: data for path, data in files.items() if kinds.place_of(path).kind in wanted})

    def protocol(self, name: str, at: RehearsalLevels | None = None) -> Protocol:
        """A draft, or a frozen protocol whose file is as it was. `at` puts other levels in place of a stage's own."""
        locked = self._locked_and_unedited(name)
        if locked and not at:
            return locked.protocol
        drafts = Drafts(self.study.read, self.locks.protocol)
        revision = locked.protocol.revision if locked else None
        protocol = drafts.load(name, self.study.read(path_of(name)) or b"", at, revision=revision)
        if protocol.absent:
            raise ProtocolError(protocol.path, protocol.absent)
        return protocol

    def _locked_and_unedited(self, name: str) -> LockedProtocol | None:
        if kinds.LOCK.path(name) not in self.locks.files:
            return None
        try:
            locked = self.locks.open_lock(name)
        except InvalidError:
            refuse_violations(verify(gather_without_git(self.study)).violations_under(name))
            raise
        bound = observe(self.study, locked, everything=False)
        edits = bound_files.accusations(locked, bound, [], Custody({}))
        refuse_violations([edit.as_violation() for edit in edits if locked.protocol.path in edit.files])
        return locked
