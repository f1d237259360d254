"""`gate report`."""

from __future__ import annotations

import posixpath
from pathlib import Path

from ..errors import GateError, InvalidError, ViolationError, counted
from ..evidence import kinds
from ..protocol.stage import Protocol
from ..repo.catalogue import Entry, protocol_named
from ..repo.digests import digest_of
from ..repo.git import NoGitError
from ..repo.study import write_whole
from ..report.contents import Contents
from ..report.full_report import full_report
from ..verifier.audit import Audit
from ..verifier.state import State
from ..verifier.successions import Succession
from .audit import AuditOptions, audit
from .destination import destination
from .workspace import Workspace

SUFFIXES = {"html": ".html", "markdown": ".md"}
_MOST_COMPARED_FILES = 20
_LONGEST_COMPARED_FILE = 100_000  # bytes


def report(workspace: Workspace, name: str | None = None, format: str = "html", output: Path | None = None) -> Path:
    """Writes the report of a protocol, or with no `name` of them all. By default it goes in the study's folder."""
    root = workspace.study.root
    path = destination(output or root / f"report{SUFFIXES[format]}", root)
    write_whole(path, rendered(workspace, name, format).encode())
    return path


def rendered(workspace: Workspace, name: str | None, format: str) -> str:
    """The report as text."""
    contents = _contents(workspace, name)
    if format == "markdown":
        from ..report.markdown import markdown

        return markdown(full_report(contents))
    from ..report.html import page

    return page(contents.title, full_report(contents))


def _audited(workspace: Workspace) -> tuple[Audit, State] | tuple[None, None]:
    """A study that has only drafts needs no git, and has nothing to audit."""
    try:
        return audit(workspace, AuditOptions())
    except NoGitError:
        if workspace.locks.files:
            raise
        return None, None


def _names(workspace: Workspace, state: State | None, name: str | None) -> list[str]:
    """The latest freeze first, and drafts last. History may hold a protocol whose files are gone."""
    frozen = reversed(state.evidence.locked) if state else []
    entries = dict.fromkeys(frozen, Entry("", [], True)) | workspace.entries
    return list(entries) if name is None and entries else [protocol_named(entries, name)]


def _contents(workspace: Workspace, name: str | None) -> Contents:
    findings, state = _audited(workspace)
    protocols: list[Protocol] = []
    draft_hashes = {}
    errors: dict[str, GateError] = {}
    for protocol_id in _names(workspace, state, name):
        if state and protocol_id in state.evidence.locked:
            protocols.append(state.evidence.locked[protocol_id].protocol)
            continue
        try:
            draft = workspace.protocol(protocol_id)
        except (InvalidError, ViolationError) as error:
            errors[protocol_id] = error
            continue
        protocols.append(draft)
        draft_hashes[protocol_id] = digest_of(workspace.study.read(draft.path) or b"").sha

    # A failed audit is worth a page even with no protocol to show.
    if not protocols and (findings is None or findings.ok):
        raise next(iter(errors.values()))
    title = protocols[0].spec.title if protocols else workspace.study.root.name
    if len(protocols) > 1:
        title += f", and {counted(len(protocols) - 1, 'other protocol')}"
    unreadable = {protocol_id: error.message for protocol_id, error in errors.items()}
    changed_texts = {}
    if findings and state:
        for succession in findings.successions:
            changed_texts[succession.protocol] = _changed_texts(workspace, state, succession)
    return Contents(title, protocols, findings, state, draft_hashes, unreadable, changed_texts)


def _changed_texts(workspace: Workspace, state: State, succession: Succession) -> dict[str, tuple[str, str]]:
    """The two texts of each bound file that a successor has changed, as far as git holds them."""
    files = [file for file in succession.files if file.new][:_MOST_COMPARED_FILES]
    old = _frozen_texts(workspace, state, succession.supersedes, [file.name for file in files])
    new = _frozen_texts(workspace, state, succession.protocol, [file.name for file in files])
    return {path: (old[path], new[path]) for path in new if path in old and old[path] != new[path]}


def _frozen_texts(workspace: Workspace, state: State, protocol: str, paths: list[str]) -> dict[str, str]:
    """Those of the files that were short texts at a freeze."""
    lock = state.evidence.locked[protocol].lock
    tracked = state.evidence.store.get(kinds.CODE, kinds.CODE.path(protocol))
    blobs = {}
    for path in paths:
        blob = tracked.files.get(posixpath.normpath(lock.folder + path), "") if tracked else ""
        if blob.isalnum() and path not in lock.binary:
            blobs[path] = blob
    texts = {}
    for path, blob in blobs.items():
        data = workspace.git.blobs([blob]).get(blob)
        if data is None or len(data) > _LONGEST_COMPARED_FILE:
            continue
        # Stops: a list of frozen files that has the report show another text than the one that is bound.
        if path not in lock.bindings or digest_of(data).sha == lock.bindings[path]:
            texts[path] = data.decode(errors="replace")
    return texts
