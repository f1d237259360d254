"""Says which of a stage's thresholds are easier to meet than its forerunner's.

This is for the reader, and decides nothing. A rule that changed in any other way shows as a key that differs.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..language.nodes import Node
from ..language.operation import Operation
from .stage import Stage


class _Threshold(NamedTuple):
    """A fixed number with which a rule compares something."""

    key: str
    subject: str
    symbol: str
    limit: float
    is_floor: bool
    """Whether a higher limit makes the rule harder to meet."""
    is_strict: bool
    """Whether a tie counts against the rule."""

    @property
    def hardness(self) -> tuple[float, bool]:
        """Orders the thresholds on one side of one subject."""
        return self.limit if self.is_floor else -self.limit, self.is_strict


def eased(old: Stage, new: Stage) -> list[str]:
    """Returns a sentence for each way in which `new` is easier to pass."""
    return [*_eased_rules(old, new), *_eased_allowances(old, new)]


def _eased_rules(old: Stage, new: Stage) -> Iterator[str]:
    """Thresholds are matched by what they compare, so that neither a new name nor a parameter hides one."""
    new_rules = _rules_of(new)
    new_thresholds: dict[tuple[str, bool], list[_Threshold]] = {}
    for key, node in new_rules.items():
        for threshold in _thresholds(key, node, wanted=True):
            new_thresholds.setdefault(_match_of(threshold), []).append(threshold)
    new_texts = {_without_spaces(node.text) for node in new_rules.values()}

    for key, node in _rules_of(old).items():
        has_counterpart = key in new_rules or _without_spaces(node.text) in new_texts
        for threshold in _thresholds(key, node, wanted=True):
            matches = new_thresholds.get(_match_of(threshold), [])
            has_counterpart = has_counterpart or bool(matches)
            in_same_rule = [match for match in matches if match.key == key]
            hardest = max(in_same_rule or matches, key=lambda match: match.hardness, default=threshold)
            if hardest.hardness < threshold.hardness:
                yield f"{hardest.key}: `{_as_comparison(threshold)}` became `{_as_comparison(hardest)}`"
        if not has_counterpart:
            yield f"{key}: `{node.text}` was dropped"


def _eased_allowances(old: Stage, new: Stage) -> Iterator[str]:
    if new.spec.confidence < old.spec.confidence:
        yield f"confidence: {old.spec.confidence:g} became {new.spec.confidence:g}"
    old_allowances = _allowances(old)
    for key, allowance in _allowances(new).items():
        if allowance > old_allowances[key]:
            yield f"{key}: {old_allowances[key]:g} became {allowance:g}"


def _allowances(stage: Stage) -> dict[str, float]:
    """Returns the numbers that let more through as they rise."""
    spec = stage.spec
    return {
        "exclude.at_most": spec.exclude.at_most if spec.exclude else 0,
        "missing.at_most": spec.missing.at_most if spec.missing else 0,
    }


def _rules_of(stage: Stage) -> dict[str, Node]:
    checks = {f"checks.{name}": rule.node for name, rule in stage.rules.checks.items()}
    return checks | {f"validity.{name}": rule.node for name, rule in stage.rules.validity.items()}


def _thresholds(key: str, node: Node, wanted: bool) -> Iterator[_Threshold]:
    """Yields the thresholds in a truth value. `wanted` says whether it helps the rule if that value is true."""
    if node.operation.logic:
        for arg in dict.fromkeys(node.args):
            yield from _thresholds(key, arg, wanted != (node.operation.logic == "not"))
    for at, written in enumerate(node.relations):
        left, right = node.args[at : at + 2]
        for subject, relation, limit in ((left, written, right), (right, written.flipped, left)):
            if not (relation.is_order and subject.has_metric and limit.range.is_point):
                continue
            is_floor = relation.above == wanted
            yield _Threshold(key, subject.text, relation.symbol, limit.range.low, is_floor, relation.equal != wanted)
            yield from _counted_thresholds(key, subject, is_floor)


def _counted_thresholds(key: str, subject: Node, wanted: bool) -> Iterator[_Threshold]:
    """Yields those inside a count or a rate, such as the 0.8 of `count(acc > 0.8) >= 3`."""
    while _rises_with_truths(subject.operation):
        subject = subject.args[0]
    if subject.kind == "truth":
        yield from _thresholds(key, subject, wanted)


def _rises_with_truths(operation: Operation) -> bool:
    """Whether a higher share of true values gives a higher result."""
    return operation.counts_truths or operation.totals is not None or operation.limits == "mean"


def _match_of(threshold: _Threshold) -> tuple[str, bool]:
    return _without_spaces(threshold.subject), threshold.is_floor


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _as_comparison(threshold: _Threshold) -> str:
    return f"{threshold.subject} {threshold.symbol} {threshold.limit:.12g}"
