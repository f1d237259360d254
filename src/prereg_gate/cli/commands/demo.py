"""`gate demo`."""

from __future__ import annotations

from functools import partial

import click

from ..group import Reply, command, start_folder, wants_json


@command("demo", shows_progress=False)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False))
@click.option("--example", type=click.Choice(["oral-b", "capacity", "supervised"]), default="oral-b", show_default=True)
def demo_command(folder: str | None, example: str) -> Reply:
    """Replay a whole study in a new folder."""
    from ...demo import capacity, oral_b, supervised
    from ...demo.replay import Replay, new_folder
    from ...errors import ViolationError
    from ..printing import print_blocks

    # With `--json`, standard output holds nothing but the one document.
    show = partial(print_blocks, to_stderr=wants_json())
    replay = Replay(new_folder(start_folder(), folder), show)
    examples = {"oral-b": oral_b, "capacity": capacity, "supervised": supervised}
    examples[example].replay_study(replay)
    audit, report_path = replay.audit_and_report()
    data = {"study": str(replay.folder.resolve()), "report": str(report_path), "refusals": replay.refusals}
    return Reply({**data, **dict(audit)}, [], 0 if audit.ok else ViolationError.exit_code)
