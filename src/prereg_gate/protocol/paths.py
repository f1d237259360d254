"""Paths in a protocol: patterns of bound files, templates of records, and the words of a command."""

from __future__ import annotations

import posixpath
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile

from ..errors import suggestion
from ..language.nodes import Level, RuleError
from .factors import NUMBER, Grid, are_truths, composed

_ABSOLUTE = re.compile(r"/|~|[A-Za-z]:")
_GLOB_CHARACTER = re.compile(r"[*?[]")
_FACTOR_PLACE = re.compile(r"\{(?P<factor>\w+)(?::(?P<format>[^{}]*))?\}")
_TEMPLATE_PLACE = re.compile(rf"{_FACTOR_PLACE.pattern}|\*")
_COMMAND_PLACE = re.compile(r"\{\{(?P<escaped>\w+)\}\}|(?<!\$)\{(?P<name>[^\W\d]\w*)\}")
MAX_WILDCARDS = 2  # in one name, since each multiplies the time that a match can take
_SPELLED_OUT_UP_TO = 2_000  # levels of one factor, in a template's regular expression


def clean(path: str) -> str:
    """Returns the path in its one normal form, relative to the study."""
    normal = posixpath.normpath(path.replace("\\", "/"))
    # Stops a stranger's protocol from having an audit read the auditor's own files, or git's.
    if _ABSOLUTE.match(normal) or "\0" in normal or ".git" in normal.casefold().split("/"):
        message = f"`{path}` is a path that leaves the repository's files."
        raise RuleError(message, "Write it relative to the study's folder.")
    return normal


def _fixed_start(parts: Sequence[str], variable: re.Pattern[str]) -> list[str]:
    """Returns the parts of a path before the first that can vary."""
    return list(takewhile(lambda part: not variable.search(part), parts))


@dataclass(frozen=True)
class Pattern:
    """A file, a folder with all that is in it, or a glob in which `**` stands for any depth."""

    text: str

    @cached_property
    def parts(self) -> list[str]:
        """The names between the slashes. The study's own folder has none."""
        return [] if self.text == "." else self.text.split("/")

    @cached_property
    def base(self) -> str:
        """The start of the path, up to the first part with a wildcard."""
        return "/".join(_fixed_start(self.parts, _GLOB_CHARACTER))

    def matches(self, path: str) -> bool:
        """Whether the pattern covers a file."""
        if path == self.text or path.startswith(f"{self.text}/"):
            return True
        names = path.split("/")
        depths = {0}  # how many of the path's names the parts so far can have used up
        for part in self.parts:
            if part == "**":
                depths = set(range(min(depths), len(names) + 1))
            else:
                depths = {depth + 1 for depth in depths if depth < len(names) and fnmatchcase(names[depth], part)}
            if not depths:
                return False
        # With names left over, the pattern matched a folder. That covers its files, unless its last part has a `*`.
        ends_in_wildcard = bool(self.parts) and "*" in self.parts[-1]
        return len(names) in depths or not ends_in_wildcard


class LevelText:
    """Text in which `{factor}` is a level."""

    PLACE = _FACTOR_PLACE
    FLAGS = re.NOFLAG
    ANY_LEVEL = ".+"
    """What a level that the stage does not declare may be."""
    OTHERWISE = "Name one of `factors`."
    """The remedy for a name that is no factor."""

    def __init__(self, text: str, grid: Grid) -> None:
        self.text = text
        self.grid = grid
        self._mentions = [place["factor"] for place in self.PLACE.finditer(text) if place["factor"]]
        self.factors = tuple(dict.fromkeys(self._mentions))
        for name in self.factors:
            if name not in grid.names:
                raise RuleError(f"`{{{name}}}` is not a factor.", suggestion(name, grid.names) + self.OTHERWISE)

    def _text_levels(self, factor: str) -> list[str]:
        levels = self.grid.levels[factor]
        return [] if isinstance(levels, range) else [level for level in levels if isinstance(level, str)]

    def _literal_regex(self, text: str) -> str:
        """Returns what matches text that stands as it is, with its accents in either of Unicode's forms."""
        forms = dict.fromkeys([text, composed(text), unicodedata.normalize("NFD", text)])
        return f"(?:{'|'.join(map(re.escape, forms))})"

    def _level_regex(self, factor: str, undeclared: str) -> str:
        """Returns what a factor matches: a number if it has no text levels, or else one of those or `undeclared`."""
        if factor not in self.grid.listed:
            return f"{self.ANY_LEVEL}?"  # as short as can be, so that `{person}_*` ends at the first `_`
        levels = self._text_levels(factor)
        if not levels:
            return f"{NUMBER}|(?i:true|false)" if are_truths(self.grid.levels[factor]) else NUMBER
        if len(levels) > _SPELLED_OUT_UP_TO:
            levels = [level for level in levels if "/" in level]
        return "|".join([*map(re.escape, levels), undeclared])

    def _regex(self, undeclared: str) -> re.Pattern[str]:
        pieces = []
        captured = set()
        end = 0
        for place in self.PLACE.finditer(self.text):
            pieces.append(self._literal_regex(self.text[end : place.start()]))
            end = place.end()
            factor = place["factor"]
            if factor is None:
                pieces.append("[^/]*")
            elif factor in captured:
                pieces.append(f"(?P={factor})")
            else:
                pieces.append(f"(?P<{factor}>{self._level_regex(factor, undeclared)})")
                captured.add(factor)
        pieces.append(self._literal_regex(self.text[end:]))
        return re.compile("".join(pieces), self.FLAGS)

    @cached_property
    def _with_declared_levels(self) -> re.Pattern[str]:
        return self._regex(undeclared=NUMBER)

    @cached_property
    def _with_any_levels(self) -> re.Pattern[str]:
        return self._regex(undeclared=self.ANY_LEVEL)

    def match(self, text: str) -> dict[str, str] | None:
        """Returns the levels that `text` spells, or None if it does not match.

        Declared levels are tried first, so that `{arm}_{seed}` splits `B_wide_3` rightly.
        """
        match = self._with_declared_levels.fullmatch(text) or self._with_any_levels.fullmatch(text)
        return match.groupdict() if match else None

    def match_declared(self, text: str) -> dict[str, str] | None:
        """Does the same, but takes only numbers and the stage's own levels."""
        match = self._with_declared_levels.fullmatch(text)
        return match.groupdict() if match else None


class Template(LevelText):
    """A path in which `{factor}` is a level, and `*` is any text within one name."""

    PLACE = _TEMPLATE_PLACE
    ANY_LEVEL = "[^/]+"
    OTHERWISE = "Or match it with `*`."

    def __init__(self, text: str, grid: Grid) -> None:
        super().__init__(clean(text), grid)
        parts = self.text.split("/")
        if "**" in self.text or any(part.count("*") > MAX_WILDCARDS for part in parts):
            raise RuleError("`*` matches within one name, at most twice.", "Write one `*` for each folder level.")
        fixed_parts = _fixed_start(parts, _TEMPLATE_PLACE)
        self.base = "/".join(fixed_parts)
        """The start of the path, up to the first part that can vary."""
        self.depth = len(parts) - len(fixed_parts) + sum(map(self._most_slashes, self._mentions))
        """How many names below `base` a match can be."""

    def _most_slashes(self, factor: str) -> int:
        """Returns how many folders one level can add to a path, as the model "org/name" adds one."""
        return max((level.count("/") for level in self._text_levels(factor)), default=0)

    def match_ending(self, names: Sequence[str]) -> dict[str, str] | None:
        """Does the same for a file in some other folder, of whose path only the last names count."""
        folder = self.base if self.depth else posixpath.dirname(self.base)
        return self.match(posixpath.join(folder, *names[-max(self.depth, 1) :]))

    def filled(self, levels: Mapping[str, Level]) -> str:
        """Returns the path with these levels in it, and `*` for any other factor."""

        def fill(place: re.Match[str]) -> str:
            if place["factor"] not in levels:
                return "*"
            level = levels[place["factor"]]
            try:
                return format(level, place["format"] or "")
            except ValueError:
                return str(level)

        return _TEMPLATE_PLACE.sub(fill, self.text)


def places_in(word: str) -> list[str]:
    """Returns each name that stands as `{name}` in a word of a command. A shell's `${name}` is not one."""
    return [place["name"] for place in _COMMAND_PLACE.finditer(word) if place["name"]]


def command(words: Sequence[str], values: Mapping[str, Level]) -> list[str]:
    """Returns a command in which `{name}` has become its value, and `{{name}}` has become `{name}`."""

    def fill(place: re.Match[str]) -> str:
        if place["name"]:
            return str(values[place["name"]])
        return "{" + place["escaped"] + "}"

    return [_COMMAND_PLACE.sub(fill, word) for word in words]
