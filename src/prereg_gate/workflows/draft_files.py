"""Finds what is wrong with the files that a draft names, while they and the draft can still be mended."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ..engine.accounting import count_rows
from ..engine.intake import take_in
from ..engine.result import RowCounts
from ..errors import Fault, GateError, InvalidError, NotNowError, listed
from ..evidence import kinds
from ..evidence.store import EvidenceStore
from ..language.needs import needs_of
from ..protocol.factors import label
from ..protocol.paths import clean
from ..protocol.stage import Protocol, Ref, Stage
from ..records.documents import parse_json
from ..records.files import LookupFile
from ..records.importing import designs, import_known_records, import_records, looked_up_outcomes
from ..records.schema import Schema
from ..repo import worktree
from ..repo.sources import read_source, read_sources
from ..stats.ties import Truths
from .workspace import Workspace


def file_faults(workspace: Workspace, protocol: Protocol) -> list[Fault]:
    """Returns the faults of a draft's files of levels, schemas, known baselines and lookups."""
    faults = [*_levels_that_are_json(protocol), *_ignored_inputs(workspace, protocol)]
    for stage in protocol.stages.values():
        try:
            for source in stage.sources:
                # A known source is bound, and a bound file never lies outside.
                study = workspace.study if source.known else workspace.study.following_links()
                study.real(source.template.base if source.template else ".")
            if stage.schema is not None:
                Schema(stage.schema).require_references()
            _read_baselines(workspace, stage)
            _refuse_results_in_lookups(workspace, stage)
        except GateError as error:
            faults.append(Fault(f"stages.{stage.name}", error.message, error.remedy))
    return faults


def _levels_that_are_json(protocol: Protocol) -> Iterator[Fault]:
    """Stops the slip of naming a data set as the file of levels. Each whole line would be a level that no row has."""
    named = [spec.record_schema for spec in (protocol.spec, *protocol.spec.stages.values())]
    schemas = {clean(path) for path in named if path}
    for path, text in protocol.inputs.items():
        first_line = text.strip().partition("\n")[0].strip()
        if path not in schemas and first_line.startswith(("{", "[")) and _is_json(first_line, text):
            remedy = "Write a file with only one id on each line, and name that."
            yield Fault("factors", f"`{path}` is JSON, and a file of levels has one bare level on each line.", remedy)


def _is_json(*texts: str) -> bool:
    for text in texts:
        try:
            parse_json("", text)
        except InvalidError:
            continue
        return True
    return False


def _ignored_inputs(workspace: Workspace, protocol: Protocol) -> Iterator[Fault]:
    """Stops a leak: the lock holds the text of these files, and one that git ignores may well name people."""
    if not protocol.inputs:
        return
    try:
        git = workspace.git
    except NotNowError:
        return
    study = workspace.study
    real_names = {path: Path(study.real(path)).relative_to(study.top).as_posix() for path in protocol.inputs}
    ignored = worktree.ignored(git, set(real_names.values()) - worktree.tracked(git, submodules=True))
    for path, name in real_names.items():
        if name in ignored:
            yield Fault(
                "factors",
                f"git ignores `{path}`, but the freeze would copy its text into the lock, which is committed.",
                f"If it may be published, run `git add -f {path}` and commit. If not, use ids that name nobody.",
            )


def _read_baselines(workspace: Workspace, stage: Stage) -> None:
    """A known source is bound, so it cannot be mended or filled up after the freeze."""
    if not any(source.known for source in stage.sources):
        return
    arrays = import_known_records(stage, partial(read_source, workspace.study))
    arrays.columns()
    layout = stage.layout
    is_new = np.zeros(layout.shape, dtype=bool)
    for source in stage.sources:
        if not source.known:
            is_new |= _cells_at(stage, dict(source.fixed))
    # Where the protocol does not list every record, only `set` says which are known.
    is_known = arrays.recorded.mask if stage.design.is_full_grid else ~is_new
    covered = is_known | is_new
    if not covered.all():
        message = f"No known source has {label(layout[int(covered.argmin())])}, and no other can."
        raise InvalidError("records-missing", message, "Plan only the levels that it has.")

    is_checked = np.zeros(layout.shape, dtype=bool)
    for need in needs_of(stage.rules.outcome).values():
        for picks in need.picks:
            is_checked |= _cells_at(stage, dict(picks))
    # Stops: a prediction in name only, whose checks are all of results that were known.
    if is_checked.any() and is_known[is_checked].all() and not stage.spec.retrospective:
        message = "The checks read only records of known sources, so nothing is predicted."
        raise InvalidError("invalid-protocol", message, "Check the new records too, or say `retrospective = true`.")


def _cells_at(stage: Stage, levels: dict[str, int | float | str]) -> Truths:
    """Returns which cells of a stage's layout have these levels."""
    layout = stage.layout
    cells = np.zeros(layout.shape, dtype=bool)
    place = [layout.finders[name](levels[name]) if name in levels else slice(None) for name in layout.names]
    cells[tuple(place)] = True
    return cells


def _refuse_results_in_lookups(workspace: Workspace, stage: Stage) -> None:
    """Stops: bringing old results in by a lookup, behind a new file that only lists the levels."""
    if stage.spec.retrospective:
        return
    study = workspace.study.following_links()
    outcomes = needs_of(stage.rules.outcome)
    for source in stage.sources:
        for path in source.lookup_globs:
            data = None if source.known or "*" in path else study.read(path)
            held = looked_up_outcomes(stage, source, LookupFile(path, data)) if data else []
            if held and len(held) == len(outcomes):
                message = f"{path} is there already, and has all that the checks use: {listed(held)}."
                raise InvalidError("early-records", message, "Use a new path, or say `retrospective = true`.")


def preview(workspace: Workspace, protocol: Protocol, stage: Stage) -> RowCounts:
    """Reads a retrospective stage's own files as `check` will, and raises what it would. No value is shown."""
    others = designs(protocol.used) + [other.layout for other in protocol.stages.values() if other is not stage]
    for locked in workspace.locks.ever_locked():
        others += [other.layout for other in locked.protocol.stages.values()]
    arrays = import_records(stage, read_sources(workspace.study.following_links(), stage), others)
    # How many counted units are left depends on the exclusions, which would tell of the values.
    if stage.design.required is None:
        return take_in(arrays, {}, final=True, remedy=lambda: "Add them, or correct `records` and the levels.").rows
    arrays.columns()
    return count_rows(arrays)


def unrehearsed_stages(workspace: Workspace, name: str) -> list[str]:
    """Returns a protocol's imported stages of which no file was ever read, so that nobody knows if one can be."""
    store = EvidenceStore(workspace.study.evidence(depth=3))
    rehearsed = {Ref(rehearsal.protocol, rehearsal.stage) for rehearsal in store.get_all(kinds.REHEARSAL).values()}
    stages = workspace.protocol(name).stages.values()
    predicted = [stage for stage in stages if stage.sources and not stage.spec.retrospective]
    return [str(stage.ref) for stage in predicted if stage.ref not in rehearsed]
