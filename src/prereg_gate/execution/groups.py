"""Starts a run apart from the terminal, and signals it with all its own children, on POSIX and on Windows.

Ctrl-C must reach `gate` alone. A run that died of it first would seem to have failed, and would use an attempt.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

LINGER = 1.0  # seconds for which a run's own children may outlast it
_CONTROL_C_EXIT = 0xC000013A  # STATUS_CONTROL_C_EXIT: Ctrl-Break, which Windows sends to all that share the console
STOPPED_STATUSES = (-signal.SIGTERM, 128 + signal.SIGTERM, _CONTROL_C_EXIT)
"""The exit statuses of a run that was told to stop."""


def options_for_own_group() -> dict[str, Any]:
    """Returns the arguments of `Popen` that give a process a group of its own."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}  # which also turns Ctrl-C off in it
    return {"start_new_session": True}


def ask_to_stop(process: subprocess.Popen[bytes]) -> None:
    """Sends a group the signal that lets it tidy up."""
    with suppress(OSError):  # it has ended already
        if sys.platform == "win32":
            process.send_signal(signal.CTRL_BREAK_EVENT)
        else:
            os.killpg(process.pid, signal.SIGTERM)


def kill(process: subprocess.Popen[bytes]) -> None:
    """Ends a group at once."""
    if sys.platform == "win32":
        # By its whole path, since Windows would look for a bare name in the study's folder first.
        taskkill = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "taskkill.exe")
        with suppress(OSError):
            subprocess.run([taskkill, "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        with suppress(OSError):
            process.kill()
    else:
        with suppress(OSError):  # it has ended already
            os.killpg(process.pid, signal.SIGKILL)


def end_leftovers(process: subprocess.Popen[bytes]) -> None:
    """Waits a moment for the children that a run left behind, then kills them: its snapshot goes to another run."""
    if sys.platform == "win32":  # where a process that has ended leads to none of its children
        return
    deadline = time.monotonic() + LINGER
    with suppress(OSError):  # none is left
        while time.monotonic() < deadline:
            os.killpg(process.pid, 0)
            time.sleep(0.005)
        kill(process)
