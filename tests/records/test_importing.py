"""What each entry point takes and refuses, and the class of each refusal."""

import pickle
import sys

import numpy as np
import pytest
from rules import load, stage

from prereg_gate import errors
from prereg_gate.language.needs import Need
from prereg_gate.records import importing
from prereg_gate.records.reading import File
from prereg_gate.records.stage_arrays import StageArrays

STAGE = load(s=stage("mean(x) > 0", {"seed": range(3)})).stage("s")
SOURCE = STAGE.sources[0]
COMPLETE = "0,1,7\n1,2,8\n2,3,9\n"


def file_of(rows, header="seed,x,y\n", path="r.csv"):
    return File(path, {}, (header + rows).encode())


def sources_of(rows):
    return [(SOURCE, [file_of(rows)])]


def values_of(records, name="x"):
    return records.columns()[name].cells("number")


def test_a_row_with_other_levels_must_be_declared_only_for_a_verdict():
    sources = sources_of(COMPLETE + "9,0,0\n")
    with pytest.raises(errors.SurplusRecordError) as raised:
        importing.import_records(STAGE, sources, [])
    assert (raised.value.code, raised.value.exit_code) == ("surplus-record", 3)
    assert values_of(importing.import_records(STAGE, sources, importing.designs({"seed": [9]}))) == [1, 2, 3]
    assert values_of(importing.pick_records(STAGE, sources)) == [1, 2, 3]
    assert values_of(importing.find_records(STAGE, sources)) == [1, 2, 3]


def test_a_second_record_is_taken_only_in_looking_back():
    sources = sources_of(COMPLETE + "2,3,9\n")
    with pytest.raises(errors.DuplicateRecordError):
        importing.import_records(STAGE, sources, [])
    with pytest.raises(errors.SurplusRecordError) as raised:
        importing.pick_records(STAGE, sources)
    assert raised.value.code == "duplicate-record"
    judged = importing.find_records(STAGE, sources_of(COMPLETE))
    assert importing.find_records(STAGE, sources).contradicts(STAGE.layout, judged.columns())
    assert not importing.find_records(STAGE, sources_of("1,2,0\n")).contradicts(STAGE.layout, judged.columns())


def test_other_metrics_than_the_stages_own():
    needs = {"y": Need(number=True, picks={frozenset()})}
    records = importing.find_metrics(STAGE, sources_of(COMPLETE), needs)
    assert list(records.columns()) == ["y"]
    assert values_of(records, "y") == [7, 8, 9]


def test_only_the_known_sources():
    sources = [{"path": "old.csv", "set": {"arm": "old"}, "known": True}, {"path": "new.csv", "set": {"arm": "new"}}]
    paired = load(s=stage("every(x > 0)", {"arm": ["old", "new"], "seed": range(3)}, records=sources)).stage("s")
    records = importing.import_known_records(paired, lambda source: [file_of(COMPLETE, path=source.template.text)])
    assert records.sources == ["old.csv"]
    assert records.recorded.mask.tolist() == [[True] * 3, [False] * 3]


def test_a_file_holds_records_whatever_its_metrics():
    assert importing.holds_records(STAGE, SOURCE, file_of("1\n", header="seed\n"))
    assert not importing.holds_records(STAGE, SOURCE, file_of("9,1,1\n"))
    assert not importing.holds_records(STAGE, SOURCE, file_of("", header=""))
    with pytest.raises(errors.UnreadableRecordError):
        importing.holds_records(STAGE, SOURCE, file_of("1\n", header="x\n"))


def test_a_missing_record_is_unknown_and_not_absent():
    records = StageArrays.of_runs(STAGE, {2: {"x": 3}, 0: {"x": 1}}, str)
    assert np.array_equal(records.columns()["x"].data, [[1, np.nan, 3]], equal_nan=True)
    assert STAGE.layout.mask.all()
    assert STAGE.design.gaps(records.recorded).tolist() == [False, True, False]
    assert not records.is_complete
    with pytest.raises(errors.MissingRecordsError, match=r"has 2 of its 3 records\. Missing: seed=1\."):
        records.require_complete("Run it.")


def test_parquet_without_pyarrow(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(errors.MissingExtraError):
        importing.find_records(STAGE, [(SOURCE, [file_of("", path="r.parquet")])])


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(errors.DuplicateRecordError("Twice.", "Remove one.")))
    assert type(error) is errors.DuplicateRecordError
    assert error.as_json() == {"code": "duplicate-record", "message": "Twice.", "remedy": "Remove one."}
