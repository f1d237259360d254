"""`gate init`."""

from __future__ import annotations

import click

from ..group import Reply, command, start_folder


@command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False))
@click.option("--blank", is_flag=True, help="Write only a commented protocol, for an experiment that you have.")
def init_command(folder: str, blank: bool) -> Reply:
    """Start a study with a small working experiment."""
    import shlex

    from ...report.document import Paragraph
    from ...report.replies import next_step, study_started
    from ...workflows.init import init, init_blank

    study = (init_blank if blank else init)(start_folder() / folder)
    steps = []
    if str(study.folder) != ".":
        steps.append(f"cd {shlex.quote(str(study.folder))}")
    if study.uncommitted:
        steps.append("git add . && git commit -m 'Start a study'")
    next_command = " && ".join([*steps, "gate validate" if blank else "gate freeze"])
    data = {
        "study": str(study.folder.resolve()),
        "files": study.files,
        "committed": not (blank or study.uncommitted),
        "next": next_command,
    }
    if blank:
        return Reply(data, [Paragraph(f"Wrote {study.folder / study.files[0]}. Fill it in."), next_step(next_command)])
    return Reply(data, study_started(study.folder, study.files, study.uncommitted, next_command))
