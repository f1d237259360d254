"""A protocol's text to a Protocol, or to one error that lists every fault."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from ..errors import Fault, ProtocolError, listed, suggestion
from ..language.compiler import compile_rule
from ..language.nodes import Level, RuleError
from ..language.revisions import CURRENT, Revision
from ..language.scope import Scope
from ..language.syntax import Source
from .build import after_of, build_stage, check_identifier
from .factors import expand, shared_levels
from .faults import Faults
from .parse import parse
from .paths import clean
from .seeds import find_clashes
from .stage import Protocol, Ref, Stage, path_of

ID = r"\w[\w.+-]{0,99}"
STAGE_NAME = r"\w[\w-]{0,59}"
RESERVED = ("lock", "code", "withdrawal", "notes", "rehearsals", "timestamps", "opening", "values")
ENOUGH_FAULTS = 100  # one slip in a long chain of derived names is a fault of each of them

ReadFile = Callable[[str], str | None]
FindProtocol = Callable[[str], Protocol | None]


def load(
    protocol_id: str,
    text: str,
    read: ReadFile,
    other: FindProtocol,
    at: Mapping[str, Mapping[str, Sequence[Level]]] | None = None,
    revision: Revision = CURRENT,
) -> Protocol:
    """`at` puts other levels in place of a stage's own, for a rehearsal."""
    return _Loader(protocol_id, text, read, other, at or {}, revision).load()


class _AbsentError(Exception):
    """A stage needs a file or a protocol that is not there."""


class _Loader:
    def __init__(
        self,
        name: str,
        text: str,
        read: ReadFile,
        other: FindProtocol,
        at: Mapping[str, Mapping[str, Sequence[Level]]],
        revision: Revision,
    ) -> None:
        self.revision = revision
        self.id, self.text, self._read, self.other, self.at = name, text, read, other, at
        self.spec, found, self.left_out = parse(path_of(name), text)
        self.faults = Faults(found)
        self.absent: list[Fault] = []
        self.inputs: dict[str, str] = {}
        self.stages: dict[str, Stage] = {}
        self.scopes: list[Scope] = []

    def load(self) -> Protocol:
        self.check_top()
        for name in self.order():
            try:
                self.build(name)
            except _AbsentError as error:
                self.absent.append(Fault(f"stages.{name}", *error.args))
            if name in self.at:
                break
        used = self.used()
        if not self.at:
            self.check_freshness(used)
            self.check_seeds()
        self.check_derived()
        stages = {name: self.stages[name] for name in self.spec.stages if name in self.stages}
        protocol = Protocol(self.id, self.text, self.spec, stages, used, self.inputs, self.absent)
        if self.faults.found:
            raise ProtocolError(protocol.path, [*self.faults.found, *self.absent], protocol)
        return protocol

    def read(self, path: str) -> str:
        path = clean(path)
        text = self._read(path)
        if text is None:
            raise _AbsentError(f"The file `{path}` is not there.", "Create it, relative to the study's folder.")
        return self.inputs.setdefault(path, text)

    def check_top(self) -> None:
        spec, faults = self.spec, self.faults
        if not re.fullmatch(ID, self.id):
            faults.add(
                "", f"`{self.id}` cannot be a protocol's id.", "Name the file with letters, digits and `_ - . +`."
            )
        if spec.supersedes and (spec.supersedes.protocol is None) == (spec.supersedes.file is None):
            faults.add("supersedes", "Exactly one of `protocol` and `file` is needed.", "Name what failed.")
        if spec.supersedes and spec.supersedes.protocol == self.id:
            faults.add("supersedes", "A protocol cannot supersede itself.", "Give the successor a new file name.")
        paths = {
            "bind": spec.bind or [],
            "preserve": spec.preserve,
            "supersedes.file": [spec.supersedes.file] if spec.supersedes and spec.supersedes.file else [],
            "timestamp.root": [spec.timestamp.root] if spec.timestamp else [],
        }
        for key, path in ((key, path) for key, each in paths.items() for path in each):
            with faults.at(key):
                clean(path)
        for name in spec.derived:
            check_identifier(name, f"derived.{name}", faults)
            if name in spec.parameters:
                faults.add(
                    f"derived.{name}", f"`{name}` is a parameter already.", "A protocol's own names must differ."
                )
        folded = [name.casefold() for name in spec.stages]
        for name, stage in spec.stages.items():
            if not re.fullmatch(STAGE_NAME, name) or name.casefold() in RESERVED or folded.count(name.casefold()) > 1:
                faults.add(
                    f"stages.{name}",
                    "This cannot be a stage's name, which is also a file's name.",
                    f"Use letters, digits, `_` and `-`; differ by more than letter case; avoid {listed(RESERVED)}.",
                )
            if any(each == self.id or not re.fullmatch(ID, each) for each in stage.permits):
                faults.add(f"stages.{name}.permits", "This lists the ids of other protocols.", "Use a file's stem.")

    def needs(self, name: str) -> list[Ref]:
        spec = self.spec.stages[name]
        return [*after_of(spec, self.id), *([Ref.parse(spec.records_from, self.id)] if spec.records_from else [])]

    def order(self) -> list[str]:
        graph = {name: [ref.stage for ref in self.needs(name) if ref.protocol == self.id] for name in self.spec.stages}
        try:
            return [name for name in TopologicalSorter(graph).static_order() if name in graph]
        except CycleError as error:
            circle = " -> ".join(error.args[1])
            self.faults.add(
                f"stages.{error.args[1][0]}.after", f"Stages wait in a circle: {circle}.", "Break the circle."
            )
            return list(graph)

    def find(self, ref: Ref, key: str, faults: Faults) -> Stage | None:
        if ref.protocol == self.id:
            stages, names = self.stages, [*self.spec.stages, *self.left_out]
        elif re.fullmatch(ID, ref.protocol) and (protocol := self.other(ref.protocol)):
            stages, names = protocol.stages, list(protocol.spec.stages)
        else:
            raise _AbsentError(
                f"There is no protocol `{ref.protocol}`.", f"Add {path_of(ref.protocol)}, or correct the id."
            )
        if ref.stage not in names:
            faults.add(key, f"There is no stage {ref}.", suggestion(ref.stage, names) + f"There are {listed(names)}.")
        elif ref.stage not in stages and (self.absent or ref.protocol != self.id):
            raise _AbsentError(f"{ref} needs a file that is not there.", "Add the file.")
        return stages.get(ref.stage)

    def build(self, name: str) -> None:
        faults, spec = self.faults.under(f"stages.{name}"), self.spec.stages[name]
        direct = {ref: stage for ref in after_of(spec, self.id) if (stage := self.find(ref, "after", faults))}
        earlier = dict(direct)
        for stage in direct.values():
            earlier.update(stage.earlier)
        origin = self.find(Ref.parse(spec.records_from, self.id), "records_from", faults) if spec.records_from else None
        built = build_stage(
            Ref(self.id, name), self.spec, earlier, origin, self.read, self.at.get(name, {}), self.revision, faults
        )
        if built:
            self.stages[name] = built[0]
            self.scopes.append(built[1])

    def used(self) -> dict[str, Sequence[Level]]:
        used, factors = {}, {name for stage in self.spec.stages.values() for name in stage.factors}
        for name, levels in self.spec.used.items():
            try:
                with self.faults.at(f"used.{name}"):
                    used[name] = expand(levels, self.read)
                    if name not in factors and not self.left_out:
                        raise RuleError(f"`{name}` is no stage's factor.", suggestion(name, factors) + "Name a factor.")
            except _AbsentError as error:
                self.absent.append(Fault(f"used.{name}", *error.args))
        return used

    def check_freshness(self, used: Mapping[str, Sequence[Level]]) -> None:
        def refuse(stage: Stage, what: str, shared: Sequence[Level], where: str) -> None:
            if shared:
                self.faults.add(
                    f"stages.{stage.name}.factors.{stage.spec.unit}",
                    f"The stage claims untouched units, but {what} {listed(shared)} {where}.",
                    "Use fresh levels, or give up the claim with `untouched = false`.",
                )

        for stage in self.stages.values():
            if stage.design.untouched:
                refuse(
                    stage,
                    stage.spec.unit,
                    shared_levels(stage.design.unit.levels, used.get(stage.spec.unit, ())),
                    "is in `used`",
                )
                for other in self.stages.values():
                    before = other.ref in stage.earlier or (other.design.untouched and stage.ref not in other.earlier)
                    theirs = other.layout.levels.get(stage.spec.unit, ()) if before and other is not stage else ()
                    if theirs and (levels := shared_levels(stage.design.unit.levels, theirs)):
                        refuse(stage, stage.spec.unit, levels, f"is also in {other.name}")
                        break

    def check_seeds(self) -> None:
        seeds = [(name, key, seed) for name, stage in self.stages.items() for key, seed in stage.seeds.items()]
        find_clashes([(f"stages.{name}.seeds.{key}", seed) for name, key, seed in seeds], self.faults)

    def check_derived(self) -> None:
        """A derived name need not fit every stage, but it must fit one."""
        for name, rule in self.spec.derived.items():
            if len(self.faults.found) > ENOUGH_FAULTS:
                return
            with self.faults.at(f"derived.{name}", rule):
                Source(rule)
                self.check_fits(name, rule, self.scopes if len(self.scopes) == len(self.spec.stages) else [])
        for stage, scope in zip(self.stages.values(), self.scopes, strict=True):
            for name, rule in stage.spec.derived.items():
                if len(self.faults.found) > ENOUGH_FAULTS:
                    return
                with self.faults.at(f"stages.{stage.name}.derived.{name}", rule):
                    self.check_fits(name, rule, [scope])

    def check_fits(self, name: str, rule: str, scopes: Sequence[Scope]) -> None:
        errors = []
        for scope in scopes:
            try:
                compile_rule(name if name.isidentifier() else rule, scope)
                return
            except RuleError as error:
                errors.append(error)
        # With `select`, a name is used for one candidate at a time, and is checked where it is used.
        if errors and not any(stage.select for stage in self.spec.stages.values()):
            compile_rule(rule, scopes[0])
            raise RuleError(errors[0].message, errors[0].remedy)
