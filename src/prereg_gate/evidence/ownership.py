"""Which of a repository's evidence is this study's. A study may have been moved or copied, and may have neighbours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from . import kinds
from .formats import UnreadableEvidenceError, decode
from .history import History


class Version(NamedTuple):
    """What one commit did to a file of evidence, in one study's folder."""

    commit: str
    folder: str
    old: str
    new: str
    """Git's id of the content, or empty if the commit removed the file."""


Versions = dict[str, list[Version]]
"""By the path inside the study."""


class LostNeighbour(NamedTuple):
    """A protocol of another study, from which evidence was removed."""

    folder: str
    protocol: str
    paths: list[str]
    removed_in: str | None
    is_namesake: bool
    """Whether this study has frozen a protocol of the same id."""


class Ownership:
    """Sorts the evidence that history holds.

    A protocol's files are this study's if they lie in its folder, if they lie beside the same lock in another folder,
    or if they vanished under an id that this study has and has not frozen.
    """

    def __init__(self, folder: str, blobs: Mapping[str, str], ids: Collection[str], history: History) -> None:
        """`blobs` has git's id of each file of evidence in the tree, and `ids` the protocols that the tree has."""
        self._folder = folder
        self._blobs = blobs
        self._history = history
        self._alive = set(history.committed.values())
        self._groups = _by_folder_and_protocol(history)
        self._ids = set(ids)
        self._ids.update(protocol for home, protocol in self._groups if home == folder)
        self._ids.update(kinds.place_of(path).protocol for path in blobs)

        self.versions: Versions = {}
        self.lost_neighbours: list[LostNeighbour] = []
        self._namesake_gates: list[str] = []
        for (home, protocol), versions in self._groups.items():
            self._sort(home, protocol, versions)

    def _sort(self, home: str, protocol: str, versions: Versions) -> None:
        lock = kinds.LOCK.path(protocol)
        our_locks = self._our_locks(protocol)
        # Stops: moving or copying a frozen study, to try again in the other folder.
        if home == self._folder or any(version.new in our_locks for version in versions.get(lock, ())):
            self._adopt(versions)
            return
        if not any(map(kinds.marks_a_study, versions)):
            return
        gone = [path for path in versions if self._is_gone(versions[path])]
        if not gone:
            if protocol in self._ids:
                self._namesake_gates += [home + path for path in versions if kinds.place_of(path).kind is kinds.GATE]
            return
        is_namesake = protocol in self._ids and bool(our_locks)
        was_reviewed = any(home + path in self._history.held_then for path in gone)
        # Stops: moving a study's protocols to a new folder, and leaving its failure behind to be deleted.
        if not is_namesake and (protocol in self._ids or was_reviewed):
            self._adopt(versions)
            return
        removals = (version.commit for version in versions[gone[0]] if not version.new)
        self.lost_neighbours.append(LostNeighbour(home, protocol, gone, next(removals, None), is_namesake))

    def _adopt(self, versions: Versions) -> None:
        for path, more in versions.items():
            self.versions.setdefault(path, []).extend(more)

    def _our_locks(self, protocol: str) -> set[str]:
        """Git's id of every lock that this folder has or had for a protocol."""
        lock = kinds.LOCK.path(protocol)
        versions = self._groups.get((self._folder, protocol), {}).get(lock, ())
        blobs = {version.new for version in versions}
        blobs.add(self._blobs.get(lock, ""))
        return blobs - {""}

    def _is_gone(self, versions: list[Version]) -> bool:
        is_alive = any(version.new in self._alive for version in versions)
        return not is_alive and self.only_elsewhere(versions) is None

    def only_elsewhere(self, versions: list[Version]) -> Version | None:
        """The version on another branch, or in a copy of the study, if this branch's study never had the file."""
        written = [version for version in versions if version.new]
        for version in written:
            is_in_a_living_copy = version.folder != self._folder and version.new in self._alive
            if version.commit in self._history.owed and not is_in_a_living_copy:
                return None
        # Stops: a reset or a deleted branch passing for work that is only not merged yet.
        return next((version for version in written if version.commit not in self._history.pinned_only), None)

    def failed_namesakes(self) -> list[str]:
        """The gates that did not pass, of neighbours' protocols that have the same id as one of this study's."""
        committed = self._history.committed
        paths = [path for path in self._namesake_gates if path in committed]
        contents = self._history.contents(committed[path] for path in paths)
        return [path for path in paths if not _is_pass(path, contents.get(committed[path], b""))]


def _is_pass(path: str, data: bytes) -> bool:
    with suppress(UnreadableEvidenceError):
        return decode(kinds.GATE, path, data).verdict == "pass"
    return False


def _by_folder_and_protocol(history: History) -> dict[tuple[str, str], Versions]:
    groups: dict[tuple[str, str], Versions] = defaultdict(dict)
    for change in history.changes:
        split = kinds.split_repository_path(change.path)
        if split:
            folder, path = split
            versions = groups[folder, kinds.place_of(path).protocol]
            versions.setdefault(path, []).append(Version(change.commit, folder, change.old, change.new))
    return dict(groups)
