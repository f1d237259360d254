"""The Python API: load a protocol and evaluate rows, with no study and no git."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .engine.judge import judge
from .engine.result import Result
from .errors import InvalidError
from .protocol.stage import Protocol, Ref
from .records.importing import designs, import_rows
from .repo.drafts import Drafts


class Evaluation(Result):
    """A verdict that was computed and not recorded. It shows as a table in a terminal and in a notebook."""

    def __str__(self) -> str:
        from .report.text import plain
        from .report.verdict import verdict

        return plain(verdict(self))

    def _repr_html_(self) -> str:
        from .report.notebook import as_html

        return as_html(self)


def load_protocol(path: str | os.PathLike[str]) -> Protocol:
    """Reads and validates a protocol. Files of levels and a record schema are read too, where they are there."""
    file = Path(path).absolute()
    study = file.parent.parent if file.parent.name == "protocols" else file.parent

    def read(name: str) -> bytes | None:
        source = (
            file.parent / Path(name).name if name.startswith("protocols/") and name.endswith(".toml") else study / name
        )
        return source.read_bytes() if source.is_file() else None

    try:
        return Drafts(read).load(file.stem, file.read_bytes())
    except OSError as error:
        raise InvalidError(
            "unreadable", f"{error.filename} cannot be read: {error.strerror}.", "Check the path."
        ) from None


def _frame_rows(frame: Any) -> list[dict[str, Any]]:
    """A named index is a column. Single-precision cells stay so, to be read as they print."""
    frame = frame.reset_index() if any(name not in (None, *frame.columns) for name in frame.index.names) else frame
    columns = [
        list(cells.array) if str(cells.dtype).lower() == "float32" else cells.tolist() for _, cells in frame.items()
    ]
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def evaluate(
    protocol: Protocol,
    stage: str,
    rows: Iterable[Mapping[str, Any]],
    earlier: Mapping[str, Result] | None = None,
) -> Evaluation:
    """Judges `rows`, which are dicts of factors and metrics (or a pandas DataFrame), and records nothing."""
    if not isinstance(protocol, Protocol) or not isinstance(rows, Iterable):
        raise InvalidError(
            "usage", "`evaluate` takes a protocol, a stage's name and rows.", "Call `load_protocol` first."
        )
    chosen = protocol.stage(stage.removeprefix(f"{protocol.id}/"))
    others = [*(each.layout for each in protocol.stages.values() if each is not chosen), *designs(protocol.used)]
    table = import_rows(chosen, _frame_rows(rows) if hasattr(rows, "reset_index") else list(rows), others)
    columns = table.columns()
    table.require_complete("Pass one row for each combination of the factors.")
    results: dict[Ref, Result] = {
        ref: result
        for ref in chosen.earlier
        for name, result in (earlier or {}).items()
        if name in (ref.stage, str(ref))
    }
    return Evaluation.model_construct(**dict(judge(chosen, columns, results, {})))
