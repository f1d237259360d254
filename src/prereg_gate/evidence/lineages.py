"""Sorts history's evidence by folder and protocol, and tells a study from one that had its folder before."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from . import kinds
from .history import CommitOrder, History


class Version(NamedTuple):
    """What one commit did to a file of evidence, in one study's folder."""

    commit: str
    folder: str
    old: str
    new: str
    """Git's id of the content, or empty if the commit removed the file."""


Versions = dict[str, list[Version]]
"""By the path inside the study."""


@dataclass
class Lineage:
    """All that became of one protocol's evidence in one folder."""

    folder: str
    protocol: str
    versions: Versions = field(default_factory=dict)
    moved_to: str | None = None
    """The folder that has its lock now, if it has left this one."""

    @property
    def lock_versions(self) -> list[Version]:
        """What commits did to the lock."""
        return self.versions.get(kinds.LOCK.path(self.protocol), [])

    @property
    def locks(self) -> set[str]:
        """Git's id of each content that the lock has had."""
        return {version.new for version in self.lock_versions if version.new}


def lineages(history: History) -> list[Lineage]:
    """Every lineage in the repository."""
    by_place: dict[tuple[str, str], Lineage] = {}
    for change in history.changes:
        split = kinds.split_repository_path(change.path)
        if split:
            folder, path = split
            place = (folder, kinds.place_of(path).protocol)
            if place not in by_place:
                by_place[place] = Lineage(*place)
            by_place[place].versions.setdefault(path, []).append(Version(change.commit, folder, change.old, change.new))

    homes: dict[str, list[str]] = defaultdict(list)
    for folder, protocol in by_place:
        homes[history.committed.get(folder + kinds.LOCK.path(protocol), "")].append(folder)
    homes.pop("", None)
    return [part for lineage in by_place.values() for part in _split_at_departures(lineage, homes, history)]


def _split_at_departures(lineage: Lineage, homes: dict[str, list[str]], history: History) -> list[Lineage]:
    """Begins a new lineage wherever a lock left for another folder. `homes` has the folders of HEAD's locks."""
    departures: dict[str, list[str]] = defaultdict(list)
    for version in lineage.lock_versions:
        # Stops: calling a deletion a move. The lock must be alive, and elsewhere.
        if version.old in homes and lineage.folder not in homes[version.old] and version.commit in history.here:
            departures[version.old].append(version.commit)
    if not departures:
        return [lineage]

    order = CommitOrder(history, [commit for commits in departures.values() for commit in commits])
    parts: dict[frozenset[str], Lineage] = defaultdict(lambda: Lineage(lineage.folder, lineage.protocol))
    for path, versions in lineage.versions.items():
        for version in versions:
            leaving = {lock for lock, commits in departures.items() if version.commit in commits}
            left = {lock for lock, commits in departures.items() if order.is_after(version.commit, commits)}
            if leaving and version.old:
                parts[frozenset(left - leaving)].versions.setdefault(path, []).append(version._replace(new=""))
                version = version._replace(old="")
            if version.old or version.new:
                parts[frozenset(left | leaving)].versions.setdefault(path, []).append(version)
    for part in parts.values():
        part.moved_to = next((homes[lock][0] for lock in sorted(part.locks) if lock in departures), None)
    return list(parts.values())
