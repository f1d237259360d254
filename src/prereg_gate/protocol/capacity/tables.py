"""A compiled capacity table, the values that a gate holds of it, and what those disclose."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from ...base import Model
from ...errors import counted, listed
from ...language.nodes import Node
from ...language.pairing import Picks
from ..model import CapacitySpec

OWN_AXES = ("tier", "family", "channel")
"""The axes that capacity adds to a stage's."""

_Nested = Annotated[Any, Field(description="A value, or objects nested by level. null is unknown.")]


def axis_order(factors: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the order of axes in the results of a stage with capacity."""
    return ("tier", "family", *factors, "channel")


class Pooling(NamedTuple):
    """How the eligible paths of a family become a cell."""

    min_samples: int
    quantile: float | None
    """None for their mean."""


class CapacityTables(Model):
    """A stage's stress capacity, as it came out."""

    stress: str
    families: dict[str, list[str]]
    path_factors: list[str]
    support: _Nested = Field(description="Whether each path is eligible, nested by tier and then by `path_factors`.")
    values: dict[str, _Nested] = Field(description="Each `capacity.*` value.")
    causes: dict[str, dict[str, str]] = Field({}, description="By tier and family, why a value is N/A, if any is.")


class CapacityDisclosure(NamedTuple):
    """Something that a reader of the tables must be told."""

    code: str
    message: str
    excuse: str | None = None
    """If it makes a stage that does not pass inconclusive, why."""
    only_reported: bool = False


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
        values = {name: observed(node) for name, node in self.nodes.items()}
        return CapacityTables(
            stress=self.spec.stress,
            families=self.families,
            path_factors=list(self.support.names[1:]),
            support=observed(self.support),
            values=values,
            causes=self._causes(values),
        )

    def _causes(self, values: dict[str, Any]) -> dict[str, dict[str, str]]:
        causes: dict[str, dict[str, str]] = {}
        for tier, families in values["paths"].items():
            for family in families:
                cause = _cause(self.spec, {name: by_tier[tier][family] for name, by_tier in values.items()})
                if cause:
                    causes.setdefault(tier, {})[family] = cause
        return causes

    def curves_behind(self, rules: Iterable[Node]) -> list[tuple[str, str]]:
        """Returns each tier and family whose estimates some rules use. Counts of paths are no estimates."""
        curves: dict[tuple[str, str], None] = {}
        stack: list[tuple[Node, Picks]] = [(rule, frozenset()) for rule in rules]
        visited = set()
        while stack:
            node, picks_above = stack.pop()
            picks = frozenset((name, level) for name, level in picks_above if name in node.names)
            if (node, picks) in visited:
                continue
            visited.add((node, picks))
            if isinstance(node.detail, Pooling):
                picked = dict(picks)
                tiers = [picked["tier"]] if "tier" in picked else node.axis("tier").levels
                families = [picked["family"]] if "family" in picked else node.axis("family").levels
                curves.update(dict.fromkeys(product(map(str, tiers), map(str, families))))
                continue
            if node.pick:
                picks |= {(node.pick.axis, node.pick.level)}
            # Capacity's own operations mix stress levels and channels, and never tiers or families.
            if node.operation.mixes_cells and node.detail is not self.spec:
                picks = frozenset()
            stack.extend((arg, picks) for arg in node.args)
        return list(curves)

    def why_unknown(self, rule: Node, tables: CapacityTables) -> str:
        """Returns the causes of each N/A that a rule may rest on, or nothing if it uses no estimate."""
        curves = self.curves_behind([rule])
        causes = []
        for tier, family in curves:
            if family in tables.causes.get(tier, {}):
                causes.append(f"in {family} ({tier}), {tables.causes[tier][family]}")
        if curves and not causes:
            return "a curve that never falls has no first cliff, and a single channel has no other"
        return "; ".join(causes[:3])

    def disclosures(self, tables: CapacityTables, needed: Iterable[Node]) -> Iterator[CapacityDisclosure]:
        """Yields what could make the estimates mislead. `needed` are the rules that a pass needs."""
        thinned = _thinned_families(tables)
        # Stops a system that breaks under stress from looking good on the paths that survived.
        if thinned:
            yield CapacityDisclosure(
                "paths-dropped",
                "Paths that break under stress drop out and flatter the rest. "
                f"Eligible: {listed(thinned.values(), 12)}.",
                only_reported=thinned.keys().isdisjoint(self.curves_behind(needed)),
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


def _cause(spec: CapacitySpec, values: dict[str, Any]) -> str:
    """Returns why some estimate of one tier and family is N/A, or nothing."""
    paths = int(values["paths"] or 0)
    if paths < spec.min_samples:
        return f"it has {counted(paths, 'eligible path')}, and `min_samples` is {spec.min_samples}"
    for level in sorted(values["value"], key=float):
        for channel, cell in values["value"][level].items():
            if cell is None:
                return f"`{channel}` is unknown on an eligible path at `{spec.stress}` {level}"
    for channel, threshold in values["threshold"].items():
        if threshold is None:
            return f"the threshold of `{channel}` is unknown"
    if values["boundary"] is None:
        return "the clean level already fails, so there is no boundary"
    if values["hard_boundary"] is None:
        return "the clean level already fails the hard margin, so there is no hard boundary"
    return ""


def _cells(tables: CapacityTables, name: str) -> Iterator[tuple[str, str, Any]]:
    """Yields each tier and family, with its part of one `capacity.*` value."""
    for tier, families in tables.values[name].items():
        for family, value in families.items():
            yield tier, family, value


def _thinned_families(tables: CapacityTables) -> dict[tuple[str, str], str]:
    """Describes each tier and family that lost paths."""
    thinned = {}
    for tier, family, eligible in _cells(tables, "paths"):
        planned = tables.values["candidates"][tier][family]
        if eligible < planned:
            thinned[tier, family] = f"{family} {eligible:.0f}/{planned:.0f} ({tier})"
    return thinned


def _degenerate_thresholds(tables: CapacityTables, relative: tuple[str, ...]) -> list[str]:
    """Returns the thresholds that are negative, or that came to 0 by way of `clean`. A written 0 is meant."""
    degenerate = []
    for _, family, thresholds in _cells(tables, "threshold"):
        for channel, threshold in thresholds.items():
            if threshold is not None and (threshold < 0 or (threshold == 0 and channel in relative)):
                degenerate.append(f"{channel} in {family}")
    return list(dict.fromkeys(degenerate))
