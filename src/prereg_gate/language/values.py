"""Arrays as the evaluator holds them.

A cell is known, unknown or absent. An *unknown* cell is part of the data and has no value, so it spreads to whatever is
computed from it. An *absent* cell is no part of the data, as those of an excluded unit are not, and summaries pass over
it. Arrays stay dense either way: a mask says which cells are present.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..stats.ties import Floats, Truths, known
from .nodes import Kind, Level

Array = NDArray[Any]

NO_TEXT = np.array(None)
"""What `Value.text` holds for a cell without text, in a form that numpy compares cell by cell."""


class Value(NamedTuple):
    """The cells of a node. All its arrays have one shape.

    The first axis is the batch (candidates, bootstrap draws, simulations), and the node's axes follow.
    """

    data: Floats
    """NaN is unknown, and true and false are 1 and 0. What an absent cell holds means nothing."""
    scale: Floats
    """The size of the numbers that went into each cell, which decides ties."""
    text: Array | None = None
    """The text of each cell, if any has some."""
    present: Truths | None = None
    """None where every cell is present, which is the fast path."""
    written_as_truth: bool = False
    """Of a metric: the records spell it as true and false, and not as 1 and 0."""

    @classmethod
    def exact(cls, data: Array, text: Array | None = None) -> Value:
        """Returns numbers that carry no rounding error but their own."""
        numbers = known(np.asarray(data, dtype=float))
        return cls(numbers, np.abs(numbers), text)

    @classmethod
    def rounded(cls, data: Floats, scale: Floats) -> Value:
        """Returns computed numbers. One is unknown if it overflowed, or if its scale did."""
        numbers = np.where(np.isfinite(data) & np.isfinite(scale), data, np.nan)
        return cls(numbers, np.maximum(scale, np.abs(numbers)))

    @classmethod
    def truth(cls, holds: Truths, unknown: Truths) -> Value:
        """Returns truth values."""
        data = np.where(unknown, np.nan, holds)
        return cls(data, data)

    @classmethod
    def of(cls, items: Sequence[Level | None], shape: tuple[int, ...]) -> Value:
        """Returns a flat list of numbers, texts and Nones in the given shape."""
        if isinstance(items, range):
            return cls.exact((items.start + np.arange(len(items), dtype=float)).reshape(shape))
        numbers = np.array([math.nan if item is None or isinstance(item, str) else item for item in items], dtype=float)
        texts = [item if isinstance(item, str) else None for item in items]
        if all(text is None for text in texts):
            return cls.exact(numbers.reshape(shape))
        return cls.exact(numbers.reshape(shape), np.array(texts, dtype=object).reshape(shape))

    def map(self, move: Callable[[Array], Array]) -> Value:
        """Returns the same cells, rearranged by `move`."""
        text = None if self.text is None else move(self.text)
        present = None if self.present is None else move(self.present)
        return Value(move(self.data), move(self.scale), text, present, self.written_as_truth)

    def spread_to(self, shape: tuple[int, ...]) -> Value:
        """Returns the value with its axes of size 1 repeated to fill `shape`."""
        if self.data.shape == shape:
            return self
        return self.map(lambda array: np.broadcast_to(array, shape))

    def masked(self, present: Truths | None) -> Value:
        """Returns the value with the cells outside `present` absent too. The mask has the same axes, or none."""
        if present is None or present.all():
            return self
        if self.present is not None:
            present = present & without_repeats(self.present)
        shape = tuple(map(max, self.data.shape, present.shape)) if present.ndim else self.data.shape
        spread = self.spread_to(shape)
        if present.shape != shape:
            present = np.broadcast_to(present, shape)
        return Value(spread.data, spread.scale, spread.text, present)

    def absent_as_unknown(self) -> Value:
        """Returns the value with every cell present, and those that were absent unknown."""
        if self.present is None:
            return self
        text = None if self.text is None else np.where(self.present, self.text, NO_TEXT)
        return Value(np.where(self.present, self.data, np.nan), np.where(self.present, self.scale, np.nan), text)

    def where_present(self, condition: Truths) -> Truths:
        """Returns `condition`, made false at the absent cells."""
        return condition if self.present is None else condition & self.present

    @property
    def mask(self) -> Truths:
        """Whether each cell is present."""
        return np.ones(self.data.shape, dtype=bool) if self.present is None else self.present

    @property
    def unknown(self) -> Truths:
        """Which cells are present and hold neither a number nor text."""
        empty = np.isnan(self.data)
        if self.text is not None:
            empty = empty & np.equal(self.text, NO_TEXT)
        return self.where_present(empty)

    def cells(self, kind: Kind) -> list[Any]:
        """Returns every cell in order, as JSON would hold it."""
        numbers = as_cells(self.data, kind)
        if self.text is None:
            return numbers
        return [text if number is None else number for number, text in zip(numbers, self.text.ravel(), strict=True)]


def as_cells(numbers: Floats, kind: Kind) -> list[Any]:
    """Returns numbers in order, as JSON would hold them."""
    cells: list[Any] = (numbers.ravel() + 0.0).tolist()  # adding 0 turns -0.0 into 0.0
    if kind == "truth":
        return [None if math.isnan(cell) else bool(cell) for cell in cells]
    return [None if math.isnan(cell) else cell for cell in cells] if math.isnan(sum(cells)) else cells


def without_repeats(array: Array) -> Array:
    """Undoes broadcasting: returns a view with size 1 along each axis that only repeats the same memory.

    A mask of whole units is such an array, so work on it takes one step for each unit and not for each record.
    """
    if all(array.strides):
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def jointly_present(values: Sequence[Value]) -> Truths | None:
    """Returns where all of some lined-up values are present, or None for everywhere. It broadcasts to their shape."""
    present = None
    for value in values:
        if value.present is not None:
            own = without_repeats(value.present)
            present = own if present is None else present & own
    return present


def arrange(array: Array, has: Sequence[str], wanted: Sequence[str]) -> Array:
    """Returns a batch of arrays with its axes in the wanted order, and an axis of size 1 for each that it lacks."""
    order = [1 + has.index(name) for name in wanted if name in has]
    slots = [slice(None) if name in has else None for name in wanted]
    return array.transpose(0, *order)[(slice(None), *slots)]


def arranged(value: Value, has: Sequence[str], wanted: Sequence[str]) -> Value:
    """Returns a value whose arrays are arranged as by `arrange`."""
    if tuple(has) == tuple(wanted):
        return value
    return value.map(lambda array: arrange(array, has, wanted))


def member(value: Value, index: int) -> Value:
    """Returns one member of the batch, without the batch axis. A batch of one stands for every member."""
    at = index if len(value.data) > 1 else 0
    return value.map(itemgetter((at, ...)))


def member_of(array: Array, index: int) -> Array:
    """Returns the same of a plain array. One with no axes stands for every member too."""
    if array.ndim == 0:
        return array
    return np.asarray(array[index if len(array) > 1 else 0])
