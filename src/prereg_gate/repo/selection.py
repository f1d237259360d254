"""Which files a protocol binds."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol as Interface

from ..errors import Fault
from ..protocol.commands import paths_in
from ..protocol.paths import Pattern, clean
from ..protocol.stage import Protocol, Stage
from .sources import paths_of
from .study import OutsideError, Study
from .trees import WorkTree

_LITTER = re.compile(r"(^|/)(\.DS_Store|Thumbs\.db|desktop\.ini|\.[^/]*\.sw[a-p]|\.nfs[0-9a-f]+|[^/]*~)$")
_CACHE = re.compile(
    r"(^|/)(__pycache__|[^/]*\.egg-info|\.([^/]*cache|ipynb_checkpoints|hypothesis|tox|nox|Rproj\.user))$"
)
_LOOKS_LIKE_A_SCRIPT = re.compile(r"[\w.][\w./]*/[\w.-]+\.(py|sh|R|jl|js|m)")


class Listing(Interface):
    """Files that can be listed: the work tree's, or a commit's."""

    def is_file(self, path: str) -> bool:
        """Whether there is a file at a path."""

    def walk(self, base: str, *, enter: Callable[[str], bool]) -> Iterator[str]:
        """The files at or under `base`, in the folders that `enter` accepts."""


@dataclass
class Selection:
    """The files that freezing a draft would bind."""

    bound: set[str] = field(default_factory=set)
    preserved: set[str] = field(default_factory=set)
    beside: set[str] = field(default_factory=set)
    """Bound only because they share a folder with the runner. Those that git ignores are left out."""
    named: set[str] = field(default_factory=set)
    """Bound only because `run` names them."""
    patterns: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


def files_matching(files: Listing, protocol: Protocol, text: str, but: Container[str] = ()) -> Iterator[str]:
    """The files that a pattern binds. Caches, litter, evidence and the protocol's own results are never among them."""
    pattern = Pattern(text)
    sources = [source for stage in protocol.stages.values() for source in stage.sources]
    results = [source for source in sources if not source.known]
    # A file's own name may hold a `*` or a `[`.
    base = text if pattern.base != text and files.is_file(text) else pattern.base
    for path in files.walk(base, enter=lambda folder: folder != "gates" and not _is_cache(files, folder)):
        if path in but:
            continue
        if path == text:
            yield path
        elif pattern.matches(path) and not _LITTER.search(path):
            is_result = any(source.covers(path) for source in results)
            if not is_result:
                yield path


def _is_cache(files: Listing, folder: str) -> bool:
    """Whether a tool keeps its cache there. Many mark theirs as https://bford.info/cachedir/ describes."""
    is_hidden = posixpath.basename(folder).startswith(".")
    return bool(_CACHE.search(folder)) or (is_hidden and files.is_file(f"{folder}/CACHEDIR.TAG"))


def select(study: Study, protocol: Protocol) -> Selection:
    """Works out what a draft binds, and what is wrong with that."""
    spec = protocol.spec
    selection = Selection(bound=set(protocol.inputs), preserved={protocol.path})
    preserve = list(spec.preserve)
    if spec.supersedes and spec.supersedes.file:
        preserve.append(spec.supersedes.file)
    if spec.timestamp:
        preserve.append(spec.timestamp.root)

    selection.bound |= _listed_files(study, protocol, "bind", spec.bind or [], selection.faults)
    selection.preserved |= _listed_files(study, protocol, "preserve", preserve, selection.faults)
    selection.patterns += map(clean, [*(spec.bind or []), *spec.preserve])
    for stage in protocol.stages.values():
        if stage.runs:
            _add_command(study, protocol, stage, "run", stage.runs.command, selection)
        if stage.analysis:
            _add_command(study, protocol, stage, "analysis.run", stage.analysis.command, selection)
        _add_known_sources(study, stage, selection)
    selection.patterns = list(dict.fromkeys(selection.patterns))
    return selection


def _listed_files(study: Study, protocol: Protocol, key: str, patterns: list[str], faults: list[Fault]) -> set[str]:
    paths: set[str] = set()
    for text in map(clean, patterns):
        matches = set(files_matching(study, protocol, text))
        if not matches:
            faults.append(Fault(key, f"`{text}` matches no file.", "Write it relative to the study's folder."))
        paths |= matches
    return paths


def _add_command(
    study: Study, protocol: Protocol, stage: Stage, name: str, words: Sequence[str], selection: Selection
) -> None:
    """Binds the files that `run` names and, with no `bind`, their folders: a script imports what lies beside it."""
    named = _files_named_in(words, study, stage)
    selection.named |= named - selection.bound
    selection.bound |= named
    if not protocol.spec.bind:
        for folder in sorted({posixpath.dirname(path) for path in named} - {""}):
            selection.patterns.append(folder)
            selection.beside.update(files_matching(study, protocol, folder))

    key = f"stages.{stage.name}.{name}"
    scripts = [word for word in words if _LOOKS_LIKE_A_SCRIPT.fullmatch(word)]
    missing = [script for script in scripts if not (study.root / script).exists()]
    if missing:
        remedy = "Write it, or correct its path, which starts at the study's folder."
        selection.faults.append(Fault(key, f"There is no file `{missing[0]}`.", remedy))
    # Stops: a freeze that binds no code at all.
    elif not named and not protocol.spec.bind:
        remedy = 'Name the script by its path from the study\'s folder, or list its files in `bind = ["runners"]`.'
        selection.faults.append(Fault(key, "This command names no file, so no code would be bound.", remedy))


def _files_named_in(words: Sequence[str], study: Study, stage: Stage) -> set[str]:
    """The files that one of a stage's commands names, as a word or after an `=`."""
    paths = set()
    for path in paths_in(words, stage):
        with suppress(OutsideError):  # a program of the system's
            if study.is_file(path):
                paths.add(path)
    return paths


def hashes_of_run_files(tree: WorkTree, protocol: Protocol) -> dict[str, str]:
    """As much of a draft's bindings as is needed to know which experiments its stages belong to."""
    named = [_files_named_in(stage.runs.command, tree, stage) for stage in protocol.stages.values() if stage.runs]
    paths: set[str] = set().union(*named)
    if not all(named):
        selection = select(tree, protocol)
        paths = selection.bound | selection.preserved | selection.beside
    return {path: digest.sha for path, digest in tree.digests(paths, None) if digest}


def _add_known_sources(study: Study, stage: Stage, selection: Selection) -> None:
    """Stops: swapping a baseline for a weaker one after the freeze."""
    for source in stage.sources:
        if not source.known or source.template is None:
            continue
        paths = paths_of(study, source)
        selection.bound.update(paths)
        if not paths:
            message = f"The known source `{source.template.text}` matches no file."
            remedy = "Put it in place, or remove `known`."
            selection.faults.append(Fault(f"stages.{stage.name}.records", message, remedy))
