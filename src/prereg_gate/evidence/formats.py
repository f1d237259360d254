"""Evidence to bytes and back. Each file names its format, and a newer one than this release knows is never read."""

from __future__ import annotations

import hashlib
import re
from typing import Any

from pydantic import ValidationError

from ..base import Model
from ..errors import InvalidError, NewerFormatError
from ..language.revisions import REVISIONS
from ..records.documents import parse_json
from .kinds import KINDS, LOCK, Kind, M, is_evidence, place_of
from .models import Values

_FORMAT = re.compile(r"([a-z-]+)/([1-9][0-9]{0,8})")


class UnreadableEvidenceError(InvalidError):
    """A file of evidence is not what its place says."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid-evidence", message, "Restore the file.")


def sha256(data: bytes) -> str:
    """The hash by which all evidence is known."""
    return hashlib.sha256(data).hexdigest()


def lf(data: bytes) -> bytes:
    """Text with LF line ends, so that a Windows checkout has the same hashes."""
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def encode(model: Model) -> bytes:
    """The bytes that are stored. Values may be millions, so they get no line each."""
    return model.model_dump_json(indent=None if isinstance(model, Values) else 2).encode() + b"\n"


def named_by_content(kind: Kind[M], protocol: str, model: M) -> str:
    """The path of a note, rehearsal or timestamp. Named by its hash, it merges with any other without a conflict."""
    return kind.path(protocol, name=sha256(encode(model))[:16])


def parse(path: str, data: bytes) -> dict[str, Any]:
    """The JSON object in a file."""
    try:
        document = parse_json(path, data.decode(errors="replace"))
    except InvalidError as error:
        raise UnreadableEvidenceError(error.message) from None
    if not isinstance(document, dict):
        raise UnreadableEvidenceError(f"{path}: this is not a JSON object.")
    return document


def format_of(document: dict[str, Any]) -> tuple[str, int] | None:
    """The kind and the version that a document names. A record names them in its provenance."""
    provenance = document.get("provenance")
    holder = provenance if isinstance(provenance, dict) else document
    match = _FORMAT.fullmatch(str(holder.get("format")))
    return (match[1], int(match[2])) if match else None


def version_of(document: Model) -> int:
    """The version of a decoded document's format."""
    return int(str(getattr(document, "format", "")).rpartition("/")[2])


def refuse_newer(path: str, document: dict[str, Any]) -> None:
    """Raises if the document is of a kind, a version or a revision of the language that this release lacks.

    To judge such a file could pass what the later release fails, or accuse honest work.
    """
    named = format_of(document)
    if named is None:
        return
    name, version = named
    if name not in KINDS or version > KINDS[name].version:
        raise NewerFormatError(f"{path} has the format {name}/{version}, from a later release.")
    revision = document.get("revision")
    if name == LOCK.name and type(revision) is int and revision > max(REVISIONS):
        raise NewerFormatError(f"{path} has revision {revision} of the language, from a later release.")


def decode(kind: Kind[M], path: str, data: bytes) -> M:
    """Reads a file as its kind, in any version of the format up to this release's."""
    document = parse(path, data)
    refuse_newer(path, document)
    named = format_of(document)
    if named is None or named[0] != kind.name:
        raise UnreadableEvidenceError(f"{path}: format: this should be `{kind.format}`.")
    try:
        return kind.model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise UnreadableEvidenceError(f"{path}: {field}: {first['msg']}.") from None


def holds_evidence(data: bytes) -> bool:
    """Whether these bytes are evidence of some kind, wherever they lie."""
    try:
        named = format_of(parse("", data))
    except UnreadableEvidenceError:
        return False
    return named is not None and named[0] in KINDS


def is_same_act(kind: Kind[Any], one: bytes, other: bytes) -> bool:
    """Whether two makings of a file say the same thing, as when two people freeze the same commit."""
    if one == other:
        return True
    if kind.substance is None:
        return False
    try:
        documents = [parse("", one), parse("", other)]
    except UnreadableEvidenceError:
        return False
    substances = [[_own_part(document.get(field)) for field in kind.substance] for document in documents]
    return substances[0] == substances[1]


def _own_part(field: Any) -> Any:
    """A field without the hashes of files that may be made twice themselves. Those are compared at their own paths."""
    if not isinstance(field, dict):
        return field
    return {key: value for key, value in field.items() if not _may_be_made_twice(key)}


def _may_be_made_twice(path: str) -> bool:
    kind = place_of(path).kind if is_evidence(path) else None
    return kind is not None and kind.substance is not None
