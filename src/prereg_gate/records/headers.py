"""Finds the wanted columns among the names in a table's header, whatever their letter case and spacing."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..errors import UnreadableRecordError, listed, suggestion
from ..protocol.columns import ColumnPattern, fold_column_name
from ..protocol.factors import composed, spells_number
from .files import Wanted


def find_columns(path: str, header: Sequence[str], wanted: Wanted) -> dict[str, int]:
    """Returns where each wanted column stands, if it does. One that fits a pattern is named as that spells it."""
    index_of = _named_columns(path, header, [*wanted.names, *(wanted.schema_names or ())])
    taken = set(index_of.values())
    for pattern in wanted.patterns:
        for index, cell in enumerate(header):
            levels = None if index in taken else pattern.in_header.match(composed(cell.strip()))
            if levels is not None and index_of.setdefault(pattern.spelt(levels), index) != index:
                raise _stands_twice(path, pattern.spelt(levels))
    return index_of


def _named_columns(path: str, header: Sequence[str], names: Collection[str]) -> dict[str, int]:
    """Returns where each name stands, if it does. An exact spelling wins."""
    indices_by_name: dict[str, list[int]] = {}
    for index, cell in enumerate(header):
        indices_by_name.setdefault(fold_column_name(cell), []).append(index)
    index_of = {}
    for name in names:
        similar = indices_by_name.get(fold_column_name(name), [])
        exact = [index for index in similar if header[index].strip() == name]
        matches = exact or similar
        if len(matches) > 1:
            raise _stands_twice(path, name)
        if matches:
            index_of[name] = matches[0]
    return index_of


def _stands_twice(path: str, name: str) -> UnreadableRecordError:
    """Stops a choice between two columns from being made for the user."""
    return UnreadableRecordError(path, f"the column `{name}` stands twice", "Rename or remove one of them.")


def lacking_in(header: Sequence[str], wanted: Wanted) -> list[str]:
    """Returns the required columns that a header lacks, and the patterns that none of its names fits."""
    present = set(map(fold_column_name, header))
    lacking = [name for name in wanted.required if fold_column_name(name) not in present]
    return lacking + [pattern.text for pattern in wanted.patterns if not _fits(pattern, header)]


def _fits(pattern: ColumnPattern, header: Sequence[str]) -> bool:
    names = [composed(cell.strip()) for cell in header if cell.strip()]
    # A title such as "Final score" would fit "{arm} score" with any level, so a lone name needs a declared one.
    match = pattern.in_header.match if len(names) > 1 else pattern.in_header.match_declared
    return any(match(name) is not None for name in names)


def missing_columns(path: str, header: Sequence[str], wanted: Wanted) -> UnreadableRecordError:
    """Returns the error for a table whose best header lacks some of the required columns."""
    missing = lacking_in(header, wanted)
    if not missing or (header and all(spells_number(cell.strip()) for cell in header)):
        return UnreadableRecordError(path, "the file has no header", "Name the columns in the first line.")
    names = [cell.strip()[:40] for cell in header if cell.strip()]
    quoted = listed(f"`{name}`" for name in missing)
    remedy = (
        "Name the columns as the protocol does, separated by commas, semicolons or tabs. A draft can use `columns` "
        'instead, for another name (`{ x = "Score" }`) or a column for each level (`{ x = "{arm} score" }`); '
        "`lookup`, for a column of another file; or `numbered`, for a factor that counts rows. "
        "If the file holds no results, as the log of a run that broke off may not, move it aside."
    )
    return UnreadableRecordError(
        path,
        f"there is no column {quoted} (the nearest header has {listed(names) or 'nothing'})",
        suggestion(missing[0], names) + remedy,
    )
