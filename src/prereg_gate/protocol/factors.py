"""Factors, their levels, and the grid of their combinations."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from ..language.nodes import Axis, Level, RuleError
from .model import Levels, LevelsFile

MAX_RECORDS = 10_000_000
EXACT_IN_FLOAT = 2**53  # below this, a float holds every whole number
NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(NUMBER, re.ASCII)
_TRUTHS = {"true": 1, "false": 0}
_RANGE = re.compile(r"\s*(-?\d{1,20})\s*\.\.\s*(-?\d{1,20})\s*")


def too_many() -> RuleError:
    """Returns the error for a stage with more than MAX_RECORDS."""
    return RuleError("The stage is over the limit of 10 million records.", "Use fewer levels, or split the stage.")


def composed(text: str) -> str:
    """Returns text with each accent as part of its letter. macOS writes it as a character of its own."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def spells_number(text: str) -> bool:
    """Whether text is a number. This says what one is in a level, a path, a cell and an option alike."""
    return _NUMBER.fullmatch(text) is not None


def as_number(text: str) -> int | float | None:
    """Returns the number that `text` spells, as an int where it is whole; or None if it spells none."""
    if len(text) > 400 or not spells_number(text):
        return None
    if text.lstrip("+-").isdigit():
        return int(text)
    number = float(text)
    return int(number) if number.is_integer() else number


def identity(level: Level) -> Level:
    """Returns what makes two levels of a factor the same one: 7, "7" and 7.0 are, but "007" and "1.10" are names."""
    if not isinstance(level, str):
        return level
    number = as_number(level)
    if number is not None and level in (str(number), f"{number}.0"):
        return number
    return level


def has_only_numbers(levels: Sequence[Level]) -> bool:
    """Whether no level is text."""
    return isinstance(levels, range) or not any(isinstance(level, str) for level in levels)


def are_truths(levels: Sequence[Level]) -> bool:
    """Whether the levels are just 1 and 0, or one of them, so that a file may write them as true and false."""
    return len(levels) <= 2 and all(level in (0, 1) for level in levels)


def shared_levels(ours: Sequence[Level], theirs: Sequence[Level]) -> Sequence[Level]:
    """Returns those of our levels that they have too. A range is never gone through, since it may be very long."""
    if isinstance(ours, range) and isinstance(theirs, range):
        return range(max(ours.start, theirs.start), min(ours.stop, theirs.stop))
    if isinstance(ours, range):
        return sorted({int(identity(level)) for level in theirs if _is_in_range(identity(level), ours)})
    if isinstance(theirs, range):
        return [level for level in ours if _is_in_range(identity(level), theirs)]
    their_identities = set(map(identity, theirs))
    return [level for level in ours if identity(level) in their_identities]


def _is_in_range(level: Level, levels: range) -> bool:
    return not isinstance(level, str) and levels.start <= level < levels.stop and level == int(level)


def expand(levels: Levels, read: Callable[[str], str]) -> Sequence[Level]:
    """Returns the levels that a protocol gives as a range, a list or a file. `read` gives a file's text."""
    if isinstance(levels, str):
        return _expand_range(levels)
    if isinstance(levels, LevelsFile):
        lines = map(str.strip, read(levels.file).splitlines())
        levels = [identity(line) for line in lines if line]
    if not levels:
        raise RuleError("There are no levels.", "List at least one.")
    identities: set[Level] = set()
    for level in levels:
        # Stops one unit from counting as two.
        if identity(level) in identities:
            raise RuleError(f"The level {level!r} stands twice.", "List each level once.")
        if not _can_be_level(level):
            raise RuleError(f"{level!r} cannot be a level.", "Use a number, or text with no spaces around it.")
        identities.add(identity(level))
    # True and false are 1 and 0, as they are in rules and in cells.
    return tuple(int(level) if isinstance(level, bool) else level for level in levels)


def range_of(text: str) -> range:
    """Reads a range such as "0..4", which includes both ends."""
    ends = _RANGE.fullmatch(text)
    levels = range(int(ends[1]), int(ends[2]) + 1) if ends else range(0)
    if not levels:
        raise RuleError(f'"{text}" is not a range.', 'Write a rising range such as "0..4", or a list such as ["a"].')
    return levels


def _expand_range(text: str) -> range:
    levels = range_of(text)
    if levels.stop - levels.start > MAX_RECORDS:
        raise too_many()
    return levels


def _can_be_level(level: Level) -> bool:
    """Whether a cell could spell the level. Cells are stripped, and a number must fit a float."""
    if isinstance(level, str):
        return level != "" and level == level.strip()
    return abs(level) <= 1e300


class Finder:
    """Finds the level that a cell or a part of a path spells."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels = levels

    @cached_property
    def _by_identity(self) -> dict[Level, int]:
        return {identity(level): index for index, level in enumerate(self.levels)}

    @cached_property
    def _by_folded_text(self) -> dict[str, int]:
        """The index of each text without its letter case, or -1 where two levels differ only in that."""
        indices: dict[str, int] = {}
        for index, level in enumerate(self.levels):
            if isinstance(level, str):
                folded = composed(level).casefold()
                indices[folded] = -1 if folded in indices else index
        return indices

    def __call__(self, cell: object) -> int:
        """Returns the level's index, or -1. Text is tried as it stands, then in any letter case, then as a number."""
        if isinstance(cell, bool):
            cell = str(cell)
        if isinstance(cell, str):
            text = cell.strip()
            if not isinstance(self.levels, range):
                index = self._by_identity.get(text, self._by_folded_text.get(composed(text).casefold(), -1))
                if index >= 0:
                    return index
            is_truth = text.casefold() in _TRUTHS and are_truths(self.levels)
            cell = _TRUTHS[text.casefold()] if is_truth else as_number(text)
        if not isinstance(cell, int | float):
            return -1
        if isinstance(self.levels, range):
            return int(cell) - self.levels.start if _is_in_range(cell, self.levels) else -1
        return self._by_identity.get(cell, -1)


@dataclass(frozen=True)
class Grid:
    """All combinations of some factors, with the last factor running fastest."""

    axes: tuple[Axis, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each factor."""
        return tuple(axis.name for axis in self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each factor."""
        return tuple(len(axis) for axis in self.axes)

    @cached_property
    def size(self) -> int:
        """The number of combinations. With no factors there is one."""
        return math.prod(self.shape)

    @cached_property
    def levels(self) -> dict[str, Sequence[Level]]:
        """The levels of each factor, by its name."""
        return {axis.name: axis.levels for axis in self.axes}

    @cached_property
    def finders(self) -> dict[str, Finder]:
        """A Finder for each factor, by its name. That of an open factor finds nothing."""
        return {axis.name: Finder(self.listed.get(axis.name, ())) for axis in self.axes}

    @cached_property
    def listed(self) -> dict[str, Sequence[Level]]:
        """The levels of each factor that is not open."""
        return {axis.name: axis.levels for axis in self.axes if not axis.is_open}

    def __iter__(self) -> Iterator[dict[str, Level]]:
        return (dict(zip(self.names, levels, strict=True)) for levels in product(*self.levels.values()))

    def position_of(self, levels: Mapping[str, Level]) -> int:
        """Returns the place of a combination that the grid has."""
        position = 0
        for axis in self.axes:
            position = position * len(axis) + self.finders[axis.name](levels[axis.name])
        return position

    def __getitem__(self, position: int) -> dict[str, Level]:
        levels = []
        for axis in reversed(self.axes):
            position, index = divmod(position, len(axis))
            levels.append((axis.name, axis.levels[index]))
        return dict(reversed(levels))


def label(levels: Mapping[str, Level]) -> str:
    """Names a combination of levels, as in "arm=new seed=3"."""
    return " ".join(f"{name}={level}" for name, level in levels.items())
