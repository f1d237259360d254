"""Watches and steers the runs of `builder.RUNNER`, from a folder outside the study."""

import json
import subprocess

from builder import wait_for

_HOOK = """\
import signal, sys
folder, stop = pathlib.Path({folder!r}), []
if {graceful}:
    signal.signal(signal.SIGTERM, lambda *_: stop.append(True))
with open(folder / "starts", "a") as starts:
    starts.write(f"{{seed}} {{os.getpid()}} {{os.getppid()}}\\n")
while seed in {hold} and not stop and folder.exists() and not (folder / "go").exists():
    time.sleep(0.02)
if seed in {fail}:
    sys.exit("diverged")
"""
_WITHOUT_FLOCK = """\
import errno, fcntl
def refuse(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = refuse
"""


class Probe:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "starts").touch()

    def hook(self, hold=(), fail=(), graceful=False):
        """Seeds in `hold` wait for `release`. If `graceful`, SIGTERM makes them write their result and exit 0."""
        return _HOOK.format(folder=str(self.folder), hold=list(hold), fail=list(fail), graceful=graceful)

    def _rows(self):
        return [[int(word) for word in line.split()] for line in (self.folder / "starts").read_text().splitlines()]

    def starts(self):
        """The seed of every run that has started."""
        return sorted(row[0] for row in self._rows())

    def wait_for(self, seed):
        """The process ids of the run and of its `gate`."""
        wait_for(lambda: seed in self.starts())
        return next(row[1:] for row in self._rows() if row[0] == seed)

    def release(self):
        (self.folder / "go").touch()


def without_flock(folder):
    """Returns the variables under which `gate` finds no flock, as on some Lustre mounts."""
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(_WITHOUT_FLOCK)
    return {"PYTHONPATH": str(folder / "site")}


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def _committed(lab, kind):
    return [json.loads(lab.git("show", f"HEAD:./{path}")) for path in lab.git("ls-files", f"gates/*/{kind}/*").split()]


def records(lab):
    return _committed(lab, "records")


def attempts(lab):
    return [(attempt["outcome"], attempt["reason"]) for attempt in _committed(lab, "attempts")]
