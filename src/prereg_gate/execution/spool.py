"""Starts and records that are not committed yet. They wait inside the git folder, where `git clean` cannot reach.

A spooled file has the name that it will have under gates/, so that collecting needs no protocol.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from ..evidence import kinds
from ..evidence.formats import lf, sha256
from ..repo.commit import record
from ..repo.git import Git
from ..repo.locks import locked, marker_advice
from ..repo.study import write_whole
from .slurm import UnreachableError
from .tickets import Tickets, names_in


class Spool:
    """What the runs of one opening have left."""

    def __init__(self, git: Git, opening: str) -> None:
        self.folder = git.private / "spool" / opening[:20]
        self.logs = git.private / "logs" / opening[:20]
        self.claims = self.folder / "claims"
        self.tickets = Tickets(self.folder / "tickets")

    def path(self, evidence: str) -> Path:
        """Where a file of evidence waits."""
        return self.folder / "/".join(evidence.split("/")[-2:])

    def put(self, evidence: str, data: bytes, durable: bool = False) -> None:
        """Leaves a file of evidence here."""
        write_whole(self.path(evidence), data, durable)

    def names(self, kind: str) -> list[str]:
        """The files in one folder: `records` or `attempts`."""
        return names_in(self.folder / kind)

    def claim(self, run: int, patience: float = 1.0) -> AbstractContextManager[bool]:
        """Yields whether this process is now the only one at a run."""
        return locked(self.claims / str(run), patience)

    def advice_on_claims(self, runs: Iterable[int]) -> str:
        """Returns a sentence to append to a remedy, if a killed process could be what holds these runs."""
        return marker_advice(self.claims / str(run) for run in sorted(runs))

    def started(self) -> set[int]:
        """The runs that have a start here."""
        runs = map(kinds.run_number, self.names("attempts"))
        return {run for run in runs if run is not None}

    def claimed(self) -> set[int]:
        """The runs that have started, and that a living process still holds."""
        held = set()
        for run in self.started():
            with self.claim(run, patience=0) as is_free:
                if not is_free:
                    held.add(run)
        return held

    def under_way(self) -> set[int]:
        """Those, and the runs of Slurm jobs that are queued or running. An error if Slurm cannot say."""
        return {ticket.run for ticket in self.tickets.survey().live} | self.claimed()

    def discard(self) -> None:
        """Once the stage has its verdict."""
        if not self.names("records") and not self.names("attempts"):
            shutil.rmtree(self.folder, ignore_errors=True)


class _Finished(NamedTuple):
    """A spooled file that no run is writing any more."""

    file: Path
    path: str
    """Its place under gates/."""
    data: bytes | None
    """None if there is nothing to commit, and the file is only to be cleared away."""


def _busy_runs(spool: Spool, started: set[int]) -> set[int]:
    """The started runs whose job or process may be alive."""
    try:
        tickets = spool.tickets.survey(started).live
    except UnreachableError:
        tickets = spool.tickets.held(started)
    return {ticket.run for ticket in tickets} | spool.claimed()


def _finished(git: Git, spool: Spool, stage_folder: str) -> Iterator[_Finished]:
    """The records, and then the starts that no record replaced."""
    starts = spool.names("attempts")
    started = spool.started()
    busy = _busy_runs(spool, started)
    succeeded = set()
    for name in spool.names("records"):
        file = spool.folder / "records" / name
        data = file.read_bytes()
        if kinds.run_number(name) in started:
            succeeded.add(json.loads(data)["provenance"]["attempt"])
        path = f"{stage_folder}/records/{name}"
        committed = git.study.read(path)
        if committed is None:
            yield _Finished(file, path, data)
        elif lf(committed) == data:
            yield _Finished(file, path, None)
        else:
            # Stops: losing one of two results for a run, when a colleague's was merged in the meantime.
            yield _Finished(file, f"{path.removesuffix('.json')}.again-{sha256(data)[:8]}.json", data)

    for name in starts:
        if kinds.run_number(name) in busy:
            continue
        file = spool.folder / "attempts" / name
        path = f"{stage_folder}/attempts/{name}"
        with suppress(FileNotFoundError):
            data = file.read_bytes()
            is_settled = json.loads(data)["id"] in succeeded or git.study.is_file(path)
            yield _Finished(file, path, None if is_settled else data)


def has_records(git: Git) -> bool:
    """Whether any stage in the repository has a record that is not committed yet."""
    return any(git.private.glob("spool/*/records/*.json"))


def collect(git: Git) -> None:
    """Commits what the runs of this study's open stages have left. Call this inside `writing`."""
    if not has_records(git) and not any(git.private.glob("spool/*/attempts/*.json")):
        return
    for opening in sorted(git.study.root.glob(kinds.OPENING.path("*", "*"))):
        path = opening.relative_to(git.study.root).as_posix()
        stage_folder = path.rpartition("/")[0]
        spool = Spool(git, sha256(lf(git.study.read(path) or b"")))
        finished = list(_finished(git, spool, stage_folder))
        files = {item.path: item.data for item in finished if item.data is not None}
        if files:
            record(git, files, f"record runs of {stage_folder.removeprefix('gates/')}")
        # Starts go first. A start that outlived its record here would count as an interruption.
        for item in reversed(finished):
            item.file.unlink(missing_ok=True)
