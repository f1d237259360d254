"""Finds names under which a study's evidence could not be checked out on Windows. Evidence can never be renamed.

The limits are those of Microsoft's "Naming Files, Paths, and Namespaces".
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..errors import Fault
from .stage import Protocol, Stage

LEVELS_IN_A_NAME = 100
"""The characters of a record's name that spell out its levels, at most. Stored records rest on this number."""
MAX_PATH = 180
"""The characters of a path from the study's folder. Of the 260 that Windows allows, the rest are for that folder."""

_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³])(\..*)?", re.IGNORECASE)


def names_are_portable(protocol: Protocol) -> Iterator[Fault]:
    """Finds an id or a stage's name that Windows reserves, and names that make a record's path too long."""
    if _DEVICE.fullmatch(protocol.id) or protocol.id.endswith("."):
        yield Fault("", f"Windows cannot have a folder named `{protocol.id}`.", "Rename the protocol's file.")
    for stage in protocol.stages.values():
        key = f"stages.{stage.name}"
        if _DEVICE.fullmatch(stage.name):
            yield Fault(key, f"Windows cannot have a file named `{stage.name}`.", "Rename the stage.")
        excess = _longest_record_path(stage) - MAX_PATH if stage.runs else 0
        if excess > 0:
            yield Fault(
                key,
                f"A record's path would pass {MAX_PATH} characters, which leaves too few for a clone on Windows.",
                f"Shorten the protocol's file name or the stage's name, by {excess} in all.",
            )


def _longest_record_path(stage: Stage) -> int:
    """Returns the length of the longest path that `kinds.record_path` can give the stage."""
    labels = [f"{name}={max(map(str, levels), key=len)}" for name, levels in stage.plan.levels.items()]
    name = f"{stage.plan.size - 1:04}-{','.join(labels)[:LEVELS_IN_A_NAME]}"
    return len(f"gates/{stage.ref}/records/{name}.json")
