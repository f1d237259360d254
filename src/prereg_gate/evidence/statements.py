"""What a witness signs: an in-toto Statement v1, in a DSSE envelope, so that other tools can verify it.

The formats are those of the in-toto Attestation Framework (spec/v1/statement.md), and of DSSE 1.0 (protocol.md).
"""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import Field, ValidationError

from ..language.nodes import RuleError
from ..protocol.keys import PublicKey
from ..protocol.stage import Ref
from . import kinds
from .formats import UnreadableEvidenceError
from .models import Envelope, Seen, Sha256, Signature, Stored

PAYLOAD_TYPE = "application/vnd.in-toto+json"


class Digest(Stored):
    """The hash of a file's LF form."""

    sha256: Sha256


class Subject(Stored):
    """One file of evidence that the witness saw."""

    name: str
    digest: Digest


class Drawn(Stored):
    """The levels that a witness drew for one stage."""

    protocol: str
    stage: str
    lock: Sha256
    levels: dict[str, list[int | float | str]]
    eligible: dict[str, int] = Field(description="For each factor, how many levels could have been drawn.")

    @property
    def ref(self) -> Ref:
        """The stage."""
        return Ref(self.protocol, self.stage)


class Predicate(Stored):
    """What a witness says of the evidence: that its audit was clean, and what it drew and ran again."""

    key: str
    time: str
    commit: str
    tool: str
    seen: Seen
    draws: list[Drawn]
    rerun: list[str] = Field(description="The records that the witness made again, with the same result.")


class Statement(Stored):
    """The payload of an envelope."""

    type: Literal["https://in-toto.io/Statement/v1"] = Field("https://in-toto.io/Statement/v1", alias="_type")
    subject: list[Subject]
    predicate_type: Literal["urn:prereg-gate:witness:v1"] = Field("urn:prereg-gate:witness:v1", alias="predicateType")
    predicate: Predicate


class Signed(NamedTuple):
    """A statement whose signature holds."""

    path: str
    key: PublicKey
    hashes: dict[str, str]
    """Of all the evidence that the witness saw, by path."""
    predicate: Predicate


class SignedDraw(NamedTuple):
    """One draw, and the statement that has it."""

    statement: Signed
    drawn: Drawn


def _signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding. It keeps a signature for another purpose from passing for one of these."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def seal(statement: Statement, sign: Callable[[bytes], bytes]) -> Envelope:
    """Returns a statement in its envelope. `sign` signs with the key that the statement names."""
    payload = statement.model_dump_json().encode()
    signature = base64.b64encode(sign(_signed_bytes(PAYLOAD_TYPE, payload))).decode()
    return Envelope(
        format=kinds.STATEMENT.format,
        payloadType=PAYLOAD_TYPE,
        payload=base64.b64encode(payload).decode(),
        signatures=[Signature(keyid=PublicKey(statement.predicate.key).fingerprint, sig=signature)],
    )


def unseal(path: str, envelope: Envelope) -> Signed:
    """Returns the statement in an envelope, or raises UnreadableEvidenceError."""
    try:
        payload = base64.b64decode(envelope.payload, validate=True)
        signatures = [base64.b64decode(signature.sig, validate=True) for signature in envelope.signatures]
        statement = Statement.model_validate_json(payload)
        key = PublicKey.parse(statement.predicate.key)
    except (ValueError, ValidationError, RuleError):
        raise UnreadableEvidenceError(f"{path} holds no statement of a witness.") from None
    message = _signed_bytes(envelope.payload_type, payload)
    if envelope.payload_type != PAYLOAD_TYPE or not any(key.has_signed(message, sig) for sig in signatures):
        raise UnreadableEvidenceError(f"{path} is not signed by the key that it names, {key.fingerprint}.")
    hashes = {subject.name: subject.digest.sha256 for subject in statement.subject}
    return Signed(path, key, hashes, statement.predicate)
