"""Git's plumbing, through GitPython's command wrapper, shielded from the user's and a stranger's settings."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from ..environment import CALLER_ENVIRONMENT
from ..errors import NotNowError
from .study import Study

_KEPT = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_SSH", "GIT_SSL_", "GIT_PYTHON_")
_ENVIRONMENT = {
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": os.devnull + "/none",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_FLUSH": "0",
}
_SETTINGS = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "core.safecrlf=false", "protocol.ext.allow=never")


class GitError(NotNowError):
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
    for name in CALLER_ENVIRONMENT:
        # Inside a hook, these point at another index or repository.
        if name.startswith("GIT_") and not name.startswith(_KEPT):
            os.environ.pop(name, None)
    if not shutil.which("git"):
        raise NotNowError("no-git", "git is not on the PATH.", "Install git.")
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
    from git.cmd import Git as Command

    with ExitStack() as stack:
        source = None
        if feed is not None:
            source = stack.enter_context(tempfile.TemporaryFile())
            source.write(feed)
            source.seek(0)
        status, output, errors = Command(folder).execute(
            ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *words],
            istream=source,
            env=_ENVIRONMENT | (variables or {}),
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
        )
    if status not in accept:
        raise GitError(next(word for word in words if word[0] != "-" and "=" not in word), errors)
    return bytes(output)


def fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


class Git:
    """Commands run at the repository's root, and their paths start there."""

    def __init__(self, study: Study) -> None:
        self.study = study
        queries = ("--is-shallow-repository", "--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")
        try:
            output = run_git(study.root, "rev-parse", "--path-format=absolute", *queries)
        except GitError as error:
            if "not a git repository" not in error.message:
                raise
            raise NotNowError(
                "no-git", f"{study.root} is not in a git repository.", "Run `git init` and commit the study."
            ) from None
        shallow, top, own, common, self.prefix = os.fsdecode(output).split("\n")[:5]
        self.shallow, self.top, self.own_dir = shallow == "true", Path(top), Path(own)
        self.private = Path(common) / "gate"
        """The tool's own folder: shared by all worktrees, and out of reach of `git clean`."""

    def __call__(self, *words: str, feed: bytes | None = None, accept: tuple[int, ...] = (0,)) -> bytes:
        return run_git(self.top, *words, feed=feed, accept=accept)

    def resolve(self, revision: str) -> str:
        """The commit's id, or nothing."""
        words = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return self(*words, accept=(0, 1, 128)).decode().strip()

    def from_top(self, path: str) -> str:
        return (
            os.path.normpath(self.prefix + path).replace(os.sep, "/") if path.startswith("..") else self.prefix + path
        )

    def from_study(self, path: str) -> str:
        return (
            path.removeprefix(self.prefix)
            if path.startswith(self.prefix)
            else os.path.relpath(path, self.prefix).replace(os.sep, "/")
        )

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """The content of each object that exists, from one process."""
        wanted = "".join(f"{each}\n" for each in dict.fromkeys(ids)).encode()
        output, at, found = self("cat-file", "--batch", "--buffer", feed=wanted) if wanted else b"", 0, {}
        while at < len(output):
            end = output.index(b"\n", at)
            name, *header = output[at:end].decode().split()
            at = end + 1
            if len(header) == 2:
                found[name] = output[at : at + int(header[1])]
                at += int(header[1]) + 1
        return found

    def tree(self, commit: str, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each file under `paths` in a commit, with its id."""
        for line in fields(self("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *paths)):
            header, _, path = line.partition("\t")
            yield path, header.rpartition(" ")[2]
