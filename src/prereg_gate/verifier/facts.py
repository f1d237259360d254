"""All that the verifier is told. `repo` gathers it from a work tree or a staged commit, and tests make it in memory.

Where a field is None, nobody looked. A rule that needs it then says so, and never takes silence for innocence.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from ..base import Model
from ..engine.result import Result
from ..evidence import kinds
from ..evidence.history import Change, CommitOrder, History
from ..evidence.pointers import pointed_at
from ..evidence.stages import StageEvidence
from ..evidence.study import StudyEvidence
from ..protocol.sources import Source
from ..protocol.stage import Ref
from ..records.reading import File
from .attempts import Attempts


class BoundFiles(NamedTuple):
    """How the files stand against one lock."""

    changed: Sequence[str] = ()
    missing: Sequence[str] = ()
    new: Sequence[str] = ()
    """Files that match a bound pattern, and were not there at the freeze."""
    absent: Sequence[str] = ()
    """Data that git does not hold, and that is not on this machine. No violation, but not verified either."""
    edited_protocol: bytes | None = None

    @property
    def intact(self) -> bool:
        """Whether every bound file is there, as frozen."""
        return not (self.changed or self.missing or self.new or self.absent)


class BoundHistory(NamedTuple):
    """What became of bound files in the commits of the repository."""

    changes: Mapping[str, Sequence[Change]]
    """By the path in the study, oldest first."""
    lost: Mapping[str, Sequence[str]]
    """For each closed protocol, the files whose frozen content is neither here nor in any commit."""
    departures: Mapping[str, Mapping[str, Sequence[str]]] = {}
    """For each protocol that imports records, and each path that it binds, the commits that had it otherwise."""


class ResultFile(NamedTuple):
    """One content of a file that an imported stage reads."""

    source: Source
    file: File
    commits: Sequence[str] = ()
    """Those that brought this content in. With none, it is in the work tree."""
    former_name: str = ""
    """Where it lay in those commits, if that is not the stage's own path."""

    @property
    def is_unread(self) -> bool:
        """Whether this clone has only a Git LFS pointer to it, or to one of its lookups."""
        return any(pointed_at(data) for data in (self.file.data, *(data for _, data in self.file.lookups)) if data)


class ResultFiles(NamedTuple):
    """What is known of one imported stage's files."""

    early: Sequence[ResultFile] = ()
    """Every content that history does not show to have come after the stage was opened."""
    present: Sequence[tuple[Source, Sequence[File]]] | None = None
    """The work tree's files, by source."""
    other: Sequence[ResultFile] | None = None
    """Every content, past or present, that is not the one that was judged or is about to be."""
    old_lookups: Sequence[ResultFile] = ()
    """The contents that lookups had in commits which are not shown to have come after the freeze."""
    lookalikes: Sequence[tuple[ResultFile, ResultFile]] = ()
    """A judged table, with a file of its format and of about its size that did not follow the freeze."""
    judged: Sequence[ResultFile] = ()
    """The committed contents that are not among `other`, with the commits that brought them in."""


class Tokens(NamedTuple):
    """The outcome of checking one protocol's timestamps against its authority's root."""

    root: str = ""
    proven: Mapping[str, datetime] = {}
    """By the token's path."""
    refuted: Mapping[str, str] = {}
    unchecked: str = ""
    """Why they could not be checked at all."""


class Rerun(NamedTuple):
    """The outcome of making some of a stage's records again."""

    tolerance: float
    agreed: int = 0
    differences: Sequence[str] = ()
    obstacle: str = ""
    """Why some could not be made."""
    records: Sequence[str] = ()
    """The paths of those that agreed."""
    has_analysis: bool = False
    """Whether the stage's own analysis was run again."""


@dataclass(frozen=True)
class Facts:
    """A study, as somebody found it."""

    evidence: StudyEvidence
    history: History | None = None
    bound: Mapping[str, BoundFiles] = field(default_factory=dict)
    """By protocol. `bind` files count only while it is open."""
    bound_history: BoundHistory | None = None
    results: Mapping[Ref, ResultFiles] = field(default_factory=dict)
    tokens: Mapping[str, Tokens] = field(default_factory=dict)
    reruns: Mapping[Ref, Rerun] | None = None

    def adding(self, models: Mapping[str, Model], results: Mapping[Ref, Result] | None = None) -> Facts:
        """The facts as they would be with this new evidence."""
        return replace(self, evidence=self.evidence.adding(models, results))

    @property
    def head(self) -> str:
        """The commit that the facts were gathered at."""
        return self.history.head if self.history else ""

    def bound_files(self, protocol: str) -> BoundFiles:
        """How one protocol's files stand."""
        return self.bound.get(protocol, BoundFiles())

    @cached_property
    def attempts(self) -> Attempts:
        """What was opened, and when."""
        return Attempts(self)

    @cached_property
    def order(self) -> CommitOrder:
        """Places any commit against those that wrote a lock, an opening, a gate or a withdrawal, or that one names."""
        custody = self.evidence.custody
        marked = [locked.lock.commit for locked in self.evidence.locked.values()]
        marked += [stage.gate.commit for stage in self.evidence.stages.values() if stage.gate]
        for kind in (kinds.LOCK, kinds.OPENING, kinds.GATE, kinds.WITHDRAWAL):
            for path in self.evidence.store.all_paths(kind):
                marked += custody.commits_that_wrote(path)
        return CommitOrder(self.history or History(), marked)

    def is_after(self, commit: str, path: str) -> bool:
        """Whether a commit held a lock, an opening, a gate or a withdrawal, or comes after one that did."""
        writers = self.evidence.custody.commits_that_wrote(path)
        return commit in writers or self.order.is_after(commit, writers)

    def is_after_opening(self, commit: str, stage: StageEvidence) -> bool:
        """Whether a commit came when an imported stage was open: after all that it waits for."""
        return all(self.is_after(commit, path) for path in stage.prerequisites)

    def is_before(self, commit: str, path: str) -> bool:
        """Whether a commit comes before every one that wrote such a file. All come before one not yet written."""
        return all(self.order.is_before(commit, writer) for writer in self.evidence.custody.commits_that_wrote(path))
