"""`gate init`."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..errors import InvalidError, listed
from ..repo.commit import committer
from ..repo.git import GitError, join_with_nul, run_git
from ..repo.study import write_whole
from .schema import schema

EXAMPLES = Path(__file__).parent.parent / "examples"


class Started(NamedTuple):
    """A new study."""

    folder: Path
    files: list[str]
    uncommitted: str = ""
    """What git said, if it would not commit the files."""


def init(folder: Path) -> Started:
    """Writes a small working study and commits it. No file that exists is touched."""
    files = example("starter")
    files["protocols/protocol.schema.json"] = json.dumps(schema("protocol"), indent=2).encode() + b"\n"
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = b"__pycache__/\n/report.html\n"
    present = [path for path in files if (folder / path).exists()]
    if present:
        raise InvalidError("exists", f"{folder} has {listed(present)} already.", "Name a new folder: `gate init DIR`.")

    folder.mkdir(parents=True, exist_ok=True)
    committer(folder)
    if _needs_a_repository(folder):
        run_git(folder, "init", "--quiet")
    try:
        commit_files(folder, files, "Start a study")
    except GitError as error:
        return Started(folder, list(files), error.message)
    return Started(folder, list(files))


def init_blank(folder: Path) -> Started:
    """Writes a commented protocol to fill in, and nothing else. It is a draft, so it is not committed."""
    path = "protocols/study.toml"
    if os.path.lexists(folder / path):
        raise InvalidError("exists", f"{folder} has {path} already.", "Rename it, or fill it in.")
    write_whole(folder / path, (EXAMPLES / "blank.toml").read_bytes())
    return Started(folder, [path])


def example(name: str) -> dict[str, bytes]:
    """The files of an example that ships with the package."""
    files = {}
    for path in sorted((EXAMPLES / name).rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            files[path.relative_to(EXAMPLES / name).as_posix()] = path.read_bytes()
    return files


def _needs_a_repository(folder: Path) -> bool:
    """Whether a folder is in no repository, or in one that ignores it."""
    if not run_git(folder, "rev-parse", "--git-dir", accept=(0, 128)):
        return True
    return bool(run_git(folder, "check-ignore", "./", accept=(0, 1, 128)))


def commit_files(folder: Path, files: Mapping[str, bytes], message: str) -> None:
    """Writes these files, and makes an ordinary commit of just them."""
    for path, data in files.items():
        write_whole(folder / path, data)
    from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
    paths = join_with_nul(files)
    run_git(folder, "--literal-pathspecs", "add", "--force", *from_input, feed=paths)
    run_git(folder, "--literal-pathspecs", "commit", "--quiet", "--only", "-m", message, *from_input, feed=paths)
