"""`gate schema`."""

from __future__ import annotations

from typing import Any, Literal

from ..base import Model
from ..evidence.models import Gate, Lock, Record
from ..protocol.model import ProtocolSpec
from ..verifier.audit import Audit

MODELS: dict[str, type[Model]] = {
    "protocol": ProtocolSpec,
    "lock": Lock,
    "gate": Gate,
    "record": Record,
    "audit": Audit,
}


def schema(name: str) -> dict[str, Any]:
    """The JSON Schema of a protocol as it is written, or of a document as `gate` writes it."""
    mode: Literal["validation", "serialization"] = "validation" if name == "protocol" else "serialization"
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **MODELS[name].model_json_schema(mode=mode)}
