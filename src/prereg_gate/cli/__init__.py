"""The `gate` command. Each module of `commands` parses its options, calls one workflow and picks a layout.

Imports wait until they are needed, so that `gate --help` loads only click. That is also why modules here define
`TYPE_CHECKING` themselves, and do not import it.
"""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from contextlib import suppress

from ..environment import withhold_secrets
from .group import gate


def main() -> None:
    """Runs the command that `sys.argv` names, and exits with its code."""
    exit_codes: list[int] = []
    atexit.register(_leave_at_once, exit_codes)  # which runs after all that is registered later
    # A short process that builds large structures has little garbage to collect.
    gc.set_threshold(500_000)
    withhold_secrets()
    # Starting threads and looking for plugins would take longer than most commands' own work.
    os.environ.update(OPENBLAS_NUM_THREADS="1", PYDANTIC_DISABLE_PLUGINS="1")
    for stream in (sys.stdout, sys.stderr):
        # A character that the terminal's encoding lacks must not cost the user the reply.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    exit_codes.append(_run(sys.argv[1:]))
    sys.exit(exit_codes[0])


def _leave_at_once(exit_codes: list[int]) -> None:
    """Spares the interpreter taking every module and object apart, which is a twentieth of a short command."""
    with suppress(OSError, IndexError):  # then it ends in the usual way
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_codes[0])


def _run(arguments: list[str]) -> int:
    try:
        return int(gate.main(arguments, prog_name="gate", standalone_mode=False) or 0)
    except (Exception, KeyboardInterrupt) as cause:
        from .failure import report_failure

        return report_failure(cause, as_json="--json" in arguments)
