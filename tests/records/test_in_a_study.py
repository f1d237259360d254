"""Imported files in a repository: lookups in history, links, the count of rows, and dead ends before the freeze."""

import pytest
from builder import IMPORTED, disclosed

STAGE = 'title = "T"\n[stages.s]\nfactors = { seed = "1..2" }\nunit = "seed"\nchecks.c = "mean(acc) > 0.5"\n'
PLAIN = STAGE + 'records = "out/r.csv"\n'
JOINED = PLAIN + 'lookup = [{ path = "runs.csv", on = "run" }]\n'
RESULTS = {"out/r.csv": "seed,acc\n1,0.6\n2,0.8\n"}
BY_RUN = {"out/r.csv": "run,acc\nx,0.6\ny,0.8\n"}
RUNS = {"runs.csv": "run,seed\nx,1\ny,2\n"}


def test_a_lookup_is_hashed_and_the_rows_are_counted_for_good(lab):
    lab.freeze(JOINED + "where = 'run != \"z\"'\n", files=RUNS)
    lab.save({"out/r.csv": BY_RUN["out/r.csv"] + "z,0\n"})
    gate = lab.gate("check", "s")
    assert set(gate["sources"]) == {"out/r.csv", "runs.csv"}
    assert gate["rows"] == {"read": 3, "judged": 2, "left_out": {"by `where`": 1}}
    assert disclosed(gate) == {"imported"}
    lab.put({"runs.csv": "run,seed\nx,2\ny,1\n"})
    shown = lab.text("check", "s")
    assert "3 rows read, 2 judged. Left out: 1 by" in shown
    assert "source-changed" in shown


def test_history_is_read_with_the_lookup_of_its_own_commit(lab):
    lab.save(BY_RUN | RUNS)
    lab.draft(JOINED, files={"runs.csv": "run,seed\nx,8\ny,9\n"})
    assert "predate the freeze" in lab.text("freeze", status=3)


def test_a_change_of_the_lookup_alone_is_a_retry(lab):
    lab.freeze(JOINED)
    lab.save(BY_RUN | {"runs.csv": "run,seed\nx,2\ny,1\n"})
    lab.save(RUNS)
    assert disclosed(lab.gate("check", "s")) == {"imported", "retried"}


def test_old_results_do_not_come_in_by_a_lookup(lab):
    lab.draft(JOINED, files={"runs.csv": BY_RUN["out/r.csv"]})
    assert "has all that the checks use" in lab.text("validate", status=2)
    lab.git("rm", "-q", "runs.csv")
    lab.freeze(JOINED)
    lab.put({"runs.csv": BY_RUN["out/r.csv"], "out/r.csv": RUNS["runs.csv"]})
    assert "retrospective" in disclosed(lab.gate("check", "s"))


def test_results_behind_a_link_are_read_by_all_but_the_audit(lab, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    (scratch / "r.csv").write_text(RESULTS["out/r.csv"])
    lab.draft(PLAIN, files={".gitignore": "out\n"})
    (lab / "out").symlink_to(scratch)
    assert "predate the freeze" in lab.text("freeze", status=3)
    (scratch / "r.csv").unlink()
    assert "never rehearsed on a file" in lab.text("freeze")
    (scratch / "r.csv").write_text(RESULTS["out/r.csv"])
    assert lab.gate("check", "s")["checks"]["c"]["observed"] == pytest.approx(0.7)
    (scratch / "r.csv").write_text("seed,acc\n1,private\n")
    assert "private" in lab.text("check", "s")
    assert "private" not in lab.text("audit")


def test_a_rehearsal_reads_a_pilot_with_its_own_lookup(lab):
    pilot = {"pilot/r.csv": BY_RUN["out/r.csv"] + "y,0.9\n", "pilot/runs.csv": "run,seed\nx,8\ny,9\n"}
    lab.draft(JOINED + 'take = "last"\n', files=pilot)
    assert lab.gate("rehearse", "s", "--from", "pilot")["rows"]["left_out"] == {"by `take`": 1}
    assert "never rehearsed" not in lab.text("freeze")


def test_a_retrospective_stage_previews_its_files(lab):
    lab.draft(PLAIN + "retrospective = true\n", files=RESULTS)
    assert lab.gate("validate")["rows"]["a/s"]["judged"] == 2
    lab.put({"out/r.csv": "seed,accuracy\n1,0.6\n"})
    assert "would refuse this: out/r.csv: there is no column" in lab.text("validate")


LISTED = PLAIN.replace('"1..2"', '{ file = "ids.txt" }')
KNOWN = 'records = [{ path = "old.csv", known = true }, { path = "new.csv" }]\n'


@pytest.mark.parametrize(
    ("protocol", "files", "words"),
    [
        (LISTED, {"ids.txt": '{"id": 1}\n{"id": 2}\n'}, "is JSON"),
        (LISTED, {"ids.txt": "ann\nbob\n", ".gitignore": "ids.txt\n"}, "git add -f ids.txt"),
        (PLAIN + 'record_schema = "s.json"', {"s.json": '{"properties": {"acc": {"$ref": "#/no"}}}'}, "leads nowhere"),
        (STAGE + KNOWN, {"old.csv": RESULTS["out/r.csv"]}, "nothing is predicted"),
        (STAGE + 'records = "events.*"', {}, "no known format"),
        (PLAIN + 'columns = { ac = "Top 1" }', {}, "Did you mean"),
    ],
    ids=["levels in JSON Lines", "ignored levels", "a reference", "only known records", "no format", "a slip"],
)
def test_dead_ends_are_found_before_the_freeze(lab, protocol, files, words):
    lab.draft(protocol, files=files)
    assert words in lab.text("validate", status=2)


def test_a_log_that_broke_off_stops_a_demand_also_when_it_is_judged_again(lab, tmp_path):
    again = (
        '[stages.again]\nrecords_from = "pilot"\nfactors = { seed = "1..3" }\nunit = "seed"\nchecks.c = "min(acc) > 0"'
    )
    log = "seed,epoch,acc\n1,0,0.90\n2,0,0.92\n3,0,0.94\n3,1,\n"
    lab.freeze(f'{IMPORTED}take = "last"\n{again}').put({"out/pilot.csv": log})
    assert "broke-off" in disclosed(lab.gate("check", "pilot"))
    assert "broke-off" in disclosed(lab.gate("check", "again"))
    clone = lab.clone(tmp_path / "clone")
    assert "broke-off" in clone.gate("audit", "--require", "pilot", status=4)["unmet"][0]
    assert clone.gate("audit", "--require", "pilot", "--allow", "broke-off")["ok"]


def test_two_sources_may_share_a_committed_file_although_only_one_has_a_lookup(lab):
    sources = """records = [
  { path = "out/r.csv", where = "part == 1", lookup = [{ path = "runs.csv", on = "run" }] },
  { path = "out/r.csv", where = "part == 2" },
]
"""
    files = {"out/r.csv": "part,run,seed,acc\n1,x,1,0.6\n2,y,2,0.8\n"}
    lab.freeze(STAGE + sources).put(files | RUNS).save()
    assert lab.gate("check", "s")["checks"]["c"]["observed"] == pytest.approx(0.7)
