"""What a draft must meet before it can be frozen. `RULES`, at the end, is the whole list.

Admission is apart from loading. A frozen protocol is loaded and never admitted again, so a rule that a later release
adds here cannot turn older evidence into a violation. If the rule stops a cheat, the verifier discloses the breach.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..errors import Fault, suggestion
from ..language.needs import looked_at, measured, needs_of
from .freshness import SeenUnits, shared_units
from .origin import Imported
from .portability import names_are_portable
from .sources import Source, format_of, unknown_format
from .stage import Protocol, Ref, Stage


class AdmissionRule(NamedTuple):
    """One rule that a draft must meet."""

    check: Callable[[Protocol], Iterable[Fault]]
    stops_cheat: bool
    """True if a breach could buy a pass. False if it is a slip that any reader of the protocol can see."""


def admission_faults(protocol: Protocol) -> list[Fault]:
    """Returns every breach of every rule."""
    return _breaches(protocol, RULES)


def cheat_faults(protocol: Protocol) -> list[Fault]:
    """Returns the breaches of the rules that stop a cheat. These are cheap to check, and need no scipy."""
    return _breaches(protocol, [rule for rule in RULES if rule.stops_cheat])


def _breaches(protocol: Protocol, rules: Iterable[AdmissionRule]) -> list[Fault]:
    faults: list[Fault] = []
    for rule in rules:
        faults.extend(rule.check(protocol))
    return faults


def _units_are_fresh(protocol: Protocol) -> Iterator[Fault]:
    """Finds stages that claim untouched units, although `used` or another stage of the protocol touches them first."""
    used = SeenUnits("", protocol.used, protocol.used_seeds)
    for stage in protocol.stages.values():
        if not stage.design.untouched:
            continue
        fault = _stale_units(stage, used, "is in `used`", "a level in `used`")
        if fault:
            yield fault
        for sibling in siblings_that_come_first(protocol, stage):
            fault = _stale_units(stage, SeenUnits.of_stage(sibling), f"is also in {sibling.name}", sibling.name)
            if fault:
                yield fault
                break


def _stale_units(stage: Stage, seen: SeenUnits, levels_stand: str, seeds_owner: str) -> Fault | None:
    """Asks about levels and seeds one after the other, since they are mended under different keys."""
    levels = shared_units(stage, seen._replace(seeds=()))
    if levels:
        return Fault(
            f"stages.{stage.name}.factors.{stage.design.unit.name}",
            f"The stage claims untouched units, but {levels} {levels_stand}.",
            "Use fresh levels, or give up the claim with `untouched = false`.",
        )
    seeds = shared_units(stage, seen._replace(levels={}))
    if seeds:
        message = f"{seeds.capitalize()} is also that of {seeds_owner}."
        return Fault(f"stages.{stage.name}.seeds", message, "Space the formulas apart.")
    return None


def siblings_that_come_first(protocol: Protocol, stage: Stage) -> Iterator[Stage]:
    """Yields the other stages of the protocol whose levels `stage` cannot claim as untouched."""
    awaited = _awaited_by(stage)
    for sibling in protocol.stages.values():
        if sibling is stage:
            continue
        is_rival_claim = sibling.design.untouched and stage.ref not in sibling.earlier
        if sibling.ref in awaited or is_rival_claim or _opens_by_itself_before(sibling, stage, awaited):
            yield sibling


def _awaited_by(stage: Stage) -> dict[Ref, Stage]:
    """Returns the stages that must be judged before this one can open, by way of `after` or of `records_from`."""
    awaited = dict(stage.earlier)
    unvisited = list(awaited.values())
    while unvisited:
        reused = unvisited.pop().reused
        if reused is None:
            continue
        for other in (reused, *reused.earlier.values()):
            if other.ref not in awaited:
                awaited[other.ref] = other
                unvisited.append(other)
    return awaited


def _opens_by_itself_before(sibling: Stage, stage: Stage, awaited: dict[Ref, Stage]) -> bool:
    """Whether `sibling` is sure to be open before `stage`, although `stage` does not wait for it.

    Nobody chooses when an imported stage opens: it does at the freeze, or with the last pass that it waits for.
    """
    if not isinstance(sibling.origin, Imported) or not all(ref in awaited for ref in sibling.after):
        return False
    if not isinstance(stage.origin, Imported):
        return True
    # Where one event opens two imported stages, the one that makes no claim counts as the second look. So `stage` is
    # late only if it waits for a pass after the freeze, and no pass that `sibling` waits for can be its last.
    waits_beyond_freeze = any(ref.protocol == stage.ref.protocol for ref in awaited)
    never_last = [any(ref in other.earlier for other in awaited.values()) for ref in sibling.after]
    return waits_beyond_freeze and all(never_last)


def _nothing_is_dropped_on_the_outcome(protocol: Protocol) -> Iterator[Fault]:
    """Finds an `exclude.when` or a `where` that looks at the value of a column that the checks use."""
    for stage in protocol.stages.values():
        exclude = stage.rules.exclude
        if exclude:
            for source in stage.maker.sources or (Source(),):
                columns = [source.metric_column(name) for name in looked_at(exclude.node)]
                # A metric that only chooses cells, as `correct` does in `rt[correct]`, is no outcome.
                fault = _outcome_among(columns, measured(stage.rules.outcome), source, stage, "exclude.when")
                if fault:
                    yield replace(fault, rule=exclude.text, span=(0, len(exclude.text)))
        outcomes = needs_of(stage.rules.outcome)
        for source in stage.sources:
            first = stage.design.first
            if first and any(source.is_same_column(source.column_of(first), outcome) for outcome in outcomes):
                message = f"The checks use `{first}`, and taking the first units by the outcome buys passes."
                key = f"stages.{stage.name}.factors.{stage.design.unit.name}.first"
                yield Fault(key, message, "Name the column that says when each unit started.")
            if source.where is None:
                continue
            # `columns` can give the outcome's column another name.
            columns = [source.column_of(name) for name in looked_at(source.where)]
            fault = _outcome_among(columns, outcomes, source, stage, "where")
            if fault:
                yield fault


def _outcome_among(
    columns: Iterable[str], outcomes: Collection[str], source: Source, stage: Stage, key: str
) -> Fault | None:
    """Returns a fault for the first of the columns that the checks use, under any spelling."""
    for name in columns:
        if any(source.is_same_column(name, outcome) for outcome in outcomes):
            return Fault(
                f"stages.{stage.name}.{key}",
                f"The checks use `{name}`, and dropping records on the outcome buys passes.",
                f"Use only `finite({name})` here, or a metric that the checks do not use.",
            )
    return None


def _milestones_rest_on_new_records(protocol: Protocol) -> Iterator[Fault]:
    """Finds a milestone on a stage that judges the records of a retrospective stage again."""
    for stage in protocol.stages.values():
        if stage.spec.milestone and stage.reused and stage.maker.is_retrospective:
            message = f"The records of {stage.maker.ref} are retrospective, so they cannot move a milestone."
            yield Fault(f"stages.{stage.name}.milestone", message, "Remove it.")


def _sources_can_be_read(protocol: Protocol) -> Iterator[Fault]:
    """Finds a source whose format cannot be known, and an entry of `columns` that nothing uses."""
    for stage in protocol.stages.values():
        for source in stage.sources:
            if source.template and not source.opening.format and not format_of(source.template.text):
                error = unknown_format(source.template.text)
                yield Fault(f"stages.{stage.name}.records", error.message, error.remedy)
            used = [*stage.design.names, *stage.rules.needs, *source.where_needs]
            used += [name for lookup in source.lookups for name in lookup.on]
            if stage.design.first:
                used.append(stage.design.first)
            if source.take and source.take.column:
                used.append(source.take.column)
            for name in source.columns:
                if name not in used:
                    message = f"`{name}` is not a factor, nor a metric that a rule uses."
                    yield Fault(f"stages.{stage.name}.columns", message, f"{suggestion(name, used)}Or remove it.")


def _checks_read_new_records(protocol: Protocol) -> Iterator[Fault]:
    """Finds a stage whose checks pick only records that known sources fill."""
    for stage in protocol.stages.values():
        if stage.is_retrospective or not any(source.known for source in stage.sources):
            continue
        needs = needs_of(rule.node for rule in stage.rules.checks.values()).values()
        if not any(need.applies(source.fixed) for source in stage.sources if not source.known for need in needs):
            message = "The checks read only known sources, so nothing is predicted."
            yield Fault(f"stages.{stage.name}.checks", message, "Check a new source, or say `retrospective = true`.")


def _drawn_levels_have_their_own_seeds(protocol: Protocol) -> Iterable[Fault]:
    """Finds formulas that give two levels of a pool one seed."""
    if not any(stage.design.draws for stage in protocol.stages.values()):
        return ()
    from .pool_seeds import drawn_levels_have_their_own_seeds  # late, because most protocols draw nothing

    return drawn_levels_have_their_own_seeds(protocol)


def _rows_are_not_paired_by_order(protocol: Protocol) -> Iterator[Fault]:
    """Finds a `numbered` that makes partners of unrelated rows."""
    if any(source.numbered for stage in protocol.stages.values() for source in stage.maker.sources):
        from .row_order import pairs_by_row_order  # late, because most protocols number nothing

        yield from pairs_by_row_order(protocol)


def _rows_fit_the_design(protocol: Protocol) -> Iterator[Fault]:
    """Finds records that no source could hold."""
    from .row_order import records_without_source  # late, because no frozen protocol needs it

    yield from records_without_source(protocol)


def _rules_can_pass(protocol: Protocol) -> Iterable[Fault]:
    """Finds checks and validity rules that no records could meet."""
    from .lint import impossible  # late, because no frozen protocol needs it

    return impossible(protocol)


def _error_rates_are_as_stated(protocol: Protocol) -> Iterator[Fault]:
    """Finds checks that add up many chances of a false pass, and bootstraps that do not hold their confidence."""
    from .error_rates import combined_claims, unsound_bootstraps  # late, because no frozen protocol needs them

    yield from combined_claims(protocol)
    yield from unsound_bootstraps(protocol)


def _no_channel_hides_another(protocol: Protocol) -> Iterator[Fault]:
    """Finds a capacity table whose default `weakest` takes in all of several channels."""
    from .capacity.warnings import capacity_faults  # late, for the same reason

    for stage in protocol.stages.values():
        if stage.rules.capacity:
            yield from capacity_faults(f"stages.{stage.name}.capacity", stage.rules.capacity)


RULES = (
    # Stops a confirmation on units whose results were seen, and a freeze whose later stage could never open.
    AdmissionRule(_units_are_fresh, stops_cheat=True),
    # Stops a pass that is bought by dropping the records with bad results.
    AdmissionRule(_nothing_is_dropped_on_the_outcome, stops_cheat=True),
    # Stops results that predate the freeze from moving a milestone by way of `records_from`.
    AdmissionRule(_milestones_rest_on_new_records, stops_cheat=True),
    # Stops a new source that no check reads from making old results pass for a prediction.
    AdmissionRule(_checks_read_new_records, stops_cheat=True),
    # Stops a formula that leads whatever is drawn back to a few seeds that were tried.
    AdmissionRule(_drawn_levels_have_their_own_seeds, stops_cheat=True),
    # Stops the slip of spending fresh units on a stage that must fail.
    AdmissionRule(_rules_can_pass, stops_cheat=False),
    # Stops the order of the rows from deciding the verdict.
    AdmissionRule(_rows_are_not_paired_by_order, stops_cheat=True),
    # Stops the slip of a freeze that no records could complete.
    AdmissionRule(_rows_fit_the_design, stops_cheat=False),
    # Stops the slip of a freeze whose files then turn out to be unreadable.
    AdmissionRule(_sources_can_be_read, stops_cheat=False),
    # Stops the slip of evidence that no clone on Windows could hold.
    AdmissionRule(names_are_portable, stops_cheat=False),
    # These stop slips that are in plain view in the protocol, so a study that was frozen before them keeps its passes.
    AdmissionRule(_error_rates_are_as_stated, stops_cheat=False),
    AdmissionRule(_no_channel_hides_another, stops_cheat=False),
)
