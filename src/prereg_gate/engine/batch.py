"""Puts a stage's arrays in front of the evaluator, and decides each member of a batch.

`check` judges a batch of one data set, and `power` a batch of many simulated ones. Both do it here.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from ..language.context import DRAWS, Criticals, EvalContext, Exclusion, Presence
from ..language.needs import needs_of, outermost_masks
from ..language.nodes import Node, walk
from ..language.values import Array, Value, arrange, arranged, member_of
from ..protocol.rules import Rule
from ..protocol.stage import Stage
from ..stats.ties import Indices, Truths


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
    lacking: Truths | None = None
    """The cells that leave because records are missing. `after_exclusion` sets this too."""
    unneeded: Truths | None = None
    """By data set and unit, whether it is a simulated replacement for which there was no need."""
    trims: bool = True
    """False if masks keep the known cells that they would drop for their own value."""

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

        The unit is dropped whole, so pairs stay pairs. An unknown `when` drops nothing. What lacks records is absent
        too, but only from here on, so that somebody who gave up halfway can be excluded and replaced.
        """
        rule = self.stage.rules.exclude
        lacking = self.stage.layout.lacking
        complete = self if lacking is None else replace(self, lacking=lacking)
        if rule is None:
            return complete
        others = [name for name in rule.node.names if name != self._unit]
        when = self.whole.lined_up(rule.node, [self._unit, *others])
        by_unit = when.where_present(when.data == 1).any(tuple(range(2, when.data.ndim)))
        if not by_unit.any():
            return complete
        return replace(complete, dropped=np.broadcast_to(by_unit, (self.size, self._unit_count)))

    def with_first_units(self, count: int) -> StageBatch:
        """Returns the batch with only so many units that are not excluded, and the excluded ones before the last."""
        is_usable = np.ones((1, self._unit_count), dtype=bool) if self.dropped is None else ~self.dropped
        unneeded = np.cumsum(is_usable, axis=-1) - is_usable >= count
        return replace(self, unneeded=unneeded, dropped=None if self.dropped is None else self.dropped & ~unneeded)

    def with_known_units_back(self) -> StageBatch:
        """Returns the batch without trimming. Only those units stay excluded that lack a value which a pass needs."""
        if self.dropped is None:
            return replace(self, trims=False)
        layout = self.stage.layout
        lacks_value = np.zeros_like(self.dropped)
        if layout.lacking is not None:
            lacks_value |= layout.by_unit(layout.lacking)
        everything = replace(self, dropped=None, trims=False)
        for mask in outermost_masks(self.stage.rules.needed_to_pass):
            lacks_value |= everything._units_with_unknown(mask)
        for name, need in needs_of(self.stage.rules.needed_to_pass, within_masks=False).items():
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
        return replace(self, dropped=still_dropped if still_dropped.any() else None, trims=False)

    def _units_with_unknown(self, node: Node) -> Truths:
        """Returns, by data set and unit, whether a node has an unknown cell there for any candidate."""
        whole_rules = [rule.node for rule in self.stage.rules.validity.values() if rule.whole]
        context = self.whole if node in walk(whole_rules) else self.per_candidate
        unknown = np.moveaxis(context.value(node).unknown, 1 + node.names.index(self._unit), -1)
        return np.asarray(unknown.reshape(self.size, -1, self._unit_count).any(1))

    @cached_property
    def incomplete(self) -> Truths:
        """By data set and unit: whether it lacks records, and is not excluded."""
        if self.lacking is None:
            return np.zeros((1, self._unit_count), dtype=bool)
        lacks_records = self.stage.layout.by_unit(self.lacking)[None]
        return lacks_records if self.dropped is None else lacks_records & ~self.dropped

    @cached_property
    def units_left(self) -> Indices:
        """By data set: how many units are judged."""
        if self._mask is None:
            return np.array([self._unit_count])
        return np.asarray(Presence(self.stage.layout.names, self._mask).along([self._unit]).sum(-1))

    @cached_property
    def units_missing(self) -> Indices:
        """By data set: how many units lack records. Counted units that never came are among them."""
        incomplete = self.incomplete.sum(-1)
        required = self.stage.design.required
        return np.asarray(incomplete if required is None else np.maximum(incomplete, required - self.units_left))

    @cached_property
    def few_excluded(self) -> Truths:
        """By data set: whether no more units were excluded than `at_most` allows."""
        design = self.stage.design
        exclude = self.stage.spec.exclude
        if exclude is None or self.dropped is None:
            return np.ones(1, dtype=bool)
        # A simulation with more units than planned may exclude the same share of them.
        units = (design.required or len(design.unit)) if design.unit.is_open else self._unit_count
        return np.asarray(self.dropped.sum(-1) <= exclude.at_most * units // len(design.unit))

    @cached_property
    def few_missing(self) -> Truths:
        """By data set: whether no more units lack records than the protocol allows."""
        return np.asarray(self.units_missing <= (self.stage.design.may_miss or 0))

    @cached_property
    def within_limit(self) -> Truths:
        """By data set: whether some unit is left, and neither too many were excluded nor too many are missing."""
        return np.broadcast_to(self.few_excluded & self.few_missing & (self.units_left > 0), (self.size,))

    @cached_property
    def _mask(self) -> Truths | None:
        """By data set and then in the layout: the records that are part of the data and are not excluded."""
        layout = self.stage.layout
        masks = []
        if layout.present is not None:
            planned_units = np.arange(self._unit_count) % layout.shape[self._unit_place - 1]
            masks.append(layout.present[None].take(planned_units, self._unit_place))
        if self.lacking is not None:
            masks.append(~self.lacking[None])
        for units in (self.dropped, self.unneeded):
            if units is not None:
                masks.append(arrange(~units, [self._unit], layout.names))
        return reduce(np.logical_and, masks) if masks else None

    def judged_cells(self, index: int = 0) -> Truths:
        """Returns the records of one data set that are judged, in the layout's shape."""
        layout = self.stage.layout
        return layout.mask if self._mask is None else np.broadcast_to(member_of(self._mask, index), layout.shape)

    @cached_property
    def _given(self) -> dict[str, Value]:
        """The values of earlier stages and of the analysis, and the levels of nested factors."""
        layout = self.stage.layout
        given = dict(self.given)
        for name in self.stage.rules.nested_factors:
            width = len(layout.levels[name])
            padded = [cell for levels in layout.labels[name] for cell in (*levels, *[None] * (width - len(levels)))]
            names = [other for other in layout.names if other in (name, self._unit, *self.stage.design.between)]
            given[name] = arranged(Value.of(padded, (1, -1, width)), [self._unit, name], names)
        return given

    def _context(
        self,
        columns: Mapping[str, Value],
        given: Mapping[str, Value],
        presence: Presence | None,
        excluded: Exclusion | None,
    ) -> EvalContext:
        design = self.stage.design
        is_planned = self._unit_count == len(design.unit)
        return EvalContext(
            metrics=columns,
            given=given,
            unit=self._unit,
            replicates=design.replicates,
            between=design.between,
            presence=presence,
            simulated_units=None if is_planned else self._unit_count,
            criticals=self.criticals,
            draws=self.draws,
            excluded=excluded,
            trims=self.trims,
        )

    @cached_property
    def _before_exclusion(self) -> StageBatch:
        return replace(self, dropped=None, lacking=None)

    @cached_property
    def whole(self) -> EvalContext:
        """The context that has one member for each data set."""
        presence = None if self._mask is None else Presence(self.stage.layout.names, self._mask)
        excluded = None if self.dropped is None else Exclusion(self.dropped, self._before_exclusion.whole)
        return self._context(self.columns, self._given, presence, excluded)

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
        given = dict(self._given)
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
        shape = (self.size, candidates)
        return by_data_set if by_data_set.shape == shape else np.broadcast_to(by_data_set, shape)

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
