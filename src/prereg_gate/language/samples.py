"""Handles axes and absent cells for every operation, so that a computation sees only plain arrays.

A row of the table wraps its computation in one of three adapters:

- `cell_by_cell` lines the arguments up by name. A cell of the result is present where all its inputs are.
- `summary` hands over the present cells of the axes that the node drops.
- `family` hands over all present cells, and puts each result back in its place.

If the node has a detail, the computation gets it as a first argument.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..stats.arrays import distinct
from ..stats.ties import Floats, Indices, Truths
from .emptied import after_pairing
from .nodes import Node
from .values import Array, Value, jointly_present

if TYPE_CHECKING:
    from .context import Compute, EvalContext

Returned = TypeVar("Returned")
Statistic = Callable[..., tuple[Array, ...]]
"""Takes the numbers and the scales of each argument, and reduces their last axis."""


class Sample:
    """For each cell of a summary, the present cells that it is taken over.

    Samples of one size are packed into one dense array and reduced together. So a statistic gives the very numbers
    that it would give if the absent cells had never been there, random draws included.
    """

    size: Indices
    """The number of cells in each sample. It has no axes if all samples have the same."""

    def __init__(self, context: EvalContext, sources: Sequence[Node], kept: Sequence[str]) -> None:
        """Pools all axes of the sources but the kept ones. Several sources are paired, cell by cell."""
        names = list(kept)
        for source in sources:
            names += [name for name in source.names if name not in names]
        values = [context.lined_up(source, names) for source in sources]
        shape = values[0].data.shape
        for value in values[1:]:
            shape = np.broadcast_shapes(shape, value.data.shape)
        self._shape = shape[: 1 + len(kept)]
        self._arrays: list[Floats] = []
        for value in values:
            spread = value.spread_to(shape)
            self._arrays += [self._in_rows(spread.data), self._in_rows(spread.scale)]
        self.size = np.asarray(self._arrays[0].shape[-1])
        self._has_cells: Truths | None = None
        self._present: Truths | None = None
        present = jointly_present(values)
        if present is not None:
            self._pass_over_absent(present, shape)

    def _in_rows(self, array: Array) -> Array:
        # numpy sums pairwise only along contiguous memory, and the tie rule needs that accuracy.
        return np.ascontiguousarray(array).reshape(*self._shape, -1)

    def _pass_over_absent(self, present: Truths, shape: tuple[int, ...]) -> None:
        """Chooses the cheapest way that gives each statistic only present cells."""
        kept_shape = present.shape[: len(self._shape)]
        pooled_shape = shape[len(self._shape) :]
        if present.size == math.prod(kept_shape) or not present.any():
            # Each sample is whole or empty, as the replicates of a unit are after an exclusion.
            self._has_cells = present.reshape(*kept_shape, -1)[..., 0]
            self.size = self.size * self._has_cells
            return
        if present.shape != (*kept_shape, *pooled_shape):
            present = np.broadcast_to(present, (*kept_shape, *pooled_shape))
        present = present.reshape(*kept_shape, -1)
        if math.prod(kept_shape) == 1:
            # All samples lack the same cells, as the unit means do after an exclusion.
            positions = np.flatnonzero(present)
            self.size = np.asarray(len(positions))
            self._arrays = [array.take(positions, axis=-1) for array in self._arrays]
            return
        self._present = np.broadcast_to(present, self._arrays[0].shape)
        sizes = present.sum(-1)
        self.size = np.asarray(sizes.max()) if sizes.min() == sizes.max() else sizes

    def apply(self, statistic: Statistic) -> tuple[Array, ...]:
        """Returns the results of `statistic` for each sample. Those of an empty one are unknown."""
        if self._present is not None:
            return self._apply_by_size(statistic, self._present)
        results = statistic(*self._arrays)
        if self._has_cells is None:
            return results
        return tuple(np.where(self._has_cells, result, np.nan) for result in results)

    def _apply_by_size(self, statistic: Statistic, present: Truths) -> tuple[Array, ...]:
        # With the samples in order of size, the present cells of each size form one block.
        sizes = np.broadcast_to(self.size, self._shape).ravel()
        order = np.argsort(sizes, kind="stable")
        order = order[sizes[order] > 0]
        present = present.reshape(len(sizes), -1)[order]
        packed = [array.reshape(len(sizes), -1)[order][present] for array in self._arrays]
        blocks = []
        start = 0
        for size, samples in enumerate(np.bincount(sizes).tolist()):
            stop = start + samples * size
            if samples and size:
                blocks.append(statistic(*(cells[start:stop].reshape(samples, size) for cells in packed)))
            start = stop
        results = []
        for parts in zip(*blocks, strict=True):
            result = np.full(len(sizes), np.nan)
            result[order] = np.concatenate(parts)
            results.append(result.reshape(self._shape))
        return tuple(results)

    def apply_with(self, other: Sample, statistic: Callable[[Floats, Floats, int], Floats]) -> Floats:
        """Returns a statistic of two samples that are not paired, which is unknown where either is empty.

        It gets rows of both samples end to end, their scales, and the size of the first sample.
        """
        shape = np.broadcast_shapes(self._shape, other._shape)
        sides = zip(self._padded(shape), other._padded(shape), strict=True)
        data, scale, present = (np.concatenate(arrays, axis=-1) for arrays in sides)
        width = self._arrays[0].shape[-1]
        sizes = np.stack([present[:, :width].sum(-1), present[:, width:].sum(-1)], axis=-1)
        result = np.full(len(sizes), np.nan)
        for first, second in distinct(sizes[sizes.all(-1)], axis=0).tolist():
            rows = (sizes == (first, second)).all(-1)
            cells = present & rows[:, None]
            both = (-1, first + second)
            result[rows] = statistic(data[cells].reshape(both), scale[cells].reshape(both), first)
        return result.reshape(shape)

    def _padded(self, shape: tuple[int, ...]) -> list[Array]:
        """Returns the numbers, their scales and whether each is present, with one row for each cell of `shape`."""
        data, scale = self._arrays
        present = np.asarray(True) if self._present is None else self._present
        if self._has_cells is not None:
            present = self._has_cells[..., None]
        width = data.shape[-1]
        return [np.broadcast_to(array, (*shape, width)).reshape(-1, width) for array in (data, scale, present)]

    def all_in(self, numbers: Sequence[float]) -> Truths:
        """Returns whether each sample holds these numbers and nothing else."""

        def statistic(data: Floats, _scale: Floats) -> tuple[Truths]:
            matches = data == numbers[0]
            for number in numbers[1:]:
                matches |= data == number
            return (np.asarray(matches.all(-1)),)

        return np.asarray(self.apply(statistic)[0] == 1)


def _with_detail(function: Callable[..., Returned], node: Node) -> Callable[..., Returned]:
    return function if node.detail is None else partial(function, node.detail)


def cell_by_cell(function: Callable[..., Value]) -> Compute:
    """Adapts a function of lined-up values, in which each cell depends only on the cells at its own place."""

    def compute(node: Node, context: EvalContext) -> Value:
        operands = [context.lined_up(arg, node.names) for arg in node.args]
        value = _with_detail(function, node)(*operands).masked(jointly_present(operands))
        return after_pairing(value, operands, node, context)

    return compute


def summary(statistic: Statistic) -> Compute:
    """Adapts a statistic that returns a number and its scale. The summary of no cells is absent."""

    def compute(node: Node, context: EvalContext) -> Value:
        sample = Sample(context, node.args, node.names)
        data, scale = sample.apply(_with_detail(statistic, node))
        return Value.rounded(data, scale).masked(sample.size > 0)

    return compute


def family(function: Callable[..., Floats]) -> Compute:
    """Adapts a function that takes rows of numbers and returns rows of the same length, as an adjustment does."""

    def compute(node: Node, context: EvalContext) -> Value:
        value = context.value(node.args[0])
        adjust = _with_detail(function, node)
        rows = value.data.reshape(len(value.data), -1)
        if value.present is None:
            return Value.exact(adjust(rows).reshape(value.data.shape))
        present = value.present.reshape(rows.shape)
        sizes = present.sum(-1)
        results = np.full(rows.shape, np.nan)
        for size in distinct(sizes[sizes > 0]):
            cells = present & (sizes == size)[:, None]
            results[cells] = adjust(rows[cells].reshape(-1, size)).ravel()
        return Value.exact(results.reshape(value.data.shape)).masked(value.present)

    return compute
