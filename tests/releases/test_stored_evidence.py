"""Evidence that an earlier release wrote opens and verifies. These archives are never changed."""

import shutil

from builder import PROJECT, disclosed
from corpus import approximately, decision


def test_the_first_evidence_of_format_1(lab):
    shutil.unpack_archive(PROJECT / "tests/fixtures/evidence-1.tar.gz", lab.path, filter="data")
    audit = lab.save().gate("audit", "--milestone", "8", "--rerun", "1")
    assert disclosed(audit) == {"second-look", "order-unproven"}
    assert audit["verified"][0] == "3 verdicts, derived again from 57 records"
    for stage, status in (("oral-b-v2/grid", 1), ("oral-b-v2-recovery/r2", 0)):
        shown = lab.gate("check", stage, status=status)
        stored = lab.load(f"gates/{stage}.json")
        assert decision(shown) == approximately(decision(stored))
        assert disclosed(shown) == disclosed(stored)
    shown = (PROJECT / "README.md").read_text().partition("$ gate check r1\n")[2].partition("```")[0]
    assert shown == lab.text("check", "r1")
