"""Development data: the last rehearsal of a stage, or pilot files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ..base import Model
from ..engine.result import Result
from ..errors import InvalidError, NotNowError, ViolationError
from ..evidence.models import decode, encode, sha256
from ..language.nodes import Axis, Level
from ..language.values import Value
from ..protocol.factors import as_number
from ..protocol.origin import Imported
from ..protocol.rules import kind_of
from ..protocol.sources import Source, format_of
from ..protocol.stage import Ref, Stage
from ..records.importing import import_files, import_rows, levels_in
from ..records.reading import File, ruled_out
from ..repo.study import write_whole
from .workspace import Workspace


class Rehearsed(Model):
    """Kept in the git folder and never committed: development numbers are not evidence."""

    format: Literal["rehearsed/1"] = "rehearsed/1"
    levels: dict[str, list[int | float | str]]
    rows: list[dict[str, Any]]
    result: Result


@dataclass(frozen=True)
class Pilot:
    stage: Stage
    """The stage, on the pilot's levels."""
    columns: dict[str, Value]


def _path(workspace: Workspace, ref: Ref) -> Path:
    return (
        workspace.git.private
        / "rehearsals"
        / sha256(workspace.git.prefix.encode(errors="replace"))[:12]
        / f"{ref}.json"
    )


def remember(workspace: Workspace, stage: Stage, rows: list[dict[str, Any]], result: Result) -> None:
    levels = {name: list(each) for name, each in stage.plan.levels.items()}
    write_whole(
        _path(workspace, stage.ref),
        encode(Rehearsed.model_construct(levels=levels, rows=rows, result=result), compact=True),
    )


def recalled(workspace: Workspace, ref: Ref) -> Rehearsed | None:
    with suppress(OSError, InvalidError, NotNowError, ViolationError):
        return decode(Rehearsed, "", _path(workspace, ref).read_bytes())
    return None


def _respelled(stage: Stage, name: str, levels: Sequence[Level]) -> Sequence[Level]:
    """As the stage would read them: `007` in a file's name is its level 7, and must touch that level."""
    planned, find = stage.plan.levels[name], stage.plan.finders[name]
    numeric = kind_of(Axis(name, planned)) == "number"

    def respell(level: Level) -> Level:
        number = as_number(level) if numeric and isinstance(level, str) else None
        return planned[at] if (at := find(level)) >= 0 else level if number is None or abs(number) > 1e300 else number

    return levels if isinstance(levels, range) else tuple(dict.fromkeys(map(respell, levels)))


def on_levels(workspace: Workspace, ref: Ref, levels: Mapping[str, Sequence[Level]]) -> Stage:
    planned = workspace.protocol(ref.protocol).stage(ref.stage)
    at = {name: _respelled(planned, name, each) for name, each in levels.items()}
    return workspace.protocol(ref.protocol, {ref.stage: at}).stage(ref.stage)


def last_rehearsal(workspace: Workspace, stage: Stage) -> tuple[Pilot, Ref]:
    """The stage's own, or else that of another stage of the protocol with the same factors."""
    for name in [stage.name, *reversed(workspace.entries[stage.ref.protocol].stages)]:
        found = recalled(workspace, ref := Ref(stage.ref.protocol, name))
        if found and found.levels.keys() == set(stage.plan.names):
            pilot = on_levels(
                workspace, stage.ref, {name: found.levels[name] for name in (stage.spec.unit, *stage.spec.replicates)}
            )
            table = import_rows(replace(pilot, origin=Imported((), False), schema=None), found.rows, None)
            table.require_complete(f"Rehearse {stage.ref} again, with all its other levels.")
            with suppress(InvalidError):  # it lacks a metric that the rules have come to use
                return Pilot(pilot, table.columns()), ref
    raise NotNowError(
        "no-pilot",
        f"No rehearsal holds the metrics that the power of {stage.ref} would be estimated from.",
        (
            f"Run `gate rehearse {stage.ref} --at {stage.spec.unit}=LEVELS`, "
            "or give `--from FILE` or `--assume METRIC=MEAN,SD`."
        ),
    )


def _sorted_into_sources(stage: Stage, paths: Sequence[Path]) -> list[tuple[Source, list[File]]]:
    """A pilot file is read as the source whose path it ends like; failing that, its rows must hold every factor."""
    first = stage.sources[0] if stage.sources else Source()
    loose = replace(first, template=None, fixed={})
    found: dict[Source, list[File]] = {source: [] for source in (*stage.sources, loose)}
    for path in (each for given in paths for each in (sorted(given.rglob("*.*")) if given.is_dir() else [given])):
        if path not in paths and not (path.is_file() and format_of(path.name)):
            continue
        for source in found:
            levels = source.template.match_ending(path.resolve().parts) if source.template else {}
            if levels is not None:
                if not ruled_out(source, levels):
                    found[source].append(File(str(path), levels, path.read_bytes()))
                break
    return list(found.items())


def from_files(workspace: Workspace, stage: Stage, paths: Sequence[Path], at: Mapping[str, Sequence[Level]]) -> Pilot:
    planned = [each.plan for each in workspace.protocol(stage.ref.protocol).stages.values()]
    for _ in range(2):  # rows can be numbered only once the other factors' levels are known
        levels = {**levels_in(stage, _sorted_into_sources(stage, paths)), **at}
        if not all(levels.values()):
            raise InvalidError(
                "invalid-record",
                "The pilot files hold no row of this stage.",
                "Check `where`, and that levels are spelt as the protocol's are.",
            )
        stage = on_levels(workspace, stage.ref, levels)
    try:
        table = import_files(stage, _sorted_into_sources(stage, paths), None if at else planned, unique=True)
    except ViolationError as error:  # in a pilot, nothing is violated yet
        remedy = "Correct the file, or leave such rows out with `where`. `gate check` would refuse them too."
        raise InvalidError(error.code, error.message, remedy) from None
    columns = table.columns()
    table.require_complete("A pilot needs every combination too. `--at` picks the levels that are complete.")
    return Pilot(stage, columns)


def earlier_results(workspace: Workspace, stage: Stage) -> dict[Ref, Result]:
    """What earlier stages hand on: from their verdicts, or else from their rehearsals."""
    refs = {
        *stage.selected.values(),
        *(node.options["stage"] for node in stage.rules.given.values() if "stage" in node.options),
    }
    standings, results = workspace.settled_state(stage.ref.protocol).stages if refs else {}, {}
    for ref in refs:
        result = standings[ref].result if ref in standings else None
        rehearsed = None if result else recalled(workspace, ref)
        if rehearsed and stage.earlier[ref].rules.reported.keys() <= rehearsed.result.reported.keys():
            result = rehearsed.result.model_copy(update={"selected": rehearsed.result.shown})
        if result is None:
            raise NotNowError(
                "earlier-stage", f"{stage.ref} takes values from {ref}.", f"Run `gate rehearse {ref}` first."
            )
        results[ref] = result
    return results
