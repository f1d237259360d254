"""The one verifier: all that follows from a study's evidence. Every command asks this, and nothing is stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from graphlib import TopologicalSorter

from ..errors import listed
from ..protocol.stage import Ref
from . import bindings, layout
from .archive import Archive, Frozen
from .bindings import Observation
from .custody import Custody
from .models import EVERY_STAGE, Code, Gate, Lock, Note, Rehearsal, Violation, Withdrawal
from .standing import Standing
from .touched import Ledger, told
from .verify import verify

Observe = Callable[[Frozen, bool], Observation]
"""Looks at a protocol's bound files: all of them, or (False) only those that are preserved."""


class State:
    def __init__(self, custody: Custody, observe: Observe) -> None:
        self.custody, self.archive = custody, Archive(custody.files, custody.others)
        self.frozen = self.archive.frozen
        self.stages: dict[Ref, Standing] = {}
        """Each comes after all that it depends on."""
        self._load_stages()
        self.ledger = Ledger(self.archive)
        self.withdrawals = {
            name: made for name in self.frozen if (made := self.archive.get(Withdrawal, layout.withdrawal(name)))
        }
        self.notes = {path: note for path in self.archive.of_kind("note") if (note := self.archive.get(Note, path))}
        self.rehearsals = {
            path: each for path in self.archive.of_kind("rehearsal") if (each := self.archive.get(Rehearsal, path))
        }
        self.owned = {each.id: each for note in self.notes.values() for each in note.acknowledges}
        self.closed = dict(self._closed_stages())
        """The stages that can never be judged, and why."""
        self.observed = {name: observe(frozen, self.is_open(name)) for name, frozen in self.frozen.items()}
        found = [*self._protocol_violations(), *self._stage_violations(), *self._surplus(), *self._vanished()]
        self.violations: list[Violation] = []
        """Those that nobody has owned up to."""
        self._taints = list(self.owned.values())
        self.accuse([*custody.violations, *self.archive.violations, *found])

    def accuse(self, found: Iterable[Violation]) -> None:
        for violation in {each.id: each for each in found}.values():
            self._taints.append(violation)
            if violation.id not in self.owned:
                self.violations.append(violation)

    def _load_stages(self) -> None:
        stages = {stage.ref: stage for frozen in self.frozen.values() for stage in frozen.protocol.stages.values()}
        graph = {ref: [*stage.after, *([stage.reused.ref] if stage.reused else [])] for ref, stage in stages.items()}
        for ref in (ref for ref in TopologicalSorter(graph).static_order() if ref in stages):
            stage = stages[ref]
            if lacking := [each for each in graph[ref] if each not in self.stages]:
                message = f"{ref} depends on {lacking[0]}, whose lock is not here."
                self.archive.accuse(
                    "out-of-order", [layout.lock(ref.protocol)], message, "Merge the branch that has it."
                )
                continue
            earlier = {each: self.stages[each] for each in stage.earlier}
            origin = self.stages[stage.reused.ref] if stage.reused else None
            standing = self.stages[ref] = Standing(self.archive, self.frozen[ref.protocol], stage, earlier, origin)
            standing.load()
            verify(standing)

    def of(self, protocol: str) -> list[Standing]:
        return [standing for ref, standing in self.stages.items() if ref.protocol == protocol]

    def is_void(self, ref: Ref) -> bool:
        return any(each.touches(*ref) for each in self.owned.values())

    def _closed_stages(self) -> Iterator[tuple[Ref, str]]:
        ended: dict[Ref, str] = {}
        for ref, standing in self.stages.items():
            origin = standing.origin.ref if standing.origin else None
            if self.is_void(ref):
                why = f"{ref} is void, by an acknowledged violation"
            elif standing.judged:
                failed = standing.gate and standing.gate.verdict != "pass"
                why = (
                    f"{ref} did not pass"
                    if failed
                    else next((ended[each] for each in standing.earlier if each in ended), "")
                )
            elif ref.protocol in self.withdrawals:
                why = f"`{ref.protocol}` was withdrawn"
            else:
                spent = origin and (not self.stages[origin].judged or self.is_void(origin))
                why = next(
                    (ended[each] for each in (*standing.earlier, origin if spent else None) if each in ended), ""
                )
            if why:
                ended[ref] = why
                if not standing.judged:
                    yield ref, why

    def pending(self, protocol: str) -> list[Standing]:
        return [each for each in self.of(protocol) if not each.judged and each.ref not in self.closed]

    def is_open(self, protocol: str) -> bool:
        return bool(self.pending(protocol))

    def _protocol_violations(self) -> Iterator[Violation]:
        archive = self.archive
        for name, frozen in self.frozen.items():
            lock, path = frozen.lock, layout.lock(name)
            yield from bindings.violations(
                frozen, self.observed[name], [each.ref.stage for each in self.pending(name)], self._restoring
            )
            bound = {
                **{each: sha for each, sha in lock.bindings.items() if layout.is_evidence(each)},
                layout.code(name): lock.code,
            }
            if odd := [each for each, sha in bound.items() if not archive.holds(each, sha)]:
                message = f"{path} binds {listed(odd, 3)}, which is missing or different."
                yield Violation.of(
                    "bound-evidence", name, [EVERY_STAGE], odd, message, "Restore it, or merge the branch that has it."
                )
            gatekeepers = [each for each in self.permitters(name) if name not in each.frozen.lock.seen]
            if gatekeepers and not self.permits_of(name):
                message = (
                    f"{path} exists although {listed(each.ref for each in gatekeepers)}, "
                    "which permits it, had not passed."
                )
                yield Violation.of("not-permitted", name, [EVERY_STAGE], [path], message, "")

    def permitters(self, protocol: str) -> list[Standing]:
        return self._permitters.get(protocol, [])

    @cached_property
    def _permitters(self) -> dict[str, list[Standing]]:
        found: dict[str, list[Standing]] = {}
        for standing in self.stages.values():
            for name in standing.stage.spec.permits:
                found.setdefault(name, []).append(standing)
        return found

    def permits_of(self, protocol: str) -> list[Standing]:
        """The passes under which a protocol was frozen."""
        bound = self.frozen[protocol].lock.bindings
        return [
            each
            for each in self.permitters(protocol)
            if each.gate and each.gate.verdict == "pass" and layout.gate(each.ref) in bound
        ]

    def _stage_violations(self) -> Iterator[Violation]:
        for ref, standing in self.stages.items():
            made = [*standing.paths("opening"), *standing.paths("gate")][:1]
            if made and (clashes := self.ledger.clashes(standing.frozen.protocol, standing.stage)):
                message = f"{ref} claims untouched units, but it has {told(clashes)}."
                yield Violation.of("touched", ref.protocol, [ref.stage], made, message, "")
            if standing.judged and str(ref) in self.ledger.early:
                yield Violation.of(
                    "early-records", ref.protocol, [ref.stage], made, f"{ref} had records before it was open.", ""
                )
            if (
                standing.judged
                and ref.protocol in self.withdrawals
                and ref.stage not in self.withdrawals[ref.protocol].judged
            ):
                yield Violation.of(
                    "after-withdrawal", ref.protocol, [ref.stage], made, f"{ref} was judged after its withdrawal.", ""
                )

    def _surplus(self) -> Iterator[Violation]:
        for slot, paths in self.archive.slots.items():
            unlocked = layout.lock(slot.protocol) not in self.archive.files and slot.kind not in ("note", "rehearsal")
            unplanned = (
                slot.protocol in self.frozen
                and slot.stage
                and slot.stage not in self.frozen[slot.protocol].protocol.stages
            )
            if slot.kind == "stray" or unlocked or unplanned:
                message = f"{listed(paths, 3)}: not part of any frozen protocol."
                yield Violation.of(
                    "surplus",
                    slot.protocol,
                    [],
                    paths,
                    message,
                    "If it came from another branch, merge all of that. If it is a stray copy, delete it.",
                )

    def _vanished(self) -> Iterator[Violation]:
        witnesses: list[Lock | Gate] = [
            *(each.lock for each in self.frozen.values()),
            *(each.gate for each in self.stages.values() if each.gate),
        ]
        lost: dict[str, set[str]] = {}
        for path, sha in {each for witness in witnesses for each in witness.witnessed.items()}:
            if layout.is_evidence(path) and path not in self.custody.elsewhere and not self.archive.holds(path, sha):
                lost.setdefault(layout.slot_of(path).protocol, set()).add(path)
        for name, paths in lost.items():
            message = f"Later evidence saw {listed(sorted(paths), 4)}, which is missing or different."
            yield Violation.of(
                "evidence-vanished", name, [], sorted(paths), message, "Restore it from a copy that has it."
            )

    def _restoring(self, frozen: Frozen, paths: list[str]) -> str:
        """The commit that holds the lock holds the bound files too, and is there in every clone."""
        made = [each for each in self.custody.versions.get(layout.lock(frozen.protocol.id), ()) if each.new]
        return self.custody.restoring(made[-1], paths) if made else bindings.checkout(frozen, paths)

    def code(self, protocol: str) -> dict[str, str]:
        code = self.archive.get(Code, layout.code(protocol))
        return code.files if code else {}

    def is_sound(self, ref: Ref) -> bool:
        """Whether no violation, acknowledged or not, touches the stage or what it is made from."""
        standing = self.stages[ref]
        return not any(
            taint.touches(*each) for taint in self._taints for each in (ref, standing.maker.ref, *standing.earlier)
        )

    def passed(self, ref: Ref) -> bool:
        standing = self.stages.get(ref)
        if standing is None or not self.is_sound(ref):
            return False
        return all(each.result and each.result.verdict == "pass" for each in (standing, *standing.earlier.values()))

    @property
    def verdicts(self) -> dict[str, str]:
        return {path: self.archive.sha(path) for path in self.archive.of_kind("gate")}

    @property
    def witnessed(self) -> dict[str, str]:
        """With these hashes in later evidence, a protocol or a note cannot be squashed out of history unseen."""
        kinds = ("lock", "opening", "withdrawal", "note", "rehearsal")
        return {path: self.archive.sha(path) for kind in kinds for path in self.archive.of_kind(kind)}

    @property
    def seen(self) -> list[str]:
        """What has happened so far. New evidence carries this, which is how its place in time is known."""
        frozen = {each.protocol.id for each in self.archive.ever_frozen()}
        return sorted({*frozen, *map(str, self.ledger.opened), *(f"{name}/withdrawal" for name in self.withdrawals)})
