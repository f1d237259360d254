"""Rules for timestamps: each token is true, and the time of each lock and gate is proven."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta

from ...errors import listed
from ...evidence import kinds
from ...evidence.study import StudyEvidence
from ..facts import Facts, Tokens
from ..findings import Accusation, Finding, Gap, disclose

CLOCK_SLACK = timedelta(minutes=5)


def stamped_paths(evidence: StudyEvidence, protocol: str) -> list[str]:
    """The files of a protocol that should each have a token: its lock and its gates."""
    return [kinds.LOCK.path(protocol), *(stage.gate_path for stage in evidence.stages_of(protocol) if stage.judged)]


def proven_times(evidence: StudyEvidence, tokens: Tokens) -> list[tuple[str, datetime]]:
    """Each file that has a valid token, with the time by which it existed."""
    stored = evidence.store.get_all(kinds.TIMESTAMP)
    return [(stored[path].of, time) for path, time in tokens.proven.items()]


def tokens_are_valid(facts: Facts) -> Iterator[Finding]:
    """Stops: backdating a freeze or a verdict, and getting the freeze's token only once the results are in."""
    evidence = facts.evidence
    for protocol, locked in evidence.locked.items():
        if locked.protocol.spec.timestamp is None:
            continue
        tokens = facts.tokens.get(protocol)
        if tokens is None:
            yield Gap(f"the timestamps of `{protocol}`")
        elif tokens.unchecked:
            yield disclose("unverified", protocol, f"Timestamps: {tokens.unchecked}")
        else:
            yield from _false_tokens(evidence, protocol, tokens)
            yield from _missing_and_late_tokens(evidence, protocol, tokens)


def _false_tokens(evidence: StudyEvidence, protocol: str, tokens: Tokens) -> Iterator[Finding]:
    stored = evidence.store.get_all(kinds.TIMESTAMP)
    for path, why in tokens.refuted.items():
        subject = stored[path].of
        stages = kinds.place_of(subject).supported_stages if subject in stamped_paths(evidence, protocol) else []
        message = f"{path} is not a valid timestamp of {subject}: {why}."
        yield Accusation("false-timestamp", protocol, stages, [path], message)


def _missing_and_late_tokens(evidence: StudyEvidence, protocol: str, tokens: Tokens) -> Iterator[Finding]:
    proofs = proven_times(evidence, tokens)
    proven = {path for path, _ in proofs}
    missing = [path for path in stamped_paths(evidence, protocol) if path not in proven]
    if missing:
        yield disclose("no-timestamp", protocol, f"No token proves the time of {listed(missing)}.")

    frozen_by = [time for path, time in proofs if path == kinds.LOCK.path(protocol)]
    begun = [act.time for stage in evidence.stages_of(protocol) for act in (stage.opening, stage.gate) if act]
    if frozen_by and begun and (min(frozen_by) - CLOCK_SLACK).strftime("%Y-%m-%dT%H:%M:%S") > min(begun):
        yield disclose("late-timestamp", protocol, "The lock was timestamped only after a stage had begun.")
