"""Limits on submitted jobs, on the real Slurm that `tests/slurm/cluster --accounting` starts."""

import signal
import subprocess

import pytest
from builder import RUN, disclosed, wait_for
from probe import attempts
from queueing import ON_SLURM, PAUSED, SUBMIT, drain, queue, resume, slurm

FIVE = RUN.replace('"1..2"', '"1..5"')
OTHER_JOB = ("sbatch", "--partition=paused", "--output=/dev/null", "--wrap=true")
LIMITS = {
    "AssocMaxSubmitJobLimit": ("user", "root", "MaxSubmitJobs"),
    "AssocGrpSubmitJobsLimit": ("user", "root", "GrpSubmitJobs"),
    "QOSMaxSubmitJobPerUserLimit": ("qos", "normal", "MaxSubmitJobsPerUser"),
    "MaxSubmitJobsPerAccount": ("qos", "normal", "MaxSubmitJobsPerAccount"),
}


@pytest.fixture
def limit():
    """Sets a limit, which lasts until the test ends."""
    codes = []

    def change(code, jobs):
        entity, name, key = LIMITS[code]
        slurm("sacctmgr", "--immediate", "modify", entity, name, "set", f"{key}={jobs}")

    def set_limit(jobs, code="AssocMaxSubmitJobLimit"):
        codes.append(code)
        change(code, jobs)
        too_many = [*OTHER_JOB, "--test-only", f"--array=0-{jobs}"]
        wait_for(lambda: subprocess.run(too_many, capture_output=True).returncode)

    yield set_limit
    for code in codes:
        change(code, -1)


@pytest.mark.parametrize("options", [[], ["--jobs", "2"]])
def test_a_stage_larger_than_the_limit_is_made_in_parts(lab, probe, limit, options):
    limit(2)
    runs = lab.freeze(FIVE).gate(*ON_SLURM, *options, HOOK=probe.hook())
    assert (runs["submitted"], runs["recorded"]) == (5, 5)
    assert probe.starts() == [1, 2, 3, 4, 5]
    assert not disclosed(lab.gate("check", "pilot"))


@pytest.mark.parametrize("code", LIMITS)
def test_without_waiting_what_fits_is_submitted_and_the_rest_is_counted(lab, limit, code):
    limit(2, code)
    assert f"no room yet for 3 runs ({code})" in lab.freeze(FIVE).text(*PAUSED)
    assert len(queue()) == 2


def test_the_same_command_submits_the_next_part(lab, probe, limit):
    limit(2)
    lab.freeze(RUN.replace('"1..2"', '"1..3"'))
    assert lab.gate(*PAUSED, HOOK=probe.hook())["submitted"] == 2
    assert lab.gate(*PAUSED)["submitted"] == 0
    resume()
    drain()
    assert lab.gate(*ON_SLURM, HOOK=probe.hook())["submitted"] == 1
    assert probe.starts() == [1, 2, 3]


def test_a_failure_stops_the_later_parts(lab, probe, limit):
    limit(1)
    assert lab.freeze(FIVE).refusal(*ON_SLURM, status=4, HOOK=probe.hook(fail=[1])) == "run-failed"
    assert probe.starts() == [1]
    assert attempts(lab) == [("failed", "exit status 1")]


def test_other_jobs_that_fill_the_limit_are_waited_for(frozen, limit):
    limit(1)
    slurm(*OTHER_JOB)
    assert frozen.refusal(*SUBMIT, status=4) == "slurm-refused"
    stopped = frozen.start(*ON_SLURM)
    wait_for(lambda: "Waiting for Slurm" in stopped.stderr.readline())
    stopped.send_signal(signal.SIGINT)
    assert "Not submitted: 2 runs" in stopped.communicate()[1]
    waiting = frozen.start(*ON_SLURM)
    assert "no room yet for 2 runs" in waiting.stderr.readline()
    resume()
    waiting.communicate()
    assert waiting.returncode == 0


def test_a_limit_of_none_is_not_waited_for(frozen, limit):
    limit(0)
    assert "no job in the queue" in frozen.gate(*ON_SLURM, status=4)["error"]["remedy"]
