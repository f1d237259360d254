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
from ..language.context import Criticals
from ..language.inference import DISCLOSED
from ..language.nodes import Level
from ..language.values import Value, member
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
    too_many_excluded = not batch.within_limit[0]
    if len(excluded) == len(stage.design.unit):
        batch = _with_nothing_known(batch)

    shown = _shown_candidate(batch)
    candidate = Member(batch.per_candidate, shown)
    checks = {name: outcome_of(rule, candidate) for name, rule in rules.checks.items()}
    validity = {name: _outcome_for_all(rule, batch, shown) for name, rule in rules.validity.items()}
    fail_only_if = _outcome_for_all(rules.fail_only_if, batch, shown) if rules.fail_only_if else None
    reported = {name: reported_of(rule, Member(batch.context_of(rule), shown)) for name, rule in rules.reported.items()}
    capacity = rules.capacity.tables(candidate.observed) if rules.capacity else None

    disclosures = _concerns(batch, shown)
    excuses = []  # each makes a miss inconclusive
    if rules.capacity and capacity:
        for code, message, excuse in rules.capacity.disclosures(capacity):
            disclosures.append(Disclosure(code=code, message=message))
            if excuse:
                excuses.append(excuse)
    if fail_only_if and not fail_only_if.passed:
        excuses.append("A check was missed, but `fail_only_if` does not hold.")
    if excluded:
        disclosures.append(Disclosure(code="excluded", message=f"Excluded: {_describe_exclusion(stage, excluded)}."))

    impediments = list(obstacles)  # each makes any result inconclusive
    if too_many_excluded:
        impediments.append(_why_too_many(stage, excluded))
    for name, outcome in validity.items():
        if not outcome.passed:
            impediments.append(f"The validity rule `{name}` does not hold.")
    verdict, reasons = _verdict(impediments, bool(batch.passes()[0]), excuses)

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
        excluded=excluded,
        selected=shown_levels if verdict == "pass" else None,
        shown=shown_levels,
        candidates=_candidates(batch),
        capacity=capacity,
        disclosures=disclosures,
    )


def _verdict(impediments: list[str], passes: bool, excuses: list[str]) -> tuple[Verdict, list[str]]:
    """Returns the verdict, and the reasons if it is inconclusive."""
    if impediments:
        return "inconclusive", impediments
    if passes:
        return "pass", []
    if excuses:
        return "inconclusive", excuses
    return "fail", []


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
    return outcome_of(rule, Member(batch.context_of(rule), index))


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
        expressions = dict.fromkeys(f"`{flag.node.text}`" for flag in flags if flag.concern is concern)
        if expressions:
            disclosures.append(Disclosure(code=code, message=concern.message.format(listed(expressions))))
    return disclosures
