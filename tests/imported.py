"""Imports files that are held in memory, as `gate check` imports those of a study."""

import pytest

from prereg_gate import GateError
from prereg_gate.protocol.load import load
from prereg_gate.records.files import File
from prereg_gate.records.importing import import_records
from prereg_gate.repo.sources import levels_in_path, lookups_of

DESIGN = 'factors = { arm = ["old", "new"], seed = "1..2" }\nunit = "seed"\n'


def stage_and_sources(files, records=None, design=DESIGN, rule="max(val_acc) > 0", inputs=None):
    records = records or f'records = "{next(iter(files))}"'
    text = f"title = 't'\n[stages.s]\n{records}\n{design}checks = {{ c = '{rule}' }}\n"
    stage = load("p", text, (inputs or {}).get, lambda _: None).stage("s")
    contents = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
    sources = []
    for source in stage.sources:
        own = []
        for path, data in contents.items():
            levels = levels_in_path(source, path)
            if levels is not None:
                own.append(File(path, levels, data, lookups_of(source, path, contents.get)))
        sources.append((source, own))
    return stage, sources


def imported(*arguments, others=(), **options):
    return import_records(*stage_and_sources(*arguments, **options), list(others))


def read(*arguments, **options):
    """Returns the cells of the first metric, in the order of the plan."""
    records = imported(*arguments, **options)
    columns = records.columns()
    records.require_complete("Add them.")
    return next(iter(columns.values())).cells("cell")


def refusal(*arguments, **options):
    with pytest.raises(GateError) as caught:
        read(*arguments, **options)
    return caught.value.exit_code, f"{caught.value.message} {caught.value.remedy}"
