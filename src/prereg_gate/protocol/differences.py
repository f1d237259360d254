"""How a successor differs from its forerunner, key by key.

Keys are compared as they are loaded, so comments, order, and a default that is spelt out make no difference.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ..base import Model
from .model import Shared, SourceSpec
from .stage import Protocol, Ref, Stage

Settings = dict[str, Any]
"""Values by their dotted keys."""

_PROSE = {"title", "description", "does_not_establish"}
_ONLY_FOR_RUNS = ("run", "output", "timeout", "attempts", "rerun_tolerance")
# These say how a record is made, or where and how it is read. Every other key is taken for a rule, and so is any key
# that a later release adds. `where`, `take` and `known` choose among records, so they are rules too.
_MAKING = {"run", "output", "bind", "timeout", "attempts"}
_READING = {"path", "format", "sheet", "rows", "columns", "lookup", "numbered", "set"}


class KeyDifference(NamedTuple):
    """A key whose value is not the same. None stands for a key that is not set."""

    key: str
    old: Any
    new: Any

    @property
    def is_in_rules(self) -> bool:
        """For a key of `settings_that_bear_on`: whether it does more than say how records are made or read."""
        parts = self.key.split(".")
        if parts[0] == "records":
            return parts[2] not in _READING
        return parts[0] not in _MAKING | _READING

    def __str__(self) -> str:
        return f"{self.key} was {as_text(self.old)}, and is {as_text(self.new)}"


def as_text(value: Any) -> str:
    """Returns a key's value for people to read."""
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differences(old: Settings, new: Settings, prefix: str = "") -> list[KeyDifference]:
    """Returns each key whose value differs. They are compared as JSON, in which 1, 1.0 and true are not alike."""
    keys = [key for key in old | new if json.dumps(old.get(key)) != json.dumps(new.get(key))]
    return [KeyDifference(prefix + key, old.get(key), new.get(key)) for key in keys]


def top_settings(protocol: Protocol) -> Settings:
    """Returns the keys above the stages."""
    return dict(_flattened(_dumped(protocol.spec, without={"stages", "supersedes"})))


def stage_settings(stage: Stage, family: Collection[str], only_written: bool = False) -> Settings:
    """Returns the keys of a stage's table. A stage of one of the protocols in `family` goes by its bare name."""
    return dict(_flattened(_stage_table(stage, family, only_written)))


def settings_that_bear_on(protocol: Protocol, stage: Stage, family: Collection[str]) -> Settings:
    """Returns every key that could change a stage's records or its verdict, wherever it is written."""
    top = _dumped(protocol.spec, without={"stages", "supersedes", *_PROSE})
    own = _stage_table(stage, family, only_written=False)
    own.pop("description")
    table = top | own
    for key in Shared.model_fields:
        if isinstance(top.get(key), dict):
            table[key] = top[key] | own[key]
    if not stage.runs:
        table = {key: value for key, value in table.items() if key not in _ONLY_FOR_RUNS}

    # The rules' meaning counts, and not which revision of the language gives it.
    table["defaults"] = {name: choice for name, choice in stage.rules.defaults._asdict().items() if name != "number"}
    # Stops: reordering `after`, so that a bare name in a rule stands for another stage's value.
    table["stages_read"] = [*("/".join(read) for read in stage.rules.stages_read), *map(str, stage.selected.values())]
    # What only other stages need may leave with them.
    table["used"] = {name: levels for name, levels in table["used"].items() if name in stage.design.names}
    derived = table.pop("derived")
    table["derived"] = {name: derived[name] for name in derived_names_in(table, derived)}
    return dict(_flattened(table))


def derived_names_in(table: object, derived: Mapping[str, str]) -> list[str]:
    """Returns the derived names that stand as a word anywhere in a table, or in the definition of one that does."""
    used: set[str] = set()
    unread = list(_texts_in(table))
    while unread:
        for name in derived.keys() & re.findall(r"\w+", unread.pop()):
            if name not in used:
                used.add(name)
                unread.append(str(derived[name]))
    return [name for name in derived if name in used]


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(part)


def _stage_table(stage: Stage, family: Collection[str], only_written: bool) -> dict[str, Any]:
    """Returns a stage's table, with one spelling for each key that has several."""

    def name_of(ref: Ref) -> str:
        return ref.stage if ref.protocol in family else str(ref)

    spec = stage.spec
    if isinstance(spec.records, str):
        spec = spec.model_copy(update={"records": [SourceSpec.model_validate({"path": spec.records})]})
    table = _dumped(spec, without={"continues"}, only_written=only_written)
    table["after"] = sorted(map(name_of, stage.after))
    if stage.reused:
        table["records_from"] = name_of(stage.reused.ref)
    return table


def _dumped(model: Model, without: set[str], only_written: bool = False) -> dict[str, Any]:
    return model.model_dump(exclude=without, exclude_none=True, exclude_defaults=only_written)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        key = prefix + name
        # A runner gets a parameter whole, and can tell an empty one from none.
        if prefix == "parameters.":
            yield key, value
        elif isinstance(value, dict):
            yield from _flattened(value, f"{key}.")
        elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
            yield from _flattened({str(index): item for index, item in enumerate(value)}, f"{key}.")
        elif value != "":
            yield key, value
