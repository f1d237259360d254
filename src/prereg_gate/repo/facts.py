"""Gathers the verifier's facts from a tree and its history. It judges nothing."""

from __future__ import annotations

import base64
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from ..errors import GateError
from ..evidence import kinds
from ..evidence.custody import Custody, examine
from ..evidence.formats import lf
from ..evidence.history import History
from ..evidence.pointers import pointed_at
from ..evidence.stages import StageEvidence
from ..evidence.study import StudyEvidence
from ..protocol.paths import clean
from ..protocol.stage import Protocol
from ..verifier.facts import BoundFiles, Facts, Tokens
from .authority import Authority, TokenError
from .bound import gather_bound_history, observe
from .git import Git
from .results import gather_results
from .trees import Tree, WorkTree


class Reach(NamedTuple):
    """How much to read beyond the evidence and its history. The rules say what is left unverified."""

    protocol: str | None = None
    """If given, other protocols' `bind` files are not read: nothing of this one rests on them."""
    results_of: Callable[[StageEvidence], bool] = lambda _: False
    """The imported stages whose files are all read, past and present."""
    bound_history: bool = False
    follows_links: bool = True
    """Whether result files may lie behind links that leave the repository. A stranger's must not show our files."""


EVIDENCE_ONLY = Reach()
EVERYTHING = Reach(results_of=lambda stage: stage.judged, bound_history=True, follows_links=False)


def gather(git: Git, tree: Tree, files: dict[str, bytes], history: History, reach: Reach) -> Facts:
    """The facts of the study in `tree`, whose evidence is `files`."""
    files = {path: lf(git.fetched(data)) if pointed_at(data) else data for path, data in files.items()}
    evidence = StudyEvidence(examine(git.prefix, files, history))
    facts = Facts(
        evidence,
        history,
        bound=_bound_files(tree, evidence, reach.protocol),
        tokens=_tokens(tree, evidence),
    )
    imported = [stage for stage in evidence.stages.values() if stage.stage.sources]
    to_judge = {
        link.locked
        for stage in evidence.stages.values()
        if reach.results_of(stage) and stage.maker.stage.sources
        for link in (stage.maker, *stage.maker.chain)
    }
    followed = list(evidence.locked.values() if reach.bound_history else to_judge)
    if followed or reach.bound_history:
        facts = replace(facts, bound_history=gather_bound_history(git, tree, facts, history, followed))
    living = [stage for stage in imported if stage.judged or evidence.is_open(stage.ref.protocol)]
    # Their files may lie at other paths than those of the stage that continues them.
    continued = [old for stage in living if reach.results_of(stage) for old in stage.chain]
    work_tree = None
    if isinstance(tree, WorkTree):
        work_tree = tree.following_links() if reach.follows_links else tree

    def in_depth(stage: StageEvidence) -> bool:
        return reach.results_of(stage) or stage in continued

    stages = list(dict.fromkeys([*living, *continued]))
    return replace(facts, results=gather_results(git, facts, stages, work_tree, in_depth))


def gather_without_git(tree: WorkTree) -> Facts:
    """What the files show by themselves."""
    evidence = StudyEvidence(Custody(tree.evidence()))
    return Facts(evidence, bound=_bound_files(tree, evidence, None), tokens=_tokens(tree, evidence))


def with_results_of_draft(git: Git, tree: WorkTree, facts: Facts, protocol: str) -> Facts:
    """Adds the result files of a protocol whose lock is only proposed."""
    imported = [stage for stage in facts.evidence.stages_of(protocol) if stage.stage.sources]
    results = gather_results(git, facts, imported, tree.following_links(), lambda _: False)
    return replace(facts, results={**facts.results, **results})


def _bound_files(tree: Tree, evidence: StudyEvidence, focus: str | None) -> dict[str, BoundFiles]:
    return {
        name: observe(tree, locked, everything=evidence.is_open(name) and focus in (None, name))
        for name, locked in evidence.locked.items()
    }


def authority_of(tree: Tree, protocol: Protocol) -> Authority | None:
    """The timestamp authority that a protocol names, with the root certificate that it preserves."""
    named = protocol.spec.timestamp
    return Authority(named.url, named.root, tree.read(clean(named.root)) or b"") if named else None


def _tokens(tree: Tree, evidence: StudyEvidence) -> dict[str, Tokens]:
    tokens = {}
    for name, locked in evidence.locked.items():
        try:
            authority = authority_of(tree, locked.protocol)
        except GateError as error:
            tokens[name] = Tokens(unchecked=f"{error.message} {error.remedy}")
            continue
        if authority:
            tokens[name] = _check_tokens(evidence, name, authority)
    return tokens


def _check_tokens(evidence: StudyEvidence, protocol: str, authority: Authority) -> Tokens:
    """Offline, and at each token's own time, so a certificate that has expired since does no harm."""
    proven = {}
    refuted = {}
    for path in evidence.store.paths(kinds.TIMESTAMP, protocol):
        stored = evidence.store.get(kinds.TIMESTAMP, path)
        if stored is None:
            continue
        try:
            proven[path] = _proven_time(authority, base64.b64decode(stored.token), evidence.store.makings(stored.of))
        except (TokenError, ValueError, KeyError) as error:
            refuted[path] = str(error)
    return Tokens(authority.root_name, proven, refuted)


def _proven_time(authority: Authority, token: bytes, makings: list[bytes]) -> datetime:
    """The token may be for a colleague's making of the same act."""
    for making in makings[1:]:
        with suppress(TokenError):
            return authority.verify(token, making)
    return authority.verify(token, makings[0])
