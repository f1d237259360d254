"""The whole report: verdicts and disclosures first, then results, the timeline, the preregistration and the hashes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..engine.result import Result
from ..errors import listed
from ..evidence import layout
from ..evidence.audit import Audit
from ..evidence.progress import Activity, stage_status
from ..evidence.state import State
from ..protocol.stage import Protocol, Stage
from . import record
from .document import Block, Facts, Group, Heading, Items, Listing, Paragraph, Table, bounded, code, ticked
from .registration import prose, registration
from .results import badge, disclosed, results, tally
from .text import Line, Span


@dataclass(frozen=True)
class Dossier:
    """What a report is made of. Outside git there are only drafts, and so no audit and no state."""

    title: str
    protocols: Sequence[Protocol]
    audit: Audit | None = None
    state: State | None = None
    drafts: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each protocol that is not frozen."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """Why each protocol that cannot be shown is left out."""

    @property
    def frozen(self) -> list[Protocol]:
        return [each for each in self.protocols if each.id not in self.drafts]

    @property
    def stages(self) -> list[Stage]:
        return [stage for each in self.frozen for stage in each.stages.values()]

    @property
    def judged(self) -> bool:
        return any(map(self.result, self.stages))

    def name(self, stage: Stage) -> str:
        return str(stage.ref) if self.protocols[1:] else stage.name

    def result(self, stage: Stage) -> Result | None:
        """As derived again from the evidence, and only if it counts."""
        standing = self.state.stages.get(stage.ref) if self.state else None
        if not (self.state and standing and standing.result and self.state.is_sound(stage.ref)):
            return None
        return standing.result if standing.result.verdict != "pass" or self.state.passed(stage.ref) else None


def _status(dossier: Dossier, state: State, stage: Stage) -> list[Line]:
    name = Span(dossier.name(stage), "bold")
    if result := dossier.result(stage):
        missed = listed((f"`{key}`" for key, outcome in result.checks.items() if not outcome.passed), 5)
        told = [tally(result), *([f"Missed: {missed}."] if missed else []), *result.reasons]
        return [name, badge(result.verdict), ticked(" ".join(told))]
    standing = state.stages.get(stage.ref)
    if standing is None or standing.judged:
        return [name, badge("void"), "It does not count, because a violation touches it."]
    status = stage_status(state, standing, Activity())
    detail = status.detail if status.state != "open" or stage.runs else ""
    return [name, badge(status.state), ticked(f"No verdict{detail and ': '}{detail.rstrip('.')}.")]


def _verdicts(dossier: Dossier, audit: Audit, state: State) -> Iterator[Block]:
    stages = dossier.stages
    ours = {str(each) for stage in stages for ref in (stage.ref, *stage.earlier) for each in (ref, ref.protocol)}
    yield Heading(2, "Verdicts and disclosures", "verdicts")
    yield Table(("Stage", "Verdict", "Why"), [_status(dossier, state, stage) for stage in stages], "verdicts")
    for each in dossier.frozen:
        if before := each.spec.supersedes:
            yield Paragraph([code(each.id), " supersedes ", code(before.protocol or before.file), f". {before.reason}"])
        if withdrawal := state.withdrawals.get(each.id):
            yield Group("warn", f"{each.id} was withdrawn", [Paragraph(withdrawal.reason)])
    yield from record.milestones(audit)
    remarks = [each for each in audit.disclosures if each.about is None or each.about in ours]
    yield from disclosed(remarks) if remarks else [Paragraph("Nothing is disclosed.")]
    if notes := [f"{note.protocol}: {note.text}" for note in state.notes.values() if note.protocol in ours]:
        yield from (Heading(4, "Deviations that were noted"), Items(notes))


def _limits(dossier: Dossier) -> Iterator[Block]:
    for each in dossier.protocols:
        if each.spec.does_not_establish:
            yield Heading(4, f"What a pass{f' of {each.id}' if dossier.protocols[1:] else ''} does not establish")
            yield Items(each.spec.does_not_establish)


def _results(dossier: Dossier) -> Iterator[Block]:
    judged = [(stage, result) for stage in dossier.stages if (result := dossier.result(stage))]
    if judged:
        yield Heading(2, "Results", "results")
    for stage, result in sorted(judged, key=lambda each: each[1].verdict == "pass"):
        yield Heading(3, [f"{dossier.name(stage)} ", badge(result.verdict)], f"result/{stage.ref}")
        yield from results(result, stage.rules)


def _identity(dossier: Dossier, protocol: Protocol) -> Iterator[Block]:
    standing: Line
    if protocol.id in dossier.drafts or not dossier.state:
        standing, sha = [badge("draft"), " Not frozen: any of this can still change."], dossier.drafts[protocol.id]
    else:
        lock = dossier.state.frozen[protocol.id].lock
        standing = [badge("frozen"), f" {record.moment(lock.time)}, on commit ", code(lock.commit[:12])]
        sha = lock.bindings[protocol.path]
    yield Facts([("Protocol", code(protocol.path)), ("State", standing), ("SHA-256", code(sha))])


def _hashes(state: State, protocol: Protocol) -> Iterator[Block]:
    made = [layout.lock(protocol.id), *(layout.gate(each.ref) for each in state.of(protocol.id) if each.judged)]
    hashes = {path: state.archive.sha(path) for path in made} | state.frozen[protocol.id].lock.bindings
    yield Heading(3, "Hashes")
    yield from bounded(("File", "SHA-256"), ([code(path), code(sha)] for path, sha in hashes.items()), "hashes")


def _registration(dossier: Dossier, protocol: Protocol) -> Iterator[Block]:
    several = bool(dossier.protocols[1:])
    yield Heading(2, f"Preregistration of {protocol.id}" if several else "Preregistration", f"plan/{protocol.id}")
    if several:
        yield Paragraph(Span(protocol.spec.title, "bold"))
        yield from prose(protocol.spec.description)
    if several or dossier.judged:
        yield from _identity(dossier, protocol)
    yield from registration(protocol)
    if dossier.state and protocol.id not in dossier.drafts:
        yield from _hashes(dossier.state, protocol)
    yield Group("fold", "The protocol file", [Listing(protocol.text)])


def _opening(dossier: Dossier) -> Iterator[Block]:
    yield Paragraph(Span("Preregistration and results" if dossier.judged else "Preregistration", "eyebrow"))
    yield Heading(1, dossier.title)
    if len(dossier.protocols) == 1:
        yield from prose(dossier.protocols[0].spec.description)
        yield from () if dossier.judged else _identity(dossier, dossier.protocols[0])
    for name, why in dossier.unreadable.items():
        yield Group("warn", f"{name} is left out, because it cannot be read", [Listing(why)])


def report(dossier: Dossier) -> Iterator[Block]:
    audit, state = dossier.audit, dossier.state
    if audit:
        yield from record.failure(audit)
    yield from _opening(dossier)
    if audit and state and dossier.frozen:
        yield from _verdicts(dossier, audit, state)
    yield from _limits(dossier)
    yield from _results(dossier)
    if audit and audit.events:
        yield from (Heading(2, "Timeline of the study", "timeline"), *record.timeline(audit))
    for protocol in dossier.protocols:
        yield from _registration(dossier, protocol)
    if audit and (audit.events or not audit.ok):
        found = "found the record honest" if audit.ok else "failed"
        yield Heading(2, "Audit", "audit")
        yield Paragraph(ticked(f"The audit {found} when this was written. To repeat it, run `gate audit` in a clone."))
        yield from record.scope(audit)
