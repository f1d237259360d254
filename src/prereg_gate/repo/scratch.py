"""The code that made a record, rebuilt in a scratch folder. It is found by content; a commit id is only a hint."""

from __future__ import annotations

import posixpath
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from ..errors import NotNowError, listed
from ..evidence.store import LockedProtocol
from .bound import observe
from .git import Git, run_git
from .study import Study
from .trees import WorkTree
from .worktree import CodeWatch


def rebuild(
    git: Git,
    folder: Path,
    commit: str,
    locked: LockedProtocol,
    watch_of: Callable[[Git], CodeWatch],
    excused: Collection[str],
) -> tuple[Study, list[str]]:
    """Checks out `commit`, with each file put back as it was at the freeze, except the `excused` ones.

    Unbound files whose frozen content is in no commit, as after a squash, are left out and returned.
    """
    run_git(folder, "clone", "--quiet", "--shared", "--no-checkout", "--", str(git.top), ".")
    run_git(folder, "checkout", "--quiet", "--detach", commit)
    prefix = git.prefix if (folder / git.prefix / "protocols").is_dir() else locked.lock.folder
    root = Path(Study(folder).real(prefix))
    root.mkdir(parents=True, exist_ok=True)
    study = WorkTree(root)

    watch = watch_of(Git(study))
    wanted = {path: blob for path, blob in watch.differences().items() if path not in excused}
    bound = _not_as_frozen(study, locked)
    _borrow(git.study, study, bound)
    for path in bound:
        blob = watch.frozen.get(posixpath.normpath(locked.lock.folder + path))
        if blob:
            wanted[path] = blob
    contents = git.blobs(blob for blob in wanted.values() if blob and blob.isalnum())
    settable = {path: blob for path, blob in wanted.items() if blob in contents or path not in bound}
    _put_back(study, {path: contents.get(blob or "") for path, blob in settable.items()})

    lacking = _not_as_frozen(study, locked)
    if lacking:
        raise NotNowError("code-lost", f"the frozen content of {listed(lacking, 4)} is not here", "Fetch it.")
    return study, sorted(path for path, blob in settable.items() if blob and blob not in contents)


def _not_as_frozen(study: WorkTree, locked: LockedProtocol) -> list[str]:
    bound = observe(study, locked, everything=True)
    return [*bound.changed, *bound.missing, *bound.absent]


def _put_back(study: Study, files: Mapping[str, bytes | None]) -> None:
    for path, content in files.items():
        target = Path(study.real(path))
        if content is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        elif target.is_file():
            target.unlink()


def _borrow(source: Study, target: Study, paths: Iterable[str]) -> None:
    """Bound data that git does not hold is copied from the work tree."""
    for path in paths:
        if source.is_file(path):
            Path(target.real(path)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source.real(path), target.real(path))
