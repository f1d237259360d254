"""The ignore rules of a freeze. They are kept in the lock, so that a rule which is added later hides nothing."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from .git import join_with_nul, run_git, split_at_nul


def ignored_among(rules: Mapping[str, str], paths: Iterable[str]) -> set[str]:
    """Those of `paths` that some .gitignore files cover. `rules` has the text of each. All start at the root.

    Git itself answers, in an empty repository that has only these files. A path that ends in a slash is a folder.
    """
    questions = [path for path in paths if _is_inside(path)]
    if not rules or not questions:
        return set()
    with tempfile.TemporaryDirectory(prefix="gate-ignore-") as scratch:
        top = Path(scratch)
        run_git(top, "init", "--quiet", "--template=")
        for name, text in rules.items():
            # A stranger's lock must not be able to write anything but a .gitignore file in here.
            if _is_inside(name) and name.rpartition("/")[2] == ".gitignore" and ".gitignore/" not in name:
                (top / name).parent.mkdir(parents=True, exist_ok=True)
                (top / name).write_bytes(text.encode(errors="replace"))
        own_rules_off = ("-c", f"core.excludesFile={os.devnull}", "-c", "core.ignoreCase=false")
        feed = join_with_nul(f"./{path}" for path in questions)
        answer = run_git(top, *own_rules_off, "check-ignore", "-z", "--stdin", "--no-index", feed=feed, accept=(0, 1))
    return {path.removeprefix("./") for path in split_at_nul(answer)}


def _is_inside(path: str) -> bool:
    names = path.casefold().replace("\\", "/").split("/")
    return "\0" not in path and not os.path.isabs(path) and ".." not in names and ".git" not in names
