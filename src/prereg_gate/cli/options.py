"""The arguments and options that several commands share, with their shell completion."""

from __future__ import annotations

from collections.abc import Iterable

import click

from .group import start_folder


def complete_protocol(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Offers the study's protocols."""
    return _matching(_stages_by_protocol(context), typed)


def complete_stage(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Offers each stage by its full name, and by its own where only one protocol has that."""
    short_names = []
    full_names = []
    for protocol, stages in _stages_by_protocol(context).items():
        for stage in stages:
            short_names.append(stage)
            full_names.append(f"{protocol}/{stage}")
    unique_names = [name for name in short_names if short_names.count(name) == 1]
    return _matching([*unique_names, *full_names], typed)


def _stages_by_protocol(context: click.Context) -> dict[str, list[str]]:
    """Lists the study's stages. Where that fails it lists none, since an error would garble the prompt."""
    from ..errors import GateError
    from ..repo.catalogue import catalogue
    from ..repo.study import Study

    try:
        entries = catalogue(Study.find(start_folder(context)))
    except (GateError, OSError):
        return {}
    return {protocol: list(entry.stages) for protocol, entry in entries.items()}


def _matching(names: Iterable[str], typed: str) -> list[str]:
    # The names come from files that a stranger may have written, so none with a control code reaches the shell.
    return [name for name in names if name.startswith(typed) and name.isprintable()]


def _rerun_count(context: click.Context, _: click.Parameter, option: str | None) -> int | None:
    """Reads `--rerun` as a number of records. None stands for all of them."""
    if option is None:
        return 0
    if option == "all":
        return None
    if not option.isdecimal() or int(option) == 0:
        raise click.BadParameter("give a number of records, or `all`.", param_hint="--rerun")
    return int(option)


since_option = click.option(
    "--since", metavar="REV", help="All the evidence that REV held must still be here, unchanged."
)
rerun_option = click.option(
    "--rerun",
    metavar="N|all",
    callback=_rerun_count,
    help="Run the study's code again for N records drawn at random, and compare.",
)
stage_argument = click.argument("stage", shell_complete=complete_stage)
protocol_argument = click.argument("protocol", required=False, shell_complete=complete_protocol)
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Runs at a time. [default: the cores available]"
)
pilot_files_option = click.option(
    "--from",
    "pilot_files",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True),
    help="A pilot file, or a folder of them. Repeatable.",
)
