"""Checks the names and paths at the top of a protocol, which need no stage to be built."""

from __future__ import annotations

import re
from collections import Counter

from ..errors import listed
from .faults import Faults
from .model import ProtocolSpec
from .paths import clean
from .stage_checks import check_identifier

_PROTOCOL_ID = r"\w[\w.+-]{0,99}"
_STAGE_NAME = r"\w[\w-]{0,59}"
# A stage's name is a file's name under gates/, where these are taken.
_RESERVED = ("lock", "code", "withdrawal", "notes", "rehearsals", "timestamps", "opening", "values")


def is_protocol_id(text: str) -> bool:
    """Whether the text can be a protocol's id, which is also the name of a file and of a folder."""
    return re.fullmatch(_PROTOCOL_ID, text) is not None


def check_names(protocol_id: str, spec: ProtocolSpec, faults: Faults) -> None:
    """Adds a fault for each id, name or path that cannot be used."""
    if not is_protocol_id(protocol_id):
        message = f"`{protocol_id}` cannot be a protocol's id."
        faults.add("", message, "Name the file with letters, digits and `_ - . +`.")
    _check_supersedes(protocol_id, spec, faults)
    _check_paths(spec, faults)
    for name in spec.derived:
        check_identifier(name, f"derived.{name}", faults)
        if name in spec.parameters:
            faults.add(f"derived.{name}", f"`{name}` is a parameter already.", "A protocol's own names must differ.")
    _check_stages(protocol_id, spec, faults)


def _check_supersedes(protocol_id: str, spec: ProtocolSpec, faults: Faults) -> None:
    if spec.supersedes is None:
        return
    if (spec.supersedes.protocol is None) == (spec.supersedes.file is None):
        faults.add("supersedes", "Exactly one of `protocol` and `file` is needed.", "Name what failed.")
    if spec.supersedes.protocol == protocol_id:
        faults.add("supersedes", "A protocol cannot supersede itself.", "Give the successor a new file name.")


def _check_paths(spec: ProtocolSpec, faults: Faults) -> None:
    paths_by_key = {"bind": spec.bind or [], "preserve": spec.preserve, "unrelated": spec.unrelated}
    if spec.supersedes and spec.supersedes.file:
        paths_by_key["supersedes.file"] = [spec.supersedes.file]
    if spec.timestamp:
        paths_by_key["timestamp.root"] = [spec.timestamp.root]
    for key, paths in paths_by_key.items():
        for path in paths:
            with faults.at(key):
                clean(path)


def _check_stages(protocol_id: str, spec: ProtocolSpec, faults: Faults) -> None:
    # On some file systems, two names that differ only in letter case would share their evidence.
    uses = Counter(name.casefold() for name in spec.stages)
    for name, stage in spec.stages.items():
        if not re.fullmatch(_STAGE_NAME, name) or name.casefold() in _RESERVED or uses[name.casefold()] > 1:
            faults.add(
                f"stages.{name}",
                "This cannot be a stage's name, which is also a file's name.",
                f"Use letters, digits, `_` and `-`; differ by more than letter case; avoid {listed(_RESERVED)}.",
            )
        if protocol_id in stage.permits or not all(map(is_protocol_id, stage.permits)):
            faults.add(f"stages.{name}.permits", "This lists the ids of other protocols.", "Use a file's stem.")
