"""What git's failures are taken for, in whatever words git puts them."""

import os
import shutil

import pytest


@pytest.fixture
def reworded_git(tmp_path):
    """A PATH whose git says nothing that could be recognised. With FAIL_ONCE set, one `update-index` fails."""
    script = tmp_path / "bin" / "git"
    script.parent.mkdir()
    script.write_text(
        "#!/bin/sh\n"
        "echo 'Etwas ging schief' >&2\n"
        'case "$*" in *update-index*) mkdir "$FAIL_ONCE" 2>/dev/null && exit 128;; esac\n'
        f'exec {shutil.which("git")} "$@" 2>/dev/null\n'
    )
    script.chmod(0o755)
    return f"{script.parent}:{os.environ['PATH']}"


def test_no_repository_is_told_from_one_that_git_will_not_use(frozen, reworded_git):
    (frozen / ".git/config").write_text("[broken")
    assert frozen.refusal("audit", status=4, PATH=reworded_git) == "git-failed"
    shutil.rmtree(frozen / ".git")
    assert frozen.refusal("audit", status=4, PATH=reworded_git) == "no-git"


def test_an_index_that_is_held_for_a_moment_is_waited_for(frozen, reworded_git, tmp_path):
    frozen.gate("note", "a", "A remark.", PATH=reworded_git, FAIL_ONCE=str(tmp_path / "failed"))
    assert (tmp_path / "failed").exists()
    assert frozen.git("status", "--porcelain") == ""
