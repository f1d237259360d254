"""The rule that an imported stage's records come after its rules, and after the passes that it waits for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...errors import InvalidError, MissingExtraError, listed
from ...evidence.stages import StageEvidence
from ...protocol.continuation import adds_any_of
from ...protocol.stage import Stage
from ...records.importing import find_records, has_column, holds_records, is_illegible
from ..facts import Facts, ResultFile
from ..findings import Finding, Gap, StageFault, disclose
from .repeats import FEWEST_DISTINCT

MOST_EARLY_FILES = 20
_USE_NEW_RECORDS = (
    "Use levels that have not been run, and a new path. Or say `retrospective = true` on the stage, "
    "or `known = true` on a baseline's source; either is disclosed."
)


class _EarlyFile(NamedTuple):
    """A file that held records of a stage too soon."""

    description: str
    predates_freeze: bool
    is_certain: bool
    """False where only a rebase may have put it first: the commit that the lock or the gate names did not have it."""


def records_come_after_the_opening(facts: Facts) -> Iterator[Finding]:
    """Stops: writing the rules for results that exist, or making the confirmation's records before the pilot passed."""
    evidence = facts.evidence
    for ref, stage in evidence.stages.items():
        if not stage.stage.sources or ref in evidence.closed:
            continue
        is_draft = stage.locked.path in evidence.proposed
        first = str(stage.first_in_chain.ref)
        witness = evidence.ledger.early.get(first)
        if witness:
            message = f"{first} had records before its turn: {listed(witness.early[first], 3)}."
            yield StageFault("early-records", message, _USE_NEW_RECORDS).against(stage, is_draft)
            continue
        try:
            early = _early_files(facts, stage)
        except MissingExtraError as error:
            if is_draft:
                raise
            yield Gap(f"that the records of {ref} came after its opening ({error.message.rstrip('.')})")
            continue

        certain = [file for file in early if file.is_certain]
        if certain:
            fault = StageFault("early-records", _too_soon(stage, certain), _USE_NEW_RECORDS, 2, "retrospective")
            yield fault.against(stage, is_draft)
        elif early and stage.judged:
            yield disclose(
                "retrospective",
                ref,
                f"{_too_soon(stage, early)} A rebase or a parallel branch may only make it seem so.",
            )


def early_records(facts: Facts, stages: Sequence[StageEvidence]) -> dict[str, list[str]]:
    """For each of these stages that has records before its turn, where they are. Gates and withdrawals store this."""
    files = {}
    for stage in stages:
        files[str(stage.ref)] = [stage.stage.stored_name(file.description) for file in _early_files(facts, stage)]
    return {name: descriptions[:MOST_EARLY_FILES] for name, descriptions in files.items() if descriptions}


def _too_soon(stage: StageEvidence, files: Sequence[_EarlyFile]) -> str:
    names = listed((file.description for file in files), 4)
    if any(file.predates_freeze for file in files):
        return f"Records of {stage.ref} predate the freeze: {names}."
    return f"{stage.ref} had records before {listed(stage.stage.after)} had passed: {names}."


def _early_files(facts: Facts, stage: StageEvidence) -> list[_EarlyFile]:
    results = facts.results.get(stage.ref)
    early: dict[str, _EarlyFile] = {}
    for result in _telling(stage.stage, results.early if results else ()):
        file = _as_early_file(facts, stage, result) or _as_early_for_added_levels(facts, stage, result)
        if file and (result.file.path not in early or file.is_certain > early[result.file.path].is_certain):
            early[result.file.path] = file
    return list(early.values())


def _telling(stage: Stage, early: Sequence[ResultFile]) -> list[ResultFile]:
    """Leaves out what shows nothing: a bare score that equals an old one by chance, and a version that is not here."""
    unit = stage.design.unit.name
    copies = {result.file.data for result in early if result.former_name}
    telling = []
    for result in early:
        if result.former_name:
            if len(copies) >= FEWEST_DISTINCT or _names_its_units(stage, result):
                telling.append(result)
        elif not result.is_unread or unit in result.file.levels:
            telling.append(result)
    return telling


def _names_its_units(stage: Stage, result: ResultFile) -> bool:
    """Whether the content says whose results it holds, whatever the file is called."""
    unit = stage.design.unit.name
    if unit not in result.file.levels:
        return True
    with suppress(InvalidError):
        return has_column(stage, result.source, result.file, unit)
    return False


def _as_early_file(facts: Facts, stage: StageEvidence, result: ResultFile) -> _EarlyFile | None:
    """Says whether one content held records before the freeze, or before a pass that the stage waits for."""
    first = stage.first_in_chain
    before_freeze = commits_before(facts, result, first.locked.path)
    if before_freeze is not None:
        description = _describe_if_records(stage.stage, result, count_illegible=True)
        is_certain = _was_in(facts, before_freeze, first.locked.path, first.locked.lock.commit)
        return _EarlyFile(description, True, is_certain) if description else None
    if result.former_name:
        # It lay on a line of history that ran beside the freeze, so it may be older or newer.
        is_parallel = not any(facts.is_after(commit, first.locked.path) for commit in result.commits)
        description = _describe_if_records(stage.stage, result, count_illegible=False) if is_parallel else ""
        return _EarlyFile(description, True, False) if description else None

    for earlier in (first.earlier[ref] for ref in first.stage.after):
        if earlier.gate and earlier.recorded_pass:
            before_pass = commits_before(facts, result, earlier.gate_path)
            is_certain = _was_in(facts, before_pass or [], earlier.gate_path, earlier.gate.commit)
        else:
            before_pass = result.commits
            is_certain = True
        if before_pass is not None:
            description = _describe_if_records(stage.stage, result, count_illegible=False)
            return _EarlyFile(description, False, is_certain) if description else None
    return None


def _as_early_for_added_levels(facts: Facts, stage: StageEvidence, result: ResultFile) -> _EarlyFile | None:
    """Stops: running many more seeds, and then adding the good ones by an amendment."""
    for link in (stage, *stage.chain):
        if link.continued is None or link.stage.plan.size == link.continued.stage.plan.size:
            continue
        before_freeze = commits_before(facts, result, link.locked.path)
        if before_freeze is None:
            continue
        with suppress(InvalidError):
            recorded = find_records(stage.stage, [(result.source, [result.file])]).recorded
            if adds_any_of(recorded, link.stage, link.continued.stage):
                is_certain = _was_in(facts, before_freeze, link.locked.path, link.locked.lock.commit)
                return _EarlyFile(f"{result.file.path} (for levels that {link.ref} adds)", True, is_certain)
    return None


def commits_before(facts: Facts, result: ResultFile, path: str) -> Sequence[str] | None:
    """The commits that had a content before a lock or a gate was written. None if it did not exist by then."""
    if path in facts.evidence.proposed:
        return result.commits
    if not facts.evidence.custody.commits_that_wrote(path):
        return None
    return [commit for commit in result.commits if facts.is_before(commit, path)] or None


def _was_in(facts: Facts, commits: Sequence[str], path: str, named_commit: str) -> bool:
    """Whether the commit that a lock or a gate names had one of these. If that commit is gone, it is taken to."""
    if path in facts.evidence.proposed or facts.history is None or named_commit not in facts.history.parents:
        return True
    return any(commit == named_commit or facts.order.is_before(commit, named_commit) for commit in commits)


def _describe_if_records(stage: Stage, result: ResultFile, count_illegible: bool) -> str:
    """Names a file that holds records of the stage, and is empty for one that does not."""
    description = result.file.path
    if result.former_name:
        description += f" (which was in the repository as {result.former_name})"
    elif result.commits:
        description += " (in history)"
    if (result.former_name and result.is_unread) or _holds_records(stage, result):
        return description
    # Stops: misspelling a column or the levels until after the freeze.
    if count_illegible and not result.former_name and is_illegible(stage, result.source, result.file):
        return f"{description}, whose levels cannot be read"
    return ""


def _holds_records(stage: Stage, result: ResultFile) -> bool:
    """Whether a file has a row of the stage. One that cannot be read counts if its name says whose it is."""
    try:
        return holds_records(stage, result.source, result.file)
    except InvalidError:
        return stage.design.unit.name in result.file.levels


def has_any_records(facts: Facts, stage: StageEvidence) -> bool:
    """Whether the work tree or any commit has a record of an imported stage, beyond its known baselines."""
    results = facts.results[stage.ref]
    contents = list(results.other or ())
    for source, files in results.present or ():
        contents += [ResultFile(source, file) for file in files]
    return any(_holds_records(stage.stage, result) for result in contents if not result.source.known)
