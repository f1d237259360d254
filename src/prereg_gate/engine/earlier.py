"""Takes the values that a stage's rules use from the results of earlier stages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from ..errors import InvalidError
from ..language.details import Given
from ..language.nodes import Level
from ..language.values import Value
from ..protocol.stage import Ref, Stage
from .result import Result


def handed_on(stage: Stage, earlier: Mapping[Ref, Result]) -> dict[str, Value]:
    """Returns the earlier values by name, each as a batch of one. A unit that was excluded there is unknown."""
    values = {}
    for name, node in stage.rules.given.items():
        given = node.detail_as(Given)
        if given.stage is None:
            continue
        ref = Ref(*given.stage)
        result = earlier.get(ref)
        if result is None or (given.reported and given.reported not in result.reported):
            raise InvalidError(
                "earlier-missing",
                f"{stage.ref} uses `{name}`, which comes from {ref}.",
                f'Evaluate that stage first, and pass `earlier={{"{ref.stage}": result}}`.',
            )
        selected = result.selected or {}
        observed = result.reported[given.reported].observed if given.reported else selected.get(name)
        cells = [_at(observed, levels) for levels in product(*(axis.levels for axis in node.axes))]
        values[name] = Value.of(cells, (1, *map(len, node.axes)))
    return values


def parameters_of(stage: Stage, earlier: Mapping[Ref, Result]) -> dict[str, Any]:
    """Returns the stage's own parameters, and those that earlier stages selected."""
    parameters = dict(stage.parameters)
    for name, ref in stage.selected.items():
        selected = earlier[ref].selected if ref in earlier else None
        if selected:
            parameters[name] = selected[name]
    return parameters


def _at(observed: Any, levels: Sequence[Level]) -> Any:
    """Returns one cell of objects that are nested by level, or None if it is not there."""
    for level in levels:
        observed = observed.get(str(level)) if isinstance(observed, dict) else None
    return None if isinstance(observed, dict) else observed
