"""Which files a protocol binds, and how the work tree stands against a lock."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from ..errors import Fault
from ..evidence.archive import Frozen
from ..evidence.bindings import Observation
from ..evidence.layout import is_evidence
from ..language.nodes import RuleError
from ..protocol.factors import Grid
from ..protocol.paths import Pattern, clean, command, places_in
from ..protocol.stage import Protocol, Stage
from .digests import digests
from .sources import matching_files
from .study import OutsideError, Study

_LITTER = re.compile(r"(^|/)(\.DS_Store|Thumbs\.db|desktop\.ini|\.[^/]*\.sw[a-p]|\.nfs[0-9a-f]+|[^/]*~)$")
_SCRIPT = re.compile(r"[\w.][\w./]*/[\w.-]+\.(py|sh|R|jl|js|m)")
_CACHES = ("__pycache__", ".ipynb_checkpoints")


@dataclass
class Selection:
    bound: set[str] = field(default_factory=set)
    preserved: set[str] = field(default_factory=set)
    beside: set[str] = field(default_factory=set)
    """Bound only because they share a folder with the runner. Those that git ignores are left out."""
    named: set[str] = field(default_factory=set)
    """Bound only because `run` names them."""
    patterns: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


def _matches(study: Study, protocol: Protocol, text: str, but: Container[str] = ()) -> Iterator[str]:
    """Caches, litter, evidence and the protocol's own results are never matched."""
    pattern = Pattern(text)
    results = [
        each.template
        for stage in protocol.stages.values()
        for each in stage.sources
        if each.template and not each.known
    ]
    base = text if pattern.base != text and study.is_file(text) else pattern.base
    for path in study.walk(base, enter=lambda folder: folder != "gates" and not folder.endswith(_CACHES)):
        if path in but:
            continue
        if path == text or (
            pattern.matches(path) and not _LITTER.search(path) and all(each.match(path) is None for each in results)
        ):
            yield path


def _named_in_run(study: Study, stage: Stage) -> Iterator[str]:
    for word in stage.runs.command if stage.runs else ():
        names = places_in(word)
        for levels in (
            Grid(tuple(axis for axis in stage.plan.axes if axis.name in names))
            if set(names) <= set(stage.plan.names)
            else ()
        ):
            text = command([word], levels)[0]
            for candidate in {text, text.partition("=")[2]} - {""}:
                with suppress(RuleError, OutsideError):  # a program of the system's, or no path at all
                    if study.is_file(path := clean(candidate)):
                        yield path


def select(study: Study, protocol: Protocol) -> Selection:
    spec, chosen = protocol.spec, Selection()
    chosen.preserved.add(protocol.path)
    chosen.bound.update(protocol.inputs)
    preserve = [*spec.preserve, spec.supersedes and spec.supersedes.file, spec.timestamp and spec.timestamp.root]
    for key, texts, into in (("bind", spec.bind or [], chosen.bound), ("preserve", preserve, chosen.preserved)):
        for text in (clean(text) for text in texts if isinstance(text, str)):
            found = list(_matches(study, protocol, text))
            into.update(found)
            if not found:
                chosen.faults.append(
                    Fault(key, f"`{text}` matches no file.", "Write it relative to the study's folder.")
                )
    chosen.patterns += map(clean, [*(spec.bind or []), *spec.preserve])
    for stage in protocol.stages.values():
        named = set(_named_in_run(study, stage))
        chosen.named |= named - chosen.bound
        chosen.bound |= named
        for folder in sorted({posixpath.dirname(path) for path in named} - {""}) if not spec.bind else ():
            chosen.patterns.append(folder)
            chosen.beside.update(_matches(study, protocol, folder))
        scripts = [
            word
            for word in (stage.runs.command if stage.runs else ())
            if _SCRIPT.fullmatch(word) and not (study.root / word).exists()
        ]
        if scripts:
            remedy = "Write it, or correct its path, which starts at the study's folder."
            chosen.faults.append(Fault(f"stages.{stage.name}.run", f"There is no file `{scripts[0]}`.", remedy))
        elif stage.runs and not named and not spec.bind:
            remedy = 'Name the script by its path from the study\'s folder, or list its files in `bind = ["runners"]`.'
            chosen.faults.append(
                Fault(f"stages.{stage.name}.run", "This command names no file, so no code would be bound.", remedy)
            )
        for source in (source for source in stage.sources if source.known):
            found = [path for path, _ in matching_files(study, source)]
            chosen.bound.update(found)
            if not found and source.template:
                message = f"The known source `{source.template.text}` matches no file."
                chosen.faults.append(
                    Fault(f"stages.{stage.name}.records", message, "Put it in place, or remove `known`.")
                )
    chosen.patterns = list(dict.fromkeys(chosen.patterns))
    return chosen


def ignored_by(rules: Mapping[str, str]) -> Callable[[str], bool]:
    """Whether these .gitignore files cover a path. Their keys, like the path, start at the repository's root."""

    @cache
    def parsed(name: str) -> Callable[[str], bool | None]:
        from pathspec import GitIgnoreSpec

        lines = []
        for line in rules[name].splitlines():
            with suppress(ValueError):  # git passes over a line that it cannot read
                GitIgnoreSpec.from_lines([line])
                lines.append(line)
        spec = GitIgnoreSpec.from_lines(lines)
        return lambda path: spec.check_file(path).include

    @cache
    def ignored(path: str) -> bool:
        parent = posixpath.dirname(path.rstrip("/"))
        if parent.strip("/") and ignored(f"{parent}/"):
            return True
        for name in sorted(rules, key=lambda name: -name.count("/")):
            if path.startswith(folder := name.removesuffix(".gitignore")) and path != folder:
                found = parsed(name)(path.removeprefix(folder))
                if found is not None:
                    return found
        return False

    return ignored


def observe(study: Study, frozen: Frozen, everything: bool) -> Observation:
    lock, seen = frozen.lock, Observation()
    preserved, untracked = set(lock.preserved), set(lock.untracked)
    paths = [path for path in lock.bindings if (everything or path in preserved) and not is_evidence(path)]
    for path, digest in digests(study, paths, set(lock.binary)):
        if digest is None:
            (seen.absent if path in untracked else seen.missing).append(path)
        elif digest.sha != lock.bindings[path]:
            seen.changed.append(path)
        elif digest.pointer:
            seen.absent.append(path)
    if frozen.protocol.path in seen.changed:
        with suppress(OutsideError):
            seen.protocol = study.read(frozen.protocol.path)
    new, ignored = set[str](), ignored_by(lock.ignore_rules)
    for text in lock.patterns if everything else ():
        with suppress(OutsideError):  # then its files count as changed already
            new.update(_matches(study, frozen.protocol, text, lock.bindings))
    seen.new = sorted(path for path in new if not ignored(posixpath.normpath(lock.folder + path)))
    return seen
