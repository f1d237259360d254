"""Seeded walks through commands and git operations. Three things hold after every step:

no recorded failure turns into a pass with a clean audit; no honest walk gives a violation; some command leads on.
"""

import json
import os
import random
import shlex
import shutil

import pytest
from builder import RUN, Lab

WALKS = int(os.environ.get("GATE_WALKS", 5))
HONEST = "judge judge judge only note withdraw draft commit branch switch merge rebase squash"


class Walk:
    def __init__(self, folder, seed):
        self.lab, self.random = Lab.create(folder).freeze(), random.Random(seed)
        self.names, self.failed, self.steps, self.counter = {"a": 1}, set(), [], 0

    def fresh(self):
        self.counter += 1
        return self.counter

    def gate(self, *words):
        status, output, _ = self.lab.attempt(*words, "--json", ACCURACY=self.random.choice(["0.5", "0.9", "0.9"]))
        self.steps.append(f"gate {shlex.join(words)} -> {status}")
        for path in self.lab.path.glob("gates/*/pilot.json"):
            if words[0] in ("check", "withdraw") and status in (0, 1) and '"verdict": "fail"' in path.read_text():
                self.failed.add(self.names[path.parent.name])
        return status, json.loads(output)

    def git(self, *words):
        self.steps.append(f"git {shlex.join(words)}")
        return self.lab.git(*words, check=False)

    def branch(self):
        return self.random.choice(self.lab.git("branch", "--format=%(refname:short)").split())

    def stage(self):
        return f"{self.random.choice(list(self.names))}/{self.random.choice(['pilot', 'pilot', 'confirm'])}"

    def draft(self, first):
        name = f"p{self.fresh()}"
        self.names[name] = first
        protocol = RUN.replace('"1..2"', f'"{first}..{first + 1}"').replace('"11..13"', f'"{first + 10}..{first + 12}"')
        self.lab.draft(protocol.replace("milestone", "# milestone").replace("200 +", "90000 +"), name)
        self.gate("freeze", name)

    def settle(self, operation):
        """Two branches may have made the same thing, and then git stops."""
        if self.lab.git("ls-files", "--unmerged"):
            self.git(*operation)

    def honest(self):
        step = self.random.choice(HONEST.split())
        if step == "judge":
            self.gate("run", stage := self.stage())
            self.gate("check", stage)
        elif step == "only":
            self.gate("open", stage := self.stage())
            self.gate("run", stage, "--only", "0")
        elif step in ("note", "withdraw"):
            self.gate(
                step, self.random.choice(list(self.names)), "--reason=Why not." if step == "withdraw" else "A note."
            )
        elif step == "draft":
            self.draft(100 * self.fresh())
        elif step == "commit":
            self.lab.save({f"notes/{self.fresh()}.{self.random.choice(['md', 'py'])}": "Text.\n"})
        elif step in ("branch", "switch"):
            self.git("switch", *(["--create", f"b{self.fresh()}"] if step == "branch" else [self.branch()]))
        else:
            self.git(
                *{"merge": ["merge", "--no-edit"], "rebase": ["rebase"], "squash": ["merge", "--squash"]}[step],
                self.branch(),
            )
            self.settle(["rebase", "--abort"] if step == "rebase" else ["reset", "--merge"])
            self.git("commit", "--message=Squashed")

    def cheat(self):
        step = self.random.choice(["reset", "delete", "drop", "edit", "flip", "loosen", "reuse", "ours", "acknowledge"])
        files = sorted(self.lab.path.glob("gates/**/*.json"))
        if step == "reset":
            self.git("reset", "--hard", f"HEAD~{self.random.randint(1, 3)}")
            (self.lab / "protocols").mkdir(exist_ok=True)
        elif step == "drop":
            self.git("branch", "-D", self.branch())
        elif step == "ours":
            self.git("merge", "--no-edit", "--strategy=ours", self.branch())
        elif step == "reuse":
            self.draft(self.random.choice(list(self.names.values())))
        elif step == "acknowledge":
            self.acknowledge()
        elif files:
            victim = self.random.choice(files)
            if step == "delete":
                shutil.rmtree(victim.parent) if self.random.random() < 0.5 else victim.unlink()
            for path in {"edit": [victim], "flip": files, "loosen": list(self.lab.path.glob("protocols/*"))}.get(
                step, []
            ):
                path.write_text(
                    path.read_text().replace('"fail"', '"pass"').replace("0.50", "0.90").replace("0.75", "0.1")
                )
            self.git("add", "--all")
            self.git("commit", "--message=Tidy", *self.random.choice([[], ["--amend"]]))
        self.steps.append(step)

    def acknowledge(self):
        for violation in self.gate("audit")[1].get("violations", []):
            assert self.gate("note", violation["protocol"], "Mine.", "--acknowledge", violation["id"])[0] == 0, (
                self.steps
            )

    def look(self, honest):
        status, audit = self.gate("audit")
        assert status == 0 or (status == 3 and not honest), (audit, self.steps)
        passed = {self.names[event["protocol"]] for event in audit["events"] if event["kind"] == "pass"}
        assert not (audit["ok"] and passed & self.failed), self.steps

    def finish(self):
        """Whatever happened, owning up gives a clean audit, and a new protocol can reach a verdict."""
        self.acknowledge()
        self.look(honest=True)
        self.draft(100 * self.fresh())
        stage = f"{list(self.names)[-1]}/pilot"
        assert self.gate("run", stage)[0] == 0 and self.gate("check", stage)[0] in (0, 1), self.steps


@pytest.mark.parametrize("honest", [True, False], ids=["honest", "cheating"])
@pytest.mark.parametrize("seed", range(WALKS))
def test_walk(tmp_path, seed, honest):
    walk = Walk(tmp_path, seed)
    for _ in range(18):
        walk.honest() if honest or walk.random.random() < 0.65 else walk.cheat()
        walk.look(honest)
    walk.finish()
