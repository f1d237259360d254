"""The fixtures that all folders share, and some steps that make the suite faster."""

import compileall
import gc
import os
import shutil
import sys
import tempfile

import pytest
from builder import ENVIRONMENT, PROJECT, Lab

MEMORY_DISK = "/dev/shm"


def pytest_configure(config):
    gc.set_threshold(500_000)
    sys.dont_write_bytecode = False  # or each worker would rewrite every test's assertions again
    if not hasattr(config, "workerinput"):  # once, and not in each of xdist's workers
        # Where Python is told to write no bytecode, each fresh `gate` would compile every edited module again.
        compileall.compile_dir(PROJECT / "src", quiet=2)
    if "TMPDIR" not in os.environ and _has_memory_disk():
        os.environ["TMPDIR"] = ENVIRONMENT["TMPDIR"] = tempfile.tempdir = MEMORY_DISK


def pytest_collection_finish():
    # What is imported by now stays to the end, so the collector need not go through it again and again.
    gc.freeze()
    gc.set_threshold(50_000)


def _has_memory_disk():
    """Tells whether temporary folders can be kept in memory. Tests need room there, and run scripts from them."""
    if not os.access(MEMORY_DISK, os.W_OK):
        return False
    disk = os.statvfs(MEMORY_DISK)
    return disk.f_bavail * disk.f_frsize > 2 << 30 and not disk.f_flag & os.ST_NOEXEC


@pytest.fixture
def lab(tmp_path):
    """A repository with one commit, and no study yet."""
    return Lab.create(tmp_path / "lab")


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """Studies that many tests start from, each built once and then copied."""
    built = {}
    steps = {
        "frozen": lambda lab: lab.freeze(),
        "passed": lambda lab: lab.freeze().judge("pilot"),
        "failed": lambda lab: lab.freeze().judge("pilot", status=1, ACCURACY="0.5"),
    }

    def copy(name, target):
        if name not in built:
            built[name] = Lab.create(tmp_path_factory.mktemp(name))
            steps[name](built[name])
        return Lab(shutil.copytree(built[name].path, target, symlinks=True))

    return copy


@pytest.fixture
def frozen(prepared, tmp_path):
    """`builder.RUN`, frozen as `a`."""
    return prepared("frozen", tmp_path / "lab")


@pytest.fixture
def passed(prepared, tmp_path):
    """The same, after its pilot has passed."""
    return prepared("passed", tmp_path / "lab")


@pytest.fixture
def failed(prepared, tmp_path):
    """The same, after its pilot has failed."""
    return prepared("failed", tmp_path / "lab")
