"""`gate power`."""

from __future__ import annotations

import click

from ..group import Reply, command, workspace
from ..options import pilot_files_option, stage_argument


@command("power")
@stage_argument
@pilot_files_option
@click.option(
    "--assume",
    multiple=True,
    metavar="METRIC=MEAN,SD[,WITHIN]",
    help="Or 'METRIC[arm=ours]=...', or METRIC=RATE. Repeatable.",
)
@click.option(
    "--correlation",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="With --assume: of a unit's effect from arm to arm. [default: 0]",
)
@click.option(
    "--simulations", type=click.IntRange(1, 10**7), metavar="N", help="[default: 10,000; fewer for a large stage]"
)
def power_command(
    stage: str, pilot_files: tuple[str, ...], assume: tuple[str, ...], correlation: float, simulations: int | None
) -> Reply:
    """Estimate the chance that a stage passes.

    By default from the last rehearsal. With --from, the pilot's levels are recorded as touched.
    """
    from pathlib import Path

    from ...report.planning import power_report
    from ...workflows.power import power

    estimate = power(workspace(), stage, [Path(name) for name in pilot_files], assume, correlation, simulations)
    return Reply(estimate, power_report(estimate))
