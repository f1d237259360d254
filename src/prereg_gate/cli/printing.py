"""Prints a document for people, or JSON for scripts."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..report.document import Block


def print_blocks(blocks: Iterable[Block], to_stderr: bool = False) -> None:
    """Prints a document, in colour if it goes to a terminal and NO_COLOR is not set."""
    from ..report.terminal import terminal

    stream = sys.stderr if to_stderr else sys.stdout
    text = terminal(blocks, colour=stream.isatty() and not os.environ.get("NO_COLOR"))
    if text:
        print(text, file=stream, flush=True)


def print_json(data: Any) -> None:
    """Prints one JSON document in plain ASCII, so that no user's text reaches a terminal as a control code."""
    from pydantic import BaseModel
    from pydantic_core import to_json

    # A model that was made without validation may have no serializer yet, and pydantic 2.11 does not build it here.
    if isinstance(data, BaseModel):
        type(data).model_rebuild()
    encoded = to_json(data, indent=2, by_alias=True, inf_nan_mode="null")
    # The codes below the space are escaped already. DEL and all above it are not.
    if not encoded.isascii() or b"\x7f" in encoded:
        encoded = re.sub("[^\0-~]+", _json_escapes, encoded.decode()).encode()
    sys.stdout.buffer.write(encoded + b"\n")
    sys.stdout.buffer.flush()


def _json_escapes(match: re.Match[str]) -> str:
    import json

    without_quotes = json.dumps(match[0])[1:-1]
    return without_quotes.replace("\x7f", "\\u007f")
