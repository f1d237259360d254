"""Handles axes and absent cells for every operation, so that a computation sees only plain arrays.

A row of the table wraps its computation in one of three adapters:

- `cell_by_cell` lines the arguments up by name. A cell of the result is present where all its inputs are.
- `summary` hands over the present cells of the axes that the node drops.
- `family` hands over all present cells, and puts each result back in its place.

If the node has a detail, the computation gets it as a first argument.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..stats.ties import Floats, Indices, Truths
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
        pooled = dict.fromkeys(name for source in sources for name in source.names if name not in kept)
        values = [context.lined_up(source, [*kept, *pooled]) for source in sources]
        shape = np.broadcast_shapes(*(value.data.shape for value in values)) if values[1:] else values[0].data.shape
        self._cells = shape[: 1 + len(kept)]
        self._arrays: list[Floats] = []
        for value in values:
            spread = value.spread_to(shape)
            self._arrays += [self._flat(spread.data), self._flat(spread.scale)]
        self._present: Truths | None = None
        self.size = np.asarray(self._arrays[0].shape[-1])
        present = jointly_present(values)
        if present is not None:
            self._pass_over_absent(self._flat(np.broadcast_to(present, shape)))

    def _flat(self, array: Array) -> Array:
        # numpy sums pairwise only along contiguous memory, and the tie rule needs that accuracy.
        return np.ascontiguousarray(array).reshape(*self._cells, -1)

    def _pass_over_absent(self, present: Truths) -> None:
        sizes = present.sum(-1)
        if sizes.min() == sizes.max():
            self.size = np.asarray(sizes.max())
            self._arrays = [_packed(array, present) for array in self._arrays]
        else:
            self.size = sizes
            self._present = present

    def apply(self, statistic: Statistic) -> tuple[Array, ...]:
        """Returns the results of `statistic` for each sample. An empty sample counts as one unknown value."""
        if self._present is None:
            return statistic(*self._arrays)
        results: list[Array] = []
        for size in np.flatnonzero(np.bincount(self.size.ravel())):
            rows = self.size == size
            present = self._present[rows]
            parts = statistic(*(_packed(array[rows], present) for array in self._arrays))
            results = results or [np.empty(self._cells, dtype=part.dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return tuple(results)

    def all_in(self, numbers: Sequence[float]) -> Truths:
        """Returns whether each sample holds nothing but these numbers."""

        def statistic(data: Floats, _scale: Floats) -> tuple[Truths]:
            matches = data == numbers[0]
            for number in numbers[1:]:
                matches |= data == number
            return (np.asarray(matches.all(-1)),)

        return self.apply(statistic)[0]


def _packed(array: Floats, present: Truths) -> Floats:
    """Returns the present cells of rows that all have equally many, in their order."""
    cells = array[present]
    if not cells.size:
        return np.full((*array.shape[:-1], 1), np.nan)
    return cells.reshape(*array.shape[:-1], -1)


def _with_detail(function: Callable[..., Returned], node: Node) -> Callable[..., Returned]:
    return function if node.detail is None else partial(function, node.detail)


def cell_by_cell(function: Callable[..., Value]) -> Compute:
    """Adapts a function of lined-up values, in which each cell depends only on the cells at its own place."""

    def compute(node: Node, context: EvalContext) -> Value:
        operands = [context.lined_up(arg, node.names) for arg in node.args]
        return _with_detail(function, node)(*operands).masked(jointly_present(operands))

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
        for size in np.unique(sizes[sizes > 0]):
            cells = present & (sizes == size)[:, None]
            results[cells] = adjust(rows[cells].reshape(-1, size)).ravel()
        return Value.exact(results.reshape(value.data.shape)).masked(value.present)

    return compute
