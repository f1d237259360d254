"""The group of commands, and what each of them gets from it: `--json`, `-C`, a progress bar and a printed reply."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import wraps
from importlib import import_module

import click

from .. import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

    from ..report.document import Block
    from ..workflows.workspace import Workspace

COMMANDS = (
    "init",
    "demo",
    "validate",
    "plan",
    "rehearse",
    "power",
    "freeze",
    "run",
    "open",
    "check",
    "explore",
    "note",
    "amend",
    "withdraw",
    "status",
    "audit",
    "witness",
    "replicate",
    "report",
    "timestamp",
    "schema",
    "hook",
)
"""In the order of a study's life. Each is the name of a module of `commands`."""


class Reply:
    """A command's answer: `data` for `--json`, `blocks` for people, and the exit code. No blocks means always JSON."""

    def __init__(self, data: Any, blocks: Iterable[Block] | None, exit_code: int = 0) -> None:
        self.data = data
        self.blocks = blocks
        self.exit_code = exit_code


class _LazyGroup(click.Group):
    """Imports a command's module only when the command is wanted. The import adds it to the group."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a mistyped name, click needs all the commands to suggest the nearest.
        wanted = (cmd_name,) if cmd_name in COMMANDS else COMMANDS
        for name in wanted:
            import_module(f".commands.{name}", __package__)
        return super().get_command(ctx, cmd_name)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option("-C", "start", metavar="DIR", type=click.Path(exists=True, file_okay=False), help="Start from DIR.")
@click.option("--json", "as_json", is_flag=True, hidden=True)
@click.version_option(__version__, prog_name="gate")
def gate(start: str | None, as_json: bool) -> None:
    """Make a preregistration executable: freeze a protocol, judge the records, let a stranger audit it.

    New here? `gate init my-study`, then follow `gate status`.
    """


def start_folder(context: click.Context | None = None) -> Path:
    """Returns the folder that `-C` names, or the current one."""
    from pathlib import Path

    context = context or click.get_current_context()
    return Path(context.find_root().params.get("start") or ".")


def workspace() -> Workspace:
    """Opens the study in which the command was started."""
    from ..workflows.workspace import Workspace

    return Workspace(start_folder())


def wants_json() -> bool:
    """Whether `--json` was given, before or after the command's name."""
    context = click.get_current_context()
    return bool(context.params["as_json"] or context.find_root().params["as_json"])


def command(name: str, shows_progress: bool = True) -> Callable[[Callable[..., Reply]], click.Command]:
    """Makes a function that returns a `Reply` a command of `gate`. One that prints as it goes wants no progress bar."""

    def register(function: Callable[..., Reply]) -> click.Command:
        @wraps(function)
        def run(as_json: bool, **options: Any) -> int:
            from ..report.progress import progress

            with progress(f"gate {name}") if shows_progress else nullcontext():
                reply = function(**options)
            _print_reply(reply)
            return reply.exit_code

        registered = gate.command(name)(run)
        registered.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document."))
        return registered

    return register


def _print_reply(reply: Reply) -> None:
    from .printing import print_blocks, print_json

    try:
        if reply.blocks is None or wants_json():
            print_json(reply.data)
        else:
            print_blocks(reply.blocks)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. The exit code must still be the verdict's, so the last flush
        # is led to where it cannot fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
