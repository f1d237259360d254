"""Puts a stage's arrays in front of the evaluator, and decides the verdict for each member of a batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np

from ..errors import InvalidError
from ..language.evaluator import Evaluator, take_units
from ..language.frame import DRAWS
from ..language.nodes import Level, Node
from ..language.values import Array, Value, arranged, sampled
from ..protocol.rules import Rule
from ..protocol.stage import Ref, Stage
from ..stats.ties import Indices, Truths
from .result import Result


def _at(observed: Any, levels: Sequence[Level]) -> Any:
    for level in levels:
        observed = observed.get(str(level)) if isinstance(observed, dict) else None
    return None if isinstance(observed, dict) else observed


def handed_on(stage: Stage, earlier: Mapping[Ref, Result]) -> dict[str, Value]:
    """The values of earlier stages that this one's rules use."""
    given = {}
    for name, node in stage.rules.given.items():
        ref = node.options.get("stage")
        if ref is None:
            continue
        result, key = earlier.get(ref), node.options.get("reported")
        if result is None or (key and key not in result.reported):
            raise InvalidError(
                "earlier-missing",
                f"{stage.ref} uses `{name}`, which comes from {ref}.",
                f'Evaluate that stage first, and pass `earlier={{"{ref.stage}": result}}`.',
            )
        observed = result.reported[key].observed if key else (result.selected or {}).get(name)
        cells = [_at(observed, levels) for levels in product(*(axis.levels for axis in node.axes))]
        given[name] = Value.of(cells, (1, *map(len, node.axes)))
    return given


@dataclass
class Frames:
    """A batch of data sets for one stage. With `select`, `each` has a member for each data set and candidate."""

    stage: Stage
    columns: Mapping[str, Value]
    given: Mapping[str, Value]
    criticals: Mapping[tuple[int, float], float] = field(default_factory=dict)
    units: Indices | None = None
    draws: int = DRAWS

    @cached_property
    def size(self) -> int:
        return len(next(iter(self.columns.values())).data)

    @cached_property
    def whole(self) -> Evaluator:
        return Evaluator(self.columns, self.given, self.stage.spec.unit, self.units, self.criticals, self.draws)

    @cached_property
    def each(self) -> Evaluator:
        candidates, names = self.stage.design.candidates, self.stage.layout.names
        if not candidates.axes:
            return self.whole
        order = (*candidates.names, *(name for name in names if name not in candidates.names))

        def folded(array: Array) -> Array:
            return array.reshape(-1, *array.shape[1 + len(candidates.axes) :])

        columns = {name: arranged(value, names, order).map(folded) for name, value in self.columns.items()}
        levels = {name: Value.of([each[name] for each in candidates] * self.size, (-1,)) for name in candidates.names}
        units = self.units if self.units is None or len(self.units) == 1 else self.units.repeat(candidates.size, axis=0)
        return Evaluator(columns, {**self.given, **levels}, self.stage.spec.unit, units, self.criticals, self.draws)

    def of(self, rule: Rule) -> Evaluator:
        return self.whole if rule.whole else self.each

    def _by_candidate(self, found: Array, whole: bool = False) -> Array:
        count = self.stage.design.candidates.size
        return np.broadcast_to(found.reshape(-1, 1 if whole or len(found) == 1 else count), (self.size, count))

    def holds(self, rule: Rule) -> Truths:
        """By data set and candidate."""
        return self._by_candidate(self.of(rule).value(rule.node).data == 1, rule.whole)

    def all_hold(self, rules: Mapping[str, Rule]) -> Truths:
        return reduce(np.logical_and, map(self.holds, rules.values()), self._by_candidate(np.ones(1, dtype=bool)))

    def excluded(self) -> Truths:
        """By data set and unit. An unknown `when` excludes nothing."""
        rule, unit = self.stage.rules.exclude, self.stage.spec.unit
        assert rule is not None
        when = sampled(self.whole.value(rule.node), rule.node.names, (unit,)).data
        return np.broadcast_to((when == 1).any(-1), (self.size, when.shape[1]))

    def keeping(self, members: Indices, units: Indices) -> Frames:
        """Some of the data sets, each with some of its units."""
        axis = 1 + self.stage.layout.names.index(self.stage.spec.unit)
        columns = {
            name: take_units(value.map(lambda array: array[members]), axis, units)
            for name, value in self.columns.items()
        }
        planned = units if self.units is None else self.units[0][units]
        return Frames(self.stage, columns, self.given, self.criticals, planned, self.draws)

    def passes(self) -> Truths:
        """By data set: valid throughout, and with a candidate for which every check holds."""
        rules = self.stage.rules
        return np.asarray(self.all_hold(rules.validity).all(-1) & self.all_hold(rules.checks).any(-1))


def member(value: Value, index: int) -> Value:
    """One member of the batch, without the batch axis."""
    return value.map(lambda array: np.asarray(array[index if len(array) > 1 else 0]))


def levels_of(node: Node, frame: Evaluator) -> list[Sequence[Level]]:
    """The levels along each axis of a node's value, less any excluded units."""
    kept = None if frame.units is None else frame.units[0].tolist()
    return [
        [axis.levels[at] for at in kept] if kept is not None and place == node.place_of(frame.unit) else axis.levels
        for place, axis in enumerate(node.axes, 1)
    ]
