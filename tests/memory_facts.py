"""Gathers the verifier's facts from a repository in memory, as `repo.facts` does from git.

The product reads only the contents that can matter. This hands over all of them, and leaves it to the rules.
"""

from collections import defaultdict
from dataclasses import replace

from memory_git import Tree

from prereg_gate.evidence.custody import examine
from prereg_gate.evidence.kinds import is_evidence
from prereg_gate.evidence.study import StudyEvidence
from prereg_gate.records.reading import File
from prereg_gate.repo.bound import departures, observe
from prereg_gate.repo.digests import digest_of
from prereg_gate.repo.sources import levels_in_path, lookups_of, read_sources
from prereg_gate.verifier.facts import BoundHistory, Facts, ResultFile, ResultFiles


def tree_of(repository, folder):
    """The files of the study in `folder`."""
    files = repository.files
    return Tree({path.removeprefix(folder): files[path] for path in files if path.startswith(folder)})


def gather(repository, folder, since=""):
    """All that an audit would know of the study in `folder`, short of timestamps and reruns."""
    tree = tree_of(repository, folder)
    history = repository.history(since)
    evidence = StudyEvidence(examine(folder, tree.evidence(), history))
    bound = {name: observe(tree, locked, evidence.is_open(name)) for name, locked in evidence.locked.items()}
    facts = Facts(evidence, history, bound=bound)
    facts = replace(facts, bound_history=_bound_history(repository, folder, facts, history))
    return with_results(repository, folder, facts)


def _changes_by_path(repository, folder, history):
    """What became of each file of the study, oldest first."""
    changes = defaultdict(list)
    for change in repository.changes(history):
        if change.path.startswith(folder):
            changes[change.path.removeprefix(folder)].insert(0, change)
    return changes


def _bound_history(repository, folder, facts, history):
    evidence = facts.evidence
    changes = _changes_by_path(repository, folder, history)
    lost = defaultdict(list)
    for name, locked in evidence.locked.items():
        for path, sha in locked.lock.bindings.items():
            if evidence.is_open(name) or is_evidence(path) or path in locked.lock.preserved:
                continue
            contents = history.contents(change.new for change in changes.get(path, ()) if change.new)
            if sha not in {digest_of(data).sha for data in contents.values()}:
                lost[name].append(path)
    return BoundHistory(changes, lost, departures(facts, history, list(evidence.locked.values()), changes))


def with_results(repository, folder, facts):
    """Adds the files of every imported stage, past and present."""
    tree = tree_of(repository, folder)
    changes = _changes_by_path(repository, folder, facts.history)
    results = {}
    for ref, stage in facts.evidence.stages.items():
        if stage.stage.sources:
            results[ref] = _result_files(tree, facts.history, changes, stage)
    return replace(facts, results=results)


def _result_files(tree, history, changes, stage):
    present = read_sources(tree, stage.stage)
    contents = []
    for source, files in present:
        contents += [ResultFile(source, file) for file in files]
        contents += _committed(history, changes, source)

    if stage.gate:
        judged = stage.gate.sources
    else:
        judged = {result.file.path: digest_of(result.file.data).sha for result in contents if not result.commits}
    other = [result for result in contents if judged.get(result.file.path) != digest_of(result.file.data).sha]
    early = [] if stage.stage.spec.retrospective else [result for result in contents if not result.source.known]
    old_lookups = [result for source, _ in present for result in _committed_lookups(history, changes, source)]
    committed = [result for result in contents if result.commits and result not in other]
    return ResultFiles(early, present, other, old_lookups, judged=committed)


def _committed_lookups(history, changes, source):
    """Each content that a commit had at the path of one of a source's lookups."""
    for path in changes.keys() & set(source.lookup_globs):
        yield from _versions(history, changes, source, path, {})


def _committed(history, changes, source):
    """Each content that a commit had at one of a source's paths."""
    for path in changes:
        levels = levels_in_path(source, path)
        if levels is not None:
            yield from _versions(history, changes, source, path, levels)


def _versions(history, changes, source, path, levels):
    lookups = lookups_of(source, path, lambda _: None)
    for blob, data in history.contents(change.new for change in changes[path] if change.new).items():
        commits = [change.commit for change in changes[path] if change.new == blob]
        yield ResultFile(source, File(path, levels, data, lookups), commits)
