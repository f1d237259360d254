"""Finds the rules of a draft that would pass falsely more often than they say. Admission refuses them."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..errors import Fault
from ..language.alpha import risk_of
from ..language.details import Bound, Quantile, Significance
from ..language.nodes import Node, walk
from ..language.risk import Risk
from .rules import Rule
from .stage import Protocol, Stage


def combined_claims(protocol: Protocol) -> Iterator[Fault]:
    """Yields a fault for each check whose parts add up to more than the stage accepts."""
    for stage in protocol.stages.values():
        accepted = round(stage.spec.alpha or 1 - stage.spec.confidence, 15)
        for name, rule in stage.rules.checks.items():
            risk = risk_of(rule.node)
            # The slack lets through a confidence that was rounded, as 1 - 0.05 / 3 has to be.
            if risk is None or risk.alpha <= max(risk.largest, accepted) * (1 + 1e-9):
                continue
            message = (
                f"Any of {risk.parts:,} bounds or tests can carry this check, so its chance of a false pass is up to "
                f"{risk.alpha:.4g}, and the stage accepts {accepted:g}."
            )
            key = f"stages.{stage.name}.checks.{name}"
            yield Fault(key, message, _how_to_share(rule, risk, accepted), rule.text, (0, len(rule.text)))


def _how_to_share(rule: Rule, risk: Risk, accepted: float) -> str:
    """Says how each part can take an equal share of the accepted chance (Bonferroni)."""
    places = 2 - math.floor(math.log10(accepted / risk.parts))  # three significant digits, rounded down
    share = math.floor(round(accepted / risk.parts * 10**places, 6)) / 10**places
    details = [node.detail for node in rule.node.parts]
    ways = []
    if any(isinstance(detail, Bound) for detail in details):
        ways.append(f"write `confidence={round(1 - share, places)}` in each bound")
    if any(isinstance(detail, Significance) for detail in details):
        ways.append(f"hold each p-value to {share:g} (or adjust them together with `holm`)")
    raised = math.ceil(round(risk.alpha * 1e6, 3)) / 1e6
    return f"In this check, {' and '.join(ways)}. To accept the risk instead, give the stage `alpha = {raised:g}`."


def unsound_bootstraps(protocol: Protocol) -> Iterator[Fault]:
    """Yields a fault for each bootstrap of a summary that resampling does not bound."""
    for stage in protocol.stages.values():
        for key, rule in _keyed_rules(stage):
            for node in rule.node.parts:
                objection = _objection(node, stage.design.unit.name) if node.operation.resamples else None
                if objection:
                    yield Fault(f"stages.{stage.name}.{key}", *objection, rule.text, (0, len(rule.text)))


def _keyed_rules(stage: Stage) -> list[tuple[str, Rule]]:
    rules = stage.rules
    keyed = {"fail_only_if": rules.fail_only_if, "select.best": rules.best, "exclude.when": rules.exclude}
    tables = {"checks": rules.checks, "validity": rules.validity, "reported": rules.reported}
    for table, named in (tables | {"outcomes": rules.named_outcomes}).items():
        keyed.update({f"{table}.{name}": rule for name, rule in named.items()})
    return [(key, rule) for key, rule in keyed.items() if rule]


def _objection(bootstrap: Node, unit: str) -> tuple[str, str] | None:
    """Returns what is wrong with a bootstrap, and the remedy; or None."""
    summary = bootstrap.args[0]
    for part in _across_units(summary, unit):
        # No draw lies beyond the values that were seen (Bickel and Freedman 1981, Annals of Statistics 9).
        if part.operation.bootstraps == "never":
            return (
                f"A bootstrap of `{part.operation.name}` is invalid: it does not hold its confidence for an extreme.",
                "Bound the share of units beyond a limit, as in `rate_upper(x > 1)`. For the worst of several means, "
                "put the bound inside, as in `min(boot_lower(mean(x, by=task)))`.",
            )
    alone = summary.unpicked.operation
    if alone.bootstraps == "poorly" and not bootstrap.detail_as(Bound).names_method:
        return (
            f"A bootstrap of `{alone.name}` passes falsely far more often than it claims, unless units are many.",
            'If you accept that, name a method. `method="bca"` comes nearest.',
        )
    return _too_few_for_quantile(bootstrap, summary.unpicked)


def _too_few_for_quantile(bootstrap: Node, summary: Node) -> tuple[str, str] | None:
    """No draw goes beyond the last value, and n values all lie below the quantile q with the chance q ** n."""
    if not isinstance(summary.detail, Quantile):
        return None
    pooled = [axis for axis in summary.dropped_axes if axis.arrangement != "between"]
    share = summary.detail.share if bootstrap.operation.end == "upper" else 1 - summary.detail.share
    needed = math.ceil(math.log(1 - bootstrap.detail_as(Bound).level) / math.log(min(share, 1 - 1e-15)))
    if math.prod(map(len, pooled)) >= needed or any(axis.arrangement == "nested" for axis in pooled):
        return None
    return (
        f"A bound on this quantile needs at least {needed:,} values, or even the most extreme one is no bound.",
        "Add units, or take a quantile nearer to the middle.",
    )


def _across_units(summary: Node, unit: str) -> Iterator[Node]:
    """Yields the written parts of a summary that have no value for each unit, and rest on values that do."""
    for part in summary.parts:
        if part.text and not part.place_of(unit) and any(below.place_of(unit) for below in walk(part.args)):
            yield part
