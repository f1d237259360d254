"""The tracked files: which they are, and whether they are committed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import NotNowError, listed
from ..evidence.kinds import split_repository_path
from .digests import Digest, digests
from .git import Git, join_with_nul, split_at_nul
from .study import Study

_NOT_CODE = re.compile(
    r"""(?ix)
    \.(md|markdown|rst|adoc|org|tex|bib|bbl|sty|cls|bst|typ|pdf|html?|docx?|odt|rtf|pptx?|odp|key|epub|cff
       |png|jpe?g|gif|svg|webp|avif|heic|bmp|tiff?|eps|ico)$
    | (^|/)(docs?|papers?|notes)/.*\.txt$
    | (^|/)(readme|licen[sc]e|copying|notice|notes|paper|draft|abstract|todo|changelog|authors)(\.txt)?$
    | (^|/)\.git(ignore|keep)$
    | (^|/)protocols/([^/]+\.toml|protocol\.schema\.json)$
    """
)


def all_but_evidence(git: Git) -> tuple[str, ...]:
    """The end of a git command that is to pass over the study's own gates/."""
    return "--", ":(top)", f":(top,exclude,literal){git.prefix}gates"


def require_clean(git: Git) -> None:
    """Raises if a tracked file has changes that are not committed."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=none")
    lines = split_at_nul(git("status", *options, *all_but_evidence(git)))
    if lines:
        paths = listed(git.from_study(line[3:]) for line in lines)
        message = f"Tracked files have uncommitted changes: {paths}."
        raise NotNowError("uncommitted-work", message, "Commit or stash them.")


def tracked(git: Git, submodules: bool) -> set[str]:
    """The tracked files, by their paths from the repository's root."""
    options = ["--recurse-submodules"] if submodules else []
    return set(split_at_nul(git("ls-files", "-z", *options)))


def ignored(git: Git, paths: Iterable[str]) -> set[str]:
    """Those of some paths from the root that git is told to ignore."""
    feed = join_with_nul(f"./{path}" for path in paths)
    if not feed:
        return set()
    output = git("check-ignore", "-z", "--stdin", "--no-index", feed=feed, accept=(0, 1))
    return {path.removeprefix("./") for path in split_at_nul(output)}


def is_document(path: str) -> bool:
    """Whether a file's name shows that it is for people to read."""
    return bool(_NOT_CODE.search(path)) and "prompt" not in path.lower()


def first_format_left_out(path: str) -> bool:
    """Whether `code/1`, which took some tracked files for documents or evidence, may not have listed a path."""
    return is_document(path) or split_repository_path(path) is not None


def digest_at(place: Path, binary: bool) -> Digest | None:
    """The hash of the file at an absolute path, through any links. None if there is no file."""
    real = Path(os.path.realpath(place))
    if not real.is_file():
        return None
    folder = Study(real.parent)
    folder.top = folder.root  # a snapshot lies inside `.git`, where no study may read
    return dict(digests(folder, [real.name], [real.name] if binary else []))[real.name]


def printable(name: str) -> str:
    """A file name that JSON can hold, even if its bytes are not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
