"""The paths that a stage's `run` may name. A freeze binds those that are files, and a stage is known by them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ..language.nodes import RuleError
from .factors import Grid
from .paths import clean, command, places_in
from .stage import Stage


def paths_in_run(stage: Stage) -> set[str]:
    """Each word of any run's command, and each part after an `=`, in the normal form of a path."""
    return paths_in(stage.runner.command, stage)


def paths_in_analysis(stage: Stage) -> set[str]:
    """The same of the stage's own analysis, if it has one."""
    return paths_in(stage.analysis.command, stage) if stage.analysis else set()


def paths_in(words: Sequence[str], stage: Stage) -> set[str]:
    """The same of any of a stage's commands."""
    paths = set()
    for word in words:
        names = set(places_in(word))
        if not names <= {*stage.design.names, *stage.parameters}:
            continue
        for levels in Grid(tuple(axis for axis in stage.plan.axes if axis.name in names)):
            text = command([word], {**stage.parameters, **levels})[0]
            for candidate in {text, text.partition("=")[2]} - {""}:
                with suppress(RuleError):  # a program of the system's
                    paths.add(clean(candidate))
    return paths
