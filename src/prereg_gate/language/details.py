"""What a node must remember besides its arguments. Each operation that needs a detail has a type for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..stats.significance import OneSampleTest
    from ..stats.two_samples import TwoSampleTest
    from .context import Compute
    from .nodes import Level, Node
    from .ranges import Range
    from .values import Value


class Constant(NamedTuple):
    """A literal or a parameter."""

    value: bool | Level


class Metric(NamedTuple):
    """A key or a column of the records."""

    name: str


class Given(NamedTuple):
    """A value from outside the records: a level of the candidate, or what an earlier stage reported or selected."""

    name: str
    levels: Sequence[Level] | None = None
    """Where the value is a level of a factor, all of that factor's levels."""
    stage: tuple[str, str] | None = None
    """The earlier stage, as its protocol and its name."""
    reported: str | None = None
    """The key under that stage's `reported`."""


class Planned(NamedTuple):
    """A value that the design fixes, with one entry for each cell of the node."""

    cells: Sequence[Level]
    is_factor: bool = False
    """The entries are the levels of the node's one axis."""


class Pick(NamedTuple):
    """One level of an axis, as in `x[arm == "ours"]`."""

    axis: str
    position: int
    level: Level


class Subset(NamedTuple):
    """Some levels of an axis, as in `x[arm != "ours"]`."""

    axis: str
    positions: Sequence[int]


class Mask(NamedTuple):
    """The conditions of a mask, as in `rt[correct and rt > 200]`. They follow the value among the node's arguments."""

    trims: tuple[bool, ...]
    """For each, whether it looks at the very value that it lets through."""


class Nested(NamedTuple):
    """The name of a factor of which each unit has its own levels."""

    name: str


class Output(NamedTuple):
    """A key of what the stage's own analysis wrote."""

    key: str


class Quantile(NamedTuple):
    """The share of the values that lie below a quantile."""

    share: float


class Correlation(NamedTuple):
    """The method of a correlation."""

    method: str


class LineUp(NamedTuple):
    """Where each of this stage's levels is along an earlier stage's axis, or -1 if it is not there."""

    axis: str
    positions: Sequence[int]


class Sign(NamedTuple):
    """One of `+ - * / **`."""

    words: str
    compute: Callable[[Value, Value], Value]
    range: Callable[[Range, Range], Range]
    is_zero: Callable[[bool, bool], bool]
    """Whether the result is sure to be 0, given the same of the two sides."""
    additive: bool = False


class Arithmetic(NamedTuple):
    """The signs between the terms of a chain such as `a + b * c - d`, which is folded from the left."""

    signs: tuple[Sign, ...]


class Relation(NamedTuple):
    """One of `< <= > >= == !=`, as the three ways in which its left side can lie and whether each meets it."""

    below: bool
    equal: bool
    above: bool

    @property
    def symbol(self) -> str:
        """How a rule writes it."""
        return _SPELLINGS[self][0]

    @property
    def words(self) -> str:
        """How the report says it."""
        return _SPELLINGS[self][1]

    @property
    def is_order(self) -> bool:
        """Whether it has a good side and a bad one, as `==` and `!=` do not."""
        return self.below != self.above

    @property
    def flipped(self) -> Relation:
        """The relation that means the same with the sides exchanged."""
        return Relation(below=self.above, equal=self.equal, above=self.below)

    @property
    def negated(self) -> Relation:
        """The relation that holds where this one does not."""
        return Relation(below=not self.below, equal=not self.equal, above=not self.above)


EQUAL = Relation(below=False, equal=True, above=False)
_SPELLINGS = {
    Relation(below=True, equal=False, above=False): ("<", "below"),
    Relation(below=True, equal=True, above=False): ("<=", "at most"),
    Relation(below=False, equal=False, above=True): (">", "above"),
    Relation(below=False, equal=True, above=True): (">=", "at least"),
    EQUAL: ("==", "equal to"),
    EQUAL.negated: ("!=", "not equal to"),
}
RELATIONS = {relation.symbol: relation for relation in _SPELLINGS}


class Comparison(NamedTuple):
    """The relations between the sides of a chain such as `a < b <= c`."""

    relations: tuple[Relation, ...]


class Method(NamedTuple):
    """One way to compute a confidence bound."""

    label: str
    """What a gate calls it."""
    title: str
    """What the report calls it."""
    compute: Compute
    range: Callable[[Node], Range]
    assumes_normal: bool = False
    """It is invalid on a few true-or-false values."""
    has_planned_critical: bool = False
    """It uses Student's critical value at n - 1 degrees of freedom, which a lock stores."""
    proviso: str = ""
    """What the report adds, if the records can choose another method."""


class Bound(NamedTuple):
    """The options of a confidence bound."""

    method: Method
    confidence: float
    sides: int
    units: int
    """How many are planned."""
    names_method: bool = False
    """The call says `method=`."""
    crossed: str | None = None
    """A replicate that all units share, and over whose levels the bound generalises too."""

    @property
    def level(self) -> float:
        """The one-sided confidence."""
        return self.confidence if self.sides == 1 else (1 + self.confidence) / 2


class Significance(NamedTuple):
    """The options of a p-value."""

    test: OneSampleTest | TwoSampleTest
    side: str
    units: int
    """How many are planned. For two samples, that is the most values that they can have in all."""
    if_all_zero: float
    """The p-value where the test has no answer because every value is 0."""
    agreement_is_truth: bool
    """Units that are all 0, or all 1, count as true or false however they were written."""
