"""Factors whose levels a witness draws after the freeze.

Until the draw, such a factor has *stand-ins*: as many levels as will be drawn, so that the rules compile and `power`
can simulate. They lie outside the pool, so a rule that names a level of the pool is refused in the draft, and cannot
break the frozen protocol once other levels are drawn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..language.nodes import Level, RuleError
from .factors import MAX_RECORDS, Finder, expand, has_only_numbers, range_of
from .model import DrawSpec

DEFAULT_POOL = range(1_000_000)


class Draw(NamedTuple):
    """How many levels of a factor are drawn, and from which."""

    factor: str
    size: int
    pool: Sequence[Level]

    @property
    def stand_ins(self) -> Sequence[Level]:
        """The levels that the factor has until the draw."""
        if not has_only_numbers(self.pool):
            return tuple(f"to be drawn ({number})" for number in range(1, self.size + 1))
        highest = self.pool[-1] if isinstance(self.pool, range) else max(self.pool)
        first = int(highest) + 1
        return range(first, first + self.size)

    def admits(self, levels: Sequence[Level]) -> bool:
        """Whether these levels could have been drawn: as many as planned, each once, and spelt as in the pool."""
        if len(levels) != self.size or len(set(levels)) != self.size:
            return False
        find = Finder(self.pool)
        return all(find(level) >= 0 and repr(self.pool[find(level)]) == repr(level) for level in levels)


def compile_draw(factor: str, spec: DrawSpec, read: Callable[[str], str]) -> Draw:
    """Returns the draw that a factor's table asks for. `read` gives a file's text."""
    if spec.pool is None:
        pool: Sequence[Level] = DEFAULT_POOL
    elif isinstance(spec.pool, str):
        pool = range_of(spec.pool)
        if pool.stop - pool.start > MAX_RECORDS:
            raise RuleError("The pool is over the limit of 10 million levels.", "Narrow `from`, or leave it out.")
    else:
        pool = expand(spec.pool, read)
    if spec.draw > len(pool):
        raise RuleError(f"{spec.draw:,} levels cannot be drawn from {len(pool):,}.", "Draw fewer, or widen `from`.")
    return Draw(factor, spec.draw, pool)
