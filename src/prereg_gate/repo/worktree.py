"""The tracked files: whether they are committed, and which of them differ from a freeze."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from ..errors import NotNowError, listed
from ..evidence.kinds import marks_a_study, split_repository_path
from .digests import Digest, digests
from .git import Git, join_with_nul, split_at_nul
from .study import Study

MOST_CHANGED = 100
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


def _code_among(paths: Collection[str]) -> list[str]:
    """Leaves out documents, and the evidence of every study."""
    evidence = {path: split for path in paths if (split := split_repository_path(path))}
    studies = {folder for folder, inside in evidence.values() if marks_a_study(inside)}
    code = []
    for path in paths:
        is_evidence = path in evidence and evidence[path][0] in studies
        if not is_evidence and ("prompt" in path.lower() or not _NOT_CODE.search(path)):
            code.append(path)
    return code


def code_files(git: Git) -> dict[str, str]:
    """Git's id for the present content of each tracked file that could be code, by its path from the root."""
    but_evidence = all_but_evidence(git)
    modified = set(split_at_nul(git("diff-files", "--name-only", "-z", "--ignore-submodules=none", *but_evidence)))
    index = {}
    for line in split_at_nul(git("ls-files", "-z", "--stage", "-v", *but_evidence)):
        header, _, path = line.partition("\t")
        index[path] = header

    blobs = {}
    to_hash = []
    for path in _code_among(index):
        flag, _, blob, _ = index[path].split(" ")
        # Stops: telling git not to look at a file, and then editing it.
        is_hidden = flag != "H" and os.path.isfile(git.top / path)
        if path in modified or is_hidden:
            blob = "changed"
            if "\n" not in path and os.path.isfile(git.top / path):
                to_hash.append(path)
        blobs[path] = blob
    if to_hash:
        feed = os.fsencode("".join(f"./{path}\n" for path in to_hash))
        blobs.update(zip(to_hash, git("hash-object", "--stdin-paths", feed=feed).decode().split(), strict=True))
    return {printable(path): printable(blob) for path, blob in blobs.items()}


def first_format_left_out(path: str) -> bool:
    """Whether `code/1`, which took some tracked files for documents or evidence, may not have listed a path."""
    is_document = bool(_NOT_CODE.search(path)) and "prompt" not in path.lower()
    return is_document or split_repository_path(path) is not None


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


class CodeWatch:
    """Names the tracked files that differ from a freeze. Git is asked again only after a file was touched."""

    def __init__(self, git: Git, frozen: Mapping[str, str], folder: str, exempt: Callable[[str, bool], bool]) -> None:
        """`folder` is where the study was at the freeze. `exempt` is asked of a path, and whether it is new."""
        self.git = git
        self.frozen = frozen
        self._folder = folder
        self._exempt = exempt
        self._watched: list[str] = []
        self._last_signature: object = None
        self._last_answer: list[str] = []

    def differences(self) -> dict[str, str | None]:
        """Each file that differs, by its path from the study, with git's id of what the freeze had there."""
        now = code_files(self.git)
        self._watched = [f"{self.git.top}/{path}" for path in now]
        then = {}
        for path in _code_among(self.frozen):
            blob = self.frozen[path]
            moved = self.git.prefix + path.removeprefix(self._folder)
            then[moved if path.startswith(self._folder) and moved in now else path] = blob
        paths = [path for path in now | then if now.get(path) != then.get(path) and " " not in then.get(path, "")]
        differing = {self.git.from_study(path): then.get(path) for path in paths}
        return {path: blob for path, blob in differing.items() if not self._exempt(path, blob is None)}

    def changed(self) -> list[str]:
        """The first of the files that differ."""
        signature = [_signature(path) for path in (str(self.git.own_dir / "index"), *self._watched)]
        if signature != self._last_signature:
            self._last_answer = sorted(self.differences())[:MOST_CHANGED]
            self._last_signature = signature
        return self._last_answer


def _signature(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size
