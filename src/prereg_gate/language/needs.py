"""What rules need from the records, and which metrics they look at."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .details import Mask, Subset
from .nodes import Level, Node, walk
from .pairing import Picks

_MOST_ALTERNATIVES = 8  # levels of a subset that are followed one by one


@dataclass
class Need:
    """How the rules use one metric."""

    number: bool = False
    truth: bool = False
    asked_if_known: bool = False
    """It stands under `finite()`."""
    is_text: bool = False
    """It is compared with text, or with another cell."""
    spellings: set[str] = field(default_factory=set)
    """The texts that it is compared with."""
    picks: set[Picks] = field(default_factory=set)
    """Each use, as the levels that it picks. A baseline's records need not hold what only the other arm is asked."""

    def applies(self, levels: Mapping[str, Level]) -> bool:
        """Says whether a record with these levels, as far as they are known, may be asked for the metric."""
        return any(_agrees(levels, picks) for picks in self.picks)


def _agrees(levels: Mapping[str, Level], picks: Picks) -> bool:
    return all(levels.get(name, level) == level for name, level in picks)


def needs_of(roots: Iterable[Node], within_masks: bool = True) -> dict[str, Need]:
    """Returns how the rules use each metric, in the order of first use. It may leave out the uses within masks."""
    needs: dict[str, Need] = {}
    visited: set[tuple[Node, Picks]] = set()

    def visit(node: Node, picks_above: Picks) -> None:
        # A pick says nothing of a part that lacks the axis: there, all its levels were summarised.
        picks = frozenset((name, level) for name, level in picks_above if name in node.names)
        if (node, picks) in visited or (isinstance(node.detail, Mask) and not within_masks):
            return
        visited.add((node, picks))
        if node.metric is not None:
            need = needs.setdefault(node.metric, Need())
            need.number |= node.kind != "cell"
            need.truth |= node.kind == "truth"
            need.picks.add(picks)
        if node.pick:
            picks |= {(node.pick.axis, node.pick.level)}
        if node.operation.mixes_cells:
            picks = frozenset()
        for alternative in _alternatives(node, picks):
            for arg in node.args:
                visit(arg, alternative)
        if within_masks:
            _note_spellings(node, needs)
            _note_use(node, needs)

    for root in roots:
        visit(root, frozenset())
    return needs


def _alternatives(node: Node, picks: Picks) -> list[Picks]:
    """Returns the picks below a node. A subset of a few levels counts as a pick of each."""
    if not isinstance(node.detail, Subset) or len(picks) > 1:
        return [picks]
    axis = node.axis(node.detail.axis)
    if len(axis) > _MOST_ALTERNATIVES or axis.name in dict(picks):
        return [picks]
    return [picks | {(axis.name, level)} for level in axis.levels]


def _note_spellings(node: Node, needs: Mapping[str, Need]) -> None:
    """Notes the quoted texts among a node's arguments for each metric that stands beside them."""
    texts = {arg.constant for arg in node.args if isinstance(arg.constant, str)}
    if not texts:
        return
    for arg in node.args:
        name = arg.unpicked.metric
        if name is not None:
            needs[name].spellings |= texts


def _note_use(node: Node, needs: Mapping[str, Need]) -> None:
    """Notes whether a node asks if the metrics under it are known, or compares them as text."""
    if node.operation.asks_if_known:
        for part in walk(node.args):
            if part.metric is not None:
                needs[part.metric].asked_if_known = True
    elif len(node.args) > 1 and all(arg.kind in ("text", "cell") for arg in node.args):
        for arg in node.args:
            if arg.unpicked.metric is not None:
                needs[arg.unpicked.metric].is_text = True


def outermost_masks(roots: Iterable[Node]) -> list[Node]:
    """Returns the masks of some rules that are not part of another mask."""
    parts = walk(roots, stop=lambda node: isinstance(node.detail, Mask))
    return [part for part in parts if isinstance(part.detail, Mask)]


def measured(roots: Iterable[Node]) -> list[str]:
    """Returns the metrics whose values go into some rules, as against those that only choose cells in a mask."""
    metrics: dict[str, None] = {}
    visited = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if node not in visited:
            visited.add(node)
            stack.extend(node.args[:1] if node.operation.selects else node.args)
            if node.metric is not None:
                metrics[node.metric] = None
    return list(metrics)


def looked_at(root: Node) -> list[str]:
    """Returns the metrics whose values a rule looks at, as against only whether they are known.

    `finite(a - b)` does not look. `finite(log(a))` does, since it is false just where `a` is 0 or less.
    """
    metrics: list[str] = []
    visited: set[tuple[Node, bool]] = set()

    def visit(node: Node, value_is_hidden: bool) -> None:
        if (node, value_is_hidden) in visited:
            return
        visited.add((node, value_is_hidden))
        if node.metric is not None and not value_is_hidden:
            metrics.append(node.metric)
        hides = node.operation.asks_if_known or (value_is_hidden and node.operation.keeps_known)
        for arg in node.args:
            visit(arg, hides)

    visit(root, False)
    return metrics
