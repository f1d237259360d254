"""Builds a lock."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path, PurePosixPath

from ..errors import NotNowError, listed
from ..evidence import kinds
from ..evidence.formats import encode, lf, sha256
from ..evidence.models import TOOL, Critical, Lock, TrackedFiles
from ..protocol.paths import Pattern
from ..protocol.stage import Protocol
from ..repo import worktree
from ..repo.clock import now
from ..repo.digests import Digest, digests
from ..repo.git import Git
from ..repo.ignore import ignored_among
from ..repo.selection import Selection
from ..verifier.state import State
from .workspace import Workspace


def bare_lock(state: State, protocol: Protocol, tracked: TrackedFiles) -> Lock:
    """A lock that binds only the texts that it holds. That is enough to ask the verifier whether a draft fits."""
    evidence = state.evidence
    witnessed = evidence.witnessed
    for stage in protocol.stages.values():
        if stage.continued and stage.continued.ref in evidence.stages:
            witnessed |= evidence.stages[stage.continued.ref].hashes
    texts = {**protocol.inputs, protocol.path: protocol.text}
    return Lock(
        format=kinds.LOCK.format,
        protocol=protocol.id,
        revision=protocol.revision.number,
        time=now(),
        commit=state.facts.head,
        tool=TOOL,
        bindings={path: sha256(text.encode()) for path, text in texts.items()} | evidence.verdict_hashes,
        preserved=[protocol.path],
        binary=[],
        untracked=[],
        patterns=[],
        ignore_rules={},
        folder=evidence.custody.folder,
        code=sha256(encode(tracked)),
        critical_values=[],
        seen=evidence.seen,
        witnessed=witnessed,
        inputs=dict(protocol.inputs),
        text=protocol.text,
    )


def full_lock(
    workspace: Workspace, state: State, protocol: Protocol, selection: Selection, tracked_files: TrackedFiles
) -> Lock:
    """The lock, with the hash of every bound file. Raises if one of them could not be verified from a clone."""
    git = workspace.git
    tracked = worktree.tracked(git, submodules=True)
    ignore_rules = _ignore_rules(git, selection.patterns, tracked)
    ignored = ignored_among(ignore_rules, set(map(git.from_top, selection.beside)) - tracked)
    beside = {path for path in selection.beside if git.from_top(path) not in ignored}
    paths = selection.bound | selection.preserved | beside

    _require_plain_names(paths)
    untracked = _untracked(workspace, paths, {protocol.path} | selection.named, tracked)
    _require_evidence_not_ignored(git, protocol)
    hashed = _hash_all(workspace, paths)
    return bare_lock(state, protocol, tracked_files).model_copy(
        update={
            "bindings": {path: hashed[path].sha for path in sorted(hashed)} | state.evidence.verdict_hashes,
            "preserved": sorted(selection.preserved),
            "binary": sorted(path for path, digest in hashed.items() if digest.binary),
            "raw_hashes": _raw_hashes(git, hashed, tracked_files),
            "links": _links(workspace, paths),
            "untracked": sorted(untracked),
            "patterns": selection.patterns,
            "ignore_rules": ignore_rules,
            "critical_values": _critical_values(protocol),
        }
    )


def _raw_hashes(git: Git, hashed: dict[str, Digest], tracked_files: TrackedFiles) -> dict[str, str]:
    raw = {path: tracked_files.filtered.get(git.from_top(path)) for path in sorted(hashed)}
    return {path: sha for path, sha in raw.items() if sha and sha != hashed[path].sha}


def _links(workspace: Workspace, paths: set[str]) -> dict[str, list[str]]:
    """What git must put back to restore each bound path that leads through a link."""
    study = workspace.study
    links = {}
    for path in sorted(paths):
        target = os.path.relpath(study.real(path), study.root).replace(os.sep, "/")
        if target != path:
            on_the_way = [*reversed(PurePosixPath(path).parents), PurePosixPath(path)]
            first_link = [str(part) for part in on_the_way if (study.root / part).is_symlink()][:1]
            links[path] = [*first_link, target]
    return links


def _critical_values(protocol: Protocol) -> list[Critical]:
    planned: dict[tuple[int, float], float] = {}
    for stage in protocol.stages.values():
        planned |= stage.rules.planned_criticals
    return [Critical(df=df, level=level, value=value) for (df, level), value in sorted(planned.items())]


def _ignore_rules(git: Git, patterns: list[str], tracked: set[str]) -> dict[str, str]:
    """The committed .gitignore files above and inside the bound folders."""
    bases = [posixpath.normpath(git.from_top(Pattern(text).base) or ".").removesuffix(".") + "/" for text in patterns]
    names = []
    for path in tracked:
        if posixpath.basename(path) == ".gitignore":
            folder = path.removesuffix(".gitignore")
            if any(base.startswith(folder) or path.startswith(base.lstrip("/")) for base in bases):
                names.append(path)
    blobs = dict(git.tree("HEAD", names)) if names else {}
    contents = git.blobs(blobs.values())
    return {path: lf(contents[blob]).decode("utf-8-sig", "replace") for path, blob in blobs.items()}


def _require_plain_names(paths: set[str]) -> None:
    unwritable = [worktree.printable(path) for path in paths if worktree.printable(path) != path]
    if unwritable:
        raise NotNowError("file-name", f"The name of a bound file is not UTF-8: {listed(unwritable)}.", "Rename it.")


def _untracked(workspace: Workspace, paths: set[str], code: set[str], tracked: set[str]) -> set[str]:
    """The bound files that a clone may lack: those of submodules, and ignored data. All others must be committed."""
    git = workspace.git
    study = workspace.study
    own = worktree.tracked(git, submodules=False)
    # A file reached through a linked folder is tracked, or ignored, under its real name.
    real_names = {}
    for path in paths:
        if git.from_top(path) not in own:
            real_names[path] = Path(study.real(path)).relative_to(study.top).as_posix()

    loose = [path for path, name in real_names.items() if name not in tracked]
    ignored = worktree.ignored(git, [real_names[path] for path in loose])
    # Stops: binding a runner that no reviewer can read.
    uncommitted = sorted(path for path in loose if real_names[path] not in ignored or path in code)
    if uncommitted:
        raise NotNowError(
            "uncommitted-work",
            f"The protocol and its bound files must be committed, and these are not: {listed(uncommitted)}.",
            "Run `git add` on them and commit. A large file may be git-ignored instead, if `bind` names it.",
        )
    return {path for path, name in real_names.items() if name not in own}


def _require_evidence_not_ignored(git: Git, protocol: Protocol) -> None:
    lock = kinds.LOCK.path(protocol.id)
    if worktree.ignored(git, [git.from_top(lock)]):
        raise NotNowError(
            "evidence-ignored",
            f"git is told to ignore {lock}, so the evidence could be lost from commits.",
            "Remove that rule, or end .gitignore with the lines `!gates/` and `!gates/**`.",
        )


def _hash_all(workspace: Workspace, paths: set[str]) -> dict[str, Digest]:
    hashed = {path: digest for path, digest in digests(workspace.study, sorted(paths), None) if digest}
    lacking = [path for path in paths if path not in hashed or hashed[path].pointer]
    if lacking:
        message = f"The content of {listed(lacking)} is not here."
        raise NotNowError("bound-data-absent", message, "Mend the link, or run `git lfs pull`.")
    return hashed
