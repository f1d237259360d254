"""Leads a run's Python to the snapshot, wherever an editable install or a path would lead it to a live checkout.

This folder is put first on the PYTHONPATH of every run, so Python imports this file as it starts, after its `.pth`
files. That also holds behind a shell script, `uv run` or `torchrun`. It runs in the study's interpreter and not in that
of `gate`: it must work from Python 3.7 on, and imports nothing that is slow.
"""

from __future__ import annotations

import os
import sys
from importlib import machinery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Leader:
    """Maps a path in any checkout of the repository to the same path in the snapshot."""

    def __init__(self, settings: str) -> None:
        """`settings` is what `imports.py` wrote."""
        self.snapshot, self.work_tree, self.folder_now, self.folder_then, self.notes, roots = settings.split("\n")
        self.root_commits = roots.split()
        self.checkouts: dict[str, str | None] = {self.snapshot: None, self.work_tree: self.work_tree}
        self.searching: set[str] = set()

    def lead(self, path: str) -> str:
        """Returns the snapshot's counterpart of a path, or the path itself if it needs no leading."""
        real = os.path.realpath(path)
        checkout = self.checkout_of(real)
        if checkout is None:
            return path
        inside = (real + "/")[len(checkout) + 1 :]
        led = os.path.join(self.snapshot, inside).rstrip("/")
        if inside.startswith(self.folder_now):  # the study may have moved since the freeze
            moved = os.path.join(self.snapshot, self.folder_then, inside[len(self.folder_now) :]).rstrip("/")
            if os.path.lexists(moved):
                led = moved
        return path if os.path.realpath(led) == real else led

    def checkout_of(self, real: str) -> str | None:
        """Returns the checkout of the repository that holds a path. An environment inside one is not part of it."""
        if real not in self.checkouts:
            parent, name = os.path.split(real)
            if os.path.exists(os.path.join(real, ".git")) and self.is_same_repository(real):
                self.checkouts[real] = real
            elif parent == real or real in (sys.prefix, sys.base_prefix) or name in ("site-packages", "dist-packages"):
                self.checkouts[real] = None
            else:
                self.checkouts[real] = self.checkout_of(parent)
        return self.checkouts[real]

    def is_same_repository(self, checkout: str) -> bool:
        """Whether a checkout is a worktree or a clone of the repository, which its first commit shows.

        The answer is left as a file, so that git is asked once and not for every run.
        """
        status = os.stat(checkout)
        note = os.path.join(self.notes, f"checkout-{status.st_dev}-{status.st_ino}")
        if not os.path.exists(note + ".same") and not os.path.exists(note + ".other"):
            import subprocess

            environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
            git = ["git", "-c", "protocol.allow=never", "--git-dir", os.path.join(checkout, ".git"), "cat-file", "-e"]
            answers = [subprocess.run([*git, root], env=environment, capture_output=True) for root in self.root_commits]
            is_same = any(answer.returncode == 0 for answer in answers)
            self.note(note + (".same" if is_same else ".other"), "")
            return is_same
        return os.path.exists(note + ".same")

    def note(self, path: str, text: str) -> None:
        """Leaves a file for `gate` or for later runs. A process on another machine may not reach the folder."""
        try:
            with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
                file.write(text)
        except OSError:
            return

    def path_hook(self, entry: str) -> Any:
        """Serves a folder that a program adds to `sys.path` later on."""
        led = self.lead(entry or ".")
        if led == (entry or "."):
            raise ImportError
        return machinery.FileFinder(
            led,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        )

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Asks the other finders, and leads what they find. This covers an install's own finder, and links."""
        if name in self.searching:  # one of the others asks all finders in turn
            return None
        self.searching.add(name)
        try:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if not hasattr(finder, "find_spec"):
                    return None
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return self.lead_spec(spec)
            return None
        finally:
            self.searching.discard(name)

    def lead_spec(self, spec: Any) -> Any:
        """Returns the same module in the snapshot."""
        led = self.lead(spec.origin) if spec.has_location else spec.origin
        if led == spec.origin:
            return spec
        if not os.path.isfile(led):
            raise ModuleNotFoundError(f"{spec.origin} is not among the frozen files", name=spec.name)
        from importlib.util import spec_from_file_location

        return spec_from_file_location(spec.name, led)

    def install(self) -> None:
        """Leads all that the `.pth` files have set up, and all later imports."""
        sys.path[:] = [self.lead(entry) for entry in sys.path]
        for name, module in list(sys.modules.items()):
            # The finder of setuptools gives up if the live file is gone, so its table has to be led.
            if name.startswith("__editable__") and hasattr(module, "MAPPING"):
                module.MAPPING.update({package: self.lead_stem(place) for package, place in module.MAPPING.items()})
            file = getattr(module, "__file__", None)
            if file and name != __name__ and self.lead(file) != file:
                del sys.modules[name]
        sys.path_hooks.insert(0, self.path_hook)
        sys.meta_path.insert(0, self)

    def lead_stem(self, place: str) -> str:
        """Leads a package's folder, or a module's path that lacks its ending."""
        if os.path.exists(self.lead(place)):
            return self.lead(place)
        return os.path.join(self.lead(os.path.dirname(place)), os.path.basename(place))


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if "GATE_SNAPSHOT" in os.environ:
        leader = Leader(os.environ["GATE_SNAPSHOT"])
        before = list(sys.path)
        leader.install()
        if "GATE_PYTHON_NOTE" in os.environ:
            leader.note(os.environ["GATE_PYTHON_NOTE"], "\n".join([sys.version.split()[0], *before]))

    # This file has taken the place of any that the installation has, which must still run.
    spec = machinery.PathFinder.find_spec(__name__)
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        module = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    _start()
