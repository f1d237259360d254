"""The steps that the demos are made of. Each calls a real workflow, and shows the command that would have done so."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import GateError, InvalidError
from ..repo.git import run_git
from ..report.audit import audit_report
from ..report.document import Block, Line, Paragraph, Span
from ..report.verdict import verdict
from ..workflows.audit import AuditOptions, audit
from ..workflows.check import check
from ..workflows.freeze import freeze
from ..workflows.init import EXAMPLES, commit_files
from ..workflows.report import report
from ..workflows.run import run
from ..workflows.workspace import Workspace

if TYPE_CHECKING:
    from ..evidence.models import Gate
    from ..verifier.audit import Audit

_GIT_SETTINGS = {"user.name": "gate demo", "user.email": "demo@example.org", "commit.gpgSign": "false"}


def reference_file(path: str) -> bytes:
    """Reads a file of the reference study. A wheel carries copies, and a checkout has them at its root."""
    packaged = EXAMPLES / "reference"
    root = packaged if packaged.is_dir() else EXAMPLES.parents[2]
    return (root / path).read_bytes()


def new_folder(start: Path, name: str | None) -> Path:
    """Picks a folder that holds none of the user's files: `name`, or the first free of gate-demo, gate-demo-2..."""
    if name is not None:
        folder = start / name
        if folder.exists() and any(folder.iterdir()):
            raise InvalidError("exists", f"{folder} is not empty.", "Name a new folder: `gate demo DIR`.")
        return folder
    folder = start / "gate-demo"
    number = 1
    while folder.exists():
        number += 1
        folder = start / f"gate-demo-{number}"
    return folder


class Replay:
    """A study that is being replayed in `folder`. `show` prints each step as it happens."""

    def __init__(self, folder: Path, show: Callable[[Iterable[Block]], None]) -> None:
        self.folder = folder
        self.show = show
        self.refusals: list[dict[str, object]] = []
        self.step_count = 0
        self._last_command = ""

    def workspace(self) -> Workspace:
        """Opens the study afresh, as each command does."""
        return Workspace(self.folder)

    def begin(self, title: str, files: dict[str, bytes]) -> None:
        """Commits the files in a new repository, which asks nothing of the user's git settings."""
        self.folder.mkdir(parents=True, exist_ok=True)
        run_git(self.folder, "init", "--quiet")
        self.configure_git(self.folder)
        commit_files(self.folder, {**files, ".gitignore": b"__pycache__/\n/report.html\n"}, "Draft the study")
        self.say(f"{title}, in {self.folder}")

    def configure_git(self, repository: Path) -> None:
        """Lets a repository of the demo commit, whatever the user's git settings are."""
        for key, value in _GIT_SETTINGS.items():
            run_git(repository, "config", key, value)

    def step(self, title: str, *explanation: str) -> None:
        """Announces the next step."""
        self.step_count += 1
        self.say("", Span(f"{self.step_count}. {title}", "bold"), *explanation)

    def freeze(self, protocol: str) -> None:
        """Does `gate freeze`."""
        self.show_command(f"gate freeze {protocol}")
        lock, _ = freeze(self.workspace(), protocol)
        self.say(f"Bound by SHA-256: {', '.join(lock.bindings)}")

    def run(self, stage: str) -> None:
        """Does `gate run`."""
        self.show_command(f"gate run {stage}")
        runs = run(self.workspace(), stage, None, False)
        self.say(f"{runs.made} records made, stamped and committed. No metric is shown.")

    def check(self, stage: str, layout: Callable[[Gate], Iterable[Block]] = verdict) -> Gate:
        """Does `gate check`, and shows the verdict in `layout`."""
        self.show_command(f"gate check {stage}")
        gate = check(self.workspace(), stage)
        self.show(layout(gate))
        return gate

    @contextmanager
    def expecting_refusal(self) -> Iterator[None]:
        """Shows how the step in the block is refused. It is a bug if the step goes through."""
        try:
            yield
        except GateError as error:
            self.refusals.append({"command": self._last_command, "exit": error.exit_code, "code": error.code})
            self.say([Span(f"Refused (exit {error.exit_code}): ", "bad"), error.message])
        else:
            raise AssertionError(f"`{self._last_command}` should have been refused")

    @contextmanager
    def restoring(self, path: str) -> Iterator[Path]:
        """Yields a file to tamper with, and puts it back afterwards."""
        file = self.folder / path
        original = file.read_bytes()
        yield file
        file.write_bytes(original)

    @contextmanager
    def edited(self, path: str, old: bytes, new: bytes) -> Iterator[None]:
        """Replaces text in a file while the block runs."""
        with self.restoring(path) as file:
            file.write_bytes(file.read_bytes().replace(old, new))
            yield

    def audit_and_report(self) -> tuple[Audit, Path]:
        """Does `gate audit` and `gate report`. Returns the audit and the report's path."""
        self.step("Audit it, as a stranger with a clone would")
        self.show_command("gate audit")
        findings, _ = audit(self.workspace(), AuditOptions())
        self.show(audit_report(findings))
        self.show_command("gate report")
        path = report(self.workspace())
        self.say(f"The report is {path}")
        return findings, path

    def show_command(self, command: str) -> None:
        """Shows the command that the next step stands for."""
        self._last_command = command
        self.say(Span(f"$ {command}", "dim"))

    def say(self, *lines: Line) -> None:
        """Shows each line as a paragraph."""
        self.show([Paragraph(line) for line in lines])
