"""Asks Linux which paths of a large snapshot were touched, so that a run does not cost a look at every file.

It only says where to look. Wherever inotify is lacking, runs out of room or loses count, the answer is "everywhere".
"""

from __future__ import annotations

import os
import struct
import sys
from contextlib import suppress

# From <sys/inotify.h>. IN_CLOSE_WRITE is the only sign of a write through mmap.
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE, _DELETE_SELF, _MOVE_SELF = 2, 4, 8, 192, 256, 512, 1024, 2048
_ANY_CHANGE = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE | _DELETE_SELF | _MOVE_SELF
# Stops: editing a file through a hard link, of which its folder hears nothing. It counts once a run opens the file.
_OPEN = 32
_FOLDER_OPENED = _OPEN | 0x40000000
_EVENT = struct.Struct("iIII")  # the watch, the kind, a cookie, and the length of the name that follows
EVERYWHERE = frozenset({""})


class Watch:
    """Collects the paths that change, or are opened, in the folders that it was given."""

    def __init__(self, is_wanted: bool) -> None:
        self._descriptor = -1
        self._folders: dict[int, str] = {}
        if is_wanted and sys.platform == "linux":
            import ctypes

            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def add(self, place: str, folder: str) -> None:
        """Watches the folder at `place`, under the name `folder`. Call this before listing it, so nothing slips by."""
        if self._descriptor < 0:
            return
        number = self._libc.inotify_add_watch(self._descriptor, os.fsencode(place), _ANY_CHANGE | _OPEN)
        if number < 0:
            self.close()
        else:
            self._folders[number] = folder

    def touched(self) -> frozenset[str]:
        """The paths that may have changed since the last call. A folder stands for all that is in it."""
        if self._descriptor < 0 or not self._folders:
            return EVERYWHERE
        events = b""
        with suppress(BlockingIOError):
            while True:
                events += os.read(self._descriptor, 1 << 20)
        paths = set()
        position = 0
        while position < len(events):
            number, kind, _, length = _EVENT.unpack_from(events, position)
            position += _EVENT.size + length
            if number not in self._folders:  # the kernel's queue has overflowed
                return EVERYWHERE
            if kind == _FOLDER_OPENED:  # to be listed, which changes nothing
                continue
            name = os.fsdecode(events[position - length : position].rstrip(b"\0"))
            paths.add(f"{self._folders[number]}/{name}".strip("/"))
        return EVERYWHERE if "" in paths else frozenset(paths)

    def close(self) -> None:
        """Stops watching."""
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
