"""`gate power`: the chance that a stage passes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..engine.assumptions import from_assumptions
from ..engine.earlier import handed_on
from ..engine.population import Population, from_pilot
from ..engine.power import Power, unit_counts
from ..engine.power import power as simulate
from ..errors import InvalidError, listed
from ..protocol.freshness import SeenUnits, shared_units
from ..protocol.stage import Stage
from ..repo.git import NoGitError
from ..report.progress import progress, warn
from . import pilot
from .touch import touch
from .workspace import Workspace


def power(
    workspace: Workspace,
    text: str,
    files: Sequence[Path],
    assume: Sequence[str],
    correlation: float,
    simulations: int | None,
) -> Power:
    """Simulates a stage from assumptions, from pilot files, or else from its last rehearsal."""
    ref = workspace.ref(text)
    stage = workspace.protocol(ref.protocol).stage(ref.stage)
    if files and assume:
        raise InvalidError("usage", "`--from` and `--assume` are two answers to one question.", "Give one of them.")
    if assume:
        population = from_assumptions(stage, assume, correlation)
        basis = f"assuming {listed(assume)}"
    else:
        population, basis = _from_development_data(workspace, stage, files)
    given = handed_on(stage, pilot.earlier_results(workspace, stage)) if stage.rules.given else {}
    with progress("Simulating", len(unit_counts(stage))) as advance:
        return simulate(stage, population, given, basis, simulations, advance)


def _from_development_data(workspace: Workspace, stage: Stage, files: Sequence[Path]) -> tuple[Population, str]:
    """What the records might look like, and in words where that comes from."""
    if files:
        data = pilot.from_files(workspace, stage, files, {})
        try:
            touch(workspace, workspace.protocol(stage.ref.protocol), data.stage)
        except NoGitError:
            warn("Without git, the pilot's levels cannot be recorded as touched. List them in `used`.")
        source = "pilot files"
    else:
        data, rehearsed = pilot.last_rehearsal(workspace, stage)
        source = f"the rehearsal of {rehearsed}"
    population = from_pilot(stage, data.stage, data.columns)
    claimed = shared_units(stage, SeenUnits.of_stage(data.stage))
    if claimed and stage.design.untouched:
        population.notes.append(
            f"The pilot has {claimed}, which the stage claims as untouched. "
            "If these are the same units, list them in `used` and plan on others."
        )
    unit = data.stage.design.unit
    return population, f"from {source} on {unit.name} {listed(unit.levels)}"
