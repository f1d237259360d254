"""Takes columns from rows that are objects."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

from .cells import ABSENT, Cells


def lookup(document: Any, name: str) -> Any:
    """Returns the value at a dotted name, or ABSENT. A key may itself hold dots, and a number picks from an array."""
    if isinstance(document, list):
        document = {str(index): item for index, item in enumerate(document)}
    if not isinstance(document, Mapping):
        return None if document is None else ABSENT  # all that is inside null is unknown
    if name in document:
        return document[name]
    dot = name.find(".")
    while dot >= 0:
        key = name[:dot]
        if key in document:
            value = lookup(document[key], name[dot + 1 :])
            if value is not ABSENT:
                return value
        dot = name.find(".", dot + 1)
    return ABSENT


class Columns(dict[str, Cells]):
    """The columns of some objects, each made when it is asked for.

    Those of `expected` that all rows have are made at once, in one pass over the rows, which is faster.
    """

    def __init__(self, rows: Sequence[Mapping[str, Any]], expected: Collection[str] = ()) -> None:
        self.rows = rows
        names = [name for name in expected if rows and name in rows[0]]
        if len(names) > 1 and set(map(type, rows)) == {dict}:
            with suppress(KeyError):
                cells = list(chain.from_iterable(map(itemgetter(*names), rows)))
                for offset, name in enumerate(names):
                    self[name] = cells[offset :: len(names)]

    def __missing__(self, name: str) -> Cells:
        if "." in name:
            return [lookup(row, name) for row in self.rows]
        return [row.get(name, ABSENT) for row in self.rows]
