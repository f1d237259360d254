"""Locks that keep two commands from doing one thing at once.

A lock is the system's own wherever there is one, because that ends with its process. Some cluster file systems have no
flock. There a *marker* file stands in, which outlasts a killed process, so each message about a lock names its marker.
"""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path

from ..errors import listed

# Lustre without its `flock` option gives the first, NFS without its lock daemon the second, and some others the rest.
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP}
_PAUSE = 0.05  # seconds between two tries


def locked(path: Path, patience: float) -> AbstractContextManager[bool]:
    """Takes a lock, waiting up to `patience` seconds. Yields whether this process now holds it."""
    if sys.platform != "win32" and has_system_locks(path.parent):
        return _with_flock(path, patience)
    return _with_filelock(path, patience)


@contextmanager
def _with_flock(path: Path, patience: float) -> Iterator[bool]:
    """Asks the system itself. filelock would add 15 ms to each command, and probe the folder anew for each run."""
    import fcntl

    deadline = time.monotonic() + patience
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab", buffering=0) as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    yield False
                    return
                time.sleep(_PAUSE)
        try:
            yield True
        finally:
            # Closing is not enough: a process that another thread is starting has a copy of the file for a moment.
            fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def _with_filelock(path: Path, patience: float) -> Iterator[bool]:
    from filelock import FileLock, SoftFileLock, Timeout

    # The choice is not left to filelock. Some of its releases fail without flock, and some remove a holder's marker.
    lock = FileLock(path) if sys.platform == "win32" else SoftFileLock(_marker(path))
    try:
        lock.acquire(timeout=patience)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


@cache
def has_system_locks(folder: Path) -> bool:
    """Whether the system can lock files in this folder, which is made if it is not there."""
    if sys.platform == "win32":
        return True
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder / ".lock-probe", os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in _NO_FLOCK
    finally:
        os.close(descriptor)
    return True


def marker_advice(paths: Iterable[Path]) -> str:
    """Returns a sentence to append to a remedy, if markers hold any of these locks. Otherwise returns ""."""
    markers = [str(marker) for marker in map(_marker, paths) if marker.exists()]
    if not markers:
        return ""
    return f" This file system has no locks, so if that process was killed, delete {listed(markers)}."


def _marker(path: Path) -> Path:
    return path.with_name(f"{path.name}.held")
