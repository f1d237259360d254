"""One rule's result, with what a reader needs to redo the sum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import listed
from ..language.evaluator import Evaluator
from ..language.nodes import Kind, Level, Node, walk
from ..language.operators import compare, difference
from ..language.ranges import FLIPPED
from ..language.values import Array, Value
from ..protocol.rules import Rule
from ..stats.ties import Floats
from .frames import levels_of, member
from .result import Outcome, Point, Reported, Statistic

MOST_FAILING = 50
MOST_UNITS = 1_000
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_LOCATIONS = ("mean", "median", "iqm", "min", "max", "lower", "upper", "boot_lower", "boot_upper")
_INVALID = {
    "true-or-false": (
        "has one true or false for each of under 30 units, for which Student's t is invalid: use a rate bound"
    ),
    "too-few-units": "has too few units left",
}


def nested(cells: Sequence[Any], levels: Sequence[Sequence[Level]]) -> Any:
    if not levels:
        return cells[0]
    if len(levels) == 1:
        return dict(zip(map(str, levels[0]), cells, strict=True))
    step = len(cells) // len(levels[0])
    return {str(level): nested(cells[at * step : (at + 1) * step], levels[1:]) for at, level in enumerate(levels[0])}


@dataclass(frozen=True)
class _Comparison:
    """The comparison that decides a rule, at the cell that decides it."""

    node: Node
    subject: Node
    operator: str | None = None
    limit: Node | None = None
    cell: tuple[int, ...] = ()
    margins: Floats | None = None
    negated: bool = False


class Explainer:
    def __init__(self, frame: Evaluator, index: int) -> None:
        self.frame, self.index = frame, index
        self._values: dict[Node, Value] = {}

    def value(self, node: Node, within: Node | None = None) -> Value:
        """With `within`, spread over that node's axes."""
        if within is None or within.axes == node.axes:
            if node not in self._values:
                self._values[node] = member(self.frame.value(node), self.index)
            return self._values[node]
        shape, value = self.value(within).data.shape, member(self.frame.lined_up(node, within.names), self.index)
        return value.map(lambda array: np.broadcast_to(array, shape))

    def observed(self, node: Node) -> Any:
        return nested(self.value(node).cells(node.kind), levels_of(node, self.frame))

    def reported(self, rule: Rule) -> Reported:
        node = rule.node
        return Reported(
            rule=rule.text,
            axes=list(node.names),
            observed=self.observed(node),
            statistics=self._statistics(node),
            scale=_largest(self.value(node).scale),
        )

    def outcome(self, rule: Rule) -> Outcome:
        holds = self.value(rule.node).data.item()
        decider = self._decider(rule.node, negated=False, best=False)
        failing, count = list[Point](), 0
        if holds != 1:
            with np.errstate(all="ignore"):
                failing, count = self._culprits(decider) if holds == 0 else self._unknown_cells(rule.node)
        margin = None if decider.margins is None or decider.operator in ("==", "!=") else decider.margins[decider.cell]
        return Outcome(
            rule=rule.text,
            passed=bool(holds == 1),
            unknown=self._why_unknown(rule.node) if np.isnan(holds) else None,
            observed=self._cell(decider.subject, decider),
            operator=decider.operator,
            threshold=self._cell(decider.limit, decider) if decider.limit else None,
            margin=float(margin) + 0.0 if margin is not None and np.isfinite(margin) else None,
            statistics=self._statistics(rule.node),
            unit_means=self._unit_means(decider.subject),
            failing=failing,
            failing_count=count,
            scale=max(
                _largest(self.value(side, decider.node).scale[decider.cell])
                for side in (decider.subject, decider.limit)
                if side
            ),
        )

    def _cell(self, node: Node, decider: _Comparison) -> Any:
        return self.value(node, decider.node).map(lambda array: np.asarray(array[decider.cell])).cells(node.kind)[0]

    def _decider(self, node: Node, negated: bool, best: bool) -> _Comparison:
        """Under `every` and `and` the worst part decides, and under `any` and `or` the best.

        Where the two are mixed, as in `every(a or b)`, no one number decides, and the truth value is given.
        """
        if node.op == "not":
            return self._decider(node.args[0], not negated, best)
        wants_one = (node.op in ("any", "or")) != negated
        if node.op in ("every", "any", "and", "or") and (not node.axes or wants_one == best):
            pick = np.argmax if wants_one else np.argmin
            truths = [np.nan_to_num(np.abs(negated - self.value(arg).data), nan=0.5).ravel() for arg in node.args]
            return self._decider(node.args[int(pick([each[pick(each)] for each in truths]))], negated, wants_one)
        links = self._links(node, negated) if node.op == "compare" else []
        if not links:
            cell = _extreme(np.abs(negated - self.value(node).data), best)
            return _Comparison(node, node, cell=cell, negated=negated)
        if len(links) == 1 and not node.axes:
            return links[0]
        each = np.stack([link.margins for link in links if link.margins is not None])
        margins = each.max(0) if negated else each.min(0)
        cell = _extreme(margins, best)
        return replace(links[_extreme(np.moveaxis(each, 0, -1)[cell], negated)[0]], cell=cell, margins=margins)

    def _links(self, node: Node, negated: bool) -> list[_Comparison]:
        links = []
        for at, operator in enumerate(node.options["operators"]):
            subject, limit = node.args[at : at + 2]
            if at == 0 and len(node.args) > 2:
                subject, limit, operator = limit, subject, FLIPPED[operator]
            operator = _NEGATED[operator] if negated else operator
            with np.errstate(all="ignore"):
                margins = _margins(operator, self.value(subject, node), self.value(limit, node))
            links.append(_Comparison(node, subject, operator, limit, (), margins, negated))
        return links

    def _points(
        self, node: Node, values: Value, kind: Kind, misses: Array, badness: Array | None = None
    ) -> tuple[list[Point], int]:
        found = np.flatnonzero(misses)
        if badness is not None:
            found = found[np.argsort(badness.ravel()[found], kind="stable")]
        shown, levels = found[:MOST_FAILING], levels_of(node, self.frame)
        cells = values.map(lambda array: array.ravel()[shown]).cells(kind)
        places = zip(*np.unravel_index(shown, misses.shape), strict=True) if node.axes else []
        points = [
            Point(
                at={name: each[int(at)] for name, each, at in zip(node.names, levels, place, strict=True)}, value=cell
            )
            for place, cell in zip(places, cells, strict=False)
        ]
        return points, len(found) if node.axes else 0

    def _culprits(self, decider: _Comparison) -> tuple[list[Point], int]:
        node, subject, operator = decider.node, decider.subject, decider.operator
        if node.axes:
            misses = self.value(node).data == decider.negated
            return self._points(node, self.value(subject, node), subject.kind, misses, decider.margins)
        if operator is None or decider.limit is None or operator in ("==", "!="):
            return [], 0
        if subject.op in ("count", "rate_lower", "rate_upper"):
            return (
                self._culprits(self._decider(subject.args[0], operator in ("<", "<="), False))
                if subject.args[0].axes
                else ([], 0)
            )
        sample = subject
        while sample.op in _LOCATIONS and len(sample.args) == 1 and not sample.axes:
            sample = sample.args[0]
        values, limit = self.value(sample), self.value(decider.limit)
        return self._points(
            sample, values, sample.kind, compare(operator, values, limit).data == 0, _margins(operator, values, limit)
        )

    def _unknown_sources(self, root: Node) -> list[Node]:
        """The parts at which unknown values first appear."""
        found, stack = dict[Node, list[Node]](), [root]
        while stack:
            if (node := stack.pop()) not in found:
                inside = () if node.source.op == "metric" else node.args  # levels that are not picked play no part
                found[node] = [arg for arg in inside if self.value(arg).unknown.any()]
                stack.extend(reversed(found[node]))
        return [node for node, causes in found.items() if not causes]

    def _unknown_cells(self, root: Node) -> tuple[list[Point], int]:
        if any(node.op == "cell" for node in walk([root])):
            return [], 0
        node = next(iter(self._unknown_sources(root)), root)
        return self._points(node, self.value(node), "number", self.value(node).unknown)

    def _why_unknown(self, root: Node) -> str:
        parts = set(walk([root]))
        for flag in self.frame.flags:
            if flag.code in _INVALID and flag.node in parts and flag.where[self.index if len(flag.where) > 1 else 0]:
                return f"`{flag.node.text}` {_INVALID[flag.code]}"
        if any(node.op == "cell" for node in parts):
            return "the capacity value is N/A"
        names = dict.fromkeys(f"`{node.text}`" for node in self._unknown_sources(root))
        return f"there are unknown values of {listed(names, 3)}"

    def _statistics(self, root: Node) -> list[Statistic]:
        found = []
        for node in (node for node in walk([root]) if node in self.frame.facts):
            options, levels, facts = node.options, levels_of(node, self.frame), dict(self.frame.facts[node])
            for key, array in facts.items():
                if not isinstance(array, int):
                    own = np.asarray(array[self.index if len(array) > 1 else 0] if np.ndim(array) else array)
                    cells = [number + 0.0 if math.isfinite(number) else None for number in own.ravel().tolist()]
                    facts[key] = nested(cells, levels if own.ndim else [])
            found.append(
                Statistic(
                    expression=node.text,
                    method=options.get("method") or f"{options['test']} test",
                    confidence=options.get("confidence"),
                    sides=options.get("sides", 2 if options.get("side") == "two" else 1),
                    value=self.observed(node),
                    **facts,
                )
            )
        return found

    def _unit_means(self, subject: Node) -> dict[str, float | None] | None:
        """The values by unit behind the observed one, where they are on its scale."""
        unit, node = self.frame.unit, subject
        while unit not in node.names and node.op in _LOCATIONS and len(node.args) == 1:
            node = node.args[0]
        if not node.place_of(unit) or node.kind in ("text", "cell"):
            return None
        values, at = self.value(node).data, node.names.index(unit)
        others = [name for name, size in zip(node.names, values.shape, strict=True) if name != unit and size > 1]
        if values.shape[at] > MOST_UNITS or others:
            return None
        return dict(nested(Value.exact(values).cells("number"), [levels_of(node, self.frame)[at]]))


def _largest(scales: Array) -> float:
    return float(np.max(scales, where=np.isfinite(scales), initial=0.0))


def _margins(operator: str, subject: Value, limit: Value) -> Floats:
    if operator in ("==", "!="):
        return np.asarray(compare(operator, subject, limit).data - 1)
    return np.asarray(difference(subject, limit) * (1 if operator in (">", ">=") else -1))


def _extreme(margins: Array, best: bool) -> tuple[int, ...]:
    """The best or the worst cell. An unknown one comes before both."""
    return tuple(int(at) for at in np.unravel_index(margins.argmax() if best else margins.argmin(), margins.shape))
