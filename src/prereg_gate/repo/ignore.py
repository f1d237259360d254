"""The ignore rules of a freeze. They are kept in the lock, so that a rule which is added later hides nothing."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache


def ignored_by(rules: Mapping[str, str]) -> Callable[[str], bool]:
    """Whether these .gitignore files cover a path. Their keys, like the path, start at the repository's root."""

    @cache
    def parsed(name: str) -> Callable[[str], bool | None]:
        from pathspec import GitIgnoreSpec

        lines = []
        for line in rules[name].splitlines():
            with suppress(ValueError):  # git passes over a line that it cannot read
                GitIgnoreSpec.from_lines([line])
                lines.append(line)
        spec = GitIgnoreSpec.from_lines(lines)
        return lambda path: spec.check_file(path).include

    @cache
    def ignored(path: str) -> bool:
        parent = posixpath.dirname(path.rstrip("/"))
        if parent.strip("/") and ignored(f"{parent}/"):
            return True
        for name in sorted(rules, key=lambda name: -name.count("/")):
            folder = name.removesuffix(".gitignore")
            if path.startswith(folder) and path != folder:
                verdict = parsed(name)(path.removeprefix(folder))
                if verdict is not None:
                    return verdict
        return False

    return ignored
