"""The columns of the table of operations.

Whatever the rest of the tool must know about a function or an operator is a column here, so no code asks for an
operation by name. The defaults are the cautious ones: nothing is assumed of an operation that its row does not say.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from . import phrases, ranges

if TYPE_CHECKING:
    from .calls import Call
    from .context import Compute
    from .nodes import Node

End = Literal["lower", "upper"]


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """One row of the table: a function, an operator, or a kind of name."""

    name: str
    compute: Compute
    """Gives a node's value. The adapters in `samples` take care of axes and absent cells."""
    words: phrases.Phrase = phrases.as_written
    """Says a node in plain words, for the report."""
    range: Callable[[Node], ranges.Range] = ranges.of_kind
    """Gives what a node can come to on any records. It may be too wide, and never too narrow."""

    # How a function is called. An operator has its own syntax, which the compiler reads.
    shape: Callable[[Call], Node] | None = None
    """Checks the kinds and axes of a call, and builds its node."""
    arity: int = 1
    keywords: tuple[str, ...] = ()
    takes_list: bool = False
    """Its argument may be a list, whose items become the levels of a new axis."""
    only_reported: bool = False
    """It may stand only in a rule that decides nothing."""

    # How the result depends on the arguments.
    mixes_cells: bool = False
    """A cell of the result may depend on other levels of an axis that the result keeps."""
    logic: Literal["all", "any", "not"] | None = None
    """How it combines truth values."""
    selects: bool = False
    """It stands for square brackets: its cells are some of those of its first argument."""
    lies_among_values: bool = False
    """The result is between the least and the greatest value of the argument."""
    on_same_scale: bool = False
    """It is a summary in the argument's own measure, so single values can be held against the same threshold."""
    counts_truths: bool = False
    """The result rises with the number of cells that are true."""
    grows_with_sample: bool = False
    """More units give a larger result, so a threshold is right for one number of units only."""
    keeps_zero: bool = False
    """The result is 0 if the argument is."""
    trend: Literal["rises", "falls"] | None = None
    """How a cell of the result moves with the one cell of an argument that it comes from."""
    totals: Literal["sum", "mean"] | None = None
    """It adds up the cells of its argument, or takes their mean."""
    rescales: bool = False
    """It is arithmetic on single cells, so its range is exact where each argument is one number."""

    # What an exclusion may do with the outcome.
    asks_if_known: bool = False
    """It looks at whether its argument is known, and not at the value."""
    keeps_known: bool = False
    """Known arguments give a known result, so whether the result is known tells nothing of their values."""

    # Bounds and tests.
    is_inference: bool = False
    """It is a bound or a test, and leaves its workings for the gate."""
    resamples: bool = False
    """It evaluates its argument again in each bootstrap draw."""
    end: End | None = None
    """The side from which it bounds something."""
    limits: Literal["values", "mean"] | None = None
    """What is sure to lie within that end: each value of the argument, or their mean."""
    controls: Literal["any false claim", "share of false claims"] | None = None
    """What an adjustment of p-values holds to the threshold."""
    bootstraps: Literal["well", "poorly", "never"] = "well"
    """How near a bootstrap of this summary comes to its stated confidence."""

    # How it reads.
    why_unknown: str = ""
    """If it has one, the reason that is given for any unknown rule that it is part of, in place of a list of cells."""
    is_clause: bool = False
    """Its words are a statement, as "x is below 1" is, and not a noun."""
    is_unit_mean: bool = False
    """It is the mean over replicates that the compiler puts in, and is said as an aside."""
    borrows_text: bool = False
    """Its node may have no text of its own in the rule, and then has its argument's."""
