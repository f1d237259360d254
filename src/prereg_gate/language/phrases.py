"""The plain words for each kind of operation. Names are in backticks, and brackets keep the meaning exact."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from .details import Arithmetic, Bound, Constant, Correlation, Metric, Quantile, Significance, Subset
from .nodes import Node, listed_replicates

_SIDES = {"greater": "lies above", "less": "lies below", "two": "differs from"}
_MOST_LEVELS = 20


class Speaker(Protocol):
    """Says the arguments of a node. The report provides it, and decides which derived names to spell out."""

    def is_name(self, node: Node) -> bool:
        """Says whether the node is left as a derived name."""

    def phrase(self, node: Node) -> str:
        """Says a node that stands alone."""

    def clause(self, node: Node) -> str:
        """Says a node where a truth value is needed."""

    def term(self, node: Node) -> str:
        """Says a node where a value is needed inside a longer phrase."""


Phrase = Callable[[Node, Speaker], str]


def name(text: object) -> str:
    """Puts a name in backticks."""
    return "`" + str(text).replace("`", "'") + "`"


def joined(parts: Iterable[str], word: str = "and") -> str:
    """Returns "a, b and c"."""
    *first, last = parts
    return f"{', '.join(first)} {word} {last}" if first else last


def names(texts: Iterable[str]) -> str:
    """Returns a list of names, each in backticks."""
    return joined(map(name, texts))


def _literal(value: object) -> str:
    return f'"{value}"'.replace("`", "'") if isinstance(value, str) else str(value).lower()


def _dropped(node: Node) -> list[str]:
    return [axis.name for axis in node.dropped_axes]


def as_written(node: Node, _speaker: Speaker) -> str:
    """Says a node by its own text."""
    return name(node.text)


def of_terms(template: str) -> Phrase:
    """Returns a phrase that fills each `{}` of the template with an argument."""
    return lambda node, speaker: template.format(*map(speaker.term, node.args))


def constant(node: Node, _speaker: Speaker) -> str:
    """Says a literal, or a parameter with its value."""
    value = node.detail_as(Constant).value
    is_parameter = node.text[0].isalpha() and node.text.lower() not in ("true", "false")
    if is_parameter:
        return f"{name(node.text)} ({_literal(value)})"
    return _literal(value) if isinstance(value, str | bool) else node.text


def metric(node: Node, _speaker: Speaker) -> str:
    """Says a metric by its key, without `field`."""
    return name(node.detail_as(Metric).name)


def pick(node: Node, speaker: Speaker) -> str:
    """Says a run of picks at once."""
    levels: list[str] = []
    while node.pick:
        levels.insert(0, f"{name(node.pick.axis)} {_literal(node.pick.level)}")
        node = node.args[0]
    return f"{speaker.term(node)} at {joined(levels)}"


def subset(node: Node, speaker: Speaker) -> str:
    """Says some levels of an axis."""
    axis = node.axis(node.detail_as(Subset).axis)
    levels = [_literal(level) for level in axis.levels[:_MOST_LEVELS]]
    if len(axis) > _MOST_LEVELS:
        levels.append(f"{len(axis) - _MOST_LEVELS:,} more")
    return f"{speaker.term(node.args[0])} at only {name(axis.name)} {joined(levels)}"


def masked(node: Node, speaker: Speaker) -> str:
    """Says a mask."""
    conditions = " and ".join(_part(condition, speaker) for condition in node.args[1:])
    return f"{speaker.term(node.args[0])} in only those records in which {conditions}"


def of_argument(node: Node, speaker: Speaker) -> str:
    """Says a node that has no words of its own."""
    return speaker.phrase(node.args[0])


def items(node: Node, speaker: Speaker) -> str:
    """Says a list."""
    return f"each of {joined(map(speaker.term, node.args))}"


def arithmetic(node: Node, speaker: Speaker) -> str:
    """Says a chain of terms, with brackets wherever the order of the steps matters."""
    signs = node.detail_as(Arithmetic).signs
    text = speaker.term(node.args[0])
    for at, sign in enumerate(signs):
        if at > 0 and not (sign.additive and signs[at - 1].additive):
            text = f"({text})"
        text = f"{text} {sign.words} {speaker.term(node.args[at + 1])}"
    return text


def _side(node: Node, speaker: Speaker) -> str:
    return speaker.term(node) if node.operation.is_clause else speaker.phrase(node)


def comparison(node: Node, speaker: Speaker) -> str:
    """Says a chain of comparisons. One of three sides is said of its middle."""
    relations = node.relations
    sides = [_side(arg, speaker) for arg in node.args]
    if len(relations) == 2:
        return f"{sides[1]} is {relations[0].flipped.words} {sides[0]} and {relations[1].words} {sides[2]}"
    return joined(f"{sides[at]} is {relation.words} {sides[at + 1]}" for at, relation in enumerate(relations))


def membership(node: Node, speaker: Speaker) -> str:
    """Says `x in [...]`."""
    return f"{_side(node.args[0], speaker)} is {joined(map(speaker.term, node.args[1:]), 'or')}"


def _part(node: Node, speaker: Speaker) -> str:
    is_compound = node.operation.logic is not None and not speaker.is_name(node)
    return f"({speaker.clause(node)})" if is_compound else speaker.clause(node)


def connective(word: str) -> Phrase:
    """Returns the phrase for `and` or `or`."""
    return lambda node, speaker: f" {word} ".join(_part(arg, speaker) for arg in node.args)


def negation(node: Node, speaker: Speaker) -> str:
    """Says `not`."""
    return f"it is not the case that {_part(node.args[0], speaker)}"


def quantifier(how_many: str) -> Phrase:
    """Returns the phrase for `every` or `any`."""

    def say(node: Node, speaker: Speaker) -> str:
        axes = _dropped(node)
        clause = speaker.clause(node.args[0])
        return f"for {how_many} {names(axes)}, {clause}" if axes else clause

    return say


def count(node: Node, speaker: Speaker) -> str:
    """Says what is counted."""
    axes = _dropped(node)
    things = "cases"
    if axes:
        things = f"{'combinations' if len(axes) > 1 else 'levels'} of {names(axes)}"
    return f"the number of {things} for which ({speaker.clause(node.args[0])})"


def count_excluded(node: Node, speaker: Speaker) -> str:
    """Says which excluded units are counted."""
    if node.args[0].constant is True:
        return "the number of excluded units"
    return f"the number of excluded units with a record for which ({speaker.clause(node.args[0])})"


def _sample(node: Node, axes: Sequence[str], speaker: Speaker) -> str:
    """Says what a summary is taken over, with the mean over replicates that the compiler may have put in."""
    across = f" across {names(axes)}" if axes else ""
    if node.operation.is_unit_mean:
        return f"{speaker.term(node.args[0])}{across} (averaged over {names(_dropped(node))} first)"
    return f"{speaker.term(node)}{across}"


def summary(noun: str) -> Phrase:
    """Returns the phrase for a summary, such as "the median of `x` across `seed`"."""
    return lambda node, speaker: f"the {noun} of " + joined(_sample(arg, _dropped(node), speaker) for arg in node.args)


def quantile(node: Node, speaker: Speaker) -> str:
    """Says a quantile."""
    return summary(f"{node.detail_as(Quantile).share:g} quantile")(node, speaker)


def correlation(node: Node, speaker: Speaker) -> str:
    """Says a correlation."""
    return summary(f"{node.detail_as(Correlation).method.title()} correlation")(node, speaker)


def _pooled(sample: Node, inference: Node) -> list[str]:
    """Returns the axes of one sample that a bound or a test is taken over."""
    return [axis for axis in sample.names if axis not in inference.names]


def _asides(node: Node, proviso: str = "") -> str:
    """Says where the records may choose another method, and how far the claim of a bound or a test reaches."""
    asides = [proviso] if proviso else []
    replicates = listed_replicates(node)
    if replicates:
        asides.append(f"a claim about the listed levels of {names(replicates)} only")
    return f" ({'; '.join(asides)})" if asides else ""


def _bound(node: Node) -> str:
    detail = node.detail_as(Bound)
    percent = f"{100 * detail.confidence:g}%"
    if detail.sides == 2:
        return f"the {node.operation.end} end of the two-sided {percent} {detail.method.title} interval"
    return f"the one-sided {percent} {node.operation.end} {detail.method.title} bound"


def mean_bound(node: Node, speaker: Speaker) -> str:
    """Says a bound on a mean, or on a difference of two."""
    means = [f"the mean of {_sample(arg, _pooled(arg, node), speaker)}" for arg in node.args]
    return f"{_bound(node)} on {' minus '.join(means)}{_asides(node, node.detail_as(Bound).method.proviso)}"


def rate_bound(node: Node, speaker: Speaker) -> str:
    """Says a bound on a rate."""
    clause = speaker.clause(node.args[0])
    return f"{_bound(node)} on the share of levels of {names(_dropped(node))} for which ({clause}){_asides(node)}"


def bootstrap_bound(node: Node, speaker: Speaker) -> str:
    """Says a bound on any summary."""
    return f"{_bound(node)} on {speaker.term(node.args[0])}{_asides(node)}"


def p_value(node: Node, speaker: Speaker) -> str:
    """Says a test and its hypothesis."""
    detail = node.detail_as(Significance)
    sample, other, *_ = [*(_sample(arg, _pooled(arg, node), speaker) for arg in node.args), "0"]
    sided = "two-sided" if detail.side == "two" else "one-sided"
    claim = f"{sample} {_SIDES[detail.side]} {other}"
    return f"the p-value of the {sided} {detail.test.title} test (that {claim}){_asides(node)}"
