"""Reads YAML, through PyYAML's safe loader.

No object is ever constructed: the loader's nodes are turned into what JSON could hold. A number means what it would in
a table. YAML 1.1 would take `010` for 8 and `1e-3` for text.
"""

from __future__ import annotations

import math
from typing import Any

import yaml

from ..errors import UnreadableRecordError
from ..protocol.factors import as_number, identity
from .archives import over_the_limit
from .documents import as_rows, rows_in
from .files import FileRows, as_text

MOST_BYTES = 16 * 2**20
MOST_VALUES = 500_000  # with each alias written out
MOST_DEPTH = 100
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_WORDS = {"true": True, "false": False, ".nan": math.nan, ".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf}


def read_yaml(path: str, data: bytes, rows_key: str | None) -> FileRows:
    """Reads the rows of each document in a file."""
    if len(data) > MOST_BYTES:
        raise over_the_limit(path, "the file is", f"{MOST_BYTES // 2**20} MB for YAML")
    text = as_text(path, data)
    rows = []
    try:
        _check_size(path, text)
        for node in yaml.compose_all(text, _LOADER):
            document = _as_json(node)
            if document is not None:
                rows += rows_in(path, document, rows_key)
    except (yaml.YAMLError, RecursionError) as error:
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UnreadableRecordError(path, f"this is not valid YAML: {problem}", "Correct it.") from None
    return as_rows(path, rows)


def _check_size(path: str, text: str) -> None:
    """Counts the values before any is made. Nine lines of aliases can stand for a billion."""
    values = 0
    anchor_sizes: dict[str | None, int] = {}
    unfinished: list[tuple[str | None, int]] = []  # each collection's anchor, and the values before it
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.AliasEvent):
            # An alias inside its own anchor would never end.
            is_endless = any(anchor == event.anchor for anchor, _ in unfinished)
            values += MOST_VALUES + 1 if is_endless else anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unfinished.pop()
            anchor_sizes[anchor] = values - before
        if values > MOST_VALUES:
            raise over_the_limit(path, "with its aliases written out, it is", f"{MOST_VALUES:,} values")
        if len(unfinished) > MOST_DEPTH:
            raise over_the_limit(path, "it is nested", f"{MOST_DEPTH} levels")


def _as_json(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_as_json(item) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return _as_object(node)
    assert isinstance(node, yaml.ScalarNode)
    if node.style:  # in quotation marks, or a block of text
        return node.value
    if node.tag.endswith(":null"):
        return None
    if node.value.casefold() in _WORDS:
        return _WORDS[node.value.casefold()]
    # "007" stays as it is written, since it may be a level's name. Where a number is needed, it is read as one.
    number = as_number(node.value)
    is_padded = node.value.isdigit() and identity(node.value) != number
    return node.value if number is None or is_padded else number


def _as_object(node: yaml.MappingNode) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        if key.tag.endswith(":merge"):
            for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if isinstance(parent, yaml.MappingNode):
                    merged = _as_object(parent) | merged
        # Stops a file from showing a person one value and `gate` another.
        elif isinstance(key, yaml.ScalarNode) and key.value in own:
            raise yaml.YAMLError(f"the key `{key.value}` stands twice, at line {key.start_mark.line + 1}")
        elif isinstance(key, yaml.ScalarNode):
            own[key.value] = _as_json(value)
    return merged | own
