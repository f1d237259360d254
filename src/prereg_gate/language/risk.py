"""A nominal chance of a false claim, and how the chances of several claims combine.

A claim that needs all its parts is false if one is, and passes only if that one does, so it has the largest chance of
any part (Berger 1982, Technometrics 24). A claim that needs one part has their sum (Boole's inequality). A claim of at
least k of m is false if m - k + 1 parts are, and passes only if one of those does. None of this assumes independence.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .nodes import Axis


class Risk(NamedTuple):
    """The chance that one cell of a claim holds although it is false."""

    alpha: float
    largest: float
    """The chance of its largest single bound or test."""
    axes: frozenset[str]
    """The axes along which its cells rest on different bounds or tests."""
    parts: int = 1
    """How many chances were added up."""
    family: Hashable = None
    """Claims of one family were adjusted together, so that any number of them have the chance of one."""
    sweep: frozenset[str] = frozenset()
    """A claim of some one cell along all these axes has the chance of one, although a claim of more does not."""


def of_all(parts: Sequence[Risk | None]) -> Risk | None:
    """Returns the risk of a claim that needs every part. Parts that state no chance add none."""
    risks = [risk for risk in parts if risk]
    if len(risks) < 2:
        return risks[0] if risks else None
    families = {risk.family for risk in risks}
    return Risk(
        alpha=max(risk.alpha for risk in risks),
        largest=max(risk.largest for risk in risks),
        axes=frozenset().union(*(risk.axes for risk in risks)),
        parts=max(risk.parts for risk in risks),
        family=families.pop() if len(families) == 1 else None,
    )


def of_some(parts: Sequence[Risk | None], needed: int) -> Risk | None:
    """Returns the risk of a claim that needs so many of the parts. Parts that state no chance must not suffice."""
    risks = [risk for risk in parts if risk]
    summed = len(parts) - needed + 1
    if needed < 1 or summed < 1 or summed > len(risks):
        return None
    by_family: dict[Hashable, list[Risk | None]] = {}
    for position, risk in enumerate(risks):
        by_family.setdefault(position if risk.family is None else risk.family, []).append(risk)
    separate = [risk for risk in map(of_all, by_family.values()) if risk]
    if len(separate) == 1:
        return separate[0]
    worst = sorted(separate, key=lambda risk: -risk.alpha)[:summed]
    return Risk(
        alpha=sum(risk.alpha for risk in worst),
        largest=max(risk.largest for risk in risks),
        axes=frozenset().union(*(risk.axes for risk in risks)),
        parts=sum(sorted(risk.parts for risk in separate)[-summed:]),
    )


def of_cells(risk: Risk | None, axes: Sequence[Axis], needed: int | None) -> Risk | None:
    """Returns the risk of a claim that needs so many of the cells along some axes, or with None all of them."""
    cells = math.prod(map(len, axes))
    needed = cells if needed is None else needed
    if risk is None or not 1 <= needed <= cells:
        return None
    names = {axis.name for axis in axes}
    pooled = risk._replace(axes=risk.axes - names, sweep=frozenset())
    if needed == 1 and risk.sweep and risk.sweep <= names:
        return pooled
    distinct = math.prod(len(axis) for axis in axes if axis.name in risk.axes)
    summed = min(distinct, cells - needed + 1)
    return pooled._replace(alpha=risk.alpha * summed, parts=risk.parts * summed)
