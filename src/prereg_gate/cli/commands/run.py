"""`gate run`."""

from __future__ import annotations

import click

from ..group import Reply, command, workspace
from ..options import jobs_option, stage_argument

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ...workflows.run import Runs


@command("run")
@stage_argument
@jobs_option
@click.option("--keep-going", is_flag=True, help="Start the other runs even after one has failed.")
@click.option(
    "--only", type=int, metavar="N", help="Make only run N of `gate plan`, counted from 0. The stage must be open."
)
@click.option(
    "--on", type=click.Choice(["local", "slurm"]), default="local", help="Where the runs are made. [default: local]"
)
@click.option("--no-wait", is_flag=True, help="Slurm: return once the jobs are submitted.")
@click.option("--partition", metavar="NAME", help="Slurm: the partition.")
@click.option("--account", metavar="NAME", help="Slurm: the account to charge.")
@click.option("--time", metavar="LIMIT", help="Slurm: each run's time limit, such as 90 (minutes) or 1-12:00:00.")
@click.option("--cpus", type=int, metavar="N", help="Slurm: CPUs for each run.")
@click.option("--gpus", metavar="[TYPE:]N", help="Slurm: GPUs for each run.")
@click.option("--memory", metavar="SIZE", help="Slurm: memory for each run, such as 16G.")
@click.option(
    "--settings",
    type=click.Path(exists=True, dir_okay=False),
    help="Slurm: a TOML file of resources. [default: .git/gate/slurm.toml]",
)
@click.option("--ticket", hidden=True, help="Given by `gate` itself, to each task of a Slurm job array.")
def run_command(
    stage: str, jobs: int | None, keep_going: bool, only: int | None, on: str, ticket: str | None, **slurm_options: Any
) -> Reply:
    """Open a stage and make its missing runs, here or on Slurm."""
    from ...workflows.run import run, run_only

    if on == "slurm" and only is not None:
        raise click.UsageError("`--only` makes a run in this process, so it does not go with `--on slurm`.")
    if on == "slurm" or ticket:
        return runs_reply(_run_with_slurm(stage, keep_going, ticket, jobs=jobs, **slurm_options))
    # Someone who forgot `--on slurm` must not start the whole stage on a login node.
    for name, value in slurm_options.items():
        if value is not None and value is not False:
            raise click.UsageError(f"`--{name.replace('_', '-')}` needs `--on slurm`.")
    if only is not None:
        return runs_reply(run_only(workspace(), stage, only))
    return runs_reply(run(workspace(), stage, jobs, keep_going))


def runs_reply(runs: Runs) -> Reply:
    """Says how far a stage's runs are."""
    from ...report.replies import run_progress

    blocks = run_progress(
        f"{runs.protocol}/{runs.stage}",
        recorded=runs.recorded,
        planned=runs.planned,
        made=runs.made,
        submitted=runs.submitted,
        jobs=runs.jobs,
        next_command=runs.next,
    )
    return Reply(runs, blocks)


def _run_with_slurm(
    stage: str, keep_going: bool, ticket: str | None, no_wait: bool, settings: str | None, **resources: object
) -> Runs:
    """Submits the stage's runs or, with a ticket, is one of the tasks that were submitted."""
    from pathlib import Path

    from ...workflows.cluster import run_job, run_on_slurm

    if ticket:
        return run_job(workspace(), stage, Path(ticket), keep_going)
    settings_path = Path(settings) if settings else None
    return run_on_slurm(workspace(), stage, settings_path, resources, keep_going, not no_wait)
