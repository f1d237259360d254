"""Finds and reads the user's result files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from ..errors import InvalidError
from ..protocol.sources import Source, format_of
from ..protocol.stage import Stage
from ..records.importing import import_files, is_illegible
from ..records.reading import File, ruled_out
from .git import Git
from .history import contents_ever, matching
from .study import Study


def _levels(source: Source, path: str) -> Mapping[str, str] | None:
    """What the path says, if it is one of the source's. Hidden files and Office's lock files are not."""
    template = source.template
    assert template is not None
    levels = template.match(path)
    if levels is None or (source.where is not None and ruled_out(source, levels)):
        return None
    if "*" not in template.text and "/." not in path and "~$" not in path and path[0] != ".":
        return levels
    hidden = path.rpartition("/")[2].startswith((".", "~$")) and "/." not in f"/{template.text}"
    return None if hidden or not format_of(path) else levels


def matching_files(study: Study, source: Source) -> Iterator[tuple[str, Mapping[str, str]]]:
    assert source.template is not None
    for path in sorted(study.walk(source.template.base, source.template.depth, lambda folder: folder != "gates")):
        if (levels := _levels(source, path)) is not None:
            yield path, levels


def read_sources(study: Study, stage: Stage) -> list[tuple[Source, list[File]]]:
    return [
        (
            source,
            [
                File(path, levels, data)
                for path, levels in matching_files(study, source)
                if (data := study.read(path)) is not None
            ],
        )
        for source in stage.sources
    ]


def _holds_records(stage: Stage, source: Source, file: File) -> bool:
    with suppress(InvalidError):
        return bool(import_files(stage, [(source, [file])], None, metrics=False).sources)
    # A file that cannot be read is a record all the same, if its name says whose it is.
    return stage.spec.unit in file.levels


def _is_ours(stage: Stage, levels: Mapping[str, str] | None) -> bool:
    return levels is not None and all(stage.plan.finders[name](level) >= 0 for name, level in levels.items())


def _new_sources(stage: Stage) -> list[Source]:
    return [source for source in stage.sources if not (source.known or stage.spec.retrospective)]


def committed_versions(git: Git, commits: Iterable[str], stage: Stage) -> list[tuple[Source, File]]:
    """Every content that any commit had at one of the stage's own paths."""
    sources = _new_sources(stage)
    past = contents_ever(git, commits, matching(git, {each.template.filled({}) for each in sources if each.template}))
    found = [
        (each, path, said or {}, blob)
        for each in sources
        for path, blob in past
        if _is_ours(stage, said := _levels(each, path))
    ]
    contents = git.blobs(blob for *_, blob in found)
    return [(source, File(path, levels, contents.get(blob, b""))) for source, path, levels, blob in found]


def existing_records(
    git: Git, commits: Collection[str], stages: Sequence[Stage], doubtful: bool = False
) -> dict[str, list[str]]:
    """For each imported stage, files that hold a record of it now or did in any commit; with `doubtful`, or might."""
    found: dict[str, dict[str, str]] = {}
    for stage in stages:
        now = [
            (source, File(path, levels, git.study.read(path) or b""))
            for source in _new_sources(stage)
            for path, levels in matching_files(git.study, source)
            if _is_ours(stage, levels)
        ]
        for when, files in (("", now), (" (in history)", committed_versions(git, commits, stage))):
            for source, file in files:
                holds = _holds_records(stage, source, file)
                if holds or (doubtful and is_illegible(stage, source, file)):
                    told = file.path + when + ("" if holds else ", whose levels cannot be read")
                    found.setdefault(str(stage.ref), {}).setdefault(file.path, told)
    return {ref: list(files.values())[:20] for ref, files in found.items()}


def near_misses(study: Study, stage: Stage) -> list[str]:
    """Files beside the stage's sources that look like results and match no path."""
    templates = [source.template for source in stage.sources if source.template]
    folders = {(each.base if each.depth else each.base.rpartition("/")[0], max(each.depth, 1)) for each in templates}
    paths = {path for folder, depth in folders for path in study.walk(folder, depth, lambda name: name != "gates")}
    endings = {format_of(each.text) for each in templates} - {None}
    return sorted(
        path for path in paths if format_of(path) in endings and all(each.match(path) is None for each in templates)
    )
