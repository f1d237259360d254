"""Sees to it that a run imports the frozen code, and notes which Python and packages it had.

`startup/sitecustomize.py` does the leading, inside the run. This module switches it on, and refuses a command that
would switch it off while its Python leads into the work tree.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ..environment import CALLER_ENVIRONMENT
from ..errors import NotNowError
from ..evidence.models import Software
from ..repo.code import Code
from ..repo.git import Git
from ..repo.visible import names_at

_STARTUP = Path(__file__).with_name("startup")
_PYTHON = re.compile(r"(?<![\w.-])[^\s\"'=;(]*(?:python|pypy)[\d.]*(?![\w./-])")
_SWITCHES_OFF = re.compile(
    r"""(?x)
    (?:python|pypy)[\d.]*["']?(?:\s+-[A-Za-z]+)*\s+-[A-Za-z]*[IE]    # isolated mode
    | \bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)                            # a path that does not keep the one it was given
    | (?:\bunset|\s-u)\s+PYTHONPATH | \benv\s+-i\b
    """
)
_SCRIPT_START = 1 << 16
_PACKAGE = re.compile(r"(?P<name>[^-]+)-(?P<version>[^-]+?)(-py.*)?\.(dist|egg)-info")
# Prints each place to which this Python is led by its path or by an editable install, if that needs leading.
_PROBE = """\
import glob, json, os, runpy, sys, urllib.parse
leader = runpy.run_path(sys.argv[1])["Leader"](os.environ["GATE_SNAPSHOT"])
places = list(sys.path)
for folder in sys.path:
    for path in glob.glob(glob.escape(folder) + "/*.dist-info/direct_url.json"):
        origin = json.load(open(path))
        if origin.get("dir_info", {}).get("editable"):
            places.append(urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path))
print("".join(place + "\\n" for place in places if leader.lead(place) != place), end="")
"""


class Imports:
    """The variables that lead the runs of one command to their snapshots."""

    def __init__(self, git: Git, code: Code, notes: Path) -> None:
        """`notes` is a folder in which runs may leave what they find out."""
        self._git = git
        self._code = code
        self._notes = notes

    @cached_property
    def _root_commits(self) -> str:
        """By these, another clone of the repository is known."""
        if not self._code.commit:
            return ""
        return " ".join(self._git("rev-list", "--max-parents=0", self._code.commit).decode().split())

    def environment(self, root: Path) -> dict[str, str]:
        """The caller's environment, as a run in the snapshot at `root` gets it."""
        environment = dict(CALLER_ENVIRONMENT)
        settings = (root, self._git.top, self._git.prefix, self._code.folder, self._notes, self._root_commits)
        environment["GATE_SNAPSHOT"] = "\n".join(map(str, settings))
        environment["PWD"] = str(root / self._code.folder)
        for name in environment.keys() & {"PATH", "PYTHONPATH"}:
            folders = environment[name].split(os.pathsep)
            environment[name] = os.pathsep.join(self.lead(folder, root) for folder in folders)
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), environment.get("PYTHONPATH")]))
        # Stops: planting bytecode in a cache that lies outside the snapshot.
        environment.pop("PYTHONPYCACHEPREFIX", None)
        # `uv run` would install the project again, and leave the user's environment pointing at this snapshot.
        if self._code.place_now(self._git, f"{self._code.folder}.venv").exists() or (self._git.top / ".venv").exists():
            environment.setdefault("UV_NO_SYNC", "1")
        return environment

    def lead(self, word: str, root: Path) -> str:
        """Leads the absolute path of a tracked file or folder, alone or after `=`, to the snapshot. Others stay."""
        option, work_tree, path = f"{word}/".partition(f"{self._git.top}/")
        path = path.rstrip("/")
        is_tracked = path in self._code.entries or path in self._code.folders
        if work_tree and is_tracked and (not option or option.endswith("=")):
            return f"{option}{root / path}"
        return word

    def require_frozen_imports(self, words: Sequence[str], root: Path) -> None:
        """Stops: `python -I`, or a wrapper that sets PYTHONPATH anew, with an editable install of the live code."""
        folder = root / self._code.folder
        scripts = _scripts(folder / word for word in words)
        text = "\n".join([" ".join(words), *scripts])
        switch = _SWITCHES_OFF.search(text)
        if not switch:
            return
        environment = self.environment(root)
        for name in dict.fromkeys([*filter(_PYTHON.fullmatch, map(os.path.basename, words)), *_PYTHON.findall(text)]):
            word = next((word for word in words if os.path.basename(word) == name), name)
            python = shutil.which(folder / word if "/" in word else word, path=environment.get("PATH"))
            if not python:
                continue
            probe = [python, "-I", "-c", _PROBE, str(_STARTUP / "sitecustomize.py")]
            answer = subprocess.run(probe, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
            places = os.fsdecode(answer.stdout).splitlines()
            if re.search(rf"PYTHONPATH=\S*{re.escape(str(self._git.top))}", "\n".join(scripts)):
                places.append(str(self._git.top))
            if places:
                raise NotNowError(
                    "live-code",
                    f"`{word}` imports from {places[0]}, which is not the frozen code. "
                    f"`gate` cannot lead it to the snapshot, because the command has `{switch[0].strip()}`.",
                    "Run in an environment without that editable install or `.pth` file. In a draft, you can instead "
                    "drop `-I` and `-E`, and add to the path as in `PYTHONPATH=src:$PYTHONPATH`.",
                )


def _scripts(places: Iterable[Path]) -> list[str]:
    """The start of each shell script among these files, and the first line of any other script."""
    texts = []
    for place in places:
        if os.path.isfile(place):
            with place.open("rb") as file:
                text = file.read(_SCRIPT_START).decode(errors="replace")
            first_line = text.partition("\n")[0]
            if place.suffix in (".sh", ".bash") or re.match(r"#!.*sh\b", first_line):
                texts.append(re.sub(r"(?m)^\s*#.*", "", text))
            elif first_line.startswith("#!"):
                texts.append(first_line.removeprefix("#!"))
    return texts


def software_in(version: str, folders: Iterable[str]) -> Software:
    """The packages that are installed on a Python's path. Only names and versions are kept, and no path."""
    packages: dict[str, str] = {}
    for folder in folders:
        for name in names_at(Path(folder)):
            package = _PACKAGE.fullmatch(name)
            if package:
                packages.setdefault(package["name"].lower().replace("_", "-"), package["version"])
    return Software(python=version, packages=dict(sorted(packages.items())))
