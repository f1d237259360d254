"""Rules of form: each file is what its place says, and has a place in a frozen plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...errors import InvalidError, listed
from ...evidence import formats, kinds
from ...evidence.kinds import Place
from ...evidence.study import StudyEvidence
from ..facts import Facts
from ..findings import Accusation, Finding

_MOVE_IT = "If it was never committed, move it out of gates/."


def _accuse(code: str, paths: Sequence[str], message: str, mend: str = "") -> Accusation:
    """An accusation that touches whatever rests on these files, which are all of one place."""
    place = kinds.place_of(paths[0])
    return Accusation(code, place.protocol, place.supported_stages, paths, message, mend)


def files_can_be_read(facts: Facts) -> Iterator[Finding]:
    """Stops: damaging a file so that it is passed over. A file from a later release stops the verifier instead."""
    store = facts.evidence.store
    for place, paths in store.places.items():
        if place.kind is kinds.RECORD and _stage_is_known(facts.evidence, place):
            continue  # `runs_carry_their_stamp` answers for these
        for path in paths:
            if place.kind is None or _is_unplanned(facts.evidence, place):
                with suppress(InvalidError):
                    formats.refuse_newer(path, formats.parse(path, store.files[path]))
                continue
            try:
                store.decode(place.kind, path, store.files[path])
                if place.kind is kinds.LOCK:
                    store.open_lock(place.protocol)
            except InvalidError as error:
                yield _accuse("unreadable-evidence", [path], error.message)


def _stage_is_known(evidence: StudyEvidence, place: Place) -> bool:
    return (place.protocol, place.stage) in evidence.stages


def runs_carry_their_stamp(facts: Facts) -> Iterator[Finding]:
    """Stops: bringing in an opening or a good record from another lock, stage or run, or adding runs to the plan."""
    for ref, stage in facts.evidence.stages.items():
        opening = stage.opening
        if opening and (not stage.store.is_making(stage.locked.path, opening.lock) or opening.stage != ref.stage):
            yield _accuse("unstamped", [stage.opening_path], f"{stage.opening_path} was not made under this lock.")

        unstamped = stage.runs.unstamped
        if unstamped:
            message = f"{listed(unstamped, 3)}: not stamped with this stage's lock, opening, factors and seeds."
            yield _accuse("unstamped", unstamped, message, _MOVE_IT)

        of_another_origin = stage.paths(kinds.VALUES if stage.stage.runs else kinds.OPENING)
        surplus = [*of_another_origin, *stage.runs.surplus, *stage.analyses.surplus]
        if surplus:
            yield _accuse("surplus", surplus, f"{listed(surplus, 3)}: not part of the plan of {ref}.", _MOVE_IT)


def files_belong_to_a_plan(facts: Facts) -> Iterator[Finding]:
    """Stops: a verdict for a stage or a protocol that was never frozen."""
    for place, paths in facts.evidence.store.places.items():
        if place.kind is None or _is_unplanned(facts.evidence, place):
            message = f"{listed(paths, 3)}: not part of any frozen protocol."
            mend = "If it came from another branch, merge all of that. If it is a stray copy, move it out of gates/."
            yield Accusation("surplus", place.protocol, [], paths, message, mend)


def _is_unplanned(evidence: StudyEvidence, place: Place) -> bool:
    """Whether a file needs a lock that is not here, or names a stage that its lock lacks."""
    if kinds.LOCK.path(place.protocol) not in evidence.store.files:
        return place.kind is not None and place.kind.needs_lock
    locked = evidence.locked.get(place.protocol)
    return bool(locked and place.stage and place.stage not in locked.protocol.stages)
