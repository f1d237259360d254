"""What a draft's `capacity` table is warned of, or refused for."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import Fault, listed
from ...language.details import Arithmetic
from ...language.needs import looked_at, needs_of
from ...language.nodes import Node
from .operations import CELL
from .tables import Capacity


def capacity_warnings(key: str, capacity: Capacity) -> Iterator[Fault]:
    """Yields the warnings for the table at this key of the protocol."""
    # Stops the slip of a threshold such as `1.5 * clean` for a burden, which is often exactly 0 when clean.
    fragile = [
        name
        for name, channel in capacity.spec.channels.items()
        if channel.better == "lower" and _vanishes_with_clean(capacity.thresholds[name])
    ]
    if fragile:
        yield Fault(
            f"{key}.channels",
            f"The threshold of {listed(fragile)} degenerates to 0 if the clean value is 0, "
            "and the stage is then inconclusive unless it passes.",
            'Measure the noise floor in an earlier stage: `threshold = "1.25 * calibration.noise_floor"`.',
        )
    # Stops a tier from keeping only the paths that did well.
    measured = needs_of(capacity.values.values())
    selective = dict.fromkeys(name for name in looked_at(capacity.support) if name in measured)
    if selective:
        yield Fault(
            f"{key}.tiers",
            f"A tier keeps paths by the value of {listed(selective)}, "
            "which a channel measures. That flatters the rest.",
            "Use only `finite(...)` of it here, or a metric that no channel uses.",
        )


def capacity_faults(key: str, capacity: Capacity) -> Iterator[Fault]:
    """Yields a fault if the default `weakest` takes in every one of several channels."""
    spec = capacity.spec
    channels = len(spec.channels)
    # The soft margin is then a plain mean, in which a channel at its cap of 2 makes up for another at 0.
    if "weakest" not in spec.model_fields_set and 1 < channels <= spec.weakest:
        yield Fault(
            f"{key}.weakest",
            f"By default the soft margin is the mean of the {spec.weakest} weakest channels, which here are all. "
            "One could fail completely and be made up for by another.",
            f"Write `weakest = 1`, or `weakest = {channels}` if you mean their mean.",
        )


def _vanishes_with_clean(node: Node) -> bool:
    """Says whether a threshold is sure to be 0 when `clean` is."""
    if node.operation is CELL:  # a threshold reaches a cell only through `clean`
        return True
    if isinstance(node.detail, Arithmetic):
        is_zero = _vanishes_with_clean(node.args[0])
        for sign, term in zip(node.detail.signs, node.args[1:], strict=True):
            is_zero = sign.is_zero(is_zero, _vanishes_with_clean(term))
        return is_zero
    return node.operation.keeps_zero and _vanishes_with_clean(node.args[0])
