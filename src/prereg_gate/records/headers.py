"""Finds the wanted columns among the names in a table's header."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..errors import UnreadableRecordError, listed, suggestion
from ..protocol.columns import fold_column_name


def find_columns(path: str, header: Sequence[str], names: Collection[str]) -> dict[str, int]:
    """Returns where each name stands, if it does, whatever its letter case and spacing. An exact spelling wins."""
    indices_by_name: dict[str, list[int]] = {}
    for index, cell in enumerate(header):
        indices_by_name.setdefault(fold_column_name(cell), []).append(index)
    index_of = {}
    for name in names:
        similar = indices_by_name.get(fold_column_name(name), [])
        exact = [index for index in similar if header[index].strip() == name]
        matches = exact or similar
        # Stops a choice between two columns from being made for the user.
        if len(matches) > 1:
            raise UnreadableRecordError(path, f"the column `{name}` stands twice", "Rename or remove one of them.")
        if matches:
            index_of[name] = matches[0]
    return index_of


def missing_columns(path: str, header: Sequence[str], required: Collection[str]) -> UnreadableRecordError:
    """Returns the error for a table whose best header lacks some of the required columns."""
    present = set(map(fold_column_name, header))
    missing = [name for name in required if fold_column_name(name) not in present]
    if not missing:
        return UnreadableRecordError(path, "the file has no header", "Name the columns in the first line.")
    names = [cell.strip()[:40] for cell in header if cell.strip()]
    quoted = listed(f"`{name}`" for name in missing)
    remedy = "Name the columns as the protocol does, separated by commas, semicolons or tabs."
    return UnreadableRecordError(
        path,
        f"there is no column {quoted} (the nearest header has {listed(names) or 'nothing'})",
        suggestion(missing[0], names) + remedy,
    )
