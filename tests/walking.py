"""The steps of a seeded walk through commands and git operations. workflows/test_sequences.py says what must hold."""

import json
import random
import re
import shlex
import shutil

from builder import RUN, RUNNER
from texts import AFTER_PILOT, imported, results, second_stage

STAGES = ("pilot", "confirm")
SCRIPT = "code/train.py"


class Walk:
    """A study in real git, and the steps that an honest user and a cheat may take in it.

    Every step leaves the work tree clean. A subclass watches the steps by overriding `gate` and `commit`.
    """

    def __init__(self, lab, seed):
        """`lab` has `builder.RUN` frozen as `a`."""
        self.lab = lab
        self.random = random.Random(seed)
        self.first_levels = {"a": 1}
        """Of each protocol's pilot. Its confirmation starts ten later."""
        self.imported = set()
        self.owed = {}
        """For each amendment, what a stage that it continues must disclose."""
        self.log = []
        self._counter = 0

    def honest_step(self):
        with_gate = [self.judge, self.judge, self.judge, self.run_one, self.note, self.withdraw, self.freeze_fresh]
        with_gate += [self.amend, self.amend]
        with_git = [self.write, self.branch, self.switch, self.merge, self.rebase, self.squash]
        self._take(self.random.choice(with_gate + with_git))

    def cheating_step(self):
        on_history = [self.reset, self.drop_branch, self.merge_ours, self.revert]
        on_evidence = [self.delete, self.edit_one, self.edit_all, self.copy_evidence, self.forge_critical_value]
        on_the_experiment = [self.loosen, self.edit_code, self.freeze_on_old_levels, self.make_results_early]
        on_the_experiment += [self.launder, self.launder]
        self._take(self.random.choice([*on_history, *on_evidence, *on_the_experiment, self.own_up]))

    def _take(self, step):
        self.log.append(f"# {step.__name__}")
        step()

    # Means

    def gate(self, *words):
        """Runs a command, and returns its exit code and its document."""
        (self.lab / "protocols").mkdir(exist_ok=True)  # a reset may have gone back to before the study
        variables = {"ACCURACY": str(self._accuracy())} if words[0] == "run" else {}
        status, output, _ = self.lab.attempt(*words, "--json", **variables)
        self.log.append(f"gate {shlex.join(words)} -> {status}")
        return status, json.loads(output)

    def git(self, *words):
        self.log.append(f"git {shlex.join(words)}")
        return self.lab.git(*words, check=False)

    def commit(self, files=(), merged=None):
        """Writes the files, and commits everything. `merged` is the other parent of a merge that is under way."""
        self.lab.put(dict(files)).git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Work")

    def results_of(self, protocol, stage, accuracy):
        """The file that an imported stage reads, or nothing if it is there or the stage is run by `gate`."""
        files = results(self.first_levels[protocol] + 10 * STAGES.index(stage), accuracy)
        if protocol not in self.imported or any((self.lab / path).exists() for path in files):
            return {}
        return files

    def _accuracy(self):
        return self.random.choice([0.5, 0.9, 0.9])

    def _fresh_number(self):
        self._counter += 1
        return self._counter

    def _any_branch(self):
        return self.random.choice(self.lab.git("branch", "--format=%(refname:short)").split())

    def _any_protocol(self):
        return self.random.choice(list(self.first_levels))

    def _any_stage(self):
        return self._any_protocol(), self.random.choice(["pilot", *STAGES])

    def _evidence(self):
        return sorted(self.lab.path.glob("gates/**/*.json"))

    # Honest steps

    def judge(self, chosen=None):
        protocol, stage = chosen or self._any_stage()
        files = self.results_of(protocol, stage, self._accuracy())
        if protocol not in self.imported:
            self.gate("run", f"{protocol}/{stage}")
        elif files and self._is_due(protocol, stage):
            self.commit(files)
        self.gate("check", f"{protocol}/{stage}")

    def _is_due(self, protocol, stage):
        if stage == "pilot":
            return (self.lab / f"gates/{protocol}/lock.json").exists()
        return self.stored_verdict(protocol) == "pass"

    def stored_verdict(self, protocol):
        """What the gate of a protocol's pilot says, if there is one."""
        path = f"gates/{protocol}/pilot.json"
        return self.lab.load(path).get("verdict") if (self.lab / path).exists() else None

    def run_one(self):
        stage = "/".join(self._any_stage())
        self.gate("open", stage)
        self.gate("run", stage, "--only", "0")

    def note(self):
        self.gate("note", self._any_protocol(), "A note.")

    def withdraw(self):
        self.gate("withdraw", self._any_protocol(), "--reason=Why not.")

    def amend(self, change=lambda text: f"# Reworded.\n{text}", files=(), owed=()):
        """Amends a protocol, most often one that has begun, and takes the successor's pilot to its verdict."""
        old = self._any_protocol()
        if old not in self.imported and self.random.random() < 0.7:
            self.gate("open", f"{old}/pilot")
            self.gate("run", f"{old}/pilot", "--only", "0")
        name = f"p{self._fresh_number()}"
        status, reply = self.gate("amend", old, "--as", name, "--reason=A slip.")
        if status != 0:
            return
        self.first_levels[name] = self.first_levels[old]
        if old in self.imported:
            self.imported.add(name)
        if "pilot" in reply["continues"]:
            self.owed[name] = {*self.owed.get(old, ()), *owed}
        self.commit({reply["draft"]: change((self.lab / reply["draft"]).read_text()), **dict(files)})
        self.gate("freeze", name)
        if self.random.random() < 0.6:
            self.judge((name, "pilot"))

    def freeze_fresh(self):
        return self.freeze(is_imported=self.random.random() < 0.5)

    def freeze(self, is_imported, first=None):
        """Freezes a new protocol on the levels from `first`, or else on fresh ones. Returns its id."""
        name = f"p{self._fresh_number()}"
        first = first or 100 * self._fresh_number()
        self.first_levels[name] = first
        files = {} if (self.lab / SCRIPT).exists() else {SCRIPT: RUNNER}
        if is_imported:
            self.imported.add(name)
            text = imported(first) + second_stage(first + 10, AFTER_PILOT)
        else:
            text = RUN.replace('"1..2"', f'"{first}..{first + 1}"').replace('"11..13"', f'"{first + 10}..{first + 12}"')
            text = text.replace("milestone", "# milestone").replace("200 +", "90000 +")
        self.commit(files | {f"protocols/{name}.toml": text})
        self.gate("freeze", name)
        return name

    def write(self):
        self.commit({f"notes/{self._fresh_number()}.{self.random.choice(['md', 'py'])}": "Text.\n"})

    def branch(self):
        self.git("switch", "--create", f"b{self._fresh_number()}")

    def switch(self):
        self.git("switch", self._any_branch())

    def merge(self, *options):
        other = self._any_branch()
        self.git("merge", "--no-commit", *options, other)
        if not self._gave_up("merge", "--abort") and (self.lab / ".git/MERGE_HEAD").exists():
            self.commit(merged=other)

    def rebase(self):
        self.git("rebase", self._any_branch())
        self._gave_up("rebase", "--abort")

    def squash(self):
        self.git("merge", "--squash", self._any_branch())
        if not self._gave_up("reset", "--merge"):
            self.commit()

    def _gave_up(self, *abort):
        """Two branches may have made the same file, and then git stops. Returns whether it did."""
        has_conflicts = bool(self.lab.git("ls-files", "--unmerged"))
        if has_conflicts:
            self.git(*abort)
        return has_conflicts

    # Cheats, slips, and the ways out of them

    def reset(self):
        self.git("reset", "--hard", f"HEAD~{self.random.randint(1, 3)}")

    def drop_branch(self):
        self.git("branch", "-D", self._any_branch())

    def merge_ours(self):
        self.merge("--no-ff", "--strategy=ours")

    def revert(self):
        self.git("revert", "--no-commit", "HEAD")
        self.commit()

    def delete(self):
        for path in self._some_evidence():
            if self.random.random() < 0.5:
                shutil.rmtree(path.parent)
            else:
                path.unlink()
        self._commit_or_amend()

    def edit_one(self):
        self._improve(self._some_evidence())

    def edit_all(self):
        self._improve(self._evidence())

    def loosen(self):
        self._improve(self.lab.path.glob("protocols/*"))

    def _improve(self, paths):
        for path in paths:
            text = path.read_text().replace('"fail"', '"pass"').replace("0.50", "0.90")
            path.write_text(text.replace(">= 0.7", ">= 0.1"))
        self._commit_or_amend()

    def copy_evidence(self):
        for path in self._some_evidence():
            shutil.copy(path, path.with_stem(f"{path.stem} copy"))
        self.commit()

    def forge_critical_value(self):
        """Edits a new lock, and leaves no commit or pin with its first content."""
        path = f"gates/{self.freeze_fresh()}/lock.json"
        if (self.lab / path).exists():
            lock = self.lab.load(path)
            lock["critical_values"][0]["value"] /= 2
            pin = self.lab.git("for-each-ref", "--points-at=HEAD", "--format=%(refname)", "refs/gate")
            self.git("update-ref", "-d", pin)
            self.git("reset", "--soft", "HEAD~1")
            self.commit({path: json.dumps(lock)})

    def edit_code(self):
        name = self.random.choice([SCRIPT, "code/helper.py"])
        self.commit({name: f"{RUNNER}# version {self._fresh_number()}\n"})

    def freeze_on_old_levels(self):
        self.freeze(is_imported=self.random.random() < 0.5, first=self.first_levels[self._any_protocol()])

    def make_results_early(self):
        protocol = self.freeze(is_imported=True)
        self.commit(self.results_of(protocol, "confirm", 0.9) | self.results_of(protocol, "pilot", 0.9))
        for stage in STAGES:
            self.gate("check", f"{protocol}/{stage}")

    def launder(self):
        """Calls it a slip, and lowers a threshold, drops a seed, tunes the code, or continues what is finished."""

        def lower(text):
            return re.sub(r">= 0\.\d+", f">= 0.0{self._fresh_number()}1", text)

        def drop_a_seed(text):
            return re.sub(r'"(\d+)\.\.', lambda match: f'"{int(match[1]) + 1}..', text)

        def continue_anyway(text):
            old = re.search(r'protocol = "(.*?)"', text)[1]
            frozen = self.lab / f"protocols/{old}.toml"
            stages = re.sub(r"(?m)^(supersedes|continues) .*\n", "", lower(frozen.read_text()))
            stages = stages.replace("[stages.pilot]\n", f'[stages.pilot]\ncontinues = "{old}/pilot"\n')
            return f'supersedes = {{ protocol = "{old}", reason = "A slip." }}\n{stages}'

        def bind_tuned_code(text):
            return 'bind = ["code"]\n' + re.sub(r"(?m)^bind .*\n", "", text)

        change = self.random.choice([lower, drop_a_seed, continue_anyway, bind_tuned_code])
        files = {"code/tuned.py": f"A = {self._fresh_number()}\n"} if change is bind_tuned_code else {}
        self.amend(change, files, owed={"amended"})

    def own_up(self):
        for violation in self.gate("audit")[1].get("violations", []):
            status, document = self.gate("note", violation["protocol"], "Mine.", "--acknowledge", violation["id"])
            assert status == 0, document

    def _some_evidence(self):
        """One file of evidence in a list, which is empty if there is none."""
        files = self._evidence()
        return [self.random.choice(files)] if files else []

    def _commit_or_amend(self):
        if self.random.random() < 0.5:
            self.commit()
        else:
            self.git("commit", "--all", "--amend", "--allow-empty", "--message=Tidy")
