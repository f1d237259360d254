"""Loads protocols from their files, with the files and protocols that they name."""

from __future__ import annotations

from collections.abc import Callable

from ..errors import Fault, ProtocolError
from ..language.nodes import RuleError
from ..language.revisions import CURRENT, Revision
from ..protocol.admission import cheat_faults
from ..protocol.load import FindProtocol, RehearsalLevels, load
from ..protocol.parse import as_lf_text, decode
from ..protocol.stage import Protocol, path_of

_MOST_DRAFTS_IN_A_CHAIN = 50


class Drafts:
    """A study's protocol files. `read` gives a file's bytes, and `frozen` a frozen protocol; each may give None."""

    def __init__(self, read: Callable[[str], bytes | None], frozen: FindProtocol = lambda _: None) -> None:
        self._read = read
        self._frozen = frozen
        self._loaded: dict[str, Protocol | None] = {}
        self._loading: list[str] = []

    def load(
        self, name: str, data: bytes, at: RehearsalLevels | None = None, *, revision: Revision | None = None
    ) -> Protocol:
        """Loads a protocol. A draft is also held to the rules of admission that stop a cheat.

        `revision` says that the text is frozen under it, so that it is past admission. `at` puts a rehearsal's levels
        in place of a stage's own; those claim nothing, so admission is asked only of the protocol as it is written.
        """
        if revision is not None or at:
            return self._load(name, data, at, revision or CURRENT)
        try:
            protocol = self._load(name, data, None, CURRENT)
        except ProtocolError as error:
            if error.partial is None or error.partial.id != name:
                raise
            raise ProtocolError(error.name, [*error.faults, *cheat_faults(error.partial)], error.partial) from None
        faults = cheat_faults(protocol)
        if faults:
            raise ProtocolError(protocol.path, [*faults, *protocol.absent], protocol)
        return protocol

    def _load(self, name: str, data: bytes, at: RehearsalLevels | None, revision: Revision) -> Protocol:
        if name in self._loading or len(self._loading) > _MOST_DRAFTS_IN_A_CHAIN:
            circle = " -> ".join([*self._loading, name])
            raise ProtocolError(path_of(name), [Fault("after", f"Protocols wait in a circle: {circle}.", "Break it.")])
        self._loading.append(name)
        try:
            return load(name, decode(path_of(name), data), self._read_text, self._find_protocol, at, revision)
        finally:
            self._loading.pop()

    def _read_text(self, path: str) -> str | None:
        data = self._read(path)
        if data is None:
            return None
        try:
            return as_lf_text(data)
        except UnicodeDecodeError:
            raise RuleError(f"`{path}` is not UTF-8 text.", "Save it as UTF-8.") from None

    def _find_protocol(self, name: str) -> Protocol | None:
        """Returns a protocol that another one names: as it was frozen, or else its draft."""
        if name not in self._loaded:
            self._loaded[name] = self._frozen(name) or self._draft(name)
        return self._loaded[name]

    def _draft(self, name: str) -> Protocol | None:
        data = self._read(path_of(name))
        return None if data is None else self.load(name, data)
