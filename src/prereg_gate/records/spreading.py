"""Reshapes wide rows into long ones, where `columns` gives a metric a name that holds factors.

With `acc = "{arm} score"`, a row becomes one row for each arm that its keys spell. The levels are found in the keys, as
they are in paths, and not taken from the protocol. So placing sees a level that was not planned, and accounts for it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from ..errors import UnreadableRecordError, listed
from ..protocol.columns import ColumnPattern
from ..protocol.factors import Grid, composed, label
from .cells import key_of, plain
from .column import ABSENT
from .objects import lookup, member
from .sheet import Sheet

_Levels = dict[str, str]


def spread(sheet: Sheet, grid: Grid) -> Sheet:
    """Returns a row for each combination of levels that the keys of each row spell."""
    patterns = list({pattern.text: pattern for pattern in sheet.source.patterns.values()}.values())
    if not patterns:
        return sheet
    factors = sheet.source.spread_factors
    spreader = _Spreader(patterns, grid)
    own_levels = {name: sheet.cells(name) for name in factors}
    origins = []
    levels: dict[str, list[Any]] = {name: [] for name in factors}
    columns: dict[str, list[Any]] = {pattern.text: [] for pattern in patterns}
    gaps = []
    for row in range(sheet.size):
        own = {name: cells[row] for name, cells in own_levels.items() if key_of(cells[row]) is not None}
        records = spreader.records_in(sheet, row, own)
        # A row in which nothing fits stays, for `where` to leave out or for placing to refuse.
        gap = None if records else f"No key fits {listed(f'`{pattern.text}`' for pattern in patterns)}."
        for record in records or [{}]:
            origins.append(row)
            gaps.append(gap)
            for name in factors:
                levels[name].append(own[name] if name in own else record.get(name, ABSENT))
            for text, cells in columns.items():
                cells.append(record.get(text, ABSENT))
    long_sheet = sheet.at(np.array(origins, dtype=np.intp)).with_columns(columns)
    return long_sheet._replace(levels={**long_sheet.levels, **levels}, gaps=gaps)


class _Spreader:
    """Finds the records in one row. A record has its levels by their factors, and its cells by their patterns."""

    def __init__(self, patterns: list[ColumnPattern], grid: Grid) -> None:
        self._grid = grid
        self._by_factors: dict[tuple[str, ...], list[ColumnPattern]] = {}
        for pattern in patterns:
            self._by_factors.setdefault(tuple(sorted(pattern.factors)), []).append(pattern)
        # Row after row has the same keys.
        self._match = cache(lambda pattern, key: pattern.match(composed(key)))
        self._identity = cache(self._identity_of)

    def _identity_of(self, factor: str, level: Any) -> Hashable:
        """Returns what is the same for every spelling of a level."""
        index = self._grid.finders[factor](level)
        return index if index >= 0 else (key_of(level),)

    def records_in(self, sheet: Sheet, row: int, own: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Returns a row's records. Where its path or its own column gives a level, only those that have that level."""
        records = [{name: str(plain(level)) for name, level in own.items()}]
        known = set(own)
        for factors, patterns in self._by_factors.items():
            shared = [name for name in factors if name in known]
            partners: dict[Hashable, list[dict[str, Any]]] = {}
            for partner in self._merged(sheet, row, factors, patterns):
                partners.setdefault(self._key(partner, shared), []).append(partner)
            extended = []
            for record in records:
                extended += [record | partner for partner in partners.get(self._key(record, shared), ())]
            records = extended
            known.update(factors)
        return records

    def _key(self, record: Mapping[str, Any], factors: list[str] | tuple[str, ...]) -> Hashable:
        return tuple([self._identity(name, record[name]) for name in factors])

    def _merged(
        self, sheet: Sheet, row: int, factors: tuple[str, ...], patterns: list[ColumnPattern]
    ) -> list[dict[str, Any]]:
        """Returns a record for each combination of levels that any of these patterns finds."""
        records: dict[Hashable, dict[str, Any]] = {}
        document = sheet.as_object(row)
        for pattern in patterns:
            for levels, cell in self._cells_in(document, pattern, 0):
                record = records.setdefault(self._key(levels, factors), dict(levels))
                # Stops a second try from standing beside the first, under another spelling of its level.
                if pattern.text in record:
                    problem = f"two keys fit `{pattern.text}` with {label(levels)}"
                    raise UnreadableRecordError(sheet.place(row), problem, "Rename or remove one of them.")
                record[pattern.text] = cell
        return list(records.values())

    def _cells_in(self, node: Any, pattern: ColumnPattern, start: int) -> Iterator[tuple[_Levels, Any]]:
        """Yields each value that the pattern's parts from `start` on lead to, with the levels on the way."""
        end = len(pattern.parts)
        rest = pattern.stretch(start, end)
        if not rest.factors:
            cell = node if start == end else lookup(node, rest.text)
            if cell is not ABSENT:
                yield {}, cell
            return
        for stop in range(start + 1, end + 1):
            for levels, child in self._children(node, pattern.stretch(start, stop)):
                for inner_levels, cell in self._cells_in(child, pattern, stop):
                    # A factor that stands twice in the name has one level.
                    if all(levels.get(name, level) == level for name, level in inner_levels.items()):
                        yield levels | inner_levels, cell

    def _children(self, node: Any, key_pattern: ColumnPattern) -> Iterator[tuple[_Levels, Any]]:
        """Yields the members of an object or an array whose key or index fits."""
        if not key_pattern.factors:
            child = member(node, key_pattern.text)
            if child is not ABSENT:
                yield {}, child
            return
        members: Any = ()
        if isinstance(node, Mapping):
            members = node.items()
        elif isinstance(node, list) and len(key_pattern.parts) == 1:
            members = enumerate(node)
        for key, child in members:
            levels = self._match(key_pattern, str(key))
            if levels is not None:
                yield levels, child
