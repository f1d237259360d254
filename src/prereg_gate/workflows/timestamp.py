"""`gate timestamp`, and the RFC 3161 tokens of `freeze` and `check`. Only a hash leaves the machine."""

from __future__ import annotations

import base64

from ..errors import GateError, NotNowError
from ..evidence import kinds
from ..evidence.formats import encode, named_by_content
from ..evidence.models import Timestamp
from ..protocol.stage import Protocol
from ..repo import commit
from ..repo.authority import AuthorityDownError
from ..repo.facts import Reach, authority_of
from ..report.progress import warn
from ..verifier.refusals import refuse_violations
from ..verifier.rules.timestamps import stamped_paths
from .workspace import Workspace


def stamp_missing(workspace: Workspace, name: str | None) -> list[str]:
    """Gets the tokens that a protocol lacks. Returns the files that got one."""
    name = workspace.protocol_id(name, lambda entry: entry.frozen)
    with workspace.writing():
        state = workspace.state(Reach(name))
        evidence = state.evidence
        refuse_violations(state.violations_under(name))
        locked = evidence.locked.get(name)
        if locked is None or locked.protocol.spec.timestamp is None:
            raise NotNowError(
                "no-authority",
                f"`{name}` was not frozen with a timestamp authority.",
                'A draft names one with `timestamp = { url = "...", root = "root.pem" }`.',
            )
        stamped = {token.of for token in evidence.store.get_all(kinds.TIMESTAMP).values()}
        missing = [path for path in stamped_paths(evidence, name) if path not in stamped]
        for path in missing:
            _stamp(workspace, locked.protocol, path, evidence.store.files[path])
    return missing


def token_for_lock(workspace: Workspace, protocol: Protocol, lock: bytes) -> dict[str, Timestamp]:
    """Asked before the freeze, while a wrong root can still be mended. An authority that is down stops nothing."""
    path = kinds.LOCK.path(protocol.id)
    try:
        return _request(workspace, protocol, path, lock)
    except AuthorityDownError as error:
        _warn_unstamped(protocol, path, error)
        return {}


def stamp_if_possible(workspace: Workspace, protocol: Protocol, path: str, data: bytes) -> None:
    """Asked once a verdict is recorded, so whatever the authority does, that is not lost."""
    try:
        _stamp(workspace, protocol, path, data)
    except GateError as error:
        _warn_unstamped(protocol, path, error)


def _stamp(workspace: Workspace, protocol: Protocol, path: str, data: bytes) -> None:
    for token_path, token in _request(workspace, protocol, path, data).items():
        commit.record(workspace.git, {token_path: encode(token)}, f"timestamp {path}")


def _request(workspace: Workspace, protocol: Protocol, path: str, data: bytes) -> dict[str, Timestamp]:
    """A verified token over one file, by the path that it gets. Nothing is sent unless the protocol asks."""
    authority = authority_of(workspace.study, protocol)
    if authority is None:
        return {}
    answer = base64.b64encode(authority.request(data)).decode()
    token = Timestamp(format=kinds.TIMESTAMP.format, of=path, token=answer)
    return {named_by_content(kinds.TIMESTAMP, protocol.id, token): token}


def _warn_unstamped(protocol: Protocol, path: str, error: GateError) -> None:
    warn(f"{path} gets no timestamp now. {error.message} Add it later with `gate timestamp {protocol.id}`.")
