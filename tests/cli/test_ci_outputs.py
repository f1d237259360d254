"""`--junit` and `--github-summary`."""

from xml.etree import ElementTree

import pytest
from builder import IMPORTED, TABLE
from markdown_it import MarkdownIt


def cases(lab):
    """Each case's name, with the message of its failure or error. The counts must agree with them."""
    root = ElementTree.parse(lab / "junit.xml").getroot()
    for counts in (root, root[0]):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            assert int(counts.get(attribute)) == len(list(root.iter(tag)))
    assert int(root[0].get("skipped")) == len(list(root.iter("skipped")))
    for case in root.iter("testcase"):
        assert case[0].get("message", "") in (case[0].text or ""), "GitLab shows only the text"
    return {case.get("name"): case[0].get("message") for case in root.iter("testcase")}


def run(lab, *words, status=0):
    """The cases and the summary."""
    summary = lab.put({"summary.md": "Earlier."}) / "summary.md"
    lab.gate(*words, "--junit", "junit.xml", "--github-summary", status=status, GITHUB_STEP_SUMMARY=str(summary))
    assert summary.read_text().startswith("Earlier.\n### ")
    return cases(lab), summary.read_text()


def test_a_pass(passed):
    found, summary = run(passed, "check", "pilot")
    assert found == {"verdict": None, "checks.floor": None}
    assert (
        "a/pilot: PASS" in summary and r"| ok | floor | 0.901 | &gt;= 0.75 | +0.151 | `every(acc >= 0.75)` |" in summary
    )


def test_a_failure(failed):
    found, summary = run(failed, "check", "pilot", status=1)
    assert found == {"verdict": "The verdict is fail.", "checks.floor": "observed 0.501, needed >= 0.75"}
    assert "**FAIL**" in summary and "seed=1: 0.501" in summary


def test_an_inconclusive_stage_fails_although_its_checks_hold(lab):
    lab.freeze(IMPORTED + 'validity = { control = "sd(acc) < 0.001" }').put({"out/pilot.csv": TABLE})
    found, summary = run(lab, "check", "pilot", status=1)
    assert found["checks.bound"] is None and found["validity.control"] and "inconclusive" in found["verdict"]
    assert "imported" in summary and "imported" in (lab / "junit.xml").read_text()


def test_a_disclosure_is_a_skipped_case_of_a_check_and_of_an_audit(lab):
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE})
    for words in (["check", "pilot"], ["audit"]):
        (disclosure,) = lab.gate(*words, "--junit", "junit.xml")["disclosures"]
        assert cases(lab)["disclosed.imported"] == disclosure["message"]
        root = ElementTree.parse(lab / "junit.xml").getroot()
        assert (root.get("failures"), root[0].get("skipped")) == ("0", "1")


def test_a_refusal_replaces_an_earlier_pass(passed):
    run(passed, "check", "pilot")
    found, summary = run(passed, "check", "confirm", status=4)
    assert len(found) == 1 and all(found.values()) and "exit code 4" in summary


def test_an_honest_audit_of_a_failed_stage(failed):
    found, summary = run(failed, "audit")
    assert found == {"record": None}
    assert "no violation was found" in summary and "a/pilot: fail" in summary


def test_an_unmet_demand(passed):
    found, summary = run(passed, "audit", "--require", "confirm", status=4)
    assert found == {"record": None, "demand 1": "Demand not met: a/confirm has not passed."}
    assert "a demand is not met" in summary


def test_a_violation_with_markup_and_control_characters(passed):
    passed.replace("protocols/a.toml", "Pilot, then", r"<b>]]>&\uFFFF\u0085")
    found, summary = run(passed, "audit", status=3)
    (message,) = (message for name, message in found.items() if name.startswith("protocol-changed "))
    assert "<b>]]>&\ufffd\\x85" in message and found["record"]
    assert "fails its audit" in summary and "<b>" not in MarkdownIt().render(summary)


@pytest.mark.parametrize(
    ("options", "code"), [(["--junit", "gates/a/junit.xml"], "bad-output"), (["--github-summary"], "usage")]
)
def test_a_bad_output_is_refused_before_anything_is_recorded(lab, options, code):
    lab.freeze(IMPORTED).put({"out/pilot.csv": TABLE})
    assert lab.refusal("check", "pilot", *options, status=2) == code
    assert not (lab / "gates/a/pilot.json").exists()


def test_a_file_that_cannot_be_written_leaves_the_exit_code_alone(failed):
    assert "was not written" in failed.text("check", "pilot", "--junit", "README.md/junit.xml", status=1)
