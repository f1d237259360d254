"""Turns TOML text into the models, and finds every fault of form in one pass."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from ..base import Model
from ..errors import Fault, ProtocolError, nearest_word, suggestion
from ..language.syntax import MAX_DEPTH
from . import model

MAX_BYTES = 1_000_000
Key = tuple[str | int, ...]
"""A place in the file, such as ("stages", "pilot", "unit")."""

_TABLES: dict[str, type[Model]] = {
    "": model.ProtocolSpec,
    "supersedes": model.Supersedes,
    "timestamp": model.Authority,
    "stages.*": model.StageSpec,
    "stages.*.milestone": model.Milestone,
    "stages.*.exclude": model.Exclude,
    "stages.*.missing": model.Missing,
    "stages.*.analysis": model.AnalysisSpec,
    "stages.*.select": model.Select,
    "stages.*.records.*": model.SourceSpec,
    "stages.*.lookup.*": model.LookupSpec,
    "stages.*.records.*.lookup.*": model.LookupSpec,
    "stages.*.capacity": model.CapacitySpec,
    "stages.*.capacity.channels.*": model.Channel,
}
# A dotted key of 200 parts or more. tomllib needs time and memory in the square of a key's length.
_LONG_KEY = re.compile(
    r"""(?:^|[{,[])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){200}""", re.MULTILINE
)
_TOO_DEEP = f"Tables or lists are nested over the limit of {MAX_DEPTH} deep."
_REFERENCE = "`gate schema protocol` lists every key and what it takes."
_PRUNING_ROUNDS = 4  # taking out a faulty part can leave the part around it faulty


def as_lf_text(data: bytes) -> str:
    """Decodes UTF-8, without a byte order mark and with LF line ends, so that every checkout gives the same text."""
    return data.decode("utf-8-sig").replace("\r\n", "\n")


def decode(path: str, data: bytes) -> str:
    """Returns the text of a protocol's file."""
    if len(data) > MAX_BYTES:
        remedy = 'Move long lists of levels to `{ file = "..." }`.'
        raise _unusable(path, "The protocol is over the limit of 1 MB.", remedy)
    try:
        return as_lf_text(data)
    except UnicodeDecodeError as error:
        raise _unusable(path, f"The file is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from None


def read_toml(path: str, text: str) -> dict[str, Any]:
    """Returns the tables of a TOML text, unless they are too large to be checked or even printed."""
    if _LONG_KEY.search(text):
        raise _over_limit(path, _TOO_DEEP)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise _over_limit(path, _TOO_DEEP) from None
    except ValueError as error:
        remedy = "Text and rules need quotes, and a key may stand only once."
        raise _unusable(path, f"This is not valid TOML: {error}.", remedy) from None
    _check_limits(path, document)
    return document


def _check_limits(path: str, document: dict[str, Any]) -> None:
    """Goes through the values one depth at a time, which needs no recursion."""
    values: list[Any] = [document]
    for _ in range(MAX_DEPTH + 1):
        deeper: list[Any] = []
        for value in values:
            if isinstance(value, dict):
                deeper.extend(value.values())
            elif isinstance(value, list):
                deeper.extend(value)
            elif isinstance(value, int) and value.bit_length() > 1_023:
                raise _over_limit(path, "A whole number is over the limit of 2^1023.")
        values = deeper
    if values:
        raise _over_limit(path, _TOO_DEEP)


def _unusable(path: str, message: str, remedy: str) -> ProtocolError:
    """Returns the error for a fault of the file as a whole."""
    return ProtocolError(path, [Fault("", message, remedy)])


def _over_limit(path: str, message: str) -> ProtocolError:
    return _unusable(path, message, "Put such data in a file that the runner reads, and bind it.")


def parse(path: str, text: str) -> tuple[model.ProtocolSpec, list[Fault], set[str]]:
    """Returns the protocol less its malformed parts, their faults, and the names of the stages that were left out.

    The malformed parts are taken out so that the rest can still be checked.
    """
    document = read_toml(path, text)
    stage_names = set(document["stages"]) if isinstance(document.get("stages"), dict) else set()
    faults: list[Fault] = []
    for _ in range(_PRUNING_ROUNDS):
        try:
            spec = model.ProtocolSpec.model_validate(document)
        except ValidationError as error:
            faults_by_key = _faults_by_key(document, error)
            # The faults of later rounds come of the pruning, and are not the author's.
            faults = faults or list(faults_by_key.values())
            for key in faults_by_key:
                _prune(document, key)
        else:
            return spec, faults, stage_names - set(spec.stages)
    raise ProtocolError(path, faults)


def _prune(document: dict[str, Any], key: Key) -> None:
    """Takes out as little of the document as will get rid of the fault at `key`."""
    if key[0] == "title":
        document["title"] = "?"
    elif key[0] != "stages" or len(key) == 1:
        document.pop(str(key[0]), None)
    elif key[1] in document["stages"]:
        is_mended = _mend_stage(document["stages"][key[1]], key[2:])
        if not is_mended:
            del document["stages"][key[1]]


def _mend_stage(stage: dict[Any, Any], key: Key) -> bool:
    """Gets rid of the fault at `key` in a stage. Returns False if the stage cannot be checked without that part."""
    if len(key) == 2 and key[0] in ("checks", "validity", "reported"):
        stage[key[0]].pop(key[1])
        return True
    if len(key) != 1:
        return False
    name = str(key[0])
    if name not in model.StageSpec.model_fields:
        value = stage.pop(name)
        meant = nearest_word(name, model.StageSpec.model_fields)
        if meant:
            stage.setdefault(meant, value)
        return True
    # A required key that is only misspelt is put right above, when the turn of its misspelling comes.
    return name not in stage and any(nearest_word(other, [name]) for other in stage)


def _faults_by_key(document: dict[str, Any], validation: ValidationError) -> dict[Key, Fault]:
    """Returns one fault for each innermost place at which pydantic found any."""
    errors_by_key: dict[Key, list[Any]] = {}
    for error in validation.errors(include_url=False):
        errors_by_key.setdefault(_key_of(document, error), []).append(error)
    enclosing: set[Key] = set()
    for key in errors_by_key:
        enclosing.update(key[:length] for length in range(len(key)))
    return {key: _fault(key, errors) for key, errors in errors_by_key.items() if key not in enclosing}


def _key_of(document: dict[str, Any], error: Any) -> Key:
    """Returns an error's place in the file, without the names of union members that pydantic puts between the keys."""
    key: list[str | int] = []
    value: Any = document
    for part in error["loc"]:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and isinstance(part, int)):
            key.append(part)
            value = value[part]
    if error["type"] == "missing":
        key.append(error["loc"][-1])
    return tuple(key)


def _fault(key: Key, errors: Sequence[Any]) -> Fault:
    """Puts pydantic's errors at one key in the words of a protocol."""
    dotted = ".".join(map(str, key[:12]))
    if errors[0]["type"] == "extra_forbidden":
        known = _known_keys(key[:-1])
        if len(key) > 1 and key[-1] in model.ProtocolSpec.model_fields:
            hint = "It belongs at the top of the file, above the first [table]. "
        else:
            hint = suggestion(str(key[-1]), known)
        return Fault(dotted, "Unknown key.", f"{hint}Known here: {', '.join(known)}.")
    if errors[0]["type"] == "missing":
        return Fault(dotted, "This key is required.", f"Add `{key[-1]}`. {_REFERENCE}")
    # A union gives one error for each of its members. They are joined into one sentence.
    demands = [error["msg"].partition(" or instance of")[0].replace("dictionary", "table") for error in errors]
    first, *others = dict.fromkeys(demands)
    sentence = " or ".join([first, *(demand.removeprefix("Input should be ") for demand in others)])
    sentence = sentence.replace("Input should", "This should")
    return Fault(dotted, f"{sentence}; found {repr(errors[0]['input'])[:60]}.", _REFERENCE)


def _known_keys(table: Key) -> list[str]:
    """Returns the keys that a table may have. Any table that `_TABLES` does not list is a file of levels."""
    if len(table) == 4 and table[2] == "factors":
        return ["file", "count", "first", "draw", "from"]
    table_model: type[Model] = model.LevelsFile
    for pattern, candidate in _TABLES.items():
        parts = pattern.split(".") if pattern else []
        if len(parts) == len(table) and all(part in ("*", name) for part, name in zip(parts, table, strict=True)):
            table_model = candidate
    return [field.alias or name for name, field in table_model.model_fields.items()]
