"""Lays out the short replies: what a command did, or why it refused."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ..errors import GateError, counted, listed
from .document import Block, Paragraph, Span, code, message

if TYPE_CHECKING:
    from pathlib import Path

    from ..evidence.models import Lock, Note, Withdrawal


def next_step(command: str) -> Paragraph:
    """Names the command to type next."""
    return Paragraph(["Next: ", code(command, "bold")])


def refusal(error: GateError) -> Iterator[Block]:
    """Says what went wrong, and the way forward."""
    yield Paragraph([Span("error: ", "bad"), *message(error.message)])
    yield Paragraph(message(error.remedy, "bold"))


def study_started(folder: Path, files: Sequence[str], git_error: str, next_command: str) -> Iterator[Block]:
    """Lists the files of a new study. `git_error` is why git did not commit them, if it did not."""
    yield Paragraph(f"Wrote in {folder}:", [code(path) for path in files])
    yield Paragraph(f"They are not committed. {git_error}" if git_error else "They are committed.")
    yield next_step(next_command)


def protocol_frozen(lock: Lock, lock_path: str, is_new: bool, unrehearsed: Sequence[str] = ()) -> Iterator[Block]:
    """Says what a freeze bound, and gives the hash that a registry can be told."""
    outcome = f"Froze {lock.protocol}" if is_new else f"{lock.protocol} is frozen already, and unchanged"
    sha = lock.bindings[f"protocols/{lock.protocol}.toml"]
    yield Paragraph(
        f"{outcome}: {counted(len(lock.bindings), 'file')} bound in {lock_path}", [f"protocol SHA-256 {sha}"]
    )
    if unrehearsed:
        advice = (
            f"{listed(unrehearsed)}: never rehearsed on a file. Before you spend the units, try a pilot's with "
            f"`gate rehearse {unrehearsed[0]} --from FILE`."
        )
        yield Paragraph([Span("warning: ", "warn"), *message(advice)])
    yield next_step("gate status")


def run_progress(
    stage: str, *, recorded: int, planned: int, made: int, submitted: int, jobs: Sequence[str], next_command: str
) -> Iterator[Block]:
    """Counts a stage's records. It shows no metric, since nothing is judged yet."""
    just_now = ""
    if submitted:
        just_now = f" ({submitted:,} submitted now)"
    elif made:
        just_now = f" ({made:,} made now)"
    yield Paragraph(f"{stage} has {recorded:,} of its {planned:,} records{just_now}.")
    if jobs:
        yield Paragraph(f"In Slurm's queue: job {' '.join(jobs)}.")
    yield next_step(next_command)


def note_recorded(note: Note) -> Iterator[Block]:
    """Confirms a note, and each violation that it owns up to."""
    yield Paragraph(f"Noted on {note.protocol}. Stages opened by now: {listed(note.opened) or 'none'}.")
    for violation in note.acknowledges:
        yield Paragraph(f"Acknowledged {violation.code} {violation.id}.")


def protocol_withdrawn(withdrawal: Withdrawal, verdicts: Mapping[str, str]) -> Iterator[Block]:
    """Says what became of each opened stage, and how a successor names the protocol."""
    protocol = withdrawal.protocol
    for stage, verdict in verdicts.items():
        yield Paragraph(f"{protocol}/{stage} was judged first: {verdict}.")
    for stage, reason in withdrawal.unjudged.items():
        yield Paragraph(message(f"{protocol}/{stage} stays unjudged. {reason}"))
    supersedes = f'supersedes = {{ protocol = "{protocol}", reason = "..." }}'
    yield Paragraph(message(f"Withdrew {protocol}. A successor says `{supersedes}`."))


def files_timestamped(paths: Sequence[str]) -> Iterator[Block]:
    """Lists the files that got a timestamp."""
    for path in paths:
        yield Paragraph(["Timestamped ", code(path)])
    if not paths:
        yield Paragraph("No timestamp is missing.")
