"""The base of every file model.

Modules of many models do without `from __future__ import annotations`, since pydantic would compile each annotation.
"""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Strict, frozen and closed to unknown keys. Validators are built on first use, which keeps start-up short."""

    model_config = ConfigDict(
        strict=True,
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
    )
