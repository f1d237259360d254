"""Judges a stage's arrays. The first of these that applies is the verdict:

1. inconclusive, if there is an obstacle, too many or all units are excluded, or a validity rule does not hold;
2. pass, if every check holds (with `select`, for some one candidate);
3. inconclusive, if a capacity threshold is degenerate or `fail_only_if` does not hold;
4. fail.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import counted, listed
from ..language.arithmetic import difference
from ..language.concerns import DISCLOSED
from ..language.context import Criticals
from ..language.nodes import Level, walk
from ..language.ranges import clearly_below
from ..language.values import Value, member
from ..protocol.capacity.tables import Capacity, CapacityTables
from ..protocol.rules import Rule
from ..protocol.stage import Ref, Stage
from .batch import StageBatch
from .earlier import handed_on
from .explain import outcome_of, reported_of
from .member import Member
from .result import Candidate, Disclosure, Outcome, Result, Verdict


def judge(
    stage: Stage,
    columns: Mapping[str, Value],
    earlier: Mapping[Ref, Result],
    criticals: Criticals,
    obstacles: Sequence[str] = (),
) -> Result:
    """Returns the result of one data set. `obstacles` are reasons from outside it why the stage is inconclusive."""
    rules = stage.rules
    batch = StageBatch(stage, columns, handed_on(stage, earlier), criticals).after_exclusion()
    excluded = _excluded_units(batch)
    impediments = _impediments(batch, obstacles)
    without_exclusions = _verdict_without_exclusions(batch, obstacles) if excluded else None
    if len(excluded) == len(stage.design.unit):
        batch = _with_nothing_known(batch)

    shown = _shown_candidate(batch)
    checks = {}
    for name, rule in rules.checks.items():
        checks[name] = outcome_of(rule, _member(batch, rule, shown), rules.alphas[name])
    validity = {name: _outcome_for_all(rule, batch, shown) for name, rule in rules.validity.items()}
    fail_only_if = _outcome_for_all(rules.fail_only_if, batch, shown) if rules.fail_only_if else None
    reported = {name: reported_of(rule, _member(batch, rule, shown)) for name, rule in rules.reported.items()}
    capacity = _capacity_tables(batch, shown)
    verdict, reasons = _verdict(batch, impediments, capacity)

    disclosures = _concerns(batch, shown)
    if rules.capacity and capacity:
        checks = _with_causes(checks, rules.checks, rules.capacity, capacity)
        validity = _with_causes(validity, rules.validity, rules.capacity, capacity)
        for code, message, _, only_reported in rules.capacity.disclosures(capacity, rules.needed_to_pass):
            disclosures.append(Disclosure(code=code, message=message, only_reported=only_reported))
    if excluded:
        disclosures.append(Disclosure(code="excluded", message=f"Excluded: {_describe_exclusion(stage, excluded)}."))
    # Stops an exclusion on a stand-in for the outcome, such as `err` where the check is on `acc`, from going unseen.
    if verdict == "pass" and without_exclusions not in (None, "pass"):
        message = f"With the excluded units whose values are known, the verdict would be `{without_exclusions}`."
        disclosures.append(Disclosure(code="exclusion-decided", message=message))

    shown_levels = stage.design.candidates[shown] if stage.spec.select else None
    return Result(
        protocol=stage.ref.protocol,
        stage=stage.name,
        verdict=verdict,
        reasons=reasons,
        unit=stage.design.unit.name,
        units=len(stage.design.unit) - len(excluded),
        records=stage.layout.count,
        checks=checks,
        validity=validity,
        fail_only_if=fail_only_if,
        reported=reported,
        accepted_alpha=_accepted_alpha(stage),
        excluded=excluded,
        without_exclusions=without_exclusions,
        selected=shown_levels if verdict == "pass" else None,
        shown=shown_levels,
        candidates=_candidates(batch),
        capacity=capacity,
        disclosures=disclosures,
    )


def _impediments(batch: StageBatch, obstacles: Sequence[str]) -> list[str]:
    """Returns what makes any result inconclusive, besides the validity rules."""
    if batch.within_limit[0]:
        return list(obstacles)
    return [*obstacles, _why_too_many(batch.stage, _excluded_units(batch))]


def _verdict(batch: StageBatch, impediments: list[str], capacity: CapacityTables | None) -> tuple[Verdict, list[str]]:
    """Returns the verdict, and the reasons if it is inconclusive."""
    rules = batch.stage.rules
    reasons = list(impediments)
    for name, rule in rules.validity.items():
        if not batch.holds(rule).all():
            reasons.append(f"The validity rule `{name}` does not hold.")
    if reasons:
        return "inconclusive", reasons
    if batch.passes()[0]:
        return "pass", []
    if rules.capacity and capacity:
        disclosures = rules.capacity.disclosures(capacity, rules.needed_to_pass)
        reasons.extend(disclosure.excuse for disclosure in disclosures if disclosure.excuse)
    if rules.fail_only_if and not batch.holds(rules.fail_only_if).all():
        reasons.append("A check was missed, but `fail_only_if` does not hold.")
    return "inconclusive" if reasons else "fail", reasons


def _verdict_without_exclusions(batch: StageBatch, obstacles: Sequence[str]) -> Verdict:
    """Judges the data set the other way: with each excluded unit whose values are known."""
    restored = batch.with_known_units_back()
    if _excluded_units(restored) == _excluded_units(batch):
        restored = batch  # whose values are then computed only once
    if obstacles or not restored.within_limit[0]:
        return "inconclusive"
    return _verdict(restored, [], _capacity_tables(restored, _shown_candidate(restored)))[0]


def _member(batch: StageBatch, rule: Rule, index: int) -> Member:
    """Returns one candidate, in the context that a rule is asked in."""
    return Member(batch.context_of(rule), index, by_margin=batch.stage.rules.defaults.observed_part == "margin")


def _capacity_tables(batch: StageBatch, shown: int) -> CapacityTables | None:
    capacity = batch.stage.rules.capacity
    return capacity.tables(Member(batch.per_candidate, shown, by_margin=True).observed) if capacity else None


def _with_causes(
    outcomes: Mapping[str, Outcome], rules: Mapping[str, Rule], capacity: Capacity, tables: CapacityTables
) -> dict[str, Outcome]:
    """Returns the outcomes, in which each that is unknown for a capacity value says why that is N/A."""
    explained = dict(outcomes)
    for name, outcome in outcomes.items():
        cause = capacity.why_unknown(rules[name].node, tables) if outcome.unknown else ""
        if cause:
            explained[name] = outcome.model_copy(update={"unknown": f"{outcome.unknown}: {cause}"})
    return explained


def _accepted_alpha(stage: Stage) -> float | None:
    alpha = stage.spec.alpha
    return alpha if alpha and clearly_below(1 - stage.spec.confidence, alpha) else None


def _excluded_units(batch: StageBatch) -> list[Level]:
    if batch.dropped is None:
        return []
    levels = batch.stage.design.unit.levels
    return [levels[position] for position in np.flatnonzero(batch.dropped[0]).tolist()]


def _with_nothing_known(batch: StageBatch) -> StageBatch:
    """Returns the batch with every unit present and unknown, so that rules can be shown although none is left."""
    columns = {name: Value.exact(np.full_like(value.data, np.nan)) for name, value in batch.columns.items()}
    return replace(batch, columns=columns, dropped=None)


def _describe_exclusion(stage: Stage, excluded: Sequence[Level]) -> str:
    assert stage.spec.exclude is not None
    units = f"{stage.design.unit.name} {listed(excluded, 20)}"
    return f"{counted(len(excluded), 'unit')} met `{stage.spec.exclude.when}`: {units}"


def _why_too_many(stage: Stage, excluded: Sequence[Level]) -> str:
    assert stage.spec.exclude is not None
    at_most = stage.spec.exclude.at_most
    if len(excluded) > at_most:
        return f"{_describe_exclusion(stage, excluded)}, and at most {at_most} may be excluded."
    return f"{_describe_exclusion(stage, excluded)}, so none is left to judge."


def _shown_candidate(batch: StageBatch) -> int:
    """Returns the eligible candidate with the highest `best`, the first on a tie. With none eligible, all compete."""
    rules = batch.stage.rules
    if rules.best is None:
        return 0
    competes = batch.all_hold(rules.checks.values())[0]
    if not competes.any():
        competes = ~competes
    scores = batch.per_candidate.value(rules.best.node)
    highest = int(np.where(competes & ~scores.unknown, scores.data, -np.inf).argmax())
    with np.errstate(all="ignore"):
        tied = competes & (difference(scores, member(scores, highest)) == 0)
    return int(tied.argmax() if tied.any() else competes.argmax())


def _outcome_for_all(rule: Rule, batch: StageBatch, shown: int) -> Outcome:
    """Returns the outcome of a rule that every candidate must meet: that of the first that does not, if any."""
    holds = batch.holds(rule)[0]
    index = shown if holds.all() else int(holds.argmin())
    return outcome_of(rule, _member(batch, rule, index))


def _candidates(batch: StageBatch) -> list[Candidate]:
    rules = batch.stage.rules
    if rules.best is None:
        return []
    holds = {name: batch.holds(rule)[0] for name, rule in rules.checks.items()}
    scores = batch.per_candidate.value(rules.best.node).cells("number")
    candidates = []
    for index, levels in enumerate(batch.stage.design.candidates):
        failed = [name for name in holds if not holds[name][index]]
        candidates.append(Candidate(levels=levels, eligible=not failed, best=scores[index], failed=failed))
    return candidates


def _concerns(batch: StageBatch, shown: int) -> list[Disclosure]:
    """Returns one disclosure for each concern that any bound or test has raised so far."""
    flags = [flag for flag in (*batch.per_candidate.flags, *batch.whole.flags) if flag.applies_to(shown)]
    disclosures = []
    for code, concern in DISCLOSED.items():
        nodes = [flag.node for flag in flags if flag.concern is concern]
        if not nodes:
            continue
        message = concern.message.format(listed(dict.fromkeys(f"`{node.text}`" for node in nodes)))
        only_reported = set(nodes).isdisjoint(walk(batch.stage.rules.needed_to_pass))
        disclosures.append(Disclosure(code=code, message=message, only_reported=only_reported))
    return disclosures
