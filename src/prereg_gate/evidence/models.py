"""The files under gates/, field by field. Commit ids and times in them are hints; only hashes are relied on."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from .. import __version__
from ..base import Model
from ..engine.result import Disclosure, Levels, Result, RowCounts, Verdict

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Hashes = Annotated[dict[str, str], Field(description="The SHA-256 of each path, relative to the study.")]
Seen = Annotated[
    list[str],
    Field(description="What had happened before: `<id>` was frozen, `<id>/<stage>` opened, `<id>/withdrawal` made."),
]
Witnessed = Annotated[
    dict[str, str],
    Field(
        description="The SHA-256 of the study's other locks, openings, withdrawals, notes, rehearsals and statements."
    ),
]
RawHashes = Annotated[
    dict[str, str], Field(description="For text with CRLF line ends, the SHA-256 of its bytes, as Git LFS has it.")
]
EVERY_STAGE = "*"
TOOL = f"prereg-gate {__version__}"


class Stored(Model):
    """A stored document. Unknown fields are kept, so a later release can add one that decides nothing."""

    model_config = ConfigDict(extra="allow")


class Critical(Stored):
    """Student's critical value, kept so that no version of a library can move a frozen bound."""

    df: int
    level: float = Field(description="One-sided.")
    value: float


class Lock(Stored):
    """What `gate freeze` writes."""

    format: str
    protocol: str
    revision: int = Field(1, ge=1, description="Of the language. The rules keep the meaning that they had in it.")
    time: str
    commit: str
    tool: str
    bindings: Hashes
    preserved: list[str] = Field(description="Bound paths that stay bound after the protocol closes.")
    binary: list[str] = Field(description="Bound paths that are hashed as they are. All others are hashed as LF text.")
    raw_hashes: RawHashes = {}
    links: dict[str, list[str]] = Field(default={}, description="For a bound path, the link on its way and its target.")
    untracked: list[str] = Field(description="Bound paths that git does not hold, so a clone may lack them.")
    patterns: list[str] = Field(description="A file that newly matches one of these is a change.")
    ignore_rules: dict[str, str] = Field(description="Each committed .gitignore that bears on the patterns.")
    folder: str = Field(description="The study's folder at the freeze. The keys of `ignore_rules` start above it.")
    code: Sha256 = Field(description="Of code.json.")
    critical_values: list[Critical]
    seen: Seen
    witnessed: Witnessed
    inputs: dict[str, str] = Field(description="The text of each file of levels and each record schema.")
    text: str = Field(description="The protocol.")


class TrackedFiles(Stored):
    """The tracked files at the freeze, by their paths from the repository's root."""

    format: str
    files: dict[str, str] = Field(description="Git's id of each file's content. Version 1 leaves out documents.")
    modes: dict[str, str] = Field(default={}, description="Git's mode of each file, where that is not 100644.")
    raw_names: dict[str, str] = Field(default={}, description="Each name that is not UTF-8, in hexadecimal.")
    empty_submodules: list[str] = Field(default=[], description="Those that were not fetched.")
    filtered: dict[str, str] = Field(default={}, description="The SHA-256 of each file that git stores filtered.")
    ignored_code: dict[str, str] | None = Field(default=None, description="Its SHA-256, within bound folders.")


class Opening(Stored):
    """The start of a stage that `gate` runs. From here on, its units are touched."""

    format: str
    protocol: str
    stage: str
    time: str
    commit: str
    lock: Sha256
    seen: Seen
    gates: Hashes = Field(default={}, description="The SHA-256 of every verdict by then. Version 1 has none.")


class Software(Stored):
    """The versions of the Python that a run started, and of its installed packages."""

    python: str
    packages: dict[str, str]


class Provenance(Stored):
    """Where a record comes from. Its `lock`, `opening` and `gates` are the stamp that ties it to one stage."""

    format: str
    protocol: str
    stage: str
    parameters: dict[str, Any] = Field(description="As the runner got them.")
    tool: str
    lock: Sha256
    opening: Sha256
    gates: Hashes
    commit: str
    attempt: str
    time: str
    seconds: float
    code_changed: list[str] = Field(description="Files that the run did not have as they were at the freeze.")
    visible: list[str] = Field([], description="Ignored paths that the run could read, and that are not bound.")
    software: Software | None = Field(None, description="Only in the record of the stage's first run.")


class Record(Stored):
    """One run that `gate` made."""

    factors: Levels
    seeds: dict[str, int | list[int]]
    metrics: dict[str, Any]
    provenance: Provenance


class Attempt(Stored):
    """A run that started and left no record."""

    format: str
    id: str
    run: int = Field(ge=0)
    opening: Sha256
    time: str
    outcome: Literal["interrupted", "failed"]
    reason: str


class StoredLayout(Stored):
    """Which records there are, where the protocol does not list just those."""

    units: list[str] = Field([], description="The hashes of counted units, in the order of their axis.")
    nested: dict[str, list[list[int | float | str]]] = Field({}, description="Each unit's levels of a nested factor.")
    cells: list[int] = Field(description="Each record's place among all combinations, in rising order.")


class Analysis(Stored):
    """The start of an attempt at a stage's own analysis, or its end."""

    format: str
    lock: Sha256
    attempt: int = Field(ge=1)
    outcome: Literal["started", "interrupted", "failed", "done"]
    reason: str = ""
    output: dict[str, Any] = {}
    code_changed: list[str] = []
    visible: list[str] = Field(default=[], description="Ignored paths that it could read, and that are not bound.")


class Values(Stored):
    """The values that an imported stage's rules use, each metric in the order of the plan or of `layout`."""

    format: str
    code_changed: list[str]
    rows: RowCounts | None = Field(None, description="What became of the rows that were read.")
    layout: StoredLayout | None = None
    values: dict[str, list[Any]]


class RelatedStage(Stored):
    """An opened stage of another study. It is known by its lock, since its folder may move."""

    study: str
    protocol: str
    stage: str
    lock: Sha256


class GateContext(Model):
    """What a gate says of the study at the time of its verdict."""

    time: str
    commit: str
    tool: str
    seen: Seen
    witnessed: Witnessed
    early: dict[str, list[str]] = Field({}, description="Later stages whose records existed already, and where.")
    related: list[RelatedStage] = Field(default=[], description="What other studies had opened in this experiment.")
    bindings: Hashes
    evidence: Hashes
    ids: list[str] = Field(default=[], description="The hashes of all counted units that the files held.")
    sources: Hashes = {}
    raw_hashes: RawHashes = {}


class Gate(GateContext, Result):
    """What `gate check` writes and prints: a decision, its explanation, and the state of the study."""

    model_config = Stored.model_config


class RuleDecision(Stored):
    """What was decided of one check or validity rule."""

    passed: bool
    observed: float | bool | str | None
    threshold: float | bool | str | None = None


class ReportedDecision(Stored):
    """What a reported rule came to. Later stages may use it."""

    observed: Any


class StoredGate(GateContext, Stored):
    """A gate as the verifier reads it. Its explanation is never read, so any release may word that as it likes."""

    format: str
    protocol: str
    stage: str
    verdict: Verdict
    checks: dict[str, RuleDecision]
    validity: dict[str, RuleDecision]
    fail_only_if: RuleDecision | None = None
    reported: dict[str, ReportedDecision]
    excluded: list[int | float | str] = []
    selected: Levels | None = None
    disclosures: list[Disclosure] = []


class Violation(Model):
    """A breach of the record, as the audit prints it and as a note owns up to it."""

    id: str
    code: str
    message: str
    remedy: str
    protocol: str
    stages: list[str] = Field(description="The stages that it touches; `*` is all of them.")
    files: list[str]
    commit: str | None = None

    def touches(self, protocol: str, stage: str) -> bool:
        """Whether this stage cannot count as passed because of it."""
        return self.protocol == protocol and (stage in self.stages or EVERY_STAGE in self.stages)


class Note(Stored):
    """A deviation that was logged, and any violations that it owns up to."""

    format: str
    protocol: str
    time: str
    text: str
    opened: list[str] = Field(description="This protocol's stages that had been opened by then.")
    acknowledges: list[Violation]


class Withdrawal(Stored):
    """The end of a protocol that was given up."""

    format: str
    protocol: str
    time: str
    reason: str
    judged: list[str]
    unjudged: dict[str, str] = Field(description="Opened stages that got no verdict, and why.")
    records: dict[str, int] = Field(default={}, description="How many each imported one of those had, if known.")
    ids: dict[str, list[str]] = Field(default={}, description="The hashes of the counted units that each had.")
    early: dict[str, list[str]] = Field(description="Stages that had records before their turn, and where.")
    seen: Seen


class Rehearsal(Stored):
    """Levels and seeds that were run or read during development."""

    format: str
    protocol: str
    stage: str
    time: str
    pool: str | None
    unit: str
    levels: dict[str, list[int | float | str]]
    seeds: list[int]
    scripts: list[str] = Field(default=[], description="The SHA-256 of each file that `run` named. Version 1 has none.")
    seen: Seen


class Signature(Stored):
    """One signature of an envelope."""

    keyid: str = Field("", description="The key's fingerprint. It is only a hint.")
    sig: str = Field(description="In base64.")


class Envelope(Stored):
    """A witness's statement, signed. This is a DSSE envelope, to which `format` is added."""

    format: str
    payload_type: str = Field(alias="payloadType")
    payload: str = Field(description="An in-toto Statement, in base64.")
    signatures: list[Signature] = Field(max_length=16)


class Timestamp(Stored):
    """An authority's proof that a lock or a gate existed by some time."""

    format: str
    of: str = Field(description="The lock or the gate. The token is over its LF form.")
    token: str = Field(description="The authority's RFC 3161 response, in base64.")
