"""Takes in an imported stage's records, and holds them against what the repository knew before."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..engine.result import Disclosure
from ..errors import InvalidError, NotNowError, ViolationError, listed
from ..evidence import layout, rules
from ..evidence.history import lf
from ..evidence.standing import Standing
from ..evidence.state import State
from ..evidence.story import makings
from ..language.values import Value
from ..protocol.factors import Grid
from ..protocol.sources import Source
from ..protocol.stage import Ref, Stage
from ..records.importing import designs, import_files
from ..records.reading import File
from ..records.strays import refuse_other_candidate
from ..records.table import narrowed
from ..repo.digests import digest_of
from ..repo.history import held_before
from ..repo.sources import committed_versions, near_misses, read_sources
from .workspace import Workspace


@dataclass
class Intake:
    columns: dict[str, Value]
    sources: dict[str, str] = field(default_factory=dict)
    code_changed: list[str] = field(default_factory=list)
    disclosures: list[Disclosure] = field(default_factory=list)


def _other_designs(state: State, ref: Ref) -> list[Grid]:
    """Rows of other frozen stages, and of development, may share a stage's files."""
    stages = (stage for frozen in state.archive.ever_frozen() for stage in frozen.protocol.stages.values())
    seen = [grid for touch in state.ledger.touches if not touch.stage for grid in designs(touch.levels)]
    return [*(stage.plan for stage in stages if stage.ref != ref), *seen]


def _where_to_add(workspace: Workspace, stage: Stage, idle: list[str]) -> str:
    paths = listed(source.template.text for source in stage.sources if source.template and not source.known)
    remedy = f"Add them to {paths}, then run `gate check {stage.ref}` again."
    if idle:
        remedy += f" {listed(idle, 3)}: no row is this stage's, by its levels or by `where`."
    if near := near_misses(workspace.study, stage):
        remedy += f" These files are there, under other names: {listed(near, 3)}."
    return remedy


def _refuse_old_files(
    workspace: Workspace, state: State, standing: Standing, files: Sequence[tuple[Source, File]]
) -> None:
    """A file that names its own units, and that was committed before the freeze under any name, is an old result."""
    stage, lock, history, suspects = standing.stage, standing.frozen.lock, workspace.history, {}
    unit, word = stage.spec.unit, stage.spec.unit.encode()
    for source, file in files:
        if source.known and file.path not in lock.bindings:
            message = f"{file.path} is a known baseline, but was not there at the freeze."
            raise ViolationError("binding-added", message, "Remove it.")
        if not (source.known or stage.spec.retrospective) and (unit not in file.levels or word in file.data):
            suspects[history.blob_id(lf(file.data))] = file.path
    frozen_in = sorted(makings(state, layout.lock(lock.protocol)), key=history.rank.__getitem__)
    before = [lock.commit] if lock.commit in history.parents else history.parents[frozen_in[0]] if frozen_in else []
    for blob, name in held_before(workspace.git, before, suspects).items():
        message = f"{suspects[blob]} predates the freeze: it was in the repository as {name}."
        raise ViolationError("early-records", message, rules.successor_remedy(lock.protocol))


def _overwritten(workspace: Workspace, stage: Stage, columns: Mapping[str, Value], now: Mapping[str, str]) -> list[str]:
    """Files that a commit once had with other values for these very records."""
    found = []
    for source, file in committed_versions(workspace.git, workspace.history.parents, stage):
        if file.path not in found and now.get(file.path) != digest_of(file.data).sha:
            with suppress(InvalidError):
                found += [file.path] if import_files(stage, [(source, [file])], None).contradicts(columns) else []
    return found


def imported(workspace: Workspace, state: State, standing: Standing) -> Intake:
    stage = standing.stage
    sources = read_sources(workspace.study, stage)
    table = import_files(stage, sources, _other_designs(state, stage.ref))
    used = set(table.sources)
    files = [(source, file) for source, each in sources for file in each if file.path in used]
    _refuse_old_files(workspace, state, standing, files)
    columns = table.columns()
    refuse_other_candidate(table, standing.parameters)
    if not table.present.all():
        idle = [file.path for _, each in sources for file in each if file.path not in used]
        table.require_complete(_where_to_add(workspace, stage, idle))
    hashes = {file.path: digest_of(file.data).sha for _, file in files}
    found = Intake(columns, hashes, workspace.code_watch(state, standing.frozen).changed())
    if paths := _overwritten(workspace, stage, columns, hashes):
        message = f"An earlier commit had other values for some of these records, in {listed(paths, 4)}."
        found.disclosures.append(Disclosure(code="retried", message=message))
    return found


def imported_again(workspace: Workspace, state: State, standing: Standing) -> Intake:
    """From the earlier stage's copy; or, for metrics that it did not keep, from the very same files."""
    maker, needs = standing.maker, standing.stage.rules.needs
    assert maker.gate is not None and maker.kept is not None
    if needs.keys() <= maker.kept.values.keys():
        return Intake(maker.kept_columns(standing.stage), maker.gate.sources, maker.kept.code_changed)
    asking = replace(maker.stage, rules=standing.stage.rules, schema=None)
    sources = [
        (source, [file for file in files if file.path in maker.gate.sources])
        for source, files in read_sources(workspace.study, asking)
    ]
    hashes = {file.path: digest_of(file.data).sha for _, files in sources for file in files}
    if odd := [path for path, sha in maker.gate.sources.items() if hashes.get(path) != sha]:
        raise (ViolationError if hashes.keys() >= set(odd) else NotNowError)(
            "source-changed",
            f"{standing.ref} needs metrics that {maker.ref} did not keep, and {listed(odd, 3)} is not as it was then.",
            "Put that version of the file back.",
        )
    columns = import_files(asking, sources, None).columns()
    return Intake(narrowed(columns, maker.stage, standing.stage), hashes, maker.kept.code_changed)
