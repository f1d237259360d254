"""Gathers the facts about imported stages' files: what the work tree has, and what any commit had.

It only chooses which contents are worth reading. What they mean is for the verifier to say.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..evidence.history import History
from ..evidence.stages import StageEvidence
from ..protocol.paths import Pattern
from ..protocol.sources import Source
from ..protocol.stage import Ref, Stage
from ..records.files import File, LookupFile
from ..verifier.facts import Facts, ResultFile, ResultFiles
from .copies import with_old_copies
from .git import Git
from .history import changes_of, pathspecs_matching, read_stash
from .lookups import Version, with_lookups
from .sources import hashes_of, levels_in_path, read_sources
from .study import OutsideError, Study

_Contents = dict[tuple[str, str], list[str]]
"""By a path of the study and git's id of a content, the commits that put it there."""


class _Committed(NamedTuple):
    """One content that a commit had at one of a stage's paths. It is not read yet."""

    source: Source
    path: str
    blob: str
    commits: list[str]
    lookup_blobs: tuple[str, ...] = ()


def gather_results(
    git: Git,
    facts: Facts,
    stages: Sequence[StageEvidence],
    work_tree: Study | None,
    in_depth: Callable[[StageEvidence], bool],
) -> dict[Ref, ResultFiles]:
    """The facts of imported stages, from one search of history. Only those `in_depth` have all their files read."""
    history = facts.history
    if history is None or not stages:
        return {}
    stashed = read_stash(git)
    contents = _committed_contents(git, history, stashed, [stage.stage for stage in stages])
    # Stops: replacing a result in the commit that moves the study.
    for folder in _former_folders(git, facts, stages):
        for key, commits in _committed_contents(
            git.at(folder), history, stashed, [each.stage for each in stages]
        ).items():
            contents[key] += commits
    results = {}
    for stage in stages:
        search = _Search(git, facts, history, stage, contents)
        is_deep = in_depth(stage)
        present = search.present(work_tree) if work_tree and (is_deep or not search.is_open) else None
        other, judged = search.other_and_judged(present or []) if is_deep else (None, [])
        old_lookups = search.old_lookups(contents) if is_deep else []
        results[stage.ref] = ResultFiles(search.early(present or []), present, other, old_lookups, judged=judged)
    return with_old_copies(git, facts, history, results, stashed)


def _former_folders(git: Git, facts: Facts, stages: Sequence[StageEvidence]) -> list[str]:
    """The other folders that have held these stages' locks."""
    versions = facts.evidence.custody.versions
    return sorted(
        {version.folder for stage in stages for version in versions.get(stage.locked.path, ())} - {git.prefix}
    )


def _predicted_sources(stage: Stage) -> list[Source]:
    """The sources whose records must come after the rules."""
    return [] if stage.spec.retrospective else [source for source in stage.sources if not source.known]


def _committed_contents(git: Git, history: History, stashed: Mapping[str, str], stages: Sequence[Stage]) -> _Contents:
    globs = {source.template.filled({}) for stage in stages for source in _predicted_sources(stage) if source.template}
    globs.update(glob for stage in stages for source in _predicted_sources(stage) for glob in source.lookup_globs)
    contents: _Contents = defaultdict(list)
    # What is stashed counts as part of the commit on which it was stashed, and is compared with that alone.
    commits = [*history.parents, *(f"{commit} {base}" for commit, base in stashed.items())]
    for change in changes_of(git, commits, pathspecs_matching(git, globs)):
        if change.new:
            contents[git.from_study(change.path), change.new].append(stashed.get(change.commit, change.commit))
    return contents


class _Search:
    """Picks out the contents that matter for one stage."""

    def __init__(self, git: Git, facts: Facts, history: History, stage: StageEvidence, contents: _Contents) -> None:
        self.git = git
        self.facts = facts
        self.history = history
        self.stage = stage
        self.predicted = _predicted_sources(stage.stage)
        self.is_open = stage.locked.path not in facts.evidence.proposed and not stage.awaited
        self.committed = list(self._at_its_paths(contents))

    def _at_its_paths(self, contents: _Contents) -> Iterator[_Committed]:
        lock = self.stage.locked
        has_moved = lock.lock.folder != self.git.prefix or bool(_former_folders(self.git, self.facts, [self.stage]))
        for source in self.predicted:
            base = source.template.base if source.template else ""
            for (path, blob, lookup_blobs), commits in self._versions(source, contents):
                if not path.startswith(base):
                    continue
                # What lay in this folder before the study moved into it was somebody else's.
                if has_moved:
                    commits = [commit for commit in commits if self.facts.is_after(commit, lock.path)]
                if commits:
                    yield _Committed(source, path, blob, commits, lookup_blobs)

    def _versions(self, source: Source, contents: _Contents) -> Iterable[tuple[Version, list[str]]]:
        if source.lookups:
            return with_lookups(self.git, source, contents).items()
        return ((Version(path, blob), commits) for (path, blob), commits in contents.items())

    def present(self, work_tree: Study) -> list[tuple[Source, list[File]]] | None:
        """The work tree's files. None if a link leads outside, which `check` then refuses."""
        try:
            return read_sources(work_tree, self.stage.stage)
        except OutsideError:
            return None

    def early(self, present: Sequence[tuple[Source, Sequence[File]]]) -> list[ResultFile]:
        """The contents that are not shown to have come after the opening."""
        if self.is_open:
            commits = {commit for content in self.committed for commit in content.commits}
            doubtful = {commit for commit in commits if not self.facts.is_after_opening(commit, self.stage)}
            return self._read(content for content in self.committed if not doubtful.isdisjoint(content.commits))
        files = [ResultFile(source, file) for source, files in present if source in self.predicted for file in files]
        return [file for file in files if self._is_own(file.file.levels)] + self._read(self.committed)

    def old_lookups(self, contents: _Contents) -> list[ResultFile]:
        """The contents of the sources' lookups in commits that are not shown to have come after the freeze."""
        old = []
        for source in self.predicted:
            for glob in map(Pattern, source.lookup_globs):
                for (path, blob), commits in contents.items():
                    early = [commit for commit in commits if not self.facts.is_after(commit, self.stage.locked.path)]
                    if early and glob.matches(path):
                        old.append(_Committed(source, path, blob, early))
        data = self.git.contents(content.blob for content in old)
        return [ResultFile(one.source, File(one.path, {}, data.get(one.blob, b"")), one.commits) for one in old]

    def other_and_judged(
        self, present: Sequence[tuple[Source, Sequence[File]]]
    ) -> tuple[list[ResultFile], list[ResultFile]]:
        """The contents that are not judged, and the committed ones that are. Without a gate, the work tree's are."""
        gate = self.stage.gate

        def is_judged(file: File) -> bool:
            if gate is None:
                return True
            hashes = hashes_of([file]).items()
            return all(sha in self.stage.judged_hashes(path) for path, sha in hashes)

        judged: dict[str, File] = {}
        others = []
        for source, files in present:
            for file in files:
                if is_judged(file):
                    judged[file.path] = file
                else:
                    others.append(ResultFile(source, file))

        # Most committed files are the very ones in the work tree. Git's id shows that without a second reading.
        unknown = []
        committed = []
        for content in self.committed:
            file_now = judged.get(content.path)
            if file_now and self._is_same(file_now, content):
                committed.append(ResultFile(content.source, file_now, content.commits))
            else:
                unknown.append(content)
        # A lookup that git has never held can only be read as it is now.
        lookups_now = {path: data for _, files in present for file in files for path, data in file.lookups}
        for result in self._read(unknown, lookups_now):
            if gate is not None and is_judged(result.file):
                committed.append(result)
            else:
                others.append(result)
        return others, committed

    def _is_same(self, file: File, content: _Committed) -> bool:
        """Whether a committed content, with its committed lookups, is the one of a file in the work tree."""
        # The file may have been read for another source of the same path, which has other lookups.
        for lookup, blob in zip(file.lookups, content.lookup_blobs, strict=False):
            if blob and self.history.blob_id(lookup.data or b"") != blob:
                return False
        return self.history.blob_id(file.data) == content.blob

    def _is_own(self, levels: Mapping[str, str]) -> bool:
        """Whether a path spells no level that the stage lacks."""
        layout = self.stage.stage.layout
        return all(layout.finders[name](level) >= 0 for name, level in levels.items() if name in layout.listed)

    def _read(self, contents: Iterable[_Committed], uncommitted: Mapping[str, bytes | None] = {}) -> list[ResultFile]:
        own = []
        for content in contents:
            levels = levels_in_path(content.source, content.path)
            if levels is not None and self._is_own(levels):
                own.append((content, levels))
        data = self.git.contents(blob for content, _ in own for blob in (content.blob, *content.lookup_blobs) if blob)
        results = []
        for content, levels in own:
            lookups = []
            for lookup, blob in zip(content.source.lookups, content.lookup_blobs, strict=True):
                path = lookup.path_for(content.path)
                lookups.append(LookupFile(path, data.get(blob) if blob else uncommitted.get(path)))
            file = File(content.path, levels, data.get(content.blob, b""), tuple(lookups))
            results.append(ResultFile(content.source, file, content.commits))
        return results
