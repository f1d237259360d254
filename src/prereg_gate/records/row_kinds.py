"""Tells the rows of a log apart by the columns that they fill, as those of training, validation and a last test."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .column import Cells, Coded, first_rows, for_each_row, groups_of, is_empty

_STARTS_AS_NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d")
_EMPTY, _WRITTEN, _MEASURED = range(3)


class RowKind(NamedTuple):
    """Which columns a row fills."""

    written: frozenset[str]
    """Those with anything at all, be it null."""
    measured: frozenset[str]
    """Those with a known number. Stops: a remark such as "diverged" making a row pass for one of another kind."""


def kinds_in_table(columns: Mapping[str, Cells], size: int) -> Coded:
    """Returns the kind of each row of a table."""
    fillings = {name: for_each_row(cells, _filling, np.intp) for name, cells in columns.items()}
    which = groups_of(fillings.values(), size)
    examples = [{name: filling[row] for name, filling in fillings.items()} for row in first_rows(which)]
    return Coded([_kind(example) for example in examples], which)


def kinds_of_objects(rows: Sequence[Mapping[str, Any]]) -> Coded:
    """Returns the kind of each of some objects."""
    numbers: dict[RowKind, int] = {}
    kinds = (_kind({name: _filling(cell) for name, cell in row.items()}) for row in rows)
    which = [numbers.setdefault(kind, len(numbers)) for kind in kinds]
    return Coded(list(numbers), np.array(which, dtype=np.intp))


def _kind(fillings: Mapping[str, int]) -> RowKind:
    written = frozenset(name for name, filling in fillings.items() if filling != _EMPTY)
    return RowKind(written, frozenset(name for name in written if fillings[name] == _MEASURED))


def _filling(cell: Any) -> int:
    if is_empty(cell):
        return _EMPTY
    if isinstance(cell, str):
        return _MEASURED if _STARTS_AS_NUMBER.match(cell) else _WRITTEN
    is_unknown = cell is None or (isinstance(cell, float) and not math.isfinite(cell))
    return _WRITTEN if is_unknown or isinstance(cell, bool) else _MEASURED
