"""Development data: the last rehearsal of a stage, or pilot files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from ..base import Model
from ..engine.accounting import count_rows
from ..engine.result import Result, RowCounts
from ..errors import InvalidError, NotNowError, ViolationError
from ..evidence.formats import encode, sha256
from ..language.nodes import Level
from ..language.values import Value
from ..protocol.factors import as_number, has_only_numbers
from ..protocol.sources import Source, format_of
from ..protocol.stage import Ref, Stage
from ..records.files import File, LookupFile
from ..records.filtering import ruled_out
from ..records.importing import import_records, levels_in, pick_records, pick_rows
from ..records.stage_arrays import StageArrays
from ..repo.facts import Reach
from ..repo.study import write_whole
from .workspace import Workspace

_LARGEST_LEVEL = 1e300


class Rehearsed(Model):
    """A rehearsal's numbers. They are kept in the git folder and never committed, since they are not evidence."""

    format: Literal["rehearsed/1"] = "rehearsed/1"
    levels: dict[str, list[int | float | str]]
    rows: list[dict[str, Any]]
    result: Result


class Pilot(NamedTuple):
    """Development records."""

    stage: Stage
    """The stage, on the pilot's levels."""
    columns: dict[str, Value]
    rows: RowCounts | None = None
    """What became of the rows, if they come from files."""


def _path(workspace: Workspace, ref: Ref) -> Path:
    study = sha256(workspace.git.prefix.encode(errors="replace"))[:12]
    return workspace.git.private / "rehearsals" / study / f"{ref}.json"


def remember(workspace: Workspace, stage: Stage, rows: list[dict[str, Any]], result: Result) -> None:
    """Keeps a rehearsal's numbers, in place of the stage's last ones."""
    levels = {name: list(levels) for name, levels in stage.layout.levels.items()}
    write_whole(_path(workspace, stage.ref), encode(Rehearsed.model_construct(levels=levels, rows=rows, result=result)))


def _recall(workspace: Workspace, ref: Ref) -> Rehearsed | None:
    with suppress(OSError, NotNowError, ViolationError, ValidationError):
        return Rehearsed.model_validate_json(_path(workspace, ref).read_bytes())
    return None


def on_levels(workspace: Workspace, ref: Ref, levels: Mapping[str, Sequence[Level]]) -> Stage:
    """A stage with other levels in place of its own."""
    planned = workspace.protocol(ref.protocol).stage(ref.stage)
    at = {name: as_the_stage_reads(planned, name, levels[name]) for name in levels}
    return workspace.protocol(ref.protocol, {ref.stage: at}).stage(ref.stage).as_pilot()


def as_the_stage_reads(stage: Stage, factor: str, levels: Sequence[Level]) -> Sequence[Level]:
    """Respells levels. `007` in a file's name is the level 7, and must touch that level."""
    if isinstance(levels, range):
        return levels
    planned = stage.layout.levels[factor]
    takes_numbers = has_only_numbers(planned)
    respelled = []
    for level in levels:
        index = stage.layout.finders[factor](level)
        number = as_number(level) if takes_numbers and isinstance(level, str) else None
        if index >= 0:
            respelled.append(planned[index])
        elif number is not None and abs(number) <= _LARGEST_LEVEL:
            respelled.append(number)
        else:
            respelled.append(level)
    return tuple(dict.fromkeys(respelled))


def last_rehearsal(workspace: Workspace, stage: Stage) -> tuple[Pilot, Ref]:
    """The stage's own, or else that of another stage of the protocol with the same factors."""
    for name in [stage.name, *reversed(workspace.entries[stage.ref.protocol].stages)]:
        ref = Ref(stage.ref.protocol, name)
        rehearsed = _recall(workspace, ref)
        if rehearsed is None or rehearsed.levels.keys() != set(stage.design.names):
            continue
        sampled = [factor for factor in stage.design.sampled if factor in stage.layout.listed]
        pilot = on_levels(workspace, stage.ref, {factor: rehearsed.levels[factor] for factor in sampled})
        arrays = pick_rows(pilot, rehearsed.rows)
        _require_enough(arrays, f"Rehearse {stage.ref} again, with all its other levels.")
        with suppress(InvalidError):  # it lacks a metric that the rules have come to use
            return Pilot(arrays.laid_out, arrays.columns()), ref
    rehearse = f"gate rehearse {stage.ref} --at {stage.design.unit.name}=LEVELS"
    if not stage.runs:
        rehearse = f"gate rehearse {stage.ref} --from FILE"
    raise NotNowError(
        "no-pilot",
        f"No rehearsal holds the metrics that the power of {stage.ref} would be estimated from.",
        f"Run `{rehearse}`, or give `--from FILE` or `--assume METRIC=MEAN,SD`.",
    )


def from_files(workspace: Workspace, stage: Stage, paths: Sequence[Path], at: Mapping[str, Sequence[Level]]) -> Pilot:
    """Reads pilot files, on the levels that they hold or on those of `at`."""
    planned = [other.layout for other in workspace.protocol(stage.ref.protocol).stages.values()]
    for _ in range(2):  # rows can be numbered only once the other factors' levels are known
        levels = {**levels_in(stage, _sorted_into_sources(workspace, stage, paths)), **at}
        if not all(levels.values()):
            remedy = "Check `where`, and that levels are spelt as the protocol's are."
            raise InvalidError("invalid-record", "The pilot files hold no row of this stage.", remedy)
        stage = on_levels(workspace, stage.ref, levels)

    sources = _sorted_into_sources(workspace, stage, paths)
    try:
        arrays = pick_records(stage, sources) if at else import_records(stage, sources, planned)
    except ViolationError as error:  # in a pilot, nothing is violated yet
        remedy = "Correct the file, or leave such rows out with `where`. `gate check` would refuse them too."
        raise InvalidError(error.code, error.message, remedy) from None
    columns = arrays.columns()
    _require_enough(arrays, "A pilot needs every combination too. `--at` picks the levels that are complete.")
    return Pilot(arrays.laid_out, columns, count_rows(arrays))


def _require_enough(arrays: StageArrays, remedy: str) -> None:
    """Where a unit may lack records, or be excluded for it, the rehearsal's result says whether too many do."""
    design = arrays.stage.design
    if arrays.recorded.count == 0 or (design.may_miss is None and not design.unit.is_open):
        arrays.require_complete(remedy)


def _files_in(paths: Sequence[Path], sources: Sequence[Source]) -> Iterator[Path]:
    """The files that were named, and those that look like results in the folders that were."""
    for path in paths:
        if path.is_dir():
            yield from (file for file in sorted(path.rglob("*")) if file.is_file() and _is_result(file, sources))
        else:
            yield path


def _is_result(file: Path, sources: Sequence[Source]) -> bool:
    """Whether a file is named as a source's are, or has the format of one. Settings and lookups lie there too."""
    if any(file.name == Path(lookup.path).name for source in sources for lookup in source.lookups):
        return False
    templates = [source.template for source in sources if source.template]
    for source, template in zip(sources, templates, strict=True):
        if template.match_ending(file.resolve().parts) is not None and source.can_read(file.name):
            return True
    own_formats = {format_of(template.text) for template in templates}
    return format_of(file.name) in {"json", "jsonl", "csv", "parquet", *own_formats} - {None}


def _pilot_file(workspace: Workspace, source: Source, path: Path, levels: Mapping[str, str]) -> File:
    """Reads a pilot file. A lookup's `path` is the file of that name beside it, or else the study's."""
    lookups = []
    for lookup in source.lookups:
        places = [path.parent / lookup.path]
        if not lookup.is_beside:
            places = [path.parent / Path(lookup.path).name, workspace.study.root / lookup.path]
        place = next(filter(Path.is_file, places), None)
        lookups.append(LookupFile(str(place or places[-1]), place.read_bytes() if place else None))
    return File(str(path), levels, path.read_bytes(), tuple(lookups))


def _sorted_into_sources(workspace: Workspace, stage: Stage, paths: Sequence[Path]) -> list[tuple[Source, list[File]]]:
    """A pilot file is read as the source whose path it ends like; failing that, its rows must hold every factor."""
    pathless = replace(stage.sources[0], template=None, fixed={}) if stage.sources else Source()
    files: dict[Source, list[File]] = {source: [] for source in (*stage.sources, pathless)}
    for path in _files_in(paths, stage.sources):
        for source in files:
            levels = source.template.match_ending(path.resolve().parts) if source.template else {}
            if levels is None:
                continue
            if not ruled_out(source, levels):
                files[source].append(_pilot_file(workspace, source, path, levels))
            break
    return list(files.items())


def earlier_results(workspace: Workspace, stage: Stage) -> dict[Ref, Result]:
    """What earlier stages hand on: from their verdicts, or else from their rehearsals."""
    refs = {*stage.selected.values(), *(Ref(*name) for name in stage.rules.stages_read)}
    if not refs:
        return {}
    frozen = workspace.settled_state(Reach(stage.ref.protocol)).evidence.stages
    results = {}
    for ref in refs:
        judged = frozen[ref].result if ref in frozen else None
        result = judged or _rehearsed_result(workspace, stage, ref)
        # Where none was selected, the best candidate stands in.
        results[ref] = result.model_copy(update={"selected": result.shown})
    return results


def _rehearsed_result(workspace: Workspace, stage: Stage, ref: Ref) -> Result:
    """An earlier stage's last rehearsal."""
    rehearsed = _recall(workspace, ref)
    if rehearsed is None or not stage.earlier[ref].rules.reported.keys() <= rehearsed.result.reported.keys():
        raise NotNowError("earlier-stage", f"{stage.ref} takes values from {ref}.", f"Run `gate rehearse {ref}` first.")
    return rehearsed.result
