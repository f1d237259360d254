"""A stage's rules, compiled and checked for the part that each plays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import listed
from ..language.compiler import compile_rule
from ..language.functions import FUNCTIONS
from ..language.needs import Need, needs_of
from ..language.nodes import Axis, Kind, Node, RuleError, as_kind, walk
from ..language.scope import Scope
from .capacity import Capacity, compile_capacity
from .faults import Faults
from .model import StageSpec


@dataclass(frozen=True)
class Rule:
    text: str
    node: Node
    whole: bool = False
    """In a stage with `select`: asked once of all the records, not of each candidate."""

    @cached_property
    def functions(self) -> frozenset[str]:
        """The names of the language's functions that the rule rests on."""
        return frozenset(node.op for node in walk([self.node])).intersection(FUNCTIONS)


@dataclass
class Rules:
    checks: dict[str, Rule] = field(default_factory=dict)
    validity: dict[str, Rule] = field(default_factory=dict)
    reported: dict[str, Rule] = field(default_factory=dict)
    fail_only_if: Rule | None = None
    exclude: Rule | None = None
    best: Rule | None = None
    capacity: Capacity | None = None

    @property
    def outcome(self) -> list[Node]:
        """The rules that say whether the result is good."""
        return [rule.node for rule in (*self.checks.values(), self.fail_only_if, self.best) if rule]

    @property
    def decisive(self) -> list[Node]:
        """The rules that bear on the verdict."""
        return [*self.outcome, *(rule.node for rule in (*self.validity.values(), self.exclude) if rule)]

    @cached_property
    def roots(self) -> list[Node]:
        tables = self.capacity.nodes.values() if self.capacity else ()
        return [*self.decisive, *(rule.node for rule in self.reported.values()), *tables]

    @cached_property
    def needs(self) -> dict[str, Need]:
        return needs_of(self.roots)

    @cached_property
    def given(self) -> dict[str, Node]:
        return {node.options["name"]: node for node in walk(self.roots) if node.op == "given"}

    def planned_criticals(self) -> set[tuple[int, float]]:
        """The degrees of freedom and the level of each t bound, if no unit is excluded."""
        bounds = (node.options for node in walk(self.roots) if node.options.get("method") == "t")
        return {(options["units"] - 1, options["level"]) for options in bounds}


def kind_of(axis: Axis) -> Kind:
    return (
        "text"
        if not isinstance(axis.levels, range) and any(isinstance(each, str) for each in axis.levels)
        else "number"
    )


def _single(node: Node) -> Node:
    if node.axes:
        axes, text = listed(node.names), node.text
        averaged = node.op == "compare" and node.args[0].axes
        example = f"mean({node.args[0].text}){text.partition(node.args[0].text)[2]}" if averaged else f"mean({text})"
        each = f"`every({text})` to demand it of each, or " if node.kind != "number" else ""
        raise RuleError(f"This gives a value for each {axes}, and one value is needed.", f"Write {each}`{example}`.")
    if not node.has_metric:
        raise RuleError("This uses no metric, so the records cannot change it.", "Name a metric of the records in it.")
    return node


def _check(node: Node) -> Node:
    return _single(as_kind(node, "truth"))


def _first(rule: str, scopes: Iterable[tuple[Scope, bool]], shape: Callable[[Node], Node]) -> Rule:
    """The rule in the first scope in which it makes sense."""
    errors = []
    for scope, whole in scopes:
        try:
            return Rule(rule, shape(compile_rule(rule, scope)), whole)
        except RuleError as error:
            errors.append(error)
    raise errors[0]


def _by_value(node: Node, seen: set[tuple[Node, bool]], hidden: bool = False) -> Iterator[str]:
    """The metrics whose values `node` looks at. `finite(a - b)` does not look, but `finite(log(a))` does."""
    if (node, hidden) in seen:
        return
    seen.add((node, hidden))
    if node.op == "metric" and not hidden:
        yield node.options["name"]
    transparent = node.op in ("pick", "negate", "abs", "mean") or (
        node.op == "arithmetic" and set(node.options["operators"]) <= {"+", "-"}
    )
    for arg in node.args:
        yield from _by_value(arg, seen, node.op == "finite" or (hidden and transparent))


def looked_at(node: Node) -> Iterator[str]:
    return _by_value(node, set())


def refuse_outcome(node: Node, rules: Rules) -> None:
    judged = {name.casefold().strip() for name in needs_of(rules.outcome)}
    for name in looked_at(node):
        if name.casefold().strip() in judged:
            raise RuleError(
                f"The checks use `{name}`, and dropping records on the outcome buys passes.",
                f"Use only `finite({name})` here, or a metric that the checks do not use.",
            )


def _per_candidate(scope: Scope, among: Iterable[str]) -> Scope:
    chosen = [axis for axis in scope.axes if axis.name in among]
    levels = {
        axis.name: Node("given", kind_of(axis), options={"name": axis.name, "levels": axis.levels}) for axis in chosen
    }
    axes = tuple(axis for axis in scope.axes if axis not in chosen)
    return replace(scope, axes=axes, names=scope.names | levels, candidates=tuple(levels), expansions={})


def _exclusion(node: Node, scope: Scope) -> Node:
    node = scope.fitted(as_kind(node, "truth"), scope.axes)
    if scope.unit not in node.names:
        raise RuleError("`when` is asked of each record or unit.", "Leave out the summary.")
    return node


def _refuse_two_kinds(rules: Rules, faults: Faults) -> None:
    for name, need in rules.needs.items():
        if need.number and need.spellings:
            faults.add(
                "",
                (
                    f'`{name}` is compared with the text "{min(need.spellings)}", '
                    "and also used as a number or truth value."
                ),
                "Use it in one way. Text needs no `finite`: where it is unknown, so is the comparison.",
            )


def compile_rules(spec: StageSpec, whole: Scope, faults: Faults) -> Rules:
    """With `select`, a rule is asked of each candidate. Only one that names a candidate's axis is asked of all."""
    rules = Rules()
    each = _per_candidate(whole, spec.select.among) if spec.select else whole
    if spec.capacity:
        rules.capacity = compile_capacity(spec.capacity, each, faults.under("capacity"))
    if rules.capacity:
        each.names.update({f"capacity.{name}": node for name, node in rules.capacity.nodes.items()})
    own, both = [(each, False)], [(each, False), (whole, True)] if spec.select else [(each, False)]

    def one(key: str, text: str | None, scopes: list[tuple[Scope, bool]], shape: Callable[[Node], Node]) -> Rule | None:
        rests_on_a_fault = spec.capacity and not rules.capacity and "capacity." in (text or "")
        with faults.at(key, text or ""):
            return _first(text, scopes, shape) if text and not rests_on_a_fault else None
        return None

    def table(key: str, scopes: list[tuple[Scope, bool]], shape: Callable[[Node], Node]) -> dict[str, Rule]:
        found = {name: one(f"{key}.{name}", text, scopes, shape) for name, text in getattr(spec, key).items()}
        return {name: rule for name, rule in found.items() if rule}

    rules.checks = table("checks", own, _check)
    rules.validity = table("validity", both, _check)
    rules.reported = table("reported", both, lambda node: node)
    rules.fail_only_if = one("fail_only_if", spec.fail_only_if, own, _check)
    if spec.select:
        rules.best = one("select.best", spec.select.best, own, lambda node: _single(as_kind(node, "number")))
    if spec.exclude:
        rules.exclude = one("exclude.when", spec.exclude.when, [(whole, True)], lambda node: _exclusion(node, whole))
    if rules.exclude:
        with faults.at("exclude.when", rules.exclude.text):
            refuse_outcome(rules.exclude.node, rules)
    _refuse_two_kinds(rules, faults)
    return rules
