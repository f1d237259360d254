"""Where each piece of evidence lives."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from ..protocol.stage import Ref, Stage
from .models import EVERY_STAGE, sha256

_UNSAFE = re.compile(r"[^A-Za-z0-9_.=,+-]")
_OF_PROTOCOL = {"lock.json": "lock", "code.json": "code", "withdrawal.json": "withdrawal"}
_FOLDERS = {"notes": "note", "rehearsals": "rehearsal", "timestamps": "timestamp"}
_OF_STAGE = {"opening.json": "opening", "values.json": "values"}


class Slot(NamedTuple):
    protocol: str
    kind: str
    stage: str = ""

    @property
    def stages(self) -> list[str]:
        """The stages that rest on a file in this slot."""
        return [EVERY_STAGE] if self.kind in ("lock", "code") else [self.stage] if self.stage else []


def slot_of(path: str) -> Slot:
    """`path` is a .json file in a protocol's folder under gates/."""
    folder, _, name = path.rpartition("/")
    if slot := _by_folder(folder):
        return slot
    _, protocol, *rest = folder.split("/")
    if not rest and name in _OF_PROTOCOL:
        return Slot(protocol, _OF_PROTOCOL[name])
    if not rest and re.fullmatch(r"[\w-]+\.json", name):
        return Slot(protocol, "gate", name.removesuffix(".json"))
    return Slot(protocol, _OF_STAGE[name], rest[0]) if len(rest) == 1 and name in _OF_STAGE else Slot(protocol, "stray")


@cache
def _by_folder(folder: str) -> Slot | None:
    _, protocol, *rest = folder.split("/")
    if len(rest) == 1 and rest[0] in _FOLDERS:
        return Slot(protocol, _FOLDERS[rest[0]])
    if len(rest) == 2 and rest[1] in ("records", "attempts"):
        return Slot(protocol, rest[1].removesuffix("s"), rest[0])
    return None


def is_evidence(path: str) -> bool:
    """Other files under gates/, such as a README or a file manager's litter, mean nothing."""
    return path.endswith(".json") and path.startswith("gates/") and path.count("/") > 1 and "/." not in path


def lock(protocol: str) -> str:
    return f"gates/{protocol}/lock.json"


def code(protocol: str) -> str:
    return f"gates/{protocol}/code.json"


def withdrawal(protocol: str) -> str:
    return f"gates/{protocol}/withdrawal.json"


def by_content(protocol: str, folder: str, data: bytes) -> dict[str, bytes]:
    """Notes and rehearsals are named by their hash, so those of two branches merge without a conflict."""
    return {f"gates/{protocol}/{folder}/{sha256(data)[:16]}.json": data}


def gate(ref: Ref) -> str:
    return f"gates/{ref}.json"


def of_stage(ref: Ref) -> tuple[str, str]:
    """What the path of any of a stage's evidence starts with."""
    return f"gates/{ref}/", gate(ref)


def opening(ref: Ref) -> str:
    return f"gates/{ref}/opening.json"


def values(ref: Ref) -> str:
    return f"gates/{ref}/values.json"


def record(stage: Stage, run: int) -> str:
    levels = ",".join([f"{name}={level}" for name, level in stage.plan[run].items()])
    return f"gates/{stage.ref}/records/{run:04}-{_UNSAFE.sub('_', levels)[:100]}.json"


def attempt(ref: Ref, run: int, name: str) -> str:
    return f"gates/{ref}/attempts/{run:04}-{name}.json"


def run_of(path: str) -> int | None:
    """The place in the plan that a record's or an attempt's name starts with."""
    number = path.rpartition("/")[2].partition("-")[0]
    return int(number) if number.isascii() and number.isdigit() else None
