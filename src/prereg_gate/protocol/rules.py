"""A stage's rules, compiled and checked for the part that each plays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..errors import listed
from ..language.alpha import risk_of
from ..language.compiler import compile_rule
from ..language.defaults import with_default
from ..language.details import Bound, Given, Nested, Output
from ..language.functions import FUNCTIONS
from ..language.needs import Need, needs_of
from ..language.nodes import Node, RuleError, as_kind, walk
from ..language.operators import GIVEN
from ..language.revisions import Revision
from ..language.scope import Scope
from ..stats.bounds import t_critical
from .capacity.tables import Capacity
from .faults import Faults
from .model import StageSpec


class Rule(NamedTuple):
    """One expression of a stage."""

    text: str
    node: Node
    whole: bool = False
    """In a stage with `select`: it is asked once of all the records, and not of each candidate."""

    @property
    def functions(self) -> frozenset[str]:
        """The names of the language's functions that the rule rests on. A mean over replicates counts as `mean`."""
        return frozenset(node.operation.name for node in self.node.parts).intersection(FUNCTIONS)


@dataclass(frozen=True, eq=False, repr=False)
class Rules:
    """All of a stage's rules. One that has a fault is left out."""

    checks: dict[str, Rule]
    validity: dict[str, Rule]
    reported: dict[str, Rule]
    fail_only_if: Rule | None
    exclude: Rule | None
    best: Rule | None
    capacity: Capacity | None
    named_outcomes: dict[str, Rule]
    """Names for what is found. They decide nothing."""
    analysed: tuple[Node, ...]
    """The metrics that the stage's own analysis reads."""
    defaults: Revision
    """The protocol's revision, with the stage's own `defaults` in it."""

    @cached_property
    def alphas(self) -> dict[str, float | None]:
        """Each check's nominal chance of passing falsely, or None if it states none."""
        risks = {name: risk_of(rule.node) for name, rule in self.checks.items()}
        return {name: risk.alpha if risk else None for name, risk in risks.items()}

    @property
    def needed_to_pass(self) -> list[Node]:
        """The checks and the validity rules."""
        return [rule.node for rule in (*self.checks.values(), *self.validity.values())]

    @property
    def outcome(self) -> list[Node]:
        """The rules that say whether the result is good."""
        return [rule.node for rule in (*self.checks.values(), self.fail_only_if, self.best) if rule]

    @property
    def decisive(self) -> list[Node]:
        """The rules that bear on the verdict."""
        preconditions = [rule.node for rule in (*self.validity.values(), self.exclude) if rule]
        return self.outcome + preconditions

    @property
    def written(self) -> list[Rule]:
        """The rules that are asked of the units that are left."""
        tables = (self.checks, self.validity, self.reported, self.named_outcomes)
        return [*(rule for table in tables for rule in table.values()), *filter(None, (self.fail_only_if, self.best))]

    @cached_property
    def roots(self) -> list[Node]:
        """All that is evaluated."""
        shown = [rule.node for rule in (*self.reported.values(), *self.named_outcomes.values())]
        tables = list(self.capacity.nodes.values()) if self.capacity else []
        return [*self.decisive, *shown, *tables, *self.analysed]

    @cached_property
    def needs(self) -> dict[str, Need]:
        """How the rules use each metric."""
        return needs_of(self.roots)

    @cached_property
    def outputs(self) -> dict[str, Need]:
        """How the rules use each value of the analysis, by its key."""
        needs: dict[str, Need] = {}
        for node in walk(self.roots):
            if isinstance(node.detail, Output):
                need = needs.setdefault(node.detail.key, Need())
                need.number |= node.kind != "cell"
                need.truth |= node.kind == "truth"
        return needs

    @property
    def needs_analysis(self) -> bool:
        """Whether a pass rests on the stage's own analysis."""
        return any(isinstance(node.detail, Output) for node in walk(self.needed_to_pass))

    @cached_property
    def nested_factors(self) -> dict[str, bool]:
        """The nested factors that some rule names, each with whether one takes its levels for numbers."""
        as_numbers: dict[str, bool] = {}
        for node in walk(self.roots):
            if isinstance(node.detail, Nested):
                as_numbers[node.detail.name] = as_numbers.get(node.detail.name, False) or node.kind != "cell"
        return as_numbers

    @cached_property
    def given(self) -> dict[str, Node]:
        """The values from outside the records that the rules use, by name."""
        return {node.detail.name: node for node in walk(self.roots) if isinstance(node.detail, Given)}

    @property
    def stages_read(self) -> list[tuple[str, str]]:
        """The earlier stages whose values the rules use, each as its protocol and its name."""
        stages = [node.detail_as(Given).stage for node in self.given.values()]
        return [stage for stage in dict.fromkeys(stages) if stage]

    @cached_property
    def planned_criticals(self) -> dict[tuple[int, float], float]:
        """Student's critical values that the bounds need if no unit is left out, by degrees of freedom and level."""
        bounds = [node.detail for node in walk(self.roots) if isinstance(node.detail, Bound)]
        planned = {(bound.units - 1, bound.level) for bound in bounds if bound.method.has_planned_critical}
        return {(df, level): float(t_critical(df, level)) for df, level in planned}


Role = Callable[[Node], Node]
"""Checks that a compiled rule can play its part, and returns it as that part needs it."""


def _one_value(node: Node) -> Node:
    """Requires a single value that depends on the records."""
    # Stops the slip of leaving open whether a threshold is for each value or for their mean.
    if node.axes:
        summary = f"mean({node.text})"
        if node.relations and node.args[0].axes:
            subject = node.args[0].text
            summary = f"mean({subject}){node.text.partition(subject)[2]}"
        every = "" if node.kind == "number" else f"`every({node.text})` to demand it of each, or "
        message = f"This gives a value for each {listed(node.names)}, and one value is needed."
        raise RuleError(message, f"Write {every}`{summary}`.")
    # Stops a check that passes whatever happens.
    if not node.has_metric:
        raise RuleError("This uses no metric, so the records cannot change it.", "Name a metric of the records in it.")
    return node


def _decisive(node: Node) -> Node:
    """Refuses a function that is only for showing."""
    for part in node.parts:
        if part.operation.only_reported:
            message = f"`{part.operation.name}` can decide nothing."
            raise RuleError(message, "Move it to `reported`. `exclude.at_most` limits the exclusions.")
    return node


def _check(node: Node) -> Node:
    return _one_value(_decisive(as_kind(node, "truth")))


def _named_outcome(node: Node) -> Node:
    """Lets `true` through, which names all that the outcomes before it do not."""
    return node if node.constant is True else _one_value(as_kind(node, "truth"))


def _score(node: Node) -> Node:
    return _one_value(_decisive(as_kind(node, "number")))


def _anything(node: Node) -> Node:
    return node


def _exclusion(node: Node, scope: Scope) -> Node:
    node = scope.fitted(_decisive(as_kind(node, "truth")), scope.axes)
    if scope.unit not in node.names:
        raise RuleError("`when` is asked of each record or unit.", "Leave out the summary.")
    if any(isinstance(part.detail, Output) for part in node.parts):
        raise RuleError("The analysis is run after the exclusions, so it cannot choose them.", "Use a metric.")
    return node


def _per_candidate(scope: Scope, among: Sequence[str]) -> Scope:
    """Returns the scope in which a metric has one candidate's records, and its factors stand for its levels."""
    levels = {}
    for axis in scope.axes:
        if axis.name in among:
            levels[axis.name] = Node(GIVEN, axis.kind, detail=Given(axis.name, axis.levels))
    axes = tuple(axis for axis in scope.axes if axis.name not in among)
    return replace(scope, axes=axes, names=scope.names | levels, candidates=tuple(levels), expansions={})


class _View(NamedTuple):
    """A scope to compile a rule in, and whether that makes it a rule of all the records."""

    scope: Scope
    whole: bool


class _RuleCompiler:
    """Compiles rules, and collects the fault of each that has one."""

    def __init__(self, faults: Faults, capacity_is_faulty: bool) -> None:
        self.faults = faults
        self.capacity_is_faulty = capacity_is_faulty

    def rule(self, key: str, text: str | None, role: Role, views: Sequence[_View]) -> Rule | None:
        """Compiles a rule in the first view in which it makes sense."""
        # A fault in the capacity table is reported there, and not again for each rule that reads the table.
        if not text or (self.capacity_is_faulty and "capacity." in text):
            return None
        errors = []
        for scope, whole in views:
            try:
                return Rule(text, role(compile_rule(text, scope)), whole)
            except RuleError as error:
                errors.append(error)
        with self.faults.at(key, text):
            raise errors[0]
        return None

    def table(self, key: str, texts: Mapping[str, str], role: Role, views: Sequence[_View]) -> dict[str, Rule]:
        rules = {name: self.rule(f"{key}.{name}", text, role, views) for name, text in texts.items()}
        return {name: rule for name, rule in rules.items() if rule}


def stage_defaults(spec: StageSpec, revision: Revision, faults: Faults) -> Revision:
    """Returns the protocol's revision, with the defaults that the stage asks for by name."""
    for name, choice in spec.defaults.items():
        with faults.at(f"defaults.{name}"):
            revision = with_default(revision, name, choice)
    return revision


def compile_rules(spec: StageSpec, scope: Scope, faults: Faults) -> Rules:
    """Compiles a stage's rules.

    With `select`, a rule is asked of each candidate. An exclusion is asked of all the records, and so is a `validity`
    or `reported` rule that names a candidate's axis.
    """
    own_scope = _per_candidate(scope, spec.select.among) if spec.select else scope
    capacity = None
    if spec.capacity:
        from .capacity.build import compile_capacity  # late, because few stages have one

        capacity = compile_capacity(spec.capacity, own_scope, faults.under("capacity"))
    if capacity:
        own_scope.names.update({f"capacity.{name}": node for name, node in capacity.nodes.items()})

    own = [_View(own_scope, whole=False)]
    whole = [_View(scope, whole=True)]
    either = own + whole if spec.select else own
    best = spec.select.best if spec.select else None
    when = spec.exclude.when if spec.exclude else None
    compiler = _RuleCompiler(faults, capacity_is_faulty=bool(spec.capacity and not capacity))
    rules = Rules(
        checks=compiler.table("checks", spec.checks, _check, own),
        validity=compiler.table("validity", spec.validity, _check, either),
        reported=compiler.table("reported", spec.reported, _anything, either),
        fail_only_if=compiler.rule("fail_only_if", spec.fail_only_if, _check, own),
        best=compiler.rule("select.best", best, _score, own),
        exclude=compiler.rule("exclude.when", when, lambda node: _exclusion(node, scope), whole),
        capacity=capacity,
        named_outcomes=compiler.table("outcomes", spec.outcomes, _named_outcome, own),
        analysed=scope.analysed,
        defaults=scope.revision,
    )
    _refuse_text_as_number(rules, faults)
    return rules


def _refuse_text_as_number(rules: Rules, faults: Faults) -> None:
    """Stops the slip of a metric that no record could give in both the forms that the rules ask for."""
    for name, need in rules.needs.items():
        if need.number and need.spellings:
            faults.add(
                "",
                f'`{name}` is compared with the text "{min(need.spellings)}", '
                "and also used as a number or truth value.",
                "Use it in one way, or record it under two names.",
            )
