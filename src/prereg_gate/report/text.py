"""Turns text and numbers into what is safe and easy to read, in any medium."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

# Control codes but the line feed; line separators; marks that reverse the direction of text; lone surrogates.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
DIGITS = 4
_FLOAT_DIGITS = 17


def safe(text: str) -> str:
    """Spells out each character that could move a cursor, change a colour or reorder what is shown."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """Makes text safe, and joins its lines."""
    return safe(text).replace("\n", " ")


def number(value: Any, digits: int = DIGITS) -> str:
    """Formats a value to `digits` significant digits. A whole number is written in full, and None is "unknown"."""
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, float):
        return str(value)
    if value.is_integer() and abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def digits_to_distinguish(value: Any, other: Any) -> int:
    """Returns how many digits two values need to look different, so that a near miss never reads as a tie."""
    for digits in range(DIGITS, _FLOAT_DIGITS + 1):
        if number(value, digits) != number(other, digits):
            return digits
    return DIGITS


def flattened(nested: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value of objects that are nested by level, with its levels joined by spaces."""
    if not isinstance(nested, dict):
        yield prefix, nested
        return
    for level, inner in nested.items():
        yield from flattened(inner, f"{prefix} {level}".strip())


def moment(time: str) -> str:
    """Shortens an ISO 8601 time to the minute."""
    zone = " UTC" if time.endswith(("Z", "+00:00")) else ""
    return time[:16].replace("T", " ") + zone
