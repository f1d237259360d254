"""The Python API: load a protocol and evaluate rows, with no study and no git."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from .engine.accounting import with_rows
from .engine.analysis import request_for
from .engine.intake import Intake, take_in
from .engine.judge import judge
from .engine.result import Result
from .errors import InvalidError
from .language.revisions import REVISIONS, Revision
from .protocol.parse import decode
from .protocol.stage import Protocol, Ref, Stage, path_of
from .records.importing import designs, import_rows
from .repo.drafts import Drafts
from .report.shown import ShownAsTable


class Evaluation(ShownAsTable, Result):
    """A verdict that was computed and not recorded. It shows as a table in a terminal and in a notebook."""


def load_protocol(path: str | os.PathLike[str]) -> Protocol:
    """Reads and validates a protocol. Files of levels and a record schema are read too, where they are there.

    A file that is frozen as it stands keeps the meaning that it was frozen with, and is not held to later rules.
    """
    file = Path(path).absolute()
    try:
        return _ProtocolFolder(file.parent).load(file.stem, file.read_bytes())
    except OSError as error:
        message = f"{error.filename} cannot be read: {error.strerror}."
        raise InvalidError("unreadable", message, "Check the path.") from None


class _ProtocolFolder:
    """The folder that holds a protocol's file: a study's protocols/, or any other, which then stands for the study."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._study = folder.parent if folder.name == "protocols" else folder
        self._drafts = Drafts(self._read, self._find_protocol)

    def load(self, name: str, data: bytes) -> Protocol:
        return self._drafts.load(name, data, revision=self._frozen_revision(name, data))

    def _find_protocol(self, name: str) -> Protocol | None:
        data = self._read(path_of(name))
        return None if data is None else self.load(name, data)

    def _read(self, path: str) -> bytes | None:
        is_protocol = path.startswith("protocols/") and path.endswith(".toml")
        file = self._folder / Path(path).name if is_protocol else self._study / path
        return file.read_bytes() if file.is_file() else None

    def _frozen_revision(self, name: str, data: bytes) -> Revision | None:
        """Returns the revision under which this very text was frozen, or None if no lock holds it."""
        if not (self._study / "gates").is_dir():
            return None
        from .evidence import formats, kinds

        path = kinds.LOCK.path(name)
        stored = self._read(path)
        try:
            lock = formats.decode(kinds.LOCK, path, stored) if stored else None
        except InvalidError:
            return None
        return REVISIONS[lock.revision] if lock and lock.text == decode(path_of(name), data) else None


def evaluate(
    protocol: Protocol,
    stage: str,
    rows: Iterable[Mapping[str, Any]],
    earlier: Mapping[str, Result] | None = None,
    analysis: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None,
) -> Evaluation:
    """Judges `rows`, which are dicts of factors and metrics (or a pandas DataFrame), and records nothing.

    `earlier` has the results of the stages whose values this one's rules use, by their names. The rows are taken as
    final. No script is run here: `analysis` stands in for the stage's own, and takes what GATE_INPUT would hold.
    """
    if not isinstance(protocol, Protocol) or not isinstance(rows, Iterable):
        message = "`evaluate` takes a protocol, a stage's name and rows."
        raise InvalidError("usage", message, "Call `load_protocol` first.")
    chosen = protocol.stage(stage.removeprefix(f"{protocol.id}/"))
    # The rows of the other stages, and of development, may be among those that are given.
    others = designs(protocol.used)
    others += [other.layout for other in protocol.stages.values() if other is not chosen]
    is_data_frame = hasattr(rows, "reset_index")
    records = import_rows(chosen, _data_frame_rows(rows) if is_data_frame else list(rows), others)
    results = _results_by_ref(chosen, earlier or {})
    intake = take_in(records, results, final=True, remedy=lambda: "Pass the rows that are missing too.")
    output = _analysed(intake, results, analysis) if chosen.rules.outputs else None
    result = judge(intake.stage, intake.columns, results, chosen.rules.planned_criticals, analysis=output)
    return Evaluation.model_construct(**dict(with_rows(result, chosen, intake.rows)))


def _analysed(
    intake: Intake, earlier: Mapping[Ref, Result], analysis: Callable[[dict[str, Any]], Mapping[str, Any]] | None
) -> Mapping[str, Any] | None:
    """Returns the output of the function that stands in for a stage's own analysis."""
    stage = intake.stage
    if analysis is None:
        raise InvalidError(
            "usage",
            f"The rules of {stage.ref} read its `analysis`, and `evaluate` runs no script.",
            "Pass `analysis=`, a function from the script's input to its output. `gate rehearse` runs the script.",
        )
    request = request_for(stage, intake.columns, earlier)
    return None if request is None else analysis(request)


def _data_frame_rows(frame: Any) -> list[dict[str, Any]]:
    """Returns the rows of a pandas DataFrame. A named index counts as a column."""
    if any(name not in (None, *frame.columns) for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for _, cells in frame.items():
        # Single-precision cells stay so, to be read as they print: 0.7, and not 0.699999988.
        is_single_precision = str(cells.dtype).lower() in ("float16", "float32")
        columns.append(list(cells.array) if is_single_precision else cells.tolist())
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def _results_by_ref(stage: Stage, results: Mapping[str, Result]) -> dict[Ref, Result]:
    """Matches results, given under a stage's bare or full name, to the stages that `stage` comes after."""
    by_ref = {}
    for ref in stage.earlier:
        for name, result in results.items():
            if name in (ref.stage, str(ref)):
                by_ref[ref] = result
    return by_ref
