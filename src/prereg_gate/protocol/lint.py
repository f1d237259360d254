"""Finds faults of sense in a draft: rules that cannot pass, and warnings such as of rules that cannot fail.

This is asked of drafts only, so a stricter release can never turn against a protocol that is frozen already.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from ..errors import Fault
from ..language.demands import Demand, contradict, demands, tightest, with_values_behind
from ..language.nodes import Node
from .capacity.warnings import capacity_warnings
from .rules import Rule
from .stage import Protocol, Stage


def impossible(protocol: Protocol) -> Iterator[Fault]:
    """Yields a fault for each rule that no records could meet, alone or with another. It would waste fresh units."""
    for stage in protocol.stages.values():
        for key, rule in _must_hold(stage):
            can_hold = rule.node.range.high
            if not can_hold:
                remedy = "Add units, or change the threshold or the test."
                yield Fault(key, f"This cannot pass{_why_fixed(rule.node)}.", remedy, rule.text, (0, len(rule.text)))
        yield from _contradictions(stage)


def warnings(protocol: Protocol) -> Iterator[Fault]:
    """Yields what is allowed, and probably not meant."""
    for stage in protocol.stages.values():
        for key, rule in _must_hold(stage):
            always_holds = rule.node.range.low
            if always_holds:
                message = f"This cannot fail on known values{_why_fixed(rule.node)}."
                yield Fault(key, message, "Tighten it, or move it to `reported`.")
        yield from _mistaken_for_metrics(protocol, stage)
        if stage.rules.capacity:
            yield from capacity_warnings(f"stages.{stage.name}.capacity", stage.rules.capacity)


def _must_hold(stage: Stage) -> Iterator[tuple[str, Rule]]:
    """Yields each rule that a pass needs, with its key."""
    for name, rule in stage.rules.checks.items():
        yield f"stages.{stage.name}.checks.{name}", rule
    for name, rule in stage.rules.validity.items():
        yield f"stages.{stage.name}.validity.{name}", rule


def _why_fixed(rule: Node) -> str:
    """Returns a clause about the first comparison whose result the records cannot change, or nothing."""
    for node in rule.parts:
        if not node.relations or not node.range.is_point:
            continue
        for side in node.args:
            if side.has_metric:
                return f": with this design, `{side.text}` lies between {side.range.low:.4g} and {side.range.high:.4g}"
    return ""


def _contradictions(stage: Stage) -> Iterator[Fault]:
    """Yields one fault for each pair of rules that demand a floor above a ceiling."""
    keyed_demands: list[tuple[str, Demand]] = []
    for key, rule in _must_hold(stage):
        keyed_demands.extend((key, demand) for demand in demands(rule.node))
    key_of = {demand: key for key, demand in keyed_demands}

    # Only the tightest demands on a subject are kept, so that the work grows with the rules and not with their pairs.
    tightest_on: dict[Hashable, list[Demand]] = {}
    for demand in key_of:
        subject = demand.subject.identity
        tightest_on[subject] = tightest([*tightest_on.get(subject, []), demand])

    reported_pairs = set()
    for key, demand in keyed_demands:
        for node in with_values_behind(demand.subject):
            for other in tightest_on.get(node.identity, []):
                pair = frozenset((key, key_of[other]))
                if pair not in reported_pairs and contradict(demand, other):
                    reported_pairs.add(pair)
                    yield _contradiction(key, demand, key_of[other], other)


def _contradiction(key: str, demand: Demand, other_key: str, other: Demand) -> Fault:
    against = "itself" if key == other_key else other_key
    return Fault(
        key,
        f"This cannot pass: it contradicts {against} "
        f"(`{demand.relation.symbol} {demand.limit:g}` and `{other.relation.symbol} {other.limit:g}`).",
        "Correct the thresholds, or the direction of a comparison.",
    )


def _mistaken_for_metrics(protocol: Protocol, stage: Stage) -> Iterator[Fault]:
    """Stops the slip of a forgotten `after`, by which `pilot.floor` would be looked for in the records."""
    for name in stage.rules.needs:
        head, _, key = name.partition(".")
        if head != stage.name and head in protocol.stages and key in protocol.stages[head].rules.reported:
            yield Fault(
                f"stages.{stage.name}",
                f"`{name}` is read as a metric of the records, not as the value that `{head}` reports.",
                f'To use the reported value, add `after = "{head}"`.',
            )
