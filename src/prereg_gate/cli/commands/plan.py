"""`gate plan`."""

from __future__ import annotations

from itertools import chain

from ..group import Reply, command, start_folder
from ..options import stage_argument


@command("plan")
@stage_argument
def plan_command(stage: str) -> Reply:
    """List each run with its factors, seeds and file name."""
    from ...report.planning import design_in_words, run_list
    from ...report.witness import still_to_draw
    from ...workflows.plan import plan
    from ...workflows.protocols import Protocols

    planned_stage, runs = plan(Protocols(start_folder()), stage)
    design = planned_stage.design
    to_draw = {draw.factor: draw.size for draw in design.draws if draw.factor in design.undrawn}
    data = {**planned_stage.ref._asdict(), "runs": runs, "to_draw": to_draw}
    if not design.is_full_grid and not to_draw:
        return Reply(data, chain(design_in_words(planned_stage), run_list(runs)))
    return Reply(data, still_to_draw(planned_stage) if to_draw else run_list(runs))
