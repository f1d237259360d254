"""`gate validate`. It needs no git."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..engine.result import RowCounts
from ..errors import Fault, GateError, InvalidError, NotNowError, ViolationError
from ..protocol import lint
from ..protocol.stage import Protocol, Ref
from ..repo.facts import Reach
from .draft_files import preview
from .drafts import examine_draft, refuse_misfit
from .workspace import Workspace


class Validation(NamedTuple):
    """What is known of protocols that have no fault."""

    protocols: list[Protocol]
    warnings: list[tuple[str, Fault]]
    """Each with its protocol's id."""
    previews: dict[Ref, RowCounts]
    """What would become of the rows of each retrospective stage of a draft."""


def validate(workspace: Workspace, name: str | None) -> Validation:
    """Examines one protocol, or with no name all of them."""
    names = list(workspace.entries) if name is None and workspace.entries else [workspace.protocol_id(name)]
    protocols = []
    warnings = []
    previews: dict[Ref, RowCounts] = {}
    errors: list[GateError] = []
    for protocol_id in names:
        try:
            if workspace.entries[protocol_id].frozen:
                protocols.append(workspace.protocol(protocol_id))
            else:
                draft, _ = examine_draft(workspace, protocol_id)
                protocols.append(draft)
                warnings += [(protocol_id, fault) for fault in _warnings(workspace, draft)]
                warnings += [(protocol_id, fault) for fault in _add_previews(workspace, draft, previews)]
        except (InvalidError, ViolationError) as error:
            errors.append(error)
    if errors:
        worst = max(errors, key=lambda error: error.exit_code)
        worst.message = "\n".join(error.message for error in errors if error.exit_code == worst.exit_code)
        raise worst
    return Validation(protocols, warnings, previews)


def _add_previews(workspace: Workspace, draft: Protocol, previews: dict[Ref, RowCounts]) -> list[Fault]:
    """Reads the files of the retrospective stages, which are there already. Returns what `check` would refuse."""
    faults = []
    for stage in draft.stages.values():
        if not stage.sources or not stage.spec.retrospective:
            continue
        try:
            previews[stage.ref] = preview(workspace, draft, stage)
        except GateError as error:
            faults.append(
                Fault(f"stages.{stage.name}", f"`gate check` would refuse this: {error.message}", error.remedy)
            )
    return faults


def _warnings(workspace: Workspace, draft: Protocol) -> Iterator[Fault]:
    yield from lint.warnings(draft)
    try:
        refuse_misfit(workspace, workspace.settled_state(Reach(draft.id)), draft)
    except NotNowError:
        return
    except (InvalidError, ViolationError) as error:
        yield Fault("", f"`gate freeze` will refuse this: {error.message}", error.remedy)
