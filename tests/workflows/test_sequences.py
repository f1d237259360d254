"""Seeded walks through commands and git operations, honest ones and ones with cheats. All along, this holds:

1. No honest walk gives a violation.
2. No recorded failure turns into a pass with a clean audit.
3. What a command refuses with exit 3, the audit accuses: it does already, or it would if the command went ahead.
4. What the audit accuses, the commands on that protocol refuse.
5. The hook stops a commit exactly if its audit has a violation that no parent's had.
6. Whatever happened, owning up gives a clean audit, and a new protocol can reach a verdict.
7. No amendment launders anything: what one step has changed, every later stage of the chain discloses.

GATE_WALKS says how many walks of each kind are taken.
"""

import json
import shutil

import pytest
from builder import WALKS, Lab
from walking import STAGES, Walk

from prereg_gate.codes import CODES

pytestmark = pytest.mark.sampled
STEPS = 18


def violations_in(lab):
    (lab / "protocols").mkdir(exist_ok=True)
    return json.loads(lab.attempt("audit", "--json")[1])["violations"]


def breaches_in(lab, violations):
    """Each file of these violations, with the code and the file's content. To alter it again is a new breach."""
    breaches = set()
    for violation in violations:
        for path in violation["files"]:
            content = (lab / path).read_bytes() if (lab / path).is_file() else None
            breaches.add((violation["code"], path, content))
    return breaches


class WatchedWalk(Walk):
    """A walk that asserts the properties as it goes."""

    def __init__(self, lab, seed):
        super().__init__(lab, seed)
        self.failed_levels = set()

    def gate(self, *words):
        status, document = super().gate(*words)
        if words[0] in ("check", "withdraw") and status in (0, 1):
            failed = [name for name in self.first_levels if self.stored_verdict(name) == "fail"]
            self.failed_levels.update(self.first_levels[name] for name in failed)
        if status == 3 and words[0] != "audit":
            self.assert_refusal_is_founded(words, document["error"])
        return status, document

    def copy(self):
        """The repository as it is now, in a folder of its own."""
        target = self.lab.path.with_name("copy")
        shutil.rmtree(target, ignore_errors=True)
        return Lab(shutil.copytree(self.lab.path, target))

    def assert_refusal_is_founded(self, words, error):
        """Property 3. In a copy, the command goes ahead, and the protocol is taken as far as it will go."""
        if violations_in(self.lab):
            return
        copy = self.copy()
        assert copy.attempt(*words, HEEDLESS="1")[0] != 3, error
        protocol = words[1].partition("/")[0]
        for stage in STAGES:
            copy.save(self.results_of(protocol, stage, 0.9))
            for command in ("run", "check"):
                copy.attempt(command, f"{protocol}/{stage}", HEEDLESS="1")
            if violations_in(copy):
                return
        assert error["code"] == "elsewhere", error
        assert violations_in(self.merged_with_finished_branches(copy, protocol)), error

    def merged_with_finished_branches(self, lab, protocol):
        """Work on another branch clashes with this only once it has gone on to its verdict, and the two meet."""
        here = lab.git("branch", "--show-current")
        for branch in lab.git("branch", "--format=%(refname:short)").split():
            lab.git("switch", branch)
            for opening in lab.path.glob(f"gates/{protocol}/*/opening.json"):
                for command in ("run", "check"):
                    lab.attempt(command, f"{protocol}/{opening.parent.name}", HEEDLESS="1")
            lab.git("switch", here)
            lab.git("merge", "--no-edit", "--strategy-option=ours", branch, check=False)
        return lab

    def assert_commands_refuse(self, violations):
        """Property 4, for one violation and one command."""
        protocol = self.random.choice(violations)["protocol"]
        stage = f"{protocol}/{self.random.choice(STAGES)}"
        words = self.random.choice([("open", stage), ("run", stage), ("check", stage), ("freeze", protocol)])
        status, document = super().gate(*words)
        assert status == 3, document
        assert document["error"]["code"] in {violation["code"] for violation in violations}

    def commit(self, files=(), merged=None):
        """Property 5. The commit is made whatever the hook says."""
        self.lab.put(dict(files)).git("add", "--all")
        status, document = super().gate("hook")
        parents = self.lab.git("rev-parse", "HEAD", *filter(None, [merged])).split()
        before = self.copy()
        super().commit()

        breaches = breaches_in(self.lab, violations_in(self.lab))
        for parent in parents if breaches else ():
            before.git("checkout", "--force", "--detach", parent)
            breaches -= breaches_in(before, violations_in(before))
        # A merge may bring to light what nobody can mend. It has to go through, so that a note can own up to that.
        if merged:
            breaches = {breach for breach in breaches if CODES[breach[0]].mendable}
        assert status == (3 if breaches else 0), (document, [breach[:2] for breach in breaches])

    def assert_audit_is_right(self, is_honest):
        """Properties 1, 2, 4 and 7."""
        status, audit = self.gate("audit")
        assert status == 0 or (status == 3 and not is_honest), audit
        passed_levels = {self.first_levels[event["protocol"]] for event in audit["events"] if event["kind"] == "pass"}
        assert not (audit["ok"] and passed_levels & self.failed_levels)
        for succession in audit["successions"]:
            name = succession["protocol"]
            codes = {each["code"] for each in audit["disclosures"] if each["about"] == f"{name}/pilot"}
            assert codes >= self.owed.get(name, set())
        if audit["violations"]:
            self.assert_commands_refuse(audit["violations"])

    def assert_there_is_a_way_on(self):
        """Property 6."""
        self.own_up()
        self.assert_audit_is_right(is_honest=True)
        stage = f"{self.freeze(is_imported=False)}/pilot"
        assert self.gate("run", stage)[0] == 0
        assert self.gate("check", stage)[0] in (0, 1)


@pytest.mark.parametrize("is_honest", [True, False], ids=["honest", "cheating"])
@pytest.mark.parametrize("seed", range(WALKS or 1))
def test_walk(frozen, seed, is_honest):
    walk = WatchedWalk(frozen, seed)
    try:
        for _ in range(STEPS):
            if is_honest or walk.random.random() < 0.65:
                walk.honest_step()
            else:
                walk.cheating_step()
            walk.assert_audit_is_right(is_honest)
        walk.assert_there_is_a_way_on()
    finally:
        print(*walk.log, sep="\n")  # pytest shows it if the walk failed
