"""`gate witness`: a second party audits the study, draws what is due, and signs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..environment import KEY_VARIABLE, WITNESS_SECRETS
from ..errors import InvalidError, NotNowError, ViolationError, listed
from ..evidence import kinds
from ..evidence.drawing import PoolError, RandomBelow, draw_protocol
from ..evidence.formats import UnreadableEvidenceError, decode, encode, named_by_content
from ..evidence.models import TOOL, Envelope, Violation
from ..evidence.statements import Digest, Drawn, Predicate, Statement, Subject, seal, unseal
from ..evidence.store import LockedProtocol
from ..protocol.keys import PublicKey
from ..protocol.stage import Stage
from ..repo.clock import now
from ..repo.commit import BusyError
from ..repo.key_files import PrivateKey, load_private_key
from ..repo.study import write_whole
from ..report.progress import warn
from ..verifier.refusals import refuse_violations
from ..verifier.state import State
from ..verifier.witnessing import awaits_its_draw
from .audit import AuditOptions, audit
from .workspace import Workspace


class Testimony(NamedTuple):
    """What `gate witness` did."""

    fingerprint: str
    statement: str | None = None
    """The path of the new statement. None if nothing was new."""
    files: int = 0
    draws: Sequence[Drawn] = ()
    rerun: Sequence[str] = ()


def witness(
    workspace: Workspace,
    key_file: Path | None,
    since: str | None = None,
    rerun: int | None = 0,
    ask_passphrase: Callable[[], str | None] = lambda: None,
) -> Testimony:
    """Audits the study, and if it is clean commits one signed statement. With no file, the environment has the key."""
    _require_key_out_of_reach(workspace, key_file, runs_code=rerun != 0)
    findings, state = audit(workspace, AuditOptions(since=since, rerun=rerun))
    _remember_mismatches(workspace, state)
    refuse_violations(findings.violations)
    if any(outcome.obstacle for outcome in (state.facts.reruns or {}).values()):
        raise NotNowError("demand-unmet", f"{'; '.join(findings.unmet)}.", "Mend that, or sign without `--rerun`.")
    _refuse_old_mismatches(workspace, state, has_rerun_all=rerun is None)
    if not state.evidence.locked:
        raise NotNowError("not-frozen", "Nothing is frozen, so there is nothing to sign.", "Fetch the study's freeze.")

    # Only now, when none of the study's code runs any more, does the key come into memory.
    key = load_private_key(key_file, ask_passphrase)
    require_own_statements(state, key.public)
    statement = statement_of(state, key)
    if statement is None:
        return Testimony(key.public.fingerprint)
    path, envelope = sealed(state, statement, key)
    with workspace.writing():
        if workspace.git.resolve("HEAD") != state.facts.head:
            raise BusyError("The branch moved during the audit.", "Run `gate witness` again.")
        workspace.record(workspace.propose(state, {path: envelope}), f"witness {kinds.place_of(path).protocol}")
    predicate = statement.predicate
    return Testimony(key.public.fingerprint, path, len(statement.subject), predicate.draws, predicate.rerun)


def _mismatches(workspace: Workspace, locked: LockedProtocol) -> Path:
    """The folder in which this clone keeps a protocol's failed reruns, each named by the violation's id."""
    return workspace.git.private / "mismatches" / locked.sha


def _remember_mismatches(workspace: Workspace, state: State) -> None:
    for violation in state.violations:
        if violation.code == "rerun-mismatch":
            folder = _mismatches(workspace, state.evidence.locked[violation.protocol])
            write_whole(folder / f"{violation.id}.json", encode(violation))


def _refuse_old_mismatches(workspace: Workspace, state: State, has_rerun_all: bool) -> None:
    """Stops: asking again after a rerun has failed, until the witness signs without one."""
    folders = [_mismatches(workspace, locked) for locked in state.evidence.locked.values()]
    for path in sorted(path for folder in folders for path in folder.glob("*.json")):
        violation = Violation.model_validate_json(path.read_bytes())
        if has_rerun_all:
            path.unlink()
        elif violation.id not in state.evidence.acknowledged:
            remedy = f"Sign with `--rerun all`, which must agree. Or have the authors own up to {violation.id}."
            raise ViolationError(violation.code, f"An earlier rerun in this clone failed. {violation.message}", remedy)


def _require_key_out_of_reach(workspace: Workspace, key_file: Path | None, runs_code: bool) -> None:
    """Stops: a key that is committed by a slip, or read by the study's code."""
    if key_file is None and not WITNESS_SECRETS.get(KEY_VARIABLE):
        raise InvalidError("usage", "There is no key.", f"Give `--key FILE`, or put the key in {KEY_VARIABLE}.")
    if key_file and key_file.resolve().is_relative_to(workspace.git.top.resolve()):
        message = f"{key_file} lies in the repository, where a commit could publish it and a run could read it."
        raise InvalidError("invalid-key", message, "Move it out. If it was ever committed, make a new key.")
    # A process can read the environment that its parent started with, whatever the parent has taken out since.
    if runs_code and any(WITNESS_SECRETS.values()):
        message = "With `--rerun`, the study's code could read the secret in the environment."
        remedy = "Run `gate audit --rerun` where there is no key, and then `gate witness` without `--rerun`."
        raise InvalidError("usage", message, remedy)


def require_own_statements(state: State, key: PublicKey) -> None:
    """Stops: showing the witness another history after a draw or a failure, so that it signs a second try.

    Pins and `--since` keep the witness's statements in this clone's history. Each must be on the branch, in whatever
    folder and whatever was owned up to. The verifier then sees to all that they signed.
    """
    history = state.facts.history
    assert history is not None
    present = set(history.committed.values())
    absent = {}
    for change in history.changes:
        split = kinds.split_repository_path(change.path)
        if change.new and change.new not in present and split and kinds.place_of(split[1]).kind is kinds.STATEMENT:
            absent[change.new] = change
    for blob, data in history.contents(absent).items():
        change = absent[blob]
        if _is_signed_by(key, change.path, data):
            message = f"This key signed {change.path}, which this branch does not have."
            remedy = f"Ask the authors to merge commit {change.commit[:12]}, or to restore the file from it."
            raise ViolationError("evidence-removed", message, remedy)


def _is_signed_by(key: PublicKey, path: str, data: bytes) -> bool:
    try:
        return unseal(path, decode(kinds.STATEMENT, path, data)).key == key
    except UnreadableEvidenceError:
        return False


def statement_of(state: State, key: PrivateKey) -> Statement | None:
    """What there is to sign, or None if this key has signed all of it."""
    store = state.evidence.store
    hashes = store.hashes([path for path in sorted(store.files) if kinds.place_of(path).kind])
    draws = _due_draws(state, key)
    rerun = sorted(path for outcome in (state.facts.reruns or {}).values() for path in outcome.records)

    # Statements are not news, or two witnesses would answer each other for ever.
    unsigned = hashes.keys() - set(store.all_paths(kinds.STATEMENT))
    newly_rerun = set(rerun)
    for earlier in store.statements.by(key.public):
        unsigned -= earlier.hashes.keys()
        newly_rerun -= set(earlier.predicate.rerun)
    if not (unsigned or draws or newly_rerun):
        return None

    predicate = Predicate(
        key=key.public.text,
        time=now(),
        commit=state.facts.head,
        tool=TOOL,
        seen=state.evidence.seen,
        draws=draws,
        rerun=rerun,
    )
    subjects = [Subject(name=path, digest=Digest(sha256=sha)) for path, sha in hashes.items()]
    return Statement.model_validate({"subject": subjects, "predicate": predicate})


def sealed(state: State, statement: Statement, key: PrivateKey) -> tuple[str, Envelope]:
    """A statement's path and its envelope. It is of the whole study, and lies with the last lock."""
    envelope = seal(statement, key.sign)
    return named_by_content(kinds.STATEMENT, list(state.evidence.locked)[-1], envelope), envelope


def _due_draws(state: State, key: PrivateKey) -> list[Drawn]:
    draws = []
    for name, locked in state.evidence.locked.items():
        due = [stage.ref for stage in state.evidence.stages_of(name) if awaits_its_draw(state, stage)]
        named = locked.protocol.witness
        if due and named == key.public:
            draws += [drawn for drawn in _draws_of(state, locked, key) if drawn.ref in due]
        elif due and named:
            warn(f"This key draws nothing for {listed(due)}, whose witness is {named.fingerprint}.")
    return draws


def _draws_of(state: State, locked: LockedProtocol, key: PrivateKey) -> list[Drawn]:
    """The same key, lock and stage give the same draw, so asking again gains nothing."""

    def randomness(stage: Stage, factor: str) -> RandomBelow:
        return key.randomness(locked.sha, stage.name, factor)

    try:
        return list(draw_protocol(state.evidence, locked, randomness))
    except PoolError as error:
        remedy = f'The authors must run `gate withdraw {locked.id} --reason "..."`, and mend that in a successor.'
        raise NotNowError(error.code, error.message, remedy) from None
