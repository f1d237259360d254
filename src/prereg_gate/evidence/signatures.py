"""A study's statements, sorted into those whose signature holds and the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ..protocol.keys import PublicKey
from ..protocol.stage import Protocol, Ref
from .formats import UnreadableEvidenceError
from .models import Envelope

if TYPE_CHECKING:
    from .statements import Signed, SignedDraw


class Statements:
    """Checks each signature once."""

    def __init__(self, here: Mapping[str, Envelope], ever: Iterable[tuple[str, Envelope]]) -> None:
        """`here` has the envelopes of this branch by their paths, and `ever` those of any branch."""
        self.here: list[Signed] = []
        self.forged: dict[str, str] = {}
        """Why an envelope of this branch does not count, by its path."""
        self._draws: dict[Ref, list[SignedDraw]] = defaultdict(list)
        for path, envelope in ever:
            self._add(path, envelope, is_here=here.get(path) is envelope)

    def _add(self, path: str, envelope: Envelope, is_here: bool) -> None:
        from .statements import SignedDraw, unseal  # late, because most studies have no witness

        try:
            statement = unseal(path, envelope)
        except UnreadableEvidenceError as error:
            if is_here:
                self.forged[path] = error.message
            return
        if is_here:
            self.here.append(statement)
        for drawn in statement.predicate.draws:
            self._draws[drawn.ref].append(SignedDraw(statement, drawn))

    def by(self, key: PublicKey) -> list[Signed]:
        """The statements of this branch that one key signed."""
        return [statement for statement in self.here if statement.key == key]

    def draws_of(self, ref: Ref) -> list[SignedDraw]:
        """Every draw for a stage, by any key and on any branch. Those of this branch come first."""
        return self._draws.get(ref, [])

    def valid_draws(self, protocol: Protocol, lock: str) -> dict[str, SignedDraw]:
        """For each stage that has one, the draw that the protocol's witness made for the lock with this hash."""
        draws: dict[str, SignedDraw] = {}
        for name, stage in protocol.stages.items():
            if not stage.asks_for_a_draw:
                continue
            for draw in self.draws_of(stage.ref):
                levels = draw.drawn.levels
                is_own = draw.statement.key == protocol.witness and draw.drawn.lock == lock
                has_each_factor = levels.keys() == {plan.factor for plan in stage.design.draws}
                if is_own and has_each_factor and all(plan.admits(levels[plan.factor]) for plan in stage.design.draws):
                    draws.setdefault(name, draw)
        return draws
