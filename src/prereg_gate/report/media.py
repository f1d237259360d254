"""Reduces a document to what one medium shows. Every renderer does this first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from .document import Block, Figure, Medium, Paragraph, Plot, PlotKey, Row, Section, Span, Table, spans


def fit(blocks: Iterable[Block], medium: Medium) -> list[Block]:
    """Returns the blocks, columns and rows that `medium` shows, with every generator read into a list."""
    fitted: list[Block] = []
    for block in blocks:
        match block:
            case Section():
                if medium in block.media:
                    fitted.append(block._replace(blocks=fit(block.blocks, medium)))
            case Table():
                fitted.extend(_fit_table(block, medium))
            case Figure() | PlotKey():
                if medium == "html":
                    fitted.append(block)
            case _:
                fitted.append(block)
    return fitted


def _fit_table(table: Table, medium: Medium) -> Iterator[Block]:
    limit = table.row_limits.get(medium)
    remaining_rows = iter(table.rows)
    rows = list(islice(remaining_rows, limit))
    if rows:
        yield _without_unused_columns(table, rows, medium)
    # A table that was cut must not pass for a whole one.
    if next(remaining_rows, None) is not None:
        yield Paragraph(Span(f"Only the first {limit} rows are shown.", "dim"))


def _without_unused_columns(table: Table, rows: Sequence[Row], medium: Medium) -> Table:
    used = []
    for index, column in enumerate(table.columns):
        cells = (row.cells[index] for row in rows)
        if medium in column.media and any(isinstance(cell, Plot) or spans(cell) for cell in cells):
            used.append(index)
    if len(used) == len(table.columns):
        return table._replace(rows=rows)
    narrow_rows = []
    for row in rows:
        narrow_rows.append(Row([row.cells[index] for index in used], row.notes))
    return table._replace(columns=[table.columns[index] for index in used], rows=narrow_rows)
