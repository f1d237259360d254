"""Evidence that an earlier release wrote opens and verifies. These archives are never changed."""

import shutil

from builder import PROJECT, disclosed


def test_the_first_evidence_of_format_1(lab):
    shutil.unpack_archive(PROJECT / "tests/fixtures/evidence-1.tar.gz", lab.path, filter="data")
    audit = lab.save().gate("audit", "--milestone", "8", "--rerun", "1")
    assert disclosed(audit) == {"second-look", "order-unproven"}
    assert audit["verified"][0] == "3 verdicts, derived again from 57 records"
    assert lab.gate("check", "grid", status=1) == lab.load("gates/oral-b-v2/grid.json")
    assert lab.gate("check", "r2") == lab.load("gates/oral-b-v2-recovery/r2.json")
    shown = (PROJECT / "README.md").read_text().partition("$ gate check r1\n")[2].partition("```")[0]
    assert shown == lab.text("check", "r1")
