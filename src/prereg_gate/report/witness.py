"""Lays out what witnesses have signed and drawn, and what is still to be drawn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ..errors import counted, listed
from .document import Block, Line, Paragraph, Section, Span, code

if TYPE_CHECKING:
    from ..evidence.statements import Drawn
    from ..language.nodes import Level
    from ..protocol.draws import Draw
    from ..protocol.stage import Stage
    from ..verifier.witnessing import WitnessSummary

_MOST_LEVELS = 30


def testimony_report(
    fingerprint: str, statement: str | None, files: int, draws: Sequence[Drawn], rerun: Sequence[str]
) -> Iterator[Block]:
    """Says what `gate witness` signed and drew."""
    if statement is None:
        yield Paragraph(f"The audit is clean, and {fingerprint} has nothing new to sign.")
        return
    details: list[Line] = []
    for drawn in draws:
        for factor, levels in drawn.levels.items():
            eligible = f"{drawn.eligible[factor]:,}"
            details.append(f"{drawn.ref}: drew {factor} {listed(levels, _MOST_LEVELS)}, of {eligible} eligible levels")
    if rerun:
        details.append(f"{counted(len(rerun), 'record')} came out the same when run again")
    yield Paragraph(f"The audit is clean. Signed {counted(files, 'file')} of evidence as {fingerprint}.", details)
    yield Paragraph(f"Recorded in {statement}. Push this commit, for the authors to pull.")


def witness_section(witnesses: Sequence[WitnessSummary]) -> Iterator[Block]:
    """Lists each key with what it signed. With no key, gives nothing."""
    if not witnesses:
        return
    blocks: list[Block] = []
    for witness in witnesses:
        details: list[Line] = [f"signed the verdicts of: {listed(witness.signed, 20) or 'no stage'}"]
        if witness.drew:
            details.append(f"drew the levels of: {listed(witness.drew, 20)}")
        if witness.rerun:
            details.append(f"ran {counted(witness.rerun, 'record')} again")
        blocks.append(Paragraph(code(witness.fingerprint), details))
    blocks.append(Paragraph(Span("Anyone can make a key. Get the public key from its holder, for --witness.", "dim")))
    yield Section("Witnesses", blocks)


def draw_in_words(draw: Draw) -> str:
    """Says how many levels are drawn from which, as in "6 levels from 0 to 999999"."""
    pool = draw.pool
    source = f"{pool[0]} to {pool[-1]}" if isinstance(pool, range) else f"a list of {len(pool):,}"
    return f"{counted(draw.size, 'level')} from {source}"


def still_to_draw(stage: Stage) -> Iterator[Block]:
    """Says what a plan lacks until the witness has drawn."""
    details: list[Line] = [f"{draw.factor}: {draw_in_words(draw)}" for draw in stage.design.draws]
    records = counted(stage.plan.size, "record")
    yield Paragraph(f"{stage.ref} will have {records}. Its witness has still to draw:", details)


def replication_note(levels: Mapping[str, Sequence[Level]]) -> Iterator[Block]:
    """Says on which levels a stage was replicated."""
    chosen = "; ".join(f"{factor} {listed(levels[factor], _MOST_LEVELS)}" for factor in levels)
    yield Paragraph(f"A replication on {chosen}. Nothing was recorded.")
