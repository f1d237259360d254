"""Says in words what a stage's design leaves to its records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..errors import counted
from ..language.phrases import name

if TYPE_CHECKING:
    from ..protocol.stage import Stage


def open_parts(stage: Stage) -> Iterator[tuple[str, str]]:
    """Yields a heading and a sentence or two for each way in which the design is not a full grid."""
    design = stage.design
    unit = name(design.unit.name)
    if design.required is not None:
        text = f"{counted(design.required, 'unit')} ({unit}) will be judged, whose ids are not known yet."
        if stage.spec.exclude:
            text += " One that is excluded is replaced."
        if design.first:
            text += f" If more come, the first by {name(design.first)} count."
        yield "Counted units", text
    for factor in design.between:
        yield "Groups", f"Each {unit} is at one level of {name(factor)}. The groups may differ in size."
    for factor in design.nested:
        yield "Nested", f"Each {unit} has its own levels of {name(factor)}: any number, and at least one."
    if design.may_miss is not None:
        what = "A path that lacks one is not eligible" if design.stress else "Those are left out"
        limit = f"Up to {counted(design.may_miss, 'unit')} may lack records."
        yield "Missing records", f"{limit} {what}. With more, the stage is inconclusive."
