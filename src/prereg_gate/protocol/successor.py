"""Turns a protocol's text into a draft of its successor, with its comments and its layout kept."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Mapping, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from ..language.revisions import CURRENT
from .differences import derived_names_in
from .stage import Protocol, Ref

# A comment just above a stage's header is about that stage, but TOML has it in the table before. So while stages are
# taken out, each such comment waits below its header, marked by a character of Unicode's private use area.
_MARK = "#\ue000"
_HEADER = r"[ \t]*\[stages\..*\n"
_COMMENTS_ABOVE = re.compile(rf"^((?:[ \t]*#.*\n)++)({_HEADER})?", re.MULTILINE)
_COMMENTS_BELOW = re.compile(rf"^({_HEADER})((?:{_MARK}.*\n)+)", re.MULTILINE)

Table = MutableMapping[str, Any]


def successor_text(old: Protocol, text: str, reason: str, finished: Collection[str], continued: Collection[str]) -> str:
    """Returns the draft. `text` is that of `old`, perhaps edited, and must be valid TOML.

    The stages in `finished` are taken out, and those in `continued` get `continues`.
    """
    text = text.removesuffix("\n") + "\n"
    expected = tomllib.loads(text)
    _amend(expected, old, reason, finished, continued)
    draft = _edited_in_place(text, old, reason, finished, continued)
    if not _means(draft, expected):
        comments = [line.strip() for line in text.split("\n") if line.lstrip().startswith("#")]
        draft = "\n".join([*comments, tomlkit.dumps(expected)])
    return draft + _dropped_stages_as_comments(old, text, finished)


def _edited_in_place(
    text: str, old: Protocol, reason: str, finished: Collection[str], continued: Collection[str]
) -> str:
    """Returns "" for a layout that tomlkit cannot edit, as it cannot some tables that are written in pieces."""
    with suppress(TOMLKitError, KeyError, ValueError):
        document = tomlkit.parse(_COMMENTS_ABOVE.sub(_moved_below, text))
        _amend(document, old, reason, finished, continued)
        return _COMMENTS_BELOW.sub(r"\2\1", document.as_string()).replace(_MARK, "").rstrip("\n") + "\n"
    return ""


def _moved_below(match: re.Match[str]) -> str:
    comments, header = match.groups()
    if header is None:
        return comments
    return header + "".join(f"{_MARK}{line}\n" for line in comments.removesuffix("\n").split("\n"))


def _means(draft: str, expected: Mapping[str, Any]) -> bool:
    try:
        return {"stages": {}, **tomllib.loads(draft)} == {"stages": {}, **expected}
    except tomllib.TOMLDecodeError:
        return False


def _amend(top: Table, old: Protocol, reason: str, finished: Collection[str], continued: Collection[str]) -> None:
    """Changes a protocol's tables in place. They may be plain ones, or tomlkit's."""
    top.pop("supersedes", None)
    top["supersedes"] = _inline({"protocol": old.id, "reason": reason})
    stages = _tables_in(top.get("stages"))
    dropped = {name: stages.pop(name) for name in finished if name in stages}
    _drop_what_only_they_need(top, stages, dropped)
    for name, stage in stages.items():
        stage.pop("continues", None)
        if name in continued:
            stage["continues"] = str(Ref(old.id, name))
            _keep_meaning(stage, old, name)
        for key in ("after", "records_from"):
            _point_at_forerunner(stage, key, old.id, dropped)
    for name in dropped:
        del top["stages"][name]


def _inline(values: Mapping[str, str]) -> Table:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _tables_in(value: object) -> dict[str, Table]:
    """An edited file may hold anything. What is no table is left for `gate validate` to name."""
    items = value.items() if isinstance(value, Mapping) else ()
    return {name: table for name, table in items if isinstance(table, MutableMapping)}


def _drop_what_only_they_need(top: Table, stages: Mapping[str, Table], dropped: Mapping[str, Table]) -> None:
    """A derived name that fits no stage is a fault, and so is a factor in `used` that no stage has."""
    derived = top.get("derived")
    if isinstance(derived, MutableMapping):
        needed = derived_names_in(_plain(stages), derived)
        for name in set(derived_names_in(_plain(dropped), derived)).difference(needed):
            del derived[name]
    used = top.get("used")
    if isinstance(used, MutableMapping):
        for name in (_factors_of(dropped) - _factors_of(stages)).intersection(used):
            del used[name]


def _plain(stages: Mapping[str, Table]) -> list[Any]:
    return [stage.unwrap() if hasattr(stage, "unwrap") else stage for stage in stages.values()]


def _factors_of(stages: Mapping[str, Table]) -> set[str]:
    names: set[str] = set()
    for stage in stages.values():
        if isinstance(stage.get("factors"), Mapping):
            names.update(stage["factors"])
    return names


def _keep_meaning(stage: Table, old: Protocol, name: str) -> None:
    """A draft has today's revision of the language. So a stage from an older one asks for its defaults by name."""
    if old.revision == CURRENT:
        return
    today = CURRENT._asdict()
    frozen = old.stages[name].rules.defaults._asdict()
    defaults = {key: choice for key, choice in frozen.items() if key != "number" and choice != today[key]}
    written = stage.pop("defaults", {})
    stage["defaults"] = _inline({**defaults, **written}) if isinstance(written, Mapping) else written


def _point_at_forerunner(stage: Table, key: str, old_id: str, dropped: Collection[str]) -> None:
    """Makes each name of a dropped stage a full one, and each full name of a stage that stays a bare one."""

    def renamed(name: object) -> object:
        if not isinstance(name, str) or Ref.parse(name, old_id).protocol != old_id:
            return name
        ref = Ref.parse(name, old_id)
        return str(ref) if ref.stage in dropped else ref.stage

    if key in stage:
        written = stage[key]
        names = [renamed(name) for name in written] if isinstance(written, list) else renamed(written)
        if names != written:
            stage[key] = names


def _dropped_stages_as_comments(old: Protocol, text: str, finished: Collection[str]) -> str:
    """Keeps what the user has written in a stage that is taken out; and with no stage left, a pattern for the next."""
    frozen = tomllib.loads(old.text)["stages"]
    stages = _tables_in(tomllib.loads(text).get("stages"))
    none_is_left = stages.keys() <= set(finished)
    lines = []
    for name in finished:
        if name in stages and (none_is_left or stages[name] != frozen[name]):
            lines += ["", f"# {old.id}/{name} has its verdict, which stays. A new stage needs fresh levels."]
            table = tomlkit.dumps({"stages": {name: stages[name]}})
            lines += [f"# {line}".rstrip() for line in table.rstrip("\n").split("\n")]
    return "".join(f"{line}\n" for line in lines)
