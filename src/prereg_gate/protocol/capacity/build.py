"""Compiles a stage's `capacity` table to nodes of the check language.

A *path* is one combination of all factors but the stress. A *cell* is a mean or a quantile of the paths that are
eligible in one tier and belong to one family. The other paths are masked, as those of an excluded unit are.
"""

from __future__ import annotations

from dataclasses import replace

from ...errors import listed
from ...language import operators
from ...language.compiler import compile_rule
from ...language.functions import FUNCTIONS
from ...language.nodes import Axis, Node, RuleError, as_kind
from ...language.operation import Operation
from ...language.scope import Scope
from ..factors import MAX_RECORDS, Finder, expand
from ..faults import Faults
from ..model import CapacitySpec
from . import operations
from .tables import OWN_AXES, Capacity, Pooling

Families = dict[str, set[int]]
"""The positions of each family's units."""


def compile_capacity(spec: CapacitySpec, scope: Scope, faults: Faults) -> Capacity | None:
    """Returns the compiled table, or None if it has added faults."""
    faults_before = len(faults)
    unit = next(axis for axis in scope.axes if axis.name == scope.unit)
    with faults.at("stress"):
        stress = _stress_axis(spec, scope)
    with faults.at("families"):
        families = _families(spec, unit, scope.rehearsal)
    if "weakest" in spec.model_fields_set and spec.weakest > len(spec.channels):
        faults.add("weakest", "There are fewer channels than this.", f"Make it at most {len(spec.channels)}.")
    if len(faults) > faults_before:
        return None

    builder = _Builder(spec, scope, stress, unit, families)
    support = builder.support(faults)
    eligible = builder.all_of(support, builder.in_family)
    values: dict[str, Node] = {}
    thresholds: dict[str, Node] = {}
    value_cells: dict[str, Node] = {}
    for name, channel in spec.channels.items():
        with faults.at(f"channels.{name}.value", channel.value):
            values[name] = builder.value(channel.value)
            value_cells[name] = builder.cell(values[name], eligible, stress, quantile=channel.quantile)
            with faults.at(f"channels.{name}.threshold", str(channel.threshold)):
                thresholds[name] = builder.threshold(str(channel.threshold), value_cells[name])
    if len(faults) > faults_before:
        return None

    threshold_cells = [builder.cell(threshold, eligible) for threshold in thresholds.values()]
    return Capacity(
        spec=spec,
        nodes=builder.estimates(list(value_cells.values()), threshold_cells) | builder.counts(eligible),
        support=support,
        families={name: [str(unit.levels[at]) for at in sorted(members)] for name, members in families.items()},
        values=values,
        thresholds=thresholds,
        relative=tuple(name for name in spec.channels if value_cells[name] in thresholds[name].parts),
    )


def _stress_axis(spec: CapacitySpec, scope: Scope) -> Axis:
    axes = {axis.name: axis for axis in scope.axes}
    stress = axes.get(spec.stress)
    if stress is None or stress.name == scope.unit or stress.kind == "text":
        raise RuleError(f"`{spec.stress}` is not a factor with numbers as levels.", "Name one that is not the unit.")
    if any(name in axes for name in OWN_AXES):
        raise RuleError(f"A stage with capacity has the axes {listed(OWN_AXES)} already.", "Rename the factor.")
    return stress


def _families(spec: CapacitySpec, unit: Axis, rehearsal: bool) -> Families:
    if len(spec.families) * len(unit) > MAX_RECORDS:
        raise RuleError("Families times units is over the limit of 10 million.", "Use fewer families.")
    if not spec.families:
        return {"all": set(range(len(unit)))}
    find = Finder(unit.levels)
    families: Families = {}
    for name, written in spec.families.items():
        levels = expand(written, str)
        if rehearsal:
            # Development levels belong to no family, so they stand in for each.
            families[name] = set(map(find, levels)) - {-1} or set(range(len(unit)))
            continue
        levels = levels[: len(unit) + 1]  # one more than the unit has is enough to show a stranger
        strangers = [level for level in levels if find(level) < 0]
        if strangers:
            message = f"`{name}` has {listed(strangers)}, which `{unit.name}` does not."
            raise RuleError(message, "List levels of the unit.")
        families[name] = set(map(find, levels))
    # Stops a unit from being left out of every estimate in silence.
    covered = set().union(*families.values())
    if len(covered) < len(unit) and not rehearsal:
        left_out = [level for position, level in enumerate(unit.levels) if position not in covered]
        raise RuleError(f"No family has {unit.name} {listed(left_out)}.", "Put every level of the unit in a family.")
    return families


def _everywhere(axis: Axis) -> Node:
    """Returns true at each level. Joined to a truth value by `and`, it gives that value the axis."""
    return operators.planned_truths((axis,), [True] * len(axis))


class _Builder:
    """Makes the nodes of one table."""

    def __init__(self, spec: CapacitySpec, scope: Scope, stress: Axis, unit: Axis, families: Families) -> None:
        self.spec = spec
        self.scope = scope
        self.stress = stress
        self.unit = unit
        self.tier = Axis("tier", tuple(spec.tiers) or ("all",))
        self.family = Axis("family", tuple(families))
        self.cell_axes = (self.tier, self.family)
        self.path_axes = tuple(axis for axis in scope.axes if axis is not stress)
        self.all_paths = [Node(operations.RECORDED, "truth", self.path_axes)]
        """True on each path that has its records. Joined to a truth value by `and`, it gives that value the axes."""
        belongs: list[bool] = []
        for members in families.values():
            belongs.extend(position in members for position in range(len(unit)))
        self.in_family = operators.planned_truths((self.family, unit), belongs)

    def all_of(self, *truths: Node) -> Node:
        return Node(operators.AND, "truth", self.scope.joined(truths), truths)

    def _within(self, node: Node, axes: tuple[Axis, ...]) -> Node:
        """Returns `node` lined up with these axes. It may have no others."""
        node = self.scope.fitted(node, axes)
        for axis in node.axes:
            if axis not in axes:
                raise RuleError(
                    f"The axis `{axis.name}` cannot be lined up here.",
                    "Pick one level, summarise it, or use the same levels.",
                )
        return node

    def support(self, faults: Faults) -> Node:
        """Returns whether each path is eligible, by tier. With no tiers, all are."""
        tiers = []
        for name, rule in self.spec.tiers.items():
            with faults.at(f"tiers.{name}", rule):
                tiers.append(self._at_every_stress(rule))
        by_tier = tuple(tiers) or (self.all_of(*self.all_paths),)
        return Node(operations.BY_TIER, "truth", (self.tier, *self.path_axes), by_tier)

    def _at_every_stress(self, rule: str) -> Node:
        """Returns whether a path meets the rule at every stress level. Unknown counts as no."""
        holds = self._within(as_kind(compile_rule(rule, self.scope), "truth"), self.scope.axes)
        always = Node(FUNCTIONS["every"], "truth", holds.axes_without(self.stress.name), (holds,))
        is_known = Node(FUNCTIONS["finite"], "truth", always.axes, (always,))
        return self.all_of(is_known, always, *self.all_paths)

    def cell(self, node: Node, eligible: Node, *more_axes: Axis, quantile: float | None = None) -> Node:
        """Returns the mean of `node`, or a quantile, over the eligible paths of each tier and family."""
        axes = (*self.cell_axes, *more_axes)
        on_eligible_paths = Node(operators.MASK, "number", (*axes, *self.path_axes), (node, eligible))
        return Node(operations.CELL, "number", axes, (on_eligible_paths,), Pooling(self.spec.min_samples, quantile))

    def value(self, rule: str) -> Node:
        """Compiles a channel's `value`."""
        node = self._within(as_kind(compile_rule(rule, self.scope), "number"), self.scope.axes)
        if self.stress not in node.axes:
            raise RuleError("A channel needs a value at each stress level.", "Name a metric.")
        return node

    def threshold(self, rule: str, cells: Node) -> Node:
        """Compiles a channel's `threshold`, in which `clean` is its cell at the lowest stress."""
        names = {axis.name: operators.factor(axis) for axis in self.cell_axes}
        names["clean"] = operators.picked(cells, self.stress.name, self.stress.levels.index(min(self.stress.levels)))
        scope = replace(self.scope, names=self.scope.names | names, expansions={})
        return self._within(as_kind(compile_rule(rule, scope), "number"), (*self.cell_axes, *self.path_axes))

    def estimates(self, value_cells: list[Node], threshold_cells: list[Node]) -> dict[str, Node]:
        """Returns what follows from the cells, by the name after `capacity.`."""
        channel = Axis("channel", tuple(self.spec.channels))
        by_stress = (*self.cell_axes, self.stress)
        by_channel = (*self.cell_axes, channel)

        def node(operation: Operation, axes: tuple[Axis, ...], args: list[Node], label: str) -> Node:
            return Node(operation, "number", axes, tuple(args), self.spec, label=label)

        value = node(operations.BY_CHANNEL, (*by_stress, channel), value_cells, "the channel's value")
        threshold = node(operations.BY_CHANNEL, by_channel, threshold_cells, "the channel's threshold")
        ratio = node(operations.RATIO, value.axes, [value, threshold], "the clipped channel ratio")
        of_ratios = {
            "soft": (operations.SOFT_MARGIN, by_stress, "the soft margin"),
            "hard": (operations.HARD_MARGIN, by_stress, "the hard margin"),
            "bottleneck": (operations.BOTTLENECK, by_stress, "the weakest channel"),
            "second_bottleneck": (operations.SECOND_BOTTLENECK, by_stress, "the second weakest channel"),
            "boundary": (operations.BOUNDARY, self.cell_axes, "the capacity boundary"),
            "hard_boundary": (operations.HARD_BOUNDARY, self.cell_axes, "the hard capacity boundary"),
            "first_cliff": (operations.FIRST_CLIFF, self.cell_axes, "the stress level of the first cliff"),
            "audc": (operations.AREA, self.cell_axes, "the normalised area under the degradation curve"),
            "boundary_without": (
                operations.BOUNDARY_WITHOUT,
                by_channel,
                "the capacity boundary with one channel left out",
            ),
        }
        nodes = {"value": value, "threshold": threshold, "ratio": ratio}
        for name, (operation, axes, label) in of_ratios.items():
            nodes[name] = node(operation, axes, [ratio], label)
        for name in ("bottleneck", "second_bottleneck"):
            nodes[name] = replace(nodes[name], kind="text")
        return nodes

    def counts(self, eligible: Node) -> dict[str, Node]:
        """Returns how much stands behind each cell, by the name after `capacity.`."""

        def count(truths: Node, label: str) -> Node:
            return Node(FUNCTIONS["count"], "number", self.cell_axes, (truths,), label=label)

        in_family = self.all_of(_everywhere(self.tier), self.in_family, *self.all_paths)
        has_eligible_path = Node(FUNCTIONS["any"], "truth", (*self.cell_axes, self.unit), (eligible,))
        return {
            "paths": count(eligible, "the number of eligible paths"),
            "candidates": count(in_family, "the number of paths"),
            "units": count(has_eligible_path, "the number of units with an eligible path"),
        }
