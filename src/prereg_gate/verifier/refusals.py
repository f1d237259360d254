"""Turns findings into a command's refusal. No rule lives here."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..errors import NotNowError, ViolationError, counted
from ..evidence.models import Violation
from .findings import Obstacle, successor_remedy
from .state import State


def refuse_violations(violations: Sequence[Violation]) -> None:
    """Raises for the first violation, if there is one."""
    if not violations:
        return
    first = violations[0]
    remedy = first.remedy
    if len(violations) > 1:
        remedy += f" `gate audit` lists {counted(len(violations) - 1, 'more violation')}."
    details = [violation.model_dump() for violation in violations]
    raise ViolationError(first.code, first.message, remedy, violations=details)


def refuse_obstacles(obstacles: Sequence[Obstacle]) -> None:
    """Raises for the first obstacle, if there is one."""
    if obstacles:
        first = obstacles[0]
        error = NotNowError if first.is_lack_of_this_clone else ViolationError
        raise error(first.code, first.message, first.remedy)


def refuse_added_violations(before: State, after: State, awaited: Collection[str] = ()) -> None:
    """Raises if new evidence would add a violation. Nothing is written yet, so there is nothing to own up to.

    `awaited` are the codes that the caller reports as mere waiting, since a later pass would clear them.
    """
    known = {accusation.id for accusation in before.accusations}
    for accusation in after.accusations:
        if accusation.id not in known and accusation.code not in awaited:
            remedy = accusation.mend or successor_remedy(accusation.protocol)
            raise ViolationError(accusation.code, accusation.message, remedy)
