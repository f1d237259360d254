"""`gate run --on slurm`, on the real Slurm that `tests/slurm/cluster` starts: 2 CPUs, and arrays of at most 3."""

import os
import shutil
import signal
import subprocess

import pytest
from builder import GATE, RUN, disclosed
from probe import attempts, records, without_flock
from queueing import ON_SLURM, PAUSED, SUBMIT, drain, queue, resume, slurm

ONE = RUN.replace('seed = "1..2" }', "seed = [1] }\nattempts = 1")


def pilot(lab, **variables):
    return lab.gate("status", **variables)["protocols"][0]["stages"][0]


def standing_in(folder, program, script):
    """A PATH on which `program` is a shell script. The real one is `$REAL`."""
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin" / program).write_text(f"#!/bin/sh\nREAL={shutil.which(program)}\n{script}\n")
    (folder / "bin" / program).chmod(0o755)
    return f"{folder / 'bin'}:{os.environ['PATH']}"


def test_metrics_verdict_and_environment_are_as_locally(frozen, tmp_path):
    names = ("OPENBLAS_NUM_THREADS", "PYDANTIC_DISABLE_PLUGINS", "GIT_PAGER", "SUBMITIT_EXECUTOR")
    caller = {
        "HOOK": f"metrics['env'] = [os.environ.get(name) for name in {names}]",
        "OPENBLAS_NUM_THREADS": "7",
        "GIT_PAGER": "cat",
        "SBATCH_EXPORT": "NONE",
    }
    local, remote = frozen, frozen.clone(tmp_path / "a clone's 100%")
    here = local.judge("pilot", **caller)
    runs = remote.gate(*ON_SLURM, **caller)
    assert (runs["submitted"], runs["recorded"], runs["next"]) == (2, 2, "gate check a/pilot")
    assert [each["metrics"] for each in records(remote)] == [each["metrics"] for each in records(local)]
    assert records(remote)[0]["metrics"]["env"] == ["7", None, "cat", None]
    there = remote.gate("check", "pilot")
    assert (there["checks"], there["disclosures"]) == (here["checks"], here["disclosures"])
    assert remote.git("status", "--porcelain", "--ignored") == ""


def test_a_large_stage_is_split_and_keeps_to_its_limit(lab, probe):
    lab.freeze(RUN.replace('"1..2"', '"1..5"'))
    runs = lab.gate(*SUBMIT, "--jobs", "1", HOOK=probe.hook(hold=[1]))
    assert (runs["submitted"], len(runs["jobs"])) == (5, 2)
    probe.wait_for(1)
    status = pilot(lab)
    assert (status["running"], status["queued"], status["jobs"]) == (1, 4, runs["jobs"])
    probe.release()
    assert lab.gate(*ON_SLURM)["submitted"] == 0
    assert probe.starts() == [1, 2, 3, 4, 5]
    assert lab.gate("check", "pilot")["verdict"] == "pass"


def test_queued_jobs_are_under_way_for_every_command(frozen, probe):
    (frozen / ".git/gate/slurm.toml").write_text('time = 7\ncpus = 2\nmemory = "50M"\n[sbatch]\ncomment = "hello"\n')
    frozen.gate(*PAUSED, "--cpus", "1", HOOK=probe.hook(), SBATCH_PARTITION="main", SBATCH_JOB_NAME="other")
    assert queue("%P,%l,%C,%m,%k") == ["paused,7:00,1,50M,hello"] * 2
    assert "2 queued" in frozen.text("status", SQUEUE_PARTITION="main")
    assert frozen.gate(*SUBMIT)["submitted"] == 0
    for words in (["run", "pilot"], ["run", "pilot", "--only=0"], ["check", "pilot"], ["withdraw", "--reason=x"]):
        assert frozen.refusal(*words, status=4, HOOK=probe.hook()) == "busy"
    resume()
    drain()
    assert pilot(frozen)["state"] == "complete"
    assert not disclosed(frozen.gate("check", "pilot"))
    assert probe.starts() == [1, 2]


def test_no_answer_from_slurm_is_not_taken_for_the_end_of_a_job(frozen, tmp_path):
    frozen.gate(*PAUSED)
    down = standing_in(tmp_path, "squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    for words in (["run", "pilot"], SUBMIT, ["check", "pilot"], ["withdraw", "--reason=x"]):
        assert frozen.refusal(*words, status=4, PATH=down) == "slurm-unreachable"
    assert "Unable to contact" in pilot(frozen, PATH=down)["detail"]
    resume()
    drain()
    assert frozen.gate("check", "pilot", PATH=down)["verdict"] == "pass"


def test_another_cluster_cannot_say_that_a_job_is_over(frozen, tmp_path):
    frozen.gate(*PAUSED)
    standing_in(tmp_path, "squeue", "true")
    other = standing_in(tmp_path, "scontrol", '$REAL "$@" | sed "s/= test$/= other/"')
    assert "another cluster, `test`" in frozen.text("run", "pilot", status=4, PATH=other)


def test_a_cancelled_job_costs_no_attempt_and_its_half_result_is_dropped(lab, probe):
    lab.freeze(ONE)
    waiting = lab.start(*ON_SLURM, HOOK=probe.hook(hold=[1], graceful=True))
    probe.wait_for(1)
    slurm("scancel", "--me")
    assert "ended without a record" in waiting.communicate()[1] and waiting.returncode == 4
    assert not records(lab)
    assert attempts(lab) == [("interrupted", "interrupted by Slurm: cancelled")]
    lab.gate(*ON_SLURM)
    assert disclosed(lab.gate("check", "pilot")) == {"retried"}


def test_jobs_cancelled_in_the_queue_leave_no_trace(frozen):
    frozen.gate(*PAUSED)
    slurm("scancel", "--me")
    assert "2 ended without a record" in pilot(frozen)["detail"]
    assert not disclosed(frozen.judge("pilot"))


def test_a_preempted_job_is_not_requeued(lab, probe):
    lab.freeze(ONE).gate(*SUBMIT, "--cpus", "2", HOOK=probe.hook(hold=[1]), SBATCH_REQUEUE="1")
    probe.wait_for(1)
    slurm("sbatch", "--partition=urgent", "--output=/dev/null", "--wrap=true")
    drain()
    lab.gate("withdraw", "--reason=x")
    assert probe.starts() == [1]
    assert attempts(lab) == [("interrupted", "interrupted by Slurm: preemption")]


@pytest.mark.parametrize(("graceful", "own_array"), [(False, False), (True, False), (False, True)])
def test_a_step_preempted_with_a_grace_time_costs_no_attempt(lab, probe, graceful, own_array):
    protocol = ONE.replace('run = ["{python}"', 'run = ["srun", "{python}"')
    assert protocol != ONE
    lab.freeze(protocol)
    hook = probe.hook(hold=[1], graceful=graceful)
    if own_array:
        lab.gate("open", "pilot")
        options = ("--partition=grace", "--cpus-per-task=2", f"--chdir={lab.path}", "--output=/dev/null")
        slurm("env", f"HOOK={hook}", "sbatch", *options, f"--wrap=exec {GATE} run pilot --only 0")
    else:
        lab.gate(*SUBMIT, "--partition", "grace", "--cpus", "2", HOOK=hook)
    probe.wait_for(1)
    slurm("sbatch", "--partition=urgent", "--output=/dev/null", "--wrap=true")
    drain()
    lab.gate("withdraw", "--reason=x")
    assert not records(lab)
    assert attempts(lab) == [("interrupted", "interrupted by Slurm: preemption")]


def test_the_table_of_sbatch_options_overrules_variables(frozen):
    (frozen / ".git/gate/slurm.toml").write_text('[sbatch]\ntime = 7\nmem-per-cpu = "20M"\n')
    frozen.gate(*SUBMIT, SBATCH_TIMELIMIT="9", SBATCH_MEM_PER_NODE="10M", SBATCH_PARTITION="paused")
    assert queue("%P,%l,%m") == ["paused,7:00,20M"] * 2


def test_a_time_limit_is_an_interruption(lab, probe):
    lab.freeze(ONE).gate(*SUBMIT, "--time", "5", HOOK=probe.hook(hold=[1]))
    probe.wait_for(1)
    slurm("scontrol", "update", f"job={queue()[0]}", "EndTime=now+1")
    drain()
    assert disclosed(lab.judge("pilot")) == {"retried"}
    assert attempts(lab) == [("interrupted", "interrupted by Slurm: time limit")]


def test_a_killed_worker_is_noticed_without_sacct_or_file_locks(lab, probe):
    assert subprocess.run(["sacct"], capture_output=True).returncode
    lab.freeze(ONE)
    waiting = lab.start(*ON_SLURM, HOOK=probe.hook(hold=[1]))
    _, worker = probe.wait_for(1)
    (claim,) = lab.path.glob(".git/gate/spool/*/claims/0")
    claim.unlink()  # as on another node: the worker's lock cannot be seen
    assert lab.refusal("run", "pilot", status=4) == "busy"
    assert not attempts(lab)
    os.kill(worker, signal.SIGKILL)
    waiting.communicate()
    assert waiting.returncode == 4
    assert attempts(lab) == [("interrupted", "interrupted")]
    assert lab.gate(*ON_SLURM)["recorded"] == 1


def test_without_flock_a_killed_job_leaves_no_marker(lab, probe, tmp_path):
    site = without_flock(tmp_path)
    lab.freeze(ONE).gate(*SUBMIT, HOOK=probe.hook(hold=[1]), **site)
    _, worker = probe.wait_for(1)
    os.kill(worker, signal.SIGKILL)
    drain()
    assert not list(lab.path.glob(".git/gate/**/*.held"))
    assert lab.gate(*ON_SLURM, **site)["recorded"] == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_jobs_outlive_the_command_that_waits(frozen, probe, number):
    waiting = frozen.start(*ON_SLURM, HOOK=probe.hook(hold=[1, 2]))
    probe.wait_for(1)
    os.killpg(waiting.pid, number)
    assert number == signal.SIGKILL or "scancel" in waiting.communicate()[1]
    probe.release()
    assert frozen.gate(*ON_SLURM)["submitted"] == 0
    assert probe.starts() == [1, 2] and len(records(frozen)) == 2


@pytest.mark.parametrize(("script", "again"), [('$REAL "$@"; kill -9 $PPID', 0), ("kill -9 $PPID", 2)])
def test_a_kill_around_sbatch_neither_loses_nor_repeats_a_run(frozen, probe, tmp_path, script, again):
    code, _, _ = frozen.attempt(*SUBMIT, HOOK=probe.hook(), PATH=standing_in(tmp_path, "sbatch", script))
    assert code == -signal.SIGKILL
    runs = frozen.gate(*ON_SLURM, HOOK=probe.hook())
    assert (runs["submitted"], runs["recorded"], probe.starts()) == (again, 2, [1, 2])


def test_a_job_whose_submission_seemed_to_fail_runs_nothing(frozen, probe, tmp_path):
    lost = standing_in(tmp_path, "sbatch", '$REAL "$@"; echo "Socket timed out" >&2; exit 1')
    assert frozen.refusal(*PAUSED, status=4, HOOK=probe.hook(), PATH=lost) == "slurm-refused"
    assert len(queue()) == 2
    resume()
    drain()
    assert probe.starts() == []


def test_jobs_refuse_an_edited_work_tree(frozen, probe):
    frozen.gate(*PAUSED, HOOK=probe.hook())
    frozen.replace("code/train.py", "0.9", "0.99").save()
    resume()
    drain()
    assert probe.starts() == []
    logs = [log.read_text() for log in frozen.path.glob(".git/gate/logs/*/gate-*.log")]
    assert len(logs) == 2 and all("code/train.py (changed)" in log for log in logs)
    frozen.git("revert", "--no-edit", "HEAD")
    assert frozen.gate(*ON_SLURM)["recorded"] == 2
    assert not attempts(frozen)


def test_jobs_that_start_together_each_see_the_freeze_while_work_goes_on(lab):
    hook = "metrics['seen'] = open('notes').read(); open('notes', 'a').write(str(seed))"
    lab.freeze(RUN.replace('"1..2"', '"1..4"'), files={"notes": "frozen"}).gate(*PAUSED, HOOK=hook)
    lab.save({"notes": "committed"}).put({"notes": "not committed"})
    resume()
    assert "are kept in" in lab.text(*ON_SLURM)
    assert [record["metrics"]["seen"] for record in records(lab)] == ["frozen"] * 4
    written = sorted(path.read_text() for path in lab.path.glob(".git/gate/logs/*/*.files/notes"))
    assert written == [f"frozen{seed}" for seed in range(1, 5)]
    assert not disclosed(lab.gate("check", "pilot"))


def test_a_failure_costs_an_attempt_and_calls_off_the_queue(frozen, probe):
    hook = probe.hook(fail=[1])
    error = frozen.gate(*ON_SLURM, "--jobs", "1", status=4, HOOK=hook)["error"]
    assert error["code"] == "run-failed" and "diverged" in error["message"] and "--on slurm" in error["remedy"]
    assert probe.starts() == [1]
    frozen.gate(*ON_SLURM, "--jobs", "1", "--keep-going", status=4, HOOK=hook)
    assert probe.starts() == [1, 1, 2]
    assert attempts(frozen) == [("failed", "exit status 1")] * 2


def test_resources_that_slurm_refuses_leave_the_runs_free(frozen):
    assert "gres" in frozen.gate(*SUBMIT, "--gpus", "1", status=4)["error"]["message"]
    assert pilot(frozen)["next"] == "gate run a/pilot"


def test_ones_own_array_makes_the_records(frozen):
    frozen.gate("open", "pilot")
    task = f"exec {GATE} run pilot --only $SLURM_ARRAY_TASK_ID"
    slurm("sbatch", "--array=0-1", f"--chdir={frozen.path}", "--output=/dev/null", f"--wrap={task}")
    drain()
    assert frozen.gate("check", "pilot")["verdict"] == "pass"
