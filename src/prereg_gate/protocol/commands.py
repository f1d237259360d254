"""The paths that a stage's `run` may name. A freeze binds those that are files, and a stage is known by them."""

from __future__ import annotations

from contextlib import suppress

from ..language.nodes import RuleError
from .factors import Grid
from .paths import clean, command, places_in
from .stage import Stage


def paths_in_run(stage: Stage) -> set[str]:
    """Each word of any run's command, and each part after an `=`, in the normal form of a path."""
    paths = set()
    for word in stage.runner.command:
        names = set(places_in(word))
        if not names <= {*stage.design.names, *stage.parameters}:
            continue
        for levels in Grid(tuple(axis for axis in stage.plan.axes if axis.name in names)):
            text = command([word], {**stage.parameters, **levels})[0]
            for candidate in {text, text.partition("=")[2]} - {""}:
                with suppress(RuleError):  # a program of the system's
                    paths.add(clean(candidate))
    return paths
