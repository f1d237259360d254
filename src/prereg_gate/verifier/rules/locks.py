"""Rules for locks: a lock tells the truth, and the evidence that it names is still here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...errors import listed
from ...evidence import kinds
from ...evidence.models import EVERY_STAGE
from ...protocol.admission import cheat_faults
from ...stats.bounds import is_t_critical
from ..facts import Facts
from ..findings import Accusation, Finding, disclose


def critical_values_are_true(facts: Facts) -> Iterator[Finding]:
    """Stops: a lock with a kinder critical value than Student's, which would narrow every bound."""
    for protocol, locked in facts.evidence.locked.items():
        for (df, level), value in locked.criticals.items():
            if not is_t_critical(value, df, level):
                message = f"{locked.path} has {value} as the t critical value for {df} degrees of freedom. It is not."
                yield Accusation("critical-value", protocol, [EVERY_STAGE], [locked.path], message)
                break


def bound_evidence_is_here(facts: Facts) -> Iterator[Finding]:
    """Stops: squashing a failed verdict out of history after its successor was frozen."""
    store = facts.evidence.store
    for protocol, locked in facts.evidence.locked.items():
        bound = {path: sha for path, sha in locked.lock.bindings.items() if kinds.is_evidence(path)}
        lacking = [path for path, sha in bound.items() if not store.holds(path, sha)]
        # Runs see this list of files, so a colleague's making of it will not do.
        code = kinds.CODE.path(protocol)
        if code not in store.files or store.sha(code) != locked.lock.code:
            lacking.append(code)
        if lacking:
            message = f"{locked.path} binds {listed(lacking, 3)}, which is missing or different."
            mend = "Restore it, or merge the branch that has it."
            yield Accusation("bound-evidence", protocol, [EVERY_STAGE], lacking, message, mend)


def witnessed_evidence_is_here(facts: Facts) -> Iterator[Finding]:
    """Stops: squashing a withdrawn protocol, a rehearsal or a note out of history."""
    evidence = facts.evidence
    witnessed: set[tuple[str, str]] = set()
    for locked in evidence.locked.values():
        witnessed.update(locked.lock.witnessed.items())
    for stage in evidence.stages.values():
        if stage.gate:
            witnessed.update(stage.gate.witnessed.items())

    vanished: dict[str, set[str]] = defaultdict(set)
    for path, sha in witnessed:
        if kinds.is_evidence(path) and path not in evidence.custody.elsewhere and not evidence.store.holds(path, sha):
            vanished[kinds.place_of(path).protocol].add(path)
    for protocol in sorted(vanished):
        paths = sorted(vanished[protocol])
        message = f"Later evidence saw {listed(paths, 4)}, which is missing or different."
        yield Accusation("evidence-vanished", protocol, [], paths, message, "Restore it from a copy that has it.")


def protocols_would_be_admitted(facts: Facts) -> Iterator[Finding]:
    """Stops: writing a lock by hand, or freezing with an old release, to get round a rule for drafts.

    It is only disclosed, because the protocol may be older than the rule.
    """
    for protocol, locked in facts.evidence.locked.items():
        faults = cheat_faults(locked.protocol)
        for stage in facts.evidence.stages_of(protocol):
            for fault in faults:
                if stage.first_act and fault.key.split(".")[:2] == ["stages", stage.ref.stage]:
                    message = f"A draft with this would be refused. {fault.key}: {fault.message}"
                    yield disclose("inadmissible", stage.ref, message)
