"""Collects a protocol's faults, so that all are reported at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import Fault
from ..language.nodes import RuleError


class Faults:
    """The faults of one protocol so far. Those that are added here get `prefix` before their key."""

    def __init__(self, faults: list[Fault], prefix: str = "") -> None:
        self._faults = faults
        self.prefix = prefix

    def __iter__(self) -> Iterator[Fault]:
        return iter(self._faults)

    def __len__(self) -> int:
        return len(self._faults)

    def under(self, key: str) -> Faults:
        """Returns a view that adds to the same faults, for the keys inside the table `key`."""
        return Faults(self._faults, f"{self.prefix}{key}.")

    def add(self, key: str, message: str, remedy: str) -> None:
        """Adds a fault. The key "" stands for the table itself."""
        self._faults.append(Fault((self.prefix + key).rstrip("."), message, remedy))

    @contextmanager
    def at(self, key: str, rule: str = "") -> Iterator[None]:
        """Turns a RuleError in the block into a fault, and carries on after the block."""
        try:
            yield
        except RuleError as error:
            span = error.span or (0, len(rule))
            self._faults.append(Fault(self.prefix + key, error.message, error.remedy, rule, span))
