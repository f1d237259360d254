"""A study's protocols and the names of their stages. It needs no git.

The verifier is imported only where there is evidence to ask it about, so that work on a draft does not wait for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..errors import InvalidError, NotNowError, ProtocolError, UnknownNameError
from ..evidence import kinds
from ..evidence.store import EvidenceStore, LockedProtocol
from ..protocol.load import RehearsalLevels
from ..protocol.stage import Protocol, Ref, path_of
from ..repo.catalogue import Entry, catalogue, protocol_named, stage_named
from ..repo.drafts import Drafts
from ..repo.git import Git, GitError, NoGitError
from ..repo.partial import is_of_a_study, require_checked_out
from ..repo.trees import WorkTree


class Protocols:
    """Finds the study that a folder is in, and reads its protocols."""

    def __init__(self, start: Path) -> None:
        try:
            self.study = WorkTree(WorkTree.find(start).root)
        except InvalidError:
            with suppress(NoGitError, GitError):
                if start.is_dir():
                    require_checked_out(Git(WorkTree(start)), is_of_a_study)
            raise

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """The study's protocols, frozen or not."""
        return catalogue(self.study)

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
            from ..verifier.refusals import refuse_violations
            from .workspace import Workspace

            try:
                violations = Workspace(self.study.root).settled_state().violations
            except NotNowError:
                raise error from None
            refuse_violations(violations)
            raise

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
        from .unedited import open_unedited

        return open_unedited(self.study, self.locks, name)
