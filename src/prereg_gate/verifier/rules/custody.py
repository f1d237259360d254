"""Rules of custody: what was recorded stays, as it was first made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...errors import listed
from ...evidence import kinds
from ...evidence.custody import Breach, Custody
from ...evidence.lineages import Version
from ..facts import Facts
from ..findings import Accusation, Finding, Gap, Obstacle, disclose

_MOST_PATHS_IN_A_COMMAND = 4


def files_keep_their_first_content(facts: Facts) -> Iterator[Finding]:
    """Stops: editing, deleting or remaking a record or a verdict, also by a merge, a reset or a moved folder."""
    history = facts.history
    if history is None:
        yield Gap("that no evidence was changed, removed or made twice, since there is no history")
        # Stops: handing in a folder from which a failure was deleted, as if it were as good as a clone.
        begun = [ref for ref, stage in facts.evidence.stages.items() if stage.first_act]
        subjects: Sequence[object] = begun or [None]
        for subject in subjects:
            yield disclose("no-history", subject, "Only the files were examined. Evidence may have been left out.")
        return
    yield Gap(f"history rewritten in every copy {f'before {history.since[:12]}' if history.since else '(see --since)'}")

    custody = facts.evidence.custody
    for what in ("made-twice", "removed", "changed"):
        for breaches in _by_what_rests_on_them([breach for breach in custody.breaches if breach.what == what]):
            yield _accusation(custody, breaches, was_here=breaches[0].first.commit in history.here)

    restored = [breach for breach in custody.breaches if breach.what == "restored"]
    if restored:
        files = listed(f"{breach.path} (in commit {str(breach.commit)[:10]})" for breach in restored)
        yield disclose("restored", None, f"Evidence was changed or removed, and is back to its first content: {files}.")


def _by_what_rests_on_them(breaches: Sequence[Breach]) -> list[list[Breach]]:
    """Groups breaches, so that a thousand deleted records are one violation."""
    groups: dict[tuple[str, ...], list[Breach]] = defaultdict(list)
    for breach in sorted(breaches, key=lambda breach: breach.path):
        place = kinds.place_of(breach.path)
        groups[place.protocol, *place.supported_stages].append(breach)
    return list(groups.values())


def _accusation(custody: Custody, breaches: list[Breach], was_here: bool) -> Accusation:
    breach = breaches[0]
    first_commit = breach.first.commit
    if breach.what == "made-twice":
        story = f"made twice, with different contents, in commits {first_commit[:10]} and {str(breach.commit)[:10]}"
        mend = ""
    else:
        if breach.commit:
            where = f"in commit {breach.commit[:10]}"
        else:
            where = "in the work tree" if was_here else "by a reset, a rewrite or a deleted branch"
        story = f"{breach.what} {where}; first recorded in commit {first_commit[:10]}"
        mend = f"Restore it with `{_restore_commands(custody, breaches)}`, and commit that."
    paths = [breach.path for breach in breaches]
    place = kinds.place_of(breach.path)
    return Accusation(
        code=f"evidence-{breach.what}",
        protocol=place.protocol,
        stages=place.supported_stages,
        files=paths,
        message=f"{listed(paths, 3)}: {story}.",
        mend=mend,
        commit=breach.commit or first_commit,
    )


def _restore_commands(custody: Custody, breaches: list[Breach]) -> str:
    """One command for each commit that holds first contents. Many files are restored by their folders."""
    by_commit: dict[Version, list[str]] = defaultdict(list)
    for breach in breaches:
        by_commit[breach.first._replace(old="", new="")].append(breach.path)
    commands = []
    for source, paths in by_commit.items():
        if len(paths) > _MOST_PATHS_IN_A_COMMAND:
            paths = sorted({path.rpartition("/")[0] for path in paths})
        commands.append(custody.restore_command(source, paths))
    return " && ".join(commands)


def unmerged_work_is_not_done_again(facts: Facts) -> Iterator[Finding]:
    """Stops: leaving a failure or a withdrawal on a side branch, and trying again on this one."""
    elsewhere = facts.evidence.custody.elsewhere
    unmerged = elsewhere | facts.evidence.custody.other_makings
    if not unmerged:
        return
    files = listed(f"{path} (commit {unmerged[path][:10]})" for path in sorted(unmerged, key=len))
    message = f"Evidence is on another branch, worktree or copy of the study, and not merged here: {files}."
    yield disclose("elsewhere", None, message)

    obstacles = {}
    for path, commit in elsewhere.items():
        place = kinds.place_of(path)
        if place.stage:
            subject = f"{place.protocol}/{place.stage}"
        elif place.kind in (kinds.LOCK, kinds.WITHDRAWAL):
            subject = f"`{place.protocol}`"
        else:
            continue
        message = f"{subject} has evidence that is not merged here ({path}), so this would be a second try."
        remedy = (
            f"Merge it first, as with `git merge {commit[:12]}`. `git branch --all --contains {commit[:12]}` finds it."
        )
        obstacles[subject] = Obstacle("elsewhere", place.protocol, place.stage or None, message, remedy, True)
    yield from obstacles.values()


def acknowledgements_are_disclosed(facts: Facts) -> Iterator[Finding]:
    """Stops: making a violation vanish from the audit by owning up to it."""
    for note in facts.evidence.notes.values():
        for violation in note.acknowledges:
            yield disclose("acknowledged", violation.protocol, f"{violation.message} Owned up to: {note.text}")
