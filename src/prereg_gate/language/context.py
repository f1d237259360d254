"""The one evaluator. Candidates, bootstrap draws and simulations are all members of its batch axis."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..stats.bounds import t_critical
from ..stats.ties import Floats, Indices, Truths, shortened
from .nodes import Node
from .values import Value, arrange, arranged, member_of

DRAWS = 10_000
"""Of a bootstrap."""

Criticals = Mapping[tuple[int, float], float]
"""Student's critical values, by degrees of freedom and one-sided level."""


class Presence(NamedTuple):
    """Which of a stage's records are part of the data, for each member of the batch."""

    names: tuple[str, ...]
    mask: Truths
    """The batch, and then the named axes. An axis along which nothing differs may have size 1."""

    def along(self, names: Sequence[str]) -> Truths:
        """Returns whether each combination of the named axes has any record."""
        others = tuple(place for place, name in enumerate(self.names, 1) if name not in names)
        remaining = [name for name in self.names if name in names]
        return arrange(np.asarray(self.mask.any(others)), remaining, names)


class Exclusion(NamedTuple):
    """The units that an exclusion dropped."""

    units: Truths
    """By member of the batch and unit."""
    before: EvalContext
    """The context in which they are still present."""


class Concern(NamedTuple):
    """Something that the records can show to be wrong with a bound or a test."""

    message: str
    """It has a place for the expression."""
    invalidates: bool = False
    """The value is unknown, and the message says why. Any other concern is disclosed."""


class Flag(NamedTuple):
    """A concern about one node."""

    concern: Concern
    node: Node
    members: Truths

    def applies_to(self, index: int) -> bool:
        """Says whether it was raised for this member of the batch."""
        return bool(member_of(self.members, index))


class Workings(NamedTuple):
    """What a bound or a test was made of, so that a reader can redo the sum. An array has the node's axes or none."""

    n: Indices
    estimate: Floats
    standard_error: Floats | None = None
    df: Floats | None = None
    critical: Floats | None = None
    draws: int | None = None
    methods: tuple[tuple[str, Truths], ...] = ()
    """Where the records chose the method: the label of each, and the cells in which it was used."""
    n_versus: Indices | None = None
    """Of two independent samples, the size of the second. `n` is then that of the first."""


@dataclass(eq=False, repr=False)
class EvalContext:
    """The data that rules are evaluated on, and what each evaluation leaves behind."""

    metrics: Mapping[str, Value]
    given: Mapping[str, Value] = field(default_factory=dict)
    """Values that are no metrics: those of earlier stages and of the analysis, and levels that no node holds."""
    unit: str = ""
    replicates: tuple[str, ...] = ()
    between: tuple[str, ...] = ()
    """The factors of which each unit has one level."""
    presence: Presence | None = None
    """None where every planned record is part of the data."""
    simulated_units: int | None = None
    """The number of units in the metrics, where it is not the planned one. The planned levels then repeat in turn."""
    criticals: Criticals = field(default_factory=dict)
    draws: int = DRAWS
    in_bootstrap: bool = False
    """The batch is of bootstrap draws. They hold only the resampled parts of a rule, and no metrics."""
    excluded: Exclusion | None = None
    """None where no unit is excluded."""
    trims: bool = True
    """False where the records are judged the other way: a mask then drops no known cell for its own value."""
    computed: dict[Node, Value] = field(default_factory=dict)
    flags: list[Flag] = field(default_factory=list)
    workings: dict[Node, Workings] = field(default_factory=dict)

    def value(self, node: Node) -> Value:
        """Evaluates a node, once."""
        if node not in self.computed:
            self.computed[node] = self._compute(node)
        return self.computed[node]

    @np.errstate(all="ignore")  # what has no answer comes out as NaN, which is unknown
    def _compute(self, node: Node) -> Value:
        value = node.operation.compute(node, self)
        if node.shortens:
            value = value._replace(data=shortened(value.data))
        # Only what belongs to a unit can be passed over. A summary of nothing, or a pick of an excluded unit, is
        # unknown, or else `every` could pass on an arm or a family of which no record is left.
        if value.present is not None and node.place_of(self.unit) is None:
            return value.absent_as_unknown()
        return value

    def lined_up(self, node: Node, names: Sequence[str]) -> Value:
        """Evaluates a node, and arranges it along the named axes."""
        return arranged(self.value(node), node.names, names)

    def on_present_records(self, value: Value, node: Node) -> Value:
        """Returns the value of a name, absent wherever the stage has no record."""
        if self.presence is None or node.place_of(self.unit) is None:
            return value
        if node.metric is not None:  # it has all the axes
            return value.masked(self.presence.mask)
        own_names = [axis.name for axis in node.axes if not axis.foreign]
        return value.masked(arrange(self.presence.along(own_names), own_names, node.names))

    def critical(self, df: Indices, level: float) -> Floats:
        """Returns Student's critical values. Those that the lock stored spare the import of scipy."""
        if df.ndim == 0:
            stored = self.criticals.get((int(df), level))
            return np.asarray(_one_critical(int(df), level) if stored is None else stored)
        distinct, positions = np.unique(df, return_inverse=True)
        values = np.array([self.critical(one_df, level) for one_df in distinct])
        return values[positions].reshape(df.shape)

    def flag(self, concern: Concern, node: Node, cells: Truths) -> None:
        """Raises a concern for each member of the batch in which any of `cells` is true."""
        if np.count_nonzero(cells):
            members = cells.reshape(len(cells), -1).any(-1) if cells.ndim else cells
            self.flags.append(Flag(concern, node, np.asarray(members)))


@lru_cache(maxsize=1024)
def _one_critical(df: int, level: float) -> float:
    return float(t_critical(df, level))


Compute = Callable[[Node, EvalContext], Value]
