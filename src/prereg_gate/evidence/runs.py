"""The records and attempts of a stage that `gate` runs, sorted into those that are the stage's own and the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..protocol.stage import Stage
from . import formats, kinds
from .formats import UnreadableEvidenceError
from .models import Attempt
from .store import EvidenceStore


@dataclass(frozen=True)
class RunFiles:
    """What the folders `records` and `attempts` of one stage hold."""

    records: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By run. They stay plain JSON, because a stage may have very many."""
    attempts: dict[int, list[Attempt]] = field(default_factory=dict)
    """By run: the starts that left no record."""
    surplus: list[str] = field(default_factory=list)
    """Files for which the plan has no place."""
    unstamped: list[str] = field(default_factory=list)
    """Records that were not made for the run whose name they have."""
    inherited: dict[int, int] = field(default_factory=dict)
    """For each record that was taken over, the number of its run in the stage that this one continues."""


def with_inherited(own: RunFiles, stage: Stage, old: RunFiles) -> RunFiles:
    """Adds the records and attempts of the stage that `stage` continues, under the run numbers of `stage`."""
    assert stage.continued is not None
    old_plan = stage.continued.plan
    numbers = {run: stage.plan.position_of(old_plan[run]) for run in old.records.keys() | old.attempts.keys()}
    inherited = {numbers[run]: run for run in old.records}
    records = own.records | {run: old.records[old_run] for run, old_run in inherited.items()}
    attempts = {numbers[run]: list(old.attempts[run]) for run in old.attempts}
    for run in own.attempts:
        attempts.setdefault(run, []).extend(own.attempts[run])
    # Stops: making a run again whose record came out badly.
    made_again = [kinds.record_path(stage, run) for run in sorted(inherited.keys() & own.records.keys())]
    return RunFiles(records, attempts, [*own.surplus, *made_again], own.unstamped, inherited)


def read_runs(store: EvidenceStore, stage: Stage, stamp: Mapping[str, Any] | None) -> RunFiles:
    """`stamp` is what every record must carry. It is None if the stage is not open, so that it can have no runs."""
    runs = RunFiles()
    for path in store.paths(kinds.RECORD, *stage.ref):
        record = _parsed(store, path)
        run = kinds.run_number(path)
        # Stops: a second record of one run under another name, or a run beyond the plan.
        if stamp is None or run is None or run >= stage.plan.size or path != kinds.record_path(stage, run):
            runs.surplus.append(path)
        elif _is_stamped(store, record, stage, run, stamp):
            runs.records[run] = record
        else:
            runs.unstamped.append(path)

    for path in store.paths(kinds.ATTEMPT, *stage.ref):
        attempt = store.get(kinds.ATTEMPT, path)
        if attempt is None:
            continue
        is_planned = stamp is not None and attempt.run < stage.plan.size
        is_planned = is_planned and store.is_making(kinds.OPENING.path(*stage.ref), attempt.opening)
        if not is_planned or path != kinds.attempt_path(stage.ref, attempt.run, attempt.id):
            runs.surplus.append(path)
        elif not _left_a_record(attempt, runs):
            runs.attempts.setdefault(attempt.run, []).append(attempt)
    return runs


def _parsed(store: EvidenceStore, path: str) -> dict[str, Any]:
    """A record's JSON, or an empty object, which carries no stamp."""
    try:
        record = formats.parse(path, store.files[path])
    except UnreadableEvidenceError:
        return {}
    formats.refuse_newer(path, record)
    return record


def _is_stamped(store: EvidenceStore, record: dict[str, Any], stage: Stage, run: int, stamp: Mapping[str, Any]) -> bool:
    """Stops: a good record copied from another run, stage or protocol."""
    provenance = record.get("provenance")
    if type(provenance) is not dict or type(record.get("metrics")) is not dict:
        return False
    if type(provenance.get("attempt")) is not str or type(provenance.get("code_changed")) is not list:
        return False
    factors = stage.plan[run]
    if record.get("factors") != factors or record.get("seeds") != stage.seeds_of(factors):
        return False
    if all(provenance.get(name) == value for name, value in stamp.items()):
        return True
    # The run may have been made beside a colleague's making of the lock, the opening or an earlier verdict.
    gates = provenance.get("gates")
    if type(gates) is not dict or gates.keys() != stamp["gates"].keys():
        return False
    named = {
        kinds.LOCK.path(stage.ref.protocol): provenance.get("lock"),
        kinds.OPENING.path(*stage.ref): provenance.get("opening"),
        **gates,
    }
    return all(store.is_making(path, sha) for path, sha in named.items())


def _left_a_record(attempt: Attempt, runs: RunFiles) -> bool:
    """A start may be committed while its run goes on, and that run may then succeed."""
    record = runs.records.get(attempt.run)
    return record is not None and record["provenance"]["attempt"] == attempt.id
