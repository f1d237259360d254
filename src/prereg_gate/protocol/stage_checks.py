"""Checks that the keys of one stage's table make sense together."""

from __future__ import annotations

import keyword
from collections.abc import Mapping, Sequence

from ..errors import listed, suggestion
from ..language.nodes import RuleError
from .draws import Draw
from .factors import Grid, shared_levels
from .faults import Faults
from .model import ProtocolSpec, StageSpec
from .paths import clean, places_in
from .seeds import Seed
from .stage import Ref, Stage


def check_origin(spec: StageSpec, command: Sequence[str] | None, faults: Faults) -> None:
    """Checks that the records come from one place. `command` is the stage's `run`, or the one that it inherits."""
    origins = [origin for origin in (spec.run, spec.records, spec.records_from) if origin is not None]
    if len(origins) > 1 or not (origins or command):
        faults.add("", "A stage needs exactly one origin for its records.", "Give `run`, `records` or `records_from`.")


def check_command(
    protocol: ProtocolSpec, spec: StageSpec, command: Sequence[str] | None, selected: Mapping[str, Ref], faults: Faults
) -> None:
    """Checks that each `{name}` in `run` and `output` has a value, and that `output` is a file of the repository."""
    if not command:
        if spec.output:
            faults.add("output", "`output` names the file that a `run` writes.", "Remove it, or give `run`.")
        return
    own_names = [*spec.factors, *protocol.parameters, *spec.parameters, *selected, *spec.seeds]
    output = spec.output or protocol.output
    _check_places("run", command, [*own_names, "python", "input", "output"], faults)
    if output:
        _check_places("output", [output], own_names, faults)
        with faults.at("output"):
            if "*" in output or output.endswith("/") or clean(output).partition("/")[0] in (".", "gates"):
                raise RuleError("This must name one file, outside gates/.", 'Write it as in "out/{seed}/metrics.json".')
    if not command[0] or any("\0" in word for word in command):
        faults.add("run", "This cannot be a command.", 'Write it as in ["{python}", "runners/run.py"].')


def check_analysis(protocol: ProtocolSpec, spec: StageSpec, selected: Mapping[str, Ref], faults: Faults) -> None:
    """Checks the command of a stage's own analysis, which sees all levels at once, and what it reads."""
    if spec.analysis is None:
        return
    names = [*protocol.parameters, *spec.parameters, *selected, "python", "input", "output"]
    _check_places("analysis.run", spec.analysis.run, names, faults, allowed="a parameter")
    if not spec.analysis.run[0] or any("\0" in word for word in spec.analysis.run):
        faults.add("analysis.run", "This cannot be a command.", 'Write it as in ["Rscript", "analysis/model.R"].')
    for name in spec.analysis.reads:
        if name in (*spec.factors, *spec.derived, *protocol.derived):
            remedy = "Each row has its factors already. List only metrics of the records."
            faults.add("analysis.reads", f"`{name}` is a factor or a derived name.", remedy)


def _check_places(
    key: str,
    words: Sequence[str],
    names: Sequence[str],
    faults: Faults,
    allowed: str = "a factor, a parameter or a named seed",
) -> None:
    for word in words:
        for name in places_in(word):
            if name not in names:
                remedy = f"{suggestion(name, names)}Write `{{{{{name}}}}}` for the braces themselves."
                faults.add(key, f"`{{{name}}}` is not {allowed}.", remedy)


def check_claims(spec: StageSpec, command: Sequence[str] | None, faults: Faults) -> None:
    """Checks that the stage claims no more than its kind can show."""
    # Stops the luckiest of many candidates from counting as a confirmed result.
    if spec.select and (spec.milestone or spec.permits):
        faults.add(
            "select",
            "The best of many is not a confirmation, so it cannot carry `milestone` or `permits`.",
            "Move them to a later stage that confirms the selected candidate on fresh units.",
        )
    # Stops rules that were written with the results in view from moving a milestone.
    if spec.retrospective and (spec.milestone or command):
        message = "A retrospective stage is imported, and cannot move a milestone."
        faults.add("retrospective", message, "Remove one of the keys.")
    if spec.milestone and spec.milestone.to <= spec.milestone.start:
        faults.add("milestone", "`to` must be greater than `from`.", "Write it as in `{ from = 7, to = 8 }`.")


def check_own_names(protocol: ProtocolSpec, spec: StageSpec, selected: Mapping[str, Ref], faults: Faults) -> None:
    """Checks that no name has two meanings, so that a rule means what its reader takes it to."""
    meanings = dict.fromkeys(protocol.derived, "a derived name") | dict.fromkeys(protocol.parameters, "a parameter")
    for name, ref in selected.items():
        if name in meanings:
            message = f"{ref} selects `{name}`, which is {meanings[name]} already."
            faults.add("after", message, "Rename or remove one.")
        meanings[name] = f"selected by {ref}"

    def define(key: str, name: str, meaning: str) -> None:
        if name in meanings:
            faults.add(key, f"`{name}` is {meanings[name]} already.", "A protocol's own names must differ.")
        meanings[name] = meaning

    for name in spec.factors:
        define(f"factors.{name}", name, "a factor")
        check_identifier(name, f"factors.{name}", faults)
    for name in spec.parameters:
        define(f"parameters.{name}", name, "a parameter")
    for name in spec.derived:
        define(f"derived.{name}", name, "a derived name")
        check_identifier(name, f"derived.{name}", faults)


def check_identifier(name: str, key: str, faults: Faults) -> None:
    """Checks that a rule could write the name."""
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("python", "true", "false"):
        faults.add(
            key,
            f"`{name}` cannot be a name in a rule.",
            'Use letters, digits and `_`, and no reserved word. `columns = { name = "Any Header" }` maps a factor.',
        )


def check_roles(spec: StageSpec, faults: Faults) -> None:
    """Checks that the names of the unit and of the other roles are factors, and that none has two roles."""
    names_by_key = {
        "unit": [spec.unit],
        "replicates": spec.replicates,
        "between": spec.between,
        "select.among": spec.select.among if spec.select else [],
    }
    have_role = set()
    for key, names in names_by_key.items():
        for name in names:
            if name not in spec.factors:
                near = suggestion(name, spec.factors)
                faults.add(key, f"`{name}` is not a factor.", f"{near}The factors are {listed(spec.factors)}.")
            elif name in have_role:
                remedy = "A factor is the unit, a replicate, a `between` factor or a candidate."
                faults.add(key, f"`{name}` has a role already.", remedy)
            have_role.add(name)


def check_draw(draw: Draw, protocol: ProtocolSpec, spec: StageSpec, reused: Stage | None) -> None:
    """Raises RuleError unless somebody can draw a factor's levels before its records are made.

    `reused` is the stage whose records this one judges again or takes over.
    """
    if reused:
        if reused.design.draw_of(draw.factor) != draw:
            remedy = "Copy its `factors`: drawn levels stay as they were drawn. For more, add a stage that draws them."
            raise RuleError(f"{reused.ref} has no such draw.", remedy)
    elif protocol.witness is None:
        remedy = 'Add `witness = "ssh-ed25519 AAAA..."` at the top, with the public key of whoever will draw.'
        raise RuleError("Only a witness can draw levels, and the protocol names none.", remedy)
    elif spec.retrospective:
        raise RuleError("Records that exist already cannot be on levels that are drawn later.", "List the levels.")


def check_draws_in_seeds(draws: Sequence[Draw], seeds: Mapping[str, Seed], faults: Faults) -> None:
    """Checks that no formula mixes two pools, whose combinations would be too many to check for clashes."""
    for name, seed in seeds.items():
        factors = [draw.factor for draw in draws if seed.uses(draw.factor)]
        if len(factors) > 1:
            message = f"A formula may use one drawn factor, and this uses {listed(factors)}."
            faults.add(f"seeds.{name}", message, "Give each a seed of its own, or list the levels of one.")


def check_reuse(grid: Grid, reused: Stage, faults: Faults) -> None:
    """Checks that the stage in `records_from` has every record that this one needs."""
    theirs = reused.layout.levels
    same_factors = set(grid.names) == set(theirs)
    if not same_factors or any(len(shared_levels(axis.levels, theirs[axis.name])) < len(axis) for axis in grid.axes):
        message = f"{reused.ref} has no records for some of these."
        faults.add("factors", message, "Copy its `factors`; you may leave out levels.")
