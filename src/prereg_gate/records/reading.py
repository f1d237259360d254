"""Reads one source's files into a sheet, and reshapes it as the source says."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import groupby

from ..language.needs import Need, needs_of
from ..protocol.sources import Source
from ..protocol.stage import Stage
from .column import Cells, Coded, repeated
from .files import File as File
from .files import FileRows, Wanted
from .filtering import filtered
from .formats import read_files
from .lookups import Partners
from .schema import Schema
from .sheet import Rows, Sheet, Tally
from .spreading import spread
from .taking import taken

HEADER_TEXT = "as further header rows"


class SourceReader:
    """Gathers the rows of one source of a stage.

    `needs` are the metrics to read. With None, the rows are read only to learn whose they are, and need have no metric.
    """

    def __init__(
        self, stage: Stage, source: Source, needs: Mapping[str, Need] | None, schema: Schema | None = None
    ) -> None:
        self.stage = stage
        self.source = source
        self.needs = needs
        self.schema = schema
        self._path_levels: list[Mapping[str, str]] = []
        self._wanted_by_kind: dict[object, Wanted] = {}
        self.wanted = self._wanted(required_metrics=(), elsewhere=())
        """Every column that is of use, of which only those are required that say whose a row is."""
        self._rows = Rows(self.wanted.names)
        self.partners = [Partners(lookup, self.wanted) for lookup in source.lookups]

    def read(self, files: Iterable[File]) -> None:
        """Adds the rows of some files."""
        for wanted, neighbours in groupby(files, self._wanted_from):
            alike = list(neighbours)
            for file, rows in zip(alike, read_files(alike, self.source.opening, wanted), strict=True):
                self.add(file.path, file.levels, rows)

    def _wanted_from(self, file: File) -> Wanted:
        """Reads a file's lookups. A table must have the factors and the metrics, but for those that a lookup has."""
        elsewhere: frozenset[str] = frozenset()
        for partners, lookup_file in zip(self.partners, file.lookups, strict=True):
            elsewhere |= partners.add(lookup_file)
        kind = (elsewhere, *map(file.levels.get, self._picked_factors))
        if kind not in self._wanted_by_kind:
            self._wanted_by_kind[kind] = self._wanted(self._metrics_asked_of(file), elsewhere)
        return self._wanted_by_kind[kind]

    def add(self, path: str, levels: Mapping[str, str], rows: FileRows) -> None:
        """Adds rows that have been read already."""
        self._rows.add(path, rows)
        self._path_levels.append(levels)

    def sheet(self) -> Sheet:
        """Returns all the rows, reshaped. Each step sees the columns that the steps before it made."""
        layout = self.stage.layout
        header_rows = sum(file.header_rows for file in self._rows.files)
        sheet = Sheet(self.source, self._rows, +Tally({HEADER_TEXT: header_rows}), levels=self._file_levels())
        sheet = spread(sheet, layout)
        for partners in self.partners:
            sheet = partners.join(sheet, self.wanted.factors)
        sheet = filtered(sheet)
        # Every row of a record shows whose it is, so which of them is taken matters only for the values.
        if self.needs is None:
            return sheet
        return taken(sheet, layout, self._checked_columns, list(map(self.source.metric_column, self.needs)))

    def _file_levels(self) -> dict[str, Cells]:
        """Returns each row's levels of the factors that have one level for a whole file."""
        levels: dict[str, Cells] = {}
        for name in self.source.file_factors:
            if name in self.source.fixed:
                levels[name] = repeated(self.source.fixed[name], self._rows.size)
            else:
                levels[name] = Coded([of_file[name] for of_file in self._path_levels], self._rows.file_of_row)
        return levels

    @cached_property
    def _checked_columns(self) -> list[str]:
        """The columns by which `take` tells a row with results. They are the same whichever metrics are read."""
        checked = needs_of(self.stage.rules.outcome) if self.source.take else {}
        return [self.source.metric_column(name) for name in checked]

    @cached_property
    def _picked_factors(self) -> list[str]:
        """The factors of a whole file of which some rule picks a level, as in `x[arm == "new"]`."""
        picked: set[str] = set()
        for need in (self.needs or {}).values():
            for picks in need.picks:
                picked.update(name for name, _ in picks)
        return sorted(picked.intersection(self.source.file_factors))

    def _metrics_asked_of(self, file: File) -> list[str]:
        """Returns the metrics that a file must have. A baseline's need not have what only the other arm is asked."""
        layout = self.stage.layout
        written = {**self.source.fixed, **file.levels}
        levels = {name: layout.levels[name][layout.finders[name](written[name])] for name in self._picked_factors}
        return [name for name, need in (self.needs or {}).items() if need.applies(levels)]

    def _wanted(self, required_metrics: Collection[str], elsewhere: Collection[str]) -> Wanted:
        """Returns what to take from a table. `elsewhere` are the columns that its lookups have."""
        source = self.source
        needs = self.stage.rules.needs if self.needs is None else self.needs
        names = [*self.stage.design.names, *source.where_needs]
        for lookup in source.lookups:
            names += lookup.on
        if source.take and source.take.column and self.needs is not None:
            names.append(source.take.column)
        if self.stage.design.first and self.needs is not None:
            names.append(self.stage.design.first)
        in_no_column = {*source.file_factors, *source.spread_factors, source.numbered, *self.stage.design.nested}
        needed = [source.column_of(name) for name in names if name not in in_no_column]
        needed += map(source.metric_column, required_metrics)

        # The row checks hold a row against its file's levels and against an earlier selection, if it names them.
        of_interest = [*map(source.metric_column, needs), *self._checked_columns, *self.stage.selected]
        of_interest += map(source.column_of, (*source.file_factors, *source.spread_factors, *self.stage.design.nested))
        patterns = {pattern.text: pattern for pattern in source.patterns.values()}
        columns = [name for name in dict.fromkeys([*needed, *of_interest]) if name not in patterns]
        required = [name for name in columns if name in needed and name not in elsewhere]
        numeric = {source.metric_column(name) for name, need in needs.items() if need.number}
        texts = {source.metric_column(name) for name, need in needs.items() if not need.number}
        texts.update(
            map(source.column_of, (*names, *self.stage.selected)), self.stage.design.names, self.stage.selected
        )
        return Wanted(
            required=required,
            optional=[name for name in columns if name not in required],
            patterns=list(patterns.values()),
            factors={source.column_of(name): self.stage.layout.finders[name] for name in self.stage.layout.listed},
            numeric=numeric,
            only_numeric=() if self.schema else numeric - texts,
            is_log=source.take is not None,
            schema_names=self.schema.names if self.schema else None,
        )
