"""What the two texts must have in common for one stage to continue another.

Whether the study's evidence allows it is for `verifier.rules.continuations` to say.
"""

from __future__ import annotations

from itertools import compress

from ..errors import listed
from .factors import shared_levels
from .faults import Faults
from .layout import Layout
from .model import ProtocolSpec
from .stage import Stage

_START_AFRESH = "Or remove `continues`, and use fresh levels."


def check_continuation(protocol: ProtocolSpec, stage: Stage, old: Stage, faults: Faults) -> None:
    """Adds a fault for each thing that keeps `stage` from taking over all the records of `old`."""
    # Stops: taking over records with no reason given, and no differences shown.
    if protocol.supersedes is None or protocol.supersedes.protocol != old.ref.protocol:
        supersedes = f'supersedes = {{ protocol = "{old.ref.protocol}", reason = "..." }}'
        faults.add("continues", "Only a successor can continue a stage.", f"Write `{supersedes}`. {_START_AFRESH}")
    if stage.reused or old.reused:
        faults.add("continues", "A stage with `records_from` has no records of its own.", "Remove `continues`.")
        return
    # Stops: swapping the records that `gate` made for a file of one's own, or the other way round.
    if bool(stage.runs) != bool(old.runs):
        key = "run" if old.runs else "records"
        faults.add("continues", f"{old.ref} gets its records by `{key}`.", f"Keep `{key}`. {_START_AFRESH}")
    # Stops: making a prediction out of records that may predate the rules.
    if old.is_retrospective and not stage.is_retrospective:
        faults.add("retrospective", f"{old.ref} is retrospective.", "Keep `retrospective = true`.")
    # Stops: drawing again, or adding levels of one's own choice to the drawn ones.
    for draw in old.design.draws:
        if stage.design.draw_of(draw.factor) != draw:
            message = f"A witness drew these levels for {old.ref}."
            faults.add(f"factors.{draw.factor}", message, f"Keep its `draw` as it was. {_START_AFRESH}")
            return
    _check_levels(stage, old, faults)


def _check_levels(stage: Stage, old: Stage, faults: Faults) -> None:
    """Stops: dropping the seed that came out badly, or crashed."""
    if set(stage.design.names) != set(old.design.names):
        message = f"The records of {old.ref} have the factors {listed(old.design.names, 16)}."
        faults.add("factors", message, f"Keep just these. {_START_AFRESH}")
        return
    new_axes = {axis.name: axis for axis in stage.layout.axes}
    for axis in old.layout.axes:
        levels = stage.layout.levels[axis.name]
        arrangement = new_axes[axis.name].arrangement
        if arrangement == "nested":  # which takes whatever levels there are
            continue
        if axis.is_open or arrangement == "counted":
            if arrangement != axis.arrangement or len(levels) < len(axis):
                message = f"A stage that continues {old.ref} drops no units or levels, and this could."
                faults.add(f"factors.{axis.name}", message, f"Write it as {old.ref} does. {_START_AFRESH}")
        elif len(shared_levels(axis.levels, levels)) < len(axis):
            remaining = set(shared_levels(axis.levels, levels))
            dropped = listed(level for level in axis.levels if level not in remaining)
            message = f"A stage that continues {old.ref} may add levels, and drops none. This lacks {dropped}."
            faults.add(f"factors.{axis.name}", message, f"Put them back. {_START_AFRESH}")


def adds_any_of(recorded: Layout, stage: Stage, old: Stage) -> bool:
    """Whether some record is at a level that `stage` has, and `old` lacks."""
    for place, axis in enumerate(recorded.axes):
        if axis.name not in stage.layout.listed:  # nobody chose these levels
            continue
        other_places = tuple(other for other in range(len(recorded.axes)) if other != place)
        for level in compress(axis.levels, recorded.mask.any(axis=other_places, keepdims=True).flat):
            if stage.layout.finders[axis.name](level) >= 0 > old.layout.finders[axis.name](level):
                return True
    return False
