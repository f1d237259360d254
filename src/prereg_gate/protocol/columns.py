"""The names of columns: when two stand for the same one, and names that hold factors."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property

from .factors import Grid, composed
from .paths import LevelText

_SPACING = re.compile(r"[\s_]+")


def fold_column_name(name: str) -> str:
    """Returns the name without its letter case, spacing and underscores: " Val_ACC" gives "val acc".

    The readers find a column by this, and admission compares metrics by it. If the two ever differed, a protocol could
    exclude on its own outcome under a second spelling.
    """
    return " ".join(composed(name).replace("_", " ").split()).casefold()


class ColumnPattern(LevelText):
    """The name of a metric's columns or keys, in which `{factor}` is a level: "{arm} score", or "per_seed.{seed}"."""

    def __init__(self, text: str, grid: Grid) -> None:
        super().__init__(composed(text), grid)
        self._stretches: dict[tuple[int, int], ColumnPattern] = {}

    @cached_property
    def parts(self) -> list[str]:
        """The text between the dots."""
        return self.text.split(".")

    def stretch(self, start: int, stop: int) -> ColumnPattern:
        """Returns some neighbouring parts as the pattern of one key, since a key may itself hold dots."""
        if (start, stop) not in self._stretches:
            self._stretches[start, stop] = ColumnPattern(".".join(self.parts[start:stop]), self.grid)
        return self._stretches[start, stop]

    @cached_property
    def in_header(self) -> LevelText:
        """The same pattern as a table's header may spell it: in any letter case, and with any spacing."""
        return _HeaderPattern(self.text, self.grid)

    def spelt(self, levels: Mapping[str, str]) -> str:
        """Returns the name with these levels in it, just as they are written."""
        return self.PLACE.sub(lambda place: levels[place["factor"]], self.text)


class _HeaderPattern(LevelText):
    FLAGS = re.IGNORECASE

    def _literal_regex(self, text: str) -> str:
        return r"[\s_]+".join(map(re.escape, _SPACING.split(text)))
