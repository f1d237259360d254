"""Finds and reads the user's result files in the work tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from ..evidence.formats import sha256
from ..protocol.sources import Source, format_of
from ..protocol.stage import Stage
from ..records.files import File, LookupFile
from ..records.filtering import ruled_out
from .digests import is_binary, sha_of
from .study import Study


def levels_in_path(source: Source, path: str) -> Mapping[str, str] | None:
    """What a path says of the levels, or None if it is not one of the source's."""
    template = source.template
    assert template is not None
    levels = template.match(path)
    if levels is None or (source.where is not None and ruled_out(source, levels)):
        return None
    # Editors and Office leave such files beside the real ones.
    is_hidden = path.rpartition("/")[2].startswith((".", "~$"))
    if is_hidden and "/." not in f"/{template.text}":
        return None
    for lookup in source.lookups:
        if lookup.path_for(path) == path:
            return None
    return levels if source.can_read(path) else None


def _is_outside_gates(folder: str) -> bool:
    return folder != "gates"


def matching_files(study: Study, source: Source) -> Iterator[tuple[str, Mapping[str, str]]]:
    """The paths of a source's files, in order, each with the levels that it spells."""
    assert source.template is not None
    for path in sorted(study.walk(source.template.base, source.template.depth, _is_outside_gates)):
        levels = levels_in_path(source, path)
        if levels is not None:
            yield path, levels


def paths_of(study: Study, source: Source) -> list[str]:
    """The paths of a source's files, and of those of their lookups that are there."""
    paths = [path for path, _ in matching_files(study, source)]
    lookups = {lookup.path_for(path) for path in paths for lookup in source.lookups}
    return paths + sorted(filter(study.is_file, lookups))


def lookups_of(source: Source, path: str, read: Callable[[str], bytes | None]) -> tuple[LookupFile, ...]:
    """The files that a source's lookups name for one of its files. `read` gives a content, or None."""
    paths = [lookup.path_for(path) for lookup in source.lookups]
    return tuple(LookupFile(lookup_path, read(lookup_path)) for lookup_path in paths)


def read_source(study: Study, source: Source) -> list[File]:
    """The files of one source."""
    read_lookup = cache(study.read)
    files = []
    for path, levels in matching_files(study, source):
        data = study.read(path)
        if data is not None:
            files.append(File(path, levels, data, lookups_of(source, path, read_lookup) if source.lookups else ()))
    return files


def read_sources(study: Study, stage: Stage) -> list[tuple[Source, list[File]]]:
    """Each of a stage's sources, with its files."""
    return [(source, read_source(study, source)) for source in stage.sources]


def _contents(files: Iterable[File]) -> dict[str, bytes]:
    """The content of each file, and of each of their lookups that is there, by its path."""
    contents = {}
    for file in files:
        contents[file.path] = file.data
        for path, data in file.lookups:
            if data is not None:
                contents.setdefault(path, data)
    return contents


def hashes_of(files: Iterable[File]) -> dict[str, str]:
    """The hash of each file and lookup, by its path."""
    return {path: sha_of(data) for path, data in _contents(files).items()}


def raw_hashes_of(files: Iterable[File]) -> dict[str, str]:
    """The hash of the very bytes, for those files and lookups whose LF form differs. Git LFS knows them by that."""
    return {path: sha256(data) for path, data in _contents(files).items() if b"\r" in data and not is_binary(data)}


def near_misses(study: Study, stage: Stage) -> list[str]:
    """Files beside the stage's sources that look like results and match no path."""
    templates = [source.template for source in stage.sources if source.template]
    formats = {format_of(template.text) for template in templates} - {None}
    nearby: set[str] = set()
    for template in templates:
        folder = template.base if template.depth else template.base.rpartition("/")[0]
        nearby.update(study.walk(folder, max(template.depth, 1), _is_outside_gates))
    unmatched = [path for path in nearby if not any(source.covers(path) for source in stage.sources)]
    return sorted(path for path in unmatched if format_of(path) in formats)
