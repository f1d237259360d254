"""A compiled capacity table, the values that a gate holds of it, and what those disclose."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from ...base import Model
from ...errors import listed
from ...language.nodes import Node
from ..model import CapacitySpec

OWN_AXES = ("tier", "family", "channel")
"""The axes that capacity adds to a stage's."""

_Nested = Annotated[Any, Field(description="A value, or objects nested by level. null is unknown.")]


def axis_order(factors: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the order of axes in the results of a stage with capacity."""
    return ("tier", "family", *factors, "channel")


class CapacityTables(Model):
    """A stage's stress capacity, as it came out."""

    stress: str
    families: dict[str, list[str]]
    path_factors: list[str]
    support: _Nested = Field(description="Whether each path is eligible, nested by tier and then by `path_factors`.")
    values: dict[str, _Nested] = Field(description="Each `capacity.*` value.")


class CapacityDisclosure(NamedTuple):
    """Something that a reader of the tables must be told."""

    code: str
    message: str
    excuse: str | None = None
    """If it makes a stage that does not pass inconclusive, why."""


class Capacity(NamedTuple):
    """A stage's `capacity` table, compiled."""

    spec: CapacitySpec
    nodes: dict[str, Node]
    """By the name after `capacity.`."""
    support: Node
    """Whether each path is eligible, by tier."""
    families: dict[str, list[str]]
    values: dict[str, Node]
    """Each channel's `value` as it was written, before the mean over paths."""
    thresholds: dict[str, Node]
    """The same of its `threshold`."""
    relative: tuple[str, ...]
    """The channels whose threshold uses `clean`."""

    def tables(self, observed: Callable[[Node], Any]) -> CapacityTables:
        """Returns the tables, given a function that evaluates a node to objects nested by level."""
        return CapacityTables(
            stress=self.spec.stress,
            families=self.families,
            path_factors=list(self.support.names[1:]),
            support=observed(self.support),
            values={name: observed(node) for name, node in self.nodes.items()},
        )

    def disclosures(self, tables: CapacityTables) -> Iterator[CapacityDisclosure]:
        """Yields what could make the estimates mislead."""
        thinned = _thinned_families(tables)
        # Stops a system that breaks under stress from looking good on the paths that survived.
        if thinned:
            yield CapacityDisclosure(
                "paths-dropped",
                f"Paths that break under stress drop out and flatter the rest. Eligible: {listed(thinned, 12)}.",
            )
        degenerate = _degenerate_thresholds(tables, self.relative)
        # Stops a failure that says nothing of the system: against a threshold of 0, the least burden is a cliff.
        if degenerate:
            yield CapacityDisclosure(
                "degenerate-threshold",
                f"A ratio needs a threshold above 0, and these are not: {listed(degenerate)}. "
                "Measure a noise floor in an earlier stage, or shift a channel whose values are negative.",
                excuse="A threshold came out 0 or less, so the result shows the calibration, not the system.",
            )


def _cells(tables: CapacityTables, name: str) -> Iterator[tuple[str, str, Any]]:
    """Yields each tier and family, with its part of one `capacity.*` value."""
    for tier, families in tables.values[name].items():
        for family, value in families.items():
            yield tier, family, value


def _thinned_families(tables: CapacityTables) -> list[str]:
    thinned = []
    for tier, family, eligible in _cells(tables, "paths"):
        planned = tables.values["candidates"][tier][family]
        if eligible < planned:
            thinned.append(f"{family} {eligible:.0f}/{planned:.0f} ({tier})")
    return thinned


def _degenerate_thresholds(tables: CapacityTables, relative: tuple[str, ...]) -> list[str]:
    """Returns the thresholds that are negative, or that came to 0 by way of `clean`. A written 0 is meant."""
    degenerate = []
    for _, family, thresholds in _cells(tables, "threshold"):
        for channel, threshold in thresholds.items():
            if threshold is not None and (threshold < 0 or (threshold == 0 and channel in relative)):
                degenerate.append(f"{channel} in {family}")
    return list(dict.fromkeys(degenerate))
