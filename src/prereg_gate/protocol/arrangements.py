"""Reads how each factor meets the units, and refuses a design that no records could complete."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..errors import counted, listed
from ..language.nodes import Axis, RuleError
from .factors import MAX_RECORDS, Grid, too_many
from .faults import Faults
from .model import CountSpec, StageSpec
from .stage import Stage

ANY = "any"
_STAND_INS = range(2)  # of a nested factor, so that the compiler takes it to have several levels


def open_axis(name: str, written: object, spec: StageSpec) -> Axis | None:
    """Returns the axis of a factor whose levels only the records give, or None if the factor is not written so."""
    if isinstance(written, CountSpec):
        if name != spec.unit:
            remedy = f'For a replicate whose levels are not known, write `{name} = "{ANY}"`.'
            raise RuleError("Only the unit can be counted.", remedy)
        if written.count > MAX_RECORDS:
            raise too_many()
        return Axis(name, range(written.count), arrangement="counted")
    if written != ANY:
        return None
    # Stops collecting units until the result is good.
    if name == spec.unit:
        remedy = f"Give it, as in `{name} = {{ count = 24 }}`."
        raise RuleError("The number of units must be fixed before the records are seen.", remedy)
    if name not in spec.replicates:
        raise RuleError(f'Only a replicate can be "{ANY}".', f"List `{name}` under `replicates`, or list its levels.")
    return Axis(name, _STAND_INS, arrangement="nested")


def check_arrangements(spec: StageSpec, grid: Grid, command: Sequence[str] | None, faults: Faults) -> None:
    """Checks that the keys for designs that are not a full grid fit the rest of the stage."""
    for axis in grid.axes:
        key = "between" if axis.arrangement == "between" else f"factors.{axis.name}"
        if axis.arrangement != "crossed" and command:
            faults.add(
                key,
                f"`gate` runs every combination of listed levels, so `{axis.name}` cannot be left to the records.",
                "List its levels and cross it with the unit, or import the records with `records`.",
            )
        elif axis.arrangement != "crossed" and spec.capacity:
            remedy = f"List the levels of `{axis.name}`, and cross it with the unit. Groups of units are `families`."
            faults.add(key, "A capacity analysis needs a full grid.", remedy)
    if spec.analysis and spec.select:
        remedy = "Select in one stage, and analyse the selected candidate in the next."
        faults.add("analysis", "The analysis is run once, and `select` asks the checks of each candidate.", remedy)


def check_numbers(spec: StageSpec, grid: Grid, faults: Faults) -> None:
    """Checks that the planned units are enough for the groups, and for those that may be missing."""
    units = len(grid.levels[spec.unit])
    groups = math.prod(len(grid.levels[name]) for name in spec.between)
    if units < groups:
        message = f"{counted(units, 'unit')} cannot fill the {groups:,} groups of {listed(spec.between)}."
        faults.add("between", message, f"Plan for more of `{spec.unit}`.")
    if spec.missing and spec.missing.at_most >= units:
        message = f"With {spec.missing.at_most:,} of {counted(units, 'unit')} missing, none would be left to judge."
        faults.add("missing.at_most", message, "Lower it.")


def check_same_arrangements(spec: StageSpec, grid: Grid, reused: Stage, faults: Faults) -> None:
    """Checks that a stage which judges records again takes them as they were laid out."""
    theirs = {axis.name: axis for axis in reused.design.factors}
    for axis in grid.axes:
        other = theirs.get(axis.name, axis)
        if axis.arrangement != other.arrangement or (axis.arrangement != "crossed" and axis != other):
            faults.add("factors", f"{reused.ref} has `{axis.name}` otherwise.", "Copy its `factors` and `between`.")
    unit = reused.design.unit.name
    if spec.unit != unit and not reused.design.is_full_grid:
        faults.add("unit", f"The records of {reused.ref} are laid out by `{unit}`.", "Copy its `unit`.")
