"""`gate run`, `gate open` and `gate run --only` on this machine."""

import hashlib
import json
import os
import shlex
import signal

import pytest
from builder import RUN, RUNNER, disclosed, wait_for
from probe import Probe, attempts, is_alive, records

from prereg_gate.errors import InvalidError
from prereg_gate.execution.resources import load_resources
from prereg_gate.execution.tickets import RUNNING, Tickets


@pytest.fixture
def probe(tmp_path):
    made = Probe(tmp_path / "probe")
    yield made
    made.release()


def pilot_with(line):
    return RUN.replace("[stages.pilot]\n", f"[stages.pilot]\n{line}\n")


def finish(process):
    process.communicate(timeout=120)
    return process.returncode


def test_records_are_stamped_and_stand_under_their_planned_names(frozen):
    plan = frozen.gate("plan", "pilot")["runs"]
    shown = frozen.text("run", "pilot", ACCURACY="0.8765")
    assert "2 of its 2 records" in shown and "0.87" not in shown
    assert frozen.git("ls-files", "gates/a/pilot/records").split() == [run["record"] for run in plan]
    for run, record in zip(plan, records(frozen), strict=True):
        given = {"factors": run["factors"], "seeds": run["seeds"]}
        assert given.items() <= record.items()
        assert record["metrics"]["job"] == {"protocol": "a", "stage": "pilot", "parameters": {}, **given}
        for key, path in (("lock", "gates/a/lock.json"), ("opening", "gates/a/pilot/opening.json")):
            assert record["provenance"][key] == hashlib.sha256((frozen / path).read_bytes()).hexdigest()
    assert frozen.git("status", "--porcelain") == ""
    assert frozen.gate("run", "pilot", HOOK="1 / 0")["made"] == 0


def test_the_runner_gets_the_callers_environment(frozen):
    hook = "metrics['env'] = [os.environ.get(name) for name in ('OPENBLAS_NUM_THREADS', 'PYDANTIC_DISABLE_PLUGINS')]"
    frozen.gate("run", "pilot", HOOK=hook, OPENBLAS_NUM_THREADS="7")
    assert records(frozen)[0]["metrics"]["env"] == ["7", None]


def test_jobs_is_how_many_run_at_once(lab, probe):
    lab.freeze(RUN.replace('"1..2"', '"1..4"'))
    process = lab.start("run", "pilot", "--jobs", "3", HOOK=probe.hook(hold=[1, 2, 3, 4]))
    wait_for(lambda: len(probe.starts()) >= 3)
    assert "0 of 4 records; 3 running" in lab.text("status")
    assert probe.starts() == [1, 2, 3]
    probe.release()
    assert finish(process) == 0 and len(records(lab)) == 4


@pytest.mark.parametrize(("options", "started"), [([], [1]), (["--keep-going"], [1, 2])])
def test_a_failure_stops_the_rest_unless_told_to_keep_going(frozen, probe, options, started):
    assert frozen.refusal("run", "pilot", "-j1", *options, status=4, HOOK=probe.hook(fail=[1])) == "run-failed"
    assert probe.starts() == started and len(records(frozen)) == len(started) - 1
    assert disclosed(frozen.judge("pilot")) == {"retried"}


def test_used_up_attempts_make_the_stage_inconclusive(lab, probe):
    lab.freeze(pilot_with("attempts = 2"))
    codes = [lab.refusal("run", "pilot", "-j1", status=4, HOOK=probe.hook(fail=[1])) for _ in range(2)]
    assert codes == ["run-failed", "attempts-used-up"]
    assert lab.refusal("run", "pilot", status=4, HOOK=probe.hook()) == "attempts-used-up"
    assert probe.starts().count(1) == 2
    assert lab.gate("check", "pilot", status=1)["verdict"] == "inconclusive"


def test_a_timeout_kills_the_whole_process_tree(lab, tmp_path):
    hook = f"""
import subprocess
child = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"])
pathlib.Path({str(tmp_path / "child")!r}).write_text(str(child.pid))
child.wait()
"""
    lab.freeze(pilot_with("timeout = 1.5")).gate("run", "pilot", "-j1", status=4, HOOK=hook)
    assert attempts(lab) == [("failed", "timed out after 1.5 s")]
    wait_for(lambda: not is_alive((tmp_path / "child").read_text()))


@pytest.mark.parametrize(
    ("hook", "reason"),
    [
        ("del metrics['acc']", "left out the metric `acc`"),
        ("metrics['acc'] = 'high'", "gave an unusable value for the metric `acc`"),
        ("metrics = [0.9]", "did not write one JSON object of metrics"),
        ('json.dumps = lambda _: \'{"acc": 0.1, "acc": 0.9}\'', "did not write valid JSON"),
        ("raise SystemExit", "wrote nothing to GATE_OUTPUT"),
        ("os.kill(os.getpid(), 15)", "killed by signal 15"),
    ],
)
def test_a_run_without_usable_metrics_is_a_failed_attempt(frozen, hook, reason):
    assert reason in frozen.text("run", "pilot", "-j1", status=4, HOOK=hook)
    assert attempts(frozen) == [("failed", reason)] and not records(frozen)


def test_a_diverged_run_is_a_record_and_gets_no_second_try(frozen):
    assert frozen.judge("pilot", status=1, ACCURACY="nan")["verdict"] == "fail"
    assert [record["metrics"]["acc"] for record in records(frozen)] == [None, None]


def test_metrics_have_to_meet_the_record_schema(lab):
    schema = json.dumps({"properties": {"acc": {"maximum": 1}}})
    lab.freeze(pilot_with('record_schema = "metrics.json"'), files={"metrics.json": schema})
    lab.gate("run", "pilot", "-j1", status=4, ACCURACY="90")
    assert attempts(lab) == [("failed", "did not meet `record_schema`")]
    assert lab.gate("run", "pilot")["recorded"] == 2


def test_the_last_lines_of_a_log_are_shown_and_never_committed(frozen):
    hook = "print(*(f'private {n}.' for n in range(100)), sep='\\n'); raise SystemExit(3)"
    shown = frozen.text("run", "pilot", status=4, HOOK=hook)
    assert "private 99." in shown and "private 0." not in shown
    assert "private" not in frozen.git("log", "--all", "--patch")
    assert frozen.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize(
    ("number", "graceful"), [(signal.SIGINT, False), (signal.SIGTERM, True), (signal.SIGHUP, False)]
)
def test_a_signal_stops_the_runs_and_costs_no_attempt(lab, probe, number, graceful):
    lab.freeze(pilot_with("attempts = 1"))
    process = lab.start("run", "pilot", "-j1", HOOK=probe.hook(hold=[2], graceful=graceful))
    runner, _ = probe.wait_for(2)
    process.send_signal(number)
    assert finish(process) == 130 and not is_alive(runner)
    assert len(records(lab)) == 1 and attempts(lab) == [("interrupted", "interrupted")]
    assert disclosed(lab.judge("pilot")) == {"retried"}


def test_a_signal_that_reaches_the_run_first_is_still_an_interruption(frozen):
    frozen.gate("open", "pilot")
    hook = """
import subprocess
subprocess.Popen(["sh", "-c", f"cat >/dev/null; kill {os.getppid()}"], stdin=os.pipe()[0])
"""
    assert frozen.refusal("run", "pilot", "--only", "0", status=130, HOOK=hook) == "interrupted"
    assert disclosed(frozen.judge("pilot")) == {"retried"}
    assert attempts(frozen) == [("interrupted", "interrupted")]


def test_a_kill_loses_no_finished_record(frozen, probe):
    process = frozen.start("run", "pilot", "-j1", HOOK=probe.hook(hold=[2]))
    probe.wait_for(2)
    process.kill()
    finish(process)
    assert frozen.gate("run", "pilot", HOOK=probe.hook())["made"] == 1
    assert probe.starts() == [1, 2, 2]
    assert disclosed(frozen.gate("check", "pilot")) == {"retried"}


@pytest.mark.parametrize("in_work_tree", [False, True])
def test_a_bound_file_edited_during_a_run_voids_that_run(frozen, in_work_tree):
    path = frozen / "code/train.py" if in_work_tree else "code/train.py"
    hook = f"open('{path}', 'a').write('# tuned')"
    assert frozen.refusal("run", "pilot", "-j1", status=3, HOOK=hook) == "binding-changed"
    assert attempts(frozen) == [("failed", "a bound file changed during the run")] and not records(frozen)
    frozen.git("restore", "code/train.py")
    assert disclosed(frozen.judge("pilot")) == {"retried"}


def test_unbound_code_edited_during_a_run_reaches_no_other_run(lab):
    lab.freeze(files={"library.py": "rate = 1\n"})
    hook = "assert open('library.py').read() == 'rate = 1\\n'; pathlib.Path('library.py').write_text('rate = 2')"
    lab.gate("run", "pilot", "-j1", HOOK=hook)
    assert [record["provenance"]["code_changed"] for record in records(lab)] == [[], []]
    assert disclosed(lab.gate("check", "pilot")) == set()


def test_uncommitted_work_neither_stops_a_run_nor_is_committed(frozen):
    assert frozen.put({"README.md": "Edited.\n"}).gate("run", "pilot")["recorded"] == 2
    assert frozen.git("status", "--porcelain") == "M README.md"


def test_single_runs_go_side_by_side_and_survive_git_clean(frozen, probe):
    assert frozen.refusal("run", "pilot", "--only", "0", status=4) == "not-open"
    frozen.gate("open", "pilot")
    assert frozen.refusal("run", "pilot", "--only", "2", status=2) == "usage"
    head = frozen.git("rev-parse", "HEAD")
    processes = [frozen.start("run", "pilot", "--only", run, HOOK=probe.hook(hold=[1, 2])) for run in "01"]
    wait_for(lambda: probe.starts() == [1, 2])
    for words in (["run", "pilot", "--only", "0"], ["check", "pilot"], ["withdraw", "--reason", "Impatience."]):
        assert frozen.refusal(*words, status=4) == "busy"
    probe.release()
    assert [finish(process) for process in processes] == [0, 0]
    assert frozen.git("rev-parse", "HEAD") == head
    frozen.git("clean", "-fdx")
    assert not disclosed(frozen.gate("check", "pilot"))


def test_two_commands_at_once_make_each_run_once(lab, probe):
    lab.freeze(RUN.replace('"1..2"', '"1..6"'))
    processes = [lab.start("run", "pilot", "-j1", HOOK=probe.hook(hold=[1, 2])) for _ in range(2)]
    wait_for(lambda: probe.starts() == [1, 2])
    probe.release()
    assert {finish(process) for process in processes} in ({0}, {0, 4})
    assert probe.starts() == [1, 2, 3, 4, 5, 6]
    assert not disclosed(lab.gate("check", "pilot"))


def test_selected_parameters_reach_a_later_stage(lab):
    protocol = pilot_with('select = { among = ["rate"], best = "mean(acc)" }')
    lab.freeze(protocol.replace('seed = "1..2"', 'seed = "1..2", rate = [0.01, 0.05]'))
    assert lab.judge("pilot", HOOK="metrics['acc'] += job['factors']['rate']")["selected"] == {"rate": 0.05}
    lab.gate("run", "confirm")
    later = [each for each in records(lab) if each["metrics"]["job"]["stage"] == "confirm"]
    assert [each["metrics"]["job"]["parameters"] for each in later] == [{"rate": 0.05}] * 3
    assert list(later[0]["provenance"]["gates"]) == ["gates/a/pilot.json"]


@pytest.mark.parametrize("options", [["--partition", "gpu"], ["--no-wait"], ["--on", "slurm", "--only", "0"]])
def test_options_that_would_be_ignored_are_refused(frozen, options):
    assert frozen.refusal("run", "pilot", *options, status=2) == "usage"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('partiton = "gpu"', "Did you mean `partition`"),
        ("cpus = 0", "cpus"),
        ('time = "1\\n#SBATCH --requeue"', "time"),
        ("sbatch = { requeu = true }", "`requeu`"),
        ("cpus =", "not TOML"),
    ],
)
def test_faults_in_slurm_settings_are_named(tmp_path, text, told):
    (tmp_path / "slurm.toml").write_text(text)
    with pytest.raises(InvalidError, match=told):
        load_resources(tmp_path / "slurm.toml", {})


def test_slurm_settings_become_options_of_sbatch(tmp_path):
    settings = 'cpus = 2\ngpus = 0\njobs = 4\nsbatch = { exclusive = true, hold = false, nice = 1, mem = "1G" }'
    (tmp_path / "slurm.toml").write_text(settings)
    resources = load_resources(tmp_path / "slurm.toml", {"memory": "16G", "cpus": None})
    assert resources.sbatch_options() == ["--exclusive", "--nice=1", "--mem=16G", "--cpus-per-task=2"]


def test_a_ticket_is_issued_once_taken_once_and_not_revoked_once_taken(tmp_path):
    tickets = Tickets(tmp_path)
    queued = tickets.issue(7, "gate-a-0", 0, "test")
    assert tickets.issue(7, "gate-b-0", 0, "test") is None
    running = queued.move_to(RUNNING)
    assert queued.move_to(RUNNING) is None
    queued.revoke()
    assert tickets.held() == [running]
    running.revoke()
    assert os.listdir(tmp_path) == []


def test_a_runner_that_edits_a_bound_file_is_told_so_and_can_be_mended(lab):
    lab.freeze(files={"code/train.py": RUNNER + "open('code/counts.txt', 'w')\n", "code/counts.txt": "0"})
    error = lab.gate("run", "pilot", "-j1", status=3)["error"]
    assert error["message"] == "Run 0 (seed=1) edited bound files in its snapshot: code/counts.txt."
    lab.gate(*shlex.split(error["remedy"].split("`")[1])[1:])
    lab.save({"code/train.py": RUNNER}).gate("freeze", "a-2")
    assert lab.judge("a-2/pilot")["verdict"] == "pass"
