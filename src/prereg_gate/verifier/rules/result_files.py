"""Rules for the files of imported stages: each can be read, and none was swapped for a better one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...errors import GateError, InvalidError, MissingExtraError, listed
from ...evidence.formats import lf, sha256
from ...evidence.pointers import FETCH, pointed_at
from ...evidence.stages import StageEvidence
from ...language.needs import needs_of
from ...protocol.ids import is_hashed
from ...records.files import LookupFile
from ...records.importing import find_records, looked_up_outcomes
from ..earlier_samples import commit_with_other_sample
from ..facts import Facts, ResultFile
from ..findings import Accusation, Finding, Gap, Obstacle, disclose
from .early_records import commits_before


def every_version_can_be_read(facts: Facts) -> Iterator[Finding]:
    """Stops: keeping an old or a replaced result in Git LFS, where a clone sees only a pointer."""
    for ref, results in facts.results.items():
        stage = facts.evidence.stages[ref]
        unread: dict[str, None] = {}
        for result in (*results.early, *(results.other or ())):
            is_later = stage.judged and all(facts.is_after(commit, stage.gate_path) for commit in result.commits)
            is_judged = pointed_at(result.file.data) in stage.judged_hashes(result.file.path)
            if result.is_unread and result.commits and not is_later and not is_judged:
                unread[f"{result.file.path} (in commit {result.commits[0][:10]})"] = None
        if not unread:
            continue
        message = f"Earlier versions of the results are in Git LFS, and not in this clone: {listed(unread, 4)}."
        if stage.locked.path in facts.evidence.proposed:
            yield Obstacle("not-fetched", ref.protocol, ref.stage, message, FETCH, is_lack_of_this_clone=True)
        elif stage.judged:
            yield disclose("unread", ref, f"{message} {FETCH}")


def known_sources_are_bound(facts: Facts) -> Iterator[Finding]:
    """Stops: adding a weak baseline after the freeze, where the protocol says that the baseline was known."""
    for ref, stage in facts.evidence.stages.items():
        known = [source.template for source in stage.stage.sources if source.known and source.template]
        if not known or stage.gate is None:
            continue
        predicted = [source for source in stage.stage.sources if not source.known]
        unbound = []
        for path in stage.gate.sources.keys() - stage.locked.lock.bindings.keys():
            is_of_a_unit = stage.stage.design.unit.is_open and is_hashed(path.rpartition("/")[2])
            if not is_of_a_unit and not any(source.covers(path) for source in predicted):
                unbound.append(path)
        if unbound:
            message = f"{listed(sorted(unbound), 3)} is a known baseline, but was not there at the freeze."
            yield Accusation("binding-added", ref.protocol, [ref.stage], sorted(unbound), message, "Remove it.")


def old_lookups_are_disclosed(facts: Facts) -> Iterator[Finding]:
    """Stops: bringing old results in by a lookup. A covariate may well be older than the rules, and is only named."""
    for ref, stage in facts.evidence.stages.items():
        results = facts.results.get(ref)
        if stage.gate is None or results is None:
            continue
        paths: set[str] = set()
        metrics: set[str] = set()
        for result in results.old_lookups:
            path = result.file.path
            if stage.judged_hashes(path) and commits_before(facts, result, stage.first_in_chain.locked.path):
                with suppress(MissingExtraError):
                    held = looked_up_outcomes(stage.stage, result.source, LookupFile(path, result.file.data))
                    metrics.update(held)
                    paths.update([path] if held else [])
        if metrics:
            code = "retrospective" if metrics == needs_of(stage.stage.rules.outcome).keys() else "known"
            names = listed(f"`{name}`" for name in sorted(metrics))
            yield disclose(
                code, ref, f"The checks use {names}, which {listed(sorted(paths), 3)} had before the freeze."
            )


def records_were_not_replaced(facts: Facts) -> Iterator[Finding]:
    """Stops: running again or adding records until the result is good, and editing a result file after its verdict."""
    for ref, stage in facts.evidence.stages.items():
        if not stage.stage.sources or stage.result is None:
            continue
        results = facts.results.get(ref)
        if results is None or results.other is None:
            yield Gap(f"that the result files of {ref} are neither old results nor replaced ones")
            continue
        try:
            replaced = _replaced_files(facts, stage, results.other)
            commit = None if replaced else commit_with_other_sample(facts, stage, results)
        except MissingExtraError as error:
            yield Gap(f"the earlier versions of the result files of {ref} ({error.message.rstrip('.')})")
            continue
        if replaced:
            message = f"An earlier commit had other values for some of these records, in {listed(replaced, 4)}."
            yield disclose("retried", ref, message)
        if commit:
            outcome = "are not the judged ones" if stage.stage.analysis else "would not have passed"
            yield disclose("retried", ref, f"Commit {commit[:10]} had complete records already, which {outcome}.")
        problem = _change_since_verdict(
            stage, [result for result in results.other if not result.commits and not result.is_unread]
        )
        if problem:
            yield disclose("source-changed", ref, f"{problem}. The verdict rests on the copy under gates/.")


def _replaced_files(facts: Facts, stage: StageEvidence, others: Sequence[ResultFile]) -> list[str]:
    """Files that had other values for the judged records, in a commit that is not shown to come after the verdict."""
    if stage.stage.spec.retrospective:
        return []
    candidates = []
    for result in others:
        if not result.source.known and not all(facts.is_after(commit, stage.gate_path) for commit in result.commits):
            candidates.append(result)
    if not candidates:
        return []
    replaced: dict[str, None] = {}
    for result in candidates:
        with suppress(InvalidError):
            if stage.is_contradicted_by(find_records(stage.stage, [(result.source, [result.file])])):
                for path in (result.file.path, *_changed_lookups(stage, result)):
                    replaced[stage.stage.stored_name(path)] = None
    return list(replaced)


def _changed_lookups(stage: StageEvidence, result: ResultFile) -> list[str]:
    """The paths of a file's lookups whose contents are not the judged ones."""
    paths = []
    for path, data in result.file.lookups:
        if data is not None and {sha256(data), sha256(lf(data))}.isdisjoint(stage.judged_hashes(path)):
            paths.append(path)
    return paths


def _change_since_verdict(stage: StageEvidence, changed: Sequence[ResultFile]) -> str:
    """How the work tree's files that are not the judged ones differ in what they say. Empty if they say the same."""
    if not changed or stage.gate is None:
        return ""
    by_source = [
        (source, [result.file for result in changed if result.source is source]) for source in stage.stage.sources
    ]
    try:
        records = find_records(stage.stage, by_source)
        contradicts = stage.is_contradicted_by(records)
    except MissingExtraError:
        return ""
    except GateError as error:
        return f"A source cannot be read any more ({error.message})"
    changed_paths = {result.file.path for result in changed}
    emptied = sorted(filter(stage.judged_hashes, changed_paths - set(records.sources)))
    paths = records.sources if contradicts else emptied
    if not paths:
        return ""
    lookups = {path for result in changed for path in _changed_lookups(stage, result)}
    read_with = f", read with {listed(sorted(lookups), 4)}," if lookups else ""
    return f"{listed(paths, 4)}{read_with} now gives other values"
