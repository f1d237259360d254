"""Holds the files under gates/ against all that history ever had there.

One idea covers edits, deletions, resets, rewrites and second tries: each path has one first content, and keeps it. A
content is *first* if no commit before it had another content at that path. All later steps see the first content,
whatever the tree holds, so tampering changes no verdict. It only adds a breach.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from . import kinds
from .formats import holds_evidence, is_same_act, lf, sha256
from .history import CommitOrder, History
from .kinds import Kind
from .lineages import Version, Versions
from .neighbours import Neighbour
from .ownership import Ownership
from .pointers import NotFetchedError, pointed_at

_OWN_MESSAGE = b"\n\ngate: "
"""How the message starts, in a commit that `gate` made."""


class Breach(NamedTuple):
    """A path that did not simply keep its first content."""

    path: str
    what: Literal["made-twice", "removed", "changed", "restored"]
    first: Version
    commit: str | None
    """Where it happened. None if no commit of this branch did it."""


@dataclass(frozen=True)
class Custody:
    """A study's evidence as it was first made, and what else has happened at its paths."""

    files: dict[str, bytes]
    """The first content of each path."""
    folder: str = ""
    """The study's folder, from the repository's root: empty, or ending in a slash."""
    others: dict[str, list[bytes]] = field(default_factory=dict)
    """Other contents that a path has had: on other branches, by a second making, or by an edit."""
    elsewhere: dict[str, str] = field(default_factory=dict)
    """The commit of each file that is not merged here yet."""
    uncommitted: list[str] = field(default_factory=list)
    versions: Versions = field(default_factory=dict)
    breaches: list[Breach] = field(default_factory=list)
    other_makings: dict[str, str] = field(default_factory=dict)
    """For each lock that a branch which is not merged here has made otherwise, the commit."""
    neighbours: list[Neighbour] = field(default_factory=list)

    def commits_that_wrote(self, path: str) -> list[str]:
        """Each commit that put content at a path. A rebase or a squash makes several."""
        return [version.commit for version in self.versions.get(path, ()) if version.new]

    def restore_command(self, source: Version, paths: Sequence[str]) -> str:
        """A command that brings back files of the study as they were in a commit, perhaps in another folder."""
        commit = source.commit[:12]
        if source.folder == self.folder:
            return shlex.join(["git", "checkout", commit, "--", *paths])
        top = "../" * self.folder.count("/") or "."
        return shlex.join(["git", "-C", top, "archive", f"{commit}:{source.folder}", *paths]) + " | tar -x"


def examine(folder: str, files: Mapping[str, bytes], history: History) -> Custody:
    """Finds the first content of each path. `files` is the tree's evidence in LF form."""
    return _Examination(folder, files, history).custody


class _Examination:
    """The steps of `examine`. Only paths that history shows in more than one state have their contents read."""

    def __init__(self, folder: str, files: Mapping[str, bytes], history: History) -> None:
        self.folder = folder
        self.files = files
        self.history = history
        self.blobs = {path: history.blob_id(data) for path, data in files.items()}
        self.ownership = Ownership(folder, self.blobs, history)
        versions = self.ownership.versions
        self.custody = Custody(
            dict(files),
            folder,
            uncommitted=[path for path in files if path not in versions and folder + path not in history.committed],
            versions=versions,
            neighbours=self.ownership.neighbours(),
        )

        doubtful = {path: self._oldest_first(versions[path]) for path in versions if not self._is_undisturbed(path)}
        blobs = {version.new for path in doubtful for version in doubtful[path] if version.new}
        self.contents = {blob: lf(data) for blob, data in history.contents(blobs).items()}
        self._follow_pointers(doubtful)
        self.originals = self._originals_of_deleted_files(doubtful)
        self.order = CommitOrder(history, self._commits_to_order(doubtful))
        for path in doubtful:
            self._trace(path, doubtful[path])

    def _follow_pointers(self, doubtful: Versions) -> None:
        """Puts in the place of each Git LFS pointer the content of which it has the hash, if any version has that."""
        files = self.custody.files
        if not any(map(pointed_at, (*self.contents.values(), *files.values()))):
            return
        by_hash = {sha256(data): data for data in (*self.contents.values(), *files.values())}
        self.contents = {blob: by_hash.get(pointed_at(data) or "", data) for blob, data in self.contents.items()}
        self.files = {path: by_hash.get(pointed_at(data) or "", data) for path, data in files.items()}
        files.update(self.files)
        for path in doubtful.keys() | files.keys():
            written = [self.contents.get(version.new, b"") for version in doubtful.get(path, ()) if version.new]
            # Stops: hiding a first content behind a pointer. A later one that cannot be read is only an edit.
            if pointed_at(written[0] if written else files.get(path, b"")):
                raise NotFetchedError(path)

    def _oldest_first(self, versions: list[Version]) -> list[Version]:
        return sorted(versions, key=lambda version: self.history.rank[version.commit])

    def _is_undisturbed(self, path: str) -> bool:
        """Whether the tree, HEAD and every commit agree on a file. A move of the study is no change."""
        blob = self.blobs.get(path)
        if blob is None or blob != self.history.committed.get(self.folder + path):
            return False
        for version in self.ownership.versions[path]:
            if version.new != blob and (version.new or version.folder == self.folder):
                return False
        return True

    def _originals_of_deleted_files(self, doubtful: Versions) -> dict[bytes, list[str]]:
        """For each content of a deleted file that the tree has at another path, the commits that put it there."""
        deleted = doubtful.keys() - self.files.keys()
        wanted = {self.contents.get(version.new) for path in deleted for version in doubtful[path]}
        originals = {}
        if wanted:
            for path, data in self.files.items():
                if data in wanted:
                    versions = self.ownership.versions.get(path, ())
                    originals[data] = [version.commit for version in versions if version.new == self.blobs[path]]
        return originals

    def _commits_to_order(self, doubtful: Versions) -> list[str]:
        commits = [commit for commits in self.originals.values() for commit in commits]
        for versions in doubtful.values():
            if len({version.new for version in versions if version.new}) > 1:
                commits += [version.commit for version in versions]
        return commits

    def _was_litter(self, written: Mapping[Version, bytes]) -> bool:
        """Whether a deleted file never held evidence, or only a later copy of some that is still here."""
        for version, data in written.items():
            # Stops: copying a failure to a stray name first, so that the real one looks like the copy.
            is_later_copy = self.order.is_after(version.commit, self.originals.get(data, ()))
            if not is_later_copy and holds_evidence(data):
                return False
        return True

    def _first_contents(self, written: Mapping[Version, bytes]) -> dict[bytes, Version]:
        """Each content that no other content came before. There are several if branches made the file apart."""
        firsts: dict[bytes, Version] = {}
        for version, data in written.items():
            rivals = [other.commit for other in written if written[other] != data]
            if data not in firsts and not self.order.is_after(version.commit, rivals):
                firsts[data] = version
        return firsts

    def _rebased_makings(
        self, kind: Kind[Any], written: Mapping[Version, bytes], firsts: Collection[bytes]
    ) -> dict[bytes, Version]:
        """Second makings of one act that a rebase has put after the first. Both are read, so neither hides anything."""
        if kind.supports != "stage":
            return {}
        later = {version: data for version, data in written.items() if data not in firsts}
        twins = [version for version in later if any(is_same_act(kind, later[version], first) for first in firsts)]
        commits = self.history.contents(version.commit for version in twins)
        return {later[version]: version for version in twins if _OWN_MESSAGE in commits.get(version.commit, b"")}

    def _trace(self, path: str, versions: list[Version]) -> None:
        """Settles one doubtful path: its first content, its other contents, and any breach."""
        custody = self.custody
        present = self.files.get(path)
        written = {version: self.contents.get(version.new, b"") for version in versions if version.new}
        if present is None and self._was_litter(written):
            return
        kind = kinds.place_of(path).kind
        assert kind is not None
        firsts = self._first_contents(written)
        firsts |= self._rebased_makings(kind, written, firsts)
        unmerged = self.ownership.only_elsewhere(versions) if present is None else None
        if unmerged:
            custody.elsewhere[path] = unmerged.commit
            custody.others[path] = list(firsts)
            return

        # Without a first content in the tree, the least is taken, so that every clone makes the same choice.
        merged = {data for version, data in written.items() if version.commit in self.history.here}
        first = present if present is not None and present in firsts else min(merged & firsts.keys() or firsts)
        custody.files[path] = first
        custody.others[path] = [data for data in dict.fromkeys(written.values()) if data != first]

        rivals = [version for data, version in firsts.items() if not is_same_act(kind, data, first)]
        if kind is kinds.LOCK:
            # To freeze is not to try. Whatever was opened under the other lock has its own files, or its own rule.
            for data, version in firsts.items():
                if data not in merged and data != first and version.commit not in self.history.pinned_only:
                    custody.other_makings[path] = version.commit
                    rivals = [rival for rival in rivals if rival != version]
        alterations = self._alterations(versions, written, firsts)
        in_head = self.contents.get(self.history.committed.get(self.folder + path, ""))
        if rivals:
            custody.breaches.append(Breach(path, "made-twice", firsts[first], rivals[0].commit))
        elif present != first:
            last = alterations[-1] if alterations else None
            custody.breaches.append(Breach(path, "removed" if present is None else "changed", firsts[first], last))
        elif in_head != first:
            custody.uncommitted.append(path)
        elif alterations:
            custody.breaches.append(Breach(path, "restored", firsts[first], alterations[0]))

    def _alterations(
        self, versions: list[Version], written: Mapping[Version, bytes], firsts: Collection[bytes]
    ) -> list[str]:
        """The commits of this branch that edited a file, or removed it from this folder."""
        commits = []
        for version in versions:
            is_edit = bool(version.new) and written[version] not in firsts
            is_removal = not version.new and version.folder == self.folder
            if (is_edit or is_removal) and version.commit in self.history.here:
                commits.append(version.commit)
        return commits
