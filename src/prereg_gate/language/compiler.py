"""Compiles a rule's text to a checked tree of nodes. Syntax that is not listed here is refused."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..errors import listed, suggestion
from ..stats.ties import shortened_number
from . import brackets, operators, shapes
from .calls import Call
from .details import RELATIONS, Arithmetic, Comparison, Output, Sign
from .functions import FUNCTIONS
from .literals import comparable, literal, position_of
from .nodes import Kind, Level, Node, RuleError, as_kind
from .operation import Operation
from .scope import Scope
from .syntax import MAX_DEPTH, MAX_LENGTH, Source, too_deep, too_long

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_MAX_HEIGHT = MAX_DEPTH + 2  # of a tree of nodes, which also has leaves and means that the text does not show


def compile_rule(rule: str, scope: Scope) -> Node:
    """Returns the tree of a rule, or raises a RuleError with the place of the fault."""
    return _Compiler(rule, scope, expanding=(), depth=0).compile()


def _unsupported(text: str) -> RuleError:
    return RuleError(
        f"`{text}` is not part of the check language.",
        "It has `+ - * / **`, comparisons, `in [...]`, `and or not`, `x[factor == level]` and its own functions.",
    )


def _not_too_deep(node: Node) -> Node:
    if node.depth > _MAX_HEIGHT:
        raise too_deep()
    return node


def _elements(tree: ast.expr) -> list[ast.expr]:
    """Returns the items of `(a, b)` or `[a, b]`. Anything else is one item."""
    return tree.elts if isinstance(tree, ast.List | ast.Tuple | ast.Set) else [tree]


class _Compiler:
    """Compiles one text: a rule, or the definition of a derived name in it."""

    def __init__(self, rule: str, scope: Scope, expanding: tuple[str, ...], depth: int) -> None:
        self.source = Source(rule)
        self.scope = scope
        self.expanding = expanding
        """The derived names whose definitions this text is inside."""
        self.depth = depth
        self.length = len(rule)
        """With the derived names so far expanded."""
        self.axis_names: Mapping[str, Node] = {}
        """Within square brackets, the axes of the value that are not the stage's own factors."""

    def compile(self) -> Node:
        return self.node(self.source.tree)

    def node(self, tree: ast.expr) -> Node:
        """Compiles one part. An error gets the place of the innermost part that raised it."""
        text = self.source.of(tree)
        self.depth += 1
        try:
            if self.depth > MAX_DEPTH + 1:
                raise too_deep()
            if type(tree) not in _SYNTAX:
                raise _unsupported(text)
            node = _SYNTAX[type(tree)](self, tree)
            is_name = not node.args or isinstance(node.detail, Output)
            may_be_single = is_name and not isinstance(node.constant, int | str)
            if may_be_single and isinstance(node.constant, float):
                may_be_single = shortened_number(node.constant) != node.constant
            shortens = may_be_single and self.scope.revision.single_precision == "short"
            return replace(node, text=text, shortens=shortens)
        except RuleError as error:
            error.span = error.span or self.source.span(tree)
            raise
        finally:
            self.depth -= 1

    def _combined(self, operation: Operation, kind: Kind, args: list[Node], detail: object = None) -> Node:
        """Returns the node of an operator, whose arguments are lined up by the names of their axes."""
        aligned = self.scope.aligned(args)
        return Node(operation, kind, self.scope.joined(aligned), aligned, detail)

    def constant(self, tree: ast.Constant) -> Node:
        return literal(tree.value, self.source.of(tree))

    def _parameter(self, name: str) -> object:
        """Returns the parameter at a dotted path, or None. TOML has no null."""
        value: object = self.scope.parameters
        for key in name.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    def name(self, tree: ast.Name | ast.Attribute) -> Node:
        """Compiles a name. One that the protocol does not define is a metric."""
        scope = self.scope
        name = self.source.dotted(tree)
        if name is None:
            raise _unsupported(self.source.of(tree))
        if name in self.axis_names:
            return self.axis_names[name]
        if name in scope.refused:
            raise RuleError(*scope.refused[name])
        if name in scope.names:
            return scope.names[name]
        if name in scope.derived:
            return self._derived(name)
        parameter = self._parameter(name)
        if parameter is not None:
            return literal(parameter, name)
        if name in ("true", "false"):
            return operators.constant(name == "true")
        head, _, key = name.partition(".")
        if head == "analysis" and key and scope.analysed:
            return operators.output(key, scope.analysed)
        # Stops a misspelt `pilot.floor` from being read as a metric, which a runner could then set.
        if head != name and (head in scope.prefixes or head in scope.parameters):
            siblings = [other for other in scope.names if other.startswith(f"{head}.")]
            raise RuleError(
                f"`{name}` is not defined.",
                f"{suggestion(name, siblings)}A stage can use the `reported` values of the stages that it comes "
                f'`after`. For a metric of this name, write `field("{name}")`.',
            )
        return operators.metric(name, scope.axes)

    def _derived(self, name: str) -> Node:
        """Returns the tree of a derived name, which counts towards the limits each time that it is used."""
        if name in self.expanding:
            raise RuleError(
                f"`{name}` is defined in terms of itself.", f'For the metric of this name, write `field("{name}")`.'
            )
        expansion = self.scope.expansions.get(name) or self._expand(name)
        if isinstance(expansion, RuleError):
            raise expansion.inside(name)
        node, length = expansion
        self.length += length - len(name)
        if self.length > MAX_LENGTH:
            raise too_long()
        if self.depth + node.depth > _MAX_HEIGHT:
            raise too_deep()
        return node

    def _expand(self, name: str) -> tuple[Node, int] | RuleError:
        """Compiles a derived name's definition, and remembers what came of it."""
        try:
            inner = _Compiler(self.scope.derived[name], self.scope, (*self.expanding, name), self.depth)
            node = inner.compile()
        except RuleError as error:
            if not self.expanding:  # further in, the fault may lie with the names around this one
                self.scope.expansions[name] = error
            return error
        self.scope.expansions[name] = (node, inner.length)
        return node, inner.length

    def unary(self, tree: ast.UnaryOp) -> Node:
        if isinstance(tree.op, ast.Invert):
            raise _unsupported("~")
        if isinstance(tree.op, ast.Not):
            return self._combined(operators.NOT, "truth", [as_kind(self.node(tree.operand), "truth")])
        operand = as_kind(self.node(tree.operand), "number")
        if isinstance(tree.op, ast.UAdd):
            return operand
        if isinstance(operand.constant, int | float):  # so that -1 can be a level or an option
            return operators.constant(-operand.constant)
        return self._combined(operators.NEGATE, "number", [operand])

    def arithmetic(self, tree: ast.BinOp) -> Node:
        """Compiles a chain such as `a + b - c` to one node, so that a long sum is not a deep one."""
        terms: list[ast.expr] = []
        signs: list[Sign] = []
        left: ast.expr = tree
        while isinstance(left, ast.BinOp):
            if type(left.op) not in _SIGNS:
                raise _unsupported(self.source.of(left))
            terms.append(left.right)
            signs.append(operators.SIGNS[_SIGNS[type(left.op)]])
            left = left.left
        args = [as_kind(self.node(term), "number") for term in [left, *reversed(terms)]]
        operation = operators.ADDITION if all(sign.additive for sign in signs) else operators.ARITHMETIC
        return self._combined(operation, "number", args, Arithmetic(tuple(reversed(signs))))

    def connective(self, tree: ast.BoolOp) -> Node:
        args = [as_kind(self.node(part), "truth") for part in tree.values]
        return self._combined(operators.AND if isinstance(tree.op, ast.And) else operators.OR, "truth", args)

    def comparison(self, tree: ast.Compare) -> Node:
        if len(tree.ops) == 1 and isinstance(tree.ops[0], ast.In | ast.NotIn):
            return self._membership(tree)
        if any(type(sign) not in _RELATIONS for sign in tree.ops):
            raise _unsupported(self.source.of(tree))
        relations = tuple(RELATIONS[_RELATIONS[type(sign)]] for sign in tree.ops)
        sides = [self.node(side) for side in [tree.left, *tree.comparators]]
        if any(relation.is_order for relation in relations):
            sides = [as_kind(side, "number") for side in sides]
        else:
            sides = comparable(sides)
        return self._combined(operators.COMPARE, "truth", sides, Comparison(relations))

    def _membership(self, tree: ast.Compare) -> Node:
        sides = comparable([self.node(tree.left), *self._items(tree.comparators[0])])
        is_in = replace(self._combined(operators.IN, "truth", sides), text=self.source.of(tree))
        return is_in if isinstance(tree.ops[0], ast.In) else self._combined(operators.NOT, "truth", [is_in])

    def _items(self, tree: ast.expr) -> list[Node]:
        """Compiles what follows `in`: a list, or a parameter that holds one."""
        if isinstance(tree, ast.List | ast.Tuple | ast.Set) and tree.elts:
            return [self.node(item) for item in tree.elts]
        values = self._parameter(self.source.dotted(tree) or "")
        if not isinstance(values, list) or not values:
            raise RuleError("`in` needs a list that is not empty.", 'Write it as in `arm in ["a", "b"]`.')
        return [literal(value, repr(value)) for value in values]

    def subscript(self, tree: ast.Subscript) -> Node:
        """Compiles `x[a == 1, b != 2, x > 0]`, where `and` may stand for the comma. The picks come first."""
        node = self.node(tree.value)
        inside = tree.slice
        tests = _elements(inside)
        if isinstance(inside, ast.BoolOp) and isinstance(inside.op, ast.And):
            tests = inside.values
        conditions = []
        for test in tests:
            if isinstance(test, ast.Compare) and self._is_pick(node, test):
                node = _not_too_deep(self._pick(node, test))
            else:
                conditions.append(self._condition(node, test))
        return _not_too_deep(brackets.narrowed(node, conditions, self.scope))

    def _is_pick(self, node: Node, test: ast.Compare) -> bool:
        """Says whether a test names one level of a listed factor. Where no mask could stand, any `==` is meant to."""
        if len(test.ops) > 1 or not isinstance(test.ops[0], ast.Eq):
            return False
        name = self.source.of(test.left)
        if name in node.names:
            return not node.axis(name).is_open
        is_factor = name in self.scope.names and self.scope.names[name].levels is not None
        return is_factor or not brackets.can_be_masked(node, self.scope)

    def _condition(self, node: Node, test: ast.expr) -> Node:
        """Compiles a test in square brackets that is no pick."""
        outer = self.axis_names
        others = [
            axis for axis in node.axes if axis.foreign or axis.name not in (*self.scope.names, *self.scope.refused)
        ]
        self.axis_names = {axis.name: operators.factor(axis) for axis in others}
        condition = self.node(test)
        self.axis_names = outer
        if condition.kind not in ("truth", "cell") or not condition.axes:
            raise RuleError(
                "Square brackets pick levels of a factor, or hold a condition on the records.",
                'Write it as in `x[arm == "ours"]`, `x[arm != "ours"]` or `rt[rt > 200]`.',
            )
        return as_kind(condition, "truth")

    def _pick(self, node: Node, test: ast.Compare) -> Node:
        name = self.source.of(test.left)
        level = self.node(test.comparators[0])
        if name not in node.names:
            remedy = suggestion(name, node.names) + f"It has {listed(node.names) or 'none'}."
            raise RuleError(f"`{node.text}` has no axis `{name}`.", remedy, self.source.span(test.left))
        if level.constant is None:
            raise RuleError(f"`{level.text}` is not a level.", f'If it is text, write `"{level.text}"`.')
        return operators.picked(node, name, position_of(level, name, node.axis(name).levels))

    def call(self, tree: ast.Call) -> Node:
        """Compiles a call by its row in the table of functions."""
        name = self.source.of(tree.func)
        if name == "field":
            return self._field(tree)
        function = FUNCTIONS.get(name)
        if function is None or function.shape is None:
            remedy = suggestion(name, FUNCTIONS) + f"The functions are field, {', '.join(FUNCTIONS)}."
            raise RuleError(f"There is no function `{name}`.", remedy, self.source.span(tree.func))
        if len(tree.args) != function.arity:
            values = "one value" if function.arity == 1 else f"{function.arity} values"
            raise RuleError(f"`{name}` takes {values}.", "Give any options by name, as in `by=task_seed`.")
        keywords = _keywords(function, tree)
        by = self._axis_names(keywords.pop("by")) if "by" in keywords else None
        crossed = self._axis_names(keywords.pop("crossed")) if "crossed" in keywords else ()
        versus = self.node(keywords.pop("versus")) if "versus" in keywords else None
        options = {keyword: self._option(keyword, value) for keyword, value in keywords.items()}
        arguments = tuple(self._argument(function, argument) for argument in tree.args)
        return function.shape(Call(function, arguments, self.scope, by, versus, options, crossed))

    def _argument(self, function: Operation, tree: ast.expr) -> Node:
        if not (function.takes_list and isinstance(tree, ast.List | ast.Tuple)):
            return self.node(tree)
        items = [as_kind(self.node(item), "number") for item in tree.elts]
        return replace(shapes.list_of(items, self.scope), text=self.source.of(tree))

    def _field(self, tree: ast.Call) -> Node:
        """Compiles `field("val acc")`, which is no function but a way to write any metric's name."""
        key = tree.args[0] if len(tree.args) == 1 and not tree.keywords else None
        if not (isinstance(key, ast.Constant) and isinstance(key.value, str) and key.value.strip()):
            raise RuleError("`field` takes a key or a column name.", 'Write it as in `field("val acc")`.')
        return operators.metric(key.value, self.scope.axes)

    def _axis_names(self, tree: ast.expr) -> tuple[str, ...]:
        return tuple(self.source.of(item).strip("\"'") for item in _elements(tree))

    def _option(self, keyword: str, tree: ast.expr) -> bool | Level:
        node = self.node(tree)
        # Stops the records from choosing the confidence or the test that they are judged by.
        if node.constant is None:
            raise RuleError(f"`{keyword}=` needs a plain number or quoted text.", f"Replace `{node.text}` with one.")
        return node.constant


def _keywords(function: Operation, tree: ast.Call) -> dict[str, ast.expr]:
    """Returns the keywords of a call, each of which must be the function's and be given once."""
    keywords: dict[str, ast.expr] = {}
    for keyword in tree.keywords:
        name = str(keyword.arg)
        if name not in function.keywords:
            hint = suggestion(name, function.keywords)
            if name == "versus":
                hint = "For arms that are not paired, use `lower(a, versus=b) > 0`. "
            remedy = f"{hint}It has {listed(function.keywords) or 'none'}."
            raise RuleError(f"`{function.name}` has no option `{name}`.", remedy)
        if name in keywords:
            raise RuleError("An option is given twice.", "To keep two axes, write `by=(a, b)`.")
        keywords[name] = keyword.value
    return keywords


_SYNTAX: dict[type[ast.expr], Callable[[_Compiler, Any], Node]] = {
    ast.Constant: _Compiler.constant,
    ast.Name: _Compiler.name,
    ast.Attribute: _Compiler.name,
    ast.UnaryOp: _Compiler.unary,
    ast.BinOp: _Compiler.arithmetic,
    ast.BoolOp: _Compiler.connective,
    ast.Compare: _Compiler.comparison,
    ast.Subscript: _Compiler.subscript,
    ast.Call: _Compiler.call,
}
