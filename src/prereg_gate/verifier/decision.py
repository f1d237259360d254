"""Compares a stored gate's decision with the one that the evidence gives.

The decision is the verdict; each rule's `passed`, `observed` and `threshold`; `selected`, `excluded` and `reported`.
All else in a gate is explanation, which is never compared, so a release is free to improve it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..engine.result import Outcome, Result
from ..evidence.formats import version_of
from ..evidence.models import RuleDecision, StoredGate
from ..evidence.stages import StageEvidence
from ..protocol.rules import Rule
from . import corrections
from .corrections import Correction

# Versions of numpy and scipy differ in their last digits. Those are relative to the number itself, and where terms
# cancel, to the size of the terms. Neither grows with the units or the degrees of freedom.
RELATIVE_TOLERANCE = 1e-7
TOLERANCE_OF_TERMS = 1e-9


class Difference(NamedTuple):
    """One part of a decision that is not as the evidence gives it."""

    key: str
    stored: Any
    derived: Any
    corrections: tuple[Correction, ...]
    """Those that explain it. With none, the gate is false."""

    def __str__(self) -> str:
        return f"{self.key} is {repr(self.stored)[:60]}, and the evidence gives {repr(self.derived)[:60]}"


def differences(stage: StageEvidence, stored: StoredGate, derived: Result) -> list[Difference]:
    """Every part of the stored decision that the evidence does not give."""
    rules = stage.stage.rules
    applying = [correction for correction in corrections.CORRECTIONS if version_of(stored) < correction.since]

    def explaining(*used: Rule | None) -> tuple[Correction, ...]:
        functions = _functions_behind(stage, used)
        return tuple(correction for correction in applying if correction.functions & functions)

    mismatched: list[Difference] = []
    for key in ("protocol", "stage"):
        mismatched += _compare(key, getattr(stored, key), getattr(derived, key), 0.0, ())
    for key in ("checks", "validity", "reported"):
        mismatched += _compare(key, sorted(getattr(stored, key)), sorted(getattr(derived, key)), 0.0, ())
    if mismatched:
        return mismatched

    mismatched += _compare("excluded", stored.excluded, derived.excluded, 0.0, explaining())
    # With `select`, the outcomes are those of one candidate, and every check has a say in which.
    choosing = (rules.best, *rules.checks.values()) if rules.best else ()
    for name, outcome in derived.checks.items():
        causes = explaining(rules.checks[name], *choosing)
        mismatched += _compare_outcome(f"checks.{name}", stored.checks[name], outcome, causes)
    for name, outcome in derived.validity.items():
        causes = explaining(rules.validity[name], *choosing)
        mismatched += _compare_outcome(f"validity.{name}", stored.validity[name], outcome, causes)
    causes = explaining(rules.fail_only_if, *choosing)
    mismatched += _compare_outcome("fail_only_if", stored.fail_only_if, derived.fail_only_if, causes)
    for name, reported in derived.reported.items():
        causes = explaining(rules.reported[name], *choosing)
        observed = stored.reported[name].observed
        mismatched += _compare(f"reported.{name}", observed, reported.observed, reported.scale, causes)

    # Stops: flipping a verdict, and blaming a correction that moved no rule.
    decisive = [difference for difference in mismatched if difference.key.endswith(".passed")]
    mismatched += _compare("verdict", stored.verdict, derived.verdict, 0.0, _causes_of(decisive))
    mismatched += _compare("selected", stored.selected, derived.selected, 0.0, _causes_of(mismatched))
    return mismatched


def _causes_of(mismatched: list[Difference]) -> tuple[Correction, ...]:
    return tuple(dict.fromkeys(correction for difference in mismatched for correction in difference.corrections))


def _functions_behind(stage: StageEvidence, rules: tuple[Rule | None, ...]) -> set[str]:
    """The functions that can move these rules: their own, the exclusion's, and those of values that are handed on."""
    behind = [*rules, stage.stage.rules.exclude]
    if stage.stage.rules.given:
        for earlier in stage.earlier.values():
            handing_on = earlier.stage.rules
            behind += [*handing_on.reported.values(), handing_on.exclude, handing_on.best]
    return {function for rule in behind if rule for function in rule.functions}


def _compare_outcome(
    key: str, stored: RuleDecision | None, derived: Outcome | None, causes: tuple[Correction, ...]
) -> Iterator[Difference]:
    if stored is None or derived is None:
        yield from _compare(key, stored is not None, derived is not None, 0.0, ())
        return
    yield from _compare(f"{key}.passed", stored.passed, derived.passed, 0.0, causes)
    yield from _compare(f"{key}.observed", stored.observed, derived.observed, derived.scale, causes)
    yield from _compare(f"{key}.threshold", stored.threshold, derived.threshold, derived.scale, causes)


def _compare(key: str, stored: Any, derived: Any, scale: float, causes: tuple[Correction, ...]) -> Iterator[Difference]:
    """Compares two values, or objects of them that are nested by level."""
    if stored == derived:
        return
    if isinstance(stored, dict) and isinstance(derived, dict) and stored.keys() == derived.keys():
        for level in derived:
            yield from _compare(f"{key}.{level}", stored[level], derived[level], scale, causes)
    elif not _agree(stored, derived, scale):
        yield Difference(key, stored, derived, causes)


def _agree(stored: Any, derived: Any, scale: float) -> bool:
    if type(stored) is not float or type(derived) is not float:
        return False
    return abs(stored - derived) <= RELATIVE_TOLERANCE * abs(derived) + TOLERANCE_OF_TERMS * scale
