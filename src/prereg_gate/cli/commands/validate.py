"""`gate validate`."""

from __future__ import annotations

from ..group import Reply, command, workspace
from ..options import protocol_argument


@command("validate")
@protocol_argument
def validate_command(protocol: str | None) -> Reply:
    """Find every fault of a draft at once."""
    from ...report.planning import validation
    from ...workflows.validate import validate

    protocols, warnings, previews = validate(workspace(), protocol)
    data = {
        "ok": True,
        "protocols": [valid.id for valid in protocols],
        "warnings": [{"protocol": protocol_id, **fault.as_json()} for protocol_id, fault in warnings],
        "rows": {str(ref): rows.model_dump() for ref, rows in previews.items()},
    }
    return Reply(data, validation(protocols, warnings, previews))
