"""`gate witness`."""

from __future__ import annotations

import os
import sys

import click

from ...environment import KEY_VARIABLE
from ..group import Reply, command, workspace
from ..options import rerun_option, since_option


@command("witness", shows_progress=False)
@click.option("--key", metavar="FILE", help=f"The private key, as ssh-keygen wrote it. [default: ${KEY_VARIABLE}]")
@since_option
@rerun_option
def witness_command(key: str | None, since: str | None, rerun: int | None) -> Reply:
    """Audit as a second party, draw levels, and sign.

    Run it in the key holder's own clone. It signs nothing unless the audit is clean.
    """
    from pathlib import Path

    from ...report.witness import testimony_report
    from ...workflows.witness import witness

    # The value is not quoted, since it may be the key itself.
    if key is not None and not os.path.exists(key):
        raise click.BadParameter(f"there is no such file. The key's text goes in {KEY_VARIABLE}.", param_hint="--key")
    testimony = witness(workspace(), Path(key) if key else None, since, rerun, _ask_passphrase)
    data = {**testimony._asdict(), "draws": [drawn.model_dump() for drawn in testimony.draws]}
    return Reply(data, testimony_report(*testimony))


def _ask_passphrase() -> str | None:
    if not sys.stdin.isatty():
        return None
    return str(click.prompt("Passphrase of the key", hide_input=True, err=True))
