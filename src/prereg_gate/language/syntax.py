"""Parses a rule's text to a syntax tree, within the limits. Nothing is ever executed."""

from __future__ import annotations

import ast
import re
import warnings
from itertools import accumulate

from .nodes import RuleError

MAX_LENGTH = 10_000
MAX_DEPTH = 50
_STRINGS = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


def too_long() -> RuleError:
    """Returns the error for a rule over `MAX_LENGTH`."""
    return RuleError(
        f"The rule is over the limit of {MAX_LENGTH:,} characters (derived names expanded).",
        "Split it into several checks.",
    )


def too_deep() -> RuleError:
    """Returns the error for a rule over `MAX_DEPTH`."""
    return RuleError(
        f"The rule is nested over the limit of {MAX_DEPTH} deep (derived names expanded).",
        "Split it into several checks.",
    )


def _bracket_depth(text: str) -> int:
    steps = [1 if bracket in "([{" else -1 for bracket in re.findall(r"[][(){}]", text)]
    return max(accumulate(steps), default=0)


class Source:
    """A parsed rule, and the text of each part of it."""

    def __init__(self, rule: str) -> None:
        if len(rule) > MAX_LENGTH:
            raise too_long()
        one_line = re.sub(r"[\r\n\t]", " ", rule)
        self.text = one_line.lstrip()
        self._indent = len(one_line) - len(self.text)
        self._bytes = self.text.encode()  # the parser counts columns in bytes
        unquoted = _STRINGS.sub(lambda match: " " * len(match[0]), one_line)
        # Stops a rule that reads as stricter than it is: on one line, a comment swallows all that follows.
        if "#" in unquoted:
            raise RuleError(
                "A comment would hide the rest of the rule.",
                "Put the comment outside the quotes.",
                (unquoted.index("#"), len(rule)),
            )
        if _bracket_depth(unquoted) > MAX_DEPTH:
            raise too_deep()
        self.tree = self._parse()

    def _parse(self) -> ast.expr:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text, mode="eval").body
        except (RecursionError, MemoryError):
            raise too_deep() from None
        except (SyntaxError, ValueError) as error:
            column = getattr(error, "offset", None) or len(self.text) + 1
            start = self._indent + column - 1
            raise RuleError(
                f"This is not a complete expression ({getattr(error, 'msg', error)}).",
                'Rules look like `lower(gain) >= 0.05`. Compare with `==`, and write odd names as `field("val acc")`.',
                (start, start + 1),
            ) from None

    def of(self, tree: ast.expr) -> str:
        """Returns the text of a part."""
        return self._bytes[tree.col_offset : tree.end_col_offset].decode()

    def span(self, tree: ast.expr) -> tuple[int, int]:
        """Returns where a part starts and ends in the rule as it was written."""
        start = self._indent + len(self._bytes[: tree.col_offset].decode())
        return start, start + len(self.of(tree))

    def dotted(self, tree: ast.expr) -> str | None:
        """Returns `a.b.c` as it was typed (Python would normalise `µ`), or None for anything else."""
        root = tree
        while isinstance(root, ast.Attribute):
            root = root.value
        return re.sub(r"[ ()]", "", self.of(tree)) if isinstance(root, ast.Name) else None
