"""Finds the independent samples behind a rule, so that a reader can see them side by side."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..language.nodes import Node, walk
from ..language.pairing import picks_along
from ..language.values import Value
from ..protocol.factors import Grid, label
from .member import Member
from .result import Group

MOST_UNITS = 1_000
"""With more, a gate does not list the unit means."""
MOST_GROUPS = 12


def has_one_cell_per_unit(node: Node, unit: str) -> bool:
    """Says whether a node has the unit's axis, and besides only those along which a unit has one cell."""
    others = node.axes_without(unit)
    return node.place_of(unit) is not None and all(len(axis) == 1 or axis.arrangement == "between" for axis in others)


def groups_behind(subject: Node, member: Member) -> list[Group]:
    """Returns the samples that `versus` compares, or the groups of `between` that are summarised; or none."""
    unit = member.context.unit
    groups: dict[str, Group] = {}
    for node in walk([subject], stop=lambda part: part.place_of(unit) is not None):
        has_versus = node.operation.is_inference and len(node.args) == 2
        is_summary = node.operation.on_same_scale or node.operation.is_inference
        if node.place_of(unit) is not None or not (has_versus or (is_summary and member.context.between)):
            continue
        for sample in node.args:
            if has_one_cell_per_unit(sample, unit) and sample.kind in ("number", "truth"):
                for group in _groups_of(sample, member, among=node.args):
                    groups.setdefault(group.label, group)
    return list(groups.values()) if 1 < len(groups) <= MOST_GROUPS else []


def _groups_of(sample: Node, member: Member, among: tuple[Node, ...]) -> Iterator[Group]:
    """Yields one group for each level of the `between` factors that a sample still has."""
    unit = member.context.unit
    own_picks = picks_along(sample, unit)
    shared = frozenset.intersection(*(picks_along(other, unit) for other in among))
    picks = {name: level for name, level in sorted(own_picks, key=str) if name in member.context.between}
    picks |= dict(sorted(own_picks - shared, key=str))
    between = Grid(tuple(axis for axis in sample.axes if axis.arrangement == "between"))
    if between.size > MOST_GROUPS:
        return
    others = [name for name in sample.names if name not in between.names]
    value = member.context.lined_up(sample, [*between.names, *others])
    by_group = value.map(lambda array: array[min(member.index, len(array) - 1)].reshape(between.size, -1))
    for index, levels in enumerate(between):
        yield _group(label(picks | levels) or sample.text, by_group, index)


def _group(name: str, by_group: Value, index: int) -> Group:
    numbers = by_group.data[index] if by_group.present is None else by_group.data[index][by_group.present[index]]
    with np.errstate(all="ignore"):
        mean = float(numbers.mean()) if len(numbers) else np.nan
    known = np.sort(numbers[~np.isnan(numbers)]).tolist() if len(numbers) <= MOST_UNITS else []
    return Group(label=name, n=len(numbers), mean=mean if np.isfinite(mean) else None, values=known)
