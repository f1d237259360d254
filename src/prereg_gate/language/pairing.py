"""What the compiler can tell of whether the cells of two values belong together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from .nodes import Level, Node, RuleError, walk

Picks = frozenset[tuple[str, Level]]
"""Factors, each with one level."""


def picks_along(node: Node, name: str) -> Picks:
    """Returns the levels that are picked under a node, in the parts that still have the named axis."""
    picks = set()
    visited = set()
    stack = [node]
    while stack:
        part = stack.pop()
        if part in visited or part.place_of(name) is None:
            continue
        visited.add(part)
        if part.pick:
            picks.add((part.pick.axis, part.pick.level))
        stack.extend(part.args[:1] if part.operation.selects else part.args)
    return frozenset(picks)


def groups_of(node: Node, unit: str, factor: str) -> set[Level]:
    """Returns the levels of a `between` factor that a value's units are at. It is empty if the value does not say."""
    if node.place_of(unit) is None:
        return set()
    if factor in node.names:
        return set(node.axis(factor).levels)
    return {level for name, level in picks_along(node, unit) if name == factor}


def refuse_pairs_across_groups(nodes: Sequence[Node], unit: str, factor: str) -> None:
    """Refuses values that would be lined up by unit, although their units are at other levels of a `between` factor."""
    by_unit = [node for node in nodes if node.place_of(unit)]
    groups = {frozenset(groups_of(node, unit, factor)) for node in by_unit} - {frozenset()}
    # Stops pairing one person with another.
    if len(groups) > 1:
        raise RuleError(
            f"Each {unit} is at one level of `{factor}`, so values at different levels of it cannot be paired.",
            "Compare groups with `versus=`, as in `lower(a, versus=b)`, or summarise each before you subtract.",
        )
    # Stops each unit from counting once in every group.
    if by_unit and any(factor in node.names for node in nodes) and not any(factor in node.names for node in by_unit):
        raise RuleError(
            f"This would repeat each {unit} at every level of `{factor}`.",
            f"Pick the same level of `{factor}` on both sides, or on neither.",
        )


def paired_sides(node: Node, name: str) -> list[Node]:
    """Returns the arguments of a node that come from different arms, and whose cells it pairs by the named axis."""
    if node.operation.selects or node.operation.is_inference:
        return []
    sides = [arg for arg in node.args if arg.has_metric and arg.place_of(name)]
    return sides if len(sides) > 1 and len({picks_along(side, name) for side in sides}) > 1 else []


def pairings(roots: Iterable[Node], name: str, arms: Sequence[str]) -> Iterator[Node]:
    """Yields the parts of some rules that take a level of the named axis to be the same thing in different arms."""
    for node in walk(roots):
        if not node.args or node.operation.selects:
            continue
        pools_arms = node.place_of(name) and any(axis.name in arms and len(axis) > 1 for axis in node.dropped_axes)
        picks = [{pick for pick in picks_along(side, name) if pick[0] in arms} for side in paired_sides(node, name)]
        if pools_arms or any(other != picks[0] for other in picks):
            yield node
