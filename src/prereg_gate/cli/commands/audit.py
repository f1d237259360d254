"""`gate audit`."""

from __future__ import annotations

import click

from ...codes import ALLOWABLE
from ..ci_outputs import CiOutputs, ci_options
from ..group import Reply, command, workspace
from ..options import complete_stage, rerun_option, since_option


@command("audit")
@click.option("--milestone", type=int, metavar="N", help="Demand that the study has reached milestone N.")
@click.option(
    "--require",
    multiple=True,
    metavar="STAGE",
    shell_complete=complete_stage,
    help="Demand that STAGE has passed. Repeatable.",
)
@click.option(
    "--allow",
    multiple=True,
    metavar="CODE",
    type=click.Choice([*ALLOWABLE, "imported"]),
    help=f"Accept a disclosure in a demand: {', '.join(ALLOWABLE)}; with --rerun, also imported.",
)
@click.option("--tries", type=click.IntRange(1), metavar="N", help="Demand that no milestone took more than N tries.")
@click.option("--witness", metavar="KEY.pub", help="Demand that this key signed the passes, and drew the units.")
@click.option("--no-history", is_flag=True, help="Examine only the files, as those of an archive without git.")
@since_option
@rerun_option
@ci_options
def audit_command(
    milestone: int | None,
    require: tuple[str, ...],
    allow: tuple[str, ...],
    tries: int | None,
    witness: str | None,
    no_history: bool,
    since: str | None,
    rerun: int | None,
    ci_outputs: CiOutputs,
) -> Reply:
    """Verify the whole study and its history.

    Exits 0 if the record is honest, failed stages included; 3 if it is not; and 4 if a demand is not met.
    """
    from ...errors import NotNowError, ViolationError
    from ...report.audit import audit_report
    from ...workflows.audit import AuditOptions, audit

    key = None
    if witness is not None:
        from pathlib import Path

        from ...repo.key_files import load_public_key

        key = load_public_key(Path(witness))
    options = AuditOptions(milestone, require, allow, since, rerun, tries, key, no_history)
    findings, _ = audit(workspace(), options)
    ci_outputs.write(findings)
    data = dict(findings)
    exit_code = 0
    if not findings.ok:
        exit_code = ViolationError.exit_code
    elif findings.unmet:
        error = NotNowError("demand-unmet", f"{'; '.join(findings.unmet)}.", "`gate status` shows what is left to do.")
        data["error"] = error.as_json()
        exit_code = error.exit_code
    return Reply(data, audit_report(findings), exit_code)
