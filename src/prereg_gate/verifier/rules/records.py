"""Rules for how records were made: every retry and every change of code is disclosed, and reruns agree."""

from __future__ import annotations

from collections.abc import Iterator

from ...engine.accounting import doubts_of_logs
from ...errors import counted, listed
from ...evidence.stages import StageEvidence
from ...protocol.factors import label
from ..facts import Facts
from ..findings import Accusation, Finding, Gap, disclose


def origins_are_disclosed(facts: Facts) -> Iterator[Finding]:
    """Stops: presenting records as cleaner than they are. A stage that judges them again inherits all of this."""
    for ref, stage in facts.evidence.stages.items():
        if stage.first_act is None:
            continue
        maker = stage.maker
        if not maker.stage.runs:
            message = "The records were made outside `gate`, which cannot see runs that were not handed in."
            yield disclose("imported", ref, message)
        known = [source.template.text for source in maker.stage.sources if source.known and source.template]
        if known:
            yield disclose("known", ref, f"A baseline was known before the freeze: {listed(known)}.")
        if maker.stage.spec.retrospective:
            yield disclose("retrospective", ref, "The records may have been known when the rules were written.")
        # Stops: crashing or stopping a run that looks bad.
        retries = _retries(maker) + _retries_of_analysis(stage)
        if retries:
            yield disclose("retried", ref, f"{counted(len(retries), 'attempt')} left no record: {listed(retries, 6)}.")
        if stage.reused and maker.values:
            yield from (disclose(doubt.code, ref, doubt.message) for doubt in doubts_of_logs(maker.values.rows))
        # Stops: tuning code that the lock does not bind.
        changed = _changed_code(stage)
        if changed:
            message = f"Files differed from the freeze: {listed(changed, len(changed))}."
            yield disclose("code-changed", ref, message)


def _retries(stage: StageEvidence) -> list[str]:
    retries = []
    for run in sorted(stage.runs.attempts):
        for attempt in sorted(stage.runs.attempts[run], key=lambda attempt: attempt.time):
            retries.append(f"{label(stage.stage.plan[run])} ({attempt.reason})")
    return retries


def _retries_of_analysis(stage: StageEvidence) -> list[str]:
    retries = []
    for link in (*reversed(stage.chain), stage):
        for attempt in link.analyses.attempts:
            if attempt is not stage.analyses.done:
                retries.append(f"the analysis ({attempt.reason or 'interrupted'})")
    return retries


def _changed_code(stage: StageEvidence) -> list[str]:
    paths: set[str] = set()
    for record in stage.maker.runs.records.values():
        paths.update(map(str, record["provenance"]["code_changed"]))
    if stage.analyses.done:
        paths.update(stage.analyses.done.code_changed)
    if stage.maker.values:
        paths.update(stage.maker.values.code_changed)
    return sorted(paths)


def _unbound_inputs(facts: Facts) -> Iterator[Finding]:
    """Stops: steering a run through ignored data, with no reader knowing that it could read any."""
    for ref, stage in facts.evidence.stages.items():
        paths = set(stage.analyses.done.visible if stage.analyses.done else ())
        for record in stage.runs.records.values():
            visible = record["provenance"].get("visible")
            if isinstance(visible, list):
                paths.update(map(str, visible))
        if paths:
            yield Gap(f"what the runs of {ref} could read that is ignored and not bound: {listed(sorted(paths), 60)}")


def reruns_agree(facts: Facts) -> Iterator[Finding]:
    """Stops: forging a record with every hash made consistent, or steering a run through the environment."""
    yield Gap("runs made outside `gate`, and that the runner does what the protocol's prose says")
    yield from _unbound_inputs(facts)
    for ref, stage in facts.evidence.stages.items():
        rerun = (facts.reruns or {}).get(ref)
        if stage.analyses.done and not (rerun and rerun.has_analysis):
            yield Gap(f"that the analysis of {ref} gives its output: the audit did not run the script (see --rerun)")
    if facts.reruns is None:
        can_rerun = any(stage.runs.records for stage in facts.evidence.stages.values())
        yield Gap(f"that the records are what their runs gave{' (see --rerun)' if can_rerun else ''}")
        return
    for ref, stage in facts.evidence.stages.items():
        rerun = facts.reruns.get(ref)
        if rerun and rerun.differences:
            yield rerun_mismatch(stage, f": {listed(rerun.differences, 4)}")
        is_handed_over = ref in facts.evidence.ledger.continuations
        if not is_handed_over and (rerun.agreed if rerun else 0) < len(stage.runs.records):
            yield Gap("that the other records are what their runs gave (see --rerun)")


def rerun_mismatch(stage: StageEvidence, details: str = "") -> Accusation:
    """The accusation that a stage's runs come out otherwise. Its id does not depend on which records were drawn."""
    message = f"Running {stage.ref} again gives other metrics{details}."
    mend = "If this machine or its packages differ from those of the runs, rerun it where they are the same."
    return Accusation("rerun-mismatch", stage.ref.protocol, [stage.ref.stage], [stage.opening_path], message, mend)
