"""The commit that git is about to make."""

from __future__ import annotations

from ..environment import CALLER_ENVIRONMENT
from .git import Git, run_git

# Nothing will refer to the commit, so it needs no real author. That spares a user who has not set one.
_NOBODY = {f"GIT_{role}_{field}": "gate" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}


def parents(git: Git) -> list[str]:
    """HEAD, and whatever is being merged into it."""
    commits = [git.resolve("HEAD")]
    merging = git.own_dir / "MERGE_HEAD"
    if merging.exists():
        commits += merging.read_text().split()
    return list(dict.fromkeys(filter(None, commits)))


def staged_commit(git: Git, parent_commits: list[str]) -> str:
    """Makes the commit without moving any ref, so that it can be verified as any other."""
    # This is the one call that must see the caller's index: `git commit -a` hands a hook its own.
    index = {name: value for name, value in CALLER_ENVIRONMENT.items() if name == "GIT_INDEX_FILE"}
    tree = run_git(git.top, "write-tree", variables=index).decode().strip()
    options = [word for parent in parent_commits for word in ("-p", parent)]
    commit = run_git(git.top, "commit-tree", "--no-gpg-sign", "-m", "Staged", *options, tree, variables=_NOBODY)
    return commit.decode().strip()
