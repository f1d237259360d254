"""A study's protocols and the names of their stages. It needs no git.

The verifier is asked, and imported, only where a first look finds something amiss. It alone names violations.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InvalidError, ProtocolError, UnknownNameError
from ..evidence import kinds
from ..evidence.store import EvidenceStore, LockedProtocol
from ..protocol.load import RehearsalLevels
from ..protocol.stage import Protocol, Ref, path_of
from ..repo.catalogue import Entry, catalogue, protocol_named, stage_named
from ..repo.digests import sha_of
from ..repo.drafts import Drafts
from ..repo.git import Git, GitError, NoGitError
from ..repo.partial import is_of_a_study, require_checked_out
from ..repo.trees import WorkTree

if TYPE_CHECKING:
    from ..verifier.state import State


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
        except UnknownNameError:
            self._verified()
            raise

    def _verified(self, protocol: str | None = None) -> State:
        """Returns the study's state. Raises if a violation touches this protocol, or with none, any."""
        from ..verifier.refusals import refuse_violations
        from .workspace import Workspace

        workspace = self if isinstance(self, Workspace) else Workspace(self.study.root)
        state = workspace.best_state()
        refuse_violations(state.violations if protocol is None else state.violations_under(protocol))
        return state

    @cached_property
    def locks(self) -> EvidenceStore:
        """The work tree's locks, and the statements that draw their levels."""
        files = self.study.evidence(depth=2)
        wanted = (kinds.LOCK, kinds.STATEMENT)
        return EvidenceStore({path: data for path, data in files.items() if kinds.place_of(path).kind in wanted})

    def protocol(self, name: str, at: RehearsalLevels | None = None) -> Protocol:
        """A draft, or a protocol as it was frozen. `at` puts other levels in place of a stage's own."""
        locked = self._locked(name)
        if locked and not at:
            return locked.protocol
        drafts = Drafts(self.study.read, self.locks.protocol)
        revision = locked.protocol.revision if locked else None
        data = locked.lock.text.encode() if locked else self.study.read(path_of(name)) or b""
        protocol = drafts.load(name, data, at, revision=revision)
        if protocol.absent:
            raise ProtocolError(protocol.path, protocol.absent)
        return protocol

    def _locked(self, name: str) -> LockedProtocol | None:
        """Returns None for a draft. Raises if the lock or the frozen file was changed, and nobody has owned up."""
        has_lock = kinds.LOCK.path(name) in self.locks.files
        if not has_lock and not os.path.lexists(self.study.root / kinds.CODE.path(name)):
            return None
        if has_lock and self._is_as_frozen(name):
            return self.locks.open_lock(name)
        locked = self._verified(name).evidence.locked.get(name)
        # A lock that never could be used has no earlier content to fall back on. Opening it says what is wrong.
        return self.locks.open_lock(name) if has_lock and not locked else locked

    def _is_as_frozen(self, name: str) -> bool:
        """Whether a lock can be used, and the protocol's file has the hash that it binds."""
        path = path_of(name)
        try:
            return sha_of(self.study.read(path) or b"") == self.locks.open_lock(name).lock.bindings[path]
        except InvalidError:
            return False
