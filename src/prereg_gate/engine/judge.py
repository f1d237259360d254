"""Judges a stage's arrays. The first of these that applies is the verdict:

1. inconclusive, if there is an obstacle, too many units are excluded or missing, or a validity rule does not hold;
2. pass, if every check holds (with `select`, for some one candidate);
3. inconclusive, if a capacity threshold is degenerate or `fail_only_if` does not hold;
4. fail.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import listed
from ..language import masks
from ..language.arithmetic import difference
from ..language.concerns import DISCLOSED
from ..language.context import Criticals
from ..language.details import Mask
from ..language.nodes import walk
from ..language.ranges import clearly_below
from ..language.values import Value, member
from ..protocol.capacity.tables import Capacity, CapacityTables
from ..protocol.rules import Rule
from ..protocol.stage import Ref, Stage
from .absent_units import disclose_absent_units, excluded_units, missing_units, why_too_few
from .analysis import values_of
from .batch import StageBatch
from .earlier import handed_on
from .explain import outcome_of, reported_of
from .left_out import cells_left_out, rows_judged
from .member import Member
from .result import Candidate, Disclosure, Outcome, Result, Verdict


def judge(
    stage: Stage,
    columns: Mapping[str, Value],
    earlier: Mapping[Ref, Result],
    criticals: Criticals,
    obstacles: Sequence[str] = (),
    analysis: Mapping[str, Any] | None = None,
) -> Result:
    """Returns the result of one data set, which is in the layout of `stage`.

    `obstacles` are reasons from outside it why the stage is inconclusive. `analysis` is the output of the stage's own.
    """
    rules = stage.rules
    outputs = {} if analysis is None else values_of(stage, [analysis])
    settled = StageBatch(stage, columns, handed_on(stage, earlier) | outputs, criticals).after_exclusion()
    impediments = [*obstacles, *why_too_few(settled)]
    without_exclusions = _verdict_without_exclusions(settled, obstacles)
    batch = settled if settled.units_left[0] else _with_nothing_known(settled)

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
    disclosures += disclose_absent_units(settled)
    # Stops an exclusion on a stand-in for the outcome, such as `err` where the check is on `acc`, from going unseen.
    if verdict == "pass" and without_exclusions not in (None, "pass"):
        disclosures.append(Disclosure(code="exclusion-decided", message=_what_decided(settled, without_exclusions)))

    shown_levels = stage.design.candidates[shown] if stage.spec.select else None
    member_for = partial(_member, batch, index=shown)
    by_checks = cells_left_out(list(rules.checks.values()), member_for)
    return Result(
        protocol=stage.ref.protocol,
        stage=stage.name,
        verdict=verdict,
        outcome=next((name for name, rule in rules.named_outcomes.items() if batch.holds(rule)[0, shown]), None),
        reasons=reasons,
        unit=stage.design.unit.name,
        units=int(settled.units_left[0]),
        records=stage.layout.count,
        rows=rows_judged(settled, _candidate(batch, shown), by_checks, shown_levels or {}),
        checks=checks,
        validity=validity,
        fail_only_if=fail_only_if,
        reported=reported,
        accepted_alpha=_accepted_alpha(stage),
        excluded=excluded_units(settled),
        missing=missing_units(settled),
        masks=cells_left_out(rules.written, member_for),
        analysis={name.partition(".")[2]: _shown(value) for name, value in outputs.items()},
        without_exclusions=without_exclusions,
        selected=shown_levels if verdict == "pass" else None,
        shown=shown_levels,
        candidates=_candidates(batch),
        capacity=capacity,
        disclosures=disclosures,
    )


def _shown(output: Value) -> float | bool | str | None:
    cell: float | bool | str | None = output.cells("truth" if output.written_as_truth else "number")[0]
    return cell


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


def _trimming_masks(batch: StageBatch) -> Iterator[str]:
    """Yields the text of each mask on which the verdict rests, if it drops a known cell for its own value."""
    rules = batch.stage.rules
    for rule in filter(None, (*rules.checks.values(), *rules.validity.values(), rules.fail_only_if)):
        for node in rule.node.parts:
            if isinstance(node.detail, Mask) and masks.trims_any(node, batch.context_of(rule)):
                yield node.text


def _needs_other_analysis(batch: StageBatch, restored: StageBatch) -> bool:
    """Says whether a pass rests on the analysis, which was not given the units that are put back."""
    return batch.stage.rules.needs_analysis and excluded_units(restored) != excluded_units(batch)


def _verdict_without_exclusions(batch: StageBatch, obstacles: Sequence[str]) -> Verdict | None:
    """Judges the data set the other way: with each excluded unit whose values are known, and without trimming."""
    is_trimmed = next(_trimming_masks(batch), None) is not None
    if batch.dropped is None and not is_trimmed:
        return None
    restored = batch.with_known_units_back()
    if excluded_units(restored) == excluded_units(batch) and not is_trimmed:
        restored = batch  # whose values are then computed only once
    if obstacles or not restored.within_limit[0] or _needs_other_analysis(batch, restored):
        return "inconclusive"
    return _verdict(restored, [], _capacity_tables(restored, _shown_candidate(restored)))[0]


def _what_decided(batch: StageBatch, other_verdict: Verdict | None) -> str:
    """Says what a pass needed to be left out."""
    if _needs_other_analysis(batch, batch.with_known_units_back()):
        return "The analysis is run once, so nothing shows that it would pass with the excluded units too."
    parts = [] if batch.dropped is None else ["the excluded units whose values are known"]
    trimming = [f"`{text}`" for text in dict.fromkeys(_trimming_masks(batch))]
    if trimming:
        parts.append(f"the cells that {listed(trimming, 3)} dropped for being high or low")
    return f"With {' and '.join(parts)}, the verdict would be `{other_verdict}`."


def _member(batch: StageBatch, rule: Rule, index: int) -> Member:
    """Returns one candidate, in the context that a rule is asked in."""
    return Member(
        batch.context_of(rule),
        index,
        by_margin=batch.stage.rules.defaults.observed_part == "margin",
        layout=batch.stage.layout,
    )


def _candidate(batch: StageBatch, index: int) -> Member:
    """Returns one candidate, for a look at its values."""
    return Member(batch.per_candidate, index, by_margin=True, layout=batch.stage.layout)


def _capacity_tables(batch: StageBatch, shown: int) -> CapacityTables | None:
    capacity = batch.stage.rules.capacity
    return capacity.tables(_candidate(batch, shown).observed) if capacity else None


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


def _with_nothing_known(batch: StageBatch) -> StageBatch:
    """Returns the batch with every unit present and unknown, so that rules can be shown although none is left."""
    layout = batch.stage.layout
    if batch.stage.design.is_full_grid:
        layout = replace(layout, present=None)
    columns = {name: Value.exact(np.full_like(value.data, np.nan)) for name, value in batch.columns.items()}
    return replace(batch, stage=batch.stage.on(layout), columns=columns, dropped=None, lacking=None)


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
