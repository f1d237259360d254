"""Evidence from a later release is read where that is safe. Otherwise every command asks for an upgrade."""

import json

import pytest
from builder import Lab, disclosed
from memory import Study
from texts import LOCK, imported

from prereg_gate.base import Model
from prereg_gate.evidence import formats, kinds
from prereg_gate.evidence.models import Analysis, Timestamp
from prereg_gate.language.revisions import CURRENT
from prereg_gate.protocol.stage import Ref

ANALYSIS = 'analysis = { run = ["fit"], reads = ["age"] }'
COMMANDS = (["audit"], ["status"], ["check", "a/pilot"], ["run", "a/confirm"])


def study_of_every_kind():
    """a/pilot has passed, and a/confirm is due."""
    study = Study().rehearse("a/pilot", [90]).freeze().crash("a/pilot").judge("a/pilot").note("a")
    study.freeze(imported(21), "b").hand_in("b/pilot", 21).freeze(imported(31), "c").withdraw("c").witness()
    token = Timestamp(format=kinds.TIMESTAMP.format, of=LOCK, token="")
    study.freeze(imported(41).replace("[stages.pilot]", f"[stages.pilot]\n{ANALYSIS}"), "d")
    lock = formats.sha256(study.tree.read(kinds.LOCK.path("d")))
    start = Analysis(format=kinds.ANALYSIS.format, lock=lock, attempt=1, outcome="started")
    study.save({kinds.analysis_path(Ref("d", "pilot"), start): formats.encode(start)})
    return study.save({kinds.TIMESTAMP.path("a", name="token"): formats.encode(token)})


@pytest.fixture(scope="module")
def original():
    return study_of_every_kind()


def path_of_kind(study, name):
    """A file of this kind. Where several protocols have one, it is the last one's."""
    return max(path for path in study.tree.evidence() if kinds.place_of(path).kind.name == name)


def from_a_later_release(study, name):
    """The path and the content of a file with the next version of a kind, the next revision, or a new kind."""
    if name == "new kind":
        return "gates/a/seals/one.json", json.dumps({"format": "seal/1"})
    if name == "revision":
        return LOCK, json.dumps(study.load(LOCK) | {"revision": CURRENT.number + 1})
    path = path_of_kind(study, name)
    document = study.load(path)
    document.get("provenance", document)["format"] = f"{name}/{kinds.KINDS[name].version + 1}"
    return path, json.dumps(document)


@pytest.mark.parametrize("name", [*kinds.KINDS, "revision", "new kind"])
def test_every_command_asks_for_an_upgrade(original, tmp_path, name):
    path, content = from_a_later_release(original, name)
    lab = Lab.create(Lab(tmp_path).put(original.tree.files | {path: content}).path)
    for words in COMMANDS:
        error = lab.gate(*words, status=4)["error"]
        assert error["code"] == "newer-format", words
        assert path in error["message"]
        assert "upgrade" in error["remedy"].lower()


@pytest.mark.parametrize("name", [*kinds.KINDS, "revision"])
def test_an_edit_that_claims_a_later_release_is_only_an_edit(original, name):
    path, content = from_a_later_release(original, name)
    study = original.clone().save({path: content})
    assert study.accused() == {("evidence-changed", path)}
    assert study.save({path: original.tree.read(path)}).accused() == set()
    assert "restored" in study.disclosed()


def test_the_remedy_for_such_an_edit_works(passed):
    first_commit = passed.git("rev-parse", "HEAD")
    passed.replace(LOCK, kinds.LOCK.format, "lock/99").save()
    for words in (["audit"], ["check", "a/pilot"], ["run", "a/confirm"]):
        assert passed.attempt(*words)[0] == 3
    (violation,) = passed.gate("audit", status=3)["violations"]
    passed.git(*violation["remedy"].split("`")[1].split()[1:])
    assert passed.save().git("diff", first_commit) == ""
    assert disclosed(passed.gate("audit")) == {"restored"}
    assert passed.judge("confirm")["verdict"] == "pass"


def test_an_unknown_field_is_kept_and_decides_nothing(monkeypatch):
    dump = Model.model_dump_json

    def dump_with_a_new_field(model, **options):
        return json.dumps(json.loads(dump(model, **options)) | {"novelty": [1]})

    with monkeypatch.context() as later_release:
        later_release.setattr(Model, "model_dump_json", dump_with_a_new_field)
        study = study_of_every_kind()
    for name, kind in kinds.KINDS.items():
        path = path_of_kind(study, name)
        written_again = formats.encode(formats.decode(kind, path, study.tree.read(path)))
        assert json.loads(written_again)["novelty"] == [1], name
    assert study.judge("a/confirm").unmet(milestone=2, allow=["retried"]) == []
