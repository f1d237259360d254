"""The one table of the kinds of evidence: where each lives, which model reads it, and what rests on it."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from ..base import Model
from ..engine.result import GATE_VERSION
from ..protocol.portability import LEVELS_IN_A_NAME
from ..protocol.stage import Ref, Stage
from . import models
from .models import EVERY_STAGE

M = TypeVar("M", bound=Model)


class Kind(NamedTuple, Generic[M]):
    """One kind of file under gates/<id>/."""

    name: str
    version: int
    """The newest format, which is the one that is written. All older ones are read."""
    template: str
    """The path, without `.json`."""
    model: type[M]
    supports: Literal["protocol", "stage", "nothing"]
    """What cannot count as passed if such a file is tampered with."""
    witnessed: bool = False
    """Whether later locks and gates hold its hash, so that it cannot be squashed out of history unseen."""
    needs_lock: bool = True
    substance: tuple[str, ...] | None = None
    """Two makings that agree in these fields are one act, as when two people type one command. None: no two are."""

    @property
    def format(self) -> str:
        """What a new file of this kind names as its format."""
        return f"{self.name}/{self.version}"

    def path(self, protocol: str, stage: str = "", name: str = "") -> str:
        """The path of such a file, from the study's folder."""
        return f"gates/{protocol}/{self.template.format(stage=stage, name=name)}.json"


_RULES = ("revision", "text", "bindings", "preserved", "patterns", "critical_values")
_DECISION = ("verdict", "evidence", "early")

LOCK = Kind("lock", 2, "lock", models.Lock, "protocol", witnessed=True, substance=_RULES)
CODE = Kind("code", 2, "code", models.TrackedFiles, "protocol", substance=())
WITHDRAWAL = Kind("withdrawal", 1, "withdrawal", models.Withdrawal, "nothing", witnessed=True)
NOTE = Kind("note", 1, "notes/{name}", models.Note, "nothing", witnessed=True, needs_lock=False)
REHEARSAL = Kind("rehearsal", 2, "rehearsals/{name}", models.Rehearsal, "nothing", witnessed=True, needs_lock=False)
TIMESTAMP = Kind("timestamp", 1, "timestamps/{name}", models.Timestamp, "nothing")
STATEMENT = Kind("statement", 1, "statement.{name}", models.Envelope, "nothing", witnessed=True)
OPENING = Kind("opening", 2, "{stage}/opening", models.Opening, "stage", witnessed=True, substance=("lock",))
RECORD = Kind("record", 1, "{stage}/records/{name}", models.Record, "stage")
ATTEMPT = Kind("attempt", 1, "{stage}/attempts/{name}", models.Attempt, "stage")
VALUES = Kind("values", 1, "{stage}/values", models.Values, "stage", substance=("values", "layout"))
ANALYSIS = Kind("analysis", 1, "{stage}/analysis/{name}", models.Analysis, "stage", substance=("lock", "output"))
GATE = Kind("gate", GATE_VERSION, "{stage}", models.StoredGate, "stage", substance=_DECISION)

# A path belongs to the first kind that it fits, so `lock.json` is no stage's gate.
_ALL: tuple[Kind[Any], ...] = (
    LOCK,
    CODE,
    WITHDRAWAL,
    NOTE,
    REHEARSAL,
    TIMESTAMP,
    STATEMENT,
    OPENING,
    RECORD,
    ATTEMPT,
    VALUES,
    ANALYSIS,
    GATE,
)
KINDS = {kind.name: kind for kind in _ALL}
WITH_SEEN = tuple(kind for kind in _ALL if "seen" in kind.model.model_fields)
"""The kinds that say what had happened before them. The ledger reads these, and only the names of all others."""

_UNSAFE_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.=,+-]")


class Place(NamedTuple):
    """What a path under gates/ stands for."""

    protocol: str
    kind: Kind[Any] | None
    """None for a stray file, which `gate` would never write."""
    stage: str = ""

    @property
    def supported_stages(self) -> list[str]:
        """The stages that rest on a file in this place."""
        if self.kind is None or self.kind.supports == "nothing":
            return []
        return [EVERY_STAGE] if self.kind.supports == "protocol" else [self.stage]


def is_evidence(path: str) -> bool:
    """Whether a path of the study is looked at. A README or a file manager's litter under gates/ means nothing."""
    return path.endswith(".json") and path.startswith("gates/") and path.count("/") > 1 and "/." not in path


def place_of(path: str) -> Place:
    """Reads a path for which `is_evidence` holds."""
    folder = path.rpartition("/")[0]
    return _place_of_any_file_in(folder) or _place_by_template(path)


@cache
def _place_of_any_file_in(folder: str) -> Place | None:
    """The place that a whole folder stands for, such as a stage's records. This saves a match for each file."""
    place = _place_by_template(f"{folder}/any name.json")
    return place if place.kind else None


def _place_by_template(path: str) -> Place:
    _, protocol, rest = path.split("/", 2)
    for kind in _ALL:
        match = _pattern(kind.template).fullmatch(rest)
        if match:
            return Place(protocol, kind, match.groupdict().get("stage", ""))
    return Place(protocol, None)


@cache
def _pattern(template: str) -> re.Pattern[str]:
    return re.compile(template.replace(".", r"\.").format(stage=r"(?P<stage>[\w-]+)", name="[^/]+") + r"\.json")


def split_repository_path(path: str) -> tuple[str, str] | None:
    """Splits a path from the repository's root into a study's folder and a path of evidence in that study."""
    start = path.find("gates/")
    while start >= 0:
        inside = path[start:]
        at_a_folder = start == 0 or path[start - 1] == "/"
        if at_a_folder and is_evidence(inside) and place_of(inside).kind:
            return path[:start], inside
        start = path.find("gates/", start + 1)
    return None


def marks_a_study(path: str) -> bool:
    """Whether this file shows that its folder is a study, and not some other folder that is named gates."""
    kind = place_of(path).kind
    return kind is not None and (kind is LOCK or not kind.needs_lock)


def record_path(stage: Stage, run: int) -> str:
    """The one path of a run's record: its number, then its levels for people to read."""
    levels = ",".join([f"{name}={level}" for name, level in stage.plan[run].items()])
    return RECORD.path(*stage.ref, name=f"{run:04}-{_UNSAFE_IN_A_NAME.sub('_', levels)[:LEVELS_IN_A_NAME]}")


def attempt_path(ref: Ref, run: int, attempt_id: str) -> str:
    """The path of one attempt at a run."""
    return ATTEMPT.path(*ref, name=f"{run:04}-{attempt_id}")


def analysis_path(ref: Ref, analysis: models.Analysis) -> str:
    """The one path of the start of an attempt at an analysis, or of its end."""
    return ANALYSIS.path(*ref, name=f"{analysis.attempt:04}-{'start' if analysis.outcome == 'started' else 'end'}")


def run_number(path: str) -> int | None:
    """The place in the plan that a record's or an attempt's name starts with."""
    number = path.rpartition("/")[2].partition("-")[0]
    return int(number) if number.isascii() and number.isdigit() else None
