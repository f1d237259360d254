"""`gate check`."""

from __future__ import annotations

from itertools import chain

import click

from ..ci_outputs import CiOutputs, ci_options
from ..group import Reply, command, workspace
from ..options import stage_argument


@command("check")
@stage_argument
@click.option("--final", is_flag=True, help="No more records will come. It counts only if the stage has `missing`.")
@ci_options
def check_command(stage: str, final: bool, ci_outputs: CiOutputs) -> Reply:
    """Judge a stage's records and record the verdict.

    Exits 0 for a pass, and 1 for any other verdict. Asked again, it verifies the verdict and prints the same.
    """
    from ...report.document import Paragraph
    from ...report.verdict import verdict
    from ...workflows.check import check

    gate = check(workspace(), stage, final)
    ci_outputs.write(gate)
    recorded = Paragraph(f"Recorded in gates/{gate.protocol}/{gate.stage}.json")
    return Reply(gate, chain(verdict(gate), [recorded]), 0 if gate.verdict == "pass" else 1)
