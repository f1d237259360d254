"""Compiles where an imported stage's records come from."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ..errors import listed, suggestion
from ..language.compiler import compile_rule
from ..language.needs import Need, needs_of
from ..language.nodes import Axis, Level, Node, RuleError, as_kind
from ..language.scope import Scope
from .columns import ColumnPattern, fold_column_name
from .factors import Grid
from .faults import Faults
from .model import FileSpec, LookupSpec, Reading, SourceSpec, StageSpec
from .paths import Pattern, Template, clean

FORMATS = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".csv": "csv",
    ".tsv": "csv",
    ".tab": "csv",
    ".txt": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".npz": "npz",
}
_DOCUMENTS = ("json", "jsonl", "yaml")
_ONLY_BY_NAME = ("yaml", "xlsx", "npz")  # a `*` as the ending passes over these, which often lie beside the results


def format_of(path: str) -> str | None:
    """Returns the format that a file's ending names, if any."""
    return FORMATS.get(path[path.rfind(".") :].lower())


class Opening(NamedTuple):
    """Where the rows are in a file."""

    format: str | None = None
    sheet: str | None = None
    rows: str | None = None
    """The dotted path to the array of rows in a document."""

    def format_of(self, path: str) -> str | None:
        """Returns the format that the protocol names, or else the file's ending."""
        return self.format or format_of(path)


class Take(NamedTuple):
    """Which of one file's rows for a record counts. Without a column, it is the last."""

    column: str | None = None
    highest: bool = False


class Lookup(NamedTuple):
    """Another file, whose columns are added to the rows."""

    path: str
    is_beside: bool
    """Whether the path starts at the folder of each of the source's files, and not at the study's."""
    on: Mapping[str, str]
    """For each factor or column that makes the key, its column in the other file."""
    opening: Opening

    def path_for(self, file: str) -> str:
        """Returns the path of the other file, for one of the source's."""
        if not self.is_beside:
            return self.path
        return posixpath.normpath(posixpath.join(posixpath.dirname(file), self.path))


@dataclass(frozen=True, eq=False)
class Source:
    """Some files, and how their rows become records."""

    template: Template | None = None
    """The files' path. Rows that are handed to `evaluate` have none."""
    opening: Opening = field(default_factory=Opening)
    factors: tuple[str, ...] = ()
    """The names of the stage's factors."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column of each factor or metric that has another name in the files."""
    patterns: Mapping[str, ColumnPattern] = field(default_factory=dict)
    """Those of `columns` that hold factors."""
    lookups: tuple[Lookup, ...] = ()
    where: Node | None = None
    where_needs: Mapping[str, Need] = field(default_factory=dict)
    take: Take | None = None
    numbered: str | None = None
    """The factor that counts rows which agree on all others."""
    fixed: Mapping[str, Level] = field(default_factory=dict)
    """The levels of factors that the files do not hold."""
    known: bool = False
    """The files are a baseline that predates the freeze."""

    @cached_property
    def file_factors(self) -> tuple[str, ...]:
        """The factors that have one level for a whole file, by its path or by `set`."""
        return (*self.fixed, *(self.template.factors if self.template else ()))

    @cached_property
    def spread_factors(self) -> tuple[str, ...]:
        """The factors whose levels stand in the names of columns."""
        return tuple(dict.fromkeys(name for pattern in self.patterns.values() for name in pattern.factors))

    def column_of(self, name: str) -> str:
        """Returns the files' name for a factor, or for a column that `where`, `take` or `on` names."""
        return self.columns.get(name, name)

    def metric_column(self, name: str) -> str:
        """Returns the files' name for a metric. One with a factor's name, as `field("lr")`, is a column of its own."""
        return name if name in self.factors else self.column_of(name)

    def is_same_column(self, column: str, metric: str) -> bool:
        """Whether a column of the files may be a metric's, under any spelling. This stops a look at it in disguise."""
        if fold_column_name(column) == fold_column_name(self.metric_column(metric)):
            return True
        return metric in self.patterns and self.patterns[metric].in_header.match_declared(column) is not None

    @cached_property
    def _has_one_format(self) -> bool:
        return self.template is not None and self.opening.format_of(self.template.text) is not None

    def can_read(self, path: str) -> bool:
        """Whether a file that matches the template has a format for this source."""
        return self._has_one_format or format_of(path) not in (None, *_ONLY_BY_NAME)

    @cached_property
    def lookup_globs(self) -> list[str]:
        """For each lookup, a glob that all its files match."""
        return [lookup.path_for(self.template.filled({})) for lookup in self.lookups] if self.template else []

    def covers(self, path: str) -> bool:
        """Whether a path may be one of the source's files, or one of their lookups."""
        if self.template is not None and self.template.match(path) is not None:
            return True
        return any(Pattern(glob).matches(path) for glob in self.lookup_globs)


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
        _check_file(spec.path, spec)
    where = None
    if spec.where:
        with faults.at("where", spec.where):
            where = _where(spec.where, scope, spec.numbered)
    patterns = _patterns(spec, grid, faults)
    _check_factor_origins(spec, template, grid, faults)
    lookups = []
    for index, lookup in enumerate(spec.lookup):
        with faults.at(f"lookup.{index}"):
            lookups.append(_lookup(lookup, spec.path))
    return Source(
        template=template,
        opening=Opening(spec.format, spec.sheet, spec.rows),
        factors=grid.names,
        columns={**spec.columns, **{name: pattern.text for name, pattern in patterns.items()}},
        patterns=patterns,
        lookups=tuple(lookups),
        where=where,
        where_needs=needs_of([where]) if where else {},
        take=_take(spec, faults),
        numbered=spec.numbered,
        fixed={name: int(level) if isinstance(level, bool) else level for name, level in spec.set.items()},
        known=spec.known,
    )


def _check_file(path: str, spec: FileSpec) -> None:
    """Checks the path of a source or a lookup, and the keys that say how to open its files."""
    file_format = spec.format or format_of(path)
    if file_format is None and "*" not in posixpath.splitext(path)[1]:
        raise unknown_format(path)
    # Stops stored evidence from being read again as if it were new results.
    if posixpath.normpath(path).startswith("gates/"):
        raise RuleError("`gates/` holds only what `gate` writes.", "Put the results in a folder such as `results/`.")
    if spec.rows and file_format not in (None, *_DOCUMENTS):
        raise RuleError("`rows` applies only to JSON and YAML.", "Remove `rows`.")
    if spec.sheet and file_format != "xlsx":
        raise RuleError("`sheet` applies only to .xlsx.", "Remove `sheet`.")


def unknown_format(path: str) -> RuleError:
    """Returns the error for a path whose files could not be read."""
    remedy = f'Use {listed(FORMATS, 20)}. If the files have one of these formats, name it, as in `format = "csv"`.'
    return RuleError(f"The ending of `{path}` names no known format.", remedy)


def _patterns(spec: SourceSpec, grid: Grid, faults: Faults) -> dict[str, ColumnPattern]:
    """Returns those of the metrics' columns that hold factors."""
    patterns = {}
    for name, column in spec.columns.items():
        if name in grid.names:
            continue
        with faults.at(f"columns.{name}"):
            pattern = ColumnPattern(column, grid)
            if spec.numbered in pattern.factors:
                raise RuleError(f"`{spec.numbered}` has two origins.", "Remove `numbered`.")
            if pattern.factors:
                patterns[name] = pattern
    return patterns


def _take(spec: SourceSpec, faults: Faults) -> Take | None:
    if spec.take is None:
        return None
    if spec.take == "last":
        return Take()
    if isinstance(spec.take, dict) and list(spec.take) in (["lowest"], ["highest"]):
        [(extreme, column)] = spec.take.items()
        return Take(column, highest=extreme == "highest")
    remedy = 'Write "last", `{ lowest = "val_loss" }` or `{ highest = "epoch" }`.'
    faults.add("take", "This says of no row that it is the one to take.", remedy)
    return None


def _lookup(spec: LookupSpec, source_path: str) -> Lookup:
    written = spec.path or spec.beside
    if written is None or (spec.path and spec.beside):
        raise RuleError("A lookup has either `path` or `beside`.", "Give one of them.")
    if "*" in written or "{" in written:
        raise RuleError("A lookup names one file, with no `*` or `{factor}`.", "For a file for each run, use `beside`.")
    if spec.path and not spec.on:
        raise RuleError("A lookup with `path` needs a key.", 'Name the column that both files have, as in `on = "id"`.')
    keys = [spec.on] if isinstance(spec.on, str) else spec.on
    on = keys if isinstance(keys, dict) else {key: key for key in keys}
    lookup = Lookup(clean(written), spec.path is None, on, Opening(spec.format, spec.sheet, spec.rows))
    _check_file(lookup.path_for(clean(source_path)), spec)
    return lookup


def _where(rule: str, scope: Scope, numbered: str | None) -> Node:
    """Compiles `where`, in which every name that the protocol does not define is a column."""
    one_row = (Axis("row", range(1)),)
    by_row = Scope(one_row, parameters=scope.parameters, derived=scope.derived, revision=scope.revision)
    node = as_kind(compile_rule(rule, by_row), "truth")
    # Stops a row from being kept for how it compares with the others.
    has_summary = any(part.args and part.dropped_axes for part in node.parts)
    if has_summary or not node.axes:
        raise RuleError(
            "`where` is asked of each row, so it needs a column and no summary.", "Write it as in `step == 100`."
        )
    if numbered in needs_of([node]):
        raise RuleError(f"Rows are numbered after `where`, so it cannot use `{numbered}`.", "Use a column of the file.")
    return node


def _check_factor_origins(spec: SourceSpec, template: Template | None, grid: Grid, faults: Faults) -> None:
    """Checks that `numbered` and `set` name factors, and that no factor gets its level in two ways."""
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
        if name in grid.names:
            is_new_factor("columns", name)
