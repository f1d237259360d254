"""Pairs the committed versions of a source's files with their lookup files, as those were in the same commit."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..protocol.sources import Source
from .git import Git

Contents = Mapping[tuple[str, str], Sequence[str]]
"""By a path of the study and git's id of a content, the commits that put it there."""


class Version(NamedTuple):
    """One content of a source's file, with one content of each of its lookups, by git's ids."""

    path: str
    blob: str
    lookup_blobs: tuple[str, ...] = ()
    """Empty for a lookup that no commit has."""


def with_lookups(git: Git, source: Source, contents: Contents) -> dict[Version, list[str]]:
    """Returns each version, with the commits that made it. A change of a lookup alone makes a new one.

    This stops results from being relabelled unseen, by an edit of the file that gives their levels. Where a commit
    lacks a lookup, the newest committed one stands in, so that every clone reads the same.
    """
    assert source.template is not None
    changed_in: dict[str, list[str]] = defaultdict(list)
    newest: dict[str, str] = {}
    for (path, blob), commits in contents.items():
        changed_in[path] += commits
        newest.setdefault(path, blob)

    occasions = []
    for path in [path for path in changed_in if source.template.match(path) is not None]:
        paths = [path, *(lookup.path_for(path) for lookup in source.lookups)]
        commits_of_any = {commit for one_path in paths for commit in changed_in.get(one_path, ())}
        occasions += [(commit, paths) for commit in sorted(commits_of_any)]
    blobs = _blobs_at(git, {(commit, path) for commit, paths in occasions for path in paths})

    versions: dict[Version, list[str]] = defaultdict(list)
    for commit, (path, *lookup_paths) in occasions:
        if (commit, path) in blobs:
            lookups = tuple(blobs.get((commit, other), newest.get(other, "")) for other in lookup_paths)
            versions[Version(path, blobs[commit, path], lookups)].append(commit)
    return versions


def _blobs_at(git: Git, places: set[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Returns git's id of the file at each of these commits and paths, where there is one."""
    asked = [(commit, path) for commit, path in places if "\n" not in path]
    if not asked:
        return {}
    feed = os.fsencode("".join(f"{commit}:{git.from_top(path)}\n" for commit, path in asked))
    answers = git("cat-file", "--batch-check=%(objecttype) %(objectname)", "--buffer", feed=feed).split(b"\n")
    blobs = {}
    for place, answer in zip(asked, answers, strict=False):
        if answer.startswith(b"blob "):
            blobs[place] = answer.removeprefix(b"blob ").decode()
    return blobs
