"""Shows progress on standard error, but only for work that turns out to take a while.

Each task has a thread that waits before it shows anything, so a quick command prints nothing and never imports rich.
Tasks nest, and only the innermost is shown.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .text import safe

SECONDS_BEFORE_BAR = 1.0
SECONDS_BEFORE_LOG = 2.0
SECONDS_BETWEEN_FRAMES = 0.1
SECONDS_BETWEEN_LOG_LINES = 30.0


class _Task:
    """Work that is under way."""

    def __init__(self, title: str, total: int | None) -> None:
        self.title = title
        self.total = total
        self.done = 0
        self.counting = threading.Lock()
        self.drawing = threading.Lock()
        self.finished = threading.Event()

    def advance(self) -> None:
        """Counts one more step. Any thread may call it."""
        with self.counting:
            self.done += 1

    def should_show(self) -> bool:
        """Whether the task is unfinished, with no other running inside it."""
        return not self.finished.is_set() and _tasks[-1:] == [self]


_tasks: list[_Task] = []


def warn(message: str) -> None:
    """Prints a line on standard error."""
    print(safe(message), file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Shows `title` while the block runs. Yields the function to call after each of the `total` steps."""
    task = _Task(title, total)
    _tasks.append(task)
    threading.Thread(target=_watch, args=(task,), daemon=True).start()
    try:
        yield task.advance
    finally:
        task.finished.set()
        # The bar must be wiped before the command prints its reply.
        with task.drawing:
            _tasks.pop()


def _watch(task: _Task) -> None:
    """Shows the task whenever it is the innermost: as a bar in a terminal, and as lines in a log."""
    is_terminal = sys.stderr.isatty()
    delay = SECONDS_BEFORE_BAR if is_terminal else SECONDS_BEFORE_LOG
    show = _show_bar if is_terminal else _show_lines
    while not task.finished.wait(delay):
        if task.should_show():
            with task.drawing:
                show(task)


def _show_lines(task: _Task) -> None:
    while task.should_show():
        count = f" {task.done} of {task.total} so far" if task.total else ""
        warn(f"{task.title}...{count}")
        task.finished.wait(SECONDS_BETWEEN_LOG_LINES)


def _show_bar(task: _Task) -> None:
    from rich import progress as bars
    from rich.console import Console

    columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn()]
    if task.total:
        columns += [bars.MofNCompleteColumn(), bars.TimeRemainingColumn()]
    else:
        columns.append(bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        bar = display.add_task(safe(task.title), total=task.total)
        while task.should_show():
            display.update(bar, completed=task.done)
            task.finished.wait(SECONDS_BETWEEN_FRAMES)
