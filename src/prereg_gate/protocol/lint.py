"""Faults of sense in a draft: rules that cannot pass, and warnings of rules that cannot fail.

This is asked of drafts only, so a stricter release can never turn against a protocol that is frozen already.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from ..errors import Fault, listed
from ..language import ranges
from ..language.needs import needs_of
from ..language.nodes import Node, walk
from .capacity import Capacity
from .rules import Rule, looked_at
from .stage import Protocol, Stage


def _decisive(stage: Stage) -> Iterator[tuple[str, Rule]]:
    for table in ("checks", "validity"):
        for name, rule in getattr(stage.rules, table).items():
            yield f"stages.{stage.name}.{table}.{name}", rule


def _why(rule: Node) -> str:
    for node in walk([rule]):
        if node.op == "compare" and len(set(ranges.range_of(node))) == 1:
            for side in (side for side in node.args if side.has_metric):
                low, high = ranges.range_of(side)
                return f": with this design, `{side.text}` lies between {low:.4g} and {high:.4g}"
    return ""


def _contradictions(stage: Stage) -> Iterator[Fault]:
    found = [(key, demand) for key, rule in _decisive(stage) for demand in ranges.demands(rule.node)]
    keys, by_subject = {demand: key for key, demand in found}, dict[Hashable, list[ranges.Demand]]()
    for demand in keys:
        subject = ranges.identity(demand.subject)
        by_subject[subject] = ranges.tightest([*by_subject.get(subject, []), demand])
    reported = set()
    for key, demand in found:
        for among in (demand.subject, *ranges.averaged(demand.subject)):
            for other_key, other in ((keys[each], each) for each in by_subject.get(ranges.identity(among), [])):
                pair = frozenset((key, other_key))
                if pair not in reported and (ranges.contradict(demand, other) or ranges.contradict(other, demand)):
                    reported.add(pair)
                    against = "itself" if key == other_key else other_key
                    yield Fault(
                        key,
                        f"This cannot pass: it contradicts {against} "
                        f"(`{demand.operator} {demand.limit:g}` and `{other.operator} {other.limit:g}`).",
                        "Correct the thresholds, or the direction of a comparison.",
                    )


def impossible(protocol: Protocol) -> Iterator[Fault]:
    for stage in protocol.stages.values():
        for key, rule in _decisive(stage):
            if not ranges.range_of(rule.node).high:
                remedy = "Add units, or change the threshold or the test."
                yield Fault(key, f"This cannot pass{_why(rule.node)}.", remedy, rule.text, (0, len(rule.text)))
        yield from _contradictions(stage)
        if stage.design.untouched and (seen := stage.unit_seeds & protocol.used_seeds):
            message = f"The seed {listed(sorted(seen), 3)} is also that of a level in `used`."
            yield Fault(f"stages.{stage.name}.seeds", message, "Space the formulas apart.")
        if stage.spec.milestone and stage.maker.spec.retrospective:
            message = f"The records of {stage.maker.ref} are retrospective, so they cannot move a milestone."
            yield Fault(f"stages.{stage.name}.milestone", message, "Remove it.")


def warnings(protocol: Protocol) -> Iterator[Fault]:
    for stage in protocol.stages.values():
        for key, rule in _decisive(stage):
            if ranges.range_of(rule.node).low:
                yield Fault(
                    key, f"This cannot fail on known values{_why(rule.node)}.", "Tighten it, or move it to `reported`."
                )
        yield from _mistaken_for_metrics(protocol, stage)
        if stage.rules.capacity:
            yield from _capacity_warnings(f"stages.{stage.name}.capacity", stage.rules.capacity)


def _mistaken_for_metrics(protocol: Protocol, stage: Stage) -> Iterator[Fault]:
    for name in stage.rules.needs:
        head, _, key = name.partition(".")
        if head != stage.name and head in protocol.stages and key in protocol.stages[head].rules.reported:
            yield Fault(
                f"stages.{stage.name}",
                f"`{name}` is read as a metric of the records, not as the value that `{head}` reports.",
                f'To use the reported value, add `after = "{head}"`.',
            )


def _capacity_warnings(key: str, capacity: Capacity) -> Iterator[Fault]:
    channels, thresholds = capacity.spec.channels, capacity.nodes["threshold"].args
    fragile = [
        name
        for (name, channel), threshold in zip(channels.items(), thresholds, strict=True)
        if channel.better == "lower" and _vanishes(threshold.args[0])  # a burden is often exactly 0 when clean
    ]
    if fragile:
        yield Fault(
            f"{key}.channels",
            f"The threshold of {listed(fragile)} degenerates to 0 if the clean value is 0, "
            "and the stage is then inconclusive unless it passes.",
            'Measure the noise floor in an earlier stage: `threshold = "1.25 * calibration.noise_floor"`.',
        )
    judged = needs_of(cell.args[0] for cell in capacity.nodes["value"].args)
    if selective := dict.fromkeys(name for name in looked_at(capacity.support) if name in judged):
        yield Fault(
            f"{key}.tiers",
            (
                f"A tier keeps paths by the value of {listed(selective)}, "
                "which a channel measures. That flatters the rest."
            ),
            "Use only `finite(...)` of it here, or a metric that no channel uses.",
        )


def _vanishes(node: Node) -> bool:
    """Whether a threshold is 0 when `clean` is."""
    if node.op == "arithmetic":
        zero = _vanishes(node.args[0])
        for operator, other in zip(node.options["operators"], map(_vanishes, node.args[1:]), strict=True):
            zero = (zero and other) if operator in "+-" else (zero or (other and operator == "*"))
        return zero
    return node.op == "cell" or (node.op in ("pick", "negate", "abs", "sqrt") and _vanishes(node.args[0]))
