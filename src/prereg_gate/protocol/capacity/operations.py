"""Capacity's rows in the table of operations. No rule calls them: `build` puts them behind the `capacity.*` names.

The axes of a node here are tier, family, stress and channel, in that order, as far as it has them. The detail of a cell
is its `Pooling`, and that of any other node the stage's `capacity` table.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...language.context import EvalContext
from ...language.lookups import stack
from ...language.nodes import Node
from ...language.operation import Operation
from ...language.ranges import Range
from ...language.samples import cell_by_cell, summary
from ...language.values import Value
from ...stats import location
from ...stats.ties import Floats
from ..model import CapacitySpec
from . import estimator
from .tables import Pooling


def _cell(pooling: Pooling, paths: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Returns the mean or a quantile of a family's eligible paths, which is unknown where they are too few."""
    if pooling.quantile is None:
        cell, cell_scale = location.mean(paths, scale)
    else:
        cell, cell_scale = location.quantile(paths, scale, pooling.quantile)
    if paths.shape[-1] < pooling.min_samples:
        return np.full_like(cell, np.nan), cell_scale
    return cell, cell_scale


def _recorded(node: Node, context: EvalContext) -> Value:
    """Returns true on each path. One that lacks a record, or whose unit is excluded, is absent."""
    units = context.simulated_units
    shape = [units if units and axis.name == context.unit else len(axis) for axis in node.axes]
    return context.on_present_records(Value.exact(np.ones((1, *shape))), node)


def _ratio(spec: CapacitySpec, value: Value, threshold: Value) -> Value:
    higher_is_better = np.array([channel.better == "higher" for channel in spec.channels.values()])
    return Value.exact(estimator.ratio(value.data, threshold.data, higher_is_better, spec.epsilon, spec.ratio_cap))


def _ratio_range(node: Node) -> Range:
    return Range(0, node.detail_as(CapacitySpec).ratio_cap)


def _margin(weakest: Callable[[CapacitySpec], int]) -> Operation:
    """Returns the operation for the margin of so many weakest channels."""

    def compute(node: Node, context: EvalContext) -> Value:
        margins = estimator.margin(context.value(node.args[0]).data, weakest(node.detail_as(CapacitySpec)))
        return Value.rounded(margins, np.ones_like(margins))

    return Operation("margin", compute, range=lambda node: Range(-1, _ratio_range(node).high - 1), mixes_cells=True)


def _bottleneck(rank: int) -> Operation:
    """Returns the operation for the name of the weakest channel, or of a later one in that order."""

    def compute(node: Node, context: EvalContext) -> Value:
        positions = estimator.bottleneck(context.value(node.args[0]).data, rank)
        names = np.array([*node.detail_as(CapacitySpec).channels, None], dtype=object)  # -1 finds the None
        return Value.exact(np.full(positions.shape, np.nan), names[positions])

    return Operation("bottleneck", compute, mixes_cells=True)


def _stress_levels(node: Node) -> Floats:
    return np.array(node.args[0].axis(node.detail_as(CapacitySpec).stress).levels, dtype=float)


def _stress_range(node: Node) -> Range:
    stress = _stress_levels(node)
    return Range(float(stress.min()), float(stress.max()))


def _of_curve(
    formula: Callable[[CapacitySpec, Floats, Floats], Floats], range_of: Callable[[Node], Range] = _stress_range
) -> Operation:
    """Returns the operation for a formula of the ratios at all stress levels, which it gets in rising order."""

    def compute(node: Node, context: EvalContext) -> Value:
        ratios = context.value(node.args[0]).data
        stress = _stress_levels(node)
        rising = np.argsort(stress)
        return Value.exact(formula(node.detail_as(CapacitySpec), ratios[..., rising, :], stress[rising]))

    return Operation("curve", compute, range=range_of, mixes_cells=True)


def _of_soft_margins(
    formula: Callable[[Floats, Floats], Floats], range_of: Callable[[Node], Range] = _stress_range
) -> Operation:
    return _of_curve(lambda spec, ratios, stress: formula(estimator.margin(ratios, spec.weakest), stress), range_of)


RECORDED = Operation("recorded", _recorded)
CELL = Operation("cell", summary(_cell), mixes_cells=True, why_unknown="the capacity value is N/A")
BY_TIER = Operation("stack by tier", stack("tier"))
BY_CHANNEL = Operation("stack by channel", stack("channel"))
RATIO = Operation("ratio", cell_by_cell(_ratio), range=_ratio_range)
SOFT_MARGIN = _margin(lambda spec: spec.weakest)
HARD_MARGIN = _margin(lambda spec: 1)
BOTTLENECK = _bottleneck(rank=1)
SECOND_BOTTLENECK = _bottleneck(rank=2)
BOUNDARY = _of_soft_margins(estimator.boundary)
FIRST_CLIFF = _of_soft_margins(estimator.first_cliff)
AREA = _of_soft_margins(estimator.area, _ratio_range)
HARD_BOUNDARY = _of_curve(
    lambda spec, ratios, stress: estimator.hard_boundary(ratios, stress, spec.weakest, spec.hard_slack)
)
BOUNDARY_WITHOUT = _of_curve(lambda spec, ratios, stress: estimator.boundary_without(ratios, stress, spec.weakest))
