"""Commands for a draft, up to its freeze."""

from __future__ import annotations

import click

from .common import Reply, command, jobs_option, protocol_argument, say, stage_argument, start, workspace

from_option = click.option(
    "--from",
    "files",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True),
    help="A pilot file, or a folder of them. Repeatable.",
)


@command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False))
def init(folder: str) -> Reply:
    """Start a study with a small working experiment."""
    import shlex

    from ..report.study import next_step
    from ..workflows.init import init

    made = init(start() / folder)
    steps = [f"cd {shlex.quote(str(made.folder))}"] if str(made.folder) != "." else []
    step = " && ".join(
        [*steps, *(["git add . && git commit -m 'Start a study'"] if made.uncommitted else []), "gate freeze"]
    )
    outcome = f"They are not committed. {made.uncommitted}" if made.uncommitted else "They are committed."
    lines = [f"Wrote in {made.folder}:", *(f"  {path}" for path in made.files), outcome, next_step(step)]
    return Reply(
        {"study": str(made.folder.resolve()), "files": made.files, "committed": not made.uncommitted, "next": step},
        lines,
    )


@command()
@protocol_argument
def validate(protocol: str | None) -> Reply:
    """Find every fault of a draft at once."""
    from ..errors import counted
    from ..report.text import Line, Span
    from ..workflows.validate import validate

    protocols, warnings = validate(workspace(), protocol)
    lines: list[Line] = []
    for each in protocols:
        lines.append([f"{each.path} ", Span("is valid", "good")])
        lines += [
            (
                f"  {name}: {counted(stage.plan.size, 'record')}, {counted(len(stage.design.unit), 'unit')}, "
                f"{counted(len(stage.rules.checks), 'check')}"
            )
            for name, stage in each.stages.items()
        ]
        lines += [[Span("  warning: ", "warn"), str(fault)] for name, fault in warnings if name == each.id]
    found = [{"protocol": name, **fault.as_json()} for name, fault in warnings]
    return Reply({"ok": True, "protocols": [each.id for each in protocols], "warnings": found}, lines)


@command()
@stage_argument
def plan(stage: str) -> Reply:
    """List each run with its factors, seeds and file name."""
    from ..report import study
    from ..workflows.validate import plan

    planned, runs = plan(workspace(), stage)
    return Reply({**planned.ref._asdict(), "runs": runs}, study.plan(runs))


@command()
@stage_argument
@click.option(
    "--at", multiple=True, metavar="FACTOR=LEVELS", help="Development levels, as in task_seed=20..22. Repeatable."
)
@from_option
@jobs_option
def rehearse(stage: str, at: tuple[str, ...], files: tuple[str, ...], jobs: int | None) -> Reply:
    """Try a draft on development levels, with no verdict.

    The levels are recorded, so no later freeze can call them untouched.
    """
    from pathlib import Path

    from ..report.verdict import verdict
    from ..workflows.rehearse import rehearse

    result = rehearse(workspace(), stage, at, [Path(each) for each in files], jobs)
    return Reply({**dict(result), "format": "rehearsed/1", "verdict": None}, verdict(result, rehearsal=True))


@command()
@stage_argument
@from_option
@click.option(
    "--assume",
    multiple=True,
    metavar="METRIC=MEAN,SD[,WITHIN]",
    help="Or 'METRIC[arm=ours]=...', or METRIC=RATE. Repeatable.",
)
@click.option(
    "--correlation",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="With --assume: of a unit's effect from arm to arm. [default: 0]",
)
@click.option(
    "--simulations", type=click.IntRange(1, 10**7), metavar="N", help="[default: 10,000; fewer for a large stage]"
)
def power(
    stage: str, files: tuple[str, ...], assume: tuple[str, ...], correlation: float, simulations: int | None
) -> Reply:
    """Estimate the chance that a stage passes.

    By default from the last rehearsal.
    """
    from pathlib import Path

    from ..report import study
    from ..workflows.rehearse import power

    found = power(workspace(), stage, [Path(each) for each in files], assume, correlation, simulations)
    return Reply(found, study.power(found))


@command()
@protocol_argument
def freeze(protocol: str | None) -> Reply:
    """Bind a protocol and its files by SHA-256, for good."""
    from ..errors import counted
    from ..evidence import layout
    from ..report.study import next_step
    from ..workflows.freeze import freeze

    lock, new = freeze(workspace(), protocol)
    sha = lock.bindings[f"protocols/{lock.protocol}.toml"]
    head = f"Froze {lock.protocol}" if new else f"{lock.protocol} is frozen already, and unchanged"
    lines = [
        f"{head}: {counted(len(lock.bindings), 'file')} bound in {layout.lock(lock.protocol)}",
        f"  protocol SHA-256 {sha}",
    ]
    return Reply(lock, [*lines, next_step("gate status")])


@command(quiet=True)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False))
@click.option("--example", type=click.Choice(["oral-b", "capacity"]), default="oral-b", show_default=True)
def demo(folder: str | None, example: str) -> Reply:
    """Replay a whole study in a new folder."""
    from ..demo import capacity, oral_b
    from ..demo.play import Play, new_folder

    as_json = click.get_current_context().meta["json"]
    play = Play(new_folder(start(), folder), lambda lines: say(lines, error=as_json))
    (capacity if example == "capacity" else oral_b).perform(play)
    audit, report = play.finish()
    where = {"study": str(play.folder.resolve()), "report": str(report)}
    return Reply({**where, "refusals": play.refusals, **dict(audit)}, [], 0 if audit.ok else 3)
