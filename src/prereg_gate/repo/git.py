"""Runs git's plumbing, shielded from the user's and a stranger's settings.

What happened is read from exit codes and from the output that git keeps stable for scripts. Git's messages are only
passed on to people.
"""

from __future__ import annotations

import copy
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from ..errors import NotNowError
from ..evidence.formats import sha256
from ..evidence.pointers import pointed_at
from .study import Study

# The modes of the entries of a tree.
FILE = "100644"
LINK = "120000"
SUBMODULE = "160000"

# Git sees only those of the caller's GIT_* variables that start with one of these. Inside a hook, the others point at
# another index or repository.
_ALLOWED_VARIABLES = (
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_",
    "GIT_EXEC_PATH",
    "GIT_SSH",
    "GIT_SSL_",
)
_VARIABLES = {
    # A replacement object or a graft could hide the commit in which evidence first stood.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": os.devnull + "/none",
    # A command that only reads must not take the index from under the user.
    "GIT_OPTIONAL_LOCKS": "0",
    # Output is read whole, so a flush after each line would only cost time.
    "GIT_FLUSH": "0",
    # A partial clone must not fetch behind our back, with a program that a stranger's settings may name.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
}
_SETTINGS = (
    # Auditing a stranger's repository must not run a program that its settings name.
    *("-c", "core.fsmonitor=false"),
    *("-c", f"core.hooksPath={os.devnull}"),
    # Evidence is compared in LF form, so a change of line ends is no reason to refuse a file.
    *("-c", "core.safecrlf=false"),
    # Git for Windows otherwise refuses a path of more than 260 characters, as one in a snapshot may well be.
    *("-c", "core.longpaths=true"),
)
# The commands that can start a hook.
_WRITING = {"add", "checkout-index", "fast-import", "read-tree", "update-index", "update-ref", "write-tree"}


class NoGitError(NotNowError):
    """Git is not installed, or the study is in no repository."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__("no-git", message, remedy)


class GitError(NotNowError):
    """A git command failed. The message holds what git said."""

    def __init__(self, command: str, output: str) -> None:
        super().__init__(
            "git-failed",
            f"`git {command}` failed: {output.strip()}",
            "Deal with what git says, then run the command again.",
        )


def run_git(
    folder: Path,
    *words: str,
    feed: bytes | None = None,
    accept: tuple[int, ...] = (0,),
    variables: dict[str, str] | None = None,
) -> bytes:
    """Runs one git command in `folder`, and returns its output.

    `feed` is its input, and `variables` are added to its environment. An exit code outside `accept` is a GitError.
    """
    variables = variables or {}
    brings_own_settings = "GIT_CONFIG_COUNT" in variables
    if _subcommand(words) in _WRITING and not brings_own_settings:
        variables = _named_hooks_off(folder) | variables
    command = [_program(tuple(os.get_exec_path())), *_SETTINGS, *words]
    environment = _inherited_variables() | _VARIABLES | variables
    pipe = subprocess.PIPE
    # `subprocess.run` would kill git on Ctrl-C, and git would then leave its lock files behind.
    with subprocess.Popen(command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        output, errors = process.communicate(feed)
    if process.returncode not in accept:
        raise GitError(_subcommand(words), os.fsdecode(errors))
    return output


@cache
def _program(search_path: tuple[str, ...]) -> str:
    """Finds git. Stops: a stranger's study bringing its own `git` along, which Windows would look for first."""
    name = "git.exe" if sys.platform == "win32" else "git"
    for folder in filter(os.path.isabs, search_path):
        program = shutil.which(os.path.join(folder, name))
        if program:
            return program
    raise NoGitError("git is not on the PATH.", "Install git.")


def _inherited_variables() -> dict[str, str]:
    """Returns the part of this process's environment that git may see."""
    variables = os.environ.items()
    return {name: value for name, value in variables if name.startswith(_ALLOWED_VARIABLES) or name[:4] != "GIT_"}


@cache
def _named_hooks_off(folder: Path) -> dict[str, str]:
    """Variables that switch off each hook that git's settings name. `core.hooksPath` does not reach those."""
    keys = run_git(folder, "config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$", accept=(0, 1))
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {}
    for key in dict.fromkeys(split_at_nul(keys)):
        variables[f"GIT_CONFIG_KEY_{count}"] = key.removesuffix("event") + "enabled"
        variables[f"GIT_CONFIG_VALUE_{count}"] = "false"
        count += 1
        variables["GIT_CONFIG_COUNT"] = str(count)
    return variables


def _subcommand(words: Sequence[str]) -> str:
    """Returns the first word that is neither an option nor a setting."""
    return next(word for word in words if not word.startswith("-") and "=" not in word)


def split_at_nul(output: bytes) -> list[str]:
    """Splits the output of a command that was given `-z` into its fields."""
    return os.fsdecode(output).split("\0")[:-1]


def tree_listing(output: bytes) -> Iterator[tuple[str, str, str]]:
    """Yields the path, the mode and the id of each entry that `ls-tree -z` gave."""
    for entry in split_at_nul(output):
        header, _, path = entry.partition("\t")
        mode, _, object_id = header.split(" ")
        yield path, mode, object_id


def join_with_nul(paths: Iterable[str]) -> bytes:
    """Joins paths into the input of a command that is given `-z`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def join_lines(ids: Iterable[str]) -> bytes:
    """Joins ids into the input of a command that reads one on each line."""
    return "".join(f"{object_id}\n" for object_id in ids).encode()


def _has_repository(folder: Path) -> bool:
    """Tells whether `folder` has a `.git` of its own. In a linked worktree or a submodule, that is a file."""
    return os.path.isfile(folder / ".git") or os.path.lexists(folder / ".git" / "HEAD")


class Git:
    """The repository that holds a study. Commands run at the repository's root, and their paths start there."""

    top: Path
    """The root of the work tree."""
    prefix: str
    """The study's folder from the root, with a slash at its end. Empty if the study is at the root."""
    own_dir: Path
    """The git folder of this worktree alone, which holds its HEAD and its index."""
    common_dir: Path
    """The git folder that all worktrees share, which holds the objects and the refs."""
    private: Path
    """The tool's own folder: shared by all worktrees, and out of reach of `git clean`."""
    shallow: bool
    """Whether this clone lacks part of its history."""

    def __init__(self, study: Study) -> None:
        queries = ("--is-shallow-repository", "--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")
        try:
            output = run_git(study.root, "rev-parse", "--path-format=absolute", *queries)
        except GitError:
            if any(_has_repository(folder) for folder in (study.root, *study.root.parents)):
                raise  # git will not use the repository, and says why
            remedy = "Run `git init` and commit the study."
            if (study.root / "gates").is_dir():
                remedy = "Get a clone of the study. To audit its files alone, run `gate audit --no-history`."
            raise NoGitError(f"{study.root} is not in a git repository.", remedy) from None
        shallow, top, own_dir, common_dir, prefix = os.fsdecode(output).split("\n")[: len(queries)]
        self.study = study
        self.top = Path(top)
        self.prefix = prefix
        self.own_dir = Path(own_dir)
        self.common_dir = Path(common_dir)
        self.private = self.common_dir / "gate"
        self.shallow = shallow == "true"

    def __call__(self, *words: str, feed: bytes | None = None, accept: tuple[int, ...] = (0,)) -> bytes:
        """Runs one git command at the repository's root, as `run_git` does."""
        try:
            return run_git(self.top, *words, feed=feed, accept=accept)
        except GitError:
            if self.is_partial and _subcommand(words) in ("cat-file", "diff-tree", "ls-tree", "rev-list"):
                raise self.partial_clone_error() from None
            raise

    @cached_property
    def is_partial(self) -> bool:
        """Whether the clone was made with `--filter`, and so may lack objects."""
        return any(self.common_dir.glob("objects/pack/*.promisor"))

    @property
    def has_reftable(self) -> bool:
        """Whether refs and their logs are kept in a reftable, and not as files."""
        return (self.common_dir / "reftable").exists()

    def partial_clone_error(self) -> NotNowError:
        """Says that an object which is needed is not here."""
        message = "This is a partial clone, and it lacks earlier versions of files that must be read."
        remedy = "Run `git config --unset remote.origin.partialclonefilter && git fetch --refetch origin`."
        return NotNowError("partial-clone", message, remedy)

    def at(self, folder: str) -> Git:
        """Returns the same repository, for a study in another folder. That need not exist in the work tree."""
        other = copy.copy(self)
        other.study = Study(self.top / folder)
        other.prefix = folder
        return other

    def resolve(self, revision: str) -> str:
        """Returns the id of the commit that `revision` names, or "" if it names none."""
        words = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return self(*words, accept=(0, 1, 128)).decode().strip()

    def from_top(self, path: str) -> str:
        """Turns a path from the study's folder into one from the repository's root."""
        if path.startswith(".."):
            return os.path.normpath(self.prefix + path).replace(os.sep, "/")
        return self.prefix + path

    def from_study(self, path: str) -> str:
        """Turns a path from the repository's root into one from the study's folder."""
        if path.startswith(self.prefix):
            return path.removeprefix(self.prefix)
        return os.path.relpath(path, self.prefix).replace(os.sep, "/")

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Returns the content of each of these objects that exists, by its id. One process reads them all."""
        request = join_lines(dict.fromkeys(ids))
        if not request:
            return {}
        # Each answer is "<id> <type> <size>\n<content>\n", or else "<id> missing\n".
        output = self("cat-file", "--batch", "--buffer", feed=request)
        contents = {}
        position = 0
        while position < len(output):
            header_end = output.index(b"\n", position)
            header = output[position:header_end].decode().split()
            position = header_end + 1
            if len(header) == 3:
                object_id, _, size = header
                content_end = position + int(size)
                contents[object_id] = output[position:content_end]
                position = content_end + 1
            elif self.is_partial:
                raise self.partial_clone_error()
        return contents

    def contents(self, ids: Iterable[str]) -> dict[str, bytes]:
        """As `blobs`, with each Git LFS pointer replaced by its content, where this clone has that."""
        return {object_id: self.fetched(data) for object_id, data in self.blobs(ids).items()}

    def fetched(self, data: bytes) -> bytes:
        """The content that a Git LFS pointer stands for, if this clone has it. Any other data stays as it is."""
        sha = pointed_at(data)
        if sha is None:
            return data
        place = self.common_dir / "lfs" / "objects" / sha[:2] / sha[2:4] / sha
        content = place.read_bytes() if place.is_file() else b""
        return content if sha256(content) == sha else data

    def tree(self, commit: str, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yields the path and the blob id of each file under `paths` in a commit."""
        for path, _, blob in tree_listing(self("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *paths)):
            yield path, blob
