"""Which of a repository's evidence is this study's. A study may have been moved or copied, and may have neighbours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from . import kinds
from .history import History
from .lineages import Lineage, Version, Versions, lineages
from .neighbours import Neighbour, Tenancy, read_neighbours


class Ownership:
    """Sorts the evidence that history holds.

    A protocol's files are this study's if they lie in its folder and have not moved to another as a whole, or if they
    lie beside the same lock in another folder. All else is a neighbour's.
    """

    def __init__(self, folder: str, blobs: Mapping[str, str], history: History) -> None:
        """`blobs` has git's id of each file of evidence in the tree."""
        self._folder = folder
        self._history = history
        self._alive = set(history.committed.values())
        self._lineages = lineages(history)
        self._our_locks = {blob for path, blob in blobs.items() if kinds.place_of(path).kind is kinds.LOCK}
        for lineage in filter(self._lives_here, self._lineages):
            self._our_locks |= lineage.locks

        self.versions: Versions = {}
        self._strangers: list[Lineage] = []
        for lineage in self._lineages:
            if self._is_ours(lineage):
                for path, versions in lineage.versions.items():
                    self.versions.setdefault(path, []).extend(versions)
            elif any(map(kinds.marks_a_study, lineage.versions)):
                self._strangers.append(lineage)

    def _lives_here(self, lineage: Lineage) -> bool:
        if lineage.folder != self._folder:
            return False
        # Stops: moving a lock aside, and deleting the failure that lay beside it.
        return lineage.moved_to is None or bool(self._gone(lineage))

    def _is_ours(self, lineage: Lineage) -> bool:
        # Stops: moving or copying a frozen study, to try again in the other folder.
        if self._lives_here(lineage) or lineage.locks & self._our_locks:
            return True
        # Stops: deleting, with its folder, what a reviewer has seen.
        held = self._history.held_then
        return bool(held) and any(lineage.folder + path in held for path in self._gone(lineage))

    def _gone(self, lineage: Lineage) -> list[str]:
        """The files that are neither in HEAD, under any name, nor on a branch that is not merged yet."""
        gone = []
        for path, versions in lineage.versions.items():
            is_alive = any(version.new in self._alive for version in versions)
            if not is_alive and self.only_elsewhere(versions) is None:
                gone.append(path)
        return gone

    def only_elsewhere(self, versions: list[Version]) -> Version | None:
        """The version on another branch, or in a copy of the study, if this branch's study never had the file."""
        written = [version for version in versions if version.new]
        for version in written:
            is_in_a_living_copy = version.folder != self._folder and version.new in self._alive
            if version.commit in self._history.owed and not is_in_a_living_copy:
                return None
        # Stops: a reset or a deleted branch passing for work that is only not merged yet.
        return next((version for version in written if version.commit not in self._history.pinned_only), None)

    def neighbours(self) -> list[Neighbour]:
        """The other studies of the repository, past and present. One that has moved counts once."""
        tenancies: dict[str, list[Tenancy]] = defaultdict(list)
        for lineage in self._strangers:
            home = lineage.folder if lineage.moved_to is None else lineage.moved_to
            tenancies[home].append(Tenancy(lineage, self._gone(lineage), was_here=lineage.folder == self._folder))
        return read_neighbours(tenancies, self.versions, self._history)
