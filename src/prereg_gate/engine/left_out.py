"""Counts what the engine left out: whole units, the cells of each mask, and cells that have no partner."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from ..language import masks
from ..language.details import Mask
from ..language.nodes import Level, Node, walk
from ..language.pairing import paired_sides, picks_along
from ..language.values import arrange, jointly_present, member_of
from ..protocol.layout import Layout
from ..protocol.rules import Rule
from ..stats.ties import Truths
from .batch import StageBatch
from .member import Member
from .result import LeftOut, RowCounts

EXCLUDED = "of excluded units"
INCOMPLETE = "of units that lack records"
_REASONS = {"mask": "by a mask", "no partner": "without a partner"}


def cells_left_out(rules: Sequence[Rule], member_for: Callable[[Rule], Member]) -> list[LeftOut]:
    """Returns what each mask of some rules left out, and each pairing that left out any cell."""
    counts: dict[Hashable, LeftOut] = {}
    for rule in rules:
        member = member_for(rule)
        if not member.context.replicates:
            break
        if member.context.presence is None and not rule.node.has_mask:
            continue  # no cell is absent
        for node in rule.node.parts:
            count = _left_out_by(node, member) if node.args else None
            if count:
                counts.setdefault(node.identity, count)
    return list(counts.values())


def _left_out_by(node: Node, member: Member) -> LeftOut | None:
    context = member.context
    if isinstance(node.detail, Mask):
        source = member.value(node.args[0])
        cells = source.data.size if source.present is None else int(source.present.sum())
        left_out = int(member_of(masks.left_out(node, context), member.index).sum())
        return LeftOut(expression=node.text, reason="mask", cells=cells, left_out=left_out)
    for replicate in context.replicates:
        nodes = paired_sides(node, replicate)
        names = list(dict.fromkeys(name for side in nodes for name in side.names))
        sides = [context.lined_up(side, names) for side in nodes]
        paired = jointly_present(sides)
        if paired is None:
            continue
        present = [side.mask for side in sides]
        # A cell that stands beside several arms is left out only if it has a partner in none.
        alone = [own & ~_any_within(paired & own, own.shape) for own in present]
        cells, left_out = (sum(int(member_of(side, member.index).sum()) for side in both) for both in (present, alone))
        return LeftOut(expression=node.text, reason="no partner", cells=cells, left_out=left_out) if left_out else None
    return None


def _any_within(cells: Truths, shape: tuple[int, ...]) -> Truths:
    """Returns whether any cell is true along the axes that have size 1 in `shape`, but for the batch."""
    return np.asarray(cells.any(tuple(place for place in range(1, len(shape)) if shape[place] == 1), keepdims=True))


def rows_judged(batch: StageBatch, member: Member, by_checks: Sequence[LeftOut], at: Mapping[str, Level]) -> RowCounts:
    """Counts the records. One that a mask leaves out of one check is still judged if another part takes it.

    `by_checks` is what the checks' masks and pairings left out, for the candidate whose levels are `at`.
    """
    layout = batch.stage.layout
    rows = RowCounts.all_judged(layout.count)
    if batch.dropped is None and batch.lacking is None and not by_checks:
        return rows
    excluded = 0
    if batch.dropped is not None:
        excluded = int((layout.mask & arrange(batch.dropped[:1], [layout.unit], layout.names)[0]).sum())
    counts = {EXCLUDED: excluded, INCOMPLETE: layout.count - excluded - int(batch.judged_cells().sum())}
    reasons = dict.fromkeys(_REASONS[count.reason] for count in by_checks if count.left_out)
    if reasons:
        counts[" or ".join(reasons)] = int((_never_taken(batch, member, at) & batch.judged_cells()).sum())
    for reason, count in counts.items():
        if count:
            rows = rows.leaving_out(reason, count)
    return rows


def _never_taken(batch: StageBatch, member: Member, at: Mapping[str, Level]) -> Truths:
    """Returns the records that some summary of the checks reaches, and none takes."""
    layout = batch.stage.layout
    reached = np.zeros(layout.shape, dtype=bool)
    taken = np.zeros(layout.shape, dtype=bool)
    for node, replicate in _summarised(batch.stage.rules.outcome, member):
        value = member.value(node)
        picks = [*picks_along(node, replicate), *at.items()]
        places = [_indices(layout, name, node, picks) for name in layout.names]
        is_whole = tuple(map(len, places)) == layout.shape and all(one == sorted(one) for one in places)
        cells = ... if is_whole else np.ix_(*places)
        present = value.mask
        reached[cells] = True
        taken[cells] |= arrange(present[None], node.names, layout.names)[0]
    return reached & ~taken


def _summarised(roots: Sequence[Node], member: Member) -> Iterator[tuple[Node, str]]:
    """Yields the outermost parts of some rules that have several cells for each unit, each with one replicate."""
    context = member.context

    def replicate_of(node: Node) -> str | None:
        is_of_records = node.has_metric and node.place_of(context.unit) and set(node.names) <= set(member.layout.names)
        return next(filter(node.place_of, context.replicates), None) if is_of_records else None

    for node in walk(roots, stop=lambda part: replicate_of(part) is not None):
        replicate = replicate_of(node)
        if replicate:
            yield node, replicate


def _indices(layout: Layout, name: str, node: Node, picks: Sequence[tuple[str, Level]]) -> list[int]:
    """Returns the places along one axis of the layout that a node's cells come from."""
    levels: Sequence[Level] = [level for axis, level in picks if axis == name]
    if name in node.names:
        levels = () if node.axis(name).is_open else node.axis(name).levels
    return [layout.finders[name](level) for level in levels] or list(range(len(layout.levels[name])))
