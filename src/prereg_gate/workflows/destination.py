"""Where a report may be written: anywhere that does not harm a study."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from ..errors import InvalidError
from ..evidence.store import LockedProtocol
from ..protocol.paths import Pattern
from ..repo.ignore import ignored_among
from ..repo.study import find_root
from .workspace import Workspace


def destination(path: Path, start: Path) -> Path:
    """The file's real place, or a refusal. It is held against the study at `start`, and any that it would lie in."""
    path = path.absolute()
    real = Path(os.path.realpath(path.parent), path.name)
    objection = next(_objections(path, real, start), None)
    if objection:
        raise InvalidError("bad-output", f"{path} is not written, because {objection}.", "Name another file.")
    return real


def _objections(path: Path, real: Path, start: Path) -> Iterator[str]:
    if real.is_symlink():
        yield "it is a symbolic link"
    if real.exists() and not real.is_file():
        yield "it is not a regular file"
    if ".git" in map(str.casefold, real.parts):
        yield "it is among git's own files"
    roots = {find_root(start.resolve()), *(folder for folder in real.parents if (folder / "protocols").is_dir())}
    for root in filter(None, roots):
        yield from _harm_to_study(Workspace(root), path, real)


def _harm_to_study(workspace: Workspace, path: Path, real: Path) -> Iterator[str]:
    study = workspace.study
    # Stops: a stranger's study having the auditor's report overwrite one of the auditor's own files.
    if any(folder.is_symlink() and folder.parent.resolve().is_relative_to(study.top) for folder in path.parents):
        yield "it lies behind a symbolic link"
    if not real.is_relative_to(study.top):
        return
    name = Path(os.path.relpath(real, study.root)).as_posix()
    folder = name.casefold().partition("/")[0]
    if folder in ("gates", "protocols"):
        yield f"{folder}/ is not for reports"
    for locked in workspace.locks.locked.values():
        yield from _harm_to_protocol(study.root, locked, name)


def _harm_to_protocol(root: Path, locked: LockedProtocol, name: str) -> Iterator[str]:
    lock = locked.lock
    file = root / name
    bound_files = (root / path for path in lock.bindings)
    is_linked = file.exists() and any(bound.exists() and bound.samefile(file) for bound in bound_files)
    if name in lock.bindings or is_linked:
        yield f"`{locked.id}` binds it"
    matches_a_pattern = any(Pattern(text).matches(name) for text in lock.patterns)
    if matches_a_pattern and not ignored_among(lock.ignore_rules, [posixpath.normpath(lock.folder + name)]):
        yield f"it would be a new file among those that `{locked.id}` binds"
    templates = [source.template for stage in locked.protocol.stages.values() for source in stage.sources]
    if any(template and template.match(name) is not None for template in templates):
        yield f"`{locked.id}` reads its records there"
