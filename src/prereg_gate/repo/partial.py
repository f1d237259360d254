"""Clones that lack something: history, objects, or files of the work tree. What is absent is never taken for empty."""

from __future__ import annotations

import os
from collections.abc import Callable

from ..errors import NotNowError, listed
from .git import Git, split_at_nul


def require_whole_history(git: Git) -> None:
    """Stops: hiding a failure in the commits that a clone lacks."""
    if git.shallow:
        raise NotNowError(
            "shallow-clone",
            "This is a shallow clone, and evidence could be hidden in the history that it lacks.",
            "Run `git fetch --unshallow` (in GitHub Actions, check out with `fetch-depth: 0`).",
        )


def require_checked_out(git: Git, is_needed: Callable[[str], bool]) -> None:
    """Raises if a sparse checkout leaves out a file that is needed. `is_needed` is asked of paths from the study."""
    if not (git.own_dir / "info" / "sparse-checkout").exists():
        return
    if git("config", "--type=bool", "core.sparseCheckout", accept=(0, 1)).strip() != b"true":
        return
    skipped = [line[2:] for line in split_at_nul(git("ls-files", "-z", "-t")) if line.startswith("S")]
    absent = [git.from_study(path) for path in skipped if not os.path.lexists(git.top / path)]
    needed = list(filter(is_needed, absent))
    if needed:
        message = f"This is a sparse checkout, which leaves out {listed(needed, 3)}."
        raise NotNowError("sparse-checkout", message, "Run `git sparse-checkout disable`.")


def is_of_a_study(path: str) -> bool:
    """Whether every command needs a file."""
    return path.startswith(("gates/", "protocols/"))
