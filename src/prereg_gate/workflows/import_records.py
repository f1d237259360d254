"""Reads the records of a stage that `gate` does not run."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from ..engine.intake import take_in
from ..engine.result import RowCounts
from ..errors import NotNowError, ViolationError, listed
from ..evidence.pointers import NotFetchedError, pointed_at
from ..evidence.stages import StageEvidence
from ..evidence.study import StudyEvidence
from ..language.nodes import Level
from ..language.values import Value
from ..protocol.factors import Grid
from ..protocol.ids import hashed
from ..protocol.layout import Layout
from ..protocol.stage import Ref, Stage
from ..records.importing import designs, find_metrics, find_records, import_records
from ..records.row_checks import refuse_other_candidate
from ..records.rows import moved, narrowed_layout
from ..records.stage_arrays import narrowed
from ..repo.sources import hashes_of, near_misses, raw_hashes_of, read_sources
from ..repo.unbound import changed_code
from ..verifier.state import State
from .workspace import Workspace


class Records(NamedTuple):
    """A stage's complete records, and what its gate says of where they came from."""

    columns: dict[str, Value]
    layout: Layout
    """Counted units are hashed in it."""
    sources: dict[str, str]
    """The hash of each of the user's files that held some."""
    code_changed: list[str]
    rows: RowCounts | None = None
    """What became of the rows, where they were read from files just now."""
    raw_hashes: dict[str, str] = {}
    ids: Mapping[str, Level] = {}
    """Every counted unit that the files held, by its hash. Only the hashes may go into evidence."""


def import_anew(
    workspace: Workspace, state: State, stage: StageEvidence, leniently: bool = False, final: bool = False
) -> Records:
    """From the user's files, as the verifier has just seen them.

    `leniently` passes over rows that are not its own, and `final` declares that no more will come.
    """
    sources = state.facts.results[stage.ref].present or read_sources(workspace.study.following_links(), stage.stage)
    files = [file for _, source_files in sources for file in source_files]
    pointers = [file.path for file in files if pointed_at(file.data)]
    if pointers:
        raise NotFetchedError(listed(pointers, 3))
    if leniently:
        arrays = find_records(stage.stage, sources)
    else:
        arrays = import_records(stage.stage, sources, _other_designs(state.evidence, stage.ref))
    refuse_other_candidate(arrays, stage.parameters)

    used = set(arrays.sources)
    idle = [file.path for file in files if file.path not in used]
    intake = take_in(arrays, stage.earlier_results, final, partial(_where_to_add, workspace, stage.stage, idle))
    files = [file for file in files if file.path in used]
    # Only a withdrawal judges records while bound files are not as frozen.
    bound = state.facts.bound_files(stage.ref.protocol)
    changed = [*bound.changed, *bound.missing, *bound.new, *changed_code(workspace.git, state.evidence, stage)]
    return Records(
        columns=intake.columns,
        layout=intake.stage.layout.anonymous(),
        sources=_by_stored_name(stage.stage, hashes_of(files)),
        code_changed=sorted(set(changed)),
        rows=intake.rows,
        raw_hashes=_by_stored_name(stage.stage, raw_hashes_of(files)),
        ids={hashed(unit): unit for unit in arrays.grid.units} if stage.stage.design.unit.is_open else {},
    )


def _by_stored_name(stage: Stage, hashes: Mapping[str, str]) -> dict[str, str]:
    """Sorted anew, so that the order tells nothing of the paths either."""
    by_name = {stage.stored_name(path): sha for path, sha in hashes.items()}
    return dict(sorted(by_name.items())) if stage.design.unit.is_open else by_name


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
    layout = narrowed_layout(maker.layout, stage.stage)
    ids = {str(unit): unit for unit in layout.units} if stage.stage.design.unit.is_open else {}
    if needs.keys() <= maker.values.values.keys():
        return Records(maker.stored_columns(stage.stage), layout, judged, maker.values.code_changed, ids=ids)

    sources = []
    hashes = {}
    for source, files in read_sources(workspace.study.following_links(), maker.stage):
        files = [file for file in files if maker.judged_hashes(file.path)]
        sources.append((source, files))
        hashes.update(_by_stored_name(maker.stage, hashes_of(files)))
    # Stops: a second look that is really at other results.
    different = [path for path, sha in judged.items() if hashes.get(path) != sha]
    if different:
        need = f"The rules need metrics that {maker.ref} did not keep"
        absent = [path for path in different if path not in hashes]
        if absent:
            remedy = f"Get the file that was judged, or use only what was kept: {listed(maker.values.values, 20)}."
            raise NotNowError("source-changed", f"{need}, and {listed(absent, 3)} is not here.", remedy)
        message = f"{need}, and {listed(different, 3)} has changed."
        raise ViolationError("source-changed", message, "Put the version that was judged back.")
    arrays = find_metrics(maker.stage, sources, needs)
    columns = moved(arrays.columns(), arrays.laid_out.layout, maker.layout)
    return Records(narrowed(columns, maker.laid_out, stage.stage), layout, hashes, maker.values.code_changed, ids=ids)
