"""`gate init`."""

from __future__ import annotations

import click

from ..group import Reply, command, start_folder


@command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False))
def init_command(folder: str) -> Reply:
    """Start a study with a small working experiment."""
    import shlex

    from ...report.replies import study_started
    from ...workflows.init import init

    study = init(start_folder() / folder)
    steps = []
    if str(study.folder) != ".":
        steps.append(f"cd {shlex.quote(str(study.folder))}")
    if study.uncommitted:
        steps.append("git add . && git commit -m 'Start a study'")
    next_command = " && ".join([*steps, "gate freeze"])
    data = {
        "study": str(study.folder.resolve()),
        "files": study.files,
        "committed": not study.uncommitted,
        "next": next_command,
    }
    return Reply(data, study_started(study.folder, study.files, study.uncommitted, next_command))
