"""The one place where an exception becomes a message and an exit code."""

from __future__ import annotations

import json
import traceback
from contextlib import suppress

import click

from ..errors import GateError, InvalidError, NotNowError, StoppedError
from ..report.progress import warn
from ..report.replies import refusal
from .printing import print_blocks


def report_failure(cause: BaseException, as_json: bool) -> int:
    """Tells the user what went wrong and what to do, and returns the exit code."""
    # A bare `gate` asks for help, which is no error.
    if isinstance(cause, click.exceptions.NoArgsIsHelpError):
        print(cause.format_message())
        return 0
    error = _as_gate_error(cause)
    # On a full disk or a closed pipe, the exit code is all that can still be told.
    with suppress(OSError):
        if error.code == "bug":
            warn("".join(traceback.format_exception(cause)))
        print_blocks(refusal(error), to_stderr=True)
        if as_json:
            print(json.dumps({"error": error.as_json()}, indent=2), flush=True)
    return error.exit_code


def _as_gate_error(cause: BaseException) -> GateError:
    """Gives an exception its code and remedy. One that nothing expects is a bug."""
    if isinstance(cause, GateError):
        return cause
    if isinstance(cause, click.ClickException):
        context = cause.ctx if isinstance(cause, click.UsageError) else None
        command_path = context.command_path if context else "gate"
        return InvalidError("usage", cause.format_message(), f"See `{command_path} --help`.")
    if isinstance(cause, KeyboardInterrupt | click.Abort):
        return StoppedError(
            "interrupted",
            "Interrupted. Nothing that had finished is lost.",
            "Run the command again to carry on. A stage's run that was cut short is disclosed as `retried`.",
        )
    if isinstance(cause, OSError | MemoryError):
        reason = str(cause) or "out of memory"
        return NotNowError("system", f"The system refused: {reason}.", "Make room or grant access, then run it again.")
    return GateError("bug", f"This is a bug in `gate`: {cause!r}.", "Please report it, with the lines above.")
