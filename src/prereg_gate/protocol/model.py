"""The protocol file, key by key."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Discriminator, Field, JsonValue, Tag

from ..base import Model

Text = Annotated[str, Field(min_length=1)]
Command = Annotated[list[str], Field(min_length=1)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]


class LevelsFile(Model):
    """Levels that are listed in a file."""

    file: Text = Field(description="A text file with one level on each line. It is bound.")


Levels = list[bool | int | float | str] | str | LevelsFile


class DrawSpec(Model):
    """Levels that the protocol's witness draws when the stage's turn has come."""

    draw: Count = Field(description="How many.")
    pool: Levels | None = Field(None, alias="from", description='From which. The default is "0..999999".')


class CountSpec(Model):
    """Units whose ids are not known yet."""

    count: Count = Field(description="How many are judged, after exclusions.")
    first: Text | None = Field(None, description="If there are more, the column by which the first are taken.")


def _kind_of_factor(written: object) -> str:
    """Says how a factor is meant, so that a slip is reported only against that form."""
    if isinstance(written, DrawSpec) or (isinstance(written, dict) and ("draw" in written or "from" in written)):
        return "drawn levels"
    if isinstance(written, CountSpec) or (isinstance(written, dict) and ("count" in written or "first" in written)):
        return "counted levels"
    return "listed levels"


Factor = Annotated[
    Annotated[Levels, Tag("listed levels")]
    | Annotated[DrawSpec, Tag("drawn levels")]
    | Annotated[CountSpec, Tag("counted levels")],
    Discriminator(_kind_of_factor),
]


class Supersedes(Model):
    """The failure that this protocol follows, and why."""

    protocol: Text | None = Field(None, description="The id of a closed protocol.")
    file: Text | None = Field(None, description="A failure from before this tool was used. It is preserved.")
    reason: Text


class Milestone(Model):
    """The step that a pass makes."""

    start: int = Field(alias="from")
    to: int


class Exclude(Model):
    """Which units are dropped, and how many may be."""

    when: Text = Field(description="Each unit with a record for which this holds is dropped.")
    at_most: int = Field(ge=0, description="With more units dropped than this, the stage is inconclusive.")


class Missing(Model):
    """How many units may lack records."""

    at_most: int = Field(ge=0, description="They are left out. With more than this, the stage is inconclusive.")


class AnalysisSpec(Model):
    """A script of the user's own, whose output the rules read as `analysis.<key>`."""

    run: Command = Field(description="It is bound, and `check` runs it once. No shell is used.")
    reads: list[Text] = Field(min_length=1, description="The metrics that each of its rows has, besides the factors.")


class Select(Model):
    """How one of several candidates is chosen."""

    among: list[Text] = Field(min_length=1, description="The factors whose combinations are the candidates.")
    best: Text = Field(description="The eligible candidate for which this is highest is selected.")


class FileSpec(Model):
    """Where the rows are in a file."""

    format: Literal["csv", "tsv", "json", "jsonl", "yaml", "xlsx", "npz", "parquet"] | None = Field(
        None, description="For a name whose ending does not say."
    )
    sheet: Text | None = Field(None, description="The sheet of an .xlsx file.")
    rows: Text | None = Field(None, description="Dotted path to the array of rows in a JSON or YAML file.")


class LookupSpec(FileSpec):
    """Another file, whose columns are added to each row."""

    path: Text | None = Field(None, description="A file with a row for each key.")
    beside: Text | None = Field(None, description="A file that is found from the folder of each of the source's.")
    on: Text | list[Text] | dict[str, Text] = Field([], description="The key. A table gives its name in that file.")


class Reading(FileSpec):
    """How records are found in a file. On a stage, these are the defaults of its sources."""

    where: Text | None = Field(None, description="Rows and files for which this is false are not this stage's.")
    numbered: Text | None = Field(None, description="A factor that counts, from 0, rows that agree on all others.")
    columns: dict[str, Text] = Field({}, description="Other names of factors and metrics. May hold `{factor}`.")
    lookup: list[LookupSpec] = Field([], max_length=16, description="Other files, whose columns are added to the rows.")
    take: Text | dict[str, Text] | None = Field(
        None,
        description='Of one file\'s rows for a record: "last", `{ lowest = "column" }` or `{ highest = "column" }`.',
    )


class SourceSpec(Reading):
    """One kind of file that holds records."""

    path: Text = Field(description="A path in which `{factor}` is a level and `*` is any text within one name.")
    set: dict[str, bool | int | float | str] = Field({}, description="Levels of factors that the source lacks.")
    known: bool = Field(False, description="A baseline that predates the freeze. It is bound.")


class Channel(Model):
    """One measure of a capacity analysis."""

    value: Text
    better: Literal["higher", "lower"]
    threshold: Text | float = Field(description="`clean` is the channel's value in the family's clean cell.")
    quantile: float | None = Field(None, ge=0, le=1, description="A cell is this quantile of the paths, not the mean.")


class CapacitySpec(Model):
    """A capacity analysis: how much stress the channels bear."""

    stress: Text = Field(description="The factor whose lowest level is the clean reference.")
    families: dict[str, list[int | float | str] | str] = Field({}, description="Levels of the unit, by family.")
    tiers: dict[str, Text] = Field({}, description="A path is eligible where the rule holds at every stress level.")
    channels: dict[str, Channel] = Field(min_length=1)
    min_samples: Count = 2
    weakest: Count = 2
    ratio_cap: float = Field(2.0, ge=1)
    epsilon: Positive = 1e-6
    hard_slack: float = Field(0.05, ge=0)


class Authority(Model):
    """Who vouches for the time of the freeze."""

    url: str = Field(pattern=r"^https?://", description="An RFC 3161 timestamp authority.")
    root: Text = Field(description="Its root certificate, as a PEM file. It is preserved.")


class Shared(Model):
    """What a protocol sets for all its stages, and a stage for itself."""

    description: str = ""
    run: Command | None = Field(None, description="The command of one run. No shell is used.")
    output: Text | None = Field(None, description="The JSON file that `run` writes by itself, in place of GATE_OUTPUT.")
    timeout: Positive | None = Field(None, le=1e8, description="Seconds after which a run counts as failed.")
    attempts: Count | None = Field(None, description="How often a run may fail. The default is 3.")
    record_schema: Text | None = Field(None, description="A JSON Schema that each record's metrics must meet.")
    rerun_tolerance: float | None = Field(None, ge=0, description="How far a metric may move in `audit --rerun`.")
    parameters: dict[str, JsonValue] = Field({}, description="Handed to the runner, and usable in rules.")
    derived: dict[str, Text] = Field({}, description="Names for expressions.")


class StageSpec(Shared, Reading):
    """One experiment, and the rules that judge it."""

    after: Text | list[Text] = Field([], description="Stages that must pass first: `r1` or `<id>/<stage>`.")
    factors: dict[str, Factor] = Field(min_length=1, max_length=16, description="One record for each combination.")
    unit: Text = Field(description="The factor that is the unit of uncertainty.")
    replicates: list[Text] = Field([], description="Factors that are averaged within each unit.")
    between: list[Text] = Field([], description="Factors of which each unit has one level.")
    confidence: float = Field(0.95, gt=0.5, lt=1, description="Of every bound, one-sided.")
    alpha: float | None = Field(
        None, gt=0, le=1, description="The chance of a false pass that a check may add up to. Default: 1 - confidence."
    )
    defaults: dict[str, Text] = Field({}, description="Defaults of the language, in place of those of its revision.")
    seeds: dict[str, str | int | dict[str, Levels]] = Field({}, description="Whole-number formulas of the factors.")
    untouched: bool = Field(True, description="The claim that the unit's levels and their seeds are fresh.")
    records: Text | list[SourceSpec] | None = Field(None, description="Where your own pipeline puts its results.")
    records_from: Text | None = Field(None, description="Judge the records of `<id>/<stage>` again.")
    continues: Text | None = Field(None, description="Take over the records of `<id>/<stage>`, and make the rest.")
    retrospective: bool = Field(False, description="The records may predate the freeze.")
    checks: dict[str, Text] = Field(min_length=1, description="The stage passes when every one holds.")
    validity: dict[str, Text] = Field({}, description="Preconditions. If one does not hold, the stage is inconclusive.")
    reported: dict[str, Text] = Field({}, description="Computed and shown, never decisive.")
    fail_only_if: Text | None = Field(None, description="A stage that does not pass fails only if this holds.")
    outcomes: dict[str, Text] = Field({}, description="Names for what is found. The first that holds is shown.")
    exclude: Exclude | None = None
    missing: Missing | None = None
    analysis: AnalysisSpec | None = None
    select: Select | None = None
    capacity: CapacitySpec | None = None
    milestone: Milestone | None = None
    permits: list[Text] = Field([], description="Ids that cannot be frozen until this stage passes.")


class ProtocolSpec(Shared):
    """A preregistration: thresholds, seeds and stages."""

    model_config = ConfigDict(title="gate protocol")

    title: Text
    supersedes: Supersedes | None = None
    pool: Text | None = Field(None, description="Only protocols of one pool can touch each other's levels.")
    bind: list[Text] | None = Field(None, description="Files that must not change while the protocol is open.")
    preserve: list[Text] = Field([], description="Files that must never change.")
    unrelated: list[Text] = Field([], description="Files whose changes are no `code-changed` for imported stages.")
    used: dict[str, Levels] = Field({}, description="Levels that were seen during development.")
    does_not_establish: list[Text] = []
    timestamp: Authority | None = None
    witness: Text | None = Field(None, description="The public key of whoever draws levels, as ssh-keygen writes it.")
    stages: dict[str, StageSpec] = Field(min_length=1, max_length=1_000)
