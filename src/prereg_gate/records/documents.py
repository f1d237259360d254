"""Reads JSON and JSON Lines."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic_core import from_json

from ..errors import UnreadableRecordError
from .column import ABSENT
from .files import FileRows, as_text, numbered_row, place_in
from .objects import lookup

_MOST_FLAT_KEYS = 1_000


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Stops a file from showing a person one value and `gate` another, under a key that stands twice."""
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key `{repeated}` stands twice")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_object_with_unique_keys)


def _parse_flat_object(data: bytes) -> dict[str, Any] | None:
    """Parses the usual record, an object with nothing nested, several times faster. Returns None for anything else.

    This parser lets a key stand twice. But where the text has just one colon for each key of the result, none did.
    """
    colons = data.count(b":")
    if colons >= _MOST_FLAT_KEYS:
        return None
    try:
        document = from_json(data, cache_strings="keys")
    except ValueError:
        return None
    return document if type(document) is dict and len(document) == colons else None


def parse_json(place: str, text: str) -> Any:
    """Parses a JSON document in which no key stands twice. `place` names it in an error."""
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise UnreadableRecordError(
            place,
            f"this is not valid JSON: {error}",
            "Correct it. Text needs double quotes, and comments and trailing commas are not allowed.",
        ) from None


def as_rows(path: str, rows: Sequence[Any], place: Callable[[int], str] | None = None) -> FileRows:
    """Takes the rows of a document, each of which must be an object. By default they are named by their numbers."""
    place = place or (_only_row if len(rows) == 1 else numbered_row)
    for index, row in enumerate(rows):
        if type(row) is not dict and not isinstance(row, Mapping):  # the first test is only the faster one
            raise UnreadableRecordError(
                place_in(path, place(index)),
                f"a row must be an object of keys and values, and this is {repr(row)[:40]}",
                "Write each row as an object. In a draft, `rows` names an array of them inside a larger document, and "
                '`columns = { x = "scores.{seed}" }` reads an array of bare values.',
            )
    return FileRows(len(rows), place, rows)


def rows_in(place: str, document: Any, rows_key: str | None) -> list[Any]:
    """Returns the array of rows in a document. Anything but an array is one row."""
    rows = lookup(document, rows_key) if rows_key else document
    if rows_key and (rows is ABSENT or rows is None):
        problem = f"there is no `{rows_key}`, where the protocol expects the rows"
        remedy = "Add that key. If the file holds no results, move it aside; a draft narrows the `*` that caught it."
        raise UnreadableRecordError(place, problem, remedy)
    return rows if isinstance(rows, list) else [rows]


def _only_row(_: int) -> str:
    return ""


def read_json(path: str, data: bytes, rows_key: str | None) -> FileRows:
    """Reads a JSON file, or JSON Lines in one. `rows_key` names the rows, where they are not the whole document."""
    record = None if rows_key else _parse_flat_object(data)
    if record:
        return FileRows(1, _only_row, (record,))
    text = as_text(path, data)
    if _has_several_documents(text):
        return read_json_lines(path, data, rows_key)
    return as_rows(path, rows_in(path, parse_json(path, text), rows_key))


def _has_several_documents(text: str) -> bool:
    """Whether the first line is a whole document, and more follows."""
    first_line, _, rest = text.strip().partition("\n")
    if not rest:
        return False
    try:
        _DECODER.decode(first_line)
    except (ValueError, RecursionError):
        return False
    return True


def read_json_lines(path: str, data: bytes, rows_key: str | None) -> FileRows:
    """Reads a file with one JSON document on each line."""
    rows = []
    line_numbers = []
    for number, line in enumerate(as_text(path, data).split("\n"), 1):
        if not line or line.isspace():
            continue
        place = f"{path}, line {number}"
        document = _parse_flat_object(line.encode()) or parse_json(place, line)
        for row in rows_in(place, document, rows_key):
            rows.append(row)
            line_numbers.append(number)
    return as_rows(path, rows, lambda index: f"line {line_numbers[index]}")
