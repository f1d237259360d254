"""A compiled rule is a tree of nodes, each of which knows its kind and its axes before any record exists."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeVar

from .details import Comparison, Constant, Given, Mask, Metric, Pick, Planned, Relation

if TYPE_CHECKING:
    from .operation import Operation
    from .ranges import Range

Level = int | float | str
Kind = Literal["number", "truth", "text", "cell"]
"""What a node holds. "cell" is a metric whose use does not say, as on either side of `==`."""

Arrangement = Literal["crossed", "between", "counted", "nested"]
"""How a factor meets the units.

- "crossed": its levels are listed, and each unit has them all. A unit whose levels are listed is crossed too.
- "between": its levels are listed, and each unit has one of them.
- "counted": it is the unit, of which only the number is fixed.
- "nested": each unit has whatever levels it has. An array has as many places as the unit with the most.
"""

Detail = TypeVar("Detail")


class RuleError(Exception):
    """A fault in a rule. The compiler fills in `span`, the place in the rule's text."""

    def __init__(self, message: str, remedy: str, span: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy
        self.span = span
        self.in_definition = False

    def inside(self, name: str) -> RuleError:
        """Returns this fault as seen from a rule that uses the derived `name`. It names the innermost definition."""
        error = RuleError(self.message if self.in_definition else f"In `{name}`: {self.message}", self.remedy)
        error.in_definition = True
        return error


@dataclass(frozen=True)
class Axis:
    """A factor and its levels."""

    name: str
    levels: Sequence[Level]
    foreign: bool = False
    """It is an earlier stage's axis. Its units are not this stage's, so they are never excluded or resampled."""
    arrangement: Arrangement = "crossed"

    @property
    def is_open(self) -> bool:
        """Whether only the records give the levels. Until then, `levels` holds stand-ins that name nothing."""
        return self.arrangement in ("counted", "nested")

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def kind(self) -> Kind:
        """The kind of the factor's name in a rule: text if any level is."""
        if isinstance(self.levels, range):
            return "number"
        return "text" if any(isinstance(level, str) for level in self.levels) else "number"


@dataclass(frozen=True, eq=False)
class Node:
    """One operation on its arguments. Nodes are shared, and compare by identity, so a derived name is computed once."""

    operation: Operation
    kind: Kind
    axes: tuple[Axis, ...] = ()
    args: tuple[Node, ...] = ()
    detail: object = None
    """One of the types in `details`, if the operation needs one."""
    text: str = ""
    """As the rule has it."""
    label: str = ""
    """For a value that the tool provides, the words that stand for it in place of its workings."""
    shortens: bool = False
    """For a name or a number: a widened 32-bit float in it stands for its short decimal."""

    def detail_as(self, expected: type[Detail]) -> Detail:
        """Returns the detail, for code that knows which type this node's operation has."""
        assert isinstance(self.detail, expected)
        return self.detail

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the axes."""
        return tuple(axis.name for axis in self.axes)

    def axis(self, name: str) -> Axis:
        """Returns the axis of this name."""
        return self.axes[self.names.index(name)]

    def axes_without(self, name: str) -> tuple[Axis, ...]:
        """Returns all other axes."""
        return tuple(axis for axis in self.axes if axis.name != name)

    def place_of(self, name: str) -> int | None:
        """Returns where the stage's own axis of this name is in the node's array, whose axis 0 is the batch."""
        if name not in self.names or self.axis(name).foreign:
            return None
        return 1 + self.names.index(name)

    @property
    def dropped_axes(self) -> list[Axis]:
        """The axes of the first argument that the node does not keep."""
        return [axis for axis in self.args[0].axes if axis.name not in self.names]

    @cached_property
    def depth(self) -> int:
        """The height of the tree."""
        return 1 + max((arg.depth for arg in self.args), default=0)

    @cached_property
    def parts(self) -> tuple[Node, ...]:
        """The node and all that it rests on, each once and parents first."""
        return tuple(walk([self]))

    @cached_property
    def has_mask(self) -> bool:
        """Whether some part is a mask."""
        return isinstance(self.detail, Mask) or any(arg.has_mask for arg in self.args)

    @cached_property
    def has_metric(self) -> bool:
        """Whether the records can change the value."""
        return self.metric is not None or any(arg.has_metric for arg in self.args)

    @cached_property
    def range(self) -> Range:
        """What the node can come to, whatever the records hold."""
        return self.operation.range(self)

    @cached_property
    def identity(self) -> Hashable:
        """Equal for two nodes that are written alike, and so always have the same value."""
        return self.operation, self.names, repr(self.detail), tuple(arg.identity for arg in self.args)

    @property
    def metric(self) -> str | None:
        """The name of the metric, if the node is one."""
        return self.detail.name if isinstance(self.detail, Metric) else None

    @property
    def constant(self) -> bool | Level | None:
        """The value, if the node is a literal or a parameter."""
        return self.detail.value if isinstance(self.detail, Constant) else None

    @property
    def levels(self) -> Sequence[Level] | None:
        """The levels of the factor, if the node is a factor's name."""
        if isinstance(self.detail, Given):
            return self.detail.levels
        if isinstance(self.detail, Planned) and self.detail.is_factor:
            return self.detail.cells
        return None

    @property
    def pick(self) -> Pick | None:
        """The level that the node picks, if it picks one."""
        return self.detail if isinstance(self.detail, Pick) else None

    @property
    def unpicked(self) -> Node:
        """The node under any square brackets."""
        return self.args[0].unpicked if self.operation.selects else self

    @property
    def relations(self) -> tuple[Relation, ...]:
        """The relations between the arguments if the node is a comparison, and otherwise none."""
        return self.detail.relations if isinstance(self.detail, Comparison) else ()


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Yields each node once, left to right, parents first. It goes no deeper where `stop` holds."""
    visited: set[Node] = set()
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        if node not in visited:
            visited.add(node)
            yield node
            if stop is None or not stop(node):
                stack.extend(reversed(node.args))


def listed_replicates(inference: Node) -> list[str]:
    """Returns the replicates that a bound or a test averages over, and does not generalise beyond."""
    names: dict[str, None] = {}
    for node in inference.parts:
        if node.operation.is_unit_mean:
            names.update({axis.name: None for axis in node.dropped_axes if len(axis) > 1 and not axis.is_open})
    return list(names)


def as_kind(node: Node, kind: Literal["number", "truth"]) -> Node:
    """Returns `node` for a place that needs this kind. That is how a metric learns what its records must hold."""
    if node.kind == "cell":
        args = (as_kind(node.args[0], kind), *node.args[1:]) if node.operation.selects else node.args
        return replace(node, kind=kind, args=args)
    if node.kind == "text":
        remedy = 'List the texts that count, as in `day in ["2027-01-02", "2027-01-03"]`, or record a number.'
        raise RuleError(f"`{node.text}` is text, which can only be compared with `==`, `!=` or `in`.", remedy)
    # Stops the slip of a forgotten threshold, by which any number but 0 would pass.
    if kind == "truth" and node.kind != "truth":
        raise RuleError(
            f"`{node.text}` is a number, and true or false is needed here.",
            f"Compare it with a threshold: `{node.text} >= ...`.",
        )
    return node
