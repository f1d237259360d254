"""Leaves out the rows and files for which `where` is false."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..errors import UnreadableRecordError, listed
from ..language.context import EvalContext
from ..language.needs import Need
from ..language.nodes import Node
from ..language.values import Value
from ..protocol.sources import Source
from ..stats.ties import Floats, Truths
from .cells import CellError, is_text, to_value
from .column import are_absent, coded, first_rows, for_each_row, groups_of, repeated, replaced
from .sheet import Sheet

BY_WHERE = "by `where`"
_NO_SUCH_TEXT = "\0"  # no rule can hold it


def ruled_out(source: Source, levels: Mapping[str, str]) -> bool:
    """Whether `where` is false for a file by its path alone, so that it need not be opened."""
    known = {**source.fixed, **levels}
    if source.where is None or not known.keys() & source.where_needs.keys():
        return False
    try:
        columns = {name: to_value([known.get(name)], need) for name, need in source.where_needs.items()}
    except CellError:
        return False
    return bool(_context(columns).value(source.where).data.item() == 0)


def filtered(sheet: Sheet) -> Sheet:
    """Returns the rows for which `where` holds."""
    where = sheet.source.where
    if where is None or sheet.size == 0:
        return sheet
    # A long file mostly has few combinations of the cells that `where` looks at. Each is asked once, in its first row.
    looked_at = [sheet.cells(name) for name in sheet.source.where_needs]
    if sheet.gaps is not None:
        looked_at.append(sheet.gaps)
    groups = groups_of([coded(cells).which for cells in looked_at], sheet.size)
    firsts = first_rows(groups)
    in_order = np.argsort(firsts)
    holds = np.empty(len(firsts), dtype=bool)
    holds[in_order] = _holds(where, sheet.at(firsts[in_order]))
    return sheet.only(holds[groups], BY_WHERE)


def _holds(where: Node, sheet: Sheet) -> Truths:
    """Returns whether `where` holds in each row, or raises for the first in which it is unknown."""
    columns = {}
    lacking_text = {}
    for name, need in sheet.source.where_needs.items():
        columns[name], absent = _column(sheet, name, need)
        if is_text(need) and absent.any():
            lacking_text[name] = absent
    holds = _evaluate(where, columns, lacking_text)
    # Stops a row from being left out by emptying a cell.
    if np.isnan(holds).any():
        row = int(np.isnan(holds).argmax())
        names = [name for name, value in columns.items() if value.unknown[row]] or list(columns)
        raise UnreadableRecordError(
            sheet.place(row),
            f"`where` is unknown, for want of a value of {listed(f'`{name}`' for name in names)}",
            f"{sheet.gap(row)}Fill in the value, or remove the row if it is not a result. "
            f"A draft can pass over such rows, if its `where` starts with `finite({as_written(names[0])}) and`.",
        )
    return np.asarray(holds != 0)


def as_written(name: str) -> str:
    """Returns a metric's name as a rule must write it."""
    return name if all(part.isidentifier() for part in name.split(".")) else f'field("{name}")'


def _column(sheet: Sheet, name: str, need: Need) -> tuple[Value, Truths]:
    """Returns a column that `where` uses, unknown in the rows that lack it; and which rows are known to lack it."""
    cells = sheet.cells(name)
    absent = are_absent(cells)
    try:
        value = to_value(replaced(cells, absent, repeated(None, sheet.size)), need)
    except CellError as error:
        raise UnreadableRecordError(sheet.place(error.index), f"`{name}` {error.problem}", error.remedy) from None
    # Stops a misspelt key from ruling out nothing, and a row from being left out by removing its partner in a lookup.
    if absent.all():
        return value, ~absent
    if sheet.gaps is not None:
        absent &= for_each_row(sheet.gaps, lambda gap: gap is None, bool)
    return value, absent


def _context(columns: Mapping[str, Value]) -> EvalContext:
    return EvalContext({name: value.map(lambda array: array[None]) for name, value in columns.items()})


def _evaluate(where: Node, columns: Mapping[str, Value], lacking_text: Mapping[str, Truths]) -> Floats:
    """Returns 1, 0 or NaN for each row: true, false or unknown.

    A key that a row lacks equals no text, so it is given one that no rule has. To `finite` it is still unknown.
    """
    as_they_are = _context(columns)
    filled = dict(columns)
    for name, absent in lacking_text.items():
        texts = np.array(columns[name].text)
        texts[absent] = _NO_SUCH_TEXT
        filled[name] = columns[name]._replace(text=texts)
    context = _context(filled)
    for node in where.parts:
        if node.operation.asks_if_known:
            context.computed[node] = as_they_are.value(node)
    return np.asarray(context.value(where).data[0])
