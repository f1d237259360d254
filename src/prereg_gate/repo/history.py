"""Reads history, with a number of git processes that does not depend on its size."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from ..errors import InvalidError
from ..evidence.history import Change, History
from ..evidence.kinds import split_repository_path
from .git import Git, join_lines, split_at_nul

_MOST_PATHSPECS = 100
_NO_FILE = {"0" * 40, "0" * 64}
_EVERYTHING = ":(top)"


def read_history(git: Git, head: str, since: str | None = None) -> History:
    """What every ref did to evidence, as seen from the commit `head`. `since` is a revision that was reviewed."""
    reviewed = "" if since is None else git.resolve(since)
    if since is not None and not reviewed:
        raise InvalidError("usage", f"`{since}` is not a commit here.", "Fetch it first: `git fetch origin REV`.")

    tips = ["--exclude=refs/stash", "--all", *filter(None, [head, reviewed]), "--"]
    parents = {}
    for line in git("rev-list", "--topo-order", "--parents", *tips).decode().splitlines():
        commit, *rest = line.split()
        parents[commit] = rest
    pinned_only = git("rev-list", "--glob=refs/gate", "--not", "--exclude=refs/gate/*", *tips).decode().split()

    changes = changes_of(git, parents, ["*gates/*.json"])
    folders = sorted(f"{folder}gates" for folder in study_folders(changes) | {git.prefix})
    committed = dict(git.tree(head, folders)) if head and changes else {}
    gone = {change.path for change in changes} - committed.keys()
    return History(
        head=head,
        parents=parents,
        pinned_only=set(pinned_only),
        changes=with_merges(git, parents, changes, gone),
        committed=committed,
        contents=git.contents,
        since=reviewed,
        held_then=dict(git.tree(reviewed, folders)) if reviewed else {},
    )


def study_folders(changes: Sequence[Change]) -> set[str]:
    """Every folder that ever held evidence."""
    splits = (split_repository_path(path) for path in {change.path for change in changes if change.new})
    return {split[0] for split in splits if split}


def changes_of(git: Git, commits: Iterable[str], pathspecs: Sequence[str]) -> list[Change]:
    """What these commits did to the paths. Of a merge, that is only what differs from every parent."""
    return _differences(git, commits, pathspecs, "-c")


def with_merges(
    git: Git, parents: Mapping[str, Sequence[str]], changes: list[Change], gone: Container[str]
) -> list[Change]:
    """Adds what merges dropped or replaced by siding with one parent, so that nothing hides inside one.

    To hold every merge against each parent would list all files again for each merge of an old branch. But a file that
    was written once, and is not `gone`, cannot have been dropped or replaced. So only the others are looked at.
    """
    merges = [commit for commit in parents if len(parents[commit]) > 1]
    times = Counter(change.path for change in changes) if merges else {}
    paths = [path for path in times if times[path] > 1 or path in gone]
    if not paths:
        return changes
    sided = _differences(git, merges, _covering(paths), "-m", "--diff-filter=DMT")
    own = {(change.commit, change.path) for change in changes}
    added = [change for change in sided if change.path in times and (change.commit, change.path) not in own]
    place = {commit: index for index, commit in enumerate(parents)}
    return sorted(changes + added, key=lambda change: place[change.commit])


def _differences(git: Git, commits: Iterable[str], pathspecs: Sequence[str], *options: str) -> list[Change]:
    """One change for each file and each parent that git compares it with."""
    feed = join_lines(commits)
    if not feed or not pathspecs:
        return []
    options += ("--stdin", "-r", "--root", "--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=all")
    # The output is a commit's id, and then for each file ":<modes> <old ids> <new id> <status>" and its path.
    fields = iter(split_at_nul(git("diff-tree", *options, "--", *pathspecs, feed=feed)))
    changes = []
    commit = ""
    for field in fields:
        if field[0] != ":":
            commit = field
            continue
        path = next(fields)
        words = field.split(" ")
        *olds, new = words[len(words) // 2 : -1]
        for old in olds:
            changes.append(Change(commit, path, "" if old in _NO_FILE else old, "" if new in _NO_FILE else new))
    return changes


def pathspecs_under(git: Git, bases: Iterable[str]) -> list[str]:
    """Pathspecs that cover these files and folders of the study; their common folders, if they are many."""
    return _covering(git.from_top(base).rstrip("/") for base in bases)


def _covering(from_top: Iterable[str]) -> list[str]:
    paths = set(from_top)
    while len(paths) > _MOST_PATHSPECS:
        paths = {path.rpartition("/")[0] for path in paths}
    if "" in paths or "." in paths:
        return [_EVERYTHING]
    return [f":(top,literal){path}" for path in sorted(paths)]


def pathspecs_matching(git: Git, globs: Iterable[str]) -> list[str]:
    """Pathspecs for paths of the study in which only `*` is special."""
    return [_EVERYTHING + re.sub(r"([][?\\])", r"\\\1", git.from_top(glob)) for glob in globs]


def read_stash(git: Git) -> dict[str, str]:
    """Each commit of the stash, with the commit on which it was made."""
    if not (git.common_dir / "logs/refs/stash").exists() and not (git.has_reftable and git.resolve("refs/stash")):
        return {}
    bases = {}
    for line in git("log", "--walk-reflogs", "--no-show-signature", "--format=%H %P", "refs/stash", "--").splitlines():
        entry, base, *parts = line.decode().split()
        bases.update(dict.fromkeys([entry, *parts], base))
    return bases
