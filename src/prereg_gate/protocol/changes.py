"""Says what was edited in a frozen protocol, key by key."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ..errors import GateError
from .parse import decode, read_toml

_DEEPEST_KEY = 8  # a table that is deeper is shown whole


def changes(frozen: str, edited: bytes) -> list[str]:
    """Returns a line for each key that differs between a protocol's frozen text and its edited file."""
    try:
        old = dict(_flattened(read_toml("", frozen)))
        new = dict(_flattened(read_toml("", decode("", edited))))
    except (GateError, RecursionError, ValueError):
        return ["it is no longer valid TOML"]
    lines = []
    for key in old | new:
        if old.get(key) != new.get(key):
            lines.append(f"{key}: was {old.get(key, 'not set')}, is now {new.get(key, 'not set')}")
    return lines or ["only comments, order or spacing differ, but the file's hash is bound"]


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yields each dotted key, with its value as JSON."""
    for key, value in table.items():
        if isinstance(value, dict) and value and prefix.count(".") < _DEEPEST_KEY:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value, default=str, ensure_ascii=False)
