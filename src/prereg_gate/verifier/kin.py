"""What other studies of the repository have done in the same experiment as one of this study's stages."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..evidence import kinds
from ..evidence.ledger import Touch
from ..evidence.models import RelatedStage
from ..evidence.neighbours import Neighbour
from ..evidence.stages import StageEvidence
from ..language.needs import needs_of
from ..protocol.stage import Stage

if TYPE_CHECKING:
    from .facts import Facts


class Kin(NamedTuple):
    """An opening or a rehearsal in another study."""

    neighbour: Neighbour
    touch: Touch

    def came_after(self, facts: Facts, path: str) -> bool:
        """Whether history shows that it came after one of this study's files. Studies do not name each other."""
        if not facts.evidence.custody.commits_that_wrote(path):
            return False
        return any(is_later(facts, self.neighbour, opener, path) for opener in self.touch.paths)


def is_later(facts: Facts, neighbour: Neighbour, theirs: str, ours: str) -> bool:
    """Whether every commit that wrote a neighbour's file comes after one that wrote ours."""
    writers = facts.evidence.custody.commits_that_wrote(ours)
    commits = neighbour.commits_that_wrote(theirs)
    return bool(commits) and all(facts.order.is_after(commit, writers) for commit in commits)


def kin_of(facts: Facts, stage: StageEvidence) -> Iterator[Kin]:
    """Stops: trying again in a sibling folder, or in the folder from which a failure was moved aside."""
    for neighbour in facts.evidence.custody.neighbours:
        if not _may_be_related(neighbour, stage):
            continue
        scripts = stage.locked.scripts(stage.stage)
        for touch in neighbour.ledger.touches:
            if touch.protocol not in neighbour.protocols:
                continue
            if scripts & touch.scripts or _is_displaced_failure(neighbour, touch, stage.stage):
                yield Kin(neighbour, touch)


def opened_kin(facts: Facts, judged: StageEvidence) -> Iterator[tuple[RelatedStage, Kin]]:
    """The stages of other studies that are related to a stage, or to one that it comes after."""
    for stage in (judged, *judged.earlier.values()):
        for kin in kin_of(facts, stage):
            if kin.touch.stage and kin.touch.locked:
                names = kin.touch.stage.ref._asdict()
                yield RelatedStage(study=kin.neighbour.folder, lock=kin.touch.locked.sha, **names), kin


def is_in_this_clone(facts: Facts, related: RelatedStage) -> bool:
    """Whether any study here has opened a stage that a gate names."""
    lock = kinds.LOCK.path(related.protocol)
    for neighbour in facts.evidence.custody.neighbours:
        if neighbour.store.holds(lock, related.lock) and (related.protocol, related.stage) in neighbour.ledger.opened:
            return True
    return False


def _may_be_related(neighbour: Neighbour, stage: StageEvidence) -> bool:
    """A quick look that spares loading the protocols of studies which share no file with this one."""
    if any(map(neighbour.left_its_place, neighbour.protocols)):
        return True
    if not stage.stage.maker.runs:
        return False
    has_rehearsed = bool(neighbour.store.all_paths(kinds.REHEARSAL))
    ours = set(stage.locked.lock.bindings.values())
    return has_rehearsed or any(
        ours.intersection(lock.bindings.values()) for _, lock in neighbour.store.ever(kinds.LOCK)
    )


def _is_displaced_failure(neighbour: Neighbour, touch: Touch, stage: Stage) -> bool:
    """Whether a stage that did not pass, and checked the same metrics, was put out of the way of this one.

    Imported stages run no file, and a script is soon changed by a comment. So here the metrics stand for the content.
    """
    if touch.stage is None or not neighbour.left_its_place(touch.protocol):
        return False
    if any(gate.verdict == "pass" for gate in neighbour.ledger.gates.get(touch.stage.ref, ())):
        return False
    was_here = any(tenancy.was_here for tenancy in neighbour.tenancies)
    same_metrics = needs_of(touch.stage.rules.outcome).keys() == needs_of(stage.rules.outcome).keys()
    return same_metrics and (was_here or touch.protocol == stage.ref.protocol)
