"""`gate status`."""

from __future__ import annotations

from ..execution.slurm import UnreachableError
from ..execution.spool import Spool
from ..execution.tickets import QUEUED
from ..verifier.status import Activity, Draft, Status, status_of
from .workspace import Workspace


def status(workspace: Workspace) -> Status:
    """Where the study stands, with what its runs are doing at this moment."""
    state = workspace.settled_state()
    evidence = state.evidence
    drafts = {}
    for name, entry in workspace.entries.items():
        if name not in evidence.locked and not entry.frozen:
            drafts[name] = Draft(entry.title, entry.stages, entry.is_successor)
    activity = {}
    for ref, stage in evidence.stages.items():
        if stage.opening and not stage.judged and ref not in evidence.closed:
            activity[ref] = _activity(Spool(workspace.git, stage.stamp["opening"]))
    return status_of(state, drafts, activity)


def _activity(spool: Spool) -> Activity:
    recorded = len(spool.names("records"))
    running_here = spool.claimed()
    try:
        survey = spool.tickets.survey()
    except UnreachableError as error:
        return Activity(recorded, on_slurm=True, remark=f"{error.message} {error.remedy}")
    queued = {ticket.run for ticket in survey.live if ticket.state == QUEUED}
    running = (running_here | {ticket.run for ticket in survey.live}) - queued
    lost = [ticket for ticket in survey.over if ticket.path.exists()]
    remark = f"{len(lost):,} ended without a record (logs in {spool.logs})" if lost else ""
    return Activity(recorded, len(queued), len(running), survey.jobs, bool(survey.live or lost), remark)
