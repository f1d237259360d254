"""A call of a function as the compiler read it, with the steps from which `shapes` checks it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from ..errors import listed, suggestion
from .details import Bound, Method
from .nodes import Axis, Kind, Level, Node, RuleError, as_kind
from .operation import Operation
from .operators import AT_EACH_LEVEL, UNIT_MEAN
from .pairing import groups_of
from .scope import Scope

Choice = TypeVar("Choice", str, int)


class Call(NamedTuple):
    """A function with its compiled arguments."""

    function: Operation
    arguments: tuple[Node, ...]
    scope: Scope
    by: tuple[str, ...] | None
    """The axes to keep, or None if the call does not say."""
    versus: Node | None
    """The other arm, of a comparison that is not paired."""
    options: Mapping[str, bool | Level]
    """The other keywords, which are all constants."""
    crossed: tuple[str, ...] = ()
    """The axes that `crossed` names."""

    def node(self, kind: Kind, axes: tuple[Axis, ...], args: Sequence[Node], detail: object = None) -> Node:
        """Returns the node of this call."""
        return Node(self.function, kind, axes, tuple(args), detail)

    def operands(self, kind: Literal["number", "truth"]) -> tuple[Node, ...]:
        """Returns the arguments as this kind, ready to be lined up with each other."""
        operands = tuple(as_kind(argument, kind) for argument in self.arguments)
        return self.scope.aligned(operands) if len(operands) > 1 else operands

    def axes_of(self, operands: Sequence[Node]) -> tuple[Axis, ...]:
        """Returns the axes that the operands have between them."""
        return self.scope.joined(operands) if len(operands) > 1 else operands[0].axes

    def kept_axes(self, *operands: Node) -> tuple[Axis, ...]:
        """Returns the axes that `by` names. A value that keeps the unit keeps its group."""
        by = self.by or ()
        axes = self.axes_of(operands)
        names = [axis.name for axis in axes]
        for name in by:
            if name not in names:
                has = f"It has {listed(names)}." if names else "It is a single value."
                raise RuleError(f"`{operands[0].text}` has no axis `{name}` to keep.", suggestion(name, names) + has)
        if self.scope.unit in by:
            return tuple(axis for axis in axes if axis.name in by or axis.arrangement == "between")
        for axis in axes:
            if axis.name in by and axis.arrangement == "nested":
                raise RuleError(
                    f"Each unit has its own levels of `{axis.name}`, so they cannot be kept across units.",
                    f"Keep the unit too, as in `by=({self.scope.unit}, {axis.name})`, or list the factor's levels.",
                )
        return tuple(axis for axis in axes if axis.name in by)

    def choice(self, keyword: str, choices: Iterable[Choice], default: Choice | None = None) -> Choice:
        """Returns an option that must be one of a few. Without a default, the call has to give it."""
        value = self.options.get(keyword, default)
        spellings = []
        for choice in choices:
            if choice == value and not isinstance(value, bool):
                return choice
            spellings.append(f'"{choice}"' if isinstance(choice, str) else str(choice))
        message = f"`{self.function.name}` needs `{keyword}=` to be {' or '.join(spellings)}."
        raise RuleError(message, "Give one of these.")

    def method(self, methods: Mapping[str, Method], default: str) -> Method:
        """Returns the method that the call names, or else the default of the protocol's revision."""
        return methods[self.choice("method", methods, default)]

    def bound(self, method: Method, units: int) -> Bound:
        """Returns the detail of a confidence bound."""
        sides = self.choice("sides", (1, 2), 1)
        confidence = self.options.get("confidence", self.scope.confidence)
        # At 0.5 or less, a lower bound would lie above its estimate. Nearer to 1, the two-sided level rounds to 1.
        if not isinstance(confidence, float) or not 0.5 < confidence < 1 - 1e-15:
            raise RuleError("`confidence` must be over 0.5 and under 1.", "Write 95% as `confidence=0.95`.")
        return Bound(method, confidence, sides, units, names_method="method" in self.options)

    def unit_means(self, node: Node) -> Node:
        """Returns `node` averaged over its replicates, so that they cannot count as independent observations."""
        scope = self.scope
        kept = self.kept_axes(node)
        across = (scope.unit, *scope.between, *self.crossed)
        averaged = [axis for axis in node.axes if axis not in kept and axis.name not in across]
        for axis in averaged:
            # Stops the slip of averaging over the arms in silence.
            if len(axis) > 1 and axis.name not in scope.replicates:
                level = f'"{axis.levels[0]}"' if isinstance(axis.levels[0], str) else axis.levels[0]
                raise RuleError(
                    f"`{node.text}` still has the axis `{axis.name}`, which is neither the unit nor a replicate.",
                    f"Pick a level, as in `x[{axis.name} == {level}]`, keep it with `by={axis.name}`, "
                    "or list it under `replicates`.",
                )
        if scope.unit in (self.by or ()):
            return node
        if any(len(axis) > 1 for axis in averaged):
            axes = tuple(axis for axis in node.axes if axis not in averaged)
            node = Node(UNIT_MEAN, "number", axes, (node,), text=node.text)
        is_by_replicate = any(axis.name in scope.replicates for axis in kept)
        if is_by_replicate and node.has_mask:
            return Node(AT_EACH_LEVEL, node.kind, node.axes, (node,), text=node.text)
        return node

    def unit_sample(self, node: Node, least: int) -> Node:
        """Returns the unit means that a bound or a test is taken over."""
        name = self.function.name
        unit = self.scope.unit
        # Stops a bound across replicates, which would claim more certainty than the units give.
        if unit not in node.names or unit in (self.by or ()):
            raise RuleError(
                f"`{name}` works across units, and the axis `{unit}` is not there to work across.",
                f"Give it a value for each {unit}, and leave `{unit}` out of `by`.",
            )
        if self.scope.too_few(self.units_of(node), least):
            raise RuleError(f"`{name}` needs at least {least} units.", f"Add levels of `{unit}`.")
        return self.unit_means(node)

    def unit_samples(self, kind: Literal["number", "truth"], least: int) -> list[Node]:
        """Returns the unit means of the argument, and of `versus` if the call has it.

        `versus` need not have the axes that `by` keeps, so that several arms can be held against one.
        """
        arms = self.arguments if self.versus is None else (*self.arguments, self.versus)
        first, *others = (as_kind(arm, kind) for arm in self.scope.aligned(arms))
        samples = [self.unit_sample(first, least)]
        for other in others:
            by = tuple(name for name in self.by or () if name in other.names)
            samples.append(self._replace(by=by).unit_sample(other, least))
            for name in (*by, self.scope.unit):
                if first.axis(name) != other.axis(name):
                    raise RuleError(f"The two samples have different levels of `{name}`.", "Keep the same on both.")
            if self.scope.too_few(self.units_in(samples), 2 * least):
                message = f"`{self.function.name}` needs at least {least} units in each group."
                raise RuleError(message, f"Plan for more of `{self.scope.unit}`.")
        return samples

    def units_in(self, samples: Sequence[Node]) -> int:
        """Returns the most values that one or two samples can have in all. Two groups share the planned units."""
        units = self.units_of(samples[0])
        for factor in self.scope.between:
            groups = [groups_of(sample, self.scope.unit, factor) for sample in samples]
            if all(groups) and not set.intersection(*groups):
                return units
        return units * len(samples)

    def units_of(self, node: Node) -> int:
        """Returns how many units are planned for a node that has the unit's axis."""
        return len(node.axis(self.scope.unit))
