"""The ids of counted units. They may name people, so evidence holds only their hashes.

The hash has no secret, since any later stage, in any clone, must be able to tell that it has the same person. So it
hides an id only from those who cannot guess it.
"""

from __future__ import annotations

import hashlib
import re

from ..language.nodes import Level
from .factors import composed, identity

_HASH = re.compile(r"#[0-9a-f]{16}")
_DIGITS = re.compile(r"[0-9]{1,100}")


def as_level(text: str) -> Level:
    """Returns the level that some text spells, where no list says what the levels are: "07" and "7.0" are both 7."""
    stripped = composed(text.strip())
    return int(stripped) if _DIGITS.fullmatch(stripped) else identity(stripped)


def is_hashed(level: Level) -> bool:
    """Whether a level is the hash of an id."""
    return isinstance(level, str) and _HASH.fullmatch(level) is not None


def hashed(level: Level) -> str:
    """Returns the hash of an id, which is the same for each way to spell it. A hash stays as it is."""
    if is_hashed(level):
        return str(level)
    return digest(str(as_level(str(level))).casefold())


def digest(text: str) -> str:
    """Returns a `#`, and the first 64 bits of the text's SHA-256."""
    return "#" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
