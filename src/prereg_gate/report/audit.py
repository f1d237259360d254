"""Lays out an audit. The full report and the status use its parts in an order of their own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..errors import counted, listed
from .amendments import succession
from .disclosures import disclosure_section
from .document import (
    PAGE_ROW_LIMITS,
    PAGES,
    Block,
    Column,
    Items,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    badge,
    code,
    message,
    tone_of,
)
from .text import moment
from .witness import witness_section

if TYPE_CHECKING:
    from ..evidence.models import Violation
    from ..verifier.audit import Audit
    from ..verifier.milestones import Setback, Transition

_EVENT_WORDS = {
    "freeze": "frozen",
    "open": "opened",
    "withdrawal": "withdrawn",
    "rehearsal": "rehearsed",
    "witness": "signed",
    "draw": "drawn",
}


def audit_report(audit: Audit) -> Iterator[Block]:
    """Lays out a whole audit. The conclusion comes last, where a terminal leaves it in view."""
    yield Section("What happened", timeline(audit))
    if audit.transitions:
        yield Section("Milestones", milestones(audit))
    yield from map(succession, audit.successions)
    yield from disclosure_section(audit.disclosures)
    yield from scope(audit)
    yield from violation_section(audit.violations)
    yield from _conclusion(audit)


def timeline(audit: Audit) -> Iterator[Block]:
    """Lists the study's events, in the order of git's history."""
    if not audit.events:
        yield Paragraph("Nothing is frozen yet.")
        return
    columns = [Column("date"), Column("time", media=PAGES), Column("commit"), Column("event", media=PAGES)]
    columns.append(Column("what happened"))
    rows = []
    for event in audit.events:
        date, _, time = moment(event.time).partition(" ")
        commit = code((event.commit or "")[:8], "dim")
        tone = tone_of(event.kind)
        kind = badge(_EVENT_WORDS.get(event.kind, event.kind), tone)
        rows.append(Row([Span(date, "dim"), Span(time, "dim"), commit, kind, Span(event.text, tone)]))
    yield Table(columns, rows, role="timeline", self_evident=True)
    hint = Span("The order is that of git's history. Times and commit ids are only hints.", "dim")
    yield Section("", [Paragraph(hint)], media=PAGES)


def milestones(audit: Audit) -> Iterator[Block]:
    """Says which pass moved each milestone, and which attempts came before it."""
    for transition in audit.transitions:
        move = Span(f"Milestone {transition.start} to {transition.to}", "bold")
        stage = code(f"{transition.protocol}/{transition.stage}")
        attempts = listed(map(_attempt, transition.attempts), 20) or "no other attempt that this clone shows"
        yield Paragraph([move, " by ", stage, f", after {attempts}. {_tries(transition)}"])


def _tries(transition: Transition) -> str:
    which = f"Try {transition.tries} for milestone {transition.to}"
    if transition.alpha is None:
        return f"{which}."
    if transition.tries == 1:
        return f"{which}, with a nominal error rate of {transition.alpha:g}."
    return f"{which}; the nominal error rates of these tries add up to {transition.alpha:g}."


def _attempt(attempt: Setback) -> str:
    if attempt.outcome == "preserved":
        return f"{attempt.detail} (a preserved failure)"
    name = f"{attempt.protocol}/{attempt.stage}" if attempt.stage else attempt.protocol
    where = f" in {attempt.study}" if attempt.study else ""
    return f"{name}{where} ({attempt.outcome})"


def scope(audit: Audit) -> Iterator[Block]:
    """Says what the audit has shown and what it has not, so that nobody takes it for more."""
    yield from witness_section(audit.witnesses)
    if audit.timestamps:
        columns = [Column("file"), Column("existed by"), Column("vouched for by")]
        rows = (Row([code(proof.file), proof.time, proof.root]) for proof in audit.timestamps)
        yield Section("Proven times", [Table(columns, rows, row_limits=PAGE_ROW_LIMITS)])
    yield Section("Examined", [Items([message(text) for text in audit.verified])])
    yield Section("Not verified", [Items([message(text) for text in audit.not_verified])])


def violation_section(violations: Sequence[Violation], title: str = "Violations", note: str = "") -> Iterator[Block]:
    """Lists each violation with its remedy, in a callout. With no violation, gives nothing."""
    if not violations:
        return
    blocks = [Paragraph(note)] if note else []
    for violation in violations:
        name = code(f"{violation.code} {violation.id}", "bad")
        blocks.append(Paragraph([name, "  ", *message(violation.message)], [message(violation.remedy)]))
    yield Section(Span(title, "bad"), blocks, box="bad")


def _conclusion(audit: Audit) -> Iterator[Block]:
    """Says no more than was shown. Many read only the last line, so it names all that should give them pause."""
    for demand in audit.unmet:
        yield Paragraph(message(f"Demand not met: {demand}.", "bad"))

    starred = list(dict.fromkeys(disclosure.code for disclosure in audit.disclosures if disclosure.is_starred))
    retried = [step for step in audit.transitions if step.tries > 1]
    if not audit.ok:
        finding = Span(f"The audit fails: {counted(len(audit.violations), 'violation')}.", "bad")
    elif audit.unmet:
        finding = Span("No violation was found, but a demand is not met.", "bad")
    elif starred or any(step.attempts for step in audit.transitions):
        finding = Span("No violation was found.", "bold")
    else:
        finding = Span("The record is honest, as far as a clone can show.", "good")

    remarks = [] if audit.milestone is None else [f"The milestone is {audit.milestone}."]
    remarks += [f"Try {step.tries} for milestone {step.to}." for step in retried or audit.transitions[-1:]]
    others = {
        (each.study, each.protocol, each.stage)
        for step in audit.transitions
        for each in step.attempts
        if not each.rival
    }
    if others:
        remarks.append(f"{counted(len(others), 'other attempt')} did not pass.")
    if starred:
        remarks.append(f"Starred disclosures: {', '.join(starred)}.")
    yield Paragraph([finding, *(f" {remark}" for remark in remarks)])
