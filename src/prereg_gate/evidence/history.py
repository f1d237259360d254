"""What git's history says of evidence, as plain values. Order comes from ancestry, never from dates."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple


class Change(NamedTuple):
    """A file in a commit, against one of its parents. `old` and `new` are git's ids, and empty for no file."""

    commit: str
    path: str
    old: str
    new: str


@dataclass(frozen=True)
class History:
    """The commits of every ref, and what they did to evidence. With no arguments, it is the history of nothing."""

    head: str = ""
    parents: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Every commit of every ref, children first."""
    pinned_only: Collection[str] = ()
    """Commits that no branch, tag or worktree holds any more."""
    changes: Sequence[Change] = ()
    """Of evidence, in any folder of the repository."""
    committed: Mapping[str, str] = field(default_factory=dict)
    """Git's id of each file of evidence in HEAD, by its path from the repository's root."""
    contents: Callable[[Iterable[str]], Mapping[str, bytes]] = lambda _: {}
    """Looks up contents by git's id. An id has one content for ever, so this is as good as a table."""
    since: str = ""
    """A commit that the auditor has seen before. What it held must be here, wherever it is now."""
    held_then: Collection[str] = ()
    """The paths of the evidence in `since`."""

    @cached_property
    def here(self) -> set[str]:
        """HEAD and its ancestors."""
        return self._with_ancestors({self.head})

    @cached_property
    def owed(self) -> set[str]:
        """The commits whose evidence must be here."""
        return self._with_ancestors({self.head, self.since}) if self.since else self.here

    def _with_ancestors(self, tips: set[str]) -> set[str]:
        commits = set(tips)
        for commit, parents in self.parents.items():
            if commit in commits:
                commits.update(parents)
        return commits

    @cached_property
    def rank(self) -> dict[str, int]:
        """A number for each commit, which is lower for a parent than for its child."""
        return {commit: -index for index, commit in enumerate(self.parents)}

    @cached_property
    def forks(self) -> set[str]:
        """The last commit of each line of history: those with no child, and the parents of merges."""
        merged = {parent for parents in self.parents.values() if len(parents) > 1 for parent in parents}
        return merged | (self.parents.keys() - {parent for parents in self.parents.values() for parent in parents})

    def blob_id(self, data: bytes) -> str:
        """The id that git would give this content."""
        digest = (hashlib.sha256 if len(self.head) == 64 else hashlib.sha1)(b"blob %d\0" % len(data))
        digest.update(data)
        return digest.hexdigest()


class CommitOrder:
    """Says whether any commit comes before or after some marked ones.

    Each marked commit has a bit. One pass over history gives every commit the bits of its ancestors, and one more
    those of its descendants, so the number of questions does not matter.
    """

    def __init__(self, history: History, marked: Iterable[str]) -> None:
        self._history = history
        self._bits = {commit: 1 << index for index, commit in enumerate(dict.fromkeys(marked))}

    def is_after(self, commit: str, marked: Iterable[str]) -> bool:
        """Whether one of the marked commits is an ancestor of `commit`."""
        return any(self._ancestors.get(commit, 0) & self._bits[other] for other in marked)

    def is_before(self, commit: str, marked: str) -> bool:
        """Whether `commit` is an ancestor of the marked commit."""
        return bool(self._descendants.get(commit, 0) & self._bits[marked])

    @cached_property
    def _ancestors(self) -> dict[str, int]:
        masks: dict[str, int] = {}
        for commit in reversed(list(self._history.parents)):
            mask = 0
            for parent in self._history.parents[commit]:
                mask |= masks.get(parent, 0) | self._bits.get(parent, 0)
            masks[commit] = mask
        return masks

    @cached_property
    def _descendants(self) -> dict[str, int]:
        masks: dict[str, int] = {}
        for commit, parents in self._history.parents.items():
            mask = masks.get(commit, 0) | self._bits.get(commit, 0)
            for parent in parents:
                masks[parent] = masks.get(parent, 0) | mask
        return masks
