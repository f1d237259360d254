"""What an amendment changed, and whether a stage can be continued at all.

An amendment is a successor with a stage that `continues` an open one. It keeps what was honestly made, so everything
here serves one end: whatever could have been chosen with the records in view is told to the reader.
"""

from __future__ import annotations

import posixpath
import re
from typing import Any, NamedTuple

from ..errors import InvalidError, listed
from ..evidence import kinds
from ..evidence.stages import StageEvidence
from ..evidence.store import EvidenceStore, LockedProtocol
from ..evidence.study import StudyEvidence
from ..language.nodes import RuleError
from ..protocol.commands import paths_in_analysis
from ..protocol.differences import differences, settings_that_bear_on
from ..protocol.paths import Pattern, clean
from ..records.stage_arrays import StageArrays


class FileDifference(NamedTuple):
    """A file whose SHA-256 is not the same in two locks. None stands for one that a lock does not bind."""

    path: str
    old: str | None
    new: str | None


class Amendment(NamedTuple):
    """How a stage differs from the one that it continues. Prose is left out."""

    old: StageEvidence
    new: StageEvidence
    in_making: list[str]
    """The keys and files that say how records are made, or where and how they are read."""
    in_rules: list[str]
    """All the others."""

    @property
    def records_may_have_existed(self) -> bool:
        """`gate` cannot see when an imported record is made. And a run that failed may have shown its result.

        Drawn levels can be tried in private from the moment of their draw.
        """
        if self.old.stage.design.draws:
            return True
        return not self.old.stage.runs or bool(self.old.runs.records or self.old.runs.attempts)


def amend_command(protocol: str) -> str:
    """The command that a remedy offers. It works as it stands: `p` becomes `p-2`, and that becomes `p-3`."""
    numbered = re.fullmatch(r"(.+)-([0-9]{1,3})", protocol)
    successor = f"{numbered[1]}-{int(numbered[2]) + 1}" if numbered else f"{protocol}-2"
    return f'gate amend {protocol} --as {successor} --reason "..."'


def amendments_behind(stage: StageEvidence) -> list[Amendment]:
    """Each step from the first stage of a chain to this one. Stops: making a change in one step, and prose the last."""
    return [_amendment(new.continued, new) for new in reversed([stage, *stage.chain]) if new.continued]


def _amendment(old: StageEvidence, new: StageEvidence) -> Amendment:
    family = (old.ref.protocol, new.ref.protocol)
    old_settings = settings_that_bear_on(old.locked.protocol, old.stage, family)
    new_settings = settings_that_bear_on(new.locked.protocol, new.stage, family)
    keys = differences(old_settings, new_settings)
    in_making = [key.key for key in keys if not key.is_in_rules]
    in_rules = [key.key for key in keys if key.is_in_rules]

    inputs = new.locked.lock.inputs.keys() & _as_paths(list(new_settings.values()))
    for file in file_differences(new.store, old.locked, new.locked):
        if (
            file.path in inputs
            or _is_analysis(old, new, file.path)
            or _is_baseline(old, file.path)
            or _is_baseline(new, file.path)
        ):
            in_rules.append(file.path)
        elif not _stays_in_snapshot(old, new, file):
            in_making.append(file.path)
    return Amendment(old, new, in_making, in_rules)


def _as_paths(values: list[object]) -> set[str]:
    """Those of a stage's values that could name a file of levels or a schema."""
    paths = set()
    for value in values:
        try:
            paths.add(clean(str(value)))
        except RuleError:
            continue
    return paths


def _is_analysis(old: StageEvidence, new: StageEvidence, path: str) -> bool:
    """Stops: changing the model once the data is in, and calling that a mended runner. A script imports its folder."""
    scripts = paths_in_analysis(old.stage) | paths_in_analysis(new.stage)
    # Without a runner, any bound code can only be the analysis's.
    if scripts and not new.stage.runs:
        return True
    folders = tuple(f"{posixpath.dirname(script)}/" for script in scripts)
    return path in scripts or path.startswith(folders)


def _is_baseline(stage: StageEvidence, path: str) -> bool:
    """Stops: swapping a known baseline for a weaker one, and calling that a mended runner."""
    return any(source.known and source.covers(path) for source in stage.stage.sources)


def _stays_in_snapshot(old: StageEvidence, new: StageEvidence, file: FileDifference) -> bool:
    """Whether a file is only no longer bound, like the runner of a finished stage, and runs still have it as it was."""
    is_tracked = file.path in old.locked.lock.bindings and file.path not in old.locked.lock.untracked
    is_in_bound_folder = any(Pattern(text).matches(file.path) for text in new.locked.lock.patterns)
    return file.new is None and is_tracked and not is_in_bound_folder


def file_differences(store: EvidenceStore, old: LockedProtocol, new: LockedProtocol) -> list[FileDifference]:
    """The bound files that differ between two locks, other than the two protocols themselves."""
    old_hashes = _file_hashes(store, old)
    new_hashes = _file_hashes(store, new)
    paths = (old_hashes.keys() | new_hashes.keys()) - {old.protocol.path, new.protocol.path}
    files = [FileDifference(path, old_hashes.get(path), new_hashes.get(path)) for path in sorted(paths)]
    return [file for file in files if file.old != file.new]


def _file_hashes(store: EvidenceStore, locked: LockedProtocol) -> dict[str, str]:
    lock = locked.lock
    hashes = {path: sha for path, sha in lock.bindings.items() if not kinds.is_evidence(path)}
    tracked = store.get(kinds.CODE, kinds.CODE.path(locked.id))
    # Stops: tuning ignored code in a bound folder, and having a new freeze take it for the frozen one.
    if tracked and tracked.ignored_code:
        for path, sha in tracked.ignored_code.items():
            hashes.setdefault(posixpath.relpath(f"/{path}", f"/{lock.folder}"), sha)
    return hashes


def why_not_continuable(evidence: StudyEvidence, stage: StageEvidence) -> str:
    """Why no stage can continue this one, as a clause. Empty if one can, once its protocol is closed."""
    if stage.ref not in evidence.ledger.opened:
        return "it was never opened, so it has nothing to hand over"
    # Stops: sparing a failure, also one that only another branch has.
    for gate in evidence.ledger.gates.get(stage.ref, ()):
        if gate.verdict != "inconclusive":
            return f"it has its verdict ({gate.verdict})"
    if stage.judged:
        return _other_cause_of_no_verdict(stage)
    return ""


def _other_cause_of_no_verdict(stage: StageEvidence) -> str:
    """Stops: crashing one run on purpose, so that an invalid experiment gets a second chance."""
    result = stage.result
    if result and stage.analysis_is_used_up:
        invalid = [f"`{name}`" for name, rule in result.validity.items() if not rule.passed and not rule.unknown]
        return f"it is inconclusive also by the validity rule {listed(invalid)}" if invalid else ""
    if result is None or not stage.stage.runs or not stage.exhausted or stage.has_all_records:
        return "it is inconclusive, and not through used-up attempts"
    lost_units = {stage.stage.plan[run][stage.stage.design.unit.name] for run in stage.exhausted}
    if len(lost_units) <= (stage.stage.design.may_miss or 0):
        return "it is inconclusive, and `missing` allowed for the runs that it lost"
    if not stage.runs.records:
        return ""

    # A missing record alone can break `every(finite(loss))`, or get its unit excluded. To leave that aside, each gap
    # is filled with a record that is there. What is still wrong then, and was before, lies in the records.
    stand_in = _record_of_a_judged_unit(stage)
    metrics = {run: stage.runs.records.get(run, stand_in)["metrics"] for run in range(stage.stage.plan.size)}
    try:
        columns = StageArrays.of_runs(stage.stage, metrics, "run {}".format).columns()
        filled = stage.derive(columns, layout=stage.stage.layout)
    except InvalidError:  # records of other arms have other metrics
        filled = result
    broken = []
    for name, outcome in result.validity.items():
        if not outcome.passed and not outcome.unknown and not filled.validity[name].passed:
            broken.append(f"`{name}`")
    if broken:
        return f"it is inconclusive also by the validity rule {listed(broken)}"
    exclude = stage.stage.spec.exclude
    if exclude and min(len(result.excluded), len(filled.excluded)) > exclude.at_most:
        return "it is inconclusive also by too many exclusions"
    return ""


def _record_of_a_judged_unit(stage: StageEvidence) -> dict[str, Any]:
    assert stage.result is not None
    records = [stage.runs.records[run] for run in sorted(stage.runs.records)]
    unit = stage.stage.design.unit.name
    return next((record for record in records if record["factors"][unit] not in stage.result.excluded), records[0])
