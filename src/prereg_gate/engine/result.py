"""What an evaluation comes to. A gate file is this, with what the study adds."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ..base import Model
from ..codes import ALLOWABLE
from ..errors import counted
from ..protocol.capacity.tables import CapacityTables as CapacityTables

GATE_VERSION = 2
"""Of the format of gates. It rises with each correction of the engine, and each rule that accuses a gate."""

Verdict = Literal["pass", "fail", "inconclusive"]
Levels = dict[str, int | float | str]
Json = Annotated[Any, Field(description="A value, or objects nested by level. null is unknown.")]


class Disclosure(Model):
    """Something that a reader of the result must be told."""

    code: str
    message: str
    only_reported: bool = Field(default=False, exclude=True)
    """No rule that a pass needs rests on it. This is derived and never stored, so a gate cannot claim it."""

    @property
    def is_starred(self) -> bool:
        """Whether it leaves a demand unmet, unless `--allow` accepts it."""
        return self.code in ALLOWABLE and not self.only_reported


class Statistic(Model):
    """What a bound or a test was made of. Each number is nested by level where the bound keeps axes."""

    expression: str
    method: str
    confidence: float | None = None
    sides: int | None = Field(None, description="1, or 2 for an end of the two-sided interval.")
    n: int
    n_versus: int | None = Field(None, description="Of two independent samples, the second's size. `n` is the first's.")
    estimate: Json = None
    standard_error: Json = None
    df: Json = None
    critical: Json = None
    draws: int | None = None
    crossed: str | None = Field(None, description="The replicate over whose levels the bound also generalises.")
    listed: list[str] = Field([], description="Replicates of which the claim is about the listed levels only.")
    value: Json = None


class Point(Model):
    """One record or unit, and its value."""

    at: Levels
    value: float | bool | str | None


class Group(Model):
    """One of the independent samples behind a rule."""

    label: str
    n: int
    mean: float | None
    values: list[float] = Field(description="The known unit means, in rising order. Left out above 1,000 units.")


class LeftOut(Model):
    """The cells that one part of a rule does not take."""

    expression: str
    reason: Literal["mask", "no partner"]
    cells: int = Field(description="How many it was given.")
    left_out: int


class Outcome(Model):
    """How one rule came out, with what a reader needs to redo the sum."""

    rule: str
    passed: bool = Field(description="False also where the rule is unknown.")
    unknown: str | None = Field(None, description="Why the rule is neither true nor false.")
    observed: float | bool | str | None = Field(
        description="A comparison's left side; a chain's middle; under `every`, the worst value."
    )
    operator: str | None = None
    threshold: float | bool | str | None = Field(None, description="Of a chain, the nearer one.")
    margin: float | None = Field(None, description="How far the observed value is on the good side.")
    alpha: float | None = Field(None, description="Of a check: its nominal chance of passing falsely, if it has one.")
    statistics: list[Statistic] = []
    unit_means: dict[str, float | None] | None = Field(None, description="Left out above 1,000 units.")
    groups: list[Group] = []
    failing: list[Point] = Field([], description="Up to 50 records or units behind a miss, worst first.")
    failing_count: int = 0
    scale: float = Field(0.0, exclude=True)
    """The size of the numbers behind `observed` and `threshold`, and so of their rounding error. Never stored."""


class Reported(Model):
    """A value that is shown and decides nothing."""

    rule: str
    axes: list[str]
    observed: Json
    statistics: list[Statistic] = []
    scale: float = Field(0.0, exclude=True)
    """The size of the numbers behind `observed`, and so of its rounding error. Never stored."""


class Candidate(Model):
    """How one candidate of a stage with `select` fared."""

    levels: Levels
    eligible: bool
    best: float | None
    failed: list[str]


class RowCounts(Model):
    """What became of the rows. Each that was read is either judged or left out."""

    read: int
    judged: int
    left_out: dict[str, int] = Field({}, description="By reason, worded to follow the number of rows.")

    @classmethod
    def all_judged(cls, count: int) -> "RowCounts":
        """Counts rows of which none was left out."""
        return cls(read=count, judged=count, left_out={})

    def leaving_out(self, reason: str, count: int) -> "RowCounts":
        """Returns the counts with so many of the judged rows left out instead."""
        left_out = {**self.left_out, reason: self.left_out.get(reason, 0) + count}
        return RowCounts(read=self.read, judged=self.judged - count, left_out=left_out)


class Result(Model):
    """A stage's verdict, and all that it rests on."""

    format: str = f"gate/{GATE_VERSION}"
    protocol: str
    stage: str
    verdict: Verdict
    outcome: str | None = Field(None, description="The first of the stage's `outcomes` that holds.")
    reasons: list[str] = Field([], description="Why the verdict is inconclusive.")
    unit: str
    units: int = Field(description="How many were judged, after exclusions.")
    records: int
    rows: RowCounts | None = None
    checks: dict[str, Outcome]
    validity: dict[str, Outcome]
    fail_only_if: Outcome | None = None
    reported: dict[str, Reported]
    accepted_alpha: float | None = Field(None, description="The stage's `alpha`, if it is over 1 - `confidence`.")
    excluded: list[int | float | str] = []
    missing: list[int | float | str] = Field([], description="The units that lack records, as far as they are known.")
    masks: list[LeftOut] = Field([], description="What each mask left out, and each pairing that left out any cell.")
    without_exclusions: Verdict | None = Field(
        None, description="The verdict with the known values of excluded units and of trimmed cells, if there are any."
    )
    analysis: dict[str, float | bool | str | None] = Field({}, description="What the rules read of the analysis.")
    selected: Levels | None = None
    shown: Levels | None = Field(
        None, description="The candidate whose checks are given: the selected one, or the best."
    )
    candidates: list[Candidate] = []
    capacity: CapacityTables | None = None
    disclosures: list[Disclosure]

    @property
    def tally(self) -> str:
        """Such as "17 of 18 checks held", after the outcome if the stage names one."""
        return f"outcome {self.outcome}; {self._count}" if self.outcome else self._count

    @property
    def _count(self) -> str:
        if self.candidates:
            eligible = sum(candidate.eligible for candidate in self.candidates)
            return f"{eligible} of {counted(len(self.candidates), 'candidate')} eligible"
        held = sum(outcome.passed for outcome in self.checks.values())
        return f"{held} of {counted(len(self.checks), 'check')} held"
