"""The names of a study's protocols and stages, from its files alone. Light enough for shell completion."""

from __future__ import annotations

import json
import tomllib
from contextlib import suppress
from typing import NamedTuple

from ..errors import GateError, InvalidError, UnknownNameError, listed, suggestion
from ..evidence import kinds
from ..protocol.parse import MAX_BYTES
from ..protocol.stage import Ref, path_of
from .study import Study


class Entry(NamedTuple):
    """One protocol. A draft that cannot be read has no stages here."""

    title: str
    stages: list[str]
    frozen: bool
    is_successor: bool = False


def catalogue(study: Study) -> dict[str, Entry]:
    """Every protocol, by its id. A frozen one is described by its lock."""
    paths = filter(kinds.is_evidence, study.walk("gates", 2))
    frozen = {place.protocol for place in map(kinds.place_of, paths) if place.kind is kinds.LOCK}
    return {name: _entry(study, name, name in frozen) for name in sorted({*frozen, *study.protocol_ids()})}


def _entry(study: Study, name: str, is_frozen: bool) -> Entry:
    with suppress(GateError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        if is_frozen:
            text = json.loads(study.read(kinds.LOCK.path(name)) or b"")["text"]
        else:
            text = (study.read(path_of(name)) or b"")[: MAX_BYTES + 1].decode("utf-8-sig")
        tables = tomllib.loads(text)
        return Entry(str(tables.get("title", "")), list(tables["stages"].keys()), is_frozen, "supersedes" in tables)
    return Entry("", [], is_frozen)


def protocol_named(entries: dict[str, Entry], name: str | None, fitting: list[str] | None = None) -> str:
    """The id that a user means. It may be left out where only one protocol fits, and may be the file's path."""
    if name is None:
        return _only_one(fitting or list(entries))
    if name not in entries and (name.endswith(".toml") or name.split("/")[-2:-1] in (["protocols"], ["gates"])):
        name = name.rpartition("/")[2].removesuffix(".toml")
    if name not in entries:
        remedy = f"{suggestion(name, entries)}The study has {listed(entries) or 'none'}."
        raise UnknownNameError("unknown-protocol", f"There is no protocol `{name}`.", remedy)
    return name


def _only_one(names: list[str]) -> str:
    if not names:
        raise UnknownNameError("no-protocol", "There is no .toml file in protocols/.", "Write one, or run `gate init`.")
    if len(names) > 1:
        raise InvalidError("ambiguous", f"Several protocols fit: {listed(names)}.", "Name one.")
    return names[0]


def stage_named(entries: dict[str, Entry], text: str) -> Ref:
    """The stage that a user means by `r1` or `<id>/r1`."""
    owner, _, stage = text.rpartition("/")
    names = [protocol_named(entries, owner)] if owner else list(entries)
    matches = [Ref(name, stage) for name in names if stage in entries[name].stages]
    if len(matches) > 1:
        raise InvalidError("ambiguous", f"Several protocols have a stage `{stage}`.", f"Write {listed(matches)}.")
    if matches:
        return matches[0]

    unreadable = [name for name in names if not entries[name].stages]
    # Loading that protocol will say what is wrong with it.
    if len(unreadable) == len(names) == 1:
        return Ref(names[0], stage)
    known = [Ref(name, other) for name in names for other in entries[name].stages]
    remedy = f"{suggestion(stage, [ref.stage for ref in known])}The stages are {listed(known) or 'none'}."
    if unreadable:
        remedy += f" {listed(unreadable)} cannot be read: run `gate validate`."
    raise UnknownNameError("unknown-stage", f"There is no stage `{text}`.", remedy)
