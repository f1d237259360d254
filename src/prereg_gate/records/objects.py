"""Takes columns from rows that are objects."""

from __future__ import annotations

import re
import struct
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np

from .column import ABSENT, Cells, Numbers

_INDEX = re.compile(r"0|-?[1-9][0-9]{0,17}")


def member(container: Any, key: str) -> Any:
    """Returns what an object has under a key, or an array at an index, where -1 is the last. Or else ABSENT."""
    if isinstance(container, list):
        is_index = _INDEX.fullmatch(key) and -len(container) <= int(key) < len(container)
        return container[int(key)] if is_index else ABSENT
    if not isinstance(container, Mapping):
        return ABSENT
    if key in container or key.isascii():
        return container.get(key, ABSENT)
    with_composed_accents = container.get(unicodedata.normalize("NFC", key), ABSENT)
    return container.get(unicodedata.normalize("NFD", key), with_composed_accents)


def lookup(document: Any, name: str) -> Any:
    """Returns the value at a dotted name, or ABSENT. A key may itself hold dots, and a number picks from an array."""
    if document is None:
        return None  # all that is inside null is unknown
    value = member(document, name)
    dot = name.find(".")
    while value is ABSENT and dot >= 0:
        inner = member(document, name[:dot])
        if inner is not ABSENT:
            value = lookup(inner, name[dot + 1 :])
        dot = name.find(".", dot + 1)
    return value


class Columns(dict[str, Cells]):
    """The columns of some objects, each made when it is asked for.

    Those of `expected` that hold floats are made at once, in one pass over the rows, which is faster.
    """

    def __init__(self, rows: Sequence[Mapping[str, Any]], expected: Collection[str] = ()) -> None:
        self.rows = rows
        names = [name for name in expected if rows and isinstance(rows[0].get(name), float)]
        if len(names) < 2 or set(map(type, rows)) != {dict}:
            return
        pack = struct.Struct(f"{len(names)}d").pack
        try:
            table = np.frombuffer(b"".join(starmap(pack, map(itemgetter(*names), rows)))).reshape(len(rows), -1)
        except (KeyError, struct.error):  # a row lacks a key, or holds text or null
            return
        table = np.array(table.T, order="C")
        # A truth value and a narrow float are packed too, but mean more than their number. Both fit in 32 bits.
        with np.errstate(over="ignore"):
            are_narrow = table.astype(np.float32) == table
        for name, values, is_narrow in zip(names, table, are_narrow, strict=True):
            if all(isinstance(rows[row][name], float) for row in is_narrow.nonzero()[0].tolist()):
                self[name] = Numbers(values)

    def __missing__(self, name: str) -> Cells:
        if "." in name or not name.isascii():
            return [lookup(row, name) for row in self.rows]
        return [row.get(name, ABSENT) for row in self.rows]
