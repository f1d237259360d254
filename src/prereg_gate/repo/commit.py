"""Writes evidence: one commit of exactly these files, pinned, with the user's own work left as it was.

A *pin* is a ref under refs/gate/ that keeps the commit whatever becomes of the branch. The steps are:

1. Write the journal, which names the pin.
2. Make the commit and its pin. This is the moment at which something is recorded.
3. Move the branch to the commit.
4. Write the files into the work tree, and add them to the index.
5. Remove the journal.

Whichever step is cut short, the next command either finds no pin and forgets the journal, or finishes the remaining
steps. So killing `gate` cannot take back a verdict.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..errors import NotNowError
from .git import Git, GitError, join_with_nul, run_git
from .history import changes_of
from .locks import locked, marker_advice
from .study import Study, remove_partial_files, write_whole

PATIENCE = 20  # seconds that a second writer waits
_INDEX_TRIES = 20
_INDEX_PAUSE = 0.1  # seconds between those tries
_LARGE_COMMIT = 1_000_000  # bytes
_RECOVERY_MESSAGE = "gate: finish an interrupted command"
# What git keeps in its folder while an operation waits for the user, and the command that began that operation.
_UNFINISHED_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_ATTRIBUTES_PATH = "gates/.gitattributes"
_ATTRIBUTES = b"# Evidence is kept in git itself, as it was written: no filter, such as Git LFS, may replace it.\n"
_ATTRIBUTES += b"* -filter -ident !working-tree-encoding !diff !merge\n"


class BusyError(NotNowError):
    """Another command is writing to the repository, so the same request may succeed in a moment."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__("busy", message, remedy)


def is_pending(git: Git) -> bool:
    """Tells whether a commit of evidence is under way in this worktree, or was cut short."""
    return _journal(git).exists()


@contextmanager
def writing(git: Git) -> Iterator[None]:
    """Lets one writer in at a time, and first finishes what a killed one left."""
    with alone(git):
        if is_pending(git):
            _recover(git)
        yield


def may_have_writers(git: Git) -> bool:
    """Whether a command has ever written here, and this user could wait for one."""
    return os.access(git.private, os.W_OK)


@contextmanager
def alone(git: Git) -> Iterator[None]:
    """Waits until no command is writing, and keeps all of them out meanwhile."""
    lock = git.private / "write.lock"
    with locked(lock, PATIENCE) as is_ours:
        if not is_ours:
            remedy = f"Try again when it has finished.{marker_advice([lock])}"
            raise BusyError("Another `gate` command is writing to this repository.", remedy)
        yield


def record(git: Git, files: Mapping[str, bytes], message: str) -> None:
    """Commits these files, whose paths start at the study's folder. Call it inside `writing`."""
    # Asked before the pin is made, or a link would leave a commit that can never be finished.
    _require_writable(git.study, files)
    if not os.path.lexists(git.study.root / _ATTRIBUTES_PATH):
        files = {_ATTRIBUTES_PATH: _ATTRIBUTES, **files}
    from_top = {git.prefix + path: content for path, content in files.items()}
    _commit(git, git.resolve("HEAD"), from_top, f"gate: {message}")


def committer(folder: Path) -> bytes:
    """Returns the name, address and time that git would put on a commit made in `folder`."""
    try:
        return run_git(folder, "var", "GIT_COMMITTER_IDENT").strip()
    except GitError:
        raise NotNowError(
            "no-identity",
            "git does not know who you are, so nothing can be committed.",
            'Run `git config --global user.name "..."` and `git config --global user.email "..."`.',
        ) from None


def _journal(git: Git) -> Path:
    return git.own_dir / "gate" / "pending"


def _folders_of(paths: Iterable[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths}


def _require_writable(study: Study, paths: Iterable[str]) -> None:
    for folder in _folders_of(paths):
        study.check_writable(f"{folder}/")


def _require_no_unfinished_operation(git: Git) -> None:
    """Refuses to commit in the middle of a merge or the like, whose `--abort` would drop the evidence."""
    # A reftable keeps some of these markers, in place of files.
    for marker, operation in _UNFINISHED_OPERATIONS.items():
        if (git.own_dir / marker).exists() or (git.has_reftable and marker.isupper() and git.resolve(marker)):
            raise NotNowError(
                "git-busy", f"A {operation} is under way.", f"Finish it, or run `git {operation} --abort`."
            )


def _commit(git: Git, parent: str, files: Mapping[str, bytes], message: str) -> None:
    """Takes all five steps. `parent` is "" on a branch that has no commit yet."""
    _require_no_unfinished_operation(git)
    pin = f"refs/gate/{os.urandom(10).hex()}"
    stream = _import_stream(pin, committer(git.top), parent, files, message)
    write_whole(_journal(git), pin.encode(), durable=True)
    _make_pin(git, pin, stream)
    _move_branch(git, parent, pin, message)
    _check_out(git, files)


def _import_stream(pin: str, identity: bytes, parent: str, files: Mapping[str, bytes], message: str) -> bytes:
    """Describes the commit in the format of git-fast-import(1), which bypasses the user's index, filters and hooks."""
    parts = [
        b"feature done\n",  # so that git rejects a stream that was cut short
        b"commit %b\n" % pin.encode(),
        b"committer %b\n" % identity,
        *_data_block(message.encode()),
    ]
    if parent:
        parts.append(b"from %b\n" % parent.encode())
    for path, content in files.items():
        quoted = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
        parts.append(b'M 100644 inline "%b"\n' % quoted)
        parts += _data_block(content)
    parts.append(b"done\n")
    return b"".join(parts)


def _data_block(content: bytes) -> list[bytes]:
    return [b"data %d\n" % len(content), content, b"\n"]


def _make_pin(git: Git, pin: str, stream: bytes) -> None:
    # Git's default level takes several times as long, and a commit of few files is unpacked again at once.
    settings: tuple[str, ...] = ("-c", "pack.compression=1")
    if len(stream) > _LARGE_COMMIT:
        # An uncompressed pack is several times faster still. It stays so until `git repack -a -d -F`.
        settings = ("-c", "fastimport.unpackLimit=0", "-c", "pack.compression=0", "-c", "core.bigFileThreshold=1m")
    try:
        git(*settings, "fast-import", "--quiet", "--depth=0", feed=stream)
    except GitError:
        if not git.resolve(pin):  # nothing was recorded, so nothing is left to finish
            _journal(git).unlink()
        raise


def _move_branch(git: Git, old: str, new: str, message: str) -> None:
    """Moves HEAD's branch only if it is still at `old`, so that a commit which the user made meanwhile is not lost."""
    git("update-ref", "-m", message, "HEAD", new, old)


def _check_out(git: Git, files: Mapping[str, bytes]) -> None:
    """Takes the last two steps: brings the work tree and the index up to the commit, and removes the journal."""
    work_tree = Study(git.top)
    _require_writable(work_tree, files)
    for path, content in files.items():
        work_tree.write(path, content)
    _add_to_index(git, files)
    _journal(git).unlink()


def _add_to_index(git: Git, paths: Iterable[str]) -> None:
    """Adds files to the index, with patience: an editor's `git status` holds the index for a moment.

    Git has no exit code for that, and its lock may be gone before we can look. So any failure is tried again.
    """
    feed = join_with_nul(paths)
    for tries_left in reversed(range(_INDEX_TRIES)):
        try:
            git("update-index", "--add", "-z", "--stdin", feed=feed)
            return
        except GitError:
            if not tries_left:
                raise
        time.sleep(_INDEX_PAUSE)


def _recover(git: Git) -> None:
    """Finishes the commit that the journal names, from wherever it was cut short."""
    pinned = git.resolve(_journal(git).read_text())
    if not pinned:  # cut short before step 2
        _journal(git).unlink()
        return
    blob_ids = {change.path: change.new for change in changes_of(git, [pinned], [":(top)"]) if change.new}
    contents = git.blobs(blob_ids.values())
    files = {path: contents[blob_id] for path, blob_id in blob_ids.items()}
    _require_writable(Study(git.top), files)
    for folder in _folders_of(files):
        remove_partial_files(git.top / folder)
    head = git.resolve("HEAD")
    if head and _holds_all(git, head, blob_ids):  # cut short after step 3
        _check_out(git, files)
    elif head and git.resolve(f"{pinned}^") == head:  # cut short after step 2
        _move_branch(git, head, pinned, _RECOVERY_MESSAGE)
        _check_out(git, files)
    else:  # the branch has moved on since, so the same files are committed again on top of it
        _commit(git, head, files, _RECOVERY_MESSAGE)


def _holds_all(git: Git, commit: str, blob_ids: Mapping[str, str]) -> bool:
    """Tells whether the commit has each of these paths, with that content."""
    committed = dict(git.tree(commit, _folders_of(blob_ids)))
    return all(committed.get(path) == blob_id for path, blob_id in blob_ids.items())
