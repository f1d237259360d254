"""`gate replicate`: a reviewer's own try of a frozen stage, on levels that its authors could not choose."""

from __future__ import annotations

import secrets
import tempfile
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from ..engine.accounting import with_rows
from ..engine.judge import judge
from ..engine.result import Disclosure, Result, RowCounts
from ..errors import InvalidError, NotNowError, RunFailedError, counted, listed
from ..evidence.drawing import in_order, planned_touches, seeds_to_avoid, shuffled, untouched_levels
from ..evidence.ledger import Touch, describe
from ..evidence.stages import StageEvidence
from ..execution.launcher import Launcher
from ..execution.pool import run_unrecorded
from ..execution.snapshots import Snapshots
from ..language.nodes import Level
from ..protocol.draws import DEFAULT_POOL, Draw
from ..protocol.freshness import SeenUnits
from ..protocol.stage import Stage
from ..records.stage_arrays import StageArrays
from ..repo.facts import Reach
from ..report.progress import progress, warn
from ..verifier.state import State
from ..verifier.waiting import frozen_stage
from .analysis import unrecorded_output
from .frozen import code_of
from .pilot import as_the_stage_reads
from .rehearse import parse_levels
from .rerun import require_bound_data
from .touch import refuse_claimed
from .workspace import Workspace

_SPARE_CANDIDATES = 20_000
"""How many levels may turn out to have unusable seeds, before the search is given up."""
_SEED_LIMITS = (2**31, 2**32, 2**64)
"""The bounds that libraries put on a seed."""


def replicate(
    workspace: Workspace, text: str, units: int | None, at: Sequence[str], jobs: int | None
) -> tuple[Result, Mapping[str, Sequence[Level]]]:
    """Runs the frozen code on fresh levels, and judges by the frozen rules. Returns the result and the new levels."""
    ref = workspace.ref(text)
    state = workspace.settled_state(Reach(ref.protocol), may_write=False)
    original = frozen_stage(state, ref)
    _require_replicable(original)
    levels = _levels(state, original, units, at)
    stage = state.evidence.store.on_levels(original.locked, ref.stage, levels)
    # Stops: an unrecorded look at the units of a stage that is still to be judged.
    refuse_claimed(workspace, state, original.locked.protocol, SeenUnits.of_stage(stage))

    result, lost_code = _run(workspace, state, original, stage, jobs)
    disclosures = [*result.disclosures, *_disclosures(state, original, stage, lost_code)]
    return result.model_copy(update={"disclosures": disclosures}), levels


def _require_replicable(stage: StageEvidence) -> None:
    if not stage.stage.runs:
        remedy = "Ask the authors for their pipeline."
        if stage.maker.stage.runs:
            remedy = f"Run `gate replicate {stage.maker.ref}`."
        raise InvalidError("imported", f"{stage.ref} has no `run`, so there is nothing to start.", remedy)
    if not stage.judged:
        message = f"{stage.ref} has no verdict, so there is nothing to replicate."
        raise NotNowError("not-judged", message, "`gate status` shows what is left to do.")


def _levels(state: State, original: StageEvidence, units: int | None, at: Sequence[str]) -> dict[str, Sequence[Level]]:
    """The levels that take the place of the stage's own: those of `--at`, and fresh units unless that gives them."""
    stage = original.stage
    unit = stage.design.unit
    levels = {name: as_the_stage_reads(stage, name, given) for name, given in parse_levels(stage, at).items()}
    if unit.name not in levels:
        levels[unit.name] = _fresh_units(state, original, units or len(unit))
    elif units:
        raise InvalidError("usage", f"`--units` and `--at {unit.name}=` both choose the units.", "Give one of them.")
    return levels


def _fresh_units(state: State, original: StageEvidence, count: int) -> list[Level]:
    """Draws units with the caller's randomness, from those that no rehearsal or stage of the study has."""
    stage = original.stage
    unit = stage.design.unit
    choose = f"Choose them, as in `--at {unit.name}=A,B,C`."
    planned = stage.design.draw_of(unit.name)
    if planned is None and any(type(level) is not int for level in unit.levels):
        raise InvalidError("usage", f"The levels of {unit.name} are not whole numbers, so none can be drawn.", choose)
    draw = Draw(unit.name, count, planned.pool if planned else DEFAULT_POOL)

    ledger = state.evidence.ledger
    touches = [*ledger.touches, *(touch for locked in ledger.locks for touch in planned_touches(locked))]
    is_untouched = untouched_levels(ledger, original.locked, stage, draw, touches)
    # The runner is only known to take seeds of the size that it has had, so those are tried first.
    limits = [limit for limit in _SEED_LIMITS if max(stage.unit_seeds, default=0) < limit]
    for limit in limits:
        if count > is_untouched.sum():
            break
        candidates = islice(shuffled(draw.pool, is_untouched, secrets.randbelow), _SPARE_CANDIDATES + 2 * count)
        levels = list(islice(filter(_has_new_seeds(stage, touches, limit), candidates), count))
        if len(levels) == count:
            return in_order(levels)
    message = f"{counted(count, 'untouched level')} of {unit.name} with new seeds could not be found."
    raise InvalidError("no-draw", message, f"{choose} Or ask for fewer with `--units`.")


def _has_new_seeds(stage: Stage, touches: Sequence[Touch], limit: int) -> Callable[[Level], bool]:
    """Returns a test of one level after another. Stops: a formula that leads fresh levels back to the old seeds."""
    unit = stage.design.unit.name
    formulas = [seed for seed in stage.seeds.values() if seed.uses(unit)]
    taken = seeds_to_avoid(touches)

    def test(level: Level) -> bool:
        seeds = {value for formula in formulas for value in formula.on(unit, [level])}
        if formulas and (not seeds or min(seeds) < 0 or max(seeds) >= limit or not taken.isdisjoint(seeds)):
            return False
        taken.update(seeds)
        return True

    return test


def _run(
    workspace: Workspace, state: State, original: StageEvidence, stage: Stage, jobs: int | None
) -> tuple[Result, list[str]]:
    """Returns the result, and the files that could not be had as they were frozen."""
    runs = range(stage.plan.size)
    warn(f"`replicate` will now run this study's own code, with your rights, for {counted(len(runs), 'record')}.")
    code = code_of(workspace, state, original)
    # The snapshots are made anew in here, so nothing that lay in `.git` is trusted, and nothing is left there.
    with (
        tempfile.TemporaryDirectory(prefix="gate-replicate-", ignore_cleanup_errors=True) as scratch,
        Snapshots(workspace.git, code, Path(scratch)) as snapshots,
    ):
        require_bound_data(snapshots)
        launcher = Launcher(stage, snapshots, original.parameters)
        launcher.prepare()
        with progress(f"Replicating {stage.ref}", len(runs)) as advance:
            metrics, failures = run_unrecorded(launcher, runs, Path(tempfile.mkdtemp(dir=scratch)), jobs, advance)
        if failures:
            remedy = (
                f"Install what the runner needs. If it takes only some levels, give `--at {stage.design.unit.name}=`."
            )
            raise RunFailedError(failures[0].describe(launcher, name_log=False), remedy)
        columns = StageArrays.of_runs(stage, metrics, "run {}".format).columns()
        earlier = original.earlier_results
        output = None
        if stage.analysis:
            output = unrecorded_output(snapshots, stage, columns, earlier, Path(tempfile.mkdtemp(dir=scratch)))
        result = judge(stage, columns, earlier, original.locked.criticals, analysis=output)
        return with_rows(result, stage, RowCounts.all_judged(len(metrics))), list(snapshots.code_changed())


def _disclosures(state: State, original: StageEvidence, stage: Stage, lost_code: Sequence[str]) -> list[Disclosure]:
    disclosures = []
    ledger = state.evidence.ledger
    overlaps = ledger.overlaps_with(original.locked, stage, ledger.touches)
    if overlaps:
        message = f"These units had been looked at before: {describe(overlaps)}."
        disclosures.append(Disclosure(code="second-look", message=message))
    if lost_code:
        message = f"Files differed from the freeze: {listed(lost_code, len(lost_code))}."
        disclosures.append(Disclosure(code="code-changed", message=message))
    return disclosures
