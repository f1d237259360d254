"""A repository in memory: as much of git as the verifier's facts need. `memory.Study` keeps its files in one."""

import hashlib
import itertools
import os
from pathlib import Path
from typing import NamedTuple

from prereg_gate.evidence.history import Change, History
from prereg_gate.evidence.kinds import is_evidence, split_repository_path
from prereg_gate.repo.digests import digest_of

_commit_numbers = itertools.count()


class Commit(NamedTuple):
    """A synthetic commit."""

    number: int
    """Higher than that of every ancestor."""
    parents: tuple[str, ...]
    files: dict[str, bytes]


def blob_id(data):
    """Git's id of a content, or "" for None, which stands for no file."""
    return "" if data is None else History().blob_id(data)


class Repository:
    """A work tree, commits, branches and pins. Paths start at the repository's root."""

    def __init__(self):
        self.files = {}
        self.forget_history()

    def forget_history(self):
        """Puts the work tree in the only commit of a new repository."""
        self.commits = {}
        self.branches = {}
        self.branch = "main"
        self.pins = set()
        self._add_commit([], self.files)

    @property
    def head(self):
        """The id of the commit that is checked out."""
        return self.branches[self.branch]

    def commit(self):
        """Commits the whole work tree."""
        self._add_commit([self.head], self.files)

    def record(self, files):
        """Writes and commits these files alone, and pins the commit, as `gate` does with evidence."""
        self.files.update(files)
        self._add_commit([self.head], self.commits[self.head].files | files)
        self.pins.add(self.head)

    def _add_commit(self, parents, files):
        number = next(_commit_numbers)
        name = hashlib.sha1(b"%d" % number).hexdigest()
        self.commits[name] = Commit(number, tuple(parents), dict(files))
        self.branches[self.branch] = name

    def switch(self, branch):
        """Checks out a branch, which is made here if it is new."""
        self._check_out(self.commits[self.branches.setdefault(branch, self.head)].files)
        self.branch = branch

    def reset(self, commit):
        """Moves the branch, as `git reset --hard` does."""
        self._check_out(self.commits[commit].files)
        self.branches[self.branch] = commit

    def _check_out(self, files):
        tracked = self.commits[self.head].files
        untracked = {path: data for path, data in self.files.items() if path not in tracked}
        self.files = untracked | files

    def merge(self, commit):
        """Merges a commit, file by file. Where both sides changed a file, ours wins."""
        base = self.commits[self._newest_first(self._ancestry([self.head]) & self._ancestry([commit]))[0]].files
        ours = self.commits[self.head].files
        theirs = self.commits[commit].files
        merged = {}
        for path in ours | theirs:
            side = theirs if ours.get(path) == base.get(path) else ours
            if path in side:
                merged[path] = side[path]
        self._check_out(merged)
        self._add_commit([self.head, commit], merged)

    def clone(self):
        """Another repository with this branch, and no pins."""
        other = Repository()
        other.commits = dict(self.commits)
        other.branches = {"main": self.head}
        other.files = dict(self.commits[self.head].files)
        return other

    def _ancestry(self, tips):
        """These commits and all their ancestors."""
        commits = set(tips)
        for name in self._newest_first(self.commits):
            if name in commits:
                commits.update(self.commits[name].parents)
        return commits

    def _newest_first(self, names):
        return sorted(names, key=lambda name: -self.commits[name].number)

    def changes(self, history):
        """What each commit of a history did to each file, against each of its parents. The newest come first."""
        for name, parents in history.parents.items():
            files = self.commits[name].files
            for before in [self.commits[parent].files for parent in parents] or [{}]:
                for path in before | files:
                    if before.get(path) != files.get(path):
                        yield Change(name, path, blob_id(before.get(path)), blob_id(files.get(path)))

    def history(self, since=""):
        """What `repo.history.read_history` would read."""
        on_branches = self._ancestry([*self.branches.values(), *filter(None, [since])])
        pinned = self._ancestry(self.pins)
        parents = {name: self.commits[name].parents for name in self._newest_first(on_branches | pinned)}
        changes = []
        blobs = {}
        for change in self.changes(History(parents=parents)):
            blobs[change.new] = self.commits[change.commit].files.get(change.path)
            if split_repository_path(change.path):
                changes.append(change)
        return History(
            head=self.head,
            parents=parents,
            pinned_only=pinned - on_branches,
            changes=changes,
            committed=self._evidence_in(self.head),
            contents=lambda wanted: {blob: blobs[blob] for blob in wanted if blob in blobs},
            since=since,
            held_then=self._evidence_in(since) if since else {},
        )

    def _evidence_in(self, commit):
        files = self.commits[commit].files
        return {path: blob_id(data) for path, data in files.items() if split_repository_path(path)}


class Tree:
    """A study's files, with the methods by which the product reads a work tree."""

    root = Path(os.devnull)  # nothing lies under it

    def __init__(self, files):
        self.files = files

    def is_file(self, path):
        return path in self.files

    def read(self, path):
        return self.files.get(path)

    def walk(self, base, depth=None, enter=None):
        prefix = "" if base in ("", ".") else f"{base}/"
        return [path for path in self.files if (path == base or path.startswith(prefix)) and not is_evidence(path)]

    def digests(self, paths, binary):
        for path in paths:
            yield path, digest_of(self.files[path], binary and path in binary) if path in self.files else None

    def protocol_ids(self):
        return [Path(path).stem for path in self.walk("protocols")]

    def evidence(self):
        return {path: data for path, data in self.files.items() if is_evidence(path)}
