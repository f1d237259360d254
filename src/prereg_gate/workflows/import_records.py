"""Reads the records of a stage that `gate` does not run."""

from __future__ import annotations

from typing import NamedTuple

from ..engine.accounting import count_rows
from ..engine.result import RowCounts
from ..errors import NotNowError, ViolationError, listed
from ..evidence.pointers import NotFetchedError, pointed_at
from ..evidence.stages import StageEvidence
from ..evidence.study import StudyEvidence
from ..language.values import Value
from ..protocol.factors import Grid
from ..protocol.stage import Ref, Stage
from ..records.importing import designs, find_metrics, find_records, import_records
from ..records.row_checks import refuse_other_candidate
from ..records.stage_arrays import narrowed
from ..repo.sources import hashes_of, near_misses, raw_hashes_of, read_sources
from ..repo.unbound import changed_code
from ..verifier.state import State
from .workspace import Workspace


class Records(NamedTuple):
    """A stage's complete records, and what its gate says of where they came from."""

    columns: dict[str, Value]
    sources: dict[str, str]
    """The hash of each of the user's files that held some."""
    code_changed: list[str]
    rows: RowCounts | None = None
    """What became of the rows, where they were read from files just now."""
    raw_hashes: dict[str, str] = {}


def import_anew(workspace: Workspace, state: State, stage: StageEvidence, leniently: bool = False) -> Records:
    """From the user's files, as the verifier has just seen them. `leniently` passes over rows that are not its own."""
    sources = state.facts.results[stage.ref].present or read_sources(workspace.study.following_links(), stage.stage)
    files = [file for _, source_files in sources for file in source_files]
    pointers = [file.path for file in files if pointed_at(file.data)]
    if pointers:
        raise NotFetchedError(listed(pointers, 3))
    if leniently:
        arrays = find_records(stage.stage, sources)
    else:
        arrays = import_records(stage.stage, sources, _other_designs(state.evidence, stage.ref))
    columns = arrays.columns()
    refuse_other_candidate(arrays, stage.parameters)

    used = set(arrays.sources)
    if not arrays.is_complete:
        idle = [file.path for file in files if file.path not in used]
        arrays.require_complete(_where_to_add(workspace, stage.stage, idle))
    files = [file for file in files if file.path in used]
    # Only a withdrawal judges records while bound files are not as frozen.
    bound = state.facts.bound_files(stage.ref.protocol)
    changed = [*bound.changed, *bound.missing, *bound.new, *changed_code(workspace.git, state.evidence, stage)]
    return Records(columns, hashes_of(files), sorted(set(changed)), count_rows(arrays), raw_hashes_of(files))


def _other_designs(evidence: StudyEvidence, ref: Ref) -> list[Grid]:
    """The designs whose rows may share a stage's files: other frozen stages, and development."""
    others: list[Grid] = []
    for locked in evidence.store.ever_locked():
        others += [stage.layout for stage in locked.protocol.stages.values() if stage.ref != ref]
    for touch in evidence.ledger.touches:
        if touch.stage is None:
            others += designs(touch.units.levels)
    return others


def _where_to_add(workspace: Workspace, stage: Stage, idle: list[str]) -> str:
    """The remedy for missing records. `idle` are files that match a path, and gave no record."""
    paths = listed(source.template.text for source in stage.sources if source.template and not source.known)
    remedy = f"Add them to {paths}, then run `gate check {stage.ref}` again."
    if idle:
        remedy += f" {listed(idle, 3)}: no row is this stage's, by its levels or by `where`."
    near = near_misses(workspace.study.following_links(), stage)
    if near:
        remedy += f" These files are there, under other names: {listed(near, 3)}."
    return remedy


def import_again(workspace: Workspace, stage: StageEvidence) -> Records:
    """From the earlier stage's copy; or, for metrics that it did not keep, from the very same files."""
    maker = stage.maker
    assert maker.gate is not None and maker.values is not None
    judged = maker.gate.sources
    needs = stage.stage.rules.needs
    if needs.keys() <= maker.values.values.keys():
        return Records(maker.stored_columns(stage.stage), judged, maker.values.code_changed)

    sources = []
    hashes = {}
    for source, files in read_sources(workspace.study.following_links(), maker.stage):
        files = [file for file in files if file.path in judged]
        sources.append((source, files))
        hashes.update(hashes_of(files))
    # Stops: a second look that is really at other results.
    different = [path for path, sha in judged.items() if hashes.get(path) != sha]
    if different:
        error = ViolationError if hashes.keys() >= set(different) else NotNowError
        message = f"{stage.ref} needs metrics that {maker.ref} did not keep, and {listed(different, 3)} has changed."
        raise error("source-changed", message, "Put that version of the file back.")
    columns = find_metrics(maker.stage, sources, needs).columns()
    return Records(narrowed(columns, maker.stage, stage.stage), hashes, maker.values.code_changed)
