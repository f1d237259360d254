"""Checks the constants of a rule: that each is a usable value, and that a level exists."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ..errors import listed, suggestion
from .nodes import Level, Node, RuleError, as_kind
from .operators import constant


def literal(value: object, text: str) -> Node:
    """Returns the node of a literal or a parameter's value."""
    if not isinstance(value, bool | int | float | str):
        raise RuleError(f"`{text}` is not a number, a text, true or false.", "Use one of those.")
    if not isinstance(value, str) and not abs(value) <= sys.float_info.max:
        raise RuleError(f"`{text[:40]}` is not a finite number.", "Use a smaller one.")
    return constant(value)


def position_of(level: Node, factor: str, levels: Sequence[Level]) -> int:
    """Returns where a constant is among a factor's levels."""
    value = level.constant
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # A range would be searched one by one for anything but a whole number.
    can_be_level = isinstance(value, int) or not isinstance(levels, range)
    if not (can_be_level and value in levels):
        near = suggestion(str(value), map(str, levels[:1000]))
        raise RuleError(f"{level.text} is not a level of `{factor}`.", f"{near}It has {listed(map(repr, levels))}.")
    return levels.index(value)


def comparable(sides: list[Node]) -> list[Node]:
    """Returns the sides of `==`, `!=` or `in`, with the kinds that they must have to be compared."""
    constants = [side for side in sides if side.constant is not None]
    for side in sides:
        if side.levels is not None:
            # Stops the slip of a misspelt level, by which `arm != "our"` would always be true.
            for level in constants:
                position_of(level, side.text, side.levels)
    kinds = {side.kind for side in sides}
    if "text" in kinds:
        has_factor = any(side.levels is not None for side in sides)  # whose levels may be of both kinds
        if kinds & {"number", "truth"} and not has_factor:
            raise RuleError("This compares text with a number.", "Remove the quotes, or add them.")
        return sides
    if kinds == {"cell"}:
        return sides
    return [as_kind(side, "number") for side in sides]
