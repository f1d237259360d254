import os

import pytest
from probe import Probe
from queueing import drain, slurm

if "GATE_TEST_CLUSTER" not in os.environ:
    collect_ignore_glob = ["test_*.py"]
elif "GATE_TEST_ACCOUNTING" in os.environ:
    collect_ignore = ["test_slurm.py"]
else:
    collect_ignore = ["test_submit_limits.py"]


@pytest.fixture
def probe(tmp_path):
    made = Probe(tmp_path / "probe")
    yield made
    made.release()


@pytest.fixture(autouse=True)
def empty_queue():
    yield
    slurm("scancel", "--me")
    drain()
