"""`--junit` and `--github-summary`: a command's result for a CI system, beside what it prints."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import wraps

import click

from .group import Reply, start_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

    from ..engine.result import Result
    from ..errors import GateError
    from ..verifier.audit import Audit


class CiOutputs:
    """The files that the options name. They are vetted first, so a bad one is refused before anything is recorded."""

    def __init__(self, junit: str | None, github_summary: bool) -> None:
        self.junit_path = None if junit is None else _vetted(junit)
        self.summary_path = _vetted(_summary_file()) if github_summary else None

    def write(self, subject: Result | Audit | GateError) -> None:
        """Writes the files. A failure is only a warning, because the exit code belongs to the verdict."""
        try:
            if self.junit_path:
                _write_junit(self.junit_path, subject)
            if self.summary_path:
                _append_summary(self.summary_path, subject)
        except OSError as error:
            from ..report.progress import warn

            warn(f"warning: an output for CI was not written: {error}")


def ci_options(function: Callable[..., Reply]) -> Callable[..., Reply]:
    """Adds both options to a command, which receives them as `ci_outputs`."""

    @click.option("--junit", metavar="FILE", help="Also write the result as JUnit XML.")
    @click.option("--github-summary", is_flag=True, help="Also append it, as Markdown, to $GITHUB_STEP_SUMMARY.")
    @wraps(function)
    def run(junit: str | None, github_summary: bool, **options: Any) -> Reply:
        from ..errors import GateError

        ci_outputs = CiOutputs(junit, github_summary)
        try:
            return function(ci_outputs=ci_outputs, **options)
        except GateError as error:
            # Otherwise CI would read the file of an earlier run, which may hold a pass.
            ci_outputs.write(error)
            raise

    return run


def _write_junit(path: Path, subject: Result | Audit | GateError) -> None:
    from ..repo.study import write_whole
    from ..report.junit import junit

    write_whole(path, junit(subject))


def _append_summary(path: Path, subject: Result | Audit | GateError) -> None:
    from ..report.summary import summary

    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n{summary(subject)}")


def _vetted(name: str) -> Path:
    """Returns an output's path, or refuses one whose writing would harm the study."""
    from pathlib import Path

    from ..workflows.destination import destination

    return destination(Path(name), start_folder())


def _summary_file() -> str:
    from ..errors import InvalidError

    name = os.environ.get("GITHUB_STEP_SUMMARY")
    if not name:
        raise InvalidError(
            "usage",
            "`--github-summary` appends to the file that GITHUB_STEP_SUMMARY names, and that is not set.",
            "Set it, or leave the option out.",
        )
    return name
