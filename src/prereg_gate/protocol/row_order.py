"""Finds drafts whose rows could not be told apart, paired or completed as the design needs. Admission refuses them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ..errors import Fault
from ..language.nodes import walk
from ..language.pairing import pairings
from .factors import Grid, label
from .sources import Source
from .stage import Protocol, Stage


def pairs_by_row_order(protocol: Protocol) -> Iterator[Fault]:
    """Yields a fault for each source whose `numbered` would make partners of rows that only stand in the same place."""
    for stage in protocol.stages.values():
        for source in stage.maker.sources:
            fault = _by_row_order(stage, source, source.numbered) if source.numbered else None
            if fault:
                yield fault


def _by_row_order(stage: Stage, source: Source, numbered: str) -> Fault | None:
    key = f"stages.{stage.name}.numbered"
    design = stage.design
    # One row that is spread over several arms holds true partners.
    arms = [name for name in design.arms.names if name not in (*design.between, *source.spread_factors)]
    if numbered in design.nested:
        pairing = next(pairings(stage.rules.roots, numbered, arms), None)
        if pairing is None:
            return None
        problem, remedy = unpairable(pairing.text, numbered, design.unit.name)
        return Fault(key, f"{problem}.", remedy)
    if numbered != design.unit.name:
        return None
    for arm in arms:
        # Files of their own may list the same items in the same order, but not people of whom only the number is known.
        may_be_same_items = arm in source.file_factors and not design.unit.is_open and not _is_unpaired(stage, arm)
        if len(design.arms.levels[arm]) > 1 and not may_be_same_items and _treats_as_one_unit(stage, arm):
            return Fault(
                key,
                f"Rows are numbered within each `{arm}`, so this takes the nth {numbered} of each to be the same one, "
                "and the order of the rows would decide the verdict.",
                f'For independent groups, write `between = ["{arm}"]`, plan the units of all groups together, and '
                f"compare them with `versus=`. For true pairs, give `{numbered}` a column, and remove `numbered`.",
            )
    return None


def unpairable(expression: str, nested: str, unit: str) -> tuple[str, str]:
    """Returns the problem and the remedy for a rule that pairs rows which are only numbered."""
    return (
        f"`{expression}` pairs rows by `{nested}`, and no column says which belong together",
        f"Give `{nested}` a column. Or, in a draft, summarise each arm first, as in `mean(x, by=({unit}, arm))`.",
    )


def _treats_as_one_unit(stage: Stage, arm: str) -> bool:
    """Whether the stage pairs, resamples or drops the rows that have one number at all levels of an arm."""
    rules = stage.rules
    resamples = any(node.operation.resamples for node in walk(rules.roots))
    pairs = any(pairings(rules.roots, stage.design.unit.name, [arm]))
    return pairs or resamples or bool(rules.exclude or stage.spec.missing or stage.design.unit.is_open)


def _is_unpaired(stage: Stage, arm: str) -> bool:
    """Whether some rule says that levels of an arm are independent, by comparing them with `versus`."""
    for node in walk(stage.rules.roots):
        has_versus = node.operation.is_inference and len(node.args) == 2
        if has_versus and any(part.pick and part.pick.axis == arm for part in walk(node.args)):
            return True
    return False


def records_without_source(protocol: Protocol) -> Iterator[Fault]:
    """Yields a fault for each stage whose sources could never hold just the records that it needs."""
    for stage in protocol.stages.values():
        lacking = _without_source(stage) if stage.sources else None
        if lacking:
            remedy = "Add a source for it, or plan only the levels that the sources have."
            yield Fault(f"stages.{stage.name}.records", f"By their `set`, no source can hold {lacking}.", remedy)
    counted = [stage for stage in protocol.stages.values() if stage.sources and stage.design.unit.is_open]
    for earlier, stage in combinations(counted, 2):
        if earlier.design.arms == stage.design.arms and _same_rows(earlier) & _same_rows(stage):
            yield Fault(
                f"stages.{stage.name}.records",
                f"`{earlier.name}` reads the same rows, and neither lists its units, so each would take them all.",
                "Give each stage its own path, or tell their rows apart with `where`.",
            )


def _without_source(stage: Stage) -> str | None:
    """Names a combination of levels that `set` keeps out of every source."""
    fixed = {name for source in stage.sources for name in source.fixed}
    grid = Grid(tuple(axis for axis in stage.layout.axes if axis.name in fixed))
    is_covered = np.zeros(grid.shape, dtype=bool)
    for source in stage.sources:
        indices = {name: grid.finders[name](level) for name, level in source.fixed.items() if name in grid.names}
        is_covered[tuple(indices.get(name, slice(None)) for name in grid.names)] = True
    return None if is_covered.all() else label(grid[int(is_covered.argmin())])


def _same_rows(stage: Stage) -> set[object]:
    """Returns what is equal for two sources that take the same rows."""
    sources = [source for source in stage.sources if not source.known]
    return {
        (source.template and source.template.text, source.opening, source.where and source.where.identity)
        for source in sources
    }
