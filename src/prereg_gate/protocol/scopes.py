"""Says what each name in a stage's rules stands for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..language import operators
from ..language.details import Given
from ..language.nodes import Node
from ..language.revisions import Revision
from ..language.scope import Scope
from .capacity.tables import axis_order
from .columns import fold_column_name
from .factors import Grid
from .model import ProtocolSpec, StageSpec
from .stage import Ref, Stage


def _earlier_values(earlier: Mapping[Ref, Stage]) -> dict[str, Node]:
    """Returns the nodes of what earlier stages report or select. Of two with one name, the nearer stage's counts."""
    nodes: dict[str, Node] = {}
    for ref, stage in earlier.items():
        for key, rule in stage.rules.reported.items():
            name = f"{ref.stage}.{key}"
            kind = "number" if rule.node.kind == "cell" else rule.node.kind
            axes = tuple(replace(axis, foreign=True) for axis in rule.node.axes)
            nodes.setdefault(name, Node(operators.GIVEN, kind, axes, detail=Given(name, stage=ref, reported=key)))
        for axis in stage.design.candidates.axes:
            detail = Given(axis.name, axis.levels, stage=ref)
            nodes.setdefault(axis.name, Node(operators.GIVEN, axis.kind, detail=detail))
    return nodes


def _factor_names(grid: Grid, unit: str) -> dict[str, Node]:
    """Returns the node of each factor's name. The levels of a nested factor go by unit."""
    nodes = {}
    for axis in grid.axes:
        if axis.arrangement == "nested":
            axes = [other for other in grid.axes if other.name in (unit, axis.name) or other.arrangement == "between"]
            nodes[axis.name] = operators.nested_factor(axis.name, tuple(axes))
        elif not axis.is_open:
            nodes[axis.name] = operators.factor(axis)
    return nodes


def _refused_names(grid: Grid, earlier: Mapping[Ref, Stage]) -> dict[str, tuple[str, str]]:
    """Returns the names that rest on levels which are not known at the freeze, each with a message and a remedy."""
    refused: dict[str, tuple[str, str]] = {}
    for ref, stage in reversed(list(earlier.items())):
        for key, rule in stage.rules.reported.items():
            name = f"{ref.stage}.{key}"
            refused.pop(name, None)
            if any(axis.is_open for axis in rule.node.axes):
                message = f"`{name}` has a value for each of the levels that only its records gave."
                refused[name] = (message, f"Report a summary of it in {ref}.")
    for axis in grid.axes:
        if axis.arrangement == "counted":
            message = f"The ids of `{axis.name}` are kept only as hashes, so no rule can look at them."
            refused[axis.name] = (message, "Leave rows out with `where`, or units with `exclude` on a metric.")
    return refused


def scope_of(
    protocol: ProtocolSpec,
    spec: StageSpec,
    grid: Grid,
    earlier: Mapping[Ref, Stage],
    rehearsal: bool,
    revision: Revision,
) -> Scope:
    """Returns all that the compiler needs to know of a stage."""
    prefixes = {ref.stage for ref in earlier}
    order = grid.names
    if spec.capacity:
        prefixes.add("capacity")
        order = axis_order(grid.names)
    reads = spec.analysis.reads if spec.analysis else []
    return Scope(
        axes=grid.axes,
        unit=spec.unit,
        replicates=tuple(spec.replicates),
        confidence=spec.confidence,
        parameters=protocol.parameters | spec.parameters,
        derived=protocol.derived | spec.derived,
        names=_earlier_values(earlier) | _factor_names(grid, spec.unit),
        refused=_refused_names(grid, earlier),
        analysed=tuple(operators.handed_over(name, grid.axes) for name in reads),
        column_of=lambda name: fold_column_name(spec.columns.get(name, name)),
        prefixes=prefixes,
        revision=revision,
        rehearsal=rehearsal,
        order=order,
    )
