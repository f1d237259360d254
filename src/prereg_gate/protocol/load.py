"""Turns a protocol's text into a Protocol, or into one error that lists every fault.

Loading asks only whether the text has a meaning. It must go on accepting whatever was once frozen, so a stricter rule
belongs in admission.py.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from ..errors import Fault, ProtocolError, listed, suggestion
from ..language.compiler import compile_rule
from ..language.nodes import Level, RuleError
from ..language.revisions import CURRENT, Revision
from ..language.scope import Scope
from ..language.syntax import Source
from .build import after_of, build_stage
from .factors import expand
from .faults import Faults
from .keys import PublicKey
from .names import check_names, is_protocol_id
from .parse import parse
from .paths import clean
from .seeds import Seed, find_clashes
from .stage import Protocol, Ref, Stage, path_of

ENOUGH_FAULTS = 100  # one slip in a long chain of derived names is a fault of each of them

ReadFile = Callable[[str], str | None]
FindProtocol = Callable[[str], Protocol | None]
RehearsalLevels = Mapping[str, Mapping[str, Sequence[Level]]]
"""By stage and factor, the levels that a rehearsal puts in place of the stage's own."""
DrawnLevels = Mapping[str, Mapping[str, Sequence[Level]]]
"""By stage and factor, the levels that a witness has drawn."""


def load(
    protocol_id: str,
    text: str,
    read: ReadFile,
    other: FindProtocol,
    at: RehearsalLevels | None = None,
    revision: Revision = CURRENT,
    drawn: DrawnLevels | None = None,
) -> Protocol:
    """Loads a protocol, with its rules compiled as `revision` means them.

    `read` gives the text of a file that the protocol names, and `other` a protocol that it names; each gives None for
    one that is not there. With `at`, the stages after the rehearsed one are not built.
    """
    return _Loader(protocol_id, text, read, other, at or {}, revision, drawn or {}).load()


class _AbsentError(Exception):
    """A stage needs a file or a protocol that is not there. The other stages can be used all the same."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


class _Loader:
    """Builds the stages one by one, and carries on after a fault so that all are reported at once."""

    def __init__(
        self,
        protocol_id: str,
        text: str,
        read: ReadFile,
        other: FindProtocol,
        at: RehearsalLevels,
        revision: Revision,
        drawn: DrawnLevels,
    ) -> None:
        self.id = protocol_id
        self.text = text
        self.read_file = read
        self.find_protocol = other
        self.rehearsal_levels = at
        self.revision = revision
        self.drawn_levels = drawn
        self.spec, faults_of_form, self.malformed_stages = parse(path_of(protocol_id), text)
        self.faults = Faults(faults_of_form)
        self.absent: list[Fault] = []
        self.inputs: dict[str, str] = {}
        self.stages: dict[str, Stage] = {}

    def load(self) -> Protocol:
        check_names(self.id, self.spec, self.faults)
        if self.spec.witness:
            with self.faults.at("witness"):
                PublicKey.parse(self.spec.witness)
        for name in self._stages_in_order():
            try:
                self._build(name)
            except _AbsentError as error:
                self.absent.append(Fault(f"stages.{name}", error.message, error.remedy))
            if name in self.rehearsal_levels:
                break
        used = self._used_levels()
        if not self.rehearsal_levels:
            self._check_seeds()
        self._check_derived_names()
        stages = {name: self.stages[name] for name in self.spec.stages if name in self.stages}
        protocol = Protocol(self.id, self.text, self.spec, stages, used, self.inputs, self.absent, self.revision)
        if self.faults:
            raise ProtocolError(protocol.path, [*self.faults, *self.absent], protocol)
        return protocol

    def _read_input(self, path: str) -> str:
        """Reads a file that the protocol names, and notes its text for the lock."""
        path = clean(path)
        text = self.read_file(path)
        if text is None:
            raise _AbsentError(f"The file `{path}` is not there.", "Create it, relative to the study's folder.")
        return self.inputs.setdefault(path, text)

    def _siblings_needed_by(self, name: str) -> list[str]:
        """Returns the stages of this protocol that a stage names in `after` or `records_from`."""
        spec = self.spec.stages[name]
        refs = list(after_of(spec, self.id))
        if spec.records_from:
            refs.append(Ref.parse(spec.records_from, self.id))
        return [ref.stage for ref in refs if ref.protocol == self.id]

    def _stages_in_order(self) -> list[str]:
        """Returns the stages' names, each after those that it needs."""
        graph = {name: self._siblings_needed_by(name) for name in self.spec.stages}
        try:
            return [name for name in TopologicalSorter(graph).static_order() if name in graph]
        except CycleError as error:
            circle = error.args[1]
            message = f"Stages wait in a circle: {' -> '.join(circle)}."
            self.faults.add(f"stages.{circle[0]}.after", message, "Break the circle.")
            return list(graph)

    def _find_stage(self, ref: Ref, key: str, faults: Faults) -> Stage | None:
        """Returns the stage that `key` names. None means that a fault has been added, for it or for the name."""
        if ref.protocol == self.id:
            built = self.stages
            declared = [*self.spec.stages, *self.malformed_stages]
        else:
            protocol = self.find_protocol(ref.protocol) if is_protocol_id(ref.protocol) else None
            if protocol is None:
                remedy = f"Add {path_of(ref.protocol)}, or correct the id."
                raise _AbsentError(f"There is no protocol `{ref.protocol}`.", remedy)
            built = protocol.stages
            declared = list(protocol.spec.stages)
        if ref.stage not in declared:
            remedy = suggestion(ref.stage, declared) + f"There are {listed(declared)}."
            faults.add(key, f"There is no stage {ref}.", remedy)
        elif ref.stage not in built and (self.absent or ref.protocol != self.id):
            raise _AbsentError(f"{ref} needs a file that is not there.", "Add the file.")
        return built.get(ref.stage)

    def _earlier_stages(self, name: str, faults: Faults) -> dict[Ref, Stage]:
        """Returns the stages that a stage comes after, directly or not, nearest first."""
        earlier = {}
        for ref in after_of(self.spec.stages[name], self.id):
            stage = self._find_stage(ref, "after", faults)
            if stage:
                earlier[ref] = stage
        for stage in list(earlier.values()):
            earlier.update(stage.earlier)
        return earlier

    def _build(self, name: str) -> None:
        faults = self.faults.under(f"stages.{name}")
        earlier = self._earlier_stages(name, faults)
        records_from = self.spec.stages[name].records_from
        reused = self._find_stage(Ref.parse(records_from, self.id), "records_from", faults) if records_from else None
        ref = Ref(self.id, name)
        levels = self.rehearsal_levels.get(name, {})
        drawn = self.drawn_levels.get(name, {})
        continued = self._continued_stage(name, faults)
        read = self._read_input
        stage = build_stage(ref, self.spec, earlier, reused, continued, read, levels, drawn, self.revision, faults)
        if stage:
            self.stages[name] = stage

    def _continued_stage(self, name: str, faults: Faults) -> Stage | None:
        continues = self.spec.stages[name].continues
        if continues is None:
            return None
        ref = Ref.parse(continues, self.id)
        if ref.protocol == self.id:
            faults.add("continues", "This names a stage of the superseded protocol.", 'Write it as "<id>/<stage>".')
            return None
        return self._find_stage(ref, "continues", faults)

    def _used_levels(self) -> dict[str, Sequence[Level]]:
        """Returns the levels that `used` lists."""
        factors: set[str] = set()
        for stage in self.spec.stages.values():
            factors.update(stage.factors)
        used = {}
        for name, levels in self.spec.used.items():
            try:
                with self.faults.at(f"used.{name}"):
                    used[name] = expand(levels, self._read_input)
                    # Stops a misspelt name, under which the levels would be held against no stage.
                    if name not in factors and not self.malformed_stages:
                        raise RuleError(f"`{name}` is no stage's factor.", suggestion(name, factors) + "Name a factor.")
            except _AbsentError as error:
                self.absent.append(Fault(f"used.{name}", error.message, error.remedy))
        return used

    def _check_seeds(self) -> None:
        seeds: dict[str, Seed] = {}
        for stage in self.stages.values():
            for name, seed in stage.seeds.items():
                # Admission and the draw keep the seeds of drawn levels apart.
                if not any(seed.uses(draw.factor) for draw in stage.design.draws):
                    seeds[f"stages.{stage.name}.seeds.{name}"] = seed
        find_clashes(seeds, self.faults)

    def _check_derived_names(self) -> None:
        """Checks every derived name, used or not. One at the top need not fit every stage, but it must fit one."""
        # If a stage could not be built, it may be the one that the name fits.
        are_all_built = len(self.stages) == len(self.spec.stages)
        all_scopes = [stage.scope for stage in self.stages.values()] if are_all_built else []
        for name, rule in self.spec.derived.items():
            self._check_derived(f"derived.{name}", name, rule, all_scopes)
        for stage in self.stages.values():
            for name, rule in stage.spec.derived.items():
                self._check_derived(f"stages.{stage.name}.derived.{name}", name, rule, [stage.scope])

    def _check_derived(self, key: str, name: str, rule: str, scopes: Sequence[Scope]) -> None:
        """Adds a fault if the rule cannot be parsed, or compiles in none of the scopes."""
        if len(self.faults) > ENOUGH_FAULTS:
            return
        with self.faults.at(key, rule):
            Source(rule)
            errors = []
            for scope in scopes:
                try:
                    compile_rule(name if name.isidentifier() else rule, scope)
                    return
                except RuleError as error:
                    errors.append(error)
            # With `select`, a name is used for one candidate at a time, and is checked where it is used.
            if errors and not any(stage.select for stage in self.spec.stages.values()):
                compile_rule(rule, scopes[0])  # raises the fault with its place in the rule, if it has one
                raise RuleError(errors[0].message, errors[0].remedy)
