"""Rules for bound files: the protocol, its code and its data are as the lock has them."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ...errors import listed
from ...evidence import kinds
from ...evidence.custody import Custody
from ...evidence.history import Change, History
from ...evidence.models import EVERY_STAGE
from ...evidence.stages import StageEvidence
from ...evidence.store import LockedProtocol
from ...protocol.changes import changes
from ..amendments import amend_command, amendments_behind
from ..facts import BoundFiles, Facts
from ..findings import Accusation, Finding, Gap, disclose

_MOST_PATHS_IN_A_COMMAND = 20


def files_are_as_frozen(facts: Facts) -> Iterator[Finding]:
    """Stops: editing a threshold, the runner or a preserved file, or adding a module beside the runner."""
    evidence = facts.evidence
    for protocol, locked in evidence.locked.items():
        bound = facts.bound.get(protocol)
        if bound is None:
            yield Gap(f"that the files which `{protocol}` binds are as frozen")
            continue
        pending = [stage.ref.stage for stage in evidence.pending(protocol)]
        yield from accusations(locked, bound, pending, evidence.custody)
        if bound.absent:
            yield disclose("unverified", protocol, f"Bound data is not on this machine: {listed(bound.absent)}.")


def accusations(
    locked: LockedProtocol, bound: BoundFiles, pending: Sequence[str], custody: Custody
) -> Iterator[Accusation]:
    """What is wrong with one protocol's files. An edit of a `bind` file touches only the `pending` stages."""
    name = locked.id
    protocol_path = locked.protocol.path
    fates = dict.fromkeys(bound.changed, "changed") | dict.fromkeys(bound.missing, "removed")

    def describe(paths: list[str]) -> str:
        return listed(f"{path} ({fates[path]})" for path in paths)

    if fates.pop(protocol_path, None):
        restore = _how_to_restore(locked, [protocol_path], custody)
        mend = f"{restore} To keep the edit, run `{amend_command(name)}`, which moves it to a successor."
        yield Accusation("protocol-changed", name, [EVERY_STAGE], [protocol_path], _edits(locked, bound), mend)

    for_ever = set(locked.lock.preserved)
    preserved = [path for path in fates if path in for_ever]
    if preserved:
        message = f"Files that `{name}` preserves are not as frozen: {describe(preserved)}."
        mend = _how_to_restore(locked, preserved, custody)
        yield Accusation("preserved-changed", name, [EVERY_STAGE], preserved, message, mend)

    others = [path for path in fates if path not in for_ever]
    if others:
        message = f"Files that `{name}` binds are not as frozen: {describe(others)}."
        amend = f"To keep the change and the records, run `{amend_command(name)}`."
        mend = f"{_how_to_restore(locked, others, custody)} {amend}"
        yield Accusation("binding-changed", name, pending, others, message, mend)

    if bound.new:
        message = f"New files match what `{name}` binds: {listed(bound.new)}."
        yield Accusation("binding-added", name, pending, bound.new, message, "Move them out of the bound folders.")


def _edits(locked: LockedProtocol, bound: BoundFiles) -> str:
    path = locked.protocol.path
    if bound.edited_protocol is None:
        return f"{path} was removed after its freeze."
    lines = [f"  {line}" for line in changes(locked.lock.text, bound.edited_protocol)]
    return "\n".join([f"{path} was edited after its freeze:", *lines])


def _how_to_restore(locked: LockedProtocol, paths: list[str], custody: Custody) -> str:
    """The commit that holds the lock holds the bound files too, and is there in every clone."""
    if set(paths) & set(locked.lock.untracked):
        return "Put the frozen content back."
    paths = [part for path in paths[:_MOST_PATHS_IN_A_COMMAND] for part in locked.lock.links.get(path, [path])]
    written = [version for version in custody.versions.get(locked.path, ()) if version.new]
    if written:
        command = custody.restore_command(written[-1], paths)
    else:
        command = shlex.join(["git", "checkout", locked.lock.commit[:12], "--", *paths])
    return f"Restore it with `{command}`, and commit that."


def files_stayed_as_frozen(facts: Facts) -> Iterator[Finding]:
    """Stops: changing a bound file for a while unseen, or losing the code of a closed protocol unseen."""
    if facts.history is None or facts.bound_history is None:
        yield Gap("what became of bound files in earlier commits")
        # Stops: an archive whose runner is not the one that ran, once the protocol has closed and set it free.
        unlike_frozen = facts.bound_history.lost if facts.bound_history else {}
        for protocol, paths in unlike_frozen.items():
            yield disclose("unverified", protocol, f"These files are not as they were frozen: {listed(paths)}.")
        return
    for protocol, locked in facts.evidence.locked.items():
        bound = facts.bound_files(protocol)
        committed = facts.bound_history.changes.keys() & locked.lock.bindings.keys()
        restored = []
        for path in sorted(committed - {*bound.changed, *bound.missing}):
            edits = _own_edits(facts.history, facts.bound_history.changes[path])
            edits = [edit for edit in edits if _was_bound(facts, facts.history, locked, path, edit.commit)]
            if edits and edits[0].old and edits[0].old == edits[-1].new:
                restored.append(f"{path} (in commit {edits[0].commit[:10]})")
        if restored:
            message = f"Bound files were changed, and are back as frozen: {listed(restored)}."
            yield disclose("restored", protocol, message)

        lost = facts.bound_history.lost.get(protocol)
        if lost:
            message = f"The frozen content is neither here nor in history: {listed(lost)}."
            yield disclose("unverified", protocol, message)


def imported_records_had_the_frozen_code(facts: Facts) -> Iterator[Finding]:
    """Stops: tuning a bound file while the records are made outside `gate`, and putting it back for the verdict."""
    if facts.bound_history is None:
        return
    for ref, stage in facts.evidence.stages.items():
        maker = stage.maker
        if not stage.judged or not maker.stage.sources:
            continue
        changed = list(_departures(facts, maker, maker.gate_path, amended=()))
        for old, new, in_making, in_rules in amendments_behind(maker):
            # A change that the amendment made is disclosed as such, and its edit of the protocol has moved.
            # The old files count up to the new freeze. Stops: tuning them between the withdrawal and that.
            amended = {old.locked.protocol.path, *in_making, *in_rules}
            changed += _departures(facts, old, new.locked.path, amended)
        if changed:
            message = f"Bound files differed from the freeze while the stage was open: {listed(changed, len(changed))}."
            yield disclose("code-changed", ref, message)


def _departures(facts: Facts, stage: StageEvidence, end: str, amended: Collection[str]) -> Iterator[str]:
    """Names each bound file that a commit had otherwise, between a stage's opening and the file that ended it."""
    assert facts.bound_history is not None
    departures = facts.bound_history.departures.get(stage.ref.protocol, {})
    for path in sorted(departures.keys() - set(amended)):
        commits = [commit for commit in departures[path] if _was_open_in(facts, stage, end, commit)]
        if commits:
            yield f"{path} (in commit {commits[0][:10]})"


def _was_open_in(facts: Facts, stage: StageEvidence, end: str, commit: str) -> bool:
    """Once there is a verdict, only what led to it counts: a branch may be older than the verdict only by its start."""
    return facts.is_after_opening(commit, stage) and facts.is_before(commit, end)


def _own_edits(history: History, file_changes: Sequence[Change]) -> list[Change]:
    """Leaves out what a merge only took over. It made an edit itself if the file differs from that of every parent."""
    parents_that_differ = Counter(change.commit for change in file_changes)
    return [
        change for change in file_changes if parents_that_differ[change.commit] == len(history.parents[change.commit])
    ]


def _was_bound(facts: Facts, history: History, locked: LockedProtocol, path: str, commit: str) -> bool:
    """Whether a commit of this branch lies after the freeze, and before the protocol set the file free."""
    evidence = facts.evidence
    frozen_in = evidence.custody.commits_that_wrote(locked.path)
    if commit not in history.here or not facts.order.is_after(commit, frozen_in):
        return False
    if evidence.is_open(locked.id) or path in locked.lock.preserved:
        return True
    closers = [kinds.WITHDRAWAL.path(locked.id), *(stage.gate_path for stage in evidence.stages_of(locked.id))]
    return not all(facts.is_after(commit, closer) for closer in closers if closer in evidence.store.files)
