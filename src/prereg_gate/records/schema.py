"""Holds records against a protocol's `record_schema`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ..errors import InvalidError
from .cells import plain


def replacing_unknown(document: Any, unknown: float | None) -> Any:
    """Returns `document` with `unknown` in place of each NaN and infinity."""
    if isinstance(document, Mapping):
        return {key: replacing_unknown(value, unknown) for key, value in document.items()}
    if isinstance(document, list):
        return [replacing_unknown(item, unknown) for item in document]
    cell = plain(document)
    return unknown if isinstance(cell, float) and not math.isfinite(cell) else cell


def _unusable_schema(error: object) -> InvalidError:
    return InvalidError(
        "invalid-schema",
        f"`record_schema` is not a usable JSON Schema: {error}",
        "Correct it. A `$ref` may point only inside the schema.",
    )


class Schema:
    """A JSON Schema for the metrics of one record. `names` are the properties that it lists."""

    def __init__(self, schema: Any) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        try:
            validator_class = validators.validator_for(schema, default=Draft202012Validator)
            validator_class.check_schema(schema)
        except (SchemaError, TypeError, AttributeError, RecursionError) as error:
            raise _unusable_schema(getattr(error, "message", error)) from None
        # With an empty registry nothing is fetched, so the schema is only what the lock holds.
        self._validator = validator_class(schema, registry=Registry())
        self.names = list(schema.get("properties", ())) if isinstance(schema, dict) else []

    def require_references(self) -> None:
        """Raises unless every `$ref` leads somewhere. A record would find one that does not only after the freeze."""
        from referencing import Registry, Resource
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        root = Resource.from_contents(self._validator.schema, default_specification=DRAFT202012)
        pending = [(root, Registry().resolver_with_root(root))]
        followed = set()
        while pending:
            part, resolver = pending.pop()
            if not isinstance(part.contents, dict) or id(part.contents) in followed:
                continue
            followed.add(id(part.contents))
            pending += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]
            for reference in filter(None, map(part.contents.get, ("$ref", "$dynamicRef"))):
                try:
                    target = resolver.lookup(reference)
                except (Unresolvable, ValueError, TypeError):
                    raise _unusable_schema(f"`{reference}` leads nowhere") from None
                pending.append((DRAFT202012.create_resource(target.contents), target.resolver))
        self.problem({})  # which finds references that go round in a circle

    def problem(self, metrics: Mapping[str, Any]) -> str | None:
        """Says how a record breaks the schema, or returns None if it does not."""
        from referencing.exceptions import Unresolvable

        try:
            for error in self._validator.iter_errors(replacing_unknown(metrics, math.nan)):
                # An unknown number meets the schema. This stops a diverged run from being tried again, not counted.
                if isinstance(error.instance, float) and math.isnan(error.instance):
                    continue
                key = ".".join(map(str, error.absolute_path))
                subject = f"`{key}`" if key else "the record"
                return f"{subject} does not meet `record_schema`: {error.message[:200]}"
        except (Unresolvable, RecursionError, ValueError) as error:
            raise _unusable_schema(error) from None
        return None
