"""`gate schema`."""

from __future__ import annotations

import click

from ..group import Reply, command


@command("schema")
@click.argument("name", type=click.Choice(["protocol", "lock", "gate", "record", "audit"]))
def schema_command(name: str) -> Reply:
    """Print the JSON Schema of a kind of file."""
    from ...workflows.schema import schema

    return Reply(schema(name), None)
