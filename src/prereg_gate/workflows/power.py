"""`gate power`: the chance that a stage passes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..engine.assumptions import from_assumptions
from ..engine.earlier import handed_on
from ..engine.pilot import from_pilot, traits_in
from ..engine.population import Population
from ..engine.power import Power, unit_counts
from ..engine.power import power as simulate
from ..engine.uneven_pilot import from_uneven_pilot
from ..environment import cores
from ..errors import InvalidError, counted, listed
from ..protocol.freshness import SeenUnits, shared_units
from ..protocol.stage import Stage
from ..repo.git import NoGitError
from ..report.progress import progress, warn
from . import pilot
from .touch import touch
from .workspace import Workspace

_MOST_THREADS = 8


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
    earlier = pilot.earlier_results(workspace, stage) if stage.rules.given or stage.rules.needs_analysis else {}
    with ExitStack() as stack:
        analyse = None
        if stage.rules.needs_analysis:
            from .analysis import of_simulations  # late, because it brings all that a run needs

            analyse = stack.enter_context(of_simulations(workspace, stage, earlier))
        threads = min(cores(), _MOST_THREADS)
        advance = stack.enter_context(progress("Simulating", len(unit_counts(stage))))
        return simulate(stage, population, handed_on(stage, earlier), basis, simulations, advance, analyse, threads)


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
    is_even = stage.design.is_full_grid and data.stage.layout.present is None
    population = (from_pilot if is_even else from_uneven_pilot)(stage, data.stage, data.columns)
    population.traits = traits_in(stage, data.stage, data.columns)
    claimed = shared_units(stage, SeenUnits.of_stage(data.stage))
    if claimed and stage.design.untouched:
        population.notes.append(
            f"The pilot has {claimed}, which the stage claims as untouched. "
            "If these are the same units, list them in `used` and plan on others."
        )
    layout = data.stage.layout
    if stage.design.unit.is_open:
        return population, f"from {source} on {counted(len(layout.units), 'unit')}"
    return population, f"from {source} on {layout.unit} {listed(layout.units)}"
