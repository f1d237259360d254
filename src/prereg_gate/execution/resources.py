"""Reads what each Slurm job asks for. None of it is part of the frozen protocol."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError, field_validator

from ..base import Model
from ..errors import InvalidError, suggestion

Word = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]
Count = Annotated[int, Field(ge=1)]
OptionName = Annotated[str, Field(pattern=r"^[a-z][a-z-]*$")]

# With any of these options of sbatch changed, `gate` could lose sight of a job or its log, or a run could start twice.
_RESERVED_OPTIONS = (
    "array",
    "job-name",
    "requeue",
    "no-requeue",
    "output",
    "error",
    "chdir",
    "export",
    "clusters",
    "dependency",
    "wait",
    "wrap",
    "test-only",
    "parsable",
    "quiet",
)


class Resources(Model):
    """The keys of the settings file. None leaves the choice to the SBATCH_* variables and the cluster."""

    partition: Word | None = None
    account: Word | None = None
    time: Word | Count | None = None
    cpus: Count | None = None
    gpus: Word | Annotated[int, Field(ge=0)] | None = None
    memory: Word | None = None
    jobs: Count | None = None
    """How many runs of one submission go at once."""
    sbatch: dict[OptionName, Word | bool | int] = {}
    """Other long options of sbatch. True stands for an option that takes no value."""

    @field_validator("sbatch")
    @classmethod
    def _check_options(cls, options: dict[str, str | int]) -> dict[str, str | int]:
        """Refuses the reserved options, and drops those that are set to false."""
        for name in options:
            if any(reserved.startswith(name) for reserved in _RESERVED_OPTIONS):  # sbatch takes abbreviations
                raise ValueError(f"`gate` needs `{name}` as it sets it")
        return {name: value for name, value in options.items() if value is not False}

    def sbatch_options(self) -> list[str]:
        """Returns the options of sbatch that ask for these resources. `jobs` belongs to the array, and is not one."""
        named = {
            "partition": self.partition,
            "account": self.account,
            "time": self.time,
            "cpus-per-task": self.cpus,
            "gpus-per-node": self.gpus,
            "mem": self.memory,
        }
        options = self.sbatch | {name: value for name, value in named.items() if value}
        return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]


def load_resources(path: Path, options: Mapping[str, object]) -> Resources:
    """Reads the settings file, if it exists, and puts the options that were given on top."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Resources.model_validate(_read_settings(path) | given)
    except ValidationError as error:
        raise _invalid_setting(error, path, given) from None


def _read_settings(path: Path) -> dict[str, object]:
    if not path.exists():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InvalidError("invalid-settings", f"{path} is not TOML: {error}.", "Correct the file.") from None


def _invalid_setting(error: ValidationError, path: Path, given: Mapping[str, object]) -> InvalidError:
    """Words the first fault, and says whether an option or the file holds it."""
    fault = error.errors()[0]
    key = str(fault["loc"][0])
    place = f"--{key}" if key in given else f"{path}: {key}"
    if fault["type"] == "extra_forbidden":
        remedy = f"{suggestion(key, Resources.model_fields)}Other options of sbatch go in the table [sbatch]."
        return InvalidError("invalid-settings", f"{place}: Unknown key.", remedy)
    problem = fault["ctx"]["error"] if fault["type"] == "value_error" else fault["msg"]
    return InvalidError("invalid-settings", f"{place}: {problem}.", "Correct it, or leave it out.")
