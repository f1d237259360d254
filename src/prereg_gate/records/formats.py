"""Chooses the reader of a file. The rarer readers, and all their libraries, are imported only when they are needed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ..errors import MissingExtraError, UnreadableRecordError, listed
from ..protocol.sources import FORMATS, Opening
from .documents import read_json, read_json_lines
from .files import File, FileRows, Wanted


def read_files(files: Sequence[File], opening: Opening, wanted: Wanted) -> list[FileRows]:
    """Reads the rows of each of a source's files."""
    if len(files) > 1 and all(opening.format_of(file.path) in ("csv", "tsv") for file in files):
        from .small_tables import read_together

        with suppress(ImportError):  # which reading one file will report
            tables = read_together(files, wanted)
            if tables is not None:
                return tables
    return [read_file(file.path, file.data, opening, wanted) for file in files]


def read_file(path: str, data: bytes, opening: Opening, wanted: Wanted) -> FileRows:
    """Reads the rows of one file."""
    try:
        match opening.format_of(path):
            case "json":
                return read_json(path, data, opening.rows)
            case "jsonl":
                return read_json_lines(path, data, opening.rows)
            case "csv" | "tsv":
                from .delimited import read_delimited

                return read_delimited(path, data, wanted)
            case "parquet":
                from .parquet import read_parquet

                return read_parquet(path, data, wanted)
            case "xlsx":
                from .workbooks import read_workbook

                return read_workbook(path, data, opening.sheet, wanted)
            case "npz":
                from .npz import read_npz

                return read_npz(path, data, wanted)
            case "yaml":
                from .yaml_documents import read_yaml

                return read_yaml(path, data, opening.rows)
    except ImportError as error:
        raise MissingExtraError(f"Reading {path} needs {error.name}.", "Install `prereg-gate` again.") from None
    remedy = f"Use {listed(FORMATS, 20)}. A draft can name the format instead, with `format`."
    raise UnreadableRecordError(path, "its ending names no known format", remedy)
