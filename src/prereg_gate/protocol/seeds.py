"""Seed formulas, and seeds that clash."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, product
from typing import Any

import numpy as np

from ..errors import suggestion
from ..language.nodes import Axis, Level, RuleError
from ..language.syntax import MAX_DEPTH, Source, too_deep
from .factors import MAX_RECORDS, Grid, expand, label
from .faults import Faults
from .model import Levels

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
Formula = Callable[[Mapping[str, Any]], int]


@dataclass(frozen=True, eq=False)
class Seed:
    """A named seed: a whole-number formula of the factors."""

    text: str
    form: str
    """The formula without its spacing, and with the parameters filled in."""
    formula: Formula
    inputs: tuple[Axis, ...]
    """The factors and indices that the formula uses."""
    indices: tuple[Axis, ...]
    """With any, the seed is a list."""

    def of(self, factors: Mapping[str, Level]) -> int | list[int]:
        """Returns the seed, or the list of seeds, of the run that has these levels."""
        if not self.indices:
            return self.formula(factors)
        return [self.formula({**factors, **index}) for index in Grid(self.indices)]

    def on(self, factor: str, levels: Sequence[Level]) -> Iterator[int]:
        """Yields the seeds that other levels of one factor would have."""
        whole_numbers = levels if isinstance(levels, range) else [level for level in levels if type(level) is int]
        grid = Grid(tuple(Axis(factor, whole_numbers) if axis.name == factor else axis for axis in self.inputs))
        for inputs in islice(grid, MAX_RECORDS):
            with suppress(ZeroDivisionError):
                yield self.formula(inputs)

    def uses(self, factor: str) -> bool:
        """Whether the formula names this factor."""
        return any(axis.name == factor for axis in self.inputs)

    @cached_property
    def values(self) -> list[int]:
        """Every seed, in the order of the grid of `inputs`."""
        grid = Grid(self.inputs)
        # The arrays hold Python's own integers, which cannot overflow.
        levels = np.ix_(*(np.array(axis.levels, dtype=object) for axis in self.inputs))
        seeds = np.array(self.formula(dict(zip(grid.names, levels, strict=True))), dtype=object)
        return list(np.broadcast_to(seeds, grid.shape).flat)


class _FormulaCompiler:
    """Turns the syntax tree of a formula into a function, and notes the axes that it uses."""

    def __init__(self, source: Source, names: Mapping[str, Any]) -> None:
        self.source = source
        self.names = names
        self.used_axes: set[str] = set()

    def compile(self, tree: ast.expr, depth: int = 0) -> tuple[Formula, str]:
        """Returns the function, and its form as `Seed.form` has it."""
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
            operand, form = self.compile(tree.operand, depth + 1)
            return lambda levels: -operand(levels), f"(-{form})"
        if isinstance(tree, ast.BinOp) and type(tree.op) in _OPERATORS:
            left, left_form = self.compile(tree.left, depth + 1)
            right, right_form = self.compile(tree.right, depth + 1)
            apply = _OPERATORS[type(tree.op)]
            return lambda levels: apply(left(levels), right(levels)), f"({left_form} {apply.__name__} {right_form})"
        return self._operand(tree)

    def _operand(self, tree: ast.expr) -> tuple[Formula, str]:
        name = self.source.of(tree)
        value = tree.value if isinstance(tree, ast.Constant) else self.names.get(name)
        if type(value) is int and abs(value) < 2**128:
            return lambda _: value, str(value)
        if isinstance(value, Axis) and _are_whole_numbers(value.levels):
            self.used_axes.add(name)
            return operator.itemgetter(name), name
        hint = suggestion(name, self.names) if value is None else ""
        raise RuleError(
            f"`{name[:60]}` is not a whole number, nor a factor or parameter that holds whole numbers.",
            hint + "A seed is made of those with `+ - * // %`.",
            self.source.span(tree),
        )


def _are_whole_numbers(levels: Sequence[Level]) -> bool:
    return isinstance(levels, range) or all(type(level) is int for level in levels)


def compile_seed(
    spec: str | int | Mapping[str, Levels], grid: Grid, parameters: Mapping[str, Any], read: Callable[[str], str]
) -> Seed:
    """Compiles one entry of `seeds`: a number, a formula, or a table of a formula and its indices."""
    table = dict(spec) if isinstance(spec, Mapping) else {"formula": str(spec)}
    text = table.pop("formula", None)
    if not isinstance(text, str):
        raise RuleError("A list of seeds needs `formula`.", 'Write `{ formula = "1000 * seed + k", k = "0..5" }`.')
    indices = tuple(Axis(name, expand(levels, read)) for name, levels in table.items())
    axes = {axis.name: axis for axis in (*grid.axes, *indices)}
    source = Source(text)
    compiler = _FormulaCompiler(source, {**parameters, **axes})
    formula, form = compiler.compile(source.tree)
    for index in indices:
        if index.name in grid.names or index.name not in compiler.used_axes:
            message = f"`{index.name}` must be a new name that the formula uses."
            raise RuleError(message, "Rename it, use it or remove it.")
    inputs = tuple(axes[name] for name in sorted(compiler.used_axes))
    seed = Seed(text, form, formula, inputs, indices)
    _check_values(seed)
    return seed


def _check_values(seed: Seed) -> None:
    """Refuses a formula that gives too many seeds, or one that is no unsigned 64-bit number."""
    if Grid(seed.inputs).size > MAX_RECORDS:
        raise RuleError("This is over the limit of 10 million seeds.", "Use fewer levels.")
    try:
        values = seed.values
    except ZeroDivisionError:
        raise RuleError("The formula divides by zero for some level.", "Change the divisor.") from None
    require_in_range(min(values), max(values))


def require_in_range(lowest: int, highest: int) -> None:
    """Refuses seeds that are no unsigned 64-bit numbers."""
    if lowest < 0:
        problem = "negative"
    elif highest >= 2**64:
        problem = "too large"
    else:
        return
    raise RuleError(f"A seed comes out {problem}; the limit is 0 to 2^64 - 1.", "Change the formula's constants.")


def find_clashes(seeds: Mapping[str, Seed], faults: Faults) -> None:
    """Adds a fault for each seed, by its key, that gives a value which came before.

    This stops runs that are meant to be independent from sharing their randomness. The same formula on the same inputs
    is one seed, and no clash.
    """
    values = np.sort(np.fromiter(chain.from_iterable(seed.values for seed in seeds.values()), np.uint64))
    repeated = set(values[1:][values[1:] == values[:-1]].tolist())
    if not repeated:
        return
    first_use: dict[int, tuple[str, tuple[Level, ...]]] = {}
    for key, seed in seeds.items():
        for inputs, value in zip(product(*(axis.levels for axis in seed.inputs)), seed.values, strict=True):
            if value not in repeated:
                continue
            first_key, first_inputs = first_use.setdefault(value, (key, inputs))
            first = seeds[first_key]
            if first.form != seed.form or first_inputs != inputs:
                faults.add(
                    key,
                    f"The seed {value}{_at(seed, inputs)} is also that of {first_key}{_at(first, first_inputs)}.",
                    "Space the formulas apart, for example with another offset or a larger multiplier.",
                )
                break


def _at(seed: Seed, inputs: tuple[Level, ...]) -> str:
    """Says at which levels a seed has a value, as in " (at seed=3)"."""
    levels = {axis.name: level for axis, level in zip(seed.inputs, inputs, strict=True)}
    return f" (at {label(levels)})" if levels else ""
