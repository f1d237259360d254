"""Finds the tracked code in a study's folder that differs from a freeze. Only imported stages need this."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence

from ..evidence import kinds
from ..evidence.history import Change
from ..evidence.stages import StageEvidence
from ..evidence.store import LockedProtocol
from ..evidence.study import StudyEvidence
from ..protocol.paths import Pattern, clean
from .git import Git, split_at_nul
from .history import changes_of, pathspecs_matching, pathspecs_under
from .worktree import is_document, printable

_MOST_COMMITS = 100


def changed_code(git: Git, evidence: StudyEvidence, stage: StageEvidence) -> list[str]:
    """The unbound files that differ now, or did when results were committed. Documents and results are not code."""
    locked = stage.locked
    # Stops: tuning the code, and having an amendment's freeze take it for the frozen one.
    first = stage.first_in_chain.locked
    tracked = evidence.store.get(kinds.CODE, kinds.CODE.path(first.id))
    folder = first.lock.folder
    files = tracked.files if tracked else {}
    frozen = {path.removeprefix(folder): blob for path, blob in files.items() if path.startswith(folder)}
    frozen = {path: frozen[path] for path in _code_among(frozen)}

    results = _result_globs(locked)
    present, is_committed = _present(git, results)
    differing = _differing(frozen, present)
    if not is_committed:
        # Stops: committing the tuned code, and putting the frozen one back in the work tree for the check.
        in_head = {printable(git.from_study(path)): blob for path, blob in git.tree("HEAD", [git.prefix or "."])}
        differing |= _differing(frozen, {path: in_head[path] for path in _code_among(in_head)})

    # Stops: committing the results beside tuned code, and putting the frozen code back afterwards.
    for change in _since_results(git, evidence, stage, _inside(git, results)):
        path = printable(git.from_study(change.path))
        if change.old and _differing({path: frozen.get(path, "")}, {path: change.old}) and _code_among([path]):
            differing.add(path)

    unrelated = [Pattern(clean(text)) for text in (*locked.protocol.spec.unrelated, *results)]
    changed = []
    for path in sorted(differing - locked.lock.bindings.keys()):
        is_unrelated = any(pattern.matches(path) for pattern in unrelated)
        if not is_unrelated and not _is_result(evidence, locked.id, path, is_new=path not in frozen):
            changed.append(path)
    return changed


def _since_results(git: Git, evidence: StudyEvidence, stage: StageEvidence, pathspecs: Sequence[str]) -> list[Change]:
    """How HEAD differs from each of the last commits that wrote a stage's results after its freeze."""
    globs = [source.template.filled({}) for source in stage.stage.sources if source.template and not source.known]
    since = [f"^{commit}" for commit in evidence.custody.commits_that_wrote(stage.first_in_chain.locked.path)]
    options = (f"--max-count={_MOST_COMMITS}", "--ancestry-path", "HEAD", *since)
    commits = git("rev-list", *options, "--", *pathspecs_matching(git, globs)).decode().split() if since else []
    head = git.resolve("HEAD") if commits else ""
    return changes_of(git, [f"{head} {commit}" for commit in commits if commit != head], pathspecs)


def _inside(git: Git, but: Sequence[str]) -> list[str]:
    """Pathspecs for the study's folder, less its evidence and some globs."""
    inside = [*pathspecs_under(git, [""]), f":(top,exclude,literal){git.prefix}gates"]
    return inside + [spec.replace(":(top)", ":(top,exclude,glob)", 1) for spec in pathspecs_matching(git, but)]


def _result_globs(locked: LockedProtocol) -> list[str]:
    """Globs for folders of the protocol's own results, which may be very many. Git is told to pass over them."""
    sources = [source for stage in locked.protocol.stages.values() for source in stage.sources]
    templates = [source.template for source in sources if source.template and source.template.base]
    globs = [template.filled({}) for template in templates]
    return [glob for glob in globs if "*" in glob and not glob.endswith("*") and re.fullmatch(r"\w[\w.*/=-]*", glob)]


def _differing(frozen: Mapping[str, str], now: Mapping[str, str]) -> set[str]:
    # The first format has a mark with a space in it for a file that it could not hash.
    return {path for path in {**frozen, **now} if now.get(path) != frozen.get(path) and " " not in frozen.get(path, "")}


def _is_result(evidence: StudyEvidence, protocol: str, path: str, is_new: bool) -> bool:
    readers = [stage for stage in evidence.stages.values() if any(each.covers(path) for each in stage.stage.sources)]
    # Stops: excusing an edit by having another protocol call the file a source.
    return any(is_new or stage.ref.protocol == protocol or stage.judged_hashes(path) for stage in readers)


def _code_among(paths: Collection[str]) -> list[str]:
    """Leaves out documents, and the evidence of this study and of any inside it."""
    evidence = {path: split for path in paths if (split := kinds.split_repository_path(path))}
    studies = tuple({f"{folder}gates/" for folder, inside in evidence.values() if kinds.marks_a_study(inside)})
    return [path for path in paths if not path.startswith(("gates/", *studies)) and not is_document(path)]


def _present(git: Git, but: Sequence[str]) -> tuple[dict[str, str], bool]:
    """Git's id for the present content of each tracked file that could be code, and whether all are as in HEAD."""
    inside = ["--", *_inside(git, but)]
    modified = set(split_at_nul(git("diff-index", "--name-only", "-z", "--ignore-submodules=none", "HEAD", *inside)))
    index = {}
    for line in split_at_nul(git("ls-files", "-z", "--stage", "-v", *inside)):
        header, _, path = line.partition("\t")
        index[git.from_study(path)] = header

    blobs = {}
    to_hash = []
    for path in _code_among(index):
        flag, _, blob, _ = index[path].split(" ")
        place = git.study.root / path
        # Stops: telling git not to look at a file, and then editing it.
        is_hidden = flag != "H" and place.is_file()
        if git.from_top(path) in modified or is_hidden:
            blob = "changed"
            if "\n" not in path and place.is_file():
                to_hash.append(path)
        blobs[path] = blob
    if to_hash:
        feed = os.fsencode("".join(f"./{git.from_top(path)}\n" for path in to_hash))
        blobs.update(zip(to_hash, git("hash-object", "--stdin-paths", feed=feed).decode().split(), strict=True))
    return {printable(path): blob for path, blob in blobs.items()}, not modified
