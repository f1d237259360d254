"""Lays out `gate report`: verdicts and disclosures, then results, the timeline, the preregistration and the audit."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

from ..errors import counted, listed
from .amendments import succession
from .audit import milestones, scope, timeline, violation_section
from .disclosures import disclosure_section
from .document import (
    PAGE_ROW_LIMITS,
    Block,
    Column,
    Fields,
    Items,
    Line,
    Listing,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    code,
    message,
    state_badge,
)
from .registration import prose, registration
from .text import moment
from .verdict import decision, headline, measurements, row_summary, tally

if TYPE_CHECKING:
    from ..engine.result import Result
    from ..verifier.audit import Audit
    from ..verifier.successions import Succession
    from .contents import Contents, ProtocolEntry, StageEntry


def full_report(contents: Contents) -> Iterator[Block]:
    """Lays out the whole report."""
    audit = contents.audit
    # A failed audit comes before even the title, so that nobody can read the results and miss it.
    if audit:
        title = f"This study fails its audit: {counted(len(audit.violations), 'violation')}"
        yield from violation_section(audit.violations, title, "A verdict that a violation touches does not count.")
    kind = "Preregistration and results" if contents.has_results else "Preregistration"
    yield Paragraph(Span(kind, form="eyebrow"))
    yield Section(contents.title, _introduction(contents), level=1)
    if audit and contents.stages:
        yield Section("Verdicts and disclosures", _verdicts(contents, audit), level=2, anchor="verdicts")
    yield from _limits(contents)
    successions = _successions(contents)
    if successions:
        blocks = [succession(subject, contents.changed_texts.get(subject.protocol, {})) for subject in successions]
        yield Section("What changed on the way", blocks, level=2, anchor="changes")
    if contents.has_results:
        yield Section("Results", _results(contents), level=2, anchor="results")
    if audit and audit.events:
        yield Section("Timeline of the study", timeline(audit), level=2, anchor="timeline")
    for entry in contents.protocols:
        name = entry.protocol.id
        title = f"Preregistration of {name}" if contents.has_several_protocols else "Preregistration"
        yield Section(title, _preregistration(contents, entry), level=2, anchor=f"plan/{name}")
    if audit and (audit.events or not audit.ok):
        yield Section("Audit", _audit(audit), level=2, anchor="audit")


def _stage_name(contents: Contents, entry: StageEntry) -> str:
    return str(entry.stage.ref) if contents.has_several_protocols else entry.stage.name


def _opens_with_identity(contents: Contents) -> bool:
    """Whether the report is one protocol's preregistration alone, whose hash is then what a reader came for."""
    return len(contents.protocols) == 1 and not contents.has_results


def _introduction(contents: Contents) -> Iterator[Block]:
    if len(contents.protocols) == 1:
        yield from prose(contents.protocols[0].protocol.spec.description)
    if _opens_with_identity(contents):
        yield _identity(contents.protocols[0])
    for name, reason in contents.unreadable.items():
        yield Section(f"{name} is left out, because it cannot be read", [Listing(reason)], box="warn")


def _verdicts(contents: Contents, audit: Audit) -> Iterator[Block]:
    rows = []
    for entry in contents.stages:
        name = Span(_stage_name(contents, entry), "bold")
        rows.append(Row([name, state_badge(entry.state), message(_reason(entry))]))
    yield Table([Column("stage"), Column("verdict"), Column("why")], rows, role="verdicts")
    for protocol_entry in contents.protocols:
        yield from _succession(protocol_entry)
    yield from milestones(audit)
    yield from _tries(audit)

    subjects = _subjects(contents)
    disclosures = [item for item in audit.disclosures if item.about is None or item.about in subjects]
    yield from disclosure_section(disclosures)
    if not disclosures:
        yield Paragraph("Nothing is disclosed.")
    notes = [f"{note.protocol}: {note.text}" for note in contents.notes if note.protocol in subjects]
    if notes:
        yield Section("Deviations that were noted", [Items(notes)])


def _reason(entry: StageEntry) -> str:
    """Says in a line why a stage has its verdict, or none."""
    result = entry.result
    if result is None:
        return entry.explanation
    sentences = [f"{tally(result)}."]
    if result.rows and result.rows.left_out:
        sentences.append(f"{result.rows.read - result.rows.judged:,} of {counted(result.rows.read, 'row')} left out.")
    missed = [f"`{name}`" for name, outcome in result.checks.items() if not outcome.passed]
    if missed:
        sentences.append(f"Missed: {listed(missed, 5)}.")
    return " ".join([*sentences, *result.reasons])


def _succession(entry: ProtocolEntry) -> Iterator[Block]:
    """Says what a frozen protocol supersedes, and whether it was withdrawn."""
    name = entry.protocol.id
    forerunner = entry.protocol.spec.supersedes
    if entry.lock and forerunner:
        forerunner_name = code(forerunner.protocol or forerunner.file)
        yield Paragraph([code(name), " supersedes ", forerunner_name, f". {forerunner.reason}"])
    if entry.withdrawal_reason is not None:
        yield Section(f"{name} was withdrawn", [Paragraph(entry.withdrawal_reason)], box="warn")


def _successions(contents: Contents) -> list[Succession]:
    """Those that lead to the report's protocols. A reader of the last must see what each one before it changed."""
    wanted = {entry.protocol.id for entry in contents.protocols}
    successions: list[Succession] = []
    for subject in reversed(contents.audit.successions if contents.audit else []):
        if subject.protocol in wanted:
            wanted.add(subject.supersedes)
            successions.insert(0, subject)
    return successions


def _tries(audit: Audit) -> Iterator[Block]:
    """Lists, for each milestone, all that was opened before its pass and did not pass."""
    for step in audit.transitions:
        rows = []
        for attempt in step.attempts:
            name = f"{attempt.protocol}/{attempt.stage}" if attempt.stage else attempt.protocol
            where = f" in {attempt.study}" if attempt.study else ""
            counts = "A try for this milestone." if attempt.rival else "Not counted as a try for this milestone."
            rows.append(Row([[Span(name, "bold"), where], state_badge(attempt.outcome), f"{counts} {attempt.detail}"]))
        if rows:
            passed = Span(f"{step.protocol}/{step.stage}", "bold")
            rows.append(Row([passed, state_badge("pass"), f"Try {step.tries}, which moved the milestone."]))
            table = Table([Column("stage"), Column("outcome"), Column("how it counts")], rows, role="verdicts")
            yield Section(f"Tries before milestone {step.to}", [table])


def _subjects(contents: Contents) -> set[str]:
    """Names the report's stages and protocols, and those that they come after, whose disclosures bear on them too."""
    subjects = set()
    for entry in contents.stages:
        for ref in (entry.stage.ref, *entry.stage.earlier):
            subjects.add(str(ref))
            subjects.add(ref.protocol)
    return subjects


def _limits(contents: Contents) -> Iterator[Block]:
    for entry in contents.protocols:
        claims = entry.protocol.spec.does_not_establish
        if claims:
            subject = f"a pass of {entry.protocol.id}" if contents.has_several_protocols else "a pass"
            yield Section(f"What {subject} does not establish", [Items(claims)])


def _results(contents: Contents) -> Iterator[Block]:
    """Lays out each verdict, passes last. Their disclosures are at the top of the report."""
    for entry in sorted(contents.stages, key=lambda entry: entry.state == "pass"):
        if entry.result:
            blocks = chain(decision(entry.result, entry.stage.rules), _none_left_out(entry.result))
            section = headline(entry.result, blocks, _stage_name(contents, entry))
            yield section._replace(anchor=f"result/{entry.stage.ref}")
            yield from measurements(entry.result)


def _none_left_out(result: Result) -> Iterator[Block]:
    """A verdict names the rows that were left out. A reviewer also wants to be told that there were none."""
    if result.rows and not result.rows.left_out:
        yield Paragraph(Span(row_summary(result.rows), "dim"))


def _preregistration(contents: Contents, entry: ProtocolEntry) -> Iterator[Block]:
    protocol = entry.protocol
    if contents.has_several_protocols:
        yield Paragraph(Span(protocol.spec.title, "bold"))
        yield from prose(protocol.spec.description)
    if not _opens_with_identity(contents):
        yield _identity(entry)
    yield from registration(protocol)
    if entry.hashes:
        rows = (Row([code(path), code(sha)]) for path, sha in entry.hashes.items())
        table = Table([Column("file"), Column("SHA-256")], rows, role="hashes", row_limits=PAGE_ROW_LIMITS)
        yield Section("Hashes", [table], level=3)
    yield Section("The protocol file", [Listing(protocol.text)], box="fold")


def _identity(entry: ProtocolEntry) -> Fields:
    state: Line = [state_badge("draft"), " Not frozen: any of this can still change."]
    if entry.lock:
        state = [state_badge("frozen"), f" {moment(entry.lock.time)}, on commit ", code(entry.lock.commit[:12])]
    return Fields([("Protocol", code(entry.protocol.path)), ("State", state), ("SHA-256", code(entry.sha))])


def _audit(audit: Audit) -> Iterator[Block]:
    outcome = "found the record honest" if audit.ok else "failed"
    yield Paragraph(message(f"The audit {outcome} when this was written. To repeat it, run `gate audit` in a clone."))
    yield from scope(audit)
