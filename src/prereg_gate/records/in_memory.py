"""Takes rows that are in memory, as `evaluate` is given them, and matches their columns as a table's are matched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..protocol.columns import fold_column_name
from ..protocol.sources import Source
from ..protocol.stage import Stage
from .column import ABSENT
from .documents import as_rows
from .files import FileRows, Wanted
from .headers import find_columns
from .objects import lookup


def as_file_rows(rows: Sequence[Any], wanted: Wanted) -> FileRows:
    """Returns the rows, with each key that is a wanted column in another spelling renamed. The first row decides."""
    file_rows = as_rows("rows", rows, lambda index: f"index {index}")
    keys = list(rows[0]) if rows else []
    new_names: dict[Any, list[str]] = {}
    for name, index in find_columns("rows", [str(key) for key in keys], wanted).items():
        new_names.setdefault(keys[index], []).append(name)
    if all(names == [key] for key, names in new_names.items()):
        return file_rows
    return file_rows._replace(objects=[_renamed(row, new_names) for row in rows])


def _renamed(row: Mapping[Any, Any], new_names: Mapping[Any, list[str]]) -> dict[Any, Any]:
    renamed = {}
    for key, cell in row.items():
        for name in new_names.get(key, [key]):
            renamed[name] = cell
    return renamed


def source_for_rows(stage: Stage, rows: Sequence[Any]) -> Source:
    """Returns those of the stage's reading options that still apply, to judge by the keys of the first row."""
    if len(stage.sources) != 1 or not rows or not isinstance(rows[0], Mapping):
        return Source()
    own = stage.sources[0]
    keys = {fold_column_name(str(key)) for key in rows[0]}

    def has_key(name: str) -> bool:
        return fold_column_name(name) in keys or lookup(rows[0], name) is not ABSENT

    def is_renamed(name: str) -> bool:
        return name in rows[0] or (has_key(name) and not has_key(own.columns[name]))

    columns = {name: column for name, column in own.columns.items() if not is_renamed(name)}
    patterns = {name: pattern for name, pattern in own.patterns.items() if name in columns}

    def can_be_read(name: str) -> bool:
        column = columns.get(name, name)
        is_spread = name in patterns or any(name in pattern.factors for pattern in patterns.values())
        return is_spread or has_key(column) or any(isinstance(row, Mapping) and column in row for row in rows)

    can_filter = all(map(can_be_read, own.where_needs))
    can_take = own.take is not None and (own.take.column is None or can_be_read(own.take.column))
    return Source(
        where=own.where if can_filter else None,
        where_needs=own.where_needs if can_filter else {},
        numbered=None if own.numbered and has_key(own.numbered) else own.numbered,
        columns=columns,
        factors=own.factors,
        patterns=patterns,
        take=own.take if can_take else None,
    )
