"""`gate validate`. It needs no git."""

from __future__ import annotations

from collections.abc import Iterator

from ..errors import Fault, GateError, InvalidError, NotNowError, ViolationError
from ..protocol import lint
from ..protocol.stage import Protocol
from ..repo.facts import Reach
from .drafts import examine_draft, refuse_misfit
from .workspace import Workspace


def validate(workspace: Workspace, name: str | None) -> tuple[list[Protocol], list[tuple[str, Fault]]]:
    """Examines one protocol, or with no name all of them. Returns the protocols, and each warning with its id."""
    names = list(workspace.entries) if name is None and workspace.entries else [workspace.protocol_id(name)]
    protocols = []
    warnings = []
    errors: list[GateError] = []
    for protocol_id in names:
        try:
            if workspace.entries[protocol_id].frozen:
                protocols.append(workspace.protocol(protocol_id))
            else:
                draft, _ = examine_draft(workspace, protocol_id)
                protocols.append(draft)
                warnings += [(protocol_id, fault) for fault in _warnings(workspace, draft)]
        except (InvalidError, ViolationError) as error:
            errors.append(error)
    if errors:
        worst = max(errors, key=lambda error: error.exit_code)
        worst.message = "\n".join(error.message for error in errors if error.exit_code == worst.exit_code)
        raise worst
    return protocols, warnings


def _warnings(workspace: Workspace, draft: Protocol) -> Iterator[Fault]:
    yield from lint.warnings(draft)
    try:
        refuse_misfit(workspace, workspace.settled_state(Reach(draft.id)), draft)
    except NotNowError:
        return
    except (InvalidError, ViolationError) as error:
        yield Fault("", f"`gate freeze` will refuse this: {error.message}", error.remedy)
