"""A verdict, an audit or a refusal as Markdown, for a CI job's summary."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..engine.result import Result
from ..errors import GateError
from .audit import audit_report
from .document import Section
from .markdown import markdown
from .replies import refusal
from .verdict import verdict

if TYPE_CHECKING:
    from ..verifier.audit import Audit


def summary(subject: Result | Audit | GateError) -> str:
    """Returns what the terminal shows, under a heading that gives the outcome."""
    if isinstance(subject, Result):
        return markdown(verdict(subject))
    if isinstance(subject, GateError):
        title = f"Refused: {subject.code} (exit code {subject.exit_code})"
        return markdown([Section(title, refusal(subject), level=3)])
    return markdown([Section(f"Audit: {_outcome(subject)}", audit_report(subject), level=3)])


def _outcome(audit: Audit) -> str:
    if not audit.ok:
        return "the study fails its audit"
    if audit.unmet:
        return "a demand is not met"
    return "no violation was found"
