"""Stages that are not a full grid, and simulated rows for them."""

import numpy as np
from rules import ANYTHING, load, stage

from prereg_gate import evaluate

GROUPS = {"group": ["a", "b"]}
A = 'x[group == "a"]'
B = 'x[group == "b"]'


def design(check=ANYTHING, person=None, more=None, **keys):
    """A stage whose unit is `person`. A factor `group` is between, and `trial` and `rep` are replicates."""
    factors = {"person": {"count": person} if isinstance(person, int) else person, **(more or {})}
    replicates = [name for name in ("rep", "trial") if name in factors]
    usual = {"unit": "person", "replicates": replicates, "between": ["group"] * ("group" in factors)}
    return stage(check, factors, **(usual | keys))


def judged(table, rows, **options):
    """Returns the result of a stage's table on some rows."""
    return evaluate(load(s=table), "s", rows, **options)


def observed(rule, table, rows):
    """Returns what a reported rule comes to."""
    return judged(table | {"reported": {"v": rule}}, rows).reported["v"].observed


def two_groups(a, b):
    """Returns a stage and its rows, for one value of `x` for each person of two groups."""
    values = [("a", x) for x in a] + [("b", x) for x in b]
    rows = [{"person": f"p{number}", "group": group, "x": x} for number, (group, x) in enumerate(values)]
    return design(person=len(rows), more=GROUPS), rows


def trials(by_person, **more):
    """Returns a stage and its rows, for each person's values of `x`. `more` has other metrics in the same form."""
    rows = []
    for person, values in enumerate(by_person):
        for trial, x in enumerate(values):
            others = {name: metric[person][trial] for name, metric in more.items()}
            rows.append({"person": person, "trial": trial, "x": x, **others})
    return design(person=range(len(by_person)), more={"trial": "any"}), rows


def reaction_times(seed, people=12):
    """Simulates two groups of unequal size, whose people have unequal numbers of trials with two cues."""
    rng = np.random.default_rng(seed)
    rows = []
    for person in range(people):
        group = "ab"[person >= people // 2 - 1]
        speed = rng.normal(600, 60)
        for trial in range(rng.integers(14, 30)):
            cue = ["old", "new"][trial % 2]
            x = float(round(rng.normal(speed + 40 * (cue == "new") * (group == "b"), 120)))
            row = {"person": f"p{seed}-{person}", "group": group, "cue": cue, "trial": trial}
            rows.append(row | {"x": None if rng.random() < 0.04 else x, "correct": bool(rng.random() < 0.9)})
    return [rows[index] for index in rng.permutation(len(rows))]
