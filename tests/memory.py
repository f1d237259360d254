"""A simulated study in memory, for cases about the verifier's rules. It needs no git, no files and no process.

Each act is built by the product's own code, and is refused as the command would refuse it. With `force=True` the
evidence goes in all the same, as a cheat would put it there. Acts return the study, so they can be chained:

    study = Study().freeze().judge("a/pilot", accuracy=0.5).edit("gates/a/pilot.json", '"fail"', '"pass"')
    assert study.accused() == {("evidence-changed", "gates/a/pilot.json")}

Cases about git itself, or about what a command does around the verifier, belong with `builder.Lab`.
"""

import json
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import memory_facts
import pytest
from builder import RUN, RUNNER
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from memory_git import Repository, blob_id
from texts import results

from prereg_gate.errors import GateError
from prereg_gate.evidence import kinds, models
from prereg_gate.evidence.formats import encode, named_by_content
from prereg_gate.language.revisions import CURRENT
from prereg_gate.protocol.stage import Ref, path_of
from prereg_gate.repo.clock import now
from prereg_gate.repo.digests import digest_of
from prereg_gate.repo.drafts import Drafts
from prereg_gate.repo.key_files import PrivateKey
from prereg_gate.repo.selection import select
from prereg_gate.verifier import refusals, waiting
from prereg_gate.verifier.audit import Demands, audit_of
from prereg_gate.verifier.verify import verify
from prereg_gate.workflows import check, drafts, import_records, lock, withdraw, witness

_NOT_CODE = ("gates/", "protocols/")
KEY = PrivateKey(Ed25519PrivateKey.from_private_bytes(b"1" * 32))
OTHER_KEY = PrivateKey(Ed25519PrivateKey.from_private_bytes(b"2" * 32))
WITNESS = f'witness = "{KEY.public.text}"\n'
DRAWN = WITNESS + RUN.replace('"11..13"', "{ draw = 3 }").replace("lower(acc)", "min(acc)")
"""`builder.RUN`, with the seeds of `confirm` drawn by KEY."""


def ref_of(stage):
    """The reference that `a/pilot` stands for."""
    return Ref(*stage.split("/"))


def refusal(act, *arguments):
    """The exit code and the code of the error with which an act is refused."""
    with pytest.raises(GateError) as raised:
        act(*arguments)
    assert raised.value.message and raised.value.remedy
    return raised.value.exit_code, raised.value.code


class Study:
    """One study's folder in a repository. Stages are named in full, as in `a/pilot`."""

    def __init__(self, repository=None, folder=""):
        self.repository = repository or Repository()
        self.folder = folder
        self.outside = {}
        """Fields of `Facts` that no file gives: `tokens` and `reruns`."""

    # Questions

    @property
    def tree(self):
        return memory_facts.tree_of(self.repository, self.folder)

    def load(self, path):
        return json.loads(self.tree.read(path))

    def facts(self, since=""):
        return replace(memory_facts.gather(self.repository, self.folder, since), **self.outside)

    def state(self, since=""):
        return verify(self.facts(since))

    def audit(self, milestone=None, require=(), allow=(), since="", tries=None, key=None):
        return audit_of(
            self.state(since), Demands(milestone, list(map(ref_of, require)), allow, tries, key and key.public)
        )

    def accused(self):
        """Each violation, as its code and its files."""
        return {(violation.code, *violation.files) for violation in self.state().violations}

    def disclosed(self, stage=None):
        """The codes that are disclosed of one stage, or of anything."""
        return {disclosure.code for disclosure in self.state().disclosures if stage in (None, disclosure.about)}

    def unmet(self, **demands):
        """Why an honest record leaves the demands unmet, without the advice in brackets."""
        audit = self.audit(**demands)
        assert audit.ok, audit.violations
        return [objection.partition(" (")[0] for objection in audit.unmet]

    # Files

    def put(self, files):
        for path, content in files.items():
            self.repository.files[self.folder + path] = content.encode() if isinstance(content, str) else content
        return self

    def save(self, files=()):
        """Writes the files, and commits everything."""
        self.put(dict(files)).repository.commit()
        return self

    def edit(self, path, old, new):
        text = self.tree.read(path).decode()
        assert old in text, text
        return self.put({path: text.replace(old, new)})

    def remove(self, prefix):
        """Deletes every file whose path starts so."""
        doomed = [path for path in self.repository.files if path.startswith(self.folder + prefix)]
        assert doomed
        for path in doomed:
            del self.repository.files[path]
        return self

    def forge(self, path, change):
        """Lets `change` alter a file's JSON in place, and leaves no history that could show it."""
        document = self.load(path)
        change(document)
        return self.put({path: json.dumps(document)}).without_history()

    def move(self, folder):
        """Moves the study to another folder, and returns it there."""
        files = self.repository.files
        for path in [path for path in files if path.startswith(self.folder)]:
            files[folder + path.removeprefix(self.folder)] = files.pop(path)
        return Study(self.repository, folder).save()

    # History

    def without_history(self):
        """Puts the same files in a new repository, so that only their contents can give anything away."""
        self.repository.forget_history()
        return self

    def switch(self, branch):
        self.repository.switch(branch)
        return self

    def merge(self, branch):
        self.repository.merge(self.repository.branches[branch])
        return self

    def reset(self, commit):
        self.repository.reset(commit)
        return self

    def clone(self):
        return Study(self.repository.clone(), self.folder)

    def pull(self, other):
        """Merges the work of a clone."""
        self.repository.commits.update(other.repository.commits)
        self.repository.merge(other.repository.head)
        return self

    # Acts

    def draft(self, text=RUN, name="a", files=()):
        runner = {"code/train.py": RUNNER} if "code/train.py" in text else {}
        return self.save({path_of(name): text, **runner, **dict(files)})

    def freeze(self, text=RUN, name="a", files=(), force=False):
        state = self.draft(text, name, files).state()
        tree = self.tree
        loader = Drafts(tree.read, state.evidence.store.protocol)
        protocol = loader.load(name, text.encode(), revision=CURRENT if force else None)
        if not force:
            self._refuse_to_freeze(state, protocol)

        selection = select(tree, protocol)
        paths = sorted(selection.bound | selection.preserved | selection.beside)
        code = {path: blob_id(data) for path, data in tree.files.items() if not path.startswith(_NOT_CODE)}
        tracked = models.TrackedFiles(format=kinds.CODE.format, files=code)
        bare = lock.bare_lock(state, protocol, tracked)
        bound = {
            "bindings": {path: digest_of(tree.read(path)).sha for path in paths} | bare.bindings,
            "preserved": sorted(selection.preserved),
            "patterns": selection.patterns,
            "critical_values": lock._critical_values(protocol),
        }
        return self._record({kinds.LOCK.path(name): bare.model_copy(update=bound), kinds.CODE.path(name): tracked})

    def _refuse_to_freeze(self, state, protocol):
        def with_results(git, tree, facts, name):
            return memory_facts.with_results(self.repository, self.folder, facts)

        refusals.refuse_violations(state.violations)
        with mock.patch.object(drafts, "with_results_of_draft", with_results):
            drafts.refuse_misfit(self._workspace(), state, protocol)
        waiting.require_freezable(state, protocol)

    def open(self, stage, force=False):
        """Opens a stage, unless it is open."""
        state, evidence = self._stage(stage, force)
        if evidence.opening:
            return self
        opening = models.Opening(
            format=kinds.OPENING.format,
            **evidence.ref._asdict(),
            time=now(),
            commit=state.facts.head,
            lock=evidence.locked.sha,
            seen=state.evidence.seen,
            gates=state.evidence.verdict_hashes,
        )
        return self._record({evidence.opening_path: opening})

    def run(self, stage, accuracy=0.9, runs=None, code_changed=(), force=False):
        """Records what `builder.RUNNER` would give, for these runs or for all."""
        evidence = self.open(stage, force).facts().evidence.stages[ref_of(stage)]
        provenance = models.Provenance(
            format=kinds.RECORD.format,
            **evidence.stamp,
            **evidence.ref._asdict(),
            parameters=evidence.parameters,
            tool=models.TOOL,
            commit=self.repository.head,
            attempt="0" * 8,
            time=now(),
            seconds=0,
            code_changed=list(code_changed),
        )
        records = {}
        for run in range(evidence.stage.plan.size) if runs is None else runs:
            factors = evidence.stage.plan[run]
            records[kinds.record_path(evidence.stage, run)] = models.Record(
                factors=factors,
                seeds=evidence.stage.seeds_of(factors),
                metrics={"acc": accuracy + factors[evidence.stage.design.unit.name] / 1000},
                provenance=provenance,
            )
        return self._record(records)

    def crash(self, stage, run=0):
        """Records an attempt that failed."""
        evidence = self.open(stage).facts().evidence.stages[ref_of(stage)]
        attempt = models.Attempt(
            format=kinds.ATTEMPT.format,
            id=f"{len(evidence.paths(kinds.ATTEMPT)) + 1:08}",
            run=run,
            opening=evidence.stamp["opening"],
            time=now(),
            outcome="failed",
            reason="exit code 1",
        )
        return self._record({kinds.attempt_path(evidence.ref, run, attempt.id): attempt})

    def check(self, stage, force=False):
        state, evidence = self._stage(stage, force)
        refuse = mock.Mock() if force else refusals.refuse_added_violations
        no_changes = mock.patch.object(import_records, "changed_code", lambda *_: [])
        with no_changes, mock.patch.object(check, "refuse_added_violations", refuse):
            return self._record_files(check.judge(self._workspace(), state, evidence).files)

    def judge(self, stage, accuracy=0.9, force=False):
        """Runs a stage and checks it."""
        return self.run(stage, accuracy, force=force).check(stage, force)

    def hand_in(self, stage, first, accuracy=0.9, force=False):
        """Commits the results of a stage of `texts.imported(first)`, and checks it."""
        return self.save(results(first, accuracy)).check(stage, force)

    def withdraw(self, name, unjudged=()):
        """Records a withdrawal. Unlike the command, it judges nothing first."""
        withdrawal = withdraw._withdrawal(self.state(), name, "Too small.", dict(unjudged))
        return self._record({kinds.WITHDRAWAL.path(name): withdrawal})

    def note(self, name, acknowledges=()):
        opened = [ref.stage for ref in self.facts().evidence.ledger.opened if ref.protocol == name]
        fields = {"protocol": name, "time": now(), "text": "A note.", "opened": opened}
        note = models.Note(format=kinds.NOTE.format, acknowledges=list(acknowledges), **fields)
        return self._record({named_by_content(kinds.NOTE, name, note): note})

    def witness(self, key=KEY, change=None):
        """Signs, and draws what is due. `change` may alter the statement's JSON first, as a key's holder could."""
        state = self.state()
        if change is None:
            refusals.refuse_violations(state.violations)
            witness.require_own_statements(state, key.public)
        statement = witness.statement_of(state, key)
        if statement is None:
            return self
        if change:
            document = statement.model_dump()
            change(document)
            statement = type(statement).model_validate(document)
        return self._record(dict([witness.sealed(state, statement, key)]))

    def levels(self, stage, factor="seed"):
        return list(self.facts().evidence.stages[ref_of(stage)].stage.layout.levels[factor])

    def own_up(self):
        """Owns up to the one violation that there is."""
        (violation,) = self.state().violations
        return self.note(violation.protocol, [violation])

    def rehearse(self, stage, seeds):
        """Records a look at these levels of the unit `seed`. Unlike the command, it refuses none."""
        ref = ref_of(stage)
        fields = {"pool": None, "unit": "seed", "levels": {"seed": list(seeds)}, "seeds": []}
        seen = self.facts().evidence.seen
        rehearsal = models.Rehearsal(format=kinds.REHEARSAL.format, **ref._asdict(), time=now(), seen=seen, **fields)
        return self._record({named_by_content(kinds.REHEARSAL, ref.protocol, rehearsal): rehearsal})

    def _stage(self, stage, force):
        """The state and a stage's evidence, if a command could go on with the stage."""
        ref = ref_of(stage)
        state = self.state()
        if not force:
            evidence = waiting.frozen_stage(state, ref)
            refusals.refuse_obstacles(state.obstacles_to(ref))
            waiting.require_turn(state, evidence)
        return state, state.evidence.stages[ref]

    def _workspace(self):
        """What the product's builders ask of a workspace."""
        return SimpleNamespace(git=None, study=self.tree)

    def _record(self, documents):
        return self._record_files({path: encode(document) for path, document in documents.items()})

    def _record_files(self, files):
        self.repository.record({self.folder + path: data for path, data in files.items()})
        return self


def passed():
    """`builder.RUN` as `a`, after its pilot has passed."""
    return Study().freeze().judge("a/pilot")


def failed():
    """The same, after its pilot has failed."""
    return Study().freeze().judge("a/pilot", accuracy=0.5)
