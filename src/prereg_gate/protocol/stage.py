"""A protocol and its stages, checked and ready to evaluate."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..errors import Fault, ProtocolError, UnknownNameError, listed, suggestion
from ..language.nodes import Level
from ..language.revisions import Revision
from ..language.scope import Scope
from .design import Design
from .factors import Grid
from .ids import digest
from .keys import PublicKey
from .layout import Layout
from .model import ProtocolSpec, StageSpec
from .origin import Imported, Origin, Reused, Runs
from .rules import Rules
from .seeds import Seed
from .sources import Source


class Ref(NamedTuple):
    """A stage's full name."""

    protocol: str
    stage: str

    def __str__(self) -> str:
        return f"{self.protocol}/{self.stage}"

    @classmethod
    def parse(cls, text: str, protocol: str = "") -> Ref:
        """Reads `<id>/<stage>`, or the bare name of a stage of `protocol`."""
        owner, _, stage = text.rpartition("/")
        return cls(owner or protocol, stage)


@dataclass(frozen=True, eq=False)
class Stage:
    """One stage of a protocol, with its rules compiled."""

    ref: Ref
    spec: StageSpec
    design: Design
    layout: Layout
    origin: Origin
    after: tuple[Ref, ...]
    earlier: Mapping[Ref, Stage]
    """All the stages that this one comes after, directly or not, nearest first."""
    parameters: Mapping[str, Any]
    selected: Mapping[str, Ref]
    """Parameters that an earlier stage selects."""
    seeds: Mapping[str, Seed]
    rules: Rules
    schema: Any
    """The JSON Schema of a record's metrics, or None."""
    scope: Scope
    """What the names in its rules mean."""
    continued: Stage | None = None
    """The stage whose levels, records and attempts it takes over."""
    analysis: Runs | None = None
    """How the user's own analysis is run, if the stage has one."""

    @property
    def name(self) -> str:
        """The stage's name within its protocol."""
        return self.ref.stage

    def on(self, layout: Layout) -> Stage:
        """Returns the stage with the layout that its records give. Its rules need not be compiled again."""
        return self if layout is self.layout else replace(self, layout=layout)

    def stored_name(self, path: str) -> str:
        """Returns how evidence names one of the user's files. The path of a counted unit's file may hold its id."""
        if not self.design.unit.is_open:
            return path
        for source in self.maker.sources:
            template = source.template
            is_fixed = any(not lookup.is_beside and lookup.path == path for lookup in source.lookups)
            if template and template.depth and not source.known and not is_fixed and source.covers(path):
                return posixpath.join(template.base, digest(path))
        return path

    def as_pilot(self) -> Stage:
        """Returns the stage for development data, which has as many counted units as it has."""
        if self.design.required is None:
            return self
        return replace(self, design=replace(self.design, required=None, developed=()))

    @cached_property
    def plan(self) -> Grid:
        """The order of the records: a run's number is its place here, and values are stored in this order."""
        return Grid(self.layout.axes)

    @property
    def runs(self) -> Runs | None:
        """How `gate` makes the records, or None if it does not."""
        return self.origin if isinstance(self.origin, Runs) else None

    @property
    def runner(self) -> Runs:
        """The same, for code that deals only with stages that `gate` runs."""
        assert isinstance(self.origin, Runs)
        return self.origin

    @property
    def sources(self) -> tuple[Source, ...]:
        """The files that hold the records. Only an imported stage has any."""
        return self.origin.sources if isinstance(self.origin, Imported) else ()

    @property
    def is_retrospective(self) -> bool:
        """Whether the stage imports records that may predate the freeze."""
        return isinstance(self.origin, Imported) and self.origin.retrospective

    @property
    def reused(self) -> Stage | None:
        """The stage whose records this one judges again, if any."""
        return self.origin.stage if isinstance(self.origin, Reused) else None

    @property
    def maker(self) -> Stage:
        """The stage that made the records."""
        return self.reused.maker if self.reused else self

    @property
    def chain(self) -> list[Stage]:
        """The stages that this one continues, directly or not, nearest first. With it, they are one try."""
        return [self.continued, *self.continued.chain] if self.continued else []

    def seeds_of(self, factors: Mapping[str, Level]) -> dict[str, int | list[int]]:
        """Returns the named seeds of the run that has these levels."""
        return {name: seed.of(factors) for name, seed in self.seeds.items()}

    @property
    def asks_for_a_draw(self) -> bool:
        """Whether a witness draws levels for this very stage. One that takes over records takes their levels too."""
        return bool(self.design.draws) and self.reused is None and self.continued is None

    @cached_property
    def known_seeds(self) -> dict[str, Seed]:
        """The named seeds that do not wait for a draw."""
        return {name: seed for name, seed in self.seeds.items() if not any(map(seed.uses, self.design.undrawn))}

    @cached_property
    def all_seeds(self) -> set[int]:
        """Every seed that any of the stage's runs is handed."""
        return _values_of(self.known_seeds.values())

    @cached_property
    def unit_seeds(self) -> set[int]:
        """The seeds that are computed from the unit, and so are claimed to be fresh with it."""
        return _values_of(seed for seed in self.known_seeds.values() if seed.uses(self.design.unit.name))


def _values_of(seeds: Iterable[Seed]) -> set[int]:
    values: set[int] = set()
    for seed in seeds:
        values.update(seed.values)
    return values


@dataclass(frozen=True, eq=False)
class Protocol:
    """A protocol that has been loaded, whether a draft or frozen."""

    id: str
    text: str = field(repr=False)
    spec: ProtocolSpec = field(repr=False)
    stages: dict[str, Stage] = field(repr=False)
    """In the order of the file."""
    used: Mapping[str, Sequence[Level]] = field(repr=False)
    """The levels of each factor that were seen during development."""
    inputs: Mapping[str, str] = field(repr=False)
    """The text of each file of levels and each record schema that was read."""
    absent: Sequence[Fault] = field(repr=False)
    """Files and other protocols that were not there. The stages that need them are not in `stages`."""
    revision: Revision = field(repr=False)
    """The revision of the language that gives the rules their meaning."""

    @property
    def path(self) -> str:
        """The protocol's file, relative to the study."""
        return path_of(self.id)

    @cached_property
    def witness(self) -> PublicKey | None:
        """The key of whoever draws the protocol's levels."""
        return PublicKey.parse(self.spec.witness) if self.spec.witness else None

    @cached_property
    def used_seeds(self) -> set[int]:
        """What the stages' formulas give on the levels that `used` lists."""
        values: set[int] = set()
        for stage in self.stages.values():
            unit = stage.design.unit.name
            for seed in stage.seeds.values():
                if unit in self.used and seed.uses(unit):
                    values.update(seed.on(unit, self.used[unit]))
        return values

    def stage(self, name: str) -> Stage:
        """Returns the stage of this name, or raises an error that says why there is none."""
        if name in self.stages:
            return self.stages[name]
        if name in self.spec.stages:
            raise ProtocolError(self.path, self.absent)
        raise UnknownNameError(
            "unknown-stage",
            f"`{self.id}` has no stage `{name}`.",
            suggestion(name, self.spec.stages) + f"It has {listed(self.spec.stages)}.",
        )


def path_of(protocol_id: str) -> str:
    """Returns the path of a protocol's file, relative to the study."""
    return f"protocols/{protocol_id}.toml"
