"""Compiles where an imported stage's records come from."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import listed, suggestion
from ..language.compiler import compile_rule
from ..language.needs import Need, needs_of
from ..language.nodes import Axis, Level, Node, RuleError, as_kind, walk
from ..language.scope import Scope
from .factors import Grid
from .faults import Faults
from .model import Reading, SourceSpec, StageSpec
from .paths import Template

FORMATS = {
    ".json": "json",
    ".jsonl": "lines",
    ".ndjson": "lines",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "table",
    ".tsv": "table",
    ".tab": "table",
    ".txt": "table",
}


@dataclass(frozen=True, eq=False)
class Source:
    """Some files, and how their rows become records."""

    template: Template | None = None
    """The files' path. Rows that are handed to `evaluate` have none."""
    rows: str | None = None
    """The dotted path to the array of rows in a JSON file."""
    where: Node | None = None
    where_needs: Mapping[str, Need] = field(default_factory=dict)
    numbered: str | None = None
    """The factor that counts rows which agree on all others."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column of each factor that has another name in the files."""
    fixed: Mapping[str, Level] = field(default_factory=dict)
    """The levels of factors that the files do not hold."""
    known: bool = False
    """The files are a baseline that predates the freeze."""


def format_of(path: str) -> str | None:
    """Returns the format that a file's ending names, if any."""
    return FORMATS.get(path[path.rfind(".") :].lower())


def compile_sources(spec: StageSpec, grid: Grid, scope: Scope, faults: Faults) -> tuple[Source, ...]:
    """Compiles `records`. The reading options on the stage are the defaults of each source in a list."""
    shared = {key: getattr(spec, key) for key in Reading.model_fields if key in spec.model_fields_set}
    if spec.records is None:
        for key in shared:
            faults.add(key, "This applies only to imported records.", "Add `records`, or remove it.")
        return ()
    if isinstance(spec.records, str):
        return (_source(SourceSpec.model_construct(path=spec.records, **shared), grid, scope, faults, "records"),)
    # Stops a stage that only looks at old results from posing as a prediction.
    if not spec.records or (all(source.known for source in spec.records) and not spec.retrospective):
        faults.add("records", "No source is new, so nothing is predicted.", "Add one, or say `retrospective = true`.")
    sources = []
    for index, written in enumerate(spec.records):
        defaults = {key: value for key, value in shared.items() if key not in written.model_fields_set}
        completed = written.model_copy(update=defaults)
        sources.append(_source(completed, grid, scope, faults.under(f"records.{index}"), "path"))
    return tuple(sources)


def _source(spec: SourceSpec, grid: Grid, scope: Scope, faults: Faults, path_key: str) -> Source:
    template = None
    with faults.at(path_key):
        template = Template(spec.path, grid)
        _check_path(spec)
    where = None
    if spec.where:
        with faults.at("where", spec.where):
            where = _where(spec.where, scope, spec.numbered)
    _check_factor_origins(spec, template, grid, faults)
    return Source(
        template=template,
        rows=spec.rows,
        where=where,
        where_needs=needs_of([where]) if where else {},
        numbered=spec.numbered,
        columns=spec.columns,
        fixed=spec.set,
        known=spec.known,
    )


def _check_path(spec: SourceSpec) -> None:
    file_format = format_of(spec.path)
    if file_format is None and "*" not in posixpath.splitext(spec.path)[1]:
        raise RuleError(f"The ending of `{spec.path}` names no known format.", f"Use {listed(FORMATS, 20)}.")
    # Stops stored evidence from being read again as if it were new results.
    if posixpath.normpath(spec.path).startswith("gates/"):
        raise RuleError("`gates/` holds only what `gate` writes.", "Put the results in a folder such as `results/`.")
    if spec.rows and file_format in ("table", "parquet"):
        raise RuleError("`rows` applies only to JSON.", "Remove `rows`.")


def _where(rule: str, scope: Scope, numbered: str | None) -> Node:
    """Compiles `where`, in which every name that the protocol does not define is a column."""
    one_row = (Axis("row", range(1)),)
    by_row = Scope(one_row, parameters=scope.parameters, derived=scope.derived, revision=scope.revision)
    node = as_kind(compile_rule(rule, by_row), "truth")
    # Stops a row from being kept for how it compares with the others.
    has_summary = any(part.args and part.dropped_axes for part in walk([node]))
    if has_summary or not node.axes:
        raise RuleError(
            "`where` is asked of each row, so it needs a column and no summary.", "Write it as in `step == 100`."
        )
    if numbered in needs_of([node]):
        raise RuleError(f"Rows are numbered after `where`, so it cannot use `{numbered}`.", "Use a column of the file.")
    return node


def _check_factor_origins(spec: SourceSpec, template: Template | None, grid: Grid, faults: Faults) -> None:
    """Checks that `numbered`, `set` and `columns` name factors, and that no factor gets its level in two ways."""
    placed = set(template.factors) if template else set()

    def is_new_factor(key: str, name: str) -> bool:
        if name not in grid.names:
            faults.add(key, f"`{name}` is not a factor.", suggestion(name, grid.names) + "Name one of `factors`.")
            return False
        if name in placed:
            faults.add(key, f"`{name}` has two origins.", "Use one of the path, `set`, `numbered` and `columns`.")
            return False
        placed.add(name)
        return True

    if spec.numbered and is_new_factor("numbered", spec.numbered):
        first_levels = grid.levels[spec.numbered][:1000]
        if not all(type(level) is int and level >= 0 for level in first_levels):
            faults.add("numbered", f"`{spec.numbered}` counts rows from 0.", 'Give it levels such as "0..9".')
    for name, level in spec.set.items():
        if is_new_factor("set", name) and grid.finders[name](level) < 0:
            faults.add("set", f"{level!r} is not a level of `{name}`.", f"It has {listed(grid.levels[name])}.")
    for name in spec.columns:
        is_new_factor("columns", name)
