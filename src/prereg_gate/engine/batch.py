"""Puts a stage's arrays in front of the evaluator, and decides each member of a batch.

`check` judges a batch of one data set, and `power` a batch of many simulated ones. Both do it here.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..language.context import DRAWS, Criticals, EvalContext, Exclusion, Presence
from ..language.needs import needs_of
from ..language.values import Array, Value, arrange, arranged
from ..protocol.rules import Rule
from ..protocol.stage import Stage
from ..stats.ties import Truths


@dataclass(eq=False, repr=False)
class StageBatch:
    """Some data sets for one stage."""

    stage: Stage
    columns: Mapping[str, Value]
    """Each metric, by data set and then in the stage's layout. A simulation may have another number of units."""
    given: Mapping[str, Value]
    """The values of earlier stages."""
    criticals: Criticals = field(default_factory=dict)
    draws: int = DRAWS
    dropped: Truths | None = None
    """By data set and unit, whether it is excluded. `after_exclusion` sets this."""

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return next(iter(self.columns.values())).data.shape

    @property
    def size(self) -> int:
        """The number of data sets."""
        return self._shape[0]

    @property
    def _unit(self) -> str:
        return self.stage.design.unit.name

    @property
    def _unit_place(self) -> int:
        return 1 + self.stage.layout.names.index(self._unit)

    @property
    def _unit_count(self) -> int:
        return self._shape[self._unit_place]

    def after_exclusion(self) -> StageBatch:
        """Returns the batch with each unit absent that has a record for which `exclude.when` is true.

        The unit is dropped whole, so pairs stay pairs. An unknown `when` drops nothing.
        """
        rule = self.stage.rules.exclude
        if rule is None:
            return self
        others = [name for name in rule.node.names if name != self._unit]
        when = self.whole.lined_up(rule.node, [self._unit, *others])
        by_unit = when.where_present(when.data == 1).any(tuple(range(2, when.data.ndim)))
        if not by_unit.any():
            return self
        return replace(self, dropped=np.broadcast_to(by_unit, (self.size, self._unit_count)))

    def with_known_units_back(self) -> StageBatch:
        """Returns the batch in which only those units stay excluded that lack a value which a pass needs."""
        assert self.dropped is not None
        layout = self.stage.layout
        lacks_value = np.zeros_like(self.dropped)
        for name, need in needs_of(self.stage.rules.needed_to_pass).items():
            unknown = self.columns[name].unknown
            if layout.present is not None:
                unknown = unknown & layout.present
            for picks in need.picks:
                asked = unknown
                for factor, level in picks:
                    is_picked = np.array([[other == level for other in layout.levels[factor]]])
                    asked = asked & arrange(is_picked, [factor], layout.names)
                lacks_value |= np.moveaxis(asked, self._unit_place, 1).reshape(*lacks_value.shape, -1).any(-1)
        still_dropped = self.dropped & lacks_value
        return replace(self, dropped=still_dropped if still_dropped.any() else None)

    @cached_property
    def within_limit(self) -> Truths:
        """By data set: whether some unit is left, and no more were excluded than `at_most` allows."""
        exclude = self.stage.spec.exclude
        if exclude is None or self.dropped is None:
            return np.ones(self.size, dtype=bool)
        counts = self.dropped.sum(-1)
        # A simulation with more units than planned may exclude the same share of them.
        at_most = exclude.at_most * self._unit_count // len(self.stage.design.unit)
        return np.asarray((counts <= at_most) & (counts < self._unit_count))

    @cached_property
    def _mask(self) -> Truths | None:
        """By data set and then in the layout: the records that are part of the data and are not excluded."""
        layout = self.stage.layout
        mask = None
        if layout.present is not None:
            planned_units = np.arange(self._unit_count) % len(self.stage.design.unit)
            mask = layout.present[None].take(planned_units, self._unit_place)
        if self.dropped is not None:
            left = arrange(~self.dropped, [self._unit], layout.names)
            mask = left if mask is None else mask & left
        return mask

    def _context(
        self,
        columns: Mapping[str, Value],
        given: Mapping[str, Value],
        presence: Presence | None,
        excluded: Exclusion | None,
    ) -> EvalContext:
        is_planned = self._unit_count == len(self.stage.design.unit)
        return EvalContext(
            metrics=columns,
            given=given,
            unit=self._unit,
            presence=presence,
            simulated_units=None if is_planned else self._unit_count,
            criticals=self.criticals,
            draws=self.draws,
            excluded=excluded,
        )

    @cached_property
    def _before_exclusion(self) -> StageBatch:
        return replace(self, dropped=None)

    @cached_property
    def whole(self) -> EvalContext:
        """The context that has one member for each data set."""
        presence = None if self._mask is None else Presence(self.stage.layout.names, self._mask)
        excluded = None if self.dropped is None else Exclusion(self.dropped, self._before_exclusion.whole)
        return self._context(self.columns, self.given, presence, excluded)

    @cached_property
    def per_candidate(self) -> EvalContext:
        """The context that has one member for each data set and candidate. Without `select`, it is the same one."""
        candidates = self.stage.design.candidates
        if not candidates.axes:
            return self.whole
        names = self.stage.layout.names
        other_names = tuple(name for name in names if name not in candidates.names)
        order = (*candidates.names, *other_names)

        def folded_into_batch(array: Array) -> Array:
            others = array.shape[1 + len(candidates.axes) :]
            return np.broadcast_to(array, (self.size, *candidates.shape, *others)).reshape(-1, *others)

        columns = {name: arranged(value, names, order).map(folded_into_batch) for name, value in self.columns.items()}
        given = dict(self.given)
        for name in candidates.names:
            levels = [candidate[name] for candidate in candidates]
            given[name] = Value.of(levels * self.size, (-1,))
        presence = None
        if self._mask is not None:
            presence = Presence(other_names, folded_into_batch(arrange(self._mask, names, order)))
        excluded = None
        if self.dropped is not None:
            excluded = Exclusion(self.dropped.repeat(candidates.size, axis=0), self._before_exclusion.per_candidate)
        return self._context(columns, given, presence, excluded)

    def context_of(self, rule: Rule) -> EvalContext:
        """Returns the context that a rule is asked in."""
        return self.whole if rule.whole else self.per_candidate

    def holds(self, rule: Rule) -> Truths:
        """Returns, by data set and candidate, whether a rule is true. An unknown one does not hold."""
        is_true = self.context_of(rule).value(rule.node).data == 1
        candidates = self.stage.design.candidates.size
        same_for_all_candidates = rule.whole or len(is_true) == 1
        by_data_set = is_true.reshape(-1, 1 if same_for_all_candidates else candidates)
        return np.broadcast_to(by_data_set, (self.size, candidates))

    def all_hold(self, rules: Iterable[Rule]) -> Truths:
        """Returns, by data set and candidate, whether all of some rules hold."""
        all_hold = np.ones((self.size, self.stage.design.candidates.size), dtype=bool)
        for rule in rules:
            all_hold &= self.holds(rule)
        return all_hold

    def passes(self) -> Truths:
        """Returns, by data set, whether it is valid for every candidate and some one candidate meets every check."""
        rules = self.stage.rules
        is_valid = self.within_limit & self.all_hold(rules.validity.values()).all(-1)
        return np.asarray(is_valid & self.all_hold(rules.checks.values()).any(-1))
