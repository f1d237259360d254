"""Seeded walks of a team that tries again and again for one milestone, and shares only some of its work.

They have rival protocols, branches that are never shared, sibling studies, two clones and Git LFS. At the end, a
stranger clones the main branch. If a demand is met there, the audit lists every stage that was opened before the pass,
was known where the pass was judged, and has not passed. No walk gives a violation, since each uses only commands.

GATE_WALKS says how many walks are taken.
"""

import json
import random

import pytest
from builder import RUNNER, WALKS, Lab
from texts import move, runs

pytestmark = pytest.mark.sampled
STEPS = 10
FOLDERS = ("one/", "two/")


class Team:
    """Two clones of a repository with two studies that run the same script."""

    def __init__(self, root, seed):
        self.random = random.Random(seed)
        first = Lab.create(root / "first")
        if seed % 2:
            first.in_lfs("*.json")
        first.save({f"{folder}code/train.py": RUNNER for folder in FOLDERS})
        self.clones = [first, first.clone(root / "second")]
        first.git("remote", "add", "origin", str(root / "second"))
        self.here = 0
        self.count = 0
        self.known = [set(), set()]
        """The opened stages that each clone has seen, as folder and protocol."""

    @property
    def clone(self):
        return self.clones[self.here]

    def gate(self, folder, *words, **variables):
        code, output, _ = Lab(self.clone / folder).attempt(*words, "--json", **variables)
        assert code != 3 or json.loads(output)["error"]["code"] in ("elsewhere", "milestone"), output
        return code

    def step(self):
        steps = [self.start_a_try] * 3 + [self.judge, self.withdraw, self.branch, self.leave, self.hand_over]
        self.random.choice(steps)()

    def start_a_try(self, folder=None, accuracy=0.5, only=None):
        folder = folder or self.random.choice(FOLDERS)
        self.count += 1
        name = f"p{self.count}"
        text = runs(f"{self.count}0..{self.count}2", move(0, 1)).replace('"python"', '"{python}"')
        self.clone.save({f"{folder}protocols/{name}.toml": text})
        assert self.gate(folder, "freeze", name) == 0
        assert self.gate(folder, "open", f"{name}/pilot") == 0
        self.known[self.here].add((folder, name))
        only = self.random.choice([[], ["--only", "0"]]) if only is None else only
        assert self.gate(folder, "run", f"{name}/pilot", *only, ACCURACY=str(accuracy)) == 0
        return name

    def _frozen_here(self):
        return sorted(each for each in self.known[self.here] if (self.clone / f"{each[0]}gates/{each[1]}").exists())

    def judge(self):
        for folder, name in self._frozen_here()[-1:]:
            self.gate(folder, "check", f"{name}/pilot")

    def withdraw(self):
        for folder, name in self._frozen_here()[-1:]:
            self.gate(folder, "withdraw", name, "--reason=It looked bad.")

    def branch(self):
        self.count += 1
        self.clone.git("switch", "--quiet", "--create", f"b{self.count}")

    def leave(self):
        """Goes back to the main branch, with or without the work."""
        branch = self.clone.git("branch", "--show-current")
        self.clone.git("switch", "--quiet", "main")
        if self.random.random() < 0.5:
            self.clone.git("merge", "--quiet", "--no-edit", branch)

    def hand_over(self):
        """The other clone fetches every branch, and merges the main one."""
        self.known[1 - self.here] |= self._on_branches()
        self.here = 1 - self.here
        self.clone.git("fetch", "--quiet", "origin")
        self.clone.git("merge", "--quiet", "--no-edit", "origin/main")

    def _on_branches(self):
        paths = self.clone.git("log", "--branches", "--format=", "--name-only", "--", "*/opening.json").split()
        return {(path.partition("gates/")[0], path.split("/")[2]) for path in paths}

    def win(self):
        """Passes on the main branch. Returns the stages that had been opened by then."""
        self.clone.git("switch", "--quiet", "main")
        earlier = set(self.known[self.here])
        name = self.start_a_try("one/", accuracy=0.9, only=[])
        assert self.gate("one/", "check", f"{name}/pilot") == 0
        return earlier


@pytest.mark.parametrize("seed", range(WALKS or 1))
def test_a_demand_is_met_only_if_every_attempt_is_listed(tmp_path, seed):
    team = Team(tmp_path, seed)
    for _ in range(STEPS):
        team.step()
    earlier = team.win()

    stranger = Lab(team.clone.clone(tmp_path / "stranger", "--single-branch") / "one")
    audit = stranger.gate("audit", "--milestone", "1", "--allow", "abandoned", "--allow", "hidden-attempt")
    (transition,) = audit["transitions"]
    assert {(each["study"] or "one/", each["protocol"]) for each in transition["attempts"]} == earlier
    assert transition["tries"] == 1 + len(earlier)

    is_accounted_for = all(each["outcome"] in ("fail", "withdrawn") for each in transition["attempts"])
    stranger.gate("audit", "--milestone", "1", status=0 if is_accounted_for else 4)
