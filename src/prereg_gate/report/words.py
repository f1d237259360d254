"""Says a compiled rule in plain words.

Each operation's own words are in its row of the table. This decides how they nest: where a derived name stays a name,
and where brackets are needed to keep the meaning exact.
"""

from __future__ import annotations

from collections.abc import Container

from ..language.nodes import Node
from ..language.phrases import joined, name, names

__all__ = ["Words", "joined", "name", "names"]


class Words:
    """Says the rules of one stage. Names are in backticks."""

    def __init__(self, derived: Container[str] = ()) -> None:
        """A name in `derived` is left as it is, and `definition` spells it out."""
        self.derived = derived

    def sentence(self, node: Node) -> str:
        """Says a whole rule."""
        text = self.clause(node) if node.kind == "truth" else self.phrase(node)
        for_each = f", for each {names(node.names)}" if node.axes else ""
        return f"{text[0].upper()}{text[1:]}{for_each}."

    def is_name(self, node: Node) -> bool:
        """Says whether the node is left as a derived name."""
        return node.text in self.derived and not node.operation.borrows_text

    def phrase(self, node: Node) -> str:
        """Says a node that stands alone."""
        return name(node.text) if self.is_name(node) else self.definition(node)

    def definition(self, node: Node) -> str:
        """Says what a node stands for, even if it is a derived name."""
        return node.label or node.operation.words(node, self)

    def clause(self, node: Node) -> str:
        """Says a node where a truth value is needed."""
        if node.operation.is_clause and not self.is_name(node):
            return self.phrase(node)
        return f"{self.phrase(node)} is true"

    def term(self, node: Node) -> str:
        """Says a node where a value is needed inside a longer phrase."""
        if self.is_name(node) or node.label or not node.args:
            return self.phrase(node)
        if node.operation.is_clause:
            return f"(1 if {self.phrase(node)}, else 0)"
        return f"({self.phrase(node)})"
