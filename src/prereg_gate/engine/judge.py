"""A stage's arrays to its verdict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..errors import counted, listed
from ..language.nodes import Level
from ..language.operators import difference
from ..language.values import Value
from ..protocol.rules import Rule
from ..protocol.stage import Ref, Stage
from .explain import Explainer
from .frames import Frames, handed_on, member
from .result import Candidate, CapacityTables, Disclosure, Outcome, Result, Verdict

_REMARKS = {
    "no-spread": "All units agree exactly in {}, so no uncertainty could be measured.",
    "few-units": "Under 30 units stand behind {}, so it claims more certainty than they can give.",
}


def judge(
    stage: Stage,
    columns: Mapping[str, Value],
    earlier: Mapping[Ref, Result],
    criticals: Mapping[tuple[int, float], float],
    obstacles: Sequence[str] = (),
) -> Result:
    """`obstacles` are reasons, known outside the records, for which the stage is inconclusive."""
    frames, excluded = _after_exclusion(Frames(stage, columns, handed_on(stage, earlier), criticals))
    rules, spec, reasons = stage.rules, stage.spec, list(obstacles)
    eligible = frames.all_hold(rules.checks)[0]
    shown = _best(frames, eligible)
    each = Explainer(frames.each, shown)

    def weakest(rule: Rule) -> Outcome:
        holds = frames.holds(rule)[0]
        return Explainer(frames.of(rule), shown if holds.all() else int(holds.argmin())).outcome(rule)

    checks = {name: each.outcome(rule) for name, rule in rules.checks.items()}
    validity = {name: weakest(rule) for name, rule in rules.validity.items()}
    fail_only_if = weakest(rules.fail_only_if) if rules.fail_only_if else None
    reported = {name: Explainer(frames.of(rule), shown).reported(rule) for name, rule in rules.reported.items()}
    capacity = _capacity(stage, each)
    disclosures = [*_remarks(frames, shown), *_capacity_remarks(stage, capacity)]
    if excluded:
        disclosure, too_many = _exclusion(stage, excluded)
        disclosures.append(disclosure)
        reasons += too_many
    reasons += [
        f"The validity rule `{name}` does not hold." for name, outcome in validity.items() if not outcome.passed
    ]
    if not reasons and not frames.passes()[0]:
        if any(each.code == "degenerate-threshold" for each in disclosures):
            reasons.append("A threshold came out 0 or less, so the result shows the calibration, not the system.")
        if fail_only_if and not fail_only_if.passed:
            reasons.append("A check was missed, but `fail_only_if` does not hold.")
    verdict: Verdict = "inconclusive" if reasons else "pass" if frames.passes()[0] else "fail"
    return Result(
        protocol=stage.ref.protocol,
        stage=stage.name,
        verdict=verdict,
        reasons=reasons,
        unit=spec.unit,
        units=len(stage.design.unit) - len(excluded),
        records=stage.layout.size,
        checks=checks,
        validity=validity,
        fail_only_if=fail_only_if,
        reported=reported,
        excluded=excluded,
        selected=stage.design.candidates[shown] if spec.select and verdict == "pass" else None,
        shown=stage.design.candidates[shown] if spec.select else None,
        candidates=list(_candidates(frames)),
        capacity=capacity,
        disclosures=disclosures,
    )


def _exclusion(stage: Stage, excluded: Sequence[Level]) -> tuple[Disclosure, list[str]]:
    """What is disclosed, and any reason for which that makes the stage inconclusive."""
    exclude = stage.spec.exclude
    assert exclude is not None
    told = f"{counted(len(excluded), 'unit')} met `{exclude.when}`: {stage.spec.unit} {listed(excluded, 20)}"
    disclosure = Disclosure(code="excluded", message=f"Excluded: {told}.")
    if len(excluded) > exclude.at_most:
        return disclosure, [f"{told}, and at most {exclude.at_most} may be excluded."]
    return disclosure, [f"{told}, so none is left to judge."] if len(excluded) == len(stage.design.unit) else []


def _after_exclusion(frames: Frames) -> tuple[Frames, list[Level]]:
    stage = frames.stage
    dropped = frames.excluded()[0] if stage.rules.exclude else np.zeros(1, dtype=bool)
    levels = [stage.design.unit.levels[at] for at in np.flatnonzero(dropped).tolist()]
    if dropped.all():
        nothing = {name: Value.exact(np.full_like(value.data, np.nan)) for name, value in frames.columns.items()}
        return Frames(stage, nothing, frames.given, frames.criticals), levels
    return frames.keeping(np.zeros(1, dtype=np.intp), np.flatnonzero(~dropped)[None]) if levels else frames, levels


def _best(frames: Frames, eligible: np.typing.NDArray[np.bool_]) -> int:
    """The eligible candidate with the highest `best`, and the first on a tie. With none eligible, the best of all."""
    rule = frames.stage.rules.best
    if rule is None:
        return 0
    scores, running = frames.each.value(rule.node), eligible if eligible.any() else ~eligible
    top = int(np.where(running & ~scores.unknown, scores.data, -np.inf).argmax())
    tied = running & (difference(scores, member(scores, top)) == 0)
    return int((tied if tied.any() else running).argmax())


def _candidates(frames: Frames) -> Iterator[Candidate]:
    rules = frames.stage.rules
    if rules.best:
        holds = {name: frames.holds(rule)[0] for name, rule in rules.checks.items()}
        scores = frames.each.value(rules.best.node).cells("number")
        for index, levels in enumerate(frames.stage.design.candidates):
            failed = [name for name, each in holds.items() if not each[index]]
            yield Candidate(levels=levels, eligible=not failed, best=scores[index], failed=failed)


def _remarks(frames: Frames, shown: int) -> Iterator[Disclosure]:
    flags = [*frames.each.flags, *frames.whole.flags]
    for code, message in _REMARKS.items():
        raised = (flag for flag in flags if flag.code == code and flag.where[shown if len(flag.where) > 1 else 0])
        if texts := dict.fromkeys(f"`{flag.node.text}`" for flag in raised):
            yield Disclosure(code=code, message=message.format(listed(texts)))


def _capacity(stage: Stage, explainer: Explainer) -> CapacityTables | None:
    capacity = stage.rules.capacity
    if capacity is None:
        return None
    return CapacityTables(
        stress=capacity.spec.stress,
        families=capacity.families,
        path_factors=list(capacity.support.names[1:]),
        support=explainer.observed(capacity.support),
        values={name: explainer.observed(node) for name, node in capacity.nodes.items()},
    )


def _capacity_remarks(stage: Stage, tables: CapacityTables | None) -> Iterator[Disclosure]:
    if tables is None or stage.rules.capacity is None:
        return
    values = tables.values
    cells = [(tier, family) for tier, families in values["paths"].items() for family in families]
    counts = [
        (tier, family, values["paths"][tier][family], values["candidates"][tier][family]) for tier, family in cells
    ]
    if dropped := [f"{family} {kept:.0f}/{of:.0f} ({tier})" for tier, family, kept, of in counts if kept < of]:
        yield Disclosure(
            code="paths-dropped",
            message=f"Paths that break under stress drop out and flatter the rest. Eligible: {listed(dropped, 12)}.",
        )
    relative = stage.rules.capacity.relative
    thresholds = (
        (name, family, value) for tier, family in cells for name, value in values["threshold"][tier][family].items()
    )
    odd = (
        f"{name} in {family}"
        for name, family, value in thresholds
        if value is not None and (value < 0 or (value == 0 and name in relative))
    )
    if degenerate := dict.fromkeys(odd):
        yield Disclosure(
            code="degenerate-threshold",
            message=f"A ratio needs a threshold above 0, and these are not: {listed(degenerate)}. "
            "Measure a noise floor in an earlier stage, or shift a channel whose values are negative.",
        )
