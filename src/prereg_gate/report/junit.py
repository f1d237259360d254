"""A verdict, an audit or a refusal as JUnit XML. It holds a failure or an error just when the exit code is not 0.

GitLab shows the name of each case, and the text of one that did not pass. It shows neither a `message` attribute nor a
suite's `system-out`, and of two cases with one name it shows the first.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..engine.result import Disclosure, Outcome, Result
from ..errors import GateError
from .outcomes import comparison, failing_points
from .text import safe

if TYPE_CHECKING:
    from ..verifier.audit import Audit


class _Case(NamedTuple):
    """One test case."""

    name: str
    detail: str
    problem: str | None = None
    """The message, if the case did not pass."""
    problem_tag: Literal["failure", "error", "skipped"] = "failure"


def junit(subject: Result | Audit | GateError) -> bytes:
    """Returns an XML file with one test suite."""
    if isinstance(subject, GateError):
        return _suite("gate", [_Case(subject.code, subject.remedy, subject.message, "error")])
    if isinstance(subject, Result):
        return _suite(f"{subject.protocol}/{subject.stage}", list(_verdict_cases(subject)), subject.disclosures)
    return _suite("audit", list(_audit_cases(subject)), subject.disclosures)


def _verdict_cases(result: Result) -> Iterator[_Case]:
    # A stage can be inconclusive although every rule holds, so the verdict is a case of its own.
    problem = None
    if result.verdict != "pass":
        problem = " ".join([f"The verdict is {result.verdict}.", *result.reasons])
    yield _Case("verdict", f"{result.verdict}, outcome {result.outcome}" if result.outcome else result.verdict, problem)
    for name, outcome in result.validity.items():
        yield _outcome_case(f"validity.{name}", outcome)
    for name, outcome in result.checks.items():
        yield _outcome_case(f"checks.{name}", outcome)


def _outcome_case(name: str, outcome: Outcome) -> _Case:
    detail = "\n".join([outcome.rule, comparison(outcome), *failing_points(outcome)])
    return _Case(name, detail, None if outcome.passed else comparison(outcome))


def _audit_cases(audit: Audit) -> Iterator[_Case]:
    yield _Case("record", "\n".join(audit.verified), None if audit.ok else "The audit fails.")
    for violation in audit.violations:
        yield _Case(f"{violation.code} {violation.id}", violation.remedy, violation.message)
    for position, demand in enumerate(audit.unmet, start=1):
        yield _Case(f"demand {position}", demand, f"Demand not met: {demand}.")


def _disclosure_cases(disclosures: Sequence[Disclosure]) -> Iterator[_Case]:
    """Yields a skipped case for each code. That stands out among passes, and fails no job."""
    messages: dict[str, list[str]] = {}
    for disclosure in disclosures:
        messages.setdefault(disclosure.code, []).append(disclosure.message)
    for code, lines in messages.items():
        yield _Case(f"disclosed.{code}", "", "\n".join(lines), "skipped")


def _suite(name: str, cases: Sequence[_Case], disclosures: Sequence[Disclosure] = ()) -> bytes:
    name = _xml_text(name)
    cases = [*cases, *_disclosure_cases(disclosures)]
    problem_tags = [case.problem_tag for case in cases if case.problem]
    counts = {
        "tests": str(len(cases)),
        "failures": str(problem_tags.count("failure")),
        "errors": str(problem_tags.count("error")),
    }
    root = Element("testsuites", counts, name="gate")
    suite = SubElement(root, "testsuite", counts, name=name, skipped=str(problem_tags.count("skipped")))
    for case in cases:
        element = SubElement(suite, "testcase", classname=name, name=_xml_text(case.name))
        text = case.detail
        if case.problem:
            body = SubElement(element, case.problem_tag, message=_xml_text(case.problem))
            if case.problem not in text:
                text = f"{case.problem}\n{text}".strip()
        else:
            body = SubElement(element, "system-out")
        body.text = _xml_text(text)
    disclosure_lines = [f"{disclosure.code}: {disclosure.message}" for disclosure in disclosures]
    SubElement(suite, "system-out").text = _xml_text("\n".join(disclosure_lines))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _xml_text(text: str) -> str:
    """Replaces what XML has no way to write: control characters, U+FFFE and U+FFFF."""
    return re.sub("[\ufffe\uffff]", "\ufffd", safe(text))
