"""The other studies of a repository. They are read, and never judged: each has its own audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ..errors import NewerFormatError
from . import kinds
from .formats import UnreadableEvidenceError, lf
from .history import History
from .kinds import Kind, M
from .ledger import Ledger
from .lineages import Lineage, Versions
from .store import EvidenceStore


class Tenancy(NamedTuple):
    """One protocol of a neighbour, in one of the folders that it has had."""

    lineage: Lineage
    removed: Sequence[str]
    was_here: bool
    """Whether that folder is now this study's."""


class _ForeignStore(EvidenceStore):
    """A colleague who uses a later release must not stop this study's work."""

    has_newer_formats = False

    def decode(self, kind: Kind[M], path: str, data: bytes) -> M:
        try:
            return super().decode(kind, path, data)
        except NewerFormatError as error:
            self.has_newer_formats = True
            raise UnreadableEvidenceError(error.message) from None


class Neighbour:
    """Another study, with all the evidence that any commit had of it."""

    def __init__(self, folder: str, tenancies: Sequence[Tenancy], history: History) -> None:
        self.folder = folder or "./"
        self.tenancies = tenancies
        self.protocols = {tenancy.lineage.protocol for tenancy in tenancies}
        self.versions: Versions = {}
        for tenancy in tenancies:
            for path, versions in tenancy.lineage.versions.items():
                self.versions.setdefault(path, []).extend(version for version in versions if version.new)
        for versions in self.versions.values():
            versions.sort(key=lambda version: history.rank[version.commit])
        self.store = _ForeignStore({})

    def commits_that_wrote(self, path: str) -> list[str]:
        """Each commit that put content at a path."""
        return [version.commit for version in self.versions.get(path, ())]

    def left_its_place(self, protocol: str) -> bool:
        """Whether a protocol's evidence was deleted, or moved out of this study's folder."""
        tenancies = [tenancy for tenancy in self.tenancies if tenancy.lineage.protocol == protocol]
        return any(tenancy.removed or tenancy.was_here for tenancy in tenancies)

    @cached_property
    def ledger(self) -> Ledger:
        """What it has opened and touched. This loads its protocols, which takes time."""
        return Ledger(self.store)


def read_neighbours(tenancies: Mapping[str, Sequence[Tenancy]], ours: Versions, history: History) -> list[Neighbour]:
    """Reads all of them at one go. A copy of this study may rest on `ours`, so those locks and gates are added."""
    neighbours = [Neighbour(folder, tenancies[folder], history) for folder in sorted(tenancies)]
    blobs: list[dict[str, list[str]]] = []
    for neighbour in neighbours:
        shared = {path: [v for v in ours[path] if v.new and v.folder == neighbour.folder] for path in ours}
        versions = shared | neighbour.versions
        blobs.append({path: list(dict.fromkeys(v.new for v in versions[path])) for path in versions if versions[path]})

    wanted = [ids for files in blobs for path, ids in files.items() if kinds.place_of(path).kind in kinds.WITH_SEEN]
    contents = history.contents(blob for ids in wanted for blob in ids)
    for neighbour, files in zip(neighbours, blobs, strict=True):
        every = {path: [lf(contents.get(blob, b"")) for blob in ids] for path, ids in files.items()}
        others = {path: every[path][1:] for path in every if len(every[path]) > 1}
        neighbour.store = _ForeignStore({path: every[path][0] for path in every}, others)
    return neighbours
