"""The evidence as models: each file beside its bytes, and each lock beside the protocol that it holds."""

from __future__ import annotations

import codecs
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from ..base import Model
from ..errors import InvalidError, NewerFormatError
from ..language.nodes import Level
from ..language.revisions import REVISIONS
from ..protocol.commands import paths_in_run
from ..protocol.load import DrawnLevels, RehearsalLevels, load
from ..protocol.stage import Protocol, Stage, path_of
from . import formats, kinds
from .formats import UnreadableEvidenceError, sha256
from .kinds import Kind, M, Place
from .models import Lock
from .signatures import Statements

if TYPE_CHECKING:
    from .statements import SignedDraw

MAX_CHAIN = 100
"""How many protocols may come one after another."""


@dataclass(frozen=True, eq=False)
class LockedProtocol:
    """A frozen protocol. It is read from its lock, so no edit of the protocol's file can reach a verdict."""

    lock: Lock
    sha: str
    """Of the lock."""
    protocol: Protocol
    """With the levels that are drawn by now."""
    draws: Mapping[str, SignedDraw] = field(default_factory=dict)
    """By the name of the stage."""
    _scripts: dict[Stage, set[str]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """The protocol's id."""
        return self.protocol.id

    @property
    def path(self) -> str:
        """The path of the lock."""
        return kinds.LOCK.path(self.id)

    @cached_property
    def criticals(self) -> dict[tuple[int, float], float]:
        """The stored critical values, by degrees of freedom and level."""
        return {(critical.df, critical.level): critical.value for critical in self.lock.critical_values}

    def scripts(self, stage: Stage) -> set[str]:
        """The hashes by which a stage's experiment is known. Stops: renaming or copying a script to seem unrelated."""
        if stage not in self._scripts:
            self._scripts[stage] = scripts_of(self.protocol, stage, self.lock.bindings)
        return self._scripts[stage]


def scripts_of(protocol: Protocol, stage: Stage, bindings: Mapping[str, str]) -> set[str]:
    """The hash of each file that `run` names. If it names none, as `python -m` does, one hash of all that is bound."""
    if not stage.runs:
        return set()
    texts = {protocol.path, *protocol.inputs}
    files = {path: sha for path, sha in bindings.items() if path not in texts and not kinds.is_evidence(path)}
    named = {files[path] for path in paths_in_run(stage) & files.keys()} - {sha256(b"")}
    if named or not files:
        return named
    return {sha256(" ".join(sorted(files.values())).encode())}


class EvidenceStore:
    """Decodes a study's files, each once."""

    def __init__(self, files: Mapping[str, bytes], others: Mapping[str, Sequence[bytes]] | None = None) -> None:
        """`files` has the first content of each path, and `others` any other contents. See `Custody`."""
        self.files = files
        self.others = others or {}
        self.places: dict[Place, list[str]] = defaultdict(list)
        for path in sorted(files):
            self.places[kinds.place_of(path)].append(path)
        self._hashes: dict[str, str] = {}
        self._decoded: dict[tuple[str, bytes], Model | UnreadableEvidenceError] = {}
        self._locks: dict[tuple[str, bytes], LockedProtocol | InvalidError] = {}
        self._statements: Statements | None = None
        self._chain_length = 0

    def adding(self, files: Mapping[str, bytes], models: Mapping[str, Model]) -> EvidenceStore:
        """The store with new files, some of which are decoded already. Nothing is decoded a second time."""
        store = EvidenceStore({**self.files, **files}, self.others)
        store._hashes = dict(self._hashes)
        store._decoded = self._decoded | {(path, files[path]): model for path, model in models.items()}
        # A new statement may draw levels, and then the protocols have to be loaded with them.
        if store.all_paths(kinds.STATEMENT) == self.all_paths(kinds.STATEMENT):
            store._locks = dict(self._locks)
            store._statements = self._statements
        return store

    def sha(self, path: str) -> str:
        """The hash of a file's first content."""
        if path not in self._hashes:
            self._hashes[path] = sha256(self.files[path])
        return self._hashes[path]

    def hashes(self, paths: Sequence[str]) -> dict[str, str]:
        """The same for several files."""
        return {path: self.sha(path) for path in paths}

    def holds(self, path: str, sha: str) -> bool:
        """Whether the study has this content there, or had it. A second making is a matter for custody."""
        if path not in self.files:
            return False
        return self.sha(path) == sha or sha in map(sha256, self.others.get(path, ()))

    def makings(self, path: str) -> list[bytes]:
        """A file's first content, and then any other that is the same act."""
        kind = kinds.place_of(path).kind
        first = self.files[path]
        others = self.others.get(path, ())
        return [first, *(data for data in others if kind and formats.is_same_act(kind, first, data))]

    def is_making(self, path: str, sha: object) -> bool:
        """Whether a hash is that of one of them."""
        return path in self.files and (sha == self.sha(path) or any(sha == sha256(data) for data in self.makings(path)))

    def paths(self, kind: Kind[Any], protocol: str, stage: str = "") -> list[str]:
        """The files of one kind in a protocol or a stage."""
        return self.places.get(Place(protocol, kind, stage), [])

    def all_paths(self, kind: Kind[Any]) -> list[str]:
        """The files of one kind in the whole study."""
        return [path for place, paths in self.places.items() if place.kind is kind for path in paths]

    def decode(self, kind: Kind[M], path: str, data: bytes) -> M:
        """Reads one content of a path, or raises."""
        if (path, data) not in self._decoded:
            try:
                self._decoded[path, data] = formats.decode(kind, path, data)
            except UnreadableEvidenceError as error:
                self._decoded[path, data] = error
        decoded = self._decoded[path, data]
        if isinstance(decoded, UnreadableEvidenceError):
            raise decoded
        return cast(M, decoded)

    def get(self, kind: Kind[M], path: str) -> M | None:
        """The file at `path`. None if there is none, or if it cannot be read, which the verifier accuses."""
        if path in self.files:
            with suppress(UnreadableEvidenceError):
                return self.decode(kind, path, self.files[path])
        return None

    def get_all(self, kind: Kind[M]) -> dict[str, M]:
        """Every readable file of a kind, by its path."""
        models = {path: self.get(kind, path) for path in self.all_paths(kind)}
        return {path: model for path, model in models.items() if model is not None}

    def ever(self, kind: Kind[M]) -> Iterator[tuple[str, M]]:
        """Every readable content of a kind that any branch ever had, with its path."""
        for path, data in self._every_content(kind):
            with self._passing_over_unreadable(path, data):
                yield path, self.decode(kind, path, data)

    def ever_locked(self) -> Iterator[LockedProtocol]:
        """Every protocol that any branch ever froze."""
        for path, data in self._every_content(kinds.LOCK):
            with self._passing_over_unreadable(path, data):
                yield self._open_lock(path, data)

    def _every_content(self, kind: Kind[Any]) -> Iterator[tuple[str, bytes]]:
        for path in self.all_paths(kind):
            yield path, self.files[path]
        for path, contents in self.others.items():
            if kinds.place_of(path).kind is kind:
                for data in contents:
                    yield path, data

    def _passing_over_unreadable(self, path: str, data: bytes) -> suppress:
        """A newer format stops everything, also on another branch. But an edit cannot, or it could never be undone."""
        is_edit = self.files.get(path, data) != data
        return suppress(InvalidError, NewerFormatError) if is_edit else suppress(InvalidError)

    @property
    def statements(self) -> Statements:
        """What witnesses have signed."""
        if self._statements is None:
            self._statements = Statements(self.get_all(kinds.STATEMENT), self.ever(kinds.STATEMENT))
        return self._statements

    def open_lock(self, protocol: str) -> LockedProtocol:
        """The study's lock of a protocol, or an error that says why it cannot be used."""
        path = kinds.LOCK.path(protocol)
        return self._open_lock(path, self.files[path])

    @cached_property
    def locked(self) -> dict[str, LockedProtocol]:
        """The protocols whose locks can be used, in the order of their freezes as far as that is known."""
        locks = self.get_all(kinds.LOCK)
        locked = {}
        for path in sorted(locks, key=lambda path: (len(locks[path].seen), locks[path].time)):
            with suppress(InvalidError):
                opened = self._open_lock(path, self.files[path])
                locked[opened.id] = opened
        return locked

    def protocol(self, protocol: str) -> Protocol | None:
        """A frozen protocol, even if only another branch has its lock."""
        path = kinds.LOCK.path(protocol)
        contents = [self.files[path]] if path in self.files else self.others.get(path, [])
        if contents and self._chain_length <= MAX_CHAIN:
            with suppress(InvalidError):
                return self._open_lock(path, contents[0]).protocol
        return None

    def _open_lock(self, path: str, data: bytes) -> LockedProtocol:
        if (path, data) not in self._locks:
            lock = self.decode(kinds.LOCK, path, data)
            # While it is being loaded, a protocol that names it finds this error. That ends a circle.
            self._locks[path, data] = _unusable(path, "it comes after itself")
            self._chain_length += 1
            try:
                self._locks[path, data] = self._with_draws(lock, sha256(data), self._protocol_in(path, lock))
            except InvalidError as error:
                self._locks[path, data] = error
            finally:
                self._chain_length -= 1
        opened = self._locks[path, data]
        if isinstance(opened, InvalidError):
            raise opened
        return opened

    def _protocol_in(self, path: str, lock: Lock) -> Protocol:
        # Stops: one protocol's lock standing in for another's.
        if kinds.LOCK.path(lock.protocol) != path:
            raise _unusable(path, f"it is the lock of `{lock.protocol}`")
        # Stops: a lock that binds the published protocol, and holds an easier one.
        for name, text in {**lock.inputs, path_of(lock.protocol): lock.text}.items():
            data = text.encode(errors="replace")
            if lock.bindings.get(name) not in (sha256(data), sha256(codecs.BOM_UTF8 + data)):
                raise _unusable(path, f"its copy of {name} does not have the bound hash")
        protocol = self._load(lock)
        if protocol.absent:
            raise _unusable(path, protocol.absent[0].message.rstrip("."))
        return protocol

    def _with_draws(self, lock: Lock, sha: str, protocol: Protocol) -> LockedProtocol:
        """Puts the levels that the protocol's witness has drawn in place of their stand-ins."""
        draws = self.statements.valid_draws(protocol, sha) if protocol.spec.witness else {}
        if draws:
            protocol = self._load(lock, drawn=_levels_of(draws))
        return LockedProtocol(lock, sha, protocol, draws)

    def on_levels(self, locked: LockedProtocol, stage: str, levels: Mapping[str, Sequence[Level]]) -> Stage:
        """A frozen stage, with other levels in place of some of its own."""
        return self._load(locked.lock, {stage: levels}, _levels_of(locked.draws)).stage(stage)

    def _load(self, lock: Lock, at: RehearsalLevels | None = None, drawn: DrawnLevels | None = None) -> Protocol:
        return load(lock.protocol, lock.text, lock.inputs.get, self.protocol, at, REVISIONS[lock.revision], drawn)


def _levels_of(draws: Mapping[str, SignedDraw]) -> DrawnLevels:
    levels = {}
    for stage, draw in draws.items():
        levels[stage] = {factor: tuple(chosen) for factor, chosen in draw.drawn.levels.items()}
    return levels


def _unusable(path: str, why: str) -> UnreadableEvidenceError:
    return UnreadableEvidenceError(f"{path} cannot be used: {why}.")
