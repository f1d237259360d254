"""The one way in which a study's own code is run: `Snapshots.run` makes a job in a snapshot of the frozen files.

Stages, Slurm jobs, rehearsals and reruns differ only in the code that they pass, and in what they do with the outcome.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import NotNowError, listed
from ..evidence.models import Software
from ..repo.checkout import Checkout
from ..repo.code import Code, folders_above, require_submodules
from ..repo.git import Git
from ..repo.snapshot import Changes, Snapshot, signature_at
from ..repo.visible import Visible, names_at
from ..repo.worktree import printable
from . import slurm
from .imports import Imports, software_in
from .outputs import Outputs
from .process import Children, RunError, read_metrics


class Job(NamedTuple):
    """One process to run, in the study's folder of a snapshot."""

    words: Sequence[str]
    request: Mapping[str, Any]
    """What GATE_INPUT holds."""
    log: Path
    """Takes what the process prints. GATE_INPUT and GATE_OUTPUT are beside it, and so is what else it writes."""
    timeout: float | None = None
    output: str | None = None
    """The file that the process writes in place of GATE_OUTPUT, from the study's folder."""
    notes_software: bool = False


class Outcome(NamedTuple):
    """What a job gave, and what it ran beside the frozen files. Paths start at the study's folder."""

    metrics: dict[str, Any]
    code_changed: list[str]
    visible: list[str]
    software: Software | None


class BoundEditError(RunError):
    """A run edited bound files in its snapshot."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__("a bound file changed during the run", f"It edited {listed(paths)}.")
        self.paths = paths


def input_and_output(log: Path) -> tuple[Path, Path]:
    """The files that GATE_INPUT and GATE_OUTPUT name, for the job that has this log."""
    return log.with_suffix(".input.json"), log.with_suffix(".output.json")


class Snapshots:
    """The snapshots of one `Code`: one for each job that is under way. Use it in a `with`, which frees them."""

    def __init__(self, git: Git, code: Code, scratch: Path | None = None) -> None:
        """With `scratch`, they are made anew in that folder, and no file of a job is moved into the work tree."""
        self.git = git
        self.code = code
        self.children = Children(notice=slurm.stop_reason)
        self._scratch = scratch
        self._pool = Path(os.path.realpath(scratch or git.private)) / "snapshots" / (git.top.name or "root")
        self._checkout = Checkout(git, code)
        self._idle: list[Snapshot] = []
        self._notes: tempfile.TemporaryDirectory[str] | None = None
        self._turn = threading.Condition()
        """Held while files are inspected or moved. Only the processes themselves go side by side."""
        self._patience: float | None = None
        """How many more seconds jobs may wait for a snapshot that is in use. None until the first is ready."""

    def __enter__(self) -> Snapshots:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            snapshot = self._idle.pop()
            self._unlink_neighbours(snapshot)
            snapshot.release()
        if self._notes:
            self._notes.cleanup()

    @cached_property
    def visible(self) -> Visible:
        """What jobs see of the work tree."""
        return Visible(self.git, self.code)

    @cached_property
    def outputs(self) -> Outputs:
        """Takes care of the files that jobs write."""
        return Outputs(self.visible, uses_work_tree=self._scratch is None)

    @cached_property
    def _imports(self) -> Imports:
        self._notes = tempfile.TemporaryDirectory(prefix="gate-python-", ignore_cleanup_errors=True)
        return Imports(self.git, self.code, Path(self._notes.name))

    def code_changed(self) -> list[str]:
        """What a snapshot cannot fix: frozen content that this clone lacks, and ignored code that has changed."""
        paths = self._checkout.lost | self.visible.changed_code()
        return sorted(printable(self.code.from_study(path)) for path in paths)

    def require_content(self) -> None:
        """Makes the first snapshot, and so raises if frozen content is lacking that could be fetched."""
        require_submodules(self.git, self.code)
        with self._snapshot(None):
            pass

    def prepare(self, words: Sequence[str]) -> None:
        """Does the same, and raises if a command could not run there. Call this before a run can cost anything."""
        require_submodules(self.git, self.code)
        with self._snapshot(None) as snapshot:
            program = self._imports.lead(words[0], snapshot.root)
            location = snapshot.root / self.code.folder / program if "/" in program else program
            if not shutil.which(location, path=self._imports.environment(snapshot.root).get("PATH")):
                remedy = "Install it, or put it on the PATH."
                if "/" in program:
                    remedy = "A file of the study must be executable, and tracked at the freeze or git-ignored."
                raise NotNowError("no-program", f"`{words[0]}` is not there, or not executable.", remedy)
            self._imports.require_frozen_imports(words, snapshot.root)

    def run(self, job: Job) -> Outcome:
        """Makes a job, and returns the JSON object that it wrote. Raises RunError if it left none that can be used."""
        output = self.code.from_root(job.output) if job.output else None
        if output and output.startswith("../"):
            raise RunError("has an `output` outside the repository")
        with self._snapshot(output) as snapshot:
            code_changed = set(self.code_changed())
            visible = self.visible.unbound()
            try:
                metrics, software = self._run_in(snapshot, job, output)
            finally:
                with self._turn:
                    self._tidy_up(snapshot, job)
            code_changed.update(self.code_changed())
        return Outcome(metrics, sorted(code_changed), visible, software)

    def _run_in(self, snapshot: Snapshot, job: Job, output: str | None) -> tuple[dict[str, Any], Software | None]:
        input_file, output_file = input_and_output(job.log)
        python_note = job.log.with_suffix(".python.txt")
        environment = self._imports.environment(snapshot.root)
        environment.update(GATE_INPUT=str(input_file), GATE_OUTPUT=str(output_file))
        if job.notes_software:
            environment["GATE_PYTHON_NOTE"] = str(python_note)
        words = [self._imports.lead(word, snapshot.root) for word in job.words]
        # Behind a tracked link, an older result cannot be taken out of the snapshot.
        older_result = signature_at(f"{snapshot.root}/{output}", follow=True) if output else None
        input_file.write_text(json.dumps(job.request))
        try:
            self.children.run(words, snapshot.root / self.code.folder, environment, job.log, job.timeout)
            if older_result and older_result == signature_at(f"{snapshot.root}/{output}", follow=True):
                raise RunError(f"wrote nothing to `{job.output}`", "The file that is there is older than the run.")
            if output:
                metrics = read_metrics(snapshot.root / output, f"`{job.output}`")
            else:
                metrics = read_metrics(output_file, "GATE_OUTPUT")
                output_file.unlink()  # the record takes its place; one that was refused stays beside the log
            return metrics, _software(python_note, words) if job.notes_software else None
        finally:
            input_file.unlink(missing_ok=True)
            python_note.unlink(missing_ok=True)

    @contextmanager
    def _snapshot(self, output: str | None) -> Iterator[Snapshot]:
        """Lends a snapshot that is exactly as frozen, and in which nothing is at the path `output`."""
        with self._turn:
            self._wait_for_a_snapshot()
            began = time.monotonic()
            if self._idle:
                snapshot = self._idle.pop()
            else:
                snapshot = Snapshot.claim(self._pool, self._checkout)
                self._link_neighbours(snapshot)
            try:
                # Stops: editing a snapshot on disk, between two runs or two commands.
                self.outputs.set_aside(snapshot, snapshot.changes(), snapshot.home / f"found-{os.urandom(4).hex()}")
                snapshot.update(*self._links(output))
                # Stops: a result that was committed, or left by another run, counting as this run's.
                snapshot.take_out([output] if output else [])
            except BaseException:
                self._idle.append(snapshot)
                raise
            if self._patience is None:
                self._patience = time.monotonic() - began
        try:
            yield snapshot
        finally:
            self._idle.append(snapshot)
            with self._turn:
                self._turn.notify()

    def _wait_for_a_snapshot(self) -> None:
        """Waits for one that is in use, in all no longer than the first took. Short jobs are then done with one."""
        if self._patience is not None and self._patience > 0:
            began = time.monotonic()
            self._turn.wait_for(lambda: self._idle, self._patience)
            self._patience -= time.monotonic() - began

    def _links(self, output: str | None) -> tuple[dict[str, str], set[str]]:
        """The links of a snapshot, and the linked folders that are real ones instead.

        Those are the folders above `output`, so that only this run can write that file. All else in them is linked.
        """
        opened = set()
        links = {path: str(place) for path, place in self.visible.links.items()}
        if (self.git.study.root / "gates").is_dir():
            links[self.visible.evidence] = str(self.git.study.root / "gates")
        if output:
            for folder in sorted(folders_above([output])):
                place = links.pop(folder, None)
                if place:
                    links.update({f"{folder}/{name}": f"{place}/{name}" for name in names_at(Path(place))})
                    opened |= {folder, *folders_above([folder])}
            links.pop(output, None)
        return links, opened

    def _tidy_up(self, snapshot: Snapshot, job: Job) -> None:
        """Moves what a job wrote out of its snapshot. Raises if it changed a file that its result rests on."""
        shared = snapshot.shared_changes()
        changes = snapshot.changes()
        edited = self._edited_bound_files(snapshot, changes)
        self.outputs.collect(snapshot, changes, job.log.with_suffix(".files"))
        if edited:
            raise BoundEditError(edited)
        shared = [self.code.from_study(path) for path in shared if path not in changes.altered]
        if shared:
            self._checkout.shares = False
            detail = f"{listed(shared, 3)} is read from the work tree while it is as frozen. The next run gets a copy."
            raise RunError("a large tracked file changed during the run", detail, interrupted=True)

    def _edited_bound_files(self, snapshot: Snapshot, changes: Changes) -> list[str]:
        """Stops: having the run edit a bound file. One that was only touched, or written as it was, is no edit."""
        if not changes.altered:
            return []
        edited = []
        for path, sha in self.code.bound.items():
            place = snapshot.root / path
            ways = {path, *folders_above([path])}
            target = Path(os.path.realpath(place))
            if target.is_relative_to(snapshot.root):
                ways.add(target.relative_to(snapshot.root).as_posix())
            if sha and ways & changes.altered:
                digest = self._checkout.digest(place, path)
                if digest is None or digest.sha != sha:
                    edited.append(self.code.from_study(path))
        return edited

    # A path such as `../data` leaves the repository. It leads where it would from the work tree.

    def _link_neighbours(self, snapshot: Snapshot) -> None:
        snapshot.root.parent.mkdir(exist_ok=True)
        for name in names_at(self.git.top.parent):
            if name != snapshot.root.name:
                with suppress(FileExistsError):
                    os.symlink(f"{self.git.top.parent}/{name}", f"{snapshot.root.parent}/{name}")

    def _unlink_neighbours(self, snapshot: Snapshot) -> None:
        for name in names_at(snapshot.root.parent):
            place = snapshot.root.parent / name
            if place.is_symlink():
                place.unlink()


def _software(note: Path, words: Sequence[str]) -> Software | None:
    """The Python that a job started last, with its packages. None if it started none."""
    if note.is_file():
        version, *folders = note.read_text("utf-8", "surrogateescape").split("\n")
        return software_in(version, folders)
    return software_in(platform.python_version(), sys.path) if words[0] == sys.executable else None
