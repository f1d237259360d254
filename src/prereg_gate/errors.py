"""Every error has a code, a remedy and an exit code.

The code is for the user's scripts. Within this package, errors are told apart by their class alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

_SHOWN_OF_RULE = 110  # characters
_SHOWN_BEFORE_FAULT = 50


class GateError(Exception):
    """The root of all errors: what went wrong, and the way forward."""

    exit_code = 70

    def __init__(self, code: str, message: str, remedy: str, **details: Any) -> None:
        super().__init__(code, message, remedy)
        self.code = code
        self.message = message
        self.remedy = remedy
        self.details = details

    def __str__(self) -> str:
        return f"{self.message}\n{self.remedy}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the error whatever arguments its class takes, so that it can leave a user's worker process."""
        return Exception.__new__, (type(self), *self.args), self.__dict__

    def as_json(self) -> dict[str, Any]:
        """Returns the error as `--json` prints it."""
        return {"code": self.code, "message": self.message, "remedy": self.remedy, **self.details}


class InvalidError(GateError):
    """Bad usage, or a protocol or record that cannot be read."""

    exit_code = 2


class ViolationError(GateError):
    """Something bound was changed, or the request would break the record."""

    exit_code = 3


class NotNowError(GateError):
    """The request is sound, but something else has to happen first."""

    exit_code = 4


class StoppedError(GateError):
    """The user interrupted the command."""

    exit_code = 130


class UnknownNameError(InvalidError):
    """No protocol or stage has the name that was given."""


class UnreadableRecordError(InvalidError):
    """A file, row or cell cannot be read. The message may quote the user's data, so it never goes into evidence."""

    def __init__(self, place: str, problem: str, remedy: str) -> None:
        super().__init__("invalid-record", f"{place}: {problem}.", remedy)


class SurplusRecordError(ViolationError):
    """There is a record beyond those that the protocol plans."""

    code = "surplus-record"

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(type(self).code, message, remedy)


class DuplicateRecordError(SurplusRecordError):
    """There are two records where the protocol plans one."""

    code = "duplicate-record"


class MissingRecordsError(NotNowError):
    """A stage's records are not complete."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__("records-missing", message, remedy)


class RunFailedError(NotNowError):
    """The study's own code failed. The message may quote what it printed, so it never goes into evidence."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__("run-failed", message, remedy)


class MissingExtraError(NotNowError):
    """An optional library is needed, and is not installed."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__("missing-extra", message, remedy)


class NewerFormatError(NotNowError):
    """A file has a format, or names a revision of the language, that only a later release knows."""

    def __init__(self, message: str) -> None:
        super().__init__("newer-format", message, "Upgrade `gate`.")


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a protocol. `span` is the place inside `rule`."""

    key: str
    message: str
    remedy: str
    rule: str = ""
    span: tuple[int, int] = (0, 0)

    def __str__(self) -> str:
        heading = f"{self.key}: {self.message}" if self.key else self.message
        excerpt = self._underlined_rule() if self.rule else []
        return "\n    ".join([heading, *excerpt, self.remedy])

    def _underlined_rule(self) -> list[str]:
        """Returns two lines: the part of the rule around the fault, and carets under the fault."""
        start, end = self.span
        left = max(0, start - _SHOWN_BEFORE_FAULT)
        right = left + _SHOWN_OF_RULE
        excerpt = self.rule[left:right].replace("\n", " ").replace("\t", " ")
        carets = "^" * max(1, min(end, right) - start)
        return [excerpt, " " * (start - left) + carets]

    def as_json(self) -> dict[str, Any]:
        """Returns the fault as `--json` prints it."""
        place = {"rule": self.rule[:1000], "column": self.span[0] + 1} if self.rule else {}
        return {"key": self.key, "message": self.message, "remedy": self.remedy, **place}


class ProtocolError(InvalidError):
    """Every fault of a protocol. `partial` is what could be built all the same, in which more faults can be sought."""

    def __init__(self, name: str, faults: Sequence[Fault], partial: Any = None) -> None:
        self.name = name
        self.faults = list(dict.fromkeys(faults))
        self.partial = partial
        listing = "\n".join(f"  {fault}" for fault in self.faults)
        super().__init__(
            "invalid-protocol",
            f"{name} has {counted(len(self.faults), 'fault')}:\n{listing}",
            "Correct the protocol, then run `gate validate`.",
            faults=[fault.as_json() for fault in self.faults],
        )


def counted(number: int, noun: str) -> str:
    """Returns a number with its noun, as in "1 unit" or "1,200 units"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """Lists the first few items, and says how many more there are. One more is shown rather than counted."""
    remaining = iter(items)
    shown = [str(item) for item in islice(remaining, most + 1)]
    beyond = sum(1 for _ in remaining)
    if beyond:
        return f"{', '.join(shown[:most])} and {beyond + 1:,} more"
    return ", ".join(shown)


def nearest_word(word: str, known: Iterable[str]) -> str | None:
    """Returns the known word of which `word` is most likely a misspelling, or None if none is close."""
    from difflib import get_close_matches

    spellings = {name.casefold(): name for name in known}
    matches = get_close_matches(word.casefold()[:200], spellings, n=1)
    return spellings[matches[0]] if matches else None


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns a question that offers the nearest known word, with a space after it; or "" if none is close."""
    nearest = nearest_word(word, known)
    return "" if nearest is None else f"Did you mean `{nearest}`? "
